//! The reductions over windows that LiteRT has an op for.

use reknit_ir::{DYNAMIC, OpKind};
use reknit_tensor::{Comparison, Tensor, WindowAxis};

use super::{
    known,
    reduce::with_init,
    region,
    window::{self, Windowed},
};
use crate::{
    prelude::*,
    shared::{dynamic, expr::Expr, layers},
};

pub(super) const IDIOMS: &[Rule] = rules![recognize_average_pool];
pub const RULES: &[Rule] = rules![legalize_cumsum, legalize_pooling];

/// The axes along which a window does anything.
pub(super) fn sliding_axes(window: &[WindowAxis]) -> Dims {
    (0..window.len()).filter(|&axis| window[axis] != WindowAxis::UNIT).collect()
}

/// A sum over windows that reach from one end of an axis to each element → `cumsum`.
fn legalize_cumsum(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let (input, window) = (op.operands[0], op.window()?);
    guard!(region::function(cx, op.id)? == BinaryFn::Add && cx.is_splat_of(op.operands[1], 0.0));
    let &[axis] = &sliding_axes(&window)[..] else { return Err(NoMatch) };
    let WindowAxis { size, stride: 1, dilation: 1, padding: Edge { low, high, interior: 0 } } =
        window[axis]
    else {
        return Err(NoMatch);
    };
    guard!(
        size >= cx.sizes(input)?[axis] && low.min(high) == 0 && low.max(high) == size as i64 - 1
    );
    let sum = tfl::Cumsum {
        input,
        axis: cx.i32s(&[], [axis as i64]),
        exclusive: false,
        reverse: high > 0,
    };
    replace(cx.build(sum, cx.ty(op.result)))
}

/// A `reduce_window` of floats along at most two axes → `max_pool_2d` or `average_pool_2d`.
fn legalize_pooling(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let (function, init) = (region::function(cx, op.id)?, op.operands[1]);
    guard!(matches!(function, BinaryFn::Max | BinaryFn::Min | BinaryFn::Add));
    replace(as_images(cx, &op, |image, window| {
        let negated = |value| cx.unary(UnaryFn::Neg, value);
        let pooled = |kind, image, fill, can_pad| {
            Attempt::Ok(pool(
                cx,
                kind,
                window::apply(cx, image, &window, Some(fill), can_pad)?,
                window,
            ))
        };
        let total = match function {
            BinaryFn::Max => pooled(tfl::MaxPool2d::KIND, image, init, true)?,
            BinaryFn::Min => {
                negated(pooled(tfl::MaxPool2d::KIND, negated(image)?, negated(init)?, true)?)?
            }
            // LiteRT's average leaves its own padding out of the count, so all padding is explicit.
            _ => {
                let mean = Expr::new(cx, pooled(tfl::AveragePool2d::KIND, image, init, false)?);
                (mean * (window[0].size * window[1].size) as f64).value
            }
        };
        with_init(cx, function, total, init)
    })?)
}

/// The sum of each window, over the number of its elements that are not padding → `average_pool_2d`.
fn recognize_average_pool(cx: &Cx<'_>, op: Match<hlo::Divide>) -> Rewrite {
    let transpose = cx.def::<hlo::Transpose>(op.lhs).ok();
    let sum = cx.def::<hlo::ReduceWindow>(transpose.as_ref().map_or(op.lhs, |it| it.operand))?;
    guard!(region::function(cx, sum.id)? == BinaryFn::Add && cx.is_splat_of(sum.operands[1], 0.0));
    let (window, sizes, dtype) = (sum.window()?, cx.sizes(sum.operands[0])?, cx.dtype(op.result)?);
    let permutation = transpose.map_or((0..sizes.len()).collect(), |it| it.view.permutation);
    let divisor = known::values(cx, op.rhs)?.transpose(&shape::invert(&permutation))?;
    let pooled = as_images(cx, &sum, |image, window| {
        let windowed = window::apply(cx, image, &window, None, true)?;
        guard!(windowed.input == image);
        Ok(pool(cx, tfl::AveragePool2d::KIND, windowed, window))
    });
    let pooled = pooled.or(Err(NoMatch))?;
    let plane =
        shape::reduced(&sizes, &shape::other_axes(sizes.len(), &sliding_axes(&window)), true);
    guard!(count(&plane) != DYNAMIC);
    let [zero, ones] = [Tensor::splat(dtype, &[], 0.0), Tensor::splat(dtype, &plane, 1.0)];
    let counts = ones.reduce_window(BinaryFn::Add, &zero, &window)?;
    guard!(divisor.compare(Comparison::Eq, &counts)?.all(|it| it != 0.0));
    replace(cx.transpose(pooled, &permutation)?)
}

/// Runs `pool` on the input of `op` as `[batch, rows, columns, channels]`.
fn as_images(
    cx: &Cx<'_>,
    op: &Match<hlo::ReduceWindow>,
    pool: impl FnOnce(Value, [WindowAxis; 2]) -> Attempt<Value>,
) -> Attempt<Value> {
    let (input, window) = (op.operands[0], op.window()?);
    let (sizes, sliding) = (cx.sizes(input)?, sliding_axes(&window));
    require!(cx.is_float(input), "LiteRT pools only floats");
    require!(window.iter().all(|axis| axis.dilation == 1), "LiteRT's pools have no dilation");
    require!(sliding.len() <= 2, "its window slides along more than two axes");

    // The first of the other axes is the batch, and the rest together are the channels.
    let others = shape::other_axes(sizes.len(), &sliding);
    let (batch, channels) = others.split_at(others.len().min(1));
    let order = concat(&[batch, &sliding, channels]);
    let size = |axes: &[usize]| count(&pick(&sizes, axes));
    let (rows, columns) = sliding.split_at(sliding.len().saturating_sub(1));
    let image = dynamic::reshape(
        cx,
        cx.transpose(input, &order)?,
        &[batch, rows, columns, channels].map(size),
    )?;
    let window =
        [rows, columns].map(|axis| axis.first().map_or(WindowAxis::UNIT, |&axis| window[axis]));
    let ordered = dynamic::reshape(cx, pool(image, window)?, &pick(&cx.sizes(op.result)?, &order))?;
    cx.transpose(ordered, &shape::invert(&order))
}

fn pool(cx: &Cx<'_>, kind: OpKind, windowed: Windowed, window: [WindowAxis; 2]) -> Value {
    let Windowed { input, padding, shape } = windowed;
    cx.build(layers::pool_2d(kind, input, padding, window), cx.ty(input).with_shape(&shape))
}
