//! LiteRT has custom ops for lists, which an application may register.

use reknit_ir::{AttrCodec, Blob, Body, Element, HandleKind, OpId, Type, tf};
use reknit_passes::prelude::*;
use reknit_rewrite::{ModuleEditor, RuleName};
use reknit_tensor::Tensor;

/// An op on a tensor list → the `custom` op that LiteRT has for it.
pub(crate) const LEGALIZE: RuleName = RuleName("legalize_list_op");

/// Those lists and TensorFlow's are not alike, so either all ops on lists are replaced or none.
pub(crate) fn run(module: &mut ModuleEditor<'_>) {
    let mut found = Vec::new();
    for member in module.ids() {
        let body = module[member].body();
        for id in body.walk(Body::ENTRY).into_iter().filter(|&id| is_on_lists(body, id)) {
            let Some(form) = custom_form(body, &body[id]) else { return };
            found.push((member, id, form));
        }
    }
    for (member, id, (code, options)) in found {
        let Op { kind, operands: mut input, .. } = module[member].body()[id].clone();
        let Some(mut builder) = module[member].editor.try_begin_at(LEGALIZE, id) else {
            continue;
        };
        if kind == tf::EmptyTensorList::KIND {
            input[1] = builder.build_constant(Tensor::splat(DType::I32, &[], 0.0));
        }
        if let Some(custom_option) = Blob(options).encode() {
            builder
                .editor()
                .replace_op(id, tfl::Custom { input, custom_code: code.into(), custom_option });
        }
    }
}

/// Whether the op does more with a list than hand it on.
fn is_on_lists(body: &Body, id: OpId) -> bool {
    let op = &body[id];
    let hands_on = !op.regions.is_empty() || !tf::invocations(op).is_empty();
    op.kind.dialect() == "tf"
        && !hands_on
        && !["tf.Identity", "tf.Yield"].contains(&op.kind.name)
        && op.operands.iter().chain(&op.results).any(|&it| body[it].is_handle(HandleKind::Variant))
}

/// The name and the options of the custom op.
fn custom_form(body: &Body, op: &Op) -> Option<(&'static str, Vec<u8>)> {
    let values = || op.operands.iter().chain(&op.results).map(|&it| &body[it]);
    let item = values().find_map(Type::subtype).and_then(Type::dtype);
    let is_among = |dtypes: &[DType]| item.is_some_and(|it| dtypes.contains(&it));
    let is_supported = is_among(&[DType::F32, DType::I32, DType::I64, DType::Bool]);
    let code = match op.kind.name.strip_prefix("tf.")? {
        "TensorListReserve" | "EmptyTensorList" if is_supported => {
            return Some(("TensorListReserve", vec![Element::from(item?).code()?]));
        }
        code @ ("TensorListLength" | "TensorListElementShape") => code,
        code @ ("TensorListStack"
        | "TensorListGetItem"
        | "TensorListSetItem"
        | "TensorListFromTensor"
        | "TensorListPushBack"
        | "TensorListPopBack")
            if is_supported =>
        {
            code
        }
        "AddN" if is_among(&[DType::F32, DType::I32]) => "VariantAddN",
        _ => return None,
    };
    let grows =
        op.view::<tf::TensorListSetItem>().is_some_and(|it| it.resize_if_index_out_of_bounds);
    (!grows).then_some((code, Vec::new()))
}
