//! Ops that give back their operand.

use crate::prelude::*;

pub(crate) const RULES: &[Rule] = rules![remove_neutral_operand, remove_idle_op];

/// `x + 0`, `x · 1`, `max(x, −∞)` and the like → `x`.
fn remove_neutral_operand(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let dtype = cx.dtype(op.result)?;
    guard!(op.activation != Activation::SignBit);
    // An `f64` cannot tell the extremes of these types from their neighbours.
    guard!(
        dtype.is_float()
            || dtype.bits() < 64
            || !matches!(op.function, BinaryFn::Max | BinaryFn::Min)
    );
    let neutral = op.function.identity(dtype).ok_or(NoMatch)?;
    let (x, _) = op.orders().find(|&(_, c)| cx.is_splat_of(c, neutral)).ok_or(NoMatch)?;
    require!(cx.ty(x) == cx.ty(op.result), "the constant also broadcasts the other operand");
    require!(
        dtype.is_float() || op.activation == Activation::None,
        "LiteRT applies an activation to integers only as part of an op"
    );
    replace(op.activation.function().map_or(Ok(x), |function| cx.unary(function, x))?)
}

/// A reshape, cast, slice, pad or broadcast to the type that its operand has → the operand.
fn remove_idle_op(cx: &Cx<'_>, op: Match<Retyping>) -> Rewrite {
    let (input, ty) = (op.operands[0], cx.ty(op.result));
    guard!(cx.ty(input) == ty && ty.static_shape().is_some());
    replace(input)
}
