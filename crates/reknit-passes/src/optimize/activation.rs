//! Clamps, and their fusion into the op before them.

use crate::prelude::*;

pub(super) const CLAMPS: &[Rule] = rules![recognize_relu];
pub(super) const FUSING: &[Rule] = rules![fuse_activation];

/// The clamps that LiteRT has as ops, and how other ops apply them.
const RELUS: [(UnaryFn, Option<Activation>); 4] = [
    (UnaryFn::Relu, Some(Activation::Relu)),
    (UnaryFn::Relu6, Some(Activation::Relu6)),
    (UnaryFn::ReluN1To1, Some(Activation::ReluN1To1)),
    (UnaryFn::Relu0To1, None),
];

/// The operand and the interval of the op that gives `value`, if all it does is clamp.
fn clamp(cx: &Cx<'_>, value: Value) -> Attempt<(Value, (f64, f64))> {
    if let Ok(op) = cx.def::<Unary>(value) {
        return Ok((op.input, op.function.clamp_range().ok_or(NoMatch)?));
    }
    let op = cx.def::<Binary>(value)?;
    let (x, bound) = cx.with_splat(&op)?;
    guard!(cx.ty(x) == cx.ty(value) && !bound.is_nan());
    match op.function {
        BinaryFn::Max => Ok((x, (bound, f64::INFINITY))),
        BinaryFn::Min => Ok((x, (f64::NEG_INFINITY, bound))),
        _ => Err(NoMatch),
    }
}

/// One or two clamps that together make a ReLU, such as `min(max(x, 0), 6)` → that ReLU.
fn recognize_relu(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    let (x, (low, high)) = clamp(cx, op.result)?;
    guard!(cx.is_float(x));
    let both =
        clamp(cx, x).map(|(x, inner)| (x, (inner.0.clamp(low, high), inner.1.clamp(low, high))));
    let alone = (op.operands.len() > 1).then_some((x, (low, high)));
    let relu = both.into_iter().chain(alone).find_map(|(x, range)| {
        RELUS.iter().find(|(relu, _)| relu.clamp_range() == Some(range)).map(|&(relu, _)| (relu, x))
    });
    let (relu, x) = relu.ok_or(NoMatch)?;
    replace(cx.unary(relu, x)?)
}

/// `relu(op(…))` → `op(…)` with a fused activation.
fn fuse_activation(cx: &Cx<'_>, relu: Match<Unary>) -> Rewrite {
    let activation = RELUS
        .iter()
        .find(|(function, _)| *function == relu.function)
        .and_then(|it| it.1)
        .ok_or(NoMatch)?;
    let op = cx.def::<Activatable>(relu.input)?;
    guard!(cx.is_float(relu.result));
    require!(
        op.kind != tfl::Concatenation::KIND,
        "the kernel of `{}` applies no activation",
        op.kind
    );
    require_fusable(cx, &op, op.result)?;
    replace(cx.build(op.with_attr(Activation::ATTR, activation), cx.ty(relu.result)))
}

/// Checks that `op`, which gives `result`, can take over what its user does.
pub(super) fn require_fusable(cx: &Cx<'_>, op: &Op, result: Value) -> Attempt<()> {
    require!(
        op.activation() == Activation::None,
        "`{}` already applies {}",
        op.kind,
        op.activation().name()
    );
    require!(cx.has_one_user(result), "the result of `{}` is also used elsewhere", op.kind);
    Ok(())
}
