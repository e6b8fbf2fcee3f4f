//! Ops that are cheaper in another order.

use reknit_ir::DYNAMIC;
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Pass};

pub(crate) static REORDER_OPS: Pass = Pass {
    name: "tfl-optimize-op-order",
    summary: "Dequantizes after the ops that pick a part of a tensor, not before.",
    action: Action::Rules(&[rules![defer_dequantize]]),
    ..Pass::PLAIN
};

/// `op(dequantize(q))` → `dequantize(op(q))`, for an `op` that picks fewer elements than it gets.
fn defer_dequantize(cx: &Cx<'_>, op: Match<Movement>) -> Rewrite {
    let stored = cx.def::<tfl::Dequantize>(op.operands[0])?.input;
    let (from, to) = (cx.ty(stored), cx.ty(op.result));
    let known_count = |shape: &[usize]| {
        count(&shape.iter().copied().filter(|&size| size != DYNAMIC).collect::<Dims>())
    };
    guard!(op.results.len() == 1);
    guard!(known_count(to.shape().ok_or(NoMatch)?) < known_count(from.shape().ok_or(NoMatch)?));
    require!(cx.has_one_user(op.operands[0]), "the floats are also used elsewhere");
    require!(
        from.quantization().is_none_or(|it| it.axis.is_none()),
        "the tensor has a scale for each index along an axis"
    );
    require!(op.kind.kernel.version(&from).is_some(), "`{}` cannot take a `{from}`", op.kind);
    let picked = to.with_element(from.element().ok_or(NoMatch)?.clone());
    replace(cx.build(tfl::Dequantize { input: cx.build(op.with_operand(0, stored), picked) }, to))
}
