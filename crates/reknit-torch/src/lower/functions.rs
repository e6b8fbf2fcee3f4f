//! Casts, roundings, tests and the functions of mathematics, element by element.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E, PI};

use reknit_ir::chlo;
use reknit_layers::{
    arithmetic::{log_add_exp, power, test_infinity, trunc},
    complex::Complex,
};

use super::prelude::*;

lowerings! {
    // The cast to the declared type is all that these do.
    "_to_copy" | "to" | "alias" | "clone" | "contiguous" | "detach" | "lift_fresh" | "positive" | "conj"
    | "_conj" | "conj_physical" | "resolve_conj" | "resolve_neg" | "real" | "operator.pos"
    | "operator.sym_float" | "operator.sym_int" => |call| call.input()?,
    "type_as" => |call| {
        call.ignore(&["other"]);
        call.input()?
    },
    "item" | "_local_scalar_dense" => |call| call.input()?.reshape([0; 0]),
    "is_nonzero" => |call| call.input()?.reshape([0; 0]).truth(),

    "abs" | "absolute" => |call| call.input()?.abs(),
    "sign" | "sgn" => |call| sign(call.input()?),
    "square" => |call| power(call.promoted_input()?, call.scalar(2.0)),
    "reciprocal" => |call| 1.0 / call.promoted_input()?,
    "ceil" => |call| rounded(call.input()?, UnaryFn::Ceil),
    "floor" => |call| rounded(call.input()?, UnaryFn::Floor),
    "trunc" | "fix" | "operator.trunc" => |call| trunc(call.input()?),
    "frac" => |call| call.input()? - trunc(call.input()?),
    "round" => |call| match call.or("decimals", 0_i64)? {
        0 => rounded(call.input()?, UnaryFn::RoundEven),
        decimals => {
            let (x, factor) = (call.input()?.cast(DType::F32), 10_f64.powf(decimals.unsigned_abs() as f64));
            if decimals > 0 { (x * factor).round() / factor } else { (x / factor).round() * factor }
        }
    },

    "sqrt" | "operator.sym_sqrt" => |call| map(call, UnaryFn::Sqrt)?,
    "rsqrt" => |call| map(call, UnaryFn::Rsqrt)?,
    "exp" => |call| map(call, UnaryFn::Exp)?,
    "expm1" | "special_expm1" => |call| map(call, UnaryFn::Expm1)?,
    "exp2" | "special_exp2" => |call| call.scalar(2.0).pow(call.promoted_input()?),
    "log" => |call| map(call, UnaryFn::Log)?,
    "log1p" | "special_log1p" => |call| map(call, UnaryFn::Log1p)?,
    "log2" => |call| log2(call.promoted_input()?),
    "log10" => |call| call.promoted_input()?.log() * LOG10_E,
    "sin" => |call| map(call, UnaryFn::Sin)?,
    "cos" => |call| map(call, UnaryFn::Cos)?,
    "tan" => |call| map(call, UnaryFn::Tan)?,
    "asin" | "arcsin" => |call| map(call, UnaryFn::Asin)?,
    "acos" | "arccos" => |call| map(call, UnaryFn::Acos)?,
    "atan" | "arctan" => |call| map(call, UnaryFn::Atan)?,
    "sinh" => |call| map(call, UnaryFn::Sinh)?,
    "cosh" => |call| map(call, UnaryFn::Cosh)?,
    "tanh" => |call| map(call, UnaryFn::Tanh)?,
    "asinh" | "arcsinh" => |call| map(call, UnaryFn::Asinh)?,
    "acosh" | "arccosh" => |call| map(call, UnaryFn::Acosh)?,
    "atanh" | "arctanh" => |call| map(call, UnaryFn::Atanh)?,
    "erf" | "special_erf" => |call| map(call, UnaryFn::Erf)?,
    "erfc" | "special_erfc" => |call| map(call, UnaryFn::Erfc)?,
    "erfinv" | "special_erfinv" => |call| map(call, UnaryFn::ErfInv)?,
    "lgamma" | "special_gammaln" => |call| map(call, UnaryFn::Lgamma)?,
    "digamma" | "special_digamma" => |call| map(call, UnaryFn::Digamma)?,
    "deg2rad" => |call| call.promoted_input()? * (PI / 180.0),
    "rad2deg" => |call| call.promoted_input()? * (180.0 / PI),
    "sinc" | "special_sinc" => |call| {
        let angle = call.promoted_input()? * PI;
        angle.ne(0).select(angle.sin() / angle, 1.0)
    },
    "logit" | "special_logit" => |call| {
        let mut x = call.promoted_input()?;
        if let Some(margin) = call.optional::<f64>("eps")? {
            x = x.lt(margin).select(x.with(margin), x.min(1.0 - margin));
        }
        (x / (1.0 - x)).log()
    },
    "angle" => |call| {
        let x = call.promoted_input()?;
        x.is_nan().select(x, x.lt(0).cast(x.dtype()) * PI)
    },

    "atan2" | "arctan2" => |call| call.promoted_input()?.zip(tfl::Atan2::KIND, call.promoted("other")?),
    "hypot" => |call| Complex::new(call.promoted_input()?, call.promoted("other")?).magnitude(),
    "copysign" => |call| {
        let magnitude = call.promoted_input()?.abs();
        sign_bit(call.promoted("other")?).select(-magnitude, magnitude)
    },
    "ldexp" => |call| {
        let [x, exponent] = [call.input()?, call.tensor("other")?].map(|it| it.cast(DType::F32));
        x * x.with(2.0).pow(exponent)
    },
    "xlogy" | "special_xlogy" => |call| {
        let (x, y) = (call.promoted_input()?, call.promoted("other")?);
        (x.ne(0) | y.is_nan()).select(x * y.log(), 0.0)
    },
    "logaddexp" => |call| log_add_exp(call.promoted_input()?, call.promoted("other")?, 1.0),
    "logaddexp2" => |call| log_add_exp(call.promoted_input()?, call.promoted("other")?, LN_2),
    "heaviside" => |call| {
        let x = call.promoted_input()?;
        x.eq(0).select(call.promoted("values")?, x.gt(0).cast(x.dtype()))
    },

    "isnan" => |call| call.input()?.is_nan(),
    "isinf" => |call| test_infinity(call.input()?, chlo::IsInf::KIND),
    "isposinf" => |call| test_infinity(call.input()?, chlo::IsPosInf::KIND),
    "isneginf" => |call| test_infinity(call.input()?, chlo::IsNegInf::KIND),
    "isfinite" => |call| test_infinity(call.input()?, hlo::IsFinite::KIND),
    "isreal" => |call| call.scalar(1.0).broadcast_to(call.input()?.shape()),
    "signbit" => |call| sign_bit(call.input()?),
    "nan_to_num" => |call| nan_to_num(call)?,
}

fn map<'a>(call: &Call<'a>, function: UnaryFn) -> Attempt<Expr<'a>> {
    Ok(call.promoted_input()?.map(function))
}

/// Integers stay as they are.
fn rounded(x: Expr<'_>, rounding: UnaryFn) -> Expr<'_> {
    if x.dtype().is_float() { x.map(rounding) } else { x }
}

/// As LiteRT's, the sign of a NaN is zero.
fn sign(x: Expr<'_>) -> Expr<'_> {
    if x.dtype() == DType::Bool { x } else { x.sign() }
}

/// That of a power of two is exact, since models round it to pick a level or a bucket.
fn log2(x: Expr<'_>) -> Expr<'_> {
    let near = x.log() * LOG2_E;
    x.with(2.0).pow(near.round()).eq(x).select(near.round(), near)
}

fn sign_bit(x: Expr<'_>) -> Expr<'_> {
    if x.dtype().is_float() { x.bitcast(DType::I32).lt(0) } else { x.lt(0) }
}

fn nan_to_num<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    // Doubles are computed as `f32`.
    let half = call.results[0].dtype().filter(|it| matches!(it, DType::F16 | DType::BF16));
    let largest = half.unwrap_or(DType::F32).greatest_finite();
    let (x, nan) = (call.input()?, call.or("nan", 0.0)?);
    let (high, low) = (call.or("posinf", largest)?, call.or("neginf", -largest)?);
    if !x.dtype().is_float() {
        return Ok(x);
    }
    let finite = test_infinity(x, chlo::IsNegInf::KIND).select(x.with(low), x);
    Ok(x.is_nan()
        .select(x.with(nan), test_infinity(x, chlo::IsPosInf::KIND).select(x.with(high), finite)))
}
