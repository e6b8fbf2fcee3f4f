//! Questions about any builtin op, and its copy in another shape.

use reknit_ir::Values;
use reknit_runtimes::{Hazard, Node};

use crate::prelude::*;

/// Whether no operand or result of `op` has a scale for each index along some axis.
pub fn is_per_tensor(cx: &Cx<'_>, op: &Op) -> bool {
    let has_axis = |&value: &Value| cx.ty(value).quantization().is_some_and(|it| it.axis.is_some());
    !op.operands.iter().chain(&op.results).any(has_axis)
}

/// The elementwise `op` on other operands, with a result of another shape.
pub fn rebuild(cx: &Cx<'_>, op: &Op, operands: Values, shape: &[usize]) -> Value {
    let (ty, new) = (cx.ty(op.results[0]).with_shape(shape), op.with_operands(operands));
    cx.build(
        if op.kind == tfl::Quantize::KIND { new.with_attr("qtype", ty.clone()) } else { new },
        ty,
    )
}

/// The op as the table of runtimes sees it.
pub(crate) fn node<'a>(cx: &Cx<'a>, id: reknit_ir::OpId) -> Attempt<Node<'a>> {
    guard!(cx.body()[id].kind.builtin.is_some());
    Node::new(cx.body(), cx.uses(), &cx.body()[id]).ok_or(NoMatch)
}

pub(crate) fn has_hazard(cx: &Cx<'_>, op: &Op, hazard: Hazard) -> bool {
    Node::new(cx.body(), cx.uses(), op).is_some_and(|node| node.has_hazard(hazard))
}
