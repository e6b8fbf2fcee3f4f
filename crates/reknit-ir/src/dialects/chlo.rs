//! CHLO: the ops that frameworks emit and StableHLO itself leaves out.

use reknit_tensor::{Comparison, Dims, UnaryFn};

use crate::{Attr, Computes, OpInfo, OpKind, Traits, forms, infer, stablehlo, table::ops, verify};

impl OpInfo {
    const fn chlo_elementwise(self) -> OpInfo {
        self.is(Traits::ELEMENTWISE).form(forms::ARROW).verify(verify::same_types)
    }

    const fn broadcasting(self) -> OpInfo {
        self.form(forms::functional(&[])).shapes(broadcast_shapes)
    }
}

/// Only for an op that lines its operands up at their last axes, as NumPy does.
fn broadcast_shapes(op: &infer::Inference<'_>) -> infer::Inferred {
    if let Some(axes) = op.op.attrs.get("broadcast_dimensions").and_then(Attr::to_ints) {
        let rank = op.operand_shape(0)?.len().max(op.operand_shape(1)?.len()) as i64;
        if !axes.iter().copied().eq(rank - axes.len() as i64..rank) {
            return Err(infer::Unknown);
        }
    }
    infer::broadcast(op)
}

/// The op that a `broadcast_…` op applies, once its operands have one shape.
pub fn without_broadcast(kind: OpKind) -> Option<OpKind> {
    let name = kind.name.strip_prefix("chlo.broadcast_")?;
    let is_it = |other: &OpKind| other.name.split_once('.').is_some_and(|(_, it)| it == name);
    stablehlo::TABLE.iter().chain(TABLE).copied().find(is_it)
}

ops! {
    /// The error function.
    Erf = "chlo.erf"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Erf));
    /// `1 − erf(x)`.
    Erfc = "chlo.erfc"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Erfc));
    /// `x · x`.
    Square = "chlo.square"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Square));
    /// The tangent.
    Tan = "chlo.tan"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Tan));
    /// The inverse of the cosine.
    Acos = "chlo.acos"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Acos));
    /// The inverse of the hyperbolic cosine.
    Acosh = "chlo.acosh"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Acosh));
    /// The inverse of the sine.
    Asin = "chlo.asin"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Asin));
    /// The inverse of the hyperbolic sine.
    Asinh = "chlo.asinh"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Asinh));
    /// The inverse of the tangent.
    Atan = "chlo.atan"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Atan));
    /// The inverse of the hyperbolic tangent.
    Atanh = "chlo.atanh"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Atanh));
    /// The modified Bessel function of order one, times `exp(−|x|)`.
    BesselI1e = "chlo.bessel_i1e"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::BesselI1e));
    /// The complex conjugate.
    Conj = "chlo.conj"(operand) .chlo_elementwise();
    /// The hyperbolic cosine.
    Cosh = "chlo.cosh"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Cosh));
    /// The derivative of `lgamma`.
    Digamma = "chlo.digamma"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Digamma));
    /// The inverse of the error function.
    ErfInv = "chlo.erf_inv"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::ErfInv));
    /// `log |Γ(x)|`.
    Lgamma = "chlo.lgamma"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Lgamma));
    /// The hyperbolic sine.
    Sinh = "chlo.sinh"(operand) .chlo_elementwise().computes(Computes::Unary(UnaryFn::Sinh));
    /// Whether a float is infinite.
    IsInf = "chlo.is_inf"(operand) .chlo_elementwise().verify(verify::same_shapes);
    /// Whether a float is `−∞`.
    IsNegInf = "chlo.is_neg_inf"(operand) .chlo_elementwise().verify(verify::same_shapes);
    /// Whether a float is `+∞`.
    IsPosInf = "chlo.is_pos_inf"(operand) .chlo_elementwise().verify(verify::same_shapes);
    /// The next float after `a` towards `b`.
    NextAfter = "chlo.next_after"(lhs, rhs) .chlo_elementwise();
    /// The `n`-th derivative of `digamma`.
    Polygamma = "chlo.polygamma"(n, x) .chlo_elementwise();
    /// Hurwitz's zeta function.
    Zeta = "chlo.zeta"(x, q) .chlo_elementwise();

    /// `add`, with broadcasting.
    BroadcastAdd = "chlo.broadcast_add"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `and`, with broadcasting.
    BroadcastAnd = "chlo.broadcast_and"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `atan2`, with broadcasting.
    BroadcastAtan2 = "chlo.broadcast_atan2"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `complex`, with broadcasting.
    BroadcastComplex = "chlo.broadcast_complex"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `divide`, with broadcasting.
    BroadcastDivide = "chlo.broadcast_divide"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `maximum`, with broadcasting.
    BroadcastMaximum = "chlo.broadcast_maximum"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `minimum`, with broadcasting.
    BroadcastMinimum = "chlo.broadcast_minimum"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `multiply`, with broadcasting.
    BroadcastMultiply = "chlo.broadcast_multiply"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `next_after`, with broadcasting.
    BroadcastNextAfter = "chlo.broadcast_next_after"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `or`, with broadcasting.
    BroadcastOr = "chlo.broadcast_or"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `polygamma`, with broadcasting.
    BroadcastPolygamma = "chlo.broadcast_polygamma"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `power`, with broadcasting.
    BroadcastPower = "chlo.broadcast_power"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `remainder`, with broadcasting.
    BroadcastRemainder = "chlo.broadcast_remainder"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `shift_left`, with broadcasting.
    BroadcastShiftLeft = "chlo.broadcast_shift_left"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `shift_right_arithmetic`, with broadcasting.
    BroadcastShiftRightArithmetic = "chlo.broadcast_shift_right_arithmetic"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `shift_right_logical`, with broadcasting.
    BroadcastShiftRightLogical = "chlo.broadcast_shift_right_logical"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `subtract`, with broadcasting.
    BroadcastSubtract = "chlo.broadcast_subtract"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `xor`, with broadcasting.
    BroadcastXor = "chlo.broadcast_xor"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `zeta`, with broadcasting.
    BroadcastZeta = "chlo.broadcast_zeta"(lhs, rhs) { broadcast_dimensions: Option<Dims> } .broadcasting();
    /// `compare`, with broadcasting.
    BroadcastCompare = "chlo.broadcast_compare"(lhs, rhs) {
        broadcast_dimensions: Option<Dims>, comparison_direction: Comparison, compare_type: Option<Attr>
    } .broadcasting();
    /// `select`, with broadcasting.
    BroadcastSelect = "chlo.broadcast_select"(pred, on_true, on_false) .broadcasting();

    /// A constant.
    Constant = "chlo.constant"() { value: Attr }
        .is(Traits::CONSTANT).form(forms::CONSTANT).verify(verify::constant);
    /// One number, in the shape of the operand.
    ConstantLike = "chlo.constant_like"(operand) { value: Attr } .verify(verify::same_shapes).shapes(infer::like::<0>);
    /// The `k` greatest values along the last axis, and their indices.
    TopK = "chlo.top_k"(operand) { k: usize } .results(2).form(forms::enclosed(&[("k", "k")]))
        .shapes(stablehlo::shapes::top_k);
}
