//! What follows the flatbuffer and its buffers: the zip archive that holds the labels and
//! vocabularies of the metadata, and any other bytes that a tool has appended.

use reknit_tensor::{Bytes, Error, Result};

const END: &[u8] = b"PK\x05\x06";
const END_SIZE: usize = 22;
const ENTRY: &[u8] = b"PK\x01\x02";
const ENTRY_SIZE: usize = 46;
const MEMBER: &[u8] = b"PK\x03\x04";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Trailer {
    bytes: Bytes,
    /// Where each offset of the zip archive is, and where it points. In a file, they count
    /// from the file's start.
    offsets: Vec<(usize, usize)>,
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<usize> {
    let digits = bytes.get(at..)?.get(..size)?;
    Some(digits.iter().rev().fold(0, |number, &digit| number << 8 | usize::from(digit)))
}

impl Trailer {
    /// The trailer of `file`, whose model ends at `model_end`. Zeros alone are only padding.
    pub(crate) fn find(file: &Bytes, model_end: usize) -> Result<Option<Trailer>> {
        let offsets = Trailer::zip_offsets(file)?;
        let archive_start = offsets.iter().map(|&(_, target)| target).min().unwrap_or(file.len());
        let appended = file.get(model_end..archive_start).unwrap_or(&[]);
        let is_padding = appended.iter().all(|&byte| byte == 0);
        let start = if is_padding { archive_start } else { model_end };
        if start == file.len() {
            return Ok(None);
        }
        let offsets =
            offsets.into_iter().map(|(at, target)| (at - start, target - start)).collect();
        Ok(Some(Trailer { bytes: file.slice(start..), offsets }))
    }

    /// The offsets of the zip archive at the end of `file`. There are none without an archive.
    fn zip_offsets(file: &Bytes) -> Result<Vec<(usize, usize)>> {
        // Only a comment, of a length that it gives itself, follows the last record.
        let is_end = |&at: &usize| {
            file[at..].starts_with(END)
                && number(file, at + 20, 2) == Some(file.len() - at - END_SIZE)
        };
        let starts = 0..(file.len() + 1).saturating_sub(END_SIZE);
        let Some(end) = starts.rev().take(1 << 16).find(is_end) else { return Ok(Vec::new()) };
        let fault = || Error("the zip archive at its end is damaged, or is a ZIP64 one".to_owned());
        Trailer::zip_offsets_before(file, end).ok_or_else(fault)
    }

    fn zip_offsets_before(file: &Bytes, end: usize) -> Option<Vec<(usize, usize)>> {
        let directory = end.checked_sub(number(file, end + 12, 4)?)?;
        // An archive that was made apart and then appended counts from its own start.
        let origin = directory.checked_sub(number(file, end + 16, 4)?)?;
        let (mut offsets, mut at) = (vec![(end + 16, directory)], directory);
        while at < end {
            let member = origin + number(file, at + 42, 4)?;
            let is_sound = at + ENTRY_SIZE <= end
                && file[at..].starts_with(ENTRY)
                && file.get(member..directory)?.starts_with(MEMBER);
            offsets.push(is_sound.then_some((at + 42, member))?);
            let [name, extra, comment] = [28, 30, 32].map(|field| number(file, at + field, 2));
            at += ENTRY_SIZE + name? + extra? + comment?;
        }
        Some(offsets)
    }

    /// The trailer as it must be to start at this offset of a file.
    pub(crate) fn moved_to(&self, start: u64) -> Vec<u8> {
        let fits = start + self.bytes.len() as u64 <= u32::MAX.into();
        let (origin, mut bytes) = (if fits { start as u32 } else { 0 }, self.bytes.to_vec());
        for &(at, target) in &self.offsets {
            bytes[at..at + 4].copy_from_slice(&(origin + target as u32).to_le_bytes());
        }
        bytes
    }
}
