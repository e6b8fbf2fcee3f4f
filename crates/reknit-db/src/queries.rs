//! The queries on one function. Those that can give an equal result after an edit stop it from spreading:
//!
//! ```text
//! listing → parse → module → body(f, 0) → run_pass(f, 1) → body(f, 1) → … → body(f, n)
//!                     ↓          ↑              ↑    ↑
//! payload digests → slots(f) → slot_classes  def_use  holds ← plan ← slots(f)
//! ```

use std::sync::Arc;

use reknit_ir::{Body, Constant, DefUse, Op, OpId, Slot, SmolStr, Symbol, tfr::Definition};
use reknit_rewrite::{Directions, Env, Limits, Options, Outcome, Property};
use reknit_tensor::{Dims, Tensor};
use rustc_hash::FxHashMap;

use crate::{
    Db, Plan, Planner, Provenance, Stage, first_stage,
    source::{Inputs, module},
    template::Guesser,
    whole,
};

/// A function as it was read, whatever passes follow.
#[salsa::interned(revisions = 16)]
pub(crate) struct Func<'db> {
    pub(crate) symbol: Symbol,
}

#[salsa::interned(revisions = 16)]
struct Weight<'db> {
    constant: Constant,
}

/// What each slot of a function holds now.
#[salsa::tracked]
pub(crate) fn slots<'db>(db: &'db dyn Db, func: Func<'db>) -> Vec<Option<Plan>> {
    let inputs = Inputs::get(db);
    let slots = module(db).function(func.symbol(db)).map_or(&[][..], |function| &function.slots);
    slots.iter().map(|slot| Plan::of_slot(slot, inputs.payloads(db), inputs.bound(db))).collect()
}

/// Whether a function is public, and no other refers to it.
#[salsa::tracked(returns(copy))]
fn is_entry<'db>(db: &'db dyn Db, func: Func<'db>) -> bool {
    let (module, symbol) = (module(db), func.symbol(db));
    let bodies = module.functions.iter().filter_map(|it| it.body.as_deref());
    module.function(symbol).is_some_and(|it| it.header.is_public())
        && bodies.flat_map(Body::symbols).all(|(_, callee)| callee != *symbol)
}

/// Stays equal while other definitions change.
#[salsa::tracked]
fn definition<'db>(db: &'db dyn Db, func: Func<'db>) -> Option<Arc<Definition>> {
    let symbol @ Symbol::Named(name) = func.symbol(db) else { return None };
    let written = module(db).function(symbol).filter(|it| it.header.is_definition);
    let given = || Inputs::get(db).library(db).as_ref()?.get(name).cloned();
    written.map(|it| Arc::new(Definition::new(it))).or_else(given)
}

/// Maps each slot that holds the same as an earlier one to that one.
#[salsa::tracked]
fn slot_classes<'db>(db: &'db dyn Db, func: Func<'db>) -> FxHashMap<u32, u32> {
    let mut first_with = FxHashMap::default();
    let classes = (0..).zip(slots(db, func)).filter_map(|(index, plan)| {
        Some((index, *first_with.entry(plan.as_ref()?.digest()).or_insert(index)))
    });
    classes.filter(|(index, first)| index != first).collect()
}

/// None if the function has no body, or an error in it.
#[salsa::tracked]
pub fn body<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Arc<Body>> {
    if !stage.is_first(db) {
        return Some(run_pass(db, stage).as_ref()?.body.clone());
    }
    if let Symbol::Outlined { .. } = stage.symbol(db) {
        return Some(stage.outlined(db)?.1.body.clone());
    }
    let function = module(db).function(stage.symbol(db))?;
    let mut body = function.body.clone()?;
    if function.slots.len() > 1 && stage.pipeline(db).merges_weights(db) {
        let classes = slot_classes(db, Func::new(db, function.symbol.clone()));
        if !classes.is_empty() {
            Arc::make_mut(&mut body).move_slots(|slot| {
                Some(Slot { index: *classes.get(&slot.index)?, ..slot.clone() })
            });
        }
    }
    Some(body)
}

/// The defining op and the users of each value.
#[salsa::tracked]
pub(crate) fn def_use<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Arc<DefUse>> {
    let current = body(db, stage).as_ref()?;
    if !stage.is_first(db) && stage.segmented(db).is_none() {
        let previous = stage.previous(db);
        if body(db, previous).as_ref().is_some_and(|earlier| Arc::ptr_eq(earlier, current)) {
            return def_use(db, previous).clone();
        }
    }
    Some(Arc::new(DefUse::new(current)))
}

/// The work of the last pass of `stage`. Later passes read only its `body`.
#[salsa::tracked(no_eq)]
pub fn run_pass<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Outcome> {
    if stage.pass(db).is_on_module()
        && let Some(share) = whole::run_module_pass(db, stage.pipeline(db)).get(stage.symbol(db))
    {
        return Some(share.clone());
    }
    run_on_function(db, stage, usize::MAX)
}

/// Runs the last pass of `stage` without a memo, and stops it after `max_steps`.
pub fn rerun_pass<'db>(db: &'db dyn Db, stage: Stage<'db>, max_steps: usize) -> Option<Outcome> {
    if stage.pass(db).is_on_module() {
        return whole::rerun_module_pass(db, stage.pipeline(db), max_steps)
            .remove(stage.symbol(db));
    }
    run_on_function(db, stage, max_steps)
}

fn run_on_function<'db>(db: &'db dyn Db, stage: Stage<'db>, max_steps: usize) -> Option<Outcome> {
    match stage.segmented(db) {
        Some(segmented) => Some(segmented.run(max_steps)),
        None => PassEnv::new(db, stage, max_steps).run(),
    }
}

/// What the last pass of `stage` would do under these directions, without a memo.
pub fn run_directed<'db>(
    db: &'db dyn Db,
    stage: Stage<'db>,
    directions: &'db Directions,
) -> Option<Outcome> {
    PassEnv { db, stage, max_steps: usize::MAX, directions: Some(directions), guesser: None }.run()
}

/// Stays equal while the slots that the constant is made from do.
#[salsa::tracked]
fn plan<'db>(db: &'db dyn Db, weight: Weight<'db>) -> Option<Plan> {
    Planner::new(db).plan(weight.constant(db))
}

#[salsa::tracked(returns(copy))]
fn holds<'db>(db: &'db dyn Db, weight: Weight<'db>, property: Property) -> bool {
    plan(db, weight).as_ref().is_some_and(|plan| db.store().holds(plan, property))
}

#[salsa::tracked]
fn value<'db>(db: &'db dyn Db, weight: Weight<'db>) -> Option<Tensor> {
    db.store().compute(plan(db, weight).as_ref()?).ok()
}

pub(crate) fn weight_holds(db: &dyn Db, constant: &Constant, property: Property) -> bool {
    holds(db, Weight::new(db, constant.clone()), property)
}

pub(crate) fn weight_value(db: &dyn Db, constant: &Constant) -> Option<Tensor> {
    value(db, Weight::new(db, constant.clone())).clone()
}

/// Answers what a pass asks beyond its body, each time through a query, so that salsa sees it.
pub(crate) struct PassEnv<'db> {
    db: &'db dyn Db,
    pub(crate) stage: Stage<'db>,
    max_steps: usize,
    directions: Option<&'db Directions>,
    /// Answers for the parameters, if the pass runs on a template.
    guesser: Option<&'db Guesser<'db>>,
}

impl<'db> PassEnv<'db> {
    pub(crate) fn new(db: &'db dyn Db, stage: Stage<'db>, max_steps: usize) -> PassEnv<'db> {
        PassEnv { db, stage, max_steps, directions: stage.directions(db), guesser: None }
    }

    pub(crate) fn guessing(self, guesser: &'db Guesser<'db>) -> PassEnv<'db> {
        PassEnv { guesser: Some(guesser), ..self }
    }

    /// Runs the last pass on the function alone.
    fn run(&self) -> Option<Outcome> {
        let (db, previous, pass) =
            (self.db, self.stage.previous(self.db), self.stage.pass(self.db));
        let (input, uses) = (body(db, previous).as_ref()?, def_use(db, previous).as_ref()?);
        let _span = tracing::info_span!("pass", name = pass.name).entered();
        Some(pass.run(input, uses, self))
    }

    fn step(&self) -> &'db crate::Step {
        self.stage.pipeline(self.db).last_step(self.db)
    }

    /// Who answers for `constant`, if it has no values yet.
    fn guesser(&self, constant: &Constant) -> Option<&Guesser<'db>> {
        self.guesser.filter(|_| constant.has_parameters())
    }
}

impl Env for PassEnv<'_> {
    fn options(&self) -> &Options {
        &self.step().options
    }

    fn directions(&self) -> Option<&Directions> {
        self.directions
    }

    fn limits(&self) -> Limits<'_> {
        Limits { disabled: &self.step().disabled, max_steps: self.max_steps }
    }

    fn holds(&self, constant: &Constant, property: Property) -> bool {
        match self.guesser(constant) {
            Some(guesser) => guesser.holds(constant, property),
            None => weight_holds(self.db, constant, property),
        }
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        match self.guesser(constant) {
            Some(guesser) => guesser.value(constant),
            None => weight_value(self.db, constant),
        }
    }

    fn is_resource(&self, constant: &Constant) -> bool {
        module(self.db).resource_name(constant).is_some()
    }

    fn is_entry(&self) -> bool {
        is_entry(self.db, Func::new(self.db, self.stage.symbol(self.db).clone()))
    }

    fn header(&self) -> Option<&reknit_ir::Header> {
        let symbol = self.stage.symbol(self.db);
        Some(whole::header(self.db, self.stage.at(self.db, symbol, first_stage(symbol))))
    }

    fn input_shapes(&self) -> Vec<(usize, Dims)> {
        let shapes = self.step().input_shapes.iter();
        let own = shapes.filter(|(function, ..)| function == self.stage.symbol(self.db));
        own.map(|(_, at, sizes)| (*at, sizes.clone())).collect()
    }

    fn module_attrs(&self) -> &reknit_ir::Attrs {
        let inner = self.header().and_then(|it| it.inner_module.as_deref());
        inner.map_or_else(|| whole::module_attrs(self.db), |it| &it.attrs)
    }

    fn has_proven_kernel(&self, body: &Body, op: &Op) -> bool {
        let envelope = Inputs::get(self.db).envelope(self.db);
        envelope.as_ref().is_some_and(|envelope| envelope.has_usage_of(body, op))
    }

    fn callee(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        let passes_done =
            self.stage.passes_done(self.db) - usize::from(self.stage.pass(self.db).is_on_module());
        body(self.db, self.stage.at(self.db, symbol, passes_done)).clone()
    }

    fn definition(&self, name: &str) -> Option<Arc<Definition>> {
        let func = Func::new(self.db, Symbol::Named(name.into()));
        definition(self.db, func).clone()
    }

    fn name(&self, symbol: &Symbol) -> SmolStr {
        whole::header(self.db, self.stage.at(self.db, symbol, first_stage(symbol))).name.clone()
    }

    fn op_name(&self, op: OpId) -> Option<SmolStr> {
        let (db, input) = (self.db, self.stage.previous(self.db));
        let provenance = Provenance::new(db, &[input])?;
        provenance
            .layer_name(&provenance.sources_of_output(input.symbol(db), input.passes_done(db), op))
            .map(SmolStr::new)
    }

    fn outlined(&self, index: u32) -> Symbol {
        self.stage.child(self.db, index)
    }
}
