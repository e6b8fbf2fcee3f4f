//! The ops of TensorFlow that no builtin stands for.

mod select;

use reknit_ir::{Attr, AttrCodec, Attrs, Blob, Body, HandleKind, IntoOp, OpKind, Traits};
use reknit_rewrite::{Editor, Env, PassOption, RuleName};

use super::build::{Builder, ops_of};
use crate::{flexbuffer, prelude::*};

/// An op of TensorFlow → a `custom` op of its name, with its attributes as options.
pub(super) const AS_CUSTOM: RuleName = RuleName("keep_as_custom_op");
/// An op of TensorFlow → the `custom` op by which the Flex delegate runs TensorFlow's own kernel.
pub(super) const AS_SELECT: RuleName = RuleName("keep_as_select_op");
/// A `tf` op that is not TensorFlow's own → a `custom_tf` that holds it.
pub(super) const RAISE: RuleName = RuleName("raise_custom_op");

pub(super) static TARGETS: PassOption = PassOption {
    name: "test-raise-tf-targets",
    default: "",
    summary: "The names of known ops to wrap as well, with commas between them.",
};

pub(super) fn raise(editor: &mut Editor<'_>, env: &dyn Env) {
    let targets: Vec<&str> = env.options().text(&TARGETS).split(',').collect();
    let wrappers = ops_of(editor, &[tfl::CustomTf::KIND]);
    let wrapped: Vec<_> = wrappers.into_iter().flat_map(|it| editor.nested_ops(it)).collect();
    for id in editor.body().walk(Body::ENTRY) {
        let op = editor.body()[id].clone();
        let is_custom = is_foreign(op.kind) || targets.contains(&op.kind.name);
        if !is_custom || !op.regions.is_empty() || wrapped.contains(&id) {
            continue;
        }
        let [arguments, results] = [&op.operands, &op.results].map(|it| editor.body().types(it));
        let Some(mut builder) = Builder::step(editor, RAISE, id) else { continue };
        let region =
            builder.region(arguments, |builder, own| builder.all(op.with_operands(own), results));
        let wrapper = tfl::CustomTf { input: op.operands.clone() }.into_op();
        builder.replace(
            id,
            Op { regions: [region][..].into(), attrs: op.attrs.flattened(), ..wrapper },
        );
    }
}

fn is_foreign(kind: OpKind) -> bool {
    kind.name
        .strip_prefix("tf.")
        .is_some_and(|name| !kind.is_known && select::signature(name).is_none())
}

pub(super) fn keep_as_custom(editor: &mut Editor<'_>, _: &dyn Env) {
    keep_all(editor, AS_CUSTOM, "", |_, _, _, attrs| {
        let unwritable =
            |(key, _): &(_, Attr)| format!("reknit cannot write the attribute `{key}`");
        let is_unwritable =
            |it: &&(_, Attr)| flexbuffer::map(&[(*it).clone()].into_iter().collect()).is_none();
        flexbuffer::map(attrs)
            .ok_or_else(|| attrs.iter().find(is_unwritable).map(unwritable).unwrap_or_default())
    });
}

pub(super) fn keep_as_select(editor: &mut Editor<'_>, _: &dyn Env) {
    keep_all(editor, AS_SELECT, "Flex", select::options);
}

/// Gives the options of an op from its name and its attributes, or why it has none.
type Encoder = fn(&Body, &Op, &str, &Attrs) -> Result<Vec<u8>, String>;

/// Not a rule, since ops without results must be kept too.
fn keep_all(editor: &mut Editor<'_>, rule: RuleName, prefix: &str, encode: Encoder) {
    for id in editor.body().walk(Body::ENTRY) {
        let (body, op) = (editor.body(), &editor.body()[id]);
        let Some(name) = op.kind.name.strip_prefix("tf.") else { continue };
        if op.kind.is(Traits::CONSTANT) || op.kind.is(Traits::TERMINATOR) {
            continue;
        }
        // The others tell TensorFlow where to run the op, or are notes of its tools.
        let all = op.attrs.flattened();
        let attrs = all
            .iter()
            .filter(|(key, _)| key != "device" && !key.starts_with('_'))
            .cloned()
            .collect();
        let is_resource = |&it: &Value| body[it].is_handle(HandleKind::Resource);
        let options = match op.operands.iter().chain(&op.results).any(is_resource) {
            true => Err("no other kernel can share LiteRT's variables and tables".to_owned()),
            false if !op.regions.is_empty() => Err("it has regions".to_owned()),
            false => encode(body, op, name, &attrs),
        };
        match options.map(|it| Blob(it).encode()) {
            Ok(Some(custom_option)) => {
                let custom_code = format!("{prefix}{name}").into();
                let custom = tfl::Custom { input: op.operands.clone(), custom_code, custom_option };
                Builder::step(editor, rule, id).map(|mut it| it.replace(id, custom));
            }
            why => editor.block(rule, id, why.err().unwrap_or_default()),
        }
    }
}
