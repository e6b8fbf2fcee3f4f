//! The maximum and the mean of windows over `[batch, channels, spatial…]`.

use reknit_ir::OpKind;
use reknit_passes::shared::layers;
use reknit_tensor::WindowAxis;

use crate::{
    prelude::*,
    windows::{Taps, by_planes, extent, in_place_of_axis, padded, positions},
};

/// The window that also takes a last place where it juts out, if it starts before the padding does.
pub fn with_partial_last(window: WindowAxis) -> WindowAxis {
    let high = (window.padding.high + window.stride as i64 - 1).min(extent(window) - 1);
    WindowAxis { padding: Edge { high, ..window.padding }, ..window }
}

pub fn max_pool<'a>(x: Expr<'a>, window: &[WindowAxis]) -> Expr<'a> {
    if !x.dtype().is_float() || window.iter().any(|axis| axis.dilation > 1) {
        return window.iter().zip(2..).fold(x, |x, (&window, axis)| max_of_slices(x, axis, window));
    }
    by_planes(x, window, |image, window| {
        let window = trimmed(image, window);
        match own_padding(image, window) {
            Some(padding) => pool(tfl::MaxPool2d::KIND, image, padding, window),
            None => {
                let image = padded(image, 1, &window, f64::NEG_INFINITY);
                pool(tfl::MaxPool2d::KIND, image, tfl::Padding::Valid, window)
            }
        }
    })
}

fn max_of_slices(x: Expr<'_>, axis: usize, window: WindowAxis) -> Expr<'_> {
    let count = positions(window, x.size(axis));
    let x = padded(x, axis, &[window], f64::NEG_INFINITY);
    let tap = |tap: usize| x.strided(axis, tap * window.dilation, count, window.stride);
    (1..window.size).fold(tap(0), |largest, next| largest.max(tap(next)))
}

/// The index in its flattened image of the first maximum of each window.
pub fn max_indices<'a>(x: Expr<'a>, window: &[WindowAxis]) -> Expr<'a> {
    let taps = |(&window, axis)| Taps::sliding(x.cx(), x.size(axis), window);
    let [_, indices] = max_with_indices(x, &window.iter().zip(2..).map(taps).collect::<Vec<_>>());
    indices
}

/// `indices` that count within each image, as positions among all elements of `images`. An image is the last
/// `spatial_rank` axes.
pub fn among_all_images<'a>(indices: Expr<'a>, images: Expr<'a>, spatial_rank: usize) -> Expr<'a> {
    let shape = images.shape();
    let (planes, image) = shape.split_at(shape.len() - spatial_rank);
    let starts = Expr::iota(images.cx(), Size::product(planes)) * Size::product(image);
    indices + starts.reshape(planes.to_vec()).along(0, spatial_rank + 1)
}

/// The largest element among the `taps` of each spatial axis, and its index in the flattened image.
/// Of equal elements, the first is taken.
fn max_with_indices<'a>(mut x: Expr<'a>, taps: &[Taps<'a>]) -> [Expr<'a>; 2] {
    let image = x.shape().split_off(2);
    let flat = Expr::iota(x.cx(), Size::product(&image));
    let mut indices = flat.reshape(image).broadcast_to(x.shape());
    for (taps, axis) in taps.iter().zip(2..) {
        let values = taps.read(x, axis, f64::NEG_INFINITY);
        let largest = values.reduce(tfl::ReduceMax::KIND, &[2], true);
        let places = taps.read(indices, axis, i32::MAX.into());
        let candidates = (!values.lt(largest)).select(places, i64::from(i32::MAX));
        indices = in_place_of_axis(candidates.reduce(tfl::ReduceMin::KIND, &[2], true), x, axis);
        x = in_place_of_axis(largest, x, axis);
    }
    [x, indices]
}

/// The sum of each window, in which padding is zeros.
pub fn sum_pool<'a>(x: Expr<'a>, window: &[WindowAxis]) -> Expr<'a> {
    if x.dtype().is_float() && window.iter().all(|axis| axis.dilation == 1) {
        let all_counted: Vec<_> =
            window.iter().map(|&axis| (axis, axis.padding.low.max(axis.padding.high))).collect();
        let taps: f64 = window.iter().map(|axis| axis.size as f64).product();
        return average_with_margins(x, &all_counted) * taps;
    }
    window.iter().zip(2..).fold(x, |x, (&window, axis)| {
        let taps = Taps::sliding(x.cx(), x.size(axis), window);
        in_place_of_axis(taps.read(x, axis, 0.0).sum(&[2], false), x, axis)
    })
}

/// The mean of each window. That of integers is rounded towards zero. If it `counts_padding`, as much counts
/// as zeros at the end of an axis as at its start, so never what [`with_partial_last`] adds.
pub fn average_pool<'a>(x: Expr<'a>, window: &[WindowAxis], counts_padding: bool) -> Expr<'a> {
    let with_margin =
        |&axis: &WindowAxis| (axis, if counts_padding { axis.padding.low } else { 0 });
    average_with_margins(x, &window.iter().map(with_margin).collect::<Vec<_>>())
}

/// The mean of each window, which comes with the amount of padding that counts as zeros at each end.
fn average_with_margins<'a>(x: Expr<'a>, window: &[(WindowAxis, i64)]) -> Expr<'a> {
    if !x.dtype().is_float() {
        let sums = sum_pool(x, &window.iter().map(|&(axis, _)| axis).collect::<Vec<_>>());
        return window.iter().zip(2..).fold(sums, |sums, (&(window, margin), axis)| {
            sums / counted_taps(x, axis, window, margin).cast(x.dtype()).along(axis, x.rank())
        });
    }
    by_planes(x, window, |image, axes| {
        let window = trimmed(image, axes.map(|axis| axis.map(|(window, _)| window)));
        let margins = axes.map(|axis| axis.map_or(0, |(_, margin)| margin));
        // LiteRT leaves its own padding out of the count.
        if let Some(padding) = own_padding(image, window).filter(|_| margins == [0, 0]) {
            return pool(tfl::AveragePool2d::KIND, image, padding, window);
        }
        let padded = padded(image, 1, &window, 0.0);
        let means = pool(tfl::AveragePool2d::KIND, padded, tfl::Padding::Valid, window);
        let factors = (0..2).filter_map(|at| {
            let Edge { low, high, .. } = window[at].padding;
            if low.max(high) <= margins[at] {
                return None;
            }
            let counts = counted_taps(image, at + 1, window[at], margins[at]).cast(DType::F32);
            Some((window[at].size as f64 / counts).along(at + 1, 4).with_rank(4))
        });
        factors.reduce(|rows, columns| rows * columns).map_or(means, |factors| means * factors)
    })
}

/// How many taps at each position of `window` lie within `margin` of the axis.
fn counted_taps(x: Expr<'_>, axis: usize, window: WindowAxis, margin: i64) -> Expr<'_> {
    let length = x.size(axis);
    let starts =
        Expr::iota(x.cx(), positions(window, length)) * window.stride as i64 - window.padding.low;
    (starts + window.size as i64).min(length + margin) - starts.max(-margin)
}

/// The means of so many windows along each spatial axis, which cover it as evenly as they can.
pub fn adaptive_average_pool<'a>(x: Expr<'a>, counts: &[Size<'a>]) -> Expr<'a> {
    if are_ones(counts) {
        return x.mean(&(2..x.rank()).collect::<Dims>(), true);
    }
    if let Some(window) = regular_window(x, counts) {
        return average_pool(x, &window, false);
    }
    counts.iter().zip(2..).fold(x, |x, (&count, axis)| {
        let taps = Taps::adaptive(x, axis, count);
        let lengths = taps.is_inside.cast(DType::F32).sum(&[1], true);
        in_place_of_axis(taps.read(x, axis, 0.0).sum(&[2], false) / lengths, x, axis)
    })
}

/// The maxima of the windows of [`adaptive_average_pool`], and their indices.
pub fn adaptive_max_pool<'a>(x: Expr<'a>, counts: &[Size<'a>]) -> [Expr<'a>; 2] {
    let taps = counts.iter().zip(2..).map(|(&count, axis)| Taps::adaptive(x, axis, count));
    let [values, indices] = max_with_indices(x, &taps.collect::<Vec<_>>());
    // The indices are seldom used, and the values alone have faster forms.
    if are_ones(counts) {
        return [x.reduce(tfl::ReduceMax::KIND, &(2..x.rank()).collect::<Dims>(), true), indices];
    }
    [regular_window(x, counts).map_or(values, |window| max_pool(x, &window)), indices]
}

fn are_ones(counts: &[Size<'_>]) -> bool {
    counts.iter().all(|count| count.known() == Some(1))
}

/// The sliding window whose places are the adaptive windows, if those are alike and evenly spaced.
fn regular_window(x: Expr<'_>, counts: &[Size<'_>]) -> Option<Vec<WindowAxis>> {
    let along = |(count, axis): (&Size<'_>, usize)| {
        let (length, count) = (x.size(axis).known()? as usize, count.known()? as usize);
        let (stride, size) = (length.checked_div(count)?, length.div_ceil(count));
        // A greater remainder shifts some window by one more.
        if stride == 0 || length % count > 1 {
            return None;
        }
        Some(WindowAxis { size, stride, ..WindowAxis::UNIT })
    };
    counts.iter().zip(2..).map(along).collect()
}

/// The window over the rows and columns of `image`, without the padding at the end that it never reads.
fn trimmed(image: Expr<'_>, window: [Option<WindowAxis>; 2]) -> [WindowAxis; 2] {
    [0, 1].map(|at| {
        let (mut axis, length) = (window[at].unwrap_or(WindowAxis::UNIT), image.size(at + 1));
        if let Some(length) = length.known() {
            let unread = (length + axis.padding.low + axis.padding.high - extent(axis)).max(0);
            axis.padding.high = (axis.padding.high - unread % axis.stride as i64).max(0);
        }
        axis
    })
}

/// The padding by which LiteRT's op places its windows where a trimmed `window` lies, if there is one.
fn own_padding(image: Expr<'_>, window: [WindowAxis; 2]) -> Option<tfl::Padding> {
    let is_same = |at: usize| {
        let axis = window[at];
        // The padding depends only on the remainder of the length by the stride.
        let known = image.size(at + 1).known().map(|length| length as usize);
        let mut lengths = known.map_or(1..=axis.stride, |length| length..=length);
        lengths.all(|length| axis.padding == axis.same_padding(length))
    };
    if window.iter().all(|axis| axis.padding == Edge::default()) {
        Some(tfl::Padding::Valid)
    } else if is_same(0) && is_same(1) {
        Some(tfl::Padding::Same)
    } else {
        None
    }
}

fn pool(kind: OpKind, image: Expr<'_>, padding: tfl::Padding, window: [WindowAxis; 2]) -> Expr<'_> {
    if window.iter().all(|axis| (axis.size, axis.stride) == (1, 1)) {
        return image;
    }
    image.infer(layers::pool_2d(kind, image.value, padding, window))
}
