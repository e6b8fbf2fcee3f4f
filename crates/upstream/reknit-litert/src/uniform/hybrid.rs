//! Layers of floats whose weights are quantized.

use reknit_passes::{
    import::prepare::quantized_layers::{Product, filter_layout, laid_out},
    prelude::*,
    shared::quantized::require_weights,
};
use reknit_tensor::ConvDims;

pub(super) const RULES: &[Rule] = rules![dequantize_hlo_weights];

/// A product of floats and quantized weights → a product with `dequantize` of the weights.
fn dequantize_hlo_weights(cx: &Cx<'_>, op: Match<Product>) -> Rewrite {
    let (input, mut filter, mut product) = (op.operands[0], op.operands[1], op.view.0.clone());
    let ty = cx.ty(filter);
    let weights = ty.quantization().ok_or(NoMatch)?;
    guard!(cx.is_float(op.result) && cx.dtype(input)? == weights.expressed);
    // `tfl-optimize` takes the `dequantize` into the layer only if no transpose comes between.
    if let Some(conv) = product.view::<hlo::Convolution>()
        && let (Ok(kernel), Ok(_)) = (filter_layout(cx, &conv), cx.constant(filter))
    {
        let old = &conv.dimension_numbers;
        let narrows = weights.axis.is_some() && require_weights(cx, filter, old.kernel[0]).is_ok();
        filter = laid_out(cx, filter, &pick(&old.kernel, &kernel), narrows)?;
        product = product.with_attr("dimension_numbers", ConvDims { kernel, ..old.clone() });
    }
    let floats = cx.real_values(filter, weights.expressed);
    replace(cx.build(product.with_operand(1, floats), cx.ty(op.result)))
}
