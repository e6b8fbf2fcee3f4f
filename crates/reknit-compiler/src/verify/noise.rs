//! How far rounding alone moves each output. Where terms cancel, that is much of its range.

use std::cell::Cell;

use reknit_tensor::{DType, Digest, Result, Tensor};

/// The share by which another order of the same arithmetic may move a value.
const LAST_BITS: f64 = 2.0 * f32::EPSILON as f64;
/// How much harder the model is shaken, to tell noise from a jump.
const HARDER: f64 = 256.0;
/// A few trials see less than the worst case.
const MARGIN: f64 = 2.0;
const TRIALS: u64 = 3;

/// Changes each `f32` that it is handed by a seeded share, up to `amplitude`.
pub(crate) struct Jitter {
    amplitude: f64,
    seed: u64,
    drawn: Cell<u64>,
}

impl Jitter {
    pub(crate) fn new(amplitude: f64, seed: u64) -> Jitter {
        Jitter { amplitude, seed, drawn: Cell::new(0) }
    }

    pub(crate) fn apply(&self, tensor: Tensor) -> Tensor {
        if tensor.dtype() != DType::F32 {
            return tensor;
        }
        let shake = |value: f64| {
            let at = self.drawn.replace(self.drawn.get() + 1);
            let key = u128::from(at) | u128::from(self.seed) << 64;
            let share = 2.0 * Digest::of_bytes(&key.to_le_bytes()).fraction() - 1.0;
            // An integer is most likely exact: a count, an index or a mask.
            if value.fract() == 0.0 { value } else { value * (1.0 + share * self.amplitude) }
        };
        let values = tensor.splat_value().map_or_else(|| tensor.to_floats(), |it| vec![it]);
        Tensor::from_floats(DType::F32, tensor.shape(), values.into_iter().map(shake).collect())
    }
}

/// For each of the `outputs` that `run` gives without jitter, its noise as a share of its range.
///
/// Noise grows with the jitter. A change that does not is a jump, as of a `sign` or an `arg_max`,
/// behind which any fault could hide, so it counts for nothing.
pub(super) fn of_outputs(
    outputs: &[Tensor],
    run: impl Fn(Jitter) -> Result<Vec<Tensor>>,
) -> Vec<f64> {
    let [gentle, hard] = [LAST_BITS, HARDER * LAST_BITS].map(|amplitude| {
        let mut changes = vec![0.0; outputs.len()];
        for seed in 0..TRIALS {
            let shaken = run(Jitter::new(amplitude, seed)).unwrap_or_default();
            for (change, (shaken, output)) in changes.iter_mut().zip(shaken.iter().zip(outputs)) {
                *change = shaken.error_from(output).max(*change);
            }
        }
        changes
    });
    let noise = |(gentle, hard): (f64, f64)| {
        if hard.is_finite() && hard >= HARDER.sqrt() * gentle { MARGIN * gentle } else { 0.0 }
    };
    gentle.into_iter().zip(hard).map(noise).collect()
}
