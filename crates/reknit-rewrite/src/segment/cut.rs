//! Makes a template of each segment of a function.

use std::ops::Range;

use reknit_ir::{
    Attr, Attrs, BlockId, Body, Constant, IntoOp, Op, OpId, Source, Type, Value, Values, func,
};
use rustc_hash::FxHashMap;

use super::{
    Segment, SegmentSize, Wiring, boundaries,
    dataflow::{Dataflow, Definition},
};

/// The segments of `body`, or none if it is too short to be cut. Each is made when it is asked for.
pub fn cut(body: &Body, size: SegmentSize) -> impl Iterator<Item = Segment> {
    let flow = Dataflow::new(body);
    let mut segments = boundaries::choose(&flow, size);
    let ends_in_return =
        body.terminator(Body::ENTRY).is_some_and(|it| body[it].kind == func::Return::KIND);
    if segments.len() < 2 || !ends_in_return {
        segments.clear();
    }
    let (mut copies, mut parameters) = (vec![None; body.value_count()], FxHashMap::default());
    segments.into_iter().map(move |positions| {
        let cutter = Cutter {
            flow: &flow,
            template: Body::default(),
            copies: &mut copies,
            copied: Vec::new(),
            originals: Vec::new(),
            weights: Vec::new(),
            parameter_of: FxHashMap::default(),
            parameters: &mut parameters,
        };
        cutter.segment(positions)
    })
}

/// Builds the template of one segment.
struct Cutter<'a> {
    flow: &'a Dataflow<'a>,
    template: Body,
    /// The template's value for each of the function's. All segments use it in turn.
    copies: &'a mut [Option<Value>],
    /// The function's values that have an entry in `copies`.
    copied: Vec<Value>,
    originals: Vec<OpId>,
    weights: Vec<Constant>,
    /// The position of each of the `weights`.
    parameter_of: FxHashMap<Constant, u32>,
    /// The attributes of a constant op that holds only a parameter, which all segments share.
    parameters: &'a mut FxHashMap<(u32, Type), Attrs>,
}

impl Cutter<'_> {
    fn segment(mut self, positions: Range<usize>) -> Segment {
        let (flow, body) = (self.flow, self.flow.body);
        let ops = &flow.ops[positions.clone()];
        let inputs = self.add_arguments(ops, positions.start);
        let terminator = flow.ops[flow.ops.len() - 1];
        for &op in ops {
            self.copy_constants_of(op);
            if op != terminator {
                self.copy_op(op, Body::ENTRY);
            }
        }

        let is_needed_later = |&it: &Value| flow.needs(it).is_some_and(|it| it.1 >= positions.end);
        let outputs: Vec<Value> = if ops.last() == Some(&terminator) {
            body[terminator].operands.to_vec()
        } else {
            ops.iter().flat_map(|&op| &body[op].results).copied().filter(is_needed_later).collect()
        };
        let is_shared_weight = |&&value: &&Value| {
            let Definition::Constant { op, .. } = flow.definition(value) else { return false };
            let is_shared = |(first, last)| first < positions.start || last >= positions.end;
            flow.needs(value).is_some_and(is_shared) && weight(&body[op]).is_some()
        };
        let results = outputs.iter().chain(self.copied.iter().filter(is_shared_weight));
        let values = results.map(|&it| self.copy_of(it)).collect();
        self.template.append(Body::ENTRY, func::Return { values }.into_op(), []);
        self.originals.push(terminator);

        self.copied.iter().for_each(|it| self.copies[it.index()] = None);
        let wiring = Wiring { inputs, outputs, originals: self.originals };
        Segment { template: self.template, weights: self.weights, wiring }
    }

    /// Gives the template an argument for each value from before the position `start` that `ops` use.
    fn add_arguments(&mut self, ops: &[OpId], start: usize) -> Vec<Value> {
        let (flow, body) = (self.flow, self.flow.body);
        let mut arguments = Vec::new();
        for value in ops.iter().flat_map(|&op| flow.inputs(&body[op])) {
            let is_earlier = match flow.definition(value) {
                Definition::Argument => true,
                Definition::Computed { position } => (position as usize) < start,
                Definition::Constant { .. } | Definition::Nested => false,
            };
            if is_earlier && self.copies[value.index()].is_none() {
                self.note_copy(value, Value::new(arguments.len()));
                arguments.push(value);
            }
        }
        self.template = Body::with_capacity(2 * ops.len());
        self.template.add_block(body.types(&arguments));
        arguments
    }

    /// Copies the ops that compute the constants that `op` uses, unless the template has them.
    fn copy_constants_of(&mut self, op: OpId) {
        for value in self.flow.inputs(&self.flow.body[op]) {
            if self.copies[value.index()].is_none()
                && let Definition::Constant { op, .. } = self.flow.definition(value)
            {
                self.copy_constants_of(op);
                self.copy_op(op, Body::ENTRY);
            }
        }
    }

    fn copy_op(&mut self, id: OpId, block: BlockId) {
        let (body, op) = (self.flow.body, &self.flow.body[id]);
        let copy = Op {
            kind: op.kind,
            operands: op.operands.iter().map(|&it| self.copy_of(it)).collect(),
            results: Values::new(),
            attrs: self.parameterized(op).unwrap_or_else(|| op.attrs.clone()),
            regions: op.regions.iter().map(|&it| self.copy_region(it)).collect(),
        };
        let first = self.template.value_count();
        self.template.append(block, copy, op.results.iter().map(|&it| body[it].clone()));
        for (index, &result) in (first..).zip(&op.results) {
            self.note_copy(result, Value::new(index));
        }
        self.originals.push(id);
    }

    fn copy_region(&mut self, region: BlockId) -> BlockId {
        let body = self.flow.body;
        let block = self.template.add_block(body.types(body.arguments(region)));
        for (at, &argument) in body.arguments(region).iter().enumerate() {
            self.note_copy(argument, self.template.arguments(block)[at]);
        }
        body.ops(region).for_each(|op| self.copy_op(op, block));
        block
    }

    /// The attributes of an op that holds a weight, with a parameter in the place of that.
    fn parameterized(&mut self, op: &Op) -> Option<Attrs> {
        let weight = weight(op)?;
        let index = *self.parameter_of.entry(weight.clone()).or_insert_with(|| {
            self.weights.push(weight.clone());
            self.weights.len() as u32 - 1
        });
        let attrs = || {
            let parameter = Constant::new(weight.dtype(), weight.shape(), Source::Parameter(index));
            op.attrs.with("value", Attr::Elements(parameter))
        };
        let ty = &self.flow.body[op.results[0]];
        if op.attrs.iter().len() > 1 || ty.shape() != Some(weight.shape()) {
            return Some(attrs());
        }
        Some(self.parameters.entry((index, ty.clone())).or_insert_with(attrs).clone())
    }

    fn note_copy(&mut self, value: Value, copy: Value) {
        self.copies[value.index()] = Some(copy);
        self.copied.push(value);
    }

    fn copy_of(&self, value: Value) -> Value {
        self.copies[value.index()].expect("a value is copied before its users")
    }
}

/// The constant of `op`, unless that is a literal, which rules may read.
fn weight(op: &Op) -> Option<&Constant> {
    op.constant().filter(|it| it.literal().is_none())
}
