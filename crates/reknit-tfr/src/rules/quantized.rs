//! The scales, zero points and stored values of quantized tensors.

use reknit_ir::{Attr, Type, Values, func, tfr};
use reknit_passes::prelude::*;
use reknit_rewrite::Replacement;
use reknit_tensor::Tensor;

use super::tensors::{constant, keyed};
use crate::facts::Facts;

pub(super) const RULES: &[Rule] = rules![remove_raw_data, fold_quant_parameters, fold_scale_factor];
pub(super) const RANGES: &[Rule] = rules![fold_activation_range];

/// `quant_raw_data(cast(q))` → the tensor that `q` was cast from, or `cast(q)` for an argument.
fn remove_raw_data(cx: &Cx<'_>, op: Match<tfr::QuantRawData>) -> Rewrite {
    let stored = |tensor: Value| {
        let quantized = cx.tensor_behind(tensor).ok_or(NoMatch)?;
        require!(
            cx.ty(quantized).quantization().is_some(),
            "a `{}` is not quantized",
            cx.ty(quantized)
        );
        let Some(source) = cx.definer(quantized) else { return Ok(tensor) };
        let cast = source.view::<tfr::Cast>().filter(|it| cx.ty(it.input) == cx.ty(tensor));
        Ok(cast
            .ok_or_else(|| blocked!("`{}` gives real values, not stored ones", source.kind))?
            .input)
    };
    let is_list = |value| tfr::Sort::of(&cx.ty(value)) == tfr::Sort::List;
    guard!(is_list(op.input) == is_list(op.result));
    let Some(items) = cx.items(op.input) else {
        return replace(keyed(cx, stored(op.input)?, op.result));
    };
    let items = items.into_iter().map(stored).collect::<Attempt<_>>()?;
    replace(cx.build(tfr::BuildList { items }, cx.ty(op.result)))
}

/// `quant_qparam(cast(q))` → the scales and the zero points in the type of `q`.
fn fold_quant_parameters(cx: &Cx<'_>, op: Match<tfr::QuantQParam>) -> Rewrite {
    let ty = cx.ty(cx.tensor_behind(op.input).ok_or(NoMatch)?);
    let quantization = ty.quantization().ok_or_else(|| blocked!("a `{ty}` has no scales"))?;
    let parameters = [(&quantization.scales, DType::F32), (&quantization.zero_points, DType::I32)];
    let tensor = |((values, dtype), &result): ((&reknit_ir::Constant, DType), &Value)| {
        Ok(constant(cx, values.literal().ok_or(NoMatch)?.cast(dtype).into(), result))
    };
    let results = &cx.body()[op.id].results;
    Ok(Replacement(parameters.into_iter().zip(results).map(tensor).collect::<Attempt<_>>()?))
}

/// `quant_scale_factor(out, [input, filter])` → the constant `input · filter / out`.
fn fold_scale_factor(cx: &Cx<'_>, op: Match<tfr::QuantScaleFactor>) -> Rewrite {
    let (out, scales) = cx.float(op.out_scale).zip(cx.items(op.in_scales)).ok_or(NoMatch)?;
    require!(scales.len() == 2, "it takes two scales, not {}", scales.len());
    let values = |scale| cx.tensor(cx.tensor_behind(scale).ok_or(NoMatch)?);
    let (input, filter) = (values(scales[0])?, values(scales[1])?);
    require!(
        input.count() == 1 && filter.rank() <= 1 && filter.dtype().is_float(),
        "the input must have one scale, and the filter one for each channel at most"
    );
    let input = input.to_floats()[0];
    let factors = filter.to_floats().into_iter().map(|it| input * it / out).collect();
    replace(constant(
        cx,
        Tensor::from_floats(filter.dtype(), filter.shape(), factors).into(),
        op.result,
    ))
}

/// `quant_act_range(act, scale, zp)` → the signed bytes that the ends of `act` are stored as.
fn fold_activation_range(cx: &Cx<'_>, op: Match<tfr::QuantActRange>) -> Rewrite {
    let (scale, zp) = cx.float(op.scale).zip(cx.integer(op.zp)).ok_or(NoMatch)?;
    require!(scale > 0.0 && scale.is_finite(), "the scale is {scale}");
    let ends = match cx.attr(op.act).and_then(Attr::as_str).ok_or(NoMatch)? {
        "NONE" => [f64::NEG_INFINITY, f64::INFINITY],
        "RELU" => [0.0, f64::INFINITY],
        "RELU6" => [0.0, 6.0],
        "RELU_N1_TO_1" => [-1.0, 1.0],
        other => return Err(blocked!("`{other}` is no clamp")),
    };
    let tensor = |(end, &result): (f64, &Value)| {
        let value = Attr::Int((((end / scale).round() + zp as f64) as i8).into(), DType::I32);
        let value = cx.build(func::Constant { value }, Type::Scalar(DType::I32.into()));
        cx.build(tfr::ConstantTensor { value }, cx.ty(result))
    };
    Ok(Replacement(ends.into_iter().zip(&cx.body()[op.id].results).map(tensor).collect::<Values>()))
}
