//! Reductions and rankings that do more than their result needs.

use reknit_ir::OpId;

use super::views::Ranking;
use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![remove_idle_reduction, remove_idle_cumsum, rank_before_softmax, shorten_top_k];

/// A reduction along axes of size one, which it keeps → its operand.
fn remove_idle_reduction(cx: &Cx<'_>, op: Match<Reduction>) -> Rewrite {
    let ty = cx.ty(op.result);
    guard!(cx.ty(op.input()) == ty && ty.static_shape().is_some());
    replace(op.input())
}

/// A `cumsum` along an axis of size one → its operand.
fn remove_idle_cumsum(cx: &Cx<'_>, op: Match<tfl::Cumsum>) -> Rewrite {
    let axis = cx.axis(op.axis, op.input)?;
    guard!(!op.exclusive && cx.ty(op.input).shape().is_some_and(|shape| shape[axis] == 1));
    replace(op.input)
}

/// `arg_max(softmax(x))` → `arg_max(x)`, and the same for `arg_min` and `log_softmax`.
fn rank_before_softmax(cx: &Cx<'_>, op: Match<Ranking>) -> Rewrite {
    let (scores, axis) = (op.operands[0], op.operands[1]);
    let (x, beta) = match cx.def::<tfl::Softmax>(scores) {
        Ok(softmax) => (softmax.input, softmax.beta),
        Err(_) => (cx.def::<tfl::LogSoftmax>(scores)?.input, 1.0),
    };
    guard!(cx.is_float(scores));
    require!(beta > 0.0, "with a `beta` of {beta}, the softmax does not keep the order");
    require!(cx.axis(axis, x)? + 1 == cx.rank(x)?, "the softmax runs along another axis");
    replace(cx.build(op.with_operand(0, x), cx.ty(op.result)))
}

/// `top_k(x, k)[…, :n]` → `top_k(x, n)`, if nothing needs the rest.
fn shorten_top_k(cx: &Cx<'_>, slice: Match<tfl::Slice>) -> Rewrite {
    let top = cx.def::<tfl::TopKV2>(slice.input)?;
    let (results, shape) = (&cx.body()[top.id].results, cx.shape(slice.result)?);
    let (&n, rows) = shape.split_last().ok_or(NoMatch)?;
    guard!(cx.shape(slice.input)?.starts_with(rows));
    let takes_start = |&user: &OpId| {
        cx.body()[user].view::<tfl::Slice>().is_some_and(|it| cx.is_splat_of(it.begin, 0.0))
            && cx.ty(cx.body()[user].results[0]).shape() == Some(&shape)
    };
    require!(
        results.iter().flat_map(|&it| cx.users(it)).all(takes_start),
        "not all of its users take just the first {n}"
    );
    // The slice of the other result may have made the shorter op already.
    let mut earlier =
        std::iter::successors(cx.body().previous(slice.id), |&it| cx.body().previous(it))
            .take_while(|&it| it != top.id);
    let is_shorter = |&id: &OpId| {
        let other = cx.body()[id].view::<tfl::TopKV2>();
        other.is_some_and(|it| it.input == top.input && cx.is_splat_of(it.k, n as f64))
    };
    let shorter = match earlier.find(is_shorter) {
        Some(id) => cx.body()[id].results.clone(),
        None => cx.build_all(
            tfl::TopKV2 { k: cx.pseudo_const(cx.i32s(&[], [n as i64]))?, ..top.view },
            results.iter().map(|&it| cx.ty(it).with_shape(&shape)),
        ),
    };
    replace(shorter[usize::from(slice.input != top.result)])
}
