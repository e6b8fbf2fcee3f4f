//! The only lookup that the GPU delegate has is a `gather` by a vector of indices.

use super::rank::MAX_RANK;
use crate::{
    prelude::*,
    shared::{joining::around, ops::is_per_tensor},
};

pub(super) const RULES: &[Rule] = rules![
    gather_nd_to_gather,
    lookup_to_gather,
    reverse_to_gather,
    gather_run_to_slice,
    flatten_gather
];

fn gather(cx: &Cx<'_>, params: Value, indices: Value, axis: usize) -> Attempt<Value> {
    let (mut shape, length) = (cx.shape(params)?, count(&cx.shape(indices)?));
    shape[axis] = length;
    let indices = cx.reshape(indices, &[length])?;
    let op = tfl::Gather { params, indices, axis: axis as i32, batch_dims: 0 };
    Ok(cx.build(op, cx.ty(params).with_shape(&shape)))
}

/// `gather_nd(x, i)` → `gather(reshape(x), i · strides)`.
fn gather_nd_to_gather(cx: &Cx<'_>, op: Match<tfl::GatherNd>) -> Rewrite {
    let (shape, index_shape) = (cx.shape(op.params)?, cx.shape(op.indices)?);
    let (&depth, batch) = index_shape.split_last().ok_or(NoMatch)?;
    guard!((1..=shape.len()).contains(&depth) && count(&shape) > 0 && count(batch) > 0);
    guard!(is_per_tensor(cx, &cx.body()[op.id]));
    guard!(tfl::Gather::KIND.kernel.version(&cx.ty(op.params)).is_some());
    let (indexed, row) = shape.split_at(depth);
    let mut indices = cx.reshape(cx.cast(op.indices, DType::I32), &[count(batch), depth])?;
    if depth > 1 {
        let steps = cx.binary(BinaryFn::Mul, indices, cx.dims(&shape::strides(indexed)))?;
        indices = cx.reduce(tfl::Sum::KIND, steps, &[1], false)?;
    }
    let rows = cx.reshape(op.params, &concat(&[&[count(indexed)], row]))?;
    replace(cx.reshape(gather(cx, rows, indices, 0)?, &cx.shape(op.result)?)?)
}

/// An `embedding_lookup` in a table of floats → `gather`.
fn lookup_to_gather(cx: &Cx<'_>, op: Match<tfl::EmbeddingLookup>) -> Rewrite {
    require!(cx.is_float(op.value), "the table is quantized");
    replace(gather(cx, op.value, op.lookup, 0)?)
}

/// `reverse_v2(x)` → a `gather` of falling indices along each axis.
fn reverse_to_gather(cx: &Cx<'_>, op: Match<tfl::ReverseV2>) -> Rewrite {
    let shape = cx.shape(op.input)?;
    guard!(count(&shape) > 0 && is_per_tensor(cx, &cx.body()[op.id]));
    guard!(tfl::Gather::KIND.kernel.version(&cx.ty(op.input)).is_some());
    let reversed = |x, &axis: &usize| {
        gather(cx, x, cx.i32s(&[shape[axis]], (0..shape[axis] as i64).rev()), axis)
    };
    replace(cx.axes(op.axis, op.input)?.iter().try_fold(op.input, reversed)?)
}

/// A `gather` of consecutive constant indices → `slice`.
fn gather_run_to_slice(cx: &Cx<'_>, op: Match<tfl::Gather>) -> Rewrite {
    guard!(op.batch_dims == 0 && is_per_tensor(cx, &cx.body()[op.id]));
    let (indices, mut sizes) = (cx.tensor(op.indices)?.to_ints(), cx.shape(op.params)?);
    let axis = shape::axis(op.axis.into(), sizes.len()).ok_or(NoMatch)?;
    let first = indices.first().and_then(|&it| usize::try_from(it).ok()).ok_or(NoMatch)?;
    guard!(indices.windows(2).all(|pair| pair[0] + 1 == pair[1]));
    guard!(first + indices.len() <= sizes[axis]);
    guard!(tfl::Slice::KIND.kernel.version(&cx.ty(op.params)).is_some());
    let mut starts = Dims::from_elem(0, sizes.len());
    (starts[axis], sizes[axis]) = (first, indices.len());
    replace(cx.reshape(cx.slice(op.params, &starts, &sizes)?, &cx.shape(op.result)?)?)
}

/// Any other `gather` → one by a vector of `i32`, in at most four dimensions. An index that is in
/// range fits in that type.
fn flatten_gather(cx: &Cx<'_>, op: Match<tfl::Gather>) -> Rewrite {
    let shape = cx.shape(op.params)?;
    let is_flat = cx.rank(op.indices)? == 1 && cx.dtype(op.indices)? == DType::I32;
    guard!((!is_flat || shape.len() > MAX_RANK) && is_per_tensor(cx, &cx.body()[op.id]));
    require!(op.batch_dims == 0, "each element of the batch has indices of its own");
    let axis = shape::axis(op.axis.into(), shape.len()).ok_or(NoMatch)?;
    let (params, axis) = match shape.len() {
        ..=MAX_RANK => (op.params, axis),
        _ => (cx.reshape(op.params, &around(&shape, axis))?, 1),
    };
    let taken = gather(cx, params, cx.cast(op.indices, DType::I32), axis)?;
    replace(cx.reshape(taken, &cx.shape(op.result)?)?)
}
