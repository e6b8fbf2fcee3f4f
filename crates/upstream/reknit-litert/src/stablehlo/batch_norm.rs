//! Batch normalization in the ops that upstream leaves for its later passes.

use reknit_ir::OpKind;
use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_rewrite::Replacement;
use reknit_tensor::Tensor;

pub(super) const RULES: &[Rule] = rules![expand_batch_norm_inference, expand_batch_norm_training];

/// `batch_norm_inference(x, …)` → `x · broadcast(a) + broadcast(b)`.
fn expand_batch_norm_inference(cx: &Cx<'_>, op: Match<hlo::BatchNormInference>) -> Rewrite {
    replace(normalize(cx, &op, epsilon(cx, op.operand, op.epsilon)?)?)
}

/// `batch_norm_training(x, …)` → the same, with the moments that TensorFlow's ops compute.
fn expand_batch_norm_training(cx: &Cx<'_>, op: Match<hlo::BatchNormTraining>) -> Rewrite {
    let hlo::BatchNormTraining { operand, scale, offset, feature_index, .. } = *op;
    let tiny = epsilon(cx, operand, op.epsilon)?;
    let others = shape::other_axes(cx.rank(operand)?, &[feature_index]);
    let axes = cx.tf_constant(cx.constant(cx.dims(&others))?);
    let average = |input| cx.build(tf::Mean { input, axes, keep_dims: false }, cx.ty(scale));
    let mean = average(operand);
    let y = build::dynamic_broadcast(cx, mean, &[feature_index], operand)?;
    let variance = average(cx.build(tf::SquaredDifference { x: operand, y }, cx.ty(operand)));
    let epsilon = op.epsilon;
    let norm =
        hlo::BatchNormInference { operand, scale, offset, mean, variance, epsilon, feature_index };
    Ok(Replacement([normalize(cx, &norm, tiny)?, mean, variance][..].into()))
}

fn epsilon(cx: &Cx<'_>, like: Value, epsilon: f32) -> Attempt<Value> {
    require!(cx.is_float(like), "it does not normalize floats");
    let (dtype, exact) = (cx.dtype(like)?, f64::from(epsilon));
    let rounded = Tensor::splat(dtype, &[], exact);
    require!(
        rounded.all(|it| (it - exact).abs() <= exact.abs() / 256.0),
        "its epsilon is out of the range of `{dtype}`"
    );
    Ok(build::constant(cx, rounded))
}

fn normalize(cx: &Cx<'_>, op: &hlo::BatchNormInference, epsilon: Value) -> Attempt<Value> {
    let apply = |kind: OpKind, operands: &[Value]| {
        cx.build(Op::plain(kind, operands.iter().copied()), cx.ty(operands[0]))
    };
    let spread = |vector| build::broadcast(cx, vector, &[op.feature_index], op.operand);
    let epsilon = build::broadcast(cx, epsilon, &[], op.variance)?;
    let inverse = apply(hlo::Rsqrt::KIND, &[apply(hlo::Add::KIND, &[op.variance, epsilon])]);
    let slope = apply(hlo::Multiply::KIND, &[inverse, op.scale]);
    let shift = apply(hlo::Multiply::KIND, &[slope, op.mean]);
    let intercept = apply(hlo::Subtract::KIND, &[op.offset, shift]);
    let scaled = apply(hlo::Multiply::KIND, &[op.operand, spread(slope)?]);
    Ok(apply(hlo::Add::KIND, &[scaled, spread(intercept)?]))
}
