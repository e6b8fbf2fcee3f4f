//! Steps that meet zero, infinity and the least integer. Each drops the infinities that it makes, as
//! models do, and keeps later steps from them.

use reknit_tensor::DType;

use super::{
    elementwise::condition,
    graph::Value,
    grower::{Grower, Step},
    reductions::softmax,
};

pub(super) const STEPS: &[(Step, usize)] = &[(pole, 3), (mask, 2), (integer_limit, 4)];

/// A function that is infinite at zero, and a clamp or a selection that drops the infinity.
fn pole(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 {
        return None;
    }
    // Whole numbers stay clear of the pole, or hit it exactly.
    let size = grower.hlo("abs", &[x]);
    let whole = grower.hlo("floor", &[&size]);
    let dividend = grower.choose(&[1.0, 3.0, -1.0]);
    let (mut y, sign) = match grower.below(5) {
        0 => (grower.hlo("rsqrt", &[&whole]), 1.0),
        1 => {
            let exponent = grower.choose(&[-0.5, -1.0, -2.0]);
            (grower.with_number("power", &whole, exponent), 1.0)
        }
        2 => (grower.hlo("log", &[&whole]), -1.0),
        _ => {
            let name = grower.choose(&["stablehlo.divide", "tfl.floor_div"]);
            let dividends = grower.filled(dividend, x);
            (grower.op(name, &[&dividends, &whole], "", &x.shape, x.dtype), dividend.signum())
        }
    };
    for _ in 0..grower.between(0, 2) {
        let (name, number) = grower.choose(&[("multiply", 0.25), ("add", 1.5), ("divide", 3.0)]);
        y = grower.with_number(name, &y, number);
    }
    let result = match grower.below(4) {
        0 => grower.with_number(if sign > 0.0 { "minimum" } else { "maximum" }, &y, 3.0 * sign),
        1 => {
            let is_finite = grower.op("stablehlo.is_finite", &[&y], "", &x.shape, DType::Bool);
            grower.hlo("select", &[&is_finite, &y, x])
        }
        2 => grower.hlo("tanh", &[&y]),
        _ => {
            let infinity = grower.filled(f64::INFINITY * sign, x);
            let is_infinite = grower.compare("EQ", &y, &infinity);
            grower.hlo("select", &[&is_infinite, x, &y])
        }
    };
    grower.forget_between(x, &result);
    Some(result)
}

/// Some elements become −∞ or nearly so, before a function that takes that to zero.
fn mask(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 {
        return None;
    }
    let (is_masked, fill) = (condition(grower, x), grower.choose(&[f64::NEG_INFINITY, -1e30]));
    let fill = grower.filled(fill, x);
    let masked = if grower.one_in(2) {
        grower.hlo("select", &[&is_masked, &fill, x])
    } else {
        let zero = grower.filled(0.0, x);
        let addend = grower.hlo("select", &[&is_masked, &fill, &zero]);
        grower.hlo("add", &[x, &addend])
    };
    let result = match grower.below(4) {
        0 => grower.hlo("logistic", &[&masked]),
        1 => grower.with_number("maximum", &masked, -3.0),
        2 => grower.annotated(&masked),
        _ => {
            let shares = softmax(grower, &masked)?;
            grower.with_number("maximum", &shares, -3.0)
        }
    };
    grower.forget_between(x, &result);
    Some(result)
}

/// Some elements become the least or the greatest integer.
fn integer_limit(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.is_float() || x.dtype == DType::Bool {
        return None;
    }
    let limit = grower.choose(&[f64::NEG_INFINITY, f64::NEG_INFINITY, f64::INFINITY]);
    let (is_limit, limits) = (condition(grower, x), grower.filled(limit, x));
    let y = grower.hlo("select", &[&is_limit, &limits, x]);
    if grower.one_in(2) {
        return Some(y);
    }
    let (divisor, name) = (grower.partner(x), grower.choose(&["divide", "remainder"]));
    Some(grower.hlo(name, &[&y, &divisor]))
}
