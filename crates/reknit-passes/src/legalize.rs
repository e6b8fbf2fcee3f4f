//! From StableHLO to LiteRT's builtin ops. Each rule takes every form of its op that it can, in
//! the plainest way; the passes after it remove the transposes and reshapes that this leaves.

mod convolution;
mod dot;
mod elementwise;
mod gather;
mod movement;
mod reduce;
mod window;

use reknit_rewrite::{Action, Pass};

use crate::general::identities;

pub(crate) static LEGALIZE_HLO: Pass = Pass {
    name: "tfl-legalize-hlo",
    summary: "Replaces StableHLO ops by LiteRT's builtin ops.",
    action: Action::Rules(&[
        identities::RULES,
        elementwise::RULES,
        movement::RULES,
        gather::RULES,
        dot::RULES,
        convolution::RULES,
        reduce::RULES,
    ]),
    ..Pass::PLAIN
};
