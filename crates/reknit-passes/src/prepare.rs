//! Passes that turn what frameworks emit into plain ops.

pub(crate) mod assertions;
mod batch_norm;
mod composites;
mod custom_ops;
mod marks;
mod quantize_calls;

use reknit_rewrite::{Action, Pass, Replacement};

use crate::{prelude::*, uniform};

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
    action: Action::Rules(&[
        composites::RULES,
        composites::images::RULES,
        composites::resize::RULES,
    ]),
    folds: false,
    is_verbatim: true,
    ..Pass::PLAIN
};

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

pub(crate) static PREPARE: Pass = Pass {
    name: "prepare",
    summary: "Replaces assertions, barriers, quantize calls and casts, sparse constants, batch norms and quantized layers.",
    action: Action::Phases(
        assertions::run,
        &[
            &[
                BARRIERS,
                quantize_calls::RULES,
                crate::quantize::casts::LOWER,
                crate::sparse::READING,
                batch_norm::RULES,
                uniform::LAYERS,
            ],
            &[uniform::IN_FLOATS],
        ],
    ),
    steps: &[assertions::DROP],
    ..Pass::PLAIN
};

const BARRIERS: &[Rule] = rules![remove_barrier];

/// `optimization_barrier(x…)` → `x…`.
fn remove_barrier(_: &Cx<'_>, barrier: Match<hlo::OptimizationBarrier>) -> Rewrite {
    Ok(Replacement(barrier.view.values))
}
