//! From 64-bit integers to 32, wherever the values provably fit. The cast back moves down the graph
//! until it meets an op whose result may not fit, or vanishes in a comparison or another cast.

use reknit_ir::{Computes, OpKind, Traits, Type, Values};

use super::rank;
use crate::{prelude::*, shared::bounds::bounds};

pub(super) const RULES: &[Rule] = rules![narrow_positions, narrow_integers];

fn finds_position(kind: OpKind) -> bool {
    [tfl::ArgMax::KIND, tfl::ArgMin::KIND].contains(&kind)
}

/// Whether each element of the result is one of an operand, or zero.
fn picks(kind: OpKind) -> bool {
    use BinaryFn::{Max, Min};
    let others = [
        tfl::Concatenation::KIND,
        tfl::Fill::KIND,
        tfl::Pack::KIND,
        tfl::Pad::KIND,
        tfl::PadV2::KIND,
        tfl::Select::KIND,
        tfl::SelectV2::KIND,
        tfl::Tile::KIND,
    ];
    kind.is(Traits::MOVES)
        || others.contains(&kind)
        || matches!(kind.computes, Some(Computes::Binary(Max | Min) | Computes::Reduce(Max | Min)))
}

reknit_ir::families! {
    /// An op that gives the position of an element.
    Position = finds_position;
    /// An op that means the same on integers of any width, as long as its result fits.
    AnyWidth = |kind| {
        use BinaryFn::{Add, Mul, Sub};
        let counts = matches!(kind.computes, Some(Computes::Binary(Add | Sub | Mul) | Computes::Reduce(Add) | Computes::Compare(_)));
        kind.builtin.is_some() && (counts || picks(kind) || finds_position(kind) || kind == tfl::Cast::KIND)
    };
}

fn require_fit(cx: &Cx<'_>, value: Value) -> Attempt<()> {
    let fits = if cx.is_plain_constant(value) {
        cx.holds(value, Property::FitsI32)
    } else {
        cx.def::<Op>(value)?.activation() == Activation::None && bounds(cx, value).fits(DType::I32)
    };
    require!(fits, "its values may not fit in 32 bits");
    Ok(())
}

fn is_long(cx: &Cx<'_>, value: Value) -> bool {
    cx.ty(value).dtype() == Some(DType::I64)
}

/// An `arg_max` or `arg_min` that gives `i64` → one that gives `i32`, and a cast.
fn narrow_positions(cx: &Cx<'_>, op: Match<Position>) -> Rewrite {
    guard!(is_long(cx, op.result));
    let narrow = cx.build(op.0.clone(), cx.ty(op.result).with_element(DType::I32));
    replace(cx.cast(narrow, DType::I64))
}

/// `op(cast(x)…)` on `i64` → `cast(op(x…))` on `i32`, if its operands and its result fit.
fn narrow_integers(cx: &Cx<'_>, op: Match<AnyWidth>) -> Rewrite {
    guard!(op.results.len() == 1 && op.operands.iter().any(|&it| is_long(cx, it)));
    // `join_axes` would move the cast back before such a reshape.
    guard!(op.kind != tfl::Reshape::KIND || cx.rank(op.result)? <= rank::MAX_RANK);
    let deciding = *op.operands.get(op.kind.kernel.operand).ok_or(NoMatch)?;
    let has_kernel = op.kind.kernel.version(&Type::Scalar(DType::I32.into())).is_some();
    guard!(has_kernel || !is_long(cx, deciding));
    let narrowed = |&operand: &Value| {
        if !is_long(cx, operand) {
            return Ok(operand);
        }
        let source = cx.def::<tfl::Cast>(operand).map_or(operand, |cast| cast.input);
        guard!(cx.is_plain_constant(source) || !is_long(cx, source));
        require_fit(cx, operand)?;
        Ok(cx.cast(source, DType::I32))
    };
    let operands = op.operands.iter().map(narrowed).collect::<Attempt<Values>>()?;
    let ty = cx.ty(op.result);
    if op.kind == tfl::Cast::KIND {
        return replace(cx.cast(operands[0], cx.dtype(op.result)?));
    } else if !is_long(cx, op.result) {
        return replace(cx.build(op.with_operands(operands), ty));
    }
    require_fit(cx, op.result)?;
    replace(cx.cast(cx.build(op.with_operands(operands), ty.with_element(DType::I32)), DType::I64))
}
