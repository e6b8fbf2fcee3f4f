//! The passes that LiteRT's converter runs on StableHLO before it legalizes that.

mod custom_ops;

use reknit_passes::import::prepare::{BARRIERS, assertions, quantize_calls};
use reknit_rewrite::{Action, Pass};

pub(crate) static REMOVE_BARRIERS: Pass = Pass {
    name: "tfl-cleanup-optimization-barrier",
    summary: "Removes optimization barriers.",
    action: Action::Rules(&[BARRIERS]),
    ..Pass::PLAIN
};

pub(crate) static LOWER_QUANTIZE_CALLS: Pass = Pass {
    name: "lower-quantize-calls",
    summary: "Replaces litert-torch's quantize and dequantize calls by builtin ops.",
    action: Action::Rules(&[quantize_calls::RULES]),
    ..Pass::PLAIN
};

pub(crate) static DROP_ASSERTIONS: Pass = Pass {
    name: "drop-shape-assertions",
    summary: "Removes JAX's checks of the sizes of the inputs.",
    action: Action::Custom(assertions::run),
    steps: &[assertions::DROP],
    ..Pass::PLAIN
};

pub(crate) static READ_COMPOSITE_CALLS: Pass = Pass {
    name: "stablehlo-custom-call-legalize-composite",
    summary: "Replaces the custom calls that stand for composites by composites.",
    action: Action::Custom(custom_ops::read_calls),
    steps: &[custom_ops::READ],
    ..Pass::PLAIN
};

pub(crate) static LOWER_TO_CUSTOM_OPS: Pass = Pass {
    name: "stablehlo-composite-legalize-tfl-custom",
    summary: "Replaces the composites that have custom kernels by custom ops.",
    action: Action::Rules(&[custom_ops::RULES]),
    folds: false,
    ..Pass::PLAIN
};
