//! What `--target` adds to a build: exact rewrites of the ops that the target lacks into ones that
//! it has. They run after the passes that would undo them.

mod forms;
mod indexing;
mod integers;
mod limits;
mod micro;
mod micro_guard;
mod rank;

use reknit_rewrite::{Action, Pass};

use crate::{general::identities, optimize};

pub(crate) use self::{
    micro::ALWAYS as FOR_MICRO_ALWAYS, micro_guard::REMOVAL as REMOVE_MICRO_GUARD,
};

pub static PREFER_GPU: Pass = Pass {
    name: "prefer-gpu-forms",
    summary: "Under `--target gpu`, replaces the ops, ranks and types that the GPU delegate lacks.",
    action: Action::Rules(&[
        identities::RULES,
        optimize::MERGE_RESHAPES,
        indexing::RULES,
        integers::RULES,
        rank::RULES,
        forms::SHARED,
        forms::FOR_GPU,
        limits::RULES,
    ]),
    ..Pass::PLAIN
};

pub static PREFER_MICRO: Pass = Pass {
    name: "prefer-micro-forms",
    summary: "Under `--target micro`, replaces the ops and types that LiteRT Micro lacks.",
    action: Action::Rules(&[
        identities::RULES,
        optimize::MERGE_RESHAPES,
        integers::RULES,
        forms::SHARED,
        micro::RULES,
        crate::legalize::XNNPACK_SHORTCUTS,
        crate::legalize::HIGH_RANKS,
    ]),
    ..Pass::PLAIN
};

pub(crate) static GUARD_MICRO: Pass = Pass {
    name: "guard-against-micro",
    summary: "Makes LiteRT Micro decline a model that it would load and misread.",
    action: Action::Custom(micro_guard::run),
    steps: &[micro_guard::GUARD],
    ..Pass::PLAIN
};

/// Each target's own pass.
pub static TARGETS: &[&Pass] = &[&PREFER_GPU, &PREFER_MICRO];

/// Where among the passes of a build a target's own goes.
pub fn target_position(passes: &[&Pass]) -> usize {
    passes.iter().rposition(|&pass| *pass == optimize::TIDY).map_or(passes.len(), |at| at + 1)
}
