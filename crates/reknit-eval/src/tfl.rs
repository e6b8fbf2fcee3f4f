//! The kernels of LiteRT's ops, but for those that [`crate::by_function`] covers.

pub(crate) mod arithmetic;
pub(crate) mod carried;
pub(crate) mod complex;
mod encoded;
pub(crate) mod hybrid;
pub(crate) mod layout;
mod random;
mod ranking;
mod recurrent;
pub(crate) mod scatter;
pub(crate) mod state;
pub(crate) mod table;
pub(crate) mod windows;

use reknit_ir::{Op, OpKind, Value, interfaces::Affine, tfl::*};
use reknit_tensor::{
    BinaryFn, Comparison, ConvDims, DType, Dims, DotDims, Edge, Error, GatherDims, Result, Tensor,
    UnaryFn, WindowAxis, dims, ensure, shape,
};

use crate::{Call, Kernels, fault, kernels};

pub(crate) static UNFOLDED: &[Kernels] = &[
    arithmetic::UNFOLDED,
    carried::KERNELS,
    complex::KERNELS,
    layout::UNFOLDED,
    random::KERNELS,
    scatter::KERNELS,
    windows::KERNELS,
];

pub(crate) static SEVERAL: &[Kernels<Vec<Tensor>>] = &[ranking::KERNELS, recurrent::KERNELS];

/// Runs the ops that take and give stored values, whatever their types say of them.
pub(crate) fn as_stored(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    let mut kernels = [layout::PARTS, encoded::KERNELS, state::KERNELS].into_iter().flatten();
    kernels.find(|(kind, _)| *kind == call.op.kind).map(|(_, kernel)| kernel(call))
}

pub(crate) fn no_kernel(op: &Op) -> Error {
    match op.view::<Custom>() {
        Some(op) => Error(format!("only the application has a kernel for `{}`", op.custom_code)),
        None => fault("there is no kernel for this op"),
    }
}

kernels! {
    Cast | Quantize => |op, call| Ok(call[op.input].cast(call.dtype())),
    Dequantize => |op, call| {
        let floats = call.env.decoded(call.body, op.input, &|| Ok(call[op.input].cast(DType::F32)));
        Ok(floats?.cast(call.dtype()))
    },
    reknit_ir::own::RoundFilter => |op, call| call[op.filter].rounded_as_filter(&call[op.scales], op.axis),
    reknit_ir::own::RoundMatrix => |op, call| {
        let feedback = reknit_tensor::Feedback { order: &call[op.order], shares: &call[op.shares], stretch: &call[op.stretch] };
        let storage = call.result().dtype().ok_or_else(|| fault("its result must hold plain integers"))?;
        call[op.weights].rounded_with_feedback(&call[op.scales], &feedback, storage, (op.low, op.high))
    },
    reknit_ir::own::RoundRows => |op, call| {
        let storage = call.result().dtype().ok_or_else(|| fault("its result must hold plain integers"))?;
        call[op.weights].rounded_by_parts(&call[op.scales], storage, (op.low, op.high))
    },
    reknit_ir::own::PackNibbles => |op, call| call[op.input].packed(),
    reknit_ir::own::FitScales => |op, call| call[op.weights].fitted_scales(&call[op.importance]),
    reknit_ir::own::Peaks => |op, call| call[op.input].peaks(0),
    SelectV2 => |op, call| call[op.condition].select(&call[op.x], &call[op.y]),
    Select => |op, call| {
        // A condition of lower rank runs along the leading axes.
        let (leading, x): (Dims, _) = ((0..call[op.condition].rank()).collect(), &call[op.x]);
        let shape = call.result_shape()?;
        call[op.condition].broadcast_in_dim(&shape, &leading)?.select(x, &call[op.y])
    },
    Mean => |op, call| reduction(call, op.input, op.axes, Tensor::mean),
    Softmax => |op, call| call[op.input].softmax(op.beta.into()),
    Conv2d | DepthwiseConv2d => |_, call| windows::convolution(call),
    TransposeConv => |op, call| windows::transpose_conv(&op, call),
    FullyConnected => |op, call| fully_connected(&op, call),
    BatchMatmul => |op, call| batch_matmul(&op, call),
    MaxPool2d => |op, call| windows::pool(call, &call[op.input], BinaryFn::Max),
    AveragePool2d => |op, call| windows::average_pool(call, &call[op.input]),
    Reshape => |op, call| call[op.input].reshape(&call.result_shape()?),
    BroadcastTo => |op, call| call[op.input].broadcast_to(&call.result_shape()?),
    Transpose => |op, call| call[op.input].transpose(&call.axes(op.perm, call[op.input].rank())?),
    ReverseV2 => |op, call| call[op.input].reverse(&call.axes(op.axis, call[op.input].rank())?),
    Slice => |op, call| {
        let input = &call[op.input];
        input.slice(&sizes(call, op.begin)?, &call.result_shape()?, &vec![1; input.rank()])
    },
    Concatenation => |op, call| {
        let parts = call.all_operands()?;
        Tensor::concat(&parts, axis(op.axis, parts.first().map_or(0, Tensor::rank))?)
    },
    Pad => |op, call| call[op.input].pad(&scalar(&call[op.input], 0.0), &edges(call, op.padding)),
    PadV2 => |op, call| call[op.input].pad(&call[op.constant_values], &edges(call, op.padding)),
    Gather => |op, call| {
        let params = &call[op.params];
        let batch_dims = if op.batch_dims < 0 { op.batch_dims + call[op.indices].rank() as i32 } else { op.batch_dims };
        take(params, &call[op.indices], axis(op.axis, params.rank())?, batch_dims as usize)
    },
    EmbeddingLookup => |op, call| take(&call[op.value], &call[op.lookup], 0, 0),
    GatherNd => |op, call| gather_nd(&call[op.params], &call[op.indices]),
}

pub(crate) fn scalar(like: &Tensor, value: f64) -> Tensor {
    Tensor::splat(like.dtype(), &[], value)
}

pub(crate) fn axis(axis: i32, rank: usize) -> Result<usize> {
    shape::axis(axis.into(), rank).ok_or_else(|| Error(format!("axis {axis} is out of range")))
}

pub(crate) fn one_axis(call: &Call<'_>, operand: Value, rank: usize) -> Result<usize> {
    let axes = call.axes(operand, rank)?;
    ensure!(axes.len() == 1, "expected one axis");
    Ok(axes[0])
}

pub(crate) fn sizes(call: &Call<'_>, operand: Value) -> Result<Dims> {
    let sizes: Option<Dims> = call.ints(operand).into_iter().map(|it| it.try_into().ok()).collect();
    sizes.ok_or_else(|| fault("an index or a size is negative"))
}

fn one_size(call: &Call<'_>, operand: Value) -> Result<usize> {
    let sizes = sizes(call, operand)?;
    ensure!(sizes.len() == 1, "expected one size");
    Ok(sizes[0])
}

/// An attribute that counts something of which there is at least one.
fn positive(count: i32) -> Result<usize> {
    ensure!(count > 0, "a size, stride or dilation is {count}");
    Ok(count as usize)
}

pub(crate) fn sizes_of<const RANK: usize>(tensor: &Tensor) -> Result<[usize; RANK]> {
    tensor.shape().try_into().map_err(|_| Error(format!("an operand must have rank {RANK}")))
}

fn edges(call: &Call<'_>, padding: Value) -> Vec<Edge> {
    call.ints(padding)
        .chunks_exact(2)
        .map(|it| Edge { low: it[0], high: it[1], interior: 0 })
        .collect()
}

/// Applies `fold`, which keeps the axes that it folds.
pub(crate) fn reduction(
    call: &Call<'_>,
    input: Value,
    axes: Value,
    fold: impl Fn(&Tensor, &[usize]) -> Result<Tensor>,
) -> Result<Tensor> {
    let (input, axes) = (&call[input], call.axes(axes, call[input].rank())?);
    fold(input, &axes)?.reshape(&call.result_shape()?)
}

/// The product of each vector along the last axis of `input` with each row of `weights`.
fn dense(input: &Tensor, weights: &Tensor) -> Result<Tensor> {
    let lhs_contracting = dims![axis(-1, input.rank())?];
    input
        .dot(weights, &DotDims { lhs_contracting, rhs_contracting: dims![1], ..DotDims::default() })
}

fn fully_connected(op: &FullyConnected, call: &Call<'_>) -> Result<Tensor> {
    ensure!(op.weights_format == WeightsFormat::Default, "there is no kernel for shuffled weights");
    let (input, [_, depth]) = (&call[op.input], sizes_of(&call[op.filter])?);
    let rows = input.count() / depth.max(1);
    let product = dense(&input.reshape(&[rows, depth])?, &call[op.filter])?;
    biased(call, product, op.bias)?.reshape(&call.result_shape()?)
}

fn biased(call: &Call<'_>, product: Tensor, bias: Value) -> Result<Tensor> {
    match call.get(bias) {
        Some(bias) => product.binary(BinaryFn::Add, bias),
        None => Ok(product),
    }
}

fn batch_matmul(op: &BatchMatmul, call: &Call<'_>) -> Result<Tensor> {
    let [x, y] = [op.x, op.y].map(|it| call[it].cast(call.dtype()));
    ensure!(x.rank().min(y.rank()) >= 2, "the operands must have at least rank 2");
    let batch = shape::broadcast(&x.shape()[..x.rank() - 2], &y.shape()[..y.rank() - 2]);
    let batch = batch.ok_or_else(|| fault("the operands' batches do not broadcast"))?;
    let spread = |matrices: &Tensor| {
        matrices.broadcast_to(&shape::concat(&[&batch, &matrices.shape()[matrices.rank() - 2..]]))
    };
    let dims = DotDims {
        lhs_batch: (0..batch.len()).collect(),
        rhs_batch: (0..batch.len()).collect(),
        lhs_contracting: dims![batch.len() + usize::from(!op.adj_x)],
        rhs_contracting: dims![batch.len() + usize::from(op.adj_y)],
    };
    spread(&x)?.dot(&spread(&y)?, &dims)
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
