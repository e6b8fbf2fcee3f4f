//! What a SavedModel holds besides its functions.
//!
//! An op that stands in the module is kept as a function that holds just that op, so that it has a
//! symbol and slots. An argument that is bound to one is kept as an op, so that a function's
//! arguments are those that users give. Both are printed as they were written.

use smol_str::SmolStr;

use crate::{Attr, Attrs, Body, Header, IntoOp, Op, OpId, Symbol, Traits, Type, Value, table::ops};

ops! {
    /// A variable, with the value that it starts with.
    GlobalTensor = "tf_saved_model.global_tensor"() {
        sym_name: SmolStr,
        value: Option<Attr>,
        r#type: Type,
        is_mutable: Option<Attr>,
    } .has_effects().is(Traits::DECLARES).results(0);
    /// A file beside the model.
    Asset = "tf_saved_model.asset"() { sym_name: SmolStr, filename: SmolStr } .has_effects().is(Traits::DECLARES).results(0);
    /// Names the functions that run before any other.
    SessionInitializer = "tf_saved_model.session_initializer"() { initializers: Vec<Symbol> }
        .has_effects().is(Traits::DECLARES).results(0);
    /// An argument that stands for a global tensor or an asset.
    BoundInput = "tf_saved_model.bound_input"() { global: Symbol, argument_attrs: Attrs } .has_effects();
}

/// The op that `body` stands for, if it is no function.
pub fn declaration(body: &Body) -> Option<&Op> {
    let first = (body.block_count() > 0).then(|| body.ops(Body::ENTRY).next())??;
    Some(&body[first]).filter(|it| it.kind.is(Traits::DECLARES))
}

/// Turns the bound arguments into ops, and gives those.
pub(crate) fn bind_inputs(header: &mut Header, body: &mut Body) -> Vec<OpId> {
    let mut ops = Vec::new();
    for at in (0..header.arguments.len()).rev() {
        let attrs = &header.arguments[at].1;
        let Some(Attr::Symbol(global)) = attrs.get(BoundInput::KIND.name).cloned() else {
            continue;
        };
        let others = attrs.iter().filter(|it| it.0 != BoundInput::KIND.name).cloned();
        let op = BoundInput { global, argument_attrs: others.collect() }.into_op();
        let value: Value = body.arguments_mut(Body::ENTRY).remove(at);
        let id = body.add_op(Op { results: [value][..].into(), ..op });
        let first = body.ops(Body::ENTRY).next();
        body.link(id, Body::ENTRY, first);
        header.arguments.remove(at);
        ops.push(id);
    }
    ops
}

/// The function as it is written, if it has bound arguments.
pub(crate) fn unbind_inputs(header: &Header, body: &Body) -> Option<(Header, Body)> {
    let mut written = None;
    for id in body.ops(Body::ENTRY) {
        let Some(BoundInput { global, argument_attrs }) = body[id].view() else { continue };
        let (header, new) = written.get_or_insert_with(|| (header.clone(), body.clone()));
        let attrs = argument_attrs.with(BoundInput::KIND.name, Attr::Symbol(global));
        header.arguments.push((body[body[id].results[0]].clone(), attrs));
        new.arguments_mut(Body::ENTRY).push(body[id].results[0]);
        new.unlink(id);
    }
    written
}
