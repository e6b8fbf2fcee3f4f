//! Chooses the [`Balance`] of dense layers that round their input as they run, as SmoothQuant does.
//!
//! Each row of the input gets one scale, so a column that is always great coarsens all the others. Its mean
//! can go into the bias, and its spread into the weights, which then are coarser in turn. A model of the two
//! noises tells how far to go.

use reknit_rewrite::Balance;
use reknit_tensor::{Result, Tensor};

use crate::moments::median;

/// A shift and a stretch take an op each, which must cut the square of the noise by this factor.
const PRICE_OF_OP: f32 = 1.5;
/// Before fewer units, those ops would take a good part of the layers' time.
const MIN_UNITS: usize = 64;
/// So many rows of each filter stand for all.
const MAX_SAMPLED: usize = 64;
/// The share of the weights' noise that is left once their errors make up for each other.
const UNCANCELLED: f32 = 0.5;

/// Some rows of the filters of the dense layers that take one input.
#[derive(Default)]
pub struct FilterRows {
    /// The number of all their rows.
    units: usize,
    /// One row after the other.
    weights: Vec<f32>,
}

impl FilterRows {
    /// Adds a filter with so many `units`, of which `read` gives the rows that it is asked for.
    pub fn add(&mut self, units: usize, read: impl Fn(&[usize]) -> Result<Tensor>) -> Result<()> {
        let rows = read(&Vec::from_iter((0..units).step_by(units.div_ceil(MAX_SAMPLED))))?;
        self.weights.extend_from_slice(&rows.expanded().stored_f32s());
        self.units += units;
        Ok(())
    }
}

/// The inputs of some dense layers.
pub(crate) struct Inputs<'a> {
    /// A few of them, one after the other.
    pub(crate) rows: &'a [f32],
    pub(crate) means: &'a [f32],
    pub(crate) variances: &'a [f32],
}

impl Inputs<'_> {
    /// The best balance for `filters` in 8 bits, and that for them in blocks of 4.
    pub(crate) fn balances(&self, filters: &FilterRows) -> [Balance; 2] {
        let depth = self.means.len();
        let mut best = [(); 2].map(|()| (f32::INFINITY, Balance::default()));
        if filters.units < MIN_UNITS {
            return best.map(|(_, balance)| balance);
        }
        let weights = &filters.weights;
        let (zeros, constant) =
            (vec![0.0; depth], |it: &[f32]| Tensor::from_f32s(&[depth], it.to_vec()).into());
        for shifts in [false, true] {
            let shift = if shifts { self.means } else { &zeros };
            for strength in [0.0, 0.25, 0.5, 0.75] {
                let stretch = self.stretch(weights, shift, strength);
                let ops = i32::from(shifts) + i32::from(strength > 0.0);
                for (noise, best) in
                    self.noises(weights, shift, &stretch).into_iter().zip(&mut best)
                {
                    let score = noise * PRICE_OF_OP.powi(ops);
                    if score < best.0 {
                        let stretch = (strength > 0.0).then(|| constant(&stretch));
                        *best =
                            (score, Balance { shift: shifts.then(|| constant(shift)), stretch });
                    }
                }
            }
        }
        best.map(|(_, balance)| balance)
    }

    /// The balance for inputs that only stand in for real ones. Their means tell nothing of those. Its ops
    /// are the same for any weights, so that a new checkpoint runs no pass.
    pub(crate) fn even_balance(&self, filters: &FilterRows) -> Balance {
        if filters.units < MIN_UNITS {
            return Balance::default();
        }
        let depth = self.means.len();
        let stretch = self.stretch(&filters.weights, &vec![0.0; depth], 0.5);
        Balance { shift: None, stretch: Some(Tensor::from_f32s(&[depth], stretch).into()) }
    }

    /// At a `strength` of a half, each column is as great in the inputs as in the weights.
    fn stretch(&self, weights: &[f32], shift: &[f32], strength: f32) -> Vec<f32> {
        let mut squares = vec![0.0; shift.len()];
        for row in weights.chunks(shift.len()) {
            squares.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
        }
        let floor = 0.01 * median(squares.iter().copied()).unwrap_or(1.0);
        let ratio = |at: usize| {
            (self.variances[at] + (self.means[at] - shift[at]).powi(2)) / (squares[at] + floor)
        };
        let usual = median((0..shift.len()).map(ratio)).unwrap_or(1.0);
        (0..shift.len())
            .map(|at| (ratio(at) / usual).powf(strength / 2.0).clamp(1.0 / 16.0, 256.0))
            .collect()
    }

    /// Twelve times the mean squared error of the results, for weights of 8 bits and of 4.
    fn noises(&self, weights: &[f32], shift: &[f32], stretch: &[f32]) -> [f32; 2] {
        let depth = shift.len();
        let squared_step = |row: &[f32]| {
            let balanced = row
                .iter()
                .zip(shift)
                .zip(stretch)
                .map(|((it, shift), stretch)| (it - shift) / stretch);
            let (low, high) =
                balanced.fold((0f32, 0f32), |(low, high), it| (low.min(it), high.max(it)));
            ((high - low) / 255.0).powi(2)
        };
        let input_steps = self.rows.chunks(depth).map(squared_step).sum::<f32>()
            / (self.rows.len() / depth) as f32;
        let energies: Vec<f32> =
            self.variances.iter().zip(stretch).map(|(it, stretch)| it / stretch.powi(2)).collect();
        let mut noises = [0.0; 2];
        for row in weights.chunks(depth) {
            let row: Vec<f32> =
                row.iter().zip(stretch).map(|(weight, stretch)| weight * stretch).collect();
            let of_inputs = input_steps * row.iter().map(|it| it * it).sum::<f32>();
            for (noise, (block, steps)) in noises.iter_mut().zip([(depth, 127.0), (32, 7.5)]) {
                let of_block = |(weights, energies): (&[f32], &[f32])| {
                    let step = weights.iter().fold(0f32, |peak, it| peak.max(it.abs())) / steps;
                    step * step * energies.iter().sum::<f32>()
                };
                let of_weights: f32 =
                    row.chunks(block).zip(energies.chunks(block)).map(of_block).sum();
                *noise += of_inputs + UNCANCELLED * of_weights;
            }
        }
        noises
    }
}
