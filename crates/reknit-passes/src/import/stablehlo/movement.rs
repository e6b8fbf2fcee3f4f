//! Ops that move data and compute nothing.

use reknit_ir::func;
use reknit_tensor::Tensor;

use crate::{
    prelude::*,
    shared::{
        dynamic,
        slices::{Cut, cut},
    },
};

pub const RULES: &[Rule] = rules![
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
pub fn aligned(sizes: &[usize], axes: &[usize], rank: usize) -> Dims {
    let mut shape = Dims::from_elem(1, rank);
    axes.iter().zip(sizes).for_each(|(&axis, &size)| shape[axis] = size);
    shape
}

/// `operand` in a shape in which NumPy's broadcasting puts its axes at `axes`.
pub fn align(cx: &Cx<'_>, operand: Value, axes: &[usize], rank: usize) -> Attempt<Value> {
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

/// `slice` → `slice`, or `strided_slice` if it skips elements.
fn legalize_slice(cx: &Cx<'_>, op: Match<hlo::Slice>) -> Rewrite {
    replace(cut(cx, op.operand, &cuts_of(cx, &op)?)?)
}

pub fn cuts_of(cx: &Cx<'_>, op: &Match<hlo::Slice>) -> Attempt<Vec<Cut>> {
    let steps = op.start_indices.iter().zip(&op.strides).zip(cx.shape(op.result)?);
    let cuts: Vec<Cut> =
        steps.map(|((&start, &stride), size)| Cut { start, size, stride }).collect();
    require!(cuts.len() == cx.sizes(op.operand)?.len(), "its bounds do not match its operand");
    Ok(cuts)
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
    replace(dynamic::pad(cx, input, &op.edges(), Some(fill))?)
}
