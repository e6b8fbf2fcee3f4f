//! Selections and comparisons whose outcome is known.

use reknit_tensor::Tensor;

use super::views::{Comparing, Selection};
use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![select_by_constant, select_of_truth_values, select_by_negation, compare_truth_value];

/// `select(true, a, b)` → `a`, and `select(false, a, b)` → `b`.
fn select_by_constant(cx: &Cx<'_>, op: Match<Selection>) -> Rewrite {
    let taken = if cx.splat(op.condition)? == 0.0 { op.on_false } else { op.on_true };
    require!(cx.ty(taken).shape() == cx.ty(op.result).shape(), "the selection also broadcasts");
    // Only `select_v2` could stretch a size that is not known.
    guard!(cx.body()[op.id].kind == tfl::Select::KIND || cx.shape(taken).is_ok());
    replace(taken)
}

/// `select(c, true, false)` → `c`, and `select(c, false, true)` → `¬c`.
fn select_of_truth_values(cx: &Cx<'_>, op: Match<Selection>) -> Rewrite {
    let (on_true, on_false) = (cx.splat(op.on_true)?, cx.splat(op.on_false)?);
    guard!(cx.dtype(op.result)? == DType::Bool && on_true != on_false);
    require!(cx.shape(op.condition)? == cx.shape(op.result)?, "the selection also broadcasts");
    replace(if on_true == 0.0 { cx.unary(UnaryFn::Not, op.condition)? } else { op.condition })
}

/// `select(¬c, a, b)` → `select(c, b, a)`.
fn select_by_negation(cx: &Cx<'_>, op: Match<Selection>) -> Rewrite {
    let condition = cx.unary_of(op.condition, UnaryFn::Not)?;
    let swapped = cx.body()[op.id].with_operands([condition, op.on_false, op.on_true]);
    replace(cx.build(swapped, cx.ty(op.result)))
}

/// `cast(b) > 0` → `b`, and likewise any comparison of a truth value with a number.
fn compare_truth_value(cx: &Cx<'_>, op: Match<Comparing>) -> Rewrite {
    let (number, comparison, c) = op.with_splat(cx)?;
    let truth = cx.def::<tfl::Cast>(number)?.input;
    let ty = cx.ty(truth);
    guard!(cx.dtype(truth)? == DType::Bool && ty == cx.ty(op.result));
    let is_scalar = |&it: &Value| it == number || cx.shape(it).is_ok_and(|it| it.is_empty());
    guard!(ty.static_shape().is_some() || cx.body()[op.id].operands.iter().all(is_scalar));
    let holds = |x: f64| comparison.holds(x, c);
    let all_false = || match ty.static_shape() {
        Some(shape) => cx.build_constant(Tensor::splat(DType::Bool, shape, 0.0)),
        None => cx.build(tfl::ZerosLike { input: truth }, ty.clone()),
    };
    let unless_negated = if holds(0.0) == holds(1.0) { all_false() } else { truth };
    replace(if holds(0.0) { cx.unary(UnaryFn::Not, unless_negated)? } else { unless_negated })
}
