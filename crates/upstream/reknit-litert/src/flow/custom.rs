//! The ops in TensorFlow's dialect that are not TensorFlow's own.

use reknit_ir::{Body, IntoOp, OpKind};
use reknit_passes::{import::tensorflow::flow::custom::select, prelude::*};
use reknit_rewrite::{Editor, Env, PassOption, RuleName};

/// A `tf` op that is not TensorFlow's own → a `custom_tf` that holds it.
pub(super) const RAISE: RuleName = RuleName("raise_custom_op");

pub(super) static TARGETS: PassOption = PassOption {
    name: "test-raise-tf-targets",
    default: "",
    summary: "The names of known ops to wrap as well, with commas between them.",
};

pub(super) fn raise(editor: &mut Editor<'_>, env: &dyn Env) {
    let targets: Vec<&str> = env.options().text(&TARGETS).split(',').collect();
    let wrappers = editor.ops_of(&[tfl::CustomTf::KIND]);
    let wrapped: Vec<_> = wrappers.into_iter().flat_map(|it| editor.nested_ops(it)).collect();
    for id in editor.body().walk(Body::ENTRY) {
        let op = editor.body()[id].clone();
        let is_custom = is_foreign(op.kind) || targets.contains(&op.kind.name);
        if !is_custom || !op.regions.is_empty() || wrapped.contains(&id) {
            continue;
        }
        let [arguments, results] = [&op.operands, &op.results].map(|it| editor.body().types(it));
        if !editor.try_begin(RAISE, [id]) {
            continue;
        }
        let region = editor.build_region(arguments, |builder, own| {
            builder.build_all(op.with_operands(own), results)
        });
        let wrapper = tfl::CustomTf { input: op.operands.clone() }.into_op();
        editor.replace_op(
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
