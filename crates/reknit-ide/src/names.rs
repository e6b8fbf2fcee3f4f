//! Which names in the text stand for the same thing.

use reknit_syntax::{
    NodeOrToken, SyntaxKind, SyntaxNode, SyntaxToken, TextRange, TextSize, Token, tokenize,
};
use rustc_hash::FxHashMap;

use crate::ops::{is_function, tokens};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum NameKind {
    Result,
    Argument,
    Function,
    /// `#name`, of an attribute or a location.
    AttrAlias,
    /// `!name`.
    TypeAlias,
}

impl NameKind {
    pub(crate) fn sigil(self) -> char {
        match self {
            NameKind::Result | NameKind::Argument => '%',
            NameKind::Function => '@',
            NameKind::AttrAlias => '#',
            NameKind::TypeAlias => '!',
        }
    }
}

#[derive(Debug)]
pub(crate) struct Definition {
    pub(crate) kind: NameKind,
    pub(crate) name: Name,
    /// Where it can be used.
    pub(crate) scope: TextRange,
}

/// One spelling of a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Name {
    /// With its sigil and quotes, but without the `#1` of `%0#1`.
    pub(crate) whole: TextRange,
    /// Without any of those.
    pub(crate) bare: TextRange,
}

#[derive(Debug, Default)]
pub(crate) struct Names {
    pub(crate) definitions: Vec<Definition>,
    /// Each name that stands for a definition, its own too, in the order of the text.
    pub(crate) mentions: Vec<(Name, usize)>,
}

impl Names {
    pub(crate) fn new(root: &SyntaxNode, text: &str) -> Names {
        let mut resolver = Resolver { text, file: root.text_range(), ..Resolver::default() };
        resolver.visit(root);
        let Resolver { mut names, globals, global_uses, .. } = resolver;
        let resolve =
            |(sigil, name): (char, Name)| Some((name, *globals.get(&(sigil, &text[name.bare]))?));
        names.mentions.extend(global_uses.into_iter().filter_map(resolve));
        names.mentions.sort_by_key(|(name, _)| name.whole.start());
        names
    }

    /// The name that touches `offset`, and the index of its definition.
    pub(crate) fn at(&self, offset: TextSize) -> Option<(Name, usize)> {
        let after = self.mentions.partition_point(|(name, _)| name.whole.start() <= offset);
        self.mentions[..after].last().copied().filter(|(name, _)| offset <= name.whole.end())
    }

    pub(crate) fn mentions_of(&self, definition: usize) -> impl Iterator<Item = Name> {
        self.mentions.iter().filter(move |it| it.1 == definition).map(|it| it.0)
    }
}

impl Name {
    fn of(token: Token<'_>) -> Name {
        let is_value = token.kind == SyntaxKind::ValueName;
        let text = token.text.split_once('#').filter(|_| is_value).map_or(token.text, |it| it.0);
        let start = if text.starts_with("@\"") { 2 } else { 1 };
        let end = text.len() - usize::from(text.ends_with('"'));
        let bare = TextRange::new(start.into(), TextSize::new(end as u32)) + token.start;
        Name { whole: TextRange::at(token.start, TextSize::of(text)), bare }
    }
}

#[derive(Default)]
struct Resolver<'a> {
    text: &'a str,
    file: TextRange,
    names: Names,
    /// The latest value of each name, which may have gone out of scope.
    values: FxHashMap<&'a str, usize>,
    /// Functions and aliases, which may be used before they are defined.
    globals: FxHashMap<(char, &'a str), usize>,
    global_uses: Vec<(char, Name)>,
}

impl<'a> Resolver<'a> {
    fn visit(&mut self, node: &SyntaxNode) {
        let (mut own, mut at) = (None, 0);
        let mut results = None;
        for child in node.children_with_tokens() {
            match child {
                NodeOrToken::Node(it) if it.kind() == SyntaxKind::Results => results = Some(it),
                NodeOrToken::Node(it) => self.visit(&it),
                NodeOrToken::Token(it) if it.kind().is_trivia() => {}
                NodeOrToken::Token(_) => {
                    let own: &Vec<_> = own.get_or_insert_with(|| self.own_tokens(node));
                    self.token(node, own, at);
                    at += 1;
                }
            }
        }
        // An op's results can be used only after it.
        if let Some((results, block)) = results.zip(node.parent()) {
            let scope = TextRange::new(node.text_range().end(), block.text_range().end());
            let names = self.own_tokens(&results).into_iter();
            for token in names.filter(|it| it.kind == SyntaxKind::ValueName) {
                self.define(NameKind::Result, token, scope);
            }
        }
    }

    fn own_tokens(&self, node: &SyntaxNode) -> Vec<Token<'a>> {
        let borrowed = |it: SyntaxToken| Token {
            kind: it.kind(),
            text: &self.text[it.text_range()],
            start: it.text_range().start(),
        };
        tokens(node).map(borrowed).collect()
    }

    fn token(&mut self, node: &SyntaxNode, own: &[Token<'a>], at: usize) {
        use SyntaxKind::*;
        let (token, before) = (own[at], &own[..at]);
        let next = own.get(at + 1).map(|it| it.kind);
        match token.kind {
            ValueName if matches!(next, Some(Colon | Equals)) && is_in_list(before) => {
                let owner = node.parent().filter(|_| node.kind() == BlockLabel);
                let end = owner.as_ref().unwrap_or(node).text_range().end();
                self.define(NameKind::Argument, token, TextRange::new(token.start, end));
            }
            ValueName => {
                let name = Name::of(token);
                let is_in_scope =
                    |it: &&usize| self.names.definitions[**it].scope.contains(token.start);
                let definition = self.values.get(&self.text[name.bare]).filter(is_in_scope);
                self.names.mentions.extend(definition.map(|&it| (name, it)));
            }
            SymbolName if next == Some(LParen) && at <= 2 && is_function(node) => {
                self.define(NameKind::Function, token, self.file)
            }
            Str if at >= 2 && own[at - 2].text == "sym_name" && is_function(node) => {
                self.define(NameKind::Function, token, self.file)
            }
            HashName if node.kind() == Alias && at == 0 => {
                self.define(NameKind::AttrAlias, token, self.file)
            }
            BangName if node.kind() == Alias && at == 0 => {
                self.define(NameKind::TypeAlias, token, self.file)
            }
            _ => self.global_uses(token),
        }
    }

    /// Looks into types and locations too, which are one token each.
    fn global_uses(&mut self, token: Token<'a>) {
        use SyntaxKind::*;
        let mut pending = vec![(token, 0)];
        while let Some((token, depth)) = pending.pop() {
            match (token.kind, token.text.find(['<', '('])) {
                (SymbolName, _) | (HashName | BangName, None) => {
                    self.global_uses.extend(token.text.chars().next().zip(Some(Name::of(token))))
                }
                (Compound | Location | HashName | BangName, Some(open))
                    if depth < reknit_syntax::MAX_NESTING
                        && token.text[open..].contains(['#', '!', '@']) =>
                {
                    let start = token.start + TextSize::new(open as u32);
                    pending.extend(tokenize(&token.text[open..], start).map(|it| (it, depth + 1)));
                }
                _ => {}
            }
        }
    }

    fn define(&mut self, kind: NameKind, token: Token<'a>, scope: TextRange) {
        let (name, index) = (Name::of(token), self.names.definitions.len());
        match kind.sigil() {
            '%' => self.values.insert(&self.text[name.bare], index),
            sigil => self.globals.insert((sigil, &self.text[name.bare]), index),
        };
        self.names.definitions.push(Definition { kind, name, scope });
        self.names.mentions.push((name, index));
    }
}

/// Whether what follows these tokens starts an item within parentheses, as an argument does. In a
/// `tf_device.replicate`, an argument follows its operands and `as`.
fn is_in_list(before: &[Token<'_>]) -> bool {
    use SyntaxKind::*;
    let mut kinds = before.iter().rev().map(|it| it.kind);
    before.last().is_some_and(|it| matches!(it.kind, LParen | Comma) || it.text == "as")
        && kinds.find(|it| matches!(it, LParen | RParen)) == Some(LParen)
}
