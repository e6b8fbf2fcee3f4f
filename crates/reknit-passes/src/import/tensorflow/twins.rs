//! The ops that LiteRT has under another name.

use reknit_ir::{DYNAMIC, Traits, Type, Values, func};
use reknit_rewrite::Replacement;
use reknit_runtimes::index_types;

use super::build::{builtin, builtins, check, narrowed};
use crate::{prelude::*, shared::expr::joint_type};

pub const RULES: &[Rule] = rules![legalize_tf_constant, legalize_twin, broadcast_for_twin];
pub(super) const REVERSALS: &[Rule] = rules![reverse_each_axis];

reknit_ir::families! {
    /// An op of TensorFlow whose row names a builtin op for the same job.
    Twinned = |kind| kind.twin.is_some();
    /// Such an op that broadcasts its operands.
    Spreading = |kind| kind.twin.is_some() && kind.is(Traits::BROADCASTS);
}

/// `tf.Const` → `arith.constant`, or `pseudo_const` for a type that the other cannot have.
fn legalize_tf_constant(cx: &Cx<'_>, op: Match<tf::Const>) -> Rewrite {
    let ty = cx.ty(op.result);
    replace(match cx.constant(op.result) {
        Ok(constant) if func::can_hold(&constant, &ty) => cx.build_constant(constant),
        _ => cx.build(tfl::Const { value: op.view.value }, ty),
    })
}

/// A `ReverseV2` of several axes → a `reverse_v2` of each, as the kernel takes only neighbours.
fn reverse_each_axis(cx: &Cx<'_>, op: Match<tf::ReverseV2>) -> Rewrite {
    let axes = cx.axes(op.axis, op.input)?;
    guard!(axes.is_empty() || !shape::are_consecutive(&axes));
    replace(cx.reverse(op.input, &axes))
}

/// An op that LiteRT has under another name → that op, with its axes and sizes in 32 bits.
fn legalize_twin(cx: &Cx<'_>, op: Match<Twinned>) -> Rewrite {
    let twin = tf::twin(&op).ok_or_else(|| blocked!("the builtin op lacks one of its options"))?;
    let is_short = |at| index_types(twin.kind, at).is_some_and(|it| !it.contains(&DType::I64));
    let is_image = |at| twin.kind == tfl::ResizeBilinear::KIND && at == 0;
    let operand = |(at, &value): (usize, &Value)| match cx.dtype(op.result) {
        _ if is_short(at) => narrowed(cx, value),
        // TensorFlow interpolates any numbers as floats.
        Ok(dtype) if is_image(at) => cx.cast(value, dtype),
        _ => value,
    };
    let twin = twin.with_operands(twin.operands.iter().enumerate().map(operand));
    Ok(Replacement(builtins(cx, twin, &cx.body().types(&op.results))?))
}

/// An op that broadcasts beyond what its twin does → the same on operands of one shape.
fn broadcast_for_twin(cx: &Cx<'_>, op: Match<Spreading>) -> Rewrite {
    let (twin, ty) = (tf::twin(&op).ok_or(NoMatch)?, cx.ty(op.result));
    let scalar =
        |&it: &Value| cx.build(tfl::Variable { encoding: None }, cx.ty(it).with_shape(&[]));
    let on_scalars = twin.with_operands(op.operands.iter().map(scalar));
    guard!(check(cx, &on_scalars, &[ty.with_shape(&[])]).is_ok());
    let whole = Dims::from(joint_type(cx, &op.operands).shape().ok_or(NoMatch)?);

    let is_static = op.operands.iter().all(|&it| cx.shape(it).is_ok());
    let shape =
        if is_static { cx.dims_as(DType::I64, &whole) } else { joint_shape(cx, &op.operands)? };
    let spread = |&input: &Value| match cx.shape(input) {
        Ok(own) if own == whole => Ok(input),
        _ => builtin(cx, tfl::BroadcastTo { input, shape }, cx.ty(input).with_shape(&whole)),
    };
    let operands = op.operands.iter().map(spread).collect::<Attempt<Values>>()?;
    guard!(operands != op.operands);
    // No verifier can tell that dynamic sizes have become equal.
    replace(cx.build(if is_static { &op.view.0 } else { &twin }.with_operands(operands), ty))
}

/// The shape to which `operands` broadcast at run time. A `SelectV2`'s condition comes last.
fn joint_shape(cx: &Cx<'_>, operands: &[Value]) -> Attempt<Value> {
    let vector = |length| Type::tensor(&[length], DType::I64);
    let measure = |&input: &Value| match cx.sizes(input)? {
        sizes if sizes.contains(&DYNAMIC) => {
            Ok(cx.build(tfl::Shape { input }, vector(sizes.len())))
        }
        sizes => Attempt::Ok(cx.dims_as(DType::I64, &sizes)),
    };
    let (conditions, values) = operands.split_at(operands.len() - 2);
    values[1..].iter().chain(conditions).try_fold(measure(&values[0])?, |s0, operand| {
        let s1 = measure(operand)?;
        let length = cx.shape(s0)?[0].max(cx.shape(s1)?[0]);
        Ok(cx.build(tfl::BroadcastArgs { s0, s1 }, vector(length)))
    })
}
