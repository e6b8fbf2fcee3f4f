//! The ops of TensorFlow that no builtin stands for.

pub mod select;
mod untwin;

use reknit_ir::{Attr, AttrCodec, Attrs, Blob, Body, Traits};
use reknit_rewrite::{Editor, Env, RuleName};

use crate::{prelude::*, shared::flexbuffer};

/// An op of TensorFlow → a `custom` op of its name, with its attributes as options.
pub(super) const AS_CUSTOM: RuleName = RuleName("keep_as_custom_op");
/// An op of TensorFlow → the `custom` op by which the Flex delegate runs TensorFlow's own kernel.
pub(super) const AS_SELECT: RuleName = RuleName("keep_as_select_op");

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

pub(super) fn keep_as_select(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        untwin::restore_if_lacking(editor, env, id);
    }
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
        let options = if op.regions.is_empty() {
            encode(body, op, name, &attrs)
        } else {
            Err("it has regions".to_owned())
        };
        match options.map(|it| Blob(it).encode()) {
            Ok(Some(custom_option)) => {
                let custom_code = format!("{prefix}{name}").into();
                let custom = tfl::Custom { input: op.operands.clone(), custom_code, custom_option };
                editor.try_replace_op(rule, id, custom);
            }
            why => editor.block(rule, id, why.err().unwrap_or_default()),
        }
    }
}
