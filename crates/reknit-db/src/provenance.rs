//! From an op at any stage back to the user's text, through the lineage of each pass.
//!
//! Bodies hold no locations, so that moving a line reruns no pass. The price is this walk, which
//! diagnostics and the names of tensors take instead.

use std::cell::OnceCell;

use reknit_ir::{Function, Module, OpId, OpSource, Symbol};
use reknit_rewrite::{Lineage, Origin, Outcome, Pass};
use reknit_syntax::Skeleton;
use rustc_hash::FxHashMap;

use crate::{
    Db, Pipeline, Stage, first_stage, run_pass,
    segments::{Segmented, spliced_lineage},
    source::module,
};

/// What each pass did to one function, by the number of passes done.
type History<'db> = Vec<Record<'db>>;

/// What one pass did to one function.
#[derive(Clone)]
enum Record<'db> {
    /// The function was not there yet, or has no body.
    Nothing,
    Whole(&'db Outcome),
    /// It ran on segments. Their lineages are spliced only if that is asked for.
    InSegments(Stage<'db>, OnceCell<Option<&'db Lineage>>),
    /// It mended the seams. Each op of its input leads straight to one from before the cut.
    Mended {
        outcome: &'db Outcome,
        segmented: Segmented<'db>,
        ancestors: Vec<OpId>,
    },
}

impl<'db> Record<'db> {
    fn new(db: &'db dyn Db, stage: Stage<'db>) -> Record<'db> {
        let segmented = stage.segmented(db);
        if segmented.is_some_and(|it| !it.is_mended()) {
            return Record::InSegments(stage, OnceCell::new());
        }
        match (run_pass(db, stage), segmented) {
            (None, _) => Record::Nothing,
            (Some(outcome), None) => Record::Whole(outcome),
            (Some(outcome), Some(segmented)) => {
                Record::Mended { outcome, segmented, ancestors: segmented.ancestors() }
            }
        }
    }

    fn lineage(&self, db: &'db dyn Db) -> Option<&'db Lineage> {
        match self {
            Record::InSegments(stage, lineage) => {
                *lineage.get_or_init(|| spliced_lineage(db, *stage).as_ref())
            }
            _ => Some(&self.outcome_on_function()?.lineage),
        }
    }

    fn outcome_on_function(&self) -> Option<&'db Outcome> {
        match self {
            Record::Whole(outcome) | Record::Mended { outcome, .. } => Some(outcome),
            Record::Nothing | Record::InSegments(..) => None,
        }
    }
}

/// How much the passes would do if they reused nothing, not even for an equal segment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Effort {
    /// Runs of one pass on one function or segment.
    pub passes: usize,
    pub ops_visited: usize,
}

/// Everything that went into some stages: their earlier stages, and those of what they inlined.
pub struct Provenance<'db> {
    db: &'db dyn Db,
    pub module: &'db Module,
    /// The longest pipeline among the stages, of which the others are prefixes.
    pipeline: Pipeline<'db>,
    passes: Vec<&'static Pass>,
    /// In the order in which they were reached.
    histories: Vec<(Symbol, History<'db>)>,
    by_symbol: FxHashMap<Symbol, usize>,
}

impl<'db> Provenance<'db> {
    pub fn new(db: &'db dyn Db, ends: &[Stage<'db>]) -> Option<Provenance<'db>> {
        let pipeline = ends.iter().map(|end| end.pipeline(db)).max_by_key(|it| it.length(db))?;
        let module = module(db);
        let mut provenance = Provenance {
            db,
            module,
            pipeline,
            passes: pipeline.passes(db),
            histories: Vec::new(),
            by_symbol: FxHashMap::default(),
        };
        let mut pending: Vec<_> =
            ends.iter().rev().map(|end| (end.symbol(db), end.passes_done(db))).collect();
        while let Some((symbol, last)) = pending.pop() {
            // The function that it was made of may have left the module.
            if let Symbol::Outlined { parent, stage, .. } = symbol {
                pending.push((parent, *stage as usize));
            }
            let index = *provenance.by_symbol.entry(symbol.clone()).or_insert_with(|| {
                provenance
                    .histories
                    .push((symbol.clone(), vec![Record::Nothing; first_stage(symbol) + 1]));
                provenance.histories.len() - 1
            });
            let history = &mut provenance.histories[index].1;
            for passes_done in history.len()..=last {
                let record = Record::new(db, pipeline.prefix(db, passes_done).stage(db, symbol));
                let steps =
                    record.outcome_on_function().into_iter().flat_map(|it| &it.lineage.steps);
                pending.extend(steps.filter_map(|step| Some((step.callee.as_ref()?, passes_done))));
                history.push(record);
            }
        }
        Some(provenance)
    }

    /// Every run of a pass: its function, the number of passes done with it, and what it did.
    pub fn lineages(&self) -> impl Iterator<Item = (&Symbol, usize, &'db Lineage)> {
        self.records().filter_map(|(symbol, done, it)| Some((symbol, done, it.lineage(self.db)?)))
    }

    /// The runs on whole functions. Only those can fail, or outline a function.
    pub fn whole_outcomes(&self) -> impl Iterator<Item = (&Symbol, usize, &'db Outcome)> {
        self.records()
            .filter_map(|(symbol, done, it)| Some((symbol, done, it.outcome_on_function()?)))
    }

    pub fn effort(&self) -> Effort {
        let mut effort = Effort::default();
        for (.., record) in self.records() {
            if let Some(outcome) = record.outcome_on_function() {
                effort.passes += 1;
                effort.ops_visited += outcome.lineage.ops_visited;
            }
            if let Record::Mended { segmented, .. } = record {
                for run in segmented.runs() {
                    effort.passes += run.outcomes.len();
                    effort.ops_visited += run.ops_visited();
                }
            }
        }
        effort
    }

    fn records(&self) -> impl Iterator<Item = (&Symbol, usize, &Record<'db>)> {
        self.histories.iter().flat_map(|(symbol, history)| {
            history.iter().enumerate().map(move |(passes_done, it)| (symbol, passes_done, it))
        })
    }

    fn history(&self, symbol: &Symbol) -> &[Record<'db>] {
        self.by_symbol.get(symbol).map_or(&[], |&index| &self.histories[index].1)
    }

    /// The ids that an op of the output of so many passes had during each pass that left it as it
    /// was, latest first.
    pub fn unchanged(
        &self,
        symbol: &Symbol,
        passes_done: usize,
        op: OpId,
    ) -> Vec<(usize, &'db Lineage, OpId)> {
        let (mut op, mut trail) = (op, Vec::new());
        for (passes_done, record) in
            self.history(symbol).iter().enumerate().take(passes_done + 1).rev()
        {
            let Some(lineage) = record.lineage(self.db) else { break };
            op = lineage.id_of_output(op);
            trail.push((passes_done, lineage, op));
            if !matches!(lineage.origin(op), Origin::Input) {
                break;
            }
        }
        trail
    }

    /// The op in the text that an op of the output of so many passes stands for, and after it
    /// the calls through which it was inlined, innermost first.
    pub fn sources_of_output(
        &self,
        symbol: &Symbol,
        passes_done: usize,
        op: OpId,
    ) -> Vec<OpSource> {
        let lineage = self.history(symbol).get(passes_done).and_then(|it| it.lineage(self.db));
        self.sources(symbol, passes_done, lineage.map_or(op, |it| it.id_of_output(op)))
    }

    /// The pass that is the last of so many.
    pub fn pass(&self, passes_done: usize) -> &'static Pass {
        self.passes[passes_done - 1]
    }

    /// The outermost call carries the layer's name, since a callee is shared by many layers.
    pub fn layer_name(&self, sources: &[OpSource]) -> Option<&'db str> {
        sources.iter().rev().find_map(|it| self.module.locations.name(it.location))
    }

    /// The name that users know the layer by, or else its line.
    pub fn layer(&self, skeleton: &Skeleton, sources: &[OpSource]) -> String {
        self.layer_names(skeleton, sources).swap_remove(0)
    }

    /// [`Provenance::layer`], and then the path of classes of a layer that goes by its module's path.
    pub fn layer_names(&self, skeleton: &Skeleton, sources: &[OpSource]) -> Vec<String> {
        let classes = sources.last().and_then(|it| self.module.locations.class_path(it.location));
        let line = |it: &OpSource| format!("line {}", skeleton.position(it.range.start()).line);
        match (self.layer_name(sources), classes) {
            (Some(path), Some(classes)) if path != classes => {
                vec![path.to_owned(), without_packages(classes)]
            }
            (Some(name), _) => vec![without_packages(name)],
            (None, _) => vec![sources.last().map(line).unwrap_or_default()],
        }
    }

    /// The sources of an op, or else the name of its function in the text.
    pub fn sources_at(
        &self,
        symbol: &Symbol,
        passes_done: usize,
        op: Option<OpId>,
    ) -> Vec<OpSource> {
        let name = |it: &Function| OpSource { range: it.range, location: Default::default() };
        match (op, symbol) {
            (Some(op), _) => self.sources(symbol, passes_done, op),
            (None, Symbol::Outlined { parent, .. }) => self.sources_at(parent, passes_done, None),
            (None, _) => self.module.function(symbol).map(name).into_iter().collect(),
        }
    }

    /// The sources of an op by its id while the last of those passes ran.
    pub fn sources(&self, symbol: &Symbol, mut passes_done: usize, mut op: OpId) -> Vec<OpSource> {
        let (history, mut sources) = (self.history(symbol), Vec::new());
        while let Some(lineage) = history.get(passes_done).and_then(|it| it.lineage(self.db)) {
            match lineage.origin(op) {
                Origin::Input => {
                    (passes_done, op) = match &history[passes_done] {
                        Record::Mended { segmented, ancestors, .. } => {
                            (segmented.start(), ancestors[op.index()])
                        }
                        _ => (passes_done - 1, op),
                    };
                    let earlier = history[passes_done].lineage(self.db);
                    op = earlier.map_or(op, |earlier| earlier.id_of_output(op));
                }
                Origin::Made(replaced) => op = replaced,
                Origin::Inlined(step, original) => {
                    sources.extend(
                        step.callee.iter().flat_map(|callee| {
                            self.sources_of_output(callee, passes_done, original)
                        }),
                    );
                    op = step.ops[0];
                }
            }
        }
        match self.module.function(symbol) {
            Some(Function { ops, .. }) => sources.push(ops[op.index()]),
            None => {
                let outlined = self
                    .pipeline
                    .prefix(self.db, passes_done)
                    .stage(self.db, symbol)
                    .outlined(self.db);
                sources.extend(outlined.into_iter().flat_map(|(parent, outlined)| {
                    self.sources(
                        parent.symbol(self.db),
                        passes_done,
                        outlined.originals[op.index()],
                    )
                }));
            }
        }
        sources
    }
}

/// Leaves out the Python modules of classes, which PyTorch spells out at each level.
fn without_packages(name: &str) -> String {
    let short = |level| match str::rsplit_once(level, '.') {
        Some((_, class)) if class.starts_with(char::is_uppercase) => class,
        _ => level,
    };
    name.split('/').map(short).collect::<Vec<_>>().join("/")
}
