//! The names of values: `%arg0`, `%0`, `%1#0`, `%cst_2`.

use rustc_hash::FxHashSet;

use crate::{BlockId, Body, Op, Value, func, stablehlo};

#[derive(Default)]
pub(super) struct Names(Vec<String>);

/// A region goes on from where its parent's own ops ended, so sibling regions repeat names.
#[derive(Clone, Default)]
struct Counters {
    takes_hints: bool,
    arguments: usize,
    results: usize,
    conflicts: usize,
    taken: FxHashSet<&'static str>,
}

impl Names {
    pub(super) fn new(body: &Body, takes_hints: bool) -> Names {
        let mut names = Names(vec![String::new(); body.value_count()]);
        names.name_block(body, Body::ENTRY, Counters { takes_hints, ..Counters::default() });
        names
    }

    pub(super) fn of(&self, value: Value) -> &str {
        &self.0[value.index()]
    }

    fn name_block(&mut self, body: &Body, block: BlockId, mut counters: Counters) {
        let next = |counter: &mut usize| std::mem::replace(counter, *counter + 1);
        for argument in body.arguments(block) {
            self.0[argument.index()] = format!("%arg{}", next(&mut counters.arguments));
        }
        for op in body.ops(block).map(|op| &body[op]).filter(|op| !op.results.is_empty()) {
            let hints = if counters.takes_hints { hints(body, op) } else { &[] };
            for (result, &hint) in op.results.iter().zip(hints) {
                self.0[result.index()] = match counters.taken.insert(hint) {
                    true => format!("%{hint}"),
                    false => format!("%{hint}_{}", next(&mut counters.conflicts)),
                };
            }
            if !hints.is_empty() {
                continue;
            }
            let name = format!("%{}", next(&mut counters.results));
            for (at, result) in op.results.iter().enumerate() {
                self.0[result.index()] =
                    if op.results.len() == 1 { name.clone() } else { format!("{name}#{at}") };
            }
        }
        for &region in body.ops(block).flat_map(|op| &body[op].regions) {
            self.name_block(body, region, counters.clone());
        }
    }
}

fn hints(body: &Body, op: &Op) -> &'static [&'static str] {
    let holds_ints = || body[op.results[0]].dtype().is_some_and(|dtype| !dtype.is_float());
    match op.kind {
        kind if kind == stablehlo::Constant::KIND && holds_ints() => &["c"],
        kind if kind == stablehlo::Constant::KIND || kind == func::Constant::KIND => &["cst"],
        kind if kind.name == "tf.Const" && op.results.len() == 1 => &["cst"],
        kind => kind.result_names,
    }
}
