//! Other forms for the ops that no integer kernel computes well. They come before calibration, which then
//! measures their steps.

use reknit_ir::{Body, Traits, Values};
use reknit_passes::{
    prelude::*,
    shared::{
        bounds::{is_never_negative, picked_operands},
        expr::Expr,
    },
};

pub(super) const RULES: &[Rule] =
    rules![divide_by_roots, negate_by_product, expand_squared_difference, soften_mask];

/// What a mask adds to a score that is to get no share. A scale that reached further would be too coarse
/// for the kernel of the sum.
pub(crate) const MASK: f32 = -512.0;
/// Models mask with this, or with less. A greater number is part of a score.
const MEANS_NEVER: f64 = -1e4;
/// How many ops are followed back from a softmax. Each may double the work.
const MAX_DEPTH: usize = 8;

fn floats<'a>(cx: &'a Cx<'a>, value: Value) -> Attempt<Expr<'a>> {
    guard!(cx.dtype(value)? == DType::F32);
    Ok(Expr::new(cx, value))
}

/// `x / y` → `x · r · r`, where `r = rsqrt(|y|)`, and with the sign of `y` unless that is known.
fn divide_by_roots(cx: &Cx<'_>, op: Match<tfl::Div>) -> Rewrite {
    let (x, y) = (floats(cx, op.lhs)?, floats(cx, op.rhs)?);
    let quotient = if cx.is_plain_constant(op.rhs) {
        require!(cx.holds(op.rhs, Property::NonZero), "the divisor holds a zero");
        x * (y.with(1.0) / y)
    } else if let Ok(square) = cx.unary_of(op.rhs, UnaryFn::Sqrt) {
        x * y.with(square).map(UnaryFn::Rsqrt)
    } else if is_never_negative(cx, op.rhs) {
        let root = y.map(UnaryFn::Rsqrt);
        x * root * root
    } else {
        let root = y.map(UnaryFn::Abs).map(UnaryFn::Rsqrt);
        x * (y * root * root) * root * root
    };
    replace(op.fused_activation_function.function().map_or(quotient, |it| quotient.map(it)).value)
}

/// `−x` → `x · −1`.
fn negate_by_product(cx: &Cx<'_>, op: Match<tfl::Neg>) -> Rewrite {
    let lhs = floats(cx, op.x)?.value;
    let product =
        tfl::Mul { lhs, rhs: cx.scalar(lhs, -1.0)?, fused_activation_function: Activation::None };
    replace(cx.build(product, cx.ty(op.result)))
}

/// `squared_difference(a, b)` → `square(a − b)`, which has kernels for 16 bits.
fn expand_squared_difference(cx: &Cx<'_>, op: Match<tfl::SquaredDifference>) -> Rewrite {
    replace((floats(cx, op.lhs)? - floats(cx, op.rhs)?).map(UnaryFn::Square).value)
}

/// `softmax(x + mask)`, or one after a selection → the same with a mask of −512 where it was lower.
fn soften_mask(cx: &Cx<'_>, op: Match<tfl::Softmax>) -> Rewrite {
    let masked = floats(cx, op.input)?;
    let is_vast = |value: Value| cx.splat(value).is_ok_and(|it| it <= MEANS_NEVER);
    let input = match cx.def::<tfl::SelectV2>(op.input) {
        Ok(select) if is_vast(select.x) != is_vast(select.y) => {
            let (keep, drop) = (masked.with(0.0), masked.with(f64::from(MASK)));
            let (scores, [x, y]) =
                if is_vast(select.y) { (select.x, [keep, drop]) } else { (select.y, [drop, keep]) };
            (masked.with(scores) + masked.with(select.condition).select(x, y)).value
        }
        _ => softened(cx, op.input, MAX_DEPTH)?,
    };
    guard!(cx.ty(input) == cx.ty(op.input));
    replace(cx.build(tfl::Softmax { input, ..op.view }, cx.ty(op.result)))
}

/// `value` without the vast negative constants that reach it; no match if there are none.
fn softened(cx: &Cx<'_>, value: Value, depth: usize) -> Attempt<Value> {
    guard!(depth > 0 && cx.dtype(value)? == DType::F32);
    if cx.is_plain_constant(value) {
        let (mask, is_kept) = (cx.tensor(value)?, |it: f64| it >= MASK.into());
        guard!(!mask.all(is_kept) && mask.all(|it| is_kept(it) || it <= MEANS_NEVER));
        return cx.binary(BinaryFn::Max, value, cx.scalar(value, MASK.into())?);
    }
    if let Ok(product) = cx.binary_of(value, BinaryFn::Mul) {
        let (truths, factor) = cx.with_splat(&product)?;
        // A positive factor is for `ones − 1`. On an input itself, it is a temperature.
        let is_mask =
            factor <= MEANS_NEVER || -factor <= MEANS_NEVER && cx.def::<Op>(truths).is_ok();
        guard!(is_mask && is_given(cx, truths, depth));
        let rhs = cx.scalar(value, f64::from(MASK).copysign(factor))?;
        return Ok(cx.build(Binary { lhs: truths, rhs, ..product.view }, cx.ty(value)));
    }
    let op = cx.def::<Op>(value)?;
    let is_sum = op.kind == tfl::Add::KIND && op.activation() == Activation::None;
    let sources =
        if is_sum { op.operands.to_vec() } else { picked_operands(&op).ok_or(NoMatch)? };
    let soften = |&operand: &Value| {
        let new = Some(operand)
            .filter(|it| sources.contains(it))
            .and_then(|it| softened(cx, it, depth - 1).ok());
        new.unwrap_or(operand)
    };
    let operands: Values = op.operands.iter().map(soften).collect();
    guard!(operands != op.operands);
    Ok(cx.build(op.with_operands(operands), cx.ty(value)))
}

/// Whether `value` is an input or a cast, perhaps moved or taken from one, as the zeros and ones of a mask are.
fn is_given(cx: &Cx<'_>, value: Value, depth: usize) -> bool {
    let Ok(op) = cx.def::<Op>(value) else {
        return cx.body().arguments(Body::ENTRY).contains(&value);
    };
    let is_step = op.kind.is(Traits::MOVES) || [tfl::Add::KIND, tfl::Sub::KIND].contains(&op.kind);
    let is_source =
        |&operand: &Value| cx.constant(operand).is_ok() || is_given(cx, operand, depth - 1);
    op.kind == tfl::Cast::KIND || depth > 0 && is_step && op.operands.iter().all(is_source)
}
