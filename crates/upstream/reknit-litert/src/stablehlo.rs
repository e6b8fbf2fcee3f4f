//! Upstream's passes from StableHLO to StableHLO. Its legalization needs them, and ours does not,
//! so only `opt` runs them. Each takes MHLO as well.

mod batch_norm;
mod constants;
mod convolution;
mod fourier;
mod movement;
mod products;
mod scaling;

use reknit_passes::import::prepare::assertions;
use reknit_rewrite::{Action, Pass};

/// Nothing folds, not even what the rules build.
const VERBATIM: Pass = Pass { folds: false, is_verbatim: true, ..Pass::PLAIN };

pub(crate) static PREPARE_HLO: Pass = Pass {
    name: "prepare-hlo",
    summary: "Gives convolutions, pools, pads and transforms the forms that LiteRT's ops have.",
    action: Action::Both(assertions::run, &[convolution::RULES, movement::PREPARE, fourier::RULES]),
    steps: &[assertions::DROP],
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_HLO: Pass = Pass {
    name: "mhlo-optimize",
    summary: "Merges the reshapes, concatenations and pads around StableHLO's products.",
    action: Action::Rules(&[products::RULES, movement::MERGE]),
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static COMMUTE_TRANSPOSES: Pass = Pass {
    name: "transpose-commute-ops",
    summary: "Moves StableHLO's transposes past pads and pools.",
    action: Action::Rules(&[movement::COMMUTE]),
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static FOLD_BROADCASTS: Pass = Pass {
    name: "constant-fold-broadcast-pass",
    summary: "Folds StableHLO's arithmetic on constants that are broadcast.",
    action: Action::Rules(&[constants::FOLD]),
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static UNFOLD_SPLATS: Pass = Pass {
    name: "unfold-splat-constant-pass",
    summary: "Replaces StableHLO's constants of one value by a broadcast of it.",
    action: Action::Rules(&[constants::UNFOLD]),
    ..VERBATIM
};

pub(crate) static FUSE_CONVOLUTION: Pass = Pass {
    name: "stablehlo-fuse-convolution",
    summary: "Moves a factor for each channel from a convolution's result to its filter.",
    action: Action::Rules(&[scaling::RULES]),
    ..VERBATIM
};

pub(crate) static FUSE_MHLO_CONVOLUTION: Pass = Pass {
    name: "fuse-mhlo-convolution-pass",
    summary: "The same, and puts constant operands last, as MHLO does.",
    action: Action::Rules(&[scaling::RULES, constants::ORDER]),
    ..VERBATIM
};

pub(crate) static UNFUSE_BATCH_NORM: Pass = Pass {
    name: "stablehlo-unfuse-batch-norm",
    summary: "Spells batch normalization out as StableHLO's arithmetic.",
    action: Action::Rules(&[batch_norm::RULES]),
    ..VERBATIM
};

pub(crate) static UNFUSE_MHLO_BATCH_NORM: Pass = Pass {
    name: "unfuse-mhlo-batch-norm-pass",
    summary: "The same, and folds constants, as MHLO does.",
    action: Action::Rules(&[batch_norm::RULES]),
    ..Pass::PLAIN
};
