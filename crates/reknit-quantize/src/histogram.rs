//! What calibration keeps of the values that a tensor takes.

use reknit_tensor::Tensor;

/// A bin holds the floats that agree in their sign, exponent and first three bits. So its width is
/// at most an eighth of its values, and one pass is enough, whatever their range turns out to be.
const SHIFT: u32 = 20;
const BINS: usize = 1 << (32 - SHIFT);
/// The share of the values that [`Method::Percentile`] may clip at each end.
const TAIL: f64 = 1e-4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    #[default]
    MinMax,
    Percentile,
}

/// The values that a tensor's scale is to cover.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Range {
    pub low: f32,
    pub high: f32,
    /// The value of the greatest magnitude, even if that was clipped or is no number.
    pub extreme: f32,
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
        Range {
            low: value(first_kept(&mut self.counts.iter()).map_or(low, |it| it.max(low))),
            high: value(
                first_kept(&mut self.counts.iter().rev())
                    .map_or(high, |it| (it | (u32::MAX >> (32 - SHIFT))).min(high)),
            ),
            extreme: extreme.unwrap_or_default(),
        }
    }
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
        assert_eq!(all.range(Method::MinMax), Range { low: -50.0, high: 700.0, extreme: 700.0 });
        let Range { low, high, extreme } = all.range(Method::Percentile);
        assert!(
            (-1.125..=-0.999).contains(&low) && (1.999..=2.0).contains(&high) && extreme == 700.0
        );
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
