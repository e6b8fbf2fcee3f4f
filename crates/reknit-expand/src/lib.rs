//! The ops of TensorFlow and StableHLO that LiteRT has no kernel for, as the formulas of `reknit-layers`
//! that PyTorch's and ONNX's ops become too.

use reknit_rewrite::Pass;

pub static PASSES: &[&Pass] = &[];
