//! Keeps measurements from one revision to the next. They run the model on all cores, and so cannot be queries.

use std::{
    any::Any,
    sync::{Arc, Mutex},
};

use reknit_db::Planner;
use reknit_ir::{Body, Constant, Traits, tfl};
use reknit_tensor::Digest;
use rustc_hash::FxHashMap;

use super::{Meter, lock};
use crate::quantize::samples::Bound;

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

    pub(super) fn get<T: Any + Send + Sync>(&self, key: Digest) -> Option<Arc<T>> {
        let generations = &mut *lock(&self.0);
        let known = generations.iter().find_map(|it| it.get(&key))?.clone();
        generations[0].insert(key, known.clone());
        known.downcast().ok()
    }

    pub(super) fn put<T: Any + Send + Sync>(&self, key: Digest, value: T) -> Arc<T> {
        let value = Arc::new(value);
        lock(&self.0)[0].insert(key, value.clone());
        value
    }
}

impl Meter<'_> {
    /// The digest of all that lies upstream of each value, and one for the results together.
    pub(super) fn digests(&self, body: &Body, samples: &Bound) -> (Vec<Digest>, Digest) {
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
