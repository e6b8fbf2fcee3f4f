//! Passes that turn what frameworks emit into plain ops.

pub mod assertions;
mod batch_norm;
mod casts;
pub mod quantize_calls;
mod quantized_floats;
pub mod quantized_layers;
mod sparse;

use reknit_rewrite::{Action, Pass, Replacement};

use crate::prelude::*;

pub static PREPARE: Pass = Pass {
    name: "prepare",
    summary: "Replaces assertions, barriers, quantize calls and casts, sparse constants, batch norms and quantized layers.",
    action: Action::Phases(
        assertions::run,
        &[
            &[
                BARRIERS,
                quantize_calls::RULES,
                casts::RULES,
                sparse::RULES,
                batch_norm::RULES,
                quantized_layers::RULES,
            ],
            &[quantized_floats::RULES],
        ],
    ),
    steps: &[assertions::DROP],
    ..Pass::PLAIN
};

pub const BARRIERS: &[Rule] = rules![remove_barrier];

/// `optimization_barrier(x…)` → `x…`.
fn remove_barrier(_: &Cx<'_>, barrier: Match<hlo::OptimizationBarrier>) -> Rewrite {
    Ok(Replacement(barrier.view.values))
}
