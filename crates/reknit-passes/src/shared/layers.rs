//! The builtin layers and pools, from the windows that every dialect is read into. None has an
//! activation, and all take their images as `[batch, spatial…, channels]`.

use reknit_ir::{IntoOp, OpKind};
use reknit_tensor::WindowAxis;

use crate::prelude::*;

/// A `fully_connected` without a bias.
pub fn dense(cx: &Cx<'_>, input: Value, filter: Value, keep_num_dims: bool) -> tfl::FullyConnected {
    tfl::FullyConnected {
        input,
        filter,
        bias: cx.absent(),
        fused_activation_function: Activation::None,
        weights_format: tfl::WeightsFormat::Default,
        keep_num_dims,
        asymmetric_quantize_inputs: None,
    }
}

/// What a dense layer without a bias gives for the vector `row`.
pub fn weighted_row(cx: &Cx<'_>, row: Value, filter: Value) -> Attempt<Value> {
    let &[units, depth] = &cx.shape(filter)?[..] else { return Err(NoMatch) };
    let product = tfl::BatchMatmul {
        x: cx.reshape(row, &[1, depth])?,
        y: filter,
        adj_x: false,
        adj_y: true,
        asymmetric_quantize_inputs: None,
    };
    cx.reshape(cx.build(product, cx.ty(row).with_shape(&[1, units])), &[units])
}

/// A `conv_2d`, or a `depthwise_conv_2d` if it has a `depth_multiplier`.
pub(crate) fn conv_2d(
    [input, filter, bias]: [Value; 3],
    padding: tfl::Padding,
    [rows, columns]: [WindowAxis; 2],
    depth_multiplier: Option<usize>,
) -> Op {
    let conv = tfl::Conv2d {
        input,
        filter,
        bias,
        padding,
        stride_h: rows.stride as i32,
        stride_w: columns.stride as i32,
        dilation_h_factor: rows.dilation as i32,
        dilation_w_factor: columns.dilation as i32,
        fused_activation_function: Activation::None,
    };
    let Some(multiplier) = depth_multiplier else { return conv.into_op() };
    let depthwise = Op { kind: tfl::DepthwiseConv2d::KIND, ..conv.into_op() };
    depthwise.with_attr("depth_multiplier", multiplier as i32)
}

/// A `conv_3d` over the three axes of `window`.
pub(crate) fn conv_3d(
    [input, filter, bias]: [Value; 3],
    padding: tfl::Padding,
    window: &[WindowAxis],
) -> Op {
    let conv = tfl::Conv3d {
        input,
        filter,
        bias,
        padding,
        stride_d: window[0].stride as i32,
        stride_h: window[1].stride as i32,
        stride_w: window[2].stride as i32,
        dilation_d_factor: window[0].dilation as i32,
        dilation_h_factor: window[1].dilation as i32,
        dilation_w_factor: window[2].dilation as i32,
        fused_activation_function: Activation::None,
    };
    conv.into_op()
}

/// A `max_pool_2d` or an `average_pool_2d`, which have the same attributes.
pub fn pool_2d(kind: OpKind, input: Value, padding: tfl::Padding, window: [WindowAxis; 2]) -> Op {
    let pool = tfl::MaxPool2d {
        input,
        padding,
        filter_height: window[0].size as i32,
        filter_width: window[1].size as i32,
        stride_h: window[0].stride as i32,
        stride_w: window[1].stride as i32,
        fused_activation_function: Activation::None,
    };
    Op { kind, ..pool.into_op() }
}

/// The padding of all axes of an image, from that of its spatial ones.
pub(crate) fn image_edges(spatial: impl IntoIterator<Item = Edge>) -> Vec<Edge> {
    [Edge::default()].into_iter().chain(spatial).chain([Edge::default()]).collect()
}
