//! Passes that turn TensorFlow's lists and arrays of tensors into plain buffers.

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[];
