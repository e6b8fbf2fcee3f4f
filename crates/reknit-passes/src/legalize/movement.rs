//! Ops that move data and compute nothing.

use reknit_ir::func;
use reknit_tensor::Tensor;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![
    legalize_constant,
    legalize_iota,
    legalize_reshape,
    legalize_transpose,
    legalize_broadcast,
    legalize_reverse,
    legalize_slice,
    legalize_concatenate,
    legalize_pad,
];

/// `stablehlo.constant` → `arith.constant`, or `pseudo_qconst` if it is quantized.
fn legalize_constant(cx: &Cx<'_>, op: Match<hlo::Constant>) -> Rewrite {
    let (ty, value) = (cx.ty(op.result), op.view.value);
    replace(match ty.quantization() {
        Some(_) => cx.build(tfl::QConst { qtype: ty.clone(), value }, ty),
        None => cx.build(func::Constant { value }, ty),
    })
}

/// An `iota` too large to fold → a broadcast of one row.
fn legalize_iota(cx: &Cx<'_>, op: Match<hlo::Iota>) -> Rewrite {
    const MAX_LENGTH: usize = 1 << 24;
    let (shape, axis) = (cx.shape(op.result)?, op.iota_dimension);
    require!(shape[axis] <= MAX_LENGTH, "it counts past {MAX_LENGTH}");
    let row = shape::reduced(&shape, &shape::other_axes(shape.len(), &[axis]), true);
    replace(
        cx.broadcast_to(
            cx.build_constant(Tensor::iota(cx.dtype(op.result)?, &row, axis)?),
            &shape,
        )?,
    )
}

/// `reshape` → `reshape`.
fn legalize_reshape(cx: &Cx<'_>, op: Match<hlo::Reshape>) -> Rewrite {
    replace(cx.reshape(op.operand, &cx.shape(op.result)?)?)
}

/// `transpose` → `transpose`.
fn legalize_transpose(cx: &Cx<'_>, op: Match<hlo::Transpose>) -> Rewrite {
    replace(cx.transpose(op.operand, &op.permutation)?)
}

/// `broadcast_in_dim` → `broadcast_to`, after putting the axes in order and in place.
fn legalize_broadcast(cx: &Cx<'_>, op: Match<hlo::BroadcastInDim>) -> Rewrite {
    let (from, to, axes) = (cx.shape(op.operand)?, cx.shape(op.result)?, &op.broadcast_dimensions);
    let mut aligned = Dims::from_elem(1, to.len());
    axes.iter().zip(&from).for_each(|(&axis, &size)| aligned[axis] = size);
    let sorted = cx.transpose(op.operand, &shape::argsort(axes))?;
    let is_in_place = shape::with_rank(&cx.shape(sorted)?, to.len()) == aligned;
    replace(cx.broadcast_to(if is_in_place { sorted } else { cx.reshape(sorted, &aligned)? }, &to)?)
}

/// `reverse` → `reverse_v2`.
fn legalize_reverse(cx: &Cx<'_>, op: Match<hlo::Reverse>) -> Rewrite {
    replace(cx.reverse(op.operand, &op.dimensions))
}

/// `slice` → `slice`, or `strided_slice` if it skips elements.
fn legalize_slice(cx: &Cx<'_>, op: Match<hlo::Slice>) -> Rewrite {
    let sizes = cx.shape(op.result)?;
    let strides: Dims = op
        .strides
        .iter()
        .zip(&sizes)
        .map(|(&stride, &size)| if size > 1 { stride } else { 1 })
        .collect();
    if strides.iter().all(|&stride| stride == 1) {
        return replace(cx.slice(op.operand, &op.start_indices, &sizes)?);
    }
    // The limits were meant for the old strides.
    let end = |axis: usize| {
        op.start_indices[axis] + (sizes[axis] * strides[axis]).saturating_sub(strides[axis] - 1)
    };
    let slice = tfl::StridedSlice {
        input: op.operand,
        begin: cx.dims(&op.start_indices),
        end: cx.dims(&(0..sizes.len()).map(end).collect::<Dims>()),
        strides: cx.dims(&strides),
        begin_mask: 0,
        end_mask: 0,
        ellipsis_mask: 0,
        new_axis_mask: 0,
        shrink_axis_mask: 0,
        offset: false,
    };
    replace(cx.build(slice, cx.ty(op.result)))
}

/// `concatenate` → `concatenation`, or its one operand that is not empty.
fn legalize_concatenate(cx: &Cx<'_>, op: Match<hlo::Concatenate>) -> Rewrite {
    let ty = cx.ty(op.result);
    if let Some(&whole) =
        op.inputs.iter().find(|&&input| cx.ty(input) == ty && ty.static_shape().is_some())
    {
        return replace(whole);
    }
    let values = op.inputs.iter().map(|&input| cx.requantize(input, op.result)).collect();
    let axis = op.dimension as i32;
    replace(cx.build(
        tfl::Concatenation { values, axis, fused_activation_function: Activation::None },
        ty,
    ))
}

/// `pad` → `pad` or `padv2`, with a slice for negative edges.
fn legalize_pad(cx: &Cx<'_>, op: Match<hlo::Pad>) -> Rewrite {
    let [input, fill] = [op.operand, op.padding_value].map(|it| cx.requantize(it, op.result));
    replace(cx.pad(input, &op.edges(), Some(fill))?)
}
