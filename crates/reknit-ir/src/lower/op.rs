//! One op: its results, its generic form, and the pieces that custom forms are read from.

use reknit_syntax::{SyntaxKind, TextRange, Token};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Cursor, Failure, Lowerer, Node, Result, cursor::unquote, fail, function::Argument};
use crate::{
    Attr, Attrs, BlockId, Body, LocationId, Op, OpKind, OpSource, Type, Value, check_fit, forms,
    mhlo::{self, Spelling},
    stablehlo, verify_op,
};

/// An op that is being read.
pub(crate) struct OpReader<'l, 'a> {
    pub(crate) lowerer: &'l mut Lowerer<'a>,
    pub(crate) cursor: Cursor<'a>,
    pub(crate) kind: OpKind,
    pub(crate) operands: SmallVec<[(Value, TextRange); 4]>,
    pub(crate) attrs: Vec<(SmolStr, Attr)>,
    pub(crate) result_types: Vec<Type>,
    /// How many results the text names.
    pub(crate) result_count: usize,
    regions: SmallVec<[BlockId; 2]>,
    name_range: TextRange,
}

impl<'a> Lowerer<'a> {
    pub(super) fn op(&mut self, node: Node<'a>, block: BlockId) {
        let mut cursor = Cursor::of_node(node);
        let names = cursor.eat_node(SyntaxKind::Results).map(result_names).unwrap_or_default();
        let count = names.iter().fold(0usize, |total, (_, count)| total.saturating_add(*count));
        let outcome = self.read_op(cursor, count, block);
        let mut results = self.report(node.range(), outcome).map(IntoIterator::into_iter);
        for (name, count) in names {
            let values = results.as_mut().map(|results| results.take(count).collect());
            let outcome = self.scope.define(name, values);
            self.report(name.range(), outcome);
        }
    }

    fn read_op(
        &mut self,
        mut cursor: Cursor<'a>,
        result_count: usize,
        block: BlockId,
    ) -> Result<crate::Values> {
        let Some(name) = cursor.next() else { return Err(Failure(None)) };
        let kind = match name.text {
            "return" => crate::func::Return::KIND,
            "call" => crate::func::Call::KIND,
            text => OpKind::named(text.trim_matches('"')),
        };
        if !kind.is_known && kind.dialect() == "tf_executor" {
            return fail(name.range(), forms::tf_executor::UNSTRUCTURED);
        }
        let spelling = Spelling::of(name.text.trim_matches('"'));
        self.module.spelling = self.module.spelling.max(spelling);
        let mut reader = OpReader {
            lowerer: self,
            cursor,
            kind,
            operands: SmallVec::new(),
            attrs: Vec::new(),
            result_types: Vec::new(),
            result_count,
            regions: SmallVec::new(),
            name_range: name.range(),
        };
        if name.kind == SyntaxKind::Str {
            reader.generic()?
        } else {
            forms::read(&mut reader)?
        }
        reader.finish(block, spelling)
    }

    /// Exporters draw the id of a `mark_tensor` call at random, so it is replaced by a count.
    fn number_mark(&mut self, op: &mut Op) -> Option<()> {
        let call =
            op.view::<stablehlo::CustomCall>().filter(|it| it.call_target_name == "mark_tensor")?;
        let mut config: serde_json::Value =
            serde_json::from_str(call.backend_config?.as_str()?).ok()?;
        let (id, marks) = (config.get_mut("id")?, &mut self.scope.marks);
        let next = marks.len();
        *id = marks.entry(id.as_str()?.into()).or_insert(next).to_string().into();
        op.attrs = op.attrs.with("backend_config", Attr::Str(config.to_string().into()));
        Some(())
    }
}

/// Each name in `%a, %b:2 =`, with the number of results that it stands for.
fn result_names(node: Node<'_>) -> SmallVec<[(Token<'_>, usize); 1]> {
    let (mut cursor, mut names) = (Cursor::of_node(node), SmallVec::new());
    while let Some(name) = cursor.eat(SyntaxKind::ValueName) {
        names.push((name, if cursor.eat_text(":") { cursor.number("").unwrap_or(0) } else { 1 }));
        cursor.next();
    }
    names
}

impl<'a> OpReader<'_, 'a> {
    /// Reads `(operands) <{properties}> (regions) {attrs} : (types) -> types`.
    fn generic(&mut self) -> Result<()> {
        self.cursor.expect_text("(")?;
        self.operand_list()?;
        self.cursor.expect_text(")")?;
        self.properties()?;
        if self.cursor.eat_text("(") {
            while self.regions.is_empty() || self.cursor.eat_text(",") {
                self.region(Vec::new())?;
            }
            self.cursor.expect_text(")")?;
        }
        self.attr_dict()?;
        self.functional_type()
    }

    fn finish(mut self, block: BlockId, spelling: Spelling) -> Result<crate::Values> {
        let location = self.lowerer.trailing_location(&mut self.cursor);
        let location = self.lowerer.report(self.name_range, location).unwrap_or_default();
        self.cursor.finish()?;
        // They would have had to be read before the value. To ignore them gives wrong weights.
        if !crate::Deferred::take(&mut self.attrs).is_empty() {
            return fail(
                self.name_range,
                "`litert.` attributes are read only in a constant's short form",
            );
        }
        let OpReader { lowerer, kind, result_count, result_types, name_range, .. } = self;
        if result_count != result_types.len() && result_count != 0 {
            // The op that failed in a region may be the one that tells the types.
            if lowerer.scope.is_broken && !self.regions.is_empty() {
                return Err(Failure(None));
            }
            return fail(
                name_range,
                format!(
                    "`{kind}` has {} results, but {result_count} are named",
                    result_types.len()
                ),
            );
        }
        if lowerer.scope.body.terminator(block).is_some() {
            return fail(name_range, "this op comes after its block's terminator");
        }
        let operands = self.operands.iter().map(|&(value, _)| value);
        let mut op = Op {
            regions: self.regions,
            ..Op::new(kind, operands, self.attrs.into_iter().collect())
        };
        if spelling == Spelling::Mhlo {
            op.attrs = mhlo::read_attrs(kind, &op.attrs);
        }
        lowerer.number_mark(&mut op);
        let scope = &mut lowerer.scope;
        let id = scope.body.append(block, op, result_types);
        scope.ops.push(OpSource { range: name_range, location });
        let op = &scope.body[id];
        match verify_op(&scope.body, op) {
            Ok(()) => {
                let (results, fit) = (op.results.clone(), check_fit(&scope.body, op));
                if let Err(error) = fit {
                    lowerer.tolerate(name_range, format!("'{kind}' op {error}"));
                }
                Ok(results)
            }
            // A region may lack the op that failed.
            Err(_) if scope.is_broken && !op.regions.is_empty() => Err(Failure(None)),
            Err(error) => fail(name_range, format!("'{kind}' op {error}")),
        }
    }

    pub(crate) fn body(&self) -> &Body {
        &self.lowerer.scope.body
    }

    pub(crate) fn set(&mut self, name: &'static str, attr: Attr) {
        self.attrs.push((SmolStr::new_static(name), attr));
    }

    pub(crate) fn attr(&mut self) -> Result<Attr> {
        self.lowerer.attr(&mut self.cursor)
    }

    pub(crate) fn string(&mut self) -> Result<SmolStr> {
        Ok(unquote(self.cursor.expect(SyntaxKind::Str, "a string")?.text))
    }

    pub(crate) fn operand(&mut self) -> Result<()> {
        let token = self.cursor.expect(SyntaxKind::ValueName, "a value such as `%0`")?;
        let (name, index) = token.text.split_once('#').unwrap_or((token.text, "0"));
        let value = match self.lowerer.scope.values.get(name) {
            Some(Some(values)) => index.parse().ok().and_then(|index: usize| values.get(index)),
            Some(None) => return Err(Failure(None)),
            None => None,
        };
        let Some(&value) = value else {
            return fail(token.range(), format!("`{}` is not defined", token.text));
        };
        self.operands.push((value, token.range()));
        Ok(())
    }

    /// Reads `%a, %b`, or nothing. A comma that leads to something else is left.
    pub(crate) fn operand_list(&mut self) -> Result<()> {
        if self.cursor.at(SyntaxKind::ValueName) {
            self.operand()?;
            while self.cursor.nth_is(1, SyntaxKind::ValueName) && self.cursor.eat_text(",") {
                self.operand()?;
            }
        }
        Ok(())
    }

    /// Reads `<{…}>`, if that comes next.
    pub(crate) fn properties(&mut self) -> Result<()> {
        if !self.cursor.eat_text("<") {
            return Ok(());
        }
        if self.kind.is_known {
            self.lowerer.dict_into(&mut self.cursor, &mut self.attrs)?;
        } else {
            let properties = self.lowerer.dict(&mut self.cursor)?;
            self.set(Attrs::PROPERTIES, Attr::Dict(properties));
        }
        self.cursor.expect_text(">")
    }

    /// Reads `{…}`, if that comes next.
    pub(crate) fn attr_dict(&mut self) -> Result<()> {
        match self.cursor.at(SyntaxKind::LBrace) {
            true => self.lowerer.dict_into(&mut self.cursor, &mut self.attrs),
            false => Ok(()),
        }
    }

    /// Reads `: (types) -> types`.
    pub(crate) fn functional_type(&mut self) -> Result<()> {
        self.cursor.expect_text(":")?;
        let at = self.cursor.here();
        let (operands, results) = self.lowerer.signature(&mut self.cursor)?;
        self.result_types = results;
        if operands.len() != self.operands.len() {
            return fail(
                at,
                format!(
                    "expected {} operand types, but found {}",
                    self.operands.len(),
                    operands.len()
                ),
            );
        }
        self.check_operands(operands.iter())
    }

    pub(crate) fn check_operands<'t>(&self, types: impl Iterator<Item = &'t Type>) -> Result<()> {
        self.operands.iter().zip(types).try_for_each(|(&(value, range), written)| {
            match &self.body()[value] {
                actual if actual == written => Ok(()),
                actual => {
                    fail(range, format!("this is a `{actual}`, but is used as a `{written}`"))
                }
            }
        })
    }

    pub(crate) fn region(&mut self, arguments: Vec<Argument<'a>>) -> Result<()> {
        let block = match self.cursor.eat_node(SyntaxKind::Region) {
            Some(node) => self.lowerer.region(node, arguments)?,
            None => {
                self.cursor.expect_text("{ }")?;
                self.lowerer.scope.body.add_block(arguments.into_iter().map(|(_, ty)| ty))
            }
        };
        self.regions.push(block);
        Ok(())
    }

    /// Adds a region that the text leaves out.
    pub(crate) fn empty_region(&mut self) {
        self.regions.push(self.lowerer.scope.body.add_block([]));
    }

    /// Reads the rest of the text as the one op of a region, which `terminator` then ends. A location
    /// there is that of both ops.
    pub(crate) fn wrapped_region(&mut self, terminator: OpKind) -> Result<()> {
        let (block, inner) = (self.lowerer.scope.body.add_block([]), self.cursor.clone());
        if !inner.at(SyntaxKind::Str) {
            return inner.unexpected("an op in the generic form");
        }
        let results = self.lowerer.read_op(inner, 0, block)?;
        while self.cursor.nth(1).is_some() || !self.cursor.at(SyntaxKind::Location) {
            if self.cursor.next().is_none() {
                break;
            }
        }
        self.regions.push(block);
        self.terminate(block, Op::new(terminator, results, Attrs::default()));
        Ok(())
    }

    /// Ends the last region with `terminator` if the text leaves that out. Gives the types that it gives.
    pub(crate) fn end_region(&mut self, terminator: OpKind) -> Vec<Type> {
        let Some(&block) = self.regions.last() else { return Vec::new() };
        self.terminate(block, Op::new(terminator, [], Attrs::default()));
        self.body().types(self.body().results(block))
    }

    fn terminate(&mut self, block: BlockId, terminator: Op) {
        let scope = &mut self.lowerer.scope;
        if scope.body.terminator(block).is_none() {
            scope.body.append(block, terminator, []);
            scope.ops.push(OpSource { range: self.name_range, location: LocationId::default() });
        }
    }

    /// Adds the region that a short form leaves out: `kind` applied to two arguments.
    pub(crate) fn implied_region(&mut self, kind: OpKind, ty: &Type) {
        let scope = &mut self.lowerer.scope;
        let body = &mut scope.body;
        let block = body.add_block([ty.clone(), ty.clone()]);
        let apply = Op::new(kind, body.arguments(block).to_vec(), Attrs::default());
        let apply = body.append(block, apply, [ty.clone()]);
        body.append(
            block,
            Op::new(stablehlo::Return::KIND, body[apply].results.clone(), Attrs::default()),
            [],
        );
        scope.ops.extend([OpSource { range: self.name_range, location: LocationId::default() }; 2]);
        self.regions.push(block);
    }
}
