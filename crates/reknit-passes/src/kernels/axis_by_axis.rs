//! Slices, pads and broadcasts of more dimensions than their kernels take, whose bounds or sizes may be known only
//! at run time. Each axis that they change is done by itself, on a tensor of three axes: all those
//! before it, that one, and all those after it.

use reknit_ir::{DYNAMIC, IntoOp};

use crate::{
    prelude::*,
    shared::{
        expr::{Expr, Size},
        ops::is_per_tensor,
        slices,
    },
};

pub(super) const RULES: &[Rule] =
    rules![slice_axis_by_axis, stride_axis_by_axis, pad_axis_by_axis, broadcast_axis_by_axis];

/// The first operand of `op`, if that or the result has too many axes for the kernel.
fn too_high<'a>(cx: &'a Cx<'a>, op: &Op) -> Attempt<Expr<'a>> {
    let rank = cx.rank(op.operands[0])?.max(cx.rank(op.results[0])?);
    guard!(rank > op.kind.kernel.max_rank && !cx.has_proven_kernel(op) && is_per_tensor(cx, op));
    Ok(Expr::new(cx, op.operands[0]))
}

/// Applies the op that `on_three` makes, which gives its middle axis the declared `size`.
fn along<'a, O: IntoOp>(
    x: Expr<'a>,
    axis: usize,
    size: usize,
    on_three: impl FnOnce(Value) -> O,
) -> Expr<'a> {
    let mut shape = x.shape();
    let [before, after] = [&shape[..axis], &shape[axis + 1..]].map(Size::product);
    let flat = x.reshape([before, shape[axis], after]);
    let done = flat.built_in(on_three(flat.value), &[before.declared(), size, after.declared()]);
    shape[axis] = done.size(1);
    done.reshape(shape)
}

/// The list of `middle` between two of `others`.
fn between<'a>(cx: &'a Cx<'a>, others: i64, middle: Size<'a>) -> Value {
    Size::list(cx, &[others.into(), middle, others.into()]).value
}

/// A `slice` of too high a rank → a `slice` of three axes for each axis that it cuts.
fn slice_axis_by_axis(cx: &Cx<'_>, op: Match<tfl::Slice>) -> Rewrite {
    let mut x = too_high(cx, &cx.body()[op.id])?;
    for (axis, size) in cx.sizes(op.result)?.into_iter().enumerate() {
        let (start, length) = (x.with(op.begin).entry(axis), x.with(op.size).entry(axis));
        let is_whole = size != DYNAMIC && size == x.sizes()[axis]
            || (start.known(), length.known()) == (Some(0), Some(-1));
        if !is_whole {
            let length = if size == DYNAMIC { length } else { size.into() };
            let (begin, lengths) = (between(cx, 0, start), between(cx, -1, length));
            x = along(x, axis, size, |input| tfl::Slice { input, begin, size: lengths });
        }
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}

/// A `strided_slice` of too high a rank → one of three axes for each axis that it cuts.
fn stride_axis_by_axis(cx: &Cx<'_>, op: Match<tfl::StridedSlice>) -> Rewrite {
    /// The bits of a mask for the first and the last of three axes.
    const OUTER: i32 = 0b101;
    let mut x = too_high(cx, &cx.body()[op.id])?;
    let (sizes, &[entries]) = (cx.sizes(op.result)?, &cx.shape(op.begin)?[..]) else {
        return Err(NoMatch);
    };
    guard!(entries < 32 && !op.offset);
    let has = |mask: i32, at: usize| mask >> at & 1 == 1;
    // The axes before this one are those of the result, and the others still those of the input.
    let mut axis = 0;
    for at in 0..entries {
        if has(op.ellipsis_mask, at) {
            let later = (at + 1..entries).filter(|&at| !has(op.new_axis_mask, at)).count();
            axis = x.rank().checked_sub(later).ok_or(NoMatch)?;
            continue;
        } else if has(op.new_axis_mask, at) {
            (x, axis) = (x.unsqueeze(axis), axis + 1);
            continue;
        }
        guard!(axis < x.rank());
        let [start, end, step] = [op.begin, op.end, op.strides].map(|list| x.with(list).entry(at));
        if has(op.shrink_axis_mask, at) {
            let start = if has(op.begin_mask, at) { 0.into() } else { start.wrapped(x.size(axis)) };
            let (begin, size) = (between(cx, 0, start), between(cx, -1, 1.into()));
            x = along(x, axis, 1, |input| tfl::Slice { input, begin, size }).squeeze(&[axis]);
            continue;
        }
        let size = *sizes.get(axis).ok_or(NoMatch)?;
        let takes_all = size != DYNAMIC && size == x.sizes()[axis]
            || has(op.begin_mask, at) && has(op.end_mask, at);
        if !takes_all || step.known() != Some(1) {
            let lists = [between(cx, 0, start), between(cx, 0, end), between(cx, 1, step)];
            x = along(x, axis, size, |input| tfl::StridedSlice {
                begin_mask: OUTER | i32::from(has(op.begin_mask, at)) << 1,
                end_mask: OUTER | i32::from(has(op.end_mask, at)) << 1,
                ..slices::strided_slice(input, lists)
            });
        }
        axis += 1;
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}

/// A `pad` of too high a rank → a `pad` of three axes for each axis that it lengthens.
fn pad_axis_by_axis(cx: &Cx<'_>, op: Match<Padding>) -> Rewrite {
    let old = &cx.body()[op.id];
    let mut x = too_high(cx, old)?;
    for (axis, size) in cx.sizes(op.result)?.into_iter().enumerate() {
        let [low, high] = [0, 1].map(|side| x.with(old.operands[1]).entry(2 * axis + side));
        if (low.known(), high.known()) != (Some(0), Some(0)) {
            let none = Size::Static(0);
            let edges = Size::list(cx, &[none, none, low, high, none, none]).reshape([3, 2]);
            x = along(x, axis, size, |input| {
                old.with_operand(0, input).with_operand(1, edges.value)
            });
        }
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}

/// A `broadcast_to` of too high a rank → one of three axes for each axis that it may repeat.
fn broadcast_axis_by_axis(cx: &Cx<'_>, op: Match<tfl::BroadcastTo>) -> Rewrite {
    let sizes = cx.sizes(op.result)?;
    let mut x = too_high(cx, &cx.body()[op.id])?.with_rank(sizes.len());
    for (axis, size) in sizes.into_iter().enumerate() {
        if size == DYNAMIC || size != x.sizes()[axis] {
            let length = if size == DYNAMIC { x.with(op.shape).entry(axis) } else { size.into() };
            x = along(x, axis, size, |input| {
                let flat = x.with(input);
                let shape = Size::list(cx, &[flat.size(0), length, flat.size(2)]).value;
                tfl::BroadcastTo { input, shape }
            });
        }
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}
