//! Builders of builtin ops for tensors whose sizes may be known only at run time.

use reknit_ir::{DYNAMIC, IntoOp, Values};
use reknit_rewrite::Eagerness;

use super::expr::{Expr, Size};
use crate::prelude::*;

/// Builds an op of a kind that is not otherwise folded.
pub(crate) fn eagerly(cx: &Cx<'_>, op: impl IntoOp, ty: reknit_ir::Type) -> Value {
    let op = op.into_op();
    let folded = (!cx.is_verbatim()).then(|| cx.fold(&op, &ty, Eagerness::Insistent).ok());
    folded.flatten().unwrap_or_else(|| cx.build(op, ty))
}

/// The whole shape of `input`, as an `i32` vector.
pub(crate) fn shape_of(cx: &Cx<'_>, input: Value) -> Value {
    let ty = cx.ty(input);
    let length = ty.shape().map_or(DYNAMIC, <[_]>::len);
    let at_run_time =
        || cx.build(tfl::Shape { input }, reknit_ir::Type::tensor(&[length], DType::I32));
    ty.static_shape().map_or_else(at_run_time, |shape| cx.dims(shape))
}

/// The sizes of some axes of `value`, as an `i32` vector.
pub(crate) fn sizes_of(cx: &Cx<'_>, value: Value, axes: &[usize]) -> Attempt<Value> {
    let sizes = pick(&cx.sizes(value)?, axes);
    if sizes.contains(&DYNAMIC) {
        entries(cx, shape_of(cx, value), axes)
    } else {
        Ok(cx.dims(&sizes))
    }
}

/// Some elements of a vector.
pub(crate) fn entries(cx: &Cx<'_>, params: Value, at: &[usize]) -> Attempt<Value> {
    if shape::are_consecutive(at) {
        return cx.slice(params, &[at.first().copied().unwrap_or(0)], &[at.len()]);
    }
    let gather = tfl::Gather { params, indices: cx.dims(at), axis: 0, batch_dims: 0 };
    Ok(cx.build(gather, cx.ty(params).with_shape(&[at.len()])))
}

/// Joins tensors that differ only along `axis`.
pub(crate) fn concatenate(cx: &Cx<'_>, parts: &[Value], axis: usize) -> Attempt<Value> {
    let (&first, others) = parts.split_first().ok_or(NoMatch)?;
    if others.is_empty() {
        return Ok(first);
    }
    let mut sizes = cx.sizes(first)?;
    for &other in others {
        sizes[axis] = sizes[axis].saturating_add(cx.sizes(other)?[axis]);
    }
    let (values, axis) = (parts.into(), axis as i32);
    let joining = tfl::Concatenation { values, axis, fused_activation_function: Activation::None };
    Ok(cx.build(joining, cx.ty(first).with_shape(&sizes)))
}

/// A reshape that keeps the order of the dynamic sizes. If there are several, it may only add and
/// drop axes of size one.
pub(crate) fn reshape(cx: &Cx<'_>, input: Value, sizes: &[usize]) -> Attempt<Value> {
    let old = cx.sizes(input)?;
    if *old == *sizes {
        return Ok(input);
    }
    if !old.contains(&DYNAMIC) && !sizes.contains(&DYNAMIC) {
        return cx.reshape(input, sizes);
    }
    let shape = if sizes.iter().filter(|&&size| size == DYNAMIC).count() <= 1 {
        cx.dims(sizes)
    } else {
        let is_long = |size: &&usize| **size != 1;
        require!(
            old.iter().filter(is_long).eq(sizes.iter().filter(is_long)),
            "it has too many dynamic sizes"
        );
        let mut long = (0..old.len()).filter(|&axis| old[axis] != 1);
        let sources: Dims = sizes
            .iter()
            .map(|&size| if size == 1 { None } else { long.next() }.unwrap_or(old.len()))
            .collect();
        entries(cx, concatenate(cx, &[shape_of(cx, input), cx.dims(&[1])], 0)?, &sources)?
    };
    Ok(cx.build(tfl::Reshape { input, shape }, cx.ty(input).with_shape(sizes)))
}

/// A reshape in which each size is the product of some axes of some tensor.
pub(crate) fn regroup(cx: &Cx<'_>, input: Value, groups: &[(Value, &[usize])]) -> Attempt<Value> {
    let sizes = groups.iter().map(|&(of, axes)| Ok(count(&pick(&cx.sizes(of)?, axes))));
    let sizes = sizes.collect::<Attempt<Dims>>()?;
    if sizes.iter().filter(|&&size| size == DYNAMIC).count() <= 1 || cx.sizes(input)? == sizes {
        return reshape(cx, input, &sizes);
    }
    let size = |(&(of, axes), &size): (&(Value, &[usize]), &usize)| match size {
        DYNAMIC if axes.len() > 1 => {
            cx.reduce(tfl::ReduceProd::KIND, sizes_of(cx, of, axes)?, &[0], true)
        }
        DYNAMIC => sizes_of(cx, of, axes),
        _ => Ok(cx.dims(&[size])),
    };
    let shape =
        concatenate(cx, &groups.iter().zip(&sizes).map(size).collect::<Attempt<Values>>()?, 0)?;
    Ok(cx.build(tfl::Reshape { input, shape }, cx.ty(input).with_shape(&sizes)))
}

/// `input`, broadcast to the shape of `like`.
pub(crate) fn broadcast_like(cx: &Cx<'_>, input: Value, like: Value) -> Value {
    cx.shape(like).and_then(|shape| cx.broadcast_to(input, &shape)).unwrap_or_else(|_| {
        let element = cx.ty(input).element().cloned().unwrap_or(DType::F32.into());
        cx.build(
            tfl::BroadcastTo { input, shape: shape_of(cx, like) },
            cx.ty(like).with_element(element),
        )
    })
}

/// Pads as StableHLO does, with the scalar `fill` or else with zeros.
pub(crate) fn pad(
    cx: &Cx<'_>,
    input: Value,
    edges: &[Edge],
    fill: Option<Value>,
) -> Attempt<Value> {
    let needs_sizes = |edge: &Edge| edge.interior > 0 || edge.high < 0;
    if cx.shape(input).is_ok() || !edges.iter().any(needs_sizes) {
        return cx.pad(input, edges, fill);
    }
    let fill = fill.map_or_else(|| cx.scalar(input, 0.0), Ok)?;
    let mut x = Expr::new(cx, input);
    guard!(edges.len() == x.rank());
    for (axis, edge) in edges.iter().enumerate() {
        x = x.spread(axis, edge.interior.into(), fill);
    }
    let ends: Vec<_> = edges.iter().map(|edge| [edge.low, edge.high].map(Size::from)).collect();
    Ok(x.pad(&ends, fill).value)
}
