//! Loops, branches and variables, in a model that is to be all integers. What they hand on has one scale
//! wherever it goes.

use reknit_ir::{Body, DefUse, Op, SmolStr, Value, tfl};
use reknit_runtimes::Scaling;
use reknit_tensor::DType;
use rustc_hash::FxHashMap;

use super::{Director, Verdict, is_float};
use crate::{Range, grids::parameters_for};

/// For each result of floats of a loop or a branch, all the values that hold it on its way.
pub(super) fn carried(body: &Body, op: &Op) -> Vec<Vec<Value>> {
    let mut lists = vec![&op.results[..]];
    if op.kind == tfl::While::KIND {
        lists.extend([&op.operands[..], body.results(op.regions[1])]);
        lists.extend(op.regions.iter().map(|&region| body.arguments(region)));
    } else if op.kind == tfl::If::KIND {
        lists.extend(op.regions.iter().map(|&region| body.results(region)));
    } else {
        return Vec::new();
    }
    let floats = (0..op.results.len()).filter(|&at| is_float(body, op.results[at]));
    floats.map(|at| lists.iter().filter_map(|list| list.get(at).copied()).collect()).collect()
}

/// A variable's container and name.
type Key = [Option<SmolStr>; 2];

/// The range of each variable, over all the entries that read or assign it.
#[derive(Default)]
pub struct Variables(FxHashMap<Key, Range>);

impl Variables {
    pub fn add(&mut self, body: &Body, range: &dyn Fn(Value) -> Option<Range>) {
        let uses = DefUse::new(body);
        for (key, value) in
            body.walk(Body::ENTRY).into_iter().filter_map(|op| access(body, &uses, &body[op]))
        {
            let Some(range) = range(value) else { continue };
            self.0.entry(key).and_modify(|all| *all = all.union(range)).or_insert(range);
        }
    }
}

/// The variable that an op reads or assigns, and the value.
fn access(body: &Body, uses: &DefUse, op: &Op) -> Option<(Key, Value)> {
    let value = match op.view::<tfl::AssignVariable>() {
        Some(assignment) => assignment.value,
        None => op.view::<tfl::ReadVariable>().map(|_| op.results[0])?,
    };
    let handle: tfl::VarHandle = body[uses.def(op.operands[0])?].view()?;
    Some(([handle.container, handle.shared_name], value))
}

impl Director<'_> {
    /// None unless `op` reads or assigns a variable, and no float may be left.
    pub(super) fn verdict_on_variable(&self, op: &Op) -> Option<Verdict> {
        let storage = if self.demands.io? == DType::I16 { DType::I16 } else { DType::I8 };
        let (key, _) = access(self.body, &self.uses, op)?;
        Some(match self.variables.0.get(&key).filter(|it| it.extreme.is_finite()) {
            Some(&range) => {
                let (scale, zero_point) = parameters_for(range, storage);
                Verdict::Integers(storage, Scaling::Fixed(scale, zero_point))
            }
            None => Verdict::Refused("the samples give its variable no finite range".to_owned()),
        })
    }
}
