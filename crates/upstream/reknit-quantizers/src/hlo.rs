//! The quantizer for StableHLO. Its lifted functions are called by `tf.XlaCallModule`.

mod calls;
mod function;
mod method;
mod offsets;
mod scales;
mod spots;

use reknit_passes::cleanup::casts::RULES as CANCEL_CASTS;
use reknit_rewrite::{Action, Pass};

use crate::{absorption, annotation, lifting};

pub(crate) static LIFT: Pass = Pass {
    name: "tf-stablehlo-lift-quantizable-spots-as-functions",
    summary: "Moves each StableHLO layer, with its bias and activation, into a function of its own.",
    action: Action::Module(|module| spots::LIFTER.run(module)),
    steps: &[lifting::LIFT, lifting::MARK],
    ..Pass::PLAIN
};

pub(crate) static PREPARE: Pass = Pass {
    name: "tf-stablehlo-prepare-quantize",
    summary: "Annotates each value whose scale follows from a range, a constant or its neighbours.",
    action: Action::Both(scales::annotate, &[annotation::MERGING, scales::RULES]),
    options: &[&scales::PER_CHANNEL, &scales::BITS],
    steps: annotation::STEPS,
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static QUANTIZE: Pass = Pass {
    name: "tf-stablehlo-quantize",
    summary: "Calls a quantized function for each annotated layer, and quantizes the ops beside it.",
    action: Action::Both(calls::quantize, &[CANCEL_CASTS]),
    steps: &[absorption::ABSORB_CALL, absorption::ABSORB_MOVE],
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_INTEGERS: Pass = Pass {
    name: "optimize-int-graph",
    summary: "Sums the integers that are added to a layer's result first, so that they can fold.",
    action: Action::Rules(&[offsets::RULES]),
    ..Pass::PLAIN
};
