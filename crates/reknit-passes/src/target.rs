//! What `--target` adds to a build: exact rewrites of the ops that the target lacks into ones that
//! it has. They run after the passes that would undo them.

mod composites;
mod forms;
mod indexing;
mod integers;
mod limits;
mod micro;
mod micro_guard;
mod rank;

use reknit_rewrite::{Action, Pass};

use reknit_runtimes::Target;

use crate::{finish, general, general::identities, optimize};

pub(crate) static KEEP_GPU_COMPOSITES: Pass = Pass {
    name: "keep-gpu-composites",
    summary: "Under `--target gpu`, keeps the norms and the attention that the accelerator has kernels for.",
    action: Action::Custom(composites::run),
    steps: &[composites::KEEP],
    ..Pass::PLAIN
};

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

/// The passes that not every target has.
pub static TARGETS: &[&Pass] =
    &[&KEEP_GPU_COMPOSITES, &PREFER_GPU, &PREFER_MICRO, &finish::AVOID_GPU_MISREADINGS];

/// Which of those a target has: each group goes after a pass of `BUILD`.
pub fn passes_for(target: Target) -> Vec<(Vec<&'static Pass>, &'static Pass)> {
    let avoid = &finish::AVOID_GPU_MISREADINGS;
    match target {
        Target::Cpu => vec![(vec![avoid], &optimize::TIDY)],
        Target::Gpu => vec![
            (vec![&KEEP_GPU_COMPOSITES], &general::CANONICALIZE),
            (vec![&PREFER_GPU, avoid], &optimize::TIDY),
        ],
        Target::Micro => vec![(vec![&PREFER_MICRO], &optimize::TIDY)],
    }
}
