//! Windows and reductions with any function along a dynamic axis, as loops. JAX writes a cumulative sum
//! or extreme along such an axis as a window of a dynamic size.

use reknit_ir::{BlockId, Body, DYNAMIC};

use super::{dynamic_sizes::listed, known, pooling::sliding_axes, region};
use crate::{
    prelude::*,
    shared::{
        dynamic,
        expr::{Expr, Size, loops},
    },
};

pub(super) const RULES: &[Rule] =
    rules![expand_dynamic_reduce_window, reduce_window_in_loop, reduce_in_loop];

/// `custom_call @stablehlo.dynamic_reduce_window` → for each axis, a loop over the bits of its size.
fn expand_dynamic_reduce_window(cx: &Cx<'_>, op: Match<hlo::CustomCall>) -> Rewrite {
    guard!(op.call_target_name == "stablehlo.dynamic_reduce_window");
    let &[input, init, sizes, strides, spreads, dilations, padding] = &op.inputs[..] else {
        return Err(blocked!("it reduces several tensors at once"));
    };
    let reducer = region::called(cx, &op)?;
    let (sizes, strides, spreads) =
        (listed(cx, sizes)?, listed(cx, strides)?, listed(cx, spreads)?);
    let (dilations, padding) = (listed(cx, dilations)?, listed(cx, padding)?);
    let mut x = Expr::plain(cx, input)?;
    let lengths = [sizes.len(), strides.len(), spreads.len(), dilations.len()];
    require!(
        lengths == [x.rank(); 4] && padding.len() == 2 * x.rank(),
        "its window does not match its operand"
    );

    for axis in 0..x.rank() {
        x = x.spread(axis, spreads[axis] - 1, init);
        x = x.pad_axis(axis, [padding[2 * axis], padding[2 * axis + 1]], init);
        let window =
            Window { axis, size: sizes[axis], stride: strides[axis], dilation: dilations[axis] };
        if (window.size.known(), window.stride.known()) != (Some(1), Some(1)) {
            x = window.slide(x, init, &reducer, Body::ENTRY)?;
        }
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}

/// Any other `reduce_window` that slides along a dynamic axis → a loop for each axis.
fn reduce_window_in_loop(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let (&[input, init], window) = (&op.operands[..], op.window()?) else { return Err(NoMatch) };
    let sliding = sliding_axes(&window);
    guard!(pick(&cx.sizes(input)?, &sliding).contains(&DYNAMIC));
    // Each loop starts from the initial value.
    guard!(sliding.len() == 1 || known::is_neutral(cx, region::function(cx, op.id)?, init));
    let edges: Vec<Edge> = window.iter().map(|axis| axis.padding).collect();
    let mut x = Expr::plain(cx, dynamic::pad(cx, input, &edges, Some(init))?)?;
    for axis in sliding {
        let [size, stride, dilation] =
            [window[axis].size, window[axis].stride, window[axis].dilation].map(Size::from);
        x = Window { axis, size, stride, dilation }.slide(
            x,
            init,
            cx.body(),
            cx.body()[op.id].regions[0],
        )?;
    }
    replace(x.retyped(&cx.ty(op.result)).value)
}

/// Any other `reduce` of a dynamic length → a loop, for one window that covers all of it.
fn reduce_in_loop(cx: &Cx<'_>, op: Match<hlo::Reduce>) -> Rewrite {
    let &[input, init] = &op.operands[..] else { return Err(NoMatch) };
    guard!(pick(&cx.sizes(input)?, &op.dimensions).contains(&DYNAMIC));
    let x = Expr::plain(cx, input)?;
    let kept = shape::other_axes(x.rank(), &op.dimensions);
    let order = concat(&[&shape::other_axes(x.rank(), &kept), &kept]);
    let rows = x.permute(&order).flatten(0..op.dimensions.len());
    // The padding leaves an element to read, even if there are no rows.
    let padded = rows.pad_axis(0, [0, 1].map(Size::from), init);
    let window =
        Window { axis: 0, size: rows.size(0), stride: rows.size(0) + 2, dilation: 1.into() };
    let total = window.slide(padded, init, cx.body(), cx.body()[op.id].regions[0])?;
    replace(total.at(0, 0).retyped(&cx.ty(op.result)).value)
}

struct Window<'a> {
    axis: usize,
    size: Size<'a>,
    stride: Size<'a>,
    dilation: Size<'a>,
}

impl<'a> Window<'a> {
    /// Folds each window of `x`, which is padded. As in `reduce_window_by_doubling`, `runs` holds the
    /// folds of `span` taps from each element on, and a window is one such run for each bit of its size.
    fn slide(&self, x: Expr<'a>, init: Value, body: &Body, reducer: BlockId) -> Attempt<Expr<'a>> {
        let (cx, axis, mut shape) = (x.cx(), self.axis, x.shape());
        let length = shape[axis];
        let reach = (self.size - 1) * self.dilation + 1;
        shape[axis] = ((length - reach).floor_div(self.stride) + 1).max(0);
        let (starts, places) = (Expr::iota(cx, shape[axis]) * self.stride, Expr::iota(cx, length));
        let [size, dilation, last] =
            [self.size, self.dilation, length - 1].map(|it| places.with(it));
        // A run that would reach past the end is part of no window.
        let fold = |a: Expr<'a>, runs: Expr<'a>, indices: Expr<'a>| {
            let b = runs.take(axis, indices.min(last)).retyped(&cx.ty(a.value));
            let wanted = body.results(reducer);
            let results = region::evaluate_in(cx, body, reducer, &[a.value, b.value], wanted)?;
            Attempt::Ok(a.with(*results.first().ok_or(NoMatch)?))
        };

        let state = [places.with(1), x, x.with(init).broadcast_to(shape)];
        let step = |state: &[Expr<'a>]| {
            let [span, runs, total] = [state[0], state[1], state[2]];
            let covered = size.floor_mod(span);
            let has_bit = size.floor_mod(span * 2).ne(covered);
            let total = has_bit.select(fold(total, runs, starts + covered * dilation)?, total);
            let runs = fold(runs, runs, places + span * dilation)?;
            Ok(vec![span * 2, runs, total])
        };
        Ok(loops::build_loop(&state, |state| size.ge(state[0]), step)?[2])
    }
}
