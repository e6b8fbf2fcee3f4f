//! Replaces an output all at once, so that a reader sees the old file or the new one.

mod draft;
mod rewriter;

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::Path,
};

use self::draft::Draft;
pub(crate) use self::rewriter::Rewriter;

pub(crate) fn replace(
    path: &Path,
    content: impl Fn(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let write = |file: &File| {
        let mut writer = buffered(file);
        content(&mut writer).and_then(|()| writer.flush())
    };
    if is_stream(path) {
        return write(&File::options().write(true).open(path)?);
    }
    let draft = Draft::beside(path)?;
    write(draft.file())?;
    draft.publish(path).map(drop)
}

/// A device or a pipe must be written to, not replaced.
fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| !it.is_file())
}

fn buffered(file: &File) -> BufWriter<&File> {
    BufWriter::with_capacity(256 << 10, file)
}

pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
