//! Ops that a target lacks, spelled with those that it has.

use reknit_ir::OpKind;

use super::rank::MAX_RANK;
use crate::{prelude::*, shared::ops::is_per_tensor};

pub(super) const SHARED: &[Rule] = rules![expand_unit_clamp];
pub(super) const FOR_GPU: &[Rule] =
    rules![broadcast_to_tile, expand_log_softmax, expand_l2_normalization, logic_to_floats];

pub(super) fn require_kernel(cx: &Cx<'_>, kind: OpKind, value: Value) -> Attempt<()> {
    require!(kind.kernel.version(&cx.ty(value)).is_some(), "`{kind}` does not take this type");
    Ok(())
}

pub(super) fn with_number(
    cx: &Cx<'_>,
    function: BinaryFn,
    x: Value,
    number: f64,
) -> Attempt<Value> {
    require!(cx.is_float(x), "it is quantized");
    cx.binary(function, x, cx.scalar(x, number)?)
}

/// `relu_0_to_1(x)` → `minimum(maximum(x, 0), 1)`.
fn expand_unit_clamp(cx: &Cx<'_>, op: Match<tfl::Relu0To1>) -> Rewrite {
    replace(with_number(cx, BinaryFn::Min, with_number(cx, BinaryFn::Max, op.x, 0.0)?, 1.0)?)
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
