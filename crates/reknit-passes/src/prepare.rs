//! Passes that turn what frameworks emit into plain ops.

mod batch_norm;
mod composites;
mod marks;
mod quantize_calls;

use reknit_rewrite::{Action, Pass, Replacement};

use crate::prelude::*;

pub(crate) static BUILD_COMPOSITES: Pass = Pass {
    name: "build-stablehlo-composite",
    summary: "Makes a composite of the ops between litert-torch's `mark_tensor` calls.",
    action: Action::Custom(marks::run),
    steps: &[marks::OUTLINE, marks::REMOVE],
    ..Pass::PLAIN
};

pub(crate) static LOWER_COMPOSITES: Pass = Pass {
    name: "composite-lowering",
    summary: "Replaces the composites that LiteRT has as builtin ops.",
    action: Action::Rules(&[composites::RULES]),
    ..Pass::PLAIN
};

pub(crate) static REMOVE_BARRIERS: Pass = Pass {
    name: "tfl-cleanup-optimization-barrier",
    summary: "Removes optimization barriers.",
    action: Action::Rules(&[rules![remove_barrier]]),
    ..Pass::PLAIN
};

pub(crate) static LOWER_QUANTIZE_CALLS: Pass = Pass {
    name: "lower-quantize-calls",
    summary: "Replaces litert-torch's quantize and dequantize calls by builtin ops.",
    action: Action::Rules(&[quantize_calls::RULES]),
    ..Pass::PLAIN
};

pub(crate) static UNFUSE_BATCH_NORM: Pass = Pass {
    name: "stablehlo-unfuse-batch-norm",
    summary: "Spells batch normalization out as arithmetic.",
    action: Action::Rules(&[batch_norm::RULES]),
    ..Pass::PLAIN
};

/// `optimization_barrier(x…)` → `x…`.
fn remove_barrier(_: &Cx<'_>, barrier: Match<hlo::OptimizationBarrier>) -> Rewrite {
    Ok(Replacement(barrier.view.values))
}
