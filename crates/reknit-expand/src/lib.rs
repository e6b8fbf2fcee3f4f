//! The ops of TensorFlow and StableHLO that LiteRT has no kernel for, as the formulas of `reknit-layers`
//! that PyTorch's and ONNX's ops become too.

pub mod complex;
pub mod doubles;
mod tensorflow;

use reknit_ir::{OpKind, stablehlo, tf, tfl};
use reknit_rewrite::Pass;

pub use crate::tensorflow::{EXPAND_TF, RESOLVE_TABLES, SPLIT_UPDATES};

pub static PASSES: &[&Pass] = &[
    &RESOLVE_TABLES,
    &SPLIT_UPDATES,
    &EXPAND_TF,
    &complex::SPLIT_COMPLEX,
    &doubles::NARROW_DOUBLES,
];

/// Whether ops of this kind convert numbers to another type, in any dialect.
fn is_cast(kind: OpKind) -> bool {
    [stablehlo::Convert::KIND, tf::Cast::KIND, tfl::Cast::KIND].contains(&kind)
}
