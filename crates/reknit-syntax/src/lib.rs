//! MLIR text, from a stream of bytes to a lossless syntax tree. Nothing here knows what ops mean.
//!
//! [`ingest`] takes the weights out of the text, leaving a [`Skeleton`]; [`parse`] turns that into
//! a tree in which an op is a flat run of tokens, with nodes only for its results and regions.
//! After a [`Change`], [`reparse`] keeps the parts of the tree that it did not touch.

mod green;
mod ingest;
mod kind;
mod lexer;
mod parser;
mod skeleton;
mod tokens;
mod tree;

pub use rowan::{NodeOrToken, TextRange, TextSize};

pub use crate::{
    ingest::{Ingested, Payload, ingest, ingest_in_parts},
    kind::{Mlir, SyntaxKind, SyntaxNode, SyntaxToken},
    lexer::{Lexer, Token, tokenize},
    parser::{MAX_NESTING, parse, reparse},
    skeleton::{Change, Encoding, Excerpt, Gap, Point, Position, Skeleton, lines},
    tokens::TokenSlice,
    tree::{Element, Elements, Node, Parse},
};

/// A fault in the text, and where it is in the skeleton.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceError {
    pub message: String,
    pub range: TextRange,
}

impl SourceError {
    pub fn new(range: TextRange, message: impl Into<String>) -> SourceError {
        SourceError { message: message.into(), range }
    }
}

#[cfg(test)]
mod tests;
