//! One build: from a stream of text to an output, reusing all that earlier builds can give.

use std::{
    io::{self, Read},
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

use reknit_ir::Function;
use reknit_syntax::Ingested;
use salsa::Setter;

use crate::{
    Diagnostic, Format, Output, PassRun, Remark,
    database::{Database, Db},
    export::{Entry, Exporter},
    queries::{File, Pipeline, Stage, body, module},
    trace::Tracer,
};

/// What a build is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Passes,
    Constants,
}

/// Follows a build from outside, and may call it off.
pub trait Observer: Sync {
    fn enter(&self, _phase: Phase, _steps: u64) {}

    fn advance(&self, _steps: u64) {}

    /// Whether the result is no longer wanted.
    fn is_outdated(&self) -> bool {
        false
    }
}

impl Observer for () {}

/// The build was called off. What it had finished is kept for the next one.
#[derive(Debug)]
pub struct Outdated;

#[derive(Debug)]
pub struct Build {
    /// None if there is an error among the diagnostics.
    pub output: Option<Output>,
    pub diagnostics: Vec<Diagnostic>,
    pub work: Work,
}

#[derive(Debug, Default)]
pub struct Work {
    pub passes_run: Vec<PassRun>,
    pub passes_reused: usize,
    pub constants_evaluated: usize,
}

pub(crate) enum Stop {
    Failed(Vec<Diagnostic>),
    Outdated,
}

impl Stop {
    pub(crate) fn if_outdated(observer: &dyn Observer) -> Result<(), Stop> {
        if observer.is_outdated() { Err(Stop::Outdated) } else { Ok(()) }
    }
}

/// Compiles one model, again and again.
pub struct Compiler {
    pub(crate) db: Database,
    pub(crate) file: File,
}

impl Default for Compiler {
    fn default() -> Compiler {
        let db = Database::default();
        let file = File::new(&db, Arc::default(), Vec::new());
        Compiler { db, file }
    }
}

impl Compiler {
    /// Takes the model's new text. After an error, it still has the old one.
    pub fn load(&mut self, text: impl Read) -> io::Result<()> {
        let Ingested { skeleton, payloads } =
            reknit_syntax::ingest(text, |digest| self.db.store().payload(digest))?;
        let digests: Vec<_> = payloads.iter().map(|payload| payload.digest).collect();
        self.db.store().set_payloads(payloads);
        // Setting an input dirties its readers even if the value is the same.
        if **self.file.skeleton(&self.db) != skeleton {
            self.file.set_skeleton(&mut self.db).to(Arc::new(skeleton));
        }
        if *self.file.payloads(&self.db) != digests {
            self.file.set_payloads(&mut self.db).to(digests);
        }
        Ok(())
    }

    pub fn build(&self, format: Format, observer: &dyn Observer) -> Result<Build, Outdated> {
        self.db.forget_executed();
        self.db.store().take_computed();
        let mut passes_needed = 0;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let entries = self.run_passes(observer)?;
            let tracer = self.tracer(&entries)?;
            passes_needed = tracer.outcomes().count();
            let skeleton = self.file.skeleton(&self.db);
            Exporter { db: &self.db, skeleton, tracer: &tracer, entries: &entries }
                .export(format, observer)
        }));
        let (output, diagnostics) = match outcome {
            Ok(Ok(output)) => (Some(output), Vec::new()),
            Ok(Err(Stop::Failed(diagnostics))) => (None, diagnostics),
            Ok(Err(Stop::Outdated)) => return Err(Outdated),
            Err(_) => (
                None,
                vec![Diagnostic::error("reknit failed on this input, which is a fault in reknit")],
            ),
        };
        let passes_run = self.db.passes_run();
        let passes_reused = passes_needed.saturating_sub(passes_run.len());
        let work = Work {
            passes_run,
            passes_reused,
            constants_evaluated: self.db.store().take_computed(),
        };
        Ok(Build { output, diagnostics, work })
    }

    /// Every rule that fired or stayed blocked, pass by pass.
    pub fn remarks(&self) -> Vec<Remark> {
        let Ok(tracer) = self.run_passes(&()).and_then(|entries| self.tracer(&entries)) else {
            return Vec::new();
        };
        let mut remarks = Vec::new();
        for (symbol, done, outcome) in tracer.outcomes() {
            let fired = outcome.lineage.steps.iter().map(|step| (step.rule, step.ops[0], None));
            let blocked =
                outcome.lineage.blocked.iter().map(|it| (it.rule, it.op, Some(it.reason.clone())));
            remarks.extend(fired.chain(blocked).filter_map(|(rule, op, blocked)| {
                let position = self
                    .file
                    .skeleton(&self.db)
                    .position(tracer.sources(symbol, done, op).first()?.range.start());
                Some(Remark {
                    pass: reknit_passes::BUILD[done - 1].name,
                    rule: rule.to_string(),
                    blocked,
                    position,
                })
            }));
        }
        remarks
    }

    fn run_passes(&self, observer: &dyn Observer) -> Result<Vec<Entry<'_>>, Stop> {
        let (db, module) = (&self.db, module(&self.db, self.file));
        if !module.errors.is_empty() {
            let placed = module
                .errors
                .iter()
                .map(|it| Diagnostic::error(&it.message).at(self.file.skeleton(db), it.range));
            return Err(Stop::Failed(placed.collect()));
        }
        let mut functions: Vec<&Function> = module
            .functions
            .iter()
            .filter(|it| it.header.is_public() && it.body.is_some())
            .collect();
        functions.sort_by_key(|function| function.header.name != "main");
        let pipeline = Pipeline::new(db, reknit_passes::BUILD.to_vec(), Vec::new());
        let passes = pipeline.passes(db).len();
        observer.enter(Phase::Passes, (functions.len() * passes) as u64);
        let mut entries = Vec::new();
        for function in functions {
            let stage = |done| Stage::new(db, self.file, function.symbol.clone(), pipeline, done);
            // Asking for the last stage would do, but could be neither followed nor called off.
            for done in 1..=passes {
                Stop::if_outdated(observer)?;
                body(db, stage(done));
                observer.advance(1);
            }
            entries.extend(body(db, stage(passes)).as_deref().map(|body| Entry {
                function,
                stage: stage(passes),
                body,
            }));
        }
        Ok(entries)
    }

    fn tracer<'db>(&'db self, entries: &[Entry<'db>]) -> Result<Tracer<'db>, Stop> {
        let ends: Vec<Stage<'db>> = entries.iter().map(|entry| entry.stage).collect();
        Tracer::new(&self.db, &ends).ok_or_else(|| {
            let is_empty = self.file.skeleton(&self.db).text().trim().is_empty();
            let message = if is_empty {
                "the input is empty"
            } else {
                "the input has no public function to convert"
            };
            Stop::Failed(vec![Diagnostic::error(message)])
        })
    }
}
