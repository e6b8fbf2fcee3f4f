//! What convolutions, pools and resizes share: where a window's taps lie, and the way from any number
//! of spatial axes to the two that LiteRT's kernels have.

use reknit_tensor::WindowAxis;

use crate::prelude::*;

/// The distance from the first tap of a window to just after its last.
pub fn extent(window: WindowAxis) -> i64 {
    (window.size as i64 - 1) * window.dilation as i64 + 1
}

/// The number of places that a window takes along an axis of this `length`.
pub fn positions<'a>(window: WindowAxis, length: Size<'a>) -> Size<'a> {
    let Edge { low, high, .. } = window.padding;
    (length + (low + high + window.stride as i64 - extent(window))).floor_div(window.stride)
}

/// The padding of both ends together with which a window has a position for each stride of `length`.
pub fn same_padding(window: WindowAxis, length: Size<'_>) -> Size<'_> {
    // It depends only on the remainder of the length by the stride.
    let length = if window.stride == 1 { Size::Static(1) } else { length };
    let last_start = (length.ceil_div(window.stride) - 1) * window.stride;
    (last_start + extent(window) - length).max(0)
}

/// Pads the axes from `first` on as `window` says.
pub(crate) fn padded<'a>(x: Expr<'a>, first: usize, window: &[WindowAxis], fill: f64) -> Expr<'a> {
    let mut edges = vec![[Size::Static(0); 2]; x.rank()];
    for (edges, axis) in edges.iter_mut().skip(first).zip(window) {
        *edges = [axis.padding.low.into(), axis.padding.high.into()];
    }
    x.pad(&edges, fill)
}

/// What `work` makes of `[batch, channels, spatial…]` while its channels are last.
pub(crate) fn with_channels_last<'a>(
    x: Expr<'a>,
    work: impl FnOnce(Expr<'a>) -> Expr<'a>,
) -> Expr<'a> {
    x.on_last_axis(1, work)
}

/// Does a separable job on `[batch, channels, spatial…]`, with one of `axes` for each spatial axis.
/// `work` gets `[batch, rows, columns, channels]`, and leaves an axis alone for which it gets `None`.
pub(crate) fn by_planes<'a, T: Copy>(
    x: Expr<'a>,
    axes: &[T],
    work: impl Fn(Expr<'a>, [Option<T>; 2]) -> Expr<'a>,
) -> Expr<'a> {
    with_channels_last(x, |x| match *axes {
        [length] => work(x.unsqueeze(1), [None, Some(length)]).squeeze(&[1]),
        [rows, columns] => work(x, [Some(rows), Some(columns)]),
        [depth, rows, columns] => {
            let planes = work(x.flatten(0..2), [Some(rows), Some(columns)]);
            let plane = [planes.size(1), planes.size(2)];
            let stacks = planes.reshape([x.size(0), x.size(1), Size::product(&plane), x.size(4)]);
            work(stacks, [Some(depth), None]).regroup(2..3, plane)
        }
        _ => x.checked(Err(blocked!("it has {} spatial axes", axes.len()))),
    })
}

/// The elements along one axis that make up each element of a result.
#[derive(Clone, Copy)]
pub(crate) struct Taps<'a> {
    /// `[positions, taps]`. An index may lie outside the axis.
    pub(crate) indices: Expr<'a>,
    /// Which of `indices` count.
    pub(crate) is_inside: Expr<'a>,
}

impl<'a> Taps<'a> {
    /// The taps of a window that slides along an axis of this `length`.
    pub(crate) fn sliding(cx: &'a Cx<'a>, length: Size<'a>, window: WindowAxis) -> Taps<'a> {
        let starts = Expr::iota(cx, positions(window, length)) * window.stride as i64;
        let offsets = Expr::iota(cx, window.size) * window.dilation as i64 - window.padding.low;
        let indices = starts.unsqueeze(1) + offsets;
        Taps { indices, is_inside: indices.ge(0) & indices.lt(length) }
    }

    /// The taps of `count` windows that cover `axis` as evenly as they can.
    pub(crate) fn adaptive(x: Expr<'a>, axis: usize, count: Size<'a>) -> Taps<'a> {
        let length = x.size(axis);
        let bounds = Expr::iota(x.cx(), count) * length;
        let starts = bounds.floor_div(count.max(1));
        let ends = (bounds + (length + count - 1)).floor_div(count.max(1));
        Taps::spanning(starts, ends, (length.ceil_div(count) + 1).min(length))
    }

    /// The taps from each of `starts` to before its end, which are at most `longest`.
    pub(crate) fn spanning(starts: Expr<'a>, ends: Expr<'a>, longest: Size<'a>) -> Taps<'a> {
        let indices = starts.unsqueeze(1) + Expr::iota(starts.cx(), longest);
        Taps { indices, is_inside: indices.lt(ends.unsqueeze(1)) }
    }

    /// `x` as `[before, positions, taps, after]`, with `fill` at the taps that do not count.
    pub(crate) fn read(self, x: Expr<'a>, axis: usize, fill: f64) -> Expr<'a> {
        self.is_inside.unsqueeze(2).select(read_clamped(x, axis, self.indices), fill)
    }
}

/// `x` as `[before, positions, taps, after]`, where `before` and `after` are all the axes on one side
/// of `axis`. An index outside the axis reads the nearest end.
pub(crate) fn read_clamped<'a>(x: Expr<'a>, axis: usize, indices: Expr<'a>) -> Expr<'a> {
    let shape = x.shape();
    let [before, after] = [&shape[..axis], &shape[axis + 1..]].map(Size::product);
    let taken = x.take(axis, indices.max(0).min(shape[axis] - 1).flatten(0..2));
    taken.reshape([before, indices.size(0), indices.size(1), after])
}

/// `[before, positions, after]` in the shape of `x`, with the positions along `axis`.
pub(crate) fn in_place_of_axis<'a>(reduced: Expr<'a>, x: Expr<'a>, axis: usize) -> Expr<'a> {
    let mut shape = x.shape();
    shape[axis] = reduced.size(1);
    reduced.reshape(shape)
}
