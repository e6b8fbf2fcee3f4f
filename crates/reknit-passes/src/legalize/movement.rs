//! Ops that move data and compute nothing.

use reknit_ir::{DYNAMIC, func};
use reknit_tensor::Tensor;

use super::dynamic;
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
    replace(dynamic::reshape(cx, op.operand, &cx.shape(op.result)?)?)
}

/// `transpose` → `transpose`.
fn legalize_transpose(cx: &Cx<'_>, op: Match<hlo::Transpose>) -> Rewrite {
    replace(cx.transpose(op.operand, &op.permutation)?)
}

/// A shape of `rank` axes with `sizes` at `axes`, and ones elsewhere.
pub(super) fn aligned(sizes: &[usize], axes: &[usize], rank: usize) -> Dims {
    let mut shape = Dims::from_elem(1, rank);
    axes.iter().zip(sizes).for_each(|(&axis, &size)| shape[axis] = size);
    shape
}

/// `operand` in a shape in which NumPy's broadcasting puts its axes at `axes`.
pub(super) fn align(cx: &Cx<'_>, operand: Value, axes: &[usize], rank: usize) -> Attempt<Value> {
    let sizes = cx.sizes(operand)?;
    require!(
        shape::are_axes(axes, rank) && axes.len() == sizes.len(),
        "its axes do not match its operand"
    );
    let (shape, sorted) =
        (aligned(&sizes, axes, rank), cx.transpose(operand, &shape::argsort(axes))?);
    let is_in_place = shape::with_rank(&cx.sizes(sorted)?, rank) == shape;
    if is_in_place { Ok(sorted) } else { dynamic::reshape(cx, sorted, &shape) }
}

/// `broadcast_in_dim` → `broadcast_to`, after putting the axes in order and in place.
fn legalize_broadcast(cx: &Cx<'_>, op: Match<hlo::BroadcastInDim>) -> Rewrite {
    let shape = cx.shape(op.result)?;
    replace(cx.broadcast_to(align(cx, op.operand, &op.broadcast_dimensions, shape.len())?, &shape)?)
}

/// `reverse` → `reverse_v2`.
fn legalize_reverse(cx: &Cx<'_>, op: Match<hlo::Reverse>) -> Rewrite {
    replace(cx.reverse(op.operand, &op.dimensions))
}

/// The elements that a slice takes along one axis. A dynamic size stands for the rest of it.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) start: usize,
    pub(super) size: usize,
    pub(super) stride: usize,
}

impl Cut {
    pub(super) fn whole(size: usize) -> Cut {
        Cut { start: 0, size, stride: 1 }
    }
}

pub(crate) fn strided_slice(input: Value, [begin, end, strides]: [Value; 3]) -> tfl::StridedSlice {
    tfl::StridedSlice {
        input,
        begin,
        end,
        strides,
        begin_mask: 0,
        end_mask: 0,
        ellipsis_mask: 0,
        new_axis_mask: 0,
        shrink_axis_mask: 0,
        offset: false,
    }
}

/// A `slice`, or a `strided_slice` if it skips elements.
pub(super) fn cut(cx: &Cx<'_>, input: Value, cuts: &[Cut]) -> Attempt<Value> {
    let list = |field: fn(&Cut) -> usize| cuts.iter().map(field).collect::<Dims>();
    let (starts, sizes) = (list(|it| it.start), list(|it| it.size));
    let strides = list(|it| if it.size > 1 { it.stride } else { 1 });
    if strides.iter().all(|&stride| stride == 1) && !cx.is_verbatim() {
        return cx.slice(input, &starts, &sizes);
    }
    let ends = list(|it| match it.size {
        DYNAMIC => i32::MAX as usize,
        0 => it.start,
        size => it.start + (size - 1) * it.stride + 1,
    });
    let slice = strided_slice(input, [starts, ends, strides].map(|it| cx.dims(&it)));
    Ok(cx.build(slice, cx.ty(input).with_shape(&sizes)))
}

pub(super) fn cut_along(cx: &Cx<'_>, input: Value, axis: usize, along: Cut) -> Attempt<Value> {
    let mut cuts: Vec<Cut> = cx.sizes(input)?.into_iter().map(Cut::whole).collect();
    cuts[axis] = along;
    cut(cx, input, &cuts)
}

/// `slice` → `slice`, or `strided_slice` if it skips elements.
fn legalize_slice(cx: &Cx<'_>, op: Match<hlo::Slice>) -> Rewrite {
    let steps = op.start_indices.iter().zip(&op.strides).zip(cx.shape(op.result)?);
    let cuts: Vec<Cut> =
        steps.map(|((&start, &stride), size)| Cut { start, size, stride }).collect();
    require!(cuts.len() == cx.sizes(op.operand)?.len(), "its bounds do not match its operand");
    replace(cut(cx, op.operand, &cuts)?)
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
