//! The ops of `func` and `arith` that models use.

use reknit_tensor::DType;

use crate::{Attr, Symbol, Traits, Type, forms, table::ops, verify};

ops! {
    /// Calls a function.
    Call = "func.call"(*arguments) { callee: Symbol } .has_effects().any_results().form(forms::CALL);
    /// Returns from a function.
    Return = "func.return"(*values) .terminator().form(forms::LIST);
    /// A constant.
    Constant = "arith.constant"() { value: Attr }
        .is(Traits::CONSTANT).form(forms::CONSTANT).verify(verify::constant);
}

/// Whether an `arith.constant` can be a `ty` with this value: it has no unsigned or dynamic types.
pub fn can_hold(value: &crate::Constant, ty: &Type) -> bool {
    let dtype = value.dtype();
    value.ty() == *ty && (dtype.is_float() || dtype.is_signed_int() || dtype == DType::Bool)
}
