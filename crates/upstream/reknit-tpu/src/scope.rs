//! What some ops hold, define and use, with all that is in their regions.

use std::hash::Hash;

use reknit_ir::{Body, Op, OpId, Value};
use rustc_hash::FxHashSet;

/// Each of `ops` after the ops in its regions.
pub(crate) fn with_nested(body: &Body, ops: &[OpId]) -> Vec<OpId> {
    let with = |&op: &OpId| body[op].regions.iter().flat_map(|&it| body.walk(it)).chain([op]);
    ops.iter().flat_map(with).collect()
}

/// The results of `op`, and the arguments of its regions.
pub(crate) fn defined_by<'a>(body: &'a Body, op: &'a Op) -> impl Iterator<Item = Value> + 'a {
    op.regions.iter().flat_map(|&it| body.arguments(it)).chain(&op.results).copied()
}

/// The values that `ops` use and do not define, in the order of first use.
pub(crate) fn inputs_of(body: &Body, ops: &[OpId]) -> Vec<Value> {
    let all = with_nested(body, ops);
    let mut known: FxHashSet<Value> =
        all.iter().flat_map(|&op| defined_by(body, &body[op])).collect();
    all.iter().flat_map(|&op| &body[op].operands).copied().filter(|&it| known.insert(it)).collect()
}

/// The first of each of `items`.
pub(crate) fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = FxHashSet::default();
    items.into_iter().filter(|it| seen.insert(it.clone())).collect()
}

/// An attribute of `op` that is a string.
pub(crate) fn text<'a>(op: &'a Op, name: &str) -> Option<&'a str> {
    op.attrs.get(name)?.as_str()
}
