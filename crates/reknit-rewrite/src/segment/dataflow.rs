//! What cutting needs to know of a function's own block, found in one walk.

use reknit_ir::{Body, Op, OpId, Traits, Value, Values};

/// A constant that takes more ops to compute is not copied, and counts as any other value.
const MAX_COPIED_OPS: u32 = 256;

/// Where a value comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Definition {
    /// It is an argument of the function.
    Argument,
    /// It lies within a region, and goes with that region's op.
    Nested,
    /// This op computes it from constants alone, in so many ops. Each segment that uses it has a copy.
    Constant { op: OpId, ops: u32 },
    /// The op at this position among the [`Dataflow::ops`] gives it.
    Computed { position: u32 },
}

pub(super) struct Dataflow<'a> {
    pub(super) body: &'a Body,
    /// The ops that depend on an argument or have an effect, in order. The terminator is the last.
    pub(super) ops: Vec<OpId>,
    definitions: Vec<Definition>,
    /// For each value, the positions of the first and the last of `ops` that need it.
    needs: Vec<Option<(u32, u32)>>,
}

impl<'a> Dataflow<'a> {
    pub(super) fn new(body: &'a Body) -> Dataflow<'a> {
        let mut flow = Dataflow {
            body,
            ops: Vec::with_capacity(body.op_count()),
            definitions: vec![Definition::Nested; body.value_count()],
            needs: vec![None; body.value_count()],
        };
        for argument in body.arguments(Body::ENTRY) {
            flow.definitions[argument.index()] = Definition::Argument;
        }
        let mut constants = Vec::new();
        for id in body.ops(Body::ENTRY) {
            let (op, position) = (&body[id], flow.ops.len() as u32);
            let inputs = flow.inputs(op);
            let definition = match flow.ops_to_compute(op, &inputs) {
                Some(ops) => {
                    constants.push(id);
                    Definition::Constant { op: id, ops }
                }
                None => {
                    flow.ops.push(id);
                    inputs.iter().for_each(|&it| flow.need(it, (position, position)));
                    Definition::Computed { position }
                }
            };
            op.results.iter().for_each(|it| flow.definitions[it.index()] = definition);
        }
        // A constant is needed wherever those are that are made from it.
        for op in constants.into_iter().rev().map(|id| &body[id]) {
            for result in &op.results {
                let Some(positions) = flow.needs[result.index()] else { continue };
                op.operands.iter().for_each(|&it| flow.need(it, positions));
            }
        }
        flow
    }

    /// How many ops a copy of `op` takes, if it computes a constant.
    fn ops_to_compute(&self, op: &Op, inputs: &[Value]) -> Option<u32> {
        let mut ops = 1;
        for &input in inputs {
            let Definition::Constant { ops: more, .. } = self.definition(input) else {
                return None;
            };
            ops = more.saturating_add(ops);
        }
        let mut nested =
            op.regions.iter().flat_map(|&it| self.body.walk(it)).map(|it| &self.body[it]);
        let is_inert = op.is_pure()
            && op.kind.layout.states.is_empty()
            && nested.all(|it| it.is_pure() || it.kind.is(Traits::TERMINATOR));
        (is_inert && !op.results.is_empty() && ops <= MAX_COPIED_OPS).then_some(ops)
    }

    fn need(&mut self, value: Value, (first, last): (u32, u32)) {
        let positions = self.needs[value.index()].get_or_insert((first, last));
        *positions = (first.min(positions.0), last.max(positions.1));
    }

    pub(super) fn definition(&self, value: Value) -> Definition {
        self.definitions[value.index()]
    }

    /// The positions of the first and the last op that need `value`.
    pub(super) fn needs(&self, value: Value) -> Option<(usize, usize)> {
        self.needs[value.index()].map(|(first, last)| (first as usize, last as usize))
    }

    /// The operands of `op`, and the values from outside it that its regions use.
    pub(super) fn inputs(&self, op: &Op) -> Values {
        let mut inputs = Values::from_slice(&op.operands);
        for nested in op.regions.iter().flat_map(|&region| self.body.walk(region)) {
            let operands = self.body[nested].operands.iter().copied();
            inputs.extend(operands.filter(|&it| self.definition(it) != Definition::Nested));
        }
        inputs
    }
}
