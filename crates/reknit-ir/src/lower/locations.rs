use reknit_syntax::{SyntaxKind, Token};

use super::{
    Cursor, Failure, Lowerer, Result,
    cursor::{split, unquote},
    fail,
};
use crate::{Frame, LocationId, location::Location};

impl<'a> Lowerer<'a> {
    pub(super) fn declare_location(&mut self, name: Token<'a>) -> LocationId {
        let id = self.module.locations.add(Location::Unknown);
        self.location_aliases.insert(name.text, id);
        id
    }

    pub(super) fn define_location(&mut self, id: LocationId, token: Token<'a>) -> Result<()> {
        let mut cursor = Cursor::inside(token);
        let location = self.location(&mut cursor)?;
        self.module.locations.set(id, location);
        cursor.finish()
    }

    /// Reads `loc(…)`, if that comes next.
    pub(super) fn trailing_location(&mut self, cursor: &mut Cursor<'a>) -> Result<LocationId> {
        let Some(token) = cursor.eat(SyntaxKind::Location) else {
            return Ok(LocationId::default());
        };
        if let Some(&id) = self.location_aliases.get(split(token).1.text) {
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
        match self.location_aliases.get(alias.text) {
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
        let parts = match cursor.nth(0).map(|token| split(token).0) {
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
