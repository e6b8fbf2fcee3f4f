//! Kernels of the ops that take sizes as operands, or give them.

use reknit_ir::{Value, stablehlo::*};
use reknit_tensor::{DType, Dims, Edge, Result, Tensor, ensure, shape};

use crate::{Call, fault, kernels};

kernels! {
    GetDimensionSize => |op, call| {
        let size = call[op.operand].shape().get(op.dimension).ok_or_else(|| fault("its axis is out of range"))?;
        Ok(Tensor::splat(DType::I32, &[], *size as f64))
    },
    DynamicReshape => |op, call| call[op.operand].reshape(&result_shape(call, sizes(call, op.output_shape)?)?),
    DynamicIota => |op, call| {
        Tensor::iota(call.dtype(), &result_shape(call, sizes(call, op.output_shape)?)?, op.iota_dimension)
    },
    DynamicBroadcastInDim => |op, call| {
        let shape = result_shape(call, sizes(call, op.output_dimensions)?)?;
        call[op.operand].broadcast_in_dim(&shape, &op.broadcast_dimensions)
    },
    RealDynamicSlice => |op, call| {
        let (starts, limits) = (sizes(call, op.start_indices)?, sizes(call, op.limit_indices)?);
        let steps = starts.iter().zip(&limits).zip(sizes(call, op.strides)?);
        let shape: Dims = steps.map(|((start, limit), step)| limit.saturating_sub(*start).div_ceil(step.max(1))).collect();
        call[op.operand].slice(&starts, &shape, &call.ints(op.strides))
    },
    DynamicPad => |op, call| {
        let sides = call.ints(op.edge_padding_low).into_iter().zip(call.ints(op.edge_padding_high));
        let edges = sides.zip(sizes(call, op.interior_padding)?);
        let edges: Vec<_> = edges.map(|((low, high), interior)| Edge { low, high, interior }).collect();
        let padded = edges.iter().zip(call[op.operand].shape()).map(|(edge, &size)| edge.padded(size).unwrap_or(0));
        result_shape(call, padded.collect())?;
        call[op.operand].pad(&call[op.padding_value], &edges)
    },
    DynamicGather => |op, call| {
        call[op.operand].gather(&call[op.start_indices], &op.dimension_numbers, &sizes(call, op.slice_sizes)?)
    },
}

fn sizes(call: &Call<'_>, list: Value) -> Result<Dims> {
    let sizes = call.ints(list).into_iter().map(|it| usize::try_from(it).ok());
    sizes.collect::<Option<_>>().ok_or_else(|| fault("a size is negative"))
}

/// Sizes come from data, so they are checked before anything of that size is made.
fn result_shape(call: &Call<'_>, shape: Dims) -> Result<Dims> {
    let is_declared = call.result().shape().is_none_or(|it| shape::admits(it, &shape));
    ensure!(
        is_declared && i32::try_from(shape::count(&shape)).is_ok(),
        "its result cannot have the shape {shape:?}"
    );
    Ok(shape)
}
