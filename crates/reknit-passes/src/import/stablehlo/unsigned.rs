//! Unsigned 64-bit integers, which LiteRT lacks, where they only lead to other integers. JAX numbers
//! the elements of a random tensor so.

use reknit_ir::{OpKind, Values};
use rustc_hash::FxHashMap;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![compute_as_signed];

/// The search for the makers of a value is recursive, and goes no deeper than this.
const MAX_DEPTH: usize = 64;

/// The ops that give the same bits, whether or not their integers have a sign.
#[rustfmt::skip]
const SIGNLESS: &[OpKind] = &[
    hlo::Add::KIND, hlo::And::KIND, hlo::BroadcastInDim::KIND, hlo::DynamicBroadcastInDim::KIND,
    hlo::DynamicIota::KIND, hlo::DynamicReshape::KIND, hlo::Iota::KIND, hlo::Multiply::KIND, hlo::Or::KIND,
    hlo::Reshape::KIND, hlo::ShiftLeft::KIND, hlo::ShiftRightLogical::KIND, hlo::Subtract::KIND,
    hlo::Xor::KIND,
];

/// A `convert` of sums, products and shifts in `ui64` to other integers → the same in `i64`.
fn compute_as_signed(cx: &Cx<'_>, op: Match<hlo::Convert>) -> Rewrite {
    let dtype = cx.dtype(op.result)?;
    guard!(cx.dtype(op.operand)? == DType::U64 && !dtype.is_float() && dtype != DType::U64);
    replace(cx.cast(signed(cx, op.operand, &mut FxHashMap::default(), MAX_DEPTH)?, dtype))
}

/// The `i64` with the bits of `value`.
fn signed(
    cx: &Cx<'_>,
    value: Value,
    found: &mut FxHashMap<Value, Value>,
    depth: usize,
) -> Attempt<Value> {
    if let Some(&known) = found.get(&value) {
        return Ok(known);
    }
    let op = cx.def::<Op>(value)?;
    let new = if op.constant().is_some() {
        cx.cast(value, DType::I64)
    } else if op.kind == hlo::Convert::KIND && cx.dtype(op.operands[0])? != DType::U64 {
        guard!(!cx.is_float(op.operands[0]));
        cx.cast(op.operands[0], DType::I64)
    } else {
        guard!(depth > 0 && (SIGNLESS.contains(&op.kind) || op.kind == hlo::Convert::KIND));
        let operand = |&it: &Value| match cx.dtype(it)? {
            DType::U64 => signed(cx, it, found, depth - 1),
            _ => Ok(it),
        };
        let operands = op.operands.iter().map(operand).collect::<Attempt<Values>>()?;
        cx.build(op.with_operands(operands), cx.ty(value).with_element(DType::I64))
    };
    found.insert(value, new);
    Ok(new)
}
