//! JAX's quantizer has no quantized types. It calls functions named `uniform_quantize` and
//! `uniform_dequantize`, with an inverse scale and a zero point, and spells each layer out:
//!
//! ```text
//! (convert(q) ⊗ convert(w) − z ⊗ w) · scale      with constant weights
//! convert((q − z) ⊗ (p − y)) · scale             between two activations
//! ```
//!
//! As with a composite, the name is trusted, and so is a term `z ⊗ w` that was computed before.

use reknit_ir::{Attr, QuantType, Type, func};
use reknit_passes::{
    import::{prepare::quantized_layers::Product, stablehlo::build},
    prelude::*,
    shared::quantized::one_scale,
};
use reknit_tensor::Tensor;

pub(super) const RULES: &[Rule] = rules![compose_quantized_layer, remove_unused_quantize_call];

/// A call that converts `input` to or from the type `quantization`.
struct Conversion {
    input: Value,
    quantization: QuantType,
}

fn conversion(cx: &Cx<'_>, value: Value, name: &str) -> Attempt<Conversion> {
    let call = cx.def::<func::Call>(value)?;
    let &[input, inverse_scale, zero_point] = &call.arguments[..] else { return Err(NoMatch) };
    guard!(cx.body()[call.id].results.len() == 1 && cx.sizes(input)? == cx.sizes(value)?);
    let dtypes = [cx.dtype(input)?, cx.dtype(value)?];
    guard!(dtypes.contains(&DType::F32) && dtypes.contains(&DType::I8));
    guard!(cx.dtype(zero_point)? == DType::I8 && cx.function_name(&call.callee).contains(name));
    let scale = f64::from(1.0 / cx.splat(inverse_scale)? as f32);
    require!(scale.is_normal() && scale > 0.0, "its scale is not a positive number");
    let quantization = one_scale(DType::I8, scale, cx.splat(zero_point)? as i64);
    Ok(Conversion { input, quantization })
}

/// Matches `convert(uniform_quantize(x))`, and gives `x` quantized, its scale and its zero point.
fn activation(cx: &Cx<'_>, value: Value) -> Attempt<(Value, f64, i64)> {
    let call = cx.def::<hlo::Convert>(value)?.operand;
    let Conversion { input, quantization } = conversion(cx, call, "uniform_quantize")?;
    let (scale, zero_point) = quantization.per_tensor().ok_or(NoMatch)?;
    let ty = cx.ty(input).with_element(quantization);
    Ok((cx.build(hlo::UniformQuantize { operand: input }, ty), scale, zero_point))
}

/// `uniform_dequantize(uniform_quantize(a layer in integers))` → the layer on quantized types.
fn compose_quantized_layer(cx: &Cx<'_>, call: Match<func::Call>) -> Rewrite {
    let output = conversion(cx, call.result, "uniform_dequantize")?;
    let rescaled = conversion(cx, output.input, "uniform_quantize")?;
    require!(output.quantization == rescaled.quantization, "the two calls differ in their scales");
    let scaled = cx.def::<hlo::Multiply>(rescaled.input)?;
    let product = match cx.def::<hlo::Subtract>(scaled.lhs) {
        Ok(centred) => with_weights(cx, &centred, scaled.rhs)?,
        Err(_) => between_activations(cx, scaled.lhs, scaled.rhs)?,
    };
    let operand = cx.build(product, cx.ty(output.input).with_element(output.quantization));
    replace(cx.build(hlo::UniformDequantize { operand }, cx.ty(call.result)))
}

fn with_weights(cx: &Cx<'_>, centred: &hlo::Subtract, scale: Value) -> Attempt<Op> {
    let product = cx.def::<Product>(centred.lhs)?;
    let (input, input_scale, _) = activation(cx, product.operands[0])?;
    let offset = build::broadcast_of(cx, centred.rhs).map_or(centred.rhs, |(source, _)| source);
    require!(cx.constant(offset).is_ok(), "what is subtracted from the product is not a constant");

    let (rank, filter) = (cx.rank(product.result)?, product.operands[1]);
    let (filter_axis, result_axis) = match product.0.view::<hlo::Convolution>() {
        Some(conv) => (conv.dimension_numbers.kernel[0], conv.dimension_numbers.output[rank - 1]),
        None => {
            let dot: hlo::DotGeneral = product.0.view().ok_or(NoMatch)?;
            let free = dot.dot_dimension_numbers.rhs_free(cx.rank(filter)?);
            (*free.last().ok_or(NoMatch)?, rank - 1)
        }
    };
    let stored = cx.cast(filter, DType::I8);
    let lost = cx.binary(BinaryFn::Sub, filter, cx.cast(stored, cx.dtype(filter)?))?;
    require!(
        cx.tensor(lost).is_ok_and(|it| it.all(|value| value == 0.0)),
        "the weights are not 8-bit constants"
    );
    let merged = cx.build_constant(build::per_channel(cx, scale, result_axis)?);
    let channels = count(&cx.shape(merged)?);
    let merged = cx.cast(cx.reshape(merged, &[channels])?, DType::F64);
    let scales = cx.tensor(cx.binary(BinaryFn::Div, merged, cx.scalar(merged, input_scale)?)?)?;
    require!(scales.all(|it| it.is_normal() && it > 0.0), "a scale is not a positive number");
    let weights = QuantType {
        axis: Some(filter_axis),
        scales: scales.into(),
        zero_points: Tensor::splat(DType::I64, &[channels], 0.0).into(),
        ..cx.ty(input).quantization().ok_or(NoMatch)?.clone()
    };
    let ty: Type = cx.ty(filter).with_element(weights);
    let filter = cx.build(hlo::Constant { value: Attr::Elements(cx.constant(stored)?) }, ty);
    Ok(product.with_operands([input, filter]))
}

fn between_activations(cx: &Cx<'_>, sum: Value, scale: Value) -> Attempt<Op> {
    let product = cx.def::<Product>(cx.def::<hlo::Convert>(sum)?.operand)?;
    let centred = |value: Value| {
        let difference = cx.def::<hlo::Subtract>(value)?;
        let (quantized, scale, zero_point) = activation(cx, difference.lhs)?;
        require!(
            cx.is_splat_of(difference.rhs, zero_point as f64),
            "what is subtracted from an operand is not its zero point"
        );
        Ok((quantized, scale))
    };
    let ((lhs, lhs_scale), (rhs, rhs_scale)) =
        (centred(product.operands[0])?, centred(product.operands[1])?);
    require!(
        (cx.splat(scale)? / (lhs_scale * rhs_scale) - 1.0).abs() < 1e-5,
        "the factor is not the product of the operands' scales"
    );
    Ok(product.with_operands([lhs, rhs]))
}

/// A call of `uniform_quantize` whose result is not used → nothing.
fn remove_unused_quantize_call(cx: &Cx<'_>, call: Match<func::Call>) -> Rewrite {
    guard!(cx.users(call.result).is_empty());
    conversion(cx, call.result, "uniform_quantize")?;
    // Nothing uses the replacement either, so it goes at once.
    let zeros = Tensor::splat(cx.dtype(call.result)?, &cx.shape(call.result)?, 0.0);
    replace(cx.build_constant(zeros))
}
