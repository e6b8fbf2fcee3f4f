//! Ops that the GPU delegate has, but not in all their forms.

use reknit_ir::Values;

use super::{forms::with_number, rank};
use crate::{
    prelude::*,
    shared::ops::{self, is_per_tensor},
};

pub(super) const RULES: &[Rule] = rules![
    raise_to_three_axes,
    spell_out_broadcast,
    cast_through_floats,
    expand_ceil,
    expand_add_n,
    take_beta_out_of_softmax,
    crop_transposed_convolution,
];

reknit_ir::families! {
    /// An op that the delegate does only on images.
    Cropping = |kind| {
        [tfl::MirrorPad::KIND, tfl::Pad::KIND, tfl::PadV2::KIND, tfl::Slice::KIND, tfl::StridedSlice::KIND].contains(&kind)
    };
}

/// A slice or a padding of one or two dimensions → one of three, between reshapes.
fn raise_to_three_axes(cx: &Cx<'_>, op: Match<Cropping>) -> Rewrite {
    let (shape, whole) = (cx.shape(op.operands[0])?, cx.shape(op.result)?);
    guard!((1..3).contains(&shape.len()) && whole.len() == shape.len() && is_per_tensor(cx, &op));
    let added = 3 - shape.len();
    let mut new = op.with_operand(0, cx.reshape(op.operands[0], &shape::with_rank(&shape, 3))?);
    // What each list says of an axis that is left alone.
    let mut lists: &[&[i64]] = if op.kind == tfl::Slice::KIND { &[&[0], &[1]] } else { &[&[0, 0]] };
    if let Some(it) = op.view::<tfl::StridedSlice>() {
        guard!(it.ellipsis_mask | it.new_axis_mask | it.shrink_axis_mask == 0);
        lists = &[&[0], &[1], &[1]];
        new = new.with_attr("begin_mask", it.begin_mask << added);
        new = new.with_attr("end_mask", it.end_mask << added);
    }
    for (at, row) in (1..).zip(lists) {
        let (ints, mut sizes) = (cx.ints(op.operands[at])?, cx.shape(op.operands[at])?);
        guard!(sizes.first() == Some(&shape.len()) && cx.holds(op.operands[at], Property::FitsI32));
        sizes[0] = 3;
        new = new.with_operand(at, cx.i32s(&sizes, row.repeat(added).into_iter().chain(ints)));
    }
    let raised = cx.build(new, cx.ty(op.result).with_shape(&shape::with_rank(&whole, 3)));
    replace(cx.reshape(raised, &whole)?)
}

/// Repeats a branch of a `select_v2` that is no scalar constant, or one of two factors
/// that are both smaller than their product.
fn spell_out_broadcast(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let whole = cx.shape(op.result)?;
    guard!(count(&whole) > 0 && whole.len() <= rank::MAX_RANK);
    let is_constant = |it: Value| cx.constant(it).is_ok();
    let at = if op.kind == tfl::SelectV2::KIND {
        guard!(cx.is_float(op.result));
        let is_partial = |it| {
            cx.shape(it).is_ok_and(|shape| shape != whole && !(shape.is_empty() && is_constant(it)))
        };
        (1..3).find(|&at| is_partial(op.operands[at])).ok_or(NoMatch)?
    } else {
        let is_partial = |it| cx.shape(it).is_ok_and(|shape| count(&shape) < count(&whole));
        guard!(op.kind == tfl::Mul::KIND);
        guard!(op.operands.iter().all(|&it| is_partial(it)));
        usize::from(is_constant(op.operands[0]))
    };
    let mut operands: Values = op.operands.clone();
    operands[at] = match count(&cx.shape(operands[at])?) {
        1 if is_constant(operands[at]) => cx.reshape(operands[at], &[])?,
        _ => cx.broadcast_to(operands[at], &whole)?,
    };
    replace(cx.build(op.with_operands(operands), cx.ty(op.result)))
}

/// A cast between `i1` and `i32` → two, through `f32`.
fn cast_through_floats(cx: &Cx<'_>, op: Match<tfl::Cast>) -> Rewrite {
    let (from, to) = (cx.dtype(op.input)?, cx.dtype(op.result)?);
    guard!(matches!((from, to), (DType::Bool, DType::I32) | (DType::I32, DType::Bool)));
    replace(cx.cast(cx.cast(op.input, DType::F32), to))
}

/// `ceil(x)` → `−floor(−x)`.
fn expand_ceil(cx: &Cx<'_>, op: Match<tfl::Ceil>) -> Rewrite {
    replace(cx.unary(UnaryFn::Neg, cx.unary(UnaryFn::Floor, cx.unary(UnaryFn::Neg, op.x)?)?)?)
}

/// `add_n(a, b, c…)` → `a + b + c…`.
fn expand_add_n(cx: &Cx<'_>, op: Match<tfl::AddN>) -> Rewrite {
    let (&first, rest) = op.inputs.split_first().ok_or(NoMatch)?;
    guard!(rest.len() > 1 && cx.dtype(first).is_ok());
    replace(rest.iter().try_fold(first, |sum, &it| cx.binary(BinaryFn::Add, sum, it))?)
}

/// `softmax(x)` with a factor `β` → `softmax(β · x)` with none.
fn take_beta_out_of_softmax(cx: &Cx<'_>, op: Match<tfl::Softmax>) -> Rewrite {
    guard!(op.beta != 1.0 && cx.is_float(op.input));
    let input = with_number(cx, BinaryFn::Mul, op.input, op.beta.into())?;
    replace(cx.build(tfl::Softmax { input, beta: 1.0 }, cx.ty(op.result)))
}

/// A `transpose_conv` whose padding the GPU would misplace → one without padding, and a `slice`.
fn crop_transposed_convolution(cx: &Cx<'_>, op: Match<tfl::TransposeConv>) -> Rewrite {
    guard!(ops::node(cx, op.id)?.gpu_flaw().is_some() && op.padding == tfl::Padding::Same);
    let (input, filter, wanted) =
        (cx.shape(op.input)?, cx.shape(op.weights)?, cx.shape(op.result)?);
    let (mut whole, mut starts) = (wanted.clone(), Dims::from_elem(0, wanted.len()));
    for (axis, stride) in [(1, op.stride_h), (2, op.stride_w)] {
        whole[axis] = input[axis].saturating_sub(1) * stride as usize + filter[axis];
        require!(whole[axis] >= wanted[axis], "the filter is smaller than its stride");
        starts[axis] = (whole[axis] - wanted[axis]) / 2;
    }
    let output_shape = cx.dims(&whole);
    let unpadded = tfl::TransposeConv { output_shape, padding: tfl::Padding::Valid, ..op.view };
    replace(cx.slice(cx.build(unpadded, cx.ty(op.result).with_shape(&whole)), &starts, &wanted)?)
}
