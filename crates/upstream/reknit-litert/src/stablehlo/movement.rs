//! Pads, slices, broadcasts and the layout of pools.

use reknit_ir::{IntoOp, Values};
use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_tensor::{Tensor, WindowAxis};

pub(super) const PREPARE: &[Rule] = rules![crop_before_pad, lay_out_pool, sign_slice_indices];
pub(super) const MERGE: &[Rule] = rules![merge_hlo_pads, join_hlo_slices, broadcast_to_reshaped];
pub(super) const COMMUTE: &[Rule] = rules![pad_before_transpose, pool_before_transpose];

/// A `pad` with negative edges → `pad(slice(x))`.
fn crop_before_pad(cx: &Cx<'_>, op: Match<hlo::Pad>) -> Rewrite {
    let mut edges = op.edges();
    guard!(edges.iter().any(|edge| edge.low < 0 || edge.high < 0));
    let (mut starts, mut limits) = (Dims::new(), cx.shape(op.operand)?);
    for (edge, limit) in edges.iter_mut().zip(&mut limits) {
        let [low, high] = [edge.low, edge.high].map(|it| it.min(0).unsigned_abs() as usize);
        require!(edge.interior == 0, "it also spreads the elements out");
        require!(low + high <= *limit, "it crops its own padding");
        starts.push(low);
        *limit -= high;
        *edge = Edge { low: edge.low.max(0), high: edge.high.max(0), interior: 0 };
    }
    let cropped = build::slice(cx, op.operand, starts, limits)?;
    replace(build::pad(cx, cropped, &edges, op.padding_value)?)
}

/// A `reduce_window` with its channels first → transposes around one with its channels last.
fn lay_out_pool(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let is_still = |axis: &WindowAxis| axis.size == 1 && axis.stride == 1;
    let still: Vec<bool> = op.window()?.iter().map(is_still).collect();
    guard!(matches!(still[..], [true, true, _, false]) && cx.rank(op.operands[0])? == 4);
    let order = [0, 2, 3, 1];
    replace(pool_in_order(cx, &op, build::transpose(cx, op.operands[0], &order)?, &order)?)
}

/// What `op` gives, from an `input` whose axis `i` is axis `order[i]` of its own.
fn pool_in_order(
    cx: &Cx<'_>,
    op: &Match<hlo::ReduceWindow>,
    input: Value,
    order: &[usize],
) -> Attempt<Value> {
    let &[_, init] = &op.operands[..] else { return Err(NoMatch) };
    let window = op.window()?;
    guard!(window.len() == order.len() && cx.rank(op.result)? == order.len());
    let edges: Vec<Edge> = order.iter().map(|&axis| window[axis].padding).collect();
    let ordered = |list: &Option<Dims>| {
        list.as_ref().filter(|it| !it.is_empty()).map(|list| pick(list, order))
    };
    let pool = hlo::ReduceWindow {
        operands: [input, init][..].into(),
        window_dimensions: pick(&op.window_dimensions, order),
        window_strides: ordered(&op.window_strides),
        base_dilations: ordered(&op.base_dilations),
        window_dilations: ordered(&op.window_dilations),
        padding: op.padding.as_ref().map(|_| build::padding(&edges)),
    };
    let pool = Op { regions: cx.body()[op.id].regions.clone(), ..pool.into_op() };
    let pooled = cx.build_all(pool, [build::permuted(&cx.ty(op.result), order)?])[0];
    build::transpose(cx, pooled, &shape::invert(order))
}

/// A `dynamic_slice` at unsigned indices → one at signed indices.
fn sign_slice_indices(cx: &Cx<'_>, op: Match<hlo::DynamicSlice>) -> Rewrite {
    let dtype = cx.dtype(*op.start_indices.first().ok_or(NoMatch)?)?;
    guard!(!dtype.is_signed_int() && !dtype.is_float());
    let signed = if dtype.bits() > 32 { DType::I64 } else { DType::I32 };
    // The slice clamps a large index to the end, so it must not turn negative.
    let greatest = dtype.int_range().1.min(i32::MAX.into());
    let rhs = build::constant(cx, Tensor::from_ints(dtype, &[], vec![greatest]));
    let convert = |&lhs: &Value| {
        let operand = cx.build(hlo::Minimum { lhs, rhs }, cx.ty(lhs));
        cx.build(hlo::Convert { operand }, cx.ty(lhs).with_element(signed))
    };
    guard!(op.start_indices.iter().all(|&index| cx.ty(index) == cx.ty(rhs)));
    let start_indices = op.start_indices.iter().map(convert).collect();
    replace(cx.build(hlo::DynamicSlice { start_indices, ..op.view }, cx.ty(op.result)))
}

/// `pad(pad(x, c), c)` → `pad(x, c)`.
fn merge_hlo_pads(cx: &Cx<'_>, outer: Match<hlo::Pad>) -> Rewrite {
    let inner = cx.def::<hlo::Pad>(outer.operand)?;
    cx.require_one_user(inner.result)?;
    require!(inner.padding_value == outer.padding_value, "they fill in different values");
    let merge = |(inner, outer): (Edge, Edge)| {
        require!(inner.interior + outer.interior == 0, "one spreads the elements out");
        require!(
            (inner.low >= 0 || outer.low <= 0) && (inner.high >= 0 || outer.high <= 0),
            "the second would bring back what the first crops"
        );
        Ok(Edge { low: inner.low + outer.low, high: inner.high + outer.high, interior: 0 })
    };
    let edges: Vec<Edge> =
        inner.edges().into_iter().zip(outer.edges()).map(merge).collect::<Attempt<_>>()?;
    replace(build::pad(cx, inner.operand, &edges, outer.padding_value)?)
}

/// `concatenate(x[a : b], x[b : c])` → `x[a : c]`.
fn join_hlo_slices(cx: &Cx<'_>, op: Match<hlo::Concatenate>) -> Rewrite {
    let join = |first: Value, second: Value| {
        let (first, second) = (cx.def::<hlo::Slice>(first)?, cx.def::<hlo::Slice>(second)?);
        let mut next = first.start_indices.clone();
        next[op.dimension] = first.limit_indices[op.dimension];
        guard!(first.operand == second.operand && second.start_indices == next);
        guard!(first.strides.iter().chain(&second.strides).all(|&stride| stride == 1));
        build::slice(cx, first.operand, first.view.start_indices, second.view.limit_indices)
    };
    guard!(op.dimension < cx.shape(op.result)?.len());
    let mut pairs = op.inputs.windows(2).enumerate();
    let joined = pairs.find_map(|(at, pair)| Some((at, join(pair[0], pair[1]).ok()?)));
    let ((at, joined), mut inputs) = (joined.ok_or(NoMatch)?, Values::clone(&op.inputs));
    inputs.remove(at);
    inputs[at] = joined;
    replace(build::concatenate(cx, inputs, op.dimension)?)
}

/// `reshape(broadcast_in_dim(x))` → `broadcast_in_dim(reshape(x))`, if the reshape only adds and
/// drops axes of size one.
fn broadcast_to_reshaped(cx: &Cx<'_>, op: Match<hlo::Reshape>) -> Rewrite {
    let broadcast = cx.def::<hlo::BroadcastInDim>(op.operand)?;
    cx.require_one_user(broadcast.result)?;
    let (small, from, to) =
        (cx.shape(broadcast.operand)?, cx.shape(op.operand)?, cx.shape(op.result)?);
    let [small_axes, from_axes, to_axes] = [&small, &from, &to]
        .map(|shape| (0..shape.len()).filter(|&axis| shape[axis] != 1).collect::<Dims>());
    require!(pick(&from, &from_axes) == pick(&to, &to_axes), "the reshape splits or joins axes");
    let place = |&axis: &usize| Some(to_axes[from_axes.iter().position(|&it| it == axis)?]);
    let axes: Option<Dims> =
        pick(&broadcast.broadcast_dimensions, &small_axes).iter().map(place).collect();
    let squeezed = build::reshape(cx, broadcast.operand, &pick(&small, &small_axes))?;
    replace(build::broadcast(cx, squeezed, &axes.ok_or(NoMatch)?, op.result)?)
}

/// `pad(transpose(x))` → `transpose(pad(x))`.
fn pad_before_transpose(cx: &Cx<'_>, op: Match<hlo::Pad>) -> Rewrite {
    let transpose = cx.def::<hlo::Transpose>(op.operand)?;
    cx.require_one_user(transpose.result)?;
    let (old, order) = (op.edges(), shape::invert(&transpose.permutation));
    guard!(old.len() == order.len());
    let edges: Vec<Edge> = order.iter().map(|&axis| old[axis]).collect();
    let padded = build::pad(cx, transpose.operand, &edges, op.padding_value)?;
    replace(build::transpose(cx, padded, &transpose.permutation)?)
}

/// `reduce_window(transpose(x))` → `transpose(reduce_window(x))`.
fn pool_before_transpose(cx: &Cx<'_>, op: Match<hlo::ReduceWindow>) -> Rewrite {
    let transpose = cx.def::<hlo::Transpose>(op.operands[0])?;
    cx.require_one_user(transpose.result)?;
    replace(pool_in_order(cx, &op, transpose.operand, &shape::invert(&transpose.permutation))?)
}
