//! Functions whose 16-bit kernels interpolate a table, and so lose much where the function is steep.

use super::*;

const SEGMENTS: usize = 512;
const SEGMENT_BITS: u32 = 7;

/// The stored result of such a kernel; none for any other op.
pub(crate) fn interpolated(call: &Call<'_>) -> Option<Result<Tensor>> {
    let op = call.op;
    let parameters = |values: &[Value]| {
        let ty = call.body[*values.first()?].quantization()?;
        ty.per_tensor().filter(|_| ty.storage == DType::I16)
    };
    let has_table = [Exp::KIND, Gelu::KIND, Rsqrt::KIND].contains(&op.kind);
    let input = parameters(&op.operands).filter(|_| has_table)?;
    let table = table(call, input, parameters(&op.results)?.0);
    let look_up = |table: &[i128], stored: i128| {
        let at = (SEGMENTS as i128 / 2 + (stored >> SEGMENT_BITS)) as usize;
        let rise = (table[at + 1] - table[at]) * (stored & ((1 << SEGMENT_BITS) - 1));
        table[at] + ((rise + (1 << (SEGMENT_BITS - 1))) >> SEGMENT_BITS)
    };
    let input = &call[op.operands[0]];
    Some(table.map(|table| {
        let values = input.to_ints().into_iter().map(|it| look_up(&table, it));
        Tensor::from_ints(DType::I16, input.shape(), values.collect())
    }))
}

/// The ends of the segments over the input's whole range, each moved to halve the error at its middle.
fn table(call: &Call<'_>, (scale, zero_point): (f64, i64), result_scale: f64) -> Result<Vec<i128>> {
    let (low, high) = DType::I16.range();
    let point = |half: usize| {
        scale * (low - zero_point as f64 + (high - low) * half as f64 / (2 * SEGMENTS) as f64)
    };
    let points: Vec<f64> = (0..=2 * SEGMENTS).map(point).collect();
    let operands = vec![Some(Tensor::from_floats(DType::F32, &[points.len()], points))];
    let values = Call { operands, trusts_sizes: false, ..*call }.compute()?[0].to_floats();
    // Beyond its domain, a root's inverse is the greatest value.
    let real = |it: f64| {
        if it.is_finite() || call.op.kind != Rsqrt::KIND { it } else { high * result_scale }
    };
    let steps = |half: usize| real(values[half]) * (high - low + 1.0) / (high - low) / result_scale;
    let end = |at: usize| {
        let start = steps(2 * at).round();
        let error = match at {
            SEGMENTS => 0.0,
            _ => ((steps(2 * at + 2) + start) / 2.0).round() - steps(2 * at + 1).round(),
        };
        let moved = start - (error / 2.0).round();
        (if moved.is_nan() { high } else { moved.clamp(low, high) }) as i128
    };
    Ok((0..=SEGMENTS).map(end).collect())
}
