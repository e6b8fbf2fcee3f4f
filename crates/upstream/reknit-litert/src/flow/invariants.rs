//! The ops that give the same in each turn of a loop.

use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, RuleName};

/// An op in a loop whose operands come from outside → the same before the loop.
pub(super) const HOIST: RuleName = RuleName("hoist_invariant_op");

pub(super) fn hoist(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.ops_of(&[tfl::While::KIND]) {
        let step = editor.body()[id].regions[1];
        for inner in editor.body().ops(step).collect::<Vec<_>>() {
            let (body, op) = (editor.body(), &editor.body()[inner]);
            let varies = |value: &Value| {
                let def = editor.uses().def(*value);
                body.arguments(step).contains(value)
                    || def.and_then(|it| body.block_of(it)) == Some(step)
            };
            let is_free = op.is_pure() && op.regions.is_empty() && op.kind.layout.states.is_empty();
            if is_free && !op.operands.iter().any(varies) && editor.allows(HOIST) {
                editor.begin(HOIST, [inner]);
                editor.move_before(inner, id);
            }
        }
    }
}
