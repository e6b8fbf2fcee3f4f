//! From TensorFlow's dataflow ops to builtin ones.
//!
//! `build` runs `convert-tf`. LiteRT's converter does that job in two passes, which share most of
//! its rules and add those in [`staged`], that only lead from the first to the second.

mod annotations;
mod batches;
pub mod build;
mod convolution;
mod dilation;
mod fake_quant;
mod formulas;
mod identities;
mod indexing;
mod normalization;
mod pooling;
mod products;
mod slices;
mod staged;
mod twins;

use reknit_rewrite::{Action, Pass};

use crate::general::{self, canonical};

pub(crate) static CONVERT: Pass = Pass {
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
                general::identities::RULES,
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
                products::CONTRACTIONS,
                slices::RULES,
                indexing::RULES,
                indexing::SCATTERS,
                twins::RULES,
            ],
        ],
    ),
    steps: &[identities::DROP],
    ..Pass::PLAIN
};

pub(crate) static PREPARE: Pass = Pass {
    name: "tfl-prepare-tf",
    summary: "Takes batch norms and slices apart, converts convolutions, and marks fake quantization.",
    action: Action::Phases(
        |_, _| {},
        &[
            &[identities::RULES, annotations::UNWRAPPING],
            &[annotations::SPREADING],
            &[annotations::RULES, dilation::STATIC],
            &[
                canonical::SHAPES,
                annotations::HOISTING,
                convolution::STAGED,
                convolution::REWRITES,
                normalization::RULES,
                slices::RULES,
                staged::PREPARING,
            ],
        ],
    ),
    options: &[&convolution::ALLOW_HALVES, &annotations::USE_BITS],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE: Pass = Pass {
    name: "tfl-legalize-tf",
    summary: "The rest of `convert-tf` that LiteRT's converter has, in that tool's spelling.",
    action: Action::Both(
        identities::drop_asserts,
        &[
            staged::LEGALIZING,
            annotations::REPLACING,
            convolution::VOLUMES,
            pooling::RULES,
            formulas::RULES,
            products::RULES,
            indexing::RULES,
            twins::RULES,
        ],
    ),
    options: &[&identities::KEEP_ASSERTS, &build::CHECK_KERNELS],
    steps: &[identities::DROP],
    is_lossy: true,
    folds: false,
    is_verbatim: true,
    ..Pass::PLAIN
};

pub(crate) static IDENTIFY_DILATION: Pass = Pass {
    name: "tfl-identify-dilated-conv",
    summary: "Makes a dilated convolution of the ops that TensorFlow spells it with.",
    action: Action::Rules(&[dilation::STATIC]),
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_LAYOUT: Pass = Pass {
    name: "tf-layout-optimization",
    summary: "Puts the channels of TensorFlow's convolutions and pools last.",
    action: Action::Rules(&[convolution::LAYOUTS]),
    options: &[&convolution::FORMAT],
    ..Pass::PLAIN
};
