//! The kernels of the ops that write at indices, or find them.

use super::*;

kernels! {
    ScatterNd => |op, call| {
        let (indices, updates, shape) = (&call[op.indices], &call[op.updates], sizes(call, op.shape)?);
        let depth = indices.shape().last().copied().unwrap_or(0);
        ensure!((1..=shape.len()).contains(&depth), "the indices do not fit the shape");
        let (targets, zeros) = (rows(indices, &shape[..depth])?, Tensor::splat(updates.dtype(), &shape, 0.0));
        zeros.scatter_rows(Some(BinaryFn::Add), updates, &targets, shape::count(&shape[depth..]))
    },
    SparseToDense => |op, call| {
        let shape = sizes(call, op.output_shape)?;
        let targets = rows(&call[op.sparse_indices], &shape)?;
        let values = call[op.sparse_values].broadcast_to(&[targets.len()])?;
        call[op.default_value].reshape(&[])?.broadcast_to(&shape)?.scatter_rows(None, &values, &targets, 1)
    },
    SegmentSum => |op, call| {
        let count = call.ints(op.segment_ids).last().map_or(0, |last| last + 1).max(0);
        segments(BinaryFn::Add, &call[op.input], &call[op.segment_ids], count as usize)
    },
    UnsortedSegmentSum => |_, call| unsorted_segments(BinaryFn::Add, call),
    UnsortedSegmentProd => |_, call| unsorted_segments(BinaryFn::Mul, call),
    UnsortedSegmentMax => |_, call| unsorted_segments(BinaryFn::Max, call),
    UnsortedSegmentMin => |_, call| unsorted_segments(BinaryFn::Min, call),
    EmbeddingLookupSparse => |op, call| sparse_lookup(&op, call),
    Where => |op, call| {
        let (condition, mut found, mut indices) = (&call[op.condition], 0, Vec::new());
        let mut values = condition.to_floats().into_iter();
        shape::for_each_index(condition.shape(), |index| {
            if values.next() != Some(0.0) {
                found += 1;
                indices.extend(index.iter().map(|&it| it as i128));
            }
        });
        Ok(Tensor::from_ints(DType::I64, &[found, condition.rank()], indices))
    },
}

/// The place in row-major order of each index vector, in a tensor of these `bounds`.
pub(crate) fn rows(indices: &Tensor, bounds: &[usize]) -> Result<Vec<Option<usize>>> {
    ensure!(
        !bounds.is_empty() && indices.count().is_multiple_of(bounds.len()),
        "the indices do not fit the shape"
    );
    check_indices(indices, bounds)?;
    let strides = shape::strides(bounds);
    let place = |index: &[i128]| {
        Some(index.iter().zip(&strides).map(|(&at, stride)| at as usize * stride).sum())
    };
    Ok(indices.to_ints().chunks(bounds.len()).map(place).collect())
}

fn unsorted_segments(f: BinaryFn, call: &Call<'_>) -> Result<Tensor> {
    let operands = &call.op.operands;
    segments(f, &call[operands[0]], &call[operands[1]], one_size(call, operands[2])?)
}

/// A negative id drops its row. In LiteRT, the extreme of no rows is finite.
fn segments(f: BinaryFn, input: &Tensor, ids: &Tensor, count: usize) -> Result<Tensor> {
    let row = input.shape().strip_prefix(ids.shape());
    let row = row.ok_or_else(|| fault("there must be one id for each row"))?;
    let limit = f64::from(f32::MAX);
    let init = f.identity(input.dtype()).unwrap_or(0.0).clamp(-limit, limit);
    let targets: Vec<_> = ids.to_ints().into_iter().map(|id| id.try_into().ok()).collect();
    let empty = Tensor::splat(input.dtype(), &shape::concat(&[&[count], row]), init);
    empty.scatter_rows(Some(f), input, &targets, shape::count(row))
}

/// The last component of an index only tells apart the rows that are combined.
fn sparse_lookup(op: &EmbeddingLookupSparse, call: &Call<'_>) -> Result<Tensor> {
    let (looked_up, bounds) =
        (take(&call[op.value], &call[op.ids], 0, 0)?, sizes(call, op.dense_shape)?);
    let ([count, depth], [_]) = (sizes_of(&call[op.indices])?, sizes_of(&call[op.ids])?);
    ensure!(depth > 1 && depth == bounds.len(), "the indices do not fit the shape");
    let (bounds, row) = (&bounds[..depth - 1], &looked_up.shape()[1..]);
    let targets = rows(&call[op.indices].slice(&[0, 0], &[count, depth - 1], &[1, 1])?, bounds)?;
    let sum = |terms: Tensor| {
        let zeros = Tensor::splat(terms.dtype(), &shape::concat(&[bounds, row]), 0.0);
        zeros.scatter_rows(Some(BinaryFn::Add), &terms, &targets, shape::count(row))
    };
    let weights = call[op.weights].broadcast_in_dim(looked_up.shape(), &[0])?;
    let total = sum(looked_up.binary(BinaryFn::Mul, &weights)?)?;
    let divisor = match op.combiner {
        Combiner::Sum => return Ok(total),
        Combiner::Mean => sum(weights)?,
        Combiner::SqrtN => sum(weights.unary(UnaryFn::Square)?)?.unary(UnaryFn::Sqrt)?,
    };
    let is_empty = sum(Tensor::splat(total.dtype(), looked_up.shape(), 1.0))?
        .compare(Comparison::Eq, &scalar(&total, 0.0))?;
    is_empty.select(&total, &total.binary(BinaryFn::Div, &divisor)?)
}
