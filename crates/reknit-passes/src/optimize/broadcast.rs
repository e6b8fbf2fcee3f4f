//! StableHLO spells every broadcast out; most of LiteRT's elementwise ops need none.

use reknit_ir::Traits;

use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![sink_broadcast, merge_broadcasts, sink_broadcast_past_reshape];

/// `op(broadcast(x), y)` → `op(x, y)`, broadcast afterwards if that is still needed. A splat
/// counts as the broadcast of a scalar.
fn sink_broadcast(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    guard!(
        op.kind.is(Traits::BROADCASTS) || op.operands.len() == 1 && op.kind != tfl::Quantize::KIND
    );
    let narrowed = |&operand: &Value| match (cx.def::<tfl::BroadcastTo>(operand), cx.splat(operand))
    {
        (Ok(broadcast), _) => Ok(broadcast.input),
        (_, Ok(_)) if count(&cx.shape(operand)?) > 1 && op.operands.len() > 1 => {
            let zeros = Dims::from_elem(0, cx.rank(operand)?);
            cx.reshape(cx.slice(operand, &zeros, &Dims::from_elem(1, zeros.len()))?, &[])
        }
        _ => Ok(operand),
    };
    let operands = op.operands.iter().map(narrowed).collect::<Attempt<reknit_ir::Values>>()?;
    guard!(operands != op.operands);
    let (shape, max_rank) = (cx.shape(op.result)?, op.kind.kernel.max_rank);
    require!(
        shape.len() <= max_rank,
        "the kernel of `{}` broadcasts only up to rank {max_rank}",
        op.kind
    );
    let ty = cx.ty(op.result).with_shape(&cx.broadcast_shape(&operands)?);
    replace(cx.broadcast_to(cx.build(op.with_operands(operands), ty), &shape)?)
}

/// `broadcast(broadcast(x))` → `broadcast(x)`.
fn merge_broadcasts(cx: &Cx<'_>, outer: Match<tfl::BroadcastTo>) -> Rewrite {
    let inner = cx.def::<tfl::BroadcastTo>(outer.input)?;
    replace(cx.broadcast_to(inner.input, &cx.shape(outer.result)?)?)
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
