//! Between images and the patches that a window sees in them.

use reknit_tensor::WindowAxis;

use crate::{
    prelude::*,
    scatter,
    windows::{Taps, padded, positions},
};

/// `[batch, channels · taps, positions]` of `[batch, channels, rows, columns]`.
pub fn extract(x: Expr<'_>, window: [WindowAxis; 2]) -> Expr<'_> {
    let counts = [0, 1].map(|at| positions(window[at], x.size(at + 2)));
    let mut planes = padded(x, 2, &window, 0.0).flatten(0..2);
    for (axis, window) in (1..).zip(window) {
        planes = planes.take(axis, sources(planes, planes.size(axis), window));
    }
    let [rows, columns] = window.map(|axis| Size::from(axis.size));
    let apart = planes.reshape([planes.size(0) * rows, counts[0], columns, counts[1]]);
    apart.swap_axes(1, 2).reshape([x.size(0), x.size(1) * rows * columns, counts[0] * counts[1]])
}

/// Adds each of `patches` where [`extract`] would take it from images of these `lengths`.
pub fn overlap<'a>(patches: Expr<'a>, window: [WindowAxis; 2], lengths: [Size<'a>; 2]) -> Expr<'a> {
    let counts = [0, 1].map(|at| positions(window[at], lengths[at]));
    let [rows, columns] = window.map(|axis| Size::from(axis.size));
    let (batch, channels) = (patches.size(0), patches.size(1).floor_div(rows * columns));
    let apart = patches.reshape([batch * channels * rows, columns, counts[0], counts[1]]);
    let mut planes =
        apart.swap_axes(1, 2).reshape([batch * channels, rows * counts[0], columns * counts[1]]);
    for at in 0..2 {
        let Edge { low, high, .. } = window[at].padding;
        let length = lengths[at] + (low + high);
        let sums =
            scatter::sums(planes.move_axis(at + 1, 0), sources(planes, length, window[at]), length);
        planes = sums.narrow(0, low, lengths[at]).move_axis(0, at + 1);
    }
    planes.regroup(0..1, [batch, channels])
}

/// For each tap in turn, its index at each position along a padded axis of this `length`.
fn sources<'a>(x: Expr<'a>, length: Size<'a>, window: WindowAxis) -> Expr<'a> {
    let taps = Taps::sliding(x.cx(), length, WindowAxis { padding: Edge::default(), ..window });
    taps.indices.transposed().flatten(0..2)
}
