//! Reads `loc(…)`, and the aliases that stand for one.

use std::sync::Arc;

use reknit_syntax::{Node, SyntaxKind, Token};
use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::{
    Cursor, Failure, Lowerer, Result,
    cursor::{split, unquote},
    fail,
    op::FlatOp,
};
use crate::{Frame, LocationId, OpId, location::Location};

#[derive(Default, Clone)]
pub(super) struct LocationAliases {
    by_name: FxHashMap<SmolStr, LocationId>,
    /// The module's first so many locations are those of the aliases, and their parts.
    pub(super) location_count: usize,
}

impl LocationAliases {
    /// Whether `id` is the same in any module with these aliases.
    pub(super) fn covers(&self, id: LocationId) -> bool {
        id.index() < self.location_count
    }
}

impl<'a> Lowerer<'a> {
    /// Reads the nodes of the form `#name = loc(…)`, which may refer to each other in any order.
    pub(super) fn location_aliases(&mut self, aliases: &[Node<'a>]) {
        let ids: Vec<_> =
            aliases.iter().map(|_| self.module.locations.add(Location::Unknown)).collect();
        let names = aliases.iter().map(|alias| SmolStr::new(alias.tokens().token(0).text));
        let by_name = names.zip(ids.iter().copied()).collect();
        self.notes.location_aliases = Arc::new(LocationAliases { by_name, location_count: 0 });
        for (alias, id) in aliases.iter().zip(ids) {
            let token = alias.tokens().token(2);
            let outcome = self.define_location(id, token);
            self.report(token.range(), outcome);
        }
        Arc::make_mut(&mut self.notes.location_aliases).location_count =
            self.module.locations.count();
    }

    fn define_location(&mut self, id: LocationId, token: Token<'a>) -> Result<()> {
        let mut cursor = Cursor::inside(token);
        let location = self.location(&mut cursor)?;
        self.module.locations.set(id, location);
        cursor.finish()
    }

    /// Reads `loc(…)`, if that comes next.
    pub(super) fn trailing_location(&mut self, cursor: &mut Cursor<'a>) -> Result<LocationId> {
        self.optional_location(cursor.eat(SyntaxKind::Location))
    }

    /// Gives `op` the location that its text ends with.
    pub(super) fn locate(&mut self, flat: FlatOp<'a>, op: OpId) {
        let location = self.optional_location(flat.location());
        let location = self.report(flat.name_range(), location);
        self.scope.ops[op.index()].location = location.unwrap_or_default();
    }

    fn optional_location(&mut self, token: Option<Token<'a>>) -> Result<LocationId> {
        let Some(token) = token else { return Ok(LocationId::default()) };
        if let Some(&id) = self.notes.location_aliases.by_name.get(split(token).1.text) {
            return Ok(id);
        }
        let id = self.module.locations.add(Location::Unknown);
        self.define_location(id, token).map(|()| id)
    }

    fn location_id(&mut self, cursor: &mut Cursor<'a>) -> Result<LocationId> {
        let Some(alias) = cursor.eat(SyntaxKind::HashName) else {
            let location = self.nested(cursor.here(), |this| this.location(cursor))?;
            return Ok(self.module.locations.add(location));
        };
        match self.notes.location_aliases.by_name.get(alias.text) {
            Some(&id) => Ok(id),
            // Aliases come last in a file: if one is missing, thousands are.
            None if std::mem::replace(&mut self.lacks_locations, true)
                || !self.syntax_errors.is_empty() =>
            {
                Err(Failure(None))
            }
            None => fail(
                alias.range(),
                format!("the alias `{}` is not defined: is the file cut short?", alias.text),
            ),
        }
    }

    fn location(&mut self, cursor: &mut Cursor<'a>) -> Result<Location> {
        if let Some(string) = cursor.eat(SyntaxKind::Str) {
            return self.file_or_name(string, cursor);
        }
        let parts = match cursor.peek().map(|token| split(token).0) {
            Some("unknown") => return cursor.expect_text("unknown").map(|()| Location::Unknown),
            Some("callsite") => {
                cursor.expect_text("callsite (")?;
                let callee = self.location_id(cursor)?;
                cursor.expect_text("at")?;
                let caller = self.location_id(cursor)?;
                cursor.expect_text(")")?;
                return Ok(Location::Call([callee, caller]));
            }
            Some("fused") => {
                cursor.next();
                cursor.list(["[", "]"], |cursor| self.location_id(cursor))?
            }
            _ if cursor.at(SyntaxKind::HashName) => vec![self.location_id(cursor)?],
            _ => return cursor.unexpected("a location"),
        };
        Ok(Location::Fused(parts.into()))
    }

    /// Reads what follows the string in `"file":1:2 to :9`, `"name"(location)` or `"name"`.
    fn file_or_name(&mut self, string: Token<'a>, cursor: &mut Cursor<'a>) -> Result<Location> {
        if cursor.eat_text(":") {
            let line = cursor.number("a line number")?;
            let column = if cursor.eat_text(":") { cursor.number("a column")? } else { 0 };
            while cursor.eat_text(":")
                || cursor.eat_text("to")
                || cursor.eat(SyntaxKind::Number).is_some()
            {}
            return Ok(Location::File(Frame { file: unquote(string.text), line }, column));
        }
        let mut inner = LocationId::default();
        if cursor.eat_text("(") {
            inner = self.location_id(cursor)?;
            cursor.expect_text(")")?;
        }
        Ok(Location::Named(unquote(string.text), inner))
    }
}
