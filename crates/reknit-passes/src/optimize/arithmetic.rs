//! Short runs of arithmetic that one op can do.

use super::algebra::is_close;
use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![recognize_mean, merge_scalings, recognize_square, recognize_squared_difference];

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
    super::activation::require_fusable(cx, &cx.body()[inner.id], scaled)?;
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
