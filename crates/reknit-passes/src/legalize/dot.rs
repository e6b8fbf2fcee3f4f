use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![legalize_dot_general];

/// `dot_general` → `batch_matmul`, of `[batch…, rows, depth]` and `[batch…, depth, columns]`.
fn legalize_dot_general(cx: &Cx<'_>, op: Match<hlo::DotGeneral>) -> Rewrite {
    let dims = &op.dot_dimension_numbers;
    let (lhs_shape, rhs_shape) = (cx.shape(op.lhs)?, cx.shape(op.rhs)?);
    let (lhs_free, rhs_free) = (dims.lhs_free(lhs_shape.len()), dims.rhs_free(rhs_shape.len()));
    // The order of a sum is free, so it is the one in which the left operand needs no transpose.
    let order = shape::argsort(&dims.lhs_contracting);
    let [lhs_depth, rhs_depth] =
        [&dims.lhs_contracting, &dims.rhs_contracting].map(|axes| pick(axes, &order));

    let max_batch_rank = tfl::BatchMatmul::KIND.kernel.max_rank - 2;
    let mut batch = pick(&lhs_shape, &dims.lhs_batch);
    if batch.len() > max_batch_rank {
        batch = dims![count(&batch)];
    }
    let mut rows = pick(&lhs_shape, &lhs_free);
    if !batch.is_empty() || !(1..=max_batch_rank + 1).contains(&rows.len()) {
        rows = dims![count(&rows)];
    }
    let (depth, columns) =
        (count(&pick(&lhs_shape, &lhs_depth)), count(&pick(&rhs_shape, &rhs_free)));
    if depth == 0 {
        return replace(cx.broadcast_to(cx.scalar(op.result, 0.0)?, &cx.shape(op.result)?)?);
    }

    let arranged = |operand: Value, axes: &[&[usize]], shape: &[&[usize]]| {
        let widened = cx.dtype(op.result).map_or(operand, |dtype| cx.real_values(operand, dtype));
        cx.reshape(cx.transpose(widened, &concat(axes))?, &concat(shape))
    };
    let x =
        arranged(op.lhs, &[&dims.lhs_batch, &lhs_free, &lhs_depth], &[&batch, &rows, &[depth]])?;
    let y =
        arranged(op.rhs, &[&dims.rhs_batch, &rhs_depth, &rhs_free], &[&batch, &[depth, columns]])?;
    if cx.dtype(op.result).is_ok_and(|dtype| !dtype.is_float()) {
        // No kernel multiplies matrices of plain integers, so each product is made, then summed.
        let x = cx.reshape(x, &[count(&batch), count(&rows), depth, 1])?;
        let terms =
            cx.binary(BinaryFn::Mul, x, cx.reshape(y, &[count(&batch), 1, depth, columns])?)?;
        return replace(
            cx.reshape(cx.reduce(tfl::Sum::KIND, terms, &[2], false)?, &cx.shape(op.result)?)?,
        );
    }
    let product =
        tfl::BatchMatmul { x, y, adj_x: false, adj_y: false, asymmetric_quantize_inputs: None };
    let product =
        cx.build(product, cx.ty(op.result).with_shape(&concat(&[&batch, &rows, &[columns]])));
    replace(cx.reshape(product, &cx.shape(op.result)?)?)
}
