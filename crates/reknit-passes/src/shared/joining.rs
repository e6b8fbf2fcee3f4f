//! Ops in fewer dimensions, by joining neighbouring axes that they treat alike. The kernels, XNNPACK
//! and the GPU delegate each have a highest rank, and the rules for all three are made of these.
//!
//! A function may give only one step down, and any shape with the right elements. Its rule reshapes
//! that, and fires again.

use super::expr::Expr;
use crate::prelude::*;

/// `shape` as three sizes: all before `axis`, that axis, and all after it.
pub(crate) fn around(shape: &[usize], axis: usize) -> [usize; 3] {
    [count(&shape[..axis]), shape[axis], count(&shape[axis + 1..])]
}

/// `shape` with `axis` and the next as one.
pub(crate) fn joined(shape: &[usize], axis: usize) -> Dims {
    concat(&[&shape[..axis], &[shape[axis] * shape[axis + 1]], &shape[axis + 2..]])
}

/// The numbers of `axes` once the axis `gone` is no more.
fn without(axes: &[usize], gone: usize) -> Dims {
    axes.iter().filter(|&&axis| axis != gone).map(|&axis| axis - usize::from(axis > gone)).collect()
}

/// An axis along which, and along the next, each of `shapes` either spans `whole` or repeats.
pub(crate) fn alike(shapes: &[Dims], whole: &[usize]) -> Option<usize> {
    let is_alike = |shape: &Dims, at| [1, joined(whole, at)[at]].contains(&joined(shape, at)[at]);
    (0..whole.len() - 1).find(|&at| shapes.iter().all(|shape| is_alike(shape, at)))
}

/// An op that works along the last axis of its first operand, on a matrix of those rows.
pub(crate) fn by_rows(cx: &Cx<'_>, op: &Match<Op>) -> Attempt<Value> {
    // A dense layer's rows are as long as those of its filter.
    let model = cx.shape(*op.operands.get(1).unwrap_or(&op.operands[0]))?;
    let (whole, &depth) = (cx.shape(op.result)?, model.last().ok_or(NoMatch)?);
    let (&width, rest) = whole.split_last().ok_or(NoMatch)?;
    let rows = count(rest);
    let input = cx.reshape(op.operands[0], &[rows, depth])?;
    Ok(cx.build(op.with_operand(0, input), cx.ty(op.result).with_shape(&[rows, width])))
}

/// Where no neighbours are both reduced or both kept, one axis is first reduced by itself.
pub(crate) fn reduce(cx: &Cx<'_>, op: &Reduction) -> Attempt<Value> {
    let (shape, axes) = (cx.shape(op.input())?, cx.axes(op.axes(), op.input())?);
    let is_reduced = |axis: usize| axes.contains(&axis);
    let is_alike =
        |&at: &usize| is_reduced(at) == is_reduced(at + 1) || shape[at..][..2].contains(&1);
    let Some(at) = (0..shape.len() - 1).find(is_alike) else {
        let is_exact = cx.is_float(op.input()) || op.kind != tfl::Mean::KIND;
        require!(is_exact && cx.dtype(op.input()).is_ok(), "in two steps it would round twice");
        let first = cx.reshape(op.input(), &around(&shape, axes[0]))?;
        let first = cx.reduce(op.kind, first, &[1], true)?;
        let first = cx.reshape(first, &shape::reduced(&shape, &axes[..1], true))?;
        return cx.reduce(op.kind, first, &axes[1..], true);
    };
    let dropped = if shape[at + 1] == 1 { at + 1 } else { at };
    let (shape, axes) = (joined(&shape, at), without(&axes, dropped));
    let ty = cx.ty(op.results[0]).with_shape(&shape::reduced(&shape, &axes, op.keeps_dims()));
    let input = cx.reshape(op.input(), &shape)?;
    if axes.is_empty() && ty.element() == cx.ty(input).element() {
        return Ok(input);
    }
    Ok(cx.build(op.with_operands([input, cx.dims(&axes)]), ty))
}

/// Where no axes stay neighbours, one is first moved behind the one that it is to follow.
pub(crate) fn transpose(cx: &Cx<'_>, input: Value, permutation: &[usize]) -> Attempt<Value> {
    let shape = cx.sizes(input)?;
    let unit = shape.iter().position(|&size| size == 1);
    let follower = permutation.windows(2).find(|pair| pair[0] + 1 == pair[1]).map(|pair| pair[1]);
    if let Some(gone) = unit.or(follower) {
        let first = gone.saturating_sub(1);
        let input = match cx.shape(input) {
            Ok(shape) => cx.reshape(input, &joined(&shape, first))?,
            Err(_) => Expr::new(cx, input).flatten(first..first + 2).value,
        };
        return cx.transpose(input, &without(permutation, gone));
    }
    let mut first = shape::other_axes(permutation.len(), &permutation[1..2]);
    let leader = first.iter().position(|&axis| axis == permutation[0]).ok_or(NoMatch)?;
    first.insert(leader + 1, permutation[1]);
    cx.transpose(cx.transpose(input, &first)?, &pick(&shape::invert(&first), permutation))
}

pub(crate) fn concatenate(
    cx: &Cx<'_>,
    op: &Match<Op>,
    axis: i32,
    fused_activation_function: Activation,
) -> Attempt<Value> {
    let whole = cx.shape(op.result)?;
    let axis = shape::axis(axis.into(), whole.len()).ok_or(NoMatch)?;
    let shape @ [outer, _, inner] = around(&whole, axis);
    let part = |&it: &Value| {
        // The parts of a `pack` lack the axis.
        let size = if cx.rank(it)? == whole.len() { cx.shape(it)?[axis] } else { 1 };
        cx.reshape(it, &[outer, size, inner])
    };
    let values = op.operands.iter().map(part).collect::<Attempt<_>>()?;
    let new = tfl::Concatenation { values, axis: 1, fused_activation_function };
    Ok(cx.build(new, cx.ty(op.result).with_shape(&shape)))
}
