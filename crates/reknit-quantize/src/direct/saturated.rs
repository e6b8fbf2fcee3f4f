//! Tensors whose lowest values are no part of their range.

use reknit_ir::{Body, DefUse, Op, Value, tfl};
use rustc_hash::FxHashMap;

use super::MAX_MAGNITUDE;
use crate::{Range, passes::MASK};

/// The ranges of the tensors whose lowest values only stand for "never", and so may be clipped: the padding
/// of a maximum, and the masked scores of a softmax.
pub(super) fn saturated_ranges(
    body: &Body,
    uses: &DefUse,
    range: &dyn Fn(Value) -> Option<Range>,
) -> FxHashMap<Value, Range> {
    /// A score that is so much lower than another gets no share that counts.
    const MARGIN: f32 = 10.0;
    let only_feeds =
        |op: &Op, kind| uses.users(op.results[0]).iter().all(|&it| body[it].kind == kind);
    let padding = |op: &Op| {
        let pad = op.view::<tfl::PadV2>()?;
        range(pad.input)
            .filter(|_| only_feeds(op, tfl::MaxPool2d::KIND) && has_lowest_filling(body, uses, op))
    };
    let scores = |op: &Op| {
        let sum = op.view::<tfl::Add>().filter(|_| only_feeds(op, tfl::Softmax::KIND))?;
        let (a, b, whole) = (range(sum.lhs)?, range(sum.rhs)?, range(op.results[0])?);
        let (mask, scores) = if a.low < b.low { (a, b) } else { (b, a) };
        let low = scores.low - MARGIN;
        let is_mask = mask.low < 0.9 * MASK && mask.high == 0.0 && low > 0.5 * MASK;
        Some(Range { low, narrow: (low, whole.high), typical: scores.typical, ..whole })
            .filter(|_| is_mask)
    };
    let ops = body.walk(Body::ENTRY).into_iter().map(|op| &body[op]);
    ops.filter_map(|op| padding(op).or_else(|| scores(op)).map(|it| (op.results[0], it))).collect()
}

pub(super) fn has_lowest_filling(body: &Body, uses: &DefUse, op: &Op) -> bool {
    let filling =
        || body[uses.def(op.view::<tfl::PadV2>()?.constant_values)?].constant()?.splat_value();
    filling().is_some_and(|it| it < -f64::from(MAX_MAGNITUDE))
}
