//! Products in Einstein's notation, as products of matrices.

use reknit_ir::{DYNAMIC, are_compatible};
use reknit_passes::{import::tensorflow::build::transpose, prelude::*};

use super::options::{Opset, opset};

pub(super) const RULES: &[Rule] = rules![einsum_as_batch_matmul];

/// `Einsum(a, b)` → `BatchMatMulV2(a, b)`, between transposes and reshapes.
fn einsum_as_batch_matmul(cx: &Cx<'_>, op: Match<tf::Einsum>) -> Rewrite {
    let &[lhs, rhs] = &op.inputs[..] else { return Err(NoMatch) };
    require!(opset(cx.options()) != Opset::Xla, "XLA takes it as it is");
    let (left, right) = (cx.sizes(lhs)?, cx.sizes(rhs)?);
    let tf::Contraction { summed, product: dims, permutation } =
        op.contraction(&[left.len(), right.len()])?;
    require!(summed.iter().all(|it| it.is_empty()), "it sums an axis of one operand alone");
    let (rows, columns) = (dims.lhs_free(left.len()), dims.rhs_free(right.len()));
    let (batch, depth) = (pick(&left, &dims.lhs_batch), pick(&left, &dims.lhs_contracting));
    require!(
        batch == pick(&right, &dims.rhs_batch) && depth == pick(&right, &dims.rhs_contracting),
        "its operands differ in a size that they share"
    );
    let x = transpose(cx, lhs, &concat(&[&dims.lhs_batch, &rows, &dims.lhs_contracting]));
    let y = transpose(cx, rhs, &concat(&[&dims.rhs_batch, &dims.rhs_contracting, &columns]));
    let (rows, columns) = (pick(&left, &rows), pick(&right, &columns));
    // A lone matrix of weights is broadcast, so the axes before the last of the rows can stay.
    let (outer, inner) =
        rows.split_at(if batch.is_empty() { rows.len().saturating_sub(1) } else { 0 });
    let matrices = |outer: &[usize], first: &[usize], second: &[usize]| {
        concat(&[&batch, outer, &[joined(first), joined(second)]])
    };
    let product = tf::BatchMatMulV2 {
        x: reshape(cx, x, &matrices(outer, inner, &depth))?,
        y: reshape(cx, y, &matrices(&[], &depth, &columns))?,
        adj_x: false,
        adj_y: false,
        grad_x: None,
        grad_y: None,
    };
    let product = cx.build(product, cx.ty(op.result).with_shape(&matrices(outer, inner, &columns)));
    let result =
        transpose(cx, reshape(cx, product, &concat(&[&batch, &rows, &columns]))?, &permutation);
    require!(
        are_compatible(&cx.ty(result), &cx.ty(op.result)),
        "its equation gives a `{}`",
        cx.ty(result)
    );
    replace(match cx.ty(op.result) {
        ty if ty == cx.ty(result) => result,
        ty => cx.build(tf::Cast { x: result, Truncate: false }, ty),
    })
}

/// The size of one axis in the place of these.
fn joined(sizes: &[usize]) -> usize {
    if sizes.contains(&DYNAMIC) { DYNAMIC } else { count(sizes) }
}

fn reshape(cx: &Cx<'_>, input: Value, sizes: &[usize]) -> Attempt<Value> {
    let dynamic = |sizes: &[usize]| sizes.iter().filter(|&&it| it == DYNAMIC).count();
    if *cx.sizes(input)? == *sizes {
        return Ok(input);
    }
    require!(dynamic(sizes) <= 1, "a reshape would need several dynamic sizes");
    Ok(cx.tf_reshape(input, sizes))
}
