//! Modules, functions and regions.

use std::sync::Arc;

use reknit_syntax::{Node, SyntaxKind, TextRange, Token};
use smol_str::SmolStr;

use super::{
    Cursor, Failure, Lowerer, Result, cursor::unquote, fail, link::Unlinked, scope::Scope,
};
use crate::{
    Attr, Attrs, BlockId, Body, Header, InnerModule, IntoOp, LocationId, OpKind, OpSource, Traits,
    Type, Values, func, tf_saved_model, tfr,
};

const NO_RETURN: &str = "this function does not end with a `return`";

/// A block's argument: its name, and its type.
pub(crate) type Argument<'a> = (Token<'a>, Type);

/// A module or a function, read up to its region.
struct Item<'a> {
    header: Header,
    name_range: TextRange,
    arguments: Vec<Argument<'a>>,
    region: Option<Node<'a>>,
}

impl<'a> Lowerer<'a> {
    /// Lowers an op that is not within a function.
    pub(super) fn item(&mut self, node: Node<'a>, depth: usize) {
        self.scope = Scope::default();
        let mut cursor = Cursor::of_node(node);
        let is_generic = cursor.at(SyntaxKind::Str);
        let outcome = match cursor.peek().map(|name| unquote(name.text)).as_deref() {
            Some("module" | "builtin.module") if depth < 2 => self
                .header(&mut cursor, is_generic, false)
                .map(|item| self.module_body(item, depth)),
            Some("func.func") => {
                self.header(&mut cursor, is_generic, true).map(|item| self.function(item, node))
            }
            Some("tfr.func") => self.header(&mut cursor, is_generic, true).and_then(|mut item| {
                item.header.is_definition = true;
                let (verdict, range) = (tfr::check_header(&item.header), item.name_range);
                self.function(item, node);
                verdict.or_else(|error| fail(range, error))
            }),
            Some(name) if OpKind::known(name).is_some_and(|it| it.is(Traits::DECLARES)) => {
                self.declaration(node, cursor.here());
                Ok(())
            }
            _ => cursor.unexpected("a `func.func`"),
        };
        self.report(node.range(), outcome);
    }

    fn module_body(&mut self, item: Item<'a>, depth: usize) {
        let (Header { name, attrs, .. }, first) = (item.header, self.functions.len());
        let children = item.region.into_iter().flat_map(Node::children);
        children
            .filter(|node| node.kind() == SyntaxKind::Op)
            .for_each(|node| self.item(node, depth + 1));
        let name = Some(name).filter(|name| !name.is_empty());
        if depth == 0 {
            (self.module.name, self.module.attrs) = (name, attrs);
            return;
        }
        self.tolerate(item.name_range, "a module within a module cannot be converted");
        let inner = Some(Arc::new(InnerModule { first, name, attrs }));
        self.functions[first..].iter_mut().for_each(|it| it.header.inner_module.clone_from(&inner));
    }

    /// Keeps an op that stands in the module as a function that holds just that op.
    fn declaration(&mut self, node: Node<'a>, range: TextRange) {
        let block = self.scope.body.add_block([]);
        self.scope.enter_region();
        self.op(node, block);
        let Scope { mut body, owner, slots, resources, mut ops, is_broken, .. } =
            std::mem::take(&mut self.scope);
        let Some(op) = tf_saved_model::declaration(&body) else { return };
        let name = op.attrs.get("sym_name").and_then(Attr::as_str).unwrap_or(op.kind.name).into();
        body.append(block, func::Return { values: Values::new() }.into_op(), []);
        ops.extend(ops.last().copied());
        let (header, body) = (Header { name, ..Header::default() }, (!is_broken).then_some(body));
        self.functions.push(Unlinked { header, range, body, owner, slots, resources, ops });
    }

    fn function(&mut self, item: Item<'a>, node: Node<'a>) {
        let Item { mut header, name_range, arguments, region } = item;
        if let Some(region) = region {
            // Most ops are two nodes.
            self.scope.reserve(region.descendants() / 2);
            if header.is_known_by_name() {
                self.scope.owner = header.name.clone();
            }
            self.scope.binds_arguments =
                self.catalog.is_some() && header.is_public() && !header.is_definition;
            let outcome = self.region(region, arguments).and_then(|_| {
                header.remove_arguments(&self.scope.bound);
                self.imply_return(name_range);
                self.check_returns(&header, name_range)
            });
            self.report(node.range(), outcome);
        }
        let Scope { mut body, owner, slots, resources, mut ops, is_broken, .. } =
            std::mem::take(&mut self.scope);
        let is_whole = region.is_some() && !is_broken && !self.has_syntax_error(node.range());
        if is_whole && !tf_saved_model::bind_inputs(&mut header, &mut body).is_empty() {
            let (compacted, old_ids) = body.compacted();
            let bound = OpSource { range: name_range, location: LocationId::default() };
            ops = old_ids.iter().map(|it| ops.get(it.index()).copied().unwrap_or(bound)).collect();
            body = compacted;
            // The notes have the old ids.
            while self.notes.ops.pop_if(|it| it.function as usize == self.functions.len()).is_some()
            {
            }
        }
        self.functions.push(Unlinked {
            header,
            range: name_range,
            body: is_whole.then_some(body),
            owner,
            slots,
            resources,
            ops,
        });
    }

    /// MLIR lets an op that it does not know end a function, since that might be a terminator.
    fn imply_return(&mut self, name_range: TextRange) {
        let Scope { body, ops, is_broken, .. } = &mut self.scope;
        let is_open = || body.ops(Body::ENTRY).last().is_some_and(|it| !body[it].kind.is_known);
        if !*is_broken && body.terminator(Body::ENTRY).is_none() && is_open() {
            body.append(Body::ENTRY, func::Return { values: Values::new() }.into_op(), []);
            ops.extend(ops.last().copied());
            self.tolerate(name_range, NO_RETURN);
        }
    }

    fn check_returns(&self, header: &Header, name_range: TextRange) -> Result<()> {
        let Scope { body, ops, is_broken: false, .. } = &self.scope else {
            return Err(Failure(None));
        };
        let Some(terminator) = body.terminator(Body::ENTRY) else {
            return fail(name_range, NO_RETURN);
        };
        let [returned, declared] = [body.types(body.results(Body::ENTRY)), header.result_types()];
        let is_as_declared = match header.is_definition {
            true => tfr::are_alike(&returned, &declared),
            false => returned == declared,
        };
        if header.is_definition != (body[terminator].kind == tfr::Return::KIND) {
            fail(
                ops[terminator.index()].range,
                "a `tfr.func`, and only that, ends with `tfr.return`",
            )
        } else if body.types(body.arguments(Body::ENTRY)) != header.argument_types() {
            fail(name_range, "the arguments of this function's block differ from its type")
        } else if !is_as_declared {
            let [returned, declared] =
                [returned, declared].map(|types| crate::print::type_list(&types));
            fail(
                ops[terminator.index()].range,
                format!("this returns `{returned}`, but the function declares `{declared}`"),
            )
        } else {
            Ok(())
        }
    }

    fn header(
        &mut self,
        cursor: &mut Cursor<'a>,
        is_generic: bool,
        is_function: bool,
    ) -> Result<Item<'a>> {
        let name_range = cursor.here();
        cursor.next();
        let mut item =
            Item { header: Header::default(), name_range, arguments: Vec::new(), region: None };
        if is_generic {
            self.generic_header(cursor, &mut item)?;
        } else {
            let visibility =
                ["public", "private", "nested"].into_iter().find(|it| cursor.eat_text(it));
            item.header.visibility = visibility.map(SmolStr::new_static);
            if is_function || cursor.at(SyntaxKind::SymbolName) {
                (item.name_range, item.header.name) = (cursor.here(), cursor.symbol_name()?);
            }
            if is_function {
                self.function_signature(cursor, &mut item)?;
            }
            cursor.eat_text("attributes");
            item.header.attrs = self.optional_dict(cursor)?;
            item.region = cursor.eat_node(SyntaxKind::Region);
            // Without ops in it, the parser takes a region for a dictionary.
            self.optional_dict(cursor)?;
        }
        let location = self.trailing_location(cursor).and_then(|_| cursor.finish());
        self.report(name_range, location);
        Ok(item)
    }

    /// Reads `(%a: type {attrs} loc(…), …) -> (type {attrs}, …)`.
    fn function_signature(&mut self, cursor: &mut Cursor<'a>, item: &mut Item<'a>) -> Result<()> {
        item.header.arguments = cursor.list(["(", ")"], |cursor| {
            let name = cursor.eat(SyntaxKind::ValueName);
            name.map_or(Ok(()), |_| cursor.expect_text(":"))?;
            let (ty, attrs) = (self.ty(cursor)?, self.optional_dict(cursor)?);
            let location = self.trailing_location(cursor)?;
            self.scope.locations.extend(name.map(|name| (name.text, location)));
            item.arguments.extend(name.map(|name| (name, ty.clone())));
            Ok((ty, attrs))
        })?;
        item.header.results = match (cursor.eat_text("->"), cursor.at(SyntaxKind::LParen)) {
            (false, _) => Vec::new(),
            (true, false) => vec![(self.ty(cursor)?, Attrs::default())],
            (true, true) => cursor
                .list(["(", ")"], |cursor| Ok((self.ty(cursor)?, self.optional_dict(cursor)?)))?,
        };
        Ok(())
    }

    /// Reads `() <{properties}> ({region}) {attrs} : () -> ()`.
    fn generic_header(&mut self, cursor: &mut Cursor<'a>, item: &mut Item<'a>) -> Result<()> {
        let mut entries = Vec::new();
        cursor.expect_text("( )")?;
        if cursor.eat_text("<") {
            self.dict_into(cursor, &mut entries)?;
            cursor.expect_text(">")?;
        }
        cursor.expect_text("(")?;
        item.region = cursor.eat_node(SyntaxKind::Region);
        self.optional_dict(cursor)?;
        cursor.expect_text(")")?;
        entries.extend(self.optional_dict(cursor)?.iter().cloned());
        cursor.expect_text(": ( ) -> ( )")?;

        let mut take =
            |name| Some(entries.remove(entries.iter().position(|(key, _)| key == name)?).1);
        item.header.name =
            take("sym_name").as_ref().and_then(Attr::as_str).unwrap_or_default().into();
        item.header.visibility =
            take("sym_visibility").as_ref().and_then(Attr::as_str).map(SmolStr::from);
        if let Some(Attr::Signature(arguments, results)) = take("function_type") {
            let with_attrs = |types: &[Type], attrs: Option<Attr>| {
                let attrs_of = |at: usize| attrs.as_ref()?.as_array()?.get(at)?.as_dict().cloned();
                types
                    .iter()
                    .enumerate()
                    .map(|(at, ty)| (ty.clone(), attrs_of(at).unwrap_or_default()))
                    .collect()
            };
            item.header.arguments = with_attrs(&arguments, take("arg_attrs"));
            item.header.results = with_attrs(&results, take("res_attrs"));
        }
        item.header.attrs = entries.into_iter().collect();
        Ok(())
    }

    /// Reads `%name: type loc(…)`.
    pub(crate) fn argument(&mut self, cursor: &mut Cursor<'a>) -> Result<Argument<'a>> {
        let name = cursor.expect(SyntaxKind::ValueName, "an argument")?;
        cursor.expect_text(":")?;
        let ty = self.ty(cursor)?;
        let location = self.trailing_location(cursor)?;
        self.scope.locations.insert(name.text, location);
        Ok((name, ty))
    }

    /// Lowers a region, whose block has `arguments` unless its label declares some.
    pub(super) fn region(
        &mut self,
        node: Node<'a>,
        mut arguments: Vec<Argument<'a>>,
    ) -> Result<BlockId> {
        let mut children = node.children().peekable();
        if let Some(label) = children.next_if(|node| node.kind() == SyntaxKind::BlockLabel) {
            let mut cursor = Cursor::of_node(label);
            cursor.next();
            if cursor.at(SyntaxKind::LParen) {
                arguments = cursor.list(["(", ")"], |cursor| self.argument(cursor))?;
            }
        }
        let binds = std::mem::take(&mut self.scope.binds_arguments);
        let bound = if binds { self.take_bound(&mut arguments) } else { Vec::new() };
        let (start, first_value) = (self.scope.enter_region(), self.scope.body.value_count());
        let block = self.scope.body.add_block(arguments.iter().map(|(_, ty)| ty.clone()));
        for (at, (name, _)) in arguments.into_iter().enumerate() {
            let value = self.scope.body.arguments(block)[at].index();
            let outcome = self.scope.define(name, Some(value..value + 1));
            self.report(name.range(), outcome);
        }
        bound.into_iter().for_each(|bound| self.define_bound(block, bound));
        let outcome = children.try_for_each(|child| match child.kind() {
            SyntaxKind::Op => {
                self.op(child, block);
                Ok(())
            }
            SyntaxKind::BlockLabel => fail(child.range(), "a region may have only one block"),
            _ => Ok(()),
        });
        self.scope.leave_region(start);
        if let Some(earlier) = &mut self.earlier {
            earlier.forget_values(first_value);
        }
        outcome.map(|()| block)
    }
}
