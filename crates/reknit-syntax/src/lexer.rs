//! Splits text into tokens. A type, a literal or a location is one token, however long: that
//! keeps the tree small, and a reader can tokenize its inside when it needs to.

use rowan::{TextRange, TextSize};

use crate::{
    MAX_NESTING,
    SyntaxKind::{self, *},
};

/// How far beyond the end of a valid token the lexer may look, as at the `e+x` after a number.
pub(crate) const LOOKAHEAD: TextSize = TextSize::new(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: SyntaxKind,
    pub text: &'a str,
    pub start: TextSize,
}

impl Token<'_> {
    #[inline]
    pub fn range(&self) -> TextRange {
        TextRange::at(self.start, TextSize::of(self.text))
    }
}

/// All tokens of `text`, trivia included, as if it began at `start`.
pub fn tokenize(text: &str, start: TextSize) -> impl Iterator<Item = Token<'_>> {
    let mut lexer = Lexer { rest: text, start };
    std::iter::from_fn(move || lexer.token_or_trivia())
}

/// An iterator over the tokens of a text that are not trivia.
#[derive(Clone)]
pub struct Lexer<'a> {
    rest: &'a str,
    start: TextSize,
}

impl<'a> Lexer<'a> {
    /// Of `text`, as if it began at `start`.
    pub fn without_trivia(text: &'a str, start: TextSize) -> Lexer<'a> {
        Lexer { rest: text, start }
    }

    #[inline]
    fn token_or_trivia(&mut self) -> Option<Token<'a>> {
        let (kind, length) = first_token(self.rest)?;
        let start = self.start;
        Some(Token { kind, text: self.take_text(length), start })
    }

    #[inline]
    fn take_text(&mut self, length: usize) -> &'a str {
        let (text, rest) = self.rest.split_at(length);
        (self.rest, self.start) = (rest, self.start + TextSize::new(length as u32));
        text
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let token = self.token_or_trivia()?;
            if !token.kind.is_trivia() {
                return Some(token);
            }
        }
    }
}

#[inline]
fn first_token(text: &str) -> Option<(SyntaxKind, usize)> {
    let bytes = text.as_bytes();
    Some(match bytes {
        [] => return None,
        [b' ' | b'\t' | b'\n' | b'\r', ..] => {
            (Whitespace, skip(bytes, 1, |b| b.is_ascii_whitespace()))
        }
        // A byte order mark, which some editors leave in the text that they send.
        [0xef, 0xbb, 0xbf, ..] => (Whitespace, 3),
        [b'/', b'/', ..] => (Comment, line_end(bytes)),
        [b'{', b'-', b'#', ..] => (LMetadata, 3),
        [b'#', b'-', b'}', ..] => (RMetadata, 3),
        [b'-', b'>', ..] => (Arrow, 2),
        [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => (Number, number_end(bytes)),
        [b'"', ..] => closed(Str, bytes, string_end(bytes, 0)),
        [b'@', b'"', ..] => closed(SymbolName, bytes, string_end(bytes, 1)),
        [b'@', next, ..] if is_word(*next) => (SymbolName, skip(bytes, 1, is_word)),
        [b'^', next, ..] if is_word(*next) => (BlockName, skip(bytes, 1, is_word)),
        [b'%', next, ..] if is_word(*next) => {
            let end = skip(bytes, 1, |b| is_word(b) || b == b'-');
            match bytes[end..] {
                [b'#', b'0'..=b'9', ..] => {
                    (ValueName, skip(bytes, end + 1, |b| b.is_ascii_digit()))
                }
                _ => (ValueName, end),
            }
        }
        [b'#', next, ..] if is_word(*next) => with_angles(HashName, HashName, bytes),
        [b'!', next, ..] if is_word(*next) => with_angles(BangName, BangName, bytes),
        [b'l', b'o', b'c', b'(', ..] => closed(Location, bytes, group_end(bytes, 3, b')')),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => with_angles(Word, Compound, bytes),
        [b'(', ..] => (LParen, 1),
        [b')', ..] => (RParen, 1),
        [b'[', ..] => (LBracket, 1),
        [b']', ..] => (RBracket, 1),
        [b'{', ..] => (LBrace, 1),
        [b'}', ..] => (RBrace, 1),
        [b'<', ..] => (LAngle, 1),
        [b'>', ..] => (RAngle, 1),
        [b',', ..] => (Comma, 1),
        [b':', ..] => (Colon, 1),
        [b'=', ..] => (Equals, 1),
        [b'?' | b'*' | b'+' | b'-' | b'|', ..] => (Punct, 1),
        // What follows a stray character is seldom worth errors of its own.
        _ => (Invalid, line_end(bytes)),
    })
}

/// A table that tells which bytes are among `members`.
const fn byte_set(members: &[u8]) -> [bool; 256] {
    let (mut set, mut at) = ([false; 256], 0);
    while at < members.len() {
        set[members[at] as usize] = true;
        at += 1;
    }
    set
}

fn is_word(byte: u8) -> bool {
    static WORD: [bool; 256] =
        byte_set(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$");
    WORD[usize::from(byte)]
}

fn skip(bytes: &[u8], from: usize, keep: impl Fn(u8) -> bool) -> usize {
    from + bytes[from..].iter().take_while(|&&byte| keep(byte)).count()
}

fn line_end(bytes: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())
}

/// A token that is never closed spoils the rest of its line, and no more.
fn closed(kind: SyntaxKind, bytes: &[u8], end: Option<usize>) -> (SyntaxKind, usize) {
    end.map_or_else(|| (Invalid, line_end(bytes)), |end| (kind, end))
}

fn with_angles(plain: SyntaxKind, compound: SyntaxKind, bytes: &[u8]) -> (SyntaxKind, usize) {
    let end = skip(bytes, 1, is_word);
    match bytes.get(end) {
        Some(b'<') => closed(compound, bytes, group_end(bytes, end, b'>')),
        _ => (plain, end),
    }
}

fn number_end(bytes: &[u8]) -> usize {
    let digits = |from| skip(bytes, from, |b| b.is_ascii_digit());
    if let [b'0', b'x', next, ..] = bytes
        && next.is_ascii_hexdigit()
    {
        return skip(bytes, 2, |b| b.is_ascii_hexdigit());
    }
    let mut end = digits(1);
    if bytes.get(end) == Some(&b'.') {
        end = digits(end + 1);
    }
    match bytes[end..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] => {
            digits(end + 2)
        }
        _ => end,
    }
}

/// The end of the string whose opening quote is at `quote`.
fn string_end(bytes: &[u8], quote: usize) -> Option<usize> {
    let mut at = quote + 1;
    loop {
        at += memchr::memchr3(b'"', b'\\', b'\n', bytes.get(at..)?)?;
        match bytes[at] {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => return None,
        }
    }
}

/// The end of the group that opens at `at`. It may span lines, but holds no SSA value or other
/// sign of the next statement, which bounds the damage of a missing bracket.
fn group_end(bytes: &[u8], mut at: usize, close: u8) -> Option<usize> {
    static NOTABLE: [bool; 256] = byte_set(b"\"%\n<>()");
    let (open, mut depth) = (bytes[at], 0usize);
    loop {
        at = skip(bytes, at, |byte| !NOTABLE[usize::from(byte)]);
        match *bytes.get(at)? {
            b'"' => at = string_end(bytes, at)? - 1,
            b'%' => return None,
            b'\n' if bytes[at + 1..].starts_with(b"#loc") => return None,
            // Or else each of many unclosed lines would look through all the others.
            b'\n' if depth > MAX_NESTING => return None,
            b'>' if bytes[at - 1] == b'-' => {}
            byte if byte == open => depth += 1,
            byte if byte == close && depth == 1 => return Some(at + 1),
            byte if byte == close => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}
