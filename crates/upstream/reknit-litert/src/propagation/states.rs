//! What is known of each value's parameters, and the casts that put it into the function.

use reknit_ir::{Body, OpId, Value};
use reknit_rewrite::Editor;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Casts, Grid, PROPAGATE, after};

/// An op, and the position of one of its operands.
type Use = (OpId, usize);

#[derive(Default)]
pub(super) struct State {
    pub(super) grid: Option<Grid>,
    /// Whether the function came with the grid.
    pub(super) is_given: bool,
    /// Another grid, on which the value's op must give it.
    produced: Option<Grid>,
    /// Other grids, on which some ops must take it.
    consumed: Vec<(Grid, Vec<Use>)>,
}

/// A value and the casts after it have one state, which is kept under the quantized value.
pub(super) struct States {
    casts: Casts,
    states: FxHashMap<Value, State>,
    /// The quantized value behind each dequantized one.
    sources: FxHashMap<Value, Value>,
    /// The quantized value of each that is used for nothing else.
    targets: FxHashMap<Value, Value>,
    /// The arguments, and the results of the ops that take part. Only these are annotated.
    owned: Vec<Value>,
}

static UNKNOWN: State = State { grid: None, is_given: false, produced: None, consumed: Vec::new() };

impl States {
    pub(super) fn new(editor: &Editor<'_>, casts: Casts, ops: &[OpId]) -> States {
        let body = editor.body();
        let results = ops.iter().flat_map(|&op| &body[op].results);
        let owned: Vec<Value> =
            body.arguments(Body::ENTRY).iter().chain(results).copied().collect();
        let target = |&it: &Value| Some((it, body[casts.sole_quantize(editor, it)?].results[0]));
        let values = || (0..body.value_count()).map(Value::new);
        let given = |value: Value| {
            Some((
                value,
                State { grid: Some(Grid::of(&body[value])?), is_given: true, ..<_>::default() },
            ))
        };
        States {
            casts,
            states: values().filter_map(given).collect(),
            sources: values().filter_map(|it| Some((it, casts.source(editor, it)?))).collect(),
            targets: owned.iter().filter_map(target).collect(),
            owned,
        }
    }

    pub(super) fn of_operand(&self, value: Value) -> &State {
        self.states.get(self.sources.get(&value).unwrap_or(&value)).unwrap_or(&UNKNOWN)
    }

    pub(super) fn of_result(&self, value: Value) -> &State {
        self.states.get(self.targets.get(&value).unwrap_or(&value)).unwrap_or(&UNKNOWN)
    }

    /// Notes that an op takes `value` on `grid`, and tells whether that is its first.
    pub(super) fn want_operand(&mut self, value: Value, user: Use, grid: &Grid) -> bool {
        let state = self.states.entry(*self.sources.get(&value).unwrap_or(&value)).or_default();
        if state.grid.as_ref().is_some_and(|it| it != grid) {
            match state.consumed.iter_mut().find(|(it, _)| it == grid) {
                Some((_, users)) if users.contains(&user) => {}
                Some((_, users)) => users.push(user),
                None => state.consumed.push((grid.clone(), vec![user])),
            }
        }
        state.adopt(grid)
    }

    /// Notes that an op gives `value` on `grid`, and tells whether that is its first.
    pub(super) fn want_result(&mut self, value: Value, grid: &Grid) -> bool {
        let state = self.states.entry(*self.targets.get(&value).unwrap_or(&value)).or_default();
        if state.grid.as_ref().is_some_and(|it| it != grid) {
            state.produced.get_or_insert_with(|| grid.clone());
        }
        state.adopt(grid)
    }

    /// Sets the grid of a constant, which may be new.
    pub(super) fn overwrite(&mut self, value: Value, grid: Grid) {
        self.states.insert(value, State { grid: Some(grid), ..State::default() });
        if !self.owned.contains(&value) {
            self.owned.push(value);
        }
    }

    pub(super) fn annotate(&self, editor: &mut Editor<'_>) {
        for &value in &self.owned {
            self.annotate_value(editor, value);
        }
        // What an op without demands gives may be requantized too.
        let mut others: Vec<Value> = self.sources.values().copied().collect();
        let done: FxHashSet<&Value> = self.owned.iter().chain(self.targets.values()).collect();
        others.retain(|it| !done.contains(it));
        others.sort();
        others.dedup();
        for value in others {
            self.requantize(editor, value, self.of_operand(value));
        }
    }

    fn annotate_value(&self, editor: &mut Editor<'_>, value: Value) -> Option<()> {
        let state = self.of_result(value);
        let quantized = match state.is_given {
            true => *self.targets.get(&value).unwrap_or(&value),
            false => self.casts.annotate(editor, PROPAGATE, value, state.grid.as_ref()?)?,
        };
        self.requantize(editor, quantized, state);
        let ty = state.produced.as_ref()?.on(&editor.body()[value])?;
        let (anchor, users) = (after(editor, value)?, editor.operand_uses(value));
        editor.try_begin(PROPAGATE, [anchor]).then_some(())?;
        let produced = self.casts.unmarked().quantize(editor, anchor, value, ty);
        users.into_iter().for_each(|(user, at)| editor.set_operand(user, at, produced));
        Some(())
    }

    /// Gives the ops that need `quantized` on another grid a requantized copy.
    fn requantize(&self, editor: &mut Editor<'_>, quantized: Value, state: &State) -> Option<()> {
        let (anchor, casts) = (after(editor, quantized)?, self.casts.unmarked());
        for (grid, users) in &state.consumed {
            let (ty, (first, at)) = (grid.on(&editor.body()[quantized])?, users[0]);
            let old = editor.body()[first].operands[at];
            let dequantize = editor.uses().def(old)?;
            editor.try_begin(PROPAGATE, [dequantize]).then_some(())?;
            let requantized = casts.quantize(editor, anchor, quantized, ty);
            if editor.operand_uses(old) == *users {
                editor.set_operand(dequantize, 0, requantized);
                continue;
            }
            let new = casts.dequantize(editor, anchor, requantized, editor.body()[old].clone());
            users.iter().for_each(|&(user, at)| editor.set_operand(user, at, new));
        }
        Some(())
    }
}

impl State {
    fn adopt(&mut self, grid: &Grid) -> bool {
        let is_first = self.grid.is_none();
        self.grid.get_or_insert_with(|| grid.clone());
        is_first
    }
}
