//! What could be typed next: an op, an attribute of the op, or a name.

use reknit_ir::{Attr, OpKind};
use reknit_syntax::{SyntaxKind, SyntaxToken, TextRange, TextSize};

use crate::{
    Document,
    ops::{kind_of, name_of, op_around, tokens},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CompletionKind {
    Op,
    Attribute,
    Name,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Completion {
    pub kind: CompletionKind,
    pub text: String,
    pub detail: String,
}

/// An editor narrows the list as the user types, but a long function has too many values to send.
const MAX_NAMES: usize = 500;

impl Document {
    /// The word before `offset`, and what may take its place.
    pub fn completions(&self, offset: TextSize) -> (TextRange, Vec<Completion>) {
        // A half-typed word may be no token, or part of a wrong one, so this goes by the text.
        let line = self.text()[..offset.into()].rsplit(['\n', '\r']).next().unwrap_or_default();
        let before =
            line.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "_.$".contains(c));
        let before = before.strip_suffix(['%', '@', '#', '!']).unwrap_or(before);
        let word = &line[before.len()..];
        let range = TextRange::new(offset - TextSize::of(word), offset);
        let completions = match word.chars().next() {
            Some('%' | '@' | '#' | '!') => self.names_in_scope(word, range),
            _ if is_before_op_name(before) => match self.attributes(range.start()) {
                attributes if attributes.is_empty() => ops(),
                attributes => attributes,
            },
            _ => self.attributes(range.start()),
        };
        (range, completions)
    }

    /// The nearest definitions come first.
    fn names_in_scope(&self, word: &str, range: TextRange) -> Vec<Completion> {
        let definitions = self.names().definitions.iter().rev().filter(|it| {
            it.scope.contains_inclusive(range.start())
                && it.name.whole.start() != range.start()
                && self.text()[it.name.whole].starts_with(word)
        });
        let completion = |it: &crate::names::Definition| Completion {
            kind: CompletionKind::Name,
            text: self.text()[it.name.whole].to_owned(),
            detail: self.written_type(it).unwrap_or_default(),
        };
        definitions.take(MAX_NAMES).map(completion).collect()
    }

    /// Those that the op lacks, if a key of its own dictionary may start at `offset`.
    fn attributes(&self, offset: TextSize) -> Vec<Completion> {
        let Some((kind, written)) = self.op_awaiting_key(offset) else { return Vec::new() };
        let lacking =
            kind.attrs.iter().filter(|attr| written.iter().all(|it| it.text() != attr.name));
        let completion = |attr: &reknit_ir::AttrInfo| Completion {
            kind: CompletionKind::Attribute,
            text: attr.name.to_owned(),
            detail: match (attr.default)().as_ref().map(Attr::to_string) {
                Some(default) => format!("{}; by default {default}", attr.expected),
                None => attr.expected.to_owned(),
            },
        };
        lacking.map(completion).collect()
    }

    /// The op's kind, and its other tokens.
    fn op_awaiting_key(&self, offset: TextSize) -> Option<(OpKind, Vec<SyntaxToken>)> {
        let left = self.syntax().token_at_offset(offset).left_biased()?;
        let mut earlier = std::iter::successors(Some(left), SyntaxToken::prev_token);
        let previous = earlier.find(|token| !token.kind().is_trivia())?;
        let op = op_around(&previous)?;
        let kind = kind_of(&name_of(&op)?)?;
        let own: Vec<_> = tokens(&op).filter(|it| it.text_range().start() != offset).collect();
        let mut open = Vec::new();
        for token in own.iter().take_while(|it| it.text_range().start() < offset) {
            match token.kind() {
                kind if kind.closer().is_some() => open.push(kind),
                kind if open.last().and_then(|it| it.closer()) == Some(kind) => _ = open.pop(),
                _ => {}
            }
        }
        let is_in_dictionary = match (previous.kind(), &open[..]) {
            (SyntaxKind::LBrace | SyntaxKind::Comma, [SyntaxKind::LBrace])
            | (SyntaxKind::LBrace | SyntaxKind::Comma, [SyntaxKind::LAngle, SyntaxKind::LBrace]) => {
                true
            }
            // Until it has its `=`, the parser takes a dictionary for a region.
            (SyntaxKind::LBrace, []) => previous.parent()?.parent().as_ref() == Some(&op),
            _ => false,
        };
        is_in_dictionary.then_some((kind, own))
    }
}

/// Whether this start of a line is empty, or only names results.
fn is_before_op_name(before: &str) -> bool {
    let before = before.strip_suffix('"').unwrap_or(before).trim();
    let is_results = |it: &str| it.starts_with('%') && !it.contains(['=', '(', '{']);
    before.is_empty() || before.strip_suffix('=').is_some_and(is_results)
}

fn ops() -> Vec<Completion> {
    let completion = |kind: OpKind| Completion {
        kind: CompletionKind::Op,
        text: kind.name.to_owned(),
        detail: kind.summary.to_owned(),
    };
    OpKind::all().map(completion).collect()
}
