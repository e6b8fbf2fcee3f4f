//! A convolution's result times a constant for each channel.

use reknit_ir::{IntoOp, OpId, foreign};
use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_rewrite::Eagerness;

pub(super) const RULES: &[Rule] = rules![scale_hlo_filter, broadcast_like_other_operand];

fn asks_for_shape(cx: &Cx<'_>, user: OpId) -> bool {
    cx.body()[user].kind == foreign::ShapeOf::KIND
}

/// `convolution(x, w) · broadcast(c)` → `convolution(x, w · broadcast(c))`.
fn scale_hlo_filter(cx: &Cx<'_>, op: Match<hlo::Multiply>) -> Rewrite {
    let orders = [(op.lhs, op.rhs), (op.rhs, op.lhs)].into_iter();
    let mut matches = orders.filter_map(|(a, b)| Some((cx.def::<hlo::Convolution>(a).ok()?, b)));
    let (conv, factor) = matches.next().ok_or(NoMatch)?;
    guard!(cx.is_float(op.result) && cx.ty(conv.result) == cx.ty(op.result));
    guard!(cx.is_plain_constant(conv.rhs) && cx.dtype(conv.rhs)? == cx.dtype(op.result)?);
    let dims = &conv.dimension_numbers;
    let factors = build::per_channel(cx, factor, dims.output[dims.output.len() - 1])?;
    require!(
        cx.users(conv.result).iter().all(|&user| user == op.id || asks_for_shape(cx, user)),
        "the result of the convolution is also used elsewhere"
    );
    let (vector, operand) = (cx.ty(factor).with_shape(&[factors.count()]), factors.clone());
    let operand = build::constant(cx, operand);
    require!(cx.holds(operand, Property::Finite), "a factor is not finite");
    let factors = match factors.shape().len() {
        1 => operand,
        _ => cx.fold(&hlo::Reshape { operand }.into_op(), &vector, Eagerness::Usual)?,
    };
    let factors = build::broadcast(cx, factors, &[dims.kernel[0]], conv.rhs)?;
    let rhs = cx.build(hlo::Multiply { lhs: conv.rhs, rhs: factors }, cx.ty(conv.rhs));
    replace(cx.build(hlo::Convolution { rhs, ..conv.view }, cx.ty(op.result)))
}

/// `x ∘ broadcast(c, shape_of(y))` → `x ∘ broadcast(c, shape_of(x))`, if `y` is computed only for
/// its shape, as a convolution is once its filter was scaled.
fn broadcast_like_other_operand(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.kind.builtin.is_none());
    let reanchored = |operand: Value, like: Value| {
        let broadcast = cx.def::<hlo::DynamicBroadcastInDim>(operand)?;
        let measured = cx.def::<foreign::ShapeOf>(broadcast.output_dimensions)?.operand;
        cx.def::<hlo::Convolution>(measured)?;
        guard!(cx.users(measured).iter().all(|&user| asks_for_shape(cx, user)));
        build::dynamic_broadcast(cx, broadcast.operand, &broadcast.broadcast_dimensions, like)
    };
    let binary = match reanchored(op.rhs, op.lhs) {
        Ok(rhs) => Binary { rhs, ..op.view },
        Err(_) => Binary { lhs: reanchored(op.lhs, op.rhs)?, ..op.view },
    };
    replace(cx.build(binary, cx.ty(op.result)))
}
