//! The last passes of every build. An app picks its runtime afterwards, so these leave no op that any
//! runtime would take and then misread. The table in `reknit-runtimes` says which those are.
//!
//! They undo some of what earlier passes saved, so no pass that saves ops may follow them.

mod gpu;
mod in_place;
mod masks;
mod micro_guard;
mod raise;
mod region_results;
pub mod sparse;

use reknit_rewrite::{Action, AtSeams, Pass};

use self::sparse::store_sparse;
use crate::{optimize::reshape, prelude::*};

pub static AVOID_GPU_MISREADINGS: Pass = Pass {
    name: "avoid-gpu-misreadings",
    summary: "Gives each op that a GPU would misread a form that it reads rightly, or else declines.",
    action: Action::Rules(&[reshape::MERGING, masks::RULES, gpu::RULES]),
    ..Pass::PLAIN
};

pub static GUARD_SEAMS: Pass = Pass {
    name: "guard-seams",
    summary: "As `mend-seams`, for the rules that wait until they can see all ops around theirs.",
    action: Action::Mend(AtSeams::Wait),
    ..Pass::PLAIN
};

pub static COPY_OVERWRITTEN: Pass = Pass {
    name: "copy-overwritten-operands",
    summary: "Copies each tensor that LiteRT would overwrite while an op has yet to read it.",
    action: Action::Rules(&[in_place::RULES]),
    folds: false,
    ..Pass::PLAIN
};

pub static GUARD_MICRO: Pass = Pass {
    name: "guard-against-micro",
    summary: "Makes LiteRT Micro decline a model that it would load and misread.",
    action: Action::Custom(micro_guard::run),
    steps: &[micro_guard::GUARD],
    ..Pass::PLAIN
};

pub static COPY_REGION_RESULTS: Pass = Pass {
    name: "copy-region-results",
    summary: "Copies the results of subgraphs that LiteRT would overwrite or leave unset.",
    action: Action::Custom(region_results::copy_results),
    steps: &[region_results::COPY],
    ..Pass::PLAIN
};

pub static STORE_SPARSE: Pass = Pass {
    name: "store-sparse",
    summary: "Stores a filter without its zeros where that makes the file smaller.",
    action: Action::Rules(&[rules![store_sparse]]),
    folds: false,
    ..Pass::PLAIN
};
