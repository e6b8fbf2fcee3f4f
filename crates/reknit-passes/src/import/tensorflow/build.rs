//! Builders of TensorFlow's ops, and of builtin ones that may turn out not to be valid.

use reknit_ir::{Attr, Body, IntoOp, OpKind, Type, Values, verify_op};

use crate::{
    prelude::*,
    shared::expr::{joint_type, saturated},
};

/// An op without attributes, whose operands broadcast.
pub fn apply(cx: &Cx<'_>, kind: OpKind, operands: &[Value]) -> Value {
    cx.build_plain(kind, operands, joint_type(cx, operands))
}

pub fn transpose(cx: &Cx<'_>, input: Value, permutation: &[usize]) -> Value {
    if shape::is_identity(permutation) {
        return input;
    }
    let ty = cx.ty(input);
    let sizes =
        ty.shape().filter(|it| it.len() == permutation.len()).map(|it| pick(it, permutation));
    let ty = sizes.map_or_else(|| unranked(&ty), |it| ty.with_shape(&it));
    cx.build(tf::Transpose { input, perm: cx.tf_dims(permutation) }, ty)
}

pub fn unranked(ty: &Type) -> Type {
    Type::unranked(ty.element().cloned().unwrap_or(DType::F32.into()))
}

/// A vector as a tensor that broadcasts along the channels of the first operand of `op`.
pub fn along_channels(cx: &Cx<'_>, op: &Op, vector: Value) -> Attempt<Value> {
    // At any rank above 2, the channels are either second or last.
    if tf::channel_axis(op, 3) == 2 {
        return Ok(vector);
    }
    let after = cx.sizes(op.operands[0])?.len().saturating_sub(2);
    let sizes = concat(&[&cx.sizes(vector)?, &vec![1; after]]);
    Ok(cx.tf_reshape(vector, &sizes))
}

/// `input` with the type `ty`, which tells more or less of the same shape.
pub fn retyped(cx: &Cx<'_>, input: Value, ty: Type) -> Attempt<Value> {
    match (cx.constant(input), ty.static_shape()) {
        _ if cx.ty(input) == ty => Ok(input),
        (Ok(constant), _) => cx.build_constant_as(constant, &ty),
        (_, Some(sizes)) => builtin(cx, tfl::Reshape { input, shape: cx.dims(sizes) }, ty),
        _ => builtin(cx, tfl::Cast { input }, ty),
    }
}

/// Sizes, axes or indices in 32 bits. A constant beyond those stands for the end of an axis.
pub(super) fn narrowed(cx: &Cx<'_>, value: Value) -> Value {
    let literal = cx.constant(value).ok().filter(|it| it.literal().is_some());
    match (cx.dtype(value), literal.and_then(|it| Some((it.to_ints()?, it)))) {
        (Ok(DType::I64), Some((ints, constant))) => {
            cx.i32s(constant.shape(), ints.into_iter().map(saturated))
        }
        (Ok(DType::I64), None) => cx.cast(value, DType::I32),
        _ => value,
    }
}

/// Builds a builtin op with one result, if it passes [`check`].
pub fn builtin(cx: &Cx<'_>, op: impl IntoOp, ty: Type) -> Attempt<Value> {
    Ok(builtins(cx, op.into_op(), &[ty])?[0])
}

/// Builds a builtin op with any number of results, if it passes [`check`].
pub(super) fn builtins(cx: &Cx<'_>, op: Op, results: &[Type]) -> Attempt<Values> {
    check(cx, &op, results)?;
    Ok(match results {
        [ty] => Values::from_elem(cx.build(op, ty.clone()), 1),
        _ => cx.build_all(op, results.iter().cloned()),
    })
}

/// Blocks the rule unless `op` is valid, and legal in the pass. `build` does not ask whether a
/// kernel takes it, since it later widens types and joins axes.
pub(super) fn check(cx: &Cx<'_>, op: &Op, results: &[Type]) -> Attempt<()> {
    let mut alone = Body::default();
    let block = alone.add_block([]);
    let operand = |&value: &Value| {
        let source = match cx.constant(value) {
            Ok(constant) => tfl::Const { value: Attr::Elements(constant) }.into_op(),
            Err(_) => tfl::Variable { encoding: None }.into_op(),
        };
        let id = alone.append(block, source, [cx.ty(value)]);
        alone[id].results[0]
    };
    let copy = op.with_operands(op.operands.iter().map(operand).collect::<Values>());
    let copy = alone.append(block, copy, results.iter().cloned());
    let outcome =
        verify_op(&alone, &alone[copy]).and_then(|()| cx.check_legality(&alone, &alone[copy]));
    outcome.map_err(|error| blocked!("'{}' op {error}", op.kind))
}
