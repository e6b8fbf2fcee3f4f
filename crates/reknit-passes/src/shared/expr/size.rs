//! Arithmetic on sizes, so that one formula serves static shapes and dynamic ones.

use reknit_ir::DYNAMIC;
use reknit_tensor::Tensor;

use super::{Expr, Operand};
use crate::{prelude::*, shared::dynamic};

/// A size, an index or an offset along one axis.
#[derive(Clone, Copy)]
pub enum Size<'a> {
    Static(i64),
    /// An `i32` vector of one element.
    Dynamic(Expr<'a>),
}

impl From<i64> for Size<'_> {
    fn from(size: i64) -> Self {
        Size::Static(size)
    }
}

/// An integer literal is an `i32`.
impl From<i32> for Size<'_> {
    fn from(size: i32) -> Self {
        Size::Static(size.into())
    }
}

impl From<usize> for Size<'_> {
    fn from(size: usize) -> Self {
        assert_ne!(size, DYNAMIC, "a dynamic size has no value: ask the tensor for it");
        Size::Static(size as i64)
    }
}

impl<'a> Size<'a> {
    /// The one element of a tensor of integers.
    pub fn of_element(tensor: Expr<'a>) -> Size<'a> {
        let constant = tensor.cx.constant(tensor.value).ok();
        match constant.and_then(|it| it.to_ints()).as_deref() {
            Some(&[size]) => Size::Static(size),
            _ => Size::Dynamic(tensor.reshape([1]).cast(DType::I32)),
        }
    }

    /// Its value, if that is known before the model runs.
    pub fn known(self) -> Option<i64> {
        match self {
            Size::Static(size) => Some(size),
            Size::Dynamic(_) => None,
        }
    }

    /// Its value, for a rule that takes no dynamic size here.
    pub fn require_static(self) -> Attempt<i64> {
        self.known()
            .ok_or_else(|| blocked!("it needs a static size where the model has a dynamic one; `--input-shape` may fix that"))
    }

    /// The size as a type holds it.
    pub fn declared(self) -> usize {
        self.known().map_or(DYNAMIC, |size| size.max(0) as usize)
    }

    /// The shape as a type holds it.
    pub fn all_declared(shape: &[Size<'a>]) -> Dims {
        shape.iter().map(|size| size.declared()).collect()
    }

    pub fn scalar(self, cx: &'a Cx<'a>, dtype: DType) -> Expr<'a> {
        match self {
            Size::Static(size) => {
                let size = Tensor::from_ints(DType::I64, &[], vec![size.into()]);
                Expr::new(cx, cx.build_constant(size.cast(dtype)))
            }
            Size::Dynamic(size) => size.squeeze(&[0]).cast(dtype),
        }
    }

    /// The `i32` vector of `sizes`, as builtin ops take them.
    pub fn list(cx: &'a Cx<'a>, sizes: &[Size<'a>]) -> Expr<'a> {
        let run = |run: &[Size<'a>]| match run {
            [Size::Dynamic(size)] => *size,
            _ => {
                let values = run.iter().filter_map(|size| size.known()).map(saturated);
                Expr::new(cx, cx.i32s(&[run.len()], values))
            }
        };
        if sizes.is_empty() {
            return run(sizes);
        }
        let runs = sizes.chunk_by(|a, b| a.known().is_some() && b.known().is_some());
        Expr::concat(&runs.map(run).collect::<Vec<_>>(), 0)
    }

    pub fn product(sizes: &[Size<'a>]) -> Size<'a> {
        sizes.iter().fold(Size::Static(1), |product, &size| product * size)
    }

    fn combine(
        self,
        other: Size<'a>,
        on_numbers: fn(i64, i64) -> i64,
        on_tensors: fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
    ) -> Size<'a> {
        Size::Dynamic(match (self, other) {
            (Size::Static(a), Size::Static(b)) => return Size::Static(on_numbers(a, b)),
            (Size::Static(a), Size::Dynamic(b)) => on_tensors(b.with(saturated(a)), b),
            (Size::Dynamic(a), Size::Static(b)) => on_tensors(a, a.with(saturated(b))),
            (Size::Dynamic(a), Size::Dynamic(b)) => on_tensors(a, b),
        })
    }

    pub fn min(self, other: impl Into<Size<'a>>) -> Size<'a> {
        self.combine(other.into(), i64::min, Expr::min)
    }

    pub fn max(self, other: impl Into<Size<'a>>) -> Size<'a> {
        self.combine(other.into(), i64::max, Expr::max)
    }

    /// The quotient by a positive divisor, rounded down. Zero, as an empty tensor has, counts as one.
    pub fn floor_div(self, divisor: impl Into<Size<'a>>) -> Size<'a> {
        match divisor.into() {
            Size::Static(1) => self,
            divisor => self.combine(divisor.max(1), i64::div_euclid, Expr::floor_div),
        }
    }

    /// The quotient by a positive divisor, rounded up.
    pub fn ceil_div(self, divisor: impl Into<Size<'a>>) -> Size<'a> {
        let divisor = divisor.into();
        (self + (divisor - 1)).floor_div(divisor)
    }

    /// What [`Size::floor_div`] leaves over.
    pub fn floor_mod(self, divisor: Size<'a>) -> Size<'a> {
        self.combine(divisor.max(1), i64::rem_euclid, Expr::floor_mod)
    }

    /// An index that counts from the end if it is negative, as one from the start.
    pub fn wrapped(self, length: Size<'a>) -> Size<'a> {
        match self {
            Size::Static(index) if index < 0 => length + index,
            Size::Static(_) => self,
            Size::Dynamic(index) => self + Size::Dynamic(index.lt(0).cast(DType::I32)) * length,
        }
    }
}

/// LiteRT's sizes have 32 bits, so a bound beyond those is beyond every size.
pub(crate) fn saturated(size: i64) -> i64 {
    size.clamp(i32::MIN.into(), i32::MAX.into())
}

macro_rules! operators {
    ($($operator:ident::$method:ident = $on_numbers:ident, unless $neutral:literal;)*) => {$(
        impl<'a, T: Into<Size<'a>>> std::ops::$operator<T> for Size<'a> {
            type Output = Size<'a>;

            fn $method(self, other: T) -> Size<'a> {
                match other.into() {
                    Size::Static($neutral) => self,
                    other => self.combine(other, i64::$on_numbers, |a, b| a.$method(b)),
                }
            }
        }
    )*};
}

operators! {
    Add::add = saturating_add, unless 0;
    Sub::sub = saturating_sub, unless 0;
    Mul::mul = saturating_mul, unless 1;
}

impl Operand for Size<'_> {
    fn beside(self, other: Expr<'_>) -> Value {
        match self {
            Size::Static(size) => Size::Static(size).scalar(other.cx, other.dtype()).value,
            Size::Dynamic(size) => self.scalar(size.cx, other.dtype()).value,
        }
    }
}

impl<'a> Expr<'a> {
    /// The sizes in its type, of which any may be [`DYNAMIC`].
    pub fn sizes(self) -> Dims {
        self.cx.sizes(self.value).unwrap_or_else(|unranked| {
            self.checked(Err(unranked));
            Dims::new()
        })
    }

    pub fn rank(self) -> usize {
        self.sizes().len()
    }

    pub fn size(self, axis: usize) -> Size<'a> {
        match self.sizes().get(axis) {
            Some(&DYNAMIC) => {
                Size::Dynamic(self.checked(dynamic::sizes_of(self.cx, self.value, &[axis])))
            }
            Some(&size) => size.into(),
            None => {
                self.cx.spoil(format!("an operand has no axis {axis}"));
                Size::Static(1)
            }
        }
    }

    pub fn shape(self) -> Vec<Size<'a>> {
        (0..self.rank()).map(|axis| self.size(axis)).collect()
    }

    /// The element at `index` of a list of integers, counted row by row.
    pub fn entry(self, index: usize) -> Size<'a> {
        Size::of_element(self.flattened().narrow(0, index, 1))
    }

    /// The number of elements along `axes`.
    pub fn count_along(self, axes: &[usize]) -> Size<'a> {
        Size::product(&axes.iter().map(|&axis| self.size(axis)).collect::<Vec<_>>())
    }

    /// The shape to which all of `tensors` broadcast.
    pub fn joint_shape(tensors: &[Expr<'a>]) -> Vec<Size<'a>> {
        let rank = tensors.iter().map(|it| it.rank()).max().unwrap_or(0);
        let mut joint = vec![Size::Static(1); rank];
        for tensor in tensors {
            for (joint, size) in joint[rank - tensor.rank()..].iter_mut().zip(tensor.shape()) {
                *joint = match (*joint, size) {
                    (Size::Static(1), other) | (other, Size::Static(1)) => other,
                    (Size::Static(size), _) | (_, Size::Static(size)) => Size::Static(size),
                    (Size::Dynamic(a), Size::Dynamic(b)) => Size::Dynamic(a.eq(1).select(b, a)),
                };
            }
        }
        joint
    }
}
