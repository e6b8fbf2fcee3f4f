//! The role of each token, by which an editor colours it.

use reknit_ir::parse_type;
use reknit_syntax::{SyntaxKind, SyntaxNode, SyntaxToken, TextRange, TextSize};

use crate::{Document, names::NameKind, ops::tokens};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Highlight {
    Op,
    Keyword,
    Function,
    Argument,
    Value,
    Type,
    /// The name of an attribute.
    Key,
    /// A dialect's attribute, or an alias of one.
    Attribute,
    Number,
    String,
    Location,
    Comment,
}

impl Document {
    /// The tokens that touch `range`, in order.
    pub fn highlights(&self, range: TextRange) -> Vec<(TextRange, Highlight)> {
        let mut highlights = Vec::new();
        self.highlight(&self.syntax(), range, &mut highlights);
        highlights.retain(|(it, _)| it.intersect(range).is_some());
        // Few editors take a token of several lines, as a long literal may be.
        let lines = |(token, role): (TextRange, Highlight)| {
            let text = &self.text()[token];
            reknit_syntax::lines(text).scan(token.start(), move |start, line| {
                let range = TextRange::at(*start, TextSize::of(line.trim_end()));
                *start += TextSize::of(line);
                Some((range, role))
            })
        };
        let mut highlights: Vec<_> =
            highlights.into_iter().flat_map(lines).filter(|it| !it.0.is_empty()).collect();
        highlights.sort_by_key(|(range, _)| range.start());
        highlights
    }

    fn highlight(
        &self,
        node: &SyntaxNode,
        range: TextRange,
        out: &mut Vec<(TextRange, Highlight)>,
    ) {
        let comments = node.children_with_tokens().filter(|it| it.kind() == SyntaxKind::Comment);
        out.extend(comments.map(|it| (it.text_range(), Highlight::Comment)));
        let own: Vec<_> = tokens(node).collect();
        for (at, token) in own.iter().enumerate() {
            let is_op_name = at == 0 && node.kind() == SyntaxKind::Op;
            let is_key = own.get(at + 1).is_some_and(|next| next.kind() == SyntaxKind::Equals);
            let role = match token.kind() {
                SyntaxKind::Word | SyntaxKind::Str if is_op_name => Some(Highlight::Op),
                SyntaxKind::Word | SyntaxKind::Str if is_key => Some(Highlight::Key),
                _ => self.role(token),
            };
            out.extend(role.map(|role| (token.text_range(), role)));
        }
        for child in node.children().filter(|it| it.text_range().intersect(range).is_some()) {
            self.highlight(&child, range, out);
        }
    }

    fn role(&self, token: &SyntaxToken) -> Option<Highlight> {
        let text = token.text();
        Some(match token.kind() {
            SyntaxKind::ValueName => {
                let definition = self.names().at(token.text_range().start());
                match definition.map(|(_, it)| self.names().definitions[it].kind) {
                    Some(NameKind::Argument) => Highlight::Argument,
                    _ => Highlight::Value,
                }
            }
            SyntaxKind::SymbolName => Highlight::Function,
            SyntaxKind::BangName => Highlight::Type,
            SyntaxKind::HashName => Highlight::Attribute,
            SyntaxKind::Compound if text.starts_with("dense") || text.starts_with("array") => {
                Highlight::Number
            }
            SyntaxKind::Compound => Highlight::Type,
            SyntaxKind::Word if parse_type(text).is_some() => Highlight::Type,
            SyntaxKind::Word | SyntaxKind::BlockName => Highlight::Keyword,
            SyntaxKind::Number => Highlight::Number,
            SyntaxKind::Str => Highlight::String,
            SyntaxKind::Location => Highlight::Location,
            _ => return None,
        })
    }
}
