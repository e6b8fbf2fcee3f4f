//! Reads and writes the `.tflite` flatbuffer.

mod envelope;
mod kernels;
mod metadata;
mod read;
mod regions;
mod schema;
mod signature;
mod trailer;
mod write;

pub use crate::{
    envelope::Envelope,
    kernels::{check_boundary, check_op},
    read::{Model, is_flatbuffer, read},
    signature::Signature,
    write::{Deferred, DeferredWeights, Entry, File, LeastRuntime, Piece, Values, write},
};
