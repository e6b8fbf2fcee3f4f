//! The kernels of the `quant` dialects. None folds, as passes look for these ops.

use reknit_ir::quant::*;
use reknit_tensor::{Result, Tensor};

use crate::{Call, kernels};

kernels! {
    QuantizeCast | ForkQuantizeCast | TfQuantizeCast => |op, call| Ok(call[op.input].cast(call.dtype())),
    DequantizeCast | ForkDequantizeCast | TfDequantizeCast => |op, call| Ok(call[op.input].cast(call.dtype())),
    ForkStats | TfStats => |op, call| Ok(call[op.input].clone()),
}

/// The result of a storage cast, which neither decodes nor rounds.
pub(crate) fn storage_cast(call: &Call<'_>) -> Option<Result<Tensor>> {
    let cast = call.op.view::<Cast>().filter(|it| it.direction == Direction::Storage)?;
    Some(as_stored(call, call[cast.input].clone()))
}

/// Integers as the quantized result stores them. MLIR writes unsigned ones in a signless type.
pub(crate) fn as_stored(call: &Call<'_>, integers: Tensor) -> Result<Tensor> {
    let old = integers.dtype();
    match call.result().storage().filter(|new| !old.is_float() && !new.is_float()) {
        Some(new) if new != old && new.bits() == old.bits() => {
            Tensor::from_bytes(new, integers.shape(), integers.stored_bytes().clone())
        }
        _ => Ok(integers),
    }
}
