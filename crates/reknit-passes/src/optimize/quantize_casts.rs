//! Exact rewrites that bring each `quantize` and `dequantize` up against the op that could absorb it.

use reknit_ir::Traits;
use reknit_rewrite::Eagerness;
use reknit_tensor::Tensor;

use crate::{prelude::*, shared::quantized::activation_parameters};

pub(super) const RULES: &[Rule] = rules![
    quantize_constant,
    sink_dequantize,
    cancel_dequantize,
    hoist_quantize,
    pad_pooling_in_integers
];
pub const CANCEL: &[Rule] = rules![cancel_dequantize];

/// `quantize(constant)` → a quantized constant.
fn quantize_constant(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    replace(cx.fold(&cx.body()[op.id], &cx.ty(op.result), Eagerness::Insistent)?)
}

/// `op(dequantize(q))` → `dequantize(op(q))`, for an op that only picks among its input's values.
fn sink_dequantize(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let picks = [tfl::Pad::KIND, tfl::MaxPool2d::KIND, tfl::ReduceMax::KIND, tfl::ReduceMin::KIND];
    guard!(op.kind.is(Traits::MOVES) || picks.contains(&op.kind));
    let input = cx.def::<tfl::Dequantize>(op.operands[0])?.input;
    let (ty, shape) = (cx.ty(input), cx.sizes(op.result)?);
    let quantization = ty.quantization().ok_or(NoMatch)?;
    require!(
        op.kind.kernel.version(&ty).is_some(),
        "the kernel of `{}` does not take `{ty}`",
        op.kind
    );
    require!(
        matches!(op.activation(), Activation::None | Activation::Relu),
        "its clamp may fall between two steps"
    );
    let moved = match (quantization.per_tensor(), op.view.view::<tfl::Transpose>()) {
        (Some((_, zero_point)), _) => {
            let (low, high) = quantization.range;
            require!((low..=high).contains(&zero_point), "zero is not among the quantized values");
            cx.build(op.with_operand(0, input), ty.with_shape(&shape))
        }
        (None, Some(transpose)) => cx.transpose(input, &cx.permutation(&transpose)?)?,
        (None, None) if op.kind == tfl::Reshape::KIND => {
            cx.reshape(input, &cx.shape(op.result)?)?
        }
        (None, None) => return Err(blocked!("its input has a scale for each channel")),
    };
    replace(cx.build(tfl::Dequantize { input: moved }, cx.ty(op.result)))
}

/// `quantize(dequantize(q))` → `q`, if the parameters are the same.
fn cancel_dequantize(cx: &Cx<'_>, op: Match<tfl::Quantize>) -> Rewrite {
    let input = cx.def::<tfl::Dequantize>(op.input)?.input;
    require!(cx.ty(input) == cx.ty(op.result), "it quantizes with other parameters");
    replace(input)
}

/// `quantize(op(x))` → `op(quantize(x))`, for a maximum or a rearrangement of what another op
/// computes. Rounding keeps the order of values, so it does not matter which comes first.
fn hoist_quantize(cx: &Cx<'_>, quantize: Match<tfl::Quantize>) -> Rewrite {
    let op = cx.def::<Op>(quantize.input)?;
    let moves = [tfl::MaxPool2d::KIND, tfl::Transpose::KIND, tfl::Reshape::KIND];
    // A crop of what a transposed convolution gives leaves out little.
    let is_crop =
        op.kind == tfl::Slice::KIND && cx.def::<tfl::TransposeConv>(op.operands[0]).is_ok();
    guard!(moves.contains(&op.kind) || is_crop);
    let (x, qtype) = (op.operands[0], &quantize.qtype);
    guard!(
        cx.is_float(x) && cx.def::<Op>(x).is_ok_and(|source| source.kind != tfl::Dequantize::KIND)
    );
    guard!(
        qtype.quantization().is_some_and(|it| it.axis.is_none())
            && op.kind.kernel.version(qtype).is_some()
    );
    require!(
        op.activation() == Activation::None,
        "`{}` applies {}",
        op.kind,
        op.activation().name()
    );
    require!(
        cx.has_one_user(op.result) && cx.has_one_user(x),
        "the floats are also used elsewhere"
    );
    let qtype = qtype.with_shape(&cx.sizes(x)?);
    let quantized = cx.quantize(x, qtype);
    replace(cx.build(op.with_operand(0, quantized), cx.ty(quantize.result)))
}

/// `max_pool_2d(padv2(dequantize(q), −∞))` → the same with `q` padded by its lowest value.
fn pad_pooling_in_integers(cx: &Cx<'_>, pool: Match<tfl::MaxPool2d>) -> Rewrite {
    let pad = cx.def::<tfl::PadV2>(pool.input)?;
    let input = cx.def::<tfl::Dequantize>(pad.input)?.input;
    let ty = cx.ty(input);
    guard!(cx.is_splat_of(pad.constant_values, f64::NEG_INFINITY));
    let (_, zero_point) = activation_parameters(&ty)?;
    let limits = [1, pool.filter_height, pool.filter_width, 1].map(i64::from);
    let amounts = cx.ints(pad.padding)?;
    require!(
        amounts.chunks(2).zip(limits).all(|(ends, limit)| ends.iter().all(|&end| end < limit)),
        "a window may hold nothing but padding"
    );
    let (lowest, padded) = (i64::from(i8::MIN), ty.with_shape(&cx.sizes(pad.result)?));
    // Delegates take only the pad by the zero point.
    let input = if zero_point == lowest {
        cx.build(tfl::Pad { input, padding: pad.padding }, padded)
    } else {
        let fill = Tensor::splat(DType::I8, &[], lowest as f64);
        let constant_values = cx.build_constant_as(fill, &ty.with_shape(&[]))?;
        cx.build(tfl::PadV2 { input, constant_values, ..pad.view }, padded)
    };
    let input = cx.build(tfl::Dequantize { input }, cx.ty(pad.result));
    replace(cx.build(tfl::MaxPool2d { input, ..pool.view }, cx.ty(pool.result)))
}
