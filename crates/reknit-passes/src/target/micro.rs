//! Ops that LiteRT Micro lacks or misreads, spelled with those that it computes rightly.

use super::forms::{repeat_by_broadcasts, require_kernel, with_number};
use crate::{optimize::is_per_tensor, prelude::*};

pub(super) const RULES: &[Rule] = rules![
    tile_to_broadcasts,
    select_to_select_v2,
    expand_signed_clamp,
    expand_tanh_gelu,
    expand_one_hot,
    expand_reduce_any,
];

/// `relu_n1_to_1(x)` → `minimum(maximum(x, −1), 1)`.
fn expand_signed_clamp(cx: &Cx<'_>, op: Match<tfl::ReluN1To1>) -> Rewrite {
    replace(with_number(cx, BinaryFn::Min, with_number(cx, BinaryFn::Max, op.x, -1.0)?, 1.0)?)
}

/// `tile(x)` → a `broadcast_to` for each axis that it repeats.
fn tile_to_broadcasts(cx: &Cx<'_>, op: Match<tfl::Tile>) -> Rewrite {
    guard!(is_per_tensor(cx, &cx.body()[op.id]));
    replace(repeat_by_broadcasts(cx, op.input, &cx.shape(op.result)?)?)
}

/// `select` → `select_v2`. A vector of conditions picks whole rows.
fn select_to_select_v2(cx: &Cx<'_>, op: Match<tfl::Select>) -> Rewrite {
    let (mut shape, rank) = (cx.shape(op.condition)?, cx.rank(op.result)?);
    guard!(rank <= tfl::SelectV2::KIND.kernel.max_rank);
    shape.resize(rank, 1);
    let condition = cx.reshape(op.condition, &shape)?;
    replace(cx.build(tfl::SelectV2 { condition, x: op.x, y: op.y }, cx.ty(op.result)))
}

/// The approximate `gelu(x)` → `x · logistic(√(8/π) · (x + 0.044715 x³))`.
fn expand_tanh_gelu(cx: &Cx<'_>, op: Match<tfl::Gelu>) -> Rewrite {
    require!(op.approximate, "LiteRT Micro has nothing that computes the error function");
    let (x, scale) = (op.x, (8.0 / std::f64::consts::PI).sqrt());
    let square = with_number(cx, BinaryFn::Mul, cx.unary(UnaryFn::Square, x)?, 0.044715 * scale)?;
    let inner = cx.binary(BinaryFn::Mul, x, with_number(cx, BinaryFn::Add, square, scale)?)?;
    replace(cx.binary(BinaryFn::Mul, x, cx.unary(UnaryFn::Logistic, inner)?)?)
}

/// `one_hot(i, on, off)` → `select_v2(i == [0, 1, …], on, off)`.
fn expand_one_hot(cx: &Cx<'_>, op: Match<tfl::OneHot>) -> Rewrite {
    let whole = cx.shape(op.result)?;
    guard!(cx.dtype(op.indices)? == DType::I32 && count(&whole) > 0);
    require_kernel(cx, tfl::SelectV2::KIND, op.on_value)?;
    let axis = shape::axis(op.axis.into(), whole.len()).ok_or(NoMatch)?;
    let shape @ [outer, depth, inner] = crate::joining::around(&whole, axis);
    let lhs = cx.reshape(op.indices, &[outer, 1, inner])?;
    let equal = tfl::Equal { lhs, rhs: cx.i32s(&[depth, 1], 0..depth as i64) };
    let ty = cx.ty(op.result).with_shape(&shape);
    let condition = cx.build(equal, ty.with_element(DType::Bool));
    let select = tfl::SelectV2 { condition, x: op.on_value, y: op.off_value };
    replace(cx.reshape(cx.build(select, ty), &whole)?)
}

/// `reduce_any(x)` → `not(reduce_all(not(x)))`.
fn expand_reduce_any(cx: &Cx<'_>, op: Match<tfl::ReduceAny>) -> Rewrite {
    let (axes, negated) = (cx.axes(op.axes, op.input)?, cx.unary(UnaryFn::Not, op.input)?);
    let none = cx.reduce(tfl::ReduceAll::KIND, negated, &axes, op.keep_dims)?;
    replace(cx.unary(UnaryFn::Not, none)?)
}
