//! TensorFlow hands every value through identities, and every weight through the loops that use it.

use reknit_ir::{Body, DYNAMIC, OpId, Type};
use reknit_rewrite::{Editor, Env, RuleName};

use crate::prelude::*;

/// An identity, or a value that a loop carries unchanged → the value that it is given.
pub(super) const FORWARD: RuleName = RuleName("forward_value");

pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let (body, op) = (editor.body(), &editor.body()[id]);
        if op.kind == tfl::While::KIND {
            (0..op.operands.len()).rev().for_each(|at| _ = stop_carrying(editor, id, at));
        } else if let ("tf.Identity" | "tf.Cast", &[input], &[result]) =
            (op.kind.name, &op.operands[..], &op.results[..])
            && can_stand_for(&body[input], &body[result])
            && editor.allows(FORWARD)
        {
            editor.begin(FORWARD, [id]);
            editor.replace(id, &[input]);
        }
    }
}

fn stop_carrying(editor: &mut Editor<'_>, id: OpId, at: usize) -> Option<()> {
    let (body, op) = (editor.body(), &editor.body()[id]);
    let [condition, step] = [0, 1].map(|region| body.arguments(op.regions[region]).get(at));
    let mut copies = [*condition?, *step?, op.results[at]].into_iter();
    let is_unchanged = body.results(op.regions[1]).get(at) == step;
    let loses_nothing = copies.all(|it| can_stand_for(&body[op.operands[at]], &body[it]));
    if is_unchanged && loses_nothing && op.operands.len() > 1 && editor.allows(FORWARD) {
        editor.begin(FORWARD, [id]);
        editor.edit(|body| body.stop_carrying(id, at));
    }
    Some(())
}

/// Whether `ty` says all that `other` does. What a handle holds is told by the op that makes it.
fn can_stand_for(ty: &Type, other: &Type) -> bool {
    if let Some((a, b)) = ty.handle().zip(other.handle()) {
        return a.kind == b.kind;
    }
    let covers = |theirs: &[usize]| {
        let ours = ty.shape().filter(|it| it.len() == theirs.len());
        ours.is_some_and(|it| it.iter().zip(theirs).all(|(a, b)| a == b || *b == DYNAMIC))
    };
    ty.element() == other.element() && other.shape().is_none_or(covers)
}
