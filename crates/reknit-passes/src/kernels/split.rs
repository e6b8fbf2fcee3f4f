//! Slices that take a tensor apart, such as the gates of a recurrent cell.

use reknit_ir::OpId;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![slices_to_split];

/// XNNPACK takes no split into more parts, nor into uneven ones.
const MAX_PARTS: usize = 4;

/// The axis, the number of equal parts along it, and the one that a slice takes.
fn part(cx: &Cx<'_>, slice: OpId) -> Attempt<[usize; 3]> {
    let slice = cx.op::<tfl::Slice>(slice)?;
    let (whole, sizes) = (cx.shape(slice.input)?, cx.shape(slice.result)?);
    guard!(whole.len() == sizes.len() && count(&sizes) > 0);
    let mut cut = (0..whole.len()).filter(|&axis| whole[axis] != sizes[axis]);
    let (Some(axis), None) = (cut.next(), cut.next()) else { return Err(NoMatch) };
    let (start, size) = (cx.ints(slice.begin)?[axis] as usize, sizes[axis]);
    guard!(whole[axis].is_multiple_of(size) && start.is_multiple_of(size));
    Ok([axis, whole[axis] / size, start / size])
}

/// A `slice` for each of a few equal parts → `split`.
///
/// Each slice makes a split of its own, and `cse` then merges them.
fn slices_to_split(cx: &Cx<'_>, slice: Match<tfl::Slice>) -> Rewrite {
    let (value, ty) = (slice.input, cx.ty(slice.result));
    guard!(ty.dtype() == Some(DType::F32) && ty.static_shape().is_some());
    let [axis, parts, index] = part(cx, slice.id).or(Err(NoMatch))?;
    guard!(parts <= MAX_PARTS && cx.rank(value)? <= reknit_runtimes::xnnpack::MAX_RANK);
    let users = cx.few_users(value)?;
    let is_split =
        |&user: &OpId| cx.op::<tfl::Split>(user).is_ok_and(|split| cx.ty(split.result) == ty);
    let is_sliced =
        |index| users.iter().any(|&it| part(cx, it).is_ok_and(|it| it == [axis, parts, index]));
    guard!(users.iter().any(is_split) || (0..parts).all(is_sliced));
    let split_dim = cx.i32s(&[], [axis as i64]);
    let split = tfl::Split { split_dim, value, num_splits: parts as i32 };
    replace(cx.build_all(split, vec![ty; parts])[index])
}
