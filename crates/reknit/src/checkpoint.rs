//! The files of `--weights`: a `.safetensors` file, the index of several, or an `.npz`.
//!
//! Shards are saved one after another, and nothing in them tells which save they are from. Only
//! their times can show that a save is half done; `watch` also [counts saves](crate::saves).

mod formats;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io,
    time::{Duration, SystemTime},
};

use camino::{Utf8Path, Utf8PathBuf};
use reknit_compiler::{Diagnostic, Saved, read_text};

pub(crate) use self::formats::{is_whole, read_arrays, read_samples};
use crate::{report::unreadable, shelf::Shelf};

/// A copy of a folder starts each file within this time after the one before, in any order.
const COPYING_PAUSE: Duration = Duration::from_secs(1);
/// A file of up to so many bytes is finished about when it is begun.
const WRITTEN_AT_ONCE: u64 = 4 << 20;

/// What differs after a file has been written or replaced.
#[derive(PartialEq, Eq, Clone, Copy)]
pub(crate) struct Stamp {
    modified: SystemTime,
    created: Option<SystemTime>,
    size: u64,
}

impl Stamp {
    /// None if the file is missing.
    pub(crate) fn of(path: &Utf8Path) -> Option<Stamp> {
        let metadata = path.metadata().ok()?;
        let (modified, created) = (metadata.modified().ok()?, metadata.created().ok());
        Some(Stamp { modified, created, size: metadata.len() })
    }

    /// Whether this file was begun within [`COPYING_PAUSE`] after `earlier` was finished.
    fn closely_follows(&self, earlier: &Stamp) -> bool {
        // A file that is rewritten in place keeps its time of creation, which then tells nothing.
        let begun = match self.created {
            Some(created) if self.size > WRITTEN_AT_ONCE && created >= earlier.modified => created,
            _ => self.modified,
        };
        begun <= earlier.modified + COPYING_PAUSE
    }
}

pub(crate) struct CheckpointFiles {
    /// The file with the weights, or their index.
    pub(crate) main: Utf8PathBuf,
    /// For a folder, the other name under which a checkpoint may be saved in it.
    alternative: Option<Utf8PathBuf>,
}

impl CheckpointFiles {
    /// The same files, by paths that hold in any working folder.
    pub(crate) fn absolute(&self) -> Option<CheckpointFiles> {
        let absolute = |path: &Utf8PathBuf| camino::absolute_utf8(path).ok();
        let alternative = self.alternative.as_ref().and_then(absolute);
        Some(CheckpointFiles { main: absolute(&self.main)?, alternative })
    }

    /// A folder stands for the checkpoint that Hugging Face's libraries saved in it last. They leave
    /// the file of the other name behind when a model comes to be saved in shards, or in one piece.
    pub(crate) fn at(path: &Utf8Path) -> CheckpointFiles {
        if !path.is_dir() {
            return CheckpointFiles { main: path.to_owned(), alternative: None };
        }
        let single = path.join("model.safetensors");
        let index = path.join("model.safetensors.index.json");
        let modified = |path| Stamp::of(path).map(|stamp| stamp.modified);
        if modified(&index) > modified(&single) {
            CheckpointFiles { main: index, alternative: Some(single) }
        } else {
            CheckpointFiles { main: single, alternative: Some(index) }
        }
    }

    /// Every file on which it depends what [`CheckpointFiles::read`] gives.
    pub(crate) fn paths(&self) -> Vec<Utf8PathBuf> {
        let mut paths = vec![self.main.clone()];
        paths.extend(self.alternative.clone());
        paths.extend(self.shards());
        paths
    }

    /// In the order of their names. There are none without an index that can be read.
    pub(crate) fn shards(&self) -> Vec<Utf8PathBuf> {
        if self.is_index() { read_index(&self.main).unwrap_or_default() } else { Vec::new() }
    }

    fn is_index(&self) -> bool {
        self.main.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
    }

    /// Those of `shards` that a save has not reached yet.
    ///
    /// A save writes the index before all shards or after them, so the index of a whole checkpoint
    /// is not between them in time. That of a copy may be, but then with no pause on either side.
    pub(crate) fn left_behind<'a>(&self, shards: &'a [Utf8PathBuf]) -> Vec<&'a Utf8PathBuf> {
        let stamped = |shard: &'a Utf8PathBuf| Some((shard, Stamp::of(shard)?));
        let shards: Option<Vec<_>> = shards.iter().map(stamped).collect();
        let (Some(index), Some(shards)) = (Stamp::of(&self.main), shards) else {
            return Vec::new();
        };
        let (newer, older): (Vec<_>, Vec<_>) =
            shards.into_iter().partition(|(_, stamp)| stamp.modified > index.modified);
        let is_copy = older.iter().any(|(_, stamp)| index.closely_follows(stamp))
            && newer.iter().any(|(_, stamp)| stamp.closely_follows(&index));
        if newer.is_empty() || is_copy {
            return Vec::new();
        }
        older.into_iter().map(|(shard, _)| shard).collect()
    }

    /// It leaves out what is not an array of real numbers.
    pub(crate) fn read(&self, shelf: &mut Shelf) -> Result<Vec<(String, Saved)>, Vec<Diagnostic>> {
        let fault = |cause: String| unreadable(&self.main, &io::Error::other(cause));
        let files = if self.is_index() {
            read_index(&self.main).map_err(|error| unreadable(&self.main, &error))?
        } else {
            vec![self.main.clone()]
        };
        let stamps = || files.iter().map(|file| Stamp::of(file)).collect::<Vec<_>>();
        let stamps_before = stamps();
        if let Some(old) = self.left_behind(&files).first() {
            return Err(fault(format!(
                "it is half saved: some shards are newer than the index, and {old} is not; if they do belong together, `touch` them all"
            )));
        }
        let mut arrays = BTreeMap::new();
        for file in &files {
            for (name, tensor) in
                shelf.get(file, formats::read).map_err(|error| unreadable(file, &error))?
            {
                if arrays.get(&name).is_some_and(|earlier| *earlier != tensor) {
                    return Err(fault(format!("its shards hold two different `{name}`")));
                }
                arrays.insert(name, tensor);
            }
        }
        if stamps() != stamps_before {
            return Err(fault("it was saved anew while it was being read".to_owned()));
        }
        Ok(arrays.into_iter().collect())
    }
}

/// The shards that an index names, in the order of their names.
fn read_index(index: &Utf8Path) -> io::Result<Vec<Utf8PathBuf>> {
    let json: serde_json::Value = serde_json::from_str(&read_text(File::open(index)?)?)?;
    let map = json["weight_map"].as_object();
    let names: Option<BTreeSet<_>> = map.and_then(|it| it.values().map(|it| it.as_str()).collect());
    let names = names.ok_or_else(|| io::Error::other("it has no `weight_map` of file names"))?;
    Ok(names.into_iter().map(|name| index.with_file_name(name)).collect())
}
