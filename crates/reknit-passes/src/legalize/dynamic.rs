//! Sizes that are known only at run time, and the ops that take them as operands.

use reknit_ir::{DYNAMIC, IntoOp, Traits, Values};
use reknit_rewrite::Eagerness;
use reknit_tensor::Tensor;

use super::{elementwise, expr::Expr, known, movement};
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![
    legalize_dimension_size,
    legalize_dynamic_reshape,
    legalize_dynamic_broadcast,
    legalize_dynamic_iota,
    legalize_real_dynamic_slice,
    legalize_dynamic_pad,
];
pub(super) const BROADCASTS: &[Rule] = rules![broadcast_implicitly];

/// Builds an op of a kind that is not otherwise folded.
pub(super) fn eagerly(cx: &Cx<'_>, op: impl IntoOp, ty: reknit_ir::Type) -> Value {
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
pub(super) fn sizes_of(cx: &Cx<'_>, value: Value, axes: &[usize]) -> Attempt<Value> {
    let sizes = pick(&cx.sizes(value)?, axes);
    if sizes.contains(&DYNAMIC) {
        entries(cx, shape_of(cx, value), axes)
    } else {
        Ok(cx.dims(&sizes))
    }
}

/// Some elements of a vector.
pub(super) fn entries(cx: &Cx<'_>, params: Value, at: &[usize]) -> Attempt<Value> {
    if at.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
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
pub(super) fn regroup(cx: &Cx<'_>, input: Value, groups: &[(Value, &[usize])]) -> Attempt<Value> {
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

/// `get_dimension_size` → a constant, or an element of `shape`.
fn legalize_dimension_size(cx: &Cx<'_>, op: Match<hlo::GetDimensionSize>) -> Rewrite {
    match cx.sizes(op.operand)?[op.dimension] {
        DYNAMIC => replace(cx.reshape(sizes_of(cx, op.operand, &[op.dimension])?, &[])?),
        size => replace(cx.i32s(&[], [size as i64])),
    }
}

/// A list of sizes in the type that every kernel takes.
fn narrow(cx: &Cx<'_>, list: Value) -> Attempt<Value> {
    Ok(Expr::plain(cx, list)?.cast(DType::I32).value)
}

/// `dynamic_reshape` → `reshape`, which can work out one size by itself.
fn legalize_dynamic_reshape(cx: &Cx<'_>, op: Match<hlo::DynamicReshape>) -> Rewrite {
    let sizes = cx.sizes(op.result)?;
    if sizes.iter().filter(|&&size| size == DYNAMIC).count() <= 1 && !sizes.contains(&0) {
        return replace(reshape(cx, op.operand, &sizes)?);
    }
    let shape = narrow(cx, op.output_shape)?;
    replace(cx.build(tfl::Reshape { input: op.operand, shape }, cx.ty(op.result)))
}

/// `dynamic_broadcast_in_dim` → `broadcast_to`, after putting the axes in order and in place.
fn legalize_dynamic_broadcast(cx: &Cx<'_>, op: Match<hlo::DynamicBroadcastInDim>) -> Rewrite {
    let input =
        movement::align(cx, op.operand, &op.broadcast_dimensions, cx.sizes(op.result)?.len())?;
    let shape =
        if cx.is_verbatim() { op.output_dimensions } else { narrow(cx, op.output_dimensions)? };
    replace(cx.build(tfl::BroadcastTo { input, shape }, cx.ty(op.result)))
}

/// `dynamic_iota` → a broadcast of a `range`.
fn legalize_dynamic_iota(cx: &Cx<'_>, op: Match<hlo::DynamicIota>) -> Rewrite {
    replace(iota(
        cx,
        cx.dtype(op.result)?,
        &cx.sizes(op.result)?,
        op.output_shape,
        op.iota_dimension,
    )?)
}

/// Counts up along `axis`, in the shape that is declared as `sizes` and given by `shape`.
pub(super) fn iota(
    cx: &Cx<'_>,
    dtype: DType,
    sizes: &[usize],
    shape: Value,
    axis: usize,
) -> Attempt<Value> {
    let counted = if matches!(dtype, DType::F32 | DType::I64) { dtype } else { DType::I32 };
    let [start, delta] = [0.0, 1.0].map(|it| cx.build_constant(Tensor::splat(counted, &[], it)));
    let limit = match sizes[axis] {
        DYNAMIC => {
            cx.reshape(Expr::plain(cx, entries(cx, shape, &[axis])?)?.cast(counted).value, &[])?
        }
        size => cx.scalar(start, size as f64)?,
    };
    let range =
        cx.build(tfl::Range { start, limit, delta }, cx.ty(start).with_shape(&[sizes[axis]]));
    let row = cx.cast(range, dtype);
    if sizes.len() == 1 {
        return Ok(row);
    }
    let input = reshape(cx, row, &movement::aligned(&[sizes[axis]], &[axis], sizes.len()))?;
    Ok(cx
        .build(tfl::BroadcastTo { input, shape: narrow(cx, shape)? }, cx.ty(row).with_shape(sizes)))
}

/// `real_dynamic_slice` → `strided_slice`.
fn legalize_real_dynamic_slice(cx: &Cx<'_>, op: Match<hlo::RealDynamicSlice>) -> Rewrite {
    let [begin, end, strides] =
        [op.start_indices, op.limit_indices, op.strides].map(|it| narrow(cx, it));
    replace(
        cx.build(movement::strided_slice(op.operand, [begin?, end?, strides?]), cx.ty(op.result)),
    )
}

/// A `dynamic_pad` of the edges → `padv2`, and a `slice` in case an edge is negative.
fn legalize_dynamic_pad(cx: &Cx<'_>, op: Match<hlo::DynamicPad>) -> Rewrite {
    require!(cx.is_splat_of(op.interior_padding, 0.0), "it may put elements between the others");
    let rank = cx.sizes(op.operand)?.len();
    let [low, high] = [op.edge_padding_low, op.edge_padding_high]
        .map(|it| narrow(cx, it).map(|it| Expr::new(cx, it)));
    let (low, high) = (low?, high?);
    let column = |edge: Expr<'_>| cx.reshape(edge.max(0).value, &[rank, 1]);
    let padding = concatenate(cx, &[column(low)?, column(high)?], 1)?;
    let pad = tfl::PadV2 { input: op.operand, padding, constant_values: op.padding_value };
    let input = cx.build(pad, cx.ty(op.result).with_shape(&vec![DYNAMIC; rank]));
    let size = low + high + shape_of(cx, op.operand);
    replace(cx.build(
        tfl::Slice { input, begin: (-low).max(0).value, size: size.value },
        cx.ty(op.result),
    ))
}

reknit_ir::families! {
    /// A StableHLO op whose builtin counterpart may broadcast.
    Pointwise = |kind| kind.builtin.is_none() && kind.is(Traits::ELEMENTWISE) && kind.operands.len() == 2
        || kind == hlo::Select::KIND;
}

/// `op(broadcast(x), y)` → the builtin `op(x, y)`.
///
/// Only here is it known that `y` has the whole of a dynamic shape. Static ones can wait.
fn broadcast_implicitly(cx: &Cx<'_>, op: Match<Pointwise>) -> Rewrite {
    guard!(cx.is_verbatim() || cx.ty(op.result).static_shape().is_none());
    let (rank, mut new) =
        (cx.rank(op.result)?, elementwise::counterpart(cx, &op).or(Err(NoMatch))?);
    guard!(
        new.kind.is(Traits::BROADCASTS)
            && rank <= new.kind.kernel.max_rank
            && new.operands == op.operands
    );
    let is_whole = |&it: &Value| cx.ty(it).shape() == cx.ty(op.result).shape();
    let is_plain = |it: &Value| is_whole(it) && known::broadcast_of(cx, *it).is_err();
    let anchor =
        op.operands.iter().position(is_plain).or_else(|| op.operands.iter().position(is_whole));
    let anchor = anchor.ok_or(NoMatch)?;
    for (_, operand) in new.operands.iter_mut().enumerate().filter(|it| it.0 != anchor) {
        let Ok((mut source, mut axes)) = known::broadcast_of(cx, *operand) else { continue };
        while let Ok((inner, inner_axes)) = known::broadcast_of(cx, source) {
            (source, axes) = (inner, pick(&axes, &inner_axes));
        }
        *operand = movement::align(cx, source, &axes, rank)?;
    }
    guard!(new.operands != op.operands);
    replace(cx.build(new, cx.ty(op.result)))
}
