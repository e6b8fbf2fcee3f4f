//! Writes `tfl` functions as a `.tflite` flatbuffer, and tells which ops LiteRT could not run.

mod file;
mod graph;
mod kernels;
mod schema;
mod signature;

pub use crate::{
    file::File,
    graph::{Entry, Values, write},
    kernels::{check_boundary, check_op},
    signature::Signature,
};
