//! Turns file system events into saves.
//!
//! The folder is watched, not the file, since exporters and editors save by renaming a new file
//! over the old one. No event there tells that the path has come to lead to another folder, as
//! when an exporter removes its folder and makes it anew, so that is looked up between saves.

mod route;
mod shards;

use std::{
    collections::BTreeMap,
    fmt, io,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, Instant, SystemTime},
};

use camino::{Utf8Path, Utf8PathBuf};
use notify::{
    Config, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    WatcherKind,
    event::{AccessKind, AccessMode, ModifyKind, RenameMode},
};

use self::{
    route::{Hop, hops_of, route},
    shards::Shards,
};
use crate::checkpoint::CheckpointFiles;

/// How long the file must be left alone where no event says that a save is over.
pub(crate) const QUIET: Duration = Duration::from_millis(200);
/// How long an unfinished save may be quiet before the user is told. It is still waited for.
const PATIENCE: Duration = Duration::from_secs(5);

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
    /// The model is gone.
    Removed,
    /// One file was saved while a writer has another open, which the build may no longer read.
    SavedBesideWriter,
    /// Nothing has happened for a while, and a save is still not over.
    Stalled(Stall),
}

pub(crate) enum Stall {
    /// A writer still has this file open.
    StillOpen(Utf8PathBuf),
    /// These shards are older than the others.
    ShardsBehind(Vec<Utf8PathBuf>),
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stall::StillOpen(file) => write!(f, "waiting for the writer of {file} to close it"),
            Stall::ShardsBehind(shards) => {
                let names: Vec<_> = shards.iter().filter_map(|shard| shard.file_name()).collect();
                write!(
                    f,
                    "waiting for the rest of the checkpoint: {}; `touch` a shard that is to stay as it is",
                    names.join(", ")
                )
            }
        }
    }
}

/// What the thread of the events shares with that of the builds.
#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    changed: Condvar,
}

/// What the events have told. A file goes by the absolute form of the path that a build reads.
#[derive(Default)]
struct Ledger {
    /// The path of each hop of the route, and the file that it leads to.
    hops: Vec<(PathBuf, Utf8PathBuf)>,
    /// The state of each file that was touched since the last save was taken.
    states: BTreeMap<Utf8PathBuf, State>,
    shards: Shards,
    /// The time of each hop that a rename was the last to touch.
    renamed: BTreeMap<PathBuf, SystemTime>,
    /// Whether a file was saved, made or removed since a change was last reported.
    has_news: bool,
    /// When a file was last touched, unless the user has since been told what is waited for.
    quiet_since: Option<Instant>,
}

pub(crate) fn watcher_config() -> Config {
    Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE)
}

pub(crate) struct Saves {
    /// The model, and then the other files that its build reads.
    files: Vec<Utf8PathBuf>,
    route: Vec<Hop>,
    shared: Arc<Shared>,
    watcher: RecommendedWatcher,
}

impl Saves {
    pub(crate) fn watch(
        files: &[Utf8PathBuf],
        checkpoint: Option<&CheckpointFiles>,
    ) -> io::Result<Saves> {
        let shared = Arc::new(Shared::default());
        let listener = shared.clone();
        let on_event = move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| listener.ledger().note(&event)) {
                listener.changed.notify_all();
            }
        };
        let watcher =
            RecommendedWatcher::new(on_event, watcher_config()).map_err(io::Error::other)?;
        let files: Vec<_> = files.iter().map(camino::absolute_utf8).collect::<io::Result<_>>()?;
        // A folder that is missing from the start is more likely a typo than one to wait for.
        Hop::new(&files[0], files[0].as_std_path())?;
        let mut saves = Saves { files, route: Vec::new(), shared, watcher };
        saves.follow(route(&saves.files)).map_err(io::Error::other)?;
        saves.shared.ledger().shards.follow(checkpoint);
        Ok(saves)
    }

    /// Watches these files from now on. The first must be the one that it was.
    pub(crate) fn switch_to(
        &mut self,
        files: &[Utf8PathBuf],
        checkpoint: Option<&CheckpointFiles>,
    ) {
        self.files = files.iter().filter_map(|file| camino::absolute_utf8(file).ok()).collect();
        _ = self.follow(route(&self.files));
        self.shared.ledger().shards.follow(checkpoint);
    }

    /// Stops waiting for the writer of any file but these. The others are still watched, since the
    /// list may come from a `reknit.toml` or an index that is itself half written.
    pub(crate) fn wait_only_for(&mut self, files: &[Utf8PathBuf]) {
        let files: Vec<_> =
            files.iter().filter_map(|file| camino::absolute_utf8(file).ok()).collect();
        for (file, state) in &mut self.shared.ledger().states {
            if !files.contains(file) {
                *state = State::Stirring;
            }
        }
    }

    /// Watches the folders of `route`, and no others.
    fn follow(&mut self, route: Vec<Hop>) -> notify::Result<()> {
        let old = std::mem::replace(&mut self.route, route);
        self.shared.ledger().hops =
            self.route.iter().map(|hop| (hop.path.clone(), hop.file.clone())).collect();
        let lacks = |route: &[Hop], hop: &Hop| !route.iter().any(|it| it.shares_folder(hop));
        for hop in old.iter().filter(|hop| lacks(&self.route, hop)) {
            // The watch of a removed folder may have ended with it.
            _ = self.watcher.unwatch(hop.folder());
        }
        let mut outcome = Ok(());
        for hop in self.route.iter().filter(|hop| lacks(&old, hop)) {
            outcome = outcome.and(self.watcher.watch(hop.folder(), RecursiveMode::NonRecursive));
        }
        // No event will tell when a writer closes a file that is no longer on the route.
        let mut ledger = self.shared.ledger();
        ledger.states.retain(|file, _| self.files.contains(file));
        for file in &self.files {
            let (before, now) = (hops_of(&old, file), hops_of(&self.route, file));
            if before != now && ledger.states.contains_key(file) {
                ledger.states.insert(file.clone(), State::Stirring);
            }
            if before.first() != now.first() && ledger.shards.contains(file) {
                ledger.shards = Shards::default();
            }
        }
        outcome
    }

    /// Whether a file has been touched since [`Saves::next`] last returned a save.
    pub(crate) fn is_outdated(&self) -> impl Fn() -> bool + Sync + use<> {
        let shared = self.shared.clone();
        move || !shared.ledger().states.is_empty()
    }

    /// Has [`Saves::next`] return a save once the files are quiet, though no event may have told of one.
    pub(crate) fn stir(&self) {
        self.shared.ledger().states.entry(self.files[0].clone()).or_insert(State::Stirring);
    }

    /// Whether some shards of the checkpoint are from a later save than the others.
    pub(crate) fn awaits_shards(&self) -> bool {
        !self.shared.ledger().shards.awaited().is_empty()
    }

    /// Waits until a save is over, or has stalled. Saves that pile up meanwhile count as one.
    pub(crate) fn next(&mut self) -> Change {
        loop {
            let is_over = self.shared.settled().take_save(&self.files[0]);
            let route = route(&self.files);
            if route != self.route {
                // If a folder has gone again meanwhile, the next turn sees that.
                _ = self.follow(route);
                // A writer may be at work in the new place, so that too has to be quiet first.
                self.stir();
            } else if is_over {
                return if self.files[0].exists() { Change::Saved } else { Change::Removed };
            } else if std::mem::take(&mut self.shared.ledger().has_news) {
                return Change::SavedBesideWriter;
            } else if let Some(stall) = self.shared.ledger().take_stall() {
                return Change::Stalled(stall);
            }
        }
    }
}

impl Shared {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Waits until all touched files are saved, or for [`QUIET`] to pass without an event.
    fn settled(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger();
        while ledger.states.is_empty() || ledger.states.values().any(|&it| it != State::Saved) {
            let woken = self.changed.wait_timeout(ledger, QUIET);
            let (guard, wait) = woken.unwrap_or_else(|poisoned| poisoned.into_inner());
            ledger = guard;
            if wait.timed_out() {
                break;
            }
        }
        ledger
    }
}

impl Ledger {
    /// Tells whether a save is over, and if so forgets it.
    fn take_save(&mut self, model: &Utf8Path) -> bool {
        let is_unfinished = |(file, state): (&Utf8PathBuf, &State)| match state {
            State::Open => true,
            // An exporter may create the file long before it has anything to write.
            State::Stirring => file == model && model.metadata().is_ok_and(|it| it.len() == 0),
            State::Saved => false,
        };
        if self.states.is_empty() || self.states.iter().any(is_unfinished) {
            return false;
        }
        self.has_news = false;
        for (file, state) in std::mem::take(&mut self.states) {
            if state == State::Stirring {
                self.shards.note_settled(&file);
            }
        }
        true
    }

    /// What builds have been waiting for since [`PATIENCE`] ran out. It is told only once.
    fn take_stall(&mut self) -> Option<Stall> {
        self.quiet_since.take_if(|since| since.elapsed() >= PATIENCE)?;
        if let Some((file, _)) = self.states.iter().find(|(_, state)| **state == State::Open) {
            return Some(Stall::StillOpen(file.clone()));
        }
        let awaited: Vec<Utf8PathBuf> = self.shards.awaited().iter().cloned().collect();
        if awaited.is_empty() { None } else { Some(Stall::ShardsBehind(awaited)) }
    }

    /// Some writers close a file only after renaming it into place, and that is no second save.
    fn repeats(&mut self, event: EventKind, path: &Path) -> bool {
        let time = path.metadata().and_then(|it| it.modified()).ok();
        let is_as_renamed = time.is_some() && self.renamed.remove(path) == time;
        if event == EventKind::Modify(ModifyKind::Name(RenameMode::To)) {
            self.renamed.extend(time.map(|time| (path.to_owned(), time)));
        }
        is_as_renamed && matches!(event, EventKind::Access(_))
    }

    /// Tells whether the event is about a file of the build.
    fn note(&mut self, event: &Event) -> bool {
        if event.need_rescan() {
            // Events were lost, perhaps that of a closing among them.
            self.states.extend(self.hops.iter().map(|(_, file)| (file.clone(), State::Stirring)));
            return true;
        }
        let Some(state) = state_after(event.kind) else { return false };
        let mut touched: Vec<_> =
            self.hops.iter().filter(|(path, _)| event.paths.contains(path)).cloned().collect();
        touched.retain(|(path, _)| !self.repeats(event.kind, path));
        for (_, file) in &touched {
            if state == State::Saved {
                self.shards.note_saved(file);
            }
            self.has_news |= state != State::Open;
            self.states.insert(file.clone(), state);
            self.quiet_since = Some(Instant::now());
        }
        !touched.is_empty()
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
