//! From StableHLO to LiteRT's builtin ops. Each rule takes every form of its op that it can, in
//! the plainest way; the passes after it remove the transposes and reshapes that this leaves.
//!
//! A rule builds its op in whatever element type and rank it is given. [`crate::kernels`] later sees
//! to those that the kernel lacks.

pub mod bits;
pub mod build;
pub mod control;
pub mod convolution;
pub mod custom;
pub mod dot;
pub mod dynamic_sizes;
mod dynamic_windows;
pub mod elementwise;
pub mod gather;
mod idioms;
mod known;
pub mod movement;
pub mod pooling;
pub mod reduce;
mod region;
pub mod scatter;
mod sliding;
pub mod sort;
pub(crate) mod special;
mod sugar;
mod unsigned;
mod window;

use reknit_rewrite::{Action, Pass, Rule};

use crate::cleanup::identities;

/// Rules that look back along several ops, and so run while those are still StableHLO.
pub const IDIOMS: &[&[Rule]] = &[idioms::RULES, pooling::IDIOMS];

pub static CONVERT_HLO: Pass = Pass {
    name: "convert-hlo",
    summary: "Replaces StableHLO and CHLO ops by LiteRT's builtin ops.",
    converts: &["stablehlo", "chlo"],
    action: Action::Phases(
        |_, _| {},
        &[
            &[idioms::RULES, pooling::IDIOMS, unsigned::RULES],
            // These read an op's regions and the makers of its operands, before those change.
            &[
                dynamic_sizes::BROADCASTS,
                reduce::RULES,
                pooling::RULES,
                sliding::RULES,
                dynamic_windows::RULES,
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
                dynamic_sizes::RULES,
                gather::RULES,
                dot::RULES,
                convolution::RULES,
                sort::TOP_K,
                sort::CUSTOM_CALLS,
                control::RULES,
                custom::RULES,
            ],
        ],
    ),
    ..Pass::PLAIN
};
