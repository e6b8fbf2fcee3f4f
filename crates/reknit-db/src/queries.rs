//! Every query. Those that can give an equal result after an edit stop it from spreading:
//!
//! ```text
//! skeleton → parse → module → body(f, 0) → run_pass(f, 1) → body(f, 1) → … → body(f, n)
//!                      ↓          ↑              ↑    ↑
//! payload digests → slots(f) → slot_classes   def_use  holds ← plan ← slots(f)
//! ```

pub(crate) mod whole;

use std::sync::Arc;

use reknit_ir::{
    Body, Catalog, Constant, DefUse, Module, Op, OpId, Slot, SmolStr, Symbol,
    tfr::{Definition, Library},
};
use reknit_rewrite::{
    Directions, Env, Limits, Options, Outcome, Outlined, Pass, Property, RuleName,
};
use reknit_syntax::{Parse, Skeleton};
use reknit_tensor::{Digest, Dims, Tensor};
use reknit_tflite::Model;
use rustc_hash::FxHashMap;

use crate::{
    database::Db,
    input_shapes::{self, InputShape},
    plan::{Plan, Planner},
    quantize::Directed,
    trace::Tracer,
};

#[salsa::input]
pub(crate) struct File {
    /// For a `.tflite` file, a listing of its ops.
    pub(crate) skeleton: Arc<Skeleton>,
    /// A `.tflite` file, which needs neither parsing nor lowering.
    pub(crate) flatbuffer: Option<Arc<Model>>,
    /// The bytes are in the store.
    pub(crate) payloads: Vec<Digest>,
    /// The names in the checkpoint, if there is one, and the digest of each.
    pub(crate) catalog: Option<Arc<Catalog>>,
    pub(crate) bound: Vec<Digest>,
    /// What the user's file of definitions holds, if there is one.
    pub(crate) library: Option<Arc<Library>>,
}

#[salsa::interned]
pub(crate) struct Pipeline<'db> {
    pub(crate) passes: Vec<&'static Pass>,
    /// Those of each pass. The passes beyond the end have their defaults.
    options: Vec<Options>,
    disabled: Vec<RuleName>,
    /// If it ends in quantization, the pipeline of its float passes. Their stages belong to that
    /// one, so new directions run none of them again.
    #[returns(copy)]
    floats: Option<Pipeline<'db>>,
    /// Which of this revision's [`Db::decisions`] the passes that quantize carry out. Salsa never
    /// frees a key that was made outside a query, nor its memos, so the key must not hold the
    /// directions themselves: each new weight gives new ones.
    #[returns(copy)]
    decision: Option<usize>,
    input_shapes: Vec<InputShape>,
}

/// An unused key, and its memos, are kept for some revisions, in case an edit is undone.
#[salsa::interned(revisions = 16)]
pub(crate) struct Func<'db> {
    #[returns(copy)]
    pub(crate) file: File,
    pub(crate) symbol: Symbol,
}

/// A function after the first `done` passes of a pipeline.
#[salsa::interned(revisions = 16)]
pub(crate) struct Stage<'db> {
    #[returns(copy)]
    pub(crate) file: File,
    pub(crate) symbol: Symbol,
    #[returns(copy)]
    pub(crate) pipeline: Pipeline<'db>,
    #[returns(copy)]
    pub(crate) done: usize,
}

#[salsa::interned(revisions = 16)]
struct Weight<'db> {
    #[returns(copy)]
    file: File,
    constant: Constant,
}

impl<'db> Pipeline<'db> {
    /// The pipeline that the stages after so many passes belong to.
    fn owning(self, db: &'db dyn Db, done: usize) -> Pipeline<'db> {
        self.floats(db).filter(|it| done <= it.passes(db).len()).unwrap_or(self)
    }
}

impl<'db> Stage<'db> {
    pub(crate) fn at(self, db: &'db dyn Db, symbol: &Symbol, done: usize) -> Stage<'db> {
        Stage::new(db, self.file(db), symbol.clone(), self.pipeline(db).owning(db, done), done)
    }

    pub(crate) fn previous(self, db: &'db dyn Db) -> Stage<'db> {
        self.at(db, self.symbol(db), self.done(db) - 1)
    }

    /// The last pass that was applied.
    pub(crate) fn pass(self, db: &'db dyn Db) -> &'static Pass {
        self.pipeline(db).passes(db)[self.done(db) - 1]
    }

    /// The symbol of the `index`-th function that the last pass outlines.
    pub(crate) fn child(self, db: &'db dyn Db, index: u32) -> Symbol {
        let parent = Arc::new(self.symbol(db).clone());
        Symbol::Outlined { parent, stage: self.done(db) as u32, index }
    }

    /// Whether the function comes into being here, from the text or from a pass over another.
    pub(crate) fn is_first(self, db: &'db dyn Db) -> bool {
        self.done(db) <= first_stage(self.symbol(db))
    }

    /// For an outlined function: the stage of its parent that made it, and what that made.
    pub(crate) fn outlined(self, db: &'db dyn Db) -> Option<(Stage<'db>, &'db Outlined)> {
        let Symbol::Outlined { parent, stage, index } = self.symbol(db) else { return None };
        let parent = self.at(db, parent, *stage as usize);
        Some((parent, run_pass(db, parent).as_ref()?.outlined.get(*index as usize)?))
    }

    pub(crate) fn function_name(self, db: &'db dyn Db) -> SmolStr {
        let written =
            || module(db, self.file(db)).function(self.symbol(db)).map(|it| it.header.name.clone());
        self.outlined(db)
            .map(|(_, outlined)| outlined.header.name.clone())
            .or_else(written)
            .unwrap_or_default()
    }
}

pub(crate) fn first_stage(symbol: &Symbol) -> usize {
    match symbol {
        Symbol::Outlined { stage, .. } => *stage as usize,
        _ => 0,
    }
}

/// The directions for quantization. They are looked up anew in each revision, and the passes that
/// read them run again only if they differ.
#[salsa::tracked]
fn directed<'db>(db: &'db dyn Db, pipeline: Pipeline<'db>) -> Directed {
    let Some(decision) = pipeline.decision(db) else { return Directed::default() };
    db.report_untracked_read();
    db.decisions()[decision].clone()
}

#[salsa::tracked(no_eq)]
pub(crate) fn parse(db: &dyn Db, file: File) -> Parse {
    reknit_syntax::parse(file.skeleton(db).text())
}

#[salsa::tracked(no_eq)]
fn lowered(db: &dyn Db, file: File) -> Module {
    reknit_ir::lower_with(file.skeleton(db), parse(db, file), file.catalog(db).as_deref())
}

pub(crate) fn module(db: &dyn Db, file: File) -> &Module {
    file.flatbuffer(db).as_ref().map_or_else(|| lowered(db, file), |model| &model.module)
}

/// What each slot of a function holds now.
#[salsa::tracked]
pub(crate) fn slots<'db>(db: &'db dyn Db, func: Func<'db>) -> Vec<Option<Plan>> {
    let file = func.file(db);
    let slots =
        module(db, file).function(func.symbol(db)).map_or(&[][..], |function| &function.slots);
    slots.iter().map(|slot| Plan::of_slot(slot, file.payloads(db), file.bound(db))).collect()
}

/// Whether a function is public, and no other refers to it.
#[salsa::tracked(returns(copy))]
fn is_entry<'db>(db: &'db dyn Db, func: Func<'db>) -> bool {
    let (module, symbol) = (module(db, func.file(db)), func.symbol(db));
    let bodies = module.functions.iter().filter_map(|it| it.body.as_deref());
    module.function(symbol).is_some_and(|it| it.header.is_public())
        && bodies.flat_map(Body::symbols).all(|(_, callee)| callee != *symbol)
}

/// Stays equal while other definitions change.
#[salsa::tracked]
fn definition<'db>(db: &'db dyn Db, func: Func<'db>) -> Option<Arc<Definition>> {
    let (file, symbol @ Symbol::Named(name)) = (func.file(db), func.symbol(db)) else {
        return None;
    };
    let written = module(db, file).function(symbol).filter(|it| it.header.is_definition);
    let given = || file.library(db).as_ref()?.get(name).cloned();
    written.map(|it| Arc::new(Definition::new(it))).or_else(given)
}

/// The shapes that the user gave for the arguments of a function.
#[salsa::tracked]
fn argument_shapes<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Vec<(usize, Dims)> {
    let (function, given) = (
        module(db, stage.file(db)).function(stage.symbol(db)),
        stage.pipeline(db).input_shapes(db),
    );
    function.map(|it| input_shapes::of_arguments(given, &it.header)).unwrap_or_default()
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
pub(crate) fn body<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Arc<Body>> {
    if !stage.is_first(db) {
        return Some(run_pass(db, stage).as_ref()?.body.clone());
    }
    if let Symbol::Outlined { .. } = stage.symbol(db) {
        return Some(stage.outlined(db)?.1.body.clone());
    }
    let function = module(db, stage.file(db)).function(stage.symbol(db))?;
    let mut body = function.body.clone()?;
    // To merge equal weights is to fold.
    if function.slots.len() > 1 && stage.pipeline(db).passes(db).iter().any(|pass| pass.folds) {
        let classes = slot_classes(db, Func::new(db, stage.file(db), function.symbol.clone()));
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
fn def_use<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Arc<DefUse>> {
    let current = body(db, stage).as_ref()?;
    let is_unchanged =
        |previous| body(db, previous).as_ref().is_some_and(|it| Arc::ptr_eq(it, current));
    match (!stage.is_first(db))
        .then(|| stage.previous(db))
        .filter(|&previous| is_unchanged(previous))
    {
        Some(previous) => def_use(db, previous).clone(),
        None => Some(Arc::new(DefUse::new(current))),
    }
}

/// The work of the last pass of `stage`. Later passes read only its `body`.
#[salsa::tracked(no_eq)]
pub(crate) fn run_pass<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Outcome> {
    let share = || whole::run_module_pass(db, stage.round(db)).get(stage.symbol(db)).cloned();
    let share = stage.pass(db).is_on_module().then(share).flatten();
    share.or_else(|| run_alone(db, stage, usize::MAX))
}

/// The same without a memo, and stopped after `max_steps`.
pub(crate) fn rerun_pass<'db>(
    db: &'db dyn Db,
    stage: Stage<'db>,
    max_steps: usize,
) -> Option<Outcome> {
    match stage.pass(db).is_on_module() {
        true => whole::rerun_module_pass(db, stage.round(db), max_steps).remove(stage.symbol(db)),
        false => run_alone(db, stage, max_steps),
    }
}

fn run_alone<'db>(db: &'db dyn Db, stage: Stage<'db>, max_steps: usize) -> Option<Outcome> {
    let previous = stage.previous(db);
    let (input, uses) = (body(db, previous).as_ref()?, def_use(db, previous).as_ref()?);
    let directions = directed(db, stage.pipeline(db)).of(stage.symbol(db));
    Some(stage.pass(db).run(input, uses, &PassEnv { db, stage, max_steps, directions }))
}

/// What the pass that quantizes would make of the last float stage of an entry, without a memo.
pub(crate) fn run_directed<'db>(
    db: &'db dyn Db,
    stage: Stage<'db>,
    directions: &'db Directions,
) -> Outcome {
    let (input, uses) = (body(db, stage).clone().unwrap_or_default(), def_use(db, stage).clone());
    let env = PassEnv { db, stage, max_steps: usize::MAX, directions: Some(directions) };
    reknit_quantize::POST_TRAINING[0].run(
        &input,
        &uses.unwrap_or_else(|| Arc::new(DefUse::new(&input))),
        &env,
    )
}

/// Stays equal while the slots that the constant is made from do.
#[salsa::tracked]
fn plan<'db>(db: &'db dyn Db, weight: Weight<'db>) -> Option<Plan> {
    Planner::new(db, weight.file(db)).plan(weight.constant(db))
}

#[salsa::tracked(returns(copy))]
fn holds<'db>(db: &'db dyn Db, weight: Weight<'db>, property: Property) -> bool {
    evaluate(db, weight).is_some_and(|tensor| property.holds(&tensor))
}

#[salsa::tracked]
fn value<'db>(db: &'db dyn Db, weight: Weight<'db>) -> Option<Tensor> {
    evaluate(db, weight)
}

fn evaluate<'db>(db: &'db dyn Db, weight: Weight<'db>) -> Option<Tensor> {
    db.store().compute(plan(db, weight).as_ref()?).ok()
}

struct PassEnv<'db> {
    db: &'db dyn Db,
    stage: Stage<'db>,
    max_steps: usize,
    directions: Option<&'db Directions>,
}

impl<'db> PassEnv<'db> {
    fn weight(&self, constant: &Constant) -> Weight<'db> {
        Weight::new(self.db, self.stage.file(self.db), constant.clone())
    }
}

impl Env for PassEnv<'_> {
    fn options(&self) -> &Options {
        let all = self.stage.pipeline(self.db).options(self.db);
        all.get(self.stage.done(self.db) - 1).unwrap_or(Options::DEFAULTS)
    }

    fn directions(&self) -> Option<&Directions> {
        self.directions
    }

    fn limits(&self) -> Limits<'_> {
        Limits {
            disabled: self.stage.pipeline(self.db).disabled(self.db),
            max_steps: self.max_steps,
        }
    }

    fn holds(&self, constant: &Constant, property: Property) -> bool {
        holds(self.db, self.weight(constant), property)
    }

    fn value(&self, constant: &Constant) -> Option<Tensor> {
        value(self.db, self.weight(constant)).clone()
    }

    fn is_resource(&self, constant: &Constant) -> bool {
        module(self.db, self.stage.file(self.db)).resource_name(constant).is_some()
    }

    fn is_entry(&self) -> bool {
        let (file, symbol) = (self.stage.file(self.db), self.stage.symbol(self.db));
        is_entry(self.db, Func::new(self.db, file, symbol.clone()))
    }

    fn header(&self) -> Option<&reknit_ir::Header> {
        let symbol = self.stage.symbol(self.db);
        Some(whole::header(self.db, self.stage.at(self.db, symbol, first_stage(symbol))))
    }

    fn input_shapes(&self) -> Vec<(usize, Dims)> {
        argument_shapes(self.db, self.stage).clone()
    }

    fn module_attrs(&self) -> &reknit_ir::Attrs {
        let inner = self.header().and_then(|it| it.inner_module.as_deref());
        inner.map_or_else(|| whole::module_attrs(self.db, self.stage.file(self.db)), |it| &it.attrs)
    }

    fn has_proven_kernel(&self, body: &Body, op: &Op) -> bool {
        let model = self.stage.file(self.db).flatbuffer(self.db);
        model.as_ref().is_some_and(|model| model.envelope.has_usage_of(body, op))
    }

    fn callee(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        let done = self.stage.done(self.db) - usize::from(self.stage.pass(self.db).is_on_module());
        body(self.db, self.stage.at(self.db, symbol, done)).clone()
    }

    fn definition(&self, name: &str) -> Option<Arc<Definition>> {
        let func = Func::new(self.db, self.stage.file(self.db), Symbol::Named(name.into()));
        definition(self.db, func).clone()
    }

    fn name(&self, symbol: &Symbol) -> SmolStr {
        whole::header(self.db, self.stage.at(self.db, symbol, first_stage(symbol))).name.clone()
    }

    fn op_name(&self, op: OpId) -> Option<SmolStr> {
        let (db, input) = (self.db, self.stage.previous(self.db));
        let tracer = Tracer::new(db, &[input])?;
        tracer
            .layer_name(&tracer.sources_of_output(input.symbol(db), input.done(db), op))
            .map(SmolStr::new)
    }

    fn outlined(&self, index: u32) -> Symbol {
        self.stage.child(self.db, index)
    }
}
