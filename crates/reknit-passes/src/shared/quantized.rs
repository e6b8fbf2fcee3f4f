//! What LiteRT's 8-bit kernels demand of the types of their operands.

use reknit_ir::{QuantType, Type};
use reknit_rewrite::Eagerness;
use reknit_runtimes::{IntegerFault, IntegerOp};
use reknit_tensor::Tensor;

use super::expr::Expr;
use crate::prelude::*;

/// Values of `f32` that are stored in all of the range of `storage`, with one scale.
pub fn one_scale(storage: DType, scale: f64, zero_point: i64) -> QuantType {
    QuantType {
        storage,
        expressed: DType::F32,
        range: QuantType::full_range(storage),
        axis: None,
        scales: Tensor::splat(DType::F64, &[], scale).into(),
        zero_points: Tensor::splat(DType::I64, &[], zero_point as f64).into(),
    }
}

/// The scale and the zero point of a value that an 8-bit kernel can take or give.
pub(crate) fn activation_parameters(ty: &Type) -> Attempt<(f64, i64)> {
    let quantization = ty.quantization().ok_or(NoMatch)?;
    require!(
        quantization.storage == DType::I8,
        "`{}` is not a signed 8-bit type",
        quantization.storage
    );
    require!(
        quantization.range == QuantType::full_range(DType::I8),
        "the kernel would not keep to a narrow range"
    );
    quantization.per_tensor().ok_or_else(|| blocked!("an activation has a scale for each channel"))
}

/// Checks that the kernels take `filter`, whose output channels lie along `axis`.
pub fn require_weights(cx: &Cx<'_>, filter: Value, axis: usize) -> Attempt<()> {
    let ty = cx.ty(filter);
    let weights = ty.quantization().ok_or(NoMatch)?;
    require!(cx.constant(filter).is_ok(), "the filter is not a constant");
    require!(
        weights.storage == DType::I8 && weights.zero_points.splat_value() == Some(0.0),
        "the weights are not symmetric 8-bit integers"
    );
    // The kernels add two products in 16 bits, which two of (−128)² would overflow.
    require!(
        weights.range.0 > -128 || cx.holds(filter, Property::AboveI8Min),
        "the weights hold −128, which the kernels do not allow"
    );
    require!(
        weights.axis.is_none_or(|it| it == axis),
        "the weights' scales are not one for each output channel"
    );
    Ok(())
}

/// The kernels add the bias to their accumulator, so its scale must be the accumulator's.
pub(crate) fn quantize_bias(
    cx: &Cx<'_>,
    bias: Value,
    input_scale: f64,
    weights: &QuantType,
) -> Attempt<Value> {
    let bias = match cx.def::<tfl::Dequantize>(bias) {
        Ok(op) => cx.fold(&cx.body()[op.id], &cx.ty(bias), Eagerness::Insistent).unwrap_or(bias),
        Err(_) => bias,
    };
    require!(cx.is_plain_constant(bias), "the bias is not a constant");
    let bias = cx.reshape(bias, &[count(&cx.shape(bias)?)])?;
    let accumulator = accumulator(cx, input_scale, weights)?;
    let scales = cx.build_constant(accumulator.scales.clone());
    let steps = cx.binary(BinaryFn::Div, cx.cast(bias, DType::F64), scales)?;
    require!(
        cx.holds(steps, Property::FitsI32),
        "the bias is too large for the scales of the input and the weights"
    );
    let qtype = cx.ty(bias).with_element(accumulator);
    let quantize = reknit_ir::IntoOp::into_op(tfl::Quantize { input: bias, qtype: qtype.clone() });
    cx.fold(&quantize, &qtype, Eagerness::Insistent)
}

/// The type in which a layer adds its products up, for a vector of its output channels.
pub fn accumulator(cx: &Cx<'_>, input_scale: f64, weights: &QuantType) -> Attempt<QuantType> {
    let filter_scales = cx.build_constant(weights.scales.clone());
    let scales = cx.binary(BinaryFn::Mul, filter_scales, cx.scalar(filter_scales, input_scale)?)?;
    Ok(QuantType {
        storage: DType::I32,
        expressed: weights.expressed,
        range: QuantType::full_range(DType::I32),
        axis: weights.axis.map(|_| 0),
        scales: cx.constant(scales)?,
        zero_points: Tensor::splat(DType::I64, weights.scales.shape(), 0.0).into(),
    })
}

/// What would go wrong with `op` on its operands, if it gave a `result` of this type.
pub fn integer_fault(cx: &Cx<'_>, op: &Op, result: &Type) -> Option<IntegerFault> {
    let operands: Vec<Type> = op.operands.iter().map(|&operand| cx.ty(operand)).collect();
    IntegerOp { op, operands: operands.iter().collect(), result }.fault()
}

/// The type of signed bytes that stand for `f32`, by constant floats for the scales and the zero points. There is
/// one of each, or else one for each index along `axis`.
pub fn signed_bytes(scales: Expr<'_>, zero_points: Expr<'_>, axis: usize) -> Attempt<QuantType> {
    let (cx, channels) = (scales.cx(), count(&scales.sizes()));
    let (axis, shape): (_, &[usize]) =
        if channels == 1 { (None, &[]) } else { (Some(axis), &[channels]) };
    let parameter = |it: Expr<'_>, dtype| cx.constant(cx.reshape(it.cast(dtype).value, shape)?);
    // The rules for layers know symmetric weights by a literal zero.
    let zero_points = if cx.holds(zero_points.eq(0.0).value, Property::NonZero) {
        Tensor::splat(DType::I64, shape, 0.0).into()
    } else {
        parameter(zero_points, DType::I64)?
    };
    Ok(QuantType {
        storage: DType::I8,
        expressed: DType::F32,
        range: QuantType::full_range(DType::I8),
        axis,
        scales: parameter(scales, DType::F64)?,
        zero_points,
    })
}
