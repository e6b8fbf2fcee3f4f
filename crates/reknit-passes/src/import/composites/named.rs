//! A composite means what its name says, and its decomposition computes the same.

use reknit_ir::{Attr, AttrCodec};
use reknit_rewrite::Replacement;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![
    lower_gelu_composite,
    lower_activation_composite,
    lower_embedding_composite,
    lower_random_composite,
    lower_unpack_composite,
];

pub(super) fn attr<T: AttrCodec>(op: &hlo::Composite, name: &str) -> Attempt<T> {
    let attr = op.composite_attributes.as_ref().and_then(|attrs| attrs.get(name));
    attr.and_then(T::decode).ok_or_else(|| blocked!("its `{name}` is not {}", T::EXPECTED))
}

/// The input of a composite from one `f32` tensor to another.
pub(super) fn only_input(cx: &Cx<'_>, op: &Match<hlo::Composite>) -> Attempt<Value> {
    let &[x] = &op.inputs[..] else { return Err(blocked!("it does not have one input")) };
    require!(
        [x, op.result].iter().all(|&it| cx.ty(it).dtype() == Some(DType::F32)),
        "LiteRT's op takes only `f32`"
    );
    Ok(x)
}

/// `composite "aten.gelu.default"` and `"tfl.gelu"` → `gelu`.
fn lower_gelu_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "aten.gelu.default" || op.name == "tfl.gelu");
    let x = only_input(cx, &op)?;
    let approximate = match attr(&op, "approximate").unwrap_or(Attr::Bool(false)) {
        Attr::Bool(approximate) => approximate,
        Attr::Str(name) if name == "none" || name == "tanh" => name == "tanh",
        _ => return Err(blocked!("its approximation is neither \"none\" nor \"tanh\"")),
    };
    replace(cx.build(tfl::Gelu { x, approximate }, cx.ty(x)))
}

/// `composite "aten.hardswish.default"` → `hard_swish`, and `"odml.softmax"` → `softmax`.
fn lower_activation_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    if op.name == "aten.hardswish.default" {
        return replace(cx.unary(UnaryFn::HardSwish, only_input(cx, &op)?)?);
    }
    guard!(op.name == "odml.softmax");
    let input = only_input(cx, &op)?;
    let rank = cx.rank(input)?;
    require!(
        shape::axis(attr(&op, "axis")?, rank).is_some_and(|axis| axis + 1 == rank),
        "LiteRT's softmax works along the last axis"
    );
    replace(cx.build(tfl::Softmax { input, beta: 1.0 }, cx.ty(input)))
}

/// `composite "odml.random_uniform"` and `"odml.random_standard_normal"` → the ops of those names.
fn lower_random_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    let kind = match op.name.as_str() {
        "odml.random_uniform" => tfl::RandomUniform::KIND,
        "odml.random_standard_normal" => tfl::RandomStandardNormal::KIND,
        _ => return Err(NoMatch),
    };
    let ty = cx.ty(op.result);
    let sizes = reknit_ir::Type::tensor(&[cx.rank(op.result)?], DType::I32);
    require!(
        matches!(op.inputs[..], [shape] if cx.ty(shape) == sizes) && ty.dtype() == Some(DType::F32),
        "LiteRT's op takes `i32` sizes and gives `f32`"
    );
    let random = Op::plain(kind, op.inputs.clone());
    let seeded = random.with_attr("seed", attr::<i64>(&op, "seed")?);
    replace(cx.build(seeded.with_attr("seed2", attr::<i64>(&op, "seed2")?), ty))
}

/// `composite "tfl.unpack"` → `unpack`.
fn lower_unpack_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "tfl.unpack");
    let &[input] = &op.inputs[..] else { return Err(blocked!("it does not have one input")) };
    let (sizes, results) = (cx.sizes(input)?, cx.body()[op.id].results.len());
    let axis = shape::axis(attr(&op, "axis")?, sizes.len()).filter(|&it| sizes[it] == results);
    let axis = axis.ok_or_else(|| blocked!("it does not have a result for each index"))?;
    let ty = cx.ty(input).with_shape(&shape::reduced(&sizes, &[axis], false));
    let unpack = tfl::Unpack { input, num: results as i32, axis: axis as i32 };
    Ok(Replacement(cx.build_all(unpack, vec![ty; results])))
}

/// `composite "odml.embedding_lookup"` → `embedding_lookup`.
fn lower_embedding_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "odml.embedding_lookup");
    // JAX passes the symbolic sizes of a function first.
    let &[.., indices, table] = &op.inputs[..] else {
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
    if cx.dtype(indices)? == DType::I32 && cx.rank(indices)? == 1 {
        let ty = cx.ty(table).with_shape(&[cx.sizes(indices)?[0], width]);
        if ty == cx.ty(op.result) {
            return replace(cx.build(tfl::EmbeddingLookup { lookup: indices, value: table }, ty));
        }
    }
    let (rows, shape) = (count(&cx.shape(indices)?), cx.shape(op.result)?);
    require!(count(&shape) == rows * width, "its result is not one row for each index");
    let lookup = cx.reshape(cx.cast(indices, DType::I32), &[rows])?;
    let rows = cx.build(
        tfl::EmbeddingLookup { lookup, value: table },
        cx.ty(table).with_shape(&[rows, width]),
    );
    replace(cx.reshape(rows, &shape)?)
}
