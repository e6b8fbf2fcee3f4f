//! The functions that models apply to whole activations, in forms that the compiler vectorizes.
//!
//! The library's versions branch, and would take longer than all of a transformer's products. These
//! compute in `f64` to about 12 digits, so that they round to the `f32` of the exact result or to its
//! neighbour. They use no fused multiply-add, and so give the same bits on every processor.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_2_SQRT_PI, LN_2, LOG2_E};

use multiversion::multiversion;

use crate::UnaryFn;

/// Below this, an odd function is taken from its power series, since its formula would cancel.
const NEAR_ZERO: f64 = 1.0 / 256.0;

/// Applies `function` to each of `values`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn apply(function: UnaryFn, values: &mut [f32]) {
    #[inline(always)]
    fn each(values: &mut [f32], f: impl Fn(f64) -> f64) {
        for x in values {
            *x = f((*x).into()) as f32;
        }
    }
    match (function, function.clamp_range()) {
        (_, Some((low, high))) => each(values, |x| x.clamp(low, high)),
        (UnaryFn::Abs, _) => each(values, f64::abs),
        (UnaryFn::Neg, _) => each(values, |x| -x),
        (UnaryFn::Square, _) => each(values, |x| x * x),
        (UnaryFn::Exp, _) => each(values, exp),
        (UnaryFn::Logistic, _) => each(values, |x| 1.0 / (1.0 + exp(-x))),
        (UnaryFn::Tanh, _) => each(values, tanh),
        (UnaryFn::Erf, _) => each(values, erf),
        (UnaryFn::Erfc, _) => each(values, erfc),
        (UnaryFn::Gelu, _) => each(values, |x| 0.5 * x * erfc(-x * FRAC_1_SQRT_2)),
        (UnaryFn::GeluTanh, _) => each(values, |x| x / (1.0 + exp(-gelu_logit(x)))),
        _ => each(values, |x| function.on_float(x)),
    }
}

/// The approximate GELU is `x` times the logistic function of this.
#[inline(always)]
pub(crate) fn gelu_logit(x: f64) -> f64 {
    2.0 * FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<const N: usize>(coefficients: [f64; N], x: f64) -> f64 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// Far outside the range of `f32`, it gives zero or infinity.
#[inline(always)]
fn exp(x: f64) -> f64 {
    const LIMIT: f64 = 200.0;
    // Adding this leaves the nearest integer, with the bias of an exponent, in the lowest bits.
    const SHIFT: f64 = (3u64 << 51) as f64 + 1023.0;
    const SERIES: [f64; 11] = {
        let (mut series, mut power) = ([1.0; 11], 1);
        while power <= 10 {
            series[10 - power] = series[11 - power] / power as f64;
            power += 1;
        }
        series
    };
    let shifted = x * LOG2_E + SHIFT;
    let rest = x - (shifted - SHIFT) * LN_2;
    let result = polynomial(SERIES, rest) * f64::from_bits(shifted.to_bits() << 52);
    let beyond = if x < 0.0 { 0.0 } else { f64::INFINITY };
    if x.abs() > LIMIT { beyond } else { result }
}

#[inline(always)]
fn tanh(x: f64) -> f64 {
    let series = x * polynomial([2.0 / 15.0, -1.0 / 3.0, 1.0], x * x);
    let formula = 1.0 - 2.0 / (exp(2.0 * x) + 1.0);
    if x.abs() < NEAR_ZERO { series } else { formula }
}

#[inline(always)]
fn erf(x: f64) -> f64 {
    let series = FRAC_2_SQRT_PI * x * polynomial([1.0 / 10.0, -1.0 / 3.0, 1.0], x * x);
    let formula = (1.0 - erfc(x.abs())).copysign(x);
    if x.abs() < NEAR_ZERO { series } else { formula }
}

#[inline(always)]
fn erfc(x: f64) -> f64 {
    /// `erfc(x) · exp(x²) / t` in powers of `t`, interpolated at Chebyshev's nodes for `x` from 0 to 11.
    /// Beyond that, the result is zero as an `f32`.
    const SCALED: [f64; 14] = [
        0.01475204587158985,
        -0.1159219482328014,
        0.38605342270296483,
        -0.7016717427646304,
        0.7761295895837408,
        -0.614865246673096,
        0.3810852705099719,
        -0.09331939448402858,
        0.13939946210545656,
        0.11631900397533149,
        0.15847835915271025,
        0.17742243201206334,
        0.18807593490730756,
        0.18806281133480196,
    ];
    let t = 3.0 / (3.0 + x.abs());
    let tail = exp(-x * x) * t * polynomial(SCALED, t);
    if x < 0.0 { 2.0 - tail } else { tail }
}
