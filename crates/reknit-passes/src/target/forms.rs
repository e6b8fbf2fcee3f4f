//! Ops that a target lacks, spelled with those that it has.

use reknit_ir::OpKind;

use super::rank::MAX_RANK;
use crate::{optimize::is_per_tensor, prelude::*};

pub(super) const SHARED: &[Rule] = rules![expand_unit_clamp];
pub(super) const FOR_GPU: &[Rule] =
    rules![broadcast_to_tile, expand_log_softmax, expand_l2_normalization, logic_to_floats];
pub(super) const FOR_MICRO: &[Rule] = rules![
    tile_to_broadcasts,
    select_to_select_v2,
    expand_signed_clamp,
    expand_tanh_gelu,
    expand_one_hot,
    expand_reduce_any,
];

fn require_kernel(cx: &Cx<'_>, kind: OpKind, value: Value) -> Attempt<()> {
    require!(kind.kernel.version(&cx.ty(value)).is_some(), "`{kind}` does not take this type");
    Ok(())
}

fn with_number(cx: &Cx<'_>, function: BinaryFn, x: Value, number: f64) -> Attempt<Value> {
    require!(cx.is_float(x), "it is quantized");
    cx.binary(function, x, cx.scalar(x, number)?)
}

/// `relu_0_to_1(x)` → `minimum(maximum(x, 0), 1)`.
fn expand_unit_clamp(cx: &Cx<'_>, op: Match<tfl::Relu0To1>) -> Rewrite {
    replace(with_number(cx, BinaryFn::Min, with_number(cx, BinaryFn::Max, op.x, 0.0)?, 1.0)?)
}

/// `relu_n1_to_1(x)` → `minimum(maximum(x, −1), 1)`.
fn expand_signed_clamp(cx: &Cx<'_>, op: Match<tfl::ReluN1To1>) -> Rewrite {
    replace(with_number(cx, BinaryFn::Min, with_number(cx, BinaryFn::Max, op.x, -1.0)?, 1.0)?)
}

/// `broadcast_to(x)` → `tile(x)`.
fn broadcast_to_tile(cx: &Cx<'_>, op: Match<tfl::BroadcastTo>) -> Rewrite {
    let whole = cx.shape(op.result)?;
    guard!(whole.len() <= MAX_RANK && count(&whole) > 0 && is_per_tensor(cx, &cx.body()[op.id]));
    require_kernel(cx, tfl::Tile::KIND, op.input)?;
    let shape = shape::with_rank(&cx.shape(op.input)?, whole.len());
    let multiples: Dims = whole.iter().zip(&shape).map(|(whole, part)| whole / part).collect();
    let tile = tfl::Tile { input: cx.reshape(op.input, &shape)?, multiples: cx.dims(&multiples) };
    replace(cx.build(tile, cx.ty(op.result)))
}

/// `tile(x)` → a `broadcast_to` for each axis that it repeats.
fn tile_to_broadcasts(cx: &Cx<'_>, op: Match<tfl::Tile>) -> Rewrite {
    guard!(is_per_tensor(cx, &cx.body()[op.id]));
    replace(repeat_by_broadcasts(cx, op.input, &cx.shape(op.result)?)?)
}

pub(super) fn repeat_by_broadcasts(cx: &Cx<'_>, mut x: Value, whole: &[usize]) -> Attempt<Value> {
    let shape = cx.shape(x)?;
    guard!(count(whole) > 0 && shape.len() == whole.len());
    require_kernel(cx, tfl::BroadcastTo::KIND, x)?;
    for axis in (0..shape.len()).filter(|&axis| shape[axis] != whole[axis]) {
        let (outer, inner) = (count(&whole[..axis]), count(&shape[axis..]));
        let times = whole[axis] / shape[axis];
        x = cx.broadcast_to(cx.reshape(x, &[outer, 1, inner])?, &[outer, times, inner])?;
    }
    cx.reshape(x, whole)
}

fn reduce_last(cx: &Cx<'_>, kind: OpKind, x: Value) -> Attempt<Value> {
    require!(cx.is_float(x), "it is quantized");
    cx.reduce(kind, x, &[cx.rank(x)?.checked_sub(1).ok_or(NoMatch)?], true)
}

/// `log_softmax(x)` → `y − log(sum(exp(y)))`, where `y = x − max(x)`.
fn expand_log_softmax(cx: &Cx<'_>, op: Match<tfl::LogSoftmax>) -> Rewrite {
    let y = cx.binary(BinaryFn::Sub, op.input, reduce_last(cx, tfl::ReduceMax::KIND, op.input)?)?;
    let total = reduce_last(cx, tfl::Sum::KIND, cx.unary(UnaryFn::Exp, y)?)?;
    replace(cx.binary(BinaryFn::Sub, y, cx.unary(UnaryFn::Log, total)?)?)
}

/// `l2_normalization(x)` → `x / max(√sum(x²), ε)`, with the kernel's own `ε`.
fn expand_l2_normalization(cx: &Cx<'_>, op: Match<tfl::L2Normalization>) -> Rewrite {
    guard!(op.fused_activation_function == Activation::None);
    let total = reduce_last(cx, tfl::Sum::KIND, cx.unary(UnaryFn::Square, op.input)?)?;
    let norm = with_number(cx, BinaryFn::Max, cx.unary(UnaryFn::Sqrt, total)?, 1e-6)?;
    replace(cx.binary(BinaryFn::Div, op.input, norm)?)
}

reknit_ir::families! {
    /// An op on truths that the GPU delegate lacks.
    Logical = |kind| {
        [tfl::LogicalNot::KIND, tfl::LogicalOr::KIND, tfl::ReduceAll::KIND, tfl::ReduceAny::KIND].contains(&kind)
    };
}

/// `not`, `or`, `any` and `all` → a difference, a maximum or a minimum of zeros and ones.
fn logic_to_floats(cx: &Cx<'_>, op: Match<Logical>) -> Rewrite {
    let x = cx.cast(op.operands[0], DType::F32);
    let number = if let Some(reduction) = op.view::<Reduction>() {
        guard!(count(&cx.shape(x)?) > 0);
        let is_any = op.kind == tfl::ReduceAny::KIND;
        let kind = if is_any { tfl::ReduceMax::KIND } else { tfl::ReduceMin::KIND };
        cx.reduce(kind, x, &cx.axes(reduction.axes(), x)?, reduction.keeps_dims())?
    } else if let Some(or) = op.view::<tfl::LogicalOr>() {
        cx.binary(BinaryFn::Max, x, cx.cast(or.rhs, DType::F32))?
    } else {
        cx.binary(BinaryFn::Sub, cx.scalar(x, 1.0)?, x)?
    };
    replace(cx.cast(number, DType::Bool))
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
