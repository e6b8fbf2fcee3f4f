//! Ops whose kernels go wrong on a few values, such as a zero divisor. Each is guarded unless
//! [`bounds`](super::bounds) shows that those values never reach it.
//!
//! An operand is made harmless by `maximum` and `minimum`, whose effect `bounds` sees through any
//! reshapes that other rules put between. So no op is guarded twice, even in a second build.

use std::ops::RangeInclusive;

use reknit_ir::Computes;
use reknit_runtimes::Hazard;

use super::quantized::clamped_to_range;
use crate::{
    prelude::*,
    shared::{
        bounds::{
            Bounds, bounds, known_numbers, may_be_zero_radicand, may_lie_in, picked_operands,
        },
        expr::Expr,
        ops::has_hazard,
    },
};

pub(super) const RULES: &[Rule] = rules![
    floor_float_quotient,
    guard_integer_division,
    guard_integer_power,
    divide_by_root,
    clamp_masked_logits,
];
pub(super) const STEPS: &[Rule] = rules![clamp_masked_steps];

/// Frameworks put a cast, a product and a sum between a mask and its use, and few more ops.
const MASK_DEPTH: usize = 5;
const ZERO: Bounds = Bounds::exactly(0.0);
const NEGATIVE_INTEGERS: Bounds = Bounds::new(f64::NEG_INFINITY, -1.0);

reknit_ir::families! {
    /// A builtin op that divides its first operand by its second.
    Division = |kind| [tfl::Div::KIND, tfl::FloorDiv::KIND, tfl::FloorMod::KIND].contains(&kind);
}

/// `floor_div(a, b)` of floats → `floor(a / b)`, if `b` may be zero.
fn floor_float_quotient(cx: &Cx<'_>, op: Match<tfl::FloorDiv>) -> Rewrite {
    guard!(cx.is_float(op.result) && has_hazard(cx, &cx.body()[op.id], Hazard::ZeroDivisor));
    guard!(may_lie_in(cx, op.rhs, ZERO));
    let fused_activation_function = Activation::None;
    let quotient = tfl::Div { lhs: op.lhs, rhs: op.rhs, fused_activation_function };
    replace(cx.unary(UnaryFn::Floor, cx.build(quotient, cx.ty(op.result)))?)
}

/// A division of integers whose divisor may be 0 or −1 → one by 1 in those places, and a selection.
///
/// As in XLA, `a / 0` is −1 and leaves the remainder `a`, and the least integer over −1 is itself.
fn guard_integer_division(cx: &Cx<'_>, op: Match<Division>) -> Rewrite {
    let dtype = cx.dtype(op.result)?;
    guard!(!dtype.is_float());
    let [a, b] = [0, 1].map(|at| Expr::new(cx, op.operands[at]));
    let meets_zero = has_hazard(cx, &op, Hazard::ZeroDivisor) && may_lie_in(cx, b.value, ZERO);
    let overflows = has_hazard(cx, &op, Hazard::QuotientOverflow)
        && may_lie_in(cx, b.value, Bounds::exactly(-1.0))
        && may_lie_in(cx, a.value, Bounds::exactly(dtype.range().0));
    guard!(meets_zero || overflows);

    let may_be_negative = may_lie_in(cx, b.value, NEGATIVE_INTEGERS);
    let divisor = if may_be_negative { b.lt(-1).select(b.min(-2), b.max(1)) } else { b.max(1) };
    let mut division = op.with_operand(1, divisor.value);
    if op.activation() != Activation::None {
        division = division.with_attr(Activation::ATTR, Activation::None);
    }
    let mut result = a.with(cx.build(division, cx.ty(op.result)));
    let is_remainder = op.kind == tfl::FloorMod::KIND;
    if may_be_negative && !is_remainder {
        result = b.eq(-1).select(-result, result);
    }
    if meets_zero {
        result = b.eq(0).select(if is_remainder { a } else { a.with(-1) }, result);
    }
    if op.activation() != Activation::None {
        let (low, high) =
            op.activation().function().and_then(UnaryFn::clamp_range).ok_or(NoMatch)?;
        result = result.max(low).min(high.min(dtype.range().1));
    }
    replace(result.value)
}

/// A power of integers whose exponent may be negative → one by its parity there, and a selection.
fn guard_integer_power(cx: &Cx<'_>, op: Match<tfl::Pow>) -> Rewrite {
    guard!(has_hazard(cx, &cx.body()[op.id], Hazard::NegativeExponent));
    guard!(may_lie_in(cx, op.rhs, NEGATIVE_INTEGERS));
    let (base, exponent) = (Expr::new(cx, op.lhs), Expr::new(cx, op.rhs));
    let power = base.pow(exponent.max(exponent.floor_mod(2)).max(0));
    // Only the reciprocals of 1 and −1 are whole.
    replace((exponent.lt(0) & base.abs().ne(1)).select(base.with(0), power).value)
}

/// `rsqrt(x)` → `1 / sqrt(x)`, if `x` may be zero.
fn divide_by_root(cx: &Cx<'_>, op: Match<tfl::Rsqrt>) -> Rewrite {
    guard!(has_hazard(cx, &cx.body()[op.id], Hazard::ZeroRadicand));
    guard!(may_be_zero_radicand(cx, op.x));
    replace((1.0 / Expr::new(cx, op.x).sqrt()).value)
}

/// `logistic(x)` → `logistic(clamp(x))`, if a mask such as −10³⁰ reaches `x`.
fn clamp_masked_logits(cx: &Cx<'_>, op: Match<tfl::Logistic>) -> Rewrite {
    /// From here on, the function rounds to 0 and to 1.
    const LIMIT: f64 = 128.0;
    const HUGE: RangeInclusive<f64> = 1e20..=f32::MAX as f64;
    guard!(has_hazard(cx, &cx.body()[op.id], Hazard::HugeOperand));
    guard!(follows_mask(cx, op.x, &HUGE, MASK_DEPTH));
    let Bounds { low, high } = bounds(cx, op.x);
    guard!(low < -LIMIT || LIMIT < high);
    let clamped = Expr::new(cx, op.x).max(-LIMIT).min(LIMIT);
    replace(cx.unary(UnaryFn::Logistic, clamped.value)?)
}

/// `quantize(x)` → `quantize(clamp(x))`, if a mask such as −10⁹ reaches `x`.
fn clamp_masked_steps(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    guard!(has_hazard(cx, &cx.body()[op.id], Hazard::WrappingSteps));
    let qtype = cx.ty(op.result);
    let (scale, _) = qtype.quantization().and_then(|it| it.per_tensor()).ok_or(NoMatch)?;
    let limit = scale * f64::from(1 << 28);
    guard!(follows_mask(cx, op.input, &(limit..=f64::INFINITY), MASK_DEPTH));
    let Bounds { low, high } = bounds(cx, op.input);
    guard!(low < -limit || limit < high);
    let input = clamped_to_range(cx, op.input, &qtype)?;
    replace(cx.quantize(input, qtype))
}

/// Whether a constant of such a magnitude is among the floats that `value` is computed from.
fn follows_mask(cx: &Cx<'_>, value: Value, magnitudes: &RangeInclusive<f64>, depth: usize) -> bool {
    if let Some(numbers) = known_numbers(cx, value) {
        return numbers.iter().any(|number| magnitudes.contains(&number.abs()));
    }
    let Some(op) = cx.def::<Op>(value).ok().filter(|_| depth > 0) else { return false };
    let is_passed_on = match op.kind.computes {
        Some(Computes::Binary(function)) => function != BinaryFn::Div,
        Some(Computes::Reduce(_) | Computes::Unary(UnaryFn::Neg | UnaryFn::Abs)) => true,
        _ => {
            [tfl::Cast::KIND, tfl::PadV2::KIND].contains(&op.kind) || picked_operands(&op).is_some()
        }
    };
    let follows =
        |&operand: &Value| cx.is_float(operand) && follows_mask(cx, operand, magnitudes, depth - 1);
    is_passed_on && op.operands.iter().any(follows)
}
