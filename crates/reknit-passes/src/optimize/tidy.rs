//! Rules that would hide patterns from other passes, and so run last.

use reknit_rewrite::Eagerness;

use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![fold_constant_broadcast, fold_reshape_into_reduction, drop_leading_reshape];

/// A `broadcast_to` of a constant that no op could absorb → a constant.
fn fold_constant_broadcast(cx: &Cx<'_>, op: Match<tfl::BroadcastTo>) -> Rewrite {
    replace(cx.fold(&cx.body()[op.id], &cx.ty(op.result), Eagerness::Insistent)?)
}

/// `reshape(reduce(x))` → `reduce(x)`, keeping or dropping its axes.
fn fold_reshape_into_reduction(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let op = cx.def::<Reduction>(reshape.input)?;
    let other =
        shape::reduced(&cx.shape(op.input())?, &cx.axes(op.axes(), op.input())?, !op.keeps_dims());
    guard!(other == cx.shape(reshape.result)?);
    require!(cx.has_one_user(op.result), "the reduction is also used elsewhere");
    replace(cx.build(op.with_attr("keep_dims", !op.keeps_dims()), cx.ty(reshape.result)))
}

/// `op(reshape(x), y)` → `op(x, y)`, if the reshape only adds axes that broadcasting adds too.
fn drop_leading_reshape(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let shape = cx.shape(op.result)?;
    guard!(shape.len() <= op.kind.kernel.max_rank);
    let without = |at: usize| {
        let reshape = cx.def::<tfl::Reshape>(op.operands[at])?;
        let wide = cx.shape(reshape.result)?;
        guard!(shape::with_rank(&cx.shape(reshape.input)?, wide.len()) == wide);
        let new = op.with_operand(at, reshape.input);
        guard!(cx.broadcast_shape(&new.operands)? == shape);
        Ok(new)
    };
    let new = (0..op.operands.len()).find_map(|at| without(at).ok()).ok_or(NoMatch)?;
    replace(cx.build(new, cx.ty(op.result)))
}
