//! TFR, which defines an op of TensorFlow as a composition of others.

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[];
