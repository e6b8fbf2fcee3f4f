//! The quantized layers that no kernel takes as they are. They are computed in floats, between a
//! `dequantize` and a `quantize`, which `fuse-integers` takes back in where it can.

use reknit_ir::{Attr, IntoOp, families};
use reknit_rewrite::Eagerness;

use super::quantized_layers::{Product, is_wide, require_fine_sum, scales, scales_agree};
use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![compute_convolution_in_floats, compute_wide_sum_in_floats, reshape_stored_values];

families! {
    Conversion = |kind| kind == hlo::UniformQuantize::KIND || kind == hlo::UniformDequantize::KIND;
}

fn in_floats(cx: &Cx<'_>, op: &Match<Product>, dtype: DType) -> Value {
    let operands = op.operands.iter().map(|&operand| cx.real_values(operand, dtype));
    cx.build(op.with_operands(operands), cx.ty(op.result).with_element(dtype))
}

/// A quantized `convolution` → `quantize` of one on floats.
fn compute_convolution_in_floats(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let qtype = cx.ty(op.result);
    let expressed = qtype.quantization().filter(|_| !is_wide(&qtype)).ok_or(NoMatch)?.expressed;
    let input = in_floats(cx, &cx.op(op.id)?, expressed);
    replace(cx.quantize(input, qtype))
}

/// A conversion of a 32-bit sum of products and biases → the same sum of floats.
fn compute_wide_sum_in_floats(cx: &Cx<'_>, op: Match<Conversion>) -> Rewrite {
    let (operand, ty) = (op.operands[0], cx.ty(op.result));
    guard!(is_wide(&cx.ty(operand)) && !is_wide(&ty));
    let Some(output) = ty.quantization() else {
        return replace(cx.cast(wide_sum(cx, operand, 0.0, 0)?, cx.dtype(op.result)?));
    };
    let step = scales(cx, output)?.into_iter().fold(f64::INFINITY, f64::min);
    let input = wide_sum(cx, operand, step, 0)?;
    replace(cx.quantize(input, ty))
}

/// The floats that a 32-bit value stands for, to within `step`.
fn wide_sum(cx: &Cx<'_>, value: Value, step: f64, depth: usize) -> Attempt<Value> {
    const MAX_DEPTH: usize = 8;
    let ty = cx.ty(value);
    let wide = ty.quantization().filter(|_| depth < MAX_DEPTH).ok_or(NoMatch)?;
    let floats = ty.with_element(wide.expressed);
    if cx.constant(value).is_ok() {
        return cx.fold(&tfl::Dequantize { input: value }.into_op(), &floats, Eagerness::Insistent);
    }
    if let Ok(product) = cx.def::<Product>(value) {
        require_fine_sum(cx, &product, step)?;
        return Ok(in_floats(cx, &product, wide.expressed));
    }
    // These round nothing while they keep the scale.
    let kinds =
        [hlo::Add::KIND, hlo::BroadcastInDim::KIND, hlo::Reshape::KIND, hlo::Transpose::KIND];
    let op = cx.def::<Op>(value).ok().filter(|op| kinds.contains(&op.kind));
    let op = op.ok_or_else(|| blocked!("LiteRT computes no 32-bit quantized values but sums"))?;
    let operand = |&operand: &Value| {
        let ty = cx.ty(operand);
        let keeps_scale = scales_agree(cx, ty.quantization().ok_or(NoMatch)?, wide)?;
        require!(keeps_scale, "`{}` changes the scale of a 32-bit value", op.kind);
        wide_sum(cx, operand, step, depth + 1)
    };
    let operands = op.operands.iter().map(operand).collect::<Attempt<Vec<_>>>()?;
    Ok(cx.build(op.with_operands(operands), floats))
}

/// A `pseudo_qconst` whose values have another shape than its type → one whose values fit.
fn reshape_stored_values(cx: &Cx<'_>, op: Match<tfl::QConst>) -> Rewrite {
    let (stored, shape) = (cx.constant(op.result)?, cx.shape(op.result)?);
    guard!(*stored.shape() != *shape && stored.count() == count(&shape));
    let value = Attr::Elements(cx.constant(cx.reshape(cx.build_constant(stored), &shape)?)?);
    replace(cx.build(tfl::QConst { value, ..op.view }, cx.ty(op.result)))
}
