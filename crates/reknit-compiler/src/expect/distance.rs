//! How far a result is from the one that was expected.

use reknit_tensor::Tensor;

/// A value from this magnitude on may be a mask, such as the −10⁹ of logits that are ruled out.
const MASK: f64 = 1e4;
/// Values count as masks if they are at least so many times as large as all the others.
const MASK_GAP: f64 = 100.0;
/// LiteRT's kernels give some such number in the place of infinity.
const NEARLY_INFINITE: f64 = 1e30;

/// The greatest difference, as a share of the greatest magnitude in `expected`. It is infinite for
/// another shape, and where only one of the two has a NaN or an infinity.
pub(super) fn distance(actual: &Tensor, expected: &Tensor) -> f64 {
    distance_by(actual, expected, expected)
}

/// The [`distance`] of `a` from `b`, but as a share of the greatest magnitude in `measure`.
pub(super) fn distance_by(a: &Tensor, b: &Tensor, measure: &Tensor) -> f64 {
    if a.shape() != b.shape() {
        return f64::INFINITY;
    }
    worst_by(&a.to_floats(), &b.to_floats(), &measure.to_floats()).1
}

/// The position of the greatest difference between two lists of one length, and its [`distance`].
pub(super) fn worst(actual: &[f64], expected: &[f64]) -> (usize, f64) {
    worst_by(actual, expected, expected)
}

fn worst_by(actual: &[f64], expected: &[f64], measure: &[f64]) -> (usize, f64) {
    let magnitudes = || measure.iter().map(|it| it.abs()).filter(|it| it.is_finite());
    let ordinary = magnitudes().filter(|&it| it < MASK).fold(0.0, f64::max);
    // Beside a mask, any fault in the other values would look small.
    let has_masks = ordinary > 0.0 && magnitudes().all(|it| it < MASK || it >= MASK_GAP * ordinary);
    let peak = if has_masks { ordinary } else { magnitudes().fold(0.0, f64::max) };
    let scale = if peak > 0.0 { peak } else { 1.0 };
    let scale_at = |it: f64| if has_masks && it.abs() >= MASK { it.abs() } else { scale };
    let difference = |(&actual, &expected): (&f64, &f64)| {
        let are_alike = actual.is_nan() && expected.is_nan()
            || actual.min(expected) >= NEARLY_INFINITE && actual.max(expected) >= f32::MAX.into()
            || actual.max(expected) <= -NEARLY_INFINITE && actual.min(expected) <= f32::MIN.into();
        match (actual.is_nan() == expected.is_nan(), actual.is_finite() && expected.is_finite()) {
            (true, _) if are_alike => 0.0,
            (_, true) => (actual - expected).abs() / scale_at(expected),
            _ => f64::INFINITY,
        }
    };
    let differences = actual.iter().zip(expected).map(difference).enumerate();
    differences.max_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap_or((0, 0.0))
}

/// How `actual` differs, as the end of a sentence about it.
pub(super) fn describe(actual: &Tensor, expected: &Tensor, allowed: f64) -> String {
    if actual.shape() != expected.shape() {
        return format!(
            "has the shape {:?}, but should have {:?}",
            actual.shape(),
            expected.shape()
        );
    }
    let [actual, expected] = [actual, expected].map(Tensor::to_floats);
    let (at, error) = worst(&actual, &expected);
    let values = format!(
        "has {} at element {at}, but should have {}",
        actual[at] as f32, expected[at] as f32
    );
    if error.is_infinite() || allowed == 0.0 {
        return values;
    }
    format!("{values}: it is off by {error:.1e} of its magnitude, where {allowed:.0e} is allowed")
}

#[cfg(test)]
mod tests {
    use super::worst;

    const INFINITY: f64 = f64::INFINITY;

    #[test]
    fn a_difference_is_a_share_of_the_greatest_magnitude() {
        assert_eq!(worst(&[1.0, -8.0, 3.0], &[1.0, -8.0, 1.0]), (2, 0.25));
        assert_eq!(worst(&[0.5, 0.0], &[0.0, 0.0]), (0, 0.5));
        assert_eq!(worst(&[2e4, 0.0], &[2e4, 1e3]), (1, 0.05));
    }

    #[test]
    fn a_mask_or_an_infinity_hides_nothing() {
        assert_eq!(worst(&[-1e9, 2.0, 3.0], &[-1e9, 2.0, 1.0]), (2, 1.0));
        assert_eq!(worst(&[f32::MIN.into(), 3.0], &[-INFINITY, 2.0]), (1, 0.5));
    }

    #[test]
    fn what_is_not_finite_must_meet_its_like() {
        assert_eq!(worst(&[f64::NAN, INFINITY], &[f64::NAN, INFINITY]).1, 0.0);
        for (a, b) in
            [(f64::NAN, 1.0), (f64::NAN, INFINITY), (INFINITY, 1.0), (INFINITY, -INFINITY)]
        {
            assert_eq!([worst(&[a], &[b]).1, worst(&[b], &[a]).1], [INFINITY; 2], "{a}, {b}");
        }
    }
}
