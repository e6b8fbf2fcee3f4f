//! Affine quantization: `real = scale · (stored − zero_point)`.

use bytemuck::Pod;
use multiversion::multiversion;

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

    /// Rounds halves to the even stored value, as StableHLO's `uniform_quantize` does.
    pub fn quantize_to_even(&self, real: &Tensor) -> Result<Tensor> {
        let (real, (low, high)) = (real.expanded(), self.range);
        let is_wide = self.storage.bits() > 16;
        let stored = self.map(real.shape(), &f32::load(&real), |value, scale, zero_point| {
            let steps = if is_wide {
                f64::from(value) / scale + zero_point
            } else {
                f64::from(value / scale as f32 + zero_point as f32)
            };
            steps.max(low as f64).min(high as f64).round_ties_even()
        });
        Ok(Tensor::from_floats(self.storage, real.shape(), stored?))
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
    fn map<T: Pod, U: Pod>(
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
            map_into(&mut mapped, run, |value| f(value, scale, zero_point));
        }
        Ok(mapped)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn map_into<T: Pod, U: Pod>(mapped: &mut Vec<U>, run: &[T], f: impl Fn(T) -> U) {
    let start = mapped.len();
    mapped.resize(start + run.len(), U::zeroed());
    for (slot, &value) in mapped[start..].iter_mut().zip(run) {
        *slot = f(value);
    }
}

/// Magnitudes are ordered as their bits are, and integers compare faster.
#[multiversion(targets("x86_64+avx2"))]
fn peak_bits(run: &[f32]) -> i32 {
    let mut peak = 0;
    for value in run {
        peak = peak.max(value.abs().to_bits() as i32);
    }
    peak
}

/// Rounds the weights of one output channel or pixel, which have a scale for each of their last
/// indices, and evens out the errors of each such index.
#[multiversion(targets("x86_64+avx2"))]
fn round_evenly(weights: &[f32], scales: &[f32], stored: &mut [i8], scratch: &mut [f32]) {
    let depth = scales.len();
    let (errors, sums) = scratch.split_at_mut(weights.len());
    sums.fill(0.0);
    for start in (0..weights.len()).step_by(depth) {
        let (weights, sums) = (&weights[start..][..depth], &mut sums[..depth]);
        let (stored, errors) = (&mut stored[start..][..depth], &mut errors[start..][..depth]);
        for at in 0..depth {
            let steps = (weights[at] / scales[at]).clamp(-127.0, 127.0);
            let nearest = rounded(steps);
            (stored[at], errors[at]) = (nearest as i8, nearest as f32 - steps);
            sums[at] += errors[at];
        }
    }
    // Each round mends one step in every window that is still off, with no branch between windows.
    let (sums, rest) = sums.split_at_mut(depth);
    let (worst, places) = rest.split_at_mut(depth);
    let (worst, places) = (&mut worst[..depth], &mut places[..depth]);
    let is_off = |sum: f32| sum.abs() > 0.5;
    while sums.iter().fold(false, |any, &sum| any | is_off(sum)) {
        worst.fill(f32::NEG_INFINITY);
        places.fill(0.0);
        for (pixel, errors) in errors.chunks_exact(depth).enumerate() {
            // Maxima, since the compiler makes no vectors of stores that may be left out.
            for at in 0..depth {
                let error = errors[at] * 1f32.copysign(sums[at]);
                places[at] = places[at].max(if error > worst[at] { pixel as f32 } else { 0.0 });
                worst[at] = worst[at].max(error);
            }
        }
        for at in 0..depth {
            let step = if is_off(sums[at]) { 1f32.copysign(sums[at]) } else { 0.0 };
            let place = places[at] as usize * depth + at;
            stored[place] -= step as i8;
            errors[place] -= step;
            sums[at] -= step;
        }
    }
}

/// `round` of a small number, in a form that needs no instruction which some processors lack.
#[inline]
pub(crate) fn rounded(value: f32) -> i32 {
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
        let (whole, mut peaks) = (self.expanded(), vec![0i32; channels]);
        for (run, channel) in f32::load(&whole).chunks(run.max(1)).zip((0..channels).cycle()) {
            peaks[channel] = peaks[channel].max(peak_bits(run));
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
        let (weights, size) = (f32::load(&whole), shape::count(&shape[1..]).max(1));
        let (mut stored, mut scratch) = (vec![0; self.count()], vec![0.0; size + 3 * depth]);
        for (at, (weights, stored)) in weights.chunks(size).zip(stored.chunks_mut(size)).enumerate()
        {
            let scales = if axis == 0 { vec![scales[at]; depth] } else { scales.to_vec() };
            round_evenly(weights, &scales, stored, &mut scratch);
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
