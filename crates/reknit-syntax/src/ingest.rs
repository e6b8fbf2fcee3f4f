//! Reads a file once, decoding and hashing its hex payloads on the way.
//!
//! Weights are nearly all of a model's text, so they never reach the parser. The file is
//! streamed, not mapped: a writer that truncated a mapped file would kill the reader.

use std::io::{self, Read};

use memchr::memmem;
use reknit_tensor::{Bytes, Digest};

use crate::{Gap, Skeleton};

/// Shorter hex strings stay in the text. This keeps shapes and axes there, whatever their form.
const MIN_DIGITS: usize = 256;
/// Small enough for a chunk and its decoding to stay in the second-level cache.
const CHUNK: usize = 128 << 10;
/// The tree's offsets are 32 bits wide, and invalid UTF-8 can triple in size.
const MAX_SKELETON: usize = 1 << 30;
const OPENING: &[u8] = b"\"0x";
pub(crate) const RESOURCES: &[u8] = b"{-#";

#[derive(Debug, Clone)]
pub struct Payload {
    pub digest: Digest,
    pub bytes: Bytes,
}

#[derive(Debug)]
pub struct Ingested {
    pub skeleton: Skeleton,
    /// One for each gap of the skeleton.
    pub payloads: Vec<Payload>,
}

/// `known` gives the bytes of a payload that is already in memory, which is then not kept twice.
pub fn ingest(reader: impl Read, known: impl Fn(Digest) -> Option<Bytes>) -> io::Result<Ingested> {
    let mut stream = Stream::new(reader);
    if stream.peek(3)?.starts_with("\u{feff}".as_bytes()) {
        stream.start += 3;
    }
    ingest_stream(stream, false, known)
}

/// The same for some whole lines of a file, which may come after the start of its resources.
pub(crate) fn ingest_lines(lines: &str, in_resources: bool) -> io::Result<Ingested> {
    ingest_stream(Stream::new(lines.as_bytes()), in_resources, |_| None)
}

fn ingest_stream(
    mut stream: Stream<impl Read>,
    in_resources: bool,
    known: impl Fn(Digest) -> Option<Bytes>,
) -> io::Result<Ingested> {
    let mut text = Text { in_resources, ..Text::default() };
    let (mut gaps, mut payloads, mut decoded) = (Vec::new(), Vec::new(), Vec::new());
    while stream.copy_through_opening(&mut text.pending)? {
        let digits = stream.peek(MIN_DIGITS)?.get(..MIN_DIGITS);
        if !digits.is_some_and(const_hex::check_raw) || !text.is_at_payload() {
            continue;
        }
        stream.decode_hex(&mut decoded)?;
        let digest = Digest::of_bytes(&decoded);
        gaps.push(Gap { at: (text.flush()?.len() as u32).into(), bytes: decoded.len() as u64 });
        let bytes = known(digest).unwrap_or_else(|| Bytes::copy_from_slice(&decoded));
        payloads.push(Payload { digest, bytes });
    }
    text.flush()?;
    Ok(Ingested { skeleton: Skeleton::new(text.flushed, gaps), payloads })
}

#[derive(Default)]
struct Text {
    flushed: String,
    /// Not yet checked as UTF-8, since a chunk may end within a character.
    pending: Vec<u8>,
    in_resources: bool,
}

impl Text {
    /// Whether the hex string just opened is a tensor's data, and not some other string.
    fn is_at_payload(&mut self) -> bool {
        self.in_resources |= memmem::rfind(&self.pending, RESOURCES).is_some();
        self.in_resources || self.pending.ends_with(b"dense<\"0x")
    }

    fn flush(&mut self) -> io::Result<&str> {
        self.flushed += &String::from_utf8_lossy(&self.pending);
        self.pending.clear();
        check_size(self.flushed.len())?;
        Ok(&self.flushed)
    }
}

pub(crate) fn check_size(bytes: usize) -> io::Result<()> {
    match bytes > MAX_SKELETON {
        true => Err(io::Error::other("the text, hex payloads aside, is longer than 1 GiB")),
        false => Ok(()),
    }
}

struct Stream<R> {
    reader: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl<R: Read> Stream<R> {
    fn new(reader: R) -> Stream<R> {
        Stream { reader, buffer: vec![0; CHUNK], start: 0, end: 0 }
    }

    /// The unread bytes in the buffer: at least `wanted`, unless the input ends.
    fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.end - self.start < wanted {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Copies up to and including the next `"0x`. Returns false if the input ends first.
    fn copy_through_opening(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        loop {
            let chunk = self.peek(OPENING.len())?;
            let (length, found) = match memmem::find(chunk, OPENING) {
                Some(at) => (at + OPENING.len(), Some(true)),
                None if chunk.len() < OPENING.len() => (chunk.len(), Some(false)),
                None => (chunk.len() + 1 - OPENING.len(), None),
            };
            text.extend_from_slice(&chunk[..length]);
            self.start += length;
            check_size(text.len())?;
            if let Some(found) = found {
                return Ok(found);
            }
        }
    }

    /// Decodes pairs of digits while there are any. What stops it stays in the text, where the
    /// parser reports it if it is not the closing quote.
    fn decode_hex(&mut self, decoded: &mut Vec<u8>) -> io::Result<()> {
        decoded.clear();
        loop {
            let chunk = self.peek(2)?;
            let mut digits = &chunk[..memchr::memchr(b'"', chunk).unwrap_or(chunk.len()) & !1];
            let old = decoded.len();
            decoded.resize(old + digits.len() / 2, 0);
            while const_hex::decode_to_slice(digits, &mut decoded[old..]).is_err() {
                digits =
                    &digits[..digits.iter().take_while(|b| b.is_ascii_hexdigit()).count() & !1];
                decoded.truncate(old + digits.len() / 2);
            }
            if digits.is_empty() {
                return Ok(());
            }
            self.start += digits.len();
        }
    }
}
