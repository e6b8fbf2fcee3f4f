//! A file's text without its weights, and the way back to places in the real file.

mod change;
mod edit;

use std::{ops::Range, sync::OnceLock};

use rowan::{TextRange, TextSize};

pub use self::{
    change::Change,
    edit::{Encoding, Point},
};

/// The place from which ingest took the hex digits of a payload.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Gap {
    /// The offset in the skeleton, just after `"0x`.
    pub at: TextSize,
    /// The size of the payload, which took twice as many digits.
    pub bytes: u64,
}

#[derive(Debug, Default)]
pub struct Skeleton {
    text: String,
    gaps: Vec<Gap>,
    is_listing: bool,
    line_starts: OnceLock<Vec<usize>>,
}

/// A place in the real file. Both count from 1, and columns count characters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: usize,
    pub column: u64,
}

/// A piece of one line that is short enough to show, and the part of it that is meant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    pub highlight: Range<usize>,
}

impl PartialEq for Skeleton {
    fn eq(&self, other: &Skeleton) -> bool {
        self.text == other.text && self.gaps == other.gaps && self.is_listing == other.is_listing
    }
}

impl Eq for Skeleton {}

impl Skeleton {
    pub fn new(text: String, gaps: Vec<Gap>) -> Skeleton {
        Skeleton { text, gaps, ..Skeleton::default() }
    }

    /// Stands in for the text of an input that has none: each line says where one op is.
    pub fn listing(text: String) -> Skeleton {
        Skeleton { text, is_listing: true, ..Skeleton::default() }
    }

    /// The line at `offset`, if this is a listing.
    pub fn listed(&self, offset: TextSize) -> Option<&str> {
        self.is_listing.then(|| &self.text[self.line(offset.into()).1])
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// The gap at `offset`, with the index of its payload.
    pub fn gap_at(&self, offset: TextSize) -> Option<(usize, Gap)> {
        let index = self.gaps.binary_search_by_key(&offset, |gap| gap.at).ok()?;
        Some((index, self.gaps[index]))
    }

    pub fn position(&self, offset: TextSize) -> Position {
        let (line, bounds) = self.line(offset.into());
        let before = bounds.start..offset.into();
        let digits = self.digits_in(&before);
        Position { line, column: 1 + digits + self.text[before].chars().count() as u64 }
    }

    /// The line around the start of `range`, with `…` for payloads and for what is too far off.
    pub fn excerpt(&self, range: TextRange) -> Excerpt {
        const CONTEXT: usize = 60;
        let start = usize::from(range.start());
        let (_, line) = self.line(start);
        let line = line.start..line.end.max(start);
        let end =
            self.text.floor_char_boundary(line.end.min(range.end().into()).min(start + CONTEXT));
        let from = self.text.ceil_char_boundary(line.start.max(start.saturating_sub(CONTEXT)));
        let to = self.text.floor_char_boundary(line.end.min(end + CONTEXT));
        let ellipsis = |is_cut| if is_cut { "…" } else { "" };
        let mut text = ellipsis(from > line.start).to_owned() + &self.shown(from..start);
        let highlight_start = text.len();
        text += &self.shown(start..end);
        let highlight = highlight_start..text.len();
        Excerpt { text: text + &self.shown(end..to) + ellipsis(to < line.end), highlight }
    }

    fn shown(&self, range: Range<usize>) -> String {
        let mut text = self.text[range.clone()].to_owned();
        for gap in self.gaps_in(&range).iter().rev() {
            text.insert(usize::from(gap.at) - range.start, '…');
        }
        text
    }

    fn gaps_in(&self, range: &Range<usize>) -> &[Gap] {
        &self.gaps[self.gap_indices(range)]
    }

    /// Of the gaps after the start of `range`, up to and at its end.
    fn gap_indices(&self, range: &Range<usize>) -> Range<usize> {
        let up_to = |offset| self.gaps.partition_point(|gap| usize::from(gap.at) <= offset);
        up_to(range.start)..up_to(range.end)
    }

    fn digits_in(&self, range: &Range<usize>) -> u64 {
        self.gaps_in(range).iter().map(|gap| 2 * gap.bytes).sum()
    }

    /// The number and the bounds of the line that holds `offset`.
    fn line(&self, offset: usize) -> (usize, Range<usize>) {
        let number = self.line_starts().partition_point(|&start| start <= offset);
        (number, self.bounds(number - 1))
    }

    /// Of the line with this index, without its ending. Lines beyond the last are empty.
    fn bounds(&self, index: usize) -> Range<usize> {
        let start_of = |index| self.line_starts().get(index).copied().unwrap_or(self.text.len());
        let start = start_of(index);
        start..start + self.text[start..start_of(index + 1)].trim_end_matches(['\r', '\n']).len()
    }

    fn line_starts(&self) -> &[usize] {
        self.line_starts.get_or_init(|| std::iter::once(0).chain(line_breaks(&self.text)).collect())
    }
}

/// The offset after each line's ending. As for an editor, that is `\n`, `\r\n` or a lone `\r`.
fn line_breaks(text: &str) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes);
    ends.filter(|&at| !bytes[at..].starts_with(b"\r\n")).map(|at| at + 1)
}

/// The lines of `text`, each with its ending.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let lines = line_breaks(text)
        .chain([text.len()])
        .map(move |end| &text[std::mem::replace(&mut start, end)..end]);
    lines.filter(|line| !line.is_empty())
}
