//! The frontend for ONNX: [`read`] turns an `.onnx` file into a module of the `onnx` dialect, and
//! [`CONVERT_ONNX`] lowers that.

mod lower;
mod read;

use reknit_rewrite::Pass;

pub use crate::{
    lower::{CONVERT_ONNX, FIND_ONNX_QUANTIZATION, KEEP_LOOPS, lowered_ops},
    read::{ReadExternal, is_model, read},
};

pub static PASSES: &[&Pass] = &[&FIND_ONNX_QUANTIZATION, &CONVERT_ONNX];
