//! What differs between two skeletons, so that the work on all the rest can be kept.

use rowan::{TextRange, TextSize};

use super::{Gap, Skeleton};

/// The one stretch of text outside which two skeletons are the same, their gaps included.
#[derive(Debug, Clone, Copy)]
pub struct Change {
    /// Both start at the same offset, which may lie within a character, as their ends may.
    pub old: TextRange,
    pub new: TextRange,
    /// The number of gaps before the change.
    gaps_before: usize,
    added_gaps: isize,
}

impl Change {
    pub fn between(old: &Skeleton, new: &Skeleton) -> Change {
        let (old_text, new_text) = (old.text.as_bytes(), new.text.as_bytes());
        let from_start = |_: &Skeleton, gap: &Gap| usize::from(gap.at);
        let first_other_gap = first_difference(old, new, |it| it.gaps.iter(), from_start);
        let prefix = common_prefix(old_text, new_text).min(first_other_gap);

        let from_end = |skeleton: &Skeleton, gap: &Gap| skeleton.text.len() - usize::from(gap.at);
        let last_other_gap = first_difference(old, new, |it| it.gaps.iter().rev(), from_end);
        let suffix = common_suffix(&old_text[prefix..], &new_text[prefix..]).min(last_other_gap);

        let start = TextSize::new(prefix as u32);
        let changed = |text: &[u8]| TextRange::new(start, ((text.len() - suffix) as u32).into());
        Change {
            old: changed(old_text),
            new: changed(new_text),
            gaps_before: old.gaps.partition_point(|gap| gap.at < start),
            added_gaps: new.gaps.len() as isize - old.gaps.len() as isize,
        }
    }

    /// Where the text at `new` was before, unless the change is within it.
    #[inline]
    pub fn old_range(&self, new: TextRange) -> Option<TextRange> {
        if new.end() <= self.new.start() {
            Some(new)
        } else if new.start() >= self.new.end() {
            Some(new - self.new.end() + self.old.end())
        } else {
            None
        }
    }

    /// The index that a payload outside the change has now.
    pub fn new_payload(&self, old: usize) -> usize {
        if old < self.gaps_before { old } else { old.strict_add_signed(self.added_gaps) }
    }
}

/// The distance of the first gap that only one of two skeletons has, or `usize::MAX`.
fn first_difference<'a, Gaps: Iterator<Item = &'a Gap>>(
    old: &'a Skeleton,
    new: &'a Skeleton,
    gaps: impl Fn(&'a Skeleton) -> Gaps,
    distance: impl Fn(&Skeleton, &Gap) -> usize,
) -> usize {
    let distance = &distance;
    let [old, new] = [old, new].map(|skeleton| {
        let measured = gaps(skeleton).map(move |gap| (distance(skeleton, gap), gap.bytes));
        measured.chain([(usize::MAX, 0)])
    });
    let mut different = old.zip(new).filter(|(old, new)| old != new);
    different.next().map_or(usize::MAX, |((old, _), (new, _))| old.min(new))
}

/// Whole chunks are compared first, which is many times faster than byte by byte.
const CHUNK: usize = 4096;

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let chunks = CHUNK * count_equal(a.chunks_exact(CHUNK), b.chunks_exact(CHUNK));
    chunks + count_equal(a[chunks..].iter(), b[chunks..].iter())
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let chunks = CHUNK * count_equal(a.rchunks_exact(CHUNK), b.rchunks_exact(CHUNK));
    chunks + count_equal(a.iter().rev().skip(chunks), b.iter().rev().skip(chunks))
}

fn count_equal<T: PartialEq>(a: impl Iterator<Item = T>, b: impl Iterator<Item = T>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}
