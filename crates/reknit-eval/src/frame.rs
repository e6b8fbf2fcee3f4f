//! The values of one running function, and the walk over its blocks.

use reknit_ir::{BlockId, Body, Op, OpId, OpKind, Traits, Value, tf, tfl};
use reknit_tensor::{Error, Result, Tensor, ensure, shape};

use crate::{Call, Env, Stage, State, fault, regions};

/// A line of text can ask for a tensor that no memory holds.
const MAX_COUNT: usize = 1 << 30;

/// Where a recurrent layer keeps a state.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum StateTensor {
    /// The result of a `tfl.variable`.
    Variable(Value),
    /// A constant operand, which the file holds as a variable of that op's own.
    Operand(OpId, usize),
}

pub(crate) type RecurrentStates = rustc_hash::FxHashMap<StateTensor, Tensor>;

pub(crate) struct Frame<'a> {
    pub(crate) body: &'a Body,
    env: &'a dyn Env,
    pub(crate) state: &'a State,
    values: Vec<Option<Tensor>>,
    /// For each value, the last op of its own block to use it, unless a region uses it too.
    last_users: Vec<Option<OpId>>,
    /// The results of `tfl.variable` so far, which their users update in place.
    variables: Vec<Value>,
    /// The states that earlier calls of the function left, and those that this one has updated.
    pub(crate) earlier: RecurrentStates,
    pub(crate) latest: RecurrentStates,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(body: &'a Body, env: &'a dyn Env, state: &'a State) -> Frame<'a> {
        let mut last_users = vec![None; body.value_count()];
        for op in body.ops(Body::ENTRY) {
            body[op].operands.iter().for_each(|value| last_users[value.index()] = Some(op));
        }
        let regions = body.ops(Body::ENTRY).flat_map(|op| &body[op].regions);
        for op in regions.flat_map(|&region| body.walk(region)) {
            body[op].operands.iter().for_each(|value| last_users[value.index()] = None);
        }
        let values = vec![None; body.value_count()];
        Frame {
            body,
            env,
            state,
            values,
            last_users,
            variables: Vec::new(),
            earlier: RecurrentStates::default(),
            latest: RecurrentStates::default(),
        }
    }

    pub(crate) fn run(&mut self, block: BlockId, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let (body, parameters) = (self.body, self.body.arguments(block));
        ensure!(arguments.len() == parameters.len(), "expected {} arguments", parameters.len());
        for (&parameter, mut argument) in parameters.iter().zip(arguments) {
            if block != Body::ENTRY {
                argument = self.env.observe(body, parameter, argument);
            }
            self.values[parameter.index()] = Some(argument);
        }
        self.run_ops(body.ops(block))
    }

    pub(crate) fn run_stage(&mut self, stage: &Stage, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        ensure!(inputs.len() == stage.inputs.len(), "expected {} arguments", stage.inputs.len());
        for (value, tensor) in stage.inputs.iter().zip(inputs) {
            self.values[value.index()] = Some(tensor);
        }
        self.run_ops(stage.ops.iter().copied())?;
        let outputs = stage.outputs.iter().map(|value| self.values[value.index()].clone());
        outputs.collect::<Option<_>>().ok_or_else(|| fault("an operand has no value"))
    }

    /// Gives the operands of the terminator, if that is among `ops`.
    fn run_ops(&mut self, ops: impl Iterator<Item = OpId>) -> Result<Vec<Tensor>> {
        let body = self.body;
        for (id, op) in ops.map(|id| (id, &body[id])) {
            if op.kind == tfl::Variable::KIND {
                if self.variables.contains(&op.results[0]) {
                    continue;
                }
                self.variables.push(op.results[0]);
                if let Some(kept) = self.earlier.get(&StateTensor::Variable(op.results[0])) {
                    self.values[op.results[0].index()] = Some(kept.clone());
                    continue;
                }
            }
            if op.kind.is(Traits::TERMINATOR) {
                return self.call(op, id).all_operands();
            }
            if op.kind != tfl::NoValue::KIND {
                self.step(op, id)?;
            }
        }
        Ok(Vec::new())
    }

    fn step(&mut self, op: &Op, id: OpId) -> Result<()> {
        for ty in op.results.iter().map(|&it| &self.body[it]) {
            let fits = ty.static_shape().is_none_or(|it| shape::count(it) <= MAX_COUNT);
            ensure!(fits, "`{}`: a `{ty}` has more than 2^30 elements", op.kind);
        }
        let unsealed = unsealed(op);
        let twin = tf::checked_twin(self.body, op);
        let (op, body) = (unsealed.as_ref().or(twin.as_ref()).unwrap_or(op), self.body);
        let (mut call, state) = (self.call(op, id), self.state);
        call.trusts_sizes &= unsealed.is_none();
        for &at in op.kind.layout.states {
            if let Some(kept) = self.earlier.get(&StateTensor::Operand(id, at)) {
                call.operands[at] = Some(kept.clone());
            }
        }
        let results = state.tasks.once(|| match regions::kernel(body, op) {
            Some(kernel) => call.all_operands().and_then(|operands| kernel(self, op, operands)),
            None => call.results(),
        });
        let results = results.map_err(|error| match op.callee() {
            Some(_) => error,
            None => Error(format!(
                "`{}`: {error}",
                if twin.is_some() { body[id].kind } else { op.kind }
            )),
        })?;
        let mut results = results.into_iter();
        for (&result, tensor) in op.results.iter().zip(&mut results) {
            self.values[result.index()] = Some(self.env.observe(body, result, tensor));
        }
        for (&at, tensor) in op.kind.layout.states.iter().zip(results) {
            let operand = op.operands[at];
            let is_constant =
                |def: OpId| body[def].results.contains(&operand) && body[def].constant().is_some();
            if self.variables.contains(&operand) {
                self.latest.insert(StateTensor::Variable(operand), tensor.clone());
                self.values[operand.index()] = Some(tensor);
            } else if body.ops(Body::ENTRY).any(is_constant) {
                self.latest.insert(StateTensor::Operand(id, at), tensor);
            }
        }
        Ok(())
    }

    /// Applies `op`, which is or stands for the op `id`, to the values of that one's operands.
    fn call<'op>(&mut self, op: &'op Op, id: OpId) -> Call<'op>
    where
        'a: 'op,
    {
        let (body, given) = (self.body, &self.body[id].operands);
        let mut operands: Vec<_> = given.iter().map(|it| self.values[it.index()].clone()).collect();
        let trusts_sizes = given.iter().zip(&operands).all(|(&value, tensor)| {
            let shapes = body[value].shape().zip(tensor.as_ref());
            shapes.is_none_or(|(declared, tensor)| shape::admits(declared, tensor.shape()))
        });
        operands.resize(op.operands.len(), None);
        // Memory that is freed at once is still in the cache when the next op takes it.
        for operand in given.iter().filter(|it| self.last_users[it.index()] == Some(id)) {
            self.values[operand.index()] = None;
        }
        Call { body, op, operands, env: self.env, state: self.state, trusts_sizes }
    }
}

/// The op that was sealed, with a place for each operand that the file leaves out.
fn unsealed(op: &Op) -> Option<Op> {
    let sealed: tfl::Sealed = op.view()?;
    let kind = OpKind::all().find(|it| it.name == sealed.op && it.builtin.is_some())?;
    let mut operands = sealed.inputs;
    while operands.len() < kind.operands.len() {
        // No operand is one of the op's own results, so this one is never taken for another.
        operands.push(*op.results.first()?);
    }
    let has_regions = op.regions.len() >= kind.layout.subgraphs.len();
    has_regions.then(|| Op { kind, operands, attrs: sealed.attributes, ..op.clone() })
}
