//! Products of matrices and of tensors, and the recurrent layers that are made of them.

use reknit_ir::{Attr, DYNAMIC, OpKind, Values};
use reknit_rewrite::Replacement;
use reknit_tensor::DotDims;

use super::build::{builtin, retyped, transpose};
use crate::{prelude::*, shared::layers::dense};

pub const RECURRENT: &[Rule] = rules![legalize_recurrent_layer];
pub(super) const RULES: &[Rule] = rules![legalize_tf_matmul, expand_einsum];

reknit_ir::families! {
    /// A recurrent layer that TensorFlow 1's op hints have fused.
    Recurrent = |kind| kind == tf::UnidirectionalSequenceLstm::KIND || kind == tf::UnidirectionalSequenceRnn::KIND;
}

/// `MatMul` → `fully_connected`, or for integers `dot_general`.
fn legalize_tf_matmul(cx: &Cx<'_>, op: Match<tf::MatMul>) -> Rewrite {
    if !cx.is_float(op.result) {
        let [lhs_contracting, rhs_contracting] =
            [!op.transpose_a, op.transpose_b].map(|it| dims![it.into()]);
        let dims = DotDims { lhs_contracting, rhs_contracting, ..DotDims::default() };
        return replace(retyped(cx, dot(cx, op.a, op.b, dims)?, cx.ty(op.result))?);
    }
    matmul_as_dense_layer(cx, op)
}

pub fn matmul_as_dense_layer(cx: &Cx<'_>, op: Match<tf::MatMul>) -> Rewrite {
    let flipped = |matrix, flips| if flips { transpose(cx, matrix, &[1, 0]) } else { matrix };
    let (input, filter) = (flipped(op.a, op.transpose_a), flipped(op.b, !op.transpose_b));
    replace(builtin(cx, dense(cx, input, filter, false), cx.ty(op.result))?)
}

fn dot(cx: &Cx<'_>, lhs: Value, rhs: Value, dims: DotDims) -> Attempt<Value> {
    let (left, right) = (cx.sizes(lhs)?, cx.sizes(rhs)?);
    let [own, other] =
        [[&dims.lhs_batch, &dims.lhs_contracting], [&dims.rhs_batch, &dims.rhs_contracting]]
            .map(|[batch, depth]| concat(&[batch, depth]));
    guard!(shape::are_axes(&own, left.len()) && shape::are_axes(&other, right.len()));
    let agree = |(a, b): (usize, usize)| a == b || a.max(b) == DYNAMIC && a.min(b) != 1;
    require!(
        pick(&left, &own).into_iter().zip(pick(&right, &other)).all(agree),
        "its operands differ in a size that they share"
    );
    let rows = pick(&left, &concat(&[&dims.lhs_batch, &dims.lhs_free(left.len())]));
    let ty = cx.ty(lhs).with_shape(&concat(&[&rows, &pick(&right, &dims.rhs_free(right.len()))]));
    builtin(
        cx,
        hlo::DotGeneral { lhs, rhs, dot_dimension_numbers: dims, precision_config: None },
        ty,
    )
}

/// `Einsum` → sums, a `dot_general` and a transpose.
fn expand_einsum(cx: &Cx<'_>, op: Match<tf::Einsum>) -> Rewrite {
    let ranks = op.inputs.iter().map(|&it| Ok(cx.sizes(it)?.len())).collect::<Attempt<Dims>>()?;
    let tf::Contraction { summed, product, permutation } = op.contraction(&ranks)?;
    let sum = |at: usize| cx.reduce(tfl::Sum::KIND, op.inputs[at], &summed[at], false);
    let product = if ranks.len() == 2 { dot(cx, sum(0)?, sum(1)?, product)? } else { sum(0)? };
    replace(retyped(cx, cx.transpose(product, &permutation)?, cx.ty(op.result))?)
}

/// `UnidirectionalSequenceLstm` and `…Rnn` → the builtin ops of those names.
fn legalize_recurrent_layer(cx: &Cx<'_>, op: Match<Recurrent>) -> Rewrite {
    let is_lstm = op.kind == tf::UnidirectionalSequenceLstm::KIND;
    let kind: OpKind = if is_lstm {
        tfl::UnidirectionalSequenceLstm::KIND
    } else {
        tfl::UnidirectionalSequenceRnn::KIND
    };
    let given = op.attrs.get("_tflite_input_indices").and_then(Attr::to_ints).ok_or(NoMatch)?;
    let (&output, states) = op.results.split_last().ok_or(NoMatch)?;
    require!(states.iter().all(|&it| cx.users(it).is_empty()), "its states are used too");
    let absent = cx.absent();
    let operand = |at: usize| {
        op.operands.get(at).filter(|_| given.contains(&(at as i64))).map_or(absent, |&it| it)
    };
    let no_clip = is_lstm.then_some(0f32);
    let layer = Op::plain(kind, (0..kind.operands.len()).map(operand))
        .with_attr(Activation::ATTR, Activation::Tanh)
        .with_attr("time_major", true)
        .with_attr("cell_clip", no_clip)
        .with_attr("proj_clip", no_clip);
    Ok(Replacement(Values::from_elem(builtin(cx, layer, cx.ty(output))?, op.results.len())))
}
