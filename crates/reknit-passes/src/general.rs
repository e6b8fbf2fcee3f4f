//! Passes that suit every dialect.

pub(crate) mod canonical;
mod cse;
pub(crate) mod identities;
pub(crate) mod inline;
mod loops;

use reknit_ir::Body;
use reknit_rewrite::{Action, Editor, Env, Pass, PassOption};

pub static CANONICALIZE: Pass = Pass {
    name: "canonicalize",
    summary: "Folds constants, removes dead and idle ops, and gives the rest their usual spelling.",
    action: Action::Both(
        loops::run,
        &[identities::RULES, canonical::RULES, crate::quantize::casts::RULES],
    ),
    steps: &[loops::PRUNE],
    options: &[&PassOption {
        name: "test-convergence",
        default: "true",
        summary: "Changes nothing: rules that never settle are always an error.",
    }],
    ..Pass::PLAIN
};

pub(crate) static CSE: Pass = Pass {
    name: "cse",
    summary: "Merges ops that compute the same thing.",
    action: Action::Custom(cse::run),
    steps: &[cse::MERGE],
    ..Pass::PLAIN
};

pub static INLINE: Pass = Pass {
    name: "inline",
    summary: "Replaces calls and composites by the ops of their functions.",
    action: Action::Custom(inline::run),
    steps: &[inline::INLINE],
    options: &[&DEFAULT_PIPELINE],
    drops_unused_functions: true,
    ..Pass::PLAIN
};

pub static DEFAULT_PIPELINE: PassOption = PassOption {
    name: "default-pipeline",
    default: "canonicalize",
    summary: "The passes that `opt` runs before and after it.",
};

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
