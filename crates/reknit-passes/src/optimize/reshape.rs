//! Reshapes only ever move down, so they end up next to each other or at an op that absorbs them.

use reknit_ir::{Traits, Values};

use super::{CANONICALIZE, FAST_RANK};
use crate::{
    prelude::*,
    shared::ops::{is_per_tensor, rebuild},
};

pub const MERGING: &[Rule] = rules![merge_reshapes];
pub(super) const SINKING: &[Rule] = rules![
    sink_reshape,
    sink_reshape_past_dense,
    fold_reshape_into_dense,
    sink_reshapes_past_matmul
];
pub(super) const PLAIN_SINKING: &[Rule] = rules![sink_reshape_past_arithmetic];
pub(super) const INTO_DENSE: &[Rule] = rules![fold_reshape_into_dense];
pub(super) const KEEP_DIMS: &[Rule] = rules![keep_reduced_dims];

/// `reshape(reshape(x))` → `reshape(x)`.
fn merge_reshapes(cx: &Cx<'_>, outer: Match<tfl::Reshape>) -> Rewrite {
    let inner = cx.def::<tfl::Reshape>(outer.input)?;
    guard!(cx.options().flag(&CANONICALIZE));
    replace(cx.reshape(inner.input, &cx.shape(outer.result)?)?)
}

/// `reduce(x)` → `reshape(reduce(x))` with the axes kept. The reshape then sinks, and mostly
/// cancels against the one that brings them back.
fn keep_reduced_dims(cx: &Cx<'_>, op: Match<Reduction>) -> Rewrite {
    guard!(!op.keeps_dims() && cx.dtype(op.result).is_ok());
    let kept = cx.reduce(op.kind, op.input(), &cx.axes(op.axes(), op.input())?, true)?;
    replace(cx.reshape(kept, &cx.shape(op.result)?)?)
}

/// `op(reshape(x), y)` → `reshape(op(x, y))`, for an elementwise `op` and a `y` that is a
/// constant or a reshape itself.
fn sink_reshape(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    let outer = cx.shape(op.result)?;
    let is_sinkable = |reshape: &Match<tfl::Reshape>| {
        cx.has_one_user(reshape.result) && cx.ty(reshape.result).shape() == Some(&outer)
    };
    let mut reshapes = op.operands.iter().filter_map(|&operand| cx.def(operand).ok());
    let inner = cx.shape(reshapes.find(is_sinkable).ok_or(NoMatch)?.input)?;
    guard!(inner.len() <= op.kind.kernel.max_rank && is_per_tensor(cx, &op));

    let regrouped = |&operand: &Value| {
        let shape = cx.shape(operand)?;
        let is_tail = outer.ends_with(&shape) && inner.ends_with(&shape);
        if is_tail
            && (shape.is_empty() && !outer.is_empty() || cx.constant(operand).is_ok())
            && op.kind.is(Traits::BROADCASTS)
        {
            return Ok(operand);
        }
        let source = cx.def::<tfl::Reshape>(operand).map(|reshape| reshape.input);
        let source = source.or_else(|_| cx.constant(operand).map(|_| operand))?;
        let shape = shape::reshape_operand(&shape, &outer, &inner);
        let shape = shape.ok_or_else(|| {
            blocked!("the other operand varies along only a part of what is reshaped")
        })?;
        // A reshape that others use too would stay, and this one would come on top.
        // Nor is it worth going around one, to sink axes that broadcasting adds for nothing.
        let only_adds_axes = shape::with_rank(&inner, outer.len()) == outer;
        let is_bypassed = cx.shape(source)? == shape && !(only_adds_axes && shape == inner);
        guard!(source == operand || cx.has_one_user(operand) || is_bypassed);
        cx.reshape(source, &shape)
    };
    let operands = op.operands.iter().map(regrouped).collect::<Attempt<Values>>()?;
    replace(cx.reshape(rebuild(cx, &op, operands, &inner), &outer)?)
}

/// `reshape(x) ∘ y` → `reshape(x ∘ y)`, if `y` can stay as it is or may become a layer's bias.
fn sink_reshape_past_arithmetic(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let reshape = op.operands.iter().find_map(|&it| cx.def::<tfl::Reshape>(it).ok());
    let source = reshape.ok_or(NoMatch)?.input;
    let (inner, outer) = (cx.shape(source)?, cx.shape(op.result)?);
    guard!(inner.len().max(outer.len()) <= FAST_RANK && cx.dtype(source)? == cx.dtype(op.result)?);
    let follows_dense = cx.def::<tfl::FullyConnected>(source).is_ok();
    for &operand in &op.operands {
        let shape = cx.shape(operand)?;
        guard!(match cx.def::<tfl::Reshape>(operand) {
            Ok(other) => cx.shape(other.input)? == inner,
            Err(_) => follows_dense || inner.ends_with(&shape) && outer.ends_with(&shape),
        });
    }
    sink_reshape(cx, cx.op(op.id)?)
}

/// The dense layer on `input`, if it can give its result in the shape `wanted` by itself. It can
/// keep the input's leading axes, or join them into one.
pub(super) fn dense_in_shape(
    cx: &Cx<'_>,
    dense: &Match<tfl::FullyConnected>,
    input: Value,
    wanted: &[usize],
) -> Attempt<Value> {
    let (filter, shape) = (cx.shape(dense.filter)?, cx.shape(input)?);
    let keeps = shape.split_last().is_some_and(|(&depth, rows)| {
        depth == filter[1] && *concat(&[rows, &filter[..1]]) == *wanted
    });
    let is_flat = matches!(wanted, &[_, units] if units == filter[0]);
    guard!(keeps || is_flat);
    let layer = tfl::FullyConnected { input, keep_num_dims: !is_flat, ..dense.view.clone() };
    Ok(cx.build(layer, cx.ty(dense.result).with_shape(wanted)))
}

/// `fully_connected(reshape(x))` → `reshape(fully_connected(x))`, since the layer reads any shape
/// as rows.
fn sink_reshape_past_dense(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    let reshape = cx.def::<tfl::Reshape>(dense.input)?;
    let (shape, units) = (cx.shape(dense.result)?, cx.shape(dense.filter)?[0]);
    guard!(cx.rank(reshape.input)? > 0 && units > 0);
    replace(dense_in_shape(cx, &dense, reshape.input, &shape).or_else(|_| {
        require!(cx.has_one_user(reshape.result), "the reshape is also used elsewhere");
        cx.reshape(
            dense_in_shape(cx, &dense, reshape.input, &[count(&shape) / units, units])?,
            &shape,
        )
    })?)
}

/// `reshape(fully_connected(x))` → `fully_connected(x)`, keeping or joining the leading axes.
fn fold_reshape_into_dense(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let dense = cx.def::<tfl::FullyConnected>(reshape.input)?;
    let folded = dense_in_shape(cx, &dense, dense.input, &cx.shape(reshape.result)?)?;
    require!(cx.has_one_user(dense.result), "the layer's result is also used elsewhere");
    replace(folded)
}

/// `batch_matmul(reshape(x), reshape(y))` → `reshape(batch_matmul(x, y))`, if the reshapes only
/// regroup the batch.
fn sink_reshapes_past_matmul(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let (x, y) = (cx.def::<tfl::Reshape>(op.x)?.input, cx.def::<tfl::Reshape>(op.y)?.input);
    let split = |value: Value| -> Attempt<(Dims, Dims)> {
        let shape = cx.shape(value)?;
        let (batch, matrix) = shape.split_at(shape.len().checked_sub(2).ok_or(NoMatch)?);
        Ok((batch.into(), matrix.into()))
    };
    let [new_x, new_y, old_x, old_y, result] =
        [split(x)?, split(y)?, split(op.x)?, split(op.y)?, split(op.result)?];
    guard!(new_x.1 == old_x.1 && new_y.1 == old_y.1);
    require!(
        new_x.0 == new_y.0 && old_x.0 == old_y.0,
        "the operands' batches are grouped differently"
    );
    guard!(
        cx.rank(x)? <= tfl::BatchMatmul::KIND.kernel.max_rank
            && (cx.has_one_user(op.x) || cx.has_one_user(op.y))
    );
    let ty = cx.ty(op.result).with_shape(&concat(&[&new_x.0, &result.1]));
    replace(cx.reshape(cx.build(tfl::BatchMatmul { x, y, ..op.view }, ty), &cx.shape(op.result)?)?)
}
