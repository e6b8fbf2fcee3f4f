//! Functions of floats that LiteRT has no op for. Each formula is good to a few units in the last
//! places of an `f32`, near zero too.

use std::f64::consts::{LN_2, PI};

use reknit_ir::chlo;

use crate::{
    prelude::*,
    shared::{dynamic, expr::Expr},
};

pub(super) const RULES: &[Rule] = rules![
    expand_unary,
    legalize_is_finite,
    expand_is_inf,
    expand_next_after,
    expand_reduce_precision
];
/// These stay whole for as long as they may be a part of a GELU.
pub(crate) const ERROR_FUNCTIONS: &[Rule] = rules![expand_error_function];

type Formula = for<'a> fn(Expr<'a>) -> Expr<'a>;

/// Narrower floats are computed as `f32`, and rounded once.
fn in_f32<'a>(cx: &'a Cx<'a>, value: Value) -> Attempt<Expr<'a>> {
    let x = Expr::plain(cx, value)?;
    require!(
        x.dtype().is_float() && x.dtype() != DType::F64,
        "LiteRT cannot compute it in `{}`",
        x.dtype()
    );
    Ok(x.cast(DType::F32))
}

/// `expm1`, `asin`, `lgamma` and other functions that LiteRT lacks → formulas.
fn expand_unary(cx: &Cx<'_>, op: Match<Unary>) -> Rewrite {
    let formula: Formula = match op.function {
        UnaryFn::Acos => |x| cosine_of_sine(x).atan2(x),
        UnaryFn::Acosh => |x| log1p((x - 1.0) + (x - 1.0).sqrt() * (x + 1.0).sqrt()),
        UnaryFn::Asin => |x| x.atan2(cosine_of_sine(x)),
        UnaryFn::Asinh => asinh,
        UnaryFn::Atan => |x| x.atan2(dynamic::broadcast_like(x.cx(), x.with(1.0).value, x.value)),
        UnaryFn::Atanh => |x| x.sign() * (log1p(x.abs()) - log1p(-x.abs())) * 0.5,
        UnaryFn::BesselI1e => bessel_i1e,
        UnaryFn::Cbrt => |x| x.sign() * x.abs().pow(1.0 / 3.0),
        UnaryFn::Cosh => cosh,
        UnaryFn::Digamma => digamma,
        UnaryFn::ErfInv => erf_inv,
        UnaryFn::Expm1 => |x| (x * 0.5).tanh() * (x.exp() + 1.0),
        UnaryFn::Lgamma => lgamma,
        UnaryFn::Log1p => log1p,
        UnaryFn::RoundAway => round_away,
        UnaryFn::Sinh => |x| x.tanh() * cosh(x),
        UnaryFn::Tan => |x| x.sin() / x.cos(),
        _ => return Err(NoMatch),
    };
    replace(formula(in_f32(cx, op.input)?).cast(cx.dtype(op.result)?).value)
}

/// An `erf` or `erfc` that is no part of a GELU → a formula.
fn expand_error_function(cx: &Cx<'_>, op: Match<Unary>) -> Rewrite {
    let formula: Formula = match op.function {
        UnaryFn::Erf => erf,
        UnaryFn::Erfc => erfc,
        _ => return Err(NoMatch),
    };
    replace(formula(in_f32(cx, op.input)?).cast(cx.dtype(op.result)?).value)
}

fn cosine_of_sine(x: Expr<'_>) -> Expr<'_> {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

/// The halving is in the exponent, so that nothing overflows before the result does.
fn cosh(x: Expr<'_>) -> Expr<'_> {
    (x - LN_2).exp() + (-LN_2 - x).exp()
}

pub(crate) fn log1p(x: Expr<'_>) -> Expr<'_> {
    // The kernel of a sum gives the largest float for infinity, whose logarithm is 88.
    log1p_with(x, |sum| sum.max(x).log())
}

/// `log(1 + x)`, with `log` for the logarithm of the sum.
pub(crate) fn log1p_with<'a>(x: Expr<'a>, log: impl FnOnce(Expr<'a>) -> Expr<'a>) -> Expr<'a> {
    // Below this, the series is closer than a logarithm of the rounded sum.
    let is_small = x.abs().lt(1.0 / 32.0);
    is_small.select(x.polynomial(&[-0.25, 1.0 / 3.0, -0.5, 1.0]) * x, log(x + 1.0))
}

fn asinh(x: Expr<'_>) -> Expr<'_> {
    let (size, square) = (x.abs(), x * x);
    let near = log1p(size + square / ((square + 1.0).sqrt() + 1.0));
    x.sign() * size.lt(1e4).select(near, size.log() + LN_2)
}

fn round_away(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let whole = size.floor();
    x.sign() * (size - whole).ge(0.5).select(whole + 1.0, whole)
}

/// `tanh` of an odd polynomial, fitted for the least relative error. From 4 on, `erf` rounds to 1.
fn erf(x: Expr<'_>) -> Expr<'_> {
    const FIT: [f64; 7] = [
        1.41916888e-7,
        -5.66939773e-6,
        8.76418621e-5,
        -6.19794025e-4,
        -1.91822886e-4,
        0.102769054,
        1.12837927,
    ];
    let x = x.max(-4.0).min(4.0);
    (x * (x * x).polynomial(&FIT)).tanh()
}

/// The Chebyshev fit of Press, Teukolsky, Vetterling and Flannery, which holds far into the tail.
fn erfc(x: Expr<'_>) -> Expr<'_> {
    const FIT: [f64; 10] = [
        0.17087277,
        -0.82215223,
        1.48851587,
        -1.13520398,
        0.27886807,
        -0.18628806,
        0.09678418,
        0.37409196,
        1.00002368,
        -1.26551223,
    ];
    let t = 2.0 / (x.abs() + 2.0);
    let tail = t * (t.polynomial(&FIT) - x * x).exp();
    x.lt(0.0).select(2.0 - tail, tail)
}

/// Giles's two fits, in the logarithm of the distance from ±1.
fn erf_inv(x: Expr<'_>) -> Expr<'_> {
    const CENTRE: [f64; 9] = [
        2.81022636e-8,
        3.43273939e-7,
        -3.5233877e-6,
        -4.39150654e-6,
        2.1858087e-4,
        -1.25372503e-3,
        -4.17768164e-3,
        0.246640727,
        1.50140941,
    ];
    const TAIL: [f64; 9] = [
        -2.00214257e-4,
        1.00950558e-4,
        1.34934322e-3,
        -3.67342844e-3,
        5.73950773e-3,
        -7.6224613e-3,
        9.43887047e-3,
        1.00167406,
        2.83297682,
    ];
    let w = -((1.0 - x) * (1.0 + x)).log();
    let slope = w.lt(5.0).select((w - 2.5).polynomial(&CENTRE), (w.sqrt() - 3.0).polynomial(&TAIL));
    x * x.abs().eq(1.0).select(x.with(f64::INFINITY), slope)
}

/// A fit in `u = 4 / (4 + |x|)`, beside the factors that give the right growth at both ends.
fn bessel_i1e(x: Expr<'_>) -> Expr<'_> {
    const FIT: [f64; 13] = [
        1.5547738e-3,
        1.32662036e-3,
        -6.52613597e-3,
        -5.45199094e-3,
        1.36460421e-2,
        1.25000583e-2,
        -2.09439808e-2,
        -3.03169905e-2,
        1.82663199e-2,
        9.08299989e-2,
        0.142541853,
        0.15617939,
        0.126396006,
    ];
    let u = 4.0 / (x.abs() + 4.0);
    x * u * u.sqrt() * (u * 2.0 - 1.0).polynomial(&FIT)
}

/// Both asymptotic series are taken this far to the right, and brought back by `Γ(z + 1) = z·Γ(z)`.
const SHIFT: u8 = 4;

/// Whether `x` is left of ½, its mirror image about ½ if so, and the angle `π·x` within ±π/2.
fn reflected(x: Expr<'_>) -> [Expr<'_>; 3] {
    let is_left = x.lt(0.5);
    [is_left, is_left.select(1.0 - x, x), (x - x.round()) * PI]
}

fn lgamma(x: Expr<'_>) -> Expr<'_> {
    let [is_left, z, angle] = reflected(x);
    let y = z + f64::from(SHIFT);
    let inverse = 1.0 / y;
    // Each factor is below one, so that the product cannot overflow.
    let steps = (1..SHIFT).fold(z / y, |product, step| product * ((z + f64::from(step)) / y));
    let series =
        (inverse * inverse).polynomial(&[1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0]) * inverse;
    let right = (z - 0.5) * y.log() - y + (series + (2.0 * PI).ln() / 2.0) - steps.log();
    is_left.select(PI.ln() - right - angle.sin().abs().log(), right)
}

fn digamma(x: Expr<'_>) -> Expr<'_> {
    let [is_left, z, angle] = reflected(x);
    let y = z + f64::from(SHIFT);
    let inverse = 1.0 / y;
    let steps = (1..SHIFT).fold(1.0 / z, |sum, step| sum + 1.0 / (z + f64::from(step)));
    let square = inverse * inverse;
    let series = square.polynomial(&[1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0]) * square;
    let right = y.log() - inverse * 0.5 - series - steps;
    let left = angle.eq(0.0).select(x.with(f64::NAN), right - angle.cos() * PI / angle.sin());
    is_left.select(left, right)
}

/// `is_finite(x)` → `|x| < ∞`.
fn legalize_is_finite(cx: &Cx<'_>, op: Match<hlo::IsFinite>) -> Rewrite {
    replace(in_f32(cx, op.x)?.abs().lt(f64::INFINITY).value)
}

reknit_ir::families! {
    /// A test for infinity, of one sign or of either.
    InfinityTest = |kind| [chlo::IsInf::KIND, chlo::IsPosInf::KIND, chlo::IsNegInf::KIND].contains(&kind);
}

/// `is_inf(x)` → `|x| ≥ ∞`, and likewise for one sign.
fn expand_is_inf(cx: &Cx<'_>, op: Match<InfinityTest>) -> Rewrite {
    let x = in_f32(cx, op.operands[0])?;
    let upward = match op.kind {
        kind if kind == chlo::IsPosInf::KIND => x,
        kind if kind == chlo::IsNegInf::KIND => -x,
        _ => x.abs(),
    };
    replace(upward.ge(f64::INFINITY).value)
}

/// `next_after(a, b)` → a step in the bits of `a`.
fn expand_next_after(cx: &Cx<'_>, op: Match<chlo::NextAfter>) -> Rewrite {
    let [a, b] = [op.lhs, op.rhs].map(|it| Expr::new(cx, it));
    require!(cx.ty(op.result).dtype() == Some(DType::F32), "its elements are not `f32`");
    let (bits, is_up) = (a.bitcast(DType::I32), b.gt(a));
    let stepped = bits + is_up.eq(a.gt(0.0)).select(bits.with(1), -1);
    let least = is_up.select(bits.with(1), i64::from(i32::MIN) + 1);
    let next = a.eq(0.0).select(least, stepped).bitcast(DType::F32);
    replace((is_up | b.lt(a)).select(next, a.eq(a).select(b, a)).value)
}

/// `reduce_precision` → a rounding of the bits, and a test of the exponent's range.
fn expand_reduce_precision(cx: &Cx<'_>, op: Match<hlo::ReducePrecision>) -> Rewrite {
    let (x, dtype) = (in_f32(cx, op.operand)?, cx.dtype(op.result)?);
    require!(op.exponent_bits > 0 && op.mantissa_bits >= 0, "it keeps no exponent, or no bits");
    let mut y = x;
    if op.mantissa_bits < 23 {
        let (bits, dropped) = (x.bitcast(DType::I32), i64::from(23 - op.mantissa_bits));
        let is_odd = bits.shift_right(dropped).floor_mod(2);
        let rounded =
            (bits + is_odd + ((1 << (dropped - 1)) - 1)).shift_right(dropped) * (1 << dropped);
        y = x.eq(x).select(rounded.bitcast(DType::F32), x);
    }
    if op.exponent_bits < if dtype == DType::F16 { 5 } else { 8 } {
        let (size, bias) = (y.abs(), (1 << (op.exponent_bits - 1)) - 1);
        let infinity = y.lt(0.0).select(y.with(f64::NEG_INFINITY), f64::INFINITY);
        let normal = size.lt(2f64.powi(1 - bias)).select(y.with(0.0), y);
        y = size.ge(2f64.powi(bias + 1)).select(infinity, normal);
    }
    replace(y.cast(dtype).value)
}
