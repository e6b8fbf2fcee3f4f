//! The gradients of activations and of biases, and the losses.

use reknit_layers::reductions::log_sum_exp;

use super::{call::require_ranks, prelude::*};

#[rustfmt::skip]
pub(super) const FORMULAS: Formulas = &[
    (tf::Relu6Grad::KIND, |call| of_pair(call, |dy, x| (x.gt(0.0) & x.lt(6.0)).select(dy, 0.0))),
    (tf::LeakyReluGrad::KIND, |call| {
        let alpha = call.float("alpha")?;
        of_pair(call, |dy, x| x.gt(0.0).select(dy, dy * alpha))
    }),
    (tf::EluGrad::KIND, |call| of_pair(call, |dy, y| dy * (y.min(0.0) + 1.0))),
    (tf::SeluGrad::KIND, |call| {
        of_pair(call, |dy, y| dy * y.lt(0.0).select(y + tf::SELU_SCALE * tf::SELU_ALPHA, tf::SELU_SCALE))
    }),
    (tf::SoftplusGrad::KIND, |call| of_pair(call, |dy, x| dy * x.map(UnaryFn::Logistic))),
    (tf::SoftsignGrad::KIND, |call| of_pair(call, |dy, x| dy / (x.abs() + 1.0).square())),
    (tf::ReciprocalGrad::KIND, |call| of_pair(call, |y, dy| -dy * y * y)),
    (tf::BiasAddGrad::KIND, |call| {
        let [dy] = call.operands()?;
        Ok(vec![dy.sum(&shape::other_axes(dy.rank(), &[tf::channel_axis(call.op, dy.rank())]), false)])
    }),
    (tf::L2Loss::KIND, |call| {
        let [x] = call.operands()?;
        Ok(vec![x.square().flattened().sum(&[0], false) * 0.5])
    }),
    (tf::SoftmaxCrossEntropyWithLogits::KIND, cross_entropy),
    (tf::SparseSoftmaxCrossEntropyWithLogits::KIND, sparse_cross_entropy),
];

fn of_pair<'a>(call: Call<'a>, formula: impl Fn(Expr<'a>, Expr<'a>) -> Expr<'a>) -> Results<'a> {
    let [first, second] = call.operands()?;
    Ok(vec![formula(first, second)])
}

/// `−log(softmax(logits))` of each row. Without its maximum, a row of large logits loses no digits.
fn surprises(logits: Expr<'_>) -> Expr<'_> {
    let shifted = logits - logits.reduce(tfl::ReduceMax::KIND, &[1], true);
    log_sum_exp(shifted, &[1], true) - shifted
}

fn cross_entropy(call: Call<'_>) -> Results<'_> {
    let [mut logits, labels] = call.operands()?;
    if logits.sizes() != labels.sizes() {
        logits = logits.broadcast_to(Expr::joint_shape(&[logits, labels]));
    }
    require_ranks(&[(logits, 2)])?;
    Ok(vec![(labels * surprises(logits)).sum(&[1], false), logits.softmax(1) - labels])
}

/// A label that is no class gives NaNs, as in TensorFlow on a GPU. On a CPU that is an error.
fn sparse_cross_entropy(call: Call<'_>) -> Results<'_> {
    let [logits, labels] = call.operands()?;
    require_ranks(&[(logits, 2), (labels, 1)])?;
    let classes = Expr::iota(call.cx, logits.size(1)).cast(labels.dtype());
    let labels = labels.unsqueeze(1);
    let is_valid = labels.ge(0) & labels.lt(logits.size(1));
    let elsewhere = is_valid.select(logits.with(0.0), f64::NAN);
    let is_label = labels.eq(classes);
    let loss = is_label.select(surprises(logits), elsewhere).sum(&[1], false);
    Ok(vec![loss, logits.softmax(1) - is_label.select(logits.with(1.0), elsewhere)])
}
