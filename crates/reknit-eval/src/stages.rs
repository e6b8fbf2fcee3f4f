//! Cuts a function into stages, so that many calls of it can go through one stage after the other.
//! Only one stage's weights then need to be in memory.

use reknit_ir::{Body, Constant, Op, OpId, Traits, Value, tfl};
use reknit_tensor::{DType, shape};
use rustc_hash::{FxHashMap, FxHashSet};

/// A stage has weights of at least so many elements. Fewer are not worth a wait for all calls.
const MIN_WEIGHTS: u64 = 1 << 21;
/// What a value of unknown size counts as, so that no stage ends while one is live.
const UNKNOWN_SIZE: u64 = 1 << 40;

/// Some consecutive ops of a function. See [`Session::run_stage`](crate::Session::run_stage).
#[derive(Debug, Default)]
pub struct Stage {
    /// A weight's ops come just before its first user, in every stage that has one.
    pub ops: Vec<OpId>,
    /// The function's arguments, or else the outputs of the stage before.
    pub inputs: Vec<Value>,
    /// What later stages need, or else the function's results.
    pub outputs: Vec<Value>,
}

/// The stages for so many `calls`. What all of them carry out of a stage is never more than its weights,
/// so a small model, or one with large activations, is a single stage.
///
/// With an `end`, the calls are made only for the activations before that op. They stop there, give nothing,
/// and ask for just the [rows](crate::Env::rows) of a table that they look up.
///
/// A function with a state is neither cut nor ended, as each call must find what the one before has left.
pub fn stages(body: &Body, calls: usize, end: Option<OpId>) -> Vec<Stage> {
    let arguments = body.arguments(Body::ENTRY).to_vec();
    let ops = body.ops(Body::ENTRY).filter(|&op| !body[op].kind.is(Traits::TERMINATOR));
    if crate::has_state(body) {
        let outputs = body.results(Body::ENTRY).to_vec();
        return vec![Stage { ops: ops.collect(), inputs: arguments, outputs }];
    }
    let (mut weights, mut steps) = (Weights { body, by_value: FxHashMap::default() }, Vec::new());
    for id in ops.take_while(|&op| Some(op) != end) {
        if weights.are_made_by(&body[id]) {
            weights.by_value.extend(body[id].results.iter().map(|&result| (result, id)));
        } else {
            steps.push(id);
        }
    }
    let results = if end.is_some() { &[] } else { body.results(Body::ENTRY) };
    let mut last_uses = FxHashMap::default();
    for (at, &op) in steps.iter().enumerate() {
        last_uses.extend(reads(body, op).map(|value| (value, at)));
    }
    last_uses.extend(results.iter().map(|&result| (result, steps.len())));

    let mut live = Live { body, values: FxHashSet::default(), size: 0 };
    live.add(arguments.iter().filter(|it| last_uses.contains_key(it)));
    let (mut stages, mut draft) = (Vec::new(), Draft::new(arguments));
    for (at, &op) in steps.iter().enumerate() {
        let table = float_table(body, &body[op]).filter(|_| end.is_some());
        for value in reads(body, op) {
            if table.is_none_or(|(table, _)| table != value) {
                draft.add_weight(&weights, value);
            }
            if last_uses[&value] == at {
                live.remove(value);
            }
        }
        draft.stage.ops.push(op);
        live.add(body[op].results.iter().filter(|it| last_uses.contains_key(it)));
        let carried = live.size.saturating_mul(calls as u64);
        if at + 1 < steps.len() && draft.weights >= carried.max(MIN_WEIGHTS) {
            let mut outputs = Vec::from_iter(live.values.iter().copied());
            outputs.sort();
            let ended = std::mem::replace(&mut draft, Draft::new(outputs.clone()));
            stages.push(Stage { outputs, ..ended.stage });
        }
    }
    results.iter().for_each(|&result| draft.add_weight(&weights, result));
    stages.push(Stage { outputs: results.to_vec(), ..draft.stage });
    stages
}

/// The matrix of floats in which `op` looks up some rows, if that is a constant.
pub fn float_table<'a>(body: &'a Body, op: &Op) -> Option<(Value, &'a Constant)> {
    let lookup = op.view::<tfl::EmbeddingLookup>()?;
    let table = body.definer(lookup.value)?.constant()?;
    let has_rows = matches!(body[lookup.lookup].static_shape()?, [count] if *count > 0);
    let is_plain = body[lookup.value].dtype() == Some(DType::F32) && table.shape().len() == 2;
    (has_rows && is_plain).then_some((lookup.value, table))
}

/// The operands of an op, and of those within its regions.
fn reads(body: &Body, op: OpId) -> impl Iterator<Item = Value> {
    let within = body[op].regions.iter().flat_map(|&region| body.walk(region));
    within.chain([op]).flat_map(|op| body[op].operands.iter().copied())
}

fn size(body: &Body, value: Value) -> u64 {
    body[value].static_shape().map_or(UNKNOWN_SIZE, |it| UNKNOWN_SIZE.min(shape::count(it) as u64))
}

/// The constants of a function, and what they are decoded to.
struct Weights<'a> {
    body: &'a Body,
    by_value: FxHashMap<Value, OpId>,
}

impl Weights<'_> {
    fn are_made_by(&self, op: &Op) -> bool {
        let decodes = [tfl::EncodedConst::KIND, tfl::Dequantize::KIND, tfl::Densify::KIND];
        op.kind.is(Traits::CONSTANT)
            || op.kind == tfl::NoValue::KIND
            || decodes.contains(&op.kind)
                && op.operands.iter().all(|operand| self.by_value.contains_key(operand))
    }
}

/// The values that have been computed and are yet to be used.
struct Live<'a> {
    body: &'a Body,
    values: FxHashSet<Value>,
    size: u64,
}

impl Live<'_> {
    fn add<'v>(&mut self, values: impl Iterator<Item = &'v Value>) {
        for &value in values {
            self.values.insert(value);
            self.size += size(self.body, value);
        }
    }

    fn remove(&mut self, value: Value) {
        if self.values.remove(&value) {
            self.size -= size(self.body, value);
        }
    }
}

/// A stage that has no end yet.
struct Draft {
    stage: Stage,
    weight_ops: FxHashSet<OpId>,
    /// The number of their elements.
    weights: u64,
}

impl Draft {
    fn new(inputs: Vec<Value>) -> Draft {
        let stage = Stage { inputs, ..Stage::default() };
        Draft { stage, weight_ops: FxHashSet::default(), weights: 0 }
    }

    /// Adds the ops that give `value`, if it is a weight that the stage lacks.
    fn add_weight(&mut self, weights: &Weights<'_>, value: Value) {
        let Some(&op) = weights.by_value.get(&value) else { return };
        if self.weight_ops.insert(op) {
            weights.body[op].operands.iter().for_each(|&it| self.add_weight(weights, it));
            self.stage.ops.push(op);
            self.weights += weights.body[value].static_shape().map_or(0, shape::count) as u64;
        }
    }
}
