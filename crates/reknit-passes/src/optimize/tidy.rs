//! The spelling of constants, and reshapes that the op beside them can absorb.

use reknit_ir::{OpId, Traits};
use reknit_rewrite::{Eagerness, Replacement};

use crate::{
    cleanup::canonical,
    prelude::*,
    shared::ops::{is_per_tensor, rebuild},
};

pub(crate) const RULES: &[Rule] = rules![remove_repeated_operand, fold_constant_broadcast];
pub(super) const CONSTANTS: &[Rule] = rules![respell_constant];
pub(super) const SHAPES: &[Rule] = rules![reveal_constant_shape];
pub(crate) const RESHAPES: &[Rule] = rules![fold_reshape_into_reduction, drop_leading_reshape];

/// A `broadcast_to` of a constant that no op could absorb → a constant.
fn fold_constant_broadcast(cx: &Cx<'_>, op: Match<tfl::BroadcastTo>) -> Rewrite {
    replace(cx.fold(&cx.body()[op.id], &cx.ty(op.result), Eagerness::Insistent)?)
}

/// `tfl.pseudo_const` → `arith.constant`, so that equal constants merge.
fn respell_constant(cx: &Cx<'_>, op: Match<tfl::Const>) -> Rewrite {
    guard!(cx.options().flag(&super::CANONICALIZE));
    canonical::respell_constant(cx, op)
}

/// `op(c)` → the same, with a type that tells the constant's shape. Keras leaves some untold.
fn reveal_constant_shape(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let is_vague = |&it: &Value| cx.ty(it).static_shape().is_none() && cx.is_plain_constant(it);
    let at = op.operands.iter().position(is_vague).ok_or(NoMatch)?;
    guard!(op.kind.builtin.is_some() && op.regions.is_empty());
    let new = op.with_operand(at, cx.build_constant(cx.constant(op.operands[at])?));
    Ok(Replacement(cx.build_all(new, op.results.iter().map(|&it| cx.ty(it)))))
}

/// `reshape(reduce(x))` → `reduce(x)`, keeping or dropping its axes. The reshape may have sunk past
/// a few ops such as `sqrt(…)` or `… / n`.
fn fold_reshape_into_reduction(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    const MAX_OPS_BETWEEN: usize = 8;
    replace(reduced_into(cx, reshape.input, &cx.shape(reshape.result)?, MAX_OPS_BETWEEN)?)
}

/// `value` in another shape, which the reduction that it comes from can give by itself.
fn reduced_into(cx: &Cx<'_>, value: Value, shape: &[usize], reach: usize) -> Attempt<Value> {
    if let Ok(op) = cx.def::<Elementwise>(value) {
        guard!(reach > 0 && cx.has_one_user(value) && is_per_tensor(cx, &op));
        guard!(shape.len() <= op.kind.kernel.max_rank);
        let is_scalar = |operand: Value| cx.rank(operand).is_ok_and(|rank| rank == 0);
        let mut tensors = (0..op.operands.len()).filter(|&at| !is_scalar(op.operands[at]));
        let (Some(at), None) = (tensors.next(), tensors.next()) else { return Err(NoMatch) };
        let mut operands = op.operands.clone();
        operands[at] = reduced_into(cx, operands[at], shape, reach - 1)?;
        return Ok(rebuild(cx, &op, operands, shape));
    }
    let op = cx.def::<Reduction>(value)?;
    let other =
        shape::reduced(&cx.shape(op.input())?, &cx.axes(op.axes(), op.input())?, !op.keeps_dims());
    guard!(*other == *shape);
    require!(cx.has_one_user(op.result), "the reduction is also used elsewhere");
    Ok(cx.build(op.with_attr("keep_dims", !op.keeps_dims()), cx.ty(value).with_shape(shape)))
}

/// `op(reshape(x), y)` → `op(x, y)`, if the reshape only adds axes that broadcasting adds too.
fn drop_leading_reshape(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    guard!(op.operands.iter().any(|&it| cx.def::<tfl::Reshape>(it).is_ok()));
    let shape = cx.shape(op.result)?;
    guard!(shape.len() <= op.kind.kernel.max_rank);
    // XNNPACK would make a table of the op, and lose the axes that only the number has.
    let is_number = |&it: &Value| cx.constant(it).is_ok_and(|it| it.count() == 1);
    guard!(cx.ty(op.result).quantization().is_none() || !op.operands.iter().any(is_number));
    let without = |at: usize| {
        let reshape = cx.def::<tfl::Reshape>(op.operands[at])?;
        let wide = cx.shape(reshape.result)?;
        guard!(shape::with_rank(&cx.shape(reshape.input)?, wide.len()) == wide);
        let broadcasts = |&user: &OpId| cx.body()[user].kind.is(Traits::BROADCASTS);
        guard!(cx.users(reshape.result).iter().all(broadcasts));
        let new = op.with_operand(at, reshape.input);
        guard!(cx.broadcast_shape(&new.operands)? == shape);
        Ok(new)
    };
    let new = (0..op.operands.len()).find_map(|at| without(at).ok()).ok_or(NoMatch)?;
    replace(cx.build(new, cx.ty(op.result)))
}

/// `x ∧ x`, `x ∨ x`, `max(x, x)` and `min(x, x)` → `x`.
fn remove_repeated_operand(_: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    use BinaryFn::{And, Max, Min, Or};
    guard!(op.lhs == op.rhs && [And, Or, Max, Min].contains(&op.function));
    replace(op.lhs)
}
