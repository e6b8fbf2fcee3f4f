//! The forms that LiteRT Micro needs and that cost no other runtime anything.

use reknit_ir::Type;

use crate::{prelude::*, shared::layers};

/// These cost so little that every build runs them.
pub(super) const RULES: &[Rule] = rules![unfuse_integer_sum, pad_before_blocks];

/// The clamp of an `i32` sum → a `maximum` and a `minimum`, as LiteRT Micro would skip it.
fn unfuse_integer_sum(cx: &Cx<'_>, op: Match<tfl::Add>) -> Rewrite {
    guard!(cx.dtype(op.result)? == DType::I32);
    let (low, high) = match op.fused_activation_function {
        Activation::Relu => (0.0, None),
        Activation::Relu6 => (0.0, Some(6.0)),
        Activation::ReluN1To1 => (-1.0, Some(1.0)),
        _ => return Err(NoMatch),
    };
    let ty = cx.ty(op.result);
    let plain = tfl::Add { fused_activation_function: Activation::None, ..op.view };
    let sum = cx.build(plain, ty.clone());
    let mut clamped = cx.build(tfl::Maximum { lhs: sum, rhs: cx.scalar(sum, low)? }, ty.clone());
    if let Some(high) = high {
        clamped = cx.build(tfl::Minimum { lhs: clamped, rhs: cx.scalar(sum, high)? }, ty);
    }
    replace(clamped)
}

/// `space_to_batch_nd(x, padding)` → `space_to_batch_nd(pad(x))`, as LiteRT Micro pads with garbage.
fn pad_before_blocks(cx: &Cx<'_>, op: Match<tfl::SpaceToBatchNd>) -> Rewrite {
    guard!(!cx.is_splat_of(op.paddings, 0.0));
    guard!(reknit_runtimes::micro_takes_type(tfl::SpaceToBatchNd::KIND, &cx.ty(op.input)));
    let paddings = cx.ints(op.paddings)?;
    let spatial = paddings.chunks(2).map(|pair| Edge { low: pair[0], high: pair[1], interior: 0 });
    let edges = layers::image_edges(spatial);
    guard!(edges.len() == cx.rank(op.input)?);
    let input = cx.pad(op.input, &edges, None)?;
    let paddings = cx.i32s(&cx.shape(op.paddings)?, paddings.iter().map(|_| 0));
    replace(cx.build(tfl::SpaceToBatchNd { input, paddings, ..op.view }, cx.ty(op.result)))
}

/// A model that was built before, or is about to be quantized, may no longer need its guard.
pub const GUARD_REMOVAL: &[Rule] = rules![remove_micro_guard];

/// `x · dequantize(1 in f16)` → `x`. A later pass puts it back if LiteRT Micro must still decline.
fn remove_micro_guard(cx: &Cx<'_>, op: Match<tfl::Mul>) -> Rewrite {
    let one = cx.def::<tfl::Dequantize>(op.rhs)?.input;
    guard!(cx.ty(one) == Type::tensor(&[1], DType::F16) && cx.is_splat_of(one, 1.0));
    guard!(op.fused_activation_function == Activation::None && cx.ty(op.lhs) == cx.ty(op.result));
    replace(op.lhs)
}
