//! Puts the green tree together. Rowan's own builder interns every token and small node, which
//! takes half of a parse; to share only recent tokens saves nearly as much memory.

use std::hash::BuildHasher;

use rowan::{GreenNode, GreenToken, NodeOrToken};
use rustc_hash::FxBuildHasher;

use crate::SyntaxKind;

const RECENT: usize = 1 << 12;

pub(crate) struct Builder {
    /// Those of all nodes that are not finished.
    children: Vec<NodeOrToken<GreenNode, GreenToken>>,
    /// The last token with each hash.
    recent: Vec<Option<GreenToken>>,
}

/// Where the children of a node begin.
pub(crate) struct Start(usize);

impl Builder {
    pub(crate) fn new() -> Builder {
        Builder { children: Vec::new(), recent: vec![None; RECENT] }
    }

    pub(crate) fn start(&self) -> Start {
        Start(self.children.len())
    }

    pub(crate) fn token(&mut self, kind: SyntaxKind, text: &str) {
        let slot = &mut self.recent[FxBuildHasher.hash_one(text) as usize % RECENT];
        let token = match slot {
            Some(token) if token.kind() == kind.into() && token.text() == text => token,
            _ => slot.insert(GreenToken::new(kind.into(), text)),
        };
        self.children.push(token.clone().into());
    }

    /// Makes a node of all that came since `start`.
    pub(crate) fn node(&mut self, kind: SyntaxKind, start: Start) {
        let node = GreenNode::new(kind.into(), self.children.drain(start.0..));
        self.children.push(node.into());
    }

    pub(crate) fn finish(self, kind: SyntaxKind) -> GreenNode {
        GreenNode::new(kind.into(), self.children)
    }
}
