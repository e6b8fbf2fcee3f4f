//! A file that is being written, and that nobody sees until it is whole.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use camino::Utf8Path;
use tempfile::NamedTempFile;

use super::target;

pub(super) enum Draft {
    /// It is in no folder yet, so it vanishes with the process, however that ends.
    Nameless(File),
    Named(NamedTempFile),
}

fn hidden<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".reknit-").make_in(path.parent().unwrap_or(path), make)
}

impl Draft {
    pub(super) fn beside(path: &Utf8Path) -> io::Result<Draft> {
        let create = |draft: &Path| File::options().write(true).create_new(true).open(draft);
        Draft::nameless(path).map_or_else(|| hidden(&target(path)?, create).map(Draft::Named), Ok)
    }

    /// None where the system has no such files.
    pub(super) fn nameless(path: &Utf8Path) -> Option<Draft> {
        system::create_nameless(target(path).ok()?.parent()?).map(Draft::Nameless)
    }

    pub(super) fn file(&self) -> &File {
        match self {
            Draft::Nameless(file) => file,
            Draft::Named(named) => named.as_file(),
        }
    }

    /// Taking all the room at once is faster than growing, and finds a full disk at the start.
    pub(super) fn resize(&self, size: u64) -> io::Result<()> {
        system::allocate(self.file(), size)?;
        self.file().set_len(size)
    }

    /// Gives the file that was replaced, still open. Freeing a large file takes the system a while,
    /// and this lets the caller choose when.
    pub(super) fn publish(self, path: &Utf8Path) -> io::Result<Option<File>> {
        let path = target(path)?;
        if let Ok(old) = fs::metadata(&path) {
            self.file().set_permissions(old.permissions())?;
        }
        let old = File::open(&path).ok().filter(|_| cfg!(unix));
        let name = match self {
            Draft::Nameless(file) => hidden(&path, |it| system::link(&file, it))?.into_temp_path(),
            Draft::Named(named) => named.into_temp_path(),
        };
        name.persist(&path)?;
        Ok(old)
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::{
        fs::File,
        io,
        os::fd::AsRawFd,
        path::{Path, PathBuf},
    };

    use rustix::{
        fs::{AtFlags, CWD, FallocateFlags, Mode, OFlags},
        io::Errno,
    };

    fn handle(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    pub(super) fn create_nameless(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        handle(&file).exists().then_some(file)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, handle(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }

    pub(super) fn allocate(file: &File, size: u64) -> io::Result<()> {
        match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, size) {
            Err(error @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) => Err(error.into()),
            _ => Ok(()),
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::{fs::File, io, path::Path};

    pub(super) fn create_nameless(_folder: &Path) -> Option<File> {
        None
    }

    pub(super) fn link(_file: &File, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn allocate(_file: &File, _size: u64) -> io::Result<()> {
        Ok(())
    }
}
