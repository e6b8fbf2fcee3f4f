//! Affine quantization: `real = scale · (stored − zero_point)`.

use crate::{BinaryFn, DType, Dims, Result, Tensor, ensure, lane::Lane, strided};

/// The parameters of a quantized tensor: one pair, or one for each index along `axis`.
#[derive(Debug, Clone)]
pub struct Affine {
    pub storage: DType,
    /// The least and the greatest stored value.
    pub range: (i64, i64),
    pub axis: Option<usize>,
    pub scales: Tensor,
    pub zero_points: Tensor,
}

impl Affine {
    /// `parameters` in a shape that broadcasts along the quantized axis of `tensor`.
    fn aligned(&self, parameters: &Tensor, tensor: &Tensor) -> Result<Tensor> {
        let mut shape = Dims::from_elem(1, tensor.rank());
        if let Some(axis) = self.axis {
            ensure!(axis < tensor.rank(), "the quantized dimension {axis} is out of range");
            shape[axis] = tensor.shape()[axis];
        }
        parameters.reshape(&shape)
    }

    /// Rounds halves away from zero, as LiteRT's kernels do.
    pub fn quantize(&self, real: &Tensor) -> Result<Tensor> {
        // An `f32` cannot tell 32-bit integers apart.
        let wide = if self.storage.bits() > 16 { DType::F64 } else { DType::F32 };
        let scales = self.aligned(&self.scales, real)?.cast(wide);
        let steps = real.cast(wide).binary(BinaryFn::Div, &scales)?;
        let zero_points = self.aligned(&self.zero_points, real)?;
        let (low, high) = (self.range.0 as f64, self.range.1 as f64);
        let stored = strided::zip(
            real.shape(),
            (&f64::load(&steps), &steps.broadcast_strides(real.rank())),
            (&f64::load(&zero_points), &zero_points.broadcast_strides(real.rank())),
            |steps, zero_point| (steps.round() + zero_point).max(low).min(high),
        );
        Ok(Tensor::from_floats(self.storage, real.shape(), stored))
    }

    pub fn dequantize(&self, stored: &Tensor) -> Result<Tensor> {
        let zero_points = self.aligned(&self.zero_points, stored)?.cast(DType::F32);
        let scales = self.aligned(&self.scales, stored)?.cast(DType::F32);
        stored.cast(DType::F32).binary(BinaryFn::Sub, &zero_points)?.binary(BinaryFn::Mul, &scales)
    }
}
