//! How a model gets into the compiler.

mod foreign;

use std::{
    fs,
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use encoding_rs_io::DecodeReaderBytes;
use positioned_io::ReadAt;
use rayon::prelude::*;
use reknit_syntax::{Encoding, Ingested, Payload, Point};
use reknit_tensor::Bytes;
use reknit_tflite::{Model, is_flatbuffer};
use salsa::Setter;

use crate::{Compiler, Observer, Phase, database::Db};

/// Enough of a file to tell what it is.
const HEAD: u64 = 512;
/// So many bytes are worth a thread of their own.
const SHARE: u64 = 2 << 20;

enum Kind {
    Flatbuffer,
    Text,
    /// As PowerShell's `>` writes it.
    Utf16,
}

/// Reads the first bytes, and refuses what is neither MLIR text nor a `.tflite` file.
fn sniff(input: impl Read) -> io::Result<(Kind, Vec<u8>)> {
    let mut head = Vec::new();
    input.take(HEAD).read_to_end(&mut head)?;
    let kind = match head[..] {
        _ if is_flatbuffer(&head) => Kind::Flatbuffer,
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => Kind::Utf16,
        _ if let Some(why) = foreign::why_not(&head) => return Err(invalid(why)),
        _ => Kind::Text,
    };
    Ok((kind, head))
}

/// Reads a whole text, saved in any of the ways that a model may be.
pub fn read_text(input: impl Read) -> io::Result<String> {
    let (mut input, mut bytes) = (DecodeReaderBytes::new(input), Vec::new());
    input.by_ref().take(HEAD).read_to_end(&mut bytes)?;
    refuse_stand_in(&*bytes)?;
    if bytes.contains(&0) {
        return Err(invalid("it is binary, and not text"));
    }
    input.read_to_end(&mut bytes)?;
    Ok(String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into()))
}

/// Fails for what a download leaves in the place of a file, whatever kind that was to be.
pub fn refuse_stand_in(input: impl Read) -> io::Result<()> {
    let mut head = Vec::new();
    input.take(HEAD).read_to_end(&mut head)?;
    foreign::stand_in(&head).map_or(Ok(()), |why| Err(invalid(why)))
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

impl Compiler {
    /// Takes the model's new text, or its new `.tflite` file. After an error, it still has the old one.
    pub fn load(&mut self, mut input: impl Read) -> io::Result<()> {
        let (kind, mut head) = sniff(&mut input)?;
        let known = |head| self.db.store().payload_with_head(head);
        let ingested = match kind {
            Kind::Flatbuffer => {
                input.read_to_end(&mut head)?;
                return self.load_flatbuffer(head.into());
            }
            Kind::Text => reknit_syntax::ingest(head.chain(input), known)?,
            Kind::Utf16 => reknit_syntax::ingest(DecodeReaderBytes::new(head.chain(input)), known)?,
        };
        self.set(ingested, None);
        Ok(())
    }

    /// The same, on all cores unless the file is a pipe.
    pub fn load_file(&mut self, file: &fs::File, observer: &dyn Observer) -> io::Result<()> {
        let (metadata, file) = (file.metadata()?, Observed { file, observer });
        let size = metadata.len();
        if !metadata.is_file() || size == 0 {
            return self.load(file);
        }
        observer.enter(Phase::Reading, size);
        match sniff(positioned_io::Cursor::new(&file))?.0 {
            Kind::Flatbuffer => self.load_flatbuffer(read_range(&file, 0..size)?),
            Kind::Utf16 => self.load(positioned_io::Cursor::new(&file)),
            Kind::Text => {
                let parts = (size / SHARE).clamp(1, rayon::current_num_threads() as u64);
                let store = self.db.store();
                let known = |head| store.payload_with_head(head);
                let ingested = reknit_syntax::ingest_in_parts(&file, size, parts, known)?;
                self.set(ingested, None);
                Ok(())
            }
        }
    }

    fn load_flatbuffer(&mut self, bytes: Bytes) -> io::Result<()> {
        let (ingested, model) = reknit_tflite::read(bytes).map_err(|error| invalid(error.0))?;
        self.set(ingested, Some(Arc::new(model)));
        Ok(())
    }

    /// Takes the whole text of an editor.
    pub fn load_text(&mut self, text: &str) -> io::Result<()> {
        Ingested::of_text(text).map(|ingested| self.set(ingested, None))
    }

    /// Puts `text` in the place of `range`. Only the lines that it touches are read again.
    pub fn edit(&mut self, range: Range<Point>, encoding: Encoding, text: &str) -> io::Result<()> {
        let edited = Ingested::edited(self.skeleton(), &self.payloads(), range, encoding, text);
        edited.map(|ingested| self.set(ingested, None))
    }

    /// Takes some whole lines of the skeleton of `whole`. They keep their numbers.
    pub fn load_part(&mut self, whole: &Compiler, lines: Range<usize>) -> io::Result<()> {
        Ingested::part(whole.skeleton(), &whole.payloads(), lines).map(|it| self.set(it, None))
    }

    fn payloads(&self) -> Vec<Payload> {
        let payload = |&digest| Some(Payload { digest, bytes: self.db.store().payload(digest)? });
        self.file.payloads(&self.db).iter().filter_map(payload).collect()
    }

    fn set(&mut self, Ingested { skeleton, payloads }: Ingested, flatbuffer: Option<Arc<Model>>) {
        self.settings.suit(&skeleton, self.file.library(&self.db).is_some());
        self.begin_revision();
        let digests: Vec<_> = payloads.iter().map(|payload| payload.digest).collect();
        self.db.store().set_payloads(payloads);
        // Setting an input dirties its readers even if the value is the same.
        if **self.file.skeleton(&self.db) != skeleton {
            self.file.set_skeleton(&mut self.db).to(Arc::new(skeleton));
        }
        if *self.file.flatbuffer(&self.db) != flatbuffer {
            self.file.set_flatbuffer(&mut self.db).to(flatbuffer);
        }
        if *self.file.payloads(&self.db) != digests {
            self.file.set_payloads(&mut self.db).to(digests);
        }
    }
}

/// Reads a part of a file, on all cores.
pub fn read_range(file: &(dyn ReadAt + Sync), range: Range<u64>) -> io::Result<Bytes> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let shares = bytes.par_chunks_mut(SHARE as usize).enumerate();
    shares.try_for_each(|(at, it)| file.read_exact_at(range.start + at as u64 * SHARE, it))?;
    Ok(bytes.into())
}

/// A file whose reading can be followed, and called off.
struct Observed<'a> {
    file: &'a fs::File,
    observer: &'a dyn Observer,
}

impl Observed<'_> {
    fn counted(&self, bytes: usize) -> io::Result<usize> {
        self.observer.advance(bytes as u64);
        match self.observer.is_outdated() {
            true => Err(io::Error::other("a newer save came")),
            false => Ok(bytes),
        }
    }
}

impl ReadAt for Observed<'_> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.counted(self.file.read_at(offset, buffer)?)
    }
}

impl Read for Observed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(buffer)?;
        self.counted(bytes)
    }
}
