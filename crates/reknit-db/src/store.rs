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
    plan::{Plan, Work},
};

/// A step within a recipe that shrinks its operand by this factor is kept until the next sweep, as
/// the peaks of a weight are, which its scales and its bias need too.
const SUMMARY: usize = 8;

/// What becomes of a weight once all that is made of it is computed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weights {
    Keep,
    Spend,
}

#[derive(Default)]
pub(crate) struct Store {
    /// Those of the current text.
    payloads: DashMap<Digest, Bytes, FxBuildHasher>,
    /// Their digests, by those of their heads.
    heads: DashMap<Digest, Digest, FxBuildHasher>,
    /// Those of the current checkpoint.
    bound: DashMap<Digest, Bytes, FxBuildHasher>,
    /// Only the ends of chains: what the last good output holds.
    evaluated: DashMap<Digest, Tensor, FxBuildHasher>,
    computed: AtomicUsize,
}

impl Store {
    pub(crate) fn payload(&self, digest: Digest) -> Option<Bytes> {
        self.payloads.get(&digest).or_else(|| self.bound.get(&digest)).map(|bytes| bytes.clone())
    }

    pub(crate) fn payload_with_head(&self, head: Digest) -> Option<Payload> {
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
    pub(crate) fn fill<'p>(
        &self,
        plans: impl Iterator<Item = &'p Plan>,
        weights: Weights,
        observer: &dyn Observer,
    ) -> Vec<(&'p Plan, Error)> {
        let mut plans: Vec<&Plan> = plans.collect();
        plans.dedup();
        let spent =
            |it: &Plan| (weights == Weights::Spend).then(|| it.payloads()).into_iter().flatten();
        let readers = DashMap::<Digest, usize, FxBuildHasher>::default();
        plans.iter().flat_map(|it| spent(it)).for_each(|it| *readers.entry(it).or_default() += 1);
        let lacks = |plan: &&Plan| {
            matches!(plan.work(), Work::Recipe(..)) && !self.evaluated.contains_key(&plan.digest())
        };
        let missing: Vec<&Plan> = plans.into_iter().filter(lacks).collect();
        observer.enter(Phase::Constants, missing.len() as u64);
        let failure = |plan| {
            let failure = self.get(plan).err();
            for digest in spent(plan) {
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
    pub(crate) fn get(&self, plan: &Plan) -> Result<Tensor> {
        if let Some(tensor) = self.evaluated.get(&plan.digest()) {
            return Ok(tensor.clone());
        }
        let tensor = self.compute(plan)?;
        if let Work::Recipe(..) = plan.work() {
            self.evaluated.insert(plan.digest(), tensor.clone());
        }
        Ok(tensor)
    }

    /// Computes a constant without keeping it.
    pub(crate) fn compute(&self, plan: &Plan) -> Result<Tensor> {
        if let Work::Recipe(..) = plan.work() {
            self.computed.fetch_add(1, Ordering::Relaxed);
        }
        self.compute_with(plan, &mut FxHashMap::default())
    }

    fn compute_with(&self, plan: &Plan, done: &mut FxHashMap<Digest, Tensor>) -> Result<Tensor> {
        let lost =
            || Error("a weight is no longer in memory, which is a fault in reknit".to_owned());
        match plan.work() {
            Work::Ready(tensor) => Ok(tensor.clone()),
            Work::Payload { digest, skip, dtype, shape } => Tensor::from_bytes(
                *dtype,
                shape,
                self.payload(*digest).ok_or_else(lost)?.slice(skip..),
            ),
            Work::Recipe(..) if let Some(tensor) = done.get(&plan.digest()) => Ok(tensor.clone()),
            Work::Recipe(..) if let Some(it) = self.evaluated.get(&plan.digest()) => Ok(it.clone()),
            Work::Recipe(constant, operands) => {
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

    pub(crate) fn sweep(&self, live: &FxHashSet<Digest>) {
        self.evaluated.retain(|digest, _| live.contains(digest));
    }

    /// The number of recipes computed since the last call.
    pub(crate) fn take_computed(&self) -> usize {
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
