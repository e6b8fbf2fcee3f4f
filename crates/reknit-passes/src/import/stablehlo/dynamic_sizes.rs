//! The ops that take as operands sizes that are known only at run time.

use reknit_ir::{DYNAMIC, Traits};
use reknit_tensor::Tensor;

use super::{build::broadcast_of, elementwise, movement};
use crate::{
    prelude::*,
    shared::{
        dynamic::{concatenate, entries, reshape, shape_of, sizes_of},
        expr::{Expr, Size},
        slices,
    },
};

pub const RULES: &[Rule] = rules![
    legalize_dimension_size,
    legalize_dynamic_reshape,
    legalize_dynamic_broadcast,
    legalize_dynamic_iota,
    legalize_real_dynamic_slice,
    legalize_dynamic_pad,
    split_dynamic_conv,
];

pub(super) const BROADCASTS: &[Rule] = rules![broadcast_implicitly];

/// `get_dimension_size` → a constant, or an element of `shape`.
fn legalize_dimension_size(cx: &Cx<'_>, op: Match<hlo::GetDimensionSize>) -> Rewrite {
    match cx.sizes(op.operand)?[op.dimension] {
        DYNAMIC => replace(cx.reshape(sizes_of(cx, op.operand, &[op.dimension])?, &[])?),
        size => replace(cx.i32s(&[], [size as i64])),
    }
}

/// A list of sizes in the type that every kernel takes.
fn narrow(cx: &Cx<'_>, list: Value) -> Attempt<Value> {
    Ok(Expr::plain(cx, list)?.cast(DType::I32).value)
}

/// `dynamic_reshape` → `reshape`, which can work out one size by itself.
fn legalize_dynamic_reshape(cx: &Cx<'_>, op: Match<hlo::DynamicReshape>) -> Rewrite {
    let sizes = cx.sizes(op.result)?;
    if sizes.iter().filter(|&&size| size == DYNAMIC).count() <= 1 && !sizes.contains(&0) {
        return replace(reshape(cx, op.operand, &sizes)?);
    }
    let shape = narrow(cx, op.output_shape)?;
    replace(cx.build(tfl::Reshape { input: op.operand, shape }, cx.ty(op.result)))
}

/// `dynamic_broadcast_in_dim` → `broadcast_to`, after putting the axes in order and in place.
fn legalize_dynamic_broadcast(cx: &Cx<'_>, op: Match<hlo::DynamicBroadcastInDim>) -> Rewrite {
    let input =
        movement::align(cx, op.operand, &op.broadcast_dimensions, cx.sizes(op.result)?.len())?;
    let shape = narrow(cx, op.output_dimensions)?;
    replace(cx.build(tfl::BroadcastTo { input, shape }, cx.ty(op.result)))
}

/// `dynamic_iota` → a broadcast of a `range`.
fn legalize_dynamic_iota(cx: &Cx<'_>, op: Match<hlo::DynamicIota>) -> Rewrite {
    replace(iota(
        cx,
        cx.dtype(op.result)?,
        &cx.sizes(op.result)?,
        op.output_shape,
        op.iota_dimension,
    )?)
}

/// Counts up along `axis`, in the shape that is declared as `sizes` and given by `shape`.
pub(super) fn iota(
    cx: &Cx<'_>,
    dtype: DType,
    sizes: &[usize],
    shape: Value,
    axis: usize,
) -> Attempt<Value> {
    let counted = if matches!(dtype, DType::F32 | DType::I64) { dtype } else { DType::I32 };
    let [start, delta] = [0.0, 1.0].map(|it| cx.build_constant(Tensor::splat(counted, &[], it)));
    let limit = match sizes[axis] {
        DYNAMIC => {
            cx.reshape(Expr::plain(cx, entries(cx, shape, &[axis])?)?.cast(counted).value, &[])?
        }
        size => cx.scalar(start, size as f64)?,
    };
    let range =
        cx.build(tfl::Range { start, limit, delta }, cx.ty(start).with_shape(&[sizes[axis]]));
    let row = cx.cast(range, dtype);
    if sizes.len() == 1 {
        return Ok(row);
    }
    let input = reshape(cx, row, &movement::aligned(&[sizes[axis]], &[axis], sizes.len()))?;
    Ok(cx
        .build(tfl::BroadcastTo { input, shape: narrow(cx, shape)? }, cx.ty(row).with_shape(sizes)))
}

/// `real_dynamic_slice` → `strided_slice`.
fn legalize_real_dynamic_slice(cx: &Cx<'_>, op: Match<hlo::RealDynamicSlice>) -> Rewrite {
    let [begin, end, strides] =
        [op.start_indices, op.limit_indices, op.strides].map(|it| narrow(cx, it));
    replace(cx.build(slices::strided_slice(op.operand, [begin?, end?, strides?]), cx.ty(op.result)))
}

/// The elements of a list of sizes in order, each static if the ops that join the list show that.
pub(super) fn listed<'a>(cx: &'a Cx<'a>, list: Value) -> Attempt<Vec<Size<'a>>> {
    /// JAX joins the rows of a table, each of which it has joined of scalars.
    const MAX_DEPTH: usize = 6;
    fn look<'a>(cx: &'a Cx<'a>, list: Value, depth: usize) -> Attempt<Vec<Size<'a>>> {
        if depth > 0 {
            if let Ok(reshape) = cx.def::<hlo::Reshape>(list) {
                return look(cx, reshape.operand, depth - 1);
            }
            if let Some(joining) =
                cx.def::<hlo::Concatenate>(list).ok().filter(|it| it.dimension == 0)
            {
                let parts = joining.inputs.iter().map(|&part| look(cx, part, depth - 1));
                return Ok(parts.collect::<Attempt<Vec<_>>>()?.concat());
            }
        }
        let length = count(&cx.shape(list)?);
        let vector = Expr::plain(cx, list)?;
        Ok((0..length).map(|at| vector.entry(at)).collect())
    }
    look(cx, list, MAX_DEPTH)
}

/// `dynamic_pad` → `padv2`, and a `slice` in case an edge is negative.
fn legalize_dynamic_pad(cx: &Cx<'_>, op: Match<hlo::DynamicPad>) -> Rewrite {
    let (rank, gaps) = (cx.sizes(op.operand)?.len(), listed(cx, op.interior_padding)?);
    guard!(gaps.len() == rank);
    let spread = |x, (axis, gap)| Expr::spread(x, axis, gap, op.padding_value);
    let operand = gaps.into_iter().enumerate().fold(Expr::new(cx, op.operand), spread).value;
    let [low, high] = [op.edge_padding_low, op.edge_padding_high]
        .map(|it| narrow(cx, it).map(|it| Expr::new(cx, it)));
    let (low, high) = (low?, high?);
    let column = |edge: Expr<'_>| cx.reshape(edge.max(0).value, &[rank, 1]);
    let padding = concatenate(cx, &[column(low)?, column(high)?], 1)?;
    let pad = tfl::PadV2 { input: operand, padding, constant_values: op.padding_value };
    let input = cx.build(pad, cx.ty(op.result).with_shape(&vec![DYNAMIC; rank]));
    let size = low + high + shape_of(cx, operand);
    replace(cx.build(
        tfl::Slice { input, begin: (-low).max(0).value, size: size.value },
        cx.ty(op.result),
    ))
}

/// `dynamic_conv(x, w, padding)` → `convolution(dynamic_pad(x, padding), w)`.
fn split_dynamic_conv(cx: &Cx<'_>, op: Match<hlo::DynamicConv>) -> Rewrite {
    let is_spread = op.lhs_dilation.iter().flatten().any(|&dilation| dilation != 1);
    require!(!is_spread, "a transposed convolution needs static sizes; `--input-shape` fixes them");
    let (mut sizes, padding) = (cx.sizes(op.lhs)?, narrow(cx, op.padding)?);
    let mut rows = vec![cx.i32s(&[1, 2], [0, 0]); sizes.len()];
    for (row, &axis) in op.dimension_numbers.input[1..sizes.len() - 1].iter().enumerate() {
        (rows[axis], sizes[axis]) = (cx.slice(padding, &[row, 0], &[1, 2])?, DYNAMIC);
    }
    let (edges, rank) = (concatenate(cx, &rows, 0)?, sizes.len());
    let column = |at| cx.reshape(cx.slice(edges, &[0, at], &[rank, 1])?, &[rank]);
    let pad = hlo::DynamicPad {
        operand: op.lhs,
        padding_value: cx.scalar(op.lhs, 0.0)?,
        edge_padding_low: column(0)?,
        edge_padding_high: column(1)?,
        interior_padding: cx.dims(&vec![0; rank]),
    };
    let padded = cx.build(pad, cx.ty(op.lhs).with_shape(&sizes));
    let attrs = cx.body()[op.id].attrs.without("padding");
    replace(cx.build(Op::new(hlo::Convolution::KIND, [padded, op.rhs], attrs), cx.ty(op.result)))
}

reknit_ir::families! {
    /// A StableHLO op whose builtin counterpart may broadcast.
    Pointwise = |kind| kind.builtin.is_none() && kind.is(Traits::ELEMENTWISE) && kind.operands.len() == 2
        || kind == hlo::Select::KIND;
}

/// `op(broadcast(x), y)` → the builtin `op(x, y)`.
///
/// Only here is it known that `y` has the whole of a dynamic shape. Static ones can wait.
fn broadcast_implicitly(cx: &Cx<'_>, op: Match<Pointwise>) -> Rewrite {
    guard!(cx.ty(op.result).static_shape().is_none());
    absorb_broadcasts(cx, &op, elementwise::counterpart)
}

/// Replaces `op` by its builtin `counterpart`, on what all operands but one are broadcast from.
pub fn absorb_broadcasts(
    cx: &Cx<'_>,
    op: &Match<Pointwise>,
    counterpart: fn(&Cx<'_>, &Op) -> Attempt<Op>,
) -> Rewrite {
    let rank = cx.rank(op.result)?;
    let mut new = counterpart(cx, op).or(Err(NoMatch))?;
    guard!(
        new.kind.is(Traits::BROADCASTS)
            && rank <= new.kind.kernel.max_rank
            && new.operands == op.operands
    );
    let is_whole = |&it: &Value| cx.ty(it).shape() == cx.ty(op.result).shape();
    let is_plain = |it: &Value| is_whole(it) && broadcast_of(cx, *it).is_err();
    let anchor =
        op.operands.iter().position(is_plain).or_else(|| op.operands.iter().position(is_whole));
    let anchor = anchor.ok_or(NoMatch)?;
    for (_, operand) in new.operands.iter_mut().enumerate().filter(|it| it.0 != anchor) {
        let Ok((mut source, mut axes)) = broadcast_of(cx, *operand) else { continue };
        while let Ok((inner, inner_axes)) = broadcast_of(cx, source) {
            (source, axes) = (inner, pick(&axes, &inner_axes));
        }
        *operand = movement::align(cx, source, &axes, rank)?;
    }
    guard!(new.operands != op.operands);
    replace(cx.build(new, cx.ty(op.result)))
}
