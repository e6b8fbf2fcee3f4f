//! Each op gets a `quantize` before it and a `dequantize` after, which cancel between neighbours.

use reknit_ir::{Element, IntoOp, QuantType, Type, Values};
use reknit_passes::{
    prelude::*,
    shared::quantized::{accumulator, integer_fault},
};
use reknit_rewrite::{Directive, Eagerness, Replacement};
use reknit_runtimes::{layer_depth, product_multipliers};

use super::weights::{float_constant, peaks, symmetric};

pub(super) const RULES: &[Rule] = rules![compute_in_integers];
pub(super) const JOINING: &[Rule] = rules![join_integer_ops];

/// `op(x…)` → `dequantize(op(quantize(x)…))`, at the calibrated scales.
fn compute_in_integers(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let (elements, results) = match cx.directive(op.id) {
        Directive::Integer { operands, results } => (operands, results),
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
    let results = cx.build_all(on_integers(cx, &op, operands), types).into_iter().zip(floats);
    let dequantized = |(input, ty)| {
        if cx.ty(input) == ty { input } else { cx.build(tfl::Dequantize { input }, ty) }
    };
    Ok(Replacement(results.map(dequantized).collect()))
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
    let (filter, bias) = (float_constant(cx, op.operands[layer.filter])?, op.operands[layer.bias]);
    let axis = tfl::channel_axis(op, layer.filter, cx.rank(filter)?).ok_or(NoMatch)?;
    let (input_scale, _) = input.per_tensor().ok_or(NoMatch)?;
    let (result_scale, _) = result.per_tensor().ok_or(NoMatch)?;
    // The filter's scales must keep the kernel's multiplier within its limits. A weight that this
    // clips would take the result across all of its range for two steps of the input.
    let multipliers = product_multipliers(input.storage, layer_depth(op.kind, &cx.shape(filter)?));
    let peak_for =
        |multiplier: f64| cx.scalar(filter, 127.0 * multiplier * result_scale / input_scale);
    let mut peaks =
        cx.binary(BinaryFn::Min, peaks(cx, filter, axis)?, peak_for(0.99 * multipliers.end)?)?;
    if multipliers.start > 0.0 {
        peaks = cx.binary(BinaryFn::Max, peaks, peak_for(1.01 * multipliers.start)?)?;
    }
    if cx.is_absent(bias) {
        return Ok((symmetric(cx, filter, axis, peaks)?, bias));
    }
    let bias = cx.reshape(float_constant(cx, bias)?, &cx.shape(peaks)?)?;
    // Where a channel's weights are all but zero, as after a dead batch norm, their scale must grow
    // for the bias to fit its 32 bits.
    let headroom = cx.scalar(bias, 127.0 / (input_scale * f64::from(1 << 30)))?;
    let needed = cx.binary(BinaryFn::Mul, cx.unary(UnaryFn::Abs, bias)?, headroom)?;
    let filter = symmetric(cx, filter, axis, cx.binary(BinaryFn::Max, peaks, needed)?)?;
    let storage = if input.storage == DType::I16 { DType::I64 } else { DType::I32 };
    let sums = accumulator(cx, input_scale, cx.ty(filter).quantization().ok_or(NoMatch)?)?;
    let sums = QuantType { storage, range: QuantType::full_range(storage), ..sums };
    Ok((filter, quantized(cx, bias, cx.ty(bias).with_element(sums))))
}

/// `quantize(dequantize(q))` → `q`, or else one `quantize` that rescales it.
fn join_integer_ops(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    let input = cx.def::<tfl::Dequantize>(op.input)?.input;
    let ty = cx.ty(input);
    if ty == op.qtype {
        return replace(input);
    }
    let [from, to] = [&ty, &op.qtype].map(|it| it.quantization().filter(|it| it.axis.is_none()));
    let pair = from.zip(to).map(|(from, to)| [from.storage, to.storage]).ok_or(NoMatch)?;
    guard!(pair.iter().all(|it| [DType::I8, DType::U8, DType::I16].contains(it)));
    guard!(!(pair.contains(&DType::U8) && pair.contains(&DType::I16)));
    let rescale = tfl::Quantize { input, ..op.view.clone() }.into_op();
    if let Some(fault) = integer_fault(cx, &rescale, &op.qtype) {
        return Err(blocked!("{}", fault.misreading().reason));
    }
    replace(cx.build(rescale, op.qtype.clone()))
}
