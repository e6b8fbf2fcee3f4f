//! Reductions over whole axes, and over windows.

use reknit_ir::{Computes, OpId};
use reknit_tensor::WindowAxis;

use super::window::{self, Windowed};
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![legalize_reduce, legalize_pooling];

/// The function that a reduction with one input applies.
fn function(cx: &Cx<'_>, op: OpId) -> Attempt<BinaryFn> {
    let op = &cx.body()[op];
    require!(op.results.len() == 1, "it reduces several tensors together, as an arg-max does");
    let function = hlo::reducer(cx.body(), op.regions[0]);
    function
        .ok_or_else(|| blocked!("its function is not a single sum, product, maximum or minimum"))
}

/// `reduce` → `sum`, `reduce_max` and the like, combined with the initial value.
fn legalize_reduce(cx: &Cx<'_>, op: Match<hlo::Reduce>) -> Rewrite {
    let (function, input, init) = (function(cx, op.id)?, op.operands[0], op.operands[1]);
    let kind = tfl::computing(Computes::Reduce(function));
    let kind = kind.ok_or_else(|| blocked!("LiteRT has no reduction by this function"))?;
    replace(cx.binary(function, cx.reduce(kind, input, &op.dimensions, false)?, init)?)
}

/// A `reduce_window` along at most two axes → `max_pool_2d` or `average_pool_2d`.
fn legalize_pooling(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let (function, input, init) = (function(cx, op.id)?, op.operands[0], op.operands[1]);
    require!(cx.is_float(input), "LiteRT pools only floats");
    let (window, shape) = (op.window()?, cx.shape(input)?);
    require!(window.iter().all(|axis| axis.dilation == 1), "LiteRT's pools have no dilation");
    let sliding: Dims = (0..shape.len()).filter(|&axis| window[axis] != WindowAxis::UNIT).collect();
    require!(sliding.len() <= 2, "its window slides along more than two axes");

    // The first of the other axes is the batch, and the rest together are the channels.
    let others = shape::other_axes(shape.len(), &sliding);
    let (batch, channels) = others.split_at(others.len().min(1));
    let order = concat(&[batch, &sliding, channels]);
    let size = |axes: &[usize]| count(&pick(&shape, axes));
    let (rows, columns) = sliding.split_at(sliding.len().saturating_sub(1));
    let image =
        cx.reshape(cx.transpose(input, &order)?, &[batch, rows, columns, channels].map(size))?;
    let window =
        [rows, columns].map(|axis| axis.first().map_or(WindowAxis::UNIT, |&axis| window[axis]));

    let pooled = match function {
        BinaryFn::Max => max_pool(cx, image, window, init)?,
        BinaryFn::Min => {
            let negated = |value| cx.unary(UnaryFn::Neg, value);
            negated(max_pool(cx, negated(image)?, window, negated(init)?)?)?
        }
        BinaryFn::Add => sum_pool(cx, image, window, init)?,
        _ => return Err(blocked!("LiteRT has no pool for this function")),
    };
    let ordered = cx.reshape(pooled, &pick(&cx.shape(op.result)?, &order))?;
    replace(cx.transpose(ordered, &shape::invert(&order))?)
}

fn max_pool(cx: &Cx<'_>, image: Value, window: [WindowAxis; 2], init: Value) -> Attempt<Value> {
    let windowed = window::apply(cx, image, window, Some(init), true)?;
    cx.binary(BinaryFn::Max, pool(cx, tfl::MaxPool2d::KIND, windowed, window)?, init)
}

/// LiteRT's average leaves its own padding out of the count, so here all padding is explicit.
fn sum_pool(cx: &Cx<'_>, image: Value, window: [WindowAxis; 2], init: Value) -> Attempt<Value> {
    let windowed = window::apply(cx, image, window, Some(init), false)?;
    let taps = cx.scalar(image, (window[0].size * window[1].size) as f64)?;
    let sum =
        cx.binary(BinaryFn::Mul, pool(cx, tfl::AveragePool2d::KIND, windowed, window)?, taps)?;
    cx.binary(BinaryFn::Add, sum, init)
}

/// Both pools have the same attributes.
fn pool(
    cx: &Cx<'_>,
    kind: reknit_ir::OpKind,
    windowed: Windowed,
    [rows, columns]: [WindowAxis; 2],
) -> Attempt<Value> {
    let Windowed { input, padding, positions: [height, width] } = windowed;
    let pool = tfl::MaxPool2d {
        input,
        padding,
        filter_height: rows.size as i32,
        filter_width: columns.size as i32,
        stride_h: rows.stride as i32,
        stride_w: columns.stride as i32,
        fused_activation_function: Activation::None,
    };
    let shape = cx.shape(input)?;
    let ty = cx.ty(input).with_shape(&[shape[0], height, width, shape[3]]);
    Ok(cx.build(Op { kind, ..reknit_ir::IntoOp::into_op(pool) }, ty))
}
