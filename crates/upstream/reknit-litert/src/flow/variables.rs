//! Variables, converted op by op.

use reknit_ir::{Attr, Body, IntoOp, tf};
use reknit_passes::{import::tensorflow::flow::variables::KEEP, prelude::*};
use reknit_rewrite::ModuleEditor;

/// Upstream's pass, which goes op by op. An earlier analysis of its own may have ruled it out.
pub(super) fn legalize(module: &mut ModuleEditor<'_>) {
    if module.attrs.get("tfl._legalize_tfl_variables") == Some(&Attr::Bool(false)) {
        return;
    }
    for member in module.ids() {
        let editor = &mut module[member].editor;
        for id in editor.body().walk(Body::ENTRY) {
            let Some(new) = builtin_form(editor.body(), &editor.body()[id]) else { continue };
            editor.try_replace_op(KEEP, id, new);
        }
    }
}

fn builtin_form(body: &Body, op: &Op) -> Option<Op> {
    let (new, held) = if let Some(tf::VarHandleOp { container, shared_name }) = op.view() {
        let [container, shared_name] =
            [container, shared_name].map(|it| Some(it.unwrap_or_default()));
        (tfl::VarHandle { container, shared_name }.into_op(), body[op.results[0]].subtype()?)
    } else if let Some(tf::ReadVariableOp { resource }) = op.view() {
        (tfl::ReadVariable { resource_id: resource }.into_op(), &body[op.results[0]])
    } else {
        let tf::AssignVariableOp { resource, value, .. } = op.view()?;
        (tfl::AssignVariable { resource_id: resource, value }.into_op(), &body[value])
    };
    tfl::AssignVariable::KIND.kernel.version(held).map(|_| new)
}
