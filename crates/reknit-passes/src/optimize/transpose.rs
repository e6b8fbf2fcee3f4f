//! Transposes only ever move down, so that those around one convolution cancel the next one's.
//! No rule here leaves more transposes than it found.

use reknit_ir::{OpId, Traits, Values};

use super::FAST_RANK;
use crate::{
    prelude::*,
    shared::ops::{is_per_tensor, rebuild},
};

pub(super) const MERGING: &[Rule] = rules![merge_transposes];
pub(super) const AS_RESHAPES: &[Rule] = rules![transpose_to_reshape];
pub(super) const SINKING: &[Rule] = rules![
    sink_transpose,
    sink_transpose_past_concatenation,
    sink_transpose_past_pad,
    sink_transpose_past_slice,
    sink_transpose_past_reduction,
    sink_transpose_past_reshape,
];

/// `transpose(transpose(x))` → `transpose(x)`, or `x`.
fn merge_transposes(cx: &Cx<'_>, outer: Match<tfl::Transpose>) -> Rewrite {
    let permutation = cx.permutation(&outer)?;
    if shape::is_identity(&permutation) {
        return replace(outer.input);
    }
    let inner = cx.def::<tfl::Transpose>(outer.input)?;
    replace(cx.transpose(inner.input, &pick(&cx.permutation(&inner)?, &permutation))?)
}

/// A `transpose` that moves only axes of size one → `reshape`.
fn transpose_to_reshape(cx: &Cx<'_>, op: Match<tfl::Transpose>) -> Rewrite {
    guard!(shape::keeps_order(&cx.shape(op.input)?, &cx.permutation(&op)?));
    // It first sinks past a squeeze, which may leave nothing of it.
    guard!(!matches!(cx.users(op.result), &[user] if cx.body()[user].kind == tfl::Squeeze::KIND));
    replace(cx.reshape(op.input, &cx.shape(op.result)?)?)
}

/// The transpose that gives `value`, by its input and permutation, if it can sink past `user`.
///
/// It can if `user` is its only user, or if the others also use `user`'s result, as in
/// `x · sigmoid(x)`: there the two copies meet again.
fn sinkable(cx: &Cx<'_>, value: Value, user: OpId) -> Attempt<(Value, Dims)> {
    let transpose = cx.def::<tfl::Transpose>(value)?;
    let later = cx.users(cx.body()[user].results[0]);
    let rejoins =
        |other: &OpId| later.contains(other) && cx.body()[*other].kind.is(Traits::ELEMENTWISE);
    require!(
        cx.users(value).iter().all(|other| *other == user || rejoins(other)),
        "the transpose is also used elsewhere"
    );
    Ok((transpose.input, cx.permutation(&transpose)?))
}

/// The permutation of an operand of `op` that can sink, and all operands with it undone.
fn untransposed_operands(cx: &Cx<'_>, id: OpId) -> Attempt<(Dims, Values)> {
    let op = &cx.body()[id];
    let rank = cx.rank(op.results[0])?;
    let mut found = Err(NoMatch);
    for &operand in
        op.operands.iter().filter(|&&operand| cx.rank(operand).is_ok_and(|it| it == rank))
    {
        found = found.or_else(|miss| {
            sinkable(cx, operand, id).map_err(|it| if let NoMatch = it { miss } else { it })
        });
    }
    let (_, permutation) = found?;
    guard!(is_per_tensor(cx, op));
    let inverse = shape::invert(&permutation);
    let undone = |&operand: &Value| {
        if let Ok(other) = cx.def::<tfl::Transpose>(operand)
            && cx.permutation(&other)? == permutation
        {
            return Ok(other.input);
        }
        let shape = shape::with_rank(&cx.shape(operand)?, rank);
        if count(&shape) == 1 && op.kind.is(Traits::BROADCASTS) {
            return Ok(operand);
        }
        if shape::keeps_order(&shape, &inverse) {
            return cx.reshape(operand, &pick(&shape, &inverse));
        }
        require!(cx.constant(operand).is_ok(), "another operand is not transposed in the same way");
        cx.transpose(cx.reshape(operand, &shape)?, &inverse)
    };
    let operands = op.operands.iter().map(undone).collect::<Attempt<_>>()?;
    Ok((permutation, operands))
}

/// The shape that `result` has before it is transposed by `permutation`.
fn shape_before(cx: &Cx<'_>, result: Value, permutation: &[usize]) -> Attempt<Dims> {
    Ok(pick(cx.ty(result).shape().ok_or(NoMatch)?, &shape::invert(permutation)))
}

/// `op(transpose(x), y)` → `transpose(op(x, y))`, for an elementwise `op` and a `y` that is
/// transposed too, or constant, or a vector.
pub fn sink_transpose(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    let (permutation, operands) = untransposed_operands(cx, op.id)?;
    let result = rebuild(cx, &op, operands, &shape_before(cx, op.result, &permutation)?);
    replace(cx.transpose(result, &permutation)?)
}

/// `concatenation(transpose(x)…)` → `transpose(concatenation(x…))`.
fn sink_transpose_past_concatenation(cx: &Cx<'_>, op: Match<tfl::Concatenation>) -> Rewrite {
    let (permutation, values) = untransposed_operands(cx, op.id)?;
    let axis = permutation[shape::axis(op.axis.into(), permutation.len()).ok_or(NoMatch)?] as i32;
    let ty = cx.ty(op.result).with_shape(&shape_before(cx, op.result, &permutation)?);
    replace(
        cx.transpose(cx.build(tfl::Concatenation { values, axis, ..op.view }, ty), &permutation)?,
    )
}

/// `pad(transpose(x))` → `transpose(pad(x))`.
fn sink_transpose_past_pad(cx: &Cx<'_>, op: Match<Padding>) -> Rewrite {
    let (input, permutation) = sinkable(cx, op.operands[0], op.id)?;
    let sizes = cx.ints(op.operands[1])?;
    guard!(sizes.len() == 2 * permutation.len());
    let edge = |axis: usize| Edge { low: sizes[2 * axis], high: sizes[2 * axis + 1], interior: 0 };
    let edges: Vec<Edge> = shape::invert(&permutation).into_iter().map(edge).collect();
    replace(cx.transpose(cx.pad(input, &edges, op.operands.get(2).copied())?, &permutation)?)
}

/// `slice(transpose(x))` → `transpose(slice(x))`.
fn sink_transpose_past_slice(cx: &Cx<'_>, op: Match<tfl::Slice>) -> Rewrite {
    let (input, permutation) = sinkable(cx, op.input, op.id)?;
    let starts: Dims =
        cx.ints(op.begin)?.into_iter().filter_map(|start| start.try_into().ok()).collect();
    guard!(starts.len() == permutation.len() && cx.rank(op.result)? == starts.len());
    let starts = pick(&starts, &shape::invert(&permutation));
    guard!(cx.ty(op.result).static_shape().is_some());
    replace(cx.transpose(
        cx.slice(input, &starts, &shape_before(cx, op.result, &permutation)?)?,
        &permutation,
    )?)
}

/// `reduce(transpose(x))` → `transpose(reduce(x))`. If what is left needs no transpose, this also
/// goes past one that has other users.
fn sink_transpose_past_reduction(cx: &Cx<'_>, op: Match<Reduction>) -> Rewrite {
    let transpose = cx.def::<tfl::Transpose>(op.input())?;
    guard!(cx.dtype(op.result).is_ok());
    let permutation = cx.permutation(&transpose)?;
    let axes = pick(&permutation, &cx.axes(op.axes(), op.input())?);
    let kept = cx.reduce(op.kind, transpose.input, &axes, true)?;
    if !shape::keeps_order(&cx.shape(kept)?, &permutation) {
        sinkable(cx, op.input(), op.id)?;
    }
    replace(cx.reshape(cx.transpose(kept, &permutation)?, &cx.shape(op.result)?)?)
}

/// `reshape(transpose(x))` → `transpose(reshape(x))`, if it joins only axes that were neighbours.
fn sink_transpose_past_reshape(cx: &Cx<'_>, op: Match<tfl::Reshape>) -> Rewrite {
    let (x, order) = cx.transpose_of(op.input)?;
    let (from, to) = (cx.shape(op.input)?, cx.shape(op.result)?);
    guard!(
        to.len() <= FAST_RANK && cx.has_one_user(op.input) && is_per_tensor(cx, &cx.body()[op.id])
    );
    let sizes = cx.shape(x)?;
    // For each axis of the result, the axis of `x` at which its elements start.
    let mut sources = Dims::new();
    for (old, new) in shape::reshape_groups(&from, &to).ok_or(NoMatch)? {
        let long: Dims = order[old].iter().copied().filter(|&axis| sizes[axis] != 1).collect();
        guard!(long.windows(2).all(|it| it[0] < it[1] && count(&sizes[it[0] + 1..it[1]]) == 1));
        let source = long.first().or(sources.last()).copied().unwrap_or(0);
        sources.extend(new.map(|_| source));
    }
    let sorted = shape::argsort(&sources);
    replace(cx.transpose(cx.reshape(x, &pick(&to, &sorted))?, &shape::invert(&sorted))?)
}
