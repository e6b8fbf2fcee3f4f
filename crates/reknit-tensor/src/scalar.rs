//! The functions of one number or two, which ops name and kernels apply.

use crate::{DType, Result, ensure, lane::Lane, singles, special};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum UnaryFn {
    Abs,
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atanh,
    BesselI1e,
    Cbrt,
    Ceil,
    Cos,
    Cosh,
    Digamma,
    Erf,
    ErfInv,
    Erfc,
    Exp,
    Expm1,
    Floor,
    Gelu,
    GeluTanh,
    HardSwish,
    Lgamma,
    Log,
    Log1p,
    Logistic,
    Neg,
    Not,
    Relu,
    Relu0To1,
    Relu6,
    ReluN1To1,
    RoundAway,
    RoundEven,
    Rsqrt,
    Sign,
    Sin,
    Sinh,
    Sqrt,
    Square,
    Tan,
    Tanh,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum BinaryFn {
    Add,
    And,
    Atan2,
    /// Rounds toward zero on integers.
    Div,
    Max,
    Min,
    Mul,
    Or,
    Pow,
    /// Takes the sign of the dividend.
    Rem,
    SquaredDifference,
    Sub,
    Xor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl UnaryFn {
    /// The interval that the function clamps to, if that is all it does.
    pub fn clamp_range(self) -> Option<(f64, f64)> {
        match self {
            UnaryFn::Relu => Some((0.0, f64::INFINITY)),
            UnaryFn::Relu0To1 => Some((0.0, 1.0)),
            UnaryFn::Relu6 => Some((0.0, 6.0)),
            UnaryFn::ReluN1To1 => Some((-1.0, 1.0)),
            _ => None,
        }
    }

    pub(crate) fn on_float(self, x: f64) -> f64 {
        use std::f64::consts::FRAC_1_SQRT_2;
        match self {
            UnaryFn::Abs => x.abs(),
            UnaryFn::Acos => libm::acos(x),
            UnaryFn::Acosh => libm::acosh(x),
            UnaryFn::Asin => libm::asin(x),
            UnaryFn::Asinh => libm::asinh(x),
            UnaryFn::Atan => libm::atan(x),
            UnaryFn::Atanh => libm::atanh(x),
            UnaryFn::BesselI1e => special::bessel_i1e(x),
            UnaryFn::Cbrt => libm::cbrt(x),
            UnaryFn::Ceil => x.ceil(),
            UnaryFn::Cos => libm::cos(x),
            UnaryFn::Cosh => libm::cosh(x),
            UnaryFn::Digamma => special::digamma(x),
            UnaryFn::Erf => libm::erf(x),
            UnaryFn::ErfInv => special::erf_inv(x),
            UnaryFn::Erfc => libm::erfc(x),
            UnaryFn::Exp => libm::exp(x),
            UnaryFn::Expm1 => libm::expm1(x),
            UnaryFn::Floor => x.floor(),
            UnaryFn::Gelu => 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
            UnaryFn::GeluTanh => x / (1.0 + libm::exp(-singles::gelu_logit(x))),
            UnaryFn::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            UnaryFn::Lgamma => libm::lgamma(x),
            UnaryFn::Log => libm::log(x),
            UnaryFn::Log1p => libm::log1p(x),
            UnaryFn::Logistic => 1.0 / (1.0 + libm::exp(-x)),
            UnaryFn::Neg => -x,
            UnaryFn::Not => f64::from(x == 0.0),
            UnaryFn::Relu | UnaryFn::Relu0To1 | UnaryFn::Relu6 | UnaryFn::ReluN1To1 => {
                self.clamp_range().map_or(x, |(low, high)| x.clamp(low, high))
            }
            UnaryFn::RoundAway => x.round(),
            UnaryFn::RoundEven => x.round_ties_even(),
            UnaryFn::Rsqrt => 1.0 / x.sqrt(),
            UnaryFn::Sign if x == 0.0 => x,
            UnaryFn::Sign => x.signum(),
            UnaryFn::Sin => libm::sin(x),
            UnaryFn::Sinh => libm::sinh(x),
            UnaryFn::Sqrt => x.sqrt(),
            UnaryFn::Square => x * x,
            UnaryFn::Tan => libm::tan(x),
            UnaryFn::Tanh => libm::tanh(x),
        }
    }

    pub(crate) fn on_int(self, dtype: DType, x: i128) -> Option<i128> {
        Some(match self {
            UnaryFn::Abs => x.abs(),
            UnaryFn::Neg => -x,
            UnaryFn::Not if dtype == DType::Bool => 1 - x,
            UnaryFn::Not => !x,
            UnaryFn::Sign => x.signum(),
            UnaryFn::Square => x.wrapping_mul(x),
            _ => self.clamp_range().map(|(low, high)| x.clamp(low as i128, high as i128))?,
        })
    }
}

impl BinaryFn {
    pub fn is_commutative(self) -> bool {
        use BinaryFn::*;
        matches!(self, Add | And | Max | Min | Mul | Or | SquaredDifference | Xor)
    }

    /// The right operand that leaves every value of `dtype` as it is, but for the sign of zero.
    pub fn identity(self, dtype: DType) -> Option<f64> {
        match self {
            BinaryFn::Add | BinaryFn::Sub | BinaryFn::Or | BinaryFn::Xor => Some(0.0),
            BinaryFn::Mul | BinaryFn::Div | BinaryFn::Pow => Some(1.0),
            BinaryFn::And => (dtype == DType::Bool).then_some(1.0),
            BinaryFn::Max => Some(dtype.range().0),
            BinaryFn::Min => Some(dtype.range().1),
            BinaryFn::Atan2 | BinaryFn::Rem | BinaryFn::SquaredDifference => None,
        }
    }

    pub(crate) fn check(self, dtype: DType) -> Result<()> {
        let is_bitwise = matches!(self, BinaryFn::And | BinaryFn::Or | BinaryFn::Xor);
        let is_defined = if dtype.is_float() { !is_bitwise } else { self != BinaryFn::Atan2 };
        ensure!(is_defined, "{self:?} is not defined on {dtype}");
        Ok(())
    }
}

/// Evaluates `$body` with `$apply` as the closure for `$f`. The common functions get a copy of
/// their own, in which the choice is out of the loop.
macro_rules! with_function {
    ($f:expr, $apply:ident => $body:expr) => {
        with_function!($f, $apply => $body; Add Sub Mul Div Max)
    };
    ($f:expr, $apply:ident => $body:expr; $($common:ident)*) => {
        match $f {
            $(BinaryFn::$common => {
                let $apply = |a, b| Arithmetic::apply(BinaryFn::$common, a, b);
                $body
            })*
            f => {
                let $apply = |a, b| Arithmetic::apply(f, a, b);
                $body
            }
        }
    };
}
pub(crate) use with_function;

/// A lane that can compute every [`BinaryFn`] that passed [`BinaryFn::check`].
pub(crate) trait Arithmetic: Lane {
    const ONE: Self;

    fn apply(f: BinaryFn, a: Self, b: Self) -> Self;

    fn apply_all(f: BinaryFn, init: Self, values: &[Self]) -> Self {
        with_function!(f, apply => values.iter().copied().fold(init, apply))
    }
}

macro_rules! float_arithmetic {
    ($($lane:ty),*) => {$(
        impl Arithmetic for $lane {
            const ONE: Self = 1.0;

            #[inline(always)]
            fn apply(f: BinaryFn, a: Self, b: Self) -> Self {
                match f {
                    BinaryFn::Add => a + b,
                    BinaryFn::Sub => a - b,
                    BinaryFn::Mul => a * b,
                    BinaryFn::Div => a / b,
                    BinaryFn::Rem => a % b,
                    BinaryFn::Max => if a > b || a.is_nan() { a } else { b },
                    BinaryFn::Min => if a < b || a.is_nan() { a } else { b },
                    BinaryFn::Pow => libm::pow(a.into(), b.into()) as Self,
                    BinaryFn::Atan2 => libm::atan2(a.into(), b.into()) as Self,
                    BinaryFn::SquaredDifference => (a - b) * (a - b),
                    BinaryFn::And | BinaryFn::Or | BinaryFn::Xor => Self::NAN,
                }
            }
        }
    )*};
}
float_arithmetic!(f32, f64);

impl Arithmetic for i128 {
    const ONE: i128 = 1;

    #[inline(always)]
    fn apply(f: BinaryFn, a: i128, b: i128) -> i128 {
        match f {
            BinaryFn::Add => a.wrapping_add(b),
            BinaryFn::Sub => a.wrapping_sub(b),
            BinaryFn::Mul => a.wrapping_mul(b),
            // By zero, these give what XLA gives.
            BinaryFn::Div => a.checked_div(b).unwrap_or(-1),
            BinaryFn::Rem => a.checked_rem(b).unwrap_or(a),
            BinaryFn::Max => a.max(b),
            BinaryFn::Min => a.min(b),
            BinaryFn::Pow if a.abs() == 1 => a.pow((b & 1) as u32),
            BinaryFn::Pow => u32::try_from(b).map_or(0, |b| a.wrapping_pow(b)),
            BinaryFn::SquaredDifference => (a - b).wrapping_pow(2),
            BinaryFn::And => a & b,
            BinaryFn::Or => a | b,
            BinaryFn::Xor => a ^ b,
            BinaryFn::Atan2 => 0,
        }
    }
}

impl Comparison {
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Comparison::Eq => a == b,
            Comparison::Ne => a != b,
            Comparison::Lt => a < b,
            Comparison::Le => a <= b,
            Comparison::Gt => a > b,
            Comparison::Ge => a >= b,
        }
    }
}
