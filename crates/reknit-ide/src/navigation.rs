//! Definitions, references and renaming.

use reknit_ir::Frame;
use reknit_syntax::{TextRange, TextSize};

use crate::{
    Document,
    names::{Definition, NameKind},
    ops::op_around,
};

#[derive(Debug, PartialEq, Eq)]
pub enum Destination {
    Here(TextRange),
    /// The lines of the user's program that an op came from, innermost first.
    Program(Vec<Frame>),
}

impl Document {
    /// Where a name is defined. An op itself is defined by a line of the user's program.
    pub fn definition(&self, offset: TextSize) -> Option<Destination> {
        if let Some((_, definition)) = self.names().at(offset) {
            return Some(Destination::Here(self.names().definitions[definition].name.whole));
        }
        let (function, op) = self.lowered(&op_around(&self.token_at(offset)?)?)?;
        let frames = self.compiler.module().locations.frames(function.ops[op.index()].location);
        Some(Destination::Program(frames.cloned().collect()))
    }

    /// Every mention of the name at `offset`, and whether it is the definition.
    pub fn references(&self, offset: TextSize) -> Vec<(TextRange, bool)> {
        let names = self.names();
        let Some((_, index)) = names.at(offset) else { return Vec::new() };
        names.mentions_of(index).map(|it| (it.whole, it == names.definitions[index].name)).collect()
    }

    /// The part of the name at `offset` that [`Document::rename`] would replace.
    pub fn renamable(&self, offset: TextSize) -> Option<TextRange> {
        Some(self.names().at(offset)?.0.bare)
    }

    /// The ranges to replace, and their new text. The new name may have its sigil or not.
    pub fn rename<'a>(
        &self,
        offset: TextSize,
        new: &'a str,
    ) -> Result<(Vec<TextRange>, &'a str), String> {
        let names = self.names();
        let (_, index) = names.at(offset).ok_or("there is no name here")?;
        let old = &names.definitions[index];
        let sigil = old.kind.sigil();
        let new = new.strip_prefix(sigil).unwrap_or(new);
        if !is_valid(old.kind, new) {
            return Err(format!("`{sigil}{new}` is not a valid name"));
        }
        let clashes = |other: &Definition| {
            other.name != old.name
                && other.kind.sigil() == sigil
                && self.text()[other.name.bare] == *new
                && other.scope.intersect(old.scope).is_some_and(|it| !it.is_empty())
        };
        if names.definitions.iter().any(clashes) {
            return Err(format!("`{sigil}{new}` is already defined"));
        }
        Ok((names.mentions_of(index).map(|it| it.bare).collect(), new))
    }
}

/// By MLIR's own rules, which are stricter than our parser.
fn is_valid(kind: NameKind, name: &str) -> bool {
    let punctuation = match kind {
        NameKind::Result | NameKind::Argument => "_$.-",
        NameKind::Function => "_$.",
        // A dot would make it a dialect's attribute or type.
        NameKind::AttrAlias | NameKind::TypeAlias => "_$",
    };
    match name.chars().next() {
        Some('0'..='9') => kind.sigil() == '%' && name.bytes().all(|it| it.is_ascii_digit()),
        Some('a'..='z' | 'A'..='Z' | '_') => {
            name.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
        }
        _ => false,
    }
}
