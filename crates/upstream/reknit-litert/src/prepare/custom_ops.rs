//! Composites on their way to and from the other spellings of a named op.

use reknit_ir::{Attr, AttrCodec, Attrs, Blob, Body};
use reknit_passes::{prelude::*, shared::flexbuffer};
use reknit_rewrite::{Editor, Env, Replacement, RuleName};

pub(super) const RULES: &[Rule] = rules![lower_composite_to_custom_op];

/// `custom_call @stablehlo.composite` → `composite`.
pub(super) const READ: RuleName = RuleName("read_composite_call");

const UPDATE_CACHE: &str = "odml.update_kv_cache";
/// The composites that have kernels in LiteRT's library of custom ops.
const CUSTOM_OPS: [&str; 4] = [
    UPDATE_CACHE,
    "odml.scaled_dot_product_attention",
    "odml.quantize_and_dequantize",
    "odml.detector",
];

pub(super) fn read_calls(editor: &mut Editor<'_>, _: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        if let Some(composite) = composite(&editor.body()[id]) {
            editor.try_replace_op(READ, id, composite);
        }
    }
}

/// What a version of StableHLO without composites wrote for one.
fn composite(op: &Op) -> Option<hlo::Composite> {
    let call = op.view::<hlo::CustomCall>();
    let call = call.filter(|it| it.call_target_name == "stablehlo.composite")?;
    let config = op.attrs.get("composite.backend_config")?.as_dict()?;
    let [Attr::Symbol(function)] = call.called_computations.as_ref()?.as_array()? else {
        return None;
    };
    Some(hlo::Composite {
        inputs: call.inputs,
        name: config.get("name")?.as_str()?.into(),
        composite_attributes: config.get("attributes").and_then(Attrs::decode),
        decomposition: function.clone(),
        version: None,
    })
}

/// A `composite` that an application has a kernel for → `custom`.
fn lower_composite_to_custom_op(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(CUSTOM_OPS.contains(&op.name.as_str()) || op.name.starts_with("litert_custom_op."));
    let (body, mut attrs) = (cx.body(), op.composite_attributes.clone().unwrap_or_default());
    let mut input = op.inputs.clone();
    if op.name == UPDATE_CACHE {
        // The kernel holds the two caches itself, and finds them by the number of the layer.
        require!(input.len() > 2, "it has no operands but the caches");
        input.drain(..2);
        let mut layers = body.walk(Body::ENTRY);
        layers.retain(|&id| {
            let names = ["name", "custom_code"].map(|key| body[id].attrs.get(key));
            names.into_iter().flatten().any(|name| name.as_str() == Some(UPDATE_CACHE))
        });
        let index = layers.iter().position(|&id| id == op.id).ok_or(NoMatch)?;
        for (name, number) in [("layer_index", index), ("num_layers", layers.len())] {
            attrs = attrs.with(name, Attr::Int(number as i64, DType::I64));
        }
    }
    let is_flat =
        attrs.iter().all(|it| !matches!(it.1, Attr::Array(_) | Attr::Dict(_) | Attr::Type(_)));
    let options =
        flexbuffer::map(&attrs).filter(|_| is_flat).and_then(|bytes| Blob(bytes).encode());
    let custom_option = options
        .ok_or_else(|| blocked!("an attribute is not a number, a truth value or a string"))?;
    let custom = tfl::Custom { input, custom_code: op.name.clone(), custom_option };
    Ok(Replacement(cx.build_all(custom, body.types(&body[op.id].results))))
}
