//! Replaces an output all at once, so that a reader sees the old file or the new one.

mod draft;
mod rewriter;

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    iter,
    path::{Path, PathBuf},
};

use self::draft::Draft;
pub(crate) use self::rewriter::Rewriter;

/// Links may form a cycle.
pub(crate) const MAX_LINKS: usize = 40;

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

/// The file that `path` leads to, through any symbolic links. It need not exist yet.
fn target(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| {
        let follow = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
        let links = iter::successors(Some(std::path::absolute(path)?), follow).take(MAX_LINKS);
        let end = links.last().unwrap_or_default();
        let folder = end.parent().and_then(|it| it.canonicalize().ok());
        let is_folder = end.as_os_str().to_string_lossy().ends_with(std::path::is_separator);
        Ok(match folder.zip(end.file_name()) {
            Some((folder, name)) if !is_folder => folder.join(name),
            _ => end,
        })
    })
}

pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a == b || target(a).is_ok_and(|a| target(b).is_ok_and(|b| a == b))
}

/// Fails if `output` is one of `inputs`.
pub(crate) fn spare(inputs: &[PathBuf], output: &Path) -> Result<(), String> {
    match inputs.iter().find(|input| is_same_file(input, output)) {
        Some(input) => Err(format!("the output would overwrite the input {}", input.display())),
        None => Ok(()),
    }
}
