//! The filters of pruned models, marked as LiteRT's converter does for its writer.

use reknit_ir::{Attr, Type};
use reknit_passes::{
    finish::sparse::{BYTE_BLOCK, FLOAT_BLOCK, stored_filter, with_operand},
    prelude::*,
};
use reknit_rewrite::{Action, Pass};
use reknit_tensor::Sparse;

pub(crate) static DENSE_TO_SPARSE: Pass = Pass {
    name: "tfl-dense-to-sparse",
    summary: "Writes the filters that are over 30% zeros as sparse constants.",
    action: Action::Rules(&[rules![mark_sparse]]),
    folds: false,
    ..Pass::PLAIN
};

/// A filter → `pseudo_sparse_const`. A dense layer takes one in blocks as it is, if they hold most
/// of the zeros; any other layer takes its `densify`.
fn mark_sparse(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    const MIN_SPARSITY: f64 = 0.3;
    let (at, layers) = stored_filter(cx, &op)?;
    let (filter, ty) = (op.operands[at], cx.ty(op.operands[at]));
    guard!(cx.def::<tfl::Const>(filter).is_ok() || cx.def::<tfl::QConst>(filter).is_ok());
    let dense = cx.tensor(filter)?;
    let (shape, scattered) = (dense.shape(), dense.sparse(1).ok_or(NoMatch)?);
    require!(scattered.sparsity(shape) > MIN_SPARSITY, "at most 30% of the filter is zeros");
    let is_quantized = ty.quantization().is_some();
    let (block, share) = if is_quantized { (BYTE_BLOCK, 0.8) } else { (FLOAT_BLOCK, 0.9) };
    let takes_blocks = layers.iter().all(|it| it.kind == tfl::FullyConnected::KIND);
    let blocks = takes_blocks.then(|| dense.sparse(block)).flatten();
    let blocks = blocks.filter(|it| it.sparsity(shape) > share * scattered.sparsity(shape));
    let sparse = blocks.unwrap_or(scattered);
    let constant = sparse_constant(cx, filter, &sparse, &ty)?;
    let operand = match sparse.block {
        1 => cx.build(tfl::Densify { input: constant }, ty),
        _ => constant,
    };
    with_operand(cx, &op, at, operand)
}

fn sparse_constant(cx: &Cx<'_>, filter: Value, sparse: &Sparse, ty: &Type) -> Attempt<Value> {
    let Sparse { segments, indices, values, .. } = sparse;
    let level = |size: Option<usize>| match size {
        Some(size) => format!("<format = DENSE, dense_size = {size}, segments = [], indices = []>"),
        None => format!(
            "<format = SPARSE_CSR, dense_size = 0, segments = {segments:?}, indices = {indices:?}>"
        ),
    };
    let shape = cx.shape(filter)?;
    let levels: Vec<_> = sparse.levels(&shape).map(level).collect();
    let text = format!(
        "#tfl.sparsity_parameter<traversal_order = {:?}, block_map = {:?}, dim_metadata = {}>",
        Vec::from_iter(0..levels.len()),
        sparse.block_map(&shape),
        levels.join(", ")
    );
    let (value, s_param) = (Attr::Elements(cx.constant(filter)?), Attr::Opaque(text.into()));
    let (compressed_data, qtype) = (Attr::Elements(values.clone().into()), ty.clone());
    Ok(match ty.quantization() {
        Some(_) => {
            cx.build(tfl::SparseQConst { qtype, value, s_param, compressed_data }, ty.clone())
        }
        None => cx.build(tfl::SparseConst { value, s_param, compressed_data }, qtype),
    })
}
