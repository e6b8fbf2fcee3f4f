//! Reads arithmetic as products and polynomials, so that a rule matches a formula however its
//! terms are ordered and grouped.

use smallvec::SmallVec;

use crate::prelude::*;

/// No formula that a rule looks for is deeper, and this bounds the work on any graph.
pub(super) const MAX_DEPTH: usize = 7;

/// Whether two coefficients differ by no more than a few roundings to `f32`.
pub(super) fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-6 * b.abs()
}

/// `coefficient · factors[0] · factors[1] · …`
pub(super) struct Product {
    pub(super) coefficient: f64,
    pub(super) factors: SmallVec<[Value; 4]>,
}

impl Product {
    /// Takes `value` apart, but for intermediate results that are also used elsewhere.
    pub(super) fn of(cx: &Cx<'_>, value: Value) -> Product {
        let mut product = Product { coefficient: 1.0, factors: SmallVec::new() };
        product.multiply(cx, value, 0);
        product
    }

    fn multiply(&mut self, cx: &Cx<'_>, value: Value, depth: usize) {
        let is_open = depth == 0 || depth < MAX_DEPTH && cx.has_one_user(value);
        if let Ok(c) = cx.splat(value) {
            self.coefficient *= c;
        } else if is_open && let Ok(op) = cx.binary_of(value, BinaryFn::Mul) {
            self.multiply(cx, op.lhs, depth + 1);
            self.multiply(cx, op.rhs, depth + 1);
        } else if is_open
            && let Ok((x, c)) = cx.binary_of(value, BinaryFn::Div).and_then(|op| cx.with_splat(&op))
        {
            self.coefficient /= c;
            self.multiply(cx, x, depth + 1);
        } else {
            self.factors.push(value);
        }
    }
}

/// A polynomial of at most the third degree, by its coefficients from the constant up.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cubic(pub(super) [f64; 4]);

impl Cubic {
    /// `value` as a polynomial in `x`.
    pub(super) fn of(cx: &Cx<'_>, value: Value, x: Value) -> Attempt<Cubic> {
        Cubic::at_depth(cx, value, x, 0)
    }

    fn at_depth(cx: &Cx<'_>, value: Value, x: Value, depth: usize) -> Attempt<Cubic> {
        if value == x {
            return Ok(Cubic([0.0, 1.0, 0.0, 0.0]));
        }
        if let Ok(c) = cx.splat(value) {
            return Ok(Cubic([c, 0.0, 0.0, 0.0]));
        }
        guard!(depth < MAX_DEPTH);
        let of = |value| Cubic::at_depth(cx, value, x, depth + 1);
        if let Ok(op) = cx.def::<Unary>(value) {
            return match op.function {
                UnaryFn::Neg => Ok(of(op.input)?.scaled(-1.0)),
                UnaryFn::Square => of(op.input).and_then(|base| base.times(base)),
                _ => Err(NoMatch),
            };
        }
        let op = cx.def::<Binary>(value)?;
        guard!(op.activation == Activation::None);
        Cubic::of_binary(cx, &op, x, depth)
    }

    /// What `op` computes before its activation, as a polynomial in `x`.
    pub(super) fn before_activation(cx: &Cx<'_>, op: &Binary, x: Value) -> Attempt<Cubic> {
        Cubic::of_binary(cx, op, x, 0)
    }

    fn of_binary(cx: &Cx<'_>, op: &Binary, x: Value, depth: usize) -> Attempt<Cubic> {
        let of = |value| Cubic::at_depth(cx, value, x, depth + 1);
        match op.function {
            BinaryFn::Add => Ok(of(op.lhs)?.plus(of(op.rhs)?)),
            BinaryFn::Sub => Ok(of(op.lhs)?.plus(of(op.rhs)?.scaled(-1.0))),
            BinaryFn::Mul => of(op.lhs)?.times(of(op.rhs)?),
            BinaryFn::Div => Ok(of(op.lhs)?.scaled(1.0 / cx.splat(op.rhs)?)),
            BinaryFn::Pow if cx.splat(op.rhs)? == 3.0 => {
                of(op.lhs).and_then(|base| base.times(base)?.times(base))
            }
            _ => Err(NoMatch),
        }
    }

    pub(super) fn is_close_to(self, other: [f64; 4]) -> bool {
        self.0.into_iter().zip(other).all(|(a, b)| is_close(a, b))
    }

    fn scaled(self, factor: f64) -> Cubic {
        Cubic(self.0.map(|coefficient| coefficient * factor))
    }

    fn plus(self, other: Cubic) -> Cubic {
        Cubic(std::array::from_fn(|power| self.0[power] + other.0[power]))
    }

    fn times(self, other: Cubic) -> Attempt<Cubic> {
        let coefficient = |power: usize| -> f64 {
            (power.saturating_sub(3)..=power.min(3))
                .map(|own| self.0[own] * other.0[power - own])
                .sum()
        };
        guard!((4..=6).all(|power| coefficient(power) == 0.0));
        Ok(Cubic(std::array::from_fn(coefficient)))
    }
}
