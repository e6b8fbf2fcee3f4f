//! TensorFlow's passes that divide a program between a TPU and its host.

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[];
