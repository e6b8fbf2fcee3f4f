//! The kernels of the ops that read or write at indices, or find them.

use reknit_ir::Value;
use reknit_tensor::Comparison;

use super::*;
use crate::tfl::{scatter::rows, take};

kernels! {
    GatherV2 => |op, call| {
        let (params, indices) = (&call[op.params], &call[op.indices]);
        let batch_dims = op.batch_dims + if op.batch_dims < 0 { indices.rank() as i64 } else { 0 };
        take(params, indices, one_axis(call, op.axis, params.rank())?, batch_dims as usize)
    },
}

kernels! { UNFOLDED -> Tensor {
    TensorScatterUpdate => |_, call| scatter(call, None),
    TensorScatterAdd => |_, call| scatter(call, Some(BinaryFn::Add)),
    TensorScatterSub => |_, call| scatter(call, Some(BinaryFn::Sub)),
    TensorScatterMax => |_, call| scatter(call, Some(BinaryFn::Max)),
    TensorScatterMin => |_, call| scatter(call, Some(BinaryFn::Min)),
    Roll => |op, call| {
        let mut shifts = call.ints(op.shift).into_iter().zip(call.ints(op.axis));
        shifts.try_fold(call[op.input].clone(), |input, (shift, along)| {
            let along = shape::axis(along, input.rank()).ok_or_else(|| fault("an axis is out of range"))?;
            let size = input.shape()[along];
            let sources = (0..size as i128).map(|at| (at - i128::from(shift)).rem_euclid(size as i128));
            take(&input, &Tensor::from_ints(DType::I64, &[size], sources.collect()), along, 0)
        })
    },
    XlaGather => |op, call| {
        let dims = op.dims().ok_or_else(|| fault("its dimension numbers are malformed"))?;
        call[op.operand].gather(&call[op.start_indices], &dims, &sizes(call, op.slice_sizes)?)
    },
    MatrixDiagV2 | MatrixDiagV3 => |op, call| {
        expect(call, &[(op.k, 0.0), (op.rows, -1.0), (op.columns, -1.0), (op.padding_value, 0.0)])?;
        Ok(run_as(call, builtin::MatrixDiag { diagonal: op.input })?.remove(0))
    },
    MatrixSetDiagV2 | MatrixSetDiagV3 => |op, call| {
        expect(call, &[(op.k, 0.0)])?;
        Ok(run_as(call, builtin::MatrixSetDiag { input: op.input, diagonal: op.diagonal })?.remove(0))
    },
    MatrixBandPart => |op, call| {
        let input = &call[op.input];
        let index = |back| Tensor::iota(DType::I64, input.shape(), axis(back, input.rank())?);
        let within = |band: Tensor, (from, to, limit): (i32, i32, Value)| match call.ints(limit)[..] {
            [limit] if limit >= 0 => {
                let distance = index(from)?.binary(BinaryFn::Sub, &index(to)?)?;
                distance.compare(Comparison::Le, &scalar(&distance, limit as f64))?.select(&band, &scalar(input, 0.0))
            }
            _ => Ok(band),
        };
        [(-2, -1, op.lower), (-1, -2, op.upper)].into_iter().try_fold(input.clone(), within)
    },
}}

kernels! { SEVERAL -> Vec<Tensor> {
    NonMaxSuppressionV3 | NonMaxSuppressionV4 | NonMaxSuppressionV5 => |_, call| unpadded_boxes(call),
    ApproxTopK => |op, call| {
        let input = &call[op.input];
        let is_last = shape::axis(op.reduction_dimension, input.rank()) == input.rank().checked_sub(1);
        ensure!(op.is_max_k && op.aggregate_to_topk && is_last, "there is a kernel only for the greatest along the last axis");
        // No operand is one of the op's own results, so this one is never taken for another.
        let top = builtin::TopKV2 { input: op.input, k: call.op.results[0] }.into_op();
        let operands = vec![Some(input.clone()), Some(Tensor::splat(DType::I32, &[], op.k as f64))];
        Call { op: &Op { results: call.op.results.clone(), ..top }, operands, ..*call }.compute()
    },
}}

fn expect(call: &Call<'_>, numbers: &[(Value, f64)]) -> Result<()> {
    ensure!(
        numbers.iter().all(|&(operand, number)| call[operand].all(|it| it == number)),
        "there is a kernel only for the main diagonal of a square matrix"
    );
    Ok(())
}

fn scatter(call: &Call<'_>, function: Option<BinaryFn>) -> Result<Tensor> {
    let [input, indices, updates] = [0, 1, 2].map(|at| &call[call.op.operands[at]]);
    let depth = indices.shape().last().copied().unwrap_or(0);
    ensure!((1..=input.rank()).contains(&depth), "the indices do not fit the shape");
    let (outer, inner) = input.shape().split_at(depth);
    input.scatter_rows(function, updates, &rows(indices, outer)?, shape::count(inner))
}

/// With padding, the op runs as its twin.
fn unpadded_boxes(call: &Call<'_>) -> Result<Vec<Tensor>> {
    let kind = call.op.kind.twin.unwrap_or(builtin::NonMaxSuppressionV4::KIND);
    let mut lists = run_as(call, Op { kind, ..call.op.clone() })?;
    let count = lists.pop().ok_or_else(|| fault("the op is malformed"))?;
    let length = count.splat_value().unwrap_or(0.0) as usize;
    let cut = lists.iter().map(|it| it.slice(&[0], &[length], &[1]));
    cut.chain([Ok(count)]).take(call.op.results.len()).collect()
}
