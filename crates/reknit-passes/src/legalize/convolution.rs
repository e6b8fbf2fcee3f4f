use reknit_tensor::{Tensor, WindowAxis};

use super::window::{self, Windowed};
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![legalize_convolution];

/// A 1-D or 2-D `convolution`, in any layout → `conv_2d` or `depthwise_conv_2d`.
fn legalize_convolution(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let dims = &op.dimension_numbers;
    require!(op.batch_group_count == 1, "it divides the batch into groups");
    let window = match op.window(&cx.shape(op.rhs)?)?[..] {
        [columns] => [WindowAxis::UNIT, columns],
        [rows, columns] => [rows, columns],
        ref other => {
            return Err(blocked!("it has {} spatial dimensions, not one or two", other.len()));
        }
    };
    let dtype = cx.dtype(op.result).map_err(|_| blocked!("it is quantized"))?;
    let arranged =
        |operand: Value, axes: &[usize]| cx.transpose(cx.real_values(operand, dtype), axes);
    let input = as_2d(cx, arranged(op.lhs, &dims.input)?)?;
    let filter = as_2d(cx, cx.reverse(arranged(op.rhs, &dims.kernel)?, &op.reversed_axes()))?;

    let Windowed { input, padding, positions: [height, width] } =
        window::apply(cx, input, window, None, true)?;
    let (batch, filter_shape, groups) =
        (cx.shape(input)?[0], cx.shape(filter)?, op.feature_group_count);
    let channels = filter_shape[0];
    let conv = tfl::Conv2d {
        input,
        filter,
        bias: cx.build_constant(Tensor::splat(dtype, &[channels], 0.0)),
        padding,
        stride_h: window[0].stride as i32,
        stride_w: window[1].stride as i32,
        dilation_h_factor: window[0].dilation as i32,
        dilation_w_factor: window[1].dilation as i32,
        fused_activation_function: Activation::None,
    };
    let ty = cx.ty(op.result).with_shape(&[batch, height, width, channels]);
    let is_depthwise = groups > 1 && filter_shape[3] == 1;
    let output = if is_depthwise {
        cx.build(depthwise(cx, conv, channels / groups)?, ty)
    } else {
        cx.build(conv, ty)
    };
    let channels_last = cx.reshape(output, &pick(&cx.shape(op.result)?, &dims.output))?;
    replace(cx.transpose(channels_last, &shape::invert(&dims.output))?)
}

/// Gives a channels-last tensor with one spatial axis a height of one.
fn as_2d(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    match cx.shape(value)?[..] {
        [first, width, last] => cx.reshape(value, &[first, 1, width, last]),
        _ => Ok(value),
    }
}

fn depthwise(cx: &Cx<'_>, conv: tfl::Conv2d, multiplier: usize) -> Attempt<tfl::DepthwiseConv2d> {
    Ok(tfl::DepthwiseConv2d {
        input: conv.input,
        filter: cx.transpose(conv.filter, &[3, 1, 2, 0])?,
        bias: conv.bias,
        padding: conv.padding,
        stride_h: conv.stride_h,
        stride_w: conv.stride_w,
        dilation_h_factor: conv.dilation_h_factor,
        dilation_w_factor: conv.dilation_w_factor,
        depth_multiplier: multiplier as i32,
        fused_activation_function: conv.fused_activation_function,
    })
}
