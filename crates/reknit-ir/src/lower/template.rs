//! Ops that are spelt alike are read and verified only once.
//!
//! A model has many ops, but few that differ in more than the names of their values and their location.
//! The first with each text leaves a [`Template`], of which the others are made. Whatever is amiss with
//! one of those is left to the reader, so that each error is worded in one place.

use reknit_syntax::{SyntaxKind, TextSize};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Lowerer,
    op::{FlatOp, Made},
};
use crate::{
    Attrs, BlockId, LocationId, Op, OpKind, OpSource, Type, Value, Values, mhlo::Spelling,
};

/// A longer text holds data, and is hardly ever repeated.
const MAX_TEXT: usize = 2048;

pub(super) struct Templates {
    max_text: usize,
    by_text: FxHashMap<Box<[u8]>, Template>,
    /// The key of the op that was last looked up.
    key: Vec<u8>,
}

impl Default for Templates {
    fn default() -> Templates {
        Templates { max_text: MAX_TEXT, by_text: FxHashMap::default(), key: Vec::new() }
    }
}

#[cfg(test)]
impl Templates {
    /// Templates that apply to no op.
    pub(super) fn none() -> Templates {
        Templates { max_text: 0, ..Templates::default() }
    }
}

struct Template {
    kind: OpKind,
    attrs: Attrs,
    operand_types: SmallVec<[Type; 2]>,
    result_types: SmallVec<[Type; 1]>,
    /// How many results the text names, on which the meaning of a list of types depends.
    result_count: usize,
    /// The op and the type of the region that a short form leaves out.
    implied: Option<Box<(OpKind, Type)>>,
    spelling: Spelling,
}

impl<'a> Lowerer<'a> {
    /// Makes the op of the template for its text, or else reads it and leaves a template.
    pub(super) fn instantiate_or_read(
        &mut self,
        flat: FlatOp<'a>,
        block: BlockId,
    ) -> super::Result<Made> {
        let Some(operands) = self.take_key(flat) else { return self.read_op_node(flat.op, block) };
        if let Some(made) = self.instantiate(flat, &operands, block) {
            return Ok(made);
        }
        let made = self.read_op_node(flat.op, block)?;
        if made.is_repeatable && made.slot.is_none() {
            self.leave_template(flat, &operands, made);
        }
        Ok(made)
    }

    /// Sets the key to the op's text without the names of its values, and without what is in its
    /// location. Gives those values, if all are defined.
    fn take_key(&mut self, flat: FlatOp<'a>) -> Option<Values> {
        let (text, key) = (self.skeleton.text().as_bytes(), &mut self.templates.key);
        let (kinds, ranges) = (flat.tokens.kinds(), flat.tokens.ranges());
        let end = match flat.location() {
            Some(location) => location.start + TextSize::of("loc("),
            None => ranges.last()?.end(),
        };
        let mut start = flat.name_range().start();
        if usize::from(end - start) > self.templates.max_text {
            return None;
        }
        key.clear();
        let mut operands = Values::new();
        for at in (flat.name..kinds.len()).filter(|&at| kinds[at] == SyntaxKind::ValueName) {
            operands.push(self.scope.value(flat.tokens.token(at)).ok()?);
            key.extend_from_slice(&text[start.into()..=ranges[at].start().into()]);
            start = ranges[at].end();
        }
        key.extend_from_slice(&text[start.into()..end.into()]);
        Some(operands)
    }

    fn instantiate(
        &mut self,
        flat: FlatOp<'a>,
        operands: &[Value],
        block: BlockId,
    ) -> Option<Made> {
        let Templates { by_text, key, .. } = &self.templates;
        let template = by_text.get(key.as_slice())?;
        let operand_types = operands.iter().map(|&operand| &self.scope.body[operand]);
        if template.result_count != flat.op.result_count
            || !operand_types.eq(&template.operand_types)
        {
            return None;
        }
        let mut op = Op::new(template.kind, operands.iter().copied(), template.attrs.clone());
        let range = flat.name_range();
        if let Some((kind, ty)) = template.implied.as_deref() {
            op.regions.push(self.scope.implied_region(*kind, ty, range));
        }
        let source = OpSource { range, location: LocationId::default() };
        let op = self.scope.append(block, op, template.result_types.iter().cloned(), source);
        let made = Made { op, spelling: template.spelling, slot: None, is_repeatable: true };
        self.locate(flat, op);
        Some(made)
    }

    fn leave_template(&mut self, flat: FlatOp<'a>, operands: &[Value], made: Made) {
        let body = &self.scope.body;
        let op = &body[made.op];
        // A form may take some names for other things than operands.
        if op.operands.len() != operands.len() {
            return;
        }
        let template = Template {
            kind: op.kind,
            attrs: op.attrs.clone(),
            operand_types: op.operands.iter().map(|&value| body[value].clone()).collect(),
            result_types: op.results.iter().map(|&value| body[value].clone()).collect(),
            result_count: flat.op.result_count,
            implied: super::scope::implied(body, op).map(|(kind, ty)| Box::new((kind, ty.clone()))),
            spelling: made.spelling,
        };
        self.templates.by_text.insert(self.templates.key.as_slice().into(), template);
    }
}
