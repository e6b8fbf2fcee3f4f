//! Reading at indices that are themselves tensors.

use reknit_ir::Traits;

use crate::prelude::*;

/// Indices that count from the end if they are negative, as `i32` ones from the start.
pub fn wrapped<'a>(indices: Expr<'a>, length: Size<'a>) -> Expr<'a> {
    let short = indices.cast(DType::I32);
    if counts_positions(indices) { short } else { short.lt(0).select(short + length, short) }
}

/// Whether `indices` come from an op that gives positions, and so are not negative.
fn counts_positions(indices: Expr<'_>) -> bool {
    let cx = indices.cx();
    let Ok(op) = cx.def::<Op>(indices.value) else { return false };
    let keeps_numbers = op.kind == tfl::Cast::KIND && indices.dtype().bits() >= 32;
    if keeps_numbers || op.kind.is(Traits::MOVES) && op.kind.builtin.is_some() {
        return counts_positions(indices.with(op.operands[0]));
    }
    if let Some(tfl::Range { start, delta, .. }) = op.view() {
        return [start, delta].iter().all(|&it| cx.splat(it).is_ok_and(|it| it >= 0.0));
    }
    let is_rank = op.kind == tfl::TopKV2::KIND && op.results[1] == indices.value;
    is_rank || [tfl::ArgMax::KIND, tfl::ArgMin::KIND, tfl::Where::KIND].contains(&op.kind)
}

/// The first of `indices`, if they are constants that count up by one.
pub(crate) fn start_of_run(indices: Expr<'_>) -> Option<i64> {
    let numbers = indices.cx().tensor(indices.value).ok()?.to_ints();
    if !numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
        return None;
    }
    numbers.first().map(|&first| first as i64)
}

/// [`Expr::take`], which is a slice if the indices are a run of constants.
pub fn slices<'a>(x: Expr<'a>, axis: usize, indices: Expr<'a>) -> Expr<'a> {
    let Some(start) = start_of_run(indices) else { return x.take(axis, indices) };
    x.narrow(axis, start, Size::product(&indices.shape())).regroup(axis..axis + 1, indices.shape())
}

/// The position in a flattened tensor of `sizes` of each combination of `indices`, which broadcast.
pub fn flat_positions<'a>(indices: &[Expr<'a>], sizes: &[Size<'a>]) -> Expr<'a> {
    let inner = indices.iter().zip(sizes).skip(1);
    inner.fold(indices[0], |outer, (&index, &size)| outer * size + index)
}

/// NumPy's `x[:, …, :, i, j, …]`, where the `i32` tensors `i, j, …` start at `axis`, and broadcast.
pub fn by_coordinates<'a>(x: Expr<'a>, axis: usize, indices: &[Expr<'a>]) -> Expr<'a> {
    let end = axis + indices.len();
    if let [only] = indices {
        return slices(x, axis, *only);
    } else if !form_grid(indices) {
        return slices(x.flatten(axis..end), axis, flat_positions(indices, &x.shape()[axis..end]));
    }
    let along = |x, (axis, index): (usize, &Expr<'a>)| slices(x, axis, (*index).flattened());
    (axis..).zip(indices).fold(x, along).regroup(axis..end, Expr::joint_shape(indices))
}

/// Whether each index varies only along later axes than those before it, as in `x[rows[:, None], columns]`.
fn form_grid(indices: &[Expr<'_>]) -> bool {
    let long_axes_from_end = |index: &Expr<'_>| {
        let sizes = index.sizes();
        let long = (0..sizes.len()).filter(|&axis| sizes[axis] != 1);
        long.map(|axis| sizes.len() - axis).collect::<Dims>()
    };
    indices.iter().flat_map(long_axes_from_end).is_sorted_by(|a, b| a > b)
}

/// For each element of `indices`, the one of `x` that it names along `axis`. Along any other axis,
/// `indices` has the size of `x`, or else the static size one, and then serves for all.
pub fn elements<'a>(x: Expr<'a>, axis: usize, indices: Expr<'a>) -> Expr<'a> {
    let (own, sizes) = (x.sizes(), indices.sizes());
    if own.len() != sizes.len() {
        return x.checked(Err(blocked!("its indices have another rank than its operand")));
    }
    let is_shared = |other: &usize| sizes[*other] == 1;
    let (shared, batch): (Dims, Dims) =
        shape::other_axes(own.len(), &[axis]).into_iter().partition(is_shared);
    if batch.is_empty() {
        return x.take(axis, indices.flattened());
    }
    let order = concat(&[&batch, &[axis], &shared]);
    let rows = indices.permute(&order).squeeze(&(batch.len() + 1..own.len()).collect::<Dims>());
    let (params, batch_dims) = (x.permute(&order).value, batch.len() as i32);
    let indices = rows.cast(DType::I32).value;
    let taken = x.infer(tfl::Gather { params, indices, axis: batch_dims, batch_dims });
    taken.permute(&shape::invert(&order))
}

/// The `i64` coordinates of each element that is not zero, as the rows of a matrix.
pub fn nonzero(x: Expr<'_>) -> Expr<'_> {
    let rows = x.infer_as(tfl::Where { condition: x.truth().with_rank(1).value }, DType::I64);
    rows.narrow(1, 0, x.rank())
}

/// The `i32` positions of the elements that are not zero, in the flattened tensor.
pub fn nonzero_positions(x: Expr<'_>) -> Expr<'_> {
    nonzero(x.flattened()).squeeze(&[1]).cast(DType::I32)
}

/// The corner of `x` that is as large as `like`, along each of `axes`.
pub fn cropped<'a>(x: Expr<'a>, like: Expr<'a>, axes: &[usize]) -> Expr<'a> {
    axes.iter().fold(x, |x, &axis| x.narrow(axis, 0, like.size(axis)))
}

/// [`elements`], for `indices` that may be smaller than `x` along any axis. `prepare` makes them valid.
pub fn elements_of_corner<'a>(
    x: Expr<'a>,
    axis: usize,
    mut indices: Expr<'a>,
    prepare: impl FnOnce(Expr<'a>) -> Expr<'a>,
) -> Expr<'a> {
    let x = cropped(x, indices, &shape::other_axes(x.rank(), &[axis]));
    // Indices that were expanded, as in `i[..., None].expand(…)`, pick whole slices.
    if let Ok(expansion) = x.cx().def::<tfl::BroadcastTo>(indices.value) {
        let compact = indices.with(expansion.input).with_rank(indices.rank());
        let is_shared = |other: usize| other != axis && compact.sizes()[other] == 1;
        let size = |other| if is_shared(other) { Size::Static(1) } else { indices.size(other) };
        indices = compact.broadcast_to((0..indices.rank()).map(size));
    }
    elements(x, axis, prepare(indices))
}

/// The positions in the flattened `x` of the elements that `indices` name along `axis`.
pub fn element_positions<'a>(x: Expr<'a>, axis: usize, indices: Expr<'a>) -> Expr<'a> {
    let coordinate =
        |other: usize| if other == axis { indices } else { indices.indices_along(other) };
    flat_positions(&(0..x.rank()).map(coordinate).collect::<Vec<_>>(), &x.shape())
}
