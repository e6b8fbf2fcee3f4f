//! The spellings of LiteRT's converter, which tools that read its output expect. `build` has
//! shorter or more accurate ones.

use reknit_ir::IntoOp;
use reknit_passes::{
    import::stablehlo::{dot, dynamic_sizes, elementwise, gather, movement},
    kernels::rank,
    prelude::*,
    shared::{expr::Expr, slices},
};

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
    spell_integer_power,
    spell_quantize,
    spell_slice,
    spell_dynamic_slice,
    spell_dynamic_broadcast,
    spell_dot_general,
    spell_in_lower_rank,
];
pub(super) const BROADCASTS: &[Rule] = rules![absorb_any_broadcast];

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
    let perm = narrowed(cx, cx.pseudo_const(cx.dims_as(DType::I64, &op.permutation))?);
    replace(cx.build(tfl::Transpose { input: op.operand, perm }, cx.ty(op.result)))
}

/// A `reverse` of neighbouring axes → `reverse_v2`, by a cast of 64-bit axes.
fn spell_reverse(cx: &Cx<'_>, op: Match<hlo::Reverse>) -> Rewrite {
    guard!(!op.dimensions.is_empty() && shape::are_consecutive(&op.dimensions));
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

/// The builtin op for an elementwise one. Unlike in `build`, a power of integers has one.
fn counterpart(cx: &Cx<'_>, op: &Op) -> Attempt<Op> {
    match op.view() {
        Some(Binary { function: BinaryFn::Pow, lhs, rhs, .. }) => {
            Ok(tfl::Pow { lhs, rhs }.into_op())
        }
        _ => elementwise::counterpart(cx, op),
    }
}

/// `op(broadcast(x), y)` → the builtin `op(x, y)`, also where the shapes are static.
fn absorb_any_broadcast(cx: &Cx<'_>, op: Match<dynamic_sizes::Pointwise>) -> Rewrite {
    dynamic_sizes::absorb_broadcasts(cx, &op, counterpart)
}

/// `power` of integers → `pow`.
fn spell_integer_power(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.function == BinaryFn::Pow && op.kind.builtin.is_none() && !cx.is_float(op.result));
    replace(cx.build(tfl::Pow { lhs: op.lhs, rhs: op.rhs }, cx.ty(op.result)))
}

/// `uniform_quantize` → `quantize`, even of a constant.
fn spell_quantize(cx: &Cx<'_>, op: Match<hlo::UniformQuantize>) -> Rewrite {
    replace(cx.quantize(op.operand, cx.ty(op.result)))
}

/// `slice` → `strided_slice`, even if it skips no elements.
fn spell_slice(cx: &Cx<'_>, op: Match<hlo::Slice>) -> Rewrite {
    replace(slices::strided_cut(cx, op.operand, &movement::cuts_of(cx, &op)?))
}

/// `dynamic_slice` → `slice`, with 64-bit sizes.
fn spell_dynamic_slice(cx: &Cx<'_>, op: Match<hlo::DynamicSlice>) -> Rewrite {
    guard!(cx.sizes(op.operand)? != op.slice_sizes);
    let (begin, size) = (gather::clamped_starts(cx, &op)?, wide_list(cx, &op.slice_sizes));
    replace(cx.build(tfl::Slice { input: op.operand, begin, size }, cx.ty(op.result)))
}

/// `dynamic_broadcast_in_dim` → `broadcast_to`, with the sizes in the type that they have.
fn spell_dynamic_broadcast(cx: &Cx<'_>, op: Match<hlo::DynamicBroadcastInDim>) -> Rewrite {
    let rank = cx.sizes(op.result)?.len();
    let input = movement::align(cx, op.operand, &op.broadcast_dimensions, rank)?;
    replace(cx.build(tfl::BroadcastTo { input, shape: op.output_dimensions }, cx.ty(op.result)))
}

/// `dot_general` → a `batch_matmul` whose rows lie along one axis.
fn spell_dot_general(cx: &Cx<'_>, op: Match<hlo::DotGeneral>) -> Rewrite {
    dot::multiply(cx, op, 1, Some(false))
}

/// An op of more dimensions than its kernel takes → ops of fewer, whose slices are all strided.
fn spell_in_lower_rank(cx: &Cx<'_>, op: Match<rank::RankLimited>) -> Rewrite {
    rank::lower_rank_with(cx, op, |cx, input, cuts| Ok(slices::strided_cut(cx, input, cuts)))
}
