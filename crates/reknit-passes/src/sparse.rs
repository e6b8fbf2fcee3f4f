//! The filters of pruned models, stored without their zeros.

use reknit_ir::{Attr, Attrs, Type, Values};
use reknit_rewrite::{Action, Pass, Replacement};
use reknit_runtimes::{Node, xnnpack};
use reknit_tensor::{Sparse, Tensor};

use crate::prelude::*;

pub static STORE_SPARSE: Pass = Pass {
    name: "store-sparse",
    summary: "Stores a filter without its zeros where that makes the file smaller.",
    action: Action::Rules(&[rules![store_sparse]]),
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static DENSE_TO_SPARSE: Pass = Pass {
    name: "tfl-dense-to-sparse",
    summary: "Writes the filters that are over 30% zeros as sparse constants.",
    action: Action::Rules(&[rules![mark_sparse]]),
    folds: false,
    ..Pass::PLAIN
};

pub(crate) const READING: &[Rule] = rules![read_sparse_constant, remove_densify];

/// The blocks that pruning tools keep together, for the kernels on floats and on bytes.
const FLOAT_BLOCK: usize = 4;
const BYTE_BLOCK: usize = 16;

/// The operand of `op` that holds the stored values of a filter, and the layers that use those.
fn stored_filter<'a>(cx: &Cx<'a>, op: &Match<Op>) -> Attempt<(usize, Vec<&'a Op>)> {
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

fn with_operand(cx: &Cx<'_>, op: &Match<Op>, at: usize, operand: Value) -> Rewrite {
    let mut operands = op.operands.clone();
    operands[at] = operand;
    let types = op.results.iter().map(|&it| cx.ty(it));
    Ok(Replacement(cx.build_all(op.with_operands(operands), types)))
}

/// A filter → `densify` of its other values and their places, if those take a tenth less room.
fn store_sparse(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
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

reknit_ir::families! {
    /// A constant that the text gives with its sparse form.
    Marked = |kind| [tfl::SparseConst::KIND, tfl::SparseQConst::KIND].contains(&kind);
}

/// `pseudo_sparse_const` → its dense value, on which the other rules can work.
fn read_sparse_constant(cx: &Cx<'_>, op: Match<Marked>) -> Rewrite {
    let Some(Attr::Elements(value)) = op.attrs.get("value") else { return Err(NoMatch) };
    let ty = cx.ty(op.result);
    require!(ty.shape() == Some(value.shape()), "its `value` is not of its shape");
    replace(cx.build_constant_as(value.clone(), &ty)?)
}

/// `densify(x)` → `x`, if that is dense.
fn remove_densify(cx: &Cx<'_>, op: Match<tfl::Densify>) -> Rewrite {
    guard!(cx.def::<tfl::EncodedConst>(op.input).is_err() && cx.def::<Marked>(op.input).is_err());
    replace(op.input)
}
