//! What the ops that have no twin must satisfy to be run.

use reknit_tensor::{Dims, Error, Result, ensure, shape};

use super::*;
use crate::verify::Checked;

pub(super) fn convolution(op: &Checked<'_>) -> Result<()> {
    op.infers([op.op.operands[0], op.op.operands[1]], |[input, filter]| {
        let window = Window::of(op.op, input, Some(filter))?;
        let (given, rank) = (input[channel_axis(op.op, input.len())], input.len());
        let (taken, made) = (filter[rank - 2], filter[rank - 1]);
        let is_depthwise = op.op.kind == DepthwiseConv2dNative::KIND;
        ensure!(
            given > 0
                && given.is_multiple_of(taken)
                && if is_depthwise { given == taken } else { made.is_multiple_of(given / taken) },
            "a filter of the shape {filter:?} does not fit {given} channels"
        );
        Ok(window.result_shape(input, if is_depthwise { taken * made } else { made }))
    })
}

/// A pool may also run along the channels, which only its rule refuses.
pub(super) fn pool(op: &Checked<'_>) -> Result<()> {
    let Some(input) = op.ty(0).static_shape() else { return Ok(()) };
    let Ok(window) = Window::of(op.op, input, None) else { return Ok(()) };
    op.infers([], |[]| Ok(window.result_shape(input, input[channel_axis(op.op, input.len())])))
}

pub(super) fn matmul(op: &Checked<'_>) -> Result<()> {
    let MatMul { a, b, transpose_a, transpose_b, .. } = op.view()?;
    op.infers([a, b], |[a, b]| {
        let [a_axis, b_axis] = [transpose_a, transpose_b].map(usize::from);
        match a.len() == 2 && b.len() == 2 && a[1 - a_axis] == b[b_axis] {
            true => Ok([a[a_axis], b[1 - b_axis]]),
            false => Err(Error(format!("cannot multiply {a:?} by {b:?}"))),
        }
    })
}

/// The operands after the first hold a number for each of its channels.
pub(super) fn per_channel(op: &Checked<'_>) -> Result<()> {
    let channels = op.rank(0).and_then(|rank| op.size(0, channel_axis(op.op, rank)));
    for at in 1..op.op.operands.len() {
        // A batch norm in training takes empty moments.
        let fits = |size| size == 0 && at > 2 || channels.is_none_or(|it| it == size);
        ensure!(
            op.rank(at).is_none_or(|rank| rank == 1) && op.size(at, 0).is_none_or(fits),
            "operand #{at} must have one element for each channel"
        );
    }
    op.infers([op.op.operands[0]], |[shape]| Ok(Dims::from(shape)))
}

pub(super) fn scatter(op: &Checked<'_>) -> Result<()> {
    let [input, indices, updates] = [0, 1, 2].map(|at| op.op.operands[at]);
    op.same_elements([input, updates, op.op.results[0]])?;
    ensure!(
        matches!(op.ty(1).dtype(), Some(DType::I16 | DType::I32 | DType::I64)),
        "the indices must be signed integers"
    );
    op.infers([input, indices, updates], |[input, indices, updates]| {
        let slices =
            indices.split_last().and_then(|(&depth, batch)| Some([batch, input.get(depth..)?]));
        ensure!(
            slices.is_some_and(|it| *shape::concat(&it) == *updates),
            "updates of the shape {updates:?} do not fit indices of the shape {indices:?}"
        );
        Ok(Dims::from(input))
    })
}
