//! One build: from a stream of text to an output, reusing all that earlier builds can give.

use std::{
    ops::Range,
    panic::{self, AssertUnwindSafe},
    sync::{Arc, Mutex},
};

use reknit_ir::{Constant, Function, Module, OpId, Symbol};
use reknit_rewrite::{Outcome, RuleName};
use reknit_syntax::{Parse, Skeleton, SourceError};
use reknit_tensor::Tensor;
use reknit_tflite::Values;

use crate::{
    CheckpointScope, Diagnostic, Format, Observer, Outdated, Output, PassRun, Phase, Quantized,
    Remark, Settings, Severity,
    database::{Database, Db, lock},
    export::{Entry, Exporter},
    plan::Planner,
    quantize::{Directed, Measurements},
    queries::{File, Pipeline, Stage, body, module, parse},
    store::Weights,
    trace::Tracer,
};

#[derive(Debug)]
pub struct Build {
    /// None if there is an error among the diagnostics.
    pub output: Option<Output>,
    pub diagnostics: Vec<Diagnostic>,
    pub work: Work,
    pub quantized: Option<Quantized>,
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
    pub(crate) fn into_diagnostics(self) -> Vec<Diagnostic> {
        if let Stop::Failed(diagnostics) = self { diagnostics } else { Vec::new() }
    }
}

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Stop {
        Stop::Failed(vec![error])
    }
}

impl From<Outdated> for Stop {
    fn from(_: Outdated) -> Stop {
        Stop::Outdated
    }
}

/// The entries of a model, after all passes.
pub(crate) struct Run<'db> {
    pub(crate) entries: Vec<Entry<'db>>,
    /// The same before quantization.
    pub(crate) floats: Vec<Entry<'db>>,
    pub(crate) quantized: Option<Quantized>,
    /// Why they are still floats, though quantization was asked for.
    pub(crate) faults: Vec<Diagnostic>,
}

/// Compiles one model, again and again.
pub struct Compiler {
    pub settings: Settings,
    pub(crate) db: Database,
    pub(crate) file: File,
    pub(crate) measurements: Measurements,
    pub(crate) checkpoint_scope: CheckpointScope,
    /// What the last run of the passes decided for quantization.
    directed: Mutex<Directed>,
}

impl Default for Compiler {
    fn default() -> Compiler {
        Compiler::new(Settings::default())
    }
}

impl Compiler {
    pub fn new(settings: Settings) -> Compiler {
        let db = Database::default();
        let file = File::new(&db, Arc::default(), None, Vec::new(), None, Vec::new(), None);
        Compiler {
            settings,
            db,
            file,
            measurements: Measurements::default(),
            checkpoint_scope: CheckpointScope::default(),
            directed: Mutex::default(),
        }
    }

    pub(crate) fn begin_revision(&mut self) {
        self.db.forget_executed();
        self.measurements.age();
        self.db.forget_decisions();
        *lock(&self.directed) = Directed::default();
    }

    /// Whether the loaded input is a `.tflite` file, and not text.
    pub fn is_flatbuffer(&self) -> bool {
        self.file.flatbuffer(&self.db).is_some()
    }

    pub fn build(&self, format: Format, observer: &dyn Observer) -> Result<Build, Outdated> {
        self.build_with(Weights::Keep, format, observer)
    }

    /// The same for a compiler that is asked nothing more. It lets go of each weight as soon as all
    /// that is made of it is there, so that it never holds the model twice.
    pub fn build_last(&self, format: Format, observer: &dyn Observer) -> Result<Build, Outdated> {
        self.build_with(Weights::Spend, format, observer)
    }

    fn build_with(
        &self,
        weights: Weights,
        format: Format,
        observer: &dyn Observer,
    ) -> Result<Build, Outdated> {
        self.db.forget_executed();
        self.db.store().take_computed();
        let (mut passes_needed, mut quantized) = (0, None);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let run = self.run_passes(observer)?;
            let entries = run.entries;
            quantized = run.quantized;
            let tracer = self.tracer(&entries)?;
            passes_needed = tracer.outcomes().count();
            let exporter = self.exporter(&tracer, &entries);
            let mut warnings = self.source_warnings();
            warnings.extend(self.check_checkpoint().map_err(Stop::Failed)?);
            let output = exporter.export(format, weights, observer)?;
            warnings.extend(exporter.warnings(self.settings.target));
            Ok((output, warnings))
        }));
        let (output, diagnostics) = match outcome {
            Ok(Ok((output, mut warnings))) => {
                warnings.extend(quantized.iter().flat_map(|it| it.warnings.clone()));
                (Some(output), warnings)
            }
            Ok(Err(Stop::Failed(diagnostics))) => (None, diagnostics),
            Ok(Err(Stop::Outdated)) => return Err(Outdated),
            Err(_) => (None, vec![Diagnostic::own_fault()]),
        };
        let passes_run = self.db.passes_run();
        let passes_reused = passes_needed.saturating_sub(passes_run.len());
        let work = Work {
            passes_run,
            passes_reused,
            constants_evaluated: self.db.store().take_computed(),
        };
        Ok(Build { quantized: quantized.filter(|_| output.is_some()), output, diagnostics, work })
    }

    /// Every rule that fired or stayed blocked, pass by pass.
    pub fn remarks(&self) -> Vec<Remark> {
        let Ok(tracer) = self.run_passes(&()).and_then(|run| self.tracer(&run.entries)) else {
            return Vec::new();
        };
        let of_run = |(symbol, done, outcome): (_, _, &Outcome)| {
            tracer.remarks(
                self.skeleton(),
                self.settings.pass(done),
                (symbol, done),
                &outcome.lineage,
            )
        };
        tracer.outcomes().flat_map(of_run).collect()
    }

    /// A remark on an op of a function, by its id while the last of so many passes ran.
    pub(crate) fn remark(
        &self,
        tracer: &Tracer<'_>,
        place @ (_, done, _): (&Symbol, usize, OpId),
        rule: RuleName,
        blocked: Option<String>,
    ) -> Option<Remark> {
        tracer.remark(self.skeleton(), self.settings.pass(done), place, (rule, blocked))
    }

    pub fn skeleton(&self) -> &Skeleton {
        self.file.skeleton(&self.db)
    }

    pub fn syntax(&self) -> &Parse {
        parse(&self.db, self.file)
    }

    pub fn module(&self) -> &Module {
        module(&self.db, self.file)
    }

    /// The values of a constant, unless they were elided.
    pub fn values(&self, constant: &Constant) -> Option<Tensor> {
        self.db.store().compute(&Planner::new(&self.db, self.file).plan(constant)?).ok()
    }

    /// Every error of syntax and of the verifier. To find them, no pass runs.
    pub fn source_errors(&self) -> Vec<Diagnostic> {
        let placed =
            |it: &SourceError| Diagnostic::error(&it.message).at(self.skeleton(), it.range);
        self.module().errors.iter().map(placed).collect()
    }

    fn source_warnings(&self) -> Vec<Diagnostic> {
        let placed = |it: &SourceError| Diagnostic {
            severity: Severity::Warning,
            ..Diagnostic::error(&it.message).at(self.skeleton(), it.range)
        };
        self.module().warnings.iter().map(placed).collect()
    }

    /// The public functions that have no error in them, `@main` first.
    pub(crate) fn sound_entries(&self) -> Vec<&Function> {
        let module = self.module();
        let is_entry = |it: &&Function| module.exports(it) && it.body.is_some();
        let mut functions: Vec<&Function> = module.functions.iter().filter(is_entry).collect();
        functions.sort_by_key(|it| it.header.name != "main");
        functions
    }

    /// The same of a model without errors. There is at least one.
    pub(crate) fn entry_functions(&self) -> Result<Vec<&Function>, Vec<Diagnostic>> {
        if !self.module().errors.is_empty() {
            return Err(self.source_errors());
        }
        let functions = self.sound_entries();
        self.check_input_shapes(self.module())?;
        let message = match self.skeleton().text().trim() {
            _ if !functions.is_empty() => return self.check_checkpoint().map(|_| functions),
            "" => "the input is empty",
            _ => "the input has no public function to convert",
        };
        Err(vec![Diagnostic::error(message)])
    }

    pub(crate) fn stage(&self, function: &Function, done: usize) -> Stage<'_> {
        self.stage_of(&function.symbol, done)
    }

    pub(crate) fn stage_of(&self, symbol: &Symbol, done: usize) -> Stage<'_> {
        let Settings { passes, options, disabled_rules, .. } = &self.settings;
        let pipeline = |passes, floats, decision| {
            Pipeline::new(
                &self.db,
                passes,
                options.clone(),
                disabled_rules.clone(),
                floats,
                decision,
                self.settings.input_shapes.clone(),
            )
        };
        let floats = pipeline(passes.clone(), None, None);
        let pipeline = match done <= passes.len() {
            true => floats,
            false => {
                pipeline(self.settings.all_passes(), Some(floats), self.db.decide(self.directed()))
            }
        };
        Stage::new(&self.db, self.file, symbol.clone(), pipeline, done)
    }

    pub(crate) fn directed(&self) -> Directed {
        lock(&self.directed).clone()
    }

    pub(crate) fn last_stage(&self, function: &Function) -> Stage<'_> {
        self.stage(function, self.settings.all_passes().len())
    }

    pub(crate) fn run_passes(&self, observer: &dyn Observer) -> Result<Run<'_>, Stop> {
        let run = self.run_passes_on(&self.entry_functions().map_err(Stop::Failed)?, observer)?;
        if run.faults.is_empty() {
            return Ok(run);
        }
        // A model that cannot be converted can seldom be calibrated, and that says less.
        let errors = self.exporter(&self.tracer(&run.entries)?, &run.entries).errors();
        Err(Stop::Failed(if errors.is_empty() { run.faults } else { errors }))
    }

    pub(crate) fn run_passes_on<'db>(
        &'db self,
        functions: &[&'db Function],
        observer: &dyn Observer,
    ) -> Result<Run<'db>, Outdated> {
        let floats = self.advance(functions, 0..self.settings.passes.len(), observer)?;
        let mut run = Run { entries: floats.clone(), floats, quantized: None, faults: Vec::new() };
        let quantized =
            self.settings.quantization.is_asked().then(|| self.quantize(&run.floats, observer));
        *lock(&self.directed) = match quantized {
            Some(Ok((directed, quantized))) => {
                run.quantized = Some(quantized);
                directed
            }
            Some(Err(Stop::Failed(faults))) => {
                run.faults = faults;
                Directed::default()
            }
            Some(Err(Stop::Outdated)) => return Err(Outdated),
            None => Directed::default(),
        };
        let rest = self.settings.passes.len()..self.settings.all_passes().len();
        Ok(Run { entries: self.advance(functions, rest, observer)?, ..run })
    }

    /// Runs the passes with these indices, on `functions` and then on the initializers that they call.
    fn advance<'db>(
        &'db self,
        functions: &[&'db Function],
        passes: Range<usize>,
        observer: &dyn Observer,
    ) -> Result<Vec<Entry<'db>>, Outdated> {
        observer.enter(Phase::Passes, (functions.len() * passes.len()) as u64);
        let (mut entries, mut functions) = (Vec::new(), functions.to_vec());
        for at in 0.. {
            let Some(&function) = functions.get(at) else { break };
            // Asking for the last stage would do, but could be neither followed nor called off.
            for index in passes.clone() {
                Outdated::check(observer)?;
                body(&self.db, self.stage(function, index + 1));
                observer.advance(1);
            }
            let stage = self.stage(function, passes.end);
            let Some(body) = body(&self.db, stage).as_deref() else { continue };
            entries.push(Entry { function, stage, body });
            for name in body.called_once() {
                let is_new = functions.iter().all(|it| it.header.name != name);
                functions.extend(
                    self.module().functions.iter().find(|it| is_new && it.header.name == name),
                );
            }
        }
        Ok(entries)
    }

    pub(crate) fn finished_entries(&self) -> Result<Vec<Entry<'_>>, Vec<Diagnostic>> {
        self.run_passes(&()).map(|run| run.entries).map_err(Stop::into_diagnostics)
    }

    pub(crate) fn constant_values(&self, entries: &[Entry<'_>]) -> Result<Values, Vec<Diagnostic>> {
        let values = self
            .tracer(entries)
            .and_then(|tracer| self.exporter(&tracer, entries).evaluate(Weights::Keep, &()));
        values.map_err(Stop::into_diagnostics)
    }

    pub(crate) fn tracer<'db>(&'db self, entries: &[Entry<'db>]) -> Result<Tracer<'db>, Stop> {
        let ends: Vec<Stage<'db>> = entries.iter().map(|entry| entry.stage).collect();
        Tracer::new(&self.db, &ends).ok_or(Stop::Failed(Vec::new()))
    }

    pub(crate) fn exporter<'a, 'db>(
        &'db self,
        tracer: &'a Tracer<'db>,
        entries: &'a [Entry<'db>],
    ) -> Exporter<'a, 'db> {
        Exporter { db: &self.db, skeleton: self.skeleton(), tracer, entries }
    }
}
