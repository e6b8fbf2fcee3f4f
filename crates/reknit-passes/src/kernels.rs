//! Fits a graph of builtin ops to what LiteRT's kernels take and compute rightly.
//!
//! Earlier rules build an op in whatever element type and rank they are given. `widen`, `long` and
//! [`rank`] see to those that the kernel lacks, and `hazards` and `infinity` to the values on which
//! it goes wrong.

mod along_axis;
mod axis_by_axis;
mod clamps;
mod hazards;
mod infinity;
mod long;
pub mod micro;
pub mod quantized;
pub mod rank;
mod repair;
pub(crate) mod shortcuts;
mod split;
mod widen;

use reknit_rewrite::{Action, Pass};

use crate::{
    cleanup::identities,
    import::stablehlo::special,
    optimize::{reshape, tidy},
};

pub static TIDY: Pass = Pass {
    name: "tidy",
    summary: "Removes what was left in place for other passes, and forms that the kernels refuse.",
    action: Action::Rules(&[
        identities::RULES,
        reshape::MERGING,
        tidy::RULES,
        clamps::RULES,
        split::RULES,
        tidy::RESHAPES,
        quantized::IN_INTEGERS,
        quantized::RULES,
        micro::RULES,
        micro::GUARD_REMOVAL,
        repair::RULES,
        special::ERROR_FUNCTIONS,
        widen::RULES,
        hazards::RULES,
        hazards::STEPS,
        shortcuts::RULES,
        infinity::RULES,
        long::RULES,
        rank::RULES,
        axis_by_axis::RULES,
        along_axis::RULES,
    ]),
    ..Pass::PLAIN
};

pub static GUARD_QUANTIZED: Pass = Pass {
    name: "guard-quantized-ops",
    summary: "Does for the ops that `--quantize` made what `tidy` did for the others.",
    action: Action::Rules(&[hazards::STEPS, shortcuts::RULES, rank::RULES]),
    folds: false,
    ..Pass::PLAIN
};
