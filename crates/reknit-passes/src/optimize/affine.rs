//! Constants that fold into the convolution or dense layer before or after them. A batch norm is
//! a few of them in a row.

use reknit_ir::{DYNAMIC, IntoOp, QuantType};
use reknit_rewrite::Eagerness;
use reknit_tensor::WindowAxis;

use super::{KEEP_INPUT_SCALES, activation::require_fusable, views::Layer};
use crate::{prelude::*, shared::layers::weighted_row};

pub(super) const RULES: &[Rule] =
    rules![fuse_bias, fuse_scale, fuse_input_shift, fuse_input_scale, fuse_padding];

/// Scaling more weights than this takes longer than the op that it saves is worth.
pub(super) const MAX_SCALED_WEIGHTS: usize = 1 << 25;

/// A constant as a vector along its last axis, of one element if it is a splat.
fn as_vector(cx: &Cx<'_>, c: Value) -> Attempt<Value> {
    let shape = cx.shape(c)?;
    if cx.splat(c).is_ok() && count(&shape) > 0 {
        let corner = Dims::from_elem(0, shape.len());
        return cx.reshape(cx.slice(c, &corner, &Dims::from_elem(1, shape.len()))?, &[1]);
    }
    require!(
        count(&shape) == *shape.last().unwrap_or(&1),
        "the constant varies along more than the channels"
    );
    cx.reshape(c, &[count(&shape)])
}

/// `vector` in a shape that broadcasts along `axis` of `tensor`.
fn along_axis(cx: &Cx<'_>, vector: Value, tensor: Value, axis: usize) -> Attempt<Value> {
    let (mut shape, length) = (Dims::from_elem(1, cx.rank(tensor)?), cx.shape(vector)?[0]);
    *shape.get_mut(axis).ok_or(NoMatch)? = length;
    cx.reshape(vector, &shape)
}

/// Matches `dequantize(quantize(c))`.
fn fake_quantized(cx: &Cx<'_>, value: Value) -> Attempt<Match<tfl::Quantize>> {
    let quantize = cx.def::<tfl::Quantize>(cx.def::<tfl::Dequantize>(value)?.input)?;
    guard!(cx.is_plain_constant(quantize.input));
    Ok(quantize)
}

/// The quantized constant `q` of `dequantize(q)`, or that which fake quantization amounts to.
fn quantized_constant(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    if let Ok(quantize) = fake_quantized(cx, value) {
        return cx.fold(&cx.body()[quantize.id], &cx.ty(quantize.result), Eagerness::Insistent);
    }
    let input = cx.def::<tfl::Dequantize>(value)?.input;
    guard!(cx.ty(input).quantization().is_some() && cx.constant(input).is_ok());
    Ok(input)
}

/// The constant that `value` is, rounded and clipped if it is quantized.
fn real_constant(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    if cx.is_plain_constant(value) {
        return Ok(value);
    }
    let input = quantized_constant(cx, value)?;
    cx.fold(&tfl::Dequantize { input }.into_op(), &cx.ty(value), Eagerness::Insistent)
}

fn require_constant_bias(cx: &Cx<'_>, bias: Value) -> Attempt<()> {
    require!(
        cx.is_absent(bias) || cx.is_plain_constant(bias),
        "the layer's bias is not a constant"
    );
    Ok(())
}

/// Matches `layer ∘ c`, and gives the layer and `c` as a scalar or a vector over the channels.
fn layer_and_constant(cx: &Cx<'_>, op: &Match<Binary>) -> Attempt<(Match<Layer>, Value)> {
    let split = |(x, c)| Some((cx.def::<Layer>(x).ok()?, real_constant(cx, c).ok()?));
    let (layer, c) = op.orders().find_map(split).ok_or(NoMatch)?;
    guard!(cx.is_float(op.result));
    require_fusable(cx, &layer, layer.result)?;
    let (own, whole) = (cx.ty(layer.result), cx.ty(op.result));
    let only_adds_axes = |(own, whole): (&[usize], &[usize])| {
        op.function == BinaryFn::Add && *shape::with_rank(own, whole.len()) == *whole
    };
    require!(
        own == whole || own.static_shape().zip(whole.static_shape()).is_some_and(only_adds_axes),
        "the constant broadcasts the layer's result"
    );
    let c = as_vector(cx, c)?;
    // A dense layer's bias may be an input. Adding to it is still less work than to the result.
    let is_input = op.function == BinaryFn::Add
        && layer.kind == tfl::FullyConnected::KIND
        && cx.def::<Op>(layer.bias()).is_err();
    if !is_input {
        require_constant_bias(cx, layer.bias())?;
    }
    Ok((layer, c))
}

/// Replaces `op` by `layer` with other weights and `op`'s activation.
fn fused(cx: &Cx<'_>, op: &Match<Binary>, layer: &Match<Layer>, weights: [Value; 2]) -> Rewrite {
    let new = layer.with_weights(weights[0], weights[1]).with_attr(Activation::ATTR, op.activation);
    let result = cx.build(new, cx.ty(layer.result));
    replace(match cx.ty(result) == cx.ty(op.result) {
        true => result,
        false => cx.reshape(result, &cx.shape(op.result)?)?,
    })
}

/// `bias ± c`, with an element for each of the layer's channels.
fn shifted_bias(cx: &Cx<'_>, layer: &Match<Layer>, function: BinaryFn, c: Value) -> Attempt<Value> {
    let of_result = cx.ty(layer.result).shape().and_then(|shape| shape.last().copied());
    let of_filter = || cx.shape(layer.filter()).ok()?.get(layer.channel_axis()).copied();
    let channels = of_result.filter(|&it| it != DYNAMIC).or_else(of_filter);
    let channels = channels.ok_or_else(|| blocked!("the number of channels is not known"))?;
    let is_zero = cx.is_absent(layer.bias()) || cx.is_splat_of(layer.bias(), 0.0);
    let bias = match function {
        BinaryFn::Add if is_zero => c,
        _ if is_zero => cx.unary(UnaryFn::Neg, c)?,
        _ => {
            guard!(cx.dtype(layer.bias())? == cx.dtype(c)?);
            cx.binary(function, as_vector(cx, layer.bias())?, c)?
        }
    };
    guard!(shape::broadcasts_to(&cx.shape(bias)?, &[channels]));
    cx.broadcast_to(bias, &[channels])
}

/// `layer(x, w, b) ± c` → `layer(x, w, b ± c)`.
fn fuse_bias(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Add | BinaryFn::Sub));
    let (layer, c) = layer_and_constant(cx, &op)?;
    // These kernels need a bias, so `add_missing_bias` comes first.
    let needs_bias = [tfl::Conv2d::KIND, tfl::DepthwiseConv2d::KIND].contains(&layer.kind);
    guard!(!needs_bias || !cx.is_absent(layer.bias()));
    fused(cx, &op, &layer, [layer.filter(), shifted_bias(cx, &layer, op.function, c)?])
}

/// `layer(x, w, b) · c` → `layer(x, w · c, b · c)`, and the same for a division.
fn fuse_scale(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Mul | BinaryFn::Div));
    let (layer, c) = layer_and_constant(cx, &op)?;
    let (filter, axis) = (layer.filter(), layer.channel_axis());
    let filter = match cx.transpose_of(filter) {
        Ok((input, order)) => {
            let axis = *order.get(axis).ok_or(NoMatch)?;
            cx.transpose(scaled_filter(cx, input, op.function, c, axis)?, &order)?
        }
        Err(_) => scaled_filter(cx, filter, op.function, c, axis)?,
    };
    let bias = match cx.is_absent(layer.bias()) {
        true => layer.bias(),
        false => cx.binary(op.function, layer.bias(), c)?,
    };
    fused(cx, &op, &layer, [filter, bias])
}

/// Float weights, multiplied or divided by the vector `c` along `axis`.
pub(super) fn scaled(
    cx: &Cx<'_>,
    weights: Value,
    by: BinaryFn,
    c: Value,
    axis: usize,
) -> Attempt<Value> {
    require!(
        cx.is_plain_constant(weights) && cx.dtype(weights)? == cx.dtype(c)?,
        "the layer's weights are not a float constant"
    );
    require!(count(&cx.shape(weights)?) <= MAX_SCALED_WEIGHTS, "the layer has too many weights");
    // Otherwise a sum of infinities of both signs would be a NaN where there was none.
    require!(cx.holds(c, Property::Finite), "the constant is not finite");
    require!(by == BinaryFn::Mul || cx.holds(c, Property::NonZero), "the divisor holds a zero");
    cx.binary(by, weights, along_axis(cx, c, weights, axis)?)
}

/// A filter, multiplied or divided by `c` along `axis`. If it is quantized, its steps are scaled too.
fn scaled_filter(
    cx: &Cx<'_>,
    filter: Value,
    by: BinaryFn,
    c: Value,
    axis: usize,
) -> Attempt<Value> {
    let Ok(steps) = quantized_constant(cx, filter) else { return scaled(cx, filter, by, c, axis) };
    let old_ty = cx.ty(steps);
    let old = old_ty.quantization().ok_or(NoMatch)?;
    let is_uniform = cx.shape(c)?[0] == 1;
    require!(is_uniform || old.axis == Some(axis), "the weights have no scale for each channel");
    let positive_part = cx.binary(BinaryFn::Max, c, cx.scalar(c, 0.0)?)?;
    require!(cx.holds(positive_part, Property::NonZero), "a scale must stay positive");

    let factors = cx.cast(if is_uniform { cx.reshape(c, &[])? } else { c }, DType::F64);
    let scales = cx.constant(cx.binary(by, cx.build_constant(old.scales.clone()), factors)?)?;
    let qtype = old_ty.with_element(QuantType { scales, ..old.clone() });
    let Ok(quantize) = fake_quantized(cx, filter) else {
        require!(cx.holds(c, Property::Finite), "the constant is not finite");
        let input = cx.build_constant_as(cx.constant(steps)?, &qtype)?;
        return Ok(cx.build(tfl::Dequantize { input }, cx.ty(filter)));
    };
    let input = scaled(cx, quantize.input, by, c, axis)?;
    let new = tfl::Quantize { input, qtype: qtype.clone() }.into_op();
    let stored = |op: &Op, ty| -> Attempt<Value> {
        let constant = cx.constant(cx.fold(op, ty, Eagerness::Insistent)?)?;
        Ok(cx.cast(cx.build_constant(constant), DType::I32))
    };
    let (lhs, rhs) = (stored(&cx.body()[quantize.id], &old_ty)?, stored(&new, &qtype)?);
    let are_same = cx.build(tfl::Equal { lhs, rhs }, old_ty.with_element(DType::Bool));
    require!(cx.holds(are_same, Property::NonZero), "a weight would round to another step");
    Ok(cx.build(tfl::Dequantize { input: cx.build(new, qtype) }, cx.ty(filter)))
}

/// Matches `layer(x ∘ c)` for one of two functions. Gives the function, `x`, and `c` as a scalar
/// or, before a dense layer, as a vector along a row.
fn input_and_constant(
    cx: &Cx<'_>,
    layer: &Affine,
    functions: [BinaryFn; 2],
) -> Attempt<(BinaryFn, Value, Value)> {
    let op = cx.def::<Binary>(layer.input())?;
    guard!(functions.contains(&op.function) && cx.is_float(op.result));
    let (x, c) = cx.with_constant(&op)?;
    let shape = cx.shape(c)?;
    let is_row = layer.kind == tfl::FullyConnected::KIND
        && matches!(cx.ty(layer.filter()).shape(), Some(&[_, depth]) if *shape == [depth]);
    guard!(is_row || count(&shape) == 1);
    require_fusable(cx, &cx.body()[op.id], op.result)?;
    require!(cx.ty(x) == cx.ty(op.result), "the constant broadcasts the layer's input");
    Ok((op.function, x, cx.reshape(c, &[count(&shape)])?))
}

/// `layer(x ± c, w, b)` → `layer(x, w, b ± layer(c, w))`.
fn fuse_input_shift(cx: &Cx<'_>, layer: Match<Affine>) -> Rewrite {
    let (function, x, c) = input_and_constant(cx, &layer, [BinaryFn::Add, BinaryFn::Sub])?;
    require!(
        layer.attrs.get("padding").and_then(|it| it.as_str()) != Some("SAME"),
        "the zeros of the padding are not shifted"
    );
    require_constant_bias(cx, layer.bias())?;
    // LiteRT's converter leaves a layer alone whose weights are stored quantized.
    let is_float =
        cx.is_plain_constant(layer.filter()) || fake_quantized(cx, layer.filter()).is_ok();
    let filter = real_constant(cx, layer.filter()).ok().filter(|_| is_float);
    let filter = filter.filter(|&it| cx.ty(it).dtype() == cx.ty(c).dtype());
    let filter = filter.ok_or_else(|| blocked!("the layer's weights are not a float constant"))?;
    require!(cx.holds(c, Property::Finite), "the constant is not finite");

    let (shape, is_scalar) = (cx.shape(filter)?, cx.shape(c)?[0] == 1);
    let shift = if is_scalar {
        let taps = shape::other_axes(shape.len(), &[layer.channel_axis()]);
        cx.binary(BinaryFn::Mul, cx.reduce(tfl::Sum::KIND, filter, &taps, false)?, c)?
    } else {
        require!(!cx.is_absent(layer.bias()), "the layer has no bias to take the shift");
        weighted_row(cx, c, filter)?
    };
    let bias = shifted_bias(cx, &cx.op(layer.id)?, function, shift)?;
    guard!(cx.is_plain_constant(bias));
    let bias = if is_scalar { cx.pseudo_const(bias)? } else { bias };
    replace(cx.build(layer.with_operands([x, layer.filter(), bias]), cx.ty(layer.result)))
}

/// `layer(x · c, w, b)` → `layer(x, w · c, b)`, and the same for a division.
fn fuse_input_scale(cx: &Cx<'_>, layer: Match<Affine>) -> Rewrite {
    let (function, x, c) = input_and_constant(cx, &layer, [BinaryFn::Mul, BinaryFn::Div])?;
    let is_scalar = cx.shape(c)?[0] == 1;
    guard!(is_scalar || !cx.options().flag(&KEEP_INPUT_SCALES));
    let filter = scaled(cx, layer.filter(), function, c, 1)?;
    require!(cx.has_one_user(layer.filter()), "other ops use the same weights");
    let filter = if is_scalar { cx.pseudo_const(filter)? } else { filter };
    replace(cx.build(layer.with_operands([x, filter, layer.bias()]), cx.ty(layer.result)))
}

/// `convolution(pad(x))` → `convolution(x)` with `SAME` padding.
fn fuse_padding(cx: &Cx<'_>, layer: Match<Layer>) -> Rewrite {
    let pad = cx.def::<tfl::Pad>(layer.operands[0])?;
    guard!(layer.kind != tfl::TransposeConv::KIND);
    guard!(layer.attrs.get("padding").and_then(|it| it.as_str()) == Some("VALID"));
    guard!(cx.ty(pad.input).element() == cx.ty(pad.result).element());
    let (ty, filter) = (cx.ty(pad.input), cx.shape(layer.filter())?);
    let input = ty.shape().ok_or(NoMatch)?;
    let (spatial, taps) = match filter[..] {
        [_, _, _, _] => (&["h", "w"][..], &filter[1..3]),
        [_, _, _, _, _] => (&["d", "h", "w"][..], &filter[..3]),
        _ => return Err(NoMatch),
    };
    guard!(input.len() == filter.len() && !input[1..].contains(&DYNAMIC));
    let attr = |name: String| layer.attrs.get(&name).and_then(|it| it.to_int()?.try_into().ok());
    let mut same = vec![0; 2 * input.len()];
    for (at, axis) in spatial.iter().enumerate() {
        let window = WindowAxis {
            size: taps[at],
            stride: attr(format!("stride_{axis}")).ok_or(NoMatch)?,
            dilation: attr(format!("dilation_{axis}_factor")).ok_or(NoMatch)?,
            ..WindowAxis::UNIT
        };
        let edge = window.same_padding(input[at + 1]);
        same[2 * at + 2..][..2].copy_from_slice(&[edge.low, edge.high]);
    }
    require!(cx.ints(pad.padding)? == same, "`SAME` would pad in another way");
    let new = layer.with_operand(0, pad.input).with_attr("padding", tfl::Padding::Same);
    replace(cx.build(new, cx.ty(layer.result)))
}
