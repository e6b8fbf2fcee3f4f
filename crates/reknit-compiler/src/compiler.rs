//! One build: from the loaded model to an output, reusing all that earlier builds can give.
//!
//! It asks the database for one stage after another, so that a build can be followed and called off.
//! Calibration happens here, between two parts of the pipeline, since no query may start threads.

use std::panic::{self, AssertUnwindSafe};

use reknit_db::{
    Contents, Database, Db, Effort, Pipeline, Planner, Provenance, Stage, Step, Weights, body,
};
use reknit_ir::{Constant, Function, Module};
use reknit_passes::optimize::KEEP_INPUT_SCALES;
use reknit_rewrite::{Options, Pass};
use reknit_syntax::{Parse, Skeleton, SourceError};
use reknit_tensor::Tensor;
use reknit_tflite::Values;

use crate::{
    CheckpointScope, Diagnostic, Format, Observer, Outdated, Output, PassRun, Phase, Quantized,
    Remark, Settings, Severity,
    export::{Entry, Exporter},
    quantize::Measurements,
    schedule::{self, schedule},
};

#[derive(Debug)]
pub struct Build {
    /// None if there is an error among the diagnostics.
    pub output: Option<Output>,
    pub diagnostics: Vec<Diagnostic>,
    pub work: Work,
    pub quantized: Option<Quantized>,
}

impl Build {
    pub fn failed(diagnostics: Vec<Diagnostic>) -> Build {
        Build { output: None, diagnostics, work: Work::default(), quantized: None }
    }
}

#[derive(Debug, Default)]
pub struct Work {
    pub passes_run: Vec<PassRun>,
    pub passes_reused: usize,
    /// How many visits the passes would pay to ops if they reused nothing.
    pub ops_to_visit: usize,
    pub constants_evaluated: usize,
}

impl Work {
    /// How many they really paid. An op counts once for each pass that tried a rule on it.
    pub fn ops_visited(&self) -> usize {
        self.passes_run.iter().map(|it| it.ops_visited).sum()
    }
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
    /// The entries before quantization.
    pub(crate) floats: Vec<Entry<'db>>,
    pub(crate) quantized: Option<Quantized>,
    /// Why they are still floats, though quantization was asked for.
    pub(crate) faults: Vec<Diagnostic>,
}

/// Compiles one model, again and again.
#[derive(Default)]
pub struct Compiler {
    pub settings: Settings,
    pub(crate) db: Database,
    pub(crate) measurements: Measurements,
    pub(crate) checkpoint_scope: CheckpointScope,
    pub(crate) external_files: Vec<std::path::PathBuf>,
}

impl Compiler {
    pub fn new(settings: Settings) -> Compiler {
        Compiler { settings, ..Compiler::default() }
    }

    /// Whether the loaded input is MLIR, and not a binary file.
    pub fn is_text(&self) -> bool {
        self.db.is_text()
    }

    /// Whether the loaded input is a `.tflite` file.
    pub fn is_flatbuffer(&self) -> bool {
        self.db.envelope().is_some()
    }

    pub fn build(&self, format: Format, observer: &dyn Observer) -> Result<Build, Outdated> {
        self.build_with(Weights::Keep, format, observer)
    }

    /// Builds for the last time. It lets go of each weight as soon as all
    /// that is made of it is there, so that it never holds the model twice.
    pub fn build_last(&self, format: Format, observer: &dyn Observer) -> Result<Build, Outdated> {
        self.build_with(Weights::Release, format, observer)
    }

    fn build_with(
        &self,
        weights: Weights,
        format: Format,
        observer: &dyn Observer,
    ) -> Result<Build, Outdated> {
        self.db.forget_executed();
        self.db.store().take_computed();
        let (mut effort, mut quantized) = (Effort::default(), None);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            let run = self.run_passes(observer)?;
            let entries = run.entries;
            quantized = run.quantized;
            let provenance = self.provenance(&entries)?;
            effort = provenance.effort();
            let exporter = self.exporter(&provenance, &entries);
            let mut warnings = self.source_warnings();
            warnings.extend(self.check_checkpoint().map_err(Stop::Failed)?);
            if !self.settings.expected.is_empty() && exporter.errors().is_empty() {
                warnings.extend(self.compare_with_expected(&run.floats));
                if warnings.iter().any(|it| it.severity == Severity::Error) {
                    return Err(Stop::Failed(warnings));
                }
            }
            let (output, gaps) = exporter.export(format, &self.settings, weights, observer)?;
            warnings.extend(gaps);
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
        let passes_reused = effort.passes.saturating_sub(passes_run.len());
        let work = Work {
            passes_run,
            passes_reused,
            ops_to_visit: effort.ops_visited,
            constants_evaluated: self.db.store().take_computed(),
        };
        Ok(Build { quantized: quantized.filter(|_| output.is_some()), output, diagnostics, work })
    }

    /// Does, while nobody waits, what the next build would otherwise start with.
    pub fn prepare(&mut self) {
        self.db.free_old_memos();
    }

    /// Every rule that fired or stayed blocked, pass by pass.
    pub fn remarks(&self) -> Vec<Remark> {
        let Ok(provenance) = self.run_passes(&()).and_then(|run| self.provenance(&run.entries))
        else {
            return Vec::new();
        };
        Remark::all(&provenance, self.skeleton())
    }

    pub fn skeleton(&self) -> &Skeleton {
        self.db.listing()
    }

    pub fn syntax(&self) -> &Parse {
        self.db.syntax()
    }

    pub fn module(&self) -> &Module {
        self.db.module()
    }

    /// The values of a constant, unless they were elided.
    pub fn values(&self, constant: &Constant) -> Option<Tensor> {
        self.db.store().compute(&Planner::new(&self.db).plan(constant)?).ok()
    }

    /// Every error of syntax and of the verifier. To find them, no pass runs.
    pub fn source_errors(&self) -> Vec<Diagnostic> {
        let placed =
            |it: &SourceError| Diagnostic::error(&it.message).at(self.skeleton(), it.range);
        self.module().errors.iter().map(placed).collect()
    }

    fn source_warnings(&self) -> Vec<Diagnostic> {
        let placed =
            |it: &SourceError| Diagnostic::warning(&it.message).at(self.skeleton(), it.range);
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

    /// The public functions of a model that has no errors. There is at least one.
    pub(crate) fn entry_functions(&self) -> Result<Vec<&Function>, Vec<Diagnostic>> {
        if !self.module().errors.is_empty() {
            return Err(self.source_errors());
        }
        let functions = self.sound_entries();
        self.check_channels_last(self.module())?;
        self.check_input_shapes(self.module())?;
        let message = match self.skeleton().text().trim() {
            _ if !functions.is_empty() => return self.check_checkpoint().map(|_| functions),
            "" => "the input is empty",
            _ => "the input has no public function to convert",
        };
        Err(vec![Diagnostic::error(message)])
    }

    fn contents(&self) -> Contents {
        let (has_definitions, moves_channels) = (self.db.has_library(), self.moves_channels());
        Contents { has_definitions, moves_channels, ..self.db.contents() }
    }

    /// The pipeline of all passes before calibration.
    pub(crate) fn converting(&self) -> Pipeline<'_> {
        let passes = self.settings.custom_passes.clone().unwrap_or_else(|| {
            let passes = schedule(&self.settings, self.contents()).converting.into_iter();
            passes.map(|pass| (pass, self.options(pass))).collect()
        });
        // To merge equal weights is to fold.
        let start = Pipeline::start(&self.db, passes.iter().any(|(pass, _)| pass.folds));
        let steps = passes.into_iter().map(|(pass, options)| Step { options, ..self.step(pass) });
        self.extend(start, steps)
    }

    /// Adds steps to a pipeline, and groups those that are to run on segments.
    fn extend<'db>(
        &'db self,
        start: Pipeline<'db>,
        steps: impl Iterator<Item = Step>,
    ) -> Pipeline<'db> {
        let (db, mut pipeline, mut group) = (&self.db, start, Vec::new());
        let size = self.settings.segment_size;
        let one_by_one = |pipeline: Pipeline<'db>, steps: Vec<Step>| {
            steps.into_iter().fold(pipeline, |pipeline, step| pipeline.then(db, step))
        };
        for step in steps {
            let pass = step.pass;
            group.push(step);
            if pass.mends().is_some() && group.len() > 1 {
                pipeline = pipeline.then_in_segments(db, std::mem::take(&mut group), size);
            } else if !schedule::SEGMENTED.contains(&pass) {
                pipeline = one_by_one(pipeline, std::mem::take(&mut group));
            }
        }
        one_by_one(pipeline, group)
    }

    /// The start of that pipeline, after which the model is still as it was written.
    pub(crate) fn reading(&self) -> Pipeline<'_> {
        let (converting, reading) =
            (self.converting(), schedule::before_evaluation(&self.settings, self.contents()));
        let passes = converting.passes(&self.db);
        let length = passes.iter().take_while(|pass| reading.contains(pass)).count();
        converting.prefix(&self.db, length)
    }

    fn options(&self, pass: &Pass) -> Options {
        if *pass == reknit_passes::import::channels::MOVE_CHANNELS {
            return self.channel_options();
        }
        let mut options = Options::default();
        if *pass == reknit_onnx::CONVERT_ONNX && !schedule::unrolls_recurrences(&self.settings) {
            options.set(&reknit_onnx::KEEP_LOOPS, None).expect("it is a flag");
        }
        let takes_it = pass.options.iter().any(|&it| std::ptr::eq(it, &KEEP_INPUT_SCALES));
        if takes_it && self.settings.quantization.needs_gains() {
            options.set(&KEEP_INPUT_SCALES, None).expect("it is a flag");
        }
        options
    }

    /// A step holds only the settings that its pass heeds, so that the others leave it alone.
    pub(crate) fn step(&self, pass: &'static Pass) -> Step {
        let mut step = Step::new(pass, Options::default());
        let is_own = |rule: &_| pass.rule_names().any(|own| own == *rule);
        step.disabled = self.settings.disabled_rules.iter().copied().filter(is_own).collect();
        if *pass == reknit_passes::shapes::REFINE_SHAPES {
            step.input_shapes = self.fixed_arguments();
        } else if *pass == reknit_onnx::CONVERT_ONNX {
            step.input_shapes = self.fixed_arguments_as_written();
        }
        step
    }

    pub(crate) fn run_passes(&self, observer: &dyn Observer) -> Result<Run<'_>, Stop> {
        let run = self.run_passes_on(&self.entry_functions().map_err(Stop::Failed)?, observer)?;
        if run.faults.is_empty() {
            return Ok(run);
        }
        // A model that cannot be converted can seldom be calibrated, and that says less.
        let errors = self.exporter(&self.provenance(&run.entries)?, &run.entries).errors();
        Err(Stop::Failed(if errors.is_empty() { run.faults } else { errors }))
    }

    pub(crate) fn run_passes_on<'db>(
        &'db self,
        functions: &[&'db Function],
        observer: &dyn Observer,
    ) -> Result<Run<'db>, Outdated> {
        let converting = self.converting();
        let mut floats = self.advance(functions, converting, 0, observer)?;
        let (mut quantized, mut faults, mut decision) = (None, Vec::new(), None);
        if self.settings.quantization.is_asked() {
            match self.quantize(&floats, observer) {
                Ok((made, report)) => (decision, quantized) = (Some(made), Some(report)),
                Err(Stop::Failed(errors)) => faults = errors,
                Err(Stop::Outdated) => return Err(Outdated),
            }
        }
        let is_written = |it: &&Function| !reknit_ir::port::is_probe(&it.header);
        floats.retain(|it| is_written(&it.function));
        let functions = &Vec::from_iter(functions.iter().copied().filter(is_written));
        let shrinking = schedule(&self.settings, self.contents()).shrinking.into_iter();
        let whole =
            self.extend(converting, shrinking.map(|pass| Step { decision, ..self.step(pass) }));
        let entries = self.advance(functions, whole, converting.length(&self.db), observer)?;
        Ok(Run { entries, floats, quantized, faults })
    }

    /// Runs `pipeline` past its first `skipped` passes, on `functions` and then on the initializers
    /// that they call.
    fn advance<'db>(
        &'db self,
        functions: &[&'db Function],
        pipeline: Pipeline<'db>,
        skipped: usize,
        observer: &dyn Observer,
    ) -> Result<Vec<Entry<'db>>, Outdated> {
        let (db, passes) = (&self.db, skipped..pipeline.length(&self.db));
        observer.enter(Phase::Passes, (functions.len() * passes.len()) as u64);
        let (mut entries, mut functions) = (Vec::new(), functions.to_vec());
        for at in 0.. {
            let Some(&function) = functions.get(at) else { break };
            // Asking for the last stage would do, but could be neither followed nor called off.
            for index in passes.clone() {
                let stage = pipeline.prefix(db, index + 1).stage(db, &function.symbol);
                db.compile_segments(stage, observer);
                Outdated::check(observer)?;
                if !stage.lies_in_segments(db) {
                    body(db, stage);
                }
                observer.advance(1);
            }
            let stage = pipeline.stage(db, &function.symbol);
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
        let values = self.provenance(entries).and_then(|provenance| {
            self.exporter(&provenance, entries).evaluate(Weights::Keep, &())
        });
        values.map_err(Stop::into_diagnostics)
    }

    pub(crate) fn provenance<'db>(
        &'db self,
        entries: &[Entry<'db>],
    ) -> Result<Provenance<'db>, Stop> {
        let ends: Vec<Stage<'db>> = entries.iter().map(|entry| entry.stage).collect();
        Provenance::new(&self.db, &ends).ok_or(Stop::Failed(Vec::new()))
    }

    pub(crate) fn exporter<'a, 'db>(
        &'db self,
        provenance: &'a Provenance<'db>,
        entries: &'a [Entry<'db>],
    ) -> Exporter<'a, 'db> {
        Exporter { db: &self.db, skeleton: self.skeleton(), provenance, entries }
    }
}
