//! Clamps and their kin, and their fusion into the op before them.

use reknit_tensor::Comparison;

use super::views::{Choice, Comparing, Selection};
use crate::prelude::*;

pub(super) const CLAMPS: &[Rule] = rules![recognize_relu];
pub(super) const RECTIFIERS: &[Rule] = rules![recognize_leaky_relu, recognize_prelu, recognize_elu];
/// A `prelu` holds its operand to one layout, so these come after that is chosen.
pub(super) const SLOPES: &[Rule] = rules![recognize_summed_slopes, recognize_selected_slopes];
pub(super) const FUSING: &[Rule] = rules![fuse_activation, narrow_activation, remove_idle_relu];

/// The clamps that LiteRT has as ops, and how other ops apply them.
const RELUS: [(UnaryFn, Option<Activation>); 4] = [
    (UnaryFn::Relu, Some(Activation::Relu)),
    (UnaryFn::Relu6, Some(Activation::Relu6)),
    (UnaryFn::ReluN1To1, Some(Activation::ReluN1To1)),
    (UnaryFn::Relu0To1, None),
];

/// The operand and the interval of the op that gives `value`, if all it does is clamp.
fn clamp(cx: &Cx<'_>, value: Value) -> Attempt<(Value, (f64, f64))> {
    if let Ok(op) = cx.def::<Unary>(value) {
        return Ok((op.input, op.function.clamp_range().ok_or(NoMatch)?));
    }
    let op = cx.def::<Binary>(value)?;
    let (x, bound) = cx.with_splat(&op)?;
    guard!(cx.ty(x) == cx.ty(value) && !bound.is_nan());
    match op.function {
        BinaryFn::Max => Ok((x, (bound, f64::INFINITY))),
        BinaryFn::Min => Ok((x, (f64::NEG_INFINITY, bound))),
        _ => Err(NoMatch),
    }
}

/// One or two clamps that together make a ReLU, such as `min(max(x, 0), 6)` → that ReLU.
fn recognize_relu(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    let (x, (low, high)) = clamp(cx, op.result)?;
    guard!(cx.is_float(x));
    let both =
        clamp(cx, x).map(|(x, inner)| (x, (inner.0.clamp(low, high), inner.1.clamp(low, high))));
    let alone = (op.operands.len() > 1).then_some((x, (low, high)));
    let relu = both.into_iter().chain(alone).find_map(|(x, range)| {
        RELUS.iter().find(|(relu, _)| relu.clamp_range() == Some(range)).map(|&(relu, _)| (relu, x))
    });
    let (relu, x) = relu.ok_or(NoMatch)?;
    replace(cx.unary(relu, x)?)
}

/// `relu(op(…))` → `op(…)` with a fused activation.
fn fuse_activation(cx: &Cx<'_>, relu: Match<Unary>) -> Rewrite {
    let activation = RELUS
        .iter()
        .find(|(function, _)| *function == relu.function)
        .and_then(|it| it.1)
        .ok_or(NoMatch)?;
    let op = cx.def::<Activatable>(relu.input)?;
    guard!(cx.is_float(relu.result));
    require!(
        op.kind != tfl::Concatenation::KIND,
        "the kernel of `{}` applies no activation",
        op.kind
    );
    require_fusable(cx, &op, op.result)?;
    replace(cx.build(op.with_attr(Activation::ATTR, activation), cx.ty(relu.result)))
}

/// Checks that `op`, which gives `result`, can take over what its user does.
pub(super) fn require_fusable(cx: &Cx<'_>, op: &Op, result: Value) -> Attempt<()> {
    require!(
        op.activation() == Activation::None,
        "`{}` already applies {}",
        op.kind,
        op.activation().name()
    );
    cx.require_one_user(result)
}

/// A clamp after a fused one, such as `min(relu(op(…)), 6)` → `op(…)` with the joint activation.
fn narrow_activation(cx: &Cx<'_>, bound: Match<Binary>) -> Rewrite {
    guard!(matches!(bound.function, BinaryFn::Max | BinaryFn::Min));
    let (x, (low, high)) = clamp(cx, bound.result)?;
    let op = cx.def::<Activatable>(x)?;
    let inner = op.activation().function().and_then(UnaryFn::clamp_range).ok_or(NoMatch)?;
    let range = (inner.0.clamp(low, high), inner.1.clamp(low, high));
    let joint = RELUS.iter().find(|(relu, _)| relu.clamp_range() == Some(range));
    let activation = joint.and_then(|it| it.1).ok_or(NoMatch)?;
    cx.require_one_user(x)?;
    replace(cx.build(op.with_attr(Activation::ATTR, activation), cx.ty(x)))
}

/// `relu(x)` → `x`, for a square or an absolute value.
fn remove_idle_relu(cx: &Cx<'_>, relu: Match<tfl::Relu>) -> Rewrite {
    let kinds = [tfl::SquaredDifference::KIND, tfl::Square::KIND, tfl::Abs::KIND];
    guard!(kinds.contains(&cx.def::<Op>(relu.x)?.kind) && cx.is_float(relu.x));
    replace(relu.x)
}

/// Matches `select(x > 0, a, b)`, however the comparison is turned, and gives `x`, `a` and `b`.
/// At zero itself, either may be taken.
fn by_sign(cx: &Cx<'_>, value: Value) -> Attempt<(Value, Value, Value)> {
    let select = cx.def::<Selection>(value)?;
    let (x, comparison, bound) = cx.def::<Comparing>(select.condition)?.with_splat(cx)?;
    guard!(bound == 0.0 && cx.is_float(x));
    guard!(cx.ty(x) == cx.ty(value) && cx.ty(x).shape() == cx.ty(select.condition).shape());
    match comparison {
        Comparison::Gt | Comparison::Ge => Ok((x, select.on_true, select.on_false)),
        Comparison::Lt | Comparison::Le => Ok((x, select.on_false, select.on_true)),
        Comparison::Eq | Comparison::Ne => Err(NoMatch),
    }
}

/// `max(x, α · x)` and `select(x > 0, x, α · x)` → `leaky_relu(x)`.
fn recognize_leaky_relu(cx: &Cx<'_>, op: Match<Choice>) -> Rewrite {
    let slope = |x: Value, scaled: Value| {
        let (base, alpha) = cx.with_splat(&cx.binary_of(scaled, BinaryFn::Mul)?.view)?;
        guard!(base == x && cx.dtype(x)? == DType::F32 && alpha.is_finite());
        Ok((x, alpha))
    };
    let (input, alpha) = match op.view.view::<tfl::Maximum>() {
        Some(max) => {
            let (x, alpha) = slope(max.lhs, max.rhs).or_else(|_| slope(max.rhs, max.lhs))?;
            require!(alpha <= 1.0, "with a slope above 1, the maximum scales the positive side");
            (x, alpha)
        }
        None => {
            let (x, positive, negative) = by_sign(cx, op.result)?;
            guard!(positive == x);
            slope(x, negative)?
        }
    };
    replace(cx.build(tfl::LeakyRelu { input, alpha: alpha as f32 }, cx.ty(input)))
}

/// `relu(x) + α · relu(−x)` → `prelu(x, −α)`, for a slope for each channel.
fn recognize_prelu(cx: &Cx<'_>, add: Match<tfl::Add>) -> Rewrite {
    let sides = |positive: Value, negative: Value| {
        let x = cx.unary_of(positive, UnaryFn::Relu)?;
        let (below, alpha) = cx.with_constant(&cx.binary_of(negative, BinaryFn::Mul)?.view)?;
        guard!(cx.unary_of(cx.unary_of(below, UnaryFn::Relu)?, UnaryFn::Neg)? == x);
        Ok((x, alpha))
    };
    let (input, alpha) = sides(add.lhs, add.rhs).or_else(|_| sides(add.rhs, add.lhs))?;
    guard!(add.fused_activation_function == Activation::None && cx.dtype(input)? == DType::F32);
    require!(
        cx.rank(alpha)? + 1 == cx.rank(input)? && cx.rank(input)? <= 4,
        "the slopes do not have the rank of one example, of at most three axes"
    );
    replace(cx.build(tfl::PRelu { input, alpha: cx.unary(UnaryFn::Neg, alpha)? }, cx.ty(input)))
}

/// `x` where it is positive and `α · x` elsewhere, for a constant `α`.
fn rectified(cx: &Cx<'_>, input: Value, alpha: Value, result: Value) -> Rewrite {
    guard!(cx.dtype(input)? == DType::F32 && cx.ty(input) == cx.ty(result));
    require!(cx.holds(alpha, Property::Finite), "a slope is not finite");
    if let Ok(alpha) = cx.splat(alpha) {
        return replace(cx.build(tfl::LeakyRelu { input, alpha: alpha as f32 }, cx.ty(input)));
    }
    let slopes = shape::with_rank(&cx.shape(alpha)?, cx.rank(input)?);
    require!(
        (2..=4).contains(&slopes.len()) && slopes[0] == 1,
        "the slopes are not those of one example, of at most three axes"
    );
    replace(cx.build(tfl::PRelu { input, alpha: cx.reshape(alpha, &slopes[1..])? }, cx.ty(input)))
}

/// Matches `min(x, 0)` or `relu(−x)`, and gives `x` and whether it is the latter.
fn negative_part(cx: &Cx<'_>, value: Value) -> Attempt<(Value, bool)> {
    let negated = |op: Match<Binary>, activation| {
        let (x, factor) = cx.with_splat(&op)?;
        guard!(op.function == BinaryFn::Mul && op.activation == activation && factor == -1.0);
        Ok(x)
    };
    let x = match clamp(cx, value) {
        Ok((x, (f64::NEG_INFINITY, 0.0))) => return Ok((x, false)),
        Ok((it, (0.0, f64::INFINITY))) => {
            cx.unary_of(it, UnaryFn::Neg).or_else(|_| negated(cx.def(it)?, Activation::None))?
        }
        _ => negated(cx.def(value)?, Activation::Relu)?,
    };
    Ok((x, true))
}

/// `relu(x) − α · relu(−x)` and `relu(x) + α · min(x, 0)` → `prelu(x, α)`.
fn recognize_summed_slopes(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Add | BinaryFn::Sub));
    let sides = |(positive, negative): (Value, Value)| {
        let x = cx.unary_of(positive, UnaryFn::Relu)?;
        let (below, alpha) = cx.with_constant(&cx.binary_of(negative, BinaryFn::Mul)?.view)?;
        let (other, is_negated) = negative_part(cx, below)?;
        guard!(other == x && op.activation == Activation::None);
        let has_sign = is_negated == (op.function == BinaryFn::Sub);
        Ok((x, if has_sign { alpha } else { cx.unary(UnaryFn::Neg, alpha)? }))
    };
    let (x, alpha) = op.orders().find_map(|it| sides(it).ok()).ok_or(NoMatch)?;
    rectified(cx, x, alpha, op.result)
}

/// `select(x > 0, x, α · x)` → `prelu(x, α)`.
fn recognize_selected_slopes(cx: &Cx<'_>, select: Match<Selection>) -> Rewrite {
    let (x, positive, negative) = by_sign(cx, select.result)?;
    let (base, alpha) = cx.with_constant(&cx.binary_of(negative, BinaryFn::Mul)?.view)?;
    guard!(positive == x && base == x);
    rectified(cx, x, alpha, select.result)
}

/// Matches `exp(x) − 1`, also as `tanh(x / 2) · (exp(x) + 1)`, and gives `x`.
fn expm1_of(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let with = |value, function, c: f64| {
        let (x, found) = cx.with_splat(&cx.binary_of(value, function)?.view)?;
        guard!(found == c);
        Ok(x)
    };
    let of_product = |(tanh, sum): (Value, Value)| {
        let x = cx.unary_of(with(sum, BinaryFn::Add, 1.0)?, UnaryFn::Exp)?;
        guard!(with(cx.unary_of(tanh, UnaryFn::Tanh)?, BinaryFn::Mul, 0.5)? == x);
        Ok(x)
    };
    if let Ok(product) = cx.binary_of(value, BinaryFn::Mul) {
        return product.orders().find_map(|it| of_product(it).ok()).ok_or(NoMatch);
    }
    cx.unary_of(value, UnaryFn::Expm1)
        .or_else(|_| cx.unary_of(with(value, BinaryFn::Sub, 1.0)?, UnaryFn::Exp))
}

/// `select(x > 0, x, exp(x) − 1)` → `elu(x)`. The exponent may be kept from overflowing.
fn recognize_elu(cx: &Cx<'_>, select: Match<Selection>) -> Rewrite {
    let (x, positive, negative) = by_sign(cx, select.result)?;
    guard!(positive == x && cx.dtype(x)? == DType::F32);
    let exponent = expm1_of(cx, negative)?;
    let is_guarded = |(tested, positive, negative)| {
        tested == x && negative == x && cx.is_splat_of(positive, 0.0)
    };
    guard!(exponent == x || by_sign(cx, exponent).is_ok_and(is_guarded));
    replace(cx.build(tfl::Elu { x }, cx.ty(x)))
}
