//! Rounds weights so that a layer's results change least, which is not to round each to the nearest step.
//!
//! A layer's inputs are correlated. So the error of one weight can be made up for by those that have yet to be
//! rounded, as in GPTQ. Which of them, and by how much, is the *feedback* that [`feedback`] derives from the
//! second moments of the inputs.

use multiversion::multiversion;
use rayon::prelude::*;

use crate::{
    DType, Result, Tensor, ensure,
    lane::{Lane, into_bytes},
    matmul::{Matrices, matmul},
    quantize::rounded,
};

/// So many rows of weights are rounded side by side.
const ROWS: usize = 128;
/// So many columns get the errors of all earlier ones in one product.
const PANEL: usize = 32;
/// The sums of so many lanes are kept apart, which lets the compiler make vectors of them.
const LANES: usize = 16;

/// What the rounding of a matrix goes by, beside its scales.
pub struct Feedback<'a> {
    /// The columns, in blocks that are rounded each by itself, and each from its last column to its first.
    pub order: &'a Tensor,
    /// A square matrix for each block: the share that each place takes of the error at each later one.
    pub shares: &'a Tensor,
    /// A factor for each column, by which the weights are multiplied before they are stored.
    pub stretch: &'a Tensor,
}

/// Turns the symmetric matrix of the second moments of some inputs into their [`Feedback::shares`].
///
/// With `moments = L·Lᵀ`, the squared error of the results is `‖e·L‖²`. Its term `k` is least if the error
/// `e[k]` cancels `Σ e[j]·L[j][k] / L[k][k]` over all `j > k`.
#[multiversion(targets("x86_64+avx2"))]
pub fn feedback(moments: &mut [f32], size: usize) {
    for row in 0..size {
        let (earlier, own) = moments.split_at_mut(row * size);
        for column in 0..row {
            let other = &earlier[column * size..][..=column];
            own[column] = (own[column] - dot(&own[..column], other)) / other[column];
        }
        // Rounding may leave the matrix a little short of positive.
        let least = (own[row] * 1e-5).max(f32::MIN_POSITIVE);
        own[row] = (own[row] - dot(&own[..row], &own[..row])).max(least).sqrt();
    }
    for row in 0..size {
        let pivot = std::mem::take(&mut moments[row * size + row]);
        for later in row + 1..size {
            moments[row * size + later] = std::mem::take(&mut moments[later * size + row]) / pivot;
        }
    }
}

#[inline(always)]
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((chunks, rest), mut sums) = (a.as_chunks::<LANES>(), [0.0; LANES]);
    for (a, b) in chunks.iter().zip(b.as_chunks::<LANES>().0) {
        (0..LANES).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    let tail = rest.iter().zip(&b[a.len() - rest.len()..]).map(|(a, b)| a * b);
    total(sums) + tail.sum::<f32>()
}

#[inline(always)]
fn total(mut sums: [f32; LANES]) -> f32 {
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|lane| sums[lane] += sums[lane + half]);
    }
    sums[0]
}

impl Tensor {
    /// The stored values of a matrix, within `range`. `scales` has a row for each of its rows, with one
    /// scale for each of some equal parts of that.
    pub fn rounded_with_feedback(
        &self,
        scales: &Tensor,
        feedback: &Feedback<'_>,
        storage: DType,
        range: (i64, i64),
    ) -> Result<Tensor> {
        let (&[rows, depth], &[_, parts], &[blocks, block, width]) =
            (self.shape(), scales.shape(), feedback.shares.shape())
        else {
            return Err(crate::Error("the weights, scales or shares have a wrong rank".to_owned()));
        };
        let order: Vec<usize> =
            feedback.order.to_ints().into_iter().map(|it| it as usize).collect();
        ensure!(
            self.count() > 0
                && block > 0
                && scales.shape()[0] == rows
                && depth.is_multiple_of(parts)
                && [blocks, width] == [depth.div_ceil(block), block]
                && [order.len(), feedback.stretch.count()] == [depth; 2]
                && order.iter().all(|&column| column < depth),
            "the scales or the feedback do not fit the weights"
        );
        let tensors = [self, scales, feedback.shares, feedback.stretch].map(Tensor::expanded);
        let [weights, scales, shares, stretch] = [0, 1, 2, 3].map(|at| f32::load(&tensors[at]));
        let range = (range.0 as f32, range.1 as f32);
        let rounder = Rounder { depth, parts, range, stretch: &stretch };
        let mut stored = vec![0; self.count()];
        stored.par_chunks_mut(ROWS * depth).enumerate().for_each(|(at, stored)| {
            let (weights, scales) = (&weights[at * ROWS * depth..], &scales[at * ROWS * parts..]);
            for (columns, shares) in order.chunks(block).zip(shares.chunks(block * block)) {
                let shares = Matrices { data: shares, steps: [block, 1] };
                round_block(&rounder, (weights, scales), (columns, shares), stored);
            }
        });
        Ok(Tensor::from_parts(storage, self.shape(), into_bytes(stored)))
    }

    /// The same as [`Tensor::rounded_with_feedback`], but with each weight rounded to its nearest step.
    pub fn rounded_by_parts(
        &self,
        scales: &Tensor,
        storage: DType,
        (low, high): (i64, i64),
    ) -> Result<Tensor> {
        ensure!(
            matches!((self.shape(), scales.shape()), (&[rows, depth], &[same, parts])
                if rows == same && depth > 0 && depth.is_multiple_of(parts)),
            "the scales do not fit the weights"
        );
        let (length, [weights, scales]) =
            (self.shape()[1] / scales.shape()[1], [self, scales].map(Tensor::expanded));
        let mut stored = vec![0; self.count()];
        round_parts(
            &f32::load(&weights),
            &f32::load(&scales),
            length,
            (low as f32, high as f32),
            &mut stored,
        );
        Ok(Tensor::from_parts(storage, self.shape(), into_bytes(stored)))
    }

    /// For each 32 weights of a matrix, the scale at which 4 bits hold them best. Each column's errors count
    /// by its `importance`.
    pub fn fitted_scales(&self, importance: &Tensor) -> Result<Tensor> {
        let depth = importance.count();
        ensure!(
            self.rank() == 2 && self.shape()[1] == depth && depth.is_multiple_of(2 * LANES),
            "the weights do not fall into blocks"
        );
        let [weights, importance] = [self, importance].map(Tensor::expanded);
        let (weights, importance) = (f32::load(&weights), f32::load(&importance));
        let (parts, mut scales) = (depth / (2 * LANES), vec![0.0; self.count() / (2 * LANES)]);
        let rows = scales.par_chunks_mut(parts.max(1)).zip(weights.par_chunks(depth.max(1)));
        rows.with_min_len(ROWS).for_each(|(scales, row)| fit_row(row, &importance, scales));
        Ok(f32::store(DType::F32, &[self.shape()[0], parts], scales))
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round_parts(
    weights: &[f32],
    scales: &[f32],
    length: usize,
    (low, high): (f32, f32),
    stored: &mut [i8],
) {
    for ((stored, weights), scale) in
        stored.chunks_mut(length).zip(weights.chunks(length)).zip(scales)
    {
        for (stored, weight) in stored.iter_mut().zip(weights) {
            *stored = rounded((weight / scale).max(low).min(high)) as i8;
        }
    }
}

struct Rounder<'a> {
    depth: usize,
    parts: usize,
    range: (f32, f32),
    stretch: &'a [f32],
}

/// Rounds some `columns` of as many rows as `stored` has.
#[multiversion(targets("x86_64+avx2"))]
fn round_block(
    rounder: &Rounder<'_>,
    (weights, scales): (&[f32], &[f32]),
    (columns, shares): (&[usize], Matrices<'_, f32>),
    stored: &mut [i8],
) {
    let &Rounder { depth, parts, range: (low, high), stretch } = rounder;
    let (rows, size) = (stored.len() / depth, columns.len());
    // Column by column: the weights at first, and their errors once they are rounded.
    let (mut errors, mut results) = (vec![0.0; size * rows], vec![0i8; size * rows]);
    for (row, weights) in weights.chunks(depth).take(rows).enumerate() {
        columns
            .iter()
            .enumerate()
            .for_each(|(at, &column)| errors[at * rows + row] = weights[column]);
    }
    let by_part: Vec<f32> =
        (0..parts * rows).map(|at| scales[at % rows * parts + at / rows]).collect();
    for start in (0..size).step_by(PANEL).rev() {
        let end = size.min(start + PANEL);
        let later = Matrices { data: &errors[end * rows..], steps: [rows, 1] };
        let own = shares.from(start * shares.steps[0] + end);
        let mut shifts = matmul([own, later], 1, [end - start, size - end, rows]);
        for at in (start..end).rev() {
            let (pending, shift) = shifts.split_at_mut((at - start) * rows);
            let (errors, results) =
                (&mut errors[at * rows..][..rows], &mut results[at * rows..][..rows]);
            let scales = &by_part[columns[at] * parts / depth * rows..][..rows];
            let (shift, shrink) = (&shift[..rows], 1.0 / stretch[columns[at]]);
            for row in 0..rows {
                let step = scales[row] * shrink;
                let steps = rounded(((errors[row] + shift[row]) / step).max(low).min(high));
                (results[row], errors[row]) = (steps as i8, errors[row] - steps as f32 * step);
            }
            for (shifts, earlier) in pending.chunks_exact_mut(rows).zip(start..) {
                let share = shares.data[earlier * shares.steps[0] + at];
                shifts.iter_mut().zip(&*errors).for_each(|(shift, error)| *shift += share * error);
            }
        }
    }
    for (row, stored) in stored.chunks_mut(depth).enumerate() {
        columns
            .iter()
            .enumerate()
            .for_each(|(at, &column)| stored[column] = results[at * rows + row]);
    }
}

/// Tries some grids around the one that just holds each block, and fits a scale to each by least squares.
#[multiversion(targets("x86_64+avx2"))]
fn fit_row(row: &[f32], importance: &[f32], scales: &mut [f32]) {
    /// Beside this, a float's last bit is worth one.
    const SHIFT: f32 = 12_582_912.0;
    const FINENESS: [f32; 9] = [1.0, 0.88, 0.92, 0.96, 1.04, 1.08, 1.12, 1.17, 1.24];
    let blocks =
        row.as_chunks::<{ 2 * LANES }>().0.iter().zip(importance.as_chunks::<{ 2 * LANES }>().0);
    for ((block, importance), scale) in blocks.zip(scales) {
        // Magnitudes are ordered as their bits are, and a NaN comes out as the greatest.
        let least = |it: &f32| (it.abs() * if *it > 0.0 { 1.0 / 7.0 } else { 1.0 / 8.0 }).to_bits();
        let whole = f32::from_bits(block.iter().map(least).fold(0, u32::max));
        *scale = whole;
        if !whole.is_normal() {
            continue;
        }
        let (units, mut best) = (block.map(|it| it / whole), 0.0);
        for fineness in FINENESS {
            let (mut products, mut squares) = ([0.0; LANES], [0.0; LANES]);
            for half in [0, LANES] {
                for lane in 0..LANES {
                    let (unit, importance) = (units[half + lane], importance[half + lane]);
                    let steps = (unit * fineness).clamp(-8.0, 7.0) + SHIFT - SHIFT;
                    products[lane] += importance * steps * unit;
                    squares[lane] += importance * steps * steps;
                }
            }
            let (product, square) = (total(products), total(squares));
            if product * product / square > best {
                (best, *scale) = (product * product / square, whole * product / square);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Digest, DotDims};

    fn random(seed: u8, shape: &[usize]) -> Tensor {
        let count = crate::shape::count(shape);
        let values = (0..count).map(|at| Digest::of(&(seed, at)).fraction() - 0.5);
        Tensor::from_floats(DType::F32, shape, values.collect())
    }

    fn product(a: &Tensor, b: &Tensor, axes: [usize; 2]) -> Tensor {
        let [lhs_contracting, rhs_contracting] = axes.map(|axis| crate::dims![axis]);
        a.dot(b, &DotDims { lhs_contracting, rhs_contracting, ..DotDims::default() }).unwrap()
    }

    fn squares(tensor: &Tensor) -> f64 {
        tensor.to_floats().iter().map(|it| it * it).sum()
    }

    #[test]
    fn feedback_cancels_the_errors_of_correlated_inputs() {
        let (weights, scales) = (random(0, &[150, 70]), Tensor::splat(DType::F32, &[150, 1], 0.1));
        let inputs = product(&random(1, &[200, 8]), &random(2, &[8, 70]), [1, 0]);
        let mut shares = product(&inputs, &inputs, [0, 0]).stored_f32s().into_owned();
        shares.iter_mut().step_by(71).for_each(|it| *it *= 1.01);
        feedback(&mut shares, 70);
        let noise = |shares: Tensor| {
            let order = &Tensor::iota(DType::I32, &[70], 0).unwrap();
            let feedback = Feedback {
                order,
                shares: &shares,
                stretch: &Tensor::splat(DType::F32, &[70], 1.0),
            };
            let stored =
                weights.rounded_with_feedback(&scales, &feedback, DType::I4, (-8, 7)).unwrap();
            let errors =
                stored.to_floats().into_iter().zip(weights.to_floats()).map(|(q, w)| 0.1 * q - w);
            squares(&product(
                &inputs,
                &Tensor::from_floats(DType::F32, &[150, 70], errors.collect()),
                [1, 1],
            ))
        };
        let nearest = noise(Tensor::splat(DType::F32, &[1, 70, 70], 0.0));
        assert!(5.0 * noise(f32::store(DType::F32, &[1, 70, 70], shares)) < nearest);
    }

    #[test]
    fn a_fitted_scale_finds_the_grid_that_weights_lie_on() {
        let weights = Tensor::from_floats(
            DType::F32,
            &[1, 32],
            (0..32).map(|at| f64::from(at % 14 - 7) / 4.0).collect(),
        );
        let scales = weights.fitted_scales(&Tensor::splat(DType::F32, &[32], 1.0)).unwrap();
        assert!((scales.to_floats()[0] - 0.25).abs() < 1e-6);
    }
}
