//! Ops whose built-in kernels are slow, in forms that XNNPACK takes.
//!
//! Each rule here was timed. Others, for `pack`, long concatenations, masks and the like, only kept the
//! delegate's graph in one piece, which gained nothing.

use reknit_ir::{IntoOp, cost};
use reknit_tensor::{Tensor, WindowAxis};

use crate::{
    prelude::*,
    shared::{
        bounds::is_never_negative,
        dynamic::concatenate,
        layers::conv_2d,
        slices::{Cut, cut_along},
    },
};

pub(super) const RULES: &[Rule] = rules![
    flatten_conv_3d,
    broadcast_by_product,
    upsample_by_concatenation,
    pad_pooling_with_zeros,
    pad_beside_convolution,
];

/// On fewer elements, no kernel is slow enough to be worth another op.
const MIN_ELEMENTS: usize = 1024;

fn large_floats(cx: &Cx<'_>, value: Value) -> Attempt<Dims> {
    let sizes = cx.shape(value).or(Err(NoMatch))?;
    guard!(cx.dtype(value)? == DType::F32 && count(&sizes) >= MIN_ELEMENTS);
    Ok(sizes)
}

/// `conv_3d` → `conv_2d`: over time and all pixels if its window is one pixel, and else over each frame,
/// with those that its window reaches as further channels.
fn flatten_conv_3d(cx: &Cx<'_>, op: Match<tfl::Conv3d>) -> Rewrite {
    const MIN_PRODUCTS: u64 = 1 << 16;
    guard!(cost::multiply_adds(cx.body(), &cx.body()[op.id]) >= Some(MIN_PRODUCTS));
    let is_fixed = |value| cx.is_plain_constant(value) || cx.is_absent(value);
    require!(is_fixed(op.filter) && is_fixed(op.bias), "its weights are not constants");
    let (input, filter, whole) = (cx.shape(op.input)?, cx.shape(op.filter)?, cx.shape(op.result)?);
    let (&[batch, frames, height, width, channels], units) = (&input[..], filter[4]) else {
        return Err(NoMatch);
    };
    let axis = |at: usize, stride: i32, dilation: i32| WindowAxis {
        size: filter[at],
        stride: stride as usize,
        dilation: dilation as usize,
        ..WindowAxis::UNIT
    };
    let time = axis(0, op.stride_d, op.dilation_d_factor);
    let rows = axis(1, op.stride_h, op.dilation_h_factor);
    let columns = axis(2, op.stride_w, op.dilation_w_factor);
    let (image, window, sizes) = if [rows, columns].iter().all(|it| it.size == 1 && it.stride == 1)
    {
        let image = cx.reshape(op.input, &[batch, frames, height * width, channels])?;
        (image, [time, WindowAxis::UNIT], [batch, whole[1], height * width, units])
    } else {
        let image = frames_as_channels(cx, op.input, time, op.padding, whole[1])?;
        (image, [rows, columns], [batch * whole[1], whole[2], whole[3], units])
    };
    let taps = [units, window[0].size, window[1].size, cx.shape(image)?[3]];
    let filter = cx.reshape(cx.transpose(op.filter, &[4, 1, 2, 0, 3])?, &taps)?;
    let mut bias = op.bias;
    if cx.is_absent(bias) {
        bias = cx.build_constant(Tensor::splat(DType::F32, &[units], 0.0));
    }
    let flat = conv_2d([image, filter, bias], op.padding, window, None)
        .with_attr(Activation::ATTR, op.fused_activation_function);
    replace(cx.reshape(cx.build(flat, cx.ty(op.result).with_shape(&sizes)), &whole)?)
}

/// An image for each of so many `positions` of a window in time, with the channels of all its taps.
fn frames_as_channels(
    cx: &Cx<'_>,
    video: Value,
    time: WindowAxis,
    padding: tfl::Padding,
    positions: usize,
) -> Attempt<Value> {
    let (sizes, mut edges) = (cx.shape(video)?, [Edge::default(); 5]);
    if padding == tfl::Padding::Same {
        edges[1] = time.same_padding(sizes[1]);
    }
    let (padded, mut image) = (cx.pad(video, &edges, None)?, Dims::from_slice(&sizes[1..]));
    image[0] = sizes[0] * positions;
    let tap = |at: usize| {
        let cut = Cut { start: at * time.dilation, size: positions, stride: time.stride };
        cx.reshape(cut_along(cx, padded, 1, cut)?, &image)
    };
    concatenate(cx, &(0..time.size).map(tap).collect::<Attempt<Vec<_>>>()?, 3)
}

/// `broadcast_to(x)` → `x · 1`, with a one for each copy.
fn broadcast_by_product(cx: &Cx<'_>, op: Match<tfl::BroadcastTo>) -> Rewrite {
    const MAX_COPIES: usize = 1 << 14;
    let whole = large_floats(cx, op.result)?;
    guard!(whole.len() <= tfl::Mul::KIND.kernel.max_rank && cx.constant(op.input).is_err());
    let part = shape::with_rank(&cx.shape(op.input)?, whole.len());
    let copies: Dims = whole.iter().zip(&part).map(|(whole, part)| whole / part).collect();
    require!(count(&copies) <= MAX_COPIES, "the ones would take too much room");
    let ones = cx.build_constant(Tensor::splat(DType::F32, &copies, 1.0));
    replace(cx.binary(BinaryFn::Mul, cx.reshape(op.input, &part)?, ones)?)
}

/// `resize_nearest_neighbor` by small whole factors → each pixel joined to itself, and then each row.
fn upsample_by_concatenation(cx: &Cx<'_>, op: Match<tfl::ResizeNearestNeighbor>) -> Rewrite {
    /// The kernel copies a pixel at a time, which is fast enough for wide ones.
    const MAX_CHANNELS: usize = 32;
    const MAX_FACTOR: usize = 4;
    let (whole, part) = (large_floats(cx, op.result)?, cx.shape(op.input)?);
    guard!(whole.len() == 4 && part[3] <= MAX_CHANNELS && !op.align_corners);
    // The kernel finds each pixel by the inverse of the factor, which is exact for a power of two.
    let factor = |axis: usize| {
        (0..=MAX_FACTOR.ilog2()).map(|bits| 1 << bits).find(|it| it * part[axis] == whole[axis])
    };
    let (rows, columns) = factor(1).zip(factor(2)).ok_or(NoMatch)?;
    let wide = concatenate(cx, &vec![op.input; columns], 3)?;
    replace(cx.reshape(concatenate(cx, &vec![wide; rows], 2)?, &whole)?)
}

/// `max_pool_2d(padv2(x, c))` → `max_pool_2d(pad(x))`, if `c ≤ 0 ≤ x` and each window reaches `x`.
fn pad_pooling_with_zeros(cx: &Cx<'_>, pool: Match<tfl::MaxPool2d>) -> Rewrite {
    let pad = cx.def::<tfl::PadV2>(pool.input)?;
    large_floats(cx, pad.input)?;
    guard!(cx.splat(pad.constant_values)? <= 0.0 && pool.padding == tfl::Padding::Valid);
    let window = [1, pool.filter_height, pool.filter_width, 1];
    let reaches = |(edges, size): (&[i64], i32)| edges.iter().all(|&it| it < size.into());
    guard!(cx.ints(pad.padding)?.chunks(2).zip(window).all(reaches));
    require!(is_never_negative(cx, pad.input), "its input may be negative");
    cx.require_one_user(pad.result)?;
    let input = cx.build(tfl::Pad { input: pad.input, padding: pad.padding }, cx.ty(pad.result));
    replace(cx.build(tfl::MaxPool2d { input, ..pool.view }, cx.ty(pool.result)))
}

/// `convolution(transpose(pad(x)))` → `convolution(pad(transpose(x)))`, whose padding XNNPACK fuses.
fn pad_beside_convolution(cx: &Cx<'_>, layer: Match<Affine>) -> Rewrite {
    guard!([tfl::Conv2d::KIND, tfl::DepthwiseConv2d::KIND].contains(&layer.kind));
    let (padded, order) = cx.transpose_of(layer.input())?;
    let pad = cx.def::<tfl::Pad>(padded)?;
    large_floats(cx, pad.input)?;
    guard!(cx.has_one_user(padded) && cx.has_one_user(layer.input()));
    let edges = cx.ints(pad.padding)?;
    let padding =
        cx.i32s(&[4, 2], order.iter().flat_map(|&axis| [edges[2 * axis], edges[2 * axis + 1]]));
    let moved = tfl::Pad { input: cx.transpose(pad.input, &order)?, padding }.into_op();
    let input = cx.build(moved, cx.ty(layer.input()));
    replace(cx.build(layer.with_operand(0, input), cx.ty(layer.result)))
}
