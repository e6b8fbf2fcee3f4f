//! From StableHLO to LiteRT's builtin ops. Each rule takes every form of its op that it can, in
//! the plainest way; the passes after it remove the transposes and reshapes that this leaves.
//!
//! A rule builds its op in whatever element type and rank it is given. After all other passes,
//! [`widen`], [`long`] and [`rank`] see to those that the kernel lacks, and [`hazards`] and
//! [`infinity`] to the values on which it goes wrong.

mod along_axis;
mod bits;
mod bounds;
mod control;
mod convolution;
mod custom;
mod dot;
pub(crate) mod dynamic;
mod elementwise;
pub(crate) mod expr;
mod gather;
mod hazards;
mod idioms;
mod infinity;
mod known;
mod long;
mod movement;
mod pooling;
mod rank;
mod reduce;
mod region;
mod scatter;
mod shortcuts;
mod sliding;
mod sort;
mod special;
mod sugar;
mod verbatim;
mod widen;
mod window;

use reknit_rewrite::{Action, Pass, Rule};

pub(crate) use self::{
    along_axis::RULES as HIGH_RANKS_IN_XNNPACK,
    bounds::{RULES as NEEDLESS_CLAMPS, picked_operands},
    hazards::{POWERS as POWERS_OF_ZERO, RULES as HAZARDS, STEPS as MASKED_STEPS},
    infinity::RULES as INFINITIES,
    long::RULES as LONG_INTEGERS,
    movement::strided_slice,
    rank::RULES as HIGH_RANKS,
    shortcuts::RULES as XNNPACK_SHORTCUTS,
    special::{ERROR_FUNCTIONS, log1p},
    widen::RULES as WIDENING,
};
use crate::{general::identities, optimize};

/// Rules that look back along several ops, and so run while those are still StableHLO.
const IDIOMS: &[&[Rule]] = &[idioms::RULES, pooling::IDIOMS];

pub(crate) static CONVERT_HLO: Pass = Pass {
    name: "convert-hlo",
    summary: "Replaces StableHLO and CHLO ops by LiteRT's builtin ops.",
    action: Action::Phases(
        |_, _| {},
        &[
            IDIOMS,
            // These read an op's regions and the makers of its operands, before those change.
            &[
                dynamic::BROADCASTS,
                reduce::RULES,
                pooling::RULES,
                sliding::RULES,
                sort::RULES,
                scatter::RULES,
                sugar::MAPS,
            ],
            &[
                identities::RULES,
                sugar::RULES,
                elementwise::RULES,
                special::RULES,
                bits::RULES,
                movement::RULES,
                dynamic::RULES,
                gather::RULES,
                dot::RULES,
                convolution::RULES,
                sort::TOP_K,
                control::RULES,
                custom::RULES,
            ],
        ],
    ),
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_HLO: Pass = Pass {
    name: "tfl-legalize-hlo",
    summary: "The part of `convert-hlo` that LiteRT's converter has, in that tool's spelling.",
    action: Action::Phases(
        |_, _| {},
        &[
            IDIOMS,
            &[dynamic::BROADCASTS, reduce::RULES, pooling::RULES, sort::RULES, scatter::RULES],
            &[
                verbatim::RULES,
                elementwise::RULES,
                bits::SHIFTS,
                movement::RULES,
                dynamic::RULES,
                gather::RULES,
                dot::RULES,
                convolution::RULES,
                control::RULES,
                custom::RULES,
                rank::RULES,
            ],
        ],
    ),
    folds: false,
    is_verbatim: true,
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_CHLO: Pass = Pass {
    name: "tfl-legalize-chlo",
    summary: "Replaces GELU's formula and `top_k` by builtin ops, and leaves the rest.",
    action: Action::Rules(&[custom::ERF, optimize::FUNCTIONS, sort::TOP_K]),
    ..Pass::PLAIN
};

pub(crate) static GUARD_QUANTIZED: Pass = Pass {
    name: "guard-quantized-ops",
    summary: "Does for the ops that `--quantize` made what `tidy` did for the others.",
    action: Action::Rules(&[MASKED_STEPS, XNNPACK_SHORTCUTS, HIGH_RANKS]),
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static COPY_REGION_RESULTS: Pass = Pass {
    name: "copy-region-results",
    summary: "Copies the results of subgraphs that LiteRT would overwrite or leave unset.",
    action: Action::Custom(control::copy_results),
    steps: &[control::COPY],
    ..Pass::PLAIN
};
