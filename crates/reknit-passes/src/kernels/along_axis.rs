//! Ops that work along some axes, and that XNNPACK would fail on for their rank. Each is done on a
//! tensor of three axes: all those before its own, that one, and all those after it. The sizes of
//! these may be dynamic.

use reknit_ir::Values;
use reknit_rewrite::Replacement;
use reknit_runtimes::{Node, xnnpack};

use crate::{
    prelude::*,
    shared::{
        dynamic::{self, regroup},
        joining::around,
        ops::is_per_tensor,
    },
};

pub(super) const RULES: &[Rule] = rules![flatten_around_axis];

/// An op of too high a rank for XNNPACK → the same op on three axes, between reshapes.
fn flatten_around_axis(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(Node::new(cx.body(), cx.uses(), &op).is_some_and(|node| xnnpack::exceeds_rank(&node)));
    guard!(op.kind == tfl::FullyConnected::KIND || is_per_tensor(cx, &op));
    if let Some(reduction) = op.view::<Reduction>() {
        return replace(reduce(cx, &reduction)?);
    }
    if let Some(split) = op.view::<tfl::Split>() {
        let axis = cx.axis(split.split_dim, split.value)?;
        let on_three = op.with_operands([cx.i32s(&[], [1]), in_three_axes(cx, split.value, axis)?]);
        return Ok(Replacement(build_and_restore_axes(cx, &op, on_three, split.value, axis)?));
    }
    let input = op.operands[0];
    let rank = cx.rank(input)?;
    if let Some(concatenation) = op.view::<tfl::Concatenation>() {
        let axis = shape::axis(concatenation.axis.into(), rank).ok_or(NoMatch)?;
        let parts = op.operands.iter().map(|&it| in_three_axes(cx, it, axis));
        let on_three = op.with_operands(parts.collect::<Attempt<Values>>()?).with_attr("axis", 1);
        return Ok(Replacement(build_and_restore_axes(cx, &op, on_three, input, axis)?));
    }

    // A softmax or a dense layer, which works along the last axis.
    let axes: Dims = (0..rank).collect();
    let (leading, last) = axes.split_at(rank - 1);
    let sizes = cx.sizes(op.result)?;
    if sizes.len() != rank {
        let depth = cx.shape(op.operands[1])?[1];
        let rows = dynamic::reshape(cx, input, &[sizes[0], depth])?;
        return replace(cx.build(op.with_operand(0, rows), cx.ty(op.result)));
    }
    let rows = regroup(cx, input, &[(input, leading), (input, last)])?;
    let ty = cx.ty(op.result).with_shape(&[cx.sizes(rows)?[0], sizes[rank - 1]]);
    let result = cx.build(op.with_operand(0, rows), ty);
    let mut groups: Vec<(Value, &[usize])> = leading.chunks(1).map(|it| (input, it)).collect();
    groups.push((result, &[1]));
    replace(regroup(cx, result, &groups)?)
}

fn in_three_axes(cx: &Cx<'_>, input: Value, axis: usize) -> Attempt<Value> {
    let axes: Dims = (0..cx.rank(input)?).collect();
    regroup(cx, input, &[(input, &axes[..axis]), (input, &[axis]), (input, &axes[axis + 1..])])
}

/// Builds `on_three` in the place of `op`, and gives each result the other axes of `like` back.
fn build_and_restore_axes(
    cx: &Cx<'_>,
    op: &Op,
    on_three: Op,
    like: Value,
    axis: usize,
) -> Attempt<Values> {
    let flat_type = |&it: &Value| Ok(cx.ty(it).with_shape(&around(&cx.sizes(it)?, axis)));
    let types = op.results.iter().map(flat_type).collect::<Attempt<Vec<_>>>()?;
    let axes: Dims = (0..cx.rank(like)?).collect();
    let restore = |result: Value| {
        let mut groups: Vec<(Value, &[usize])> = axes.chunks(1).map(|it| (like, it)).collect();
        groups[axis] = (result, &[1]);
        regroup(cx, result, &groups)
    };
    cx.build_all(on_three, types).into_iter().map(restore).collect()
}

/// Reduces the last of the op's axes. The rule fires again for the others, if need be.
fn reduce(cx: &Cx<'_>, op: &Reduction) -> Attempt<Value> {
    let input = op.input();
    let mut reduced = cx.axes(op.axes(), input)?;
    reduced.sort_unstable();
    // In two steps, quantized values would be rounded twice.
    if reduced.len() != 1 && !cx.is_float(input) {
        let (real, qtype) = (cx.real_values(input, DType::F32), cx.ty(op.results[0]));
        let input = cx.reduce(op.kind, real, &reduced, op.keeps_dims())?;
        return Ok(cx.quantize(input, qtype));
    }
    let Some(axis) = reduced.pop() else { return Ok(input) };
    let flat = in_three_axes(cx, input, axis)?;
    let sizes = cx.sizes(flat)?;
    let middle = if op.keeps_dims() { &[1][..] } else { &[] };
    let ty = cx.ty(op.results[0]).with_shape(&concat(&[&sizes[..1], middle, &sizes[2..]]));
    let first = cx.build(op.with_operands([flat, cx.dims(&[1])]), ty);

    let axes: Dims = (0..cx.rank(input)?).collect();
    let mut groups: Vec<(Value, &[usize])> = axes.chunks(1).map(|it| (input, it)).collect();
    if op.keeps_dims() {
        groups[axis] = (input, &[]);
    } else {
        groups.remove(axis);
    }
    cx.reduce(op.kind, regroup(cx, first, &groups)?, &reduced, op.keeps_dims())
}
