//! Functions of the elements at one index.

use reknit_ir::Value;

use super::*;

kernels! {
    Inv | Reciprocal => |op, call| scalar(&call[op.x], 1.0).binary(BinaryFn::Div, &call[op.x]),
    OnesLike => |op, call| Ok(Tensor::splat(call.dtype(), call[op.x].shape(), 1.0)),
    IsFinite => |op, call| map(call, [op.x], |[x]| x.is_finite().into()),
    IsInf => |op, call| map(call, [op.x], |[x]| x.is_infinite().into()),
    IsNan => |op, call| map(call, [op.x], |[x]| x.is_nan().into()),
    Selu => |op, call| map(call, [op.x], |[x]| SELU_SCALE * if x > 0.0 { x } else { SELU_ALPHA * x.exp_m1() }),
    Softplus => |op, call| map(call, [op.x], |[x]| (-x.abs()).exp().ln_1p() + x.max(0.0)),
    Softsign => |op, call| map(call, [op.x], |[x]| x / (1.0 + x.abs())),
    TruncateDiv => |op, call| match call.dtype().is_float() {
        true => map(call, [op.x, op.y], |[x, y]| (x / y).trunc()),
        false => call[op.x].binary(BinaryFn::Div, &call[op.y]),
    },
    DivNoNan => |op, call| map(call, [op.x, op.y], |[x, y]| if y == 0.0 { 0.0 } else { x / y }),
    MulNoNan => |op, call| map(call, [op.x, op.y], |[x, y]| if y == 0.0 { 0.0 } else { x * y }),
    Xdivy => |op, call| map(call, [op.x, op.y], |[x, y]| if x == 0.0 { 0.0 } else { x / y }),
    Xlogy => |op, call| map(call, [op.x, op.y], |[x, y]| if x == 0.0 { 0.0 } else { x * y.ln() }),
    Xlog1py => |op, call| map(call, [op.x, op.y], |[x, y]| if x == 0.0 { 0.0 } else { x * y.ln_1p() }),
    ClipByValue => |op, call| call[op.x].binary(BinaryFn::Min, &call[op.high])?.binary(BinaryFn::Max, &call[op.low]),
    ReluGrad => |op, call| map(call, [op.dy, op.x], |[dy, x]| if x > 0.0 { dy } else { 0.0 }),
    RsqrtGrad => |op, call| map(call, [op.y, op.dy], |[y, dy]| -0.5 * dy * y.powi(3)),
    SigmoidGrad => |op, call| map(call, [op.y, op.dy], |[y, dy]| dy * y * (1.0 - y)),
    SqrtGrad => |op, call| map(call, [op.y, op.dy], |[y, dy]| 0.5 * dy / y),
    TanhGrad => |op, call| map(call, [op.y, op.dy], |[y, dy]| dy * (1.0 - y * y)),
    BiasAdd | BiasAddV1 => |op, call| {
        call[op.value].binary(BinaryFn::Add, &along_channels(call.op, &call[op.bias], &call[op.value])?)
    },
    FakeQuantWithMinMaxArgs => |op, call| {
        let round = fake_quant(op.num_bits, op.narrow_range);
        map(call, [op.input], |[x]| round([x, op.min.into(), op.max.into()]))
    },
    FakeQuantWithMinMaxVars | FakeQuantWithMinMaxVarsPerChannel => |op, call| {
        map(call, [op.input, op.min, op.max], fake_quant(op.num_bits, op.narrow_range))
    },
}

/// Applies a function of floats to operands that broadcast.
fn map<const N: usize>(
    call: &Call<'_>,
    operands: [Value; N],
    function: impl Fn([f64; N]) -> f64,
) -> Result<Tensor> {
    let shape =
        operands.iter().try_fold(Dims::new(), |all, &it| shape::broadcast(&all, call[it].shape()));
    let shape = shape.ok_or_else(|| fault("the operands do not broadcast"))?;
    // Splats stay splats, however large.
    let are_splats = operands.iter().all(|&it| call[it].is_splat());
    let column = |&operand: &Value| match call[operand].splat_value().filter(|_| are_splats) {
        Some(number) => Ok(vec![number]),
        None => call[operand].broadcast_to(&shape).map(|it| it.to_floats()),
    };
    let columns = operands.iter().map(column).collect::<Result<Vec<_>>>()?;
    let values =
        (0..columns[0].len()).map(|at| function(std::array::from_fn(|it| columns[it][at])));
    Ok(Tensor::from_floats(DType::F64, &shape, values.collect()).cast(call.dtype()))
}

/// The function of `[x, min, max]`. The range is first moved so that zero is one of its steps.
fn fake_quant(bits: i64, is_narrow: bool) -> impl Fn([f64; 3]) -> f64 {
    let (first, last) = (f32::from(is_narrow), (bits as f32).exp2() - 1.0);
    move |numbers| {
        let [x, min, max] = numbers.map(|it| it as f32);
        let scale = (max - min) / (last - first);
        let zero = (first - min / scale).max(first).min(last).round();
        let steps = (x / scale + 0.5).floor().max(first - zero).min(last - zero);
        (steps * scale).into()
    }
}
