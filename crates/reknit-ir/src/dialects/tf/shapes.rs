//! The shape functions of the ops that have no twin.

use reknit_tensor::{Dims, dims, shape};

use super::*;
use crate::{
    DYNAMIC,
    infer::*,
    stablehlo::{
        Convolution,
        shapes::{contracted, convolved, gathered_slices},
    },
};

pub(super) fn convolution(op: &Inference<'_>) -> Inferred {
    let (input, filter) = (op.operand_shape(0)?, op.operand_shape(1)?);
    let (window, rank) = (Window::of(op.op, &input, Some(&filter))?, input.len());
    let (given, taken, made) =
        (input[channel_axis(op.op, rank)], filter[rank - 2], filter[rank - 1]);
    let is_depthwise = op.op.kind == DepthwiseConv2dNative::KIND;
    let fits = if is_depthwise {
        may_equal(given, taken)
    } else {
        divided(given, taken).and_then(|groups| divided(made, groups)).is_ok()
    };
    ensure_fit!(
        given > 0 && fits,
        "a filter of the shape {filter:?} does not fit {given} channels"
    );
    one(window.result_shape(&input, if is_depthwise { taken.saturating_mul(made) } else { made }))
}

/// The sizes may also be those of the spatial axes alone.
pub(super) fn transposed_convolution(op: &Inference<'_>) -> Inferred {
    let sizes = op.sizes(op.operand(0)?)?;
    if sizes.len() == op.operand_shape(1)?.len() { one(sizes) } else { Err(Unknown) }
}

pub(super) fn xla_convolution(op: &Inference<'_>) -> Inferred {
    let xla: XlaConvV2 = op.view()?;
    let known_sizes = |list| op.ints(list).and_then(|_| op.sizes(list)).map(Some);
    let convolution = Convolution {
        lhs: xla.lhs,
        rhs: xla.rhs,
        dimension_numbers: xla.dims(op.shape(xla.rhs)?.len()).ok_or(Unknown)?,
        window_strides: known_sizes(xla.window_strides)?,
        padding: Some((op.known)(xla.padding).ok_or(Unknown)?.into()),
        lhs_dilation: known_sizes(xla.lhs_dilation)?,
        rhs_dilation: known_sizes(xla.rhs_dilation)?,
        window_reversal: None,
        feature_group_count: op.size(xla.feature_group_count),
        batch_group_count: xla.batch_group_count as usize,
        precision_config: None,
    };
    convolved(op, &convolution)
}

/// A pool may also run along the channels, which only its rule refuses.
pub(super) fn pool(op: &Inference<'_>) -> Inferred {
    let input = op.operand_shape(0)?;
    let window = Window::of(op.op, &input, None).map_err(|_| Unknown)?;
    one(window.result_shape(&input, input[channel_axis(op.op, input.len())]))
}

pub(super) fn matmul(op: &Inference<'_>) -> Inferred {
    let MatMul { a, b, transpose_a, transpose_b, .. } = op.view()?;
    let (a, b) = (op.shape(a)?, op.shape(b)?);
    let [a_axis, b_axis] = [transpose_a, transpose_b].map(usize::from);
    ensure_fit!(
        a.len() == 2 && b.len() == 2 && may_equal(a[1 - a_axis], b[b_axis]),
        "cannot multiply {a:?} by {b:?}"
    );
    one([a[a_axis], b[1 - b_axis]])
}

/// TensorFlow takes more equations than a [`Contraction`] covers, and only the rule refuses those.
pub(super) fn einsum(op: &Inference<'_>) -> Inferred {
    let inputs = like_operands(op)?;
    let ranks: Dims = inputs.iter().map(|input| input.len()).collect();
    let steps = op.view::<Einsum>()?.contraction(&ranks).map_err(|_| Unknown)?;
    let sums = inputs.iter().zip(&steps.summed);
    let mut sums = sums.map(|(input, axes)| shape::reduced(input, axes, false));
    let mut product = sums.next().ok_or(Unknown)?;
    if let Some(rhs) = sums.next() {
        product = contracted(&steps.product, product, rhs).map_err(|_| Unknown)?;
    }
    one(shape::pick(&product, &steps.permutation))
}

/// Only in training do the next two results hold anything: the mean and the variance.
pub(super) fn batch_norm(op: &Inference<'_>) -> Inferred {
    let mut shapes = like::<0>(op)?;
    if op.op.setting("is_training") == Some(Attr::Bool(true)) {
        shapes.resize(3, op.operand_shape(1)?);
    }
    Ok(shapes)
}

pub(super) fn rfft(op: &Inference<'_>) -> Inferred {
    let Rfft { input, fft_length } = op.view()?;
    let mut shape = op.shape(input)?;
    let last = axis(-1, shape.len())?;
    shape[last] = frequencies(op.size(fft_length));
    one(shape)
}

/// `Concat` has its axis before the parts, and `ConcatV2` after them.
pub(super) fn concatenation(op: &Inference<'_>) -> Inferred {
    let operands = &op.op.operands;
    let split =
        if op.op.kind == Concat::KIND { operands.split_first() } else { operands.split_last() };
    let (&along, parts) = split.ok_or(Unknown)?;
    let rank = op.shape(*parts.first().ok_or(Unknown)?)?.len();
    concatenated(op, parts, op.axis(along, rank)? as i64)
}

pub(super) fn gather(op: &Inference<'_>) -> Inferred {
    let GatherV2 { params, indices, axis, batch_dims } = op.view()?;
    let params = op.shape(params)?;
    gathered(&params, &op.shape(indices)?, op.axis(axis, params.len())?, batch_dims)
}

pub(super) fn xla_gather(op: &Inference<'_>) -> Inferred {
    let gather: XlaGather = op.view()?;
    gathered_slices(op, &gather.dims().ok_or(Unknown)?, &op.sizes(gather.slice_sizes)?)
}

/// Only for the main diagonal of a square matrix.
pub(super) fn matrix_diag(op: &Inference<'_>) -> Inferred {
    for (at, default) in [(1, 0), (2, -1), (3, -1)] {
        if op.ints(op.operand(at)?)?.iter().any(|&value| value != default) {
            return Err(Unknown);
        }
    }
    tfl::shapes::matrix_diag(op)
}

pub(super) fn approx_top_k(op: &Inference<'_>) -> Inferred {
    let ApproxTopK { k, reduction_dimension, aggregate_to_topk, .. } = op.view()?;
    greatest(op, if aggregate_to_topk { k as usize } else { DYNAMIC }, reduction_dimension)
}

pub(super) fn shape_n(op: &Inference<'_>) -> Inferred {
    Ok(like_operands(op)?.iter().map(|shape| dims![shape.len()]).collect())
}
