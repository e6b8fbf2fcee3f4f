//! Kernels of the ops that are other ops in a special case.

use reknit_ir::{Attr, Computes, chlo, stablehlo::*};
use reknit_tensor::{Comparison, Result, Tensor, UnaryFn, ensure};

use crate::{Call, fault, kernels};

kernels! {
    Dot => |op, call| {
        let [lhs, rhs] = [op.lhs, op.rhs].map(|operand| call[operand].cast(call.dtype()));
        lhs.dot(&rhs, &Dot::dimensions(lhs.rank()))
    },
    Broadcast => |op, call| call[op.operand].broadcast_to(call.shape()?),
    chlo::IsInf => |op, call| equals(&call[op.operand].unary(UnaryFn::Abs)?, f64::INFINITY),
    chlo::IsPosInf => |op, call| equals(&call[op.operand], f64::INFINITY),
    chlo::IsNegInf => |op, call| equals(&call[op.operand], f64::NEG_INFINITY),
    chlo::ConstantLike => |op, call| match (op.value, call[op.operand].shape()) {
        (Attr::Float(value, _), shape) => Ok(Tensor::splat(call.dtype(), shape, value.0)),
        (other, shape) => {
            let value = other.to_int().ok_or_else(|| fault("its value is no number"))?;
            Ok(Tensor::from_ints(call.dtype(), shape, vec![value.into()]))
        }
    },
}

fn equals(tensor: &Tensor, number: f64) -> Result<Tensor> {
    tensor.compare(Comparison::Eq, &Tensor::splat(tensor.dtype(), &[], number))
}

/// Runs one of CHLO's `broadcast_…` ops, if it is one.
pub(super) fn broadcasting(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    let kind = chlo::without_broadcast(call.op.kind)?;
    let result = || {
        let operands = call.all_operands()?;
        let rank = operands.iter().map(Tensor::rank).max().unwrap_or(0) as i64;
        let axes =
            call.op.attrs.get("broadcast_dimensions").and_then(Attr::to_ints).unwrap_or_default();
        ensure!(
            axes.iter().copied().eq(rank - axes.len() as i64..rank),
            "it does not broadcast as NumPy does"
        );
        match (&operands[..], kind.computes, call.op.view::<chlo::BroadcastCompare>()) {
            ([a, b], Some(Computes::Binary(function)), _) => a.binary(function, b),
            ([a, b], _, Some(compare)) => a.compare(compare.comparison_direction, b),
            ([condition, yes, no], ..) => condition.select(yes, no),
            _ => Err(fault("there is no kernel for this op")),
        }
    };
    Some(result().map(|it| vec![it]))
}
