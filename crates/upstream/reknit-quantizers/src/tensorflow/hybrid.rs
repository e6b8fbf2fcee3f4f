//! TensorFlow's `UniformQuantized…Hybrid` ops, and the `qint8` constants that they take.

use reknit_ir::{
    Attr, Body, DYNAMIC, Element, IntoOp, SmolStr, Type, spelt,
    tf::proto::{self, Message},
};
use reknit_passes::prelude::*;
use reknit_tensor::Tensor;

use super::fusion::has_channels_last;

/// The value of a `tf.Const` of `qint8`, which is a `TensorProto` as text, and its type.
pub(super) fn constant(stored: &Tensor) -> (Attr, Type) {
    let ty = Type::tensor(stored.shape(), Element::Opaque("!tf_type.qint8".into()));
    let sizes: String = stored.shape().iter().map(|it| format!("dim {{ size: {it} }} ")).collect();
    let escaped = |&byte: &u8| match byte {
        b'\t' | b'\n' | b'\r' | b' '..=b'~' => byte.escape_ascii().to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let content: String = stored.expanded().stored_bytes().iter().map(escaped).collect();
    let message =
        format!("tftensor$dtype: DT_QINT8 tensor_shape {{ {sizes}}} tensor_content: \"{content}\"");
    let hex = const_hex::encode_upper_prefixed(message);
    (Attr::Opaque(format!("#tf_type<tensor_proto : \"{hex}\"> : {}", spelt(&ty)).into()), ty)
}

/// `op` on an input of floats, and a filter with its scales and zero points along `axis`.
pub(super) fn layer(
    body: &Body,
    op: &Op,
    operands: [Value; 4],
    axis: Option<usize>,
) -> Attempt<Op> {
    let [lhs, rhs, rhs_scales, rhs_zero_points] = operands;
    let rhs_quantization_axis = axis.map_or(-1, |it| it as i64);
    let (rhs_quantization_min_val, rhs_quantization_max_val) = (i8::MIN.into(), i8::MAX.into());
    if let Some(tf::MatMul { transpose_a, transpose_b, .. }) = op.view() {
        require!(!transpose_a && !transpose_b, "the hybrid product transposes no operand");
        let dot = tf::UniformQuantizedDotHybrid {
            lhs,
            rhs,
            rhs_scales,
            rhs_zero_points,
            rhs_quantization_axis,
            rhs_quantization_min_val,
            rhs_quantization_max_val,
        };
        return Ok(dot.into_op());
    }
    require!(op.kind.has_attr("strides"), "TensorFlow has no hybrid op for `{}`", op.kind);
    require!(has_channels_last(op), "the channels of the layer do not come last");
    let (input, filter) = body[lhs].shape().zip(body[rhs].static_shape()).unwrap_or_default();
    let channels = input.last().copied().filter(|&it| it != DYNAMIC);
    let channels =
        channels.ok_or_else(|| blocked!("the number of its input's channels is not known"))?;
    let (window, rank) = (tf::Window::of(op, input, Some(filter))?, input.len());
    guard!(rank <= 5);
    let groups = channels.checked_div(filter[rank - 2]).ok_or(NoMatch)?;
    let padding = op.attrs.get("padding").and_then(Attr::as_str).unwrap_or_default();
    let list = |values: Vec<i64>| Some(tf::List(values));
    let edges = window.axes.iter().flat_map(|it| [it.padding.low, it.padding.high]);
    let convolution = tf::UniformQuantizedConvolutionHybrid {
        lhs,
        rhs,
        rhs_scales,
        rhs_zero_points,
        window_strides: list(window.axes.iter().map(|it| it.stride as i64).collect()),
        padding: padding.into(),
        explicit_padding: list(edges.filter(|_| padding == "EXPLICIT").collect()),
        lhs_dilation: list(vec![1; rank - 2]),
        rhs_dilation: list(window.axes.iter().map(|it| it.dilation as i64).collect()),
        batch_group_count: 1,
        feature_group_count: groups as i64,
        dimension_numbers: Some(dimension_numbers(rank as u32)),
        rhs_quantization_axis,
        rhs_quantization_min_val,
        rhs_quantization_max_val,
    };
    Ok(convolution.into_op())
}

/// The layouts of images with their channels last and of TensorFlow's filters, as a protocol buffer.
fn dimension_numbers(rank: u32) -> SmolStr {
    let dimensions = proto::QuantizedConvolutionDimensions {
        input_feature: rank - 1,
        input_spatial: (1..rank - 1).collect(),
        kernel_input_feature: rank - 2,
        kernel_output_feature: rank - 1,
        kernel_spatial: (0..rank - 2).collect(),
        output_feature: rank - 1,
        output_spatial: (1..rank - 1).collect(),
    };
    dimensions.encode_to_vec().into_iter().map(char::from).collect()
}
