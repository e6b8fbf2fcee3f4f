//! Tensors that are made of sizes and numbers alone.

use std::f64::consts::TAU;

use reknit_ir::OpKind;

use crate::prelude::*;

/// Random floats by an op of this kind. Without seeds, LiteRT draws other numbers in each process.
pub fn random<'a>(cx: &'a Cx<'a>, kind: OpKind, shape: &[Size<'a>]) -> Expr<'a> {
    let draw = Op::plain(kind, [Size::list(cx, shape).value]);
    Expr::scalar(cx, DType::F32, 0.0).built_in(draw, &Size::all_declared(shape))
}

/// The element at `index` of the window `a₀ − a₁ · cos(t) + a₂ · cos(2t) − …`, which has this period.
pub fn cosine_window(coefficients: &[f64], period: f64, index: f64) -> f64 {
    let term = |(order, coefficient): (i32, &f64)| {
        (-1_f64).powi(order) * coefficient * (TAU * f64::from(order) * index / period).cos()
    };
    (0..).zip(coefficients).map(term).sum()
}
