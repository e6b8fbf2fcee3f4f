//! Whether LiteRT has a kernel for an op, and from which op version on.

use reknit_ir::{Attr, AttrCodec, Blob, Body, Element, Op, QuantType, Traits, Type, tfl};
use reknit_tensor::{DType, Digest, Result, ensure, shape};

use crate::{Envelope, regions, write::unsealed};

/// LiteRT's kernels count elements in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

/// Checks that a tensor of this type can be in a file.
pub fn check_boundary(ty: &Type) -> Result<()> {
    ensure!(
        ty.element().and_then(Element::code).is_some() && matches!(ty, Type::Tensor(_)),
        "LiteRT has no tensors of the type `{ty}`"
    );
    ensure!(
        ty.static_shape().map_or(0, shape::count) <= MAX_COUNT,
        "`{ty}` has more elements than LiteRT can count"
    );
    Ok(())
}

/// Whether the op is written as an operator: it is a builtin one, sealed or not.
pub fn is_operator(op: &Op) -> bool {
    unsealed(op).kind.builtin.is_some()
}

/// Whether the op is written as a tensor, and not as an operator.
pub fn is_tensor(op: &Op) -> bool {
    regions::is_constant(op) || op.kind == tfl::Variable::KIND
}

/// Checks that a builtin op, a sealed one or a tensor can be written and run.
pub fn check_op(body: &Body, op: &Op, envelope: &Envelope) -> Result<()> {
    let op = &*unsealed(op);
    let types = || {
        op.operands
            .iter()
            .chain(&op.results)
            .map(|&value| &body[value])
            .filter(|ty| **ty != Type::None)
    };
    types().try_for_each(check_boundary)?;
    if op.kind.is(Traits::CONSTANT) {
        ensure!(
            op.constant().is_some() || op.kind == tfl::NoValue::KIND,
            "its value is not a dense tensor of numbers"
        );
        return Ok(());
    }
    if is_tensor(op) {
        return Ok(());
    }
    regions::check(body, op)?;
    if envelope.versions.contains_key(&usage(body, op)) {
        return Ok(());
    }
    reknit_ir::verify_op(body, op)?;
    ensure!(!op.kind.kernel.versions.is_empty(), "reknit cannot write this op");
    ensure!(
        !loses_scales(body, op),
        "LiteRT's integer `{}` takes only one scale for its weights",
        op.kind
    );
    check_options(op)?;
    check_states(body, op)?;
    let (kernel, result) =
        (op.kind.kernel, op.results.first().map_or(&Type::None, |&it| &body[it]));
    for ty in deciding_types(body, op) {
        let element = ty.element().cloned().map_or(Type::None, Type::Scalar);
        ensure!(kernel.version(ty).is_some(), "LiteRT's `{}` does not take `{element}`", op.kind);
    }
    let has_rank_limit = !op.kind.is(Traits::BROADCASTS) || broadcasts(body, op);
    let is_static = types().all(|ty| ty.static_shape().is_some());
    let rank = types().map(rank).max().unwrap_or(0);
    ensure!(
        !has_rank_limit || rank <= kernel.max_rank,
        "LiteRT's `{}` takes at most {} dimensions, not {rank}{}",
        op.kind,
        kernel.max_rank,
        if is_static {
            ""
        } else {
            "; with `--input-shape` for the dynamic ones, some may be joined"
        }
    );
    ensure!(
        !op.kind.is(Traits::ACTIVATES) || op.activation() != tfl::Activation::Tanh,
        "LiteRT's `{}` would skip its fused `tanh`",
        op.kind
    );
    ensure!(
        ![tfl::Concatenation::KIND, tfl::L2Normalization::KIND].contains(&op.kind)
            || op.activation() == tfl::Activation::None,
        "LiteRT's `{}` applies no activation",
        op.kind
    );
    ensure!(
        op.view::<tfl::StridedSlice>().is_none_or(|it| !it.offset || it.end_mask == 0),
        "with `offset`, LiteRT's kernel ignores `end_mask`, and may crash"
    );
    if [tfl::SpaceToBatchNd::KIND, tfl::BatchToSpaceNd::KIND].contains(&op.kind) {
        let blocks = body[op.operands[1]].static_shape();
        ensure!(
            blocks.is_none_or(|it| it.first().is_some_and(|count| count + 2 == rank)),
            "LiteRT's `{}` needs a block size for each axis but the first and the last",
            op.kind
        );
    }
    if op.kind == tfl::Quantize::KIND {
        let is_plain = |ty: &QuantType| {
            ty.range == QuantType::full_range(ty.storage) && (8..=16).contains(&ty.storage.bits())
        };
        ensure!(
            result.quantization().is_some_and(is_plain),
            "at run time, LiteRT quantizes only to the whole range of 8 or 16 bits"
        );
    }
    if op.kind == tfl::Dequantize::KIND {
        ensure!(result.dtype() == Some(DType::F32), "LiteRT dequantizes only to `f32`");
    }
    Ok(())
}

/// Whether LiteRT would run the op without a word, but take its weights' scales for zero.
pub(crate) fn loses_scales(body: &Body, op: &Op) -> bool {
    op.view::<tfl::BatchMatmul>()
        .is_some_and(|it| body[it.x].quantization().is_some() && is_per_axis(&body[it.y]))
}

fn is_per_axis(ty: &Type) -> bool {
    ty.quantization().is_some_and(|it| it.axis.is_some())
}

fn check_options(op: &Op) -> Result<()> {
    for attr in op.kind.attrs {
        let fits = attr
            .field
            .zip(op.attrs.get(attr.name))
            .is_none_or(|(field, it)| (field.wire)(it).is_some());
        ensure!(fits, "a `.tflite` file cannot hold this value of `{}`", attr.name);
    }
    let custom = op.view::<tfl::Custom>();
    ensure!(
        custom.is_none_or(|it| Blob::decode(&it.custom_option).is_some()),
        "`custom_option` must be {}",
        Blob::EXPECTED
    );
    Ok(())
}

/// A constant state becomes a variable, which LiteRT can only start at zero.
fn check_states(body: &Body, op: &Op) -> Result<()> {
    for &at in op.kind.layout.states {
        let state = op.operands[at];
        let def = body.walk(Body::ENTRY).into_iter().find(|&id| body[id].results.contains(&state));
        let zero = body[state].quantization().and_then(QuantType::per_tensor).map_or(0, |it| it.1);
        ensure!(
            def.and_then(|id| body[id].constant())
                .is_none_or(|it| it.splat_value() == Some(zero as f64)),
            "LiteRT starts `{}` at zero, and cannot take other values for it",
            op.kind.operands[at]
        );
    }
    Ok(())
}

/// The types that pick the kernel's code path: an operand's, or else the result's.
fn deciding_types<'a>(body: &'a Body, op: &Op) -> impl Iterator<Item = &'a Type> + use<'a> {
    let operand = op.operands.get(op.kind.kernel.operand).copied();
    let result = op.results.first().filter(|_| op.kind == tfl::Cast::KIND || operand.is_none());
    operand.into_iter().chain(result.copied()).map(|value| &body[value])
}

fn rank(ty: &Type) -> usize {
    ty.shape().map_or(0, <[_]>::len)
}

fn broadcasts(body: &Body, op: &Op) -> bool {
    op.operands.windows(2).any(|pair| body[pair[0]].shape() != body[pair[1]].shape())
}

/// All that an op asks of its kernel. Ops with one usage need one version.
pub(crate) fn usage(body: &Body, op: &Op) -> Digest {
    let class = |&value: &reknit_ir::Value| {
        let ty = &body[value];
        let is_per_axis = ty.quantization().map(|it| it.axis.is_some());
        (ty.element().and_then(Element::code), is_per_axis, rank(ty))
    };
    let classes: Vec<_> = op.operands.iter().chain(&op.results).map(class).collect();
    let custom_code = op.attrs.get("custom_code");
    // A loop may come to carry more values than it did.
    let classes = if op.regions.is_empty() { &classes[..] } else { &[] };
    Digest::of(&(op.kind.name, custom_code, classes, feature_version(body, op)))
}

/// The version that a checked op had in its file, or else the lowest that has all that it uses.
pub(crate) fn version(body: &Body, op: &Op, envelope: &Envelope) -> i32 {
    let read = (!envelope.versions.is_empty()).then(|| envelope.versions.get(&usage(body, op)));
    read.flatten().copied().unwrap_or_else(|| {
        let by_type = deciding_types(body, op).filter_map(|ty| op.kind.kernel.version(ty));
        by_type.fold(feature_version(body, op), u8::max).into()
    })
}

fn feature_version(body: &Body, op: &Op) -> u8 {
    let operand = |index: usize| op.operands.get(index).map_or(&Type::None, |&it| &body[it]);
    let is_hybrid =
        |filter| operand(0).dtype().is_some() && operand(filter).quantization().is_some();
    let is_int4 = |index| operand(index).storage() == Some(DType::I4);
    let int = |name| op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0);
    let depth = |ty: &Type| ty.shape().and_then(|shape| shape.last().copied());
    let scale =
        |ty: &Type| ty.quantization().and_then(QuantType::per_tensor).map_or(f64::NAN, |it| it.0);
    let result = op.results.first().map_or(&Type::None, |&it| &body[it]);
    let rank = rank(result).max(rank(operand(0)));
    match op.kind.name {
        "tfl.conv_2d" | "tfl.depthwise_conv_2d" if is_int4(1) => 7,
        "tfl.conv_2d" if depth(operand(0)) != depth(operand(1)) => 6,
        "tfl.conv_2d" if is_hybrid(1) => {
            if is_per_axis(operand(1)) {
                5
            } else {
                2
            }
        }
        "tfl.depthwise_conv_2d" if is_hybrid(1) => {
            if is_per_axis(operand(1)) {
                6
            } else {
                4
            }
        }
        "tfl.depthwise_conv_2d" if int("dilation_h_factor").max(int("dilation_w_factor")) > 1 => 2,
        "tfl.fully_connected" if is_per_axis(operand(1)) => 12,
        "tfl.fully_connected" if is_int4(1) => 10,
        "tfl.fully_connected" if is_hybrid(1) && int("asymmetric_quantize_inputs") != 0 => 9,
        "tfl.fully_connected" if int("keep_num_dims") != 0 => 5,
        "tfl.fully_connected" if is_hybrid(1) => 3,
        "tfl.batch_matmul" if is_hybrid(1) && int("asymmetric_quantize_inputs") != 0 => 4,
        "tfl.transpose_conv" if op.activation() != tfl::Activation::None => 4,
        "tfl.transpose_conv" if *operand(3) != Type::None => 3,
        "tfl.resize_bilinear" if int("half_pixel_centers") != 0 => 3,
        "tfl.resize_nearest_neighbor"
            if int("half_pixel_centers") != 0 || int("align_corners") != 0 =>
        {
            3
        }
        "tfl.space_to_batch_nd" | "tfl.batch_to_space_nd" if rank != 4 => 3,
        "tfl.strided_slice" if int("offset") != 0 => 8,
        "tfl.strided_slice" if int("ellipsis_mask") != 0 || int("new_axis_mask") != 0 => 6,
        "tfl.dynamic_update_slice" if operand(2).dtype() == Some(DType::I64) => 2,
        "tfl.fake_quant" if int("narrow_range") != 0 => 2,
        "tfl.basic_lstm" => 2,
        "tfl.mul" if scale(operand(0)) * scale(operand(1)) >= scale(result) => 3,
        "tfl.div" if rank > 4 && broadcasts(body, op) => 2,
        "tfl.sub" | "tfl.maximum" | "tfl.minimum" if rank > 4 && broadcasts(body, op) => 3,
        "tfl.transpose" if rank > 5 => 6,
        "tfl.transpose" | "tfl.pad" | "tfl.padv2" | "tfl.strided_slice" if rank > 4 => 4,
        "tfl.slice" if rank > 4 => 5,
        "tfl.gather" if int("batch_dims") != 0 => 5,
        "tfl.quantize" if is_per_axis(result) => 3,
        "tfl.dequantize" if is_per_axis(operand(0)) => 5,
        _ => 1,
    }
}
