//! Notes, as the protocol's diagnostics.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
};

use camino::{Utf8Path, Utf8PathBuf};
use gen_lsp_types::{
    Code, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, Message,
    PublishDiagnosticsNotification, PublishDiagnosticsParams, Range, Uri,
};
use reknit_ide::{Encoding, Level, Note, SourceLine, TextRange, wording::grouped};
use serde_json::json;

use super::{
    Server,
    models::Model,
    places::{Key, line_range, uri_of},
};
use crate::config;

impl Server {
    /// Replaces all that the editor shows in a model, if that is open.
    pub(super) fn publish(&self, key: &Key, notes: Vec<Note<TextRange>>) {
        let Some(model) = self.models.get(key).filter(|it| it.version.is_some()) else { return };
        let converted = |note: Note<TextRange>| {
            let calls = note.ops.iter().skip(1).map(|&it| self.related(model, it, "called here"));
            of_model(model, self.ruler(model).range(note.place), calls.collect(), note)
        };
        self.send_diagnostics(
            model.uri.clone(),
            model.version,
            notes.into_iter().map(converted).collect(),
        );
    }

    /// What a model says of the user's program and of its `reknit.toml`.
    pub(super) fn said_elsewhere(
        &self,
        key: &Key,
        notes: Vec<Note<SourceLine>>,
    ) -> Vec<(Utf8PathBuf, Diagnostic)> {
        let Some(model) = self.models.get(key) else { return Vec::new() };
        let mut lines = Lines::new(self.encoding);
        let mut said = Vec::new();
        for note in notes {
            let SourceLine { path, frame } = note.place.clone();
            let op = note.ops.last().map(|&it| self.related(model, it, "in the model"));
            let range = lines.range(&path, frame.line as usize);
            said.push((path, of_model(model, range, Vec::from_iter(op), note)));
        }
        for error in &model.config_errors {
            // Only text has lines to show an error on.
            let file = error.place.as_ref().and(error.file.as_ref()).map(Utf8PathBuf::from);
            let Some(path) = file.or_else(|| key.path().map(config::path_beside)) else { continue };
            let range = lines.range(&path, error.place.as_ref().map_or(1, |it| it.position.line));
            let message = error.message.clone();
            let note =
                Note { level: Level::Error, rule: None, message, place: (), ops: Vec::new() };
            said.push((path, of_model(model, range, Vec::new(), note)));
        }
        said
    }

    pub(super) fn publish_elsewhere(&mut self, key: &Key, said: Vec<(Utf8PathBuf, Diagnostic)>) {
        let Some(model) = self.models.get_mut(key) else { return };
        let old = std::mem::replace(&mut model.elsewhere, said);
        let paths: BTreeSet<_> =
            old.iter().chain(&model.elsewhere).map(|it| it.0.clone()).collect();
        paths.iter().for_each(|path| self.publish_file(path));
    }

    /// Gathers what all models and watches say of a file. Two exports of one program say much the same.
    pub(super) fn publish_file(&self, path: &Utf8Path) {
        let of_models = self.models.values().flat_map(|model| &model.elsewhere);
        let of_watches = self.watches.values().flat_map(|watch| &watch.shown);
        let said = of_models.chain(of_watches).filter(|it| it.0 == path);
        let distinct = grouped(said.map(|it| &it.1), |it| (it.range, &it.code, &it.message));
        let (uri, version) = match self.other_files.get(&Key::File(path.to_owned())) {
            Some((uri, version)) => (uri.clone(), Some(*version)),
            None => (uri_of(path), None),
        };
        self.send_diagnostics(
            uri,
            version,
            distinct.into_iter().map(|(it, _)| it.clone()).collect(),
        );
    }

    pub(super) fn send_diagnostics(
        &self,
        uri: Uri,
        version: Option<i32>,
        diagnostics: Vec<Diagnostic>,
    ) {
        self.notify::<PublishDiagnosticsNotification>(PublishDiagnosticsParams {
            uri,
            version,
            diagnostics,
        });
    }

    fn related(
        &self,
        model: &Model,
        range: TextRange,
        message: &str,
    ) -> DiagnosticRelatedInformation {
        let location = Location { uri: model.uri.clone(), range: self.ruler(model).range(range) };
        DiagnosticRelatedInformation { location, message: message.to_owned() }
    }
}

/// Finds whole lines in files on the disk, and reads each file once.
pub(super) struct Lines {
    texts: BTreeMap<Utf8PathBuf, String>,
    encoding: Encoding,
}

impl Lines {
    pub(super) fn new(encoding: Encoding) -> Lines {
        Lines { texts: BTreeMap::new(), encoding }
    }

    pub(super) fn range(&mut self, path: &Utf8Path, line: usize) -> Range {
        let read = || File::open(path).and_then(reknit_compiler::read_text).unwrap_or_default();
        line_range(self.texts.entry(path.to_owned()).or_insert_with(read), line, self.encoding)
    }
}

fn of_model<Place>(
    model: &Model,
    range: Range,
    related: Vec<DiagnosticRelatedInformation>,
    note: Note<Place>,
) -> Diagnostic {
    Diagnostic {
        // A code action on a line of Python must know which model to disable the rule for.
        data: note.rule.as_ref().map(|_| json!({"model": model.uri})),
        related_information: Some(related).filter(|it| !it.is_empty()),
        ..diagnostic(range, note.level, note.rule, note.message)
    }
}

pub(super) fn diagnostic(
    range: Range,
    level: Level,
    rule: Option<String>,
    message: String,
) -> Diagnostic {
    let severity = match level {
        Level::Error => DiagnosticSeverity::Error,
        Level::Warning => DiagnosticSeverity::Warning,
        Level::Found | Level::Blocked => DiagnosticSeverity::Information,
        Level::Fired => DiagnosticSeverity::Hint,
    };
    Diagnostic {
        range,
        severity: Some(severity),
        code: rule.map(Code::String),
        source: Some("reknit".to_owned()),
        message: Message::String(message),
        ..Diagnostic::default()
    }
}
