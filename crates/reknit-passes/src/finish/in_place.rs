//! Breaks the chains of shared memory in which LiteRT would overwrite a tensor too early.

use reknit_ir::{DYNAMIC, OpKind};

use crate::{
    prelude::*,
    shared::{dynamic::shape_of, ops::node},
};

pub(super) const RULES: &[Rule] = rules![copy_overwritten_operand];

/// `op(x)` → `op(copy(x))`, if LiteRT would write the result over `x` while an alias of it is live.
fn copy_overwritten_operand(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let at = node(cx, op.id)?.overwritten_operand().ok_or(NoMatch)?;
    let copied = copy(cx, op.operands[at])?;
    replace(cx.build(op.with_operand(at, copied), cx.ty(op.result)))
}

/// A transpose that moves nothing is the copy that the most delegates take.
fn copy(cx: &Cx<'_>, input: Value) -> Attempt<Value> {
    let ty = cx.ty(input);
    let takes = |kind: OpKind| kind.kernel.version(&ty).is_some();
    let rank = cx.rank(input).ok().filter(|&rank| rank <= tfl::Transpose::KIND.kernel.max_rank);
    match rank.filter(|&rank| takes(tfl::Transpose::KIND) && (rank > 1 || !takes(tfl::Cast::KIND)))
    {
        Some(rank) => {
            let perm = cx.dims(&(0..rank).collect::<Dims>());
            Ok(cx.build(tfl::Transpose { input, perm }, ty))
        }
        None if takes(tfl::Cast::KIND) => Ok(cx.build(tfl::Cast { input }, ty)),
        // A `bitcast` would share the memory too.
        None => {
            require!(takes(tfl::Transpose::KIND), "LiteRT has no op that copies a `{ty}`");
            let length = ty.static_shape().map_or(DYNAMIC, count);
            let row = tfl::Reshape { input, shape: cx.dims(&[length]) };
            let copied = copy(cx, cx.build(row, ty.with_shape(&[length])))?;
            Ok(cx.build(tfl::Reshape { input: copied, shape: shape_of(cx, input) }, ty))
        }
    }
}
