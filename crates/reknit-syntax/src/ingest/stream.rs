//! A window on a stream of text, which finds hex strings and decodes them.

use std::io::{self, Read};

use memchr::memmem;

use super::check_size;

/// Small enough for a chunk and its decoding to stay in the second-level cache.
pub(super) const CHUNK: usize = 128 << 10;
pub(super) const OPENING: &[u8] = b"\"0x";

pub(super) struct Stream<R> {
    reader: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// The number of bytes that came before the buffer.
    dropped: u64,
}

impl<R: Read> Stream<R> {
    pub(super) fn new(reader: R) -> Stream<R> {
        Stream { reader, buffer: vec![0; CHUNK], start: 0, end: 0, dropped: 0 }
    }

    pub(super) fn position(&self) -> u64 {
        self.dropped + self.start as u64
    }

    /// The unread bytes in the buffer: at least `wanted`, unless the input ends.
    pub(super) fn peek(&mut self, wanted: usize) -> io::Result<&[u8]> {
        while self.end - self.start < wanted {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.dropped, self.start, self.end) = (self.position(), 0, self.end - self.start);
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(0) => break,
                Ok(count) => self.end += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(&self.buffer[self.start..self.end])
    }

    /// Passes over `bytes`, if they come next.
    pub(super) fn skip(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.peek(bytes.len())?.starts_with(bytes) {
            self.start += bytes.len();
        }
        Ok(())
    }

    /// Copies up to and including the next `"0x`. Returns false if the input ends first.
    pub(super) fn copy_through_opening(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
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

    /// Appends what the next chunk's pairs of digits stand for, and tells whether there were any.
    /// What stops them stays in the text, where the parser reports it if it is not the closing quote.
    pub(super) fn decode_some(&mut self, decoded: &mut Vec<u8>) -> io::Result<bool> {
        let chunk = self.peek(2)?;
        let mut digits = &chunk[..memchr::memchr(b'"', chunk).unwrap_or(chunk.len()) & !1];
        let old = decoded.len();
        decoded.resize(old + digits.len() / 2, 0);
        while const_hex::decode_to_slice(digits, &mut decoded[old..]).is_err() {
            digits = &digits[..digits.iter().take_while(|b| b.is_ascii_hexdigit()).count() & !1];
            decoded.truncate(old + digits.len() / 2);
        }
        self.start += digits.len();
        Ok(decoded.len() > old)
    }
}
