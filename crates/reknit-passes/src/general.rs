//! Passes that suit every dialect.

mod cse;
pub(crate) mod identities;
mod inline;

use reknit_rewrite::{Action, Pass};

pub(crate) static CANONICALIZE: Pass = Pass {
    name: "canonicalize",
    summary: "Folds constants, and removes dead ops and ops that change nothing.",
    action: Action::Rules(&[identities::RULES]),
};

pub(crate) static CSE: Pass = Pass {
    name: "cse",
    summary: "Merges ops that compute the same thing.",
    action: Action::Custom(cse::run),
};

pub(crate) static INLINE: Pass = Pass {
    name: "inline",
    summary: "Replaces calls and composites by the ops of their functions.",
    action: Action::Custom(inline::run),
};
