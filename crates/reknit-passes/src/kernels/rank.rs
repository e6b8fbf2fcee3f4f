//! Ops of more dimensions than their kernels take, by the op table's word.
//!
//! Two neighbouring axes that the op treats as one are joined, over and over. Where there are none,
//! the op is first split in two, each of which has some.

use reknit_ir::{OpKind, Traits};

use crate::{
    prelude::*,
    shared::{
        dynamic::broadcast_like,
        expr::Expr,
        joining::{self, alike, joined},
        slices::{self, Cut},
    },
};

pub(crate) const RULES: &[Rule] = rules![lower_rank];

reknit_ir::families! {
    /// A builtin op whose kernel has a highest rank.
    RankLimited = |kind| kind.builtin.is_some() && kind.kernel.max_rank < usize::MAX;
}

/// An op of more dimensions than its kernel takes → ops of fewer, between reshapes.
fn lower_rank(cx: &Cx<'_>, op: Match<RankLimited>) -> Rewrite {
    lower_rank_with(cx, op, slices::cut)
}

/// Builds a slice of a tensor.
type Slicer = fn(&Cx<'_>, Value, &[Cut]) -> Attempt<Value>;

/// Takes an op one step towards the rank of its kernel. `cut` builds the slices of a lower rank.
pub fn lower_rank_with(cx: &Cx<'_>, op: Match<RankLimited>, cut: Slicer) -> Rewrite {
    guard!(cx.rank(op.result)? > op.kind.kernel.max_rank && !cx.has_proven_kernel(&op));
    let is = |kinds: &[OpKind]| kinds.contains(&op.kind);
    // Dynamic axes cannot be joined, but the kernel of a plain difference takes more of them.
    if is(&[tfl::SquaredDifference::KIND]) && cx.shape(op.result).is_err() && cx.is_float(op.result)
    {
        let difference = Expr::plain(cx, op.operands[0])? - op.operands[1];
        return replace(cx.build(tfl::Square { x: difference.value }, cx.ty(op.result)));
    }
    // The slopes of a `prelu` must keep one axis fewer than its input, so its axes cannot be joined.
    if let Some(tfl::PRelu { input, alpha }) = op.view() {
        let x = Expr::plain(cx, input)?;
        return replace((x.max(0.0) + x.min(0.0) * alpha).value);
    }
    if op.kind.is(Traits::BROADCASTS) && cx.shape(op.result).is_err() {
        return replace(without_broadcasting(cx, &op)?);
    }
    if let Some(transpose) = op.view::<tfl::Transpose>().filter(|_| cx.shape(op.result).is_err()) {
        let (x, permutation) = (Expr::new(cx, transpose.input), cx.permutation(&transpose)?);
        let lowered = x.with(joining::transpose(cx, x.value, &permutation)?);
        let shape = permutation.iter().map(|&axis| x.size(axis));
        return replace(lowered.reshape(shape).retyped(&cx.ty(op.result)).value);
    }
    let lowered = if op.kind.is(Traits::BROADCASTS) {
        elementwise(cx, &op)
    } else if is(&[tfl::BroadcastTo::KIND]) {
        broadcast(cx, op.operands[0], &cx.shape(op.result)?)
    } else if let Some(transpose) = op.view::<tfl::Transpose>() {
        joining::transpose(cx, transpose.input, &cx.permutation(&transpose)?)
    } else if is(&[tfl::Slice::KIND, tfl::StridedSlice::KIND]) {
        slice(cx, &op, cut)
    } else if op.view::<Padding>().is_some() {
        pad(cx, &op)
    } else {
        Err(NoMatch)
    };
    replace(cx.reshape(lowered?, &cx.shape(op.result)?)?)
}

fn join(cx: &Cx<'_>, value: Value, axis: usize) -> Attempt<Value> {
    cx.reshape(value, &joined(&cx.shape(value)?, axis))
}

/// The kernels have no limit where nothing is broadcast.
fn elementwise(cx: &Cx<'_>, op: &Match<RankLimited>) -> Attempt<Value> {
    let whole = cx.shape(op.result)?;
    let shapes = op.operands.iter().map(|&it| cx.shape(it)).collect::<Attempt<Vec<_>>>()?;
    guard!(shapes.iter().any(|shape| *shape != whole));
    let aligned: Vec<Dims> = shapes.iter().map(|it| shape::with_rank(it, whole.len())).collect();
    let axis = alike(&aligned, &whole);
    let operand = |(&operand, shape): (&Value, &Dims)| match axis {
        Some(_) if count(shape) == 1 && count(&whole) != 1 => cx.reshape(operand, &[]),
        Some(axis) => cx.reshape(operand, &joined(shape, axis)),
        None => cx.broadcast_to(operand, &whole),
    };
    let operands = op.operands.iter().zip(&aligned).map(operand).collect::<Attempt<Vec<_>>>()?;
    let shape = axis.map_or(whole.clone(), |axis| joined(&whole, axis));
    Ok(cx.build(op.with_operands(operands), cx.ty(op.result).with_shape(&shape)))
}

/// The same op on operands that all have its dynamic shape.
fn without_broadcasting(cx: &Cx<'_>, op: &Match<RankLimited>) -> Attempt<Value> {
    let is_whole = |&it: &Value| cx.ty(it).shape() == cx.ty(op.result).shape();
    let Some(like) = op.operands.iter().copied().find(is_whole) else {
        let operands: Vec<_> = op.operands.iter().map(|&it| Expr::new(cx, it)).collect();
        let (shape, ty) = (Expr::joint_shape(&operands), cx.ty(op.result));
        let whole = operands.iter().map(|it| it.broadcast_to(shape.clone()).retyped(&ty).value);
        return Ok(cx.build(op.with_operands(whole), ty.clone()));
    };
    guard!(!op.operands.iter().all(is_whole));
    let whole = |it: &Value| if is_whole(it) { *it } else { broadcast_like(cx, *it, like) };
    Ok(cx.build(op.with_operands(op.operands.iter().map(whole)), cx.ty(op.result)))
}

fn broadcast(cx: &Cx<'_>, input: Value, whole: &[usize]) -> Attempt<Value> {
    let mut shape = shape::with_rank(&cx.shape(input)?, whole.len());
    let input = cx.reshape(input, &shape)?;
    if let Some(axis) = alike(&[shape.clone()], whole) {
        return cx.broadcast_to(join(cx, input, axis)?, &joined(whole, axis));
    }
    shape[..2].copy_from_slice(&whole[..2]);
    let rest = count(&shape[2..]);
    let rows = cx.reshape(input, &concat(&[&cx.shape(input)?[..2], &[rest]]))?;
    cx.broadcast_to(cx.reshape(cx.broadcast_to(rows, &[whole[0], whole[1], rest])?, &shape)?, whole)
}

fn slice(cx: &Cx<'_>, op: &Match<RankLimited>, cut: Slicer) -> Attempt<Value> {
    let (input, sizes) = (op.operands[0], cx.shape(op.result)?);
    let (shape, starts) = (cx.shape(input)?, cx.ints(op.operands[1])?);
    let strides = match op.view::<tfl::StridedSlice>() {
        Some(it) => {
            guard!(it.begin_mask | it.ellipsis_mask | it.new_axis_mask | it.shrink_axis_mask == 0);
            cx.ints(it.strides)?
        }
        None => vec![1; shape.len()],
    };
    guard!([starts.len(), strides.len()] == [shape.len(); 2]);
    guard!(starts.iter().all(|&it| it >= 0) && strides.iter().all(|&it| it > 0));
    let along = |at: usize| Cut {
        start: starts[at] as usize,
        size: sizes[at],
        stride: strides[at] as usize,
    };
    let mut cuts: Vec<Cut> = (0..shape.len()).map(along).collect();
    let takes_rows = |at: usize| cuts[at].stride == 1 && cuts[at + 1].size == shape[at + 1];
    let Some(axis) =
        (0..shape.len() - 1).find(|&at| shape[at] == 1 && sizes[at] == 1 || takes_rows(at))
    else {
        let mut first: Vec<Cut> = shape.iter().map(|&size| Cut::whole(size)).collect();
        first[..2].copy_from_slice(&cuts[..2]);
        cuts[..2].copy_from_slice(&[Cut::whole(sizes[0]), Cut::whole(sizes[1])]);
        return cut(cx, cut(cx, input, &first)?, &cuts);
    };
    let outer = cuts.remove(axis);
    cuts[axis].start += outer.start * shape[axis + 1];
    cuts[axis].size *= outer.size;
    cut(cx, join(cx, input, axis)?, &cuts)
}

fn pad(cx: &Cx<'_>, op: &Match<RankLimited>) -> Attempt<Value> {
    let (input, fill) = (op.operands[0], op.operands.get(2).copied());
    let (shape, amounts) = (cx.shape(input)?, cx.ints(op.operands[1])?);
    let mut edges: Vec<Edge> =
        amounts.chunks_exact(2).map(|it| Edge { low: it[0], high: it[1], interior: 0 }).collect();
    guard!(edges.len() == shape.len());
    let Some(axis) = (0..shape.len() - 1).find(|&at| edges[at + 1] == Edge::default()) else {
        let mut first = vec![Edge::default(); shape.len()];
        std::mem::swap(&mut first[1], &mut edges[1]);
        return cx.pad(cx.pad(input, &first, fill)?, &edges, fill);
    };
    edges.remove(axis + 1);
    edges[axis].low *= shape[axis + 1] as i64;
    edges[axis].high *= shape[axis + 1] as i64;
    cx.pad(join(cx, input, axis)?, &edges, fill)
}
