//! Batch norms, as arithmetic that folds into the layer before them.

use reknit_ir::{AttrCodec, DYNAMIC, OpKind, Values};
use reknit_rewrite::Replacement;
use reknit_tensor::Tensor;

use super::build::{along_channels, apply, retyped};
use crate::prelude::*;

pub const RULES: &[Rule] = rules![expand_tf_batch_norm];

const KINDS: [OpKind; 4] = [
    tf::FusedBatchNorm::KIND,
    tf::FusedBatchNormV2::KIND,
    tf::FusedBatchNormV3::KIND,
    tf::BatchNormWithGlobalNormalization::KIND,
];

reknit_ir::families! {
    /// A batch norm of any age.
    BatchNorm = |kind| KINDS.contains(&kind);
}

/// `FusedBatchNormV3(x, …)` and its older forms → `x · a + b`, where `a` and `b` fold to constants
/// unless it is training.
fn expand_tf_batch_norm(cx: &Cx<'_>, op: Match<BatchNorm>) -> Rewrite {
    let named = |name| {
        op.kind.operands.iter().position(|&it| it == name).map_or(op.result, |at| op.operands[at])
    };
    let [x, scale, offset, mut mean, mut variance] =
        ["x", "scale", "offset", "mean", "variance"].map(named);
    let flag = |name| op.setting(name).as_ref().and_then(bool::decode);
    let epsilon = op.setting("epsilon").or(op.setting("variance_epsilon"));
    let epsilon = epsilon.as_ref().and_then(f32::decode).ok_or(NoMatch)?;
    require!(op.results[1..].iter().all(|&it| cx.users(it).is_empty()), "its moments are used too");
    require!(cx.dtype(x)? == cx.dtype(scale)?, "its input has another type than its scale");

    let (sizes, is_training) = (cx.sizes(x)?, flag("is_training") == Some(true));
    let axis = tf::channel_axis(&op, sizes.len());
    let channels = *sizes.get(axis).ok_or(NoMatch)?;
    let fits = |&vector: &Value| {
        cx.sizes(vector).is_ok_and(
            |it| matches!(it[..], [size] if size == channels || size.max(channels) == DYNAMIC),
        )
    };
    require!(
        [scale, offset, mean, variance][..if is_training { 2 } else { 4 }].iter().all(fits),
        "it does not have one scale for each channel"
    );
    let spread = |vector| along_channels(cx, &op, vector);
    if is_training {
        let axes = cx.tf_dims(&shape::other_axes(sizes.len(), &[axis]));
        let average = |input| {
            cx.build(tf::Mean { input, axes, keep_dims: false }, cx.ty(x).with_shape(&[channels]))
        };
        mean = average(x);
        variance = average(apply(cx, tf::SquaredDifference::KIND, &[x, spread(mean)?]));
    }

    let product = |a, b| apply(cx, tf::Mul::KIND, &[a, b]);
    let epsilon = cx.tf_constant(Tensor::splat(cx.dtype(x)?, &[], epsilon.into()));
    let inverse = apply(cx, tf::Rsqrt::KIND, &[apply(cx, tf::Add::KIND, &[variance, epsilon])]);
    let factor = match flag("scale_after_normalization") {
        None => product(scale, inverse),
        Some(true) => product(inverse, scale),
        Some(false) => inverse,
    };
    let scaled = product(x, spread(factor)?);
    let shift = apply(cx, tf::Sub::KIND, &[offset, product(mean, factor)]);
    let y = retyped(cx, apply(cx, tf::Add::KIND, &[scaled, spread(shift)?]), cx.ty(op.result))?;
    Ok(Replacement(Values::from_elem(y, op.results.len())))
}
