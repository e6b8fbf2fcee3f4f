//! All tokens of a text, in flat arrays. Trivia is left out: it is whatever lies between two.

use std::ops::Range;

use rayon::prelude::*;
use rowan::{TextRange, TextSize};

use crate::{Change, Lexer, SyntaxKind, Token, lexer::LOOKAHEAD};

/// So many bytes are worth a thread of their own.
const SHARE: usize = 256 << 10;
/// A guess from exported models, which spares the arrays their growing.
const BYTES_PER_TOKEN: usize = 8;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Tokens {
    kinds: Vec<SyntaxKind>,
    ranges: Vec<TextRange>,
}

/// The tokens that a change to the text replaced: from `start` up to `old_end`, by those up to `new_end`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct TokenChange {
    pub(crate) start: usize,
    pub(crate) old_end: usize,
    pub(crate) new_end: usize,
}

impl TokenChange {
    /// The new index of a token that comes after the change.
    pub(crate) fn moved(self, old: usize) -> usize {
        old - self.old_end + self.new_end
    }
}

impl Tokens {
    pub(crate) fn of(text: &str) -> Tokens {
        Tokens::in_parts(text, (text.len() / SHARE).clamp(1, rayon::current_num_threads()))
    }

    /// Each part is lexed from the start of a line, in the hope that no token spans that place.
    pub(crate) fn in_parts(text: &str, parts: usize) -> Tokens {
        let line_start = |part: usize| {
            let share = text.len() / parts * part;
            Some(share + memchr::memchr(b'\n', &text.as_bytes()[share..])? + 1)
        };
        let starts = (1..parts).filter_map(line_start);
        let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([text.len()]).collect();
        let lex_part = |bounds: &[usize]| {
            let [start, end] = [bounds[0], bounds[1]].map(|it| TextSize::new(it as u32));
            // The first part takes in the others.
            let bytes = if bounds[0] == 0 { text.len() } else { bounds[1] - bounds[0] };
            let mut part = Tokens::with_capacity(bytes / BYTES_PER_TOKEN);
            let tokens = Lexer::without_trivia(&text[bounds[0]..], start);
            tokens.take_while(|token| token.start < end).for_each(|token| part.push(token));
            part
        };
        if bounds.len() == 2 {
            return lex_part(&bounds);
        }
        let mut parts = bounds.par_windows(2).map(lex_part).collect::<Vec<_>>().into_iter();
        let mut tokens = parts.next().expect("there is a first part");
        for part in parts {
            let met = tokens.lex_until_met(text, &part.ranges, |start| start);
            tokens.append(&part, met..part.len(), |start| start);
        }
        tokens.lex_to_end(text);
        tokens
    }

    /// The tokens of `text`, which `change` made of the text of these. None of these may be invalid,
    /// since the lexer looks for a missing bracket without bound.
    pub(crate) fn changed(&self, text: &str, change: &Change) -> (Tokens, TokenChange) {
        let start = self.ranges.partition_point(|it| it.end() + LOOKAHEAD <= change.old.start());
        let after = self.ranges.partition_point(|it| it.start() < change.old.end());
        let moved = |offset: TextSize| offset - change.old.end() + change.new.end();

        let added = usize::from(change.new.len()) / BYTES_PER_TOKEN;
        let mut tokens = Tokens::with_capacity(self.len() + added + 64);
        tokens.append(self, 0..start, |offset| offset);
        let old_end = after + tokens.lex_until_met(text, &self.ranges[after..], moved);
        if old_end == self.len() {
            tokens.lex_to_end(text);
        }
        let new_end = tokens.len();
        tokens.append(self, old_end..self.len(), moved);
        (tokens, TokenChange { start, old_end, new_end })
    }

    /// Lexes on until a token starts where one of `later` does, and gives that one's index, or else their
    /// number. From there on they are the text's own tokens, since the lexer has no state.
    fn lex_until_met(
        &mut self,
        text: &str,
        later: &[TextRange],
        moved: impl Fn(TextSize) -> TextSize,
    ) -> usize {
        let mut next = 0;
        for token in self.rest(text) {
            let is_passed = |it: &&TextRange| moved(it.start()) < token.start;
            next += later[next..].iter().take_while(is_passed).count();
            if later.get(next).is_none_or(|it| moved(it.start()) == token.start) {
                return next;
            }
            self.push(token);
        }
        later.len()
    }

    fn lex_to_end(&mut self, text: &str) {
        self.rest(text).for_each(|token| self.push(token));
    }

    /// The tokens of `text` after the last of these.
    fn rest<'a>(&self, text: &'a str) -> Lexer<'a> {
        let end = self.ranges.last().map_or(TextSize::new(0), |last| last.end());
        Lexer::without_trivia(&text[end.into()..], end)
    }

    fn with_capacity(count: usize) -> Tokens {
        Tokens { kinds: Vec::with_capacity(count), ranges: Vec::with_capacity(count) }
    }

    fn push(&mut self, token: Token<'_>) {
        self.kinds.push(token.kind);
        self.ranges.push(token.range());
    }

    fn append(&mut self, other: &Tokens, part: Range<usize>, moved: impl Fn(TextSize) -> TextSize) {
        self.kinds.extend_from_slice(&other.kinds[part.clone()]);
        let moved = |range: &TextRange| TextRange::new(moved(range.start()), moved(range.end()));
        self.ranges.extend(other.ranges[part].iter().map(moved));
    }

    pub(crate) fn len(&self) -> usize {
        self.kinds.len()
    }

    #[inline]
    pub(crate) fn slice<'a>(&'a self, text: &'a str, part: Range<usize>) -> TokenSlice<'a> {
        TokenSlice { text, kinds: &self.kinds[part.clone()], ranges: &self.ranges[part] }
    }

    #[inline]
    pub(crate) fn range(&self, index: usize) -> Option<TextRange> {
        self.ranges.get(index).copied()
    }
}

/// Some consecutive tokens, and the whole text that they are of.
#[derive(Clone, Copy)]
pub struct TokenSlice<'a> {
    text: &'a str,
    kinds: &'a [SyntaxKind],
    ranges: &'a [TextRange],
}

impl<'a> TokenSlice<'a> {
    #[inline]
    pub fn kinds(&self) -> &'a [SyntaxKind] {
        self.kinds
    }

    #[inline]
    pub fn ranges(&self) -> &'a [TextRange] {
        self.ranges
    }

    /// Panics unless there is a token at `index`.
    #[inline]
    pub fn token(&self, index: usize) -> Token<'a> {
        let range = self.ranges[index];
        Token { kind: self.kinds[index], text: &self.text[range], start: range.start() }
    }
}
