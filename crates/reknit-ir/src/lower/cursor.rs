//! Reading the tokens of an op, or the inside of a compound token.

use std::borrow::Cow;

use reknit_syntax::{GreenNodeData, NodeOrToken, SyntaxKind, TextRange, TextSize, Token, tokenize};
use smol_str::SmolStr;

use super::{Result, fail};

/// A node of the green tree, and its offset. Unlike a `SyntaxNode`, it allocates nothing.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    green: &'a GreenNodeData,
    start: TextSize,
}

impl<'a> Node<'a> {
    pub(super) fn root(green: &'a GreenNodeData) -> Node<'a> {
        Node { green, start: 0.into() }
    }

    pub(super) fn kind(self) -> SyntaxKind {
        self.green.kind().into()
    }

    pub(super) fn range(self) -> TextRange {
        TextRange::at(self.start, self.green.text_len())
    }

    /// Its nodes, without its tokens.
    pub(super) fn children(self) -> impl Iterator<Item = Node<'a>> {
        let mut end = self.start;
        self.green.children().filter_map(move |child| {
            let start = end;
            end += child.text_len();
            Some(Node { green: child.into_node()?, start })
        })
    }
}

/// A run of tokens without trivia. A nested node appears as one token of the node's kind.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    tokens: Vec<Token<'a>>,
    nodes: Vec<Node<'a>>,
    next: usize,
    end: TextSize,
}

impl<'a> Cursor<'a> {
    pub(super) fn of_node(node: Node<'a>) -> Cursor<'a> {
        let (mut tokens, mut nodes) = (Vec::with_capacity(node.green.children().len()), Vec::new());
        let mut start = node.start;
        for child in node.green.children() {
            match child {
                NodeOrToken::Token(token) if SyntaxKind::from(token.kind()).is_trivia() => {}
                NodeOrToken::Token(token) => {
                    tokens.push(Token { kind: token.kind().into(), text: token.text(), start });
                }
                NodeOrToken::Node(green) => {
                    tokens.push(Token { kind: green.kind().into(), text: "{", start });
                    nodes.push(Node { green, start });
                }
            }
            start += child.text_len();
        }
        Cursor { tokens, nodes, next: 0, end: node.range().end() }
    }

    pub(super) fn of_text(text: &'a str, start: TextSize) -> Cursor<'a> {
        let tokens = tokenize(text, start).filter(|token| !token.kind.is_trivia()).collect();
        Cursor { tokens, nodes: Vec::new(), next: 0, end: start + TextSize::of(text) }
    }

    /// The tokens between the brackets of a compound token.
    pub(super) fn inside(token: Token<'a>) -> Cursor<'a> {
        let (_, inside) = split(token);
        Cursor::of_text(inside.text, inside.start)
    }

    pub(crate) fn nth(&self, ahead: usize) -> Option<Token<'a>> {
        self.tokens.get(self.next + ahead).copied()
    }

    pub(crate) fn at(&self, kind: SyntaxKind) -> bool {
        self.nth_is(0, kind)
    }

    pub(crate) fn nth_is(&self, ahead: usize, kind: SyntaxKind) -> bool {
        self.nth(ahead).is_some_and(|token| token.kind == kind)
    }

    /// The place of the next token, or the end.
    pub(crate) fn here(&self) -> TextRange {
        self.nth(0).map_or(TextRange::empty(self.end), |token| token.range())
    }

    pub(crate) fn next(&mut self) -> Option<Token<'a>> {
        self.nth(0).inspect(|_| self.next += 1)
    }

    pub(crate) fn eat(&mut self, kind: SyntaxKind) -> Option<Token<'a>> {
        if self.at(kind) { self.next() } else { None }
    }

    pub(crate) fn eat_text(&mut self, text: &str) -> bool {
        self.nth(0).is_some_and(|token| token.text == text) && self.next().is_some()
    }

    pub(super) fn eat_node(&mut self, kind: SyntaxKind) -> Option<Node<'a>> {
        let start = self.eat(kind)?.start;
        self.nodes.iter().copied().find(|node| node.start == start)
    }

    pub(crate) fn expect(&mut self, kind: SyntaxKind, what: &str) -> Result<Token<'a>> {
        self.eat(kind).map_or_else(|| self.unexpected(what), Ok)
    }

    /// Consumes each of the space-separated `words`, which may be punctuation.
    pub(crate) fn expect_text(&mut self, words: &str) -> Result<()> {
        let missing = words.split(' ').find(|word| !self.eat_text(word));
        missing.map_or(Ok(()), |word| self.unexpected(&format!("`{word}`")))
    }

    pub(crate) fn unexpected<T>(&self, expected: &str) -> Result<T> {
        let Some(token) = self.nth(0) else {
            let last = self.tokens.last().map_or(self.here(), Token::range);
            return fail(last, format!("expected {expected} after this"));
        };
        let shown = &token.text[..token.text.floor_char_boundary(40)];
        let ellipsis = if shown.len() < token.text.len() { "…" } else { "" };
        fail(token.range(), format!("expected {expected}, found `{shown}{ellipsis}`"))
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.nth(0).map_or(Ok(()), |_| self.unexpected("nothing more"))
    }

    /// Reads `open item, item close`.
    pub(crate) fn list<T>(
        &mut self,
        [open, close]: [&str; 2],
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect_text(open)?;
        let mut items = Vec::new();
        while !self.eat_text(close) {
            if !items.is_empty() && !self.eat_text(",") {
                return self.unexpected(&format!("`,` or `{close}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Reads a number, or a truth value as one.
    pub(crate) fn number<T: std::str::FromStr>(&mut self, what: &str) -> Result<T> {
        let text = match self.nth(0).map(|token| token.text) {
            Some("true") => "1",
            Some("false") => "0",
            text => text.unwrap_or_default(),
        };
        let number = text.parse().or_else(|_| self.unexpected(what))?;
        self.next();
        Ok(number)
    }

    pub(crate) fn ints(&mut self) -> Result<Vec<i64>> {
        self.list(["[", "]"], |cursor| cursor.number("an integer"))
    }

    /// Reads a bare word or a string.
    pub(crate) fn key(&mut self) -> Result<SmolStr> {
        match self.eat(SyntaxKind::Word) {
            Some(word) => Ok(word.text.into()),
            None => Ok(unquote(self.expect(SyntaxKind::Str, "a name")?.text)),
        }
    }

    pub(crate) fn symbol_name(&mut self) -> Result<SmolStr> {
        Ok(unquote(&self.expect(SyntaxKind::SymbolName, "a name such as `@main`")?.text[1..]))
    }

    /// Skips a bracketed group, and gives its text with the spacing that MLIR prints.
    pub(crate) fn group_text(&mut self) -> String {
        let (mut text, mut depth) = (String::new(), 0usize);
        while let Some(token) = self.next() {
            text += if token.kind == SyntaxKind::Comma { ", " } else { token.text };
            match token.kind {
                SyntaxKind::LBracket => depth += 1,
                SyntaxKind::RBracket if depth > 1 => depth -= 1,
                SyntaxKind::RBracket => break,
                _ => {}
            }
        }
        text
    }
}

/// The word of a compound token, and the text between its brackets.
pub(super) fn split(token: Token<'_>) -> (&str, Token<'_>) {
    let Some(open) = token.text.find(['<', '(']) else {
        return (token.text, Token { text: "", start: token.range().end(), ..token });
    };
    let start = token.start + TextSize::new(open as u32 + 1);
    // Within another token, one may be left open.
    let rest = &token.text[open + 1..];
    let text = rest.strip_suffix(['>', ')']).unwrap_or(rest);
    (&token.text[..open], Token { text, start, ..token })
}

/// The content of a string literal that is a name. Text without quotes is given back as it is.
pub(super) fn unquote(text: &str) -> SmolStr {
    String::from_utf8_lossy(&unquote_bytes(text)).into()
}

/// The content of a string literal, whose escapes may stand for any bytes.
pub(super) fn unquote_bytes(text: &str) -> Cow<'_, [u8]> {
    let text = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text);
    if !text.contains('\\') {
        return text.as_bytes().into();
    }
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    while !rest.is_empty() {
        let hex = |digits| const_hex::decode_to_array::<_, 1>(digits).ok();
        let (byte, length) = match *rest {
            [b'\\', high, low, ..] if let Some([byte]) = hex([high, low]) => (byte, 3),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes.into()
}
