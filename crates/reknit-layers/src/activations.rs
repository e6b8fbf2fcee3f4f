//! Activation functions.

pub use reknit_ir::tf::{SELU_ALPHA, SELU_SCALE};

use crate::prelude::*;

/// The optimizer makes a ReLU of the bounds that LiteRT has one for.
pub fn clamp(x: Expr<'_>, low: f64, high: f64) -> Expr<'_> {
    let raised = x.max(low);
    if high == f64::INFINITY { raised } else { raised.min(high) }
}

pub fn leaky_relu(x: Expr<'_>, slope: f64) -> Expr<'_> {
    x.infer(tfl::LeakyRelu { input: x.value, alpha: slope as f32 })
}

/// `x` where it is positive, and else `alpha · (exp(rate · x) − 1)`.
pub fn elu(x: Expr<'_>, alpha: f64, rate: f64) -> Expr<'_> {
    let unit = |x: Expr<'_>| x.infer(tfl::Elu { x: x.value }).value;
    if (alpha, rate) == (1.0, 1.0) {
        return x.with(unit(x));
    } else if rate > 0.0 {
        return x.max(0.0) + x.with(unit(x.min(0.0) * rate)) * alpha;
    }
    x.gt(0).select(x, (x * rate).map(UnaryFn::Expm1) * alpha)
}

/// `log(1 + eˣ)` without a selection, which XNNPACK lacks. With `e = exp(−|x|)`, it is
/// `max(x, 0) + 2·atanh(e / (2 + e))`, and that series converges fast.
pub fn softplus(x: Expr<'_>) -> Expr<'_> {
    let small = (-x.abs()).exp();
    let ratio = small / (small + 2.0);
    let square = ratio * ratio;
    let tail = ([9.0, 7.0, 5.0, 3.0].into_iter())
        .fold(square * (2.0 / 11.0), |sum, power: f64| (sum + 2.0 / power) * square);
    x.max(0.0) + (tail + 2.0) * ratio
}

/// `x` where it is positive, and else its product with `slopes`.
pub fn prelu<'a>(x: Expr<'a>, slopes: Expr<'a>) -> Expr<'a> {
    x.gt(0).select(x, x * slopes)
}

/// `x · sigmoid(rate · x)`.
pub fn swish(x: Expr<'_>, rate: f64) -> Expr<'_> {
    x * (if rate == 1.0 { x } else { x * rate }).map(UnaryFn::Logistic)
}

/// `x · tanh(softplus(x))`, with one exponential. From 20 on, that factor rounds to one.
pub fn mish(x: Expr<'_>) -> Expr<'_> {
    let grown = x.min(20.0).exp();
    let excess = grown * (grown + 2.0);
    x * (excess / (excess + 2.0))
}

pub fn log_softmax(x: Expr<'_>, axis: usize) -> Expr<'_> {
    x.on_last_axis(axis, |x| x.infer(tfl::LogSoftmax { input: x.value }))
}
