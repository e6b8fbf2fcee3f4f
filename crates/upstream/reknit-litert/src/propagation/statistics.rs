//! The ranges that calibration leaves in a function, as `stats` ops.

use reknit_ir::{Body, OpId, Value, quant::Statistics};
use reknit_rewrite::{Editor, Env, RuleName};
use rustc_hash::FxHashSet;

use super::{
    Casts, Demanding, Format, Grid, Sharing,
    grid::{MIN_WIDTH, symmetric, with_zero},
    is_float, values,
};

/// `stats(x)` → `x`, where the range is not needed or follows from another.
pub const DROP: RuleName = RuleName("drop_statistics");

/// `stats(x)` → `dequantize(quantize(x))`, on a grid that spans the range.
pub const ANNOTATE: RuleName = RuleName("annotate_range");

/// The `stats` ops of the function, in order.
pub fn all(editor: &Editor<'_>) -> Vec<OpId> {
    let ops = editor.body().walk(Body::ENTRY).into_iter();
    ops.filter(|&op| is_statistics(editor, op)).collect()
}

fn is_statistics(editor: &Editor<'_>, op: OpId) -> bool {
    editor.body()[op].view::<Statistics>().is_some()
}

/// The `stats` op that gives `value`.
pub fn before(editor: &Editor<'_>, value: Value) -> Option<OpId> {
    editor.uses().def(value).filter(|&op| is_statistics(editor, op))
}

/// The `stats` op that alone uses `value`.
pub fn behind(editor: &Editor<'_>, value: Value) -> Option<OpId> {
    let &[user] = editor.uses().users(value) else { return None };
    is_statistics(editor, user).then_some(user)
}

/// The least and the greatest value of the whole tensor.
pub fn range(editor: &Editor<'_>, env: &dyn Env, op: OpId) -> Option<(f64, f64)> {
    let layer = editor.body()[op].view::<Statistics>()?.layer;
    let &[min, max] = &values(env, &layer)?.to_floats()[..] else { return None };
    Some((min, max))
}

pub fn remove(editor: &mut Editor<'_>, rule: RuleName, op: OpId) {
    if editor.try_begin(rule, [op]) {
        editor.replace(op, &[editor.body()[op].operands[0]]);
    }
}

/// Replaces `op` by a round trip through `grid`.
pub fn replace(editor: &mut Editor<'_>, casts: Casts, op: OpId, grid: &Grid) {
    let (input, result) = (editor.body()[op].operands[0], editor.body()[op].results[0]);
    let uses = editor.operand_uses(result);
    if casts.round(editor, ANNOTATE, (input, grid), op, &uses).is_some() {
        editor.erase(op);
    }
}

/// Replaces every `stats` op. Grids of 16 bits are symmetric, as their kernels assume.
pub fn annotate(editor: &mut Editor<'_>, env: &dyn Env, casts: Casts, format: Format) {
    for op in all(editor) {
        let Some(Statistics { layer, channels, .. }) = editor.body()[op].view() else { continue };
        let (axis, ends) = channels.map_or((None, layer), |(axis, ends)| (Some(axis), ends));
        let ends = values(env, &ends).map(|it| it.to_floats()).unwrap_or_default();
        if ends.is_empty() || !ends.iter().all(|it| it.is_finite()) {
            return editor.fail(op, "the range of a `stats` op must be finite".to_owned());
        }
        let ranges = ends.chunks_exact(2).map(|it| with_zero((it[0], it[1])));
        let ranges = ranges.map(|it| if format.bits == 16 { symmetric(it) } else { it });
        let widened = |(min, max): (f64, f64)| match max - min < MIN_WIDTH {
            true => (min - MIN_WIDTH, max + MIN_WIDTH),
            false => (min, max),
        };
        replace(editor, casts, op, &format.spanning(ranges.map(widened), axis));
    }
}

/// Removes the ranges that the model's own annotations or the demands of ops overrule.
pub fn drop_redundant(editor: &mut Editor<'_>, casts: Casts, demands: Demanding<'_>) {
    for op in all(editor) {
        let (input, result) = (editor.body()[op].operands[0], editor.body()[op].results[0]);
        for (user, at) in editor.operand_uses(result) {
            if editor.body()[user].kind == casts.quantize && editor.try_begin(DROP, [op]) {
                editor.set_operand(user, at, input);
            }
        }
        editor.erase_if_dead(op);
    }
    let (body, uses) = (editor.body(), editor.uses());
    let demands = |op: OpId| demands(body, &body[op]).unwrap_or_default();
    let shares = |op: &OpId| demands(*op).sharing != Sharing::None;
    let producer = |op: OpId| uses.def(body[op].operands[0]);
    let mut redundant = FxHashSet::default();
    // An op with one float operand hands its range on.
    for op in all(editor) {
        let is_handed_on = |def: OpId| {
            let mut floats = body[def].operands.iter().filter(|&&it| is_float(&body[it]));
            let has_range = floats.next().is_some_and(|&it| before(editor, it).is_some());
            shares(&def)
                && has_range
                && floats.next().is_none()
                && behind(editor, body[op].operands[0]).is_some()
        };
        if producer(op).is_some_and(|def| demands(def).fixed.is_some() || is_handed_on(def)) {
            redundant.insert(op);
        }
    }
    // The range of any other result that is shared holds those of the operands.
    let mut pending: Vec<OpId> =
        all(editor).into_iter().filter(|it| !redundant.contains(it)).collect();
    let mut seen = FxHashSet::default();
    while let Some(op) = pending.pop() {
        let operands = producer(op).filter(shares).into_iter().flat_map(|def| &body[def].operands);
        pending.extend(operands.filter_map(|&it| before(editor, it)).filter(|&it| seen.insert(it)));
    }
    for op in all(editor).into_iter().filter(|it| redundant.contains(it) || seen.contains(it)) {
        remove(editor, DROP, op);
    }
}
