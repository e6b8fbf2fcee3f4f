//! What stands between a layer and its constants, its bias or its activation.

use reknit_ir::{OpKind, Traits, Values, check_fit, func};
use reknit_passes::{
    import::tensorflow::build::{along_channels, apply},
    prelude::*,
};
use reknit_rewrite::Replacement;
use reknit_tensor::Tensor;

use super::fusion::Product;

pub(super) const CONSTANTS: &[Rule] = rules![spell_as_tf_constant];
pub(super) const RULES: &[Rule] =
    rules![skip_passing_op, take_constant_directly, expand_frozen_batch_norm];

const PASSING: [OpKind; 3] = [tf::Identity::KIND, tf::StopGradient::KIND, tf::CheckNumerics::KIND];

reknit_ir::families! {
    /// An op that gives its operand.
    Passing = |kind| PASSING.contains(&kind);
}

/// `arith.constant` → `tf.Const`.
fn spell_as_tf_constant(cx: &Cx<'_>, op: Match<func::Constant>) -> Rewrite {
    replace(cx.tf_constant(cx.constant(op.result)?))
}

/// `StopGradient(x)`, `CheckNumerics(x)`, and an `Identity(x)` that is not returned → `x`.
fn skip_passing_op(cx: &Cx<'_>, op: Match<Passing>) -> Rewrite {
    let is_returned =
        cx.users(op.result).iter().any(|&it| cx.body()[it].kind.is(Traits::TERMINATOR));
    require!(op.kind != tf::Identity::KIND || !is_returned, "it stands for an output of the graph");
    replace(op.operands[0])
}

/// `layer(x, Identity(constant))` → `layer(x, constant)`, where the `Identity` hides the shape.
fn take_constant_directly(cx: &Cx<'_>, layer: Match<Product>) -> Rewrite {
    let hiding = cx.def::<Passing>(layer.operands[1])?;
    let filter = hiding.operands[0];
    guard!(cx.is_plain_constant(filter) && cx.dtype(filter)? == cx.dtype(hiding.result)?);
    let direct = Op { results: layer.results.clone(), ..layer.with_operand(1, filter) };
    check_fit(cx.body(), &direct)?;
    replace(cx.build(direct, cx.ty(layer.result)))
}

/// `FusedBatchNormV3(x, …)` that is not training → `x · a + b`.
fn expand_frozen_batch_norm(cx: &Cx<'_>, norm: Match<tf::FusedBatchNormV3>) -> Rewrite {
    let op = &cx.body()[norm.id];
    require!(!norm.is_training, "it is training");
    require!(op.results[1..].iter().all(|&it| cx.users(it).is_empty()), "its moments are used too");
    let dtype = cx.dtype(norm.x)?;
    require!(dtype == cx.dtype(norm.scale)?, "its input has another type than its scale");
    let [one, epsilon] =
        [1.0, norm.epsilon].map(|it| cx.tf_constant(Tensor::splat(dtype, &[], it.into())));
    // In two roundings, as TensorFlow's kernel for `Rsqrt` has it.
    let deviation =
        apply(cx, tf::Sqrt::KIND, &[apply(cx, tf::AddV2::KIND, &[norm.variance, epsilon])]);
    let inverse = apply(cx, tf::Div::KIND, &[one, deviation]);
    let factor = apply(cx, tf::Mul::KIND, &[norm.scale, inverse]);
    let shift =
        apply(cx, tf::Sub::KIND, &[norm.offset, apply(cx, tf::Mul::KIND, &[norm.mean, factor])]);
    let scaled = cx.build(tf::Mul { x: norm.x, y: along_channels(cx, op, factor)? }, cx.ty(norm.x));
    let y =
        cx.build(tf::AddV2 { x: scaled, y: along_channels(cx, op, shift)? }, cx.ty(norm.result));
    Ok(Replacement(Values::from_elem(y, op.results.len())))
}
