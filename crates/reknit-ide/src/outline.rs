//! The large parts of a file: its functions, and what can be folded away.

use reknit_ir::{Traits, Type};
use reknit_syntax::{SyntaxKind, SyntaxNode, TextRange};

use crate::{
    Document,
    ops::{is_function, kind_of, name_of},
};

#[derive(Debug, PartialEq, Eq)]
pub struct Item {
    pub name: String,
    pub signature: String,
    pub range: TextRange,
    pub name_range: TextRange,
}

impl Document {
    pub fn functions(&self) -> Vec<Item> {
        let item = |node: SyntaxNode| {
            let function = self.function_of(&node)?;
            Some(Item {
                name: function.header.name.to_string(),
                signature: signature(&function.header),
                range: node.text_range(),
                name_range: function.range,
            })
        };
        self.syntax().descendants().filter(is_function).filter_map(item).collect()
    }

    /// Regions, resources, and runs of constants or of aliases, if they have several lines.
    pub fn folds(&self) -> Vec<TextRange> {
        let mut folds = Vec::new();
        for node in self.syntax().descendants() {
            if matches!(node.kind(), SyntaxKind::Region | SyntaxKind::Metadata) {
                folds.push(node.text_range());
            }
            let children: Vec<_> =
                node.children().map(|it| (is_boilerplate(&it), it.text_range())).collect();
            let runs = children.chunk_by(|a, b| a.0 == b.0).filter(|run| run[0].0);
            folds.extend(runs.map(|run| run[0].1.cover(run[run.len() - 1].1)));
        }
        folds.retain(|&range| self.text()[range].contains(['\n', '\r']));
        folds.sort_by_key(|range| range.start());
        folds
    }
}

fn is_boilerplate(node: &SyntaxNode) -> bool {
    let kind = name_of(node).and_then(|name| kind_of(&name));
    node.kind() == SyntaxKind::Alias || kind.is_some_and(|kind| kind.is(Traits::CONSTANT))
}

pub(crate) fn signature(header: &reknit_ir::Header) -> String {
    let list = |types: Vec<Type>| types.iter().map(Type::to_string).collect::<Vec<_>>().join(", ");
    format!("({}) -> ({})", list(header.argument_types()), list(header.result_types()))
}
