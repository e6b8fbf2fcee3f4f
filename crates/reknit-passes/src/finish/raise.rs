//! The same op in more dimensions: its tensors get leading axes of one element, and its result loses
//! them again.

use reknit_ir::{AttrCodec, Traits, Type, Values};

use super::gpu::{AlongAxis, IMAGE_RANK};
use crate::{
    prelude::*,
    shared::{
        dynamic::{broadcast_like, concatenate},
        ops::is_per_tensor,
    },
};

/// The value of `op`, computed by an op whose highest rank is `rank`.
pub(super) fn raise(cx: &Cx<'_>, op: &Match<Op>, rank: usize) -> Attempt<Value> {
    let (input, sizes) = (op.operands[0], cx.sizes(op.result)?);
    let added = rank - cx.rank(input)?.max(sizes.len());
    let lift = |value: Value| with_leading_axes(cx, value, added);
    let is = |kinds: &[reknit_ir::OpKind]| kinds.contains(&op.kind);
    let raised = if op.kind.is(Traits::BROADCASTS) {
        op.with_operands(aligned_operands(cx, op, rank)?)
    } else if let Some(select) = op.view::<tfl::Select>() {
        // A vector picks whole rows here, so it lines up with the first axis.
        let mut rows = cx.shape(select.condition)?;
        rows.resize(sizes.len(), 1);
        let condition = lift(cx.reshape(select.condition, &rows)?)?;
        reknit_ir::IntoOp::into_op(tfl::SelectV2 {
            condition,
            x: lift(select.x)?,
            y: lift(select.y)?,
        })
    } else if is(&[tfl::Abs::KIND, tfl::LeakyRelu::KIND, tfl::Softmax::KIND]) {
        op.with_operand(0, lift(input)?)
    } else if is(&[tfl::BatchMatmul::KIND]) {
        guard!(rank > IMAGE_RANK);
        op.with_operand(0, with_leading_axes(cx, input, rank - cx.rank(input)?)?)
    } else if is(&[tfl::FullyConnected::KIND]) {
        guard!(cx.rank(input)? == sizes.len());
        op.with_operand(0, lift(input)?).with_attr("keep_num_dims", true)
    } else if op.view::<AlongAxis>().is_some() || op.view::<Reduction>().is_some() {
        let axes = cx.ints(op.operands[1])?;
        let axes = axes.iter().map(|&axis| shape::axis(axis, rank - added).ok_or(NoMatch));
        let axes = axes.collect::<Attempt<Dims>>()?;
        let axes =
            cx.i32s(&cx.shape(op.operands[1])?, axes.iter().map(|axis| (axis + added) as i64));
        op.with_operands([lift(input)?, axes])
    } else if op.view::<Padding>().is_some() || is(&[tfl::MirrorPad::KIND]) {
        let amounts = std::iter::repeat_n(0, 2 * added).chain(cx.ints(op.operands[1])?);
        op.with_operand(0, lift(input)?).with_operand(1, cx.i32s(&[rank, 2], amounts))
    } else if let Some(one_hot) = op.view::<tfl::OneHot>() {
        let axis = if one_hot.axis < 0 { one_hot.axis } else { one_hot.axis + added as i32 };
        op.with_operand(0, lift(input)?).with_attr("axis", axis)
    } else if let Some(update) = op.view::<tfl::DynamicUpdateSlice>() {
        let starts = after_zeros(cx, update.start_indices, added)?;
        op.with_operands([lift(input)?, lift(update.update)?, starts])
    } else {
        return Err(blocked!("`{}` has no form in more dimensions", op.kind));
    };
    let ty = cx.ty(op.result);
    let result = cx.build(raised, ty.with_shape(&shape::with_rank(&sizes, sizes.len() + added)));
    without_leading_axes(cx, result, added, ty)
}

/// A computed list of indices, with `added` zeros before it.
fn after_zeros(cx: &Cx<'_>, list: Value, added: usize) -> Attempt<Value> {
    let (zero, length) = (cx.scalar(list, 0.0)?, added + count(&cx.shape(list)?));
    let ty = cx.ty(list).with_shape(&[length]);
    if let Ok(pack) = cx.def::<tfl::Pack>(list) {
        let values = std::iter::repeat_n(zero, added).chain(pack.values.iter().copied()).collect();
        return Ok(cx.build(tfl::Pack { values, values_count: length as i32, axis: 0 }, ty));
    }
    let zeros = cx.cast(cx.i32s(&[added], vec![0; added]), cx.dtype(list)?);
    concatenate(cx, &[zeros, list], 0)
}

/// The operands of an op that broadcasts, each in `rank` dimensions unless it is a single constant.
fn aligned_operands(cx: &Cx<'_>, op: &Match<Op>, rank: usize) -> Attempt<Values> {
    require!(is_per_tensor(cx, op), "an operand has a scale for each index of an axis");
    let whole = shape::with_rank(&cx.sizes(op.result)?, rank);
    let aligned = |&operand: &Value| {
        let lifted = with_leading_axes(cx, operand, rank - cx.rank(operand)?)?;
        if rank > op.kind.kernel.max_rank && cx.sizes(lifted)? != whole {
            // In so many dimensions, the kernel does not broadcast.
            if cx.shape(op.result).is_ok() {
                return cx.broadcast_to(lifted, &whole);
            }
            let is_whole = |&&other: &&Value| cx.ty(other).shape() == cx.ty(op.result).shape();
            let &like = op.operands.iter().find(is_whole).ok_or(NoMatch)?;
            let like = with_leading_axes(cx, like, rank - cx.rank(like)?)?;
            return Ok(broadcast_like(cx, lifted, like));
        }
        let stays = is_single_constant(cx, operand) && rank <= op.kind.kernel.max_rank;
        Ok(if stays { operand } else { lifted })
    };
    op.operands.iter().map(aligned).collect()
}

/// Whether `value` is a constant of one element, which a GPU reads rightly in any rank.
pub(super) fn is_single_constant(cx: &Cx<'_>, value: Value) -> bool {
    cx.constant(value).is_ok_and(|constant| constant.count() == 1)
        && cx.dtype(value).ok() != Some(DType::Bool)
}

fn with_leading_axes(cx: &Cx<'_>, mut input: Value, added: usize) -> Attempt<Value> {
    if let Ok(shape) = cx.shape(input) {
        return cx.reshape(input, &shape::with_rank(&shape, shape.len() + added));
    }
    for _ in 0..added {
        let ty = cx.ty(input).with_shape(&concat(&[&[1], &cx.sizes(input)?]));
        input = cx.build(tfl::ExpandDims { input, dim: cx.i32s(&[], [0]) }, ty);
    }
    Ok(input)
}

fn without_leading_axes(cx: &Cx<'_>, input: Value, added: usize, ty: Type) -> Attempt<Value> {
    match ty.static_shape() {
        Some(shape) => cx.reshape(input, shape),
        None if added == 0 => Ok(input),
        None => {
            let squeeze_dims = (0..added).collect::<Dims>().encode();
            Ok(cx.build(tfl::Squeeze { input, squeeze_dims }, ty))
        }
    }
}
