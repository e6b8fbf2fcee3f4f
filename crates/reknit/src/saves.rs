//! Turns file system events into saves.
//!
//! The folder is watched, not the file, since exporters and editors save by renaming a new file
//! over the old one. No event there tells that the path has come to lead to another folder, as
//! when an exporter removes its folder and makes it anew, so that is looked up between saves.

use std::{
    collections::BTreeMap,
    io, iter,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, SystemTime},
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    WatcherKind,
    event::{AccessKind, AccessMode, ModifyKind, RenameMode},
};
use same_file::Handle;

use crate::{checkpoint::is_safetensors, output::MAX_LINKS};

/// How long the file must be left alone where no event says that a save is over.
pub(crate) const QUIET: Duration = Duration::from_millis(200);
/// The same after some shards of a checkpoint, since a model of old and new ones is of no use.
const BETWEEN_SHARDS: Duration = Duration::from_secs(3);

/// What the last event says of the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// A writer has it open, and an event will tell when that ends, however long it takes.
    Open,
    /// It was created, removed or changed, and it may or may not change further.
    Stirring,
    Saved,
}

pub(crate) enum Change {
    Saved,
    Removed,
}

struct Shared {
    /// Of each file that was touched since the last save was taken, by its index.
    states: Mutex<BTreeMap<usize, State>>,
    changed: Condvar,
    /// Those of the route, each with the index of the file that it leads to.
    paths: Mutex<Vec<(usize, PathBuf)>>,
    /// The time of each file that a rename was the last to touch.
    renamed: Mutex<BTreeMap<PathBuf, SystemTime>>,
}

/// A name in a folder that exists: the file's own, or that of a symbolic link on the way to it.
#[derive(PartialEq)]
struct Hop {
    /// The index of the file.
    file: usize,
    path: PathBuf,
    /// Tells the folder from a later one of the same name.
    folder: Handle,
}

impl Hop {
    fn new(file: usize, path: &Path) -> io::Result<Hop> {
        let folder = folder_of(path).canonicalize()?;
        let path = folder.join(path.file_name().unwrap_or_default());
        Ok(Hop { file, path, folder: Handle::from_path(folder)? })
    }

    fn through_link(&self) -> Option<Hop> {
        Hop::new(self.file, &folder_of(&self.path).join(self.path.read_link().ok()?)).ok()
    }

    fn shares_folder(&self, other: &Hop) -> bool {
        self.folder == other.folder && folder_of(&self.path) == folder_of(&other.path)
    }
}

/// Where each of `paths` leads now, as far as there are folders. The last name need not exist.
fn route(paths: &[PathBuf]) -> Vec<Hop> {
    let hops = |(file, path): (usize, &PathBuf)| {
        iter::successors(Hop::new(file, path).ok(), Hop::through_link).take(MAX_LINKS)
    };
    paths.iter().enumerate().flat_map(hops).collect()
}

pub(crate) fn watcher_config() -> Config {
    Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(crate) struct Saves {
    /// The model, and then the other files that its build reads.
    paths: Vec<PathBuf>,
    route: Vec<Hop>,
    shared: Arc<Shared>,
    watcher: RecommendedWatcher,
}

impl Saves {
    pub(crate) fn watch(paths: &[PathBuf]) -> io::Result<Saves> {
        let shared = Arc::new(Shared {
            states: Mutex::default(),
            changed: Condvar::new(),
            paths: Mutex::default(),
            renamed: Mutex::default(),
        });
        let listener = shared.clone();
        let watcher = RecommendedWatcher::new(move |event| listener.note(event), watcher_config())
            .map_err(io::Error::other)?;
        let paths: Vec<_> = paths.iter().map(std::path::absolute).collect::<io::Result<_>>()?;
        // A folder that is missing from the start is more likely a typo than one to wait for.
        Hop::new(0, &paths[0])?;
        let mut saves = Saves { paths, route: Vec::new(), shared, watcher };
        saves.follow(route(&saves.paths)).map_err(io::Error::other)?;
        Ok(saves)
    }

    /// Watches these files from now on. The first must be the one that it was.
    pub(crate) fn switch_to(&mut self, paths: &[PathBuf]) {
        self.paths = paths.iter().filter_map(|path| std::path::absolute(path).ok()).collect();
        _ = self.follow(route(&self.paths));
    }

    /// Watches the folders of `route`, and no others.
    fn follow(&mut self, route: Vec<Hop>) -> notify::Result<()> {
        let old = std::mem::replace(&mut self.route, route);
        *lock(&self.shared.paths) =
            self.route.iter().map(|hop| (hop.file, hop.path.clone())).collect();
        let lacks = |route: &[Hop], hop: &Hop| !route.iter().any(|it| it.shares_folder(hop));
        for hop in old.iter().filter(|hop| lacks(&self.route, hop)) {
            // The watch of a removed folder may have ended with it.
            _ = self.watcher.unwatch(folder_of(&hop.path));
        }
        for hop in self.route.iter().filter(|hop| lacks(&old, hop)) {
            self.watcher.watch(folder_of(&hop.path), RecursiveMode::NonRecursive)?;
        }
        Ok(())
    }

    /// Whether a file has been touched since [`Saves::next`] last returned.
    pub(crate) fn is_outdated(&self) -> impl Fn() -> bool + Sync + use<> {
        let shared = self.shared.clone();
        move || !lock(&shared.states).is_empty()
    }

    /// Waits until a save is over. Saves that pile up meanwhile count as one.
    pub(crate) fn next(&mut self) -> Change {
        loop {
            let is_over = self.shared.take_save(&self.paths);
            let route = route(&self.paths);
            if route != self.route {
                // A writer may be at work in the new place, so that too has to be quiet first.
                lock(&self.shared.states).insert(0, State::Stirring);
                // If a folder has gone again meanwhile, the next turn sees that.
                _ = self.follow(route);
            } else if is_over {
                return if self.paths[0].exists() { Change::Saved } else { Change::Removed };
            }
        }
    }
}

impl Shared {
    /// Waits for a save, or for [`QUIET`] to pass without an event. Tells whether a save is over.
    fn take_save(&self, paths: &[PathBuf]) -> bool {
        let (mut states, mut is_quiet) = (lock(&self.states), false);
        let shards = || (1..paths.len()).filter(|&file| is_safetensors(&paths[file]));
        let lacks_shards = |states: &BTreeMap<_, _>| {
            (1..shards().count()).contains(&shards().filter(|it| states.contains_key(it)).count())
        };
        let are_saved = |states: &BTreeMap<_, _>| states.values().all(|it| *it == State::Saved);
        while (states.is_empty() || !are_saved(&states) || lacks_shards(&states)) && !is_quiet {
            let patience = if lacks_shards(&states) { BETWEEN_SHARDS } else { QUIET };
            let (guard, wait) =
                self.changed.wait_timeout(states, patience).unwrap_or_else(|it| it.into_inner());
            (states, is_quiet) = (guard, wait.timed_out());
        }
        let is_unfinished = |(&file, &state): (&usize, &State)| match state {
            State::Open => true,
            // An exporter may create the file long before it has anything to write.
            State::Stirring => file == 0 && paths[0].metadata().is_ok_and(|it| it.len() == 0),
            State::Saved => false,
        };
        let is_over = !states.is_empty() && !states.iter().any(is_unfinished);
        if is_over {
            states.clear();
        }
        is_over
    }

    /// Some writers close a file only after renaming it into place, and that is no second save.
    fn repeats(&self, event: EventKind, path: &Path) -> bool {
        let time = path.metadata().and_then(|it| it.modified()).ok();
        let mut renamed = lock(&self.renamed);
        let is_as_renamed = time.is_some() && renamed.remove(path) == time;
        if event == EventKind::Modify(ModifyKind::Name(RenameMode::To)) {
            renamed.extend(time.map(|time| (path.to_owned(), time)));
        }
        is_as_renamed && matches!(event, EventKind::Access(_))
    }

    fn note(&self, event: notify::Result<Event>) {
        let Ok(event) = event else { return };
        let touched: Vec<_> = match state_after(event.kind) {
            _ if event.need_rescan() => vec![(0, State::Stirring)],
            Some(state) => {
                let paths = lock(&self.paths);
                paths
                    .iter()
                    .filter(|it| event.paths.contains(&it.1) && !self.repeats(event.kind, &it.1))
                    .map(|it| (it.0, state))
                    .collect()
            }
            None => Vec::new(),
        };
        if !touched.is_empty() {
            lock(&self.states).extend(touched);
            self.changed.notify_all();
        }
    }
}

pub(crate) fn state_after(event: EventKind) -> Option<State> {
    let reports_closing = RecommendedWatcher::kind() == WatcherKind::Inotify;
    match event {
        EventKind::Access(AccessKind::Close(AccessMode::Write)) => Some(State::Saved),
        EventKind::Modify(ModifyKind::Name(RenameMode::To)) => Some(State::Saved),
        // `Both` repeats a rename that was already reported.
        EventKind::Access(_)
        | EventKind::Modify(ModifyKind::Metadata(_) | ModifyKind::Name(RenameMode::Both)) => None,
        EventKind::Modify(ModifyKind::Data(_)) if reports_closing => Some(State::Open),
        _ => Some(State::Stirring),
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
