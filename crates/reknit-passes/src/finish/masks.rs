//! Masks of minus infinity. The accelerator's softmax keeps a running maximum, and subtracts it from
//! itself: a row that starts with −∞, as under a sliding window, becomes NaN.

use reknit_ir::{Computes, OpId};
use reknit_runtimes::Hazard;

use super::{gpu::IMAGE_RANK, raise::raise};
use crate::{
    prelude::*,
    shared::{bounds::picked_operands, ops::node},
};

pub(super) const RULES: &[Rule] = rules![clamp_mask_of_softmax];

/// How many ops are followed back from a softmax. Each may double the work.
const MAX_DEPTH: usize = 8;

/// `softmax(x + mask)` → the same with the lowest float for each −∞ in the mask, and likewise after a
/// selection. LiteRT's `add` gives no lower number anyway.
fn clamp_mask_of_softmax(cx: &Cx<'_>, op: Match<tfl::Softmax>) -> Rewrite {
    guard!(node(cx, op.id)?.has_hazard(Hazard::LeadingMinusInfinity));
    guard!(is_masked(cx, op.input, MAX_DEPTH));
    // A row that is wholly masked is NaN, and a model that tests for that must still find it.
    let is_test =
        |&user: &OpId| matches!(cx.body()[user].kind.computes, Some(Computes::Compare(_)));
    if cx.users(op.result).iter().any(is_test) {
        return replace(raise(cx, &cx.op(op.id)?, IMAGE_RANK + 1)?);
    }
    let clamp = |value: Value| {
        if !is_masked(cx, value, MAX_DEPTH) {
            return Ok(value);
        }
        let lowest = tfl::Maximum { lhs: value, rhs: cx.scalar(value, f32::MIN.into())? };
        Ok(cx.build(lowest, cx.ty(value)))
    };
    // Clamping the mask itself costs nothing if that is a constant, and else once for all layers.
    let input = match cx.def::<Op>(op.input) {
        Ok(masking) if cx.has_one_user(op.input) && masking.operands.len() > 1 => {
            let operands = masking.operands.iter().map(|&operand| clamp(operand));
            cx.build(masking.with_operands(operands.collect::<Attempt<Vec<_>>>()?), cx.ty(op.input))
        }
        _ => clamp(op.input)?,
    };
    replace(cx.build(tfl::Softmax { input, ..op.view }, cx.ty(op.result)))
}

/// Whether a constant −∞ reaches `value` through sums, selections and moves.
fn is_masked(cx: &Cx<'_>, value: Value, depth: usize) -> bool {
    if cx.is_plain_constant(value) {
        return cx.is_float(value) && !cx.holds(value, Property::AboveMinusInfinity);
    }
    let Some(op) = cx.def::<Op>(value).ok().filter(|_| depth > 0) else { return false };
    let sources = match op.view::<tfl::Add>() {
        Some(sum) => Some(vec![sum.lhs, sum.rhs]),
        None if op.kind == tfl::Tile::KIND => Some(vec![op.operands[0]]),
        None => picked_operands(&op),
    };
    sources.into_iter().flatten().any(|source| is_masked(cx, source, depth - 1))
}
