//! What `--target` adds to a build: exact rewrites of the ops that the target lacks, or runs slowly,
//! into ones that it runs well. They run after the passes that would undo them.

mod caches;
mod composites;
mod cpu;
mod forms;
mod indexing;
mod integers;
mod limits;
mod micro;
mod rank;

use reknit_rewrite::{Action, Pass};

use crate::{
    cleanup::identities,
    kernels::{self, shortcuts},
    optimize::reshape,
};

pub static KEEP_GPU_COMPOSITES: Pass = Pass {
    name: "keep-gpu-composites",
    summary: "Under `--target gpu`, keeps the norms and the attention that the accelerator has kernels for.",
    action: Action::Custom(composites::run),
    steps: &[composites::KEEP],
    ..Pass::PLAIN
};

pub static PREFER_CPU: Pass = Pass {
    name: "prefer-cpu-forms",
    summary: "Under `--target cpu`, replaces the ops with slow kernels by ones that XNNPACK takes.",
    action: Action::Rules(&[reshape::MERGING, cpu::RULES]),
    ..Pass::PLAIN
};

pub static SHORTEN_ATTENTION: Pass = Pass {
    name: "shorten-attention",
    summary: "Under `--target cpu`, has a language model read only the filled part of its caches.",
    action: Action::Rules(&[caches::RULES]),
    ..Pass::PLAIN
};

pub static PREFER_GPU: Pass = Pass {
    name: "prefer-gpu-forms",
    summary: "Under `--target gpu`, replaces the ops, ranks and types that the GPU delegate lacks.",
    action: Action::Rules(&[
        identities::RULES,
        reshape::MERGING,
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
        reshape::MERGING,
        integers::RULES,
        forms::SHARED,
        micro::RULES,
        shortcuts::RULES,
        kernels::rank::RULES,
    ]),
    ..Pass::PLAIN
};
