//! Tells when the shards of a checkpoint are all from one save.
//!
//! No length of quiet shows that, since a large shard takes any time to write. So once one shard is
//! saved, each of the others has to be saved too.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};

use crate::checkpoint::{CheckpointFiles, Stamp, is_whole};

#[derive(Default)]
pub(super) struct Shards {
    stamps: BTreeMap<Utf8PathBuf, Stamps>,
    /// The shards that the save in progress has yet to write.
    awaited: BTreeSet<Utf8PathBuf>,
}

/// The states of a shard that are accounted for, and so are no new save.
#[derive(Clone, Copy)]
struct Stamps {
    /// When it came to be followed. Events from before that may still be on their way.
    first: Option<Stamp>,
    last_counted: Option<Stamp>,
}

impl Shards {
    /// Follows the shards that `checkpoint` has now. A save in progress is still awaited.
    pub(super) fn follow(&mut self, checkpoint: Option<&CheckpointFiles>) {
        let shards = checkpoint.map_or(Vec::new(), CheckpointFiles::shards);
        let left_behind = checkpoint.map_or(Vec::new(), |files| files.left_behind(&shards));
        let old = std::mem::take(self);
        for shard in &shards {
            let Ok(path) = camino::absolute_utf8(shard) else { continue };
            let (stamps, is_awaited) = match old.stamps.get(&path) {
                Some(&stamps) => (stamps, old.awaited.contains(&path)),
                None => {
                    let stamp = Stamp::of(&path);
                    let is_awaited = !is_whole(&path) || left_behind.contains(&shard);
                    (Stamps { first: stamp, last_counted: stamp }, is_awaited)
                }
            };
            if is_awaited {
                self.awaited.insert(path.clone());
            }
            self.stamps.insert(path, stamps);
        }
    }

    pub(super) fn contains(&self, path: &Utf8Path) -> bool {
        self.stamps.contains_key(path)
    }

    pub(super) fn awaited(&self) -> &BTreeSet<Utf8PathBuf> {
        &self.awaited
    }

    /// An event has told that `path` was saved.
    pub(super) fn note_saved(&mut self, path: &Utf8Path) {
        let Some(stamps) = self.stamps.get(path) else { return };
        if stamps.first != Stamp::of(path) {
            self.count_save(path);
        }
    }

    /// `path` was touched and then left alone, with no event to tell whether that was a save.
    pub(super) fn note_settled(&mut self, path: &Utf8Path) {
        let Some(stamps) = self.stamps.get(path) else { return };
        if stamps.last_counted != Stamp::of(path) && is_whole(path) {
            self.count_save(path);
        }
    }

    fn count_save(&mut self, path: &Utf8Path) {
        // A shard that was not awaited starts a save, also if the one before was broken off.
        if !self.awaited.contains(path) {
            self.awaited = self.stamps.keys().cloned().collect();
        }
        self.awaited.remove(path);
        if let Some(stamps) = self.stamps.get_mut(path) {
            stamps.last_counted = Stamp::of(path);
        }
    }
}
