//! Comparisons with infinity. LiteRT's arithmetic kernels give the largest float in its place, so a
//! test such as `1 / x == ∞` would miss there, and hit under XNNPACK.

use reknit_ir::{Computes, Traits};
use reknit_runtimes::Hazard;
use reknit_tensor::Comparison;

use crate::{
    prelude::*,
    shared::{
        bounds::{Bounds, bounds, may_lie_in, picked_operands},
        expr::Expr,
        ops::has_hazard,
    },
};

pub(super) const RULES: &[Rule] = rules![compare_with_largest_float];

const LARGEST: f64 = f32::MAX as f64;
/// How many ops are followed back from a comparison. Each may double the work.
const MAX_DEPTH: usize = 8;

reknit_ir::families! {
    /// A builtin comparison.
    Test = |kind| kind.builtin.is_some() && matches!(kind.computes, Some(Computes::Compare(_)));
}

/// `x == ∞` → `x ≥ the largest float`, and likewise other comparisons, after a kernel that saturates.
fn compare_with_largest_float(cx: &Cx<'_>, op: Match<Test>) -> Rewrite {
    let Some(Computes::Compare(comparison)) = op.kind.computes else { return Err(NoMatch) };
    guard!(cx.dtype(op.operands[0])? == DType::F32);
    let infinity_of = |value| {
        let Bounds { low, high } = bounds(cx, value);
        (low == high && low.is_infinite()).then_some(low)
    };
    let (x, limit, infinity, is_turned) = match [0, 1].map(|at| infinity_of(op.operands[at])) {
        [None, Some(infinity)] => (op.operands[0], op.operands[1], infinity, false),
        [Some(infinity), None] => (op.operands[1], op.operands[0], infinity, true),
        _ => return Err(NoMatch),
    };
    // Whether `<`, as it is written, holds for the finite values of `x`.
    let is_less_inward = (infinity > 0.0) != is_turned;
    let tests_for_infinity = match comparison {
        Comparison::Eq | Comparison::Ne => true,
        Comparison::Lt | Comparison::Ge => is_less_inward,
        Comparison::Gt | Comparison::Le => !is_less_inward,
    };
    guard!(tests_for_infinity && may_be_saturated(cx, x, MAX_DEPTH));
    let largest = LARGEST.copysign(infinity);
    require!(
        !has_largest_on_purpose(cx, x, largest, MAX_DEPTH),
        "the model itself puts the largest float there, and means a finite number by it"
    );

    let x = Expr::new(cx, with_infinities_restored(cx, x, MAX_DEPTH));
    let limit = x.with(limit).min(LARGEST).max(-LARGEST);
    let (outward, inward) = if infinity > 0.0 {
        (Comparison::Ge, Comparison::Lt)
    } else {
        (Comparison::Le, Comparison::Gt)
    };
    let test = match comparison {
        // A NaN is unequal to everything, and less than nothing.
        Comparison::Ne => !x.compare(outward, limit),
        Comparison::Lt | Comparison::Gt => x.compare(inward, limit),
        Comparison::Eq | Comparison::Le | Comparison::Ge => x.compare(outward, limit),
    };
    replace(test.value)
}

fn float_operands<'a>(cx: &'a Cx<'_>, op: &'a Op) -> impl Iterator<Item = Value> + 'a {
    op.operands.iter().copied().filter(|&it| cx.is_float(it))
}

/// Whether a kernel on the way to `value` may have put the largest float in the place of infinity.
fn may_be_saturated(cx: &Cx<'_>, value: Value, depth: usize) -> bool {
    // In a narrower type, the largest `f32` rounds to infinity again.
    let is_narrow = cx.dtype(value).is_ok_and(|it| it.bits() < 32);
    if is_narrow || cx.is_input(value) || cx.constant(value).is_ok() {
        return false;
    }
    let Some(op) = cx.def::<Op>(value).ok().filter(|op| depth > 0 && op.regions.is_empty()) else {
        return true;
    };
    // A later pass may spell a power as products and a quotient.
    op.kind == tfl::Pow::KIND
        || has_hazard(cx, &op, Hazard::Saturation)
        || float_operands(cx, &op).any(|it| may_be_saturated(cx, it, depth - 1))
}

/// Whether the constant `largest` reaches `value`: as a mask that is added to scores, as the bound of
/// a clamp, or as the choice of a selection.
fn has_largest_on_purpose(cx: &Cx<'_>, value: Value, largest: f64, depth: usize) -> bool {
    let Bounds { low, high } = bounds(cx, value);
    if low == largest || high == largest {
        return true;
    }
    let Some(op) = cx.def::<Op>(value).ok().filter(|_| depth > 0) else { return false };
    let reaches = |value, largest| has_largest_on_purpose(cx, value, largest, depth - 1);
    if op.kind == tfl::Abs::KIND {
        return reaches(op.operands[0], largest) || reaches(op.operands[0], -largest);
    }
    if op.kind == tfl::Neg::KIND {
        return reaches(op.operands[0], -largest);
    }
    let keeps_extremes = [tfl::Add::KIND, tfl::ReduceMax::KIND, tfl::ReduceMin::KIND];
    (keeps_extremes.contains(&op.kind) || picked_operands(&op).is_some())
        && float_operands(cx, &op).any(|it| reaches(it, largest))
}

/// The same value, computed so that no op scales a saturated infinity down, as in `1 / x · ½`.
///
/// Only the infinities that elementwise ops make at their poles are followed. To follow those of
/// every input and layer would double the ops of an attention whose mask is tested.
fn with_infinities_restored(cx: &Cx<'_>, value: Value, depth: usize) -> Value {
    let Some(op) = pointwise_def(cx, value).filter(|_| depth > 0) else { return value };
    let only_passes_on = picked_operands(&op).is_some()
        || [tfl::Abs::KIND, tfl::Neg::KIND, tfl::Maximum::KIND, tfl::Minimum::KIND]
            .contains(&op.kind);
    let restore = |&operand: &Value| {
        let is_affected = cx.is_float(operand)
            && may_be_saturated(cx, operand, depth - 1)
            && follows_pole(cx, operand, depth - 1);
        if !is_affected {
            return operand;
        }
        let x = Expr::new(cx, with_infinities_restored(cx, operand, depth - 1));
        if only_passes_on {
            return x.value;
        }
        let below = x.le(-LARGEST).select(x.with(f64::NEG_INFINITY), x);
        x.ge(LARGEST).select(x.with(f64::INFINITY), below).value
    };
    let restored = op.with_operands(op.operands.iter().map(restore));
    if restored.operands == op.operands { value } else { cx.build(restored, cx.ty(value)) }
}

fn pointwise_def(cx: &Cx<'_>, value: Value) -> Option<Match<Op>> {
    let op = cx.def::<Op>(value).ok()?;
    let is_pointwise = op.kind.is(Traits::ELEMENTWISE) || picked_operands(&op).is_some();
    (is_pointwise && op.kind.builtin.is_some() && cx.is_float(value)).then_some(op)
}

/// Whether `value` may be infinite by an elementwise op on moderate numbers, or by a constant.
fn follows_pole(cx: &Cx<'_>, value: Value, depth: usize) -> bool {
    const ZERO: Bounds = Bounds::exactly(0.0);
    if cx.constant(value).is_ok_and(|it| it.literal().is_some()) {
        return !cx.holds(value, Property::Finite);
    }
    let Some(op) = pointwise_def(cx, value).filter(|_| depth > 0) else { return false };
    let has_pole = match op.kind {
        kind if kind == tfl::Div::KIND => may_lie_in(cx, op.operands[1], ZERO),
        kind if kind == tfl::Log::KIND => may_lie_in(cx, op.operands[0], ZERO),
        kind => [tfl::Exp::KIND, tfl::Pow::KIND, tfl::Rsqrt::KIND].contains(&kind),
    };
    has_pole || float_operands(cx, &op).any(|it| follows_pole(cx, it, depth - 1))
}
