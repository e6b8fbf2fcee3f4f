//! Post-training quantization: what lies between the float passes and those that quantize.
//!
//! Calibration runs the model on all cores, so it is no query. What it measures is kept by the
//! digest of all that lies upstream, and what is decided from that goes into the steps that follow.

mod measure;
mod outputs;
mod samples;
mod search;

use std::{collections::BTreeMap, sync::Arc};

use reknit_db::{Directed, Provenance};
use reknit_ir::{Body, OpId, Traits, tfl};
use reknit_quantize::{Assembly, Choice, Demands, Method, Precision, Recipe};
use reknit_rewrite::suggestion;
use reknit_rewrite::{Directions, Directive};
use reknit_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::measure::Measurements;
use self::measure::{Calibration, Meter};
pub use self::samples::Samples;
use crate::{
    Compiler, Diagnostic, Observer,
    compiler::{Run, Stop},
    export::Entry,
};

/// A greater error of the outputs, as a share of their range, gets a warning.
const LARGE_ERROR: f64 = 0.1;

#[derive(Debug, Clone, Default)]
pub struct Quantization {
    /// For the ops that the recipe says nothing of. It wins over the recipe's own default.
    pub precision: Option<Precision>,
    pub recipe: Option<Arc<RecipeFile>>,
    pub samples: Option<Arc<Samples>>,
    pub method: Method,
    pub max_error: Option<f64>,
    /// The type of the inputs and outputs, if the model is to be all integers.
    pub io: Option<DType>,
    /// Whether a build leaves its error, unless that is known already, to [`Compiler::measure`].
    pub defers_error: bool,
}

#[derive(Debug)]
pub struct RecipeFile {
    name: String,
    text: String,
    recipe: Recipe,
}

/// What came of it.
#[derive(Debug, Clone, Default)]
pub struct Quantized {
    /// How many ops were quantized in each way.
    pub ops: BTreeMap<Precision, usize>,
    /// The greatest of any output or part of one on any sample, as a share of its range.
    pub error: Option<f64>,
    pub samples: usize,
    pub ranges_computed: usize,
    /// It gives this same model without a search.
    pub recipe: Recipe,
    pub warnings: Vec<Diagnostic>,
}

impl Quantization {
    pub(crate) fn is_asked(&self) -> bool {
        self.precision.is_some()
            || self.recipe.is_some()
            || self.max_error.is_some()
            || self.io.is_some()
    }

    fn default_precision(&self) -> Precision {
        let implied = match (self.io, self.max_error) {
            (Some(DType::I16), _) => Precision::Int16x8,
            (None, None) => Precision::Float,
            _ => Precision::Int8,
        };
        self.precision.or_else(|| self.recipe.as_ref()?.recipe.default).unwrap_or(implied)
    }
}

impl RecipeFile {
    pub fn parse(name: String, text: String) -> Result<RecipeFile, Vec<Diagnostic>> {
        let placed =
            |(span, message)| Diagnostic::error(message as String).in_file(&name, &text, span);
        let recipe =
            Recipe::parse(&text).map_err(|it| it.into_iter().map(placed).collect::<Vec<_>>())?;
        Ok(RecipeFile { name, text, recipe })
    }

    /// A choice that is about no op is most likely misspelt, or outlived its layer.
    fn check(&self, subjects: &[Subject<'_, '_>]) -> Result<(), Stop> {
        let ops = subjects
            .iter()
            .flat_map(|it| it.ops().map(|op| (&*it.layers[op.index()], it.body[op].kind)));
        let ops: FxHashSet<_> = ops.collect();
        let layers: std::collections::BTreeSet<&str> =
            ops.iter().flat_map(|&(names, _)| names).map(String::as_str).collect();
        let unmatched = self
            .recipe
            .choices
            .iter()
            .filter(|choice| !ops.iter().any(|&(layer, kind)| choice.is_about(layer, kind)));
        let error = |choice: &Choice| {
            let name =
                choice.name.as_ref().filter(|name| !layers.iter().any(|it| name.matches(it)));
            let message = match (name.map(|it| it.pattern()), choice.op) {
                (Some(name), _) => match suggestion(&name, layers.iter().copied()) {
                    _ if let Some(longer) =
                        layers.iter().find(|it| it.contains(name.trim_matches('*'))) =>
                    {
                        format!(
                            "no layer is named `{name}`, but one is `{longer}`: a pattern covers the whole name, and `*` stands for any part"
                        )
                    }
                    hint if hint.is_empty() => {
                        format!("no layer is named `{name}`; `reknit explain --html` lists them")
                    }
                    hint => format!("no layer is named `{name}`{hint}"),
                },
                (None, op) => {
                    let owner =
                        if choice.name.is_some() { "those layers have" } else { "the model has" };
                    format!("{owner} no `{}`", op.map_or("op", |it| it.name))
                }
            };
            Diagnostic::error(message).in_file(&self.name, &self.text, choice.span.clone())
        };
        let errors: Vec<_> = unmatched.map(error).collect();
        if errors.is_empty() { Ok(()) } else { Err(Stop::Failed(errors)) }
    }
}

/// An entry after the float passes.
struct Subject<'a, 'db> {
    entry: &'a Entry<'db>,
    body: &'db Body,
    /// The names of each op's layer, the usual one first. There are none unless something goes by them.
    layers: Vec<Vec<String>>,
    calibration: Option<Calibration>,
    demands: Demands,
}

impl Subject<'_, '_> {
    fn ops(&self) -> impl Iterator<Item = OpId> {
        let is_filler = |op: &OpId| {
            [Traits::CONSTANT, Traits::TERMINATOR].iter().any(|&it| self.body[*op].kind.is(it))
        };
        (0..self.body.op_count()).map(OpId::new).filter(move |op| !is_filler(op))
    }

    fn precisions(&self, recipe: &Recipe) -> Vec<Precision> {
        let mut known = FxHashMap::default();
        let precision = |(at, layer): (usize, &'_ Vec<String>)| {
            let kind = self.body[OpId::new(at)].kind;
            let chosen =
                || recipe.precision_of(layer, kind).or(recipe.default).unwrap_or(Precision::Float);
            *known.entry((layer.clone(), kind)).or_insert_with(chosen)
        };
        self.layers.iter().enumerate().map(precision).collect()
    }

    fn direct(&self, precisions: &[Precision], settings: &Quantization) -> Directions {
        let range = |value| self.calibration.as_ref()?.range(value, settings.method);
        let (precision, no_parts) = (|op: OpId| precisions[op.index()], Assembly::default());
        let assembly = self.calibration.as_ref().map_or(&no_parts, |known| &known.assembly);
        reknit_quantize::direct(self.body, &precision, &range, assembly, self.demands)
    }
}

impl Compiler {
    /// Decides how to quantize `entries`, which have been through the float passes. Gives the number
    /// of that decision.
    pub(crate) fn quantize(
        &self,
        entries: &[Entry<'_>],
        observer: &dyn Observer,
    ) -> Result<(usize, Quantized), Stop> {
        let _span = tracing::info_span!("calibrate").entered();
        let settings = &self.settings.quantization;
        let provenance = self.provenance(entries)?;
        let mut subjects: Vec<_> =
            entries.iter().map(|entry| self.subject(&provenance, entry)).collect();
        settings.recipe.iter().try_for_each(|file| file.check(&subjects))?;
        let choices =
            settings.recipe.as_ref().map(|it| it.recipe.choices.clone()).unwrap_or_default();
        let mut recipe = Recipe { default: Some(settings.default_precision()), choices };
        let precisions = || recipe.choices.iter().map(|it| it.precision).chain(recipe.default);
        let needs_ranges = settings.io.is_some() || precisions().any(|it| it.storage().is_some());

        let meter = Meter::new(self, entries, observer);
        let mut report = Quantized::default();
        match &settings.samples {
            Some(samples) => {
                let initializers = self.module().initializers();
                let is_called = |it: &&mut Subject<'_, '_>| {
                    !initializers.contains(&it.entry.function.header.name)
                };
                for subject in subjects.iter_mut().filter(is_called) {
                    let header = self.moved_header(&subject.entry.function.header);
                    let samples = samples.for_entry(&header, entries.len() == 1)?;
                    report.samples = report.samples.max(samples.arguments.len());
                    let calibration = meter.calibrate(subject.body, samples, needs_ranges)?;
                    report.ranges_computed += calibration.ranges_computed;
                    subject.calibration = Some(calibration);
                }
            }
            None if needs_ranges || settings.max_error.is_some() => {
                let what =
                    if needs_ranges { "integer activations need" } else { "`--max-error` needs" };
                return Err(Diagnostic::error(format!(
                    "{what} samples of the inputs: give them with `--calibration F.npz`"
                ))
                .into());
            }
            None => {}
        }
        if let Some(budget) = settings.max_error {
            recipe = search::within(budget, recipe, &subjects, &meter, settings)?;
        }

        let precisions: Vec<_> = subjects.iter().map(|it| it.precisions(&recipe)).collect();
        let directed = subjects.iter().zip(&precisions).map(|(subject, precisions)| {
            (subject.entry.function.symbol.clone(), subject.direct(precisions, settings))
        });
        let (decision, mut errors) =
            (self.db.decide(Directed::new(directed.collect())), Vec::new());
        for (subject, precisions) in subjects.iter().zip(precisions) {
            let (trial, directions) = meter.decided(subject.entry, decision);
            for (op, made) in trial.changes() {
                let precision = match (&directions.ops[op.index()], precisions[op.index()]) {
                    (Directive::Integer { .. }, asked) => asked,
                    _ if made.contains(&tfl::EncodedConst::KIND) => Precision::Int4,
                    _ if !made.contains(&tfl::QConst::KIND) => Precision::Float16,
                    (_, Precision::Int4 | Precision::Dynamic) => Precision::Dynamic,
                    _ => Precision::Weights,
                };
                *report.ops.entry(precision).or_default() += 1;
            }
            if let Some(calibration) =
                subject.calibration.as_ref().filter(|_| directions.fault.is_none())
            {
                errors.push(if settings.defers_error {
                    meter.known_error(&trial, calibration)
                } else {
                    Some(meter.output_error(&trial, calibration, f64::INFINITY)?)
                });
            }
        }
        report.error = errors.into_iter().reduce(|a, b| Some(a?.max(b?))).flatten();
        report.warnings.extend(warning(&report, settings).map(Diagnostic::warning));
        Ok((decision, Quantized { recipe, ..report }))
    }

    /// What the last build would have told, had it not deferred its error.
    pub fn measure(&mut self, observer: &dyn Observer) -> Result<Quantized, Vec<Diagnostic>> {
        self.settings.quantization.defers_error = false;
        Ok(self.run_passes(observer).map_err(Stop::into_diagnostics)?.quantized.unwrap_or_default())
    }

    /// For each op of each float entry, the error that its quantization adds by itself.
    pub(crate) fn own_errors(
        &self,
        Run { floats: entries, entries: quantized, .. }: &Run<'_>,
        observer: &dyn Observer,
    ) -> Result<Vec<Vec<Option<f64>>>, Stop> {
        let (db, meter) = (&self.db, Meter::new(self, entries, observer));
        let errors = |entry: &Entry<'_>| {
            let samples = self.settings.quantization.samples.as_ref();
            let samples = samples.and_then(|it| {
                it.for_entry(&self.moved_header(&entry.function.header), entries.len() == 1).ok()
            });
            match samples.zip(
                quantized[0].stage.pipeline(db).stage(db, &entry.function.symbol).directions(db),
            ) {
                Some((samples, directions)) => {
                    meter.own_errors(entry.body, &meter.trial(entry, directions), &samples)
                }
                None => Ok(Vec::new()),
            }
        };
        entries.iter().map(errors).collect()
    }

    fn subject<'a, 'db>(
        &self,
        provenance: &Provenance<'db>,
        entry: &'a Entry<'db>,
    ) -> Subject<'a, 'db> {
        let Quantization { recipe, max_error, io, .. } = &self.settings.quantization;
        let layer = |op| {
            let sources = provenance.sources_of_output(
                &entry.function.symbol,
                entry.stage.passes_done(&self.db),
                OpId::new(op),
            );
            provenance.layer_names(self.skeleton(), &sources)
        };
        let is_named = recipe.is_some() || max_error.is_some();
        let layers =
            (0..entry.body.op_count()).map(|op| if is_named { layer(op) } else { Vec::new() });
        let demands = Demands { io: *io, target: self.settings.target };
        Subject { entry, body: entry.body, layers: layers.collect(), calibration: None, demands }
    }
}

fn warning(report: &Quantized, settings: &Quantization) -> Option<String> {
    match (settings.max_error, report.error) {
        (Some(budget), _) if report.ops.is_empty() => Some(format!(
            "no quantization keeps the error under {budget}, so the model stays in floats"
        )),
        (None, Some(error)) if error > LARGE_ERROR => Some(format!(
            "quantization changes the outputs by {:.0}% of their range; `reknit explain` tells which layers are the cause, and `--max-error 0.05` finds a mix that does better",
            100.0 * error
        )),
        _ => None,
    }
}
