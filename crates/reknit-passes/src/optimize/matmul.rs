use crate::{prelude::*, shared::layers};

pub(super) const RULES: &[Rule] = rules![matmul_to_dense, fold_transpose_into_matmul];
pub(super) const ADJOINTS: &[Rule] = rules![fold_transpose_into_matmul];
pub(super) const SPECIAL_PRODUCTS: &[Rule] =
    rules![matmul_to_sum, fold_rotation_into_matmul, dense_to_matmul];

/// `batch_matmul(x, w)` → `fully_connected(x, wᵀ)`, for a matrix of weights, or of four-bit
/// values, which only a dense layer takes.
fn matmul_to_dense(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    guard!(is_weight(cx, op.y) || cx.ty(op.y).storage() == Some(DType::I4));
    let shape = cx.shape(op.y)?;
    let (batch, matrix) = shape.split_at(shape.len() - 2);
    require!(count(batch) == 1, "the weights differ along the batch");
    let input =
        if op.adj_x { cx.transpose(op.x, &last_two_swapped(cx.rank(op.x)?))? } else { op.x };
    let filter =
        cx.transpose(cx.reshape(op.y, matrix)?, if op.adj_y { &[0, 1] } else { &[1, 0] })?;
    let mut output = cx.sizes(input)?;
    *output.last_mut().ok_or(NoMatch)? = cx.shape(filter)?[0];
    let mut dense = layers::dense(cx, input, filter, true);
    dense.asymmetric_quantize_inputs = op.asymmetric_quantize_inputs.filter(|&is_set| is_set);
    let product = cx.build(dense, cx.ty(op.result).with_shape(&output));
    replace(match cx.ty(product) == cx.ty(op.result) {
        true => product,
        false => cx.reshape(product, &cx.shape(op.result)?)?,
    })
}

/// Whether `value` is a constant, perhaps quantized and rearranged.
fn is_weight(cx: &Cx<'_>, value: Value) -> bool {
    earlier_forms(cx, value).any(|value| cx.constant(value).is_ok())
}

/// `value`, and what it was before it was quantized, dequantized or rearranged.
fn earlier_forms(cx: &Cx<'_>, value: Value) -> impl Iterator<Item = Value> {
    const STEPS: [reknit_ir::OpKind; 4] =
        [tfl::Quantize::KIND, tfl::Dequantize::KIND, tfl::Transpose::KIND, tfl::Reshape::KIND];
    let source = move |&value: &Value| {
        cx.def::<Op>(value).ok().filter(|op| STEPS.contains(&op.kind)).map(|op| op.operands[0])
    };
    std::iter::successors(Some(value), source).take(8)
}

/// `batch_matmul(x, transpose(y))` → `batch_matmul(x, y)` with `adj_y`, and the same for `x`.
fn fold_transpose_into_matmul(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let matmul = match untransposed(cx, op.x) {
        Ok(x) => tfl::BatchMatmul { x, adj_x: !op.adj_x, ..op.view },
        Err(_) => tfl::BatchMatmul { y: untransposed(cx, op.y)?, adj_y: !op.adj_y, ..op.view },
    };
    replace(cx.build(matmul, cx.ty(op.result)))
}

/// `batch_matmul(x, reshape(transpose(y)))` → `batch_matmul(x, reshape(y))` with `adj_y`, if the
/// transpose swaps the axes that become rows with those that become columns. The same for `x`.
fn fold_rotation_into_matmul(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let unrotated = |operand: Value| {
        let transpose = cx.def::<tfl::Transpose>(cx.def::<tfl::Reshape>(operand)?.input)?;
        let (permutation, from) = (cx.permutation(&transpose)?, cx.shape(transpose.input)?);
        let to = pick(&cx.shape(operand)?, &last_two_swapped(cx.rank(operand)?));
        let start = (0..from.len()).find(|&axis| permutation[axis] != axis).ok_or(NoMatch)?;
        let middle = permutation[start];
        guard!(permutation[start..].iter().copied().eq((middle..from.len()).chain(start..middle)));
        guard!(to.ends_with(&[count(&from[start..middle]), count(&from[middle..])]));
        require!(
            cx.has_one_user(operand) && cx.has_one_user(transpose.result),
            "the transpose is also used elsewhere"
        );
        cx.reshape(transpose.input, &to)
    };
    let matmul = match unrotated(op.x) {
        Ok(x) => tfl::BatchMatmul { x, adj_x: !op.adj_x, ..op.view },
        Err(_) => tfl::BatchMatmul { y: unrotated(op.y)?, adj_y: !op.adj_y, ..op.view },
    };
    replace(cx.build(matmul, cx.ty(op.result)))
}

/// `batch_matmul(ones, y)` → `sum(y)`, for a row of ones, and the same for a column on the right.
fn matmul_to_sum(cx: &Cx<'_>, op: Match<tfl::BatchMatmul>) -> Rewrite {
    let is_ones = |value: Value| cx.is_splat_of(value, 1.0);
    let (input, sums_rows) = match (is_ones(op.x), is_ones(op.y)) {
        (true, _) => (op.y, !op.adj_y),
        (_, true) => (op.x, op.adj_x),
        _ => return Err(NoMatch),
    };
    guard!(cx.dtype(input)? == cx.dtype(op.result)?);
    let (shape, result) = (cx.shape(input)?, cx.shape(op.result)?);
    let axis = shape.len() - 1 - usize::from(sums_rows);
    let summed = shape::reduced(&shape, &[axis], true);
    require!(count(&summed) == count(&result), "the product also repeats the sums");
    let sum = tfl::Sum { input, axes: cx.pseudo_const(cx.dims(&[axis]))?, keep_dims: true };
    replace(cx.reshape(cx.build(sum, cx.ty(input).with_shape(&summed)), &result)?)
}

/// `fully_connected(x, transpose(y))` → `batch_matmul(x, y)`, and `fully_connected(transpose(x), y)`
/// → `transpose(batch_matmul(y, x))`, if `y` holds no weights.
fn dense_to_matmul(cx: &Cx<'_>, op: Match<tfl::FullyConnected>) -> Rewrite {
    let (input, filter) = (untransposed(cx, op.input), untransposed(cx, op.filter));
    guard!(input.is_ok() && cx.rank(op.input)? == 2 || filter.is_ok());
    let is_computed = |value: Value| cx.is_float(value) && cx.constant(value).is_err();
    guard!(cx.is_float(op.input) && earlier_forms(cx, op.filter).all(is_computed));
    require!(
        cx.is_absent(op.bias) && op.fused_activation_function == Activation::None,
        "a `batch_matmul` has no bias and no activation"
    );
    let (mut shape, weights) = (cx.shape(op.input)?, cx.shape(op.filter)?);
    guard!((2..=tfl::BatchMatmul::KIND.kernel.max_rank).contains(&shape.len()));
    guard!(weights.len() == 2 && shape.pop() == Some(weights[1]));
    let product = |x, y, shape: &[usize]| {
        let asymmetric_quantize_inputs = op.asymmetric_quantize_inputs;
        let matmul =
            tfl::BatchMatmul { x, y, adj_x: false, adj_y: false, asymmetric_quantize_inputs };
        cx.build(matmul, cx.ty(op.result).with_shape(shape))
    };
    let result = match filter {
        Ok(y) => product(op.input, y, &concat(&[&shape, &weights[..1]])),
        Err(_) => cx.transpose(product(op.filter, input?, &[weights[0], shape[0]]), &[1, 0])?,
    };
    replace(cx.reshape(result, &cx.shape(op.result)?)?)
}

/// Matches a transpose of the last two axes, and gives its operand.
fn untransposed(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    let (input, permutation) = cx.transpose_of(value)?;
    guard!(permutation.len() >= 2 && permutation == last_two_swapped(permutation.len()));
    Ok(input)
}

fn last_two_swapped(rank: usize) -> Dims {
    (0..rank - 2).chain([rank - 1, rank - 2]).collect()
}
