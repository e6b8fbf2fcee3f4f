//! The 2-D windows of LiteRT's convolutions and pools.

use reknit_tensor::WindowAxis;

use crate::prelude::*;

/// An `[n, height, width, channels]` input, padded by hand as far as the op cannot do it.
pub(super) struct Windowed {
    pub(super) input: Value,
    pub(super) padding: tfl::Padding,
    /// The height and the width of the result.
    pub(super) positions: [usize; 2],
}

/// `fill` is what the window must see past the edges, or none for zeros. `can_pad` says whether
/// the op's own `SAME` padding has the same effect.
pub(super) fn apply(
    cx: &Cx<'_>,
    input: Value,
    window: [WindowAxis; 2],
    fill: Option<Value>,
    can_pad: bool,
) -> Attempt<Windowed> {
    let shape = cx.shape(input)?;
    let axes = [(window[0], shape[1]), (window[1], shape[2])];
    let positions = axes.map(|(axis, size)| axis.positions(size).unwrap_or(0));
    require!(!positions.contains(&0), "the window is larger than the input");
    let is_small =
        |axis: &WindowAxis| i32::try_from(axis.size.max(axis.stride).max(axis.dilation)).is_ok();
    require!(window.iter().all(is_small), "the window's steps do not fit in 32 bits");

    // Padding after the last window is never read, so only the start and the count must agree.
    let acts_like = |padding: &dyn Fn(WindowAxis, usize) -> Edge| {
        axes.iter().all(|&(axis, size)| {
            let other = WindowAxis { padding: padding(axis, size), ..axis };
            (axis.padding.low, axis.padding.interior, axis.padding.high.min(0))
                == (other.padding.low, 0, 0)
                && axis.positions(size) == other.positions(size)
        })
    };
    if acts_like(&|_, _| Edge::default()) {
        return Ok(Windowed { input, padding: tfl::Padding::Valid, positions });
    }
    if can_pad && acts_like(&WindowAxis::same_padding) {
        return Ok(Windowed { input, padding: tfl::Padding::Same, positions });
    }
    let edges = [Edge::default(), window[0].padding, window[1].padding, Edge::default()];
    Ok(Windowed { input: cx.pad(input, &edges, fill)?, padding: tfl::Padding::Valid, positions })
}
