//! Windows whose sizes are known only at run time, as which JAX writes a cumulative sum or extreme along
//! a dynamic axis.

use reknit_ir::{Attr, Body, Values};

use super::{control, dynamic_sizes::listed, region};
use crate::{
    prelude::*,
    shared::expr::{Expr, Size},
};

pub(super) const RULES: &[Rule] = rules![expand_dynamic_reduce_window];

/// `custom_call @stablehlo.dynamic_reduce_window` → for each axis, a loop over the bits of its size.
fn expand_dynamic_reduce_window(cx: &Cx<'_>, op: Match<hlo::CustomCall>) -> Rewrite {
    guard!(op.call_target_name == "stablehlo.dynamic_reduce_window");
    let &[input, init, sizes, strides, spreads, dilations, padding] = &op.inputs[..] else {
        return Err(blocked!("it reduces several tensors at once"));
    };
    let Some([Attr::Symbol(reducer)]) = op.called_computations.as_ref().and_then(Attr::as_array) else {
        return Err(NoMatch);
    };
    let reducer = cx.callee(reducer).ok_or_else(|| blocked!("its function has no body"))?;
    let (sizes, strides, spreads) = (listed(cx, sizes)?, listed(cx, strides)?, listed(cx, spreads)?);
    let (dilations, padding) = (listed(cx, dilations)?, listed(cx, padding)?);
    let mut x = Expr::plain(cx, input)?;
    let lengths = [sizes.len(), strides.len(), spreads.len(), dilations.len()];
    require!(lengths == [x.rank(); 4] && padding.len() == 2 * x.rank(), "its window does not match its operand");

    for axis in 0..x.rank() {
        x = x.spread(axis, spreads[axis] - 1, init);
        x = x.pad_axis(axis, [padding[2 * axis], padding[2 * axis + 1]], init);
        let window = Window { axis, size: sizes[axis], stride: strides[axis], dilation: dilations[axis] };
        if (window.size.known(), window.stride.known()) != (Some(1), Some(1)) {
            x = window.slide(x, init, &reducer)?;
        }
    }
    replace(x.retyped(&cx.ty(op.result)).value)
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
    fn slide(&self, x: Expr<'a>, init: Value, reducer: &Body) -> Attempt<Expr<'a>> {
        let (cx, axis, mut shape) = (x.cx(), self.axis, x.shape());
        let length = shape[axis];
        let reach = (self.size - 1) * self.dilation + 1;
        shape[axis] = ((length - reach).floor_div(self.stride) + 1).max(0);
        let (starts, places) = (Expr::iota(cx, shape[axis]) * self.stride, Expr::iota(cx, length));
        let [size, dilation, last] = [self.size, self.dilation, length - 1].map(|it| places.with(it));
        // A run that would reach past the end is part of no window.
        let fold = |a: Expr<'a>, runs: Expr<'a>, indices: Expr<'a>| {
            let b = runs.take(axis, indices.min(last)).retyped(&cx.ty(a.value));
            let wanted = reducer.results(Body::ENTRY);
            let results = region::evaluate_in(cx, reducer, Body::ENTRY, &[a.value, b.value], wanted)?;
            Attempt::Ok(a.with(*results.first().ok_or(NoMatch)?))
        };

        let state = [places.with(1), x, x.with(init).broadcast_to(shape)];
        let input: Values = state.iter().map(|it| it.value).collect();
        let types: Vec<_> = input.iter().map(|&it| cx.ty(it)).collect();
        let condition = cx.build_region(&types, |state| Ok([size.ge(state[0]).value][..].into()))?;
        let step = cx.build_region(&types, |state| {
            let [span, runs, total] = [0, 1, 2].map(|at| x.with(state[at]));
            let covered = size.floor_mod(span);
            let has_bit = size.floor_mod(span * 2).ne(covered);
            let total = has_bit.select(fold(total, runs, starts + covered * dilation)?, total);
            let runs = fold(runs, runs, places + span * dilation)?;
            Ok([span * 2, runs, total].iter().map(|it| it.value).collect())
        })?;
        let repeat = tfl::While { input: input.clone(), is_stateless: false };
        Ok(x.with(control::with_regions(cx, repeat, [condition, step], &input)[2]))
    }
}
