//! The kernels of TensorFlow's ops, but for those that have a twin or name their function.

use reknit_ir::tf::*;
use reknit_tensor::{Result, Tensor};

use crate::{Kernels, kernels};

pub(crate) static UNFOLDED: &[Kernels] = &[PASSING];

kernels! {
    Size => |op, call| Ok(Tensor::from_ints(call.dtype(), &[], vec![call[op.input].count() as i128])),
}

// Rules remove these, which keeps a weight a slot and not a copy of one.
kernels! { PASSING -> Tensor {
    Identity | Snapshot | StopGradient | PreventGradient | CheckNumerics | EnsureShape
        | PlaceholderWithDefault | XlaSharding => |op, call| Result::Ok(call[op.input].clone()),
}}

kernels! { SEVERAL -> Vec<Tensor> {
    IdentityN => |_, call| call.all_operands(),
    NoOp => |_, _| Ok(Vec::new()),
}}
