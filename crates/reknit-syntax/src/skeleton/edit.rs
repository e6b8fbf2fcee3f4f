//! An editor's view of a file: places as it counts them, and edits that cost only their lines.

use std::{io, ops::Range};

use rowan::TextSize;

use super::{Gap, Skeleton};
use crate::{Ingested, Payload, ingest::check_size};

/// The unit in which an editor counts columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf16,
}

/// A place in the real file. Both count from 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub line: u32,
    pub column: u32,
}

impl Encoding {
    pub fn width(self, text: &str) -> usize {
        match self {
            Encoding::Utf16 if !text.is_ascii() => text.encode_utf16().count(),
            _ => text.len(),
        }
    }

    /// The length of the longest start of `text` that is at most `width` wide.
    fn prefix(self, text: &str, width: usize) -> usize {
        let bytes = text.floor_char_boundary(width);
        if self == Encoding::Utf8 || bytes == width.min(text.len()) && text[..bytes].is_ascii() {
            return bytes;
        }
        let mut used = 0;
        let beyond = text.char_indices().find(|(_, letter)| {
            used += letter.len_utf16();
            used > width
        });
        beyond.map_or(text.len(), |(at, _)| at)
    }
}

impl Skeleton {
    pub fn point(&self, offset: TextSize, encoding: Encoding) -> Point {
        let (line, bounds) = self.line(offset.into());
        let before = bounds.start..offset.into();
        let column = self.digits_in(&before) + encoding.width(&self.text[before]) as u64;
        Point { line: line as u32 - 1, column: column.try_into().unwrap_or(u32::MAX) }
    }

    /// The offset nearest to `point`, which may lie within a payload or beyond the end.
    pub fn offset(&self, point: Point, encoding: Encoding) -> TextSize {
        let line = self.bounds(point.line as usize);
        let (mut start, mut rest) = (line.start, point.column as usize);
        for gap in self.gaps_in(&line) {
            let width = encoding.width(&self.text[start..gap.at.into()]);
            if rest < width {
                break;
            }
            (start, rest) = (gap.at.into(), (rest - width).saturating_sub(2 * gap.bytes as usize));
        }
        TextSize::new((start + encoding.prefix(&self.text[start..line.end], rest)) as u32)
    }

    /// The size of the real file.
    pub fn file_size(&self) -> u64 {
        self.text.len() as u64 + self.digits_in(&(0..self.text.len()))
    }
}

impl Ingested {
    /// What ingest would make of the file with `text` in the place of `range`.
    pub fn edited(
        skeleton: &Skeleton,
        payloads: &[Payload],
        range: Range<Point>,
        encoding: Encoding,
        text: &str,
    ) -> io::Result<Ingested> {
        let file = File { skeleton, payloads };
        let [first, last] = [range.start.min(range.end), range.start.max(range.end)];
        let [first_line, last_line] = [first, last].map(|it| skeleton.bounds(it.line as usize));
        let (start, end) = (first_line.start, last_line.end);
        let mut lines = file.restored(start..end);
        let last_start = lines.len() - last_line.len() - skeleton.digits_in(&last_line) as usize;
        let first_end = first_line.len() + skeleton.digits_in(&first_line) as usize;
        let from = encoding.prefix(&lines[..first_end], first.column as usize);
        let to = last_start + encoding.prefix(&lines[last_start..], last.column as usize);
        lines.replace_range(from.min(to)..to, text);
        file.spliced(start..end, Ingested::of_text(&lines)?)
    }

    /// What ingest would make of just these whole lines, if empty ones kept them in their place.
    pub fn part(
        skeleton: &Skeleton,
        payloads: &[Payload],
        lines: Range<usize>,
    ) -> io::Result<Ingested> {
        let padding = "\n".repeat(skeleton.line(lines.start).0 - 1);
        Ingested::of_text(&(padding + &File { skeleton, payloads }.restored(lines)))
    }
}

struct File<'a> {
    skeleton: &'a Skeleton,
    payloads: &'a [Payload],
}

impl File<'_> {
    /// A part of the skeleton, with its payloads written out again.
    fn restored(&self, range: Range<usize>) -> String {
        let (mut text, mut start) = (String::new(), range.start);
        for index in self.skeleton.gap_indices(&range) {
            let at = self.skeleton.gaps[index].at.into();
            text += &self.skeleton.text[start..at];
            text += &const_hex::encode_upper(&self.payloads[index].bytes);
            start = at;
        }
        text + &self.skeleton.text[start..range.end]
    }

    fn spliced(&self, range: Range<usize>, new: Ingested) -> io::Result<Ingested> {
        let Skeleton { text, gaps, .. } = self.skeleton;
        let new_end = range.start + new.skeleton.text.len();
        let text = [&text[..range.start], &new.skeleton.text, &text[range.end..]].concat();
        check_size(text.len())?;
        let moved = |gap: &Gap, from: usize, to: usize| Gap {
            at: TextSize::new((usize::from(gap.at) - from + to) as u32),
            ..*gap
        };
        let Range { start, end } = self.skeleton.gap_indices(&range);
        let gaps = (gaps[..start].iter().copied())
            .chain(new.skeleton.gaps.iter().map(|gap| moved(gap, 0, range.start)))
            .chain(gaps[end..].iter().map(|gap| moved(gap, range.end, new_end)));
        Ok(Ingested {
            skeleton: Skeleton::new(text, gaps.collect()),
            payloads: [&self.payloads[..start], &new.payloads, &self.payloads[end..]].concat(),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

    use super::*;

    fn text(pieces: usize) -> impl Strategy<Value = String> {
        let digits = "0A".repeat(150);
        let hex = [format!("dense<\"0x{digits}\">"), format!("\"0x{digits}\"")];
        let plain = ["\n", "\r\n", "\r", "é", "😀", "1F", "7", "x", "\"", ": "].map(String::from);
        let piece = prop::sample::select([&hex[..], &plain].concat());
        prop::collection::vec(piece, 0..pieces).prop_map(|pieces| pieces.concat())
    }

    /// A place that an editor could name: not within a character or a line's ending.
    fn place(text: &str, index: Index, encoding: Encoding) -> (usize, Point) {
        let at = text.floor_char_boundary(index.index(text.len() + 1));
        let before =
            &text[..at - usize::from(text[..at].ends_with('\r') && text[at..].starts_with('\n'))];
        let line = before.rsplit(['\n', '\r']).next().unwrap();
        let column = match encoding {
            Encoding::Utf8 => line.len(),
            Encoding::Utf16 => line.encode_utf16().count(),
        };
        (
            before.len(),
            Point {
                line: before.replace("\r\n", "\n").matches(['\n', '\r']).count() as u32,
                column: column as u32,
            },
        )
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn an_edit_gives_what_ingest_makes_of_the_new_text(
            mut file in text(12),
            new in text(3),
            ends: [Index; 2],
            encoding in prop::sample::select(&[Encoding::Utf8, Encoding::Utf16][..]),
        ) {
            let Ingested { skeleton, payloads } = Ingested::of_text(&file).unwrap();
            let mut ends = ends.map(|index| place(&file, index, encoding));
            ends.sort();
            let [(start, from), (end, to)] = ends;
            let offset = skeleton.offset(from, encoding);
            prop_assert!(skeleton.gap_at(offset).is_some() || skeleton.point(offset, encoding) == from);

            let edited = Ingested::edited(&skeleton, &payloads, from..to, encoding, &new).unwrap();
            file.replace_range(start..end, &new);
            let fresh = Ingested::of_text(&file).unwrap();
            prop_assert_eq!(edited.skeleton.file_size(), file.len() as u64);
            prop_assert_eq!(&edited.skeleton, &fresh.skeleton);
            let digests = |it: &Ingested| it.payloads.iter().map(|it| it.digest).collect::<Vec<_>>();
            prop_assert_eq!(digests(&edited), digests(&fresh));
        }
    }
}
