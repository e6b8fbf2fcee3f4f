//! Replaces an output all at once, so that a reader sees the old file or the new one.

mod draft;
mod rewriter;

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    iter,
    path::PathBuf,
};

use camino::{Utf8Path, Utf8PathBuf};

use self::draft::Draft;
pub(crate) use self::rewriter::Rewriter;

/// Links may form a cycle.
pub(crate) const MAX_LINKS: usize = 40;

/// A path that leads to the file which the shell has put on standard input, if it is a file.
pub(crate) const STANDARD_INPUT: &str = "/dev/stdin";

pub(crate) fn replace(
    path: &Utf8Path,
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
    // The file may be the user's own text, which no build could make again after a power cut.
    draft.file().sync_data()?;
    draft.publish(path).map(drop)
}

/// A device or a pipe must be written to, not replaced.
fn is_stream(path: &Utf8Path) -> bool {
    fs::metadata(path).is_ok_and(|it| !it.is_file())
}

fn buffered(file: &File) -> BufWriter<&File> {
    BufWriter::with_capacity(256 << 10, file)
}

/// The file that `path` leads to, through any symbolic links. It need not exist yet.
/// It is never shown, so the folders on the way to it may have names that are not UTF-8.
fn target(path: &Utf8Path) -> io::Result<PathBuf> {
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

/// Whether two paths lead to one file, which need not exist yet.
pub(crate) fn is_same_file(a: &Utf8Path, b: &Utf8Path) -> bool {
    // Only the files themselves tell of hard links, mounts and names that differ in their case.
    // To open a pipe for that would block.
    if a.is_file()
        && b.is_file()
        && let Ok(is_same) = same_file::is_same_file(a, b)
    {
        return is_same;
    }
    a == b || target(a).is_ok_and(|a| target(b).is_ok_and(|b| a == b))
}

/// Fails if `output` is one of `inputs`.
pub(crate) fn spare(inputs: &[Utf8PathBuf], output: &Utf8Path) -> Result<(), String> {
    // A terminal may well be both, and nothing is replaced in it.
    match inputs.iter().find(|input| !is_stream(output) && is_same_file(input, output)) {
        Some(input) => Err(format!("the output would overwrite the input {input}")),
        None => Ok(()),
    }
}
