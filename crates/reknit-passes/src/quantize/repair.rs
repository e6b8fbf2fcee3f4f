//! Quantized ops that some runtime would misread, in forms that all of them compute rightly.

use reknit_ir::{IntoOp, QuantType, Traits};
use reknit_rewrite::Eagerness;

use crate::{optimize::is_per_tensor, prelude::*};

pub(crate) const RULES: &[Rule] = rules![compute_in_floats];

/// The 8-bit kernels overflow, and XNNPACK refuses the model, if a step of the input is this many
/// steps of the result.
const MAX_RESCALE: f64 = 256.0;

/// An op on quantized values whose kernel cannot work with their parameters →
/// `quantize(op(dequantize(q)…))`.
fn compute_in_floats(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let is_quantized = |value: Value| cx.ty(value).quantization().is_some();
    guard!(op.kind.builtin.is_some() && op.results.len() == 1);
    guard!(op.operands.iter().any(|&it| is_quantized(it)));
    // With a float input and result, quantized weights ask for a hybrid kernel.
    guard!(is_quantized(op.operands[0]) || is_quantized(op.result));
    guard!(lacks_integer_kernel(cx, &op));

    let dequantized = |&input: &Value| {
        let (ty, op) = (cx.ty(input), tfl::Dequantize { input }.into_op());
        match ty.quantization().map(|it| it.storage) {
            // No kernel dequantizes a bias.
            Some(DType::I32) => cx.fold(&op, &ty.with_element(DType::F32), Eagerness::Insistent),
            Some(_) => Ok(cx.build(op, ty.with_element(DType::F32))),
            None => Ok(input),
        }
    };
    let operands = op.operands.iter().map(dequantized).collect::<Attempt<Vec<_>>>()?;
    let (floats, qtype) = (op.with_operands(operands), cx.ty(op.result));
    if op.kind == tfl::Quantize::KIND || !is_quantized(op.result) {
        return replace(cx.build(floats, qtype));
    }
    let input = cx.build(floats, qtype.with_element(DType::F32));
    replace(cx.build(tfl::Quantize { input, qtype: qtype.clone() }, qtype))
}

fn lacks_integer_kernel(cx: &Cx<'_>, op: &Op) -> bool {
    let scale = |value: Value| Some(cx.ty(value).quantization()?.per_tensor()?.0);
    if let Some(layer) = op.view::<Affine>() {
        let is_unfit = |weights: &QuantType| {
            let is_symmetric = weights.zero_points.splat_value() == Some(0.0);
            weights.axis.is_some_and(|axis| axis != layer.channel_axis() || !is_symmetric)
        };
        let has_axis = |value| cx.ty(value).quantization().is_some_and(|it| it.axis.is_some());
        let is_too_steep = |weights: &QuantType| {
            let factor = scale(layer.input()).zip(scale(op.results[0])).map_or(0.0, |(x, y)| x / y);
            let is_narrow = cx.ty(op.results[0]).storage() != Some(DType::I16);
            is_narrow
                && weights.scales.literal().is_some_and(|it| !it.all(|w| w * factor < MAX_RESCALE))
        };
        return has_axis(layer.input())
            || has_axis(op.results[0])
            || cx
                .ty(layer.filter())
                .quantization()
                .is_some_and(|it| is_unfit(it) || is_too_steep(it));
    }
    if [tfl::Add::KIND, tfl::Sub::KIND, tfl::Mul::KIND].contains(&op.kind)
        && let [Some(lhs), Some(rhs), Some(result)] =
            [op.operands[0], op.operands[1], op.results[0]].map(scale)
    {
        let step = if op.kind == tfl::Mul::KIND { lhs * rhs } else { lhs.max(rhs) };
        let is_wide = cx.ty(op.results[0]).storage() == Some(DType::I16);
        return step / result >= if is_wide { f64::from(1 << 14) } else { MAX_RESCALE };
    }
    let reads_one_scale = op.kind.is(Traits::ELEMENTWISE) && op.kind != tfl::Dequantize::KIND
        || op.kind == tfl::BatchMatmul::KIND
        || op.view::<Reduction>().is_some();
    reads_one_scale && !is_per_tensor(cx, op)
}
