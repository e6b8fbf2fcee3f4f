//! The gradients of slices and paddings, and the ops by which gradients work out shapes and axes.
//! Also running products and counts.

use reknit_ir::SmolStr;
use reknit_layers::{
    gather,
    scans::{Coverage, cumulative_product},
    scatter::{Combiner, Scatter},
};

use super::{call::require_ranks, prelude::*};

pub(super) const FORMULAS: Formulas = &[
    (tf::StridedSliceGrad::KIND, slice_gradient),
    (tf::MirrorPadGrad::KIND, mirror_gradient),
    (tf::BroadcastGradientArgs::KIND, broadcast_axes),
    (tf::ConcatOffset::KIND, concat_offsets),
    (tf::DynamicStitch::KIND, stitch),
    (tf::InvertPermutation::KIND, invert_permutation),
    (tf::ListDiff::KIND, difference),
    (tf::Cumprod::KIND, running_products),
    (tf::Bincount::KIND, count_in_bins),
    (tf::DenseBincount::KIND, count_in_bins),
];

/// Spreads the gradient by the strides, and pads it to the shape that was sliced. Its own sizes tell
/// where the slice ends.
fn slice_gradient(call: Call<'_>) -> Results<'_> {
    let op: tf::StridedSliceGrad = call.op.view().ok_or(NoMatch)?;
    let [sizes, begin, _, _, mut dy] = call.operands()?;
    let strides =
        call.cx.ints(op.strides).map_err(|_| blocked!("its strides are not constants"))?;
    let whole = call.listed_shape(sizes)?;
    if dy.sizes().contains(&0) {
        return Ok(vec![dy.with(0.0).broadcast_to(whole)]);
    }
    let has = |mask: i64, at: usize| at < 64 && mask >> at & 1 == 1;
    let named =
        (0..strides.len()).filter(|&at| !has(op.ellipsis_mask | op.new_axis_mask, at)).count();
    require!(
        named <= whole.len() && op.ellipsis_mask.count_ones() <= 1 && !strides.contains(&0),
        "its bounds do not fit its shape"
    );
    let (mut axis, mut edges) = (0, vec![[Size::Static(0); 2]; whole.len()]);
    for (at, &stride) in strides.iter().enumerate() {
        if has(op.ellipsis_mask, at) {
            axis += whole.len() - named;
            continue;
        } else if has(op.new_axis_mask, at) {
            dy = dy.squeeze(&[axis]);
            continue;
        }
        let (length, is_index) = (whole[axis], has(op.shrink_axis_mask, at));
        if is_index {
            dy = dy.unsqueeze(axis);
        }
        let is_open = has(op.begin_mask, at) && !is_index;
        if !(is_open && has(op.end_mask, at) && stride == 1) {
            let (count, given) = (dy.size(axis), begin.entry(at).wrapped(length));
            let step =
                stride.unsigned_abs().min(length.min(i32::MAX).declared() as u64).max(1) as usize;
            let step = if count.known() == Some(1) { 1 } else { step };
            let start = if stride > 0 {
                if is_open { Size::Static(0) } else { given.max(0).min(length) }
            } else {
                dy = dy.flip(&[axis]);
                let last = if is_open { length - 1 } else { given.min(length - 1) };
                (last - (count - 1) * step).max(0).min(length)
            };
            dy = dy.with_gaps_after(axis, (step - 1).into(), 0.0);
            edges[axis] = [start, length - start - count * step];
        }
        axis += 1;
    }
    Ok(vec![dy.pad(&edges, 0.0)])
}

fn mirror_gradient(call: Call<'_>) -> Results<'_> {
    let [mut dy, paddings] = call.operands()?;
    let repeats_edge = i64::from(call.attr::<SmolStr>("mode")? == "SYMMETRIC");
    for axis in 0..dy.rank() {
        let [before, after] = [0, 1].map(|side| paddings.entry(2 * axis + side));
        if (before.known(), after.known()) == (Some(0), Some(0)) {
            continue;
        }
        let length = dy.size(axis) - before - after;
        let places = Expr::iota(call.cx, dy.size(axis)) - before;
        let inside = places.max(-places - repeats_edge);
        let sources = inside.min(-inside + (length * 2 + (repeats_edge - 2)));
        dy = dy.move_axis(axis, 0).summed_at(sources, length).move_axis(0, axis);
    }
    Ok(vec![dy])
}

/// The positions at which a vector is true: as a constant if that is one, so that the sums over them get shapes.
fn positions_of(is_wanted: Expr<'_>) -> Expr<'_> {
    let cx = is_wanted.cx();
    let Ok(flags) = cx.ints(is_wanted.value) else { return gather::nonzero_positions(is_wanted) };
    is_wanted.with(cx.dims(&(0..flags.len()).filter(|&at| flags[at] != 0).collect::<Dims>()))
}

/// The axes along which each shape has the size one, unless the shapes are equal.
fn broadcast_axes(call: Call<'_>) -> Results<'_> {
    let shapes: [Expr<'_>; 2] = call.operands()?;
    require_ranks(&shapes.map(|it| (it, 1)))?;
    let ranks = shapes.map(|it| it.size(0));
    let rank = ranks[0].max(ranks[1]);
    if rank.known() == Some(0) {
        return Ok(shapes.to_vec());
    }
    let padded =
        shapes.map(|it| Expr::concat(&[it.with(1).broadcast_to([rank - it.size(0)]), it], 0));
    let sizes_differ = padded[0].ne(padded[1]).reduce(tfl::ReduceAny::KIND, &[0], false);
    let differ = sizes_differ | padded[0].with(ranks[0]).ne(ranks[1]);
    Ok(padded.map(|it| positions_of(it.eq(1) & differ).cast(it.dtype())).to_vec())
}

fn concat_offsets(call: Call<'_>) -> Results<'_> {
    let operands = call.all_operands()?;
    let [axis, first] = call.operands()?;
    let is_joined = Expr::iota(call.cx, first.size(0)).eq(gather::wrapped(axis, first.size(0)));
    let mut next = first.filled(0);
    let offset = |&sizes| {
        let own = next;
        next = own + is_joined.select(sizes, 0);
        own
    };
    Ok(operands[1..].iter().map(offset).collect())
}

fn stitch(call: Call<'_>) -> Results<'_> {
    let operands = call.all_operands()?;
    guard!(!operands.is_empty() && operands.len() % 2 == 0);
    let (indices, data) = operands.split_at(operands.len() / 2);
    let rows = indices.iter().zip(data).map(|(indices, data)| data.flatten(0..indices.rank()));
    let updates = Expr::concat(&rows.collect::<Vec<_>>(), 0);
    let positions = Expr::concat(&indices.iter().map(|&it| it.flattened()).collect::<Vec<_>>(), 0);
    let length = Size::of_element(positions.reduce(tfl::ReduceMax::KIND, &[0], false).max(-1)) + 1;
    // Each row is the last update that names it, or else the zeros before the updates.
    let numbers = Expr::iota(call.cx, positions.size(0)) + 1;
    let sources = match (call.cx.ints(positions.value), length.declared()) {
        (Ok(positions), length @ ..=MAX_LISTED) => {
            let last =
                |row| positions.iter().rposition(|&it| it == row as i64).map_or(0, |at| at + 1);
            numbers.with(call.cx.dims(&(0..length).map(last).collect::<Dims>()))
        }
        _ => {
            let target = numbers.with(0).broadcast_to([length]);
            Scatter { target, axis: 0, positions, updates: numbers }.replaced(Combiner::Last)?
        }
    };
    Ok(vec![updates.pad_axis(0, [1.into(), 0.into()], 0).take(0, sources)])
}

/// Up to this length, the result of a stitch may be a list of sizes, which must fold.
const MAX_LISTED: usize = 128;

fn invert_permutation(call: Call<'_>) -> Results<'_> {
    let [order] = call.operands()?;
    let (length, targets) = (order.size(0), order.cast(DType::I32));
    Ok(vec![Expr::iota(call.cx, length).summed_at(targets, length).cast(order.dtype())])
}

fn difference(call: Call<'_>) -> Results<'_> {
    let [x, y] = call.operands()?;
    require_ranks(&[(x, 1), (y, 1)])?;
    let kept = positions_of(!x.unsqueeze(1).eq(y).reduce(tfl::ReduceAny::KIND, &[1], false));
    Ok(vec![x.take(0, kept), kept.cast(call.cx.dtype(call.op.results[1])?)])
}

fn running_products(call: Call<'_>) -> Results<'_> {
    let [x, axis] = call.operands()?;
    let axis =
        call.cx.axis(axis.value, x.value).map_err(|_| blocked!("its axis is not a constant"))?;
    let coverage =
        Coverage { is_reversed: call.attr("reverse")?, is_exclusive: call.attr("exclusive")? };
    Ok(vec![coverage.totals(x, axis, 1, cumulative_product)?])
}

/// Each row of numbers has its own bins, and one more for the numbers beyond them.
fn count_in_bins(call: Call<'_>) -> Results<'_> {
    let [numbers, size, weights] = call.operands()?;
    let (size, is_binary) = (Size::of_element(size), call.attr("binary_output").unwrap_or(false));
    let has_rows = call.op.kind == tf::DenseBincount::KIND && numbers.rank() == 2;
    let rows = if has_rows { numbers } else { numbers.flattened().unsqueeze(0) };
    let starts = Expr::iota(call.cx, rows.size(0)).unsqueeze(1) * (size + 1);
    let bins = (rows.min(size).cast(DType::I32) + starts).flattened();
    let is_weighted = !is_binary && !weights.sizes().contains(&0);
    let amounts =
        if is_weighted { weights.flattened() } else { weights.with(1).broadcast_to(bins.shape()) };
    let totals = amounts.summed_at(bins, rows.size(0) * (size + 1));
    let totals = totals.reshape([rows.size(0), size + 1]).narrow(1, 0, size);
    let totals = if is_binary { totals.min(1) } else { totals };
    Ok(vec![if has_rows { totals } else { totals.squeeze(&[0]) }])
}
