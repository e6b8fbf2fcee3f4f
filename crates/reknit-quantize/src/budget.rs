//! The search for the cheapest mix of precisions that keeps the error within a budget.
//!
//! Each trial runs the model, so there can be only a few dozen. The search finds the cheapest
//! precision that will do for all layers, and then moves as many as it can down, rung by rung.

use crate::Precision;

/// What a layer gains from a lower precision.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layer {
    pub weight_bytes: u64,
    /// Its multiply-adds, and the elements of its results.
    pub work: u64,
}

/// Runs the model with a precision for each layer.
pub trait Trials {
    type Stop;

    /// Whether the error of the outputs is within the budget.
    fn passes(&self, mix: &[Precision]) -> Result<bool, Self::Stop>;

    /// The error that each layer adds by itself.
    fn own_errors(&self, mix: &[Precision]) -> Result<Vec<f64>, Self::Stop>;
}

/// None if not even the last precision of `ladder` will do.
pub fn cheapest_mix<T: Trials>(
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
    let mut candidates: Vec<usize> = (0..layers.len()).collect();
    for rungs in ladder[..=top].windows(2).rev() {
        let (lower, upper) = (rungs[0], rungs[1]);
        let errors = trials.own_errors(&uniform(lower))?;
        let shrinks = lower.weight_bits() < upper.weight_bits();
        // Independent errors add up by their squares.
        let price = |&at: &usize| {
            let gain = if shrinks { layers[at].weight_bytes } else { layers[at].work };
            errors[at].powi(2) / (1 + gain) as f64
        };
        candidates.sort_by(|a, b| price(a).total_cmp(&price(b)));
        let lowered = |count: usize| {
            let mut mix = mix.clone();
            candidates[..count].iter().for_each(|&at| mix[at] = lower);
            mix
        };
        // The last few layers are not worth a trial each.
        let (mut good, mut bad, resolution) = (0, candidates.len() + 1, 1 + candidates.len() / 128);
        while bad - good > resolution {
            let middle = good.midpoint(bad);
            *(if trials.passes(&lowered(middle))? { &mut good } else { &mut bad }) = middle;
        }
        mix = lowered(good);
        candidates.truncate(good);
        if candidates.is_empty() {
            break;
        }
    }
    Ok(Some(mix))
}

#[cfg(test)]
mod tests {
    use super::{Precision::*, *};

    /// Each layer has an error in `int8`, a hundredth of that in `int16x8`, and else none.
    struct Sums([f64; 4], f64);

    impl Trials for Sums {
        type Stop = ();

        fn passes(&self, mix: &[Precision]) -> Result<bool, ()> {
            Ok(self.own_errors(mix)?.iter().sum::<f64>() <= self.1)
        }

        fn own_errors(&self, mix: &[Precision]) -> Result<Vec<f64>, ()> {
            let factor = |it| {
                [(Int8, 1.0), (Int16x8, 0.01)]
                    .iter()
                    .find(|(of, _)| of == it)
                    .map_or(0.0, |it| it.1)
            };
            Ok(mix.iter().zip(self.0).map(|(it, error)| factor(it) * error).collect())
        }
    }

    #[test]
    fn raises_only_the_layers_that_need_it() {
        let ladder: Vec<_> = Int8.ladder().collect();
        let mix = |ladder, budget| {
            cheapest_mix(&[Layer::default(); 4], ladder, &Sums([1.0, 500.0, 0.1, 20.0], budget))
                .unwrap()
        };
        assert_eq!(mix(&ladder, 600.0), Some(vec![Int8; 4]));
        assert_eq!(mix(&ladder, 1.5), Some(vec![Int8, Weights, Int8, Int16x8]));
        assert_eq!(mix(&ladder[..2], 1.5), None);
    }
}
