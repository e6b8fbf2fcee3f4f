//! What StableHLO's ops must satisfy, beyond having the shapes that their rows infer.

use reknit_tensor::{DType, Result, ensure, shape};

use super::{shapes::check_axes, *};
use crate::{DYNAMIC, Value, verify::Checked};

pub(super) fn iota(op: &Checked<'_>) -> Result<()> {
    op.result().shape().map_or(Ok(()), |shape| check_axes(&[axis(op, "iota_dimension")], shape))
}

/// An attribute that several kinds of op have.
fn axis(op: &Checked<'_>, name: &str) -> usize {
    op.op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0) as usize
}

pub(super) fn dimension(op: &Checked<'_>) -> Result<()> {
    let shape = op.body[op.op.operands[0]].shape();
    shape.map_or(Ok(()), |shape| check_axes(&[axis(op, "dimension")], shape))
}

pub(super) fn keeps_rank(op: &Checked<'_>) -> Result<()> {
    let ranks = op.body[op.op.operands[0]].shape().zip(op.result().shape());
    ensure!(ranks.is_none_or(|(a, b)| a.len() == b.len()), "the result must keep the rank");
    verify::keeps_elements(op)
}

pub(super) fn dynamic_broadcast_in_dim(op: &Checked<'_>) -> Result<()> {
    let DynamicBroadcastInDim { operand, broadcast_dimensions: axes, .. } = op.view()?;
    let rank = op.body[operand].shape().map_or(axes.len(), <[_]>::len);
    ensure!(axes.len() == rank, "expected {rank} axes, but found {axes:?}");
    op.result().shape().map_or(Ok(()), |shape| check_axes(&axes, shape))?;
    verify::keeps_elements(op)
}

/// Checks that a box of `sizes` fits in the first operand, and has a start along each axis.
fn check_box(op: &Checked<'_>, sizes: Option<&[usize]>, starts: &[Value]) -> Result<()> {
    let Some((shape, sizes)) = op.body[op.op.operands[0]].shape().zip(sizes) else { return Ok(()) };
    let rank = shape.len();
    ensure!(starts.len() == rank, "expected {rank} start indices, but found {}", starts.len());
    let fits = |(&size, &whole): (&usize, &usize)| size <= whole || size == DYNAMIC;
    ensure!(
        sizes.len() == rank && sizes.iter().zip(shape).all(fits),
        "a box of {sizes:?} does not fit in {shape:?}"
    );
    verify::keeps_elements(op)
}

pub(super) fn fft(op: &Checked<'_>) -> Result<()> {
    let Fft { operand, fft_length, .. } = op.view()?;
    let rank = op.body[operand].shape().map_or(3, <[_]>::len).min(3);
    ensure!((1..=rank).contains(&fft_length.len()), "expected 1 to {rank} lengths");
    Ok(())
}

pub(super) fn compare(op: &Checked<'_>) -> Result<()> {
    ensure!(op.result().dtype() == Some(DType::Bool), "the result must hold `i1`");
    op.same_elements(op.op.operands.iter().copied())?;
    verify::same_shapes(op)
}

pub(super) fn barrier(op: &Checked<'_>) -> Result<()> {
    let (operands, results) = (op.body.types(&op.op.operands), op.body.types(&op.op.results));
    ensure!(operands == results, "the results must have the types of the operands");
    Ok(())
}

pub(super) fn dynamic_slice(op: &Checked<'_>) -> Result<()> {
    let DynamicSlice { start_indices, slice_sizes, .. } = op.view()?;
    check_box(op, Some(&slice_sizes), &start_indices)
}

pub(super) fn dynamic_update_slice(op: &Checked<'_>) -> Result<()> {
    let DynamicUpdateSlice { update, start_indices, .. } = op.view()?;
    check_box(op, op.body[update].shape(), &start_indices)
}

pub(super) fn scatter(op: &Checked<'_>) -> Result<()> {
    let count = op.op.results.len();
    ensure!(
        count > 0 && op.op.operands.len() == 2 * count + 1,
        "expected the indices, and an input and updates for each result"
    );
    Ok(())
}

pub(super) fn sort(op: &Checked<'_>) -> Result<()> {
    let Sort { inputs, dimension, .. } = op.view()?;
    ensure!(
        !inputs.is_empty() && inputs.len() == op.op.results.len(),
        "expected a result for each operand"
    );
    ensure!(
        op.result().shape().is_none_or(|it| shape::axis(dimension, it.len()).is_some()),
        "axis {dimension} is out of range"
    );
    verify::same_shapes(op)
}

pub(super) fn reverse(op: &Checked<'_>) -> Result<()> {
    let Reverse { operand, dimensions } = op.view()?;
    op.body[operand].shape().map_or(Ok(()), |shape| check_axes(&dimensions, shape))?;
    verify::same_types(op)
}

pub(super) fn select(op: &Checked<'_>) -> Result<()> {
    let Select { pred, on_true, on_false } = op.view()?;
    ensure!(op.body[pred].dtype() == Some(DType::Bool), "the condition must hold `i1`");
    op.same_elements([on_true, on_false, op.op.results[0]])
}

pub(super) fn broadcast_in_dim(op: &Checked<'_>) -> Result<()> {
    let axes = op.view::<BroadcastInDim>()?.broadcast_dimensions;
    verify::keeps_elements(op)?;
    let Some((from, to)) = op.ty(0).static_shape().zip(op.result().static_shape()) else {
        return Ok(());
    };
    check_axes(&axes, to)?;
    ensure!(
        axes.len() == from.len() && shape::broadcasts_to(from, &shape::pick(to, &axes)),
        "cannot broadcast {from:?} to {to:?} along {axes:?}"
    );
    Ok(())
}

pub(super) fn gather(op: &Checked<'_>) -> Result<()> {
    ensure!(op.ty(1).dtype().is_some_and(|it| !it.is_float()), "the indices must be integers");
    verify::keeps_elements(op)
}

/// What `reduce` and `reduce_window` have in common.
pub(super) fn reduction(op: &Checked<'_>) -> Result<()> {
    let (operands, count) = (&op.op.operands, op.op.results.len());
    ensure!(
        count > 0 && operands.len() == 2 * count,
        "expected an input and an initial value for each result"
    );
    op.same_elements([operands[0], operands[count]])?;
    ensure!(op.rank(count).is_none_or(|rank| rank == 0), "the initial value must be a scalar");
    Ok(())
}
