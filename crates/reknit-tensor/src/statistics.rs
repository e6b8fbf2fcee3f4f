//! A tensor's values in a few numbers.

use crate::{Tensor, lane::Lane};

/// Of the finite values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Statistics {
    pub least: f64,
    pub greatest: f64,
    pub mean: f64,
    pub deviation: f64,
    pub zeros: usize,
    pub not_finite: usize,
}

impl Statistics {
    /// None if no value is finite.
    pub fn of(tensor: &Tensor) -> Option<Statistics> {
        let stored = f64::load(tensor);
        // A splat stores one value for all.
        let copies = tensor.count().checked_div(stored.len())?;
        let finite = || stored.iter().copied().filter(|value| value.is_finite());
        let count = finite().count();
        let mean = finite().sum::<f64>() / count as f64;
        let squares: f64 = finite().map(|value| (value - mean).powi(2)).sum();
        Some(Statistics {
            least: finite().reduce(f64::min)?,
            greatest: finite().reduce(f64::max)?,
            mean,
            deviation: (squares / count as f64).sqrt(),
            zeros: copies * finite().filter(|&value| value == 0.0).count(),
            not_finite: copies * (stored.len() - count),
        })
    }
}
