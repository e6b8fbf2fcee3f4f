//! Builds the tree. The parser knows no op's grammar: an op runs, with its brackets balanced,
//! up to its location or to the first token that can only start the next op.

mod reparse;

use rowan::{TextRange, TextSize};
use smallvec::SmallVec;

pub use self::reparse::reparse;
use crate::{
    Parse, SourceError,
    SyntaxKind::{self, *},
    Token, TokenSlice,
    tokens::Tokens,
    tree::NodeData,
};

/// How deep brackets and regions may nest, so that readers of the tree can recurse.
pub const MAX_NESTING: usize = 128;
const MAX_RESULTS: usize = 8000;
/// A guess from exported models, which spares the array of nodes its growing.
const TOKENS_PER_NODE: usize = 4;

pub fn parse(text: &str) -> Parse {
    parse_tokens(text, Tokens::of(text))
}

fn parse_tokens(text: &str, tokens: Tokens) -> Parse {
    let mut parser = Parser::new(text, &tokens);
    parser.nodes.reserve(tokens.len() / TOKENS_PER_NODE);
    parser.node(File, |p| while p.item() {});
    parser.suspect_a_cut();
    let Parser { nodes, errors, .. } = parser;
    Parse { tokens, nodes, errors }
}

struct Parser<'a> {
    text: &'a str,
    tokens: TokenSlice<'a>,
    next: usize,
    /// The number of regions around the next token.
    depth: usize,
    nodes: Vec<NodeData>,
    errors: Vec<SourceError>,
}

/// The indices of the brackets that are not closed yet.
type OpenBrackets = SmallVec<[usize; 8]>;

impl<'a> Parser<'a> {
    fn new(text: &'a str, tokens: &'a Tokens) -> Parser<'a> {
        let tokens = tokens.slice(text, 0..tokens.len());
        Parser { text, tokens, next: 0, depth: 0, nodes: Vec::new(), errors: Vec::new() }
    }

    /// Parses the next item of the file, or of the region that it is in. False if there is no more.
    fn item(&mut self) -> bool {
        let is_in_region = self.depth > 0;
        match self.nth(0) {
            None => return false,
            Some(RBrace | LMetadata) if is_in_region => return false,
            _ if is_in_region && self.at_alias() => return false,
            Some(BlockName) if is_in_region => self.node(BlockLabel, Self::block_label),
            Some(LMetadata) => self.node(Metadata, Self::metadata),
            _ if self.at_alias() => self.node(Alias, |p| {
                p.next += 2;
                p.run_of_tokens();
            }),
            _ => self.statement(),
        }
        true
    }

    fn metadata(&mut self) {
        let open = self.bump();
        while self.nth(0).is_some_and(|kind| kind != RMetadata) {
            self.bump();
        }
        self.close(open, RMetadata);
    }

    fn statement(&mut self) {
        let results_length = self.results_length();
        if results_length.is_some() || matches!(self.nth(0), Some(Word | Str)) {
            return self.node(Op, |p| p.op(results_length));
        }
        self.node(Skipped, |p| {
            p.bump();
            let token = p.previous();
            if token.kind != Invalid {
                p.error(token.range(), format!("expected an op, found {}", quoted(token)));
            }
            while p.nth(0).is_some() && !p.at_line_start() {
                p.bump();
            }
        });
    }

    fn op(&mut self, results_length: Option<usize>) {
        if let Some(length) = results_length {
            self.node(Results, |p| p.next += length);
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
        let mut open = OpenBrackets::new();
        while let Some(kind) = self.nth(0) {
            let is_next_statement = match open.last() {
                None => kind == RBrace || self.at_statement(),
                Some(&bracket) => {
                    self.at_statement_within(self.kind(bracket)) && self.at_line_start()
                }
            };
            if is_next_statement {
                break;
            }
            if kind == LBrace && open.iter().all(|&it| self.kind(it) == LParen) && self.at_region()
            {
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
                        return self.give_up(self.previous(), too_deep());
                    }
                }
                _ if kind.is_closer() => self.match_bracket(&mut open, kind),
                _ => {}
            }
        }
        if let Some(&bracket) = open.last() {
            self.unclosed(bracket);
        }
    }

    fn match_bracket(&mut self, open: &mut OpenBrackets, closer: SyntaxKind) {
        match open.iter().rposition(|&it| self.kind(it).closer() == Some(closer)) {
            Some(at) => {
                if let Some(&skipped) = open.get(at + 1) {
                    self.unclosed(skipped);
                }
                open.truncate(at);
            }
            None => {
                let closer = self.previous();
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
                return p.give_up(p.previous(), too_deep());
            }
            while p.item() {}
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
        let continues = || matches!(self.kind(self.next - 1), Comma | Equals | Colon | Arrow);
        let follows = |word: &str| self.previous().text == word;
        match self.kind(self.next) {
            ValueName => !continues() && self.results_length().is_some() && !follows("scf.for"),
            BlockName => self.at_line_start(),
            LMetadata => true,
            Str => !continues() && self.nth(1) == Some(LParen) && !follows("wraps"),
            Word => {
                !continues() && is_op_name(self.tokens.token(self.next).text) && !follows("applies")
            }
            _ => self.at_alias(),
        }
    }

    /// The same inside an unclosed `bracket`, where more can be a continuation.
    fn at_statement_within(&self, bracket: SyntaxKind) -> bool {
        match self.nth(0) {
            Some(RBrace) => bracket != LBrace,
            _ => self.kind(self.next - 1).closer().is_none() && self.at_statement(),
        }
    }

    /// Whether the `{` that comes next opens a region, rather than a dictionary.
    fn at_region(&self) -> bool {
        if self.previous().text == "attributes" || self.previous().kind == Equals {
            return false;
        }
        match (self.nth(1), self.nth(2)) {
            (Some(Str), next) => !matches!(next, Some(Equals | Comma | RBrace)),
            (Some(Word), Some(RBrace)) => is_terminator_name(self.tokens.token(self.next + 1).text),
            (Some(Word), next) => !matches!(next, Some(Equals | Comma)),
            (Some(RBrace), _) => false,
            _ => true,
        }
    }

    fn at_line_start(&self) -> bool {
        let ranges = self.tokens.ranges();
        let end = ranges.get(self.next).map_or(TextSize::of(self.text), |next| next.start());
        self.next == 0
            || self.text[TextRange::new(ranges[self.next - 1].end(), end)].contains(['\n', '\r'])
    }

    fn nth(&self, ahead: usize) -> Option<SyntaxKind> {
        self.tokens.kinds().get(self.next + ahead).copied()
    }

    fn kind(&self, token: usize) -> SyntaxKind {
        self.tokens.kinds()[token]
    }

    fn previous(&self) -> Token<'a> {
        self.tokens.token(self.next - 1)
    }

    fn node(&mut self, kind: SyntaxKind, content: impl FnOnce(&mut Self)) {
        let (index, start) = (self.nodes.len(), self.next as u32);
        self.nodes.push(NodeData { kind, start, end: start, descendants: 0 });
        content(self);
        let descendants = (self.nodes.len() - index - 1) as u32;
        self.nodes[index] = NodeData { kind, start, end: self.next as u32, descendants };
    }

    /// Consumes a token, and gives its index.
    #[inline]
    fn bump(&mut self) -> usize {
        let index = self.next;
        if self.kind(index) == Invalid {
            self.invalid(self.tokens.token(index));
        }
        self.next += 1;
        index
    }

    #[cold]
    fn invalid(&mut self, token: Token<'a>) {
        let mut message = invalid_token_message(token);
        if message.ends_with("closed") && token.range().end() == TextSize::of(self.text) {
            message += CUT_SHORT;
        }
        self.error(token.range(), message);
    }

    fn close(&mut self, open: usize, closer: SyntaxKind) {
        if self.nth(0) == Some(closer) { _ = self.bump() } else { self.unclosed(open) }
    }

    fn unclosed(&mut self, open: usize) {
        let open = self.tokens.token(open);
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
        self.node(Skipped, |p| p.next = p.tokens.kinds().len());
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
