//! The spellings of LiteRT's converter, which tools that read its output expect. `build` has
//! shorter or more accurate ones.

use reknit_passes::{import::stablehlo::movement, prelude::*, shared::expr::Expr};
use reknit_tensor::Tensor;

pub(super) const RULES: &[Rule] = rules![
    spell_reshape,
    spell_dynamic_reshape,
    spell_transpose,
    spell_reverse,
    spell_iota,
    spell_select,
    spell_bitcast,
    spell_is_finite,
    spell_near_one,
];

fn wide_list(cx: &Cx<'_>, list: &[usize]) -> Value {
    cx.extents(&[list.len()], list.iter().map(|&it| it as i64))
}

fn narrowed(cx: &Cx<'_>, input: Value) -> Value {
    cx.build(tfl::Cast { input }, cx.ty(input).with_element(DType::I32))
}

/// `reshape` → `reshape`, by a cast of 64-bit sizes.
fn spell_reshape(cx: &Cx<'_>, op: Match<hlo::Reshape>) -> Rewrite {
    let shape = narrowed(cx, wide_list(cx, &cx.shape(op.result)?));
    replace(cx.build(tfl::Reshape { input: op.operand, shape }, cx.ty(op.result)))
}

/// `dynamic_reshape` → `reshape`, by a cast of the sizes.
fn spell_dynamic_reshape(cx: &Cx<'_>, op: Match<hlo::DynamicReshape>) -> Rewrite {
    let shape = narrowed(cx, op.output_shape);
    replace(cx.build(tfl::Reshape { input: op.operand, shape }, cx.ty(op.result)))
}

/// `transpose` → `transpose`, by a cast of 64-bit axes.
fn spell_transpose(cx: &Cx<'_>, op: Match<hlo::Transpose>) -> Rewrite {
    let axes = op.permutation.iter().map(|&it| it as i128).collect();
    let axes = Tensor::from_ints(DType::I64, &[op.permutation.len()], axes);
    let perm = narrowed(cx, cx.pseudo_const(cx.build_constant(axes))?);
    replace(cx.build(tfl::Transpose { input: op.operand, perm }, cx.ty(op.result)))
}

/// A `reverse` of neighbouring axes → `reverse_v2`, by a cast of 64-bit axes.
fn spell_reverse(cx: &Cx<'_>, op: Match<hlo::Reverse>) -> Rewrite {
    guard!(!op.dimensions.is_empty() && op.dimensions.windows(2).all(|it| it[0] + 1 == it[1]));
    let axis = narrowed(cx, wide_list(cx, &op.dimensions));
    replace(cx.build(tfl::ReverseV2 { input: op.operand, axis }, cx.ty(op.result)))
}

/// `iota` → a broadcast of a `range`.
fn spell_iota(cx: &Cx<'_>, op: Match<hlo::Iota>) -> Rewrite {
    let (shape, axis, like) = (cx.shape(op.result)?, op.iota_dimension, op.result);
    guard!(matches!(cx.dtype(like)?, DType::I32 | DType::I64 | DType::F32));
    let [start, limit, delta] = [0, shape[axis], 1].map(|it| cx.scalar(like, it as f64));
    let range = tfl::Range { start: start?, limit: limit?, delta: delta? };
    let operand = cx.build(range, cx.ty(like).with_shape(&[shape[axis]]));
    if shape.len() == 1 {
        return replace(operand);
    }
    let row = movement::aligned(&[shape[axis]], &[axis], shape.len());
    let input = cx.build(hlo::Reshape { operand }, cx.ty(like).with_shape(&row));
    replace(cx.build(tfl::BroadcastTo { input, shape: wide_list(cx, &shape) }, cx.ty(like)))
}

/// A `select` of three tensors of one shape → `select`.
fn spell_select(cx: &Cx<'_>, op: Match<hlo::Select>) -> Rewrite {
    guard!(cx.rank(op.pred)? == cx.rank(op.result)? && cx.dtype(op.result).is_ok());
    let select = tfl::Select { condition: op.pred, x: op.on_true, y: op.on_false };
    replace(cx.build(select, cx.ty(op.result)))
}

/// A `bitcast_convert` that changes nothing → a `bitcast` all the same.
fn spell_bitcast(cx: &Cx<'_>, op: Match<hlo::BitcastConvert>) -> Rewrite {
    guard!(cx.ty(op.operand) == cx.ty(op.result));
    replace(cx.build(tfl::Bitcast { input: op.operand }, cx.ty(op.result)))
}

/// `is_finite(x)` → `x − x = 0`.
fn spell_is_finite(cx: &Cx<'_>, op: Match<hlo::IsFinite>) -> Rewrite {
    let x = Expr::plain(cx, op.x)?;
    replace((x - op.x).eq(0.0).value)
}

/// `expm1(x)` → `exp(x) − 1`, and `log1p(x)` → `log(x + 1)`, which round more near zero.
fn spell_near_one(cx: &Cx<'_>, op: Match<Unary>) -> Rewrite {
    guard!(cx.is_float(op.input));
    match (op.function, Expr::new(cx, op.input)) {
        (UnaryFn::Expm1, x) => replace((x.exp() - 1.0).value),
        (UnaryFn::Log1p, x) => replace((x + 1.0).log().value),
        _ => Err(NoMatch),
    }
}
