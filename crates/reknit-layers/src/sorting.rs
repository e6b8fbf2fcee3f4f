//! Sorting and searching, by the one op that LiteRT has for it: `topk_v2`, which keeps equal elements
//! in order. Indices are `i32`.

use crate::{
    gather,
    prelude::*,
    reductions::Extreme,
    scans::{cumulative_sum, differences, scan},
};

/// The `k` elements along `axis` that are nearest to the `first` extreme, in order, and their indices.
pub fn top_k<'a>(x: Expr<'a>, axis: usize, k: Size<'a>, first: Extreme) -> [Expr<'a>; 2] {
    if k.known() == Some(0) || x.sizes().contains(&0) {
        let none = x.narrow(axis, 0, k);
        return [none, none.cast(DType::I32)];
    }
    let last = x.rank() - 1;
    let keyed = |x: Expr<'a>| if first == Extreme::Greatest { x } else { x.in_opposite_order() };
    let [keys, indices] = keyed(x.move_axis(axis, last)).top_k(k);
    [keyed(keys), indices].map(|it| it.move_axis(last, axis))
}

/// The elements along `axis` from the least up, and their indices.
pub fn ascending(x: Expr<'_>, axis: usize) -> [Expr<'_>; 2] {
    top_k(x, axis, x.size(axis), Extreme::Least)
}

/// [`ascending`] with the NaNs at the end, and the number of the other elements, along an axis of size one.
pub fn ascending_numbers(x: Expr<'_>, axis: usize) -> ([Expr<'_>; 2], Expr<'_>) {
    let is_number = x.eq(x);
    let keys = if x.dtype().is_float() { is_number.select(x, f64::INFINITY) } else { x };
    let [_, order] = ascending(keys, axis);
    // A second sort, which is stable too, puts the true infinities before the NaNs.
    let is_number = is_number.cast(DType::I32);
    let [_, regrouping] = ascending(1.0 - gather::elements(is_number, axis, order), axis);
    let order = gather::elements(order, axis, regrouping);
    ([gather::elements(x, axis, order), order], is_number.sum(&[axis], true))
}

/// Whether each element along `axis` is the first of a run of equal ones.
fn starts_run(x: Expr<'_>, axis: usize) -> Expr<'_> {
    let positions = Expr::iota(x.cx(), x.size(axis));
    x.ne(x.take(axis, (positions - 1).max(0))) | positions.eq(0).along(axis, x.rank())
}

/// The least of the most frequent elements along `axis`, and its last index. Both keep the axis.
pub fn mode(x: Expr<'_>, axis: usize) -> Attempt<[Expr<'_>; 2]> {
    let [sorted, order] = ascending(x, axis);
    let positions = x.indices_along(axis);
    let starts = scan(starts_run(sorted, axis).select(positions, 0), axis, Expr::max)?;
    let end_of_longest = Extreme::Greatest.index(positions - starts, axis, true);
    Ok([sorted, order].map(|it| gather::elements(it, axis, end_of_longest)))
}

/// The runs of equal elements in a vector: the value of each, the run of each element, and their lengths.
pub fn runs(x: Expr<'_>) -> [Expr<'_>; 3] {
    let is_first = starts_run(x, 0);
    let starts = gather::nonzero_positions(is_first);
    let bounds = Expr::concat(&[starts, Size::list(x.cx(), &[x.size(0)])], 0);
    [x.take(0, starts), cumulative_sum(is_first.cast(DType::I32), 0) - 1, differences(bounds, 0)]
}

/// [`runs`] of the sorted vector, with the run of each element at that element's own place.
pub fn unique(x: Expr<'_>) -> [Expr<'_>; 3] {
    let [sorted, order] = ascending(x, 0);
    let [values, numbers, lengths] = runs(sorted);
    [values, numbers.summed_at(order, x.size(0)), lengths]
}

/// For each of `values`, how many elements of the last axis of `sorted` lie before it, by the test
/// `precedes(element, value)`. `sorted` is a vector, or has the other axes of `values`.
pub fn search<'a>(
    sorted: Expr<'a>,
    values: Expr<'a>,
    precedes: fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> Expr<'a> {
    /// Up to this length, one comparison with every element is cheaper than a binary search.
    const MAX_COMPARED: i64 = 32;
    let last = sorted.rank() - 1;
    if last == 0 && values.rank() != 1 {
        return search(sorted, values.flattened(), precedes).reshape(values.shape());
    }
    let Some(length) = sorted.size(last).known().filter(|&length| length > MAX_COMPARED) else {
        let is_before = precedes(sorted.unsqueeze(last), values.unsqueeze(last + 1));
        return is_before.cast(DType::I32).sum(&[last + 1], false);
    };
    let none = Expr::scalar(sorted.cx(), DType::I32, 0.0).broadcast_to(values.shape());
    (0..=length.ilog2()).rev().fold(none, |count, bit| {
        let more = (count + (1_i64 << bit)).min(length);
        precedes(gather::elements(sorted, last, more - 1), values).select(more, count)
    })
}
