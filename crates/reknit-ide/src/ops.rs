//! Ops in the syntax tree, and the way from them to the IR.

use reknit_ir::{Function, OpId, OpKind};
use reknit_syntax::{SyntaxKind, SyntaxNode, SyntaxToken, TextSize};

use crate::Document;

/// The tokens directly within `node`, without trivia.
pub(crate) fn tokens(node: &SyntaxNode) -> impl Iterator<Item = SyntaxToken> + use<> {
    let tokens = node.children_with_tokens().filter_map(|it| it.into_token());
    tokens.filter(|token| !token.kind().is_trivia())
}

pub(crate) fn name_of(op: &SyntaxNode) -> Option<SyntaxToken> {
    tokens(op).next().filter(|_| op.kind() == SyntaxKind::Op)
}

pub(crate) fn is_function(op: &SyntaxNode) -> bool {
    name_of(op)
        .is_some_and(|name| matches!(name.text().trim_matches('"'), "func.func" | "tfr.func"))
}

/// The row of the op that `name` names, if the tables have one.
pub(crate) fn kind_of(name: &SyntaxToken) -> Option<OpKind> {
    OpKind::known(match name.text().trim_matches('"') {
        "return" => "func.return",
        "call" => "func.call",
        name => name,
    })
}

/// The innermost op that `token` is part of.
pub(crate) fn op_around(token: &SyntaxToken) -> Option<SyntaxNode> {
    token.parent_ancestors().find(|node| node.kind() == SyntaxKind::Op)
}

impl Document {
    /// The token at `offset`; between two, the one that says more.
    pub(crate) fn token_at(&self, offset: TextSize) -> Option<SyntaxToken> {
        use SyntaxKind::*;
        self.syntax().token_at_offset(offset).max_by_key(|token| match token.kind() {
            Word | Str | ValueName | SymbolName | HashName | BangName | Compound | Location => 2,
            kind => u8::from(!kind.is_trivia()),
        })
    }

    /// The function whose text holds `offset`.
    pub fn function_at(&self, offset: TextSize) -> Option<&Function> {
        self.function_of(&self.token_at(offset)?.parent_ancestors().find(is_function)?)
    }

    pub(crate) fn function_of(&self, node: &SyntaxNode) -> Option<&Function> {
        let functions = &self.compiler.module().functions;
        let at = functions.partition_point(|it| it.range.start() < node.text_range().start());
        functions.get(at).filter(|it| node.text_range().contains_range(it.range))
    }

    /// What an op was lowered to. Its function may still lack a body, for an error in another op.
    pub(crate) fn lowered(&self, op: &SyntaxNode) -> Option<(&Function, OpId)> {
        let (name, function) =
            (name_of(op)?, self.function_of(&op.ancestors().find(is_function)?)?);
        // The ops that a short form implies come before it, and share its place.
        let at = function.ops.iter().rposition(|source| source.range == name.text_range())?;
        Some((function, OpId::new(at)))
    }
}
