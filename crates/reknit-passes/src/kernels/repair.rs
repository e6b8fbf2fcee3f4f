//! Forms that the `tfl` dialect allows, and that LiteRT's kernels refuse or get wrong.

use crate::{
    optimize::bias::add_missing_bias,
    prelude::*,
    shared::{joining, ops::is_per_tensor},
};

pub(super) const RULES: &[Rule] = rules![unfuse_activation, add_missing_bias, join_axes];

/// An activation that the op's kernel would not apply → an op of its own.
fn unfuse_activation(cx: &Cx<'_>, op: Match<Activatable>) -> Rewrite {
    let function = op.activation().function().ok_or(NoMatch)?;
    guard!(function == UnaryFn::Tanh || op.kind == tfl::Concatenation::KIND);
    require!(
        function != UnaryFn::Tanh || cx.is_float(op.result),
        "the value before the `tanh` has no scale"
    );
    let plain = cx.build(op.with_attr(Activation::ATTR, Activation::None), cx.ty(op.result));
    replace(cx.unary(function, plain)?)
}

/// An op of too high a rank → the same op between reshapes, with neighbouring axes that it treats
/// alike joined.
fn join_axes(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let input = *op.operands.first().ok_or(NoMatch)?;
    guard!(cx.rank(input)? > reknit_runtimes::xnnpack::MAX_RANK && is_per_tensor(cx, &op));
    let whole = cx.shape(op.result)?;
    let lowered = if let Some(reduction) = op.view::<Reduction>() {
        joining::reduce(cx, &reduction)?
    } else if let Some(it) = op.view::<tfl::Concatenation>() {
        joining::concatenate(cx, &op, it.axis, it.fused_activation_function)?
    } else if [tfl::Softmax::KIND, tfl::FullyConnected::KIND].contains(&op.kind) {
        joining::by_rows(cx, &op)?
    } else {
        return Err(NoMatch);
    };
    replace(cx.reshape(lowered, &whole)?)
}
