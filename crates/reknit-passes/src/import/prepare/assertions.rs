//! JAX checks the symbolic sizes of its inputs with custom calls, for which LiteRT has no op.

use reknit_ir::{Attr, Body, Op, stablehlo};
use reknit_rewrite::{Editor, Env, RuleName};

/// `custom_call @shape_assertion(…)` → nothing.
pub const DROP: RuleName = RuleName("drop_shape_assertion");

pub fn run(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        if is_assertion(&editor.body()[id]) && editor.allows(DROP) {
            editor.begin(DROP, [id]);
            editor.replace(id, &[]);
        }
    }
}

fn is_assertion(op: &Op) -> bool {
    const TARGET: &str = "shape_assertion";
    // VHLO, the versioned form of StableHLO, is outside the tables.
    let is_versioned = || {
        let properties = op.attrs.iter().filter_map(|(_, attr)| attr.as_dict());
        let mut targets = properties.chain([&op.attrs]).filter_map(|it| it.get("call_target_name"));
        targets.any(|it| matches!(it, Attr::Opaque(text) if text.split('"').nth(1) == Some(TARGET)))
    };
    op.results.is_empty()
        && match op.view::<stablehlo::CustomCall>() {
            Some(call) => call.call_target_name == TARGET,
            None => op.kind.name == "vhlo.custom_call_v1" && is_versioned(),
        }
}
