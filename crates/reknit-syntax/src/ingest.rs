//! Reads a file, decoding and hashing its hex payloads on the way.
//!
//! Weights are nearly all of a model's text, so they never reach the parser. The file is
//! streamed, not mapped: a writer that truncated a mapped file would kill the reader.

mod parts;
mod stream;

use std::io::{self, Read};

use reknit_tensor::{Bytes, Digest};

pub use self::parts::ingest_in_parts;
use self::stream::Stream;
use crate::{Gap, Skeleton};

/// Shorter hex strings stay in the text. This keeps shapes and axes there, whatever their form.
const MIN_DIGITS: usize = 256;
/// A payload that grows past this is measured first, so that it is decoded into its final place.
const LONG: usize = 256 << 10;
/// The tree's offsets are 32 bits wide, and invalid UTF-8 can triple in size.
const MAX_SKELETON: usize = 1 << 30;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Clone)]
pub struct Payload {
    pub digest: Digest,
    pub bytes: Bytes,
}

impl Payload {
    /// Hashes each of `weights`, on all cores.
    pub fn of_each(weights: Vec<Bytes>) -> Vec<Payload> {
        use rayon::prelude::*;
        let payload = |bytes: Bytes| Payload { digest: Digest::of_bytes(&bytes), bytes };
        weights.into_par_iter().map(payload).collect()
    }

    /// The digest of its first bytes, by which ingest guesses that it has met the payload before.
    pub fn head(&self) -> Digest {
        head_of(&self.bytes)
    }
}

fn head_of(bytes: &[u8]) -> Digest {
    Digest::of_bytes(&bytes[..bytes.len().min(MIN_DIGITS / 2)])
}

#[derive(Debug)]
pub struct Ingested {
    pub skeleton: Skeleton,
    /// One for each gap of the skeleton.
    pub payloads: Vec<Payload>,
}

/// `known` gives a payload in memory by its [head](Payload::head). If the text holds the same, it
/// is only compared.
pub fn ingest(
    reader: impl Read,
    known: impl Fn(Digest) -> Option<Payload>,
) -> io::Result<Ingested> {
    let mut stream = Stream::new(reader);
    stream.skip(BYTE_ORDER_MARK)?;
    ingest_lines(stream, &Hints { known: &known, ..Hints::NONE })
}

impl Ingested {
    /// The same as [`ingest`] would make of an editor's text, or of some whole lines of it.
    pub fn of_text(text: &str) -> io::Result<Ingested> {
        ingest_lines(Stream::new(text.as_bytes()), &Hints::NONE)
    }
}

/// What saves work, and changes no result.
struct Hints<'a> {
    known: &'a dyn Fn(Digest) -> Option<Payload>,
    /// Is told of each payload that was not known.
    learn: &'a dyn Fn(&Payload),
    /// The distance to the next quote, from so far into the stream.
    measure: &'a dyn Fn(u64) -> io::Result<u64>,
}

impl Hints<'_> {
    const NONE: Hints<'static> = Hints { known: &|_| None, learn: &|_| {}, measure: &|_| Ok(0) };
}

fn ingest_lines(mut stream: Stream<impl Read>, hints: &Hints<'_>) -> io::Result<Ingested> {
    // What is pending is not yet checked as UTF-8, since a chunk may end within a character.
    let (mut text, mut pending) = (String::new(), Vec::new());
    let mut flush = |pending: &mut Vec<u8>| {
        // The strict check is several times faster.
        text +=
            &str::from_utf8(pending).map_or_else(|_| String::from_utf8_lossy(pending), Into::into);
        pending.clear();
        check_size(text.len()).map(|()| text.len() as u32)
    };
    let (mut gaps, mut payloads, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
    while stream.copy_through_opening(&mut pending)? {
        let digits = stream.peek(MIN_DIGITS)?.get(..MIN_DIGITS);
        if digits.is_some_and(const_hex::check_raw) && opens_payload(&pending) {
            let payload = read_payload(&mut stream, &mut scratch, hints)?;
            gaps.push(Gap { at: flush(&mut pending)?.into(), bytes: payload.bytes.len() as u64 });
            payloads.push(payload);
        }
    }
    flush(&mut pending)?;
    Ok(Ingested { skeleton: Skeleton::new(text, gaps), payloads })
}

/// Whether `text` ends by opening the data of a tensor or of a resource, and not some other string.
/// Only its last line counts, so lines can be ingested apart.
fn opens_payload(text: &[u8]) -> bool {
    let before = &text[..text.len() - stream::OPENING.len()];
    let mut backwards = before.iter().rev().filter(|it| !matches!(it, b' ' | b'\t'));
    // A dialect's attribute, as in `#tfl<const_bytes : "0x…">`, needs its digits in the text.
    let is_word = |it: &&u8| it.is_ascii_alphanumeric() || **it == b'_';
    let is_resource = backwards.next() == Some(&b':')
        && backwards.take_while(|it| **it != b'\n').find(|it| !is_word(it)) != Some(&b'<');
    before.ends_with(b"dense<") || is_resource
}

fn read_payload(
    stream: &mut Stream<impl Read>,
    scratch: &mut Vec<u8>,
    hints: &Hints<'_>,
) -> io::Result<Payload> {
    scratch.clear();
    stream.decode_some(scratch)?;
    let (known, mut equal) = ((hints.known)(head_of(scratch)), 0);
    let old = known.as_ref().map_or(&[][..], |it| &it.bytes);
    while !scratch.is_empty() && old[equal..].starts_with(scratch) {
        equal += scratch.len();
        scratch.clear();
        stream.decode_some(scratch)?;
    }
    if let Some(known) = known.as_ref().filter(|_| scratch.is_empty() && equal == old.len()) {
        return Ok(known.clone());
    }
    while scratch.len() < LONG && stream.decode_some(scratch)? {}
    let rest = if scratch.len() < LONG { 0 } else { (hints.measure)(stream.position())? / 2 };
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(equal + scratch.len() + rest as usize)?;
    bytes.extend_from_slice(&old[..equal]);
    bytes.extend_from_slice(scratch);
    while stream.decode_some(&mut bytes)? {}
    bytes.shrink_to_fit();
    let payload = Payload { digest: Digest::of_bytes(&bytes), bytes: bytes.into() };
    (hints.learn)(&payload);
    Ok(payload)
}

pub(crate) fn check_size(bytes: usize) -> io::Result<()> {
    match bytes > MAX_SKELETON {
        true => Err(io::Error::other("the text, hex payloads aside, is longer than 1 GiB")),
        false => Ok(()),
    }
}
