//! The polynomials into which StableHLO's tools expand `chlo.erfc` for 32-bit floats:
//!
//! ```text
//! tail(z) = exp(−z²) / |z| · (|z| < 2 ? P(1 / z²) : Q(1 / z²)), or 0 where exp underflows
//! erfc(z) = |z| < 1 ? 1 − z · R(z²) : z < 0 ? 2 − tail(z) : tail(z)
//! ```
//!
//! The shape is matched, and the coefficients are judged by what they compute.

use reknit_tensor::{Comparison, Tensor};

use super::views::{Comparing, Selection};
use crate::prelude::*;

const MAX_DEGREE: usize = 10;
/// Far more than a polynomial of that degree could pass through and stray between.
const SAMPLES: usize = 64;
const MAX_ERROR: f64 = 1e-6;

/// Matches the expansion of `erfc(z)`, and gives `z`.
pub(super) fn argument(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let (magnitude, near_bound, near, far) = below(cx, value)?;
    let z = cx.unary_of(magnitude, UnaryFn::Abs)?;
    let is_square = |it: Value| {
        cx.unary_of(it, UnaryFn::Square).is_ok_and(|base| base == z)
            || cx.binary_of(it, BinaryFn::Mul).is_ok_and(|mul| [mul.lhs, mul.rhs] == [z; 2])
    };
    let is_exponent = |it| cx.unary_of(it, UnaryFn::Neg).is_ok_and(is_square);
    let is_inverse_square = |it| from(cx, 1.0, BinaryFn::Div, it).is_ok_and(is_square);
    let near = factor_beside(cx, from(cx, 1.0, BinaryFn::Sub, near)?, |it| it == z)?;

    let (sign, zero, mirrored, tail) = below(cx, far)?;
    guard!(sign == z && zero == 0.0 && from(cx, 2.0, BinaryFn::Sub, mirrored)? == tail);
    let (exponent, underflow, nothing, tail) = below(cx, tail)?;
    guard!(is_exponent(exponent) && underflow < MAX_ERROR.ln() && cx.is_splat_of(nothing, 0.0));
    let is_inverse = |it| from(cx, 1.0, BinaryFn::Div, it).is_ok_and(|it| it == magnitude);
    let is_decay = |it| {
        let power = factor_beside(cx, it, is_inverse);
        power.and_then(|it| cx.unary_of(it, UnaryFn::Exp)).is_ok_and(is_exponent)
    };
    let (tested, middle_bound, middle, outer) = below(cx, factor_beside(cx, tail, is_decay)?)?;
    guard!(tested == magnitude && near_bound == 1.0 && middle_bound == 2.0);

    let near = coefficients(cx, near, &is_square, MAX_DEGREE)?;
    guard!(is_erfc((0.0, 1.0), |z| 1.0 - z * evaluate(&near, z * z)));
    for (series, range) in [(middle, (1.0, 2.0)), (outer, (2.0, 6.0))] {
        let series = coefficients(cx, series, &is_inverse_square, MAX_DEGREE)?;
        guard!(is_erfc(range, |z| (-z * z).exp() / z * evaluate(&series, 1.0 / (z * z))));
    }
    Ok(z)
}

/// Matches `x < bound ? a : b`, and gives the four.
fn below(cx: &Cx<'_>, value: Value) -> Attempt<(Value, f64, Value, Value)> {
    let select = cx.def::<Selection>(value)?;
    let (x, comparison, bound) = cx.def::<Comparing>(select.condition)?.with_splat(cx)?;
    guard!(comparison == Comparison::Lt && cx.ty(x) == cx.ty(value));
    Ok((x, bound, select.on_true, select.on_false))
}

/// Matches `c ∘ x`, and gives `x`.
fn from(cx: &Cx<'_>, c: f64, function: BinaryFn, value: Value) -> Attempt<Value> {
    let op = cx.binary_of(value, function)?;
    guard!(cx.is_splat_of(op.lhs, c));
    Ok(op.rhs)
}

/// Matches a product with a known factor, and gives the other.
fn factor_beside(cx: &Cx<'_>, value: Value, is_known: impl Fn(Value) -> bool) -> Attempt<Value> {
    let mut orders = cx.binary_of(value, BinaryFn::Mul)?.orders();
    orders.find(|&(known, _)| is_known(known)).map(|(_, other)| other).ok_or(NoMatch)
}

/// The coefficients of a polynomial in Horner's form, from the highest power down.
fn coefficients(
    cx: &Cx<'_>,
    value: Value,
    is_variable: &dyn Fn(Value) -> bool,
    max_degree: usize,
) -> Attempt<Vec<f64>> {
    if let Ok(leading) = cx.splat(value) {
        return Ok(vec![leading]);
    }
    guard!(max_degree > 0);
    let (product, last) = cx.with_splat(&cx.binary_of(value, BinaryFn::Add)?.view)?;
    let higher = factor_beside(cx, product, is_variable)?;
    let mut all = coefficients(cx, higher, is_variable, max_degree - 1)?;
    all.push(last);
    Ok(all)
}

fn evaluate(coefficients: &[f64], at: f64) -> f64 {
    coefficients.iter().fold(0.0, |total, coefficient| total * at + coefficient)
}

fn is_erfc((low, high): (f64, f64), function: impl Fn(f64) -> f64) -> bool {
    let points = (0..=SAMPLES).map(|at| low + (high - low) * at as f64 / SAMPLES as f64);
    let samples = Tensor::from_floats(DType::F64, &[SAMPLES + 1], points.clone().collect());
    samples.unary(UnaryFn::Erfc).is_ok_and(|exact| {
        points.zip(exact.to_floats()).all(|(z, exact)| (function(z) - exact).abs() <= MAX_ERROR)
    })
}
