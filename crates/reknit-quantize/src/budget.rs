//! The search for the fastest mix of precisions that keeps the error within a budget.
//!
//! Each trial runs the model, so there can be only a few dozen. The search finds the lowest precision that
//! will do for all layers. It then spends the budget on time, by moving as many layers as it can down to the
//! rungs that compute in integers, and what is left of it on size.

use crate::Precision;

/// What a layer gains from a lower precision.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layer {
    pub weight_bytes: u64,
    /// In floats, by the estimate.
    pub nanoseconds: f64,
}

/// Runs the model with a precision for each layer.
pub trait Trials {
    type Stop;

    /// Whether the error of the outputs is within the budget.
    fn passes(&self, mix: &[Precision]) -> Result<bool, Self::Stop>;

    /// The error that each layer adds by itself.
    fn own_errors(&self, mix: &[Precision]) -> Result<Vec<f64>, Self::Stop>;

    /// An estimate of the model's time, which takes no run.
    fn nanoseconds(&self, mix: &[Precision]) -> f64;
}

/// None if not even the last precision of `ladder` will do.
pub fn fastest_mix<T: Trials>(
    layers: &[Layer],
    ladder: &[Precision],
    trials: &T,
) -> Result<Option<Vec<Precision>>, T::Stop> {
    let uniform = |precision| vec![precision; layers.len()];
    let mut top = 0;
    while top < ladder.len() && !trials.passes(&uniform(ladder[top]))? {
        top += 1;
    }
    let Some(mut mix) = ladder.get(top).copied().map(uniform) else { return Ok(None) };
    let (faster, smaller): (Vec<_>, Vec<_>) =
        ladder[..top].iter().rev().partition(|it| it.computes_in_integers());
    for rungs in [faster, smaller] {
        let mut upper = ladder[top];
        for lower in rungs {
            mix = descend(layers, mix, [upper, lower], trials)?;
            upper = lower;
        }
    }
    Ok(Some(mix))
}

/// Moves as many layers from `upper` to `lower` as the budget allows, first those that add the least error
/// for what they gain.
fn descend<T: Trials>(
    layers: &[Layer],
    mix: Vec<Precision>,
    [upper, lower]: [Precision; 2],
    trials: &T,
) -> Result<Vec<Precision>, T::Stop> {
    let mut candidates: Vec<usize> = (0..layers.len()).filter(|&at| mix[at] == upper).collect();
    let lowered = |chosen: &[usize]| {
        let mut mix = mix.clone();
        chosen.iter().for_each(|&at| mix[at] = lower);
        mix
    };
    // Four bits are slower than eight, and are there only if the user asked for their size.
    let is_for_time = lower.computes_in_integers() && lower != Precision::Int4;
    let gains =
        |new: &[Precision]| !is_for_time || trials.nanoseconds(new) <= trials.nanoseconds(&mix);
    if candidates.is_empty() || !gains(&lowered(&candidates)) {
        return Ok(mix);
    }
    let errors = trials.own_errors(&vec![lower; layers.len()])?;
    // Independent errors add up by their squares.
    let price = |&at: &usize| {
        let Layer { weight_bytes, nanoseconds } = layers[at];
        errors[at].powi(2) / (1.0 + if is_for_time { nanoseconds } else { weight_bytes as f64 })
    };
    candidates.sort_by(|a, b| price(a).total_cmp(&price(b)));
    // The last few layers are not worth a trial each.
    let (mut good, mut bad, resolution) = (0, candidates.len() + 1, 1 + candidates.len() / 128);
    while bad - good > resolution {
        let middle = good.midpoint(bad);
        *(if trials.passes(&lowered(&candidates[..middle]))? { &mut good } else { &mut bad }) =
            middle;
    }
    // Integers here and there may cost more in casts than they save.
    Ok(Some(lowered(&candidates[..good])).filter(|new| gains(new)).unwrap_or(mix))
}

#[cfg(test)]
mod tests {
    use super::{Precision::*, *};

    /// Each layer has an error in `int8`, a hundredth of that in `dynamic`, and else none. After those
    /// come the budget, and the time of a layer in `int8`.
    struct Sums([f64; 4], f64, f64);

    impl Trials for Sums {
        type Stop = ();

        fn passes(&self, mix: &[Precision]) -> Result<bool, ()> {
            Ok(self.own_errors(mix)?.iter().sum::<f64>() <= self.1)
        }

        fn own_errors(&self, mix: &[Precision]) -> Result<Vec<f64>, ()> {
            let factor = |it| {
                [(Int8, 1.0), (Dynamic, 0.01)]
                    .iter()
                    .find(|(of, _)| of == it)
                    .map_or(0.0, |it| it.1)
            };
            Ok(mix.iter().zip(self.0).map(|(it, error)| factor(it) * error).collect())
        }

        fn nanoseconds(&self, mix: &[Precision]) -> f64 {
            mix.iter()
                .map(|&it| {
                    if it == Int8 {
                        self.2
                    } else if it == Dynamic {
                        2.0
                    } else {
                        3.0
                    }
                })
                .sum()
        }
    }

    fn mix(ladder: &[Precision], budget: f64, time_in_int8: f64) -> Option<Vec<Precision>> {
        let trials = Sums([1.0, 500.0, 0.1, 20.0], budget, time_in_int8);
        fastest_mix(&[Layer::default(); 4], ladder, &trials).unwrap()
    }

    #[test]
    fn raises_only_the_layers_that_need_it() {
        let ladder = [Int8, Dynamic, Weights, Float];
        assert_eq!(mix(&ladder, 600.0, 1.0), Some(vec![Int8; 4]));
        assert_eq!(mix(&ladder, 1.5, 1.0), Some(vec![Int8, Weights, Int8, Dynamic]));
        assert_eq!(mix(&ladder[..2], 1.5, 1.0), None);
    }

    #[test]
    fn takes_no_step_that_costs_time() {
        assert_eq!(
            mix(&[Int8, Dynamic, Weights], 1.5, 9.0),
            Some(vec![Dynamic, Weights, Dynamic, Dynamic])
        );
    }
}
