//! A composite means what its name says, and its decomposition computes the same.

use reknit_ir::Attr;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![lower_gelu_composite, lower_embedding_composite];

/// `composite "aten.gelu.default"` → `gelu`.
fn lower_gelu_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "aten.gelu.default");
    let &[x] = &op.inputs[..] else { return Err(blocked!("it does not have one input")) };
    require!(cx.ty(x).dtype() == Some(DType::F32), "LiteRT's GELU takes only `f32`");
    let approximate = op.composite_attributes.as_ref().and_then(|attrs| attrs.get("approximate"));
    match approximate.map_or(Some("none"), Attr::as_str) {
        Some("none") => replace(cx.unary(UnaryFn::Gelu, x)?),
        Some("tanh") => replace(cx.unary(UnaryFn::GeluTanh, x)?),
        _ => Err(blocked!("its approximation is neither \"none\" nor \"tanh\"")),
    }
}

/// `composite "odml.embedding_lookup"` → `embedding_lookup`.
fn lower_embedding_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "odml.embedding_lookup");
    let &[indices, table] = &op.inputs[..] else {
        return Err(blocked!("it does not have two inputs"));
    };
    require!(
        cx.ty(indices).dtype().is_some_and(DType::is_signed_int)
            && cx.ty(table).dtype() == Some(DType::F32),
        "LiteRT's lookup takes integer indices and an `f32` table"
    );
    let &[_, width] = &cx.shape(table)?[..] else {
        return Err(blocked!("the table is not a matrix"));
    };
    let (rows, shape) = (count(&cx.shape(indices)?), cx.shape(op.result)?);
    require!(count(&shape) == rows * width, "its result is not one row for each index");
    let lookup = cx.reshape(cx.cast(indices, DType::I32), &[rows])?;
    let rows = cx.build(
        tfl::EmbeddingLookup { lookup, value: table },
        cx.ty(table).with_shape(&[rows, width]),
    );
    replace(cx.reshape(rows, &shape)?)
}
