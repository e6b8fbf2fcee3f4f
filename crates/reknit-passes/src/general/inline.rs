use reknit_ir::Body;
use reknit_rewrite::{Editor, Env, RuleName};

/// A call or a composite → the ops of its function.
pub(crate) const INLINE: RuleName = RuleName("inline_call");
/// Nested calls can make a function exponentially larger than its text.
const MAX_OPS: usize = 4_000_000;

pub(crate) fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let Some(symbol) = editor.body()[id].callee().filter(|_| editor.allows(INLINE)) else {
            continue;
        };
        let Some(callee) = env.callee(&symbol) else { continue };
        if editor.body().op_count() + callee.op_count() > MAX_OPS {
            return editor.fail(
                id,
                format!("with its calls inlined, this function has more than {MAX_OPS} ops"),
            );
        }
        editor.inline(INLINE, id, symbol, &callee);
    }
}
