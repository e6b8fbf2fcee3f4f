//! The bytes of weights and of evaluated recipes. They are kept outside salsa, by content, so that
//! memos stay small and old weights can be freed.

use std::sync::atomic::{AtomicUsize, Ordering};

use dashmap::DashMap;
use rayon::prelude::*;
use reknit_ir::{Constant, Source};
use reknit_syntax::Payload;
use reknit_tensor::{Bytes, Digest, Error, Result, Tensor};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::{
    Observer, Phase,
    plan::{Derivation, Plan},
};

/// A step within a recipe that shrinks its operand by this factor is kept until the next sweep, as
/// the peaks of a weight are, which its scales and its bias need too.
const SUMMARY: usize = 8;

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
    bound: DashMap<Digest, Bytes, FxBuildHasher>,
    /// The recipes that the last good output holds, without the steps that led to them.
    evaluated: DashMap<Digest, Tensor, FxBuildHasher>,
    computed: AtomicUsize,
}

impl Store {
    pub fn payload(&self, digest: Digest) -> Option<Bytes> {
        self.payloads.get(&digest).or_else(|| self.bound.get(&digest)).map(|bytes| bytes.clone())
    }

    pub fn payload_with_head(&self, head: Digest) -> Option<Payload> {
        let digest = *self.heads.get(&head)?;
        Some(Payload { digest, bytes: self.payload(digest)? })
    }

    pub(crate) fn set_payloads(&self, payloads: Vec<Payload>) {
        self.payloads.clear();
        self.heads.clear();
        for payload in payloads {
            self.heads.insert(payload.head(), payload.digest);
            self.payloads.insert(payload.digest, payload.bytes);
        }
    }

    pub(crate) fn set_bound(&self, payloads: Vec<Payload>) {
        self.bound.clear();
        payloads.into_iter().for_each(|it| _ = self.bound.insert(it.digest, it.bytes));
    }

    /// Computes each recipe among `plans` that it lacks, on all cores. Gives those that fail.
    pub fn fill<'p>(
        &self,
        plans: impl Iterator<Item = &'p Plan>,
        weights: Weights,
        observer: &dyn Observer,
    ) -> Vec<(&'p Plan, Error)> {
        let _span = tracing::info_span!("constants").entered();
        let mut plans: Vec<&Plan> = plans.collect();
        plans.dedup();
        let released = |plan: &Plan| {
            if weights == Weights::Release { plan.payloads() } else { FxHashSet::default() }
        };
        let readers = DashMap::<Digest, usize, FxBuildHasher>::default();
        plans
            .iter()
            .flat_map(|it| released(it))
            .for_each(|it| *readers.entry(it).or_default() += 1);
        let lacks = |plan: &&Plan| {
            matches!(plan.derivation(), Derivation::Recipe(..))
                && !self.evaluated.contains_key(&plan.digest())
        };
        let missing: Vec<&Plan> = plans.into_iter().filter(lacks).collect();
        observer.enter(Phase::Constants, missing.len() as u64);
        let failure = |plan| {
            let failure = self.get(plan).err();
            for digest in released(plan) {
                if *readers.entry(digest).and_modify(|it| *it -= 1).or_default() == 0 {
                    self.payloads.remove(&digest);
                    self.bound.remove(&digest);
                }
            }
            observer.advance(1);
            Some((plan, failure?))
        };
        missing
            .into_iter()
            .par_bridge()
            .filter(|_| !observer.is_outdated())
            .filter_map(failure)
            .collect()
    }

    /// Computes a constant, and keeps it until a sweep drops it.
    pub fn get(&self, plan: &Plan) -> Result<Tensor> {
        if let Some(tensor) = self.evaluated.get(&plan.digest()) {
            return Ok(tensor.clone());
        }
        let tensor = self.compute(plan)?;
        if let Derivation::Recipe(..) = plan.derivation() {
            self.evaluated.insert(plan.digest(), tensor.clone());
        }
        Ok(tensor)
    }

    /// Computes a constant without keeping it.
    pub fn compute(&self, plan: &Plan) -> Result<Tensor> {
        if let Derivation::Recipe(..) = plan.derivation() {
            self.computed.fetch_add(1, Ordering::Relaxed);
        }
        self.compute_with(plan, &mut FxHashMap::default())
    }

    fn compute_with(&self, plan: &Plan, done: &mut FxHashMap<Digest, Tensor>) -> Result<Tensor> {
        let lost =
            || Error("a weight is no longer in memory, which is a fault in reknit".to_owned());
        match plan.derivation() {
            Derivation::Ready(tensor) => Ok(tensor.clone()),
            Derivation::Payload { digest, skip, dtype, shape } => Tensor::from_bytes(
                *dtype,
                shape,
                self.payload(*digest).ok_or_else(lost)?.slice(skip..),
            ),
            Derivation::Recipe(..) if let Some(tensor) = done.get(&plan.digest()) => {
                Ok(tensor.clone())
            }
            Derivation::Recipe(..) if let Some(it) = self.evaluated.get(&plan.digest()) => {
                Ok(it.clone())
            }
            Derivation::Recipe(constant, operands) => {
                let Source::Recipe(recipe) = constant.source() else { return Err(lost()) };
                let mut tensors: Vec<_> =
                    operands.iter().map(|it| self.compute_with(it, done)).collect::<Result<_>>()?;
                let inner = Inner(
                    recipe
                        .body
                        .constants()
                        .into_iter()
                        .zip(tensors.split_off(recipe.operands.len()))
                        .collect(),
                );
                let tensor = reknit_eval::run(&recipe.body, tensors, &inner)?.remove(0);
                done.insert(plan.digest(), tensor.clone());
                if recipe.operands.iter().any(|it| it.count() / SUMMARY >= tensor.count().max(1)) {
                    self.evaluated.insert(plan.digest(), tensor.clone());
                }
                Ok(tensor)
            }
        }
    }

    pub fn sweep(&self, live: &FxHashSet<Digest>) {
        self.evaluated.retain(|digest, _| live.contains(digest));
    }

    /// The number of recipes computed since the last call.
    pub fn take_computed(&self) -> usize {
        self.computed.swap(0, Ordering::Relaxed)
    }
}

/// The values of the constants within a recipe's body.
struct Inner<'a>(FxHashMap<&'a Constant, Tensor>);

impl reknit_eval::Env for Inner<'_> {
    fn constant(&self, constant: &Constant) -> Result<Tensor> {
        self.0.get(constant).cloned().ok_or_else(|| Error("a recipe lacks a constant".to_owned()))
    }
}
