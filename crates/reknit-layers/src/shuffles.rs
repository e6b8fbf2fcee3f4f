//! Shuffling channels among themselves, and trading them for pixels.

use crate::{prelude::*, windows::with_channels_last};

/// Reads `axis` as `groups` runs, and takes an element from each in turn.
pub fn interleave<'a>(x: Expr<'a>, axis: usize, groups: Size<'a>) -> Expr<'a> {
    let shape = x.shape();
    let run = shape[axis].floor_div(groups);
    if groups.known() == Some(1) || run.known() == Some(1) {
        return x;
    }
    // Four axes, with the batch first, are what a GPU takes.
    let apart = if axis + 1 == shape.len() && axis > 0 {
        x.reshape([shape[0], Size::product(&shape[1..axis]), groups, run]).swap_axes(2, 3)
    } else {
        let [before, after] = [&shape[..axis], &shape[axis + 1..]].map(Size::product);
        x.reshape([before, groups, run, after]).swap_axes(1, 2)
    };
    apart.reshape(shape)
}

/// How the channels of an image are ordered that hold the pixels of a square.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Packing {
    /// The channels of one pixel lie together.
    ByPixel,
    /// The pixels of one channel lie together.
    ByChannel,
}

/// Spreads the channels of each pixel of an image over a square of `block²` pixels.
pub fn channels_to_pixels(x: Expr<'_>, block: usize, packing: Packing) -> Expr<'_> {
    with_channels_last(x, |mut x| {
        if packing == Packing::ByChannel {
            x = interleave(x, 3, x.size(3).floor_div(block * block));
        }
        x.infer(tfl::DepthToSpace { input: x.value, block_size: block as i32 })
    })
}

/// The inverse of [`channels_to_pixels`].
pub fn pixels_to_channels(x: Expr<'_>, block: usize, packing: Packing) -> Expr<'_> {
    with_channels_last(x, |x| {
        let stacked = x.infer(tfl::SpaceToDepth { input: x.value, block_size: block as i32 });
        match packing {
            Packing::ByPixel => stacked,
            Packing::ByChannel => interleave(stacked, 3, (block * block).into()),
        }
    })
}
