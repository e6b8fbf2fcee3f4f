//! Short runs of arithmetic that one op can do.

use reknit_ir::OpKind;

use super::{FAST_RANK, activation, algebra::is_close};
use crate::{prelude::*, shared::bounds::may_be_zero_radicand};

pub(super) const COMMUTING: &[Rule] = rules![move_constant_right];
pub(super) const POWERS: &[Rule] = rules![keep_power_positive];
pub(super) const SCALINGS: &[Rule] = rules![recognize_mean, merge_scalings];
pub(super) const SQUARES: &[Rule] = rules![recognize_square, recognize_squared_difference];
pub(super) const SIMPLIFYING: &[Rule] = rules![
    move_constant_right,
    merge_addends,
    remove_computed_zero,
    absorb_operand,
    simplify_power,
    divide_by_multiplying,
];

/// Matches `x · c` or `x / c` on floats, and gives `x`, the factor and the divisor.
fn scaling(cx: &Cx<'_>, op: &Match<Binary>) -> Attempt<(Value, f64, f64)> {
    guard!(matches!(op.function, BinaryFn::Mul | BinaryFn::Div) && cx.is_float(op.result));
    let (x, c) = cx.with_splat(op)?;
    guard!(cx.ty(x) == cx.ty(op.result));
    Ok(if op.function == BinaryFn::Mul { (x, c, 1.0) } else { (x, 1.0, c) })
}

/// `sum(x) / n` → `mean(x)`.
fn recognize_mean(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let (total, factor, divisor) = scaling(cx, &op)?;
    let sum = cx.def::<tfl::Sum>(total)?;
    let axes = cx.axes(sum.axes, sum.input)?;
    let terms = count(&pick(&cx.shape(sum.input)?, &axes));
    guard!(op.activation == Activation::None);
    require!(
        is_close(divisor / factor, terms as f64),
        "the sum has {terms} terms, but is divided by {}",
        divisor / factor
    );
    require!(cx.has_one_user(total), "the sum is also used elsewhere");
    replace(cx.reduce(tfl::Mean::KIND, sum.input, &axes, sum.keep_dims)?)
}

/// `x · a · b` → `x · (a · b)`, with divisions too.
fn merge_scalings(cx: &Cx<'_>, outer: Match<Binary>) -> Rewrite {
    let (scaled, outer_factor, outer_divisor) = scaling(cx, &outer)?;
    let inner = cx.def::<Binary>(scaled)?;
    let (x, factor, divisor) = scaling(cx, &inner)?;
    activation::require_fusable(cx, &cx.body()[inner.id], scaled)?;
    let factor = cx.scalar(x, factor * outer_factor / (divisor * outer_divisor))?;
    require!(
        cx.splat(factor).is_ok_and(|it| (it as f32).is_normal()),
        "the joint factor is out of a float's range"
    );
    let product =
        Binary { kind: tfl::Mul::KIND, function: BinaryFn::Mul, lhs: x, rhs: factor, ..outer.view };
    replace(cx.build(product, cx.ty(outer.result)))
}

/// `x · x` and `x²` → `square(x)`.
fn recognize_square(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(match op.function {
        BinaryFn::Mul => op.lhs == op.rhs,
        BinaryFn::Pow => cx.splat(op.rhs)? == 2.0,
        _ => false,
    });
    guard!(
        cx.is_float(op.lhs)
            && op.activation == Activation::None
            && cx.ty(op.lhs) == cx.ty(op.result)
    );
    replace(cx.unary(UnaryFn::Square, op.lhs)?)
}

/// `square(a − b)` → `squared_difference(a, b)`.
fn recognize_squared_difference(cx: &Cx<'_>, square: Match<tfl::Square>) -> Rewrite {
    let difference = cx.binary_of(square.x, BinaryFn::Sub)?;
    guard!(
        cx.is_float(square.x) && cx.rank(square.x)? <= tfl::SquaredDifference::KIND.kernel.max_rank
    );
    require!(cx.has_one_user(square.x), "the difference is also used elsewhere");
    replace(cx.binary(BinaryFn::SquaredDifference, difference.lhs, difference.rhs)?)
}

/// `c ∘ x` → `x ∘ c`, for a constant `c` and the ops that LiteRT's converter takes to commute.
fn move_constant_right(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let &[lhs, rhs] = &op.operands[..] else { return Err(NoMatch) };
    let commutes = match op.view::<Binary>().map(|it| it.function) {
        Some(function) => function.is_commutative() && function != BinaryFn::SquaredDifference,
        None => [tfl::Equal::KIND, tfl::NotEqual::KIND].contains(&op.kind),
    };
    guard!(commutes && cx.constant(lhs).is_ok() && cx.constant(rhs).is_err());
    replace(cx.build(op.with_operands([rhs, lhs]), cx.ty(op.result)))
}

/// `(x + a) + b` → `x + (a + b)`.
fn merge_addends(cx: &Cx<'_>, outer: Match<Binary>) -> Rewrite {
    /// Adding and taking away a number this large is how programs round.
    const ROUNDING_ADDEND: f64 = 1024.0;
    guard!(outer.function == BinaryFn::Add);
    let (sum, b) = cx.with_constant(&outer)?;
    let (x, a) = cx.with_constant(&cx.binary_of(sum, BinaryFn::Add)?.view)?;
    guard!(cx.rank(outer.result)? <= FAST_RANK);
    cx.require_one_user(sum)?;
    require!(
        !cx.is_float(x) || !cx.splat(a).is_ok_and(|a| a.abs() >= ROUNDING_ADDEND),
        "the first addend is large enough to round `x` on purpose"
    );
    require!(
        count(&cx.broadcast_shape(&[a, b])?) <= count(&cx.shape(a)?).max(count(&cx.shape(b)?)),
        "the sum of the constants would be larger than either"
    );
    let rhs = cx.binary(BinaryFn::Add, a, b)?;
    replace(cx.build(Binary { lhs: x, rhs, ..outer.view }, cx.ty(outer.result)))
}

/// `x ± z` → `x`, and `z − x` → `−x`, where `z` is `zeros_like(y)` or `y − y`.
fn remove_computed_zero(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Add | BinaryFn::Sub));
    let is_zero = |value: Value| {
        cx.def::<tfl::ZerosLike>(value).is_ok()
            || cx.binary_of(value, BinaryFn::Sub).is_ok_and(|sub| sub.lhs == sub.rhs)
    };
    let x = if is_zero(op.rhs) { op.lhs } else { op.rhs };
    guard!(is_zero(op.rhs) || is_zero(op.lhs));
    if let Ok(difference) =
        cx.binary_of(if is_zero(op.rhs) { op.rhs } else { op.lhs }, BinaryFn::Sub)
    {
        require_no_nan(cx, difference.lhs)?;
    }
    guard!(op.activation == Activation::None && cx.dtype(x).is_ok());
    let is_like_x = |it: Value| cx.def::<tfl::ZerosLike>(it).is_ok_and(|zeros| zeros.input == x);
    require!(
        is_like_x(op.lhs) || is_like_x(op.rhs) || cx.shape(x)? == cx.shape(op.result)?,
        "the zeros also broadcast the other operand"
    );
    let is_subtracted = op.function == BinaryFn::Sub && !is_zero(op.rhs);
    guard!(!is_subtracted || tfl::Neg::KIND.kernel.version(&cx.ty(x)).is_some());
    replace(if is_subtracted { cx.unary(UnaryFn::Neg, x)? } else { x })
}

/// Results for NaN inputs are unspecified, but a NaN that the model makes must not be lost.
fn require_no_nan(cx: &Cx<'_>, value: Value) -> Attempt<()> {
    require!(
        cx.is_input(value) || !cx.is_float(value) || cx.holds(value, Property::Finite),
        "the value that would vanish may be a NaN"
    );
    Ok(())
}

/// `x · 0` → `0`, `x ∧ false` → `false` and `x ∨ true` → `true`.
fn absorb_operand(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let absorbing = match op.function {
        BinaryFn::Mul | BinaryFn::And => 0.0,
        BinaryFn::Or if cx.dtype(op.result)? == DType::Bool => 1.0,
        _ => return Err(NoMatch),
    };
    let (x, c) = op.orders().find(|&(_, c)| cx.is_splat_of(c, absorbing)).ok_or(NoMatch)?;
    require_no_nan(cx, x)?;
    require!(cx.ty(c) == cx.ty(op.result), "the result is larger than the constant");
    replace(c)
}

/// `x²` → `x · x`, `x^½` → `sqrt(x)` and `x^−½` → `rsqrt(x)`.
fn simplify_power(cx: &Cx<'_>, pow: Match<tfl::Pow>) -> Rewrite {
    let (x, exponent) = (pow.lhs, cx.splat(pow.rhs)?);
    guard!(cx.ty(x) == cx.ty(pow.result));
    replace(match exponent {
        2.0 => {
            let fused_activation_function = Activation::None;
            cx.build(tfl::Mul { lhs: x, rhs: x, fused_activation_function }, cx.ty(x))
        }
        0.5 => cx.unary(UnaryFn::Sqrt, x)?,
        -0.5 => cx.unary(UnaryFn::Rsqrt, x)?,
        _ => return Err(NoMatch),
    })
}

/// `x / c` → `x · (1 / c)`.
fn divide_by_multiplying(cx: &Cx<'_>, div: Match<tfl::Div>) -> Rewrite {
    const STEPS: [OpKind; 4] =
        [tfl::Floor::KIND, tfl::Ceil::KIND, tfl::Round::KIND, tfl::Cast::KIND];
    guard!(cx.is_plain_constant(div.rhs) && cx.is_float(div.rhs));
    // 41 · (1 / 41) is just below 1.
    require!(
        !cx.users(div.result).iter().any(|&user| STEPS.contains(&cx.body()[user].kind)),
        "the quotient is rounded to an integer, so its last bit matters"
    );
    guard!(!cx.uses().has_unseen_users(div.result));
    let rhs = cx.binary(BinaryFn::Div, cx.scalar(div.rhs, 1.0)?, div.rhs)?;
    // The reciprocal of more than a quarter of the largest float is subnormal.
    let fourfold = cx.binary(BinaryFn::Mul, div.rhs, cx.scalar(div.rhs, 4.0)?)?;
    require!(
        cx.holds(rhs, Property::Finite) && cx.holds(fourfold, Property::Finite),
        "the reciprocal is out of a float's range"
    );
    let fused_activation_function = div.fused_activation_function;
    replace(cx.build(tfl::Mul { lhs: div.lhs, rhs, fused_activation_function }, cx.ty(div.result)))
}

/// `x^−½` → `|rsqrt(x)|`, if `x` may be zero. The power of −0 is ∞, and its reciprocal root −∞.
fn keep_power_positive(cx: &Cx<'_>, pow: Match<tfl::Pow>) -> Rewrite {
    guard!(cx.is_splat_of(pow.rhs, -0.5) && cx.ty(pow.lhs) == cx.ty(pow.result));
    guard!(may_be_zero_radicand(cx, pow.lhs));
    replace(cx.unary(UnaryFn::Abs, cx.unary(UnaryFn::Rsqrt, pow.lhs)?)?)
}
