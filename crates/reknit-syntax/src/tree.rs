//! The syntax tree, as two flat arrays: the tokens, and the nodes that group them.
//!
//! Lowering reads it through [`Node`], which allocates nothing. An editor needs parents and trivia too,
//! and gets a rowan tree from [`Parse::syntax`].

use std::ops::Range;

use rowan::{TextRange, TextSize};

use crate::{SourceError, SyntaxKind, SyntaxNode, Token, TokenSlice, green, tokens::Tokens};

/// The tree of a text, whatever errors there were. It does not hold the text itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parse {
    pub(crate) tokens: Tokens,
    /// Each node comes before those within it, so the first is the file.
    pub(crate) nodes: Vec<NodeData>,
    pub errors: Vec<SourceError>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct NodeData {
    pub(crate) kind: SyntaxKind,
    /// The index of its first token, and of the one after its last.
    pub(crate) start: u32,
    pub(crate) end: u32,
    /// The number of nodes within it, at any depth.
    pub(crate) descendants: u32,
}

impl NodeData {
    #[inline]
    pub(crate) fn tokens(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Parse {
    /// `text` is the one that was parsed.
    pub fn root<'a>(&'a self, text: &'a str) -> Node<'a> {
        Node { text, parse: self, index: 0 }
    }

    /// Makes a rowan tree that holds every byte of `text`, which is the one that was parsed.
    pub fn syntax(&self, text: &str) -> SyntaxNode {
        SyntaxNode::new_root(green::tree(self.root(text), text))
    }

    /// The indices of the nodes directly within `parent`.
    #[inline]
    pub(crate) fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let (mut next, end) = (parent + 1, self.after(parent));
        std::iter::from_fn(move || {
            let child = next;
            if child == end {
                return None;
            }
            next = self.after(child);
            Some(child)
        })
    }

    /// The index of the first node that comes after `node`, and is not within it.
    #[inline]
    pub(crate) fn after(&self, node: usize) -> usize {
        node + 1 + self.nodes[node].descendants as usize
    }
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    text: &'a str,
    parse: &'a Parse,
    index: usize,
}

impl<'a> Node<'a> {
    #[inline]
    fn data(self) -> &'a NodeData {
        &self.parse.nodes[self.index]
    }

    #[inline]
    pub fn kind(self) -> SyntaxKind {
        self.data().kind
    }

    /// From its first token to its last.
    #[inline]
    pub fn range(self) -> TextRange {
        match self.tokens().ranges() {
            [first, .., last] => TextRange::new(first.start(), last.end()),
            [only] => *only,
            [] => {
                let next = self.parse.tokens.range(self.data().tokens().end);
                TextRange::empty(next.map_or(TextSize::of(self.text), |next| next.start()))
            }
        }
    }

    /// The number of nodes within it, at any depth.
    #[inline]
    pub fn descendants(self) -> usize {
        self.data().descendants as usize
    }

    /// The nodes directly within it.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Node<'a>> {
        self.parse.children(self.index).map(move |index| Node { index, ..self })
    }

    /// All its tokens, those within its nodes too.
    #[inline]
    pub fn tokens(self) -> TokenSlice<'a> {
        self.parse.tokens.slice(self.text, self.data().tokens())
    }

    /// Its own tokens, and the nodes between them.
    #[inline]
    pub fn elements(self) -> Elements<'a> {
        Elements { parent: self, token: self.data().tokens().start, child: self.index + 1 }
    }
}

#[derive(Clone, Copy)]
pub enum Element<'a> {
    Token(Token<'a>),
    Node(Node<'a>),
}

#[derive(Clone)]
pub struct Elements<'a> {
    parent: Node<'a>,
    /// The indices of the next token and of the next node.
    token: usize,
    child: usize,
}

impl<'a> Iterator for Elements<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        let Node { text, parse, index } = self.parent;
        if self.child < parse.after(index) && parse.nodes[self.child].tokens().start == self.token {
            let child = Node { text, parse, index: self.child };
            (self.token, self.child) = (child.data().tokens().end, parse.after(self.child));
            return Some(Element::Node(child));
        }
        if self.token == parse.nodes[index].tokens().end {
            return None;
        }
        self.token += 1;
        Some(Element::Token(parse.tokens.slice(text, self.token - 1..self.token).token(0)))
    }
}
