//! Functions that LiteRT has as one op, and that frameworks spell out.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::{
    algebra::{Cubic, MAX_DEPTH, Product, is_close},
    erfc,
};
use crate::prelude::*;

pub const RULES: &[Rule] = rules![recognize_logistic, recognize_hard_swish, recognize_gelu];
pub(super) const SHARED: &[Rule] = rules![recognize_shared_gelu];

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
    let (lhs, rhs) = (div.lhs, cx.unary(UnaryFn::Logistic, x)?);
    let fused_activation_function = Activation::None;
    replace(cx.build(tfl::Mul { lhs, rhs, fused_activation_function }, cx.ty(div.result)))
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
        let fused = cx.def::<Binary>(gate);
        let clamp = match &fused {
            Ok(op) => op.activation.function().ok_or(NoMatch)?,
            Err(_) => cx.def::<Unary>(gate)?.function,
        };
        let (0.0, top @ (1.0 | 6.0)) = clamp.clamp_range().ok_or(NoMatch)? else {
            return Err(NoMatch);
        };
        let ramp = match fused {
            Ok(op) => Cubic::before_activation(cx, &op, x)?,
            Err(_) => Cubic::of(cx, cx.def::<Unary>(gate)?.input, x)?,
        };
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
        let function = gelu_of_gate(cx, gate, x)?;
        require!(is_private(cx, gate, x), "a part of the formula is also used elsewhere");
        Ok((function, 0.5))
    })
}

/// The formula of GELU → `gelu(x)`, where a part of it stays for its other users.
fn recognize_shared_gelu(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    gated(cx, &op, |gate, x| Ok((gelu_of_gate(cx, gate, x).or(Err(NoMatch))?, 0.5)))
}

/// The GELU that is `x · gate / 2`.
fn gelu_of_gate(cx: &Cx<'_>, gate: Value, x: Value) -> Attempt<UnaryFn> {
    let (shifted, slope) = (one_plus(cx, gate), FRAC_2_PI.sqrt());
    let curve = curve(cx, *shifted.as_ref().unwrap_or(&gate))?;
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
    Ok(function)
}

/// The function of one tensor that gives `value`. LiteRT has no error function, so converters
/// leave TensorFlow's op in the graph, or a polynomial in its place.
fn curve(cx: &Cx<'_>, value: Value) -> Attempt<Unary> {
    let op = cx.def::<Op>(value)?;
    match op.operands[..] {
        [_, _, _] => Ok(Unary { function: UnaryFn::Erfc, input: erfc::argument(cx, value)? }),
        _ => op.view.view().ok_or(NoMatch),
    }
}

/// Whether all the arithmetic between `x` and `value` serves only `value`.
fn is_private(cx: &Cx<'_>, value: Value, x: Value) -> bool {
    fn within(cx: &Cx<'_>, value: Value, x: Value, reach: usize) -> bool {
        let Some(op) = cx.def::<Op>(value).ok().filter(|_| value != x && reach > 0) else {
            return true;
        };
        op.operands.is_empty()
            || cx.has_one_user(value) && op.operands.iter().all(|&it| within(cx, it, x, reach - 1))
    }
    within(cx, value, x, MAX_DEPTH)
}
