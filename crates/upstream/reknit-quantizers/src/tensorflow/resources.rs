//! Variables and tables, as a quantized model is saved.

use reknit_ir::{Attr, Body, HandleKind, OpId, SmolStr, tf_executor::Island};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::FxHashMap;

use crate::lifting::producer;

/// An island that gives the same resource as an earlier one → that one.
pub(super) const MERGE: RuleName = RuleName("merge_resource");

/// `AssignVariableOp(VarHandleOp, constant)`, where a SavedModel restores its variables → nothing.
pub(super) const REMOVE: RuleName = RuleName("remove_initial_value");

/// The op that is all of `island`, with the container and the name of the resource that it gives.
fn named_resource<'b>(body: &'b Body, island: &Op) -> Option<(&'b Op, [SmolStr; 2])> {
    let region = *island.regions.first().filter(|_| island.kind == Island::KIND)?;
    let [id, _] = body.ops(region).collect::<Vec<_>>()[..] else { return None };
    let (op, attrs) = (&body[id], body[id].attrs.flattened());
    let &[handle] = &op.results[..] else { return None };
    let is_source = op.operands.is_empty() && body[handle].is_handle(HandleKind::Resource);
    let text = |name| attrs.get(name).and_then(Attr::as_str).unwrap_or_default().into();
    let name: [SmolStr; 2] = ["container", "shared_name"].map(text);
    (is_source && body.results(region) == [handle] && !name[1].is_empty()).then_some((op, name))
}

pub(super) fn merge(editor: &mut Editor<'_>, _: &dyn Env) {
    let mut firsts = FxHashMap::default();
    for id in editor.body().walk(Body::ENTRY) {
        let body = editor.body();
        let Some((op, name)) = named_resource(body, &body[id]) else { continue };
        let nature = (op.kind, body[op.results[0]].clone());
        let (first, known) =
            firsts.entry((body.block_of(id), name)).or_insert((id, nature.clone()));
        if *known != nature {
            let message = "This op has the same `shared_name` but different type with another \
                           resource op in the function";
            return editor.fail(id, message.to_owned());
        }
        if *first == id || !editor.allows(MERGE) {
            continue;
        }
        match body[id].operands.is_empty() {
            true => editor.merge(MERGE, id, *first),
            false => editor.block(MERGE, id, "it waits for other islands".to_owned()),
        }
    }
}

pub(super) fn remove_initial_values(editor: &mut Editor<'_>, env: &dyn Env) {
    let role = env.header().and_then(|it| it.attrs.get("tf_saved_model.initializer_type"));
    if role.and_then(Attr::as_str) != Some("restore_op") {
        return;
    }
    for id in editor.body().ops(Body::ENTRY).collect::<Vec<OpId>>() {
        let Some(tf::AssignVariableOp { resource, value, .. }) = editor.body()[id].view() else {
            continue;
        };
        let comes_from = |value, kind| producer(editor, value).is_some_and(|it| it.kind == kind);
        if comes_from(resource, tf::VarHandleOp::KIND)
            && comes_from(value, tf::Const::KIND)
            && editor.try_begin(REMOVE, [id])
        {
            editor.erase(id);
            for value in [resource, value] {
                if let (Some(source), []) = (editor.uses().def(value), editor.uses().users(value)) {
                    editor.erase(source);
                }
            }
        }
    }
}
