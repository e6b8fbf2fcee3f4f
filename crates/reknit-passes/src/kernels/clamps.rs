//! Clamps of indices that are known to be within their range.

use crate::{
    prelude::*,
    shared::bounds::{Bounds, bounds},
};

pub(super) const RULES: &[Rule] = rules![drop_needless_clamp];

/// `maximum(i, c)` → `i` for an integer that is never less, such as a loop's counter, and likewise
/// `minimum`.
fn drop_needless_clamp(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.kind.builtin.is_some() && matches!(op.function, BinaryFn::Max | BinaryFn::Min));
    let (index, limit) = cx.with_splat(&op)?;
    guard!(cx.dtype(index)? == DType::I32 && cx.ty(index) == cx.ty(op.result));
    let Bounds { low, high } = bounds(cx, index);
    guard!(if op.function == BinaryFn::Max { limit <= low } else { high <= limit });
    replace(index)
}
