//! Complex numbers, as two tensors of floats. Between ops they are *pairs*: one tensor with a last axis
//! of two.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::prelude::*;

/// Its two parts have the same shape.
#[derive(Clone, Copy)]
pub struct Complex<'a> {
    pub real: Expr<'a>,
    /// `None` for real numbers, which take fewer ops.
    pub imaginary: Option<Expr<'a>>,
}

impl<'a> From<Expr<'a>> for Complex<'a> {
    fn from(real: Expr<'a>) -> Complex<'a> {
        Complex { real, imaginary: None }
    }
}

impl<'a> Complex<'a> {
    pub fn new(real: Expr<'a>, imaginary: Expr<'a>) -> Complex<'a> {
        Complex { real, imaginary: Some(imaginary) }
    }

    /// [`Complex::new`], for parts that broadcast.
    pub fn of_broadcast(real: Expr<'a>, imaginary: Expr<'a>) -> Complex<'a> {
        let shape = Expr::joint_shape(&[real, imaginary]);
        Complex::new(real, imaginary).map(|part| part.broadcast_to(shape.clone()))
    }

    /// The numbers of these magnitudes and angles.
    pub fn polar(magnitude: Expr<'a>, angle: Expr<'a>) -> Complex<'a> {
        Complex::new(magnitude * angle.cos(), magnitude * angle.sin())
    }

    pub fn of_pairs(pairs: Expr<'a>) -> Complex<'a> {
        let last = pairs.rank().saturating_sub(1);
        let parts =
            joined_parts(pairs).unwrap_or_else(|| [0, 1].map(|at| pairs.narrow(last, at, 1)));
        Complex::new(parts[0].squeeze(&[last]), parts[1].squeeze(&[last]))
    }

    pub fn pairs(self) -> Expr<'a> {
        Expr::stack(&self.parts(), self.real.rank())
    }

    pub fn parts(self) -> [Expr<'a>; 2] {
        [self.real, self.imaginary.unwrap_or_else(|| self.real.filled(0))]
    }

    /// A function that is linear over the real numbers, as one that only moves elements is.
    pub fn map(self, linear: impl Fn(Expr<'a>) -> Expr<'a>) -> Complex<'a> {
        Complex { real: linear(self.real), imaginary: self.imaginary.map(linear) }
    }

    /// A function that is linear in each of two operands, as a product of matrices is.
    pub fn product(
        self,
        other: Complex<'a>,
        bilinear: impl Fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
    ) -> Complex<'a> {
        match (self.imaginary, other.imaginary) {
            (_, None) => self.map(|part| bilinear(part, other.real)),
            (None, _) => other.map(|part| bilinear(self.real, part)),
            (Some(left), Some(right)) => Complex::new(
                bilinear(self.real, other.real) - bilinear(left, right),
                bilinear(self.real, right) + bilinear(left, other.real),
            ),
        }
    }

    pub fn conjugate(self) -> Complex<'a> {
        Complex { imaginary: self.imaginary.map(Neg::neg), ..self }
    }

    pub fn times_i(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        Complex::new(-imaginary, real)
    }

    /// A positive number near the magnitude. Divided by it, the parts can be squared without overflow.
    fn scale(self) -> Expr<'a> {
        let [real, imaginary] = self.parts();
        real.abs().max(imaginary.abs()).max(f64::from(f32::MIN_POSITIVE)).min(f64::from(f32::MAX))
    }

    pub fn squared_magnitude(self) -> Expr<'a> {
        let [real, imaginary] = self.parts();
        real.square() + imaginary.square()
    }

    pub fn magnitude(self) -> Expr<'a> {
        let scale = self.scale();
        self.map(|part| part / scale).squared_magnitude().sqrt() * scale
    }

    pub fn angle(self) -> Expr<'a> {
        let [real, imaginary] = self.parts();
        imaginary.atan2(real)
    }

    pub fn exp(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        Complex::polar(real.exp(), imaginary)
    }

    pub fn log(self) -> Complex<'a> {
        Complex::new(self.magnitude().log(), self.angle())
    }

    /// `exp(x) − 1`, which is precise near zero too.
    pub fn expm1(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        Complex::new(
            real.map(UnaryFn::Expm1) * imaginary.cos() - (imaginary * 0.5).sin().square() * 2.0,
            real.exp() * imaginary.sin(),
        )
    }

    /// `log(1 + x)`, which is precise near zero too.
    pub fn log1p(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        let far = Complex::new(real + 1.0, imaginary).log();
        let near = (real * (real + 2.0) + imaginary.square()).map(UnaryFn::Log1p) * 0.5;
        Complex { real: self.scale().lt(0.5).select(near, far.real), ..far }
    }

    /// The principal square root. The smaller part comes from the larger one, so that nothing cancels.
    pub fn sqrt(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        let larger = (self.magnitude() * 0.5 + real.abs() * 0.5).sqrt();
        let smaller = imaginary.abs() * 0.5 / larger.max(f64::from(f32::MIN_POSITIVE));
        let height = real.lt(0).select(larger, smaller);
        Complex::new(real.lt(0).select(smaller, larger), imaginary.lt(0).select(-height, height))
    }

    pub fn reciprocal(self) -> Complex<'a> {
        Complex::from(self.real.with(1.0)) / self
    }

    /// The number of magnitude one at the same angle, or zero.
    pub fn sign(self) -> Complex<'a> {
        let magnitude = self.magnitude();
        self.map(|part| part / magnitude.eq(0).select(part.with(1.0), magnitude))
    }

    pub fn sinh(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        let [sinh, cosh] = [UnaryFn::Sinh, UnaryFn::Cosh].map(|function| real.map(function));
        Complex::new(sinh * imaginary.cos(), cosh * imaginary.sin())
    }

    pub fn cosh(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        let [sinh, cosh] = [UnaryFn::Sinh, UnaryFn::Cosh].map(|function| real.map(function));
        Complex::new(cosh * imaginary.cos(), sinh * imaginary.sin())
    }

    /// Unlike `sinh / cosh`, this does not overflow.
    pub fn tanh(self) -> Complex<'a> {
        let [real, imaginary] = self.parts();
        let (tanh, cos, sin) = (real.tanh(), imaginary.cos(), imaginary.sin());
        let divisor = cos.square() + (tanh * sin).square();
        Complex::new(tanh, sin * cos * (1.0 - tanh.square())).map(|part| part / divisor)
    }

    /// The inverse of [`Complex::sinh`]. It is odd, and nothing cancels where the real part is positive.
    pub fn asinh(self) -> Complex<'a> {
        let sign = self.real.lt(0).select(self.real.with(-1.0), 1.0);
        let x = self.map(|part| part * sign);
        let [above, below] = [x.times_i(), x.times_i().map(Neg::neg)].map(|it| it.plus(1.0).sqrt());
        (x + x * (x / (above * below).plus(1.0))).log1p().map(|part| part * sign)
    }

    /// The inverse of [`Complex::cosh`].
    pub fn acosh(self) -> Complex<'a> {
        (self + self.plus(1.0).sqrt() * self.plus(-1.0).sqrt()).log()
    }

    /// The inverse of [`Complex::tanh`].
    pub fn atanh(self) -> Complex<'a> {
        (self.log1p() - self.map(Neg::neg).log1p()).map(|part| part * 0.5)
    }

    /// `−i · hyperbolic(i · x)`, which makes `sin` of `sinh`, and likewise for `tan`, `asin` and `atan`.
    pub fn circular(self, hyperbolic: impl Fn(Complex<'a>) -> Complex<'a>) -> Complex<'a> {
        let [real, imaginary] = hyperbolic(self.times_i()).parts();
        Complex::new(imaginary, -real)
    }

    pub fn plus(self, real: f64) -> Complex<'a> {
        Complex { real: self.real + real, ..self }
    }

    /// The principal power.
    pub fn pow(self, exponent: Complex<'a>) -> Complex<'a> {
        let magnitude = self.magnitude();
        let Some(turn) = exponent.imaginary else {
            return Complex::polar(magnitude.pow(exponent.real), self.angle() * exponent.real);
        };
        let log = magnitude.max(f64::from(f32::MIN_POSITIVE)).log();
        Complex::polar(
            magnitude.pow(exponent.real) * (-self.angle() * turn).exp(),
            self.angle() * exponent.real + log * turn,
        )
    }
}

/// The two parts that `pairs` was just made of, each still with a last axis.
fn joined_parts(pairs: Expr<'_>) -> Option<[Expr<'_>; 2]> {
    let joining = pairs.cx().def::<tfl::Concatenation>(pairs.value).ok()?;
    let &[real, imaginary] = &joining.values[..] else { return None };
    let parts = [real, imaginary].map(|part| pairs.with(part));
    let is_part = |part: &Expr<'_>| part.sizes().last() == Some(&1);
    let is_plain = joining.fused_activation_function == Activation::None;
    if is_plain && parts.iter().all(is_part) { Some(parts) } else { None }
}

/// The pairs of the products of two tensors of pairs. The larger one is not taken apart for that, so a
/// rotary embedding is a reversal, two products and a sum.
pub fn multiply_pairs<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    let cost = |x: Expr<'_>| (x.cx().constant(x.value).is_err(), count(&x.sizes()));
    let (large, small) = if cost(a) >= cost(b) { (a, b) } else { (b, a) };
    if joined_parts(large).is_some() {
        return (Complex::of_pairs(a) * Complex::of_pairs(b)).pairs();
    }
    let [real, imaginary] = Complex::of_pairs(small).parts();
    large * Complex::new(real, real).pairs()
        + large.flip(&[large.rank() - 1]) * Complex::new(-imaginary, imaginary).pairs()
}

impl<'a> Add for Complex<'a> {
    type Output = Complex<'a>;

    fn add(self, other: Complex<'a>) -> Complex<'a> {
        Complex::new(self.real + other.real, self.parts()[1] + other.parts()[1])
    }
}

impl<'a> Sub for Complex<'a> {
    type Output = Complex<'a>;

    fn sub(self, other: Complex<'a>) -> Complex<'a> {
        Complex::new(self.real - other.real, self.parts()[1] - other.parts()[1])
    }
}

impl<'a> Mul for Complex<'a> {
    type Output = Complex<'a>;

    fn mul(self, other: Complex<'a>) -> Complex<'a> {
        self.product(other, Mul::mul)
    }
}

impl<'a> Div for Complex<'a> {
    type Output = Complex<'a>;

    fn div(self, other: Complex<'a>) -> Complex<'a> {
        if other.imaginary.is_none() {
            return self.map(|part| part / other.real);
        }
        let scale = other.scale();
        let scaled = other.map(|part| part / scale);
        let divisor = scaled.squared_magnitude() * scale;
        (self * scaled.conjugate()).map(|part| part / divisor)
    }
}
