//! Smaller weights for ops that still take and give floats.

use reknit_ir::{Attr, Attrs, IntoOp, QuantType, Values, own};
use reknit_passes::prelude::*;
use reknit_rewrite::{Directive, Eagerness, Replacement, WeightForm};
use reknit_runtimes::{MAX_HYBRID_DEPTH, MIN_BLOCKWISE_OUTPUTS, layer_depth};
use reknit_tensor::Tensor;

use super::integers::quantized;

pub(super) const RULES: &[Rule] = rules![quantize_table, shrink_weights];

/// Below this many elements, the `dequantize` op takes more room than it saves.
const MIN_HALVED: usize = 128;
/// XNNPACK takes only multiples of this.
const BLOCK: usize = 32;
/// A channel of zeros still needs a scale that kernels accept.
const MIN_SCALE: f64 = 1e-12;

/// `gather(table, i)` → `embedding_lookup` of a quantized table, which dequantizes only the rows
/// that it takes.
fn quantize_table(cx: &Cx<'_>, op: Match<tfl::Gather>) -> Rewrite {
    let &Directive::Weights(form) = cx.directive(op.id) else { return Err(NoMatch) };
    guard!(form != WeightForm::Half && cx.dtype(op.indices)? == DType::I32);
    guard!(tfl::channel_axis(&cx.body()[op.id], 0, cx.rank(op.params)?).is_some());
    let table = float_constant(cx, op.params)?;
    let (shape, rows) = (cx.shape(table)?, count(&cx.shape(op.indices)?));
    let value = in_blocks(cx, table, form).or_else(|_| per_channel(cx, table, 0))?;
    let lookup = tfl::EmbeddingLookup { lookup: cx.reshape(op.indices, &[rows])?, value };
    let found = cx.build(lookup, cx.ty(op.result).with_shape(&concat(&[&[rows], &shape[1..]])));
    replace(cx.reshape(found, &cx.shape(op.result)?)?)
}

/// `op(x, w)` → `op(x, dequantize(w′))`, or `op(x, w′)` if its kernel may round `x` too. Filters
/// get 8 or 4 bits, and other large constants 16.
fn shrink_weights(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let &Directive::Weights(form) = cx.directive(op.id) else { return Err(NoMatch) };
    let (mut operands, mut miss): (Values, _) = (op.operands.clone(), NoMatch);
    for (at, operand) in operands.iter_mut().enumerate() {
        match shrunk(cx, &op, at, form) {
            Ok(new) => *operand = new,
            Err(NoMatch) => {}
            Err(reason) => miss = reason,
        }
    }
    if operands == op.operands {
        return Err(miss);
    }
    let new = match op.with_operands(operands.clone()).view::<tfl::FullyConnected>() {
        Some(dense) if !cx.is_float(dense.filter) => hybrid(cx, dense)?.into_op(),
        _ => op.with_operands(operands),
    };
    Ok(Replacement(cx.build_all(new, op.results.iter().map(|&result| cx.ty(result)))))
}

/// XNNPACK rounds the input along its last axis, and fails unless that is a row.
fn hybrid(cx: &Cx<'_>, dense: tfl::FullyConnected) -> Attempt<tfl::FullyConnected> {
    let (depth, ty) = (cx.shape(dense.filter)?[1], cx.ty(dense.input));
    let input = match ty.static_shape() {
        Some(shape) if shape.last() != Some(&depth) => {
            cx.reshape(dense.input, &[count(shape) / depth.max(1), depth])?
        }
        _ => dense.input,
    };
    Ok(tfl::FullyConnected { input, asymmetric_quantize_inputs: Some(true), ..dense })
}

fn shrunk(cx: &Cx<'_>, op: &Op, at: usize, form: WeightForm) -> Attempt<Value> {
    let operand = op.operands[at];
    let axis = tfl::channel_axis(op, at, cx.rank(operand)?);
    let dequantized = |input| Ok(cx.build(tfl::Dequantize { input }, cx.ty(operand)));
    let Some(axis) = axis.filter(|_| form != WeightForm::Half) else {
        guard!(form != WeightForm::Int8Filters);
        guard!(cx.is_plain_constant(operand) && cx.dtype(operand)? == DType::F32);
        let layer = tfl::layer_operands(op.kind).map(|layer| [layer.filter, layer.bias]);
        let layer = layer.filter(|places| places.contains(&at));
        guard!(axis.is_some() || layer.is_some() || count(&cx.shape(operand)?) >= MIN_HALVED);
        guard!(!op.kind.layout.states.contains(&at));
        // XNNPACK fails on a hybrid layer whose bias is not a plain constant.
        guard!(form == WeightForm::Half || layer.is_none());
        // The XNNPACK of LiteRT 1.2 misreads a bias of another type than its filter's.
        let together = layer.unwrap_or([at; 2]).into_iter().filter_map(|at| op.operands.get(at));
        for &constant in together.filter(|&&value| cx.is_plain_constant(value)) {
            require!(cx.holds(constant, Property::FitsF16), "a constant is too large for `f16`");
        }
        return dequantized(cx.cast(operand, DType::F16));
    };
    let weights = float_constant(cx, operand)?;
    let shape = cx.shape(weights)?;
    let channels = |value| cx.ty(value).shape().and_then(|it| it.last().copied());
    let is_dense = op.kind == tfl::FullyConnected::KIND;
    let is_table = op.kind == tfl::EmbeddingLookup::KIND;
    let takes_blocks = is_table || is_dense && shape[0] >= MIN_BLOCKWISE_OUTPUTS;
    // LiteRT's hybrid convolution is wrong for groups.
    let is_plain_convolution = op.kind == tfl::DepthwiseConv2d::KIND
        || op.kind == tfl::Conv2d::KIND && channels(op.operands[0]) == channels(weights);
    let has_hybrid_kernel =
        (is_dense || is_plain_convolution) && layer_depth(op.kind, &shape) <= MAX_HYBRID_DEPTH;
    match form {
        _ if takes_blocks && let Ok(blocks) = in_blocks(cx, weights, form) => Ok(blocks),
        _ if is_table => per_channel(cx, weights, axis),
        WeightForm::Dynamic | WeightForm::Blocks if has_hybrid_kernel => {
            per_channel(cx, weights, axis)
        }
        _ => dequantized(per_channel(cx, weights, axis)?),
    }
}

/// `value` as a constant of `f32`, even if the model keeps it in a smaller form.
pub(super) fn float_constant(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    guard!(cx.ty(value).dtype() == Some(DType::F32));
    match cx.def::<tfl::Dequantize>(value) {
        Ok(op) => cx.fold(&cx.body()[op.id], &cx.ty(value), Eagerness::Insistent),
        Err(_) => cx.constant(value).map(|_| value),
    }
}

/// The greatest magnitude at each index along `axis`.
pub(super) fn peaks(cx: &Cx<'_>, weights: Value, axis: usize) -> Attempt<Value> {
    let ty = cx.ty(weights).with_shape(&[cx.shape(weights)?[axis]]);
    cx.fold(&own::Peaks { input: weights, axis }.into_op(), &ty, Eagerness::Insistent)
}

fn per_channel(cx: &Cx<'_>, weights: Value, axis: usize) -> Attempt<Value> {
    symmetric(cx, weights, axis, peaks(cx, weights, axis)?)
}

/// `weights` in 8 bits, such that each of `peaks` becomes 127.
pub(super) fn symmetric(cx: &Cx<'_>, weights: Value, axis: usize, peaks: Value) -> Attempt<Value> {
    with_scales(cx, weights, axis, scales(cx, peaks, 127, MIN_SCALE)?, (DType::I8, 127))
}

fn scales(cx: &Cx<'_>, peaks: Value, limit: i64, least: f64) -> Attempt<Value> {
    let scales = cx.binary(BinaryFn::Div, peaks, cx.scalar(peaks, limit as f64)?)?;
    cx.binary(BinaryFn::Max, scales, cx.scalar(peaks, least)?)
}

fn with_scales(
    cx: &Cx<'_>,
    weights: Value,
    axis: usize,
    scales: Value,
    (storage, limit): (DType, i64),
) -> Attempt<Value> {
    let ty = QuantType {
        storage,
        expressed: DType::F32,
        range: (-limit, limit),
        axis: Some(axis),
        scales: cx.constant(cx.cast(scales, DType::F64))?,
        zero_points: Tensor::splat(DType::I64, &cx.shape(scales)?, 0.0).into(),
    };
    let (ty, shape) = (cx.ty(weights).with_element(ty), cx.shape(weights)?);
    if matches!(shape[..], [_, height, width, _] if height * width > 1) && [0, 3].contains(&axis) {
        let round = own::RoundFilter { filter: weights, scales, axis }.into_op();
        let stored = cx.fold(&round, &ty.with_element(storage), Eagerness::Insistent)?;
        return cx.build_constant_as(cx.constant(stored)?, &ty);
    }
    let stored = quantized(cx, weights, ty);
    cx.constant(stored).map(|_| stored)
}

/// A matrix in 4 bits, with a scale in `f16` for each block of a row.
fn in_blocks(cx: &Cx<'_>, weights: Value, form: WeightForm) -> Attempt<Value> {
    /// The tag of quantization by blocks in the schema.
    const BY_BLOCKS: i64 = 2;
    const LEAST_F16: f64 = 6e-8;
    const GREATEST_F16: f64 = 65504.0;
    let &[rows, depth] = &cx.shape(weights)?[..] else { return Err(NoMatch) };
    guard!(form == WeightForm::Blocks && depth.is_multiple_of(BLOCK));
    let blocks = cx.reshape(weights, &[rows * depth / BLOCK, BLOCK])?;
    let scales = scales(cx, peaks(cx, blocks, 0)?, 7, LEAST_F16)?;
    let scales = cx.binary(BinaryFn::Min, scales, cx.scalar(scales, GREATEST_F16)?)?;
    let scales = cx.cast(scales, DType::F16);
    let stored = cx.constant(with_scales(cx, blocks, 0, scales, (DType::I4, 7))?)?;

    let int = |value| Attr::Int(value, DType::I32);
    let dict = |entries: &[(&str, Attr)]| {
        entries.iter().map(|(key, it)| ((*key).into(), it.clone())).collect::<Attrs>()
    };
    let details =
        dict(&[("scales", int(0)), ("zero_points", int(-1)), ("block_size", int(BLOCK as i64))]);
    let quantization = dict(&[("details_type", int(BY_BLOCKS)), ("details", Attr::Dict(details))]);
    let encoded = tfl::EncodedConst {
        bytes: cx.build_constant(stored),
        parameters: Values::from_elem(cx.reshape(scales, &[rows, depth / BLOCK])?, 1),
        encoding: Some(dict(&[("quantization", Attr::Dict(quantization))])),
    };
    Ok(cx.build(encoded.into_op(), cx.ty(weights).with_element(DType::I4)))
}
