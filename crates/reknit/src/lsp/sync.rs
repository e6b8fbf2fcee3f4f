//! The client's notifications: its documents, folders and settings.

use std::time::Duration;

use camino::Utf8Path;
use gen_lsp_types::{
    DidChangeTextDocumentParams, DidChangeWatchedFilesParams, DidChangeWorkspaceFoldersParams,
    DidCloseTextDocumentParams, DidOpenTextDocumentParams, LanguageKind,
    TextDocumentContentChangeEvent as Change, TextDocumentItem,
};
use lsp_server::Notification;
use reknit_compiler::suggestion;
use reknit_ide::{Remarks, Verbosity};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    Server,
    models::Task,
    places::{Key, path_of, point},
};
use crate::report::describe;

impl Server {
    pub(super) fn note(
        &mut self,
        Notification { method, params }: Notification,
    ) -> Result<(), String> {
        fn read<T: DeserializeOwned>(params: Value) -> Result<T, String> {
            serde_json::from_value(params)
                .map_err(|error| format!("a notification is malformed: {error}"))
        }
        match &*method {
            "textDocument/didOpen" => self.open(read(params)?)?,
            "textDocument/didChange" => self.change(read(params)?)?,
            "textDocument/didClose" => self.close(read(params)?),
            "workspace/didChangeConfiguration" => self.take_settings(&params["settings"]["reknit"]),
            "workspace/didChangeWorkspaceFolders" => self.change_folders(read(params)?),
            "workspace/didChangeWatchedFiles" => {
                let DidChangeWatchedFilesParams { changes } = read(params)?;
                let paths = changes.iter().filter_map(|change| path_of(&change.uri.0));
                paths.for_each(|path| self.file_changed(&path, Duration::ZERO));
            }
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, params: DidOpenTextDocumentParams) -> Result<(), String> {
        let TextDocumentItem { uri, language_id, version, text } = params.text_document;
        let key = Key::new(&uri);
        key.path().into_iter().for_each(|path| self.adopt_folder_of(path));
        let has_extension =
            |it| key.path().and_then(Utf8Path::extension).is_some_and(|own| own == it);
        if language_id == LanguageKind::Python || ["py", "toml"].into_iter().any(has_extension) {
            self.other_files.insert(key.clone(), (uri, version));
            key.path().into_iter().for_each(|path| self.publish_file(path));
            return Ok(());
        }
        let model = self.model_mut(&key, &uri);
        model.uri = uri;
        self.edit(&key, version, vec![(None, text)])
    }

    /// A file that is opened from anywhere else still has its `reknit.toml` and its exports beside it.
    fn adopt_folder_of(&mut self, path: &Utf8Path) {
        let is_stray = !self.workspace.holds(path) && !self.is_stage_file(path);
        path.parent().filter(|_| is_stray).into_iter().for_each(|it| self.workspace.watch(it));
    }

    fn change(&mut self, params: DidChangeTextDocumentParams) -> Result<(), String> {
        let DidChangeTextDocumentParams { text_document, content_changes } = params;
        let key = Key::new(&text_document.text_document_identifier.uri);
        if let Some((_, version)) = self.other_files.get_mut(&key) {
            *version = text_document.version;
        }
        let changes = content_changes.into_iter().map(|change| match change {
            Change::TextDocumentContentChangePartial(it) => (Some(it.range), it.text),
            Change::TextDocumentContentChangeWholeDocument(it) => (None, it.text),
        });
        match self.models.get(&key).and_then(|model| model.version) {
            Some(_) => self.edit(&key, text_document.version, changes.collect()),
            None => Ok(()),
        }
    }

    fn edit(
        &mut self,
        key: &Key,
        version: i32,
        changes: Vec<(Option<gen_lsp_types::Range>, String)>,
    ) -> Result<(), String> {
        // A function that is shown after a pass lacks its weights and callees, which is no fault.
        let is_stage = key.path().is_some_and(|path| self.is_stage_file(path));
        let Some(model) = self.models.get_mut(key) else { return Ok(()) };
        model.version = Some(version);
        if !is_stage {
            model.schedule(Task::FindErrors, Duration::ZERO);
        }
        changes.into_iter().try_for_each(|(range, text)| {
            let range = range.map(|it| point(it.start)..point(it.end));
            let outcome = model.document.edit(range, self.encoding, &text);
            outcome.map_err(|error| format!("cannot read {}: {}", model.uri, describe(&error)))
        })
    }

    /// What is on disk counts again.
    fn close(&mut self, params: DidCloseTextDocumentParams) {
        let key = Key::new(&params.text_document.uri);
        self.other_files.remove(&key);
        let is_on_disk = key.path().is_some_and(|path| !self.is_stage_file(path));
        let Some(model) = self.models.get_mut(&key) else { return };
        model.version = None;
        (model.pipeline, model.document.schedule) = Default::default();
        model.schedule(Task::Read, Duration::ZERO);
        if !is_on_disk {
            self.remove(&key);
        }
        self.send_diagnostics(params.text_document.uri, None, Vec::new());
    }

    fn change_folders(
        &mut self,
        DidChangeWorkspaceFoldersParams { event }: DidChangeWorkspaceFoldersParams,
    ) {
        for root in event.removed.iter().filter_map(|it| path_of(&it.uri.0)) {
            self.workspace.roots.retain(|it| *it != root);
        }
        event.added.iter().filter_map(|it| path_of(&it.uri.0)).for_each(|it| self.add_root(it));
        self.models.values_mut().for_each(|model| model.reconsider());
    }

    /// A setting that is left out keeps its value.
    pub(super) fn take_settings(&mut self, settings: &Value) {
        let old = self.verbosity;
        for (key, value) in settings.as_object().into_iter().flatten() {
            if let Err(message) = set(&mut self.verbosity, key, value) {
                self.warn(message);
            }
        }
        if self.verbosity != old {
            self.models.values_mut().for_each(|model| model.reconsider());
            self.reconsider_watches();
        }
    }
}

fn set(verbosity: &mut Verbosity, key: &str, value: &Value) -> Result<(), String> {
    match key {
        "remarks" => {
            verbosity.remarks = match value.as_str() {
                Some("none") => Remarks::None,
                Some("blocked") => Remarks::Blocked,
                Some("fusions") => Remarks::Fusions,
                Some("all") => Remarks::All,
                _ => return Err("`remarks` must be `none`, `blocked`, `fusions` or `all`".into()),
            }
        }
        "repeats" => {
            let repeats =
                value.as_u64().filter(|&it| it > 0).ok_or("`repeats` must be 1 or more")?;
            verbosity.repeats = repeats as usize;
        }
        // The editor's own settings for the server lie in the same section.
        _ => match suggestion(key, ["remarks", "repeats"].into_iter()) {
            hint if hint.is_empty() => {}
            hint => return Err(format!("there is no setting `{key}`{hint}")),
        },
    }
    Ok(())
}
