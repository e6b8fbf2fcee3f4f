//! Passes that make a graph of builtin ops smaller.

mod activation;
mod affine;
mod algebra;
mod arithmetic;
pub(crate) mod bias;
mod broadcast;
mod cut;
mod dense;
mod erfc;
pub mod functions;
mod indexing;
mod integers;
mod layout;
mod logic;
mod matmul;
mod movement;
mod normalization;
mod products;
pub mod quantize_casts;
mod reduction;
mod repeats;
pub mod reshape;
pub(crate) mod tidy;
pub mod transpose;
mod views;
mod weights;

use reknit_rewrite::{Action, Pass, PassOption};

use crate::cleanup::identities;

/// Delegates and the fast kernels broadcast up to this rank.
const FAST_RANK: usize = 4;

static CANONICALIZE: PassOption = PassOption {
    name: "enable-canonicalization",
    default: "true",
    summary: "Also merges reshapes, and respells constants.",
};

pub static KEEP_INPUT_SCALES: PassOption = PassOption::flag(
    "disable-fuse-mul-and-fc",
    "Keeps a product with a vector out of the weights of the dense layer after it.",
);

pub static OPTIMIZE_BROADCASTS: Pass = Pass {
    name: "tfl-optimize-broadcast-like",
    summary: "Lets ops broadcast their operands by themselves.",
    action: Action::Rules(&[
        identities::RULES,
        reshape::MERGING,
        broadcast::RULES,
        arithmetic::COMMUTING,
    ]),
    options: &[&broadcast::TRUST_DYNAMIC],
    ..Pass::PLAIN
};

pub static OPTIMIZE_MATMULS: Pass = Pass {
    name: "tfl-optimize-batch-matmul",
    summary: "Makes dense layers of products with weights, and folds transposes into the rest.",
    action: Action::Rules(&[transpose::MERGING, matmul::RULES, matmul::SPECIAL_PRODUCTS]),
    ..Pass::PLAIN
};

pub static FOLD_RESHAPES: Pass = Pass {
    name: "fold-reshapes",
    summary: "Moves reshapes down until they meet and merge.",
    action: Action::Rules(&[
        tidy::SHAPES,
        identities::RULES,
        reshape::MERGING,
        reshape::SINKING,
        reshape::KEEP_DIMS,
    ]),
    ..Pass::PLAIN
};

pub static RECOGNIZE_FUNCTIONS: Pass = Pass {
    name: "recognize-functions",
    summary: "Replaces the arithmetic that spells a builtin function by that function.",
    action: Action::Rules(&[
        identities::RULES,
        arithmetic::SCALINGS,
        arithmetic::SQUARES,
        arithmetic::POWERS,
        activation::CLAMPS,
        activation::RECTIFIERS,
        functions::RULES,
        functions::SHARED,
        normalization::RULES,
    ]),
    ..Pass::PLAIN
};

pub static FOLD_TRANSPOSES: Pass = Pass {
    name: "fold-transposes",
    summary: "Moves transposes down until they meet and cancel.",
    action: Action::Both(
        layout::run,
        &[
            identities::RULES,
            reshape::MERGING,
            transpose::MERGING,
            transpose::SINKING,
            indexing::PICKS,
        ],
    ),
    steps: &[layout::ASSIGN],
    ..Pass::PLAIN
};

pub static OPTIMIZE: Pass = Pass {
    name: "tfl-optimize",
    summary: "Fuses ops into those beside them, and replaces ops by simpler ones.",
    action: Action::Rules(&[
        identities::RULES,
        affine::RULES,
        activation::CLAMPS,
        activation::FUSING,
        activation::RECTIFIERS,
        functions::RULES,
        normalization::RULES,
        arithmetic::SCALINGS,
        arithmetic::SIMPLIFYING,
        logic::RULES,
        reduction::RULES,
        indexing::RULES,
        transpose::MERGING,
        transpose::AS_RESHAPES,
        products::RULES,
        matmul::ADJOINTS,
        reshape::MERGING,
        dense::RULES,
        reshape::INTO_DENSE,
        dense::KEEP_DIMS,
        movement::RULES,
        tidy::RESHAPES,
        reshape::PLAIN_SINKING,
        tidy::CONSTANTS,
    ]),
    options: &[&CANONICALIZE, &KEEP_INPUT_SCALES],
    ..Pass::PLAIN
};

pub static FUSE_LAYERS: Pass = Pass {
    name: "fuse-layers",
    summary: "Moves reshapes out of the way, and fuses what then meets a layer.",
    steps: &[layout::ASSIGN],
    action: Action::Both(
        layout::run,
        &[
            identities::RULES,
            bias::BIASES,
            affine::RULES,
            normalization::VARIANCES,
            weights::RULES,
            activation::FUSING,
            activation::SLOPES,
            arithmetic::SCALINGS,
            transpose::MERGING,
            transpose::AS_RESHAPES,
            matmul::RULES,
            repeats::RULES,
            reshape::MERGING,
            reshape::SINKING,
        ],
    ),
    options: &[&KEEP_INPUT_SCALES],
    ..Pass::PLAIN
};

pub static FUSE_INTEGERS: Pass = Pass {
    name: "fuse-integers",
    summary: "Makes an integer op of each op whose inputs, weights and result are all quantized.",
    action: Action::Rules(&[transpose::MERGING, quantize_casts::RULES, integers::RULES]),
    is_lossy: true,
    ..Pass::PLAIN
};
