//! Runs a model on samples, unless what that would tell is already known.

mod drift;
mod running;
mod tuning;

use std::{
    any::Any,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use reknit_db::{Planner, Stage, Step, run_directed, run_pass};
use reknit_ir::{Body, Constant, DefUse, Element, OpId, OpKind, Traits, Value, tfl};
use reknit_quantize::{
    Assembly, Demands, GainGroups, Gains, Histogram, Method, Peaks, Range, calibrated_values,
};
use reknit_rewrite::{Directions, Origin, Outcome};
use reknit_tensor::{DType, Digest, Error, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    model::{Model, Probed, Run},
    outputs::{ExactOutputs, ExactRun},
    samples::Bound,
};
use crate::{Compiler, Diagnostic, Observer, Phase, compiler::Stop, export::Entry};

/// A layer's own error varies little between samples, and each one takes two runs.
const MAX_PROBED: usize = 4;

/// By the digest of all that each hangs on. What two revisions in a row did not need is dropped.
#[derive(Default)]
pub(crate) struct Measurements(Mutex<Generations>);

type Generations = [FxHashMap<Digest, Arc<dyn Any + Send + Sync>>; 3];

impl Measurements {
    pub(crate) fn age(&self) {
        let generations = &mut *lock(&self.0);
        // A revision that measured nothing, as a broken one, is no reason to forget.
        if !generations[0].is_empty() {
            generations.rotate_right(1);
            generations[0].clear();
        }
    }

    fn get<T: Any + Send + Sync>(&self, key: Digest) -> Option<Arc<T>> {
        let generations = &mut *lock(&self.0);
        let known = generations.iter().find_map(|it| it.get(&key))?.clone();
        generations[0].insert(key, known.clone());
        known.downcast().ok()
    }

    fn put<T: Any + Send + Sync>(&self, key: Digest, value: T) -> Arc<T> {
        let value = Arc::new(value);
        lock(&self.0)[0].insert(key, value.clone());
        value
    }
}

/// What the float model does on the samples.
pub(super) struct Calibration {
    pub(super) samples: Bound,
    pub(super) ranges: FxHashMap<Value, Range>,
    pub(super) ranges_computed: usize,
    pub(super) assembly: Assembly,
    outputs: Arc<ExactOutputs>,
    /// Those of [`Meter::digests`].
    digests: Vec<Digest>,
    digest: Digest,
}

/// An entry as some directions would quantize it.
pub(super) struct Trial {
    outcome: Outcome,
    /// The types that `--io-type` gives the arguments and the results, in a later pass.
    arguments: Vec<Option<Element>>,
    results: Vec<Option<Element>>,
}

impl Trial {
    fn new(outcome: Outcome, directions: &Directions) -> Trial {
        let Directions { arguments, results, .. } = directions;
        Trial { outcome, arguments: arguments.clone(), results: results.clone() }
    }

    pub(super) fn body(&self) -> &Body {
        &self.outcome.body
    }

    /// The ops of the float model that were replaced, each with the kinds of those in its place.
    pub(super) fn changes(&self) -> impl Iterator<Item = (OpId, Vec<OpKind>)> {
        let lineage = &self.outcome.lineage;
        let kinds =
            |step| lineage.made_by(step).filter_map(|op| Some(lineage.made(op)?.kind)).collect();
        let roots = lineage.steps.iter().map(|step| step.ops[0]).enumerate();
        roots.filter(|&(_, op)| lineage.made(op).is_none()).map(move |(step, op)| (op, kinds(step)))
    }

    /// Each value that stands for one of `float`: that one, and its op if that was replaced.
    fn counterparts(&self, float: &Body) -> FxHashMap<Value, (Value, Option<OpId>)> {
        let Outcome { body, lineage, .. } = &self.outcome;
        let mut latest = FxHashMap::default();
        for id in body.ops(Body::ENTRY) {
            let is_cast = [tfl::Quantize::KIND, tfl::Dequantize::KIND, tfl::EncodedConst::KIND]
                .contains(&body[id].kind);
            let (old, is_changed) = match lineage.origin(lineage.id_of_output(id)) {
                _ if is_cast || body[id].kind.is(Traits::CONSTANT) => continue,
                Origin::Made(old) if lineage.made(old).is_none() => (old, true),
                Origin::Input => (lineage.id_of_output(id), false),
                _ => continue,
            };
            let pairs = body[id].results.iter().zip(&float[old].results);
            let alike = pairs.filter(|&(&new, &old)| {
                let holds_reals =
                    body[new].quantization().is_some() || body[new].dtype() == Some(DType::F32);
                holds_reals
                    && float[old].dtype() == Some(DType::F32)
                    && body[new].shape() == float[old].shape()
            });
            // Of the ops in the place of one, the last gives its result. Others balance its input.
            latest.extend(alike.map(|(&new, &value)| (value, (new, is_changed.then_some(old)))));
        }
        latest.into_iter().map(|(value, (new, old))| (new, (value, old))).collect()
    }
}

pub(super) struct Meter<'a> {
    compiler: &'a Compiler,
    entries: &'a [Entry<'a>],
    observer: &'a dyn Observer,
}

impl<'a> Meter<'a> {
    pub(super) fn new(
        compiler: &'a Compiler,
        entries: &'a [Entry<'a>],
        observer: &'a dyn Observer,
    ) -> Meter<'a> {
        Meter { compiler, entries, observer }
    }

    /// What the entry would be under these directions.
    pub(super) fn trial(&self, entry: &Entry<'a>, directions: &Directions) -> Trial {
        let outcome = run_directed(&self.compiler.db, self.quantizing(entry, None), directions);
        Trial::new(outcome.expect("an entry has a body"), directions)
    }

    /// What it is under those of a decision. The build goes on from the same memo.
    pub(super) fn decided(&self, entry: &Entry<'a>, decision: usize) -> (Trial, &'a Directions) {
        let (db, stage) = (&self.compiler.db, self.quantizing(entry, Some(decision)));
        let directions = stage.directions(db).expect("a decision is about every entry");
        (
            Trial::new(run_pass(db, stage).clone().expect("an entry has a body"), directions),
            directions,
        )
    }

    fn quantizing(&self, entry: &Entry<'a>, decision: Option<usize>) -> Stage<'a> {
        let db = &self.compiler.db;
        let step = Step { decision, ..self.compiler.step(&reknit_quantize::passes::QUANTIZE) };
        entry.stage.pipeline(db).then(db, step).stage(db, &entry.function.symbol)
    }

    /// For a function of which only the tunings and the drift are asked. It runs nothing.
    pub(super) fn bind(&self, body: &Body, samples: Bound) -> Calibration {
        let (digests, digest) = self.digests(body, &samples);
        let (ranges, assembly, outputs) = Default::default();
        Calibration { samples, ranges, ranges_computed: 0, assembly, outputs, digests, digest }
    }

    /// `ranges` tells how those of activations are wanted, if at all.
    pub(super) fn calibrate(
        &self,
        body: &Body,
        samples: Bound,
        ranges: Option<(Method, Demands)>,
    ) -> Result<Calibration, Stop> {
        let (known, uses) = (&self.compiler.measurements, DefUse::new(body));
        let (digests, digest) = self.digests(body, &samples);
        let constant = |value| uses.def(value).and_then(|op| body[op].constant());
        let wanted: FxHashSet<Value> =
            ranges.into_iter().flat_map(|(_, demands)| calibrated_values(body, demands)).collect();
        let missing =
            wanted.iter().filter(|it| known.get::<Histogram>(digests[it.index()]).is_none());
        let missing: FxHashMap<Value, Mutex<Histogram>> =
            missing.map(|&it| (it, Mutex::default())).collect();
        let ranges_computed = missing.len();
        let groups_key = |value: Value| Digest::of(&("peaks", digests[value.index()]));
        let measured_groups = |value| known.get::<Option<Arc<GainGroups>>>(groups_key(value));
        let sums = Assembly::sums(body, &uses).into_iter().map(|op| body[op].results[0]);
        let peaks: FxHashMap<Value, Mutex<Peaks>> =
            sums.map(|sum| (sum, Mutex::default())).collect();
        let is_measured =
            missing.is_empty() && peaks.keys().all(|&sum| measured_groups(sum).is_some());
        let assembly = || {
            let of_sum =
                |&sum: &Value| Some((uses.def(sum)?, Option::clone(&*measured_groups(sum)?)?));
            self.assembly(body, &uses, &digests, peaks.keys().filter_map(of_sum).collect())
        };
        let (assembly, outputs) = match known.get(digest).filter(|_| is_measured) {
            Some(outputs) => (assembly()?, outputs),
            None => {
                let watched = Assembly::values(body, &uses);
                let runs = self.run_exactly(body, &samples, &watched, |at, value, tensor| {
                    let is_new = at == 0 || constant(value).is_none();
                    if let Some(all) = missing.get(&value).filter(|_| is_new) {
                        let histogram = Histogram::of(tensor);
                        lock(all).merge(&histogram);
                    }
                    if let (Some(peaks), Some(sizes)) = (peaks.get(&value), body[value].shape()) {
                        lock(peaks).add(sizes, tensor);
                    }
                })?;
                missing.into_iter().for_each(|(value, it)| {
                    _ = known.put(digests[value.index()], lock(&it).clone())
                });
                for (&sum, peaks) in &peaks {
                    known.put(groups_key(sum), lock(peaks).groups().map(Arc::new));
                }
                let scales = self.loaded_for(body, &[])?;
                let (assembly, env) = (assembly()?, Probed(&scales, &|_, tensor| tensor));
                let labelled = runs.into_iter().map(|run| run.labelled(body, &assembly, &env));
                let outputs =
                    labelled.collect::<Result<_, _>>().map_err(|error| cannot_run(&error))?;
                (assembly, known.put(digest, ExactOutputs::new(outputs)))
            }
        };
        let ends: FxHashSet<&Value> =
            body.arguments(Body::ENTRY).iter().chain(body.results(Body::ENTRY)).collect();
        let range = |value: Value| {
            // Each of a constant's values is there for a reason, and the greatest outputs matter most.
            let method = match ranges?.0 {
                _ if constant(value).is_some() => Method::MinMax,
                Method::LeastError if ends.contains(&value) => Method::MinMax,
                method => method,
            };
            let histogram = known.get::<Histogram>(digests[value.index()])?;
            // A value in a branch that no sample takes has no range.
            let was_seen =
                !histogram.is_empty() || body[value].shape().is_some_and(|it| it.contains(&0));
            was_seen.then(|| (value, histogram.range(method)))
        };
        let ranges = wanted.into_iter().filter_map(range).collect();
        Ok(Calibration { samples, ranges, ranges_computed, assembly, outputs, digests, digest })
    }

    /// Runs the float model on each sample. `observe` is handed each value, after the sample's index.
    fn run_exactly(
        &self,
        body: &Body,
        samples: &Bound,
        watched: &FxHashSet<Value>,
        observe: impl Fn(usize, Value, &Tensor) + Sync,
    ) -> Result<Vec<ExactRun>, Stop> {
        let mut runs = Run::of_each(&samples.arguments);
        let seen = Vec::from_iter(runs.iter().map(|_| Mutex::new(FxHashMap::default())));
        let advance = |model: &Model<'_>, stage: &_, run: &mut Run| {
            let at = run.sample;
            model.advance(stage, run, &|value, tensor| {
                observe(at, value, &tensor);
                if watched.contains(&value) {
                    let kept = match tensor.dtype() {
                        DType::F32 => Tensor::splat(DType::F32, tensor.shape(), 0.0),
                        _ => tensor.clone(),
                    };
                    lock(&seen[at]).insert(value, kept);
                }
                tensor
            })
        };
        self.on_stages(Phase::Calibration, body, &mut runs, None, |model, stage, runs| {
            self.on_runs(model, runs, |run| advance(model, stage, run)).map(drop)
        })?;
        let ended = |run: Run| ExactRun {
            seen: std::mem::take(&mut lock(&seen[run.sample])),
            results: run.tensors,
        };
        Ok(runs.into_iter().map(ended).collect())
    }

    /// Makes the results of `exact` those against which errors are measured.
    pub(super) fn compare_with(
        &self,
        exact: &Body,
        calibration: &mut Calibration,
    ) -> Result<(), Stop> {
        let Calibration { outputs, digest, .. } =
            self.calibrate(exact, calibration.samples.clone(), None)?;
        (calibration.outputs, calibration.digest) = (outputs, digest);
        Ok(())
    }

    /// Finds the parts of the outputs. `digests` are those of the values of `body`, and `groups`
    /// are those that were measured.
    fn assembly(
        &self,
        body: &Body,
        uses: &DefUse,
        digests: &[Digest],
        mut groups: FxHashMap<OpId, Arc<GainGroups>>,
    ) -> Result<Assembly, Stop> {
        let known = &self.compiler.measurements;
        for Gains { op, constant, channel_axis } in Assembly::gains(body, uses) {
            let key = Digest::of(&("gains", digests[constant.index()], channel_axis));
            let found = match known.get::<Option<Arc<GainGroups>>>(key) {
                Some(found) => found,
                None => {
                    let stored = uses.def(constant).and_then(|def| body[def].constant());
                    let stored = stored.expect("gains are constants");
                    let computed = self.computed([stored].into_iter())?;
                    let weights = stored.literal().unwrap_or_else(|| &computed[stored]).clone();
                    let factors = match channel_axis {
                        Some(axis) => weights.peaks(axis).map_err(|error| cannot_run(&error))?,
                        None => weights,
                    };
                    known.put(key, GainGroups::of(&factors).map(Arc::new))
                }
            };
            groups.extend(Option::clone(&found).map(|found| (op, found)));
        }
        Ok(Assembly::of(body, uses, groups))
    }

    /// The greatest error of any output, as a share of its range. Past `limit` it may be any such error.
    pub(super) fn output_error(
        &self,
        trial: &Trial,
        float: &Calibration,
        limit: f64,
    ) -> Result<f64, Stop> {
        let (known, body) = (&self.compiler.measurements, &trial.outcome.body);
        let key = self.error_key(trial, float);
        let cut_key = Digest::of(&(key, limit.to_bits()));
        if let Some(error) = known.get(key).or_else(|| known.get(cut_key)) {
            return Ok(*error);
        }
        let (model, is_past) = (self.loaded(body)?, AtomicBool::new(false));
        let errors =
            self.on_each(Phase::Error, &model, &float.samples.arguments, |at, arguments| {
                if is_past.load(Ordering::Relaxed) {
                    return Ok(0.0);
                }
                let arguments = model.rounded(arguments, &trial.arguments)?;
                let outputs = model.run(&arguments, &|_, tensor| tensor)?;
                let error = float.outputs.error(at, &model.rounded(&outputs, &trial.results)?);
                is_past.fetch_or(error > limit, Ordering::Relaxed);
                Ok(error)
            })?;
        Ok(*known.put(
            if is_past.into_inner() { cut_key } else { key },
            errors.into_iter().fold(0.0, f64::max),
        ))
    }

    pub(super) fn known_error(&self, trial: &Trial, float: &Calibration) -> Option<f64> {
        self.compiler.measurements.get(self.error_key(trial, float)).as_deref().copied()
    }

    fn error_key(&self, trial: &Trial, float: &Calibration) -> Digest {
        let (_, model) = self.digests(&trial.outcome.body, &float.samples);
        Digest::of(&(model, &trial.arguments, &trial.results, float.digest))
    }

    /// For each op of `float` that was replaced, how far its new form is off when it is given exact
    /// inputs: the root mean square of the difference, as a share of that of the exact result.
    pub(super) fn own_errors(
        &self,
        float: &Body,
        trial: &Trial,
        samples: &Bound,
    ) -> Result<Vec<Option<f64>>, Stop> {
        let (known, body) = (&self.compiler.measurements, &*trial.outcome.body);
        let key = Digest::of(&("own", [float, body].map(|it| self.digests(it, samples).1), float));
        if let Some(errors) = known.get::<Vec<Option<f64>>>(key) {
            return Ok(errors.to_vec());
        }
        let counterparts = trial.counterparts(float);
        let (exact_model, model) = (self.loaded(float)?, self.loaded(body)?);
        let probed = &samples.arguments[..samples.arguments.len().min(MAX_PROBED)];
        let squares = self.on_each(Phase::Error, &model, probed, |_, arguments| {
            let (exact, squares) = (Mutex::new(FxHashMap::default()), Mutex::new(Vec::new()));
            exact_model.run(arguments, &|value, tensor| {
                lock(&exact).insert(value, tensor.clone());
                tensor
            })?;
            model.run(arguments, &|value, tensor| {
                let counterpart = counterparts
                    .get(&value)
                    .and_then(|(old, op)| Some((lock(&exact).remove(old)?, op)));
                let Some((exact, op)) = counterpart.filter(|it| it.0.shape() == tensor.shape())
                else {
                    return tensor;
                };
                let affine = model.affine(&body[value]);
                let real = affine.as_ref().map_or(Ok(tensor.clone()), |it| it.dequantize(&tensor));
                lock(&squares).extend(
                    op.zip(real.ok()).map(|(op, real)| (op, sums_of_squares(&real, &exact))),
                );
                affine.map_or(Ok(exact.clone()), |it| it.quantize(&exact)).unwrap_or(tensor)
            })?;
            Ok(std::mem::take(&mut *lock(&squares)))
        })?;
        let mut sums = vec![None; float.op_count()];
        for (op, [noise, signal]) in squares.into_iter().flatten() {
            let [all_noise, all_signal] = sums[op.index()].unwrap_or([0.0; 2]);
            sums[op.index()] = Some([all_noise + noise, all_signal + signal]);
        }
        let error =
            |[noise, signal]: [f64; 2]| Some((noise / signal).sqrt()).filter(|it| it.is_finite());
        Ok(known.put(key, sums.into_iter().map(|it| error(it?)).collect::<Vec<_>>()).to_vec())
    }

    /// The digest of all that lies upstream of each value, and one for the results together.
    fn digests(&self, body: &Body, samples: &Bound) -> (Vec<Digest>, Digest) {
        let mut planner = Planner::resume(&self.compiler.db);
        let mut content = |constant: &Constant| planner.plan(constant).map(|plan| plan.digest());
        let mut digests = vec![samples.digest; body.value_count()];
        for (at, argument) in body.arguments(Body::ENTRY).iter().enumerate() {
            digests[argument.index()] = Digest::of(&(samples.digest, at));
        }
        let mut whole = None;
        for op in body.ops(Body::ENTRY).map(|op| &body[op]) {
            let operands: Vec<_> = op.operands.iter().map(|it| digests[it.index()]).collect();
            let own = match op.constant() {
                Some(constant) => Digest::of(&content(constant)),
                None if op.regions.is_empty()
                    && (op.is_pure() || op.kind == tfl::EncodedConst::KIND) =>
                {
                    Digest::of(&(op.kind, &op.attrs, operands))
                }
                None if op.kind.is(Traits::TERMINATOR) => continue,
                // What a loop or a variable gives may hang on anything in the model.
                None => {
                    let all = || self.entries.iter().map(|it| it.body).chain([body]);
                    let whole = *whole.get_or_insert_with(|| {
                        let contents: Vec<_> =
                            all().flat_map(Body::constants).map(&mut content).collect();
                        Digest::of(&(all().collect::<Vec<_>>(), contents, samples.digest))
                    });
                    for &region in &op.regions {
                        let ops = body.walk(region).into_iter().map(|inner| &body[inner]);
                        let blocks = ops.clone().flat_map(|it| &it.regions).chain([&region]);
                        let arguments = blocks.flat_map(|&block| body.arguments(block));
                        for value in arguments.chain(ops.flat_map(|it| &it.results)) {
                            digests[value.index()] = Digest::of(&(whole, value));
                        }
                    }
                    Digest::of(&(whole, &op.results))
                }
            };
            for (at, &result) in op.results.iter().enumerate() {
                let scales = body[result]
                    .quantization()
                    .map(|it| [&it.scales, &it.zero_points].map(&mut content));
                digests[result.index()] = Digest::of(&(own, at, &body[result], scales));
            }
        }
        let results: Vec<_> =
            body.results(Body::ENTRY).iter().map(|it| digests[it.index()]).collect();
        (digests, Digest::of(&(results, samples.digest)))
    }
}

fn cannot_run(error: &Error) -> Stop {
    Diagnostic::error(format!("cannot calibrate: {error}")).into()
}

/// Of the difference from `exact`, and of `exact` itself.
fn sums_of_squares(tensor: &Tensor, exact: &Tensor) -> [f64; 2] {
    let [tensor, exact] = [tensor, exact].map(Tensor::expanded);
    let [values, exact] = [&tensor, &exact].map(Tensor::stored_f32s);
    let pairs = values.iter().zip(exact.iter()).map(|(&a, &b)| (f64::from(a), f64::from(b)));
    pairs.fold([0.0; 2], |[noise, signal], (a, b)| [noise + (a - b) * (a - b), signal + b * b])
}

/// A panic is reported as a fault, and the compiler goes on, so a poisoned lock is still used.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
