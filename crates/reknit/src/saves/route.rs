//! The folders in which a change can make a path lead to other bytes.

use std::{
    collections::HashSet,
    io, iter,
    path::{Path, PathBuf},
    sync::Arc,
};

use camino::{Utf8Path, Utf8PathBuf};
use same_file::Handle;

use crate::output::MAX_LINKS;

/// A name in a folder that exists: a file's own, or that of a symbolic link on the way to it.
#[derive(PartialEq)]
pub(super) struct Hop {
    /// The path by which a build reads the file.
    pub(super) file: Utf8PathBuf,
    /// The name in the folder that the links lead to, as the events spell it.
    pub(super) path: PathBuf,
    /// Tells the folder from a later one of the same name.
    folder: Arc<Handle>,
}

impl Hop {
    pub(super) fn new(file: &Utf8Path, path: &Path) -> io::Result<Hop> {
        let folder = folder_of(path).canonicalize()?;
        let path = folder.join(path.file_name().unwrap_or_default());
        Ok(Hop { file: file.to_owned(), path, folder: Handle::from_path(folder)?.into() })
    }

    fn through_link(&self) -> Option<Hop> {
        Hop::new(&self.file, &self.folder().join(self.path.read_link().ok()?)).ok()
    }

    pub(super) fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    pub(super) fn shares_folder(&self, other: &Hop) -> bool {
        self.folder == other.folder && self.folder() == other.folder()
    }
}

/// Where each of `files` leads now, as far as there are folders. The last name need not exist.
pub(super) fn route(files: &[Utf8PathBuf]) -> Vec<Hop> {
    let hops = |file: &Utf8PathBuf| {
        iter::successors(Hop::new(file, file.as_std_path()).ok(), Hop::through_link).take(MAX_LINKS)
    };
    // A handle holds its folder open, and a process may have only so many.
    let mut folders = HashSet::new();
    let sharing = |hop: Hop| {
        folders.insert(hop.folder.clone());
        Hop { folder: folders.get(&hop.folder).expect("it was just added").clone(), ..hop }
    };
    files.iter().flat_map(hops).map(sharing).collect()
}

/// The part of `route` that belongs to `file`.
pub(super) fn hops_of<'a>(route: &'a [Hop], file: &Utf8Path) -> Vec<&'a Hop> {
    route.iter().filter(|hop| hop.file == file).collect()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
