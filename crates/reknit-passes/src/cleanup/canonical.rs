//! Rules that give `tfl` ops their one usual spelling.

use reknit_ir::{Body, Values, func};
use reknit_tensor::Tensor;

use crate::prelude::*;

pub(crate) const RULES: &[Rule] = rules![
    respell_constant,
    fold_shape,
    fold_rank,
    fold_product_with_zero,
    remove_idle_cast,
    remove_idle_squeeze,
    remove_idle_transpose,
    remove_idle_strided_slice,
    remove_whole_update,
    drop_empty_parts,
    drop_zero_bias,
    drop_zero_projection_bias,
    bypass_reshape,
    cancel_pack_of_unpack,
    pack_to_reshape,
    broadcast_to_reshape,
    narrow_slice_bounds,
    narrow_padding,
    squeeze_wide_transpose,
];

pub const SHAPES: &[Rule] = rules![fold_shape, fold_rank];

/// `pseudo_const` → `arith.constant`, wherever that can have the type.
pub fn respell_constant(cx: &Cx<'_>, op: Match<tfl::Const>) -> Rewrite {
    let (constant, ty) = (cx.constant(op.result)?, cx.ty(op.result));
    guard!(func::can_hold(&constant, &ty));
    replace(cx.build_constant(constant))
}

reknit_ir::families! {
    /// `shape`, in LiteRT's dialect or TensorFlow's.
    Shape = |kind| kind.twin.unwrap_or(kind) == tfl::Shape::KIND;
    /// `rank`, likewise.
    Rank = |kind| kind.twin.unwrap_or(kind) == tfl::Rank::KIND;
}

/// `shape(x)` → the sizes of `x`, if they are all known.
fn fold_shape(cx: &Cx<'_>, op: Match<Shape>) -> Rewrite {
    let sizes = cx.shape(op.operands[0])?;
    let values = sizes.iter().map(|&size| size as i128).collect();
    let sizes = Tensor::from_ints(cx.dtype(op.result)?, &[sizes.len()], values);
    replace(cx.build_constant_for(op.kind, sizes, &cx.ty(op.result))?)
}

/// `rank(x)` → the number of the axes of `x`.
fn fold_rank(cx: &Cx<'_>, op: Match<Rank>) -> Rewrite {
    let rank = cx.rank(op.operands[0])? as f64;
    let rank = Tensor::splat(cx.dtype(op.result)?, &cx.shape(op.result)?, rank);
    replace(cx.build_constant_for(op.kind, rank, &cx.ty(op.result))?)
}

/// `x · 0` → `0`.
fn fold_product_with_zero(cx: &Cx<'_>, op: Match<tfl::Mul>) -> Rewrite {
    let is_zero = |value| cx.is_splat_of(value, 0.0);
    guard!(
        op.fused_activation_function == Activation::None && (is_zero(op.lhs) || is_zero(op.rhs))
    );
    let (x, dtype) = (if is_zero(op.lhs) { op.rhs } else { op.lhs }, cx.dtype(op.result)?);
    require!(
        !dtype.is_float() || cx.is_input(x),
        "the model may compute a NaN here, which the product keeps"
    );
    replace(cx.build_constant(Tensor::splat(dtype, &cx.shape(op.result)?, 0.0)))
}

/// A `cast` to the same type, dynamic or not → its operand.
fn remove_idle_cast(cx: &Cx<'_>, op: Match<tfl::Cast>) -> Rewrite {
    guard!(cx.ty(op.input) == cx.ty(op.result));
    replace(op.input)
}

/// A `squeeze` that keeps the rank → its operand.
fn remove_idle_squeeze(cx: &Cx<'_>, op: Match<tfl::Squeeze>) -> Rewrite {
    guard!(cx.rank(op.input).is_ok() && cx.ty(op.input) == cx.ty(op.result));
    replace(op.input)
}

/// A `transpose` that moves no axis → its operand.
fn remove_idle_transpose(cx: &Cx<'_>, op: Match<tfl::Transpose>) -> Rewrite {
    guard!(cx.ty(op.input) == cx.ty(op.result) && shape::is_identity(&cx.permutation(&op)?));
    replace(op.input)
}

/// A `strided_slice` that takes every element, forwards → its operand.
fn remove_idle_strided_slice(cx: &Cx<'_>, op: Match<tfl::StridedSlice>) -> Rewrite {
    let ty = cx.ty(op.result);
    guard!(cx.ty(op.input) == ty && ty.static_shape().is_some());
    guard!(cx.ints(op.strides)?.iter().all(|&stride| stride == 1));
    replace(op.input)
}

/// `dynamic_update_slice(x, y, 0)` → `y`, if `y` covers all of `x`.
fn remove_whole_update(cx: &Cx<'_>, op: Match<tfl::DynamicUpdateSlice>) -> Rewrite {
    let ty = cx.ty(op.result);
    guard!(ty.static_shape().is_some() && cx.ty(op.update) == ty && cx.ty(op.operand) == ty);
    guard!(cx.splat(op.start_indices)? == 0.0);
    let is_argument = cx.body().arguments(Body::ENTRY).contains(&op.operand);
    require!(
        !is_argument || !cx.body().results(Body::ENTRY).contains(&op.result),
        "it writes from an input to an output, which may share one buffer, as a cache does"
    );
    replace(op.update)
}

/// `concatenation(x, empty, y)` → `concatenation(x, y)`, and `concatenation(x, empty)` → `x`.
pub(crate) fn drop_empty_parts(cx: &Cx<'_>, op: Match<tfl::Concatenation>) -> Rewrite {
    let adds_nothing = |&value: &Value| {
        let ty = cx.ty(value);
        ty.shape().is_some_and(|sizes| {
            shape::axis(op.axis.into(), sizes.len()).is_some_and(|at| sizes[at] == 0)
        })
    };
    let values: Values = op.values.iter().copied().filter(|it| !adds_nothing(it)).collect();
    guard!((1..op.values.len()).contains(&values.len()));
    let ty = cx.ty(op.result);
    match values[..] {
        [only] if cx.ty(only) == ty && op.fused_activation_function == Activation::None => {
            replace(only)
        }
        _ => replace(cx.build(tfl::Concatenation { values, ..op.view }, ty)),
    }
}

/// `fully_connected(x, w, 0)` → `fully_connected(x, w)`.
fn drop_zero_bias(cx: &Cx<'_>, op: Match<tfl::FullyConnected>) -> Rewrite {
    guard!(cx.splat(op.bias)? == 0.0);
    replace(cx.build(cx.body()[op.id].with_operand(2, cx.absent()), cx.ty(op.result)))
}

/// An `lstm` whose projection has a bias of zero → the same without it.
fn drop_zero_projection_bias(cx: &Cx<'_>, op: Match<tfl::Lstm>) -> Rewrite {
    let (old, at) = (&cx.body()[op.id], 17);
    guard!(cx.splat(op.projection_bias)? == 0.0);
    require!(
        cx.body().ops(old.regions[0]).next().is_none(),
        "its region holds ops for calibration"
    );
    let new = Op { regions: old.regions.clone(), ..old.with_operand(at, cx.absent()) };
    replace(cx.build(new, cx.ty(op.result)))
}

/// `reshape(reshape(x), s)` → `reshape(x, s)`, for any `s`.
fn bypass_reshape(cx: &Cx<'_>, outer: Match<tfl::Reshape>) -> Rewrite {
    let input = cx.def::<tfl::Reshape>(outer.input)?.input;
    replace(cx.build(tfl::Reshape { input, ..outer.view }, cx.ty(outer.result)))
}

/// `pack(unpack(x))` → `x`, if every part goes back where it was.
fn cancel_pack_of_unpack(cx: &Cx<'_>, pack: Match<tfl::Pack>) -> Rewrite {
    let unpack = cx.def::<tfl::Unpack>(*pack.values.first().ok_or(NoMatch)?)?;
    guard!(cx.body()[unpack.id].results == pack.values);
    let rank = cx.rank(unpack.input)?;
    require!(
        shape::axis(pack.axis.into(), rank) == shape::axis(unpack.axis.into(), rank),
        "the parts are stacked along another axis"
    );
    replace(unpack.input)
}

/// `pack(x)` → `reshape(x)`.
fn pack_to_reshape(cx: &Cx<'_>, op: Match<tfl::Pack>) -> Rewrite {
    let [input] = op.values[..] else { return Err(NoMatch) };
    replace(cx.reshape(input, &cx.shape(op.result)?)?)
}

/// A `broadcast_to` that repeats nothing → `reshape`.
fn broadcast_to_reshape(cx: &Cx<'_>, op: Match<tfl::BroadcastTo>) -> Rewrite {
    let (from, to) = (cx.ty(op.input), cx.ty(op.result));
    guard!(from.static_shape().zip(to.static_shape()).is_some_and(|(a, b)| count(a) == count(b)));
    replace(cx.build(tfl::Reshape { input: op.input, shape: cx.cast(op.shape, DType::I32) }, to))
}

/// `slice` with constant bounds of 64 bits → of 32, which every delegate takes.
fn narrow_slice_bounds(cx: &Cx<'_>, op: Match<tfl::Slice>) -> Rewrite {
    let (begin, size) = (narrowed(cx, op.begin)?, narrowed(cx, op.size)?);
    replace(cx.build(tfl::Slice { begin, size, ..op.view }, cx.ty(op.result)))
}

/// `pad` by constant sizes of 64 bits → of 32.
fn narrow_padding(cx: &Cx<'_>, op: Match<tfl::Pad>) -> Rewrite {
    let padding = narrowed(cx, op.padding)?;
    replace(cx.build(tfl::Pad { padding, ..op.view }, cx.ty(op.result)))
}

fn narrowed(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let constant = cx.constant(value)?;
    guard!(constant.dtype() == DType::I64);
    require!(cx.holds(value, Property::FitsI32), "a size does not fit in 32 bits");
    Ok(cx.i32s(constant.shape(), cx.ints(value)?))
}

/// A `transpose` of more axes than its kernel takes → one of those that do not have size one.
fn squeeze_wide_transpose(cx: &Cx<'_>, op: Match<tfl::Transpose>) -> Rewrite {
    let limit = tfl::Transpose::KIND.kernel.max_rank;
    guard!(cx.rank(op.input)? > limit);
    let (from, permutation) = (cx.shape(op.input)?, cx.permutation(&op)?);
    let kept: Dims = (0..from.len()).filter(|&axis| from[axis] != 1).collect();
    require!(kept.len() <= limit, "more than {limit} of its axes have a size other than one");
    let moved: Dims =
        permutation.iter().filter_map(|axis| kept.iter().position(|it| it == axis)).collect();
    let squeezed = cx.transpose(cx.reshape(op.input, &pick(&from, &kept))?, &moved)?;
    replace(cx.reshape(squeezed, &cx.shape(op.result)?)?)
}
