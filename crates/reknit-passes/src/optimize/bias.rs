//! Convolutions without a bias, which other rules would fuse into and the kernels need.

use reknit_tensor::Tensor;

use crate::{prelude::*, shared::quantized::quantize_bias};

pub(super) const BIASES: &[Rule] = rules![add_missing_bias];

/// A convolution with no bias → one with a bias of zeros.
pub(crate) fn add_missing_bias(cx: &Cx<'_>, layer: Match<Affine>) -> Rewrite {
    guard!(layer.kind != tfl::FullyConnected::KIND && cx.is_absent(layer.bias()));
    let channels = cx.shape(layer.filter())?[layer.channel_axis()];
    let mut bias = cx.build_constant(Tensor::splat(DType::F32, &[channels], 0.0));
    if let Some(input) = cx.ty(layer.input()).quantization() {
        let (filter, (scale, _)) = (cx.ty(layer.filter()), input.per_tensor().ok_or(NoMatch)?);
        bias = quantize_bias(cx, bias, scale, filter.quantization().ok_or(NoMatch)?)?;
    }
    replace(cx.build(layer.with_operand(2, bias), cx.ty(layer.result)))
}
