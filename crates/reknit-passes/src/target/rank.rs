//! The GPU delegate holds tensors of at most four dimensions. An op of more is done in fewer,
//! between reshapes, and those of neighbouring ops cancel.

use reknit_ir::{OpKind, Traits, Values};
use reknit_rewrite::Replacement;

use super::forms;
use crate::{
    prelude::*,
    shared::{
        joining::{alike, around, by_rows, concatenate, joined, reduce, transpose},
        ops::{is_per_tensor, rebuild},
    },
};

pub(super) const RULES: &[Rule] = rules![join_axes, split_to_slices];

pub(super) const MAX_RANK: usize = 4;

reknit_ir::families! {
    /// An op that cuts a tensor into consecutive parts.
    Splitting = |kind| [tfl::Split::KIND, tfl::SplitV::KIND, tfl::Unpack::KIND].contains(&kind);
}

fn is_too_high(cx: &Cx<'_>, op: &Op) -> bool {
    let mut values = op.operands.iter().chain(&op.results);
    values.any(|&it| cx.rank(it).is_ok_and(|rank| rank > MAX_RANK)) && is_per_tensor(cx, op)
}

/// An op of more than four dimensions → the same with neighbouring axes joined.
fn join_axes(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(op.kind.builtin.is_some() && op.results.len() == 1 && is_too_high(cx, &op));
    let (input, whole) = (*op.operands.first().ok_or(NoMatch)?, cx.shape(op.result)?);
    guard!(count(&whole) > 0);
    let is = |kinds: &[OpKind]| kinds.contains(&op.kind);
    let in_shape = |new: Op, shape: &[usize]| cx.build(new, cx.ty(op.result).with_shape(shape));
    let lowered = if op.view::<Elementwise>().is_some()
        || op.kind.is(Traits::BROADCASTS)
        || is(&[tfl::AddN::KIND, tfl::PRelu::KIND])
        || is(&[tfl::Select::KIND]) && cx.shape(input)? == whole
    {
        let (operands, shape) = broadcasting(cx, &op.operands, &whole, 0)?;
        rebuild(cx, &op, operands, &shape)
    } else if is(&[tfl::BatchMatmul::KIND]) {
        let (operands, shape) = broadcasting(cx, &op.operands, &whole, 2)?;
        in_shape(op.with_operands(operands), &shape)
    } else if let Some(reduction) = op.view::<Reduction>() {
        reduce(cx, &reduction)?
    } else if let Some(it) = op.view::<tfl::Transpose>() {
        transpose(cx, input, &cx.permutation(&it)?)?
    } else if let Some(it) = op.view::<tfl::Concatenation>() {
        concatenate(cx, &op, it.axis, it.fused_activation_function)?
    } else if let Some(it) = op.view::<tfl::Pack>() {
        concatenate(cx, &op, it.axis, Activation::None)?
    } else if is(&[tfl::ExpandDims::KIND, tfl::Squeeze::KIND]) {
        input
    } else if is(&[
        tfl::FullyConnected::KIND,
        tfl::L2Normalization::KIND,
        tfl::LogSoftmax::KIND,
        tfl::Softmax::KIND,
    ]) {
        guard!(cx.rank(input)? > MAX_RANK);
        by_rows(cx, &op)?
    } else if is(&[tfl::ArgMax::KIND, tfl::ArgMin::KIND, tfl::Cumsum::KIND, tfl::ReverseV2::KIND]) {
        let shape = around(&cx.shape(input)?, cx.axis(op.operands[1], input)?);
        let axis = cx.i32s(&cx.shape(op.operands[1])?, [1]);
        let is_kept = whole.len() == cx.rank(input)?;
        let result = if is_kept { shape.into_iter().collect() } else { pick(&shape, &[0, 2]) };
        in_shape(op.with_operands([cx.reshape(input, &shape)?, axis]), &result)
    } else if is(&[tfl::BroadcastTo::KIND, tfl::Tile::KIND]) {
        let input = cx.reshape(input, &shape::with_rank(&cx.shape(input)?, whole.len()))?;
        forms::repeat_by_broadcasts(cx, input, &whole)?
    } else if is(&[tfl::Slice::KIND]) {
        let starts = cx.ints(op.operands[1])?;
        guard!(starts.len() == whole.len() && starts.iter().all(|&it| it >= 0));
        axis_by_axis(cx, input, &whole, |x, axis, to| {
            cx.slice(x, &[0, starts[axis] as usize, 0], to)
        })?
    } else if let Some(it) = op.view::<tfl::StridedSlice>() {
        let (starts, strides) = (cx.ints(it.begin)?, cx.ints(it.strides)?);
        let masks = it.begin_mask | it.ellipsis_mask | it.new_axis_mask | it.shrink_axis_mask;
        guard!(masks == 0 && [starts.len(), strides.len()] == [whole.len(); 2]);
        guard!(starts.iter().all(|&it| it >= 0) && strides.iter().all(|&it| it > 0));
        axis_by_axis(cx, input, &whole, |input, axis, to| {
            let (start, stride) = (starts[axis] as usize, strides[axis] as usize);
            let lists =
                [[0, start, 0], [to[0], start + (to[1] - 1) * stride + 1, to[2]], [1, stride, 1]];
            let [begin, end, strides] = lists.map(|list| cx.dims(&list));
            let new =
                tfl::StridedSlice { input, begin, end, strides, end_mask: 0, offset: false, ..it };
            Ok(cx.build(new, cx.ty(op.result).with_shape(to)))
        })?
    } else if op.view::<Padding>().is_some() || is(&[tfl::MirrorPad::KIND]) {
        let amounts = cx.ints(op.operands[1])?;
        guard!(amounts.len() == 2 * whole.len() && amounts.iter().all(|&it| it >= 0));
        axis_by_axis(cx, input, &whole, |x, axis, to| {
            let amounts = cx.i32s(&[3, 2], [0, 0, amounts[2 * axis], amounts[2 * axis + 1], 0, 0]);
            Ok(in_shape(op.with_operand(0, x).with_operand(1, amounts), to))
        })?
    } else {
        return Err(NoMatch);
    };
    replace(cx.reshape(lowered, &whole)?)
}

/// Takes `x` to the shape `whole`. For each axis that changes, `resize` gets a tensor of three
/// dimensions with that axis in the middle, the axis, and the shape to give.
fn axis_by_axis(
    cx: &Cx<'_>,
    mut x: Value,
    whole: &[usize],
    resize: impl Fn(Value, usize, &[usize]) -> Attempt<Value>,
) -> Attempt<Value> {
    let mut shape = cx.shape(x)?;
    guard!(shape.len() == whole.len());
    for (axis, &size) in whole.iter().enumerate() {
        let from = around(&shape, axis);
        if std::mem::replace(&mut shape[axis], size) != size {
            x = resize(cx.reshape(x, &from)?, axis, &around(&shape, axis))?;
        }
    }
    Ok(x)
}

/// The operands and the shape of an op that broadcasts all but its last `own` axes, with two axes
/// joined. If no two are alike, an operand is repeated, so that some will be.
fn broadcasting(
    cx: &Cx<'_>,
    operands: &[Value],
    whole: &[usize],
    own: usize,
) -> Attempt<(Values, Dims)> {
    guard!(whole.len() > MAX_RANK);
    let batch = &whole[..whole.len() - own];
    let aligned = |&it: &Value| Ok(shape::with_rank(&cx.shape(it)?, whole.len()));
    let shapes = operands.iter().map(aligned).collect::<Attempt<Vec<_>>>()?;
    let Some(axis) = alike(&shapes, batch) else {
        let partial = shapes.iter().position(|it| !it.starts_with(batch) && count(it) > 1);
        let (at, mut operands) = (partial.ok_or(NoMatch)?, Values::from(operands));
        operands[at] =
            cx.broadcast_to(operands[at], &concat(&[batch, &shapes[at][batch.len()..]]))?;
        return Ok((operands, whole.into()));
    };
    let join = |(&operand, shape): (&Value, &Dims)| match cx.rank(operand)? {
        rank if rank + axis + 2 <= whole.len() => Ok(operand),
        _ => cx.reshape(operand, &joined(shape, axis)),
    };
    Ok((operands.iter().zip(&shapes).map(join).collect::<Attempt<_>>()?, joined(whole, axis)))
}

/// An `unpack`, or a `split` of more than four dimensions → slices of three.
fn split_to_slices(cx: &Cx<'_>, op: Match<Splitting>) -> Rewrite {
    guard!(is_too_high(cx, &op) || op.kind == tfl::Unpack::KIND && is_per_tensor(cx, &op));
    let input = op.operands[usize::from(op.kind == tfl::Split::KIND)];
    let whole = cx.shape(input)?;
    guard!(count(&whole) > 0);
    let axis = match op.view::<tfl::Unpack>() {
        Some(unpack) => shape::axis(unpack.axis.into(), whole.len()).ok_or(NoMatch)?,
        None => cx.axis(op.operands[if op.kind == tfl::Split::KIND { 0 } else { 2 }], input)?,
    };
    let shape @ [outer, _, inner] = around(&whole, axis);
    let (input, mut end) = (cx.reshape(input, &shape)?, 0);
    let part = |&result: &Value| {
        let shape = cx.shape(result)?;
        let (start, size) = (end, count(&shape) / (outer * inner));
        end += size;
        cx.reshape(cx.slice(input, &[0, start, 0], &[outer, size, inner])?, &shape)
    };
    Ok(Replacement(op.results.iter().map(part).collect::<Attempt<_>>()?))
}
