//! Ops that XNNPACK's own optimizer would replace by one with another result.

use reknit_runtimes::{Node, xnnpack};

use crate::{
    prelude::*,
    shared::{dynamic, expr::Expr},
};

pub(crate) const RULES: &[Rule] = rules![select_extreme, raise_beside_constant];

/// `minimum(x · 0, y)` → a comparison and a selection, and likewise whatever else XNNPACK would take
/// for a clamp.
fn select_extreme(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let node = Node::new(cx.body(), cx.uses(), &cx.body()[op.id]).ok_or(NoMatch)?;
    guard!(xnnpack::mistakes_operand_for_constant(&node));
    let [a, b] = [op.lhs, op.rhs].map(|it| Expr::new(cx, cx.real_values(it, DType::F32)));
    let is_first = if op.function == BinaryFn::Max { a.gt(b) } else { a.lt(b) };
    let (input, qtype) = (is_first.select(a, b).value, cx.ty(op.result));
    if qtype.quantization().is_none() {
        return replace(input);
    }
    replace(cx.quantize(input, qtype))
}

/// A quantized op on a constant of more axes than its other operand → one on operands of one rank.
fn raise_beside_constant(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let binary = &cx.body()[op.id];
    let node = Node::new(cx.body(), cx.uses(), binary).ok_or(NoMatch)?;
    guard!(xnnpack::drops_axes_of_constant(&node));
    let rank = cx.rank(op.result)?;
    let raised = |value| dynamic::reshape(cx, value, &shape::with_rank(&cx.sizes(value)?, rank));
    replace(cx.build(binary.with_operands([raised(op.lhs)?, raised(op.rhs)?]), cx.ty(op.result)))
}
