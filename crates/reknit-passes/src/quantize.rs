//! Passes that turn quantization annotations into integer ops.

mod fuse;
mod propagate;

use reknit_rewrite::{Action, Pass};

pub(crate) use self::fuse::{accumulator, activation_parameters, quantize_bias};
use crate::optimize::MERGE_TRANSPOSES;

pub(crate) static FUSE_QDQ: Pass = Pass {
    name: "tfl-fuse-qdq",
    summary: "Makes an integer op of each op whose inputs, weights and result are all quantized.",
    action: Action::Rules(&[MERGE_TRANSPOSES, propagate::RULES, fuse::RULES]),
    quantizes: true,
    ..Pass::PLAIN
};
