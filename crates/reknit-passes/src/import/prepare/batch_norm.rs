//! PyTorch writes batch, layer, group and instance normalization with these two ops.

use reknit_rewrite::Replacement;
use reknit_tensor::BinaryFn::{Add, Mul, Sub};

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![unfuse_batch_norm_inference, unfuse_batch_norm_training];

/// `batch_norm_inference(x, …)` → `x · a + b`, where `a` and `b` fold to constants.
fn unfuse_batch_norm_inference(cx: &Cx<'_>, op: Match<hlo::BatchNormInference>) -> Rewrite {
    let slope = cx.binary(Mul, op.scale, inverse_deviation(cx, op.variance, op.epsilon)?)?;
    let intercept = cx.binary(Sub, op.offset, cx.binary(Mul, op.mean, slope)?)?;
    replace(scale_and_shift(cx, op.operand, op.feature_index, slope, intercept)?)
}

/// `batch_norm_training(x, a, b)` → `(x − mean) / √(variance + ε) · a + b`.
fn unfuse_batch_norm_training(cx: &Cx<'_>, op: Match<hlo::BatchNormTraining>) -> Rewrite {
    let x = op.operand;
    let others = shape::other_axes(cx.rank(x)?, &[op.feature_index]);
    let mean = cx.reduce(tfl::Mean::KIND, x, &others, true)?;
    let centred = cx.binary(Sub, x, mean)?;
    let variance =
        cx.reduce(tfl::Mean::KIND, cx.unary(UnaryFn::Square, centred)?, &others, true)?;
    let normal = cx.binary(Mul, centred, inverse_deviation(cx, variance, op.epsilon)?)?;
    let output = scale_and_shift(cx, normal, op.feature_index, op.scale, op.offset)?;
    let features = cx.shape(op.scale)?;
    Ok(Replacement(
        [output, cx.reshape(mean, &features)?, cx.reshape(variance, &features)?][..].into(),
    ))
}

fn inverse_deviation(cx: &Cx<'_>, variance: Value, epsilon: f32) -> Attempt<Value> {
    cx.unary(UnaryFn::Rsqrt, cx.binary(Add, variance, cx.scalar(variance, epsilon.into())?)?)
}

/// `x · slope + intercept`, for vectors along `axis`.
fn scale_and_shift(
    cx: &Cx<'_>,
    x: Value,
    axis: usize,
    slope: Value,
    intercept: Value,
) -> Attempt<Value> {
    let shape = cx.shape(x)?;
    let aligned = shape::reduced(&shape, &shape::other_axes(shape.len(), &[axis]), true);
    cx.binary(
        Add,
        cx.binary(Mul, x, cx.reshape(slope, &aligned)?)?,
        cx.reshape(intercept, &aligned)?,
    )
}
