//! The tree of a changed text, from the tree of the old one.
//!
//! Between two items of a region, or of the file, the parser has no state but its place and its depth.
//! So it can start at an item before the change, and stop when it arrives at an old one after it.

use super::{Parser, parse, parse_tokens};
use crate::{
    Change, Parse, SyntaxKind,
    tokens::{TokenChange, Tokens},
    tree::NodeData,
};

/// How many tokens beyond the end of an item the parser may look at before it begins that item.
const LOOKAHEAD: usize = 2;

/// The same as [`parse`] gives for `text`, which `change` made of the text of `old`.
pub fn reparse(old: &Parse, change: &Change, text: &str) -> Parse {
    // The lexer takes all cores for a whole text, but only one for a change.
    let is_mostly_new = usize::from(change.new.len()) > text.len() / 2;
    if !old.errors.is_empty() || is_mostly_new {
        return parse(text);
    }
    let (tokens, change) = old.tokens.changed(text, change);
    match changed_nodes(old, change, text, &tokens) {
        Some(nodes) => Parse { tokens, nodes, errors: Vec::new() },
        None => parse_tokens(text, tokens),
    }
}

/// None if there is an error, or if the change reaches beyond the region that it lies in.
fn changed_nodes(
    old: &Parse,
    change: TokenChange,
    text: &str,
    tokens: &Tokens,
) -> Option<Vec<NodeData>> {
    let (ancestors, first) = first_item(old, change)?;
    let list = *ancestors.last()?;
    let is_region = |node: &&usize| old.nodes[**node].kind == SyntaxKind::Region;
    let mut parser = Parser::new(text, tokens);
    parser.next = old.nodes[first].tokens().start;
    parser.depth = ancestors.iter().filter(is_region).count();
    parser.nodes.reserve(old.nodes.len() + change.new_end - change.start);
    parser.nodes.extend_from_slice(&old.nodes[..first]);

    // The token before an item must be an old one too, since the parser looks back at it.
    let start_of = |item: usize| old.nodes[item].tokens().start;
    let mut later = old.children(list).filter(|&item| start_of(item) > change.old_end).peekable();
    let resumed = loop {
        while later.next_if(|&item| change.moved(start_of(item)) < parser.next).is_some() {}
        if let Some(item) = later.next_if(|&item| change.moved(start_of(item)) == parser.next) {
            break item;
        }
        if !parser.item() {
            if parser.next != change.moved(end_of_items(&old.nodes[list])) {
                return None;
            }
            break old.after(list);
        }
    };
    if !parser.errors.is_empty() {
        return None;
    }

    let mut nodes = parser.nodes;
    let moved = |token: u32| change.moved(token as usize) as u32;
    let (added, removed) = (nodes.len() - first, resumed - first);
    for ancestor in ancestors {
        let node = &mut nodes[ancestor];
        node.end = moved(node.end);
        node.descendants = node.descendants - removed as u32 + added as u32;
    }
    let moved = |it: &NodeData| NodeData { start: moved(it.start), end: moved(it.end), ..*it };
    nodes.extend(old.nodes[resumed..].iter().map(moved));
    Some(nodes)
}

/// The innermost item at which the parser can start, after the nodes around it, outermost first.
fn first_item(old: &Parse, change: TokenChange) -> Option<(Vec<usize>, usize)> {
    let holds_change = |node: &usize| {
        let tokens = old.nodes[*node].tokens();
        tokens.start < change.start && change.old_end < tokens.end
    };
    let inner = |&node: &usize| old.children(node).find(holds_change);
    let mut ancestors: Vec<usize> = std::iter::successors(Some(0), inner).collect();
    let is_before = |item: &usize| old.nodes[*item].tokens().end + LOOKAHEAD <= change.start;
    while let Some(&node) = ancestors.last() {
        if matches!(old.nodes[node].kind, SyntaxKind::File | SyntaxKind::Region)
            && let Some(item) = old.children(node).take_while(is_before).last()
        {
            return Some((ancestors, item));
        }
        ancestors.pop();
    }
    None
}

/// The index of a region's closing brace, or the end of the file.
fn end_of_items(list: &NodeData) -> usize {
    list.tokens().end - usize::from(list.kind == SyntaxKind::Region)
}
