//! Turns file system events into saves.
//!
//! The folder is watched, not the file, since exporters and editors save by renaming a new file
//! over the old one.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::Duration,
};

use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    WatcherKind,
    event::{AccessKind, AccessMode, ModifyKind, RenameMode},
};

/// How long the file must be left alone where no event says that a save is over.
const QUIET: Duration = Duration::from_millis(200);

/// What the last event says of the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// Nothing has happened since the last save was taken.
    Settled,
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
    state: Mutex<State>,
    changed: Condvar,
    /// The path as given, and its target if it is a symbolic link.
    paths: Mutex<Vec<PathBuf>>,
}

pub(crate) struct Saves {
    path: PathBuf,
    shared: Arc<Shared>,
    watcher: RecommendedWatcher,
}

impl Saves {
    pub(crate) fn watch(path: &Path) -> io::Result<Saves> {
        let shared = Arc::new(Shared {
            state: Mutex::new(State::Settled),
            changed: Condvar::new(),
            paths: Mutex::default(),
        });
        let listener = shared.clone();
        let config =
            Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(move |event| listener.note(event), config)
            .map_err(io::Error::other)?;
        let mut saves = Saves { path: std::path::absolute(path)?, shared, watcher };
        saves.follow()?;
        Ok(saves)
    }

    /// Watches the folders of the path and of what it now leads to.
    fn follow(&mut self) -> io::Result<()> {
        let folder = self.path.parent().unwrap_or(&self.path).canonicalize()?;
        let direct = folder.join(self.path.file_name().unwrap_or_default());
        let mut paths: Vec<PathBuf> =
            [direct].into_iter().chain(self.path.canonicalize()).collect();
        paths.dedup();
        let old = std::mem::replace(&mut *lock(&self.shared.paths), paths.clone());
        for folder in
            paths.iter().filter(|path| !old.contains(path)).filter_map(|path| path.parent())
        {
            self.watcher.watch(folder, RecursiveMode::NonRecursive).map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Whether the file has been touched since [`Saves::next`] last returned.
    pub(crate) fn is_outdated(&self) -> impl Fn() -> bool + Sync + use<> {
        let shared = self.shared.clone();
        move || *lock(&shared.state) != State::Settled
    }

    /// Waits until a save is over. Saves that pile up meanwhile count as one.
    pub(crate) fn next(&mut self) -> Change {
        let mut state = lock(&self.shared.state);
        while *state != State::Saved {
            let (guard, wait) =
                self.shared.changed.wait_timeout(state, QUIET).unwrap_or_else(|it| it.into_inner());
            state = guard;
            // An exporter may create the file long before it has anything to write.
            let is_empty = || self.path.metadata().is_ok_and(|file| file.len() == 0);
            if wait.timed_out() && *state == State::Stirring && !is_empty() {
                break;
            }
        }
        *state = State::Settled;
        drop(state);
        // A link may lead somewhere else now. If it leads nowhere, its own folder is still watched.
        _ = self.follow();
        if self.path.exists() { Change::Saved } else { Change::Removed }
    }
}

impl Shared {
    fn note(&self, event: notify::Result<Event>) {
        let state = match event {
            Ok(event) if event.need_rescan() => Some(State::Stirring),
            Ok(event) if event.paths.iter().any(|path| lock(&self.paths).contains(path)) => {
                state_after(event.kind)
            }
            _ => None,
        };
        if let Some(state) = state {
            *lock(&self.state) = state;
            self.changed.notify_all();
        }
    }
}

fn state_after(event: EventKind) -> Option<State> {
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
