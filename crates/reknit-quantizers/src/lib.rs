//! TensorFlow's quantizers for StableHLO and for its own ops, on `reknit_passes::propagation`.

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[];
