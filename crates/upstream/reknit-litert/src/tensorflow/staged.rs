//! The forms in which LiteRT's converter hands ops from `tfl-prepare-tf` to `tfl-legalize-tf`, and
//! from that to its later passes. `build` gets as far with the rules for builtin ops.

use reknit_ir::{Attr, DYNAMIC, OpKind, SmolStr, Type};
use reknit_passes::{
    import::tensorflow::{
        build::{self, apply, builtin, retyped, unranked},
        products::matmul_as_dense_layer,
    },
    prelude::*,
    shared::{expr::Expr, layers::dense},
};

pub(super) const PREPARING: &[Rule] = rules![
    respell_tf_constant,
    transpose_matmul_operands,
    merge_tf_transposes,
    add_as_signed,
    scatter_add_to_update,
];
pub(super) const LEGALIZING: &[Rule] = rules![
    cast_to_identity,
    select_without_broadcast,
    tf_matmul_to_dense,
    expand_near_one,
    batch_matmul_to_dense
];

reknit_ir::families! {
    /// An op that may only permute axes.
    Permuting = |kind| kind == tf::Transpose::KIND || kind == tf::Reshape::KIND;
    /// A function that is more accurate near zero than its formula.
    NearOne = |kind| kind == tf::Log1p::KIND || kind == tf::Expm1::KIND;
    /// A product of batches of matrices.
    Batched = |kind: OpKind| kind.twin == Some(tfl::BatchMatmul::KIND);
}

/// `tf.Const` → `pseudo_const`, if its type tells its shape.
fn respell_tf_constant(cx: &Cx<'_>, op: Match<tf::Const>) -> Rewrite {
    guard!(cx.shape(op.result).is_ok());
    replace(cx.pseudo_const(op.result)?)
}

/// `MatMul(a, b)` → `MatMul(a, Transpose(b))` with `transpose_b` alone, as a dense layer has it.
fn transpose_matmul_operands(cx: &Cx<'_>, op: Match<tf::MatMul>) -> Rewrite {
    guard!(op.transpose_a || !op.transpose_b);
    let swap = Attr::Elements(cx.constant(cx.dims(&[1, 0]))?);
    let perm = cx.build(tf::Const { value: swap }, Type::tensor(&[DYNAMIC], DType::I32));
    let flipped = |input, flips: bool| match flips {
        true => cx.build(tf::Transpose { input, perm }, unranked(&cx.ty(input))),
        false => input,
    };
    let (a, b) = (flipped(op.a, op.transpose_a), flipped(op.b, !op.transpose_b));
    let product = tf::MatMul { a, b, transpose_a: false, transpose_b: true, ..op.view };
    replace(cx.build(product, cx.ty(op.result)))
}

/// `Transpose(Transpose(x))` → `Transpose(x)`, and the same for a `Reshape` that only moves axes of size one.
fn merge_tf_transposes(cx: &Cx<'_>, outer: Match<Permuting>) -> Rewrite {
    let inner = cx.def::<tf::Transpose>(outer.operands[0])?;
    guard!(cx.dtype(inner.perm)? == DType::I32);
    let second = if outer.kind == tf::Transpose::KIND {
        cx.axes(outer.operands[1], inner.result)?
    } else {
        let (from, to) = (cx.shape(inner.result)?, cx.shape(outer.result)?);
        let [old, new] = [&from, &to]
            .map(|it| shape::argsort(&it.iter().map(|&it| usize::from(it == 1)).collect::<Dims>()));
        guard!(pick(&from, &old) == pick(&to, &new));
        pick(&old, &shape::invert(&new))
    };
    let first = cx.axes(inner.perm, inner.input)?;
    guard!([first.len(), second.len(), cx.rank(inner.result)?] == [cx.rank(inner.input)?; 3]);
    let merged = tf::Transpose { input: inner.input, perm: cx.dims(&pick(&first, &second)) };
    replace(cx.build(merged, cx.ty(outer.result)))
}

/// An `AddV2` of `ui32` → one of `i32`, between casts.
fn add_as_signed(cx: &Cx<'_>, op: Match<tf::AddV2>) -> Rewrite {
    guard!(cx.dtype(op.result)? == DType::U32);
    let cast =
        |x, dtype: DType| cx.build(tf::Cast { x, Truncate: false }, cx.ty(x).with_element(dtype));
    let sum = apply(cx, tf::AddV2::KIND, &[op.x, op.y].map(|it| cast(it, DType::I32)));
    replace(retyped(cx, cast(sum, DType::U32), cx.ty(op.result))?)
}

/// A `TensorScatterAdd` at one index → a `TensorScatterUpdate` with the sum.
fn scatter_add_to_update(cx: &Cx<'_>, op: Match<tf::TensorScatterAdd>) -> Rewrite {
    let tf::TensorScatterAdd { input, indices, updates, .. } = *op;
    let sizes = cx.sizes(indices)?;
    require!(count(sizes.split_last().ok_or(NoMatch)?.1) == 1, "two of its indices may be equal");
    let bad_indices_policy = SmolStr::default();
    let gather =
        tf::GatherNd { params: input, indices, bad_indices_policy: bad_indices_policy.clone() };
    let updates = apply(cx, tf::Add::KIND, &[updates, cx.build(gather, cx.ty(updates))]);
    replace(cx.build(
        tf::TensorScatterUpdate { input, indices, updates, bad_indices_policy },
        cx.ty(op.result),
    ))
}

/// A `Cast` to the same type → `Identity`.
fn cast_to_identity(cx: &Cx<'_>, op: Match<tf::Cast>) -> Rewrite {
    guard!(cx.ty(op.x) == cx.ty(op.result));
    replace(cx.build(tf::Identity { input: op.x }, cx.ty(op.result)))
}

/// A `SelectV2` of operands with one shape → `select`.
fn select_without_broadcast(cx: &Cx<'_>, op: Match<tf::SelectV2>) -> Rewrite {
    let (tf::SelectV2 { condition, x, y }, sizes) =
        (op.view, cx.shape(op.result).or(Err(NoMatch))?);
    guard!([condition, x, y].iter().all(|&it| cx.shape(it).is_ok_and(|it| it == sizes)));
    replace(builtin(cx, tfl::Select { condition, x, y }, cx.ty(op.result))?)
}

/// `BatchMatMulV2(x, w)` → `fully_connected(x, wᵀ)`, for a constant matrix `w`.
fn batch_matmul_to_dense(cx: &Cx<'_>, op: Match<Batched>) -> Rewrite {
    let ([x, y], product) =
        ([0, 1].map(|at| op.operands[at]), tf::twin(&op).and_then(|it| it.view()));
    let tfl::BatchMatmul { adj_x, adj_y, .. } = product.ok_or(NoMatch)?;
    guard!(!adj_x && cx.constant(y).is_ok() && cx.rank(y)? == 2);
    let filter = if adj_y { y } else { build::transpose(cx, y, &[1, 0]) };
    replace(builtin(cx, dense(cx, x, filter, true), cx.ty(op.result))?)
}

/// `MatMul` → `fully_connected`, also for integers.
fn tf_matmul_to_dense(cx: &Cx<'_>, op: Match<tf::MatMul>) -> Rewrite {
    matmul_as_dense_layer(cx, op)
}

/// `Expm1(x)` → `exp(x) − 1`, and `Log1p(x)` → `log(x + 1)`, which round more near zero.
fn expand_near_one(cx: &Cx<'_>, op: Match<NearOne>) -> Rewrite {
    let x = Expr::plain(cx, op.operands[0])?;
    let result = if op.kind == tf::Log1p::KIND { (x + 1.0).log() } else { x.exp() - 1.0 };
    replace(retyped(cx, result.value, cx.ty(op.result))?)
}
