//! The frontend for PyTorch: [`read`] turns a `.pt2` file of `torch.export` into a module of the
//! `aten` dialect, and [`CONVERT_ATEN`] lowers that.

mod lower;
mod read;

use reknit_rewrite::Pass;

pub use crate::{
    lower::{CONVERT_ATEN, FIND_ATEN_QUANTIZATION, UNROLL_RECURRENCES, lowered_ops},
    read::{is_archive, read},
};

pub static PASSES: &[&Pass] = &[&UNROLL_RECURRENCES, &FIND_ATEN_QUANTIZATION, &CONVERT_ATEN];
