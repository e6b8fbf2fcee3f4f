//! Reading the tokens of an op, or the inside of a compound token.

use std::borrow::Cow;

use reknit_syntax::{Element, Elements, Lexer, Node, SyntaxKind, TextRange, TextSize, Token};
use smol_str::SmolStr;

use super::{Result, fail};

/// A run of tokens without trivia. A nested node appears as one token of the node's kind.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    next: Option<Token<'a>>,
    /// The tokens after `next`.
    rest: Rest<'a>,
    previous: Option<Token<'a>>,
    end: TextSize,
}

#[derive(Clone)]
enum Rest<'a> {
    /// With the last node that it gave as a token.
    OfNode(Elements<'a>, Option<Node<'a>>),
    OfText(Lexer<'a>),
}

impl<'a> Rest<'a> {
    fn next(&mut self) -> Option<Token<'a>> {
        match self {
            Rest::OfText(lexer) => lexer.next(),
            Rest::OfNode(elements, last_node) => match elements.next()? {
                Element::Token(token) => Some(token),
                Element::Node(node) => {
                    *last_node = Some(node);
                    Some(Token { kind: node.kind(), text: "{", start: node.range().start() })
                }
            },
        }
    }
}

impl<'a> Cursor<'a> {
    fn new(mut rest: Rest<'a>, end: TextSize) -> Cursor<'a> {
        Cursor { next: rest.next(), rest, previous: None, end }
    }

    pub(super) fn of_node(node: Node<'a>) -> Cursor<'a> {
        Cursor::new(Rest::OfNode(node.elements(), None), node.range().end())
    }

    pub(super) fn of_text(text: &'a str, start: TextSize) -> Cursor<'a> {
        Cursor::new(Rest::OfText(Lexer::without_trivia(text, start)), start + TextSize::of(text))
    }

    /// The tokens between the brackets of a compound token.
    pub(super) fn inside(token: Token<'a>) -> Cursor<'a> {
        let (_, inside) = split(token);
        Cursor::of_text(inside.text, inside.start)
    }

    pub(crate) fn peek(&self) -> Option<Token<'a>> {
        self.next
    }

    /// The kind of the token after the next one.
    pub(crate) fn second(&self) -> Option<SyntaxKind> {
        self.rest.clone().next().map(|token| token.kind)
    }

    pub(crate) fn at(&self, kind: SyntaxKind) -> bool {
        self.next.is_some_and(|token| token.kind == kind)
    }

    /// Whether the last token has been consumed, and is of this kind.
    pub(super) fn is_at_end_after(&self, kind: SyntaxKind) -> bool {
        self.next.is_none() && self.previous.is_some_and(|token| token.kind == kind)
    }

    /// The place of the next token, or the end.
    pub(crate) fn here(&self) -> TextRange {
        self.peek().map_or(TextRange::empty(self.end), |token| token.range())
    }

    pub(crate) fn next(&mut self) -> Option<Token<'a>> {
        let token = self.next?;
        (self.previous, self.next) = (Some(token), self.rest.next());
        Some(token)
    }

    pub(crate) fn eat(&mut self, kind: SyntaxKind) -> Option<Token<'a>> {
        if self.at(kind) { self.next() } else { None }
    }

    #[inline]
    pub(crate) fn eat_text(&mut self, text: &str) -> bool {
        self.peek().is_some_and(|token| token.text == text) && self.next().is_some()
    }

    pub(super) fn eat_node(&mut self, kind: SyntaxKind) -> Option<Node<'a>> {
        let Rest::OfNode(_, node) = self.rest else { return None };
        self.eat(kind).and(node)
    }

    pub(crate) fn expect(&mut self, kind: SyntaxKind, what: &str) -> Result<Token<'a>> {
        self.eat(kind).map_or_else(|| self.unexpected(what), Ok)
    }

    /// Consumes each of the space-separated `words`, which may be punctuation.
    pub(crate) fn expect_text(&mut self, words: &str) -> Result<()> {
        if words.len() == 1 && self.eat_text(words) {
            return Ok(());
        }
        let missing = words.split(' ').find(|word| !self.eat_text(word));
        missing.map_or(Ok(()), |word| self.unexpected(&format!("`{word}`")))
    }

    pub(crate) fn unexpected<T>(&self, expected: &str) -> Result<T> {
        let Some(token) = self.peek() else {
            let last = self.previous.map_or(self.here(), |token| token.range());
            return fail(last, format!("expected {expected} after this"));
        };
        let shown = &token.text[..token.text.floor_char_boundary(40)];
        let ellipsis = if shown.len() < token.text.len() { "…" } else { "" };
        fail(token.range(), format!("expected {expected}, found `{shown}{ellipsis}`"))
    }

    pub(super) fn finish(&self) -> Result<()> {
        self.peek().map_or(Ok(()), |_| self.unexpected("nothing more"))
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
        let text = match self.peek().map(|token| token.text) {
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
    let Some(open) = token.text.bytes().position(|byte| matches!(byte, b'<' | b'(')) else {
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
    match without_quotes(text) {
        plain if !plain.contains('\\') => plain.into(),
        _ => String::from_utf8_lossy(&unquote_bytes(text)).into(),
    }
}

fn without_quotes(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// The content of a string literal, whose escapes may stand for any bytes.
pub(crate) fn unquote_bytes(text: &str) -> Cow<'_, [u8]> {
    let text = without_quotes(text);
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
