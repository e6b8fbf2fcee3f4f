//! What the ops that have no twin must satisfy to be run.

use reknit_tensor::{Result, ensure, shape};

use super::*;
use crate::verify::Checked;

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
    Ok(())
}

pub(super) fn scatter(op: &Checked<'_>) -> Result<()> {
    op.same_elements([op.op.operands[0], op.op.operands[2], op.op.results[0]])?;
    ensure!(
        matches!(op.ty(1).dtype(), Some(DType::I16 | DType::I32 | DType::I64)),
        "the indices must be signed integers"
    );
    let [Some(input), Some(indices), Some(updates)] = [0, 1, 2].map(|at| op.ty(at).static_shape())
    else {
        return Ok(());
    };
    let slices =
        indices.split_last().and_then(|(&depth, batch)| Some([batch, input.get(depth..)?]));
    ensure!(
        slices.is_some_and(|it| *shape::concat(&it) == *updates),
        "updates of the shape {updates:?} do not fit indices of the shape {indices:?}"
    );
    Ok(())
}
