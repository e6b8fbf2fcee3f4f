//! The kernels of the ops that make, rearrange or cut tensors by sizes in their operands.

use super::*;
use crate::stablehlo::starts;

kernels! {
    ExpandDims | Squeeze => |op, call| call[op.input].reshape(&call.result_shape()?),
    Shape => |op, call| Ok(vector(call.dtype(), call[op.input].shape())),
    Rank => |op, call| {
        Ok(Tensor::splat(call.dtype(), call.shape().unwrap_or_default(), call[op.input].rank() as f64))
    },
    Fill => |op, call| call[op.input].broadcast_to(&call.result_shape()?),
    ZerosLike => |op, call| Ok(Tensor::splat(call.dtype(), call[op.input].shape(), 0.0)),
    Range => |op, call| range(&op, call),
    Tile => |op, call| {
        let (input, times) = (&call[op.input], sizes(call, op.multiples)?);
        let spread: Dims = times.iter().zip(input.shape()).flat_map(|(&times, &size)| [times, size]).collect();
        let axes: Dims = (0..input.rank()).map(|axis| 2 * axis + 1).collect();
        let shape = call.result_shape()?;
        ensure!(shape::count(&spread) == shape::count(&shape), "the result has another size");
        input.broadcast_in_dim(&spread, &axes)?.reshape(&shape)
    },
    Pack => |op, call| {
        let parts = call.all_operands()?;
        stack(&parts, axis(op.axis, parts.first().map_or(0, |it| it.rank() + 1))?)
    },
    StridedSlice => |op, call| strided_slice(&op, call),
    DynamicUpdateSlice => |op, call| {
        let (input, update) = (&call[op.operand], &call[op.update]);
        input.overwritten(update, &starts(call, &[op.start_indices], input, update.shape())?)
    },
    MirrorPad => |op, call| mirror_pad(&call[op.input], &edges(call, op.pad), op.mode),
    SpaceToDepth => |op, call| {
        let ([batch, height, width, depth], block) = (sizes_of(&call[op.input])?, positive(op.block_size)?);
        let blocks = call[op.input].reshape(&[batch, height / block, block, width / block, block, depth])?;
        blocks.transpose(&[0, 1, 3, 2, 4, 5])?.reshape(&[batch, height / block, width / block, depth * block * block])
    },
    DepthToSpace => |op, call| {
        let ([batch, height, width, depth], block) = (sizes_of(&call[op.input])?, positive(op.block_size)?);
        let blocks = call[op.input].reshape(&[batch, height, width, block, block, depth / block / block])?;
        blocks.transpose(&[0, 1, 3, 2, 4, 5])?.reshape(&[batch, height * block, width * block, depth / block / block])
    },
    OneHot => |op, call| {
        let (indices, axis) = (&call[op.indices], axis(op.axis, call[op.indices].rank() + 1)?);
        let shape = with_axis(indices.shape(), axis, one_size(call, op.depth)?);
        let indices = indices.reshape(&with_axis(indices.shape(), axis, 1))?;
        let is_hot = Tensor::iota(indices.dtype(), &shape, axis)?.compare(Comparison::Eq, &indices)?;
        is_hot.select(&call[op.on_value], &call[op.off_value])
    },
}

kernels! { UNFOLDED -> Tensor {
    BroadcastArgs => |op, call| {
        let shape = shape::broadcast(&sizes(call, op.s0)?, &sizes(call, op.s1)?);
        Ok(vector(call.dtype(), &shape.ok_or_else(|| fault("the shapes do not broadcast"))?))
    },
    Dilate => |op, call| {
        let edge = |dilation: i64| Ok(Edge { interior: positive(dilation as i32)? - 1, ..Edge::default() });
        let edges: Result<Vec<Edge>> = call.ints(op.dilations).into_iter().map(edge).collect();
        call[op.input].pad(&call[op.padding_value], &edges?)
    },
    MatrixDiag => |op, call| {
        let (diagonal, last) = (&call[op.diagonal], axis(-1, call[op.diagonal].rank())?);
        let shape = with_axis(diagonal.shape(), last, diagonal.shape()[last]);
        with_diagonal(&Tensor::splat(diagonal.dtype(), &shape, 0.0), diagonal)
    },
    MatrixSetDiag => |op, call| with_diagonal(&call[op.input], &call[op.diagonal]),
    ReverseSequence => |op, call| reverse_sequence(&op, call),
    SpaceToBatchNd => |op, call| space_to_batch(&op, call),
    BatchToSpaceNd => |op, call| batch_to_space(&op, call),
}}

kernels! { PARTS -> Vec<Tensor> {
    Unpack => |op, call| unstack(&call[op.input], axis(op.axis, call[op.input].rank())?),
    Split => |op, call| {
        let (input, parts) = (&call[op.value], call.op.results.len());
        let axis = one_axis(call, op.split_dim, input.rank())?;
        ensure!(parts > 0 && input.shape()[axis] % parts == 0, "the parts cannot be equal");
        split(input, axis, &vec![input.shape()[axis] / parts; parts])
    },
    SplitV => |op, call| {
        let (input, axis) = (&call[op.value], one_axis(call, op.split_dim, call[op.value].rank())?);
        split(input, axis, &split_sizes(&call.ints(op.size_splits), input.shape()[axis])?)
    },
    Bitcast => |op, call| {
        let dtype = crate::call::storage(call.result()).ok_or_else(|| fault("it gives no numbers"))?;
        Ok(vec![bitcast(&call[op.input], dtype)?])
    },
}}

pub(super) fn vector(dtype: DType, values: &[usize]) -> Tensor {
    Tensor::from_ints(dtype, &[values.len()], values.iter().map(|&it| it as i128).collect())
}

/// `shape` with a new axis of `size` before `axis`.
fn with_axis(shape: &[usize], axis: usize, size: usize) -> Dims {
    shape::concat(&[&shape[..axis], &[size], &shape[axis..]])
}

fn range(op: &Range, call: &Call<'_>) -> Result<Tensor> {
    let (start, delta) = (&call[op.start], &call[op.delta]);
    let span = call[op.limit].binary(BinaryFn::Sub, start)?;
    // LiteRT rounds the quotient of floats in their own type.
    let exact = if span.dtype().is_float() { span.dtype() } else { DType::F64 };
    let length = span.cast(exact).binary(BinaryFn::Div, &delta.cast(exact))?.splat_value();
    let length = length.filter(|it| (0.0..=f64::from(i32::MAX)).contains(it));
    let length = length.ok_or_else(|| fault("its steps do not lead to its limit"))?;
    let shape = call.result_shape()?;
    let declared = shape::count(&shape) as f64;
    ensure!(
        length > declared - 1.001 && length < declared + 0.001,
        "its bounds give another length than its type has"
    );
    Tensor::iota(call.dtype(), &shape, 0)?
        .binary(BinaryFn::Mul, delta)?
        .binary(BinaryFn::Add, start)
}

pub(super) fn split(input: &Tensor, axis: usize, lengths: &[usize]) -> Result<Vec<Tensor>> {
    let (mut starts, mut sizes): (Dims, Dims) = (dims![0; input.rank()], input.shape().into());
    let part = |&length: &usize| {
        sizes[axis] = length;
        let part = input.slice(&starts, &sizes, &vec![1; input.rank()]);
        starts[axis] += length;
        part
    };
    lengths.iter().map(part).collect()
}

pub(super) fn unstack(input: &Tensor, axis: usize) -> Result<Vec<Tensor>> {
    let shape = shape::reduced(input.shape(), &[axis], false);
    split(input, axis, &vec![1; input.shape()[axis]])?.iter().map(|it| it.reshape(&shape)).collect()
}

pub(super) fn stack(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    ensure!(parts.iter().all(|it| axis <= it.rank()), "axis {axis} is out of range");
    let parts: Result<Vec<_>> =
        parts.iter().map(|it| it.reshape(&with_axis(it.shape(), axis, 1))).collect();
    Tensor::concat(&parts?, axis)
}

/// A narrower type gains a last axis, and a wider one takes it up.
pub(crate) fn bitcast(input: &Tensor, dtype: DType) -> Result<Tensor> {
    let (from, to, mut shape) = (input.dtype().size(), dtype.size(), Dims::from(input.shape()));
    if from > to {
        shape.push(from / to);
    } else if from < to {
        ensure!(shape.pop() == Some(to / from), "the last axis must have {} elements", to / from);
    }
    Tensor::from_bytes(dtype, &shape, input.expanded().stored_bytes().clone())
}

fn with_diagonal(matrices: &Tensor, diagonal: &Tensor) -> Result<Tensor> {
    let &[ref batch @ .., rows, columns] = matrices.shape() else {
        return Err(fault("the input must have at least rank 2"));
    };
    let targets: Vec<_> = (0..shape::count(batch))
        .flat_map(|at| {
            (0..rows.min(columns)).map(move |row| Some((at * rows + row) * columns + row))
        })
        .collect();
    matrices.scatter_rows(None, diagonal, &targets, 1)
}

fn reverse_sequence(op: &ReverseSequence, call: &Call<'_>) -> Result<Tensor> {
    let (input, lengths) = (&call[op.input], sizes(call, op.seq_lengths)?);
    let (batch, time) = (axis(op.batch_dim, input.rank())?, axis(op.seq_dim, input.rank())?);
    let steps = input.shape()[time];
    ensure!(
        batch != time
            && lengths.len() == input.shape()[batch]
            && lengths.iter().all(|&it| it <= steps),
        "the lengths do not fit the sequences"
    );
    let reversed = |(sequence, length): (Tensor, usize)| {
        let source = |at: usize| if at < length { length - 1 - at } else { at } as i64;
        pick(&sequence, time, (0..steps).map(source))
    };
    let sequences = split(input, batch, &vec![1; lengths.len()])?.into_iter().zip(lengths);
    Tensor::concat(&sequences.map(reversed).collect::<Result<Vec<_>>>()?, batch)
}

/// The sizes of a block, and the padding of each axis of `input` if it has `margins` around them.
fn blocks(
    call: &Call<'_>,
    [input, block, margins]: [Value; 3],
    sign: i64,
) -> Result<(Dims, Vec<Edge>)> {
    let (block, rank) = (sizes(call, block)?, call[input].rank());
    ensure!(block.len() < rank && !block.contains(&0), "the blocks do not fit the input");
    let signed = |it: Edge| Edge { low: sign * it.low, high: sign * it.high, ..it };
    let mut padding: Vec<Edge> = edges(call, margins).into_iter().map(signed).collect();
    padding.insert(0, Edge::default());
    padding.resize(rank, Edge::default());
    Ok((block, padding))
}

/// From `[batch, place, offset, place, offset, …, rest]` to `[offsets…, batch, places…, rest]`.
fn offsets_first(spatial: usize) -> Dims {
    let (offsets, places) = ((0..spatial).map(|at| 2 * at + 2), (0..spatial).map(|at| 2 * at + 1));
    offsets.chain([0]).chain(places).chain([2 * spatial + 1]).collect()
}

fn space_to_batch(op: &SpaceToBatchNd, call: &Call<'_>) -> Result<Tensor> {
    let (block, padding) = blocks(call, [op.input, op.block_shape, op.paddings], 1)?;
    let padded = call[op.input].pad(&scalar(&call[op.input], 0.0), &padding)?;
    let (batch, (spatial, rest)) = (padded.shape()[0], padded.shape()[1..].split_at(block.len()));
    let places: Dims = spatial.iter().zip(&block).map(|(size, block)| size / block).collect();
    let pairs: Dims = places.iter().zip(&block).flat_map(|(&a, &b)| [a, b]).collect();
    padded
        .reshape(&shape::concat(&[&[batch], &pairs, &[shape::count(rest)]]))?
        .transpose(&offsets_first(block.len()))?
        .reshape(&shape::concat(&[&[batch * shape::count(&block)], &places, rest]))
}

fn batch_to_space(op: &BatchToSpaceNd, call: &Call<'_>) -> Result<Tensor> {
    let (block, crops) = blocks(call, [op.input, op.block_shape, op.indices], -1)?;
    let input = &call[op.input];
    let (places, rest) = input.shape()[1..].split_at(block.len());
    let batch = input.shape()[0] / shape::count(&block);
    let spatial: Dims =
        places.iter().zip(&block).map(|(&size, &block)| size.saturating_mul(block)).collect();
    input
        .reshape(&shape::concat(&[&block, &[batch], places, &[shape::count(rest)]]))?
        .transpose(&shape::invert(&offsets_first(block.len())))?
        .reshape(&shape::concat(&[&[batch], &spatial, rest]))?
        .pad(&scalar(input, 0.0), &crops)
}

/// The slices along `axis` at these positions.
pub(super) fn pick(
    input: &Tensor,
    axis: usize,
    positions: impl Iterator<Item = i64>,
) -> Result<Tensor> {
    let positions: Vec<i128> = positions.map(i128::from).collect();
    take(input, &Tensor::from_ints(DType::I64, &[positions.len()], positions), axis, 0)
}

fn mirror_pad(input: &Tensor, edges: &[Edge], mode: Mirror) -> Result<Tensor> {
    let repeat = i64::from(mode == Mirror::Symmetric);
    edges.iter().zip(input.shape()).enumerate().try_fold(
        input.clone(),
        |padded, (axis, (edge, &size))| {
            let size = size as i64;
            let fits = |width| (0..size + repeat).contains(&width) || width == 0;
            ensure!(fits(edge.low) && fits(edge.high), "the padding is wider than what it mirrors");
            let mirrored = |at: i64| match at {
                ..0 => -at - repeat,
                _ if at < size => at,
                _ => 2 * (size - 1) - at + repeat,
            };
            pick(&padded, axis, (-edge.low..size + edge.high).map(mirrored))
        },
    )
}

fn strided_slice(op: &StridedSlice, call: &Call<'_>) -> Result<Tensor> {
    let input = &call[op.input];
    let [begins, ends, strides] = [op.begin, op.end, op.strides].map(|it| call.ints(it));
    let StridedBox { starts, sizes, steps, shape } =
        op.strided_box(input.shape(), [Some(&begins), Some(&ends)], &strides)?;
    input.slice(&starts, &sizes, &steps)?.reshape(call.shape().unwrap_or(&shape))
}
