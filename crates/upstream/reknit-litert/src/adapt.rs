//! Passes that fit a model to some runtime, or annotate it. They run only when they are named.

pub(crate) mod constants;
pub(crate) mod count;
pub(crate) mod large;
pub(crate) mod precision;

use reknit_ir::{Attr, Constant, IntoOp, Op, OpId, Type, Value, func};
use reknit_rewrite::{Editor, RuleName};

/// Inserts an op with one result before `anchor`, with no folding and no merging of constants.
fn insert(editor: &mut Editor<'_>, anchor: OpId, op: impl IntoOp, ty: Type) -> Value {
    let id = editor.insert(anchor, op.into_op(), [ty]);
    editor.body()[id].results[0]
}

fn insert_constant(editor: &mut Editor<'_>, anchor: OpId, constant: impl Into<Constant>) -> Value {
    let constant = constant.into();
    let ty = constant.ty();
    insert(editor, anchor, func::Constant { value: Attr::Elements(constant) }, ty)
}

/// Replaces the op `id` by `new`, with results of the same types, as a step of `rule`.
fn swap(editor: &mut Editor<'_>, rule: RuleName, id: OpId, new: Op) {
    if editor.allows(rule) {
        editor.begin(rule, [id]);
        let types = editor.body().types(&editor.body()[id].results);
        let new = editor.insert(id, new, types);
        editor.replace(id, &editor.body()[new].results.clone());
    }
}
