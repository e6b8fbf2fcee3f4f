//! Reductions that LiteRT has no single op for, or gets wrong on an empty tensor.

use crate::prelude::*;

/// The greatest element, or the least.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    Greatest,
    Least,
}

impl Extreme {
    pub fn value<'a>(self, x: Expr<'a>, axes: &[usize], keep_dims: bool) -> Expr<'a> {
        let kind = match (self, x.dtype()) {
            (Extreme::Greatest, DType::Bool) => tfl::ReduceAny::KIND,
            (Extreme::Least, DType::Bool) => tfl::ReduceAll::KIND,
            (Extreme::Greatest, _) => tfl::ReduceMax::KIND,
            (Extreme::Least, _) => tfl::ReduceMin::KIND,
        };
        x.reduce(kind, axes, keep_dims)
    }

    /// The `i64` index of the first extreme along `axis`.
    pub fn index(self, x: Expr<'_>, axis: usize, keep_dims: bool) -> Expr<'_> {
        let (input, dim) = (x.value, x.cx().dims(&[axis]));
        let index = match self {
            Extreme::Greatest => x.infer_as(tfl::ArgMax { input, dim }, DType::I64),
            Extreme::Least => x.infer_as(tfl::ArgMin { input, dim }, DType::I64),
        };
        if keep_dims { index.unsqueeze(axis) } else { index }
    }

    /// Whether each element is the first extreme along `axis`.
    pub fn is_first(self, x: Expr<'_>, axis: usize) -> Expr<'_> {
        x.indices_along(axis).eq(self.index(x, axis, true).cast(DType::I32))
    }

    /// The extreme of each pair of elements.
    pub fn of_pair<'a>(self, a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
        match self {
            Extreme::Greatest => a.max(b),
            Extreme::Least => a.min(b),
        }
    }
}

/// The mean, which is a NaN over no elements.
pub fn mean<'a>(x: Expr<'a>, axes: &[usize], keep_dims: bool) -> Expr<'a> {
    if pick(&x.sizes(), axes).contains(&0) {
        return x.sum(axes, keep_dims).filled(f64::NAN);
    }
    x.mean(axes, keep_dims)
}

/// The sum of the squared deviations from the mean, over their number less `correction`.
pub fn variance<'a>(x: Expr<'a>, axes: &[usize], correction: f64, keep_dims: bool) -> Expr<'a> {
    let squares = (x - mean(x, axes, true)).square();
    if correction == 0.0 {
        return mean(squares, axes, keep_dims);
    }
    squares.sum(axes, keep_dims) / (x.with(x.count_along(axes)) - correction).max(0.0)
}

/// `(Σ |x|ᵖ)^(1/p)` for `p = order`, and its limits. The order 0 counts the elements that are not zero.
pub fn vector_norm<'a>(x: Expr<'a>, order: f64, axes: &[usize], keep_dims: bool) -> Expr<'a> {
    match order {
        0.0 => x.truth().cast(x.dtype()).sum(axes, keep_dims),
        1.0 => x.abs().sum(axes, keep_dims),
        2.0 => x.square().sum(axes, keep_dims).sqrt(),
        f64::INFINITY => Extreme::Greatest.value(x.abs(), axes, keep_dims),
        f64::NEG_INFINITY => Extreme::Least.value(x.abs(), axes, keep_dims),
        _ => x.abs().pow(order).sum(axes, keep_dims).pow(1.0 / order),
    }
}

/// `x` with the largest floats for the infinities, so that subtracting it from one gives no NaN.
fn finite(x: Expr<'_>) -> Expr<'_> {
    x.max(f64::from(f32::MIN)).min(f64::from(f32::MAX))
}

/// `log Σ eˣ`, without overflow.
pub fn log_sum_exp<'a>(x: Expr<'a>, axes: &[usize], keep_dims: bool) -> Expr<'a> {
    let shift = finite(Extreme::Greatest.value(x, axes, true));
    let total = (x - shift).exp().sum(axes, true).log() + shift;
    if keep_dims { total } else { total.squeeze(axes) }
}
