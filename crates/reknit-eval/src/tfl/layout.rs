//! The kernels of the ops that make, rearrange or cut tensors by sizes in their operands.

use super::*;
use crate::stablehlo::starts;

kernels! {
    ExpandDims | Squeeze => |op, call| call[op.input].reshape_like(call.ranked_shape()?),
    Shape => |op, call| {
        let sizes = call[op.input].shape();
        Ok(Tensor::from_ints(call.dtype(), &[sizes.len()], sizes.iter().map(|&it| it as i128).collect()))
    },
    Rank => |op, call| Ok(Tensor::splat(call.dtype(), call.shape()?, call[op.input].rank() as f64)),
    Fill => |op, call| call[op.input].broadcast_to(&sizes(call, op.dims)?),
    ZerosLike => |op, call| Ok(Tensor::splat(call.dtype(), call[op.input].shape(), 0.0)),
    Range => |op, call| {
        let span = call[op.limit].binary(BinaryFn::Sub, &call[op.start])?.splat_value();
        let length = span.zip(call[op.delta].splat_value()).map(|(span, delta)| span / delta);
        let declared = shape::count(call.shape()?) as f64;
        // The quotient is rounded in the tensors' own type, so allow for that.
        let fits = |length: f64| length >= 0.0 && length > declared - 1.001 && length < declared + 0.001;
        ensure!(length.is_some_and(fits), "its bounds give another length than its type has");
        let steps = Tensor::iota(call.dtype(), call.shape()?, 0)?;
        steps.binary(BinaryFn::Mul, &call[op.delta])?.binary(BinaryFn::Add, &call[op.start])
    },
    Tile => |op, call| {
        let input = &call[op.input];
        let pairs = sizes(call, op.multiples)?.into_iter().zip(input.shape());
        let spread: Dims = pairs.flat_map(|(times, &size)| [times, size]).collect();
        let axes: Dims = (0..input.rank()).map(|axis| 2 * axis + 1).collect();
        ensure!(shape::count(&spread) == shape::count(call.shape()?), "the result has another size");
        input.broadcast_in_dim(&spread, &axes)?.reshape_like(call.ranked_shape()?)
    },
    Pack => |op, call| {
        let axis = axis(op.axis, call.ranked_shape()?.len())?;
        let part = shape::reduced(call.shape()?, &[axis], true);
        let parts: Result<Vec<_>> = call.all_operands()?.iter().map(|it| it.reshape(&part)).collect();
        Tensor::concat(&parts?, axis)
    },
    StridedSlice => |op, call| strided_slice(&op, call),
    DynamicUpdateSlice => |op, call| {
        let (input, update) = (&call[op.operand], &call[op.update]);
        input.overwritten(update, &starts(call, &[op.start_indices], input, update.shape())?)
    },
    MirrorPad => |op, call| mirror_pad(&call[op.input], &edges(call, op.pad), op.mode),
    SpaceToDepth => |op, call| {
        let ([batch, height, width, depth], block) = (image(&call[op.input])?, op.block_size as usize);
        let blocks = call[op.input].reshape(&[batch, height / block, block, width / block, block, depth])?;
        blocks.transpose(&[0, 1, 3, 2, 4, 5])?.reshape_like(call.ranked_shape()?)
    },
    DepthToSpace => |op, call| {
        let ([batch, height, width, depth], block) = (image(&call[op.input])?, op.block_size as usize);
        let blocks = call[op.input].reshape(&[batch, height, width, block, block, depth / block / block])?;
        blocks.transpose(&[0, 1, 3, 2, 4, 5])?.reshape_like(call.ranked_shape()?)
    },
    OneHot => |op, call| {
        let (indices, shape) = (&call[op.indices], call.shape()?);
        let axis = axis(op.axis, shape.len())?;
        let indices = indices.reshape(&shape::reduced(shape, &[axis], true))?;
        let is_hot = Tensor::iota(indices.dtype(), shape, axis)?.compare(Comparison::Eq, &indices)?;
        is_hot.select(&call[op.on_value], &call[op.off_value])
    },
}

/// The results of an op that cuts a tensor into parts, whose types say where.
pub(crate) fn parts(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    let first = |operand| call.ints(operand).first().map_or(i32::MAX, |&it| it as i32);
    let (input, along) = (call.op.view().map(|op: Unpack| (op.input, op.axis)))
        .or_else(|| call.op.view().map(|op: Split| (op.value, first(op.split_dim))))
        .or_else(|| call.op.view().map(|op: SplitV| (op.value, first(op.split_dim))))?;
    let (input, mut start) = (&call[input], 0);
    let part = |&result: &Value| {
        let axis = axis(along, input.rank())?;
        let shape = call.body[result].static_shape();
        let shape = shape.ok_or_else(|| Error("a result's shape is dynamic".to_owned()))?;
        let (mut starts, mut sizes): (Dims, Dims) = (dims![0; input.rank()], input.shape().into());
        sizes[axis] = if shape.len() == input.rank() { shape[axis] } else { 1 };
        starts[axis] = start;
        start += sizes[axis];
        input.slice(&starts, &sizes, &vec![1; input.rank()])?.reshape(shape)
    };
    Some(call.op.results.iter().map(part).collect())
}

pub(super) fn image(tensor: &Tensor) -> Result<[usize; 4]> {
    tensor.shape().try_into().map_err(|_| Error("the input must have rank 4".to_owned()))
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

/// Slices as Python does. New and shrunk axes have size one, so a reshape sees to them.
fn strided_slice(op: &StridedSlice, call: &Call<'_>) -> Result<Tensor> {
    let input = &call[op.input];
    let [begins, ends, strides] = [op.begin, op.end, op.strides].map(|it| call.ints(it));
    let count = begins.len();
    ensure!(count < 32 && [ends.len(), strides.len()] == [count; 2], "the bounds differ in length");
    let has = |mask: i32, at: usize| mask >> at & 1 == 1;
    let is_range = |at: &usize| !has(op.ellipsis_mask | op.new_axis_mask, *at);
    let spare = input.rank().checked_sub((0..count).filter(is_range).count());
    let spare = spare.ok_or_else(|| Error("there are more bounds than axes".to_owned()))?;
    let ellipsis = (0..count).find(|&at| has(op.ellipsis_mask, at)).unwrap_or(count);

    let (mut starts, mut sizes): (Dims, Dims) = (dims![0; input.rank()], input.shape().into());
    let mut steps = vec![1; input.rank()];
    for (index, at) in (0..count).filter(is_range).enumerate() {
        let axis = if at < ellipsis { index } else { index + spare };
        let (size, step) = (sizes[axis] as i64, strides[at]);
        ensure!(step != 0, "a stride is zero");
        let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
        let place = |bound: i64| {
            (bound + if bound < 0 { size } else { 0 }).clamp(first.min(last), first.max(last))
        };
        let begin = if has(op.begin_mask, at) { first } else { place(begins[at]) };
        let end = match op.offset {
            _ if has(op.shrink_axis_mask, at) => begin + step.signum(),
            _ if has(op.end_mask, at) => last,
            true => (begin + ends[at]).clamp(-1, size),
            false => place(ends[at]),
        };
        let span = ((end - begin) * step.signum()).max(0) as usize;
        (starts[axis], steps[axis]) = (begin.max(0) as usize, step);
        sizes[axis] = span.div_ceil(step.unsigned_abs() as usize);
    }
    input.slice(&starts, &sizes, &steps)?.reshape_like(call.ranked_shape()?)
}
