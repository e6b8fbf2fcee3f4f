//! Passes that suit every dialect.

pub mod canonical;
pub mod casts;
mod cse;
pub(crate) mod identities;
pub(crate) mod inline;
mod loops;

use reknit_rewrite::{Action, AtSeams, Pass, PassOption};

pub static CANONICALIZE: Pass = Pass {
    name: "canonicalize",
    summary: "Folds constants, removes dead and idle ops, and gives the rest their usual spelling.",
    action: Action::Both(loops::run, &[identities::RULES, canonical::RULES, casts::RULES]),
    steps: &[loops::PRUNE],
    options: &[&PassOption {
        name: "test-convergence",
        default: "true",
        summary: "Changes nothing: rules that never settle are always an error.",
    }],
    ..Pass::PLAIN
};

pub static MEND_SEAMS: Pass = Pass {
    name: "mend-seams",
    summary: "Where a long function was cut into segments, runs the passes before it on the ops at the cuts.",
    action: Action::Mend(AtSeams::Proceed),
    ..Pass::PLAIN
};

pub static CSE: Pass = Pass {
    name: "cse",
    summary: "Merges ops that compute the same thing.",
    action: Action::Custom(cse::run),
    steps: &[cse::MERGE],
    ..Pass::PLAIN
};

pub static INLINE: Pass = Pass {
    name: "inline",
    summary: "Replaces calls and composites by the ops of their functions.",
    action: Action::Custom(inline::run),
    steps: &[inline::INLINE],
    options: &[&DEFAULT_PIPELINE],
    drops_unused_functions: true,
    ..Pass::PLAIN
};

pub static DEFAULT_PIPELINE: PassOption = PassOption {
    name: "default-pipeline",
    default: "canonicalize",
    summary: "The passes that `opt` runs before and after it.",
};
