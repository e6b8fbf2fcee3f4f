//! Quantized ops that some runtime would misread, in forms that all of them compute rightly.

use reknit_ir::{Body, IntoOp, QuantType, Type};
use reknit_rewrite::Eagerness;
use reknit_runtimes::{IntegerFault, Node};
use reknit_tensor::Tensor;

use crate::{
    prelude::*,
    shared::{
        expr::Expr,
        quantized::{accumulator, integer_fault},
    },
};

/// These turn no integer op into floats, so they also suit a model that is to have none.
pub const IN_INTEGERS: &[Rule] =
    rules![rescale_relu6, widen_accumulator, unfuse_blockwise_activation];
pub(super) const RULES: &[Rule] = rules![rescale_operands, compute_in_floats];

fn fault_of(cx: &Cx<'_>, op: &Match<Op>) -> Attempt<IntegerFault> {
    guard!(op.kind.builtin.is_some() && op.results.len() == 1);
    guard!(op.operands.iter().any(|&operand| cx.body()[operand].quantization().is_some()));
    integer_fault(cx, op, &cx.ty(op.result)).ok_or(NoMatch)
}

/// `relu6(q)` that changes the scale → `relu(q)` if the result's range ends at 6, and else
/// `relu6(quantize(q))`.
fn rescale_relu6(cx: &Cx<'_>, op: Match<tfl::Relu6>) -> Rewrite {
    guard!(fault_of(cx, &cx.op(op.id)?)? == IntegerFault::UnscaledRelu6);
    let ty = cx.ty(op.result);
    let quantization = ty.quantization().ok_or(NoMatch)?;
    let (scale, zero_point) = quantization.per_tensor().ok_or(NoMatch)?;
    let (_, most) = QuantType::full_range(quantization.storage);
    if (6.0 / scale).round() >= (most - zero_point) as f64 {
        return replace(cx.build(tfl::Relu { x: op.x }, ty));
    }
    replace(cx.build(tfl::Relu6 { x: cx.requantize(op.x, op.result) }, ty))
}

/// A 16-bit layer that would add up in 32 bits → one with a 64-bit bias, which adds up in 64.
fn widen_accumulator(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let layer = tfl::layer_operands(op.kind).ok_or(NoMatch)?;
    guard!(fault_of(cx, &op)? == IntegerFault::NarrowAccumulator);
    let (input, filter) = (cx.ty(op.operands[layer.input]), op.operands[layer.filter]);
    let (input_scale, _) = input.quantization().and_then(QuantType::per_tensor).ok_or(NoMatch)?;
    let axis = tfl::channel_axis(&op, layer.filter, cx.rank(filter)?).ok_or(NoMatch)?;
    let channels = [cx.shape(filter)?[axis]];
    let stored = match op.operands[layer.bias] {
        bias if cx.is_absent(bias) => Tensor::splat(DType::I64, &channels, 0.0).into(),
        bias => cx.constant(cx.cast(cx.build_constant(cx.constant(bias)?), DType::I64))?,
    };
    let sums = accumulator(cx, input_scale, cx.ty(filter).quantization().ok_or(NoMatch)?)?;
    let sums = QuantType { storage: DType::I64, range: QuantType::full_range(DType::I64), ..sums };
    let bias = cx.build_constant_as(stored, &Type::tensor(&channels, sums))?;
    let mut widened = op.with_operand(layer.bias, bias);
    widened.attrs = widened.attrs.without("quantized_bias_type");
    replace(cx.build(widened, cx.ty(op.result)))
}

/// `op(q…)` that picks among values of unlike scales → `op(quantize(q)…)`. Rounding keeps the order
/// of values, so it may come first.
fn rescale_operands(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(fault_of(cx, &op)? == IntegerFault::UnlikeScales);
    require!(
        ![tfl::AveragePool2d::KIND, tfl::ResizeBilinear::KIND].contains(&op.kind),
        "an average of rounded values is not the rounded average"
    );
    let operands = op.operands.iter().map(|&operand| cx.requantize(operand, op.result));
    replace(cx.build(op.with_operands(operands), cx.ty(op.result)))
}

/// An op on quantized values whose kernel cannot work with their parameters →
/// `quantize(op(dequantize(q)…))`.
fn compute_in_floats(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let fault = fault_of(cx, &op)?;
    let body = cx.body();
    let mut ends = body.arguments(Body::ENTRY).iter().chain(body.results(Body::ENTRY));
    require!(
        !fault.is_bearable_without_floats() || ends.any(|&end| cx.is_float(end)),
        "the model is all integers"
    );
    let dequantized = |&input: &Value| {
        let (ty, op) = (cx.ty(input), tfl::Dequantize { input }.into_op());
        match ty.quantization().map(|it| it.storage) {
            // No kernel dequantizes a bias, or 4-bit weights.
            Some(DType::I4 | DType::I32 | DType::I64) => {
                cx.fold(&op, &ty.with_element(DType::F32), Eagerness::Insistent)
            }
            Some(_) => Ok(cx.build(op, ty.with_element(DType::F32))),
            None => Ok(input),
        }
    };
    let operands = op.operands.iter().map(dequantized).collect::<Attempt<Vec<_>>>()?;
    let (floats, qtype) = (op.with_operands(operands), cx.ty(op.result));
    if op.kind == tfl::Quantize::KIND || qtype.quantization().is_none() {
        return replace(cx.build(floats, qtype));
    }
    let mut input = cx.build(floats, qtype.with_element(DType::F32));
    if [IntegerFault::FineResult, IntegerFault::LongSum].contains(&fault) {
        input = clamped_to_range(cx, input, &qtype)?;
    }
    replace(cx.quantize(input, qtype))
}

/// `quantize` wraps around on values that are 2³¹ steps from zero, so those must not reach it.
pub(super) fn clamped_to_range(cx: &Cx<'_>, floats: Value, qtype: &Type) -> Attempt<Value> {
    let quantization = qtype.quantization().ok_or(NoMatch)?;
    let (scale, _) = quantization.per_tensor().ok_or(NoMatch)?;
    let bound = scale * f64::from(1 << 16);
    Ok(Expr::new(cx, floats).max(-bound).min(bound).value)
}

/// The activation of a dense layer with weights in blocks → an op of its own.
fn unfuse_blockwise_activation(cx: &Cx<'_>, op: Match<tfl::FullyConnected>) -> Rewrite {
    let function = op.fused_activation_function.function().ok_or(NoMatch)?;
    let node = Node::new(cx.body(), cx.uses(), &cx.body()[op.id]).ok_or(NoMatch)?;
    guard!(reknit_runtimes::is_blockwise_dense(&node) && cx.is_float(op.result));
    let plain = tfl::FullyConnected { fused_activation_function: Activation::None, ..op.view };
    replace(cx.unary(function, cx.build(plain, cx.ty(op.result)))?)
}
