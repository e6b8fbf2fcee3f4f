//! Ingest on all cores, for a file that can be read at any offset: each takes a run of whole lines.

use std::{collections::HashMap, io, ops::Range, sync::RwLock};

use positioned_io::{Cursor, ReadAt, Slice};
use rayon::prelude::*;
use reknit_tensor::Digest;
use rowan::TextSize;

use super::{
    BYTE_ORDER_MARK, Hints, Ingested, Payload, check_size, ingest_lines,
    stream::{CHUNK, Stream},
};
use crate::{Gap, Skeleton};

/// The same as [`crate::ingest`], for a file of `size` bytes in about so many `parts`.
pub fn ingest_in_parts(
    file: &(dyn ReadAt + Sync),
    size: u64,
    parts: u64,
    known: impl Fn(Digest) -> Option<Payload> + Sync,
) -> io::Result<Ingested> {
    let share = |part: u64| size / parts * part;
    let line_start = |part| Ok(find(file, share(part)..share(part + 1), b'\n')?.map(|at| at + 1));
    let starts: Vec<_> = (1..parts).into_par_iter().map(line_start).collect::<io::Result<_>>()?;
    let bounds: Vec<u64> =
        [0].into_iter().chain(starts.into_iter().flatten()).chain([size]).collect();

    // A tied weight is written twice, and need be kept only once.
    let learnt = RwLock::new(HashMap::new());
    let known = |head| known(head).or_else(|| learnt.read().ok()?.get(&head).cloned());
    let learn = |it: &Payload| _ = learnt.write().map(|mut all| all.insert(it.head(), it.clone()));
    let ingest_part = |bounds: &[u64]| {
        let (start, end) = (bounds[0], bounds[1]);
        let mut stream = Stream::new(Cursor::new(Slice::new(file, start, Some(end - start))));
        if start == 0 {
            stream.skip(BYTE_ORDER_MARK)?;
        }
        let measure = |at| Ok(find(file, start + at..end, b'"')?.map_or(0, |it| it - start - at));
        ingest_lines(stream, &Hints { known: &known, learn: &learn, measure: &measure })
    };
    joined(bounds.par_windows(2).map(ingest_part).collect::<io::Result<_>>()?)
}

/// The offset of the first `byte` within `range`.
fn find(file: &dyn ReadAt, mut range: Range<u64>, byte: u8) -> io::Result<Option<u64>> {
    let mut buffer = vec![0; CHUNK];
    while !range.is_empty() {
        let chunk = &mut buffer[..(range.end - range.start).min(CHUNK as u64) as usize];
        file.read_exact_at(range.start, chunk)?;
        if let Some(at) = memchr::memchr(byte, chunk) {
            return Ok(Some(range.start + at as u64));
        }
        range.start += chunk.len() as u64;
    }
    Ok(None)
}

fn joined(parts: Vec<Ingested>) -> io::Result<Ingested> {
    let length = parts.iter().map(|it| it.skeleton.text().len()).sum();
    check_size(length)?;
    let (mut text, mut gaps, mut payloads) =
        (String::with_capacity(length), Vec::new(), Vec::new());
    for part in parts {
        let moved = |gap: &Gap| Gap { at: gap.at + TextSize::of(&text), ..*gap };
        gaps.extend(part.skeleton.gaps().iter().map(moved));
        text += part.skeleton.text();
        payloads.extend(part.payloads);
    }
    Ok(Ingested { skeleton: Skeleton::new(text, gaps), payloads })
}
