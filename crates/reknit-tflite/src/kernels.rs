//! Whether LiteRT has a kernel for an op, and from which op version on.

use reknit_ir::{Attr, Body, Op, QuantType, Traits, Type, tfl};
use reknit_tensor::{DType, Result, ensure, shape};

use crate::schema;

/// LiteRT's kernels count elements in 32 bits.
const MAX_COUNT: usize = i32::MAX as usize;

/// Checks that a tensor of this type can be in a file.
pub fn check_boundary(ty: &Type) -> Result<()> {
    ensure!(
        ty.storage().and_then(schema::tensor_type).is_some() && matches!(ty, Type::Tensor(_)),
        "LiteRT has no tensors of the type `{ty}`"
    );
    ensure!(
        ty.static_shape().is_some(),
        "`{ty}` has a dynamic shape, and reknit converts only static ones"
    );
    ensure!(
        ty.static_shape().map_or(0, shape::count) <= MAX_COUNT,
        "`{ty}` has more elements than LiteRT can count"
    );
    Ok(())
}

/// Checks that a builtin op or a constant can be written and run.
pub fn check_op(body: &Body, op: &Op) -> Result<()> {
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
    ensure!(!op.kind.kernel.versions.is_empty(), "reknit cannot write this op");
    let (kernel, result) = (op.kind.kernel, &body[op.results[0]]);
    for ty in deciding_types(body, op) {
        let element = ty.element().cloned().map_or(Type::None, Type::Scalar);
        ensure!(kernel.version(ty).is_some(), "LiteRT's `{}` does not take `{element}`", op.kind);
    }
    let has_rank_limit = !op.kind.is(Traits::BROADCASTS) || broadcasts(body, op);
    let rank = types().map(rank).max().unwrap_or(0);
    ensure!(
        !has_rank_limit || rank <= kernel.max_rank,
        "LiteRT's `{}` takes at most {} dimensions, not {rank}",
        op.kind,
        kernel.max_rank
    );
    ensure!(
        !op.kind.is(Traits::ACTIVATES) || op.activation() != tfl::Activation::Tanh,
        "LiteRT's `{}` would skip its fused `tanh`",
        op.kind
    );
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

/// The types that pick the kernel's code path.
fn deciding_types<'a>(body: &'a Body, op: &Op) -> impl Iterator<Item = &'a Type> + use<'a> {
    let result = (op.kind == tfl::Cast::KIND).then_some(op.results[0]);
    [op.operands[op.kind.kernel.operand]].into_iter().chain(result).map(|value| &body[value])
}

fn rank(ty: &Type) -> usize {
    ty.shape().map_or(0, <[_]>::len)
}

fn broadcasts(body: &Body, op: &Op) -> bool {
    op.operands.windows(2).any(|pair| body[pair[0]].shape() != body[pair[1]].shape())
}

/// The lowest version of a checked op that has all that it uses.
pub(crate) fn version(body: &Body, op: &Op) -> u8 {
    let operand = |index: usize| &body[op.operands[index]];
    let by_type =
        deciding_types(body, op).filter_map(|ty| op.kind.kernel.version(ty)).max().unwrap_or(1);
    let int = |name| op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0);
    let depth = |ty: &Type| ty.shape().and_then(|shape| shape.last().copied());
    let is_per_axis = |ty: &Type| ty.quantization().is_some_and(|it| it.axis.is_some());
    let scale =
        |ty: &Type| ty.quantization().and_then(QuantType::per_tensor).map_or(f64::NAN, |it| it.0);
    let result = &body[op.results[0]];
    let rank = rank(result).max(rank(operand(0)));
    let by_feature = match op.kind.name {
        "tfl.conv_2d" if depth(operand(0)) != depth(operand(1)) => 6,
        "tfl.depthwise_conv_2d" if int("dilation_h_factor") * int("dilation_w_factor") > 1 => 2,
        "tfl.fully_connected" if is_per_axis(operand(1)) => 12,
        "tfl.fully_connected" if int("keep_num_dims") != 0 => 5,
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
    };
    by_type.max(by_feature)
}
