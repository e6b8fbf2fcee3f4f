//! CHLO: the ops that frameworks emit and StableHLO itself leaves out.

use reknit_tensor::UnaryFn;

use crate::{Computes, OpInfo, Traits, forms, table::ops, verify};

impl OpInfo {
    const fn chlo_unary(self) -> OpInfo {
        self.is(Traits::ELEMENTWISE).form(forms::ARROW).verify(verify::same_types)
    }
}

ops! {
    /// The error function.
    Erf = "chlo.erf"(operand) .chlo_unary().computes(Computes::Unary(UnaryFn::Erf));
    /// `1 − erf(x)`.
    Erfc = "chlo.erfc"(operand) .chlo_unary().computes(Computes::Unary(UnaryFn::Erfc));
    /// `x · x`.
    Square = "chlo.square"(operand) .chlo_unary().computes(Computes::Unary(UnaryFn::Square));
    /// The tangent.
    Tan = "chlo.tan"(operand) .chlo_unary().computes(Computes::Unary(UnaryFn::Tan));
    /// The `k` greatest values along the last axis, and their indices.
    TopK = "chlo.top_k"(operand) { k: usize } .results(2);
}
