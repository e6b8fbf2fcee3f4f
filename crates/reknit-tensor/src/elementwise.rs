//! Kernels that apply a scalar function to every element, broadcasting as NumPy does.

use std::hint::select_unpredictable;

use rayon::prelude::*;

use crate::{
    DType, Dims, Error, Result, Tensor, ensure,
    lane::{Lane, into_bytes, view, with_lane},
    scalar::{Arithmetic, BinaryFn, Comparison, UnaryFn, with_function},
    shape, singles, strided,
};

/// The number of elements that is worth a task of its own.
const TASK: usize = 1 << 14;

impl Tensor {
    /// Floats become integers by truncation, and anything but zero becomes `true`.
    pub fn cast(&self, dtype: DType) -> Tensor {
        if dtype == self.dtype() {
            return self.clone();
        }
        // The processor may convert many of these at once.
        if (self.dtype(), dtype) == (DType::F32, DType::F16) {
            let halves: Vec<half::f16> =
                half::vec::HalfFloatVecExt::from_f32_slice(&f32::load(self));
            return Tensor::from_parts(dtype, self.shape(), crate::lane::into_bytes(halves));
        }
        if matches!((self.dtype(), dtype), (DType::I4 | DType::I8, DType::F32)) {
            let values = self.stored_bytes().iter().map(|&it| f32::from(it as i8));
            return f32::store(dtype, self.shape(), values.collect());
        }
        with_lane!(self.dtype(), L => L::store(dtype, self.shape(), L::load(self).into_owned()))
    }

    pub fn unary(&self, f: UnaryFn) -> Result<Tensor> {
        let dtype = self.dtype();
        if dtype == DType::F32 {
            let mut values = f32::load(self).into_owned();
            values.par_chunks_mut(TASK).for_each(|chunk| singles::apply(f, chunk));
            return Ok(f32::store(dtype, self.shape(), values));
        }
        if dtype.is_float() {
            let values = f64::load(self).iter().map(|&x| f.on_float(x)).collect();
            return Ok(Tensor::from_floats(dtype, self.shape(), values));
        }
        let values: Option<_> = i128::load(self).iter().map(|&x| f.on_int(dtype, x)).collect();
        let values = values.ok_or_else(|| Error(format!("{f:?} is not defined on {dtype}")))?;
        Ok(Tensor::from_ints(dtype, self.shape(), values))
    }

    pub fn binary(&self, f: BinaryFn, other: &Tensor) -> Result<Tensor> {
        let dtype = self.dtype();
        f.check(dtype)?;
        with_lane!(dtype, L => {
            let (shape, values) = with_function!(f, apply => self.zip::<L, L>(other, apply))?;
            Ok(L::store(dtype, &shape, values))
        })
    }

    pub fn compare(&self, comparison: Comparison, other: &Tensor) -> Result<Tensor> {
        let (shape, holds) = with_lane!(self.dtype(), L => {
            self.zip(other, move |a: L, b: L| u8::from(comparison.holds(a, b)))
        })?;
        Ok(Tensor::from_parts(DType::Bool, &shape, holds.into()))
    }

    /// Takes from `yes` where `self` is true, and from `no` elsewhere.
    pub fn select(&self, yes: &Tensor, no: &Tensor) -> Result<Tensor> {
        ensure!(yes.dtype() == no.dtype(), "cannot select from {} and {}", yes.dtype(), no.dtype());
        let shape = common_shape(&common_shape(self.shape(), yes.shape())?, no.shape())?;
        if let Some(condition) = self.splat_value() {
            return if condition != 0.0 { yes } else { no }.broadcast_to(&shape);
        }
        let spread = |tensor: &Tensor| tensor.broadcast_to(&shape).map(|it| it.expanded());
        let (conditions, yes, no) = (spread(self)?, spread(yes)?, spread(no)?);
        let bytes = match yes.dtype().size() {
            1 => select::<u8>([&conditions, &yes, &no]),
            2 => select::<u16>([&conditions, &yes, &no]),
            4 => select::<u32>([&conditions, &yes, &no]),
            _ => select::<u64>([&conditions, &yes, &no]),
        };
        Tensor::from_bytes(yes.dtype(), &shape, bytes)
    }

    /// The common shape, and the results: one, if both are splats.
    fn zip<L: Lane, R>(&self, other: &Tensor, f: impl Fn(L, L) -> R) -> Result<(Dims, Vec<R>)> {
        ensure!(self.dtype() == other.dtype(), "cannot mix {} and {}", self.dtype(), other.dtype());
        let shape = common_shape(self.shape(), other.shape())?;
        let (a, b) = (L::load(self), L::load(other));
        if self.is_splat() && other.is_splat() {
            return Ok((shape, vec![f(a[0], b[0])]));
        }
        let strides = [self, other].map(|tensor| tensor.broadcast_strides(shape.len()));
        let values = strided::zip(&shape, (&a, &strides[0]), (&b, &strides[1]), f);
        Ok((shape, values))
    }
}

fn select<T: bytemuck::Pod + Send>(operands: [&Tensor; 3]) -> bytes::Bytes {
    let [conditions, yes, no] = operands.map(Tensor::stored_bytes);
    let (yes, no) = (view::<T>(yes), view::<T>(no));
    let triples = conditions.iter().zip(yes.iter().zip(no.iter()));
    into_bytes(
        triples.map(|(&holds, (&yes, &no))| select_unpredictable(holds != 0, yes, no)).collect(),
    )
}

fn common_shape(a: &[usize], b: &[usize]) -> Result<Dims> {
    shape::broadcast(a, b).ok_or_else(|| Error(format!("{a:?} and {b:?} do not broadcast")))
}
