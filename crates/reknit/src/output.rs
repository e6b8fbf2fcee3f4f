//! Replaces the output all at once, so that a reader sees the old model or the new one.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

/// Gives the file that was replaced, still open. Freeing a large file takes the system a while,
/// and this lets the caller choose when.
pub(crate) fn replace(
    path: &Path,
    content: impl Fn(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Option<File>> {
    let write = |file: &File| {
        let mut writer = BufWriter::with_capacity(256 << 10, file);
        content(&mut writer).and_then(|()| writer.flush())
    };
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A device or a pipe must be written to, not replaced.
        return write(&File::options().write(true).open(path)?).map(|()| None);
    }
    // Through a symbolic link, it is the target that is replaced.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let create = |draft: &Path| File::options().write(true).create_new(true).open(draft);
    let draft = tempfile::Builder::new()
        .prefix(".reknit-")
        .make_in(path.parent().unwrap_or(&path), create)?;
    write(draft.as_file())?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions())?;
    }
    let old = File::open(&path).ok().filter(|_| cfg!(unix));
    draft.persist(&path)?;
    Ok(old)
}

pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
