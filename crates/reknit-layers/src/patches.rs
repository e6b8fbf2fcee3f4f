//! Between images and the patches that a window sees in them.

use reknit_tensor::WindowAxis;

use crate::{
    gather,
    prelude::*,
    windows::{Taps, padded, positions},
};

/// `[batch, channels · taps, positions]` of `[batch, channels, rows, columns]`.
pub fn extract(x: Expr<'_>, window: [WindowAxis; 2]) -> Expr<'_> {
    cut(x.move_axis(1, 3), &window).permute(&[0, 3, 2, 1]).flatten(1..3)
}

/// Adds each of `patches` where [`extract`] would take it from images of these `lengths`.
pub fn overlap<'a>(patches: Expr<'a>, window: [WindowAxis; 2], lengths: [Size<'a>; 2]) -> Expr<'a> {
    let taps = taps(&window);
    let apart = patches.regroup(1..2, [patches.size(1).floor_div(taps), taps]);
    paste(apart.permute(&[0, 3, 2, 1]), &window, &lengths).move_axis(3, 1)
}

/// `[batch, positions, taps, channels]` of `[batch, spatial…, channels]`, around which lie zeros.
pub fn cut<'a>(x: Expr<'a>, window: &[WindowAxis]) -> Expr<'a> {
    let (batch, channels) = (x.size(0), x.size(window.len() + 1));
    let mut patches = padded(x, 1, window, 0.0);
    let shape = patches.shape();
    // From the last axis on, each gives its positions to `places`, and its taps to `depth`.
    let (mut places, mut depth) = (Size::Static(1), channels);
    for (at, &axis) in window.iter().enumerate().rev() {
        let (outer, length) = (Size::product(&shape[..=at]), shape[at + 1]);
        let count = positions(axis, x.size(at + 1));
        let lines = patches.reshape([outer, length, places * depth]);
        let taken = gather::slices(lines, 1, sources(x.cx(), length, axis));
        patches = taken.reshape([outer * count, axis.size.into(), places, depth]).swap_axes(1, 2);
        (places, depth) = (places * count, depth * axis.size);
    }
    patches.reshape([batch, places, taps(window), channels])
}

/// Adds each of `patches` where [`cut`] would take it from images of these `lengths`.
pub fn paste<'a>(patches: Expr<'a>, window: &[WindowAxis], lengths: &[Size<'a>]) -> Expr<'a> {
    let (batch, channels) = (patches.size(0), patches.size(3));
    let counts: Vec<_> =
        window.iter().zip(lengths).map(|(&it, &size)| positions(it, size)).collect();
    let (mut sums, mut outer) = (patches, batch);
    for (at, (&axis, &length)) in window.iter().zip(lengths).enumerate() {
        let (places, depth) =
            (Size::product(&counts[at + 1..]), channels * taps(&window[at + 1..]));
        let apart = sums.reshape([outer * counts[at], places, axis.size.into(), depth]);
        let lines = apart.swap_axes(1, 2).reshape([outer, counts[at] * axis.size, places * depth]);
        let Edge { low, high, .. } = axis.padding;
        let whole = length + (low + high);
        let targets = sources(patches.cx(), whole, axis);
        let spread = if gather::start_of_run(targets) == Some(0) {
            lines.pad_axis(1, [0.into(), whole - lines.size(1)], 0.0)
        } else {
            lines.swap_axes(0, 1).summed_at(targets, whole).swap_axes(0, 1)
        };
        (sums, outer) = (spread.narrow(1, low, length), outer * length);
    }
    sums.reshape([&[batch], lengths, &[channels]].concat())
}

fn taps<'a>(window: &[WindowAxis]) -> Size<'a> {
    window.iter().fold(Size::Static(1), |taps, axis| taps * axis.size)
}

/// For each position in turn, the index of each tap along a padded axis of this `length`.
fn sources<'a>(cx: &'a Cx<'a>, length: Size<'a>, window: WindowAxis) -> Expr<'a> {
    let taps = Taps::sliding(cx, length, WindowAxis { padding: Edge::default(), ..window });
    taps.indices.flatten(0..2)
}
