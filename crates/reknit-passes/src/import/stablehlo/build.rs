//! Builders and matchers of StableHLO ops. The builders infer the result's type, bear with dynamic
//! sizes, and leave out what does nothing.

use reknit_ir::{Attr, Constant, DYNAMIC, QuantType, Type, Values, foreign};
use reknit_tensor::Tensor;

use crate::prelude::*;

pub fn constant(cx: &Cx<'_>, value: impl Into<Constant>) -> Value {
    let value = value.into();
    let ty = value.ty();
    cx.build(hlo::Constant { value: Attr::Elements(value) }, ty)
}

/// `ty` with its axes permuted, the quantized one too.
pub fn permuted(ty: &Type, permutation: &[usize]) -> Attempt<Type> {
    let shape = pick(ty.shape().ok_or(NoMatch)?, permutation);
    let Some(old) = ty.quantization() else { return Ok(ty.with_shape(&shape)) };
    let axis = permutation.iter().position(|&it| Some(it) == old.axis);
    Ok(Type::tensor(&shape, QuantType { axis, ..old.clone() }))
}

pub fn transpose(cx: &Cx<'_>, operand: Value, permutation: &[usize]) -> Attempt<Value> {
    if shape::is_identity(permutation) {
        return Ok(operand);
    }
    let ty = permuted(&cx.ty(operand), permutation)?;
    Ok(cx.build(hlo::Transpose { operand, permutation: permutation.into() }, ty))
}

/// The type of `value` in another shape.
pub fn resized(cx: &Cx<'_>, value: Value, shape: &[usize]) -> Attempt<Type> {
    let ty = cx.ty(value);
    require!(
        ty.quantization().is_none_or(|it| it.axis.is_none()),
        "an operand has a scale for each channel"
    );
    Ok(ty.with_shape(shape))
}

pub fn reshape(cx: &Cx<'_>, operand: Value, shape: &[usize]) -> Attempt<Value> {
    if *cx.shape(operand)? == *shape {
        return Ok(operand);
    }
    Ok(cx.build(hlo::Reshape { operand }, resized(cx, operand, shape)?))
}

pub fn slice(cx: &Cx<'_>, operand: Value, starts: Dims, limits: Dims) -> Attempt<Value> {
    let sizes: Dims = starts.iter().zip(&limits).map(|(start, limit)| limit - start).collect();
    if cx.shape(operand)? == sizes {
        return Ok(operand);
    }
    let strides = Dims::from_elem(1, sizes.len());
    let slice = hlo::Slice { operand, start_indices: starts, limit_indices: limits, strides };
    Ok(cx.build(slice, resized(cx, operand, &sizes)?))
}

pub fn concatenate(cx: &Cx<'_>, inputs: Values, dimension: usize) -> Attempt<Value> {
    if let &[only] = &inputs[..] {
        return Ok(only);
    }
    let (first, mut shape) = (inputs[0], cx.shape(inputs[0])?);
    for &input in &inputs[1..] {
        let mut sizes = cx.shape(input)?;
        guard!(sizes.len() == shape.len());
        shape[dimension] += sizes[dimension];
        sizes[dimension] = shape[dimension];
        require!(
            sizes == shape && cx.ty(input).element() == cx.ty(first).element(),
            "the operands' types do not join"
        );
    }
    Ok(cx.build(hlo::Concatenate { inputs, dimension }, resized(cx, first, &shape)?))
}

/// The sizes of `value` after padding.
pub fn padded(cx: &Cx<'_>, value: Value, edges: &[Edge]) -> Attempt<Dims> {
    let old = cx.sizes(value)?;
    let size = |(edge, &size): (&Edge, &usize)| match size {
        DYNAMIC => Some(DYNAMIC),
        _ => edge.padded(size),
    };
    let sizes: Option<Dims> = edges.iter().zip(&old).map(size).collect();
    sizes.filter(|it| it.len() == old.len()).ok_or(NoMatch)
}

pub fn pad(cx: &Cx<'_>, operand: Value, edges: &[Edge], fill: Value) -> Attempt<Value> {
    if edges.iter().all(|&edge| edge == Edge::default()) {
        return Ok(operand);
    }
    let pad = hlo::Pad {
        operand,
        padding_value: fill,
        edge_padding_low: edges.iter().map(|edge| edge.low).collect(),
        edge_padding_high: edges.iter().map(|edge| edge.high).collect(),
        interior_padding: edges.iter().map(|edge| edge.interior).collect(),
    };
    Ok(cx.build(pad, resized(cx, operand, &padded(cx, operand, edges)?)?))
}

/// The `padding` attribute of a window.
pub fn padding(edges: &[Edge]) -> Constant {
    let sides = edges.iter().flat_map(|edge| [edge.low.into(), edge.high.into()]).collect();
    Tensor::from_ints(DType::I64, &[edges.len(), 2], sides).into()
}

/// Broadcasts the axes of `operand` to these `axes` of `like`.
pub fn broadcast(cx: &Cx<'_>, operand: Value, axes: &[usize], like: Value) -> Attempt<Value> {
    let Ok(shape) = cx.shape(like) else { return dynamic_broadcast(cx, operand, axes, like) };
    let broadcast = hlo::BroadcastInDim { operand, broadcast_dimensions: axes.into() };
    Ok(cx.build(broadcast, resized(cx, operand, &shape)?))
}

/// Broadcasts the axes of `operand` to these `axes` of the shape that `like` has when it runs.
pub fn dynamic_broadcast(
    cx: &Cx<'_>,
    operand: Value,
    axes: &[usize],
    like: Value,
) -> Attempt<Value> {
    let sizes = cx.sizes(like)?;
    let vector = Type::tensor(&[sizes.len()], reknit_ir::Element::Opaque("index".into()));
    let broadcast = hlo::DynamicBroadcastInDim {
        operand,
        output_dimensions: cx.build(foreign::ShapeOf { operand: like }, vector),
        broadcast_dimensions: axes.into(),
        known_expanding_dimensions: None,
        known_nonexpanding_dimensions: None,
    };
    Ok(cx.build(broadcast, resized(cx, operand, &sizes)?))
}

/// Matches a broadcast, and gives its operand and the place of each of that one's axes.
pub fn broadcast_of(cx: &Cx<'_>, value: Value) -> Attempt<(Value, Dims)> {
    let fixed = cx.def::<hlo::BroadcastInDim>(value);
    fixed.map(|it| (it.operand, it.view.broadcast_dimensions)).or_else(|_| {
        let dynamic = cx.def::<hlo::DynamicBroadcastInDim>(value)?;
        Ok((dynamic.operand, dynamic.view.broadcast_dimensions))
    })
}

/// The constant that `value` repeats along all axes but `axis`, in any shape, with one element for
/// each index of that axis.
pub fn per_channel(cx: &Cx<'_>, value: Value, axis: usize) -> Attempt<Constant> {
    let sizes = cx.sizes(value)?;
    let (source, axes) = broadcast_of(cx, value).unwrap_or((value, (0..sizes.len()).collect()));
    let (constant, channels) = (cx.constant(source)?, sizes[axis]);
    let is_repeated = |(&size, &place): (&usize, &usize)| size == 1 || place == axis;
    if constant.count() == channels && constant.shape().iter().zip(&axes).all(is_repeated) {
        return Ok(constant);
    }
    let number = constant.splat_value().filter(|_| channels != DYNAMIC);
    let number = number.ok_or_else(|| blocked!("the constant varies within a channel"))?;
    Ok(Tensor::splat(constant.dtype(), &[channels], number).into())
}
