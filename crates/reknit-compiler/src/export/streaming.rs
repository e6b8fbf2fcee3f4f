//! Keeps a large output out of memory: its weights are read from the checkpoint, computed and written a
//! few at a time.
//!
//! That goes by the model alone, and not by whether the build is the last, since such weights are stored
//! once only if they are made alike. Others are also merged if their values happen to be equal.

use std::io;

use rayon::prelude::*;
use reknit_db::Plan;
use reknit_ir::{Body, Constant, Value, tfl};
use reknit_tensor::Bytes;
use reknit_tflite::{Deferred, DeferredWeights, Piece};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Exporter;

/// A constant of fewer elements is always held.
const MIN_DEFERRED: usize = 1 << 15;
/// Weights of about so many bytes are computed side by side.
const BATCH: u64 = 64 << 20;

/// The bytes of large weights up to which an output is held in memory. A rebuild then computes and writes
/// only what has changed.
#[derive(Debug, Clone, Copy)]
pub struct MaxHeld(pub u64);

impl Default for MaxHeld {
    fn default() -> MaxHeld {
        MaxHeld(512 << 20)
    }
}

impl Exporter<'_, '_> {
    /// Those of `planned` that are computed only as they are written. Without a checkpoint there are
    /// none, as the weights are in memory anyway.
    pub(super) fn deferred(
        &self,
        planned: &[(&Constant, Plan)],
        MaxHeld(most): MaxHeld,
    ) -> DeferredWeights {
        if self.db.catalog().is_none() {
            return DeferredWeights::default();
        }
        let defer = |constant: &Constant, plan: &Plan| {
            let (store, plan) = (self.db.shared_store(), plan.clone());
            let elements = (constant.count(), constant.dtype());
            Deferred::new(plan.digest(), elements, move || store.compute(&plan))
        };
        let large = planned.iter().filter(|(constant, _)| {
            constant.count() >= MIN_DEFERRED && constant.literal().is_none()
        });
        let (mut deferred, mut sizes) = (DeferredWeights::default(), FxHashMap::default());
        for &(constant, ref plan) in large {
            let weight = defer(constant, plan);
            sizes.insert(plan.digest(), weight.size());
            deferred.insert(constant.clone(), weight);
        }
        if sizes.values().sum::<u64>() <= most {
            return DeferredWeights::default();
        }
        let scales: FxHashSet<_> = self.entries.iter().flat_map(|it| scales(it.body)).collect();
        deferred.retain(|constant, _| !scales.contains(constant));
        deferred
    }
}

/// The scales and zero points, which are checked before anything is written.
fn scales(body: &Body) -> impl Iterator<Item = &Constant> {
    let types = (0..body.value_count()).filter_map(|it| body[Value::new(it)].quantization());
    let ops = body.walk(Body::ENTRY).into_iter();
    let of_blocks = ops.filter_map(|op| body[op].view::<tfl::EncodedConst>());
    let of_blocks = of_blocks.flat_map(|it| it.parameters);
    (types.flat_map(|it| [&it.scales, &it.zero_points]))
        .chain(of_blocks.filter_map(|it| body.definer(it)?.constant()))
}

/// The bytes of each of `pieces`. Deferred ones are computed on all cores, shortly before their turn.
pub fn bytes_of<'a>(
    pieces: impl Iterator<Item = &'a Piece> + Clone,
) -> impl Iterator<Item = io::Result<Bytes>> {
    let mut waiting = pieces.clone().filter_map(Piece::deferred);
    let batches = std::iter::from_fn(move || {
        let mut batch = vec![waiting.next()?];
        while batch.iter().map(|it| it.size()).sum::<u64>() < BATCH
            && let Some(next) = waiting.next()
        {
            batch.push(next);
        }
        Some(batch.into_par_iter().with_max_len(1).map(Deferred::bytes).collect::<Vec<_>>())
    });
    let mut computed = batches.flatten();
    pieces.map(move |piece| match piece {
        Piece::Ready(bytes) => Ok(bytes.clone()),
        Piece::Deferred(_) => {
            computed.next().expect("each deferred piece is in a batch").map_err(io::Error::other)
        }
    })
}
