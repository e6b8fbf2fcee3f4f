//! The spots of TensorFlow: `activation(BiasAdd(layer(x, w), bias))`, and a lookup in a table.

use reknit_ir::{Attr, DYNAMIC, IntoOp, OpId, OpKind, Symbol, Values, quant};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Options};

use super::{
    fusion::has_channels_last,
    options::{Opset, opset},
};
use crate::lifting::{COMPOSITE, Lifter, Spot, producer, spot_name};

pub(super) static LIFTER: Lifter =
    Lifter { find, call: |args, callee, _, _| call(args, callee), function_attrs: &[COMPOSITE] };

/// Each layer, with its name and the attributes that upstream's later passes read by their number.
#[rustfmt::skip]
const LAYERS: [(OpKind, &str, &[&str]); 7] = [
    (tf::Conv2d::KIND, "conv2d", &["strides", "use_cudnn_on_gpu", "padding", "explicit_paddings", "dilations"]),
    (tf::DepthwiseConv2dNative::KIND, "depthwise_conv2d", &["strides", "padding", "explicit_paddings", "dilations"]),
    (tf::Conv3d::KIND, "conv3d", &["strides", "padding", "dilations"]),
    (tf::MatMul::KIND, "matmul", &["transpose_a", "transpose_b"]),
    (tf::BatchMatMulV2::KIND, "batch_matmul", &["adj_x", "adj_y"]),
    (tf::Einsum::KIND, "einsum", &["equation"]),
    (tf::GatherV2::KIND, "gather", &["batch_dims"]),
];

const ACTIVATIONS: [(OpKind, &str); 2] = [(tf::Relu::KIND, "relu"), (tf::Relu6::KIND, "relu6")];

pub(super) fn call(args: Values, f: Symbol) -> Op {
    let empty = || Some("".into());
    tf::PartitionedCall { args, f, config: empty(), config_proto: empty(), executor_type: empty() }
        .into_op()
}

fn find(editor: &Editor<'_>, options: &Options, root: OpId) -> Option<Spot> {
    let body = editor.body();
    let before = |id: OpId| editor.uses().def(body[id].operands[0]);
    let activation = ACTIVATIONS.into_iter().find(|it| it.0 == body[root].kind).map(|it| it.1);
    let mut id = if activation.is_some() { before(root)? } else { root };
    let (mut more, mut parts) = (Values::new(), Vec::from_iter(activation));
    if let Some(sum) = body[id].view::<tf::BiasAdd>().filter(|_| has_channels_last(&body[id])) {
        more.push(sum.bias);
        parts.insert(0, "bias");
        id = before(id)?;
        if let Some(reshape) = body[id].view::<tf::Reshape>() {
            more.push(reshape.shape);
            parts.insert(0, "reshape");
            id = before(id).filter(|&it| body[it].kind == tf::MatMul::KIND)?;
        }
    }
    let layer = &body[id];
    let (_, name, attrs) = LAYERS.into_iter().find(|it| it.0 == layer.kind)?;
    let is_spot = match layer.kind == tf::GatherV2::KIND {
        true => id == root && is_constant(editor, layer.operands[0]),
        false => layer.operands.len() == 2 && has_channels_last(layer),
    };
    is_spot.then_some(())?;
    let arguments = layer.operands.iter().copied().chain(more).collect();
    let mut spot = Spot::new(editor, spot_name(name, parts), arguments, root)?;
    spot.objection = objection(editor, opset(options), layer).map(str::to_owned);
    let given = attrs.iter().zip(0..).filter(|it| layer.attrs.get(it.0).is_some());
    let numbered: Vec<_> = given.map(|(name, at)| format!("{at}:{name}")).collect();
    if spot.objection.is_none() && !numbered.is_empty() {
        let map = Attr::Str(numbered.join(",").into());
        spot.relabelled = Some((id, layer.attrs.with("attr_map", map)));
    }
    Some(spot)
}

/// Whether `value` is a constant, perhaps an annotated one.
fn is_constant(editor: &Editor<'_>, value: Value) -> bool {
    let mut ops = std::iter::successors(producer(editor, value), |op| {
        producer(editor, op.view::<quant::Cast>()?.input)
    });
    ops.any(|it| it.constant().is_some())
}

/// Why a layer is not to be quantized for these ops.
fn objection(editor: &Editor<'_>, opset: Opset, layer: &Op) -> Option<&'static str> {
    let [input, filter] = [0, 1].map(|at| editor.body()[layer.operands[at]].shape());
    let is_convolution = layer.kind.has_attr("strides");
    if editor.body()[layer.results[0]].dtype() != Some(DType::F32) {
        Some("it does not compute in `f32`")
    } else if opset != Opset::Xla || layer.kind == tf::GatherV2::KIND {
        None
    } else if layer.kind == tf::DepthwiseConv2dNative::KIND {
        Some("under XLA, a depthwise convolution is no faster on integers")
    } else if is_convolution && input.and_then(<[_]>::last).is_none_or(|&it| it == DYNAMIC) {
        Some("XLA needs to know the number of its input's channels")
    } else if layer.kind == tf::BatchMatMulV2::KIND && input.and(filter).is_none() {
        Some("XLA needs to know the ranks of its operands")
    } else if !is_constant(editor, layer.operands[1]) {
        Some("its filter is not a constant")
    } else {
        None
    }
}
