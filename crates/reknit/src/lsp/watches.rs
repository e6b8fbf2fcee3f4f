//! Shows what each `reknit watch` on a script in the workspace has found. The server runs no script.

use std::{collections::BTreeSet, sync::Arc, thread, time::Duration};

use camino::{Utf8Path, Utf8PathBuf};
use gen_lsp_types::Diagnostic;
use reknit_ide::ProgramNote;
use same_file::Handle;

use super::{
    Server,
    inbox::Event,
    publish::{Lines, diagnostic},
};
use crate::findings::Findings;

pub(super) struct Watch {
    file: Arc<Handle>,
    /// With the paths that the editor knows the files by.
    findings: Findings,
    /// The notes that are shown, by the file that each is in.
    pub(super) shown: Vec<(Utf8PathBuf, Diagnostic)>,
}

impl Server {
    /// Takes in the file at `path`, or takes back what it said if its `watch` has ended.
    pub(super) fn findings_changed(&mut self, path: &Utf8Path) {
        let old = self.watches.remove(path);
        if let Some((mut findings, file)) = Findings::read(path) {
            let file = Arc::new(file);
            if old.as_ref().is_none_or(|old| old.file != file) {
                self.await_release(path, file.clone());
            }
            let locate = |file: &mut Utf8PathBuf| {
                self.workspace.locate(file.as_str(), path.parent()).map(|it| *file = it).is_some()
            };
            findings.notes.retain_mut(|note| locate(&mut note.path));
            findings.hovers.retain_mut(|(file, ..)| locate(file));
            let shown = self.shown(&findings);
            self.watches.insert(path.to_owned(), Watch { file, findings, shown });
        }
        let watches = old.iter().chain(self.watches.get(path));
        let files: BTreeSet<_> = watches.flat_map(|it| &it.shown).map(|(file, _)| file).collect();
        files.into_iter().for_each(|file| self.publish_file(file));
    }

    /// Looks again once the `watch` lets go of the file, which it also does if it is killed.
    fn await_release(&self, path: &Utf8Path, file: Arc<Handle>) {
        let (events, changed) = (self.inbox.sender(), Event::File(path.into(), Duration::ZERO));
        thread::spawn(move || {
            _ = file.as_file().lock().and_then(|()| file.as_file().unlock());
            _ = events.send(changed);
        });
    }

    /// Shows the findings anew, as after a change of the settings.
    pub(super) fn reconsider_watches(&mut self) {
        let paths: Vec<_> = self.watches.keys().cloned().collect();
        paths.iter().for_each(|path| self.findings_changed(path));
    }

    fn shown(&self, findings: &Findings) -> Vec<(Utf8PathBuf, Diagnostic)> {
        let mut lines = Lines::new(self.encoding);
        let notes =
            findings.notes.iter().filter(|it| it.shown_for.contains(&self.verbosity.remarks));
        let placed = |ProgramNote { path, line, level, rule, message, .. }: &ProgramNote| {
            let range = lines.range(path, *line as usize);
            (path.clone(), diagnostic(range, *level, rule.clone(), message.clone()))
        };
        notes.map(placed).collect()
    }

    pub(super) fn hover_of_watches(&self, file: &Utf8Path, line: u32) -> Option<String> {
        let mut hovers = self.watches.values().flat_map(|watch| &watch.findings.hovers);
        hovers.find(|(path, at, _)| path == file && *at == line).map(|(.., text)| text.clone())
    }
}
