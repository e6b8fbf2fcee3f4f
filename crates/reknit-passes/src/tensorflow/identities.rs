//! Ops that give back their operands.

use reknit_ir::{OpKind, Values};
use reknit_rewrite::Replacement;

use crate::prelude::*;

pub(crate) const RULES: &[Rule] = rules![remove_identity];

#[rustfmt::skip]
const KINDS: &[OpKind] = &[
    tf::Identity::KIND, tf::IdentityN::KIND, tf::Snapshot::KIND, tf::StopGradient::KIND,
    tf::PreventGradient::KIND, tf::CheckNumerics::KIND, tf::EnsureShape::KIND,
    tf::PlaceholderWithDefault::KIND, tf::XlaSharding::KIND, tf::Cast::KIND,
];

reknit_ir::families! {
    /// An op that changes no element, if it keeps their type.
    Passing = |kind| KINDS.contains(&kind);
}

/// `Identity`, `StopGradient`, a `Cast` to the same type and the like → the operand.
fn remove_identity(cx: &Cx<'_>, op: Match<Passing>) -> Rewrite {
    guard!(op.operands.len() == op.results.len());
    let pass_on = |(&input, &result): (&Value, &Value)| {
        let (from, to) = (cx.ty(input), cx.ty(result));
        guard!(from.element() == to.element());
        if from == to {
            return Ok(input);
        }
        guard!(!cx.is_verbatim());
        // Only the type tells more or less of the shape, and that takes an op.
        match (cx.constant(input), to.static_shape()) {
            (Ok(constant), _) => cx.build_constant_as(constant, &to),
            (_, Some(sizes)) => Ok(cx.build(tfl::Reshape { input, shape: cx.dims(sizes) }, to)),
            _ => Ok(cx.build(tfl::Cast { input }, to)),
        }
    };
    Ok(Replacement(op.operands.iter().zip(&op.results).map(pass_on).collect::<Attempt<Values>>()?))
}
