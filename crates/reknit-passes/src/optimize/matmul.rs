use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![matmul_to_dense, fold_transpose_into_matmul];
pub(super) const ADJOINTS: &[Rule] = rules![fold_transpose_into_matmul];

/// `batch_matmul(x, w)` → `fully_connected(x, wᵀ)`, for a matrix of weights.
fn matmul_to_dense(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    guard!(is_weight(cx, op.y));
    let shape = cx.shape(op.y)?;
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    require!(count(batch) == 1, "the weights differ along the batch");
    let input =
        if op.adj_x { cx.transpose(op.x, &last_two_swapped(cx.rank(op.x)?))? } else { op.x };
    let filter =
        cx.transpose(cx.reshape(op.y, matrix)?, if op.adj_y { &[0, 1] } else { &[1, 0] })?;
    let mut output = cx.shape(input)?;
    *output.last_mut().ok_or(NoMatch)? = cx.shape(filter)?[0];
    let dense = tfl::FullyConnected {
        input,
        filter,
        bias: cx.absent(),
        fused_activation_function: Activation::None,
        weights_format: tfl::WeightsFormat::Default,
        keep_num_dims: output.len() > 2,
        asymmetric_quantize_inputs: op.asymmetric_quantize_inputs,
    };
    replace(
        cx.reshape(cx.build(dense, cx.ty(op.result).with_shape(&output)), &cx.shape(op.result)?)?,
    )
}

/// Whether `value` is a constant, perhaps quantized and rearranged.
fn is_weight(cx: &Cx<'_>, value: Value) -> bool {
    const STEPS: [reknit_ir::OpKind; 4] =
        [tfl::Quantize::KIND, tfl::Dequantize::KIND, tfl::Transpose::KIND, tfl::Reshape::KIND];
    let source = |&value: &Value| {
        cx.def::<Op>(value).ok().filter(|op| STEPS.contains(&op.kind)).map(|op| op.operands[0])
    };
    std::iter::successors(Some(value), source).take(8).any(|value| cx.constant(value).is_ok())
}

/// `batch_matmul(x, transpose(y))` → `batch_matmul(x, y)` with `adj_y`, and the same for `x`.
fn fold_transpose_into_matmul(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let untransposed = |operand: Value| {
        let transpose = cx.def::<tfl::Transpose>(operand)?;
        guard!(cx.permutation(&transpose)? == last_two_swapped(cx.rank(operand)?));
        Ok(transpose.input)
    };
    let matmul = match untransposed(op.x) {
        Ok(x) => tfl::BatchMatmul { x, adj_x: !op.adj_x, ..op.view },
        Err(_) => tfl::BatchMatmul { y: untransposed(op.y)?, adj_y: !op.adj_y, ..op.view },
    };
    replace(cx.build(matmul, cx.ty(op.result)))
}

fn last_two_swapped(rank: usize) -> Dims {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}
