//! The user's folders: which files are their own, and when a script exports a model into them.
//!
//! The server watches by itself, since editors leave out ignored files, as exports mostly are.

use std::{collections::VecDeque, sync::mpsc::Sender, time::Duration};

use camino::{Utf8Path, Utf8PathBuf};
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use reknit_compiler::LIBRARY_FOLDERS;

use super::inbox::Event;
use crate::{findings::Findings, saves};

/// The system allows only so many watches, and the nearest folders are the likeliest.
const MAX_FOLDERS: usize = 2000;
/// The extensions of the files that a build reads besides the model.
const READ: &[&str] = &["toml", "npz", "safetensors", "json"];

pub(super) struct Workspace {
    pub(super) roots: Vec<Utf8PathBuf>,
    /// None if the system has no watch to spare.
    watcher: Option<RecommendedWatcher>,
}

pub(super) fn is_model(path: &Utf8Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mlir"))
}

impl Workspace {
    pub(super) fn new(events: Sender<Event>) -> Workspace {
        let forward = move |event: notify::Result<notify::Event>| {
            let Ok(event) = event else { return };
            let delay = match saves::state_after(event.kind) {
                Some(saves::State::Saved) => Duration::ZERO,
                Some(saves::State::Stirring) => saves::QUIET,
                _ => return,
            };
            let is_read = |it: &Utf8Path| it.extension().is_some_and(|it| READ.contains(&it));
            let matters = |it: &Utf8PathBuf| is_model(it) || is_read(it) || !it.is_file();
            // No URI of the protocol names a path that is not UTF-8.
            let paths = event.paths.into_iter().filter_map(|it| Utf8PathBuf::try_from(it).ok());
            for path in paths.filter(matters) {
                _ = events.send(Event::File(path, delay));
            }
        };
        let watcher = RecommendedWatcher::new(forward, saves::watcher_config()).ok();
        Workspace { roots: Vec::new(), watcher }
    }

    pub(super) fn watch(&mut self, folder: &Utf8Path) {
        self.watcher
            .iter_mut()
            .for_each(|it| _ = it.watch(folder.as_std_path(), RecursiveMode::NonRecursive));
    }

    /// Watches `folder` and the user's own folders within it. Gives their models and the findings
    /// of watches, the newest first.
    pub(super) fn explore(&mut self, folder: &Utf8Path) -> Vec<Utf8PathBuf> {
        let (mut pending, mut models) = (VecDeque::from([folder.to_owned()]), Vec::new());
        for _ in 0..MAX_FOLDERS {
            let Some(folder) = pending.pop_front() else { break };
            self.watch(&folder);
            for entry in folder.read_dir_utf8().into_iter().flatten().flatten() {
                match entry.path().to_owned() {
                    path if entry.file_type().is_ok_and(|it| it.is_dir()) => {
                        pending.extend(is_own_folder(&path).then_some(path))
                    }
                    path if is_model(&path) || Findings::is_file(&path) => models.push(path),
                    _ => {}
                }
            }
        }
        models.sort_by_cached_key(|it| {
            std::cmp::Reverse(it.metadata().and_then(|it| it.modified()).ok())
        });
        models
    }

    pub(super) fn holds(&self, path: &Utf8Path) -> bool {
        self.roots.iter().any(|root| path.starts_with(root))
    }

    /// The file that a `loc` in `model` names, if it is one of the user's own.
    pub(super) fn locate(&self, file: &str, model: Option<&Utf8Path>) -> Option<Utf8PathBuf> {
        let beside = model.and_then(Utf8Path::parent);
        let roots = || {
            self.roots
                .iter()
                .map(Utf8PathBuf::as_path)
                .chain(beside.filter(|_| self.roots.is_empty()))
        };
        let bases = beside.into_iter().chain(roots());
        let real =
            bases.map(|base| base.join(file)).find(|it| it.is_file())?.canonicalize_utf8().ok()?;
        // The editor knows the file by the root as it spelt that, links and all.
        roots().find_map(|root| {
            let within = real.strip_prefix(root.canonicalize().ok()?).ok()?;
            let is_in_library = within.iter().any(|name| LIBRARY_FOLDERS.contains(&name));
            (!is_in_library && !is_model(within)).then(|| root.join(within))
        })
    }
}

/// Not a hidden folder, a library, a virtual environment or a cache other than Python's.
pub(super) fn is_own_folder(path: &Utf8Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    !name.starts_with(['.'])
        && !LIBRARY_FOLDERS.contains(&name)
        && ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"].iter().all(|sign| !path.join(sign).exists())
}
