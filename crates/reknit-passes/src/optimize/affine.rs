//! Constants for each channel that fold into a convolution or a dense layer. A batch norm is a
//! few of them in a row.

use super::activation::require_fusable;
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![fuse_bias, fuse_scale];

/// Matches `layer ∘ c`, and gives the layer and `c` as a scalar or a vector over the channels.
fn layer_and_constant(cx: &Cx<'_>, op: &Match<Binary>) -> Attempt<(Match<Affine>, Value)> {
    let (x, c) = cx.with_constant(op)?;
    let layer = cx.def::<Affine>(x)?;
    guard!(cx.is_float(op.result));
    require_fusable(cx, &layer, x)?;
    require!(cx.ty(x) == cx.ty(op.result), "the constant broadcasts the layer's result");
    let shape = cx.shape(c)?;
    require!(
        count(&shape) == *shape.last().unwrap_or(&1),
        "the constant varies along more than the channels"
    );
    require!(
        cx.is_absent(layer.bias()) || cx.is_plain_constant(layer.bias()),
        "the layer's bias is not a constant"
    );
    Ok((layer, cx.reshape(c, &[count(&shape)])?))
}

/// `layer(x, w, b) ± c` → `layer(x, w, b ± c)`.
fn fuse_bias(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Add | BinaryFn::Sub));
    let (layer, c) = layer_and_constant(cx, &op)?;
    let channels = cx.shape(layer.filter())?[layer.channel_axis()];
    let is_zero =
        cx.is_absent(layer.bias()) || cx.splat(layer.bias()).is_ok_and(|bias| bias == 0.0);
    let bias = match op.function {
        BinaryFn::Add if is_zero => c,
        _ if is_zero => cx.unary(UnaryFn::Neg, c)?,
        function => cx.binary(function, cx.reshape(layer.bias(), &[channels])?, c)?,
    };
    let fused = layer.with_operand(2, cx.broadcast_to(bias, &[channels])?);
    replace(cx.build(fused.with_attr(Activation::ATTR, op.activation), cx.ty(op.result)))
}

/// `layer(x, w, b) · c` → `layer(x, w · c, b · c)`, and the same for a division.
fn fuse_scale(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(matches!(op.function, BinaryFn::Mul | BinaryFn::Div));
    let (layer, c) = layer_and_constant(cx, &op)?;
    require!(
        cx.is_plain_constant(layer.filter()) && cx.is_float(layer.filter()),
        "the layer's weights are not a float constant"
    );
    // Otherwise a sum of infinities of both signs would be a NaN where there was none.
    require!(cx.holds(c, Property::Finite), "the constant is not finite");
    require!(
        op.function == BinaryFn::Mul || cx.holds(c, Property::NonZero),
        "the divisor holds a zero"
    );

    let mut along_channels = Dims::from_elem(1, cx.rank(layer.filter())?);
    along_channels[layer.channel_axis()] = cx.shape(c)?[0];
    let filter = cx.binary(op.function, layer.filter(), cx.reshape(c, &along_channels)?)?;
    let bias = if cx.is_absent(layer.bias()) {
        layer.bias()
    } else {
        cx.binary(op.function, layer.bias(), c)?
    };
    let fused = layer.with_operands([layer.input(), filter, bias]);
    replace(cx.build(fused.with_attr(Activation::ATTR, op.activation), cx.ty(op.result)))
}
