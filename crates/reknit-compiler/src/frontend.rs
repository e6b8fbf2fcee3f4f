//! The frontends. Each turns one kind of file into a [`Source`], and all that follows is shared.
//!
//! MLIR text is the default, and is streamed. Any other format is known by its first bytes, and has a
//! row in [`BINARY_FRONTENDS`].

use std::sync::Arc;

use reknit_db::{Program, Source};
use reknit_syntax::Ingested;
use reknit_tensor::{Bytes, Result};

pub(crate) struct BinaryFrontend {
    /// Whether a file that starts with these bytes is of its format.
    pub(crate) recognizes: fn(&[u8]) -> bool,
    pub(crate) read: fn(Bytes) -> Result<Source>,
}

pub(crate) static BINARY_FRONTENDS: &[BinaryFrontend] = &[
    BinaryFrontend { recognizes: reknit_tflite::is_flatbuffer, read: read_tflite },
    BinaryFrontend { recognizes: reknit_torch::is_archive, read: read_torch },
];

pub(crate) fn from_text(Ingested { skeleton, payloads }: Ingested) -> Source {
    Source { listing: skeleton, program: Program::Text, payloads, envelope: None }
}

fn read_tflite(bytes: Bytes) -> Result<Source> {
    let (listing, reknit_tflite::Model { module, envelope }) = reknit_tflite::read(bytes)?;
    let (program, envelope) = (Program::Read(Arc::new(module)), Some(Arc::new(envelope)));
    Ok(Source { program, envelope, ..from_text(listing) })
}

fn read_torch(bytes: Bytes) -> Result<Source> {
    let (listing, module) = reknit_torch::read(bytes)?;
    Ok(Source { program: Program::Read(Arc::new(module)), ..from_text(listing) })
}
