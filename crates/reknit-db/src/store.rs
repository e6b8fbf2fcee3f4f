//! The bytes of weights and of evaluated recipes. They are kept outside salsa, by content, so that
//! memos stay small and old weights can be freed.

mod slabs;

use std::{
    cmp::Reverse,
    ops::Range,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use dashmap::DashMap;
use rayon::prelude::*;
use reknit_ir::{Constant, Source};
use reknit_rewrite::Property;
use reknit_syntax::Payload;
use reknit_tensor::{Bytes, Digest, Error, Result, Tensor, shape};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::{
    Observer, Outdated, Phase, ReadBytes,
    plan::{Derivation, Plan, PlanTable},
};

/// The steps within a recipe are not kept, as they would hold the model several times over. But one that
/// was computed so often is, since thousands of slices may all start with the same transpose.
const MAX_REPEATS: usize = 16;
/// Recipes of up to so many elements stay in the order in which they were made, and so lie in memory.
const SMALL: usize = 1 << 12;
/// Past so many answers about weights, most are about weights that have gone.
const MAX_ANSWERS: usize = 1 << 17;

/// What becomes of a weight once all that is made of it is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weights {
    Keep,
    /// Frees it, so that the last build of a process never holds the model twice.
    Release,
}

#[derive(Default)]
pub struct Store {
    /// The weights of the current source.
    payloads: DashMap<Digest, Bytes, FxBuildHasher>,
    /// The digest of each of those, by the digest of its first bytes.
    heads: DashMap<Digest, Digest, FxBuildHasher>,
    /// The weights of the current checkpoint.
    bound: DashMap<Digest, ReadBytes, FxBuildHasher>,
    /// The literal that each [`Source::Measured`] stands for.
    measured: Mutex<FxHashMap<Digest, Constant>>,
    /// The recipes that the last good output holds, and some steps of those computed since.
    evaluated: DashMap<Digest, Tensor, FxBuildHasher>,
    /// How often each step of a recipe was computed since the last sweep.
    repeats: DashMap<Digest, usize, FxBuildHasher>,
    /// By the digest of a plan, so they outlast a move of the weight to another slot.
    answers: Mutex<FxHashMap<(Digest, Property), bool>>,
    plans: Mutex<PlanTable>,
    computed: AtomicUsize,
}

impl Store {
    pub fn payload(&self, digest: Digest) -> Option<Bytes> {
        self.payloads.get(&digest).map(|bytes| bytes.clone())
    }

    /// A part of a weight of the source or of the checkpoint.
    fn read(&self, digest: Digest, range: Range<usize>) -> Result<Bytes> {
        if let Some(read) = self.bound.get(&digest).map(|it| it.clone()) {
            return read(range);
        }
        let lost = "a weight is no longer in memory, which is a fault in reknit";
        let bytes = self.payload(digest).filter(|it| range.end <= it.len());
        Ok(bytes.ok_or_else(|| Error(lost.to_owned()))?.slice(range))
    }

    pub fn payload_with_head(&self, head: Digest) -> Option<Payload> {
        let digest = *self.heads.get(&head)?;
        Some(Payload { digest, bytes: self.payload(digest)? })
    }

    pub(crate) fn set_payloads(&self, payloads: Vec<Payload>) {
        self.plans().age();
        self.payloads.clear();
        self.heads.clear();
        for payload in payloads {
            self.heads.insert(payload.head(), payload.digest);
            self.payloads.insert(payload.digest, payload.bytes);
        }
    }

    pub(crate) fn set_bound(&self, weights: Vec<(Digest, ReadBytes)>) {
        self.plans().is_stale = true;
        self.bound.clear();
        weights.into_iter().for_each(|(digest, read)| _ = self.bound.insert(digest, read));
    }

    /// Takes the literal for each [`Source::Measured`]. Within a revision, a name must keep its values.
    pub fn set_measured(&self, literals: FxHashMap<Digest, Constant>) {
        self.plans().is_stale = true;
        *lock(&self.measured) = literals;
    }

    pub(crate) fn measured(&self, name: Digest) -> Option<Plan> {
        Plan::of_literal(lock(&self.measured).get(&name)?)
    }

    pub(crate) fn plans(&self) -> MutexGuard<'_, PlanTable> {
        lock(&self.plans)
    }

    /// Whether a constant can be computed, and has the property.
    pub(crate) fn holds(&self, plan: &Plan, property: Property) -> bool {
        let question = (plan.digest(), property);
        if let Some(&answer) = lock(&self.answers).get(&question) {
            return answer;
        }
        let Ok(tensor) = self.compute(plan) else { return false };
        let answer = property.holds(&tensor);
        let mut answers = lock(&self.answers);
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(question, answer);
        answer
    }

    /// The value of each of `plans`. Recipes that it lacks are computed on all cores, and kept.
    pub fn get_all(
        &self,
        plans: &[&Plan],
        weights: Weights,
        observer: &dyn Observer,
    ) -> std::result::Result<Vec<Result<Tensor>>, Outdated> {
        let _span = tracing::info_span!("constants").entered();
        let (mut known, mut missing) = (Vec::with_capacity(plans.len()), Vec::new());
        for &plan in plans {
            let value = self.at_hand(plan);
            if let (None, Derivation::Recipe { constant, .. }) = (&value, plan.derivation()) {
                missing.push((constant.count(), plan));
            }
            known.push(value);
        }
        // The largest come first, so that no core is left with one at the end.
        missing.sort_by_key(|&(count, _)| Reverse(count.max(SMALL)));
        let mut seen = FxHashSet::default();
        let missing = missing.into_iter().map(|(_, plan)| plan);
        let missing: Vec<&Plan> = missing.filter(|plan| seen.insert(plan.digest())).collect();
        let failures = self.fill(&missing, weights, observer);
        Outdated::check(observer)?;
        let value = |(known, plan): (Option<_>, &&Plan)| match failures.get(&plan.digest()) {
            Some(error) => Err(error.clone()),
            None => known.unwrap_or_else(|| self.get(plan)),
        };
        Ok(known.into_iter().zip(plans).map(value).collect())
    }

    /// Computes and keeps each of `plans`, on all cores. Gives the errors of those that fail.
    fn fill(
        &self,
        plans: &[&Plan],
        weights: Weights,
        observer: &dyn Observer,
    ) -> FxHashMap<Digest, Error> {
        observer.enter(Phase::Constants, plans.len() as u64);
        let readers = match weights {
            Weights::Keep => None,
            Weights::Release => Some(Mutex::new(Readers::of(plans))),
        };
        let failure = |&plan: &&Plan| {
            let failure = self.get(plan).err();
            let mut unread = Vec::new();
            if let Some(readers) = &readers {
                lock(readers).release(plan, &mut unread);
            }
            for digest in unread {
                self.payloads.remove(&digest);
                self.bound.remove(&digest);
            }
            observer.advance(1);
            Some((plan.digest(), failure?))
        };
        // To wake another core for one recipe would only take longer.
        if plans.len() <= 1 {
            return plans.iter().filter_map(failure).collect();
        }
        plans.iter().par_bridge().filter(|_| !observer.is_outdated()).filter_map(failure).collect()
    }

    /// The value of a constant, unless it is a recipe that has yet to be computed.
    fn at_hand(&self, plan: &Plan) -> Option<Result<Tensor>> {
        match plan.derivation() {
            Derivation::Ready(tensor) => Some(Ok(tensor.clone())),
            Derivation::Payload { digest, skip, dtype, shape } => {
                let bytes = self.read(*digest, *skip..skip + shape::count(shape) * dtype.size());
                Some(bytes.and_then(|it| Tensor::from_bytes(*dtype, shape, it)))
            }
            Derivation::Recipe { .. } => Some(Ok(self.evaluated.get(&plan.digest())?.clone())),
        }
    }

    /// Computes a constant, and keeps it until a sweep drops it.
    pub fn get(&self, plan: &Plan) -> Result<Tensor> {
        self.at_hand(plan).unwrap_or_else(|| {
            let tensor = self.compute(plan)?;
            self.evaluated.insert(plan.digest(), tensor.clone());
            Ok(tensor)
        })
    }

    /// Computes a constant without keeping it.
    pub fn compute(&self, plan: &Plan) -> Result<Tensor> {
        if let Derivation::Recipe { .. } = plan.derivation() {
            self.computed.fetch_add(1, Ordering::Relaxed);
        }
        self.compute_with(plan, &mut FxHashMap::default())
    }

    /// `done` has the steps that were computed on the way to the same constant.
    fn compute_with(&self, plan: &Plan, done: &mut FxHashMap<Digest, Tensor>) -> Result<Tensor> {
        if let Some(value) =
            done.get(&plan.digest()).cloned().map(Ok).or_else(|| self.at_hand(plan))
        {
            return value;
        }
        let Derivation::Recipe { constant, operands, is_summary } = plan.derivation() else {
            unreachable!("all but a recipe is at hand");
        };
        let tensor = match slabs::count(plan) {
            1 => run(constant, operands.iter().map(|it| self.compute_with(it, done)))?,
            count => self.compute_in_slabs(plan, count, done)?,
        };
        done.insert(plan.digest(), tensor.clone());
        // A summary takes no room, and the scales and the bias of a weight need its peaks too.
        if *is_summary || self.count_repeat(plan) >= MAX_REPEATS {
            self.evaluated.insert(plan.digest(), tensor.clone());
        }
        Ok(tensor)
    }

    fn count_repeat(&self, plan: &Plan) -> usize {
        let mut repeats = self.repeats.entry(plan.digest()).or_default();
        *repeats += 1;
        *repeats
    }

    /// Drops the value of each recipe that is not `live`.
    pub fn sweep(&self, live: &FxHashSet<Digest>) {
        self.evaluated.retain(|digest, _| live.contains(digest));
        self.repeats.clear();
    }

    /// The number of recipes computed since the last call.
    pub fn take_computed(&self) -> usize {
        self.computed.swap(0, Ordering::Relaxed)
    }
}

/// Runs the recipe of `constant` on the values of the operands of its plan.
fn run(constant: &Constant, operands: impl Iterator<Item = Result<Tensor>>) -> Result<Tensor> {
    let Source::Recipe(recipe) = constant.source() else {
        unreachable!("the plan of a recipe holds that recipe");
    };
    let mut tensors: Vec<_> = operands.collect::<Result<_>>()?;
    let (within, mut inner) = (tensors.split_off(recipe.operands.len()), Inner::default());
    if !within.is_empty() {
        inner.0.extend(recipe.body.constants().into_iter().zip(within));
    }
    Ok(reknit_eval::run(&recipe.body, tensors, &inner)?.remove(0))
}

/// How many recipes have yet to read each payload, and each step that leads to one.
struct Readers(FxHashMap<Digest, usize>);

impl Readers {
    fn of(plans: &[&Plan]) -> Readers {
        let mut readers = Readers(FxHashMap::default());
        plans.iter().for_each(|plan| readers.hold(plan));
        readers
    }

    /// Several plans may view one payload.
    fn count(&mut self, plan: &Plan) -> &mut usize {
        let key = match plan.derivation() {
            Derivation::Payload { digest, .. } => *digest,
            _ => plan.digest(),
        };
        self.0.entry(key).or_default()
    }

    fn hold(&mut self, plan: &Plan) {
        let count = self.count(plan);
        *count += 1;
        if let (1, Derivation::Recipe { operands, .. }) = (*count, plan.derivation()) {
            operands.iter().for_each(|operand| self.hold(operand));
        }
    }

    /// Undoes [`Readers::hold`], and adds to `unread` each payload that nothing holds any more.
    fn release(&mut self, plan: &Plan, unread: &mut Vec<Digest>) {
        let count = self.count(plan);
        *count -= 1;
        match (*count, plan.derivation()) {
            (0, Derivation::Payload { digest, .. }) => unread.push(*digest),
            (0, Derivation::Recipe { operands, .. }) => {
                operands.iter().for_each(|operand| self.release(operand, unread))
            }
            _ => {}
        }
    }
}

/// A panic is reported as a fault, and the compiler goes on, so a poisoned lock is still used.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The values of the constants within a recipe's body.
#[derive(Default)]
struct Inner<'a>(FxHashMap<&'a Constant, Tensor>);

impl reknit_eval::Env for Inner<'_> {
    fn constant(&self, constant: &Constant) -> Result<Tensor> {
        self.0.get(constant).cloned().ok_or_else(|| Error("a recipe lacks a constant".to_owned()))
    }
}
