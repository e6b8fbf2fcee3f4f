//! StableHLO spells every broadcast out; most of LiteRT's elementwise ops need none.

use reknit_ir::{IntoOp, Traits, Values};
use reknit_rewrite::PassOption;

use crate::{prelude::*, shared::ops::is_per_tensor};

pub(super) const RULES: &[Rule] = rules![
    sink_broadcast,
    sink_broadcast_past_select,
    drop_dynamic_broadcast,
    merge_broadcasts,
    sink_broadcast_past_reshape,
    sink_broadcast_past_reduction,
    fold_broadcast_into_matmul,
];

pub(super) static TRUST_DYNAMIC: PassOption = PassOption::flag(
    "unsafe-fuse-dynamic-shaped-broadcast",
    "Assumes that an op's other operands already have the dynamic shape of a broadcast.",
);

/// What `value` repeats, if it is a `broadcast_to` or a `fill`.
fn repeated(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let filler = |_| cx.def::<tfl::Fill>(value).map(|fill| fill.input);
    cx.def::<tfl::BroadcastTo>(value).map(|broadcast| broadcast.input).or_else(filler)
}

/// `op(broadcast(x), y)` → `op(x, y)`, broadcast afterwards if that is still needed. A splat
/// counts as the broadcast of a scalar.
fn sink_broadcast(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    guard!(
        op.kind.is(Traits::BROADCASTS) || op.operands.len() == 1 && op.kind != tfl::Quantize::KIND
    );
    sunk(cx, &op, op.result)
}

/// `select(c, broadcast(x), y)` → `select_v2(c, x, y)`, which broadcasts by itself.
fn sink_broadcast_past_select(cx: &Cx<'_>, op: Match<tfl::Select>) -> Rewrite {
    let tfl::Select { condition, x, y } = op.view;
    // A vector of conditions picks whole rows.
    guard!(cx.shape(condition)? == cx.shape(op.result)?);
    sunk(cx, &tfl::SelectV2 { condition, x, y }.into_op(), op.result)
}

fn sunk(cx: &Cx<'_>, op: &Op, result: Value) -> Rewrite {
    let narrowed = |&operand: &Value| match (repeated(cx, operand), cx.splat(operand)) {
        (Ok(input), _) => Ok(input),
        (_, Ok(_)) if count(&cx.shape(operand)?) > 1 && op.operands.len() > 1 => {
            let zeros = Dims::from_elem(0, cx.rank(operand)?);
            let first = cx.slice(operand, &zeros, &Dims::from_elem(1, zeros.len()))?;
            let scalar = cx.reshape(first, &[])?;
            if op.kind == tfl::SelectV2::KIND { Ok(scalar) } else { cx.pseudo_const(scalar) }
        }
        _ => Ok(operand),
    };
    let operands = op.operands.iter().map(narrowed).collect::<Attempt<Values>>()?;
    guard!(operands != op.operands);
    let shape = cx.shape(result)?;
    require_rank(op, shape.len())?;
    let ty = cx.ty(result).with_shape(&cx.broadcast_shape(&operands)?);
    let input = cx.build(op.with_operands(operands), ty);
    let mut broadcasts = op.operands.iter().filter_map(|&it| cx.def::<tfl::BroadcastTo>(it).ok());
    match broadcasts.find(|it| cx.ty(it.result).shape() == Some(&shape)) {
        Some(whole) if count(&cx.shape(input)?) < count(&shape) && cx.dtype(input).is_ok() => {
            replace(cx.build(tfl::BroadcastTo { input, ..whole.view }, cx.ty(result)))
        }
        _ => replace(cx.broadcast_to(input, &shape)?),
    }
}

fn require_rank(op: &Op, rank: usize) -> Attempt<()> {
    let max_rank = op.kind.kernel.max_rank;
    require!(rank <= max_rank, "the kernel of `{}` broadcasts only up to rank {max_rank}", op.kind);
    Ok(())
}

/// `op(x, broadcast(y, shape(x)))` → `op(x, y)`, where the shape is known only at run time.
fn drop_dynamic_broadcast(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let rank = cx.rank(op.result)?;
    guard!(cx.ty(op.result).static_shape().is_none());
    let without = |at: usize| {
        let broadcast = cx.def::<tfl::BroadcastTo>(op.operands[at])?;
        require_rank(&op, rank)?;
        let new = op.with_operand(at, broadcast.input);
        let is_measured =
            cx.def::<tfl::Shape>(broadcast.shape).is_ok_and(|it| new.operands.contains(&it.input));
        let may_be_whole = |&it: &Value| cx.ty(it).shape() == cx.ty(op.result).shape();
        require!(
            is_measured
                || cx.options().flag(&TRUST_DYNAMIC) && new.operands.iter().any(may_be_whole),
            "no other operand is known to have the shape of the broadcast"
        );
        Ok(new)
    };
    let attempts = (0..op.operands.len()).map(without);
    let best = attempts.filter(|it| !matches!(it, Err(NoMatch))).min_by_key(Result::is_err);
    replace(cx.build(best.ok_or(NoMatch)??, cx.ty(op.result)))
}

/// `broadcast(broadcast(x))` → `broadcast(x)`.
fn merge_broadcasts(cx: &Cx<'_>, outer: Match<tfl::BroadcastTo>) -> Rewrite {
    replace(cx.broadcast_to(repeated(cx, outer.input)?, &cx.shape(outer.result)?)?)
}

/// `reshape(broadcast(x))` → `broadcast(reshape(x))`.
fn sink_broadcast_past_reshape(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let broadcast = cx.def::<tfl::BroadcastTo>(reshape.input)?;
    let shape = cx.shape(reshape.result)?;
    let narrow =
        shape::reshape_operand(&cx.shape(broadcast.input)?, &cx.shape(reshape.input)?, &shape);
    let narrow =
        narrow.ok_or_else(|| blocked!("the reshape joins a repeated axis with one that is not"))?;
    replace(cx.broadcast_to(cx.reshape(broadcast.input, &narrow)?, &shape)?)
}

/// `reduce(broadcast(x))` → `broadcast(reduce(x))`, if it reduces no repeated axis.
fn sink_broadcast_past_reduction(cx: &Cx<'_>, op: Match<Reduction>) -> Rewrite {
    let input = cx.def::<tfl::BroadcastTo>(op.input())?.input;
    guard!(is_per_tensor(cx, &op));
    let (wide, axes) = (cx.shape(op.input())?, cx.axes(op.axes(), op.input())?);
    let narrow = shape::with_rank(&cx.shape(input)?, wide.len());
    require!(pick(&narrow, &axes) == pick(&wide, &axes), "it reduces a repeated axis");
    require!(cx.has_one_user(op.input()), "the broadcast is also used elsewhere");
    let ty = cx.ty(op.result).with_shape(&shape::reduced(&narrow, &axes, op.keeps_dims()));
    let reduced = cx.build(op.with_operand(0, cx.reshape(input, &narrow)?), ty);
    replace(cx.broadcast_to(reduced, &cx.shape(op.result)?)?)
}

/// `batch_matmul(x, broadcast(y))` → `batch_matmul(x, y)`, if only the batch is repeated, and the
/// same for `x`.
fn fold_broadcast_into_matmul(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let split = |value: Value| -> Attempt<(Dims, Dims)> {
        let shape = cx.shape(value)?;
        let (batch, matrix) = shape.split_at(shape.len().saturating_sub(2));
        Ok((batch.into(), matrix.into()))
    };
    let narrowed = |operand: Value, other: Value| {
        let input = cx.def::<tfl::BroadcastTo>(operand)?.input;
        let (batch, matrix) = split(input)?;
        require!(matrix == split(operand)?.1, "the broadcast repeats rows or columns");
        require!(
            shape::broadcast(&batch, &split(other)?.0) == Some(split(op.result)?.0),
            "the other operand does not have the whole batch"
        );
        Ok(input)
    };
    let matmul = match (narrowed(op.x, op.y), narrowed(op.y, op.x)) {
        (_, Ok(y)) => tfl::BatchMatmul { y, ..op.view },
        (Ok(x), _) => tfl::BatchMatmul { x, ..op.view },
        (Err(NoMatch), Err(miss)) | (Err(miss), _) => return Err(miss),
    };
    replace(cx.build(matmul, cx.ty(op.result)))
}
