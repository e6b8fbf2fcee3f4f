//! The ops that LiteRT has under another name.

use reknit_ir::{Body, IntoOp, Type, Values, func, verify_for_runtime, verify_op};
use reknit_rewrite::Replacement;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![legalize_tf_constant, legalize_twin];

reknit_ir::families! {
    /// An op of TensorFlow whose row names a builtin op for the same job.
    Twinned = |kind| kind.twin.is_some();
}

/// `tf.Const` → `arith.constant`, or `pseudo_const` for a type that the other cannot have.
fn legalize_tf_constant(cx: &Cx<'_>, op: Match<tf::Const>) -> Rewrite {
    let ty = cx.ty(op.result);
    replace(match cx.constant(op.result) {
        Ok(constant) if func::can_hold(&constant, &ty) => cx.build_constant(constant),
        _ => cx.build(tfl::Const { value: op.view.value }, ty),
    })
}

/// An op that LiteRT has under another name → that op, with its axes and sizes in 32 bits.
fn legalize_twin(cx: &Cx<'_>, op: Match<Twinned>) -> Rewrite {
    let twin = tf::twin(&op).ok_or_else(|| blocked!("the builtin op lacks one of its options"))?;
    let operand = |(at, &value): (usize, &Value)| match twin.kind.takes_only_i32(at) {
        true => narrowed(cx, value),
        false => value,
    };
    let twin = twin.with_operands(twin.operands.iter().enumerate().map(operand));
    Ok(Replacement(build_builtin(cx, twin, &cx.body().types(&op.results))?))
}

/// Sizes, axes or indices in 32 bits. A constant beyond those stands for the end of an axis.
pub(super) fn narrowed(cx: &Cx<'_>, value: Value) -> Value {
    if cx.ty(value).dtype() != Some(DType::I64) {
        return value;
    }
    match (cx.constant(value), cx.ints(value)) {
        (Ok(constant), Ok(ints)) if constant.literal().is_some() => {
            let clamped = ints.into_iter().map(|it| it.clamp(i32::MIN.into(), i32::MAX.into()));
            cx.i32s(constant.shape(), clamped)
        }
        _ => cx.cast(value, DType::I32),
    }
}

/// LiteRT's converter also leaves alone what its list of the kernels lacks. `build` goes on, and
/// later widens types and joins axes.
fn build_builtin(cx: &Cx<'_>, op: Op, results: &[Type]) -> Attempt<Values> {
    let mut alone = Body::default();
    let block = alone.add_block([]);
    let operand = |&value: &Value| match cx.constant(value) {
        Ok(constant) => {
            let constant = tfl::Const { value: reknit_ir::Attr::Elements(constant) }.into_op();
            let id = alone.append(block, constant, [cx.ty(value)]);
            alone[id].results[0]
        }
        Err(_) => alone.add_value(cx.ty(value)),
    };
    let copy = op.with_operands(op.operands.iter().map(operand).collect::<Values>());
    let copy = alone.append(block, copy, results.iter().cloned());
    let mut check = verify_op(&alone, &alone[copy]);
    if cx.is_verbatim() {
        check = check.and_then(|()| verify_for_runtime(&alone, &alone[copy]));
    }
    check.map_err(|error| blocked!("'{}' op {error}", op.kind))?;
    Ok(match results {
        [ty] => Values::from_elem(cx.build(op, ty.clone()), 1),
        _ => cx.build_all(op, results.iter().cloned()),
    })
}
