//! Convolutions, their transposes, and the Fourier transform.

use reknit_ir::{Attr, DYNAMIC, SmolStr, Type};
use reknit_tensor::{Tensor, WindowAxis};

use super::build::{builtin, narrowed, retyped, transpose};
use crate::{prelude::*, shared::layers};

pub const LAYOUTS: &[Rule] = rules![move_channels_last];
pub(super) const RULES: &[Rule] = rules![legalize_tf_convolution];
pub const VOLUMES: &[Rule] = rules![legalize_conv_3d, legalize_backprop_input];
pub const REWRITES: &[Rule] = rules![desugar_xla_convolution, widen_rfft];

reknit_ir::families! {
    /// A 2-D convolution, of all channels together or of each by itself.
    Planar = |kind| kind == tf::Conv2d::KIND || kind == tf::DepthwiseConv2dNative::KIND;
    /// The transpose of a convolution.
    Backward = |kind| kind == tf::Conv2dBackpropInput::KIND || kind == tf::Conv3dBackpropInputV2::KIND;
    /// A convolution or a pool, whose images are its first operand.
    Sliding = |kind| kind.has_attr("data_format") && kind.has_attr("strides") && kind.operands[0] == "input";
}

/// An op on `NCHW` images → the same on `NHWC`, between transposes.
fn move_channels_last(cx: &Cx<'_>, op: Match<Sliding>) -> Rewrite {
    replace(with_channels_last(cx, &op)?)
}

pub(super) fn with_channels_last(cx: &Cx<'_>, op: &Op) -> Attempt<Value> {
    guard!(tf::channel_axis(op, 3) == 1);
    let filter = op.operands.get(1).map(|&it| cx.sizes(it)).transpose()?;
    let layout = tf::Window::of(op, &cx.sizes(op.operands[0])?, filter.as_deref())?.layout;
    let sizes = cx.sizes(op.results[0])?;
    guard!(sizes.len() == layout.len());
    let format = if layout.len() == 4 { "NHWC" } else { "NDHWC" };
    let mut moved = op
        .with_operand(0, transpose(cx, op.operands[0], &layout))
        .with_attr("data_format", SmolStr::from(format));
    for name in ["strides", "dilations", "ksize", "explicit_paddings"] {
        let list = op.attrs.get(name).and_then(Attr::to_ints).unwrap_or_default();
        let each = list.len() / layout.len();
        let list: Vec<i64> =
            layout.iter().flat_map(|at| &list[at * each..][..each]).copied().collect();
        moved = moved.with_attr(name, (each > 0).then_some(tf::List(list)));
    }
    let result = cx.build(moved, cx.ty(op.results[0]).with_shape(&pick(&sizes, &layout)));
    Ok(transpose(cx, result, &shape::invert(&layout)))
}

pub(super) fn padding(window: &tf::Window) -> tfl::Padding {
    if window.is_same { tfl::Padding::Same } else { tfl::Padding::Valid }
}

/// The `EXPLICIT` padding along every axis, if there is any.
pub(super) fn explicit_edges(window: &tf::Window) -> Option<Vec<Edge>> {
    let edges = layers::image_edges(window.axes.iter().map(|axis| axis.padding));
    (!window.is_same && edges.iter().any(|&it| it != Edge::default())).then_some(edges)
}

/// `Conv2D` and `DepthwiseConv2dNative` → `conv_2d` and `depthwise_conv_2d`.
fn legalize_tf_convolution(cx: &Cx<'_>, op: Match<Planar>) -> Rewrite {
    require!(cx.is_float(op.result), "LiteRT convolves no plain integers");
    let (conv, ty) =
        (planar(cx, &op, |input, edges| cx.pad(input, edges, None))?, cx.ty(op.result));
    replace(builtin(cx, conv, ty)?)
}

pub fn planar(cx: &Cx<'_>, op: &Op, pad: impl Fn(Value, &[Edge]) -> Attempt<Value>) -> Attempt<Op> {
    let (input, filter, is_depthwise) =
        (op.operands[0], op.operands[1], op.kind != tf::Conv2d::KIND);
    let (sizes, taps) = (cx.sizes(input)?, cx.shape(filter)?);
    let window = tf::Window::of(op, &sizes, Some(&taps))?;
    let (&[rows, columns], true) = (&window.axes[..], window.is_channels_last()) else {
        return Err(blocked!("its images are not `NHWC`"));
    };
    require!(
        is_depthwise || sizes[3] != DYNAMIC && sizes[3].is_multiple_of(taps[2]),
        "its channels are not known to divide into groups"
    );
    let input = explicit_edges(&window).map_or(Ok(input), |edges| pad(input, &edges))?;
    let channels = if is_depthwise { taps[2] * taps[3] } else { taps[3] };
    let bias = cx.tf_constant(Tensor::splat(cx.dtype(filter)?, &[channels], 0.0));
    let filter = if is_depthwise {
        let joined = [1, taps[0], taps[1], channels];
        let reshape = tf::Reshape { input: filter, shape: cx.tf_dims(&joined) };
        cx.build(reshape, cx.ty(filter).with_shape(&joined))
    } else {
        transpose(cx, filter, &[3, 0, 1, 2])
    };
    let depth_multiplier = if is_depthwise { Some(taps[3]) } else { None };
    Ok(layers::conv_2d([input, filter, bias], padding(&window), [rows, columns], depth_multiplier))
}

/// The window of an op whose images have the channels last, and no `EXPLICIT` padding.
fn plain_window(cx: &Cx<'_>, op: &Op, filter: Value, rank: usize) -> Attempt<tf::Window> {
    let unknown = Dims::from_elem(DYNAMIC, rank);
    let window = tf::Window::of(op, &unknown, Some(cx.ty(filter).shape().unwrap_or(&unknown)))?;
    require!(window.is_channels_last(), "its images do not have the channels last");
    require!(explicit_edges(&window).is_none(), "its padding is `EXPLICIT`");
    Ok(window)
}

/// A `conv_3d` with no bias, whose attributes its transpose has too.
fn volumetric(cx: &Cx<'_>, input: Value, filter: Value, window: &tf::Window) -> Op {
    layers::conv_3d([input, filter, cx.absent()], padding(window), &window.axes)
}

/// `Conv3D` → `conv_3d`.
fn legalize_conv_3d(cx: &Cx<'_>, op: Match<tf::Conv3d>) -> Rewrite {
    let window = plain_window(cx, &cx.body()[op.id], op.filter, 5)?;
    replace(builtin(cx, volumetric(cx, op.input, op.filter, &window), cx.ty(op.result))?)
}

/// `Conv2DBackpropInput` and `Conv3DBackpropInputV2` → `transpose_conv` and `conv_3d_transpose`.
fn legalize_backprop_input(cx: &Cx<'_>, op: Match<Backward>) -> Rewrite {
    let ([sizes, filter, input], ty) = ([0, 1, 2].map(|at| op.operands[at]), cx.ty(op.result));
    if op.kind == tf::Conv3dBackpropInputV2::KIND {
        let forward = volumetric(cx, input, filter, &plain_window(cx, &op, filter, 5)?);
        let operands = [narrowed(cx, sizes), filter, input, forward.operands[2]];
        return replace(builtin(
            cx,
            Op::new(tfl::Conv3dTranspose::KIND, operands, forward.attrs),
            ty,
        )?);
    }
    let window = plain_window(cx, &op, filter, 4)?;
    let mut weights = transpose(cx, filter, &[2, 0, 1, 3]);
    // The kernel has no dilation, so the filter gets the zeros.
    if window.axes.iter().any(|axis| axis.dilation > 1) {
        let gaps = [1, window.axes[0].dilation, window.axes[1].dilation, 1];
        weights =
            cx.pad(weights, &gaps.map(|it| Edge { interior: it - 1, ..Edge::default() }), None)?;
    }
    let conv = tfl::TransposeConv {
        output_shape: narrowed(cx, sizes),
        weights,
        input,
        bias: cx.absent(),
        padding: padding(&window),
        stride_w: window.axes[1].stride as i32,
        stride_h: window.axes[0].stride as i32,
        fused_activation_function: Activation::None,
    };
    replace(builtin(cx, conv, ty)?)
}

/// Gives a convolution on `NHWC` images of the shape `input` these dilations and this padding.
pub(super) fn with_window(conv: &Op, input: &[usize], axes: &[WindowAxis]) -> Attempt<Op> {
    let all = |part: fn(&WindowAxis) -> Vec<i64>| {
        let whole = [&[WindowAxis::UNIT], axes, &[WindowAxis::UNIT]].concat();
        tf::List(whole.iter().flat_map(part).collect())
    };
    let edges = all(|axis| vec![axis.padding.low, axis.padding.high]);
    let is_same = |(axis, &size): (&WindowAxis, &usize)| {
        (size != DYNAMIC || axis.stride == 1)
            && axis.padding == axis.same_padding(size.min(i32::MAX as usize))
    };
    let padding = match () {
        () if edges.0.iter().all(|&it| it == 0) => "VALID",
        () if axes.iter().zip(&input[1..]).all(is_same) => "SAME",
        () => "EXPLICIT",
    };
    require!(edges.0.iter().all(|&it| it >= 0), "it also crops");
    require!(padding != "EXPLICIT" || axes.len() == 2, "its padding is neither `SAME` nor `VALID`");
    Ok((conv.with_attr("dilations", all(|axis| vec![axis.dilation as i64])))
        .with_attr("strides", all(|axis| vec![axis.stride as i64]))
        .with_attr("padding", SmolStr::from(padding))
        .with_attr("explicit_paddings", (padding == "EXPLICIT").then_some(edges)))
}

/// A 2-D `XlaConvV2` → `Conv2D`, between transposes.
fn desugar_xla_convolution(cx: &Cx<'_>, op: Match<tf::XlaConvV2>) -> Rewrite {
    let dims = op.dims(4).ok_or_else(|| blocked!("it is not 2-D"))?;
    let (input, taps) = (cx.sizes(op.lhs)?, cx.shape(op.rhs)?);
    let [strides, spreads, dilations, edges] =
        [op.window_strides, op.lhs_dilation, op.rhs_dilation, op.padding].map(|it| cx.ints(it));
    let (strides, dilations, edges) = (strides?, dilations?, edges?);
    require!(spreads? == [1, 1] && op.batch_group_count == 1, "it spreads or groups its images");
    guard!(
        [input.len(), taps.len(), edges.len(), strides.len() + 2, dilations.len() + 2] == [4; 5]
    );
    guard!(strides.iter().chain(&dilations).all(|&it| it > 0));
    let axes = [0, 1].map(|at| WindowAxis {
        size: taps[dims.kernel[at + 1]],
        stride: strides[at] as usize,
        dilation: dilations[at] as usize,
        padding: Edge { low: edges[2 * at], high: edges[2 * at + 1], interior: 0 },
    });
    let filter = transpose(cx, op.rhs, &pick(&dims.kernel, &[1, 2, 3, 0]));
    let conv =
        Op::new(tf::Conv2d::KIND, [transpose(cx, op.lhs, &dims.input), filter], Default::default());
    let input = pick(&input, &dims.input);
    let conv = with_window(&conv, &input, &axes)?;
    let sizes = tf::Window::of(&conv, &input, Some(&cx.shape(filter)?))?
        .result_shape(&input, taps[dims.kernel[0]]);
    let images = cx.build(conv, cx.ty(op.result).with_shape(&sizes));
    replace(retyped(cx, transpose(cx, images, &shape::invert(&dims.output)), cx.ty(op.result))?)
}

/// `RFFT` → an `RFFT2D` of matrices with one row.
fn widen_rfft(cx: &Cx<'_>, op: Match<tf::Rfft>) -> Rewrite {
    let with_row = |value| {
        let mut sizes = cx.sizes(value)?;
        sizes.insert(sizes.len().checked_sub(1).ok_or(NoMatch)?, 1);
        Attempt::Ok(cx.ty(value).with_shape(&sizes))
    };
    let input =
        cx.build(tf::ExpandDims { input: op.input, dim: cx.i32s(&[], [-2]) }, with_row(op.input)?);
    let lengths = tf::ConcatV2 {
        input: cx.tf_dims(&[1]),
        rest: [op.fft_length, cx.i32s(&[], [0])][..].into(),
    };
    let fft_length = cx.build(lengths, Type::tensor(&[2], DType::I32));
    let input = cx.build(tf::Rfft2d { input, fft_length }, with_row(op.result)?);
    replace(cx.build(tf::Squeeze { input, squeeze_dims: tf::List(vec![-2]) }, cx.ty(op.result)))
}
