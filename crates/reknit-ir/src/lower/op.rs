//! One op: its results, its generic form, and the pieces that custom forms are read from.

use reknit_syntax::{Node, SyntaxKind, TextRange, Token, TokenSlice};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{
    Cursor, Failure, Lowerer, Result, cursor::unquote, fail, function::Argument,
    reuse::RepeatableOp,
};
use crate::{
    Attr, Attrs, BlockId, Body, LocationId, Op, OpId, OpKind, OpSource, Type, Value, forms,
    mhlo::{self, Spelling},
    stablehlo,
    verify::{self, Checked},
};

/// The node of an op, and what its `%a, %b:2 =` says.
#[derive(Clone, Copy)]
pub(super) struct OpNode<'a> {
    node: Node<'a>,
    results: Option<Node<'a>>,
    /// How many results the text names.
    pub(super) result_count: usize,
}

/// An op whose text has no region and no error of syntax. Only such a one can be made without reading it.
#[derive(Clone, Copy)]
pub(super) struct FlatOp<'a> {
    pub(super) op: OpNode<'a>,
    pub(super) tokens: TokenSlice<'a>,
    /// The index of the op's name among those.
    pub(super) name: usize,
}

/// An op that has been added to the body.
#[derive(Clone, Copy)]
pub(super) struct Made {
    pub(super) op: OpId,
    pub(super) spelling: Spelling,
    /// The index of the slot that it took for its value.
    pub(super) slot: Option<u32>,
    /// Whether the same text gives the same op, without any error, on all operands of the same types.
    pub(super) is_repeatable: bool,
}

impl<'a> OpNode<'a> {
    fn new(node: Node<'a>) -> OpNode<'a> {
        let results = node.children().next().filter(|it| it.kind() == SyntaxKind::Results);
        let mut op = OpNode { node, results, result_count: 0 };
        op.result_count = op.names().fold(0, |total, (_, count)| total.saturating_add(count));
        op
    }

    /// Each name of results, with the number of them that it stands for.
    fn names(self) -> impl Iterator<Item = (Token<'a>, usize)> {
        let (tokens, mut at) = (self.results.map(Node::tokens), 0);
        std::iter::from_fn(move || {
            let tokens = tokens?;
            let (name, count, length) = match tokens.kinds().get(at..)? {
                [] => return None,
                [_, SyntaxKind::Colon, ..] => {
                    (at, tokens.token(at + 2).text.parse().unwrap_or(0), 4)
                }
                _ => (at, 1, 2),
            };
            at += length;
            Some((tokens.token(name), count))
        })
    }
}

impl<'a> FlatOp<'a> {
    pub(super) fn name_range(self) -> TextRange {
        self.tokens.ranges()[self.name]
    }

    /// The `loc(…)` that it ends with.
    pub(super) fn location(self) -> Option<Token<'a>> {
        match self.tokens.kinds() {
            [before @ .., SyntaxKind::Location] => Some(self.tokens.token(before.len())),
            _ => None,
        }
    }
}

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
    has_implied_region: bool,
    name_range: TextRange,
    /// The numbers of slots and of errors before this op.
    slots_before: usize,
    errors_before: usize,
}

impl<'a> Lowerer<'a> {
    pub(super) fn op(&mut self, node: Node<'a>, block: BlockId) {
        let op = OpNode::new(node);
        let outcome = match self.flat(op, block) {
            Some(flat) => self.flat_op(flat, block),
            None => self.read_op_node(op, block),
        };
        let made = self.report(node.range(), outcome);
        // An op's results are the last values so far.
        let values = self.scope.body.value_count();
        let mut next = made.map(|_| values - op.result_count);
        for (name, count) in op.names() {
            let outcome = self.scope.define(name, next.map(|first| first..first + count));
            self.report(name.range(), outcome);
            next = next.map(|first| first + count);
        }
    }

    fn flat(&self, op: OpNode<'a>, block: BlockId) -> Option<FlatOp<'a>> {
        if op.node.descendants() > usize::from(op.results.is_some())
            || self.has_syntax_error(op.node.range())
            || self.scope.body.terminator(block).is_some()
        {
            return None;
        }
        let name = op.results.map_or(0, |results| results.tokens().kinds().len());
        Some(FlatOp { op, tokens: op.node.tokens(), name })
    }

    /// Makes the op in the cheapest way that applies.
    fn flat_op(&mut self, flat: FlatOp<'a>, block: BlockId) -> Result<Made> {
        // After an error, a name may stand for another value than it did.
        let earlier = self.earlier.as_mut().filter(|_| !self.scope.is_broken);
        let earlier_op = earlier.and_then(|earlier| earlier.find(flat.op.node));
        let made = match earlier_op.and_then(|from| self.copy(from, flat, block)) {
            Some(made) => made,
            None => self.instantiate_or_read(flat, block)?,
        };
        if let Some((earlier, from)) = self.earlier.as_mut().zip(earlier_op) {
            earlier.match_results(from, &self.scope.body, made.op);
        }
        if made.is_repeatable {
            self.notes.ops.push(RepeatableOp::new(
                flat.op.node.range(),
                self.functions.len(),
                made,
            ));
        }
        self.module.spelling = self.module.spelling.max(made.spelling);
        Ok(made)
    }

    pub(super) fn read_op_node(&mut self, op: OpNode<'a>, block: BlockId) -> Result<Made> {
        let mut cursor = Cursor::of_node(op.node);
        cursor.eat(SyntaxKind::Results);
        self.read_op(cursor, op.result_count, block)
    }

    fn read_op(
        &mut self,
        mut cursor: Cursor<'a>,
        result_count: usize,
        block: BlockId,
    ) -> Result<Made> {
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
        self.scope.has_used_context = false;
        let mut reader = OpReader {
            slots_before: self.scope.slots.len(),
            errors_before: self.module.errors.len(),
            lowerer: self,
            cursor,
            kind,
            operands: SmallVec::new(),
            attrs: Vec::new(),
            result_types: Vec::new(),
            result_count,
            regions: SmallVec::new(),
            has_implied_region: false,
            name_range: name.range(),
        };
        if name.kind == SyntaxKind::Str {
            reader.generic()?
        } else {
            forms::read(&mut reader)?
        }
        reader.finish(block, spelling)
    }

    /// Checks an op, and tells whether that took more than the op itself and the types of its values.
    fn verify(&mut self, op: OpId, name_range: TextRange) -> Result<bool> {
        let op = &self.scope.body[op];
        let (checked, kind) = (Checked::new(&self.scope.body, op), op.kind);
        match verify::verify(&checked) {
            Ok(()) => {}
            // A region may lack the op that failed.
            Err(_) if self.scope.is_broken && !op.regions.is_empty() => return Err(Failure(None)),
            Err(error) => return fail(name_range, format!("'{kind}' op {error}")),
        }
        let (fit, has_seen_definers) = (verify::fit(&checked), checked.has_seen_definers());
        if let Err(error) = fit {
            self.tolerate(name_range, format!("'{kind}' op {error}"));
        }
        Ok(has_seen_definers)
    }

    /// Exporters draw the id of a `mark_tensor` call at random, so it is replaced by a count.
    fn number_mark(&mut self, op: &mut Op) -> Option<()> {
        let call =
            op.view::<stablehlo::CustomCall>().filter(|it| it.call_target_name == "mark_tensor")?;
        let mut config: serde_json::Value =
            serde_json::from_str(call.backend_config?.as_str()?).ok()?;
        let (id, marks) = (config.get_mut("id")?, &mut self.scope.marks);
        self.scope.has_used_context = true;
        let next = marks.len();
        *id = marks.entry(id.as_str()?.into()).or_insert(next).to_string().into();
        op.attrs = op.attrs.with("backend_config", Attr::Str(config.to_string().into()));
        Some(())
    }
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

    fn finish(mut self, block: BlockId, spelling: Spelling) -> Result<Made> {
        let is_location_attribute = self.cursor.is_at_end_after(SyntaxKind::Location);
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
        let follows_text = self.operands.is_sorted_by(|(_, a), (_, b)| a.start() < b.start())
            && self.regions.len() == usize::from(self.has_implied_region)
            && !is_location_attribute;
        let operands = self.operands.iter().map(|&(value, _)| value);
        let mut op = Op {
            regions: self.regions,
            ..Op::new(kind, operands, self.attrs.into_iter().collect())
        };
        if spelling == Spelling::Mhlo {
            op.attrs = mhlo::read_attrs(kind, &op.attrs);
        }
        lowerer.number_mark(&mut op);
        let source = OpSource { range: name_range, location };
        let id = lowerer.scope.append(block, op, result_types, source);
        let has_seen_definers = lowerer.verify(id, name_range)?;

        let scope = &lowerer.scope;
        let holds_weight = || scope.body[id].constant().is_some_and(|it| it.literal().is_none());
        let (slot, has_other_slots) = match scope.slots.len() - self.slots_before {
            0 => (None, false),
            1 if holds_weight() => (Some(self.slots_before as u32), false),
            _ => (None, true),
        };
        let has_errors = lowerer.module.errors.len() > self.errors_before;
        let is_repeatable = follows_text
            && !(has_seen_definers || scope.has_used_context || has_other_slots || has_errors);
        Ok(Made { op: id, spelling, slot, is_repeatable })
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
        self.operands.push((self.lowerer.scope.value(token)?, token.range()));
        Ok(())
    }

    /// Reads `%a, %b`, or nothing. A comma that leads to something else is left.
    pub(crate) fn operand_list(&mut self) -> Result<()> {
        if self.cursor.at(SyntaxKind::ValueName) {
            self.operand()?;
            while self.cursor.at(SyntaxKind::Comma)
                && self.cursor.second() == Some(SyntaxKind::ValueName)
            {
                self.cursor.next();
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
        let wrapped = self.lowerer.read_op(inner, 0, block)?.op;
        let results = self.body()[wrapped].results.clone();
        while self.cursor.second().is_some() || !self.cursor.at(SyntaxKind::Location) {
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
            let source = OpSource { range: self.name_range, location: LocationId::default() };
            scope.append(block, terminator, [], source);
        }
    }

    /// Adds the region that a short form leaves out: `kind` applied to two arguments.
    pub(crate) fn implied_region(&mut self, kind: OpKind, ty: &Type) {
        self.regions.push(self.lowerer.scope.implied_region(kind, ty, self.name_range));
        self.has_implied_region = true;
    }
}
