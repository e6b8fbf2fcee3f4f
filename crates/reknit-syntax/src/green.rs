//! Makes rowan's green tree of the flat one. Rowan's own builder interns every token and small node,
//! which would double the time; to share only recent tokens saves nearly as much memory.

use std::hash::BuildHasher;

use rowan::{GreenNode, GreenToken, NodeOrToken, TextRange, TextSize};
use rustc_hash::FxBuildHasher;

use crate::{Element, Node, SyntaxKind, Token, tokenize};

const RECENT: usize = 1 << 12;

pub(crate) fn tree(root: Node<'_>, text: &str) -> GreenNode {
    let mut builder =
        Builder { text, emitted: 0.into(), children: Vec::new(), recent: vec![None; RECENT] };
    builder.elements(root);
    builder.trivia_up_to(TextSize::of(text));
    GreenNode::new(SyntaxKind::File.into(), builder.children)
}

struct Builder<'a> {
    text: &'a str,
    /// The end of the last token.
    emitted: TextSize,
    /// Those of all nodes that are not finished.
    children: Vec<NodeOrToken<GreenNode, GreenToken>>,
    /// The last token with each hash.
    recent: Vec<Option<GreenToken>>,
}

impl Builder<'_> {
    fn elements(&mut self, node: Node<'_>) {
        for element in node.elements() {
            match element {
                Element::Token(token) => {
                    self.trivia_up_to(token.start);
                    self.token(token);
                }
                Element::Node(child) => {
                    self.trivia_up_to(child.range().start());
                    let first = self.children.len();
                    self.elements(child);
                    let green = GreenNode::new(child.kind().into(), self.children.drain(first..));
                    self.children.push(green.into());
                }
            }
        }
    }

    fn trivia_up_to(&mut self, end: TextSize) {
        for token in tokenize(&self.text[TextRange::new(self.emitted, end)], self.emitted) {
            self.token(token);
        }
    }

    fn token(&mut self, token: Token<'_>) {
        let Token { kind, text, .. } = token;
        let slot = &mut self.recent[FxBuildHasher.hash_one(text) as usize % RECENT];
        let green = match slot {
            Some(green) if green.kind() == kind.into() && green.text() == text => green,
            _ => slot.insert(GreenToken::new(kind.into(), text)),
        };
        self.children.push(green.clone().into());
        self.emitted = token.range().end();
    }
}
