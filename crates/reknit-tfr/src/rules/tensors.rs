//! The ways between ordinary tensors and those of TFR.

use reknit_ir::{
    AttrCodec, Constant, are_compatible,
    tfr::{self, Sort},
};
use reknit_passes::prelude::*;

use crate::facts::{Facts, to_elements};

pub(super) const RULES: &[Rule] = rules![fold_constant_tensor, remove_tfr_casts];

/// `input` in the type of `like`, which may differ in its keys.
pub(super) fn keyed(cx: &Cx<'_>, input: Value, like: Value) -> Value {
    if cx.ty(input) == cx.ty(like) { input } else { cx.build(tfr::Cast { input }, cx.ty(like)) }
}

/// A `tf.Const` in the type of `like`.
pub(super) fn constant(cx: &Cx<'_>, value: Constant, like: Value) -> Value {
    keyed(cx, cx.tf_constant(value), like)
}

/// `constant_tensor(c)` → a `tf.Const`.
fn fold_constant_tensor(cx: &Cx<'_>, op: Match<tfr::ConstantTensor>) -> Rewrite {
    let attr = cx.attr(op.value).ok_or(NoMatch)?;
    let value =
        to_elements(attr).ok_or_else(|| blocked!("`{attr}` makes no tensor of one type"))?;
    let (given, ty) = (value.ty(), cx.ty(op.result));
    require!(
        Sort::of(&ty) == Sort::Tensor || ty == given,
        "the value is a `{given}`, not a `{ty}`"
    );
    replace(constant(cx, value, op.result))
}

/// A tensor that is cast to a `!tfr.tensor` and back → itself, with a `tf.EnsureShape` and a
/// `tf.Cast` for what differs.
fn remove_tfr_casts(cx: &Cx<'_>, cast: Match<tfr::Cast>) -> Rewrite {
    let mut x = cx.tensor_behind(cast.result).ok_or(NoMatch)?;
    let (from, to) = (cx.ty(x), cx.ty(cast.result));
    guard!(Sort::of(&to) == Sort::Builtin);
    // Such casts go between real and stored values, and carry the scales.
    guard!(from.quantization().is_none() && to.quantization().is_none());
    require!(are_compatible(&from, &to), "it gives a `{from}` where a `{to}` is expected");
    if from.shape() != to.shape() {
        let shape = tf::PartialShape(to.shape().map(Dims::from)).encode();
        let ty = to.with_element(from.element().ok_or(NoMatch)?.clone());
        x = cx.build(tf::EnsureShape { input: x, shape }, ty);
    }
    replace(if cx.ty(x) == to { x } else { cx.build(tf::Cast { x, Truncate: false }, to) })
}
