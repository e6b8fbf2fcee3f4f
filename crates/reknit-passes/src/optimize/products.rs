//! The reshapes and transposes that exporters put around a `batch_matmul`.

use crate::{prelude::*, shared::layers};

pub(super) const RULES: &[Rule] = rules![
    unflatten_matmul_rows,
    swap_flattened_matmul,
    transposed_matmul_to_dense,
    fold_flattened_transpose_into_matmul,
    fold_transpose_after_matmul,
    move_matmul_constant_right,
];

/// The product that gives the transpose of `op`'s result: `(x · y)ᵀ = yᵀ · xᵀ`.
fn swapped(op: &tfl::BatchMatmul) -> tfl::BatchMatmul {
    tfl::BatchMatmul { x: op.y, y: op.x, adj_x: !op.adj_y, adj_y: !op.adj_x, ..*op }
}

/// `reshape(batch_matmul(reshape(x), y))` → `batch_matmul(x, y)`, for a single matrix `y`. What is
/// left of the first reshape joins the axes that are summed over.
fn unflatten_matmul_rows(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let op = cx.def::<tfl::BatchMatmul>(reshape.input)?;
    let x = cx.def::<tfl::Reshape>(op.x)?.input;
    let (y, product, wanted) = (cx.shape(op.y)?, cx.shape(op.result)?, cx.shape(reshape.result)?);
    let ([rows @ .., columns], [batch @ .., _, _]) = (&wanted[..], &y[..]) else {
        return Err(NoMatch);
    };
    guard!(!op.adj_x && count(batch) == 1);
    let ranks = y.len()..=tfl::BatchMatmul::KIND.kernel.max_rank;
    guard!(ranks.contains(&wanted.len()));
    let depth = *cx.shape(op.x)?.last().ok_or(NoMatch)?;
    let unflattened = concat(&[rows, &[depth]]);
    if product.last() == Some(columns) {
        cx.require_one_user(op.result)?;
        let x = cx.reshape(x, &unflattened)?;
        return replace(cx.build(tfl::BatchMatmul { x, ..op.view }, cx.ty(reshape.result)));
    }
    // The last axes split the columns, so only the first reshape can go.
    let shape = cx.shape(x)?;
    let (&last, rows) = shape.split_last().ok_or(NoMatch)?;
    guard!(last == depth && ranks.contains(&shape.len()) && wanted.starts_with(rows));
    cx.require_one_user(op.result)?;
    let ty = cx.ty(op.result).with_shape(&concat(&[rows, &product[product.len() - 1..]]));
    let input = cx.build(tfl::BatchMatmul { x, ..op.view }, ty);
    replace(cx.build(tfl::Reshape { input, ..reshape.view }, cx.ty(reshape.result)))
}

/// Matches `reshape(transpose(x))`, where it gives the transpose of `x` as a matrix, and gives `x`.
fn flattened_transpose(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let (x, order) = cx.transpose_of(cx.def::<tfl::Reshape>(value)?.input)?;
    let (&[rows, _], &[first, ..]) = (&cx.shape(value)?[..], &order[..]) else {
        return Err(NoMatch);
    };
    guard!(first > 0 && order.iter().copied().eq((first..order.len()).chain(0..first)));
    guard!(count(&cx.shape(x)?[first..]) == rows);
    Ok(x)
}

/// `transpose(reshape(batch_matmul(w, reshape(transpose(x)))))` → `batch_matmul(x, wᵀ)`, where the
/// transposes bring the last axis to the front and back.
fn swap_flattened_matmul(cx: &Cx<'_>, transpose: Match<tfl::Transpose>) -> Rewrite {
    let op = cx.def::<tfl::BatchMatmul>(cx.def::<tfl::Reshape>(transpose.input)?.input)?;
    let x = flattened_transpose(cx, op.y)?;
    let (shape, wanted) = (cx.shape(x)?, cx.shape(transpose.result)?);
    let (&[units, _], Some((&depth, rows))) = (&cx.shape(op.result)?[..], shape.split_last())
    else {
        return Err(NoMatch);
    };
    guard!(!op.adj_y && depth == cx.shape(op.y)?[0] && wanted == concat(&[rows, &[units]]));
    guard!(cx.permutation(&transpose)?.into_iter().eq((1..wanted.len()).chain([0])));
    guard!(wanted.len() <= tfl::BatchMatmul::KIND.kernel.max_rank);
    cx.require_one_user(transpose.input)?;
    cx.require_one_user(op.result)?;
    let product = tfl::BatchMatmul { x, adj_x: false, ..swapped(&op) };
    replace(cx.build(product, cx.ty(transpose.result)))
}

/// `batch_matmul(x, wᵀ)` → `fully_connected(x, w)`, for a matrix `w`. Also for weights with a
/// scale for each column, which only the dense kernel takes.
fn transposed_matmul_to_dense(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    guard!(!op.adj_x && !op.adj_y && cx.rank(op.y)? == 2);
    let filter = match cx.transpose_of(op.y) {
        Ok((filter, order)) if order[..] == [1, 0] => filter,
        _ => {
            let has_column_scales = cx.ty(op.y).quantization().is_some_and(|it| it.axis == Some(1));
            guard!(has_column_scales && cx.constant(op.y).is_ok());
            cx.transpose(op.y, &[1, 0])?
        }
    };
    let mut dense = layers::dense(cx, op.x, filter, true);
    dense.asymmetric_quantize_inputs = op.asymmetric_quantize_inputs;
    replace(cx.build(dense, cx.ty(op.result)))
}

/// `batch_matmul(x, reshape(transpose(y)))` → `batch_matmul(x, reshape(y))` with `adj_y`.
fn fold_flattened_transpose_into_matmul(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let input = flattened_transpose(cx, op.y)?;
    // `swap_flattened_matmul` does better where the result is reshaped and transposed back.
    let is_reshape = |&user: &reknit_ir::OpId| cx.body()[user].kind == tfl::Reshape::KIND;
    guard!(!cx.users(op.result).iter().any(is_reshape));
    guard!(cx.ty(input).quantization().is_none_or(|it| it.axis.is_none()));
    cx.require_one_user(op.y)?;
    let matrix = pick(&cx.shape(op.y)?, &[1, 0]);
    let shape = cx.pseudo_const(cx.dims(&matrix))?;
    let y = cx.build(tfl::Reshape { input, shape }, cx.ty(input).with_shape(&matrix));
    replace(cx.build(tfl::BatchMatmul { y, adj_y: !op.adj_y, ..op.view }, cx.ty(op.result)))
}

/// `batch_matmul(x, y)ᵀ` → `batch_matmul(yᵀ, xᵀ)`, unless that puts weights on the left.
fn fold_transpose_after_matmul(cx: &Cx<'_>, transpose: Match<tfl::Transpose>) -> Rewrite {
    let op = cx.def::<tfl::BatchMatmul>(transpose.input)?;
    let order = cx.permutation(&transpose)?;
    let batch = order.len().checked_sub(2).ok_or(NoMatch)?;
    guard!(order.into_iter().eq((0..batch).chain([batch + 1, batch])));
    guard!(cx.constant(op.y).is_err() && cx.dtype(op.x)? == cx.dtype(op.y)?);
    cx.require_one_user(op.result)?;
    replace(cx.build(swapped(&op), cx.ty(transpose.result)))
}

/// `batch_matmul(c, x)` → `batch_matmul(xᵀ, cᵀ)ᵀ` for matrices, so that `c` can become weights.
fn move_matmul_constant_right(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    guard!(cx.is_plain_constant(op.x) && cx.constant(op.y).is_err());
    let &[rows, columns] = &cx.shape(op.result)?[..] else { return Err(NoMatch) };
    guard!(cx.dtype(op.x)? == cx.dtype(op.y)?);
    let product = cx.build(swapped(&op), cx.ty(op.result).with_shape(&[columns, rows]));
    replace(cx.transpose(product, &[1, 0])?)
}
