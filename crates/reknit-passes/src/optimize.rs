//! Passes that make a graph of builtin ops smaller.

mod activation;
mod affine;
mod algebra;
mod arithmetic;
mod broadcast;
mod functions;
mod matmul;
mod repair;
mod reshape;
mod tidy;
mod transpose;

use reknit_rewrite::{Action, Pass};

pub(crate) use self::transpose::MERGING as MERGE_TRANSPOSES;
use crate::general::identities;

pub(crate) static OPTIMIZE_BROADCASTS: Pass = Pass {
    name: "tfl-optimize-broadcast-like",
    summary: "Lets ops broadcast their operands by themselves.",
    action: Action::Rules(&[identities::RULES, reshape::MERGING, broadcast::RULES]),
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_MATMULS: Pass = Pass {
    name: "tfl-optimize-batch-matmul",
    summary: "Makes dense layers of products with weights, and folds transposes into the rest.",
    action: Action::Rules(&[transpose::MERGING, matmul::RULES]),
    ..Pass::PLAIN
};

pub(crate) static FOLD_RESHAPES: Pass = Pass {
    name: "fold-reshapes",
    summary: "Moves reshapes down until they meet and merge.",
    action: Action::Rules(&[
        identities::RULES,
        reshape::MERGING,
        reshape::SINKING,
        reshape::KEEP_DIMS,
    ]),
    ..Pass::PLAIN
};

pub(crate) static RECOGNIZE_FUNCTIONS: Pass = Pass {
    name: "recognize-functions",
    summary: "Replaces the arithmetic that spells a builtin function by that function.",
    action: Action::Rules(&[
        identities::RULES,
        arithmetic::RULES,
        activation::CLAMPS,
        functions::RULES,
    ]),
    ..Pass::PLAIN
};

pub(crate) static FOLD_TRANSPOSES: Pass = Pass {
    name: "fold-transposes",
    summary: "Moves transposes down until they meet and cancel.",
    action: Action::Rules(&[
        identities::RULES,
        reshape::MERGING,
        transpose::MERGING,
        transpose::SINKING,
    ]),
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE: Pass = Pass {
    name: "tfl-optimize",
    summary: "Fuses biases, scales, activations and reshapes into the ops beside them.",
    action: Action::Rules(&[
        identities::RULES,
        affine::RULES,
        activation::FUSING,
        arithmetic::RULES,
        transpose::MERGING,
        transpose::AS_RESHAPES,
        matmul::RULES,
        reshape::MERGING,
        reshape::SINKING,
    ]),
    ..Pass::PLAIN
};

pub(crate) static TIDY: Pass = Pass {
    name: "tidy",
    summary: "Removes what was left in place for other passes, and forms that the kernels refuse.",
    action: Action::Rules(&[identities::RULES, reshape::MERGING, tidy::RULES, repair::RULES]),
    ..Pass::PLAIN
};
