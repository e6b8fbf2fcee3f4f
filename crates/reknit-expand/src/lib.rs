//! The ops of TensorFlow and StableHLO that LiteRT has no kernel for, as the formulas of `reknit-layers`
//! that PyTorch's and ONNX's ops become too.

mod tensorflow;

use reknit_rewrite::Pass;

pub use crate::tensorflow::{EXPAND_TF, RESOLVE_TABLES, SPLIT_UPDATES};

pub static PASSES: &[&Pass] = &[&RESOLVE_TABLES, &SPLIT_UPDATES, &EXPAND_TF];
