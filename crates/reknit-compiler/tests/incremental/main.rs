//! After an edit only the dependent work runs, and the result is that of a cold build.

mod any_edits;
mod archives;
mod damage;
mod flatbuffers;
mod functions;
mod model;
mod names;
mod onnx;
mod quantization;
mod schedules;
mod segments;
mod session;
mod streaming;
mod tensorflow;
mod tensorflow_weights;
mod undo;
mod weights;

/// How many passes a build runs on an entry, if nothing more is asked of it.
fn plain_passes() -> usize {
    reknit_compiler::schedule(&Default::default(), Default::default()).converting.len()
}
