//! What TensorFlow's ops and the calls of lifted functions demand of scales.

use reknit_ir::{Body, OpId, OpKind, func};
use reknit_litert::propagation::{Format, Grid, PROPAGATE, after, floats};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env};
use reknit_tensor::Tensor;

use super::{
    fusion::has_channels_last,
    options::{MIN_ELEMENTS, PER_CHANNEL},
};
use crate::{
    annotation::{Annotator, CASTS},
    layer::Layer,
    lifting::is_quantizable,
    noted,
};

pub(super) const RULES: &[Rule] = rules![spell_as_arith_constant];

#[rustfmt::skip]
const SAME_SCALE: &[OpKind] = &[
    tf::AvgPool::KIND, tf::Concat::KIND, tf::ConcatV2::KIND, tf::ExpandDims::KIND,
    tf::Identity::KIND, tf::MaxPool::KIND, tf::PadV2::KIND, tf::Reshape::KIND, tf::Select::KIND,
    tf::SelectV2::KIND, tf::Squeeze::KIND, tf::Transpose::KIND,
];

pub(super) fn keeps_scale(_: &Body, op: &Op) -> bool {
    SAME_SCALE.contains(&op.kind)
}

pub(super) fn is_marked_call(op: &Op) -> bool {
    op.kind == tf::PartitionedCall::KIND && is_quantizable(op)
}

pub(super) fn marked_calls(editor: &Editor<'_>) -> Vec<OpId> {
    let ops = editor.body().walk(Body::ENTRY).into_iter();
    ops.filter(|&it| is_marked_call(&editor.body()[it])).collect()
}

/// The shape of a convolution's filter, in which the last axis runs over all channels of the result.
pub(super) fn by_channel(layer: &Op, filter: &[usize]) -> Option<Dims> {
    (layer.kind.has_attr("strides") && has_channels_last(layer)).then_some(())?;
    match *filter {
        [height, width, taken, each] if layer.kind == tf::DepthwiseConv2dNative::KIND => {
            Some(dims![height, width, 1, count(&[taken, each])])
        }
        [_, _, _, ..] => Some(filter.into()),
        _ => None,
    }
}

/// The axis along which the filter of `call`, in the shape that it has, is to have its scales.
fn scaled_axis(env: &dyn Env, layer: &Layer, body: &Body, call: &Op) -> Option<usize> {
    let filter = body[call.operands[layer.filter]].static_shape()?;
    let is_wanted = env.options().flag(&PER_CHANNEL) && *by_channel(layer.op(), filter)? == *filter;
    is_wanted.then(|| filter.len() - 1)
}

pub(super) fn annotate(editor: &mut Editor<'_>, env: &dyn Env, is_calibrated: bool) {
    let of_call = &|body: &Body, call: &Op| {
        let demands = |it: Layer| it.demands(body, call, scaled_axis(env, &it, body, call));
        is_marked_call(call).then(|| Layer::called_by(env, call).map(demands).unwrap_or_default())
    };
    Annotator { keeps_scale, of_call, activation_bits: 8, is_calibrated }.run(editor, env);
}

/// The layer of a call and its weights, if those are to be quantized without the rest.
pub(super) fn weights(editor: &Editor<'_>, env: &dyn Env, call: &Op) -> Attempt<(Layer, Tensor)> {
    let layer = Layer::called_by(env, call).ok_or_else(|| blocked!("its function is no layer"))?;
    let weights =
        floats(editor, env, call.operands[layer.filter]).filter(|it| it.dtype() == DType::F32);
    let weights = weights.ok_or_else(|| blocked!("its filter is not a constant of `f32`"))?;
    let least = env.options().int(&MIN_ELEMENTS);
    require!(weights.count() as i64 >= least, "its filter has fewer than {least} elements");
    Ok((layer, weights))
}

pub(super) fn symmetric_grid(weights: &Tensor, axis: Option<usize>) -> Attempt<Grid> {
    Grid::of_weights(weights, axis, true, Format::signed(8).narrow())
        .ok_or_else(|| blocked!("its filter is empty, or not finite"))
}

pub(super) fn annotate_weights(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in marked_calls(editor) {
        let outcome = annotate_filter(editor, env, id);
        noted(editor, PROPAGATE, id, outcome);
    }
}

fn annotate_filter(editor: &mut Editor<'_>, env: &dyn Env, id: OpId) -> Attempt<Value> {
    let call = &editor.body()[id];
    let (layer, weights) = weights(editor, env, call)?;
    let grid = symmetric_grid(&weights, scaled_axis(env, &layer, editor.body(), call))?;
    let filter = call.operands[layer.filter];
    let anchor = after(editor, filter).unwrap_or(id);
    let uses = [(id, layer.filter)];
    CASTS.unmarked().round(editor, PROPAGATE, (filter, &grid), anchor, &uses).ok_or(NoMatch)
}

/// `tf.Const` → `arith.constant`, wherever that can have the type.
fn spell_as_arith_constant(cx: &Cx<'_>, op: Match<tf::Const>) -> Rewrite {
    let constant = cx.constant(op.result)?;
    guard!(func::can_hold(&constant, &cx.ty(op.result)));
    replace(cx.build_constant(constant))
}
