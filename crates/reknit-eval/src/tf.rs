//! The kernels of TensorFlow's ops, but for those that have a twin or name their function.

mod formulas;
mod indexing;
mod layers;

use reknit_ir::{IntoOp, Op, tf::*, tfl as builtin};
use reknit_tensor::{BinaryFn, DType, Dims, Result, Tensor, ensure, shape};

use crate::{
    Call, Kernels, fault, kernels,
    tfl::{axis, one_axis, scalar, sizes},
};

pub(crate) static FOLDED: &[Kernels] = &[KERNELS, formulas::KERNELS, indexing::KERNELS];
pub(crate) static UNFOLDED: &[Kernels] = &[PASSING, indexing::UNFOLDED, layers::KERNELS];
pub(crate) static SEVERAL: &[Kernels<Vec<Tensor>>] = &[LISTS, indexing::SEVERAL, layers::SEVERAL];

kernels! {
    Size => |op, call| Ok(integers(call.dtype(), &[], &[call[op.input].count()])),
    Concat => |op, call| {
        Tensor::concat(&call.all_operands()?[1..], one_axis(call, op.concat_dim, call[op.input].rank())?)
    },
    ConcatV2 => |op, call| {
        let mut parts = call.all_operands()?;
        parts.pop();
        let along = *op.rest.last().ok_or_else(|| fault("it has no axis"))?;
        Tensor::concat(&parts, one_axis(call, along, call[op.input].rank())?)
    },
}

// Rules remove these, which leaves a weight in its slot and makes no copy of it.
kernels! { PASSING -> Tensor {
    Identity | Snapshot | StopGradient | PreventGradient | CheckNumerics | EnsureShape
        | PlaceholderWithDefault | XlaSharding => |op, call| Ok(call[op.input].clone()),
}}

kernels! { LISTS -> Vec<Tensor> {
    IdentityN => |_, call| call.all_operands(),
    ShapeN => |_, call| {
        let measure = |it: &Tensor| integers(call.dtype(), &[it.rank()], it.shape());
        Ok(call.all_operands()?.iter().map(measure).collect())
    },
    // Like JAX's assertions, it is dropped from the model, and so from what that is held to.
    Assert | NoOp => |_, _| Ok(Vec::new()),
}}

fn integers(dtype: DType, shape: &[usize], values: &[usize]) -> Tensor {
    Tensor::from_ints(dtype, shape, values.iter().map(|&it| it as i128).collect())
}

/// Runs the kernel of a builtin op on some of the operands of `call`.
fn run_as(call: &Call<'_>, op: impl IntoOp) -> Result<Vec<Tensor>> {
    let op = &Op { results: call.op.results.clone(), ..op.into_op() };
    let operands = op.operands.iter().map(|&it| call.get(it).cloned()).collect();
    Call { op, operands, ..*call }.compute()
}

/// A vector as a tensor that broadcasts along the channels of `like`.
fn along_channels(op: &Op, vector: &Tensor, like: &Tensor) -> Result<Tensor> {
    let after = like.rank().saturating_sub(channel_axis(op, like.rank()) + 1);
    vector.reshape(&shape::concat(&[&[vector.count()], &vec![1; after]]))
}
