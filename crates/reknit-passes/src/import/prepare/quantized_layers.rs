//! Quantized convolutions and products. Either the op gives 8 bits itself, or it gives a 32-bit
//! sum, to which a bias may be added before it is quantized again.

use reknit_ir::{Attr, OpView, QuantType, Type, families};
use reknit_tensor::{Tensor, WindowAxis};

use crate::{
    import::stablehlo::build,
    prelude::*,
    shared::{
        layers,
        quantized::{accumulator, activation_parameters, require_weights},
    },
};

pub const RULES: &[Rule] = rules![legalize_quantized_convolution, legalize_quantized_dot];

families! {
    /// A convolution or a matrix product.
    Product = |kind| kind == hlo::Convolution::KIND || kind == hlo::DotGeneral::KIND;
    /// The last op of a quantized layer.
    LayerEnd = |kind| Product::accepts(kind) || kind == hlo::UniformQuantize::KIND;
}

struct Layer<V> {
    product: Match<V>,
    /// The sum of the product and the bias, if there is one.
    sum: Option<(Value, Value)>,
    input_scale: f64,
}

/// Matches the layer that ends in `end`.
fn layer<V: OpView>(cx: &Cx<'_>, end: &Match<LayerEnd>) -> Attempt<Layer<V>> {
    guard!(cx.ty(end.result).quantization().is_some() && !is_wide(&cx.ty(end.result)));
    let last = if end.kind == hlo::UniformQuantize::KIND { end.operands[0] } else { end.result };
    guard!(last == end.result || is_wide(&cx.ty(last)));
    let (product, sum) = match cx.def::<hlo::Add>(last) {
        Ok(add) if cx.def::<V>(add.lhs).is_ok() => (add.lhs, Some((last, add.rhs))),
        Ok(add) => (add.rhs, Some((last, add.lhs))),
        Err(_) => (last, None),
    };
    let (operands, product) = (cx.def::<Product>(product)?, cx.def::<V>(product)?);
    guard!(last == end.result || is_wide(&cx.ty(product.result)));
    let (step, _) = activation_parameters(&cx.ty(end.result))?;
    let (input_scale, _) = activation_parameters(&cx.ty(operands.operands[0]))?;
    if last != end.result {
        cx.require_one_user(last)?;
        cx.require_one_user(product.result)?;
        require_fine_sum(cx, &operands, step)?;
    }
    Ok(Layer { product, sum, input_scale })
}

pub fn is_wide(ty: &Type) -> bool {
    ty.quantization().is_some_and(|it| it.storage == DType::I32)
}

pub(super) fn scales(cx: &Cx<'_>, ty: &QuantType) -> Attempt<Vec<f64>> {
    Ok(cx.tensor(cx.build_constant(ty.scales.clone()))?.to_floats())
}

/// Whether two types have the same scales, but for their rounding to `f32`.
pub(super) fn scales_agree(cx: &Cx<'_>, a: &QuantType, b: &QuantType) -> Attempt<bool> {
    let (a, b) = (scales(cx, a)?, scales(cx, b)?);
    let pairs = a.iter().cycle().zip(b.iter().cycle());
    Ok(pairs.take(a.len().max(b.len())).all(|(a, b)| (a - b).abs() <= 1e-6 * a.abs()))
}

/// Checks that rounding a product to its 32-bit type loses nothing, or less than `step`.
pub(super) fn require_fine_sum(cx: &Cx<'_>, product: &Match<Product>, step: f64) -> Attempt<()> {
    let [input, filter, sum] =
        [product.operands[0], product.operands[1], product.result].map(|it| cx.ty(it));
    let (weights, sum) = filter.quantization().zip(sum.quantization()).ok_or(NoMatch)?;
    let (input_scale, _) = input.quantization().and_then(QuantType::per_tensor).ok_or(NoMatch)?;
    require!(
        scales_agree(cx, sum, &accumulator(cx, input_scale, weights)?)?
            || scales(cx, sum)?.iter().all(|&scale| scale <= step),
        "its 32-bit result is rounded more coarsely than the output"
    );
    Ok(())
}

/// A quantized constant with its axes permuted, as a `pseudo_qconst`.
pub fn laid_out(
    cx: &Cx<'_>,
    filter: Value,
    permutation: &[usize],
    narrows: bool,
) -> Attempt<Value> {
    let stored = cx.transpose(cx.build_constant(cx.constant(filter)?), permutation)?;
    let ty = build::permuted(&cx.ty(filter), permutation)?;
    let weights = ty.quantization().ok_or(NoMatch)?;
    let range = if narrows { (-127, 127) } else { weights.range };
    let ty = ty.with_element(QuantType { range, ..weights.clone() });
    cx.build_constant_as(cx.constant(stored)?, &ty)
}

/// The bias of a layer whose result has its channels along `axis`; zeros if it has none.
fn bias<V>(cx: &Cx<'_>, layer: &Layer<V>, filter: Value, axis: usize) -> Attempt<Value> {
    let channels = cx.sizes(layer.product.result)?[axis];
    guard!(channels != shape::DYNAMIC);
    let exact = accumulator(cx, layer.input_scale, cx.ty(filter).quantization().ok_or(NoMatch)?)?;
    let mut stored = Tensor::splat(DType::I32, &[channels], 0.0).into();
    if let Some((sum, addend)) = layer.sum {
        for ty in [sum, addend].map(|it| cx.ty(it)) {
            let given = ty.quantization().filter(|_| is_wide(&ty)).ok_or(NoMatch)?;
            require!(
                scales_agree(cx, given, &exact)?
                    && given.axis.is_none_or(|it| it == axis)
                    && given.zero_points.splat_value() == Some(0.0),
                "the bias does not have the scale of the products"
            );
        }
        stored = build::per_channel(cx, addend, axis)?;
    }
    // As in upstream's output, the values keep their shape. `build` flattens them.
    let qtype = Type::tensor(&[channels], exact);
    Ok(cx.build(tfl::QConst { qtype: qtype.clone(), value: Attr::Elements(stored) }, qtype))
}

/// Where a 2-D kernel wants the output channels, the height, the width and the input channels.
pub fn filter_layout(cx: &Cx<'_>, conv: &hlo::Convolution) -> Attempt<Dims> {
    let kernel = &conv.dimension_numbers.kernel;
    require!(kernel.len() == 4 && cx.rank(conv.rhs)? == 4, "it is not a 2-D convolution");
    let is_depthwise = conv.feature_group_count > 1 && cx.shape(conv.rhs)?[kernel[3]] == 1;
    Ok(if is_depthwise { dims![3, 1, 2, 0] } else { dims![0, 1, 2, 3] })
}

/// A quantized `convolution` and its bias → `conv_2d` or `depthwise_conv_2d`.
fn legalize_quantized_convolution(cx: &Cx<'_>, end: Match<LayerEnd>) -> Rewrite {
    let layer = layer::<hlo::Convolution>(cx, &end)?;
    let (conv, dims) = (&layer.product, &layer.product.dimension_numbers);
    let layout = filter_layout(cx, conv)?;
    guard!(cx.rank(conv.lhs)? == 4 && cx.rank(conv.result)? == 4 && cx.rank(end.result)? == 4);
    require_weights(cx, conv.rhs, dims.kernel[0])?;
    let window = conv.window(&cx.shape(conv.rhs)?)?;
    let is_plain = |axis: &WindowAxis| {
        let Edge { low, high, interior } = axis.padding;
        let steps = i32::try_from(axis.stride.max(axis.dilation));
        interior == 0 && low.min(high) >= 0 && steps.is_ok()
    };
    require!(
        conv.batch_group_count == 1
            && conv.reversed_axes().is_empty()
            && window.iter().all(is_plain),
        "it is transposed, reversed, cropped, or divides the batch"
    );

    let filter = laid_out(cx, conv.rhs, &pick(&dims.kernel, &layout), true)?;
    let bias = bias(cx, &layer, filter, dims.output[3])?;
    let (input, padding) = pad(cx, cx.transpose(conv.lhs, &dims.input)?, &window)?;
    let mut depth_multiplier = None;
    if layout[0] != 0 {
        depth_multiplier = Some(cx.shape(filter)?[3] / conv.feature_group_count);
    }
    let op =
        layers::conv_2d([input, filter, bias], padding, [window[0], window[1]], depth_multiplier);
    let output = cx.build(op, build::permuted(&cx.ty(end.result), &dims.output)?);
    replace(cx.transpose(output, &shape::invert(&dims.output))?)
}

/// Pads a channels-last input by hand, unless the kernel can.
fn pad(cx: &Cx<'_>, input: Value, window: &[WindowAxis]) -> Attempt<(Value, tfl::Padding)> {
    let edges = [Edge::default(), window[0].padding, window[1].padding, Edge::default()];
    if edges == [Edge::default(); 4] {
        return Ok((input, tfl::Padding::Valid));
    }
    let is_same = |(&axis, &size): (&WindowAxis, &usize)| {
        let same = || WindowAxis { padding: axis.same_padding(size), ..axis };
        size != shape::DYNAMIC
            && same().padding.low == axis.padding.low
            && same().positions(size) == axis.positions(size)
    };
    if window.iter().zip(&cx.sizes(input)?[1..]).all(is_same) {
        return Ok((input, tfl::Padding::Same));
    }
    let sides = edges.iter().flat_map(|edge| [edge.low, edge.high]);
    let padding = cx.pseudo_const(cx.i32s(&[4, 2], sides))?;
    let ty = cx.ty(input).with_shape(&build::padded(cx, input, &edges)?);
    Ok((cx.build(tfl::Pad { input, padding }, ty), tfl::Padding::Valid))
}

/// A quantized `dot_general` and its bias → `fully_connected` or `batch_matmul`.
fn legalize_quantized_dot(cx: &Cx<'_>, end: Match<LayerEnd>) -> Rewrite {
    let layer = layer::<hlo::DotGeneral>(cx, &end)?;
    let (dot, dims) = (&layer.product, &layer.product.dot_dimension_numbers);
    let (&[lhs_depth], &[rhs_depth]) = (&dims.lhs_contracting[..], &dims.rhs_contracting[..])
    else {
        return Err(blocked!("it does not sum along one axis"));
    };
    let (rank, batch, ty) = (cx.rank(dot.lhs)?, dims.lhs_batch.len(), cx.ty(end.result));
    require!(
        cx.rank(dot.rhs)? == batch + 2 && rank >= 2 && cx.rank(dot.result)? == rank,
        "its operands are not matrices"
    );
    if batch > 0 {
        require!(
            rank == batch + 2
                && rank <= tfl::BatchMatmul::KIND.kernel.max_rank
                && shape::is_identity(&dims.lhs_batch)
                && shape::is_identity(&dims.rhs_batch),
            "it does not have at most three batch axes, before the matrices"
        );
        require!(layer.sum.is_none(), "a product of batches has no bias");
        let rhs = cx.ty(dot.rhs);
        require!(
            rhs.quantization().is_some_and(|it| it.storage == DType::I8 && it.axis.is_none()),
            "a product of batches takes 8-bit operands with one scale each"
        );
        let (adj_x, adj_y) = (lhs_depth == batch, rhs_depth != batch);
        let (x, y, asymmetric_quantize_inputs) = (dot.lhs, dot.rhs, None);
        return replace(
            cx.build(tfl::BatchMatmul { x, y, adj_x, adj_y, asymmetric_quantize_inputs }, ty),
        );
    }
    require!(lhs_depth == rank - 1 && rhs_depth < 2, "it does not sum along the input's last axis");
    let order = [1 - rhs_depth, rhs_depth];
    let (weights, order) = match cx.def::<hlo::Transpose>(dot.rhs) {
        Ok(transpose) => (transpose.operand, pick(&transpose.permutation, &order)),
        Err(_) => (dot.rhs, order[..].into()),
    };
    require_weights(cx, weights, order[0])?;
    let filter = laid_out(cx, weights, &order, weights == dot.rhs)?;
    let bias = bias(cx, &layer, filter, rank - 1)?;
    let dense = tfl::FullyConnected { bias, ..layers::dense(cx, dot.lhs, filter, rank > 2) };
    replace(cx.build(dense, ty))
}
