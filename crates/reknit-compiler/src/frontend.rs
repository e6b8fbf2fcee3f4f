//! The frontends. Each turns one kind of file into a [`Source`], and all that follows is shared.
//!
//! MLIR text is the default, and is streamed. Any other format is known by its first bytes, and has a
//! row in [`BINARY_FRONTENDS`].

use std::sync::Arc;

use reknit_db::{Program, Source};
use reknit_ir::Module;
use reknit_syntax::Ingested;
use reknit_tensor::{Bytes, Error, Result};

use crate::load::ExternalFiles;

pub(crate) struct BinaryFrontend {
    /// Whether a file that starts with these bytes is of its format.
    pub(crate) recognizes: fn(&[u8]) -> bool,
    pub(crate) read: fn(Bytes, &ExternalFiles<'_>) -> Result<Source>,
}

pub(crate) static BINARY_FRONTENDS: &[BinaryFrontend] = &[
    BinaryFrontend { recognizes: reknit_tflite::is_flatbuffer, read: read_tflite },
    BinaryFrontend { recognizes: reknit_torch::is_archive, read: read_torch },
    BinaryFrontend { recognizes: reknit_onnx::is_model, read: read_onnx },
];

pub(crate) fn from_text(Ingested { skeleton, payloads }: Ingested) -> Source {
    Source { listing: skeleton, program: Program::Text, payloads, envelope: None }
}

fn read_tflite(bytes: Bytes, _: &ExternalFiles<'_>) -> Result<Source> {
    let (listing, reknit_tflite::Model { module, envelope }) = reknit_tflite::read(bytes)?;
    let (program, envelope) = (Program::Read(Arc::new(module)), Some(Arc::new(envelope)));
    Ok(Source { program, envelope, ..from_text(listing) })
}

fn read_torch(bytes: Bytes, _: &ExternalFiles<'_>) -> Result<Source> {
    reknit_torch::read(bytes).map(from_module)
}

fn read_onnx(bytes: Bytes, files: &ExternalFiles<'_>) -> Result<Source> {
    let read_external =
        |name: &str, range| files.read(name, range).map_err(|it| Error(it.to_string()));
    reknit_onnx::read(bytes, &read_external).map(from_module)
}

fn from_module((listing, module): (Ingested, Module)) -> Source {
    Source { program: Program::Read(Arc::new(module)), ..from_text(listing) }
}
