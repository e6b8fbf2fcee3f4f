//! Folds the constant factors and terms after a layer into its filter and its bias.

use reknit_ir::{
    DYNAMIC, OpKind,
    quant::{TfDequantizeCast, TfQuantizeCast},
};
use reknit_litert::propagation::Grid;
use reknit_passes::{import::tensorflow::build::apply, prelude::*};

pub(super) const RULES: &[Rule] = rules![make_bias_add, merge_into_bias_add, scale_tf_filter];

#[rustfmt::skip]
const LAYERS: [OpKind; 5] = [
    tf::Conv2d::KIND, tf::DepthwiseConv2dNative::KIND, tf::Conv3d::KIND, tf::MatMul::KIND,
    tf::BatchMatMulV2::KIND,
];

reknit_ir::families! {
    /// A product of an input with a filter.
    Product = |kind| LAYERS.contains(&kind);
}

/// A layer whose channels come last.
struct Layer {
    op: Match<Product>,
    /// The least rank that its result can have.
    rank: usize,
    /// The shape in which a number for each channel broadcasts to the filter.
    channels: Dims,
}

impl Layer {
    fn giving(cx: &Cx<'_>, value: Value) -> Attempt<Layer> {
        let op = cx.def::<Product>(value)?;
        require!(has_channels_last(&op), "the channels of the layer do not come last");
        let filter = cx.sizes(op.operands[1])?;
        let &[.., taken, made] = &filter[..] else { return Err(NoMatch) };
        let is_set = |name| op.setting(name).and_then(|it| it.to_int()) == Some(1);
        let channels = if op.kind == tf::DepthwiseConv2dNative::KIND {
            dims![taken, made]
        } else if is_set("transpose_b") || is_set("adj_y") {
            dims![taken, 1]
        } else {
            dims![made]
        };
        guard!(!channels.contains(&DYNAMIC));
        Ok(Layer { rank: cx.rank(value).unwrap_or(filter.len()), op, channels })
    }
}

pub(super) fn has_channels_last(op: &Op) -> bool {
    tf::channel_axis(op, 3) == 2
}

/// `constant` as a vector, if it has one number, or one for each channel of a value of this rank.
fn per_channel(cx: &Cx<'_>, constant: Value, channels: usize, rank: usize) -> Attempt<Value> {
    let sizes = cx.shape(constant)?;
    let length = sizes.last().copied().unwrap_or(1);
    require!(
        sizes.len() <= rank && count(&sizes) == length && [1, channels].contains(&length),
        "the constant does not have one number for each channel"
    );
    Ok(cx.tf_reshape_if_needed(constant, &[length]))
}

/// Splits `x + c` or `x − c` into `x` and the constant that is added.
fn term(cx: &Cx<'_>, op: &Binary) -> Attempt<(Value, Value)> {
    guard!(op.kind.dialect() == "tf" && cx.is_float(op.lhs));
    let (x, constant) = cx.with_constant(op)?;
    match op.function {
        BinaryFn::Add => Ok((x, constant)),
        BinaryFn::Sub => Ok((x, apply(cx, tf::Neg::KIND, &[constant]))),
        _ => Err(NoMatch),
    }
}

/// `layer ± c` → `BiasAdd(layer, ±c)`, also with a reshape after a `MatMul`.
fn make_bias_add(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let (value, constant) = term(cx, &op)?;
    let (channels, rank) = match cx.def::<tf::Reshape>(value) {
        Ok(reshape) => {
            cx.def::<tf::MatMul>(reshape.input)?;
            let sizes = cx.sizes(value)?;
            let &[_, .., last] = &sizes[..] else { return Err(NoMatch) };
            (last, sizes.len())
        }
        Err(_) => Layer::giving(cx, value).map(|it| (count(&it.channels), it.rank))?,
    };
    let bias = per_channel(cx, constant, channels, rank)?;
    require!(*cx.shape(bias)? == [channels], "the constant is the same for all channels");
    replace(
        cx.build(tf::BiasAdd { value, bias, data_format: Some("NHWC".into()) }, cx.ty(op.result)),
    )
}

/// The `BiasAdd` of a constant that gives `value`, and nothing else.
fn sole_bias_add(cx: &Cx<'_>, value: Value) -> Attempt<Match<tf::BiasAdd>> {
    let sum = cx.def::<tf::BiasAdd>(value)?;
    guard!(has_channels_last(&cx.body()[sum.id]) && cx.is_plain_constant(sum.bias));
    cx.require_one_user(value)?;
    Ok(sum)
}

/// `BiasAdd(layer, b) ± c` → `BiasAdd(layer, b ± c)`.
fn merge_into_bias_add(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let (value, constant) = term(cx, &op)?;
    let sum = sole_bias_add(cx, value)?;
    let rank = cx.rank(value).or_else(|_| Layer::giving(cx, sum.value).map(|it| it.rank))?;
    let constant = per_channel(cx, constant, count(&cx.shape(sum.bias)?), rank)?;
    let bias = apply(cx, tf::AddV2::KIND, &[sum.bias, constant]);
    replace(cx.build(cx.body()[sum.id].with_operand(1, bias), cx.ty(op.result)))
}

/// `BiasAdd(layer(x, w), b) · c` → `BiasAdd(layer(x, w · c), b · c)`, with or without the bias.
fn scale_tf_filter(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.kind == tf::Mul::KIND && cx.is_float(op.result));
    let (value, constant) = cx.with_constant(&op)?;
    let sum = cx.def::<tf::BiasAdd>(value).is_ok().then(|| sole_bias_add(cx, value)).transpose()?;
    let layer = Layer::giving(cx, sum.as_ref().map_or(value, |it| it.value))?;
    cx.require_one_user(layer.op.result)?;
    let factors = per_channel(cx, constant, count(&layer.channels), layer.rank)?;
    require!(cx.holds(constant, Property::Finite), "a factor is not finite");
    let scaled = layer.op.with_operand(1, scaled_filter(cx, &layer, factors)?);
    let Some(sum) = sum else { return replace(cx.build(scaled, cx.ty(op.result))) };
    guard!(*cx.shape(sum.bias)? == [count(&layer.channels)]);
    let operands =
        [cx.build(scaled, cx.ty(sum.value)), apply(cx, tf::Mul::KIND, &[sum.bias, factors])];
    replace(cx.build(cx.body()[sum.id].with_operands(operands), cx.ty(op.result)))
}

/// An annotated filter keeps its stored values, and gets other scales.
fn scaled_filter(cx: &Cx<'_>, layer: &Layer, factors: Value) -> Attempt<Value> {
    let (filter, is_one) = (layer.op.operands[1], *cx.shape(factors)? == [1]);
    let spread = if is_one { factors } else { cx.tf_reshape_if_needed(factors, &layer.channels) };
    let scale = |weights: Value| {
        require!(cx.is_plain_constant(weights), "the filter is not a constant");
        Ok(apply(cx, tf::Mul::KIND, &[weights, spread]))
    };
    let Ok(dequantize) = cx.def::<TfDequantizeCast>(filter) else { return scale(filter) };
    let quantize = cx.def::<TfQuantizeCast>(dequantize.input)?;
    let old = Grid::of(&cx.ty(quantize.result)).ok_or(NoMatch)?;
    let (factors, last) = (cx.tensor(factors)?.to_floats(), cx.rank(filter)? - 1);
    let is_symmetric = old.range.0 == -old.range.1 && old.zero_points.iter().all(|&it| it == 0);
    require!(
        factors.iter().all(|&it| it > 0.0 || it < 0.0 && is_symmetric),
        "a factor would change how the filter is rounded"
    );
    let runs_along_last = layer.channels.last() == Some(&factors.len());
    require!(
        is_one || runs_along_last && old.axis.is_none_or(|it| it == last),
        "the scales of the filter cannot follow its channels"
    );
    let channels = 0..old.scales.len().max(factors.len());
    let step = |at: usize| old.scales[at % old.scales.len()] * factors[at % factors.len()].abs();
    let grid = Grid {
        axis: if is_one { old.axis } else { Some(last) },
        scales: channels.clone().map(step).collect(),
        zero_points: channels.map(|at| old.zero_points[at % old.scales.len()]).collect(),
        ..old.clone()
    };
    let ty = grid.on(&cx.ty(filter)).ok_or(NoMatch)?;
    let input = cx.build(cx.body()[quantize.id].with_operand(0, scale(quantize.input)?), ty);
    Ok(cx.build(TfDequantizeCast { input }, cx.ty(filter)))
}
