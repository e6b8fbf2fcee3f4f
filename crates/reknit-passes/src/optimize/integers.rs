//! `quantize(op(dequantize(q)…))` → `op(q…)`, wherever LiteRT has an 8-bit kernel that computes
//! the same. An op with any float input stays in floats: no hybrid op is made.

use reknit_ir::{QuantType, Traits, Type, Values};
use reknit_runtimes::{Scaling, scaling};
use reknit_tensor::{Tensor, WindowAxis};

use crate::{
    prelude::*,
    shared::{
        layers,
        quantized::{
            activation_parameters, integer_fault, one_scale, quantize_bias, require_weights,
        },
    },
};

pub(super) const RULES: &[Rule] =
    rules![fuse_quantized_layer, fuse_quantized_op, fuse_rescaling_pool];

/// The quantized value behind an operand.
fn quantized(cx: &Cx<'_>, operand: Value, role: &str) -> Attempt<Value> {
    let input = cx.def::<tfl::Dequantize>(operand).ok().map(|op| op.input);
    input
        .filter(|&it| cx.ty(it).quantization().is_some())
        .ok_or_else(|| blocked!("{role} is not quantized"))
}

/// `quantize(layer(dequantize(q), dequantize(w), b))` → `layer(q, w, b)`, with `b` in 32-bit integers.
fn fuse_quantized_layer(cx: &Cx<'_>, quantize: Match<tfl::Quantize>) -> Rewrite {
    let layer = cx.def::<Affine>(quantize.input)?;
    let (input, filter) = (
        quantized(cx, layer.input(), "the layer's input")?,
        quantized(cx, layer.filter(), "the layer's filter")?,
    );
    require!(cx.has_one_user(layer.result), "the layer's result is also used as floats");
    activation_parameters(&quantize.qtype)?;
    let (input_scale, _) = activation_parameters(&cx.ty(input))?;

    let filter_ty = cx.ty(filter);
    let weights = filter_ty.quantization().ok_or(NoMatch)?;
    require_weights(cx, filter, layer.channel_axis())?;
    let bias = if cx.is_absent(layer.bias()) {
        layer.bias()
    } else {
        quantize_bias(cx, layer.bias(), input_scale, weights)?
    };
    replace(fused(cx, layer.with_operands([input, filter, bias]), cx.ty(quantize.result))?)
}

/// Builds an op on quantized values, unless some runtime would misread it.
fn fused(cx: &Cx<'_>, op: Op, result: Type) -> Attempt<Value> {
    match integer_fault(cx, &op, &result) {
        Some(fault) => Err(blocked!("{}", fault.misreading().reason)),
        None => Ok(cx.build(op, result)),
    }
}

/// `quantize(op(dequantize(q)…))` → `op(q…)`, for any other op with an 8-bit kernel.
fn fuse_quantized_op(cx: &Cx<'_>, quantize: Match<tfl::Quantize>) -> Rewrite {
    let op = cx.def::<Op>(quantize.input)?;
    guard!(
        tfl::layer_operands(op.kind).is_none()
            && op.results.len() == 1
            && op.kind != tfl::Dequantize::KIND
            && !op.kind.is(Traits::CONSTANT)
    );
    guard!(op.operands.iter().any(|&operand| cx.def::<tfl::Dequantize>(operand).is_ok()));
    activation_parameters(&quantize.qtype)?;
    // A move takes its operand's scale, which `sink-dequantize` gives it.
    let rescales = scaling(op.kind, DType::I8)
        .is_some_and(|scaling| scaling != Scaling::Shared || !op.kind.is(Traits::MOVES));
    require!(
        rescales && op.kind.kernel.version(&quantize.qtype).is_some(),
        "`{}` has no 8-bit kernel that rescales",
        op.kind
    );
    require!(cx.has_one_user(op.result), "the result of `{}` is also used as floats", op.kind);

    let operand = |&operand: &Value| {
        if !cx.is_float(operand) {
            return Ok(operand);
        }
        let input = quantized(cx, operand, "an operand")?;
        activation_parameters(&cx.ty(input))?;
        Ok(input)
    };
    let operands = op.operands.iter().map(operand).collect::<Attempt<Values>>()?;
    replace(fused(cx, op.with_operands(operands), cx.ty(quantize.result))?)
}

/// A small `average_pool_2d` that changes the scale, which its kernel cannot → `depthwise_conv_2d`.
fn fuse_rescaling_pool(cx: &Cx<'_>, quantize: Match<tfl::Quantize>) -> Rewrite {
    /// The filter holds a byte for each channel and each element of the window.
    const MAX_WINDOW: usize = 16;
    let pool = cx.def::<tfl::AveragePool2d>(quantize.input)?;
    let input = cx.def::<tfl::Dequantize>(pool.input)?.input;
    guard!(cx.has_one_user(pool.result) && cx.ty(input).element() != quantize.qtype.element());
    activation_parameters(&quantize.qtype)?;
    let (input_scale, _) = activation_parameters(&cx.ty(input))?;
    let (height, width) = (pool.filter_height as usize, pool.filter_width as usize);
    require!(pool.padding == tfl::Padding::Valid, "a convolution would count the padding in");
    require!(height * width <= MAX_WINDOW, "the filter would be too large");
    let channels = *cx.sizes(input)?.last().filter(|&&it| it != shape::DYNAMIC).ok_or(NoMatch)?;

    let (shape, weight) = ([1, height, width, channels], f64::from(i8::MAX));
    let scale = 1.0 / weight / (height * width) as f64;
    let weights = QuantType { range: (-127, 127), ..one_scale(DType::I8, scale, 0) };
    let zeros = cx.build_constant(Tensor::splat(DType::F32, &[channels], 0.0));
    let bias = quantize_bias(cx, zeros, input_scale, &weights)?;
    let stored = Tensor::splat(DType::I8, &shape, weight);
    let filter = cx.build_constant_as(stored, &Type::tensor(&shape, weights))?;
    let window = [pool.stride_h, pool.stride_w]
        .map(|stride| WindowAxis { stride: stride as usize, ..WindowAxis::UNIT });
    let layer = layers::conv_2d([input, filter, bias], pool.padding, window, Some(1));
    let layer = layer.with_attr(Activation::ATTR, pool.fused_activation_function);
    replace(fused(cx, layer, cx.ty(quantize.result))?)
}
