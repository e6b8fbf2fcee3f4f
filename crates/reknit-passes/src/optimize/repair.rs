//! Forms that the `tfl` dialect allows, and that LiteRT's kernels refuse or get wrong.

use reknit_tensor::Tensor;

use super::reshape::is_per_tensor;
use crate::{joining, prelude::*, quantize::quantize_bias};

pub(super) const RULES: &[Rule] = rules![unfuse_activation, add_missing_bias, join_axes];
pub(super) const BIASES: &[Rule] = rules![add_missing_bias];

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

/// An op of too high a rank → the same op between reshapes, with neighbouring axes that it treats
/// alike joined.
fn join_axes(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let input = *op.operands.first().ok_or(NoMatch)?;
    guard!(cx.rank(input)? > reknit_runtimes::xnnpack::MAX_RANK && is_per_tensor(cx, &op));
    let whole = cx.shape(op.result)?;
    let lowered = if let Some(reduction) = op.view::<Reduction>() {
        joining::reduce(cx, &reduction)?
    } else if let Some(it) = op.view::<tfl::Concatenation>() {
        joining::concatenate(cx, &op, it.axis, it.fused_activation_function)?
    } else if [tfl::Softmax::KIND, tfl::FullyConnected::KIND].contains(&op.kind) {
        joining::by_rows(cx, &op)?
    } else {
        return Err(NoMatch);
    };
    replace(cx.reshape(lowered, &whole)?)
}
