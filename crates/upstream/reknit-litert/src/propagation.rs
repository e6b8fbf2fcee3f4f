//! Spreads quantization parameters through a function, whatever its dialect.
//!
//! A value is *annotated* by a `quantize` and a `dequantize` after it, so the ops around it stay in
//! floats. A quantizer names those two ops in [`Casts`] and says what each other op [`Demands`].
//! [`Propagation`] then annotates every value whose parameters follow from the known ones.

mod casts;
mod grid;
mod states;
pub mod statistics;

use reknit_ir::{Body, Op, OpId, Traits, Value};
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::{FxHashMap, FxHashSet};

use self::states::States;
pub use self::{
    casts::{Absorption, Casts, MAKE_SIGNED, after, floats, is_float, values},
    grid::{Format, Grid, is_quantized, symmetric, widened, with_zero},
};

/// A value whose scale follows from its neighbours' or its content → `dequantize(quantize(value))`.
pub const PROPAGATE: RuleName = RuleName("propagate_scales");

/// A bias leaves half of the accumulator to the products.
const MAX_BIAS: f64 = (i32::MAX / 2) as f64;

/// What an op's integer kernel asks of the parameters of its operands and results.
#[derive(Debug, Clone, Default)]
pub struct Demands {
    pub sharing: Sharing,
    /// Whether each axis of an operand is the same axis of the results.
    pub keeps_axes: bool,
    /// The parameters that its results always have.
    pub fixed: Option<Grid>,
    pub filter: Option<Filter>,
    pub biases: Vec<Bias>,
}

/// Whether all the floats of an op get the same parameters.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Sharing {
    #[default]
    None,
    Always,
    /// The kernel for unsigned bytes rescales, so those of that type may keep their own.
    UnlessUnsigned,
}

/// An operand that holds weights in a narrow range.
#[derive(Debug, Clone, Copy)]
pub struct Filter {
    pub operand: usize,
    /// The axis along which it may have a scale for each index.
    pub axis: Option<usize>,
}

/// An operand in 32 bits, whose scale is `factor` times the scales of the operands `factors`.
/// Without any, it stays in floats.
#[derive(Debug, Clone)]
pub struct Bias {
    pub operand: usize,
    pub factors: Vec<usize>,
    pub factor: f64,
}

/// Gives the demands of an op, or none if it has no integer kernel.
pub type Demanding<'a> = &'a dyn Fn(&Body, &Op) -> Option<Demands>;

pub struct Propagation<'a> {
    pub casts: Casts,
    pub demands: Demanding<'a>,
    /// How constants are quantized by their content, if they are. A filter gets the narrow range.
    pub weights: Option<Format>,
    pub has_f32_scales: bool,
}

impl Propagation<'_> {
    pub fn run(&self, editor: &mut Editor<'_>, env: &dyn Env) {
        let weights = self.separate_constants(editor, env);
        let ops = editor.body().walk(Body::ENTRY).into_iter();
        let takes_part = |&id: &OpId| {
            let op = &editor.body()[id];
            op.kind.is(Traits::CONSTANT) || (self.demands)(editor.body(), op).is_some()
        };
        let pending: Vec<OpId> = ops.filter(takes_part).collect();
        let states = States::new(editor, self.casts, &pending);
        let mut search =
            Search { settings: self, editor, env, weights, states, pending, done: <_>::default() };
        while let Some(op) = search.pending.pop() {
            search.visit(op);
        }
        search.states.annotate(editor);
    }

    /// Gives each use of a constant that takes its parameters from its user a copy of its own, and
    /// finds the others, the weights.
    fn separate_constants(&self, editor: &mut Editor<'_>, env: &dyn Env) -> Weights {
        let mut weights = Weights::default();
        for id in editor.body().walk(Body::ENTRY) {
            let Some(&value) = editor.body()[id].results.first() else { continue };
            if !floats(editor, env, value).is_some_and(|it| it.all(f64::is_finite)) {
                continue;
            }
            let uses = editor.operand_uses(value);
            for &(user, at) in uses.iter().rev() {
                let op = &editor.body()[user];
                let demands = (self.demands)(editor.body(), op).unwrap_or_default();
                let is_derived = demands.sharing != Sharing::None
                    || demands.biases.iter().any(|it| it.operand == at)
                    || [self.casts.quantize, self.casts.dequantize].contains(&op.kind);
                if !is_derived {
                    let known = weights.entry(id).or_default();
                    *known = known.or(demands.filter.filter(|it| it.operand == at));
                } else if uses.len() > 1 {
                    copy_constant(editor, id, id, (user, at));
                }
            }
        }
        weights
    }
}

/// The constants that are quantized by their content, each with its role if it is a filter.
type Weights = FxHashMap<OpId, Option<Filter>>;

/// Makes one operand a copy of `constant`, which goes before `anchor`.
fn copy_constant(
    editor: &mut Editor<'_>,
    constant: OpId,
    anchor: OpId,
    (user, at): (OpId, usize),
) -> Option<OpId> {
    editor.try_begin(PROPAGATE, [constant]).then_some(())?;
    let op = editor.body()[constant].clone();
    let copy = editor.insert(anchor, op.with_operands([]), editor.body().types(&op.results));
    editor.set_operand(user, at, editor.body()[copy].results[0]);
    Some(copy)
}

struct Search<'s, 'e> {
    settings: &'s Propagation<'s>,
    editor: &'s mut Editor<'e>,
    env: &'s dyn Env,
    weights: Weights,
    states: States,
    pending: Vec<OpId>,
    done: FxHashSet<OpId>,
}

impl Search<'_, '_> {
    /// An op that lacks what it needs is visited again when a neighbour gets its parameters.
    fn visit(&mut self, id: OpId) {
        if !self.done.insert(id) {
            return;
        }
        let op = self.editor.body()[id].clone();
        if let Some(grid) = self.grid_by_content(id) {
            return self.set_result(op.results[0], &grid);
        }
        let Some(demands) = (self.settings.demands)(self.editor.body(), &op) else { return };
        let mut is_done = demands.sharing == Sharing::None || self.share(id, &op, &demands);
        for &result in &op.results {
            if let Some(fixed) = &demands.fixed {
                self.set_result(result, fixed);
            }
        }
        for bias in &demands.biases {
            is_done &= self.derive_bias(id, bias, demands.filter).is_some();
        }
        if !is_done {
            self.done.remove(&id);
        }
    }

    fn grid_by_content(&self, id: OpId) -> Option<Grid> {
        let (format, filter) = (self.settings.weights?, *self.weights.get(&id)?);
        let value = self.editor.body()[id].results[0];
        self.states.of_result(value).grid.is_none().then_some(())?;
        let is_symmetric = filter.is_some() && format.is_signed;
        let axis = filter.and_then(|it| it.axis).filter(|_| is_symmetric);
        let format = Format { is_narrow: filter.is_some(), ..format };
        Grid::of_weights(&floats(self.editor, self.env, value)?, axis, is_symmetric, format)
    }

    /// Gives all the floats of `op` the same parameters, unless none has any yet.
    fn share(&mut self, id: OpId, op: &Op, demands: &Demands) -> bool {
        let body = self.editor.body();
        let operands: Vec<_> =
            (0..op.operands.len()).filter(|&at| is_float(&body[op.operands[at]])).collect();
        let results: Vec<_> =
            op.results.iter().copied().filter(|&it| is_float(&body[it])).collect();
        let Some(grid) = self.shared_grid(op, &operands, &results) else { return false };
        let mut shared = operands.iter().map(|&at| &op.operands[at]).chain(&results);
        if grid.axis.is_some() && !(demands.keeps_axes && shared.all(|&it| grid.fits(&body[it]))) {
            return true;
        }
        let is_forced = demands.sharing == Sharing::Always || grid.is_signed || grid.bits != 8;
        for at in operands {
            if is_forced || self.states.of_operand(op.operands[at]).grid.is_none() {
                self.set_operand(id, at, &grid);
            }
        }
        // A result that may have its own range holds those of all the operands.
        let own = op.operands.iter().filter_map(|&it| self.states.of_operand(it).grid.as_ref());
        let grid = if is_forced { grid } else { own.fold(grid, |all, it| all.joined(it)) };
        for result in results {
            if is_forced || self.states.of_result(result).grid.is_none() {
                self.set_result(result, &grid);
            }
        }
        true
    }

    /// What the function came with goes before what was propagated. Among equals, a lone operand
    /// goes first, then a lone result, and then the first of all.
    fn shared_grid(&self, op: &Op, operands: &[usize], results: &[Value]) -> Option<Grid> {
        let operands = operands.iter().map(|&at| self.states.of_operand(op.operands[at]));
        let results = results.iter().map(|&it| self.states.of_result(it));
        let lone_operand = operands.clone().filter(|_| op.operands.len() == 1);
        let lone_result = results.clone().filter(|_| op.results.len() == 1);
        let states = lone_operand.chain(lone_result).chain(operands).chain(results);
        states.filter(|it| it.grid.is_some()).min_by_key(|it| !it.is_given)?.grid.clone()
    }

    /// None if the parameters of a factor are still unknown.
    fn derive_bias(&mut self, id: OpId, bias: &Bias, filter: Option<Filter>) -> Option<()> {
        let (body, operands) = (self.editor.body(), self.editor.body()[id].operands.clone());
        let value = operands[bias.operand];
        if !is_float(&body[value]) || self.states.of_operand(value).grid.is_some() {
            return Some(());
        }
        let factors = bias.factors.iter().map(|&at| self.states.of_operand(operands[at]));
        let factors: Vec<Grid> = factors.map(|it| it.grid.clone()).collect::<Option<_>>()?;
        let mut grid = Grid::of_bias(&factors, bias.factor, &body[value])?;
        if self.settings.has_f32_scales && filter.is_some() {
            grid.scales.iter_mut().for_each(|it| *it = f64::from(*it as f32));
        }
        if let Some(filter) = filter {
            self.make_room(id, bias, filter.operand, &factors, &mut grid);
        }
        self.set_operand(id, bias.operand, &grid);
        Some(())
    }

    /// Coarsens the steps of a constant bias until it fits, and those of a constant filter to match.
    fn make_room(
        &mut self,
        id: OpId,
        bias: &Bias,
        filter: usize,
        factors: &[Grid],
        grid: &mut Grid,
    ) -> Option<()> {
        let [first, second] = factors else { return None };
        let (input, weights) =
            if bias.factors[0] == filter { (second, first) } else { (first, second) };
        (input.bits == 8 && weights.bits == 8 && input.axis.is_none()).then_some(())?;
        let operands = self.editor.body()[id].operands.clone();
        let constant = self.editor.uses().def(operands[filter])?;
        self.editor.body()[constant].constant()?;
        let ranges =
            grid::ranges(&floats(self.editor, self.env, operands[bias.operand])?, grid.axis)?;
        let mut coarser = weights.clone();
        for (((_, peak), step), scale) in
            ranges.map(grid::symmetric).zip(&mut grid.scales).zip(&mut coarser.scales)
        {
            if peak.is_finite() && peak / *step > MAX_BIAS {
                *step = peak / MAX_BIAS;
                *scale = *step / input.scales[0];
            }
        }
        (coarser != *weights).then_some(())?;
        let mut value = operands[filter];
        if self.editor.uses().users(value).len() > 1 {
            let anchor = after(self.editor, value)?;
            let copy = copy_constant(self.editor, constant, anchor, (id, filter))?;
            value = self.editor.body()[copy].results[0];
        }
        self.states.overwrite(value, coarser);
        Some(())
    }

    fn set_operand(&mut self, id: OpId, at: usize, grid: &Grid) {
        let value = self.editor.body()[id].operands[at];
        if self.states.want_operand(value, (id, at), grid) {
            self.pending.extend(self.editor.uses().def(value));
            self.wake_users(value);
        }
    }

    fn set_result(&mut self, value: Value, grid: &Grid) {
        if self.states.want_result(value, grid) {
            self.wake_users(value);
        }
    }

    fn wake_users(&mut self, value: Value) {
        self.pending.extend(self.editor.operand_uses(value).into_iter().rev().map(|it| it.0));
    }
}
