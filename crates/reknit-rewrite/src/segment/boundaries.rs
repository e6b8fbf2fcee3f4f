//! Where to cut a function.
//!
//! A cut is good if every value that crosses it is long-lived, as a residual stream, a skip connection
//! and a mask are: the values within a norm, a softmax or a GELU live shorter than those around it.
//! Among equally good places, a hash of the ops before each decides, as in content-defined chunking.
//! So an edit moves only the cuts near it, and equal layers are cut alike.

use std::{
    hash::{Hash, Hasher},
    ops::Range,
};

use reknit_ir::{Attr, Op, Traits};
use rustc_hash::FxHasher;

use super::dataflow::{Dataflow, Definition};

/// Values that live for so many ops are all equally harmless to a cut.
const LONG_LIVED: usize = 256;
/// An index, a size or a quantized tensor that lives shorter is best converted along with its users.
const SHORT_LIVED: usize = 16;
/// The hash of so few ops tells the places within a layer apart.
const NEAR: usize = 4;

/// The most ops that a segment has, not counting those that compute constants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SegmentSize(pub usize);

impl Default for SegmentSize {
    /// Shorter segments have more seams to mend after every edit, and longer ones more ops to compile.
    fn default() -> SegmentSize {
        SegmentSize(192)
    }
}

/// The positions among [`Dataflow::ops`] of the ops of each segment.
pub(super) fn choose(flow: &Dataflow<'_>, SegmentSize(most): SegmentSize) -> Vec<Range<usize>> {
    let (lifetimes, sums) = (shortest_lifetimes(flow), fingerprint_sums(flow));
    let before = |position: usize, ops: usize| {
        sums[position].wrapping_sub(sums[position.saturating_sub(ops)])
    };
    let rank = |&at: &usize| (lifetimes[at], before(at, NEAR), before(at, most / 2));
    let (mut segments, mut start) = (Vec::new(), 0);
    while flow.ops.len() - start > most {
        let places = start + most.div_ceil(6)..=start + most;
        let end = places.max_by_key(rank).expect("a segment may have an op");
        segments.push(start..end);
        start = end;
    }
    segments.push(start..flow.ops.len());
    segments
}

/// For the place before each op, the shortest lifetime among the values that cross it.
fn shortest_lifetimes(flow: &Dataflow<'_>) -> Vec<usize> {
    let mut shortest = vec![LONG_LIVED; flow.ops.len()];
    for (position, &id) in flow.ops.iter().enumerate() {
        let op = &flow.body[id];
        for &result in &op.results {
            let Some((_, last)) = flow.needs(result) else { continue };
            let mut lifetime = last - position;
            if lifetime >= LONG_LIVED {
                continue;
            }
            let is_plain_float = flow.body[result].dtype().is_some_and(|it| it.is_float());
            if lifetime < SHORT_LIVED && (!is_plain_float || op.kind.is(Traits::QUANTIZES)) {
                lifetime = 0;
            }
            shortest[position + 1..=last].iter_mut().for_each(|it| *it = lifetime.min(*it));
        }
    }
    shortest
}

/// For the place before each op, the sum of the fingerprints of all ops before it.
fn fingerprint_sums(flow: &Dataflow<'_>) -> Vec<u64> {
    let mut sums = Vec::with_capacity(flow.ops.len() + 1);
    sums.push(0u64);
    for &id in &flow.ops {
        let (op, mut hasher) = (&flow.body[id], FxHasher::default());
        fingerprint(op, &mut hasher);
        op.results.first().map(|&it| flow.body[it].shape()).hash(&mut hasher);
        // A number is mostly broadcast on the way to its user.
        let mut constants = op.operands.clone();
        for _ in 0..NEAR {
            let Some(value) = constants.pop() else { break };
            if let Definition::Constant { op, .. } = flow.definition(value) {
                fingerprint(&flow.body[op], &mut hasher);
                constants.extend(flow.body[op].operands.first().copied());
            }
        }
        sums.push(sums[sums.len() - 1].wrapping_add(hasher.finish()));
    }
    sums
}

/// Hashes only what is the same in every process, and whichever slots the weights are in.
fn fingerprint(op: &Op, hasher: &mut FxHasher) {
    op.kind.name.hash(hasher);
    for (_, attr) in op.attrs.iter() {
        match attr {
            Attr::Int(..) | Attr::Float(..) | Attr::Ints(..) => attr.hash(hasher),
            Attr::Elements(constant) if constant.literal().is_some() => constant.hash(hasher),
            _ => {}
        }
    }
}
