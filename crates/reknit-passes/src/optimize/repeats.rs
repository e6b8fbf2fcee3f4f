//! Products with repeated matrices, as in grouped-query attention, where several heads share a cache.

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![stack_rows_of_shared_matrix];

/// How many transposes, reshapes and scalings may lie between a repeat and its product.
const MAX_DEPTH: usize = 6;

/// A tensor in which each slice along `axis` comes so many `times` in a row.
struct Repeat {
    /// The same with each slice once.
    source: Value,
    axis: usize,
    times: usize,
}

/// `batch_matmul(x, repeat(y))` → `batch_matmul(x′, y)`, where `x′` has the rows of all the matrices that
/// share one of `y` below each other.
fn stack_rows_of_shared_matrix(cx: &Cx<'_>, product: Match<tfl::BatchMatmul>) -> Rewrite {
    guard!(cx.is_float(product.y) && !product.adj_x);
    let Repeat { source, axis, times } = repeat(cx, product.y, MAX_DEPTH)?;
    let (left, right, whole) =
        (cx.shape(product.x)?, cx.shape(product.y)?, cx.shape(product.result)?);
    guard!(axis + 3 == right.len() && left.len() == right.len() && left[..=axis] == right[..=axis]);
    cx.require_one_user(product.y)?;
    let stacked = |mut sizes: Dims| {
        (sizes[axis], sizes[axis + 1]) = (sizes[axis] / times, sizes[axis + 1] * times);
        sizes
    };
    let new =
        tfl::BatchMatmul { x: cx.reshape(product.x, &stacked(left))?, y: source, ..product.view };
    let ty = cx.ty(product.result).with_shape(&stacked(whole.clone()));
    replace(cx.reshape(cx.build(new, ty), &whole)?)
}

fn repeat(cx: &Cx<'_>, value: Value, depth: usize) -> Attempt<Repeat> {
    guard!(depth > 0);
    if let Ok((input, order)) = cx.transpose_of(value) {
        let Repeat { source, axis, times } = repeat(cx, input, depth - 1)?;
        let axis = shape::invert(&order)[axis];
        return Ok(Repeat { source: cx.transpose(source, &order)?, axis, times });
    }
    if let Ok(scaling) = cx.binary_of(value, BinaryFn::Mul) {
        let (input, factor) = cx.with_splat(&scaling)?;
        guard!(cx.ty(input) == cx.ty(value));
        let inner = repeat(cx, input, depth - 1)?;
        let source = cx.binary(BinaryFn::Mul, inner.source, cx.scalar(input, factor)?)?;
        return Ok(Repeat { source, ..inner });
    }
    if let Ok(reshape) = cx.def::<tfl::Reshape>(value) {
        let Repeat { source, axis, times } = repeat(cx, reshape.input, depth - 1)?;
        let (slice, mut sizes) = (count(&cx.shape(reshape.input)?[axis + 1..]), cx.shape(value)?);
        let holds_copies =
            |&axis: &usize| count(&sizes[axis + 1..]) == slice && sizes[axis].is_multiple_of(times);
        let axis = (0..sizes.len()).find(holds_copies).ok_or(NoMatch)?;
        sizes[axis] /= times;
        return Ok(Repeat { source: cx.reshape(source, &sizes)?, axis, times });
    }
    let (input, wide) = (cx.def::<tfl::BroadcastTo>(value)?.input, cx.shape(value)?);
    let narrow = shape::with_rank(&cx.shape(input)?, wide.len());
    let mut spread = (0..wide.len()).filter(|&axis| narrow[axis] != wide[axis]);
    let (Some(axis), None) = (spread.next(), spread.next()) else { return Err(NoMatch) };
    guard!(count(&wide) > 0);
    Ok(Repeat { source: cx.reshape(input, &narrow)?, axis, times: wide[axis] })
}
