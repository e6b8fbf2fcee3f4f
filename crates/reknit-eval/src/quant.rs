//! The kernels of the `quant` dialects. None folds, as passes look for these ops.

use reknit_ir::{Body, Symbol, Value, quant::*};
use reknit_tensor::{Affine, Result, Tensor};

use crate::{Call, fault, frame::Frame, kernels};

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

/// Runs a call. One of TensorFlow's may have quantized values where its function has floats.
pub(crate) fn call(call: &Call<'_>, callee: &Symbol) -> Result<Vec<Tensor>> {
    let body = call.env.function(callee).ok_or_else(|| fault("the callee has no body"))?;
    type Conversion = fn(&Affine, &Tensor) -> Result<Tensor>;
    let cross =
        |mut tensors: Vec<Tensor>, outer: &[Value], inner: &[Value], convert: Conversion| {
            for ((tensor, &outer), &inner) in tensors.iter_mut().zip(outer).zip(inner) {
                if body[inner].quantization().is_none()
                    && let Some(affine) = call.affine(&call.body[outer])?
                {
                    *tensor = convert(&affine, tensor)?;
                }
            }
            Ok(tensors)
        };
    let (parameters, returned) = (body.arguments(Body::ENTRY), body.results(Body::ENTRY));
    let arguments = cross(call.all_operands()?, &call.op.operands, parameters, Affine::dequantize)?;
    let results = Frame::new(&body, call.env, call.state).run(Body::ENTRY, arguments)?;
    cross(results, &call.op.results, returned, Affine::quantize)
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
