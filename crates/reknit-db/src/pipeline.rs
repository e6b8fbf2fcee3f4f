//! The keys of the queries: a pipeline is a chain of steps, and a stage is a function at its end.
//!
//! Each link is interned with the one before it, so two pipelines that start alike share the keys of
//! that start, and so its memos. New settings for a late pass run no early one again.

use std::sync::Arc;

use reknit_ir::{SmolStr, Symbol};
use reknit_rewrite::{
    AtSeams, Directions, Options, Outlined, Pass, RuleName, segment::SegmentSize,
};
use reknit_tensor::{Digest, Dims};
use rustc_hash::FxHashMap;

use crate::{Db, queries::run_pass, source::module};

/// One pass, with all that it is told beyond the model.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub pass: &'static Pass,
    pub options: Options,
    pub disabled: Vec<RuleName>,
    /// The shapes that the user has fixed: of which function, at which argument.
    pub input_shapes: Vec<(Symbol, usize, Dims)>,
    /// Which of this revision's directions it carries out, as [`crate::Database::decide`] numbers
    /// them. Salsa never frees a key that was made outside a query, nor its memos, so the key must
    /// not hold the directions themselves: each new weight gives new ones.
    pub decision: Option<usize>,
}

impl Step {
    pub fn new(pass: &'static Pass, options: Options) -> Step {
        Step { pass, options, disabled: Vec::new(), input_shapes: Vec::new(), decision: None }
    }
}

/// The directions by which each entry is to be quantized.
#[derive(Debug, Clone, Default)]
pub struct Directed {
    digest: Option<Digest>,
    by_entry: Arc<FxHashMap<Symbol, Directions>>,
}

impl Directed {
    pub fn new(entries: Vec<(Symbol, Directions)>) -> Directed {
        let digest = Some(Digest::of(&entries));
        Directed { digest, by_entry: Arc::new(entries.into_iter().collect()) }
    }
}

impl PartialEq for Directed {
    fn eq(&self, other: &Directed) -> bool {
        self.digest == other.digest
    }
}

impl Eq for Directed {}

#[salsa::interned]
pub struct Pipeline<'db> {
    /// The pipeline before the last step, and that step. The model as it was read has neither.
    #[returns(copy)]
    before: Option<Pipeline<'db>>,
    step: Option<Step>,
    /// The number of its steps.
    #[returns(copy)]
    pub length: usize,
    /// Whether weights that hold the same become one before the first step.
    #[returns(copy)]
    pub(crate) merges_weights: bool,
    /// The group that the last step belongs to.
    #[returns(copy)]
    pub(crate) group: Option<Group<'db>>,
}

/// Steps that run on the segments of a long function, and after them the one that mends the seams.
#[salsa::interned]
pub struct Group<'db> {
    /// The pipeline before the first of them.
    #[returns(copy)]
    pub(crate) start: Pipeline<'db>,
    pub(crate) steps: Vec<Step>,
    #[returns(copy)]
    pub(crate) size: SegmentSize,
}

impl<'db> Group<'db> {
    /// The pipeline up to each step.
    pub(crate) fn pipelines(self, db: &'db dyn Db) -> Vec<Pipeline<'db>> {
        let mut pipeline = self.start(db);
        let after = |step: &Step| {
            pipeline = pipeline.extended(db, step.clone(), Some(self));
            pipeline
        };
        self.steps(db).iter().map(after).collect()
    }

    /// The steps that run on each segment.
    pub(crate) fn segment_steps(self, db: &'db dyn Db) -> &'db [Step] {
        let steps = self.steps(db);
        &steps[..steps.len() - 1]
    }

    pub(crate) fn at_seams(self, db: &'db dyn Db) -> AtSeams {
        let mending = self.steps(db).last().and_then(|step| step.pass.mends());
        mending.expect("a group ends by mending its seams")
    }
}

impl<'db> Pipeline<'db> {
    /// A pipeline of no steps.
    pub fn start(db: &'db dyn Db, merges_weights: bool) -> Pipeline<'db> {
        Pipeline::new(db, None, None, 0, merges_weights, None)
    }

    pub fn then(self, db: &'db dyn Db, step: Step) -> Pipeline<'db> {
        self.extended(db, step, None)
    }

    /// Goes on with steps that run on segments of this size. The last of them mends the seams.
    pub fn then_in_segments(
        self,
        db: &'db dyn Db,
        steps: Vec<Step>,
        size: SegmentSize,
    ) -> Pipeline<'db> {
        Group::new(db, self, steps, size).pipelines(db).pop().expect("a group has steps")
    }

    fn extended(self, db: &'db dyn Db, step: Step, group: Option<Group<'db>>) -> Pipeline<'db> {
        let (length, merges_weights) = (self.length(db) + 1, self.merges_weights(db));
        Pipeline::new(db, Some(self), Some(step), length, merges_weights, group)
    }

    /// The pipeline of its first `length` steps.
    pub fn prefix(mut self, db: &'db dyn Db, length: usize) -> Pipeline<'db> {
        for _ in length..self.length(db) {
            self = self.previous(db);
        }
        assert_eq!(self.length(db), length, "a prefix is no longer than its pipeline");
        self
    }

    pub fn passes(self, db: &'db dyn Db) -> Vec<&'static Pass> {
        let Some(previous) = self.before(db) else { return Vec::new() };
        let mut passes = previous.passes(db);
        passes.push(self.last_step(db).pass);
        passes
    }

    pub(crate) fn previous(self, db: &'db dyn Db) -> Pipeline<'db> {
        self.before(db).expect("the pipeline has a step")
    }

    pub(crate) fn last_step(self, db: &'db dyn Db) -> &'db Step {
        self.step(db).as_ref().expect("the pipeline has a step")
    }

    /// The function after all these steps.
    pub fn stage(self, db: &'db dyn Db, symbol: &Symbol) -> Stage<'db> {
        Stage::new(db, symbol.clone(), self)
    }
}

/// A function at the end of a pipeline. An unused one, and its memos, are kept for some revisions,
/// in case an edit is undone.
#[salsa::interned(revisions = 16)]
pub struct Stage<'db> {
    pub symbol: Symbol,
    #[returns(copy)]
    pub pipeline: Pipeline<'db>,
}

impl<'db> Stage<'db> {
    pub fn passes_done(self, db: &'db dyn Db) -> usize {
        self.pipeline(db).length(db)
    }

    /// Any function after the first so many passes of the same pipeline.
    pub fn at(self, db: &'db dyn Db, symbol: &Symbol, passes_done: usize) -> Stage<'db> {
        self.pipeline(db).prefix(db, passes_done).stage(db, symbol)
    }

    pub fn previous(self, db: &'db dyn Db) -> Stage<'db> {
        self.pipeline(db).previous(db).stage(db, self.symbol(db))
    }

    /// The last pass that was applied.
    pub fn pass(self, db: &'db dyn Db) -> &'static Pass {
        self.pipeline(db).last_step(db).pass
    }

    /// The directions that the last pass carries out.
    pub fn directions(self, db: &'db dyn Db) -> Option<&'db Directions> {
        self.pipeline(db).last_step(db).decision?;
        directed(db, self.pipeline(db)).by_entry.get(self.symbol(db))
    }

    /// The symbol of the `index`-th function that the last pass outlines.
    pub fn child(self, db: &'db dyn Db, index: u32) -> Symbol {
        let parent = Arc::new(self.symbol(db).clone());
        Symbol::Outlined { parent, stage: self.passes_done(db) as u32, index }
    }

    /// Whether the function comes into being here, from the source or from a pass over another.
    pub(crate) fn is_first(self, db: &'db dyn Db) -> bool {
        self.passes_done(db) <= first_stage(self.symbol(db))
    }

    /// For an outlined function: the stage of its parent that made it, and what that made.
    pub fn outlined(self, db: &'db dyn Db) -> Option<(Stage<'db>, &'db Outlined)> {
        let Symbol::Outlined { parent, stage, index } = self.symbol(db) else { return None };
        if *stage as usize > self.passes_done(db) {
            return None;
        }
        let parent = self.at(db, parent, *stage as usize);
        Some((parent, run_pass(db, parent).as_ref()?.outlined.get(*index as usize)?))
    }

    /// Empty for a function that an edit has removed.
    pub fn function_name(self, db: &'db dyn Db) -> SmolStr {
        let outlined = self.outlined(db).map(|(_, outlined)| &outlined.header);
        let header = outlined.or_else(|| Some(&module(db).function(self.symbol(db))?.header));
        header.map_or(SmolStr::default(), |header| header.name.clone())
    }
}

/// The number of passes after which a function first exists.
pub fn first_stage(symbol: &Symbol) -> usize {
    match symbol {
        Symbol::Outlined { stage, .. } => *stage as usize,
        _ => 0,
    }
}

/// The directions of the last step. They are looked up anew in each revision, and the passes that
/// read them run again only if they differ.
#[salsa::tracked]
fn directed<'db>(db: &'db dyn Db, pipeline: Pipeline<'db>) -> Directed {
    let decision = pipeline.last_step(db).decision.expect("only a step with a decision is asked");
    db.report_untracked_read();
    db.decisions()[decision].clone()
}
