//! Passes that suit every dialect.

mod cse;
pub(crate) mod identities;
mod inline;

use reknit_rewrite::{Action, Pass, PassOption};

pub(crate) static CANONICALIZE: Pass = Pass {
    name: "canonicalize",
    summary: "Folds constants, and removes dead ops and ops that change nothing.",
    action: Action::Rules(&[identities::RULES]),
    options: &[&PassOption {
        name: "test-convergence",
        default: "true",
        summary: "Changes nothing: rules that never settle are always an error.",
    }],
    ..Pass::PLAIN
};

pub(crate) static CSE: Pass = Pass {
    name: "cse",
    summary: "Merges ops that compute the same thing.",
    action: Action::Custom(cse::run),
    steps: &[cse::MERGE],
    ..Pass::PLAIN
};

pub(crate) static INLINE: Pass = Pass {
    name: "inline",
    summary: "Replaces calls and composites by the ops of their functions.",
    action: Action::Custom(inline::run),
    steps: &[inline::INLINE],
    options: &[&DEFAULT_PIPELINE],
    drops_unused_functions: true,
    ..Pass::PLAIN
};

pub(crate) static DEFAULT_PIPELINE: PassOption = PassOption {
    name: "default-pipeline",
    default: "canonicalize",
    summary: "The passes that `opt` runs before and after it.",
};

pub(crate) static SYMBOL_DCE: Pass = Pass {
    name: "symbol-dce",
    summary: "Removes the private functions that nothing refers to.",
    drops_unused_functions: true,
    ..Pass::PLAIN
};
