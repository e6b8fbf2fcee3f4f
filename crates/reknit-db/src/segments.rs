//! The queries on a function that a group of passes compiles in segments.
//!
//! ```text
//! body(f, k) → cut(f) → compile(instance) → run_template(variant)
//!                 ↓           ↓
//!               run_pass(f, mend) → body(f, mend)
//! ```
//!
//! A build asks only for the stage that mends the seams, and so splices once. The stages within the
//! group are put together when `explain`, `verify` or the editor asks for them, and then look as if each
//! pass had run on the whole function.

use std::{
    borrow::Cow,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use reknit_ir::{Binder, Body, OpId};
use reknit_rewrite::{
    Env, Lineage, Outcome, Pass,
    segment::{self, Segment, Wiring},
};
use rustc_hash::FxHashSet;
use salsa::plumbing::{AsId, FromId};

use crate::{
    Database, Db, Observer, Stage,
    pipeline::Group,
    queries::{Func, PassEnv, body},
    template::{Instance, Template, TemplateRun, Variant, compile, rerun_template, run_template},
};

/// Recipes are evaluated recursively, and an evaluation may be a part of a query.
const STACK_SIZE: usize = 64 << 20;

/// A segment in its function.
#[derive(PartialEq, Eq, salsa::SalsaValue)]
struct Placed<'db> {
    instance: Instance<'db>,
    wiring: Wiring,
}

/// The segments of a function before a group; none if it is too short to be cut.
#[salsa::tracked]
fn cut<'db>(db: &'db dyn Db, func: Func<'db>, group: Group<'db>) -> Vec<Placed<'db>> {
    let Some(input) = body(db, group.start(db).stage(db, func.symbol(db))) else {
        return Vec::new();
    };
    let _span = tracing::info_span!("cut").entered();
    let place = |Segment { template, weights, wiring }| {
        let template = Template::new(db, Arc::new(template), group);
        let usual = Variant::new(db, template, Vec::new());
        Placed { instance: Instance::new(db, usual, weights), wiring }
    };
    segment::cut(input, group.size(db)).map(place).collect()
}

/// Whether the group runs on the function's segments. If an op does not convert there, a cut may be to
/// blame. The passes then run on the whole function, which either converts it or tells the true reason.
#[salsa::tracked(returns(copy))]
fn is_cut<'db>(db: &'db dyn Db, func: Func<'db>, group: Group<'db>) -> bool {
    let is_complete =
        |it: &Placed<'db>| run_template(db, compile(db, it.instance).variant).is_complete;
    let segments = cut(db, func, group);
    !segments.is_empty() && segments.iter().all(is_complete)
}

/// What a pass within a group did to all the segments of a function.
#[salsa::tracked(no_eq)]
pub(crate) fn spliced_lineage<'db>(db: &'db dyn Db, stage: Stage<'db>) -> Option<Lineage> {
    Some(stage.segmented(db)?.lineage())
}

/// A stage of a function that is compiled in segments.
#[derive(Clone, Copy)]
pub(crate) struct Segmented<'db> {
    db: &'db dyn Db,
    stage: Stage<'db>,
    group: Group<'db>,
    segments: &'db [Placed<'db>],
}

impl<'db> Stage<'db> {
    /// None if the last pass works on the whole function.
    pub(crate) fn segmented(self, db: &'db dyn Db) -> Option<Segmented<'db>> {
        let group = self.pipeline(db).group(db)?;
        // A function that a pass of the group has outlined was not there to be cut.
        if crate::first_stage(self.symbol(db)) > group.start(db).length(db) {
            return None;
        }
        let func = Func::new(db, self.symbol(db).clone());
        is_cut(db, func, group).then(|| Segmented {
            db,
            stage: self,
            group,
            segments: cut(db, func, group),
        })
    }

    /// Whether the last pass ran on segments, so that no later stage needs this one's body.
    pub fn lies_in_segments(self, db: &'db dyn Db) -> bool {
        self.segmented(db).is_some_and(|it| !it.is_mended())
    }
}

impl<'db> Segmented<'db> {
    /// The number of passes before the group.
    pub(crate) fn start(self) -> usize {
        self.group.start(self.db).length(self.db)
    }

    /// The number of the group's passes that are done.
    fn passes_done(self) -> usize {
        self.stage.passes_done(self.db) - self.start()
    }

    pub(crate) fn is_mended(self) -> bool {
        self.passes_done() == self.group.steps(self.db).len()
    }

    /// What the last pass does to the function, if it stops after `max_steps`.
    pub(crate) fn run(self, max_steps: usize) -> Outcome {
        if self.is_mended() { self.mend(max_steps) } else { self.splice_outcomes(max_steps) }
    }

    /// The run of each segment's template.
    pub(crate) fn runs(self) -> impl Iterator<Item = &'db TemplateRun> {
        let db = self.db;
        self.segments.iter().map(move |it| run_template(db, compile(db, it.instance).variant))
    }

    /// For each op that mending starts with, the op that it stands for in the function as it was cut.
    pub(crate) fn ancestors(self) -> Vec<OpId> {
        let (mut ancestors, mut terminator) = (Vec::new(), None);
        for (Placed { wiring, .. }, run) in self.segments.iter().zip(self.runs()) {
            ancestors.extend(run.ancestors.iter().map(|op| wiring.originals[op.index()]));
            terminator = ancestors.pop();
        }
        ancestors.extend(terminator);
        ancestors
    }

    /// The function as it was cut.
    fn function(self) -> &'db Body {
        let stage = self.group.start(self.db).stage(self.db, self.stage.symbol(self.db));
        body(self.db, stage).as_deref().expect("a function that was cut has a body")
    }

    fn mend(self, max_steps: usize) -> Outcome {
        let Segmented { db, stage, group, segments } = self;
        let _span = tracing::info_span!("pass", name = stage.pass(db).name).entered();
        let bodies: Vec<&Body> =
            segments.iter().map(|it| &*compile(db, it.instance).body).collect();
        let (mut seam_ops, mut first) = (Vec::new(), 0);
        for (run, body) in self.runs().zip(&bodies) {
            seam_ops.extend(run.seam_ops.iter().map(|op| OpId::new(first + op.index())));
            first += body.op_count() - 1;
        }
        let wirings = segments.iter().map(|it| &it.wiring);
        let spliced = segment::splice(self.function(), wirings.zip(bodies.iter().copied()));

        let stages = group.pipelines(db).into_iter().map(|it| it.stage(db, stage.symbol(db)));
        let envs: Vec<_> = stages.map(|stage| PassEnv::new(db, stage, max_steps)).collect();
        let passes: Vec<(&Pass, &dyn Env)> =
            envs.iter().map(|env| (env.stage.pass(db), env as &dyn Env)).collect();
        segment::mend(spliced, &seam_ops, &passes)
    }

    /// The steps of the whole function are those of one segment after another.
    fn splice_outcomes(self, mut max_steps: usize) -> Outcome {
        let Segmented { db, segments, .. } = self;
        let passes = self.passes_done();
        let outcome = |segment: &Placed<'db>| {
            let variant = compile(db, segment.instance).variant;
            let whole = &run_template(db, variant).outcomes[passes - 1];
            let outcome = if whole.lineage.steps.len() <= max_steps {
                Cow::Borrowed(whole)
            } else {
                Cow::Owned(rerun_template(db, variant, passes, max_steps))
            };
            max_steps = max_steps.saturating_sub(outcome.lineage.steps.len());
            outcome
        };
        let outcomes: Vec<Cow<'_, Outcome>> = segments.iter().map(outcome).collect();
        let bind = |(segment, outcome): (&Placed<'db>, &Cow<'_, Outcome>)| {
            Binder::new(segment.instance.weights(db)).body(&outcome.body)
        };
        let bodies: Vec<Body> = segments.iter().zip(&outcomes).map(bind).collect();
        let wirings = segments.iter().map(|it| &it.wiring);
        let output = segment::splice(self.function(), wirings.clone().zip(&bodies));
        Outcome::new(Arc::new(output), self.splice_lineages(outcomes.iter().map(|it| &**it)))
    }

    /// What the last pass did, which is far less work to put together than its body.
    pub(crate) fn lineage(self) -> Lineage {
        self.splice_lineages(self.runs().map(|run| &run.outcomes[self.passes_done() - 1]))
    }

    fn splice_lineages<'a>(self, outcomes: impl Iterator<Item = &'a Outcome>) -> Lineage {
        let outcomes: Vec<_> = self.segments.iter().map(|it| &it.wiring).zip(outcomes).collect();
        segment::splice_lineages(
            Some(self.function()).filter(|_| self.passes_done() == 1),
            &outcomes,
        )
    }
}

impl Database {
    /// Compiles the segments that `stage` needs on all cores, if its pass is the first of a group.
    ///
    /// The threads are not rayon's. One of those may take up another job while a kernel waits for its
    /// parts, and would then enter a second database in the midst of a query.
    pub fn compile_segments(&self, stage: Stage<'_>, observer: &dyn Observer) {
        let pipeline = stage.pipeline(self);
        let Some(group) = pipeline.group(self) else { return };
        if group.start(self) != pipeline.previous(self) {
            return;
        }
        let segments = cut(self, Func::new(self, stage.symbol(self).clone()), group);
        // Instances of one template would wait for each other, so one of each comes first.
        let mut templates = FxHashSet::default();
        let (mut jobs, repeats): (Vec<_>, Vec<_>) =
            segments.iter().map(|it| it.instance).partition(|it| templates.insert(it.usual(self)));
        jobs.extend(repeats);
        let (jobs, next) = (Vec::from_iter(jobs.iter().map(AsId::as_id)), AtomicUsize::new(0));
        let work = |db: &Database| {
            let _span = tracing::info_span!("segments").entered();
            while let Some(&id) = jobs.get(next.fetch_add(1, Ordering::Relaxed))
                && !observer.is_outdated()
            {
                compile(db, Instance::from_id(id));
            }
        };
        if jobs.is_empty() {
            return;
        }
        std::thread::scope(|scope| {
            for _ in 1..rayon::current_num_threads().min(jobs.len()) {
                let (db, thread) =
                    (self.clone(), std::thread::Builder::new().stack_size(STACK_SIZE));
                // If there is no thread to be had, the others do its share.
                _ = thread.spawn_scoped(scope, move || work(&db));
            }
            work(self);
        });
    }
}
