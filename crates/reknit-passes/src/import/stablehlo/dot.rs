use crate::{
    prelude::*,
    shared::{dynamic, expr::Expr},
};

pub(super) const RULES: &[Rule] = rules![legalize_dot_general];

/// Each of `axes` of `value` by itself, as a group for [`dynamic::regroup`].
fn apart(value: Value, axes: &[usize]) -> Vec<(Value, &[usize])> {
    axes.chunks(1).map(|axis| (value, axis)).collect()
}

/// `dot_general` → `batch_matmul`, of `[batch…, rows, depth]` and `[batch…, depth, columns]`.
fn legalize_dot_general(cx: &Cx<'_>, op: Match<hlo::DotGeneral>) -> Rewrite {
    multiply(cx, op, usize::MAX, None)
}

/// Lowers a product. Its rows are joined into one axis if they lie along more than `max_row_axes`,
/// or than the kernel takes.
pub fn multiply(
    cx: &Cx<'_>,
    op: Match<hlo::DotGeneral>,
    max_row_axes: usize,
    asymmetric_quantize_inputs: Option<bool>,
) -> Rewrite {
    let (dims, lhs, rhs) = (&op.dot_dimension_numbers, op.lhs, op.rhs);
    let (lhs_shape, rhs_shape) = (cx.sizes(lhs)?, cx.sizes(rhs)?);
    let (lhs_free, rhs_free) = (dims.lhs_free(lhs_shape.len()), dims.rhs_free(rhs_shape.len()));
    let lhs_axes = concat(&[&dims.lhs_batch, &dims.lhs_contracting]);
    let rhs_axes = concat(&[&dims.rhs_batch, &dims.rhs_contracting]);
    require!(
        shape::are_axes(&lhs_axes, lhs_shape.len())
            && shape::are_axes(&rhs_axes, rhs_shape.len())
            && (dims.lhs_batch.len(), lhs_axes.len()) == (dims.rhs_batch.len(), rhs_axes.len()),
        "its dimension numbers do not match its operands"
    );
    // The order of a sum is free, so it is the one in which the left operand needs no transpose.
    let order = shape::argsort(&dims.lhs_contracting);
    let [lhs_depth, rhs_depth] =
        [&dims.lhs_contracting, &dims.rhs_contracting].map(|axes| pick(axes, &order));
    if count(&pick(&lhs_shape, &lhs_depth)) == 0 {
        return replace(cx.broadcast_to(cx.scalar(op.result, 0.0)?, &cx.shape(op.result)?)?);
    }

    let is_integer = cx.dtype(op.result).is_ok_and(|dtype| !dtype.is_float());
    let max_batch_rank = if is_integer { 1 } else { tfl::BatchMatmul::KIND.kernel.max_rank - 2 };
    let batch = match dims.lhs_batch.len() > max_batch_rank {
        true => vec![(lhs, &dims.lhs_batch[..])],
        false => apart(lhs, &dims.lhs_batch),
    };
    let max_row_axes = max_row_axes.min(max_batch_rank + 1);
    let keeps_rows = batch.is_empty() && (1..=max_row_axes).contains(&lhs_free.len());
    let rows = if keeps_rows { apart(lhs, &lhs_free) } else { vec![(lhs, &lhs_free[..])] };
    let (depth, columns, unit) =
        ([(lhs, &lhs_depth[..])], [(rhs, &rhs_free[..])], [(lhs, &[][..])]);

    let transposed = |operand: Value, axes: &[&[usize]]| {
        let widened = cx.dtype(op.result).map_or(operand, |dtype| cx.real_values(operand, dtype));
        cx.transpose(widened, &concat(axes))
    };
    let x = transposed(lhs, &[&dims.lhs_batch, &lhs_free, &lhs_depth])?;
    let y = transposed(rhs, &[&dims.rhs_batch, &rhs_depth, &rhs_free])?;
    let regroup =
        |value, groups: &[&[(Value, &[usize])]]| dynamic::regroup(cx, value, &groups.concat());
    let product = if is_integer {
        // No kernel multiplies matrices of plain integers, so each product is made, then summed.
        let x = Expr::new(cx, regroup(x, &[&batch, &rows, &depth, &unit])?);
        let y = regroup(y, &[&batch, &unit, &depth, &columns])?;
        let (terms, kind) = if x.dtype() == DType::Bool {
            (x & y, tfl::ReduceAny::KIND)
        } else {
            (x * y, tfl::Sum::KIND)
        };
        cx.reduce(kind, terms.value, &[batch.len() + rows.len()], false)?
    } else {
        let (x, y) =
            (regroup(x, &[&batch, &rows, &depth])?, regroup(y, &[&batch, &depth, &columns])?);
        let mut sizes = cx.sizes(x)?;
        sizes[batch.len() + rows.len()] = count(&pick(&rhs_shape, &rhs_free));
        let product =
            tfl::BatchMatmul { x, y, adj_x: false, adj_y: false, asymmetric_quantize_inputs };
        cx.build(product, cx.ty(op.result).with_shape(&sizes))
    };
    match cx.shape(op.result) {
        Ok(shape) => replace(dynamic::reshape(cx, product, &shape)?),
        Err(_) => replace(regroup(
            product,
            &[&apart(lhs, &dims.lhs_batch), &apart(lhs, &lhs_free), &apart(rhs, &rhs_free)],
        )?),
    }
}
