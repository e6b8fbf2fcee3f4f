//! Operands whose values are known, though they may not have been folded.

use reknit_ir::DYNAMIC;
use reknit_rewrite::Eagerness;
use reknit_tensor::Tensor;

use super::{build::broadcast_of, movement::aligned};
use crate::prelude::*;

/// Exporters put only a few ops between a constant and its use.
const MAX_DEPTH: usize = 5;
const MAX_COUNT: usize = 1 << 20;

/// The values of `value`, in a tensor of the same rank that broadcasts to it.
pub(super) fn values(cx: &Cx<'_>, value: Value) -> Attempt<Tensor> {
    let Ok((operand, axes)) = broadcast_of(cx, value) else {
        return cx.tensor(folded(cx, value, MAX_DEPTH)?);
    };
    let small = cx.tensor(folded(cx, operand, MAX_DEPTH)?)?;
    let shape = aligned(small.shape(), &axes, cx.rank(value)?);
    Ok(small.broadcast_in_dim(&shape, &axes)?)
}

fn folded(cx: &Cx<'_>, value: Value, depth: usize) -> Attempt<Value> {
    guard!(cx.ty(value).static_shape().is_some_and(|it| count(it) <= MAX_COUNT));
    if cx.is_plain_constant(value) {
        return Ok(value);
    }
    let mut op = cx.def::<Op>(value)?.view;
    guard!(depth > 0 && op.results.len() == 1);
    for operand in &mut op.operands {
        *operand = folded(cx, *operand, depth - 1)?;
    }
    cx.fold(&op, &cx.ty(value), Eagerness::Insistent)
}

/// Whether every element of `value` is `number`.
pub(super) fn is_number(cx: &Cx<'_>, value: Value, number: f64) -> bool {
    cx.is_splat_of(broadcast_of(cx, value).map_or(value, |it| it.0), number)
}

/// Whether each element of `value` is its own index along `axis`.
pub(super) fn is_iota(cx: &Cx<'_>, value: Value, axis: usize) -> bool {
    let check = || {
        let (dtype, length) = (cx.dtype(value)?, cx.sizes(value)?[axis]);
        guard!(
            matches!(dtype, DType::I32 | DType::I64)
                || !dtype.is_float() && length as f64 <= dtype.range().1
        );
        let op = cx.def::<Op>(value)?;
        if [hlo::Iota::KIND, hlo::DynamicIota::KIND].contains(&op.kind) {
            return Ok(
                op.attrs.get("iota_dimension").and_then(|it| it.to_int()) == Some(axis as i64)
            );
        }
        let known = values(cx, value)?;
        guard!(length != DYNAMIC && known.shape()[axis] == length);
        Ok(known.expanded() == Tensor::iota(dtype, known.shape(), axis)?.expanded())
    };
    check().unwrap_or(false)
}

/// Whether `init` leaves every value as it is under `function`. Infinity counts as the largest
/// float.
pub(super) fn is_neutral(cx: &Cx<'_>, function: BinaryFn, init: Value) -> bool {
    let Some(init) = cx.constant(init).ok().and_then(|it| it.literal().cloned()) else {
        return false;
    };
    let dtype = init.dtype();
    match function {
        BinaryFn::Max if !dtype.is_float() => init.to_ints() == [dtype.int_range().0],
        BinaryFn::Min if !dtype.is_float() => init.to_ints() == [dtype.int_range().1],
        BinaryFn::Max => init.all(|it| it <= f32::MIN.into()),
        BinaryFn::Min => init.all(|it| it >= f32::MAX.into()),
        _ => function.identity(dtype).is_some_and(|neutral| init.splat_value() == Some(neutral)),
    }
}
