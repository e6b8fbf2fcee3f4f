//! Passes that suit every dialect.

use reknit_ir::Body;
use reknit_rewrite::{Action, Editor, Env, Pass};

pub(crate) static SYMBOL_DCE: Pass = Pass {
    name: "symbol-dce",
    summary: "Removes the private functions that nothing refers to.",
    drops_unused_functions: true,
    ..Pass::PLAIN
};

pub(crate) static RUNTIME_VERIFY: Pass = Pass {
    name: "tfl-runtime-verify",
    summary: "Refuses the element types and ranks that upstream says LiteRT does not take.",
    action: Action::Custom(verify_for_runtime),
    ..Pass::PLAIN
};

pub(crate) static TO_RESOURCES: Pass = Pass {
    name: "tfl-dense-to-dense-resource-elements",
    summary: "Changes nothing: reknit holds `dense` and `dense_resource` constants alike.",
    ..Pass::PLAIN
};

pub(crate) static FROM_RESOURCES: Pass = Pass {
    name: "tfl-dense-resource-to-dense-elements",
    summary: TO_RESOURCES.summary,
    ..Pass::PLAIN
};

fn verify_for_runtime(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        if let Err(error) = reknit_ir::verify_for_runtime(editor.body(), op) {
            return editor.fail(id, format!("'{}' op {error}", op.kind));
        }
    }
}
