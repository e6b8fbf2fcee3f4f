//! Ops that give back an operand, or nothing.

use reknit_ir::{Body, OpKind, Values};
use reknit_rewrite::{Editor, Env, Replacement, RuleName};

use super::build::retyped;
use crate::prelude::*;

pub const RULES: &[Rule] = rules![remove_identity, remove_shape_of_fill];

/// `Assert(…)` → nothing.
pub const DROP: RuleName = RuleName("drop_assert");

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
        retyped(cx, input, to)
    };
    Ok(Replacement(op.operands.iter().zip(&op.results).map(pass_on).collect::<Attempt<Values>>()?))
}

/// `Shape(Fill(s, x))` → `s`.
fn remove_shape_of_fill(cx: &Cx<'_>, op: Match<tf::Shape>) -> Rewrite {
    let dims = cx.def::<tf::Fill>(op.input)?.dims;
    guard!(cx.ty(dims) == cx.ty(op.result));
    replace(dims)
}

pub fn drop_asserts(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        if editor.body()[id].kind == tf::Assert::KIND && editor.try_begin(DROP, [id]) {
            editor.replace(id, &[]);
        }
    }
}
