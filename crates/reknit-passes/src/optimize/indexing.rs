//! Slices, gathers and scatters whose indices allow a simpler op.

use reknit_ir::Values;

use super::movement::reshape_dynamic;
use crate::{prelude::*, shared::dynamic::concatenate};

pub(super) const RULES: &[Rule] = rules![
    remove_whole_slice,
    strided_slice_to_slice,
    slice_by_offset,
    gather_to_slices,
    remove_identity_scatter,
    gather_before_cast,
    recognize_upscaling,
    recognize_one_hot,
    fold_cast_into_one_hot,
];
pub(super) const PICKS: &[Rule] = rules![gather_to_slice];

/// `gather(transpose(x))` at one constant index → a `slice`, which the transpose can pass.
fn gather_to_slice(cx: &Cx<'_>, op: Match<tfl::Gather>) -> Rewrite {
    let &[index] = &cx.ints(op.indices)?[..] else { return Err(NoMatch) };
    let mut sizes = cx.shape(op.params)?;
    let axis = shape::axis(op.axis.into(), sizes.len()).ok_or(NoMatch)?;
    guard!(op.batch_dims == 0 && (0..sizes[axis] as i64).contains(&index));
    // Without a transpose to get rid of, the reshape after the slice would be one op more.
    guard!(cx.dtype(op.params)? == DType::F32 && cx.transpose_of(op.params).is_ok());
    guard!(sizes.len() <= tfl::Slice::KIND.kernel.max_rank && cx.has_one_user(op.params));
    let mut starts = Dims::from_elem(0, sizes.len());
    (starts[axis], sizes[axis]) = (index as usize, 1);
    replace(cx.reshape(cx.slice(op.params, &starts, &sizes)?, &cx.shape(op.result)?)?)
}

/// A `slice` from the start to the end of each axis, however long → its operand.
fn remove_whole_slice(cx: &Cx<'_>, slice: Match<tfl::Slice>) -> Rewrite {
    guard!(cx.is_splat_of(slice.begin, 0.0) && cx.ty(slice.input) == cx.ty(slice.result));
    let (ty, sizes) = (cx.ty(slice.input), cx.ints(slice.size)?);
    let is_whole = |(&whole, &size): (&usize, &i64)| size == -1 || size == whole as i64;
    guard!(ty.shape().ok_or(NoMatch)?.iter().zip(&sizes).all(is_whole));
    replace(slice.input)
}

/// Whether `op` has no masks and steps of one, and so takes a box.
fn is_plain(cx: &Cx<'_>, op: &tfl::StridedSlice) -> bool {
    let masks = [op.begin_mask, op.end_mask, op.ellipsis_mask, op.new_axis_mask];
    masks == [0; 4] && op.shrink_axis_mask == 0 && !op.offset && cx.is_splat_of(op.strides, 1.0)
}

/// A `strided_slice` with steps of one → `slice`.
fn strided_slice_to_slice(cx: &Cx<'_>, op: Match<tfl::StridedSlice>) -> Rewrite {
    guard!(is_plain(cx, &op));
    let (begins, ends, shape) = (cx.ints(op.begin)?, cx.ints(op.end)?, cx.shape(op.input)?);
    guard!([begins.len(), ends.len()] == [shape.len(); 2]);
    let (mut starts, mut sizes) = (Dims::new(), Dims::new());
    for ((&begin, &end), &whole) in begins.iter().zip(&ends).zip(&shape) {
        let end = end.min(whole as i64);
        require!((0..end).contains(&begin), "it is empty, or counts from the end");
        starts.push(begin as usize);
        sizes.push((end - begin) as usize);
    }
    replace(cx.slice(op.input, &starts, &sizes)?)
}

/// `x[i : i + n]` → a `strided_slice` that takes `n` for its length, and so has a known shape.
fn slice_by_offset(cx: &Cx<'_>, op: Match<tfl::StridedSlice>) -> Rewrite {
    let (begin, length) = cx.with_constant(&cx.binary_of(op.end, BinaryFn::Add)?.view)?;
    guard!(begin == op.begin && is_plain(cx, &op));
    let end = cx.broadcast_to(length, &cx.shape(begin)?)?;
    // A range that is cut short, or that crosses zero, has fewer elements.
    let is_whole = |(length, size): (i64, usize)| (1..=size as i64).contains(&length);
    require!(
        cx.ints(end)?.into_iter().zip(cx.shape(op.result)?).all(is_whole),
        "the result is shorter than the range"
    );
    replace(cx.build(tfl::StridedSlice { end, offset: true, ..op.view }, cx.ty(op.result)))
}

/// A `gather_nd` of consecutive rows → `slice`, and one of sliding windows → a slice for each tap.
fn gather_to_slices(cx: &Cx<'_>, op: Match<tfl::GatherNd>) -> Rewrite {
    /// Each tap costs two ops.
    const MAX_TAPS: usize = 8;
    let (indices, shape) = (cx.ints(op.indices)?, cx.shape(op.params)?);
    let (rows, taps) = match cx.shape(op.indices)?[..] {
        [rows, 1] => (rows, None),
        [rows @ (2..), taps @ 2..=MAX_TAPS, 1] => (rows, Some(taps)),
        _ => return Err(NoMatch),
    };
    let (&first, (&length, row)) = indices.first().zip(shape.split_first()).ok_or(NoMatch)?;
    let width = taps.unwrap_or(1);
    let is_in_line =
        |(at, &index): (usize, &i64)| index - first == (at / width + at % width) as i64;
    guard!(indices.iter().enumerate().all(is_in_line));
    guard!(cx.rank(op.result)? <= tfl::Slice::KIND.kernel.max_rank);
    let first = usize::try_from(first).ok().filter(|first| first + rows + width - 1 <= length);
    let first = first.ok_or_else(|| blocked!("an index is out of range"))?;
    let tap = |at: usize| {
        let starts = concat(&[&[first + at], &Dims::from_elem(0, row.len())]);
        cx.slice(op.params, &starts, &concat(&[&[rows], row]))
    };
    let Some(taps) = taps else { return replace(tap(0)?) };
    let column = |at| cx.reshape(tap(at)?, &concat(&[&[rows, 1], row]));
    replace(concatenate(cx, &(0..taps).map(column).collect::<Attempt<Values>>()?, 1)?)
}

/// Whether `value` holds 0, 1, 2 and so on, each `repeats` times.
fn counts_up(cx: &Cx<'_>, value: Value, repeats: usize) -> bool {
    let is_in_line = |(at, &index): (usize, &i64)| index == (at / repeats) as i64;
    cx.ints(value).is_ok_and(|indices| indices.iter().enumerate().all(is_in_line))
}

/// A `scatter_nd` that puts each row where it was → its updates.
fn remove_identity_scatter(cx: &Cx<'_>, op: Match<tfl::ScatterNd>) -> Rewrite {
    guard!(matches!(cx.shape(op.indices)?[..], [_, 1]) && counts_up(cx, op.indices, 1));
    require!(cx.shape(op.updates)? == cx.shape(op.result)?, "the result has more rows");
    replace(op.updates)
}

/// `gather(cast(x))` → `cast(gather(x))`, which converts only what is taken.
fn gather_before_cast(cx: &Cx<'_>, gather: Match<tfl::Gather>) -> Rewrite {
    let params = cx.def::<tfl::Cast>(gather.params)?.input;
    let (from, ty) = (cx.dtype(params)?, cx.ty(gather.result));
    guard!(tfl::Gather::KIND.kernel.version(&cx.ty(params)).is_some());
    cx.require_one_user(gather.params)?;
    let input = cx.build(tfl::Gather { params, ..gather.view }, ty.with_element(from));
    replace(cx.build(tfl::Cast { input }, ty))
}

/// Matches a `gather_nd` that repeats each row of `x` equally often, and gives `x`.
fn repeated_rows(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let gather = cx.def::<tfl::GatherNd>(value)?;
    let (&[rows, 1], &[old @ (1..), _, _, _]) =
        (&cx.shape(gather.indices)?[..], &cx.shape(gather.params)?[..])
    else {
        return Err(NoMatch);
    };
    guard!(rows >= old && rows.is_multiple_of(old) && counts_up(cx, gather.indices, rows / old));
    Ok(gather.params)
}

/// Two gathers that repeat the rows and the columns of an image → `resize_nearest_neighbor`.
fn recognize_upscaling(cx: &Cx<'_>, last: Match<tfl::Transpose>) -> Rewrite {
    let (tall, first_order) = cx.transpose_of(repeated_rows(cx, last.input)?)?;
    let x = repeated_rows(cx, tall)?;
    let (order, shape) = (pick(&first_order, &cx.permutation(&last)?), cx.shape(x)?);
    let repeated = [0, first_order[0]];
    guard!(first_order[0] != 0 && cx.dtype(x)? == DType::F32);
    require!(
        order[1..3].iter().all(|axis| repeated.contains(axis))
            && shape::keeps_order(&shape, &order),
        "the repeated axes are not the height and the width"
    );
    let resize = tfl::ResizeNearestNeighbor {
        input: cx.reshape(x, &pick(&shape, &order))?,
        size: cx.dims(&cx.shape(last.result)?[1..3]),
        align_corners: false,
        // The centre of a pixel is far from where rounding could pick its neighbour.
        half_pixel_centers: true,
    };
    replace(cx.build(resize, cx.ty(last.result)))
}

/// `x[…, None] == [0, 1, …]` → `one_hot(x)`.
fn recognize_one_hot(cx: &Cx<'_>, equal: Match<tfl::Equal>) -> Rewrite {
    let is_range = |&(_, range): &(Value, Value)| counts_up(cx, range, 1);
    let orders = [(equal.lhs, equal.rhs), (equal.rhs, equal.lhs)];
    let (x, range) = orders.into_iter().find(is_range).ok_or(NoMatch)?;
    let ty = cx.ty(x);
    let (Some([rows @ .., 1]), &[depth @ (2..)]) = (ty.shape(), &cx.shape(range)?[..]) else {
        return Err(NoMatch);
    };
    guard!(!rows.is_empty() && cx.dtype(x)? == DType::I32);
    let one_hot = tfl::OneHot {
        indices: reshape_dynamic(cx, x, rows)?,
        depth: cx.i32s(&[], [depth as i64]),
        on_value: cx.scalar(equal.result, 1.0)?,
        off_value: cx.scalar(equal.result, 0.0)?,
        axis: -1,
    };
    replace(cx.build(one_hot, cx.ty(equal.result)))
}

/// `cast(one_hot(x, on, off))` → `one_hot(x, cast(on), cast(off))`.
fn fold_cast_into_one_hot(cx: &Cx<'_>, cast: Match<tfl::Cast>) -> Rewrite {
    let (op, dtype) = (cx.def::<tfl::OneHot>(cast.input)?, cx.dtype(cast.result)?);
    guard!(cx.is_plain_constant(op.on_value) && cx.is_plain_constant(op.off_value));
    require!(
        [DType::F32, DType::I32, DType::I64, DType::Bool].contains(&dtype),
        "the kernel of `{}` does not give `{dtype}`",
        tfl::OneHot::KIND
    );
    let [on_value, off_value] = [op.on_value, op.off_value].map(|it| cx.cast(it, dtype));
    replace(cx.build(tfl::OneHot { on_value, off_value, ..op.view }, cx.ty(cast.result)))
}
