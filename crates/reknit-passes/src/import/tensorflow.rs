//! From TensorFlow's ops to builtin ones. The passes of [`flow`] run first, and leave one body of
//! dataflow ops for `convert-tf`.

mod batches;
pub mod build;
pub mod convolution;
pub mod dilation;
pub mod fake_quant;
pub mod flow;
pub mod formulas;
pub mod identities;
pub mod indexing;
pub mod normalization;
pub mod pooling;
pub mod products;
pub mod slices;
pub mod twins;

use reknit_rewrite::{Action, Pass};

use crate::cleanup::{self, canonical};

pub static CONVERT: Pass = Pass {
    name: "convert-tf",
    summary: "Replaces TensorFlow's ops by LiteRT's builtin ops.",
    action: Action::Phases(
        identities::drop_asserts,
        &[
            // These look back along several ops, and so run while those are still TensorFlow's.
            &[identities::RULES, canonical::SHAPES, dilation::RULES],
            &[batches::RULES],
            &[
                identities::RULES,
                cleanup::identities::RULES,
                canonical::RULES,
                convolution::LAYOUTS,
                convolution::RULES,
                convolution::VOLUMES,
                convolution::REWRITES,
                pooling::RULES,
                normalization::RULES,
                fake_quant::RULES,
                formulas::RULES,
                products::RULES,
                products::RECURRENT,
                slices::RULES,
                indexing::RULES,
                indexing::SCATTERS,
                twins::REVERSALS,
                twins::RULES,
            ],
        ],
    ),
    steps: &[identities::DROP],
    ..Pass::PLAIN
};
