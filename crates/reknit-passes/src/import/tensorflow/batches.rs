//! What Keras leaves around a batch of unknown size. The rules for builtin ops move only reshapes
//! of static shapes.

use reknit_ir::{DYNAMIC, Traits, Values};

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![settle_reshape, sink_squeeze, cancel_squeeze];

reknit_ir::families! {
    /// An op of TensorFlow that works on each element apart.
    Pointwise = |kind| kind.dialect() == "tf" && kind.is(Traits::ELEMENTWISE) || kind == tf::BiasAdd::KIND;
}

/// A `Reshape` to a computed shape → one to a constant, if at most one size is dynamic, as a batch is.
fn settle_reshape(cx: &Cx<'_>, op: Match<tf::Reshape>) -> Rewrite {
    guard!(cx.constant(op.shape).is_err());
    let sizes = cx.sizes(op.result)?;
    require!(
        sizes.iter().filter(|&&it| it == DYNAMIC).count() <= 1 && !sizes.contains(&0),
        "its sizes do not follow from the number of its elements"
    );
    replace(cx.build(tf::Reshape { input: op.input, shape: cx.dims(&sizes) }, cx.ty(op.result)))
}

/// `op(Squeeze(x), c)` → `Squeeze(op(x, c))`, for a `c` along the channels, so that it fuses with the
/// convolution that stands for a 1-D one.
fn sink_squeeze(cx: &Cx<'_>, op: Match<Pointwise>) -> Rewrite {
    let squeeze =
        op.operands.iter().find_map(|&it| cx.def::<tf::Squeeze>(it).ok()).ok_or(NoMatch)?;
    let (inner, outer) = (cx.sizes(squeeze.input)?, cx.sizes(squeeze.result)?);
    let axes = shape::axes(&squeeze.squeeze_dims.0, inner.len()).ok_or(NoMatch)?;
    guard!(
        outer.contains(&DYNAMIC) && cx.sizes(op.result)? == outer && tf::channel_axis(&op, 3) == 2
    );
    guard!(
        !axes.is_empty() && !axes.contains(&(inner.len() - 1)) && cx.has_one_user(squeeze.result)
    );
    let operand = |&operand: &Value| {
        if operand == squeeze.result {
            return Ok(squeeze.input);
        }
        guard!(cx.constant(operand)?.shape().iter().rev().skip(1).all(|&size| size == 1));
        Ok(operand)
    };
    let operands = op.operands.iter().map(operand).collect::<Attempt<Values>>()?;
    let input = cx.build(op.with_operands(operands), cx.ty(op.result).with_shape(&inner));
    replace(cx.build(tf::Squeeze { input, ..squeeze.view }, cx.ty(op.result)))
}

/// `ExpandDims(Squeeze(x))` → `x`, for the same axis.
fn cancel_squeeze(cx: &Cx<'_>, expand: Match<tf::ExpandDims>) -> Rewrite {
    let (squeeze, axis) =
        (cx.def::<tf::Squeeze>(expand.input)?, cx.axis(expand.dim, expand.result)?);
    guard!(cx.ty(squeeze.input) == cx.ty(expand.result));
    guard!(shape::axes(&squeeze.squeeze_dims.0, cx.rank(squeeze.input)?) == Some(dims![axis]));
    replace(squeeze.input)
}
