use std::sync::Arc;

use reknit_syntax::{SyntaxKind, Token};
use reknit_tensor::DType;
use rustc_hash::FxHashSet;
use smol_str::{SmolStr, format_smolstr};

use super::{
    Cursor, Lowerer, Result,
    cursor::{split, unquote_bytes},
    dense, fail,
    types::is_type,
};
use crate::{Attr, Attrs, Float, Record, Symbol};

impl<'a> Lowerer<'a> {
    pub(crate) fn attr(&mut self, cursor: &mut Cursor<'a>) -> Result<Attr> {
        let Some(token) = cursor.peek() else { return cursor.unexpected("an attribute") };
        match token.kind {
            SyntaxKind::LBracket => self.nested(token.range(), |this| {
                Ok(Attr::Array(cursor.list(["[", "]"], |cursor| this.attr(cursor))?.into()))
            }),
            SyntaxKind::LBrace => {
                self.nested(token.range(), |this| this.dict(cursor).map(Attr::Dict))
            }
            SyntaxKind::LParen => {
                let (arguments, results) = self.signature(cursor)?;
                Ok(Attr::Signature(arguments.into(), results.into()))
            }
            SyntaxKind::SymbolName => Ok(Attr::Symbol(Symbol::Named(cursor.symbol_name()?))),
            _ if is_type(token) => self.ty(cursor).map(Attr::Type),
            SyntaxKind::Word if !["true", "false", "unit"].contains(&token.text) => {
                cursor.unexpected("an attribute")
            }
            SyntaxKind::Word
            | SyntaxKind::Str
            | SyntaxKind::Number
            | SyntaxKind::Compound
            | SyntaxKind::HashName
            | SyntaxKind::Location => {
                cursor.next();
                self.simple_attr(token, cursor)
            }
            _ => cursor.unexpected("an attribute"),
        }
    }

    /// Reads an attribute that is `token`, and perhaps a type after it.
    fn simple_attr(&mut self, token: Token<'a>, cursor: &mut Cursor<'a>) -> Result<Attr> {
        match token.kind {
            SyntaxKind::Word if token.text == "unit" => return Ok(Attr::Unit),
            SyntaxKind::Word => return Ok(Attr::Bool(token.text == "true")),
            SyntaxKind::Str => return Ok(Attr::string(&unquote_bytes(token.text))),
            SyntaxKind::Number => return self.number(token, cursor),
            _ => {}
        }
        match split(token).0 {
            "dense" | "dense_resource" | "sparse" => {
                cursor.expect_text(":")?;
                let ty = self.ty(cursor)?;
                self.elements(token, &ty)
            }
            "#tf_type" if token.text.contains("tensor_proto") && cursor.eat_text(":") => {
                Ok(Attr::Opaque(format_smolstr!("{} : {}", token.text, self.ty(cursor)?)))
            }
            "array" => Ok(int_array(token).unwrap_or_else(|_| Attr::Opaque(token.text.into()))),
            name if name.starts_with('#') && !token.text.contains(['.', '<']) => {
                self.attr_alias(token)
            }
            name if name.starts_with('#') => {
                Ok(self.record(token).unwrap_or_else(|_| Attr::Opaque(token.text.into())))
            }
            _ => Ok(Attr::Opaque(token.text.into())),
        }
    }

    fn attr_alias(&mut self, name: Token<'a>) -> Result<Attr> {
        self.scope.has_used_context = true;
        if let Some((attr, uses)) = self.scope.attr_aliases.get(name.text) {
            self.alias_uses += uses;
            return Ok(attr.clone());
        }
        let (attr, uses) = self.counted(name.range(), |this| this.alias(name, Self::attr))?;
        self.scope.attr_aliases.insert(name.text, (attr.clone(), uses));
        Ok(attr)
    }

    fn number(&mut self, token: Token<'a>, cursor: &mut Cursor<'a>) -> Result<Attr> {
        let is_float = token.text.contains(['.', 'e', 'E']) && !token.text.starts_with("0x");
        let mut dtype = if is_float { DType::F64 } else { DType::I64 };
        if cursor.at(SyntaxKind::Colon) && cursor.second() == Some(SyntaxKind::Word) {
            cursor.next();
            let ty = self.ty(cursor)?;
            let Some(plain) = ty.dtype() else {
                return Ok(Attr::Opaque(format_smolstr!("{} : {ty}", token.text)));
            };
            dtype = plain;
        }
        let attr = match dtype {
            DType::Bool => dense::int(token.text, dtype).map(|value| Attr::Bool(value != 0)),
            DType::F64 => {
                dense::float(token.text, dtype).map(|value| Attr::Float(Float(value), dtype))
            }
            _ if dtype.is_float() => dense::float(token.text, dtype)
                .map(|value| Attr::Float(Float((value as f32).into()), dtype)),
            _ => dense::int(token.text, dtype).map(|value| Attr::Int(value as i64, dtype)),
        };
        attr.map_or_else(|| fail(token.range(), format!("this is not a value of `{dtype}`")), Ok)
    }

    /// Reads `#dialect.name<key = value, …>`.
    fn record(&mut self, token: Token<'a>) -> Result<Attr> {
        let (mut cursor, mut fields) = (Cursor::inside(token), Vec::new());
        while fields.is_empty() || cursor.eat_text(",") && cursor.peek().is_some() {
            let key = cursor.key()?;
            cursor.expect_text("=")?;
            fields.push((key, self.nested(token.range(), |this| this.attr(&mut cursor))?));
        }
        cursor.finish()?;
        Ok(Attr::Record(Arc::new(Record { name: split(token).0[1..].into(), fields })))
    }

    pub(crate) fn dict(&mut self, cursor: &mut Cursor<'a>) -> Result<Attrs> {
        let mut entries = Vec::new();
        self.dict_into(cursor, &mut entries)?;
        Ok(entries.into_iter().collect())
    }

    pub(super) fn optional_dict(&mut self, cursor: &mut Cursor<'a>) -> Result<Attrs> {
        if cursor.at(SyntaxKind::LBrace) { self.dict(cursor) } else { Ok(Attrs::default()) }
    }

    pub(super) fn dict_into(
        &mut self,
        cursor: &mut Cursor<'a>,
        entries: &mut Vec<(SmolStr, Attr)>,
    ) -> Result<()> {
        let mut keys: FxHashSet<SmolStr> = entries.iter().map(|(key, _)| key.clone()).collect();
        cursor.list(["{", "}"], |cursor| {
            let (at, key) = (cursor.here(), cursor.key()?);
            if !keys.insert(key.clone()) {
                return fail(at, format!("the attribute `{key}` is given twice"));
            }
            entries.push((key, if cursor.eat_text("=") { self.attr(cursor)? } else { Attr::Unit }));
            Ok(())
        })?;
        Ok(())
    }
}

/// Reads `array<i64: 1, 2>`.
fn int_array(token: Token<'_>) -> Result<Attr> {
    let (mut cursor, mut values) = (Cursor::inside(token), Vec::new());
    let Some(dtype) = DType::from_name(&cursor.key()?).filter(|dtype| !dtype.is_float()) else {
        return cursor.unexpected("an integer type");
    };
    while cursor.eat_text(if values.is_empty() { ":" } else { "," }) {
        values.push(cursor.number("an integer")?);
    }
    cursor.finish().map(|()| Attr::Ints(values.into(), dtype))
}
