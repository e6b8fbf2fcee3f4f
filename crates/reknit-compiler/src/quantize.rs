//! Post-training quantization: what lies between the float passes and those that quantize.
//!
//! Calibration runs the model on all cores, so it is no query. What it measures is kept by the
//! digest of all that lies upstream, and what is decided from that goes into the steps that follow.

mod measure;
mod model;
mod outputs;
mod report;
mod samples;
mod search;

use std::sync::Arc;

use reknit_db::{Directed, Provenance};
use reknit_ir::{Body, OpId, Traits, Value, port};
use reknit_quantize::{
    Assembly, Choice, Demands, Evidence, Findings, Method, Precision, Range, Recipe, Variables,
};
use reknit_rewrite::{Directions, Tunings, suggestion};
use reknit_tensor::DType;
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::measure::Measurements;
use self::measure::{Calibration, Meter};
pub use self::{
    report::{Drift, Quantized, Widened},
    samples::Samples,
};
use crate::{
    Compiler, Diagnostic, Observer,
    compiler::{Run, Stop},
    export::Entry,
};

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

impl Quantization {
    pub(crate) fn is_asked(&self) -> bool {
        self.precision.is_some()
            || self.recipe.is_some()
            || self.max_error.is_some()
            || self.io.is_some()
    }

    /// Whether the gains of a norm must stay out of the weights after it. They tame the outliers in the
    /// input that a layer rounds, and only samples tell how to do without them.
    pub(crate) fn needs_gains(&self) -> bool {
        let choices = self.recipe.iter().flat_map(|it| &it.recipe.choices).map(|it| it.precision);
        let mut precisions = choices.chain([self.default_precision()]);
        self.samples.is_none()
            && precisions.any(|it| matches!(it, Precision::Dynamic | Precision::Int4))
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
    /// Those of all entries.
    variables: Arc<Variables>,
    tunings: Tunings,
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

    fn range(&self, value: Value) -> Option<Range> {
        self.calibration.as_ref()?.ranges.get(&value).copied()
    }

    fn direct(&self, precisions: &[Precision]) -> Directions {
        let no_parts = Assembly::default();
        let findings = Findings {
            range: &|value| self.range(value),
            assembly: self.calibration.as_ref().map_or(&no_parts, |known| &known.assembly),
            variables: &self.variables,
            tunings: &self.tunings,
        };
        reknit_quantize::direct(self.body, precisions, findings, self.demands)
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
        let meter = Meter::new(self, entries, observer);
        self.calibrate(&mut subjects, &recipe, &meter)?;
        if let Some(budget) = settings.max_error {
            recipe = search::within(budget, recipe, &subjects, &meter)?;
        }

        let precisions: Vec<_> = subjects.iter().map(|it| it.precisions(&recipe)).collect();
        let directed = subjects.iter().zip(&precisions).map(|(subject, precisions)| {
            (subject.entry.function.symbol.clone(), subject.direct(precisions))
        });
        let (decision, mut errors) =
            (self.db.decide(Directed::new(directed.collect())), Vec::new());
        let mut report = Quantized { recipe, ..Quantized::default() };
        for (subject, precisions) in subjects.iter().zip(precisions) {
            if port::is_probe(&subject.entry.function.header) {
                if let Some(calibration) = &subject.calibration
                    && calibration.samples.evidence == Evidence::Typical
                {
                    let (trial, _) = meter.decided(subject.entry, decision);
                    report.drift = Some(meter.drift(subject.body, &trial, calibration)?);
                }
                continue;
            }
            let (trial, directions) = meter.decided(subject.entry, decision);
            report.count(subject, &precisions, directions, &trial);
            report.note_widened(
                self.skeleton(),
                &provenance,
                subject.entry.stage.passes_done(&self.db),
                subject,
                directions,
            );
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
        report.warn(settings);
        Ok((decision, report))
    }

    /// Measures on the samples all that the precisions of `recipe` go by.
    fn calibrate(
        &self,
        subjects: &mut [Subject<'_, '_>],
        recipe: &Recipe,
        meter: &Meter<'_>,
    ) -> Result<(), Stop> {
        let settings = &self.settings.quantization;
        let precisions = || recipe.choices.iter().map(|it| it.precision).chain(recipe.default);
        let needs_ranges = settings.io.is_some() || precisions().any(|it| it.storage().is_some());
        let has_probe = subjects.iter().any(|it| port::is_probe(&it.entry.function.header));
        if has_probe && (needs_ranges || settings.max_error.is_some()) {
            let message = "a language model takes neither integer activations nor `--max-error`: \
                           choose among `float16`, `weights`, `dynamic` and `int4`";
            return Err(Diagnostic::error(message).into());
        }
        let Some(samples) = &settings.samples else {
            let what = match settings.max_error {
                _ if needs_ranges => "integer activations need",
                Some(_) => "`--max-error` needs",
                None => return Ok(()),
            };
            let message =
                format!("{what} samples of the inputs: give them with `--calibration F.npz`");
            return Err(Diagnostic::error(message).into());
        };
        let (initializers, is_lone) = (self.module().initializers(), subjects.len() == 1);
        let mut variables = Variables::default();
        for subject in subjects.iter_mut() {
            let header = &subject.entry.function.header;
            if !initializers.contains(&header.name) && port::is_probe(header) == has_probe {
                let samples = samples.for_entry(&self.moved_header(header), is_lone)?;
                if has_probe {
                    subject.calibration = Some(meter.bind(subject.body, samples));
                    continue;
                }
                let ranges = needs_ranges.then_some((settings.method, subject.demands));
                let mut calibration = meter.calibrate(subject.body, samples, ranges)?;
                if let Some(exact) = self.before_preparing(subject.entry) {
                    meter.compare_with(exact, &mut calibration)?;
                }
                subject.calibration = Some(calibration);
                variables.add(subject.body, &|value| subject.range(value));
            }
        }
        let mut tunings = vec![Tunings::new(); subjects.len()];
        if precisions().any(Precision::rounds_weights) {
            tunings = meter.tune(&Vec::from_iter(
                subjects.iter().map(|it| (it.body, it.calibration.as_ref())),
            ))?;
        }
        let variables = Arc::new(variables);
        for (subject, tunings) in subjects.iter_mut().zip(tunings) {
            (subject.variables, subject.tunings) = (variables.clone(), tunings);
        }
        Ok(())
    }

    /// The entry before its masks were softened for integers, which may change its results.
    fn before_preparing<'db>(&'db self, entry: &Entry<'db>) -> Option<&'db Body> {
        let (db, pipeline) = (&self.db, entry.stage.pipeline(&self.db));
        let length = pipeline
            .passes(db)
            .iter()
            .position(|it| **it == reknit_quantize::passes::PREPARE_INTEGERS)?;
        reknit_db::body(db, pipeline.prefix(db, length).stage(db, &entry.function.symbol))
            .as_deref()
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
        Subject {
            entry,
            body: entry.body,
            layers: layers.collect(),
            calibration: None,
            variables: Arc::default(),
            tunings: Tunings::new(),
            demands,
        }
    }
}
