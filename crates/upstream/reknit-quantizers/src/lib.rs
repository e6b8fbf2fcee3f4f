//! TensorFlow's quantizers for StableHLO and for its own ops, on `reknit_litert::propagation`.
//!
//! Both take the same three steps. They lift each layer, with its bias and activation, into a
//! function ([`lifting`]); annotate the values around its call ([`annotation`]); and let the call take
//! the annotations in ([`absorption`]), which needs a quantized function ([`draft`]).

mod absorption;
mod annotation;
mod draft;
mod hlo;
mod layer;
mod lifting;
mod tensorflow;

use reknit_ir::OpId;
use reknit_rewrite::{Attempt, Editor, Miss, Pass, RuleName};

pub static PASSES: &[&Pass] = &[
    &hlo::LIFT,
    &hlo::PREPARE,
    &hlo::QUANTIZE,
    &hlo::OPTIMIZE_INTEGERS,
    &tensorflow::WIDEN_BF16,
    &tensorflow::PREPARE_LIFTING,
    &tensorflow::LIFT,
    &tensorflow::PREPARE,
    &tensorflow::PREPARE_WEIGHTS,
    &tensorflow::QUANTIZE,
    &tensorflow::INSERT_LIBRARY,
    &tensorflow::QUANTIZE_COMPOSITES,
    &tensorflow::MERGE_RESOURCES,
    &tensorflow::REMOVE_INITIAL_VALUES,
];

/// Keeps the reason for which a custom step at `op` was not taken, as the driver does for a rule.
fn noted<T>(editor: &mut Editor<'_>, rule: RuleName, op: OpId, attempt: Attempt<T>) -> Option<T> {
    if let Err(Miss::Blocked(reason)) = &attempt {
        editor.block(rule, op, reason.clone());
    }
    attempt.ok()
}
