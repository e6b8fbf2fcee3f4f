//! Seeded tensors, and how close two results must be.

use reknit_ir::{DYNAMIC, Type};
use reknit_tensor::Tensor;

use crate::Result;

pub(crate) struct Random(u64);

impl Random {
    pub(crate) fn new(seed: u64) -> Random {
        Random(seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    /// For many seeds in a row. With `new`, their draws at each position would rise in even steps.
    pub(crate) fn scrambled(seed: u64) -> Random {
        Random::new(Random::new(seed).next().to_bits())
    }

    /// In `[0, 1)`, from Knuth's linear congruential generator.
    fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (self.next() * bound as f64) as usize
    }

    pub(crate) fn choose<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.below(items.len()))
    }

    /// Values from `low` to `high`, or any stored values of a quantized type. Dynamic sizes are 3.
    pub(crate) fn tensor(&mut self, ty: &Type, (low, high): (f64, f64)) -> Tensor {
        let sizes = ty.shape().unwrap_or(&[DYNAMIC; 2]).iter();
        let shape: Vec<_> = sizes.map(|&size| if size == DYNAMIC { 3 } else { size }).collect();
        let dtype = ty.storage().unwrap();
        let (low, high) = match ty.quantization() {
            Some(quantization) => (quantization.range.0 as f64, quantization.range.1 as f64),
            None => (low.max(dtype.range().0), high.min(dtype.range().1)),
        };
        let value = |_| match dtype.is_float() {
            true => low + (high - low) * self.next(),
            false => (low + (high - low + 1.0) * self.next()).floor(),
        };
        Tensor::from_floats(dtype, &shape, (0..shape.iter().product()).map(value).collect())
    }
}

pub(crate) fn to_hex(tensor: &Tensor) -> String {
    const_hex::encode(tensor.expanded().stored_bytes())
}

/// The distance from the least finite value to the greatest, both counted from zero.
pub(crate) fn range(tensor: &Tensor) -> f64 {
    let finite = || tensor.to_floats().into_iter().filter(|it| it.is_finite());
    finite().fold(0.0, f64::max) - finite().fold(0.0, f64::min)
}

pub(crate) fn compare(actual: &Tensor, expected: &Tensor, tolerance: f64) -> Result<()> {
    let ty = |tensor: &Tensor| Type::tensor(tensor.shape(), tensor.dtype());
    if ty(actual) != ty(expected) {
        return Err(format!("is a `{}`, not a `{}`", ty(actual), ty(expected)));
    }
    let mut pairs = actual.to_floats().into_iter().zip(expected.to_floats()).enumerate();
    match pairs
        .find(|&(_, (a, b))| !(a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= tolerance))
    {
        Some((at, (a, b))) => Err(format!("has {a} at {at}, not {b} ± {tolerance:.1e}")),
        None => Ok(()),
    }
}
