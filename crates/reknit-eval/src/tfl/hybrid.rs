//! Ops that take or give floats, and keep their weights quantized.

use reknit_ir::interfaces::Affine;

use super::*;

/// The input of a hybrid layer, rounded as LiteRT's kernel rounds it.
pub(crate) fn rounded_input(call: &Call<'_>) -> Option<Tensor> {
    let (layer, body) = (call.op.view::<Affine>()?, call.body);
    let (input, filter) = (call.get(layer.input())?, &body[layer.filter()]);
    // Weights in blocks have a plain type, as their scales lie in their encoding.
    let is_in_blocks = filter.dtype() == Some(DType::I4);
    if filter.quantization().is_none() && !is_in_blocks {
        return None;
    }
    let (length, is_asymmetric) = match layer.view::<FullyConnected>() {
        _ if body[layer.input()].dtype() != Some(DType::F32) => return None,
        Some(dense) => (
            *call[dense.filter].shape().last()?,
            is_in_blocks || dense.asymmetric_quantize_inputs == Some(true),
        ),
        None => (shape::count(input.shape().get(1..)?), filter.quantization()?.axis.is_some()),
    };
    Some(input.rounded_by_runs(length, !is_asymmetric))
}

/// The rows of a table that is quantized or left out. Only those that are taken become floats.
pub(crate) fn lookup(call: &Call<'_>) -> Result<Option<Tensor>> {
    let Some(op) = call.op.view::<EmbeddingLookup>() else { return Ok(None) };
    if call.get(op.value).is_none()
        && let Some((_, table)) = crate::float_table(call.body, call.op)
    {
        let row = |at: i64| usize::try_from(at).ok().filter(|&it| it < table.shape()[0]);
        let rows: Option<Vec<_>> = call.ints(op.lookup).into_iter().map(row).collect();
        let rows = rows.ok_or_else(|| fault("an index is out of range"))?;
        return call.env.rows(table, &rows).map(Some);
    }
    let rows = |table: &Tensor| take(table, &call[op.lookup], 0, 0);
    match call.affine(&call.body[op.value])?.filter(|_| call.result().dtype() == Some(DType::F32)) {
        Some(mut affine) => {
            if affine.axis == Some(0) {
                (affine.scales, affine.zero_points) =
                    (rows(&affine.scales)?, rows(&affine.zero_points)?);
            }
            affine.dequantize(&rows(&call[op.value])?).map(Some)
        }
        None => Ok(None),
    }
}
