//! The ops of `func` and `arith` that models use.

use crate::{Attr, Symbol, Traits, forms, table::ops, verify};

ops! {
    /// Calls a function.
    Call = "func.call"(*arguments) { callee: Symbol } .has_effects().any_results().form(forms::CALL);
    /// Returns from a function.
    Return = "func.return"(*values) .terminator().form(forms::LIST);
    /// A constant.
    Constant = "arith.constant"() { value: Attr }
        .is(Traits::CONSTANT).form(forms::CONSTANT).verify(verify::constant);
}
