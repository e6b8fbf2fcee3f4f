//! Ops that LiteRT Micro lacks or misreads, spelled with those that it computes rightly.

use reknit_ir::{QuantType, Type};
use reknit_runtimes::MAX_MICRO_JOINED;
use reknit_tensor::Tensor;

use super::forms::{repeat_by_broadcasts, require_kernel, with_number};
use crate::{
    cleanup::canonical::drop_empty_parts,
    prelude::*,
    shared::{joining, ops::is_per_tensor},
};

pub(super) const RULES: &[Rule] = rules![
    tile_to_broadcasts,
    select_to_select_v2,
    expand_signed_clamp,
    expand_tanh_gelu,
    expand_one_hot,
    expand_reduce_any,
    drop_empty_parts,
    split_long_concatenation,
    scale_weights_separately,
    scale_rows_separately,
];

/// `relu_n1_to_1(x)` → `minimum(maximum(x, −1), 1)`.
fn expand_signed_clamp(cx: &Cx<'_>, op: Match<tfl::ReluN1To1>) -> Rewrite {
    replace(with_number(cx, BinaryFn::Min, with_number(cx, BinaryFn::Max, op.x, -1.0)?, 1.0)?)
}

/// `tile(x)` → a `broadcast_to` for each axis that it repeats.
fn tile_to_broadcasts(cx: &Cx<'_>, op: Match<tfl::Tile>) -> Rewrite {
    guard!(is_per_tensor(cx, &cx.body()[op.id]));
    replace(repeat_by_broadcasts(cx, op.input, &cx.shape(op.result)?)?)
}

/// `select` → `select_v2`. A vector of conditions picks whole rows.
fn select_to_select_v2(cx: &Cx<'_>, op: Match<tfl::Select>) -> Rewrite {
    let (mut shape, rank) = (cx.shape(op.condition)?, cx.rank(op.result)?);
    guard!(rank <= tfl::SelectV2::KIND.kernel.max_rank);
    shape.resize(rank, 1);
    let condition = cx.reshape(op.condition, &shape)?;
    replace(cx.build(tfl::SelectV2 { condition, x: op.x, y: op.y }, cx.ty(op.result)))
}

/// The approximate `gelu(x)` → `x · logistic(√(8/π) · (x + 0.044715 x³))`.
fn expand_tanh_gelu(cx: &Cx<'_>, op: Match<tfl::Gelu>) -> Rewrite {
    require!(op.approximate, "LiteRT Micro has nothing that computes the error function");
    let (x, scale) = (op.x, (8.0 / std::f64::consts::PI).sqrt());
    let square = with_number(cx, BinaryFn::Mul, cx.unary(UnaryFn::Square, x)?, 0.044715 * scale)?;
    let inner = cx.binary(BinaryFn::Mul, x, with_number(cx, BinaryFn::Add, square, scale)?)?;
    replace(cx.binary(BinaryFn::Mul, x, cx.unary(UnaryFn::Logistic, inner)?)?)
}

/// `one_hot(i, on, off)` → `select_v2(i == [0, 1, …], on, off)`.
fn expand_one_hot(cx: &Cx<'_>, op: Match<tfl::OneHot>) -> Rewrite {
    let whole = cx.shape(op.result)?;
    guard!(cx.dtype(op.indices)? == DType::I32 && count(&whole) > 0);
    require_kernel(cx, tfl::SelectV2::KIND, op.on_value)?;
    let axis = shape::axis(op.axis.into(), whole.len()).ok_or(NoMatch)?;
    let shape @ [outer, depth, inner] = joining::around(&whole, axis);
    let lhs = cx.reshape(op.indices, &[outer, 1, inner])?;
    let equal = tfl::Equal { lhs, rhs: cx.i32s(&[depth, 1], 0..depth as i64) };
    let ty = cx.ty(op.result).with_shape(&shape);
    let condition = cx.build(equal, ty.with_element(DType::Bool));
    let select = tfl::SelectV2 { condition, x: op.on_value, y: op.off_value };
    replace(cx.reshape(cx.build(select, ty), &whole)?)
}

/// `reduce_any(x)` → `not(reduce_all(not(x)))`.
fn expand_reduce_any(cx: &Cx<'_>, op: Match<tfl::ReduceAny>) -> Rewrite {
    let (axes, negated) = (cx.axes(op.axes, op.input)?, cx.unary(UnaryFn::Not, op.input)?);
    let none = cx.reduce(tfl::ReduceAll::KIND, negated, &axes, op.keep_dims)?;
    replace(cx.unary(UnaryFn::Not, none)?)
}

/// A concatenation of more than ten tensors → one of concatenations of up to ten.
fn split_long_concatenation(cx: &Cx<'_>, op: Match<tfl::Concatenation>) -> Rewrite {
    guard!(op.values.len() > MAX_MICRO_JOINED && is_per_tensor(cx, &cx.body()[op.id]));
    let (ty, mut sizes) = (cx.ty(op.result), cx.shape(op.result)?);
    let axis = shape::axis(op.axis.into(), sizes.len()).ok_or(NoMatch)?;
    let mut values = reknit_ir::Values::new();
    for group in op.values.chunks(MAX_MICRO_JOINED) {
        sizes[axis] = group.iter().map(|&part| Ok(cx.shape(part)?[axis])).sum::<Attempt<_>>()?;
        let joined = tfl::Concatenation { values: group.into(), ..op.view };
        values.push(if let [only] = *group {
            only
        } else {
            cx.build(joined, ty.with_shape(&sizes))
        });
    }
    replace(cx.build(tfl::Concatenation { values, ..op.view }, ty))
}

/// A constant with a scale for each index along an axis, taken apart.
struct UnscaledWeights {
    /// The stored values, with the scale 1.
    steps: Value,
    /// A vector of floats.
    scales: Value,
    quantization: QuantType,
    axis: usize,
}

fn unscaled_weights(cx: &Cx<'_>, weights: Value) -> Attempt<UnscaledWeights> {
    let ty = cx.ty(weights);
    let quantization = ty.quantization().ok_or(NoMatch)?.clone();
    let axis = quantization.axis.ok_or(NoMatch)?;
    let stored = cx.constant(weights).map_err(|_| blocked!("its input is not a constant"))?;
    let unit = QuantType {
        axis: None,
        scales: Tensor::splat(DType::F64, &[], 1.0).into(),
        zero_points: Tensor::splat(DType::I64, &[], 0.0).into(),
        ..quantization.clone()
    };
    let steps = cx.build_constant_as(stored, &ty.with_element(unit))?;
    let scales = cx.cast(cx.build_constant(quantization.scales.clone()), DType::F32);
    Ok(UnscaledWeights { steps, scales, quantization, axis })
}

/// `dequantize(w)` with a scale for each channel → `(dequantize(steps) − zero points) · scales`.
fn scale_weights_separately(cx: &Cx<'_>, op: Match<tfl::Dequantize>) -> Rewrite {
    let UnscaledWeights { steps, scales, quantization, axis } = unscaled_weights(cx, op.input)?;
    let sizes = cx.shape(op.result)?;
    let mut along_axis = Dims::from_elem(1, sizes.len() - axis);
    along_axis[0] = sizes[axis];
    let mut floats = cx.build(tfl::Dequantize { input: steps }, cx.ty(op.result));
    if quantization.zero_points.splat_value() != Some(0.0) {
        let zero_points = cx.cast(cx.build_constant(quantization.zero_points), DType::F32);
        floats = cx.binary(BinaryFn::Sub, floats, cx.reshape(zero_points, &along_axis)?)?;
    }
    replace(cx.binary(BinaryFn::Mul, floats, cx.reshape(scales, &along_axis)?)?)
}

/// `embedding_lookup(i, table)` with a scale for each row → `embedding_lookup(i, steps) · scales[i]`.
fn scale_rows_separately(cx: &Cx<'_>, op: Match<tfl::EmbeddingLookup>) -> Rewrite {
    let UnscaledWeights { steps, scales, quantization, axis } = unscaled_weights(cx, op.value)?;
    guard!(axis == 0 && quantization.zero_points.splat_value() == Some(0.0));
    guard!(cx.is_float(op.result));
    let mut column = Dims::from_elem(1, cx.rank(op.value)?);
    column[0] = cx.shape(op.value)?[0];
    let scales = tfl::EmbeddingLookup { lookup: op.lookup, value: cx.reshape(scales, &column)? };
    column[0] = cx.shape(op.result)?[0];
    let scales = cx.build(scales, Type::tensor(&column, DType::F32));
    let rows = cx.build(tfl::EmbeddingLookup { lookup: op.lookup, value: steps }, cx.ty(op.result));
    replace(cx.binary(BinaryFn::Mul, rows, scales)?)
}
