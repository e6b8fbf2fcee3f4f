//! The windows of LiteRT's convolutions and pools.

use reknit_ir::DYNAMIC;
use reknit_tensor::WindowAxis;

use crate::{
    prelude::*,
    shared::{dynamic, layers},
};

/// A `[batch, spatial…, channels]` input, padded by hand as far as the op cannot do it.
pub(super) struct Windowed {
    pub(super) input: Value,
    pub(super) padding: tfl::Padding,
    /// The shape of a result with the same channels.
    pub(super) shape: Dims,
}

/// `fill` is what the window must see past the edges, or none for zeros. `can_pad` says whether
/// the op's own `SAME` padding has the same effect.
pub(super) fn apply(
    cx: &Cx<'_>,
    input: Value,
    window: &[WindowAxis],
    fill: Option<Value>,
    can_pad: bool,
) -> Attempt<Windowed> {
    let mut shape = cx.sizes(input)?;
    let axes: Vec<_> = window.iter().copied().zip(shape[1..].iter().copied()).collect();
    for (new, &(axis, size)) in shape[1..].iter_mut().zip(&axes).filter(|it| *it.0 != DYNAMIC) {
        *new = axis.positions(size).unwrap_or(0);
        require!(*new > 0, "the window is larger than the input");
    }
    let is_small = |axis: &WindowAxis| {
        [axis.size, axis.stride, axis.dilation]
            .iter()
            .all(|it| (1..=i32::MAX as usize).contains(it))
    };
    require!(window.iter().all(is_small), "the window's steps do not fit in 32 bits");

    // Padding after the last window is never read, so only the start and the count must agree.
    let acts_like = |padding: &dyn Fn(WindowAxis, usize) -> Edge| {
        axes.iter().all(|&(axis, size)| {
            if size == DYNAMIC {
                return (1..=axis.stride.min(64) + 1)
                    .all(|size| axis.padding == padding(axis, size));
            }
            let other = WindowAxis { padding: padding(axis, size), ..axis };
            (axis.padding.low, axis.padding.interior, axis.padding.high.min(0))
                == (other.padding.low, 0, 0)
                && axis.positions(size) == other.positions(size)
        })
    };
    if acts_like(&|_, _| Edge::default()) {
        return Ok(Windowed { input, padding: tfl::Padding::Valid, shape });
    }
    if can_pad && acts_like(&WindowAxis::same_padding) {
        return Ok(Windowed { input, padding: tfl::Padding::Same, shape });
    }
    let input = dynamic::pad(
        cx,
        input,
        &layers::image_edges(window.iter().map(|axis| axis.padding)),
        fill,
    )?;
    Ok(Windowed { input, padding: tfl::Padding::Valid, shape })
}
