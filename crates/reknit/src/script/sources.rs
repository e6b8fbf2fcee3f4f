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

/// The time of a file's last change, in nanoseconds, and its size. None if there is no such file.
pub(super) type Stamp = Option<(u64, u64)>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Use {
    /// The script names it, and may as well write it as read it.
    Name,
    /// A save does not end the run, since it may be the script's own.
    Data,
    Code,
}

pub(crate) struct Sources {
    script: Utf8PathBuf,
    /// No file in here is the user's.
    scratch: PathBuf,
    files: BTreeMap<Utf8PathBuf, (Use, Stamp)>,
    /// For each file of data, whether it changed during the last run that read it.
    has_changed_in_run: BTreeMap<Utf8PathBuf, bool>,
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
        let (files, has_changed_in_run) = Default::default();
        let last_look = Mutex::new((Instant::now(), false));
        Sources { script, scratch: scratch.to_owned(), files, has_changed_in_run, last_look }
    }

    pub(super) fn restart(&mut self) {
        self.files.clear();
        self.last_look = Mutex::new((Instant::now(), false));
    }

    pub(super) fn note(&mut self, path: Utf8PathBuf, kind: Use, stamp: Stamp) {
        let known = self.files.entry(path).or_insert((kind, stamp));
        // Code stays as it was first read. Data may since have been written by the script.
        if known.0 != Use::Code {
            *known = (known.0.max(kind), stamp);
        }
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

    /// Takes a file of data that changes in every run for one that the script writes itself.
    pub(super) fn finish(&mut self) {
        for (path, (kind, stamp)) in self.files.iter_mut().filter(|(_, it)| it.0 != Use::Code) {
            let now = stamp_of(path);
            let did_before = self.has_changed_in_run.insert(path.clone(), now != *stamp);
            if did_before.unwrap_or(*kind == Use::Name) {
                *stamp = now;
            }
        }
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
