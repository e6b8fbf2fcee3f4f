//! Forms that the `tfl` dialect allows, and that LiteRT's kernels refuse or get wrong.

use reknit_tensor::Tensor;

use crate::{prelude::*, quantize::quantize_bias};

pub(super) const RULES: &[Rule] = rules![unfuse_activation, add_missing_bias];

/// An activation that the op's kernel would not apply → an op of its own.
fn unfuse_activation(cx: &Cx<'_>, op: Match<Activatable>) -> Rewrite {
    let function = op.activation().function().ok_or(NoMatch)?;
    guard!(function == UnaryFn::Tanh || op.kind == tfl::Concatenation::KIND);
    require!(
        function != UnaryFn::Tanh || cx.is_float(op.result),
        "the value before the `tanh` has no scale"
    );
    let plain = cx.build(op.with_attr(Activation::ATTR, Activation::None), cx.ty(op.result));
    replace(cx.unary(function, plain)?)
}

/// A convolution with no bias → one with a bias of zeros.
fn add_missing_bias(cx: &Cx<'_>, layer: Match<Affine>) -> Rewrite {
    guard!(layer.kind != tfl::FullyConnected::KIND && cx.is_absent(layer.bias()));
    let channels = cx.shape(layer.filter())?[layer.channel_axis()];
    let mut bias = cx.build_constant(Tensor::splat(DType::F32, &[channels], 0.0));
    if let Some(input) = cx.ty(layer.input()).quantization() {
        let (filter, (scale, _)) = (cx.ty(layer.filter()), input.per_tensor().ok_or(NoMatch)?);
        bias = quantize_bias(cx, bias, scale, filter.quantization().ok_or(NoMatch)?)?;
    }
    replace(cx.build(layer.with_operand(2, bias), cx.ty(layer.result)))
}
