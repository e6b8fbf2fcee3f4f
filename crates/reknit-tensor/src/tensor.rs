use bytes::Bytes;

use crate::{DType, Dims, Result, ensure, lane::Lane, shape};

/// An immutable row-major array, cheap to clone. Equality is by bits.
///
/// A *splat* stores one element whatever its shape.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    dtype: DType,
    shape: Dims,
    bytes: Bytes,
}

impl Tensor {
    /// Takes little-endian bytes: of every element, or of one for a splat. Booleans may also be
    /// packed eight to a byte.
    pub fn from_bytes(dtype: DType, shape: &[usize], mut bytes: Bytes) -> Result<Tensor> {
        Tensor::check_size(dtype, shape, bytes.len())?;
        let count = shape::count(shape);
        if dtype == DType::Bool && bytes.len() > 1 && bytes.len() < count {
            bytes = (0..count).map(|at| bytes[at / 8] >> (at % 8) & 1).collect();
        }
        Ok(Tensor::from_parts(dtype, shape, bytes))
    }

    /// Checks that [`Tensor::from_bytes`] takes so many bytes.
    pub fn check_size(dtype: DType, shape: &[usize], bytes: usize) -> Result<()> {
        let needed = shape::count(shape).saturating_mul(dtype.size());
        let is_packed = dtype == DType::Bool && bytes == needed.div_ceil(8);
        ensure!(
            bytes == needed || bytes == dtype.size() || is_packed,
            "the data has {bytes} bytes, but its type needs {needed}"
        );
        Ok(())
    }

    pub(crate) fn from_parts(dtype: DType, shape: &[usize], mut bytes: Bytes) -> Tensor {
        if shape::count(shape) == 0 {
            bytes.clear();
        }
        Tensor { dtype, shape: shape.into(), bytes }
    }

    /// Rounds each value to `dtype`. One value makes a splat.
    pub fn from_floats(dtype: DType, shape: &[usize], values: Vec<f64>) -> Tensor {
        Lane::store(dtype, shape, values)
    }

    /// Wraps each value to `dtype`. One value makes a splat.
    pub fn from_ints(dtype: DType, shape: &[usize], values: Vec<i128>) -> Tensor {
        Lane::store(dtype, shape, values)
    }

    pub fn splat(dtype: DType, shape: &[usize], value: f64) -> Tensor {
        Tensor::from_floats(dtype, shape, vec![value])
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> usize {
        shape::count(&self.shape)
    }

    pub fn is_splat(&self) -> bool {
        self.bytes.len() == self.dtype.size()
    }

    /// The bytes as stored: of one element for a splat.
    pub fn stored_bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The one value of a splat.
    pub fn splat_value(&self) -> Option<f64> {
        self.is_splat().then(|| f64::load(self)[0])
    }

    /// The same values with every element stored.
    pub fn expanded(&self) -> Tensor {
        if !self.is_splat() || self.count() == 1 {
            return self.clone();
        }
        Tensor::from_parts(self.dtype, &self.shape, self.bytes.repeat(self.count()).into())
    }

    /// The same values, as a splat if they are all equal.
    pub fn compacted(&self) -> Tensor {
        let size = self.dtype.size();
        let is_uniform =
            self.bytes.len() > size && self.bytes[size..] == self.bytes[..self.bytes.len() - size];
        if !is_uniform {
            return self.clone();
        }
        Tensor::from_parts(self.dtype, &self.shape, Bytes::copy_from_slice(&self.bytes[..size]))
    }

    pub fn to_floats(&self) -> Vec<f64> {
        f64::load(&self.expanded()).into_owned()
    }

    /// The stored elements, of which a splat has one. Those of an `f32` tensor are not copied.
    pub fn stored_f32s(&self) -> std::borrow::Cow<'_, [f32]> {
        f32::load(self)
    }

    pub fn to_ints(&self) -> Vec<i128> {
        i128::load(&self.expanded()).into_owned()
    }

    /// Whether every element satisfies `predicate`.
    pub fn all(&self, predicate: impl Fn(f64) -> bool) -> bool {
        match self.dtype {
            // Without an exit at each element, a run is checked in vectors.
            DType::F32 => f32::load(self)
                .chunks(1024)
                .all(|run| run.iter().fold(true, |all, &value| all & predicate(value.into()))),
            _ => f64::load(self).iter().all(|&value| predicate(value)),
        }
    }

    /// The largest difference from `expected`, as a share of that tensor's range, or of its size
    /// if it is all one value. Infinity counts as the largest `f32`; a NaN must meet a NaN; and
    /// a float's last two bits do not count, which matters where the range is narrow.
    pub fn error_from(&self, expected: &Tensor) -> f64 {
        if self.shape != expected.shape {
            return f64::INFINITY;
        }
        let limit = f64::from(f32::MAX);
        let last_bits = 4.0
            * match self.dtype {
                DType::BF16 => half::bf16::EPSILON.to_f64(),
                DType::F16 => half::f16::EPSILON.to_f64(),
                DType::F32 => f32::EPSILON.into(),
                _ => 0.0,
            };
        let [actual, expected] = [self, expected].map(|it| it.to_floats());
        let ordinary = || expected.iter().copied().filter(|it| it.abs() < limit);
        let (low, high) = (ordinary().fold(limit, f64::min), ordinary().fold(-limit, f64::max));
        let scale = if high > low {
            high - low
        } else if high == low && high != 0.0 {
            high.abs()
        } else {
            1.0
        };
        let distance = |(a, b): (&f64, &f64)| match (a.is_nan(), b.is_nan()) {
            (false, false) => {
                let (a, b) = (a.clamp(-limit, limit), b.clamp(-limit, limit));
                ((a - b).abs() - last_bits * b.abs()).max(0.0)
            }
            (true, true) => 0.0,
            _ => f64::INFINITY,
        };
        actual.iter().zip(&expected).map(distance).fold(0.0, f64::max) / scale
    }

    /// Strides into the stored elements, which are zero for a splat.
    pub(crate) fn stored_strides(&self) -> Dims {
        if self.is_splat() { Dims::from_elem(0, self.rank()) } else { shape::strides(&self.shape) }
    }

    /// Strides that read this tensor as if it were broadcast to `rank` dimensions.
    pub(crate) fn broadcast_strides(&self, rank: usize) -> Dims {
        let own = self.stored_strides().into_iter().zip(&self.shape);
        let own = own.map(|(stride, &size)| if size == 1 { 0 } else { stride });
        std::iter::repeat_n(0, rank - self.rank()).chain(own).collect()
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let values = f64::load(self);
        write!(f, "{}{:?} {:?}", self.dtype, self.shape(), &values[..values.len().min(16)])
    }
}
