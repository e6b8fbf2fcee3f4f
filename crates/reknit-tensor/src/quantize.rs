//! Affine quantization: `real = scale · (stored − zero_point)`.

use bytemuck::Pod;

use crate::{
    DType, Result, Tensor, ensure,
    lane::{Lane, into_bytes, view},
    shape,
};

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
    /// Rounds halves away from zero, as LiteRT's kernels do.
    pub fn quantize(&self, real: &Tensor) -> Result<Tensor> {
        let (real, (low, high)) = (real.expanded(), self.range);
        let shape = real.shape();
        // An `f32` cannot tell wider integers apart.
        if self.storage.bits() > 16 {
            let stored = self.map(shape, &f64::load(&real), |value, scale, zero_point| {
                ((value / scale).round() + zero_point).max(low as f64).min(high as f64)
            });
            return Ok(Tensor::from_floats(self.storage, shape, stored?));
        }
        let values = f32::load(&real);
        let stored = |value: f32, scale: f64, zero_point: f64| {
            let zero_point = zero_point as f32;
            let steps =
                (value / scale as f32).max(low as f32 - zero_point).min(high as f32 - zero_point);
            rounded(steps).wrapping_add(zero_point as i32)
        };
        let bytes = match self.storage.size() {
            1 => into_bytes(
                self.map(shape, &values, |it, scale, zero| stored(it, scale, zero) as i8)?,
            ),
            _ => into_bytes(
                self.map(shape, &values, |it, scale, zero| stored(it, scale, zero) as i16)?,
            ),
        };
        Ok(Tensor::from_parts(self.storage, shape, bytes))
    }

    pub fn dequantize(&self, stored: &Tensor) -> Result<Tensor> {
        let stored = stored.expanded();
        let (shape, bytes) = (stored.shape(), stored.stored_bytes());
        let real =
            |value: f32, scale: f64, zero_point: f64| (value - zero_point as f32) * scale as f32;
        let values = match stored.dtype() {
            DType::I8 => {
                self.map(shape, &view::<i8>(bytes), |it, scale, zero| real(it.into(), scale, zero))
            }
            DType::I16 => {
                self.map(shape, &view::<i16>(bytes), |it, scale, zero| real(it.into(), scale, zero))
            }
            _ => self.map(shape, &f32::load(&stored), real),
        };
        Ok(f32::store(DType::F32, shape, values?))
    }

    /// Applies `f` to each element, with its scale and its zero point.
    fn map<T: Pod, U>(
        &self,
        shape: &[usize],
        values: &[T],
        f: impl Fn(T, f64, f64) -> U,
    ) -> Result<Vec<U>> {
        let (channels, run) = match self.axis {
            Some(axis) => {
                ensure!(axis < shape.len(), "the quantized dimension {axis} is out of range");
                (shape[axis], shape::count(&shape[axis + 1..]))
            }
            None => (1, values.len()),
        };
        ensure!(
            [&self.scales, &self.zero_points].iter().all(|it| it.count() == channels),
            "{} scales do not fit a quantized dimension of {channels}",
            self.scales.count()
        );
        let (scales, zero_points) = (self.scales.to_floats(), self.zero_points.to_floats());
        let mut mapped = Vec::with_capacity(values.len());
        for (run, (&scale, &zero_point)) in
            values.chunks(run.max(1)).zip(scales.iter().zip(&zero_points).cycle())
        {
            mapped.extend(run.iter().map(|&value| f(value, scale, zero_point)));
        }
        Ok(mapped)
    }
}

/// `round` of a small number, in a form that needs no instruction which some processors lack.
fn rounded(value: f32) -> i32 {
    /// Beside this, a float's last bit is worth one.
    const SHIFT: f32 = 12_582_912.0;
    let to_even = value + SHIFT;
    let is_tie = (value - (to_even - SHIFT)).abs() == 0.5;
    let shifted = if is_tie { value + 0.5f32.copysign(value) + SHIFT } else { to_even };
    shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as i32
}

impl Tensor {
    /// The greatest magnitude at each index along `axis`, in `f32`.
    pub fn peaks(&self, axis: usize) -> Result<Tensor> {
        ensure!(axis < self.rank(), "the axis {axis} is out of range");
        let (channels, run) = (self.shape()[axis], shape::count(&self.shape()[axis + 1..]));
        // Magnitudes are ordered as their bits are, and integers compare faster.
        let (whole, mut peaks) = (self.expanded(), vec![0i32; channels]);
        for (run, channel) in f32::load(&whole).chunks(run.max(1)).zip((0..channels).cycle()) {
            peaks[channel] =
                run.iter().fold(peaks[channel], |peak, it| peak.max(it.abs().to_bits() as i32));
        }
        Ok(Tensor::from_parts(DType::F32, &[channels], into_bytes(peaks)))
    }

    /// A filter `[_, height, width, _]` in steps of `scales`, from −127 to 127.
    ///
    /// Neighbouring pixels are alike, so what counts most is the sum of a window's weights. After
    /// rounding, the weights that were nearest to a tie go the other way until that sum is right.
    pub fn rounded_as_filter(&self, scales: &Tensor, axis: usize) -> Result<Tensor> {
        let (shape, scales) = (self.shape(), scales.expanded());
        ensure!(
            self.rank() == 4 && [0, 3].contains(&axis) && scales.count() == shape[axis],
            "the scales do not fit the filter"
        );
        let (whole, scales, depth) = (self.expanded(), f32::load(&scales), shape[3].max(1));
        let (mut stored, mut errors, mut sums) =
            (Vec::with_capacity(self.count()), Vec::new(), Vec::new());
        for (at, windows) in f32::load(&whole).chunks(shape::count(&shape[1..]).max(1)).enumerate()
        {
            let scales = if axis == 0 { vec![scales[at]; depth] } else { scales.to_vec() };
            let start = stored.len();
            errors.clear();
            for pixel in windows.chunks(depth) {
                errors.extend(
                    pixel
                        .iter()
                        .zip(&scales)
                        .map(|(weight, scale)| (weight / scale).clamp(-127.0, 127.0)),
                );
            }
            stored.extend(errors.iter().map(|&steps| rounded(steps) as i8));
            let stored = &mut stored[start..];
            errors
                .iter_mut()
                .zip(&*stored)
                .for_each(|(steps, &it)| *steps = f32::from(it) - *steps);
            sums.clear();
            sums.resize(depth, 0.0);
            errors
                .chunks(depth)
                .for_each(|pixel| sums.iter_mut().zip(pixel).for_each(|(sum, it)| *sum += it));
            for (channel, &sum) in sums.iter().enumerate().filter(|(_, sum)| f32::abs(**sum) > 0.5)
            {
                let sign = f32::signum(sum);
                for _ in 0..rounded(sum * sign) {
                    let window = (channel..errors.len()).step_by(depth);
                    let worst = window.fold(channel, |worst, at| {
                        if sign * errors[at] > sign * errors[worst] { at } else { worst }
                    });
                    (stored[worst], errors[worst]) =
                        (stored[worst] - sign as i8, errors[worst] - sign);
                }
            }
        }
        Ok(Tensor::from_parts(DType::I8, shape, into_bytes(stored)))
    }

    /// What a hybrid kernel makes of its input: each run of `length` floats is rounded to 8 bits
    /// over its own range.
    pub fn rounded_by_runs(&self, length: usize, is_symmetric: bool) -> Tensor {
        let mut values = f32::load(&self.expanded()).into_owned();
        for run in values.chunks_mut(length.max(1)) {
            let (low, high) =
                run.iter().fold((0f32, 0f32), |(low, high), &it| (low.min(it), high.max(it)));
            let scale = if is_symmetric { high.max(-low) / 127.0 } else { (high - low) / 255.0 };
            if scale.is_normal() {
                let numbers = run.iter_mut().filter(|it| !it.is_nan());
                numbers.for_each(|it| *it = rounded(*it / scale) as f32 * scale);
            }
        }
        f32::store(self.dtype(), self.shape(), values)
    }
}
