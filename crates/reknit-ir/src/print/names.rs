//! The names of values: `%arg0`, `%0`, `%1#0`, `%cst_2`.

use rustc_hash::FxHashSet;
use smol_str::SmolStr;

use crate::{
    Attr, BlockId, Body, Op, Printing, Value, arith, func, mhlo::Spelling, stablehlo, tf_executor,
};

#[derive(Default)]
pub(super) struct Names(Vec<String>);

/// A region goes on from where its parent's own ops ended, so sibling regions repeat names.
#[derive(Clone, Default)]
struct Counters {
    printing: Printing,
    arguments: usize,
    results: usize,
    conflicts: usize,
    taken: FxHashSet<SmolStr>,
}

impl Counters {
    fn hinted(&mut self, hint: &str) -> String {
        if self.taken.insert(hint.into()) {
            return format!("%{hint}");
        }
        self.conflicts += 1;
        format!("%{hint}_{}", self.conflicts - 1)
    }
}

impl Names {
    pub(super) fn new(body: &Body, printing: Printing) -> Names {
        let mut names = Names(vec![String::new(); body.value_count()]);
        names.name_block(body, Body::ENTRY, None, Counters { printing, ..Counters::default() });
        names
    }

    pub(super) fn of(&self, value: Value) -> &str {
        &self.0[value.index()]
    }

    fn name_group(&mut self, values: &[Value], name: String) {
        for (at, value) in values.iter().enumerate() {
            self.0[value.index()] =
                if values.len() == 1 { name.clone() } else { format!("{name}#{at}") };
        }
    }

    fn name_block(
        &mut self,
        body: &Body,
        block: BlockId,
        hint: Option<&'static str>,
        mut counters: Counters,
    ) {
        let next = |counter: &mut usize| std::mem::replace(counter, *counter + 1);
        for argument in body.arguments(block) {
            self.0[argument.index()] = match hint {
                Some(hint) => counters.hinted(hint),
                None => format!("%arg{}", next(&mut counters.arguments)),
            };
        }
        for op in body.ops(block).map(|op| &body[op]).filter(|op| !op.results.is_empty()) {
            if op.kind == tf_executor::Island::KIND && !counters.printing.generic {
                let (outputs, control) = op.results.split_at(op.results.len() - 1);
                if !outputs.is_empty() {
                    self.name_group(outputs, counters.hinted("outputs"));
                }
                self.name_group(control, counters.hinted("control"));
                continue;
            }
            if let Some(hint) = integer_hint(op).filter(|_| !counters.printing.generic) {
                self.name_group(&op.results, counters.hinted(&hint));
                continue;
            }
            let hints = hints(body, op, counters.printing);
            for (result, &hint) in op.results.iter().zip(hints) {
                self.0[result.index()] = counters.hinted(hint);
            }
            if !hints.is_empty() {
                continue;
            }
            self.name_group(&op.results, format!("%{}", next(&mut counters.results)));
        }
        for op in body.ops(block).map(|op| &body[op]) {
            let is_loop = op.kind == stablehlo::While::KIND && !counters.printing.generic;
            for &region in &op.regions {
                self.name_block(body, region, is_loop.then_some("iterArg"), counters.clone());
            }
        }
    }
}

/// `%true`, `%c2_i32`, and `%c2` for an `index`.
fn integer_hint(op: &Op) -> Option<String> {
    Some(match op.attrs.get("value").filter(|_| op.kind == func::Constant::KIND)? {
        Attr::Bool(value) => value.to_string(),
        Attr::Int(value, dtype) => format!("c{value}_{dtype}"),
        value => format!("c{}", arith::integer(value)?),
    })
}

fn hints(body: &Body, op: &Op, printing: Printing) -> &'static [&'static str] {
    let holds_ints = || body[op.results[0]].dtype().is_some_and(|dtype| !dtype.is_float());
    match op.kind {
        _ if printing.generic => &[],
        kind if kind == stablehlo::Constant::KIND && printing.spelling == Spelling::Mhlo => &[],
        kind if kind == stablehlo::Constant::KIND && holds_ints() => &["c"],
        kind if kind == stablehlo::Constant::KIND || kind == func::Constant::KIND => &["cst"],
        kind => kind.result_names,
    }
}
