//! The files that a run has read, and whether they are still as it read them.
//!
//! Which files those are is known only as the run goes, so no watcher could be sure to see their saves.
//! Their stamps are the truth, and a watcher only tells when to look.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant, UNIX_EPOCH},
};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

/// A build asks whether it is outdated far more often than is worth a look at the files.
const PAUSE: Duration = Duration::from_millis(15);
/// A file that changes during this many runs in a row may be written by a program that the script
/// starts. To run again for it would never end.
const RESTLESS_RUNS: usize = 3;

/// The time of a file's last change, in nanoseconds, and its size. None if there is no such file.
pub(super) type Stamp = Option<(u64, u64)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Use {
    Data,
    Code,
}

pub(crate) struct Sources {
    script: Utf8PathBuf,
    /// No file in here is the user's.
    scratch: PathBuf,
    files: BTreeMap<Utf8PathBuf, (Use, Stamp)>,
    /// What the run has written itself.
    written: BTreeSet<Utf8PathBuf>,
    /// For each file of data, during how many runs in a row it has changed.
    streaks: BTreeMap<Utf8PathBuf, usize>,
    /// When the data was last looked at.
    last_look_at_data: Instant,
    /// When the code was last looked at, and whether it had changed.
    last_look: Mutex<(Instant, bool)>,
}

fn stamp_of(path: &Utf8Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    let time = metadata.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some((time.as_nanos() as u64, metadata.len()))
}

impl Sources {
    pub(super) fn new(script: Utf8PathBuf, scratch: &Path) -> Sources {
        Sources {
            script,
            scratch: scratch.to_owned(),
            files: BTreeMap::new(),
            written: BTreeSet::new(),
            streaks: BTreeMap::new(),
            last_look_at_data: Instant::now(),
            last_look: Mutex::new((Instant::now(), false)),
        }
    }

    pub(super) fn restart(&mut self) {
        self.files.clear();
        self.written.clear();
        self.last_look = Mutex::new((Instant::now(), false));
    }

    pub(super) fn note(&mut self, path: Utf8PathBuf, kind: Use, stamp: Stamp) {
        let is_own = self.written.contains(&path);
        let known = self.files.entry(path).or_insert((kind, stamp));
        if is_own && known.0 == Use::Data {
            known.1 = stamp;
        }
        known.0 = known.0.max(kind);
    }

    pub(crate) fn note_written(&mut self, path: Utf8PathBuf) {
        self.written.extend(camino::absolute_utf8(path));
    }

    /// Notes files that the compiler is about to read for the script.
    pub(crate) fn note_inputs(&mut self, files: &[Utf8PathBuf]) {
        for path in files.iter().filter_map(|file| camino::absolute_utf8(file).ok()) {
            if !path.starts_with(&self.scratch) {
                let stamp = stamp_of(&path);
                self.note(path, Use::Data, stamp);
            }
        }
    }

    /// After a run, forgets the changes that are no reason for another.
    pub(super) fn finish(&mut self) {
        let mut streaks = BTreeMap::new();
        for (path, (_, stamp)) in self.files.iter_mut().filter(|(_, it)| it.0 == Use::Data) {
            let now = stamp_of(path);
            if self.written.contains(path) {
                *stamp = now;
            } else if now != *stamp {
                let streak = self.streaks.get(path).unwrap_or(&0) + 1;
                streaks.insert(path.clone(), streak);
                if streak >= RESTLESS_RUNS {
                    *stamp = now;
                }
            }
        }
        self.streaks = streaks;
    }

    /// The files that changed during the last run, and do not start another.
    pub(crate) fn restless(&self) -> impl Iterator<Item = &Utf8Path> {
        self.streaks.iter().filter(|it| *it.1 >= RESTLESS_RUNS).map(|it| it.0.as_path())
    }

    /// Whether the run is to be ended for data that has changed since it was read.
    pub(super) fn has_new_data(&mut self) -> bool {
        if self.last_look_at_data.elapsed() < PAUSE {
            return false;
        }
        self.last_look_at_data = Instant::now();
        let may_end_run = |path: &Utf8Path| {
            !self.written.contains(path) && self.streaks.get(path).unwrap_or(&0) + 1 < RESTLESS_RUNS
        };
        self.changed().into_iter().any(may_end_run)
    }

    /// Whether code that the run has read was saved since.
    pub(crate) fn is_outdated(&self) -> bool {
        let mut last = self.last_look.lock().expect("nothing panics while it looks");
        if !last.1 && last.0.elapsed() >= PAUSE {
            let mut code = self.files.iter().filter(|(_, (kind, _))| *kind == Use::Code);
            *last = (Instant::now(), code.any(|(path, (_, stamp))| stamp_of(path) != *stamp));
        }
        last.1
    }

    pub(crate) fn changed(&self) -> Vec<&Utf8Path> {
        let changed = self.files.iter().filter(|(path, (_, stamp))| stamp_of(path) != *stamp);
        changed.map(|(path, _)| path.as_path()).collect()
    }

    /// The script first.
    pub(crate) fn all(&self) -> Vec<Utf8PathBuf> {
        let others = self.files.keys().filter(|path| **path != self.script);
        [&self.script].into_iter().chain(others).cloned().collect()
    }

    pub(crate) fn code(&self) -> BTreeSet<Utf8PathBuf> {
        self.files.iter().filter(|it| it.1.0 == Use::Code).map(|(path, _)| path.clone()).collect()
    }
}
