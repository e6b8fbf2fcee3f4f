//! How a model gets into the compiler.

mod external;
mod foreign;

use std::{
    fs,
    io::{self, Read},
    ops::Range,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytes;
use positioned_io::ReadAt;
use rayon::prelude::*;
use reknit_db::{Db, Source};
use reknit_syntax::{Encoding, Ingested, Point};
use reknit_tensor::Bytes;

pub(crate) use self::external::ExternalFiles;
use crate::{
    Compiler, Observer, Phase,
    frontend::{BINARY_FRONTENDS, BinaryFrontend, from_text},
};

/// Enough of a file to tell what it is.
const HEAD: u64 = 512;
/// So many bytes are worth a thread of their own.
const SHARE: u64 = 2 << 20;

enum Kind {
    Binary(&'static BinaryFrontend),
    Text,
    /// As PowerShell's `>` writes it.
    Utf16,
}

/// Reads the first bytes, and refuses what no frontend reads.
fn sniff(input: impl Read) -> io::Result<(Kind, Vec<u8>)> {
    let mut head = Vec::new();
    input.take(HEAD).read_to_end(&mut head)?;
    let binary = BINARY_FRONTENDS.iter().find(|frontend| (frontend.recognizes)(&head));
    let kind = match head[..] {
        _ if let Some(frontend) = binary => Kind::Binary(frontend),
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
        let _span = tracing::info_span!("read").entered();
        let (kind, mut head) = sniff(&mut input)?;
        let known = |head| self.db.store().payload_with_head(head);
        let ingested = match kind {
            Kind::Binary(frontend) => {
                input.read_to_end(&mut head)?;
                return self.load_binary(frontend, head.into(), None);
            }
            Kind::Text => reknit_syntax::ingest(head.chain(input), known)?,
            Kind::Utf16 => reknit_syntax::ingest(DecodeReaderBytes::new(head.chain(input)), known)?,
        };
        self.set_source(from_text(ingested));
        Ok(())
    }

    /// Takes the model from a file, which is read on all cores unless it is a pipe.
    pub fn load_file(&mut self, path: &Path, observer: &dyn Observer) -> io::Result<()> {
        let file = &fs::File::open(path)?;
        let (metadata, file) = (file.metadata()?, Observed { file, observer });
        let size = metadata.len();
        if !metadata.is_file() || size == 0 {
            return self.load(file);
        }
        let _span = tracing::info_span!("read").entered();
        observer.enter(Phase::Reading, size);
        match sniff(positioned_io::Cursor::new(&file))?.0 {
            Kind::Binary(frontend) => {
                self.load_binary(frontend, read_range(&file, 0..size)?, Some(path))
            }
            Kind::Utf16 => self.load(positioned_io::Cursor::new(&file)),
            Kind::Text => {
                let parts = (size / SHARE).clamp(1, rayon::current_num_threads() as u64);
                let store = self.db.store();
                let known = |head| store.payload_with_head(head);
                let ingested = reknit_syntax::ingest_in_parts(&file, size, parts, known)?;
                self.set_source(from_text(ingested));
                Ok(())
            }
        }
    }

    fn load_binary(
        &mut self,
        frontend: &BinaryFrontend,
        bytes: Bytes,
        path: Option<&Path>,
    ) -> io::Result<()> {
        let files = ExternalFiles::beside(path);
        let source = (frontend.read)(bytes, &files);
        self.external_files = files.into_paths();
        self.external_files.sort();
        self.external_files.dedup();
        self.set_source(source.map_err(|error| invalid(error.0))?);
        Ok(())
    }

    /// The files that the last binary model asked for, beside its own.
    pub fn external_files(&self) -> &[PathBuf] {
        &self.external_files
    }

    /// Takes the whole text of an editor.
    pub fn load_text(&mut self, text: &str) -> io::Result<()> {
        Ingested::of_text(text).map(|ingested| self.set_source(from_text(ingested)))
    }

    /// Puts `text` in the place of `range`. Only the lines that it touches are read again.
    pub fn edit(&mut self, range: Range<Point>, encoding: Encoding, text: &str) -> io::Result<()> {
        let edited = Ingested::edited(self.skeleton(), &self.db.payloads(), range, encoding, text);
        edited.map(|ingested| self.set_source(from_text(ingested)))
    }

    /// Takes some whole lines of the skeleton of `whole`. They keep their numbers.
    pub fn load_part(&mut self, whole: &Compiler, lines: Range<usize>) -> io::Result<()> {
        Ingested::part(whole.skeleton(), &whole.db.payloads(), lines)
            .map(|it| self.set_source(from_text(it)))
    }

    fn set_source(&mut self, source: Source) {
        self.measurements.age();
        self.db.set_source(source);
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
        if self.observer.is_outdated() {
            return Err(io::Error::other("a newer save came"));
        }
        Ok(bytes)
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
