//! Builds the tree. The parser knows no op's grammar: an op runs, with its brackets balanced,
//! up to its location or to the first token that can only start the next op.

use rowan::{GreenNode, TextRange, TextSize};

use crate::{
    SourceError,
    SyntaxKind::{self, *},
    SyntaxNode, Token,
    builder::Builder,
    tokenize,
};

/// How deep brackets and regions may nest, so that readers of the tree can recurse.
pub const MAX_NESTING: usize = 128;
const MAX_RESULTS: usize = 8000;
/// Enough to see past the names of that many results.
const LOOKAHEAD: usize = 1 << 14;

/// A tree that holds every byte of the text, whatever errors there were.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parse {
    pub green: GreenNode,
    pub errors: Vec<SourceError>,
}

impl Parse {
    pub fn syntax(&self) -> SyntaxNode {
        SyntaxNode::new_root(self.green.clone())
    }
}

pub fn parse(text: &str) -> Parse {
    let mut parser = Parser {
        text,
        unread: Box::new(tokenize(text, 0.into()).filter(|token| !token.kind.is_trivia())),
        tokens: Vec::new(),
        next: 0,
        emitted: 0.into(),
        depth: 0,
        builder: Builder::new(),
        errors: Vec::new(),
    };
    parser.read_ahead();
    parser.file();
    parser.suspect_a_cut();
    Parse { green: parser.builder.finish(File), errors: parser.errors }
}

struct Parser<'a> {
    text: &'a str,
    /// The tokens without trivia, which is emitted from the text between them.
    unread: Box<dyn Iterator<Item = Token<'a>> + 'a>,
    /// A window on them, from before the previous one. All at once would be far larger than the text.
    tokens: Vec<Token<'a>>,
    next: usize,
    emitted: TextSize,
    depth: usize,
    builder: Builder,
    errors: Vec<SourceError>,
}

impl<'a> Parser<'a> {
    fn file(&mut self) {
        while let Some(kind) = self.nth(0) {
            match kind {
                _ if self.at_alias() => self.node(Alias, |p| {
                    p.bump();
                    p.bump();
                    p.run_of_tokens();
                }),
                LMetadata => self.node(Metadata, Self::metadata),
                _ => self.statement(),
            }
        }
        self.trivia();
    }

    fn metadata(&mut self) {
        let open = self.bump();
        while self.nth(0).is_some_and(|kind| kind != RMetadata) {
            self.bump();
        }
        self.close(open, RMetadata);
    }

    fn statement(&mut self) {
        if self.results_length().is_some() || matches!(self.nth(0), Some(Word | Str)) {
            return self.node(Op, Self::op);
        }
        self.node(Skipped, |p| {
            let token = p.bump();
            if token.kind != Invalid {
                p.error(token.range(), format!("expected an op, found {}", quoted(token)));
            }
            while p.nth(0).is_some() && !p.at_line_start() {
                p.bump();
            }
        });
    }

    fn op(&mut self) {
        if let Some(length) = self.results_length() {
            self.node(Results, |p| (0..length).for_each(|_| _ = p.bump()));
        }
        if matches!(self.nth(0), Some(Word | Str | Invalid)) {
            self.bump();
            self.run_of_tokens();
        } else if self.previous().kind == Comma {
            let way_out = "name them together, as in `%all:9000`";
            self.give_up(
                self.previous(),
                format!("more than {MAX_RESULTS} results have names; {way_out}"),
            );
        } else {
            self.error(self.previous().range(), "expected the name of an op after `=`");
        }
    }

    /// Consumes tokens and regions up to the start of the next statement.
    fn run_of_tokens(&mut self) {
        let mut open: Vec<Token<'a>> = Vec::new();
        while let Some(kind) = self.nth(0) {
            let is_next_statement = match open.last() {
                None => kind == RBrace || self.at_statement(),
                Some(bracket) => self.at_line_start() && self.at_statement_within(bracket.kind),
            };
            if is_next_statement {
                break;
            }
            if kind == LBrace && open.iter().all(|it| it.kind == LParen) && self.at_region() {
                self.region();
                continue;
            }
            let token = self.bump();
            match kind {
                Location if open.is_empty() => break,
                // The token took the rest of its line, and with it any closing brackets.
                Invalid if self.at_line_start() => return,
                _ if kind.closer().is_some() => {
                    open.push(token);
                    if self.depth + open.len() > MAX_NESTING {
                        return self.give_up(token, too_deep());
                    }
                }
                _ if kind.is_closer() => self.match_bracket(&mut open, token),
                _ => {}
            }
        }
        if let Some(&bracket) = open.last() {
            self.unclosed(bracket);
        }
    }

    fn match_bracket(&mut self, open: &mut Vec<Token<'a>>, closer: Token<'a>) {
        match open.iter().rposition(|it| it.kind.closer() == Some(closer.kind)) {
            Some(at) => {
                if let Some(&skipped) = open.get(at + 1) {
                    self.unclosed(skipped);
                }
                open.truncate(at);
            }
            None => {
                self.error(closer.range(), format!("unexpected {}", quoted(closer)));
                open.pop();
            }
        }
    }

    fn region(&mut self) {
        self.depth += 1;
        self.node(Region, |p| {
            let open = p.bump();
            if p.depth > MAX_NESTING {
                return p.give_up(open, too_deep());
            }
            while !matches!(p.nth(0), None | Some(RBrace | LMetadata)) && !p.at_alias() {
                match p.nth(0) {
                    Some(BlockName) => p.node(BlockLabel, Self::block_label),
                    _ => p.statement(),
                }
            }
            p.close(open, RBrace);
        });
        self.depth -= 1;
    }

    fn block_label(&mut self) {
        self.bump();
        if self.nth(0) == Some(LParen) {
            let (open, mut depth) = (self.bump(), 0);
            while let Some(kind) = self.nth(0) {
                match kind {
                    RParen if depth == 0 => break,
                    RParen => depth -= 1,
                    LParen => depth += 1,
                    _ if self.at_line_start() && self.at_statement_within(LParen) => break,
                    _ => {}
                }
                self.bump();
            }
            self.close(open, RParen);
        }
        if self.nth(0) == Some(Colon) {
            self.bump();
        } else {
            self.error(self.previous().range(), "expected `:` after a block's label");
        }
    }

    /// The number of tokens in `%a, %b:2 =`, if that comes next. Too long a list ends at a comma.
    fn results_length(&self) -> Option<usize> {
        let mut length = 0;
        loop {
            self.nth(length).filter(|&kind| kind == ValueName)?;
            length += 1;
            if (self.nth(length), self.nth(length + 1)) == (Some(Colon), Some(Number)) {
                length += 2;
            }
            match self.nth(length)? {
                Equals => return Some(length + 1),
                Comma if length + 1 >= 2 * MAX_RESULTS && self.at_line_start() => {
                    return Some(length + 1);
                }
                Comma => length += 1,
                _ => return None,
            }
        }
    }

    fn at_alias(&self) -> bool {
        matches!(self.nth(0), Some(HashName | BangName)) && self.nth(1) == Some(Equals)
    }

    /// Whether the next token, outside all brackets, starts a statement.
    fn at_statement(&self) -> bool {
        let (token, previous) = (self.tokens[self.next], self.previous());
        let continues = matches!(previous.kind, Comma | Equals | Colon | Arrow);
        match token.kind {
            ValueName => {
                !continues && previous.text != "scf.for" && self.results_length().is_some()
            }
            BlockName => self.at_line_start(),
            LMetadata => true,
            Str => !continues && previous.text != "wraps" && self.nth(1) == Some(LParen),
            Word => !continues && previous.text != "applies" && is_op_name(token.text),
            _ => self.at_alias(),
        }
    }

    /// The same inside an unclosed `bracket`, where more can be a continuation.
    fn at_statement_within(&self, bracket: SyntaxKind) -> bool {
        match self.nth(0) {
            Some(RBrace) => bracket != LBrace,
            _ => self.previous().kind.closer().is_none() && self.at_statement(),
        }
    }

    /// Whether the `{` that comes next opens a region, rather than a dictionary.
    fn at_region(&self) -> bool {
        if self.previous().text == "attributes" || self.previous().kind == Equals {
            return false;
        }
        match (self.nth(1), self.nth(2)) {
            (Some(Str), next) => !matches!(next, Some(Equals | Comma | RBrace)),
            (Some(Word), Some(RBrace)) => is_terminator_name(self.tokens[self.next + 1].text),
            (Some(Word), next) => !matches!(next, Some(Equals | Comma)),
            (Some(RBrace), _) => false,
            _ => true,
        }
    }

    fn at_line_start(&self) -> bool {
        let end = self.tokens.get(self.next).map_or(TextSize::of(self.text), |token| token.start);
        self.next == 0
            || self.text[TextRange::new(self.previous().range().end(), end)].contains(['\n', '\r'])
    }

    fn nth(&self, ahead: usize) -> Option<SyntaxKind> {
        self.tokens.get(self.next + ahead).map(|token| token.kind)
    }

    fn previous(&self) -> Token<'a> {
        self.tokens[self.next - 1]
    }

    fn node(&mut self, kind: SyntaxKind, content: impl FnOnce(&mut Self)) {
        self.trivia();
        let start = self.builder.start();
        content(self);
        self.builder.node(kind, start);
    }

    fn bump(&mut self) -> Token<'a> {
        self.trivia();
        let token = self.tokens[self.next];
        if token.kind == Invalid {
            let mut message = invalid_token_message(token);
            if message.ends_with("closed") && token.range().end() == TextSize::of(self.text) {
                message += CUT_SHORT;
            }
            self.error(token.range(), message);
        }
        self.builder.token(token.kind, token.text);
        self.emitted = token.range().end();
        self.next += 1;
        if self.tokens.len() - self.next == LOOKAHEAD {
            self.read_ahead();
        }
        token
    }

    fn read_ahead(&mut self) {
        self.next -= self.tokens.drain(..self.next.saturating_sub(1)).len();
        self.tokens.extend(self.unread.by_ref().take(2 * LOOKAHEAD));
    }

    fn trivia(&mut self) {
        let end = self.tokens.get(self.next).map_or(TextSize::of(self.text), |token| token.start);
        for token in tokenize(&self.text[TextRange::new(self.emitted, end)], self.emitted) {
            self.builder.token(token.kind, token.text);
        }
        self.emitted = end;
    }

    fn close(&mut self, open: Token<'a>, closer: SyntaxKind) {
        if self.nth(0) == Some(closer) { _ = self.bump() } else { self.unclosed(open) }
    }

    fn unclosed(&mut self, open: Token<'a>) {
        let message = format!("this {} is never closed", quoted(open));
        match self.nth(0) {
            Some(_) => self.error(open.range(), message),
            None if self.errors.last().is_some_and(|it| it.range.start() > open.start) => {}
            None => self.error(open.range(), message + CUT_SHORT),
        }
    }

    /// Printers end their last line, so a fault in one that is left open is most likely a cut.
    fn suspect_a_cut(&mut self) {
        let Some(last_line) = self.text.rfind('\n') else { return };
        let is_whole = self.text.ends_with('}');
        let is_on_it = |error: &&mut SourceError| usize::from(error.range.start()) > last_line;
        if let Some(error) = self.errors.iter_mut().rfind(is_on_it)
            && !is_whole
            && !error.message.ends_with(CUT_SHORT)
        {
            error.message += CUT_SHORT;
        }
    }

    fn give_up(&mut self, at: Token<'a>, message: String) {
        let count = self.errors.len();
        self.node(Skipped, |p| {
            while p.nth(0).is_some() {
                p.bump();
            }
        });
        self.errors.truncate(count);
        self.error(at.range(), message);
    }

    fn error(&mut self, range: TextRange, message: impl Into<String>) {
        self.errors.push(SourceError::new(range, message));
    }
}

fn too_deep() -> String {
    format!("brackets and regions nest more than {MAX_NESTING} deep")
}

fn is_op_name(word: &str) -> bool {
    word.contains('.') || matches!(word, "return" | "call" | "module")
}

fn is_terminator_name(word: &str) -> bool {
    matches!(word.rsplit('.').next(), Some("return" | "yield" | "fetch"))
}

const CUT_SHORT: &str = ": is the file cut short?";

fn quoted(token: Token<'_>) -> String {
    match token.text.char_indices().nth(40) {
        Some((end, _)) => format!("`{}…`", &token.text[..end]),
        None => format!("`{}`", token.text),
    }
}

fn invalid_token_message(token: Token<'_>) -> String {
    let first = token.text.chars().next().unwrap_or_default();
    let opens = first.is_ascii_alphabetic() || "_#!@\"".contains(first);
    match token.text.find(['"', '<', '(']).filter(|_| opens).map(|at| &token.text[..=at]) {
        Some(opening) if opening.ends_with('"') => "this string is never closed".to_owned(),
        Some(text) if first == '!' => {
            format!(
                "the brackets are unbalanced: this {} is never closed",
                quoted(Token { text, ..token })
            )
        }
        Some(text) => format!("this {} is never closed", quoted(Token { text, ..token })),
        None => format!("unexpected character `{}`", first.escape_debug()),
    }
}
