//! Reads and writes the `.tflite` flatbuffer, and tells which ops LiteRT could not run.

mod archive;
mod envelope;
mod kernels;
mod read;
mod regions;
mod schema;
mod signature;
mod targets;
mod write;

pub use crate::{
    envelope::Envelope,
    kernels::{check_boundary, check_op, is_operator, is_tensor},
    read::{Model, is_flatbuffer, read},
    signature::Signature,
    targets::{Gap, Target},
    write::{Entry, File, Values, write},
};
