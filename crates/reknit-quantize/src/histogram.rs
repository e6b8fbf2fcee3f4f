//! What calibration keeps of the values that a tensor takes.

use reknit_tensor::Tensor;

/// A bin holds the floats that agree in their sign, exponent and first three bits. So its width is
/// at most an eighth of its values, and one pass is enough, whatever their range turns out to be.
const SHIFT: u32 = 20;
const BINS: usize = 1 << (32 - SHIFT);
/// The share of the values that [`Method::Percentile`] may clip at each end.
const TAIL: f64 = 1e-4;

/// Of fewer values, other inputs will likely pass even the greatest, so none is clipped for less error.
const MIN_CLIPPED: f64 = 10_000.0;
/// The rare great values of a tensor mean more than the rest, and new inputs have more of them.
const CLIPPING_WEIGHT: f64 = 4.0;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// The range with the least squared error, of clipping and of rounding to 8 bits together.
    #[default]
    LeastError,
    MinMax,
    Percentile,
}

/// The values that a tensor's scale is to cover.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Range {
    pub low: f32,
    pub high: f32,
    /// The part of those that 8 bits are to cover.
    pub narrow: (f32, f32),
    /// The value of the greatest magnitude, even if that was clipped or is no number.
    pub extreme: f32,
    /// The root mean square of the values, without the zeros and the greatest hundredth.
    pub typical: f32,
}

impl Range {
    /// The error of rounding to 8 bits, as a share of a typical value.
    pub(crate) fn noise(&self) -> f32 {
        let step = (self.narrow.1.max(0.0) - self.narrow.0.min(0.0)) / 255.0;
        if self.typical > 0.0 { step / 12f32.sqrt() / self.typical } else { 0.0 }
    }

    /// The range that covers both.
    pub fn union(self, other: Range) -> Range {
        Range {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            narrow: (self.narrow.0.min(other.narrow.0), self.narrow.1.max(other.narrow.1)),
            extreme: std::cmp::max_by_key(self.extreme, other.extreme, |it| it.abs().to_bits()),
            typical: self.typical.min(other.typical),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The ranks of the least and the greatest value.
    ends: Option<(u32, u32)>,
    /// The bins that are not empty, in order.
    counts: Vec<(u32, u64)>,
}

/// An integer that is ordered as the floats are.
fn rank(value: f32) -> u32 {
    value.to_bits() ^ ((value.to_bits() as i32 >> 31) as u32 | 1 << 31)
}

fn value(rank: u32) -> f32 {
    f32::from_bits(if rank >> 31 == 1 { rank ^ 1 << 31 } else { !rank })
}

impl Histogram {
    pub fn of(tensor: &Tensor) -> Histogram {
        let values = tensor.stored_f32s();
        let copies = tensor.count().checked_div(values.len()).unwrap_or(0) as u64;
        let (mut counts, mut low, mut high) = ([0u32; BINS], u32::MAX, 0);
        for rank in values.iter().copied().map(rank) {
            counts[(rank >> SHIFT) as usize] += 1;
            (low, high) = (low.min(rank), high.max(rank));
        }
        let bins = (low >> SHIFT..=high >> SHIFT).filter(|&bin| counts[bin as usize] > 0);
        Histogram {
            ends: (copies > 0).then_some((low, high)),
            counts: bins.map(|bin| (bin, copies * u64::from(counts[bin as usize]))).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_none()
    }

    /// The order in which histograms are merged does not matter.
    pub fn merge(&mut self, other: &Histogram) {
        let ends = self.ends.into_iter().chain(other.ends);
        self.ends = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.counts.extend(&other.counts);
        self.counts.sort();
        self.counts.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
    }

    pub fn range(&self, method: Method) -> Range {
        let (low, high) = self.ends.unwrap_or((rank(0.0), rank(0.0)));
        let extreme = [low, high].map(value).into_iter().max_by_key(|it| it.abs().to_bits());
        let total: u64 = self.counts.iter().map(|it| it.1).sum();
        let tail = if method == Method::Percentile { (total as f64 * TAIL) as u64 } else { 0 };
        let first_kept = |bins: &mut dyn Iterator<Item = &(u32, u64)>| {
            let mut seen = 0;
            let mut kept = bins.skip_while(|it| {
                seen += it.1;
                seen <= tail
            });
            kept.next().map(|it| it.0 << SHIFT)
        };
        let last_of = |bin: u32| bin | (u32::MAX >> (32 - SHIFT));
        let low = value(first_kept(&mut self.counts.iter()).map_or(low, |it| it.max(low)));
        let high = value(
            first_kept(&mut self.counts.iter().rev()).map_or(high, |it| last_of(it).min(high)),
        );
        let bins = self.nonzero_bins(low, high);
        let is_searched = method == Method::LeastError && low.is_finite() && high.is_finite();
        let narrow = if is_searched { least_error(&bins, low, high) } else { (low, high) };
        Range { low, high, narrow, extreme: extreme.unwrap_or_default(), typical: typical(bins) }
    }

    /// The middle and the count of each bin, in order. Zeros are stored exactly at any scale.
    fn nonzero_bins(&self, low: f32, high: f32) -> Vec<(f64, f64)> {
        let middle = |bin: u32| value(bin << SHIFT | 1 << (SHIFT - 1)).max(low).min(high);
        let bins = self.counts.iter().map(|&(bin, count)| (middle(bin), count));
        bins.filter(|(middle, _)| middle.is_normal())
            .map(|(it, count)| (it.into(), count as f64))
            .collect()
    }
}

/// Moves each end in turn to the bin at which the error is least.
fn least_error(bins: &[(f64, f64)], low: f32, high: f32) -> (f32, f32) {
    const CANDIDATES: usize = 24;
    let total: f64 = bins.iter().map(|&(_, count)| count).sum();
    let mut ends = (f64::from(low), f64::from(high));
    if total < MIN_CLIPPED {
        return (low, high);
    }
    let error = |&(low, high): &(f64, f64)| {
        let step = (high.max(0.0) - low.min(0.0)) / 255.0;
        let clipped = |&(it, count): &(f64, f64)| count * (it - it.clamp(low, high)).powi(2);
        total * step * step / 12.0 + CLIPPING_WEIGHT * bins.iter().map(clipped).sum::<f64>()
    };
    let best = |ends, others: Vec<(f64, f64)>| {
        let errors = [ends].into_iter().chain(others).map(|it| (error(&it), it));
        errors.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(ends, |(_, it)| it)
    };
    for _ in 0..2 {
        let highs = bins.iter().rev().take(CANDIDATES).filter(|bin| bin.0 > ends.0.max(0.0));
        ends = best(ends, highs.map(|bin| (ends.0, bin.0)).collect());
        let lows = bins.iter().take(CANDIDATES).filter(|bin| bin.0 < ends.1.min(0.0));
        ends = best(ends, lows.map(|bin| (bin.0, ends.1)).collect());
    }
    (ends.0 as f32, ends.1 as f32)
}

fn typical(mut bins: Vec<(f64, f64)>) -> f32 {
    bins.sort_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
    let kept = (0.99 * bins.iter().map(|&(_, count)| count).sum::<f64>()).ceil();
    let (mut left, mut squares) = (kept, 0.0);
    for (middle, count) in bins {
        squares += count.min(left) * middle * middle;
        left -= count.min(left);
    }
    (squares / kept.max(1.0)).sqrt() as f32
}

#[cfg(test)]
mod tests {
    use reknit_tensor::DType;

    use super::*;

    fn histogram(values: Vec<f64>) -> Histogram {
        Histogram::of(&Tensor::from_floats(DType::F32, &[values.len()], values))
    }

    #[test]
    fn a_percentile_leaves_out_what_the_least_and_greatest_do_not() {
        let mut all = histogram((0..30_000).map(|at| f64::from(at) / 10_000.0 - 1.0).collect());
        all.merge(&histogram(vec![-50.0, 0.5, 700.0]));
        assert_eq!(all.range(Method::MinMax).narrow, (-50.0, 700.0));
        let Range { low, high, extreme, .. } = all.range(Method::Percentile);
        assert!(
            (-1.125..=-0.999).contains(&low) && (1.999..=2.0).contains(&high) && extreme == 700.0
        );
    }

    #[test]
    fn the_least_error_clips_a_thin_tail_and_keeps_a_far_outlier() {
        let tail = |count: i32| (1..=count).map(move |at| -(f64::from(at) / f64::from(count)).ln());
        let (_, high) = histogram(tail(2_000_000).collect()).range(Method::LeastError).narrow;
        assert!((10.0..13.5).contains(&high), "the greatest is 14.5, and the range ends at {high}");
        let range = histogram(tail(20_000).chain([500.0]).collect()).range(Method::LeastError);
        assert!(range.narrow.1 > 450.0 && range.noise() > 0.3);
    }

    #[test]
    fn a_nan_is_the_most_extreme() {
        assert!(
            histogram(vec![f64::NEG_INFINITY, f64::NAN, 1.0])
                .range(Method::MinMax)
                .extreme
                .is_nan()
        );
    }
}
