//! Ops that take as a tensor what the builtin op has as an attribute, or leaves unsaid.

use reknit_ir::{DYNAMIC, IntoOp, OpKind, Type, Values};
use reknit_rewrite::Replacement;
use reknit_tensor::GatherDims;

use super::build::{builtin, builtins, retyped};
use crate::{prelude::*, shared::expr::Expr};

pub const RULES: &[Rule] = rules![
    legalize_tf_concat,
    legalize_tf_gather,
    legalize_main_diagonal,
    legalize_approx_top_k,
    cut_suppressed_boxes,
];
pub(super) const SCATTERS: &[Rule] = rules![desugar_tensor_scatter, expand_band_part];

/// How each op combines what is there with an update.
const COMBINERS: [(OpKind, Option<BinaryFn>); 5] = [
    (tf::TensorScatterUpdate::KIND, None),
    (tf::TensorScatterAdd::KIND, Some(BinaryFn::Add)),
    (tf::TensorScatterSub::KIND, Some(BinaryFn::Sub)),
    (tf::TensorScatterMax::KIND, Some(BinaryFn::Max)),
    (tf::TensorScatterMin::KIND, Some(BinaryFn::Min)),
];

reknit_ir::families! {
    /// An op that makes or sets any band of diagonals.
    Band = |kind| [tf::MatrixDiagV2::KIND, tf::MatrixDiagV3::KIND, tf::MatrixSetDiagV2::KIND, tf::MatrixSetDiagV3::KIND].contains(&kind);
    /// An op that picks boxes.
    Suppression = |kind| [tf::NonMaxSuppressionV3::KIND, tf::NonMaxSuppressionV4::KIND, tf::NonMaxSuppressionV5::KIND].contains(&kind);
    /// An op that changes slices of a tensor.
    Scatter = |kind| COMBINERS.iter().any(|it| it.0 == kind);
}

fn constant_axis(cx: &Cx<'_>, axis: Value) -> Attempt<i32> {
    match cx.ints(axis).as_deref() {
        Ok(&[axis]) => i32::try_from(axis).or(Err(NoMatch)),
        _ => Err(blocked!("its axis is not a constant")),
    }
}

reknit_ir::families! {
    Joining = |kind| kind == tf::Concat::KIND || kind == tf::ConcatV2::KIND;
}

/// `Concat` and `ConcatV2` → `concatenation`.
fn legalize_tf_concat(cx: &Cx<'_>, op: Match<Joining>) -> Rewrite {
    let is_first = op.kind == tf::Concat::KIND;
    let split = if is_first { op.operands.split_first() } else { op.operands.split_last() };
    let (&axis, values) = split.filter(|it| !it.1.is_empty()).ok_or(NoMatch)?;
    let (values, axis) = (values.into(), constant_axis(cx, axis)?);
    let joined = tfl::Concatenation { values, axis, fused_activation_function: Activation::None };
    replace(builtin(cx, joined, cx.ty(op.result))?)
}

/// `GatherV2` → `gather`.
fn legalize_tf_gather(cx: &Cx<'_>, op: Match<tf::GatherV2>) -> Rewrite {
    let (axis, batch_dims) =
        (constant_axis(cx, op.axis)?, op.batch_dims.try_into().or(Err(NoMatch))?);
    let gather = tfl::Gather { params: op.params, indices: op.indices, axis, batch_dims };
    replace(builtin(cx, gather, cx.ty(op.result))?)
}

/// `MatrixDiagV3`, `MatrixSetDiagV3` and `…V2` of the main diagonal → `matrix_diag` and `matrix_set_diag`.
fn legalize_main_diagonal(cx: &Cx<'_>, op: Match<Band>) -> Rewrite {
    let (kind, numbers): (_, &[f64]) = match op.operands.len() {
        3 => (tfl::MatrixSetDiag::KIND, &[0.0]),
        _ => (tfl::MatrixDiag::KIND, &[0.0, -1.0, -1.0, 0.0]),
    };
    let (operands, options) = op.operands.split_at(kind.operands.len());
    require!(
        options.iter().zip(numbers).all(|(&it, &number)| cx.is_splat_of(it, number)),
        "LiteRT has an op only for the main diagonal, among zeros"
    );
    replace(builtin(cx, Op::plain(kind, operands.iter().copied()), cx.ty(op.result))?)
}

/// An `ApproxTopK` of the greatest along the last axis → `topk_v2`.
fn legalize_approx_top_k(cx: &Cx<'_>, op: Match<tf::ApproxTopK>) -> Rewrite {
    let rank = cx.rank(op.input)?;
    require!(
        op.is_max_k
            && op.aggregate_to_topk
            && shape::axis(op.reduction_dimension, rank) == rank.checked_sub(1),
        "LiteRT finds only the greatest along the last axis"
    );
    let top = tfl::TopKV2 { input: op.input, k: cx.i32s(&[], [op.k]) }.into_op();
    Ok(Replacement(builtins(cx, top, &cx.body().types(&cx.body()[op.id].results))?))
}

/// A `NonMaxSuppression…` without padding → the builtin op, which pads, and a slice of each list.
fn cut_suppressed_boxes(cx: &Cx<'_>, op: Match<Suppression>) -> Rewrite {
    guard!(tf::twin(&op).is_none());
    let kind = op.kind.twin.unwrap_or(tfl::NonMaxSuppressionV4::KIND);
    let lists = cx.body().types(&op.results[..op.results.len().max(2) - 1]);
    let types = [&lists[..], &[Type::tensor(&[], DType::I32)]].concat();
    let mut padded = builtins(cx, Op::plain(kind, op.operands.clone()), &types)?;
    let count = padded.pop().ok_or(NoMatch)?;
    let (begin, size) = (cx.dims(&[0]), cx.reshape(count, &[1])?);
    let cut = |input| cx.build(tfl::Slice { input, begin, size }, cx.ty(input));
    Ok(Replacement(padded.into_iter().map(cut).chain([count]).take(op.results.len()).collect()))
}

/// `TensorScatterUpdate`, `…Add` and the like → StableHLO's `scatter`.
fn desugar_tensor_scatter(cx: &Cx<'_>, op: Match<Scatter>) -> Rewrite {
    let [input, indices, mut updates] = [0, 1, 2].map(|at| op.operands[at]);
    let (index_sizes, rank) = (cx.sizes(indices)?, cx.sizes(input)?.len());
    let (&depth, batch) = index_sizes.split_last().ok_or(NoMatch)?;
    require!(depth != DYNAMIC, "the length of an index is not known");
    guard!(depth <= rank && cx.rank(updates)? == batch.len() + rank - depth);
    let mut combiner = COMBINERS.iter().find(|it| it.0 == op.kind).and_then(|it| it.1);
    if combiner == Some(BinaryFn::Sub) {
        (combiner, updates) = (Some(BinaryFn::Add), (-Expr::plain(cx, updates)?).value);
    }
    let scalar = cx.ty(input).with_shape(&[]);
    let region = cx.build_region(&[scalar.clone(), scalar], |it| {
        Ok(Values::from_elem(
            combiner.map_or(Ok(it[1]), |function| cx.binary(function, it[0], it[1]))?,
            1,
        ))
    })?;
    let scatter = hlo::Scatter {
        operands: [input, indices, updates][..].into(),
        scatter_dimension_numbers: hlo::ScatterDims(GatherDims {
            offset_dims: (batch.len()..batch.len() + rank - depth).collect(),
            collapsed_slice_dims: (0..depth).collect(),
            start_index_map: (0..depth).collect(),
            index_vector_dim: batch.len(),
            ..GatherDims::default()
        }),
        indices_are_sorted: None,
        unique_indices: None,
    };
    let scattered =
        cx.build_all(Op { regions: [region][..].into(), ..scatter.into_op() }, [cx.ty(input)]);
    replace(retyped(cx, scattered[0], cx.ty(op.result))?)
}

/// `MatrixBandPart` → a `select_v2` by the distance from the diagonal.
fn expand_band_part(cx: &Cx<'_>, op: Match<tf::MatrixBandPart>) -> Rewrite {
    let input = Expr::plain(cx, op.input)?;
    let [.., rows, columns] = input.shape()[..] else { return Err(NoMatch) };
    let offsets = Expr::diagonal_offsets(cx, [rows, columns]);
    let [lower, upper] = [op.lower, op.upper].map(|it| input.with(it).cast(DType::I32));
    let is_inside = (lower.lt(0) | offsets.ge(-lower)) & (upper.lt(0) | offsets.le(upper));
    replace(retyped(cx, is_inside.select(input, 0.0).value, cx.ty(op.result))?)
}
