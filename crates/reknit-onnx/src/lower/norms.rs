//! The layers that normalize.

use reknit_layers::{
    norms::{Moments, affine, group_norm, rms_norm},
    products::embedding,
    reductions::vector_norm,
};

use super::prelude::*;

/// The default of ONNX Runtime's own ops.
const TINY_EPSILON: f64 = 1e-12;

lowerings! {
    "LayerNormalization" => |node| {
        let x = node.floats()?;
        let moments = Moments::of(x, &last_axes(node, x)?, epsilon(node)?);
        [affine(moments.normalize(x), node.optional_input(1)?, node.optional_input(2)?), moments.mean, moments.scale]
    },
    "RMSNormalization" | "SimplifiedLayerNormalization" => |node| {
        let x = node.floats()?;
        rms_norm(x, &last_axes(node, x)?, epsilon(node)?) * node.input(1)?
    },
    "BatchNormalization" => |node| {
        node.ignore(&["momentum"]);
        require!(!node.flag("training_mode")?, "it is as in training; export the model for inference");
        require!(node.or("spatial", true)?, "its statistics are not one for each channel");
        let [weight, bias, mean, variance] = [1, 2, 3, 4].map(|at| per_channel(node, at));
        Moments::new(mean?, variance?, epsilon(node)?).apply_stored(node.floats()?, Some(weight?), Some(bias?))
    },
    "InstanceNormalization" => |node| {
        let x = node.floats()?;
        let normalized = Moments::of(x, &(2..x.rank()).collect::<Dims>(), epsilon(node)?).normalize(x);
        affine(normalized, Some(per_channel(node, 1)?), Some(per_channel(node, 2)?))
    },
    "GroupNormalization" => |node| {
        require!(node.opset() >= 21, "before operator set 21, runtimes disagree on what it computes");
        let x = node.input_of_rank(0, 2..)?;
        let (normalized, _) = group_norm(x, node.positive("num_groups", None)?, epsilon(node)?);
        affine(normalized, Some(per_channel(node, 1)?), Some(per_channel(node, 2)?))
    },
    "MeanVarianceNormalization" => |node| {
        let x = node.floats()?;
        let axes = node.axes(1, x.rank())?.unwrap_or(dims![0, 2, 3]);
        let deviation = x - x.mean(&axes, true);
        deviation / (deviation.square().mean(&axes, true).sqrt() + node.or("epsilon", 1e-9)?)
    },
    "LpNormalization" => |node| {
        let x = node.floats()?;
        let norm = vector_norm(x, node.or("p", 2_i64)? as f64, &[node.axis(-1, x.rank())?], true);
        x / norm.max(f64::from(f32::MIN_POSITIVE))
    },
    "LRN" => |node| local_response(node)?,

    "com.microsoft.SkipLayerNormalization" => |node| {
        let sum = skip_sum(node, 4)?;
        let moments = Moments::of(sum, &[sum.rank() - 1], node.or("epsilon", TINY_EPSILON)?);
        [affine(moments.normalize(sum), Some(node.input(2)?), node.optional_input(3)?), moments.mean, moments.scale, sum]
    },
    "com.microsoft.SkipSimplifiedLayerNormalization" => |node| {
        require!(!node.is_used(1) && !node.is_used(2), "reknit does not give its statistics");
        let sum = skip_sum(node, 3)?;
        [rms_norm(sum, &[sum.rank() - 1], node.or("epsilon", TINY_EPSILON)?) * node.input(2)?, sum, sum, sum]
    },
    "com.microsoft.EmbedLayerNormalization" => |node| embed_and_normalize(node)?,
}

fn epsilon(node: &Node<'_>) -> Attempt<f64> {
    node.or("epsilon", 1e-5)
}

fn last_axes(node: &Node<'_>, x: Expr<'_>) -> Attempt<Dims> {
    Ok((node.axis(-1, x.rank())?..x.rank()).collect())
}

/// An operand with an element for each channel of the first.
fn per_channel<'a>(node: &Node<'a>, at: usize) -> Attempt<Expr<'a>> {
    Ok(node.input(at)?.along(1, node.input(0)?.rank()))
}

fn local_response<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, size) = (node.input_of_rank(0, 4..=4)?, node.positive("size", None)?);
    require!(size % 2 == 1, "its window of channels has no middle");
    let (radius, alpha) = ((size / 2) as i32, (node.or("alpha", 1e-4)? / size as f64) as f32);
    let (bias, beta) = (node.or("bias", 1.0)? as f32, node.or("beta", 0.75)? as f32);
    Ok(x.on_last_axis(1, |x| {
        x.built_in(
            tfl::LocalResponseNormalization { input: x.value, radius, bias, alpha, beta },
            &x.sizes(),
        )
    }))
}

/// The input plus the operand `bias`, and then the residual.
fn skip_sum<'a>(node: &Node<'a>, bias: usize) -> Attempt<Expr<'a>> {
    Ok(affine(node.input_of_rank(0, 1..)?, None, node.optional_input(bias)?) + node.input(1)?)
}

/// The start of BERT. It also gives the number of tokens in each mask, and the sum before its norm.
fn embed_and_normalize<'a>(node: &Node<'a>) -> Attempt<[Expr<'a>; 3]> {
    node.ignore(&["mask_index_type"]);
    let tokens = node.input_of_rank(0, 2..=2)?;
    let positions = match node.optional_input(8)? {
        Some(positions) => embedding(node.input(3)?, positions),
        None => node.input(3)?.narrow(0, 0, tokens.size(1)),
    };
    let mut sum = embedding(node.input(2)?, tokens) + positions;
    if let Some(segments) = node.optional_input(1)? {
        sum = sum + embedding(node.input(4)?, segments);
    }
    let normalized = Moments::of(sum, &[2], node.or("epsilon", TINY_EPSILON)?).normalize(sum);
    let mask = node.optional_input(7)?.unwrap_or_else(|| tokens.filled(0));
    let lengths = mask.eq(1).cast(DType::I32).sum(&[1], false);
    Ok([affine(normalized, Some(node.input(5)?), Some(node.input(6)?)), lengths, sum])
}
