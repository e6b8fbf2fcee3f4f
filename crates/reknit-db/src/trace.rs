//! From an op at any stage back to the user's text, through the lineage of each pass.

use reknit_ir::{Function, Module, OpId, OpSource, Symbol};
use reknit_rewrite::{Lineage, Origin, Outcome, Pass, RuleName};
use reknit_syntax::Skeleton;
use rustc_hash::FxHashMap;

use crate::{
    Remark,
    database::Db,
    diagnostic::origin,
    queries::{Stage, first_stage, module, run_pass},
};

/// What each pass did to one function, by the number of passes done.
type History<'db> = Vec<Option<&'db Outcome>>;

/// Everything that went into some stages: their earlier stages, and those of what they inlined.
pub(crate) struct Tracer<'db> {
    db: &'db dyn Db,
    pub(crate) module: &'db Module,
    any_stage: Stage<'db>,
    /// In the order in which they were reached.
    histories: Vec<(Symbol, History<'db>)>,
    by_symbol: FxHashMap<Symbol, usize>,
}

impl<'db> Tracer<'db> {
    pub(crate) fn new(db: &'db dyn Db, ends: &[Stage<'db>]) -> Option<Tracer<'db>> {
        let any_stage = *ends.first()?;
        let module = module(db, any_stage.file(db));
        let mut tracer = Tracer {
            db,
            module,
            any_stage,
            histories: Vec::new(),
            by_symbol: FxHashMap::default(),
        };
        let mut pending: Vec<_> =
            ends.iter().rev().map(|end| (end.symbol(db), end.done(db))).collect();
        while let Some((symbol, last)) = pending.pop() {
            // The function that it was made of may have left the module.
            if let Symbol::Outlined { parent, stage, .. } = symbol {
                pending.push((parent, *stage as usize));
            }
            let index = *tracer.by_symbol.entry(symbol.clone()).or_insert_with(|| {
                tracer.histories.push((symbol.clone(), vec![None; first_stage(symbol) + 1]));
                tracer.histories.len() - 1
            });
            let history = &mut tracer.histories[index].1;
            for done in history.len()..=last {
                let outcome = run_pass(db, any_stage.at(db, symbol, done)).as_ref();
                let steps = outcome.iter().flat_map(|outcome| &outcome.lineage.steps);
                pending.extend(steps.filter_map(|step| Some((step.callee.as_ref()?, done))));
                history.push(outcome);
            }
        }
        Some(tracer)
    }

    /// Every run of a pass: its function, the number of passes done with it, and what it did.
    pub(crate) fn outcomes(&self) -> impl Iterator<Item = (&Symbol, usize, &'db Outcome)> {
        self.histories.iter().flat_map(|(symbol, history)| {
            history
                .iter()
                .enumerate()
                .filter_map(move |(done, outcome)| Some((symbol, done, (*outcome)?)))
        })
    }

    fn history(&self, symbol: &Symbol) -> &[Option<&'db Outcome>] {
        self.by_symbol.get(symbol).map_or(&[], |&index| &self.histories[index].1)
    }

    /// The ids that an op of the output of `done` passes had during each pass that left it as it
    /// was, latest first.
    pub(crate) fn unchanged(
        &self,
        symbol: &Symbol,
        done: usize,
        op: OpId,
    ) -> Vec<(usize, &'db Lineage, OpId)> {
        let (mut op, mut trail) = (op, Vec::new());
        for (done, outcome) in self.history(symbol).iter().enumerate().take(done + 1).rev() {
            let Some(Outcome { lineage, .. }) = outcome else { break };
            op = lineage.id_of_output(op);
            trail.push((done, lineage, op));
            if !matches!(lineage.origin(op), Origin::Input) {
                break;
            }
        }
        trail
    }

    /// The op in the text that an op of the output of `done` passes stands for, and after it
    /// the calls through which it was inlined, innermost first.
    pub(crate) fn sources_of_output(
        &self,
        symbol: &Symbol,
        done: usize,
        op: OpId,
    ) -> Vec<OpSource> {
        let outcome = self.history(symbol).get(done).copied().flatten();
        self.sources(symbol, done, outcome.map_or(op, |it| it.lineage.id_of_output(op)))
    }

    /// The rules that fired or stayed blocked in one run of `pass`.
    pub(crate) fn remarks(
        &self,
        skeleton: &Skeleton,
        pass: &Pass,
        (symbol, done): (&Symbol, usize),
        lineage: &Lineage,
    ) -> Vec<Remark> {
        let fired = lineage.steps.iter().map(|step| (step.ops[0], (step.rule, None)));
        let blocked = lineage.blocked.iter().map(|it| (it.op, (it.rule, Some(it.reason.clone()))));
        let remark = |(op, said)| self.remark(skeleton, pass, (symbol, done, op), said);
        fired.chain(blocked).filter_map(remark).collect()
    }

    pub(crate) fn remark(
        &self,
        skeleton: &Skeleton,
        pass: &Pass,
        (symbol, done, op): (&Symbol, usize, OpId),
        (rule, blocked): (RuleName, Option<String>),
    ) -> Option<Remark> {
        let sources = self.sources(symbol, done, op);
        Some(Remark {
            pass: pass.name,
            rule: rule.to_string(),
            blocked,
            position: skeleton.position(sources.last()?.range.start()),
            ranges: sources.iter().map(|source| source.range).collect(),
            origin: origin(self.module, &sources),
        })
    }

    /// The outermost call carries the layer's name, since a callee is shared by many layers.
    pub(crate) fn layer_name(&self, sources: &[OpSource]) -> Option<&'db str> {
        sources.iter().rev().find_map(|it| self.module.locations.name(it.location))
    }

    /// The name that users know the layer by, or else its line. It leaves out the Python modules of
    /// classes, which PyTorch spells out at each level.
    pub(crate) fn layer(&self, skeleton: &Skeleton, sources: &[OpSource]) -> String {
        let short = |level| match str::rsplit_once(level, '.') {
            Some((_, class)) if class.starts_with(char::is_uppercase) => class,
            _ => level,
        };
        let name = self
            .layer_name(sources)
            .map(|it| it.split('/').map(short).collect::<Vec<_>>().join("/"));
        let line = |it: &OpSource| format!("line {}", skeleton.position(it.range.start()).line);
        name.or_else(|| sources.last().map(line)).unwrap_or_default()
    }

    /// The sources of an op, or else the name of its function in the text.
    pub(crate) fn sources_at(
        &self,
        symbol: &Symbol,
        done: usize,
        op: Option<OpId>,
    ) -> Vec<OpSource> {
        let name = |it: &Function| OpSource { range: it.range, location: Default::default() };
        match (op, symbol) {
            (Some(op), _) => self.sources(symbol, done, op),
            (None, Symbol::Outlined { parent, .. }) => self.sources_at(parent, done, None),
            (None, _) => self.module.function(symbol).map(name).into_iter().collect(),
        }
    }

    /// The sources of an op by its id while the last of those passes ran.
    pub(crate) fn sources(&self, symbol: &Symbol, mut done: usize, mut op: OpId) -> Vec<OpSource> {
        let (history, mut sources) = (self.history(symbol), Vec::new());
        while let Some(Some(outcome)) = history.get(done) {
            match outcome.lineage.origin(op) {
                Origin::Input => {
                    done -= 1;
                    op = history[done].map_or(op, |earlier| earlier.lineage.id_of_output(op));
                }
                Origin::Made(forebear) => op = forebear,
                Origin::Inlined(step, original) => {
                    sources.extend(
                        step.callee
                            .iter()
                            .flat_map(|callee| self.sources_of_output(callee, done, original)),
                    );
                    op = step.ops[0];
                }
            }
        }
        match self.module.function(symbol) {
            Some(Function { ops, .. }) => sources.push(ops[op.index()]),
            None => {
                let outlined = self.any_stage.at(self.db, symbol, done).outlined(self.db);
                sources.extend(outlined.into_iter().flat_map(|(parent, outlined)| {
                    self.sources(parent.symbol(self.db), done, outlined.originals[op.index()])
                }));
            }
        }
        sources
    }
}
