use reknit_ir::Body;
use reknit_rewrite::{Editor, Env, RuleName};

/// A call or a composite → the ops of its function.
pub(crate) const INLINE: RuleName = RuleName("inline_call");

pub(crate) fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let Some(symbol) = editor.body()[id].callee().filter(|_| editor.allows(INLINE)) else {
            continue;
        };
        let Some(callee) = env.callee(&symbol) else { continue };
        editor.inline(INLINE, id, symbol, &callee);
    }
}
