//! Ops that are other StableHLO ops in a special case.

use reknit_ir::{Attr, chlo};
use reknit_tensor::Tensor;

use super::region;
use crate::{prelude::*, shared::dynamic};

pub(super) const RULES: &[Rule] = rules![
    desugar_dot,
    desugar_broadcast,
    desugar_broadcasting_op,
    desugar_constant_like,
    desugar_tuple_element,
];
pub(super) const MAPS: &[Rule] = rules![desugar_map];

/// `dot` → `dot_general`.
fn desugar_dot(cx: &Cx<'_>, op: Match<hlo::Dot>) -> Rewrite {
    let dot_dimension_numbers = hlo::Dot::dimensions(cx.sizes(op.lhs)?.len());
    let general =
        hlo::DotGeneral { lhs: op.lhs, rhs: op.rhs, dot_dimension_numbers, precision_config: None };
    replace(cx.build(general, cx.ty(op.result)))
}

/// `broadcast` → `broadcast_to`.
fn desugar_broadcast(cx: &Cx<'_>, op: Match<hlo::Broadcast>) -> Rewrite {
    replace(cx.broadcast_to(op.operand, &cx.shape(op.result)?)?)
}

reknit_ir::families! {
    /// One of CHLO's `broadcast_…` ops.
    BroadcastingSugar = |kind| chlo::without_broadcast(kind).is_some();
}

/// `chlo.broadcast_add` and the like → the plain op, on broadcast operands.
fn desugar_broadcasting_op(cx: &Cx<'_>, op: Match<BroadcastingSugar>) -> Rewrite {
    let (shape, kind) = (cx.shape(op.result)?, chlo::without_broadcast(op.kind).ok_or(NoMatch)?);
    let given = op.attrs.get("broadcast_dimensions").and_then(Attr::to_ints).unwrap_or_default();
    let first = shape.len() as i64 - given.len() as i64;
    require!(
        given.iter().copied().eq(first..shape.len() as i64),
        "it does not broadcast as NumPy does"
    );
    let fits = |&it: &Value| cx.shape(it).is_ok_and(|it| shape::broadcasts_to(&it, &shape));
    require!(op.operands.iter().all(fits), "its operands do not broadcast to a static shape");
    let operands = region::each(&op.operands, |it| cx.broadcast_to(it, &shape))?;
    let attrs = op.attrs.iter().filter(|(name, _)| kind.has_attr(name)).cloned().collect();
    replace(cx.build(Op::new(kind, operands, attrs), cx.ty(op.result)))
}

/// `constant_like` → a broadcast of a scalar.
fn desugar_constant_like(cx: &Cx<'_>, op: Match<chlo::ConstantLike>) -> Rewrite {
    let dtype = cx.dtype(op.result)?;
    let scalar = match op.value {
        Attr::Float(value, _) => Tensor::splat(dtype, &[], value.0),
        ref other => Tensor::from_ints(dtype, &[], vec![other.to_int().ok_or(NoMatch)?.into()]),
    };
    replace(dynamic::broadcast_like(cx, cx.build_constant(scalar), op.operand))
}

/// `get_tuple_element(tuple(x…))` → one `x`.
fn desugar_tuple_element(cx: &Cx<'_>, op: Match<hlo::GetTupleElement>) -> Rewrite {
    replace(*cx.def::<hlo::Tuple>(op.operand)?.values.get(op.index as usize).ok_or(NoMatch)?)
}

/// `map` → the ops of its region, on whole tensors.
fn desugar_map(cx: &Cx<'_>, op: Match<hlo::Map>) -> Rewrite {
    replace(*region::apply(cx, cx.body()[op.id].regions[0], &op.inputs)?.first().ok_or(NoMatch)?)
}
