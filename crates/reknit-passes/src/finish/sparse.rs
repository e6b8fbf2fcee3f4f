//! The filters of pruned models, stored without their zeros.

use reknit_ir::{Attr, Attrs, Values};
use reknit_rewrite::Replacement;
use reknit_runtimes::{Node, xnnpack};
use reknit_tensor::{Sparse, Tensor};

use crate::prelude::*;

/// The blocks that pruning tools keep together, for the kernels on floats and on bytes.
pub const FLOAT_BLOCK: usize = 4;
pub const BYTE_BLOCK: usize = 16;

/// The operand of `op` that holds the stored values of a filter, and the layers that use those.
pub fn stored_filter<'a>(cx: &Cx<'a>, op: &Match<Op>) -> Attempt<(usize, Vec<&'a Op>)> {
    let filter_of = |op: &Op| tfl::layer_operands(op.kind).map(|it| it.filter);
    let (at, layers) = match filter_of(op) {
        Some(at) => (at, vec![&cx.body()[op.id]]),
        None if op.kind == tfl::Dequantize::KIND => {
            let users = cx.users(op.result).iter().map(|&it| &cx.body()[it]);
            let is_layer = |it: &&Op| filter_of(it).is_some_and(|at| it.operands[at] == op.result);
            (0, users.filter(is_layer).collect())
        }
        None => return Err(NoMatch),
    };
    let dtype = cx.constant(op.operands[at])?.dtype();
    guard!(!layers.is_empty() && [DType::F32, DType::F16, DType::I8].contains(&dtype));
    Ok((at, layers))
}

pub fn with_operand(cx: &Cx<'_>, op: &Match<Op>, at: usize, operand: Value) -> Rewrite {
    let mut operands = op.operands.clone();
    operands[at] = operand;
    let types = op.results.iter().map(|&it| cx.ty(it));
    Ok(Replacement(cx.build_all(op.with_operands(operands), types)))
}

/// A filter → `densify` of its other values and their places, if those take a tenth less room.
pub(super) fn store_sparse(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let (at, _) = stored_filter(cx, &op)?;
    let ty = cx.ty(op.operands[at]);
    require!(
        op.kind == tfl::Dequantize::KIND || ty.quantization().is_none(),
        "XNNPACK fails on an integer or hybrid layer with a sparse filter"
    );
    let node = Node::new(cx.body(), cx.uses(), &op).ok_or(NoMatch)?;
    require!(
        op.kind != tfl::Dequantize::KIND || xnnpack::unpacks_for_every_user(&node),
        "XNNPACK would leave the filter empty for an op that it does not take"
    );
    let dense = cx.tensor(op.operands[at])?;
    let size = |tensor: &Tensor| tensor.count() * tensor.dtype().size();
    let total =
        |it: &Sparse| size(&it.values) + size(&list(&it.segments)) + size(&list(&it.indices));
    let forms = [1, FLOAT_BLOCK, BYTE_BLOCK].into_iter().filter_map(|block| dense.sparse(block));
    let sparse = forms.min_by_key(total).filter(|it| !it.indices.is_empty()).ok_or(NoMatch)?;
    require!(
        10 * total(&sparse) < 9 * size(&dense),
        "the filter has too few zeros to be smaller without them"
    );
    let bytes = sparse.values.stored_bytes().clone();
    let encoded = tfl::EncodedConst {
        bytes: cx.build_constant(Tensor::from_bytes(DType::U8, &[bytes.len()], bytes)?),
        parameters: Values::new(),
        encoding: Some(dict([("sparsity", Attr::Dict(encoding(&sparse, dense.shape())))])),
    };
    let input = cx.build(encoded, ty.clone());
    with_operand(cx, &op, at, cx.build(tfl::Densify { input }, ty))
}

/// The types of the schema's `SparseIndexVector`, by their tags from 1.
const INDEX_TYPES: [DType; 3] = [DType::I32, DType::U16, DType::U8];

fn typed_list(dtype: DType, values: &[usize]) -> Tensor {
    Tensor::from_ints(dtype, &[values.len()], values.iter().map(|&it| it as i128).collect())
}

/// In the narrowest type that holds them.
fn list(values: &[usize]) -> Tensor {
    let most = values.iter().copied().max().unwrap_or(0) as f64;
    let dtype = INDEX_TYPES.into_iter().rfind(|it| most <= it.range().1);
    typed_list(dtype.unwrap_or(DType::I32), values)
}

fn dict<const N: usize>(entries: [(&str, Attr); N]) -> Attrs {
    entries.into_iter().map(|(key, it)| (key.into(), it)).collect()
}

/// The schema's `SparsityParameters`.
fn encoding(sparse: &Sparse, shape: &[usize]) -> Attrs {
    let int = |value: usize| Attr::Int(value as i64, DType::I32);
    let axes = |axes: &[usize]| Attr::Elements(typed_list(DType::I32, axes).into());
    let vector = |values: &[usize]| {
        let list = list(values);
        let tag = INDEX_TYPES.iter().position(|&it| it == list.dtype()).unwrap_or(0) + 1;
        (int(tag), Attr::Dict(dict([("values", Attr::Elements(list.into()))])))
    };
    let level = |size: Option<usize>| {
        Attr::Dict(size.map(|size| dict([("dense_size", int(size))])).unwrap_or_else(|| {
            let [segments, indices] = [&sparse.segments, &sparse.indices].map(|it| vector(it));
            dict([
                ("format", int(1)),
                ("segments_type", segments.0),
                ("segments", segments.1),
                ("indices_type", indices.0),
                ("indices", indices.1),
            ])
        }))
    };
    let levels: Vec<_> = sparse.levels(shape).map(level).collect();
    dict([
        ("traversal_order", axes(&Vec::from_iter(0..levels.len()))),
        ("block_map", axes(&sparse.block_map(shape))),
        ("dimensions", Attr::Array(levels.into())),
    ])
}
