//! The values that a loop need not carry.

use reknit_ir::{Body, OpId, Type, Value, stablehlo, tfl};
use reknit_rewrite::{Editor, Env, RuleName};

/// A value that a loop carries unchanged, or that nothing reads → no longer carried.
pub(super) const PRUNE: RuleName = RuleName("prune_loop_value");

/// A `while` stops carrying what it hands on unchanged, which its regions then use directly, and
/// what nothing reads.
pub(super) fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    let ids = (0..editor.body().op_count()).map(OpId::new);
    let kinds = [tfl::While::KIND, stablehlo::While::KIND];
    let loops: Vec<OpId> = ids.filter(|&id| kinds.contains(&editor.body()[id].kind)).collect();
    for id in loops {
        for at in (0..editor.body()[id].operands.len()).rev() {
            if is_needless(editor, id, at).unwrap_or(false) && editor.allows(PRUNE) {
                editor.begin(PRUNE, [id]);
                editor.edit(|body| body.stop_carrying(id, at));
            }
        }
    }
}

fn is_needless(editor: &Editor<'_>, id: OpId, at: usize) -> Option<bool> {
    let (body, op): (&Body, _) = (editor.body(), &editor.body()[id]);
    let [condition, step] = [0, 1].map(|region| body.arguments(op.regions[region]).get(at));
    let (copies, next) =
        ([*condition?, *step?, op.results[at]], *body.results(op.regions[1]).get(at)?);
    let start = &body[op.operands[at]];
    let is_unread = |&value: &Value| editor.uses().users(value).is_empty();
    let is_unchanged = next == copies[1] && copies.iter().all(|&it| body[it] == *start);
    // A handle that goes through the loop orders the loop among the ops that use its resource.
    let is_data = matches!(start, Type::Tensor(_)) && start.storage().is_some();
    Some(op.operands.len() > 1 && is_data && (is_unchanged || copies.iter().all(is_unread)))
}
