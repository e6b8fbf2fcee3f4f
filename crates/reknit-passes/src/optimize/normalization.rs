//! Functions that scale each vector along an axis, and that frameworks spell out.

use reknit_ir::IntoOp;

use super::algebra::is_close;
use crate::prelude::*;

pub(super) const RULES: &[Rule] =
    rules![recognize_softmax, recognize_log_softmax, recognize_l2_normalization];
pub(super) const VARIANCES: &[Rule] = rules![centre_variance];

/// Matches a reduction of `input` along one axis, which it keeps, and gives the axis.
fn reduced_axis(
    cx: &Cx<'_>,
    value: Value,
    kind: reknit_ir::OpKind,
    input: Value,
) -> Attempt<usize> {
    // Broadcasting brings back the leading axes that a reshape drops.
    let kept = cx.def::<tfl::Reshape>(value).map_or(value, |reshape| reshape.input);
    if kept != value {
        let aligned = shape::with_rank(&cx.shape(value)?, cx.rank(input)?);
        guard!(cx.shape(kept)? == aligned && cx.rank(value)? <= cx.rank(input)?);
    }
    let op = cx.def::<Reduction>(kept)?;
    guard!(op.kind == kind && op.input() == input && op.keeps_dims());
    let &[axis] = &cx.axes(op.axes(), input)?[..] else {
        return Err(blocked!("it runs along more than one axis"));
    };
    Ok(axis)
}

/// `x`, if `value` is `x − max(x)` along `axis`, and else `value`. A softmax is the same of both.
fn unshifted(cx: &Cx<'_>, value: Value, axis: usize) -> Value {
    let is_shift = |sub: &Match<Binary>| {
        reduced_axis(cx, sub.rhs, tfl::ReduceMax::KIND, sub.lhs).is_ok_and(|it| it == axis)
    };
    cx.binary_of(value, BinaryFn::Sub).ok().filter(is_shift).map_or(value, |sub| sub.lhs)
}

/// Applies an op that works along the last axis, along `axis` of `x`.
fn along<O: IntoOp>(cx: &Cx<'_>, x: Value, axis: usize, op: impl Fn(Value) -> O) -> Rewrite {
    let axis_last = concat(&[&shape::other_axes(cx.rank(x)?, &[axis]), &[axis]]);
    let input = cx.transpose(x, &axis_last)?;
    replace(cx.transpose(cx.build(op(input), cx.ty(input)), &shape::invert(&axis_last))?)
}

/// `e / sum(e)`, where `e` is `exp(x − max(x))` or `exp(x)` → `softmax(x)`.
fn recognize_softmax(cx: &Cx<'_>, div: Match<tfl::Div>) -> Rewrite {
    guard!(div.fused_activation_function == Activation::None && cx.is_float(div.result));
    let exponent = cx.unary_of(div.lhs, UnaryFn::Exp)?;
    let axis = reduced_axis(cx, div.rhs, tfl::Sum::KIND, div.lhs)?;
    along(cx, unshifted(cx, exponent, axis), axis, |input| tfl::Softmax { input, beta: 1.0 })
}

/// `s − log(sum(exp(s)))`, where `s` is `x − max(x)` or `x` → `log_softmax(x)`.
fn recognize_log_softmax(cx: &Cx<'_>, sub: Match<tfl::Sub>) -> Rewrite {
    let total = cx.unary_of(sub.rhs, UnaryFn::Log)?;
    let powers = cx.def::<tfl::Sum>(total)?.input;
    guard!(cx.unary_of(powers, UnaryFn::Exp)? == sub.lhs);
    guard!(sub.fused_activation_function == Activation::None && cx.is_float(sub.result));
    let axis = reduced_axis(cx, total, tfl::Sum::KIND, powers)?;
    along(cx, unshifted(cx, sub.lhs, axis), axis, |input| tfl::LogSoftmax { input })
}

/// `x / max(√sum(x²), 10⁻⁶)` → `l2_normalization(x)`, also with `rsqrt` or the bound under the root.
fn recognize_l2_normalization(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    /// The kernel divides by no less than this.
    const LEAST_NORM: f64 = 1e-6;
    let root = match op.function {
        BinaryFn::Mul => UnaryFn::Rsqrt,
        BinaryFn::Div => UnaryFn::Sqrt,
        _ => return Err(NoMatch),
    };
    let unbounded = |value: Value| {
        let max = cx.binary_of(value, BinaryFn::Max);
        max.and_then(|max| cx.with_splat(&max)).unwrap_or((value, 0.0))
    };
    let parts = |(x, scale): (Value, Value)| {
        let (norm, least) = if root == UnaryFn::Sqrt { unbounded(scale) } else { (scale, 0.0) };
        let (total, least_square) = unbounded(cx.unary_of(norm, root)?);
        let squares = cx.def::<tfl::Sum>(total)?.input;
        let is_product = |mul: Match<Binary>| mul.lhs == x && mul.rhs == x;
        guard!(
            cx.unary_of(squares, UnaryFn::Square).is_ok_and(|it| it == x)
                || cx.binary_of(squares, BinaryFn::Mul).is_ok_and(is_product)
        );
        let axis = reduced_axis(cx, total, tfl::Sum::KIND, squares)?;
        Ok((x, axis, least.max(least_square.sqrt())))
    };
    let (input, axis, least) = op.orders().find_map(|it| parts(it).ok()).ok_or(NoMatch)?;
    guard!(op.activation == Activation::None && cx.dtype(input)? == DType::F32);
    require!(
        is_close(least, LEAST_NORM),
        "the kernel divides by at least {LEAST_NORM:e}, and this formula by at least {least:e}"
    );
    let rank = cx.rank(input)?;
    require!(axis + 1 == rank && rank <= 4, "it is not along the last of at most four axes");
    let fused_activation_function = Activation::None;
    replace(cx.build(tfl::L2Normalization { input, fused_activation_function }, cx.ty(input)))
}

/// `mean(x²) − mean(x)²` → `mean((x − mean(x))²)`, which a norm has half of already.
fn centre_variance(cx: &Cx<'_>, sub: Match<tfl::Sub>) -> Rewrite {
    let of_squares = cx.def::<tfl::Mean>(sub.lhs)?;
    let mean = cx.def::<tfl::Mean>(cx.unary_of(sub.rhs, UnaryFn::Square)?)?;
    let (x, axes) = (mean.input, cx.axes(mean.axes, mean.input)?);
    guard!(cx.unary_of(of_squares.input, UnaryFn::Square)? == x && cx.is_float(x));
    guard!(cx.axes(of_squares.axes, x)? == axes && mean.keep_dims && of_squares.keep_dims);
    // No mean of squares is negative.
    guard!(matches!(sub.fused_activation_function, Activation::None | Activation::Relu));
    [sub.lhs, sub.rhs, of_squares.input].into_iter().try_for_each(|it| cx.require_one_user(it))?;
    let is_centring = |&user: &reknit_ir::OpId| {
        cx.op::<tfl::Sub>(user).is_ok_and(|it| [it.lhs, it.rhs] == [x, mean.result])
    };
    let lacks_kernel = cx.rank(x)? > tfl::SquaredDifference::KIND.kernel.max_rank;
    let squares = match lacks_kernel || cx.users(mean.result).iter().any(is_centring) {
        // The norm's own difference may come later, and is merged with this one by `cse`.
        true => cx.unary(UnaryFn::Square, cx.binary(BinaryFn::Sub, x, mean.result)?)?,
        false => cx.binary(BinaryFn::SquaredDifference, x, mean.result)?,
    };
    replace(cx.reduce(tfl::Mean::KIND, squares, &axes, true)?)
}
