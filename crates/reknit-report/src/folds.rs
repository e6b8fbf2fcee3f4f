//! Finds the layers that repeat, so that the page can show each kind once.
//!
//! It goes by the ops and their types alone, since many models have no names for their layers.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// A shorter run of ops is no layer, and a longer one is not looked for.
const PERIODS: Range<usize> = 4..1000;

/// Nodes that repeat those just before them.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fold {
    pub(crate) nodes: Range<usize>,
    /// The number of nodes in one copy.
    pub(crate) period: usize,
}

/// From the first node on, takes the longest repeat that starts there. The folds are in order, and apart.
pub(crate) fn find<Label: Eq + std::hash::Hash>(labels: &[Label]) -> Vec<Fold> {
    let mut numbers = FxHashMap::default();
    let kinds: Vec<usize> =
        labels.iter().zip(0..).map(|(label, at)| *numbers.entry(label).or_insert(at)).collect();
    let (mut folds, mut start) = (Vec::new(), 0);
    while start < kinds.len() {
        let rest = &kinds[start..];
        let mut best: Option<Fold> = None;
        for period in PERIODS.take_while(|period| 2 * period <= rest.len()) {
            // Within what is folded already, only a multiple of the period can match.
            if best
                .as_ref()
                .is_some_and(|best| period % best.period == 0 && period <= best.nodes.len())
            {
                continue;
            }
            let equal = rest.iter().zip(&rest[period..]).take_while(|(a, b)| a == b).count();
            let length = equal - equal % period;
            if length > best.as_ref().map_or(0, |best| best.nodes.len()) {
                best = Some(Fold { nodes: start + period..start + period + length, period });
            }
        }
        start = best.as_ref().map_or(start + 1, |fold| fold.nodes.end);
        folds.extend(best);
    }
    folds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_copy_and_a_partial_last_one_stay() {
        let labels: Vec<char> = "in_abcde_abcde_abcde_abxyxyxy".chars().collect();
        assert_eq!(find(&labels), [Fold { nodes: 8..20, period: 6 }]);
        assert_eq!(find(&labels[..13]), []);
    }
}
