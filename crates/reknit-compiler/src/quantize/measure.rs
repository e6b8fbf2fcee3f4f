//! Runs a model on samples, unless what that would tell is already known.

mod drift;
mod errors;
mod memo;
mod running;
mod tuning;

use std::sync::{Arc, Mutex};

use reknit_db::{Stage, Step, run_directed, run_pass};
use reknit_ir::{Body, DefUse, Element, OpId, OpKind, Traits, Value, tfl};
use reknit_quantize::{
    Assembly, Demands, GainGroups, Gains, Histogram, Method, Peaks, Range, calibrated_values,
};
use reknit_rewrite::{Directions, Origin, Outcome};
use reknit_tensor::{DType, Digest, Error, Tensor};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::memo::Measurements;
use super::{
    model::{Model, Probed, Run},
    outputs::{ExactOutputs, ExactRun},
    samples::Bound,
};
use crate::{Compiler, Diagnostic, Observer, Phase, compiler::Stop, export::Entry};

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
}

fn cannot_run(error: &Error) -> Stop {
    Diagnostic::error(format!("cannot calibrate: {error}")).into()
}

/// A panic is reported as a fault, and the compiler goes on, so a poisoned lock is still used.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
