//! Each op gets a `quantize` before it and a `dequantize` after, which cancel between neighbours.

use reknit_ir::{Element, IntoOp, QuantType, Type, Values};
use reknit_passes::{
    prelude::*,
    shared::{
        expr::Expr,
        quantized::{accumulator, integer_fault},
    },
};
use reknit_rewrite::{Directive, Eagerness, Replacement};
use reknit_runtimes::{layer_depth, product_multipliers};

use super::storing::{Filter, float_constant};
use crate::grids::per_tensor;

pub(super) const RULES: &[Rule] = rules![compute_in_integers];
pub(super) const JOINING: &[Rule] = rules![join_integer_ops, quantize_constant];

/// `op(x…)` → `dequantize(op(quantize(x)…))`, at the calibrated scales.
fn compute_in_integers(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let (elements, results) = match cx.directive(op.id) {
        Directive::Integer { operands, results } if op.regions.is_empty() => (operands, results),
        Directive::Refused(reason) => return Err(blocked!("{reason}")),
        _ => return Err(NoMatch),
    };
    let operand = |(&operand, element): (&Value, &Option<Element>)| match element {
        Some(element) => quantized(cx, operand, cx.ty(operand).with_element(element.clone())),
        None => operand,
    };
    let mut operands: Values = op.operands.iter().zip(elements).map(operand).collect();
    if let Some(layer) = tfl::layer_operands(op.kind) {
        let input = cx.ty(operands[layer.input]);
        let result = Type::Scalar(results[0].clone().ok_or(NoMatch)?);
        let (input, result) = input.quantization().zip(result.quantization()).ok_or(NoMatch)?;
        (operands[layer.filter], operands[layer.bias]) = weights(cx, &op, layer, input, result)?;
    }
    let floats: Vec<Type> = op.results.iter().map(|&result| cx.ty(result)).collect();
    let types = floats
        .iter()
        .zip(results)
        .map(|(ty, it)| it.clone().map_or(ty.clone(), |it| ty.with_element(it)));
    let types: Vec<Type> = types.collect();
    let new = match op.view::<tfl::Cast>() {
        Some(cast) => look_up_steps(cx, cast.input, &types[0])?,
        None => on_integers(cx, &op, operands),
    };
    let results = cx.build_all(new, types).into_iter().zip(floats);
    let dequantized = |(input, ty)| {
        if cx.ty(input) == ty { input } else { cx.build(tfl::Dequantize { input }, ty) }
    };
    Ok(Replacement(results.map(dequantized).collect()))
}

/// The quantized value of each of some integers, from a table of all those within the range of `qtype`.
fn look_up_steps(cx: &Cx<'_>, integers: Value, qtype: &Type) -> Attempt<Op> {
    let quantization = qtype.quantization().ok_or(NoMatch)?;
    let (scale, zero_point) = quantization.per_tensor().ok_or(NoMatch)?;
    let [low, high] = [quantization.range.0, quantization.range.1]
        .map(|stored| (scale * (stored - zero_point) as f64).round() as i64);
    let numbers = cx.cast(cx.i32s(&[(high - low + 1) as usize], low..=high), DType::F32);
    let params = quantized(cx, numbers, qtype.with_shape(&cx.shape(numbers)?));
    let mut indices = Expr::new(cx, cx.cast(integers, DType::I32));
    if cx.dtype(integers)? != DType::Bool || high < 1 {
        indices = indices.max(low as f64).min(high as f64);
    }
    let indices = if low == 0 { indices } else { indices - low as f64 };
    Ok(tfl::Gather { params, indices: indices.value, axis: 0, batch_dims: 0 }.into_op())
}

fn on_integers(cx: &Cx<'_>, op: &Op, operands: Values) -> Op {
    let is_wide = operands.iter().any(|&it| cx.ty(it).storage() == Some(DType::I16));
    match op.kind {
        kind if kind == tfl::Square::KIND => tfl::Mul {
            lhs: operands[0],
            rhs: operands[0],
            fused_activation_function: Activation::None,
        }
        .into_op(),
        // Else scales that happen to be powers of two pick a kernel which takes only some of them.
        kind if is_wide && [tfl::Add::KIND, tfl::Sub::KIND].contains(&kind) => {
            op.with_operands(operands).with_attr("pot_scale_int16", false)
        }
        _ => op.with_operands(operands),
    }
}

pub(super) fn quantized(cx: &Cx<'_>, input: Value, qtype: Type) -> Value {
    let input = float_constant(cx, input).unwrap_or(input);
    let op = tfl::Quantize { input, qtype: qtype.clone() }.into_op();
    cx.fold(&op, &qtype, Eagerness::Insistent).unwrap_or_else(|_| cx.build(op, qtype))
}

/// A layer's filter with a scale for each channel, and its bias at the scale of its sums.
fn weights(
    cx: &Cx<'_>,
    op: &Op,
    layer: tfl::LayerOperands,
    input: &QuantType,
    result: &QuantType,
) -> Attempt<(Value, Value)> {
    let (filter, bias) = (op.operands[layer.filter], op.operands[layer.bias]);
    let axis = tfl::channel_axis(op, layer.filter, cx.rank(filter)?).ok_or(NoMatch)?;
    let floats = Filter::new(cx, filter, axis)?;
    let (input_scale, _) = input.per_tensor().ok_or(NoMatch)?;
    let (result_scale, _) = result.per_tensor().ok_or(NoMatch)?;
    // The filter's scales must keep the kernel's multiplier within its limits. A weight that this
    // clips would take the result across all of its range for two steps of the input.
    let multipliers = product_multipliers(input.storage, layer_depth(op.kind, &cx.shape(filter)?));
    let peak_for =
        |multiplier: f64| cx.scalar(filter, 127.0 * multiplier * result_scale / input_scale);
    let mut peaks =
        cx.binary(BinaryFn::Min, floats.peaks(cx)?, peak_for(0.99 * multipliers.end)?)?;
    if multipliers.start > 0.0 {
        peaks = cx.binary(BinaryFn::Max, peaks, peak_for(1.01 * multipliers.start)?)?;
    }
    if cx.is_absent(bias) {
        return Ok((floats.symmetric(cx, peaks)?, bias));
    }
    let bias = cx.reshape(float_constant(cx, bias)?, &cx.shape(peaks)?)?;
    // Where a channel's weights are all but zero, as after a dead batch norm, their scale must grow
    // for the bias to fit its 32 bits.
    let headroom = cx.scalar(bias, 127.0 / (input_scale * f64::from(1 << 30)))?;
    let needed = cx.binary(BinaryFn::Mul, cx.unary(UnaryFn::Abs, bias)?, headroom)?;
    let filter = floats.symmetric(cx, cx.binary(BinaryFn::Max, peaks, needed)?)?;
    let storage = if input.storage == DType::I16 { DType::I64 } else { DType::I32 };
    let sums = accumulator(cx, input_scale, cx.ty(filter).quantization().ok_or(NoMatch)?)?;
    let sums = QuantType { storage, range: QuantType::full_range(storage), ..sums };
    Ok((filter, quantized(cx, bias, cx.ty(bias).with_element(sums))))
}

/// `quantize(dequantize(q))` → `q`, or else one `quantize` that rescales it.
fn join_integer_ops(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    let mut input = cx.def::<tfl::Dequantize>(op.input)?.input;
    let ty = cx.ty(input);
    if ty == op.qtype {
        return replace(input);
    }
    let [from, to] = [&ty, &op.qtype].map(|it| it.quantization().filter(|it| it.axis.is_none()));
    let pair = from.zip(to).map(|(from, to)| [from.storage, to.storage]).ok_or(NoMatch)?;
    guard!(pair.iter().all(|it| [DType::I8, DType::U8, DType::I16].contains(it)));
    // No kernel goes from the one to the other, but a change of the sign loses nothing.
    if let (Some((scale, zero_point)), [DType::U8, DType::I16]) =
        (from.and_then(QuantType::per_tensor), pair)
    {
        input = cx.quantize(input, ty.with_element(per_tensor(DType::I8, scale, zero_point - 128)));
    }
    guard!(pair != [DType::I16, DType::U8]);
    let rescale = tfl::Quantize { input, ..op.view.clone() }.into_op();
    if let Some(fault) = integer_fault(cx, &rescale, &op.qtype) {
        return Err(blocked!("{}", fault.misreading().reason));
    }
    replace(cx.build(rescale, op.qtype.clone()))
}

/// `quantize(c)` → a quantized constant.
fn quantize_constant(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    guard!(cx.is_plain_constant(op.input));
    replace(cx.fold(&cx.body()[op.id], &op.qtype, Eagerness::Insistent)?)
}
