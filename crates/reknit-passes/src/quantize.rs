//! Passes that turn quantization annotations into integer ops.
//!
//! `build` runs only [`FUSE_INTEGERS`], which asks what LiteRT's kernels compute. The others are
//! upstream's quantizer: they annotate, absorb the annotations, and finish.

pub(crate) mod absorb;
pub(crate) mod annotate;
mod audit;
pub(crate) mod casts;
pub(crate) mod dynamic;
pub(crate) mod finish;
mod fuse;
mod kernels;
pub(crate) mod marks;
mod propagate;
mod recurrent;
pub(crate) mod repair;
pub(crate) mod variables;

use reknit_ir::{Op, tfl};
use reknit_rewrite::{Action, Options, Pass, PassOption};

pub(crate) use self::fuse::{accumulator, activation_parameters, quantize_bias, require_weights};
use crate::optimize::MERGE_TRANSPOSES;

pub(crate) static FUSE_INTEGERS: Pass = Pass {
    name: "fuse-integers",
    summary: "Makes an integer op of each op whose inputs, weights and result are all quantized.",
    action: Action::Rules(&[MERGE_TRANSPOSES, propagate::RULES, fuse::RULES]),
    is_lossy: true,
    ..Pass::PLAIN
};

static MODE: PassOption = PassOption {
    name: "qdq-conversion-mode",
    default: "None",
    summary: "`Static`, `Dynamic` or `Strict`, if the model was trained with all its annotations.",
};

/// An option that takes items between commas.
const fn list(name: &'static str, summary: &'static str) -> PassOption {
    PassOption { name, default: "", summary }
}

fn is_listed(options: &Options, list: &PassOption, name: &str) -> bool {
    !name.is_empty() && options.text(list).split(',').any(|it| it == name)
}

/// What a list of `code=value` says of `op`, if that is a custom op.
fn custom_setting<'a>(options: &'a Options, list: &PassOption, op: &Op) -> Option<&'a str> {
    let code = op.view::<tfl::Custom>()?.custom_code;
    let mut settings = options.text(list).split(',').filter_map(|it| it.split_once('='));
    settings.find(|it| it.0 == code).map(|it| it.1)
}
