//! The kernels of LiteRT's ops, but for those that [`crate::by_function`] covers.

pub(crate) mod arithmetic;
pub(crate) mod layout;

use reknit_ir::{Value, interfaces::Affine, tfl::*};
use reknit_tensor::{
    BinaryFn, Comparison, ConvDims, DType, Dims, DotDims, Edge, Error, GatherDims, Result, Tensor,
    WindowAxis, dims, ensure, shape,
};

use crate::{Call, kernels};

kernels! {
    Cast | Quantize | Dequantize => |op, call| Ok(call[op.input].cast(call.dtype())),
    SelectV2 => |op, call| call[op.condition].select(&call[op.x], &call[op.y]),
    Select => |op, call| {
        // A condition of lower rank runs along the leading axes.
        let leading: Dims = (0..call[op.condition].rank()).collect();
        call[op.condition].broadcast_in_dim(call.shape()?, &leading)?.select(&call[op.x], &call[op.y])
    },
    Mean => |op, call| call[op.input].mean(&call.axes(op.axes, call[op.input].rank())?)?.reshape_like(call.ranked_shape()?),
    Softmax => |op, call| call[op.input].softmax(op.beta.into()),
    Conv2d | DepthwiseConv2d => |_, call| convolution(call),
    FullyConnected => |op, call| fully_connected(&op, call),
    BatchMatmul => |op, call| batch_matmul(&op, call),
    MaxPool2d => |op, call| pool(call, &call[op.input], BinaryFn::Max),
    AveragePool2d => |op, call| {
        let ones = Tensor::splat(call.dtype(), call[op.input].shape(), 1.0);
        pool(call, &call[op.input], BinaryFn::Add)?.binary(BinaryFn::Div, &pool(call, &ones, BinaryFn::Add)?)
    },
    Reshape => |op, call| match call.shape() {
        Ok(shape) => call[op.input].reshape(shape),
        Err(_) => {
            let size = |size: i64| usize::try_from(size).unwrap_or(shape::DYNAMIC);
            call[op.input].reshape_like(&call.ints(op.shape).into_iter().map(size).collect::<Dims>())
        }
    },
    BroadcastTo => |op, call| call[op.input].broadcast_to(call.shape()?),
    Transpose => |op, call| call[op.input].transpose(&call.axes(op.perm, call[op.input].rank())?),
    ReverseV2 => |op, call| call[op.input].reverse(&call.axes(op.axis, call[op.input].rank())?),
    Slice => |op, call| {
        call[op.input].slice(&sizes(call, op.begin)?, call.shape()?, &vec![1; call[op.input].rank()])
    },
    Concatenation => |op, call| Tensor::concat(&call.all_operands()?, axis(op.axis, call.ranked_shape()?.len())?),
    Pad => |op, call| call[op.input].pad(&Tensor::splat(call.dtype(), &[], 0.0), &edges(call, op.padding)),
    PadV2 => |op, call| call[op.input].pad(&call[op.constant_values], &edges(call, op.padding)),
    Gather => |op, call| {
        let params = &call[op.params];
        let batch_dims = if op.batch_dims < 0 { op.batch_dims + call[op.indices].rank() as i32 } else { op.batch_dims };
        take(params, &call[op.indices], axis(op.axis, params.rank())?, batch_dims as usize)
    },
    EmbeddingLookup => |op, call| take(&call[op.value], &call[op.lookup], 0, 0),
    GatherNd => |op, call| gather_nd(&call[op.params], &call[op.indices]),
}

fn axis(axis: i32, rank: usize) -> Result<usize> {
    shape::axis(axis.into(), rank).ok_or_else(|| Error(format!("axis {axis} is out of range")))
}

fn sizes(call: &Call<'_>, operand: Value) -> Result<Dims> {
    let sizes: Option<Dims> = call.ints(operand).into_iter().map(|it| it.try_into().ok()).collect();
    sizes.ok_or_else(|| Error("an index is negative".to_owned()))
}

fn edges(call: &Call<'_>, padding: Value) -> Vec<Edge> {
    call.ints(padding)
        .chunks_exact(2)
        .map(|it| Edge { low: it[0], high: it[1], interior: 0 })
        .collect()
}

fn convolution(call: &Call<'_>) -> Result<Tensor> {
    let op: Affine = call.view()?;
    let (input, filter) = (&call[op.input()], &call[op.filter()]);
    let Window2d(window) = Window2d::of(&op, input.shape(), Some(filter.shape()))?;
    let kernel = if op.channel_axis() == 0 { [0, 1, 2, 3] } else { [3, 1, 2, 0] };
    input
        .convolve(filter, &ConvDims::channels_last(&kernel), &window)?
        .binary(BinaryFn::Add, &call[op.bias()])
}

fn fully_connected(op: &FullyConnected, call: &Call<'_>) -> Result<Tensor> {
    let (input, filter) = (&call[op.input], &call[op.filter]);
    let depth = filter.shape().last().copied().unwrap_or(1).max(1);
    let dims =
        DotDims { lhs_contracting: dims![1], rhs_contracting: dims![1], ..DotDims::default() };
    let product = input.reshape(&[input.count() / depth, depth])?.dot(filter, &dims)?;
    product.binary(BinaryFn::Add, &call[op.bias])?.reshape_like(call.ranked_shape()?)
}

fn batch_matmul(op: &BatchMatmul, call: &Call<'_>) -> Result<Tensor> {
    let batch = call.ranked_shape()?.len().saturating_sub(2);
    let spread = |matrices: &Tensor| {
        let matrix = &matrices.shape()[matrices.rank().saturating_sub(2)..];
        matrices.broadcast_to(&shape::concat(&[&call.shape()?[..batch], matrix]))
    };
    let dims = DotDims {
        lhs_batch: (0..batch).collect(),
        rhs_batch: (0..batch).collect(),
        lhs_contracting: dims![batch + usize::from(!op.adj_x)],
        rhs_contracting: dims![batch + usize::from(op.adj_y)],
    };
    spread(&call[op.x])?.dot(&spread(&call[op.y])?, &dims)
}

fn pool(call: &Call<'_>, input: &Tensor, function: BinaryFn) -> Result<Tensor> {
    let Window2d([rows, columns]) = Window2d::of(call.op, input.shape(), None)?;
    let init = Tensor::splat(input.dtype(), &[], function.identity(input.dtype()).unwrap_or(0.0));
    input.reduce_window(function, &init, &[WindowAxis::UNIT, rows, columns, WindowAxis::UNIT])
}

/// Unlike StableHLO, LiteRT refuses an index that is out of range.
fn check_indices(indices: &Tensor, bounds: &[usize]) -> Result<()> {
    let mut pairs = indices.to_ints().into_iter().zip(bounds.iter().cycle());
    ensure!(
        pairs.all(|(index, &bound)| (0..bound as i128).contains(&index)),
        "an index is out of range"
    );
    Ok(())
}

pub(crate) fn take(
    params: &Tensor,
    indices: &Tensor,
    axis: usize,
    batch_dims: usize,
) -> Result<Tensor> {
    ensure!(
        axis < params.rank() && batch_dims <= axis.min(indices.rank()),
        "the axis is out of range"
    );
    check_indices(indices, &params.shape()[axis..=axis])?;
    let after = axis + indices.rank() - batch_dims;
    let dims = GatherDims {
        offset_dims: (batch_dims..axis).chain(after..after + params.rank() - axis - 1).collect(),
        collapsed_slice_dims: dims![axis],
        operand_batching_dims: (0..batch_dims).collect(),
        start_indices_batching_dims: (0..batch_dims).collect(),
        start_index_map: dims![axis],
        index_vector_dim: indices.rank(),
    };
    let single: Dims = (0..batch_dims).chain([axis]).collect();
    params.gather(indices, &dims, &shape::reduced(params.shape(), &single, true))
}

fn gather_nd(params: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let depth = indices.shape().last().copied().unwrap_or(usize::MAX);
    ensure!(depth <= params.rank(), "the indices are longer than the rank");
    check_indices(indices, &params.shape()[..depth])?;
    let batch = indices.rank() - 1;
    let dims = GatherDims {
        offset_dims: (batch..batch + params.rank() - depth).collect(),
        collapsed_slice_dims: (0..depth).collect(),
        start_index_map: (0..depth).collect(),
        index_vector_dim: batch,
        ..GatherDims::default()
    };
    params.gather(indices, &dims, &shape::reduced(params.shape(), &dims.start_index_map, true))
}
