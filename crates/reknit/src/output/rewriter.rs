//! Writes a model again and again, at a cost that follows what changed.
//!
//! The file in place is never touched, since an interpreter may have it mapped. But between two
//! builds there is time to copy it, and the next build then only patches that copy.

use std::{
    fs::{self, File, Metadata},
    io::{self, Seek, SeekFrom, Write},
    time::SystemTime,
};

use camino::Utf8PathBuf;
use reknit_compiler::{Output, Piece, bytes_of};
use same_file::Handle;

use super::{Draft, buffered, is_stream, replace};
use crate::progress::Progress;

/// The parts of a file, each after its offset.
type Pieces = Vec<(u64, Piece)>;

pub(crate) struct Rewriter {
    pub(crate) path: Utf8PathBuf,
    /// What is in place, as long as the file is still the one with this stamp.
    last: Option<(Pieces, Stamp)>,
    /// A copy of that.
    spare: Option<Draft>,
    /// The file before it, which is freed when there is time.
    replaced: Option<File>,
}

#[derive(PartialEq)]
struct Stamp(Handle, u64, SystemTime);

impl Rewriter {
    pub(crate) fn new(path: Utf8PathBuf) -> Rewriter {
        Rewriter { path, last: None, spare: None, replaced: None }
    }

    pub(crate) fn write(&mut self, output: &Output, progress: &Progress<'_>) -> io::Result<()> {
        if is_stream(&self.path) {
            return replace(&self.path, |stream| output.write_to(stream));
        }
        let mut end = 0;
        let placed = |piece: Piece| {
            end += piece.size();
            (end - piece.size(), piece)
        };
        let pieces: Pieces = output.pieces().filter(|it| it.size() > 0).map(placed).collect();
        let (old, stamp) = self.last.take().unzip();
        let old = old.unwrap_or_default();
        let changed = changed(&old, &pieces);
        let is_in_place = changed.is_empty() && pieces.len() == old.len() && stamp == self.stamp();
        if !(is_in_place && self.touch().is_ok()) {
            let spare = self.spare.take();
            // The spare may lie in a folder that has since been replaced.
            match spare.map(|it| self.finish(it, &changed, end, progress)) {
                Some(Ok(())) => {}
                _ => self.finish(Draft::beside(&self.path)?, &pieces, end, progress)?,
            }
        }
        self.last = self.stamp().map(|stamp| (pieces, stamp));
        self.spare = self.spare.take().filter(|_| self.last.is_some());
        Ok(())
    }

    /// Gets ready for the next write, unless `progress` calls that off.
    pub(crate) fn prepare(&mut self, progress: &Progress<'_>) {
        self.replaced = None;
        if let Some((pieces, Stamp(_, size, _))) =
            self.last.as_ref().filter(|_| self.spare.is_none())
            // Deferred weights would all be computed again.
            && pieces.iter().all(|(_, piece)| piece.deferred().is_none())
        {
            let draft = Draft::nameless(&self.path);
            self.spare = draft.filter(|it| fill(it, pieces, *size, progress).is_ok());
        }
    }

    fn finish(
        &mut self,
        draft: Draft,
        pieces: &Pieces,
        size: u64,
        progress: &Progress<'_>,
    ) -> io::Result<()> {
        fill(&draft, pieces, size, progress)?;
        draft.file().set_modified(SystemTime::now())?;
        self.replaced = draft.publish(&self.path)?;
        Ok(())
    }

    /// Build tools go by the time of a file.
    fn touch(&self) -> io::Result<()> {
        File::open(&self.path)?.set_modified(SystemTime::now())
    }

    fn stamp(&self) -> Option<Stamp> {
        let metadata = fs::metadata(&self.path).ok().filter(Metadata::is_file)?;
        Some(Stamp(Handle::from_path(&self.path).ok()?, metadata.len(), metadata.modified().ok()?))
    }
}

/// The pieces of `new` that `old` lacks, with the short runs between them. To skip such a run would
/// take longer than to write it again.
fn changed(old: &Pieces, new: &Pieces) -> Pieces {
    const SHORT: u64 = 16 << 10;
    let (mut old, mut changed) = (old.iter().peekable(), Pieces::new());
    let mut first_skipped = None;
    for (at, placed @ (offset, _)) in new.iter().enumerate() {
        while old.next_if(|(start, _)| start < offset).is_some() {}
        if old.next_if_eq(&placed).is_none() {
            let from = first_skipped.filter(|&it: &usize| offset - new[it].0 <= SHORT);
            changed.extend_from_slice(&new[from.unwrap_or(at)..=at]);
            first_skipped = Some(at + 1);
        }
    }
    changed
}

fn fill(draft: &Draft, pieces: &Pieces, size: u64, progress: &Progress<'_>) -> io::Result<()> {
    /// A long write is cut up, so that it can be followed and called off.
    const STEP: usize = 8 << 20;
    draft.resize(size)?;
    progress.begin("writing", pieces.iter().map(|it| it.1.size()).sum());
    let (mut writer, mut position) = (buffered(draft.file()), None);
    for ((offset, _), bytes) in pieces.iter().zip(bytes_of(pieces.iter().map(|(_, piece)| piece))) {
        let bytes = bytes?;
        if position != Some(*offset) {
            writer.seek(SeekFrom::Start(*offset))?;
        }
        for step in bytes.chunks(STEP) {
            writer.write_all(step)?;
            progress.count(step.len())?;
        }
        position = Some(offset + bytes.len() as u64);
    }
    writer.flush()
}
