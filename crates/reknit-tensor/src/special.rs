//! The special functions that `libm` lacks, to about the precision of an `f64`.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

pub(crate) fn digamma(x: f64) -> f64 {
    if x <= 0.0 {
        let angle = PI * (x - x.round());
        return if angle == 0.0 { f64::NAN } else { digamma(1.0 - x) - PI / libm::tan(angle) };
    }
    const SHIFT: u8 = 32;
    let y = x + f64::from(SHIFT);
    let series = [-1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    let series = series.iter().fold(0.0, |sum, term| (sum + term) / (y * y));
    let steps: f64 = (0..SHIFT).map(|step| 1.0 / (x + f64::from(step))).sum();
    libm::log(y) - 0.5 / y - series - steps
}

/// Newton's method on `log erfc`, which is concave, so that it closes in from one side.
pub(crate) fn erf_inv(x: f64) -> f64 {
    let size = x.abs();
    if size >= 1.0 {
        return if size == 1.0 { x * f64::INFINITY } else { f64::NAN };
    }
    let target = libm::log1p(-size);
    let step = |y: f64| {
        let tail = libm::erfc(y);
        let log = if y < 1.0 { libm::log1p(-libm::erf(y)) } else { libm::log(tail) };
        y + (log - target) * tail / (FRAC_2_SQRT_PI * libm::exp(-y * y))
    };
    (0..8).fold((-target).sqrt().min(2.0 * size / (1.0 - size)), |y, _| step(y)).copysign(x)
}

/// `exp(−|x|) · I₁(x)`, by its power series or its asymptotic one.
pub(crate) fn bessel_i1e(x: f64) -> f64 {
    let size = x.abs();
    let sum = |terms: u8, ratio: &dyn Fn(f64) -> f64| {
        (1..=terms).rev().fold(1.0, |rest, k| 1.0 + ratio(k.into()) * rest)
    };
    if size < 25.0 {
        return x / 2.0 * libm::exp(-size) * sum(60, &|k| x * x / (4.0 * k * (k + 1.0)));
    }
    let series = sum(20, &|k| ((2.0 * k - 1.0).powi(2) - 4.0) / (8.0 * k * size));
    (series / (2.0 * PI * size).sqrt()).copysign(x)
}
