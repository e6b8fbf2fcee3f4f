//! Functions that LiteRT has as one op, and that frameworks spell out.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::algebra::{Cubic, Product, is_close};
use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![recognize_logistic, recognize_softmax, recognize_hard_swish, recognize_gelu];

/// Matches `1 + y`, and gives `y`.
fn one_plus(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let (y, c) = cx.with_splat(&cx.binary_of(value, BinaryFn::Add)?.view)?;
    guard!(c == 1.0);
    Ok(y)
}

/// `a / (1 + exp(−x))` → `a · logistic(x)`.
fn recognize_logistic(cx: &Cx<'_>, div: Match<tfl::Div>) -> Rewrite {
    guard!(div.fused_activation_function == Activation::None && cx.is_float(div.result));
    let x = cx.unary_of(cx.unary_of(one_plus(cx, div.rhs)?, UnaryFn::Exp)?, UnaryFn::Neg)?;
    guard!(cx.ty(x) == cx.ty(div.rhs));
    replace(cx.binary(BinaryFn::Mul, div.lhs, cx.unary(UnaryFn::Logistic, x)?)?)
}

/// Matches a reduction of `input` along one axis, which it keeps, and gives the axis.
fn reduced_axis(
    cx: &Cx<'_>,
    value: Value,
    kind: reknit_ir::OpKind,
    input: Value,
) -> Attempt<usize> {
    // Broadcasting brings back the leading axes that a reshape drops.
    let aligned = shape::with_rank(&cx.shape(value)?, cx.rank(input)?);
    let kept = cx.def::<tfl::Reshape>(value).map_or(value, |reshape| reshape.input);
    guard!(cx.shape(kept)? == aligned && cx.rank(value)? <= cx.rank(input)?);
    let op = cx.def::<Reduction>(kept)?;
    guard!(op.kind == kind && op.input() == input && op.keeps_dims());
    let &[axis] = &cx.axes(op.axes(), input)?[..] else {
        return Err(blocked!("it runs along more than one axis"));
    };
    Ok(axis)
}

/// `e / sum(e)`, where `e` is `exp(x − max(x))` or `exp(x)` → `softmax(x)`.
fn recognize_softmax(cx: &Cx<'_>, div: Match<tfl::Div>) -> Rewrite {
    guard!(div.fused_activation_function == Activation::None && cx.is_float(div.result));
    let exponent = cx.unary_of(div.lhs, UnaryFn::Exp)?;
    let axis = reduced_axis(cx, div.rhs, tfl::Sum::KIND, div.lhs)?;
    // Subtracting anything that is the same all along the axis changes nothing.
    let is_shifted = |sub: &Match<Binary>| {
        reduced_axis(cx, sub.rhs, tfl::ReduceMax::KIND, sub.lhs).is_ok_and(|it| it == axis)
    };
    let x = cx
        .binary_of(exponent, BinaryFn::Sub)
        .ok()
        .filter(is_shifted)
        .map_or(exponent, |sub| sub.lhs);
    let axis_last = concat(&[&shape::other_axes(cx.rank(x)?, &[axis]), &[axis]]);
    let input = cx.transpose(x, &axis_last)?;
    replace(cx.transpose(
        cx.build(tfl::Softmax { input, beta: 1.0 }, cx.ty(input)),
        &shape::invert(&axis_last),
    )?)
}

/// Replaces `c · x · gate` by a multiple of `function(x)`, where `recognize` tells, from `gate`
/// and `x`, which function that is and the coefficient `c` that it has by itself.
fn gated(
    cx: &Cx<'_>,
    op: &Match<Binary>,
    recognize: impl Fn(Value, Value) -> Attempt<(UnaryFn, f64)>,
) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Mul | BinaryFn::Div) && cx.is_float(op.result));
    let Product { coefficient, factors } = Product::of(cx, op.result);
    let &[a, b] = &factors[..] else { return Err(NoMatch) };
    let (x, (function, own)) = match recognize(a, b) {
        Err(NoMatch) => (a, recognize(b, a)?),
        found => (b, found?),
    };
    guard!(cx.ty(x) == cx.ty(op.result));
    let result = cx.unary(function, x)?;
    replace(if is_close(coefficient, own) {
        result
    } else {
        cx.binary(BinaryFn::Mul, result, cx.scalar(x, coefficient / own)?)?
    })
}

/// `x · relu6(x + 3) / 6` → `hard_swish(x)`.
fn recognize_hard_swish(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    gated(cx, &op, |gate, x| {
        let clamp = cx.def::<Unary>(gate)?;
        let (0.0, top @ (1.0 | 6.0)) = clamp.function.clamp_range().ok_or(NoMatch)? else {
            return Err(NoMatch);
        };
        let ramp = Cubic::of(cx, clamp.input, x)?;
        require!(
            ramp.is_close_to([top / 2.0, top / 6.0, 0.0, 0.0]),
            "the ramp does not run from −3 to 3"
        );
        Ok((UnaryFn::HardSwish, 1.0 / top))
    })
}

/// `x · (1 + erf(x / √2)) / 2`, with `erfc` or in its approximation by `tanh` → `gelu(x)`.
fn recognize_gelu(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    gated(cx, &op, |gate, x| {
        let (shifted, slope) = (one_plus(cx, gate), FRAC_2_PI.sqrt());
        let curve = cx.def::<Unary>(*shifted.as_ref().unwrap_or(&gate))?;
        let (function, argument) = match (shifted.is_ok(), curve.function) {
            (true, UnaryFn::Erf) => (UnaryFn::Gelu, [0.0, FRAC_1_SQRT_2, 0.0, 0.0]),
            (false, UnaryFn::Erfc) => (UnaryFn::Gelu, [0.0, -FRAC_1_SQRT_2, 0.0, 0.0]),
            (true, UnaryFn::Tanh) => (UnaryFn::GeluTanh, [0.0, slope, 0.0, 0.044715 * slope]),
            _ => return Err(NoMatch),
        };
        require!(
            Cubic::of(cx, curve.input, x)?.is_close_to(argument),
            "its coefficients are not those of GELU"
        );
        Ok((function, 0.5))
    })
}
