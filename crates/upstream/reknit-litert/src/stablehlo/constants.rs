//! Constants, and broadcasts of them.

use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_rewrite::Eagerness;
use reknit_tensor::Tensor;

pub(super) const FOLD: &[Rule] = rules![fold_broadcast_operands];
pub(super) const UNFOLD: &[Rule] = rules![unfold_hlo_splat];
pub(super) const ORDER: &[Rule] = rules![put_constant_last];

/// `broadcast_in_dim(c) ∘ d` → a constant.
fn fold_broadcast_operands(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let folded = |value: Value| match cx.def::<hlo::BroadcastInDim>(value) {
        Ok(broadcast) => cx.fold(&cx.body()[broadcast.id], &cx.ty(value), Eagerness::Insistent),
        Err(_) => Ok(value),
    };
    let operands = [folded(op.lhs)?, folded(op.rhs)?];
    guard!(operands != [op.lhs, op.rhs]);
    let on_constants = cx.body()[op.id].with_operands(operands);
    replace(cx.fold(&on_constants, &cx.ty(op.result), Eagerness::Usual)?)
}

/// A constant that repeats one number → `broadcast_in_dim` of that number.
fn unfold_hlo_splat(cx: &Cx<'_>, op: Match<hlo::Constant>) -> Rewrite {
    cx.splat(op.result)?;
    let splat = cx.tensor(op.result)?;
    guard!(splat.count() > 1);
    let scalar = Tensor::from_bytes(splat.dtype(), &[], splat.stored_bytes().clone())?;
    replace(build::broadcast(cx, build::constant(cx, scalar), &[], op.result)?)
}

/// `c ∘ x` → `x ∘ c`, if the op commutes.
fn put_constant_last(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.function.is_commutative() && op.kind.builtin.is_none());
    guard!(cx.constant(op.lhs).is_ok() && cx.constant(op.rhs).is_err());
    replace(cx.build(Binary { lhs: op.rhs, rhs: op.lhs, ..op.view }, cx.ty(op.result)))
}
