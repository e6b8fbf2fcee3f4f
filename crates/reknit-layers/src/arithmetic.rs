//! Arithmetic and tests on elements, where LiteRT's own op does not serve every type.

use reknit_ir::OpKind;

use crate::prelude::*;

/// The type in which elements of `dtype` are computed.
pub fn working_type(dtype: DType) -> DType {
    if dtype.is_float() { DType::F32 } else { dtype }
}

pub fn power<'a>(base: Expr<'a>, exponent: Expr<'a>) -> Expr<'a> {
    match base.cx().splat(exponent.value).ok().filter(|_| exponent.rank() == 0) {
        Some(2.0) if base.dtype().is_float() => base.square(),
        Some(2.0) => base * base,
        Some(0.5) => base.sqrt(),
        _ if base.dtype().is_float() => base.pow(exponent),
        _ => base.zip(hlo::Power::KIND, exponent),
    }
}

/// Rounds towards zero.
pub fn trunc(x: Expr<'_>) -> Expr<'_> {
    if x.dtype().is_float() { x.lt(0).select(x.map(UnaryFn::Ceil), x.floor()) } else { x }
}

/// A test of this kind, such as `chlo.is_inf`, for infinities, of which integers have none.
pub fn test_infinity(x: Expr<'_>, kind: OpKind) -> Expr<'_> {
    let x = if x.dtype().is_float() { x } else { x.cast(DType::F32) };
    x.infer_as(Op::plain(kind, [x.value]), DType::Bool)
}

/// Shifts in copies of the sign, if the type has one.
pub fn shift_right<'a>(x: Expr<'a>, bits: Expr<'a>) -> Expr<'a> {
    let is_signed = x.dtype().is_signed_int();
    let kind =
        if is_signed { hlo::ShiftRightArithmetic::KIND } else { hlo::ShiftRightLogical::KIND };
    x.zip(kind, bits)
}

/// `log(exp(a) + exp(b))`, in the base whose natural logarithm is `log_base`.
pub fn log_add_exp<'a>(a: Expr<'a>, b: Expr<'a>, log_base: f64) -> Expr<'a> {
    // Equal infinities have no difference.
    let distance = a.ne(b).select((a - b).abs(), 0.0);
    a.max(b) + (distance * -log_base).exp().map(UnaryFn::Log1p) / log_base
}
