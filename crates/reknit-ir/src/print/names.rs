//! The names of values: `%arg0`, `%0`, `%1#0`, `%cst_2`.

use rustc_hash::FxHashSet;

use crate::{BlockId, Body, Op, Value, func, stablehlo};

#[derive(Default)]
pub(super) struct Names(Vec<String>);

/// A region goes on from where its parent's own ops ended, so sibling regions repeat names.
#[derive(Clone, Default)]
struct Counters {
    arguments: usize,
    results: usize,
    conflicts: usize,
    taken: FxHashSet<&'static str>,
}

impl Names {
    pub(super) fn new(body: &Body) -> Names {
        let mut names = Names(vec![String::new(); body.value_count()]);
        names.name_block(body, Body::ENTRY, Counters::default());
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
            let name = match hint(body, op) {
                Some(hint) if counters.taken.insert(hint) => format!("%{hint}"),
                Some(hint) => format!("%{hint}_{}", next(&mut counters.conflicts)),
                None => format!("%{}", next(&mut counters.results)),
            };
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

fn hint(body: &Body, op: &Op) -> Option<&'static str> {
    let holds_ints = || body[op.results[0]].dtype().is_some_and(|dtype| !dtype.is_float());
    match op.kind {
        kind if kind == stablehlo::Constant::KIND && holds_ints() => Some("c"),
        kind if kind == stablehlo::Constant::KIND || kind == func::Constant::KIND => Some("cst"),
        _ => None,
    }
}
