//! From TensorFlow's dataflow ops to builtin ones, in the two passes of LiteRT's converter. They share
//! most rules with `convert-tf`, and add those in `staged`, that only lead from the first to the second.

mod annotations;
mod convolution;
mod staged;

use reknit_passes::{
    cleanup::canonical,
    import::tensorflow::{
        self, build, formulas, identities, indexing, normalization, pooling, products, slices,
        twins,
    },
};
use reknit_rewrite::{Action, Pass};

pub(crate) static PREPARE: Pass = Pass {
    name: "tfl-prepare-tf",
    summary: "Takes batch norms and slices apart, converts convolutions, and marks fake quantization.",
    action: Action::Phases(
        |_, _| {},
        &[
            &[identities::RULES, annotations::UNWRAPPING],
            &[annotations::SPREADING],
            &[annotations::RULES, convolution::DILATIONS],
            &[
                canonical::SHAPES,
                annotations::HOISTING,
                convolution::STAGED,
                tensorflow::convolution::REWRITES,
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
            tensorflow::convolution::VOLUMES,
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
    action: Action::Rules(&[convolution::DILATIONS]),
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_LAYOUT: Pass = Pass {
    name: "tf-layout-optimization",
    summary: "Puts the channels of TensorFlow's convolutions and pools last.",
    action: Action::Rules(&[tensorflow::convolution::LAYOUTS]),
    options: &[&tensorflow::convolution::FORMAT],
    ..Pass::PLAIN
};
