//! What the regions of builtin loops and branches need not do.

use reknit_ir::{OpId, Traits};
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::FxHashSet;

use super::{counters, forward, functional::known_branch, spare};
use crate::prelude::*;

/// An `if` or `case` on a constant → the ops of the branch that it takes.
pub(super) const TAKE: RuleName = RuleName("take_known_branch");
/// The values of a loop that only feed each other → no longer computed.
pub const REDUCE: RuleName = RuleName("reduce_loop_values");

pub(super) fn simplify(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.ops_of(&[tfl::If::KIND, hlo::Case::KIND]) {
        let regions = editor.body()[id].regions.clone();
        if let Some(taken) = known_branch(editor, id, regions.len()).filter(|_| editor.allows(TAKE))
        {
            editor.begin(TAKE, [id]);
            let values = editor.spill(regions[taken], id);
            editor.replace(id, &values);
        }
    }
    forward::run(editor, env);
    counters::run(editor);
    editor.erase_dead_ops();
    reduce(editor, env);
    spare::run(editor);
}

pub fn reduce(editor: &mut Editor<'_>, _: &dyn Env) {
    // An outer or later loop may be all that uses the results of another.
    for id in editor.ops_of(&[tfl::While::KIND]).into_iter().rev() {
        let idle = idle_values(editor, id).unwrap_or_default();
        if idle.is_empty() || !editor.allows(REDUCE) {
            continue;
        }
        editor.begin(REDUCE, [id]);
        editor.edit(|body| idle.into_iter().rev().for_each(|at| body.stop_carrying(id, at)));
        editor.nested_ops(id).into_iter().rev().for_each(|op| _ = editor.erase_if_dead(op));
    }
}

/// The positions of the values on which neither the condition, an effect nor a used result depends.
fn idle_values(editor: &Editor<'_>, id: OpId) -> Option<Vec<usize>> {
    let (body, uses, op) = (editor.body(), editor.uses(), &editor.body()[id]);
    let [tested, carried] = [0, 1].map(|at| body.arguments(op.regions[at]));
    let next = body.results(op.regions[1]);
    [tested, carried, next].iter().all(|it| it.len() == op.operands.len()).then_some(())?;
    let inside: FxHashSet<OpId> = editor.nested_ops(id).into_iter().collect();
    let has_effect = |it: OpId| !body[it].is_pure() && !body[it].kind.is(Traits::TERMINATOR);
    let with_nested = |op: OpId| editor.nested_ops(op).into_iter().chain([op]);
    let inputs = |op: OpId| with_nested(op).flat_map(|it| body[it].operands.iter().copied());

    let is_read =
        |&at: &usize| [op.results[at], tested[at]].iter().any(|&it| !uses.users(it).is_empty());
    let mut pending: Vec<Value> =
        (0..carried.len()).filter(is_read).map(|at| carried[at]).collect();
    // The condition of a branch that holds an effect counts too.
    let effective = body.ops(op.regions[1]).filter(|&it| with_nested(it).any(has_effect));
    pending.extend(effective.flat_map(inputs));
    let mut needed = FxHashSet::default();
    while let Some(value) = pending.pop() {
        if needed.insert(value) {
            pending.extend(carried.iter().position(|&it| it == value).map(|at| next[at]));
            pending.extend(
                uses.def(value).filter(|it| inside.contains(it)).into_iter().flat_map(inputs),
            );
        }
    }
    let idle: Vec<usize> =
        (0..carried.len()).filter(|&at| !needed.contains(&carried[at])).collect();
    (idle.len() < carried.len()).then_some(idle)
}
