use reknit_ir::{Computes, IntoOp};

use super::region;
use crate::{
    prelude::*,
    shared::expr::{self, Expr},
};

pub const RULES: &[Rule] = rules![
    legalize_unary,
    legalize_complex_part,
    legalize_binary,
    expand_remainder,
    legalize_compare,
    legalize_convert,
    legalize_bitcast,
    legalize_select,
    legalize_clamp,
    legalize_quantize,
    legalize_dequantize,
];

/// A function of one tensor → the builtin op for the same function.
fn legalize_unary(cx: &Cx<'_>, op: Match<Unary>) -> Rewrite {
    guard!(cx.body()[op.id].kind.builtin.is_none());
    let qtype = cx.ty(op.result);
    let Some(quantization) = qtype.quantization() else {
        return replace(match (op.function, cx.ty(op.input).dtype()) {
            (UnaryFn::Abs, None) if qtype.dtype().is_some() => {
                cx.build(tfl::ComplexAbs { input: op.input }, qtype)
            }
            (UnaryFn::Not, Some(dtype)) if dtype != DType::Bool => {
                Expr::new(cx, op.input).xor(-1).value
            }
            (function, _) => cx.unary(function, op.input)?,
        });
    };
    // Few integer kernels give any scale that is asked for. `fuse-integers` knows which do.
    let input = cx.unary(op.function, cx.real_values(op.input, quantization.expressed))?;
    replace(cx.quantize(input, qtype))
}

reknit_ir::families! {
    /// `real` or `imag`.
    ComplexPart = |kind| kind == hlo::Real::KIND || kind == hlo::Imag::KIND;
}

/// `real` and `imag` of complex numbers → the same.
fn legalize_complex_part(cx: &Cx<'_>, op: Match<ComplexPart>) -> Rewrite {
    require!(cx.ty(op.operands[0]).storage().is_none(), "its operand is not complex");
    let kind = if op.kind == hlo::Real::KIND { tfl::Real::KIND } else { tfl::Imag::KIND };
    replace(cx.build(Op::plain(kind, [op.operands[0]]), cx.ty(op.result)))
}

/// The builtin op for a function of two tensors.
pub(super) fn builtin(function: BinaryFn, lhs: Value, rhs: Value) -> Attempt<Op> {
    let kind = tfl::computing(Computes::Binary(function));
    let kind = kind.ok_or_else(|| blocked!("LiteRT has no op that computes this function"))?;
    Ok(Binary { kind, function, lhs, rhs, activation: Activation::None }.into_op())
}

/// The one builtin op that does the same as a function of two tensors, a comparison or a `select`.
pub fn counterpart(cx: &Cx<'_>, op: &Op) -> Attempt<Op> {
    let (result, dtype) = (op.results[0], cx.ty(op.results[0]).dtype());
    let plain = |kind| Ok(Op::plain(kind, op.operands.iter().copied()));
    if let Some(select) = op.view::<hlo::Select>() {
        let [x, y] = [select.on_true, select.on_false].map(|it| cx.requantize(it, result));
        return Ok(tfl::SelectV2 { condition: select.pred, x, y }.into_op());
    }
    if let Some(compare) = op.view::<hlo::Compare>() {
        guard!(!compare.is_total());
        return plain(
            tfl::computing(Computes::Compare(compare.comparison_direction)).ok_or(NoMatch)?,
        );
    }
    let Binary { function, lhs, rhs, .. } = op.view().ok_or(NoMatch)?;
    match (region::on_truth_values(function, dtype), dtype == Some(DType::Bool)) {
        (BinaryFn::Xor, true) => plain(tfl::NotEqual::KIND),
        (BinaryFn::Xor, false) => plain(tfl::BitwiseXor::KIND),
        (BinaryFn::And | BinaryFn::Or, false) | (BinaryFn::Rem, _) => Err(NoMatch),
        (BinaryFn::Pow, _) if dtype.is_some_and(|it| !it.is_float()) => Err(NoMatch),
        (function @ (BinaryFn::Max | BinaryFn::Min), _) => {
            builtin(function, cx.requantize(lhs, result), cx.requantize(rhs, result))
        }
        (function, _) => builtin(function, lhs, rhs),
    }
}

/// A function of two tensors → the builtin op for the same function.
fn legalize_binary(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.kind.builtin.is_none());
    replace(cx.build(counterpart(cx, &cx.body()[op.id])?, cx.ty(op.result)))
}

/// `remainder` → `floor_mod`, mended to have the sign of the dividend.
fn expand_remainder(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.function == BinaryFn::Rem);
    let (a, b) = (Expr::plain(cx, op.lhs)?, Expr::new(cx, op.rhs));
    let remainder = match a.dtype() {
        dtype if dtype.is_float() => a.sign() * a.abs().floor_mod(b.abs()),
        dtype if dtype.is_signed_int() => expr::remainder(a, b),
        _ => a.floor_mod(b),
    };
    replace(remainder.value)
}

/// Integers in the order of the floats `x`, with −0 below 0, and NaNs at the ends by their signs.
pub(super) fn in_total_order(x: Expr<'_>) -> Attempt<Expr<'_>> {
    if !x.dtype().is_float() {
        return Ok(x);
    }
    require!(x.dtype() != DType::F64, "LiteRT compares no 64-bit floats");
    let bits = x.cast(DType::F32).bitcast(DType::I32);
    Ok(bits.lt(0).select(bits.xor(i64::from(i32::MAX)), bits))
}

/// `compare LT` → `less`, and so on. A total order is that of the bits.
fn legalize_compare(cx: &Cx<'_>, op: Match<hlo::Compare>) -> Rewrite {
    if !op.is_total() {
        return replace(cx.build(counterpart(cx, &cx.body()[op.id])?, cx.ty(op.result)));
    }
    let [lhs, rhs] = [op.lhs, op.rhs].map(|it| in_total_order(Expr::plain(cx, it)?));
    replace(lhs?.compare(op.comparison_direction, rhs?).value)
}

/// `convert` → `cast`.
fn legalize_convert(cx: &Cx<'_>, op: Match<hlo::Convert>) -> Rewrite {
    let dtypes = cx.dtype(op.operand).and(cx.dtype(op.result));
    replace(cx.cast(op.operand, dtypes.map_err(|_| blocked!("LiteRT casts only plain numbers"))?))
}

/// `bitcast_convert` → `bitcast`.
fn legalize_bitcast(cx: &Cx<'_>, op: Match<hlo::BitcastConvert>) -> Rewrite {
    let fills_bytes = |value| cx.ty(value).dtype().is_some_and(|it| it.bits() >= 8);
    require!(fills_bytes(op.operand) && fills_bytes(op.result), "its elements are not whole bytes");
    replace(cx.build(tfl::Bitcast { input: op.operand }, cx.ty(op.result)))
}

/// `select` → `select_v2`.
fn legalize_select(cx: &Cx<'_>, op: Match<hlo::Select>) -> Rewrite {
    replace(cx.build(counterpart(cx, &cx.body()[op.id])?, cx.ty(op.result)))
}

/// `clamp(low, x, high)` → `minimum(maximum(x, low), high)`.
fn legalize_clamp(cx: &Cx<'_>, op: Match<hlo::Clamp>) -> Rewrite {
    let [low, x, high] = [op.min, op.operand, op.max].map(|it| cx.requantize(it, op.result));
    let raised = cx.build(builtin(BinaryFn::Max, x, low)?, cx.ty(op.result));
    replace(cx.build(builtin(BinaryFn::Min, raised, high)?, cx.ty(op.result)))
}

/// `uniform_quantize` → `quantize`. That of a constant is folded first, as the two ops round halves
/// differently.
fn legalize_quantize(cx: &Cx<'_>, op: Match<hlo::UniformQuantize>) -> Rewrite {
    let qtype = cx.ty(op.result);
    if let Ok(stored) = cx.fold(&cx.body()[op.id], &qtype, reknit_rewrite::Eagerness::Insistent) {
        return replace(stored);
    }
    replace(cx.quantize(op.operand, qtype))
}

/// `uniform_dequantize` → `dequantize`.
fn legalize_dequantize(cx: &Cx<'_>, op: Match<hlo::UniformDequantize>) -> Rewrite {
    replace(cx.build(tfl::Dequantize { input: op.operand }, cx.ty(op.result)))
}
