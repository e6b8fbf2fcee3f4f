//! Repeating a tensor, and slicing it as Python does.

use crate::prelude::*;

/// `x`, repeated so many times along each axis.
pub fn tile<'a>(x: Expr<'a>, repeats: &[Size<'a>]) -> Expr<'a> {
    let repeated = || x.shape().into_iter().zip(repeats);
    let shape: Vec<_> = repeated().map(|(size, &times)| size * times).collect();
    if repeats.iter().all(|times| times.known() == Some(1)) {
        return x;
    } else if repeated().all(|(size, times)| size.known() == Some(1) || times.known() == Some(1)) {
        return x.broadcast_to(shape);
    }
    let tile = tfl::Tile { input: x.value, multiples: Size::list(x.cx(), repeats).value };
    x.built_in(tile, &Size::all_declared(&shape))
}

/// The start and the length of `[start:end:step]` along an axis of this size, unless that is the whole axis.
pub fn slice_bounds<'a>(
    start: Size<'a>,
    end: Option<Size<'a>>,
    step: usize,
    size: Size<'a>,
) -> Option<[Size<'a>; 2]> {
    let end = end.filter(|end| end.known().is_none_or(|end| end < i32::MAX.into()));
    if start.known() == Some(0) && end.is_none() && step == 1 {
        return None;
    }
    let bound = |index: Size<'a>| match index {
        Size::Static(0) => index,
        _ => index.wrapped(size).max(0).min(size),
    };
    let (start, end) = (bound(start), end.map_or(size, bound));
    Some([start, (end - start).max(0).ceil_div(step)])
}
