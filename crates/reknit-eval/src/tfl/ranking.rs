//! The kernels of the ops that choose some elements, and tell which.

use rustc_hash::FxHashMap;

use super::{layout::vector, *};

kernels! { KERNELS -> Vec<Tensor> {
    TopKV2 => |op, call| {
        let (values, indices) = top_k(&call[op.input], one_size(call, op.k)?)?;
        Ok(vec![values, indices.cast(index_type(call))])
    },
    Unique => |op, call| {
        let (input, mut firsts, mut seen) = (call[op.input].expanded(), Vec::new(), FxHashMap::default());
        // Adding zero makes the two zeros of floats one.
        let keys = input.binary(BinaryFn::Add, &scalar(&input, 0.0))?.expanded();
        let number = |(at, key)| *seen.entry(key).or_insert_with(|| {
            firsts.push(at);
            firsts.len() - 1
        });
        let numbers: Vec<usize> = keys.stored_bytes().chunks(keys.dtype().size()).enumerate().map(number).collect();
        Ok(vec![take(&input, &vector(DType::I64, &firsts), 0, 0)?, vector(index_type(call), &numbers)])
    },
    HashtableLookup => |op, call| {
        let (keys, values) = (call.ints(op.keys), &call[op.values]);
        let found: Vec<_> = call.ints(op.lookup).iter().map(|key| keys.binary_search(key).ok()).collect();
        let zeros = Tensor::splat(values.dtype(), &shape::reduced(values.shape(), &[0], true), 0.0);
        let rows: Dims = found.iter().map(|row| row.unwrap_or(keys.len())).collect();
        let hits: Dims = found.iter().map(|row| row.is_some().into()).collect();
        let table = Tensor::concat(&[values.clone(), zeros], 0)?;
        Ok(vec![take(&table, &vector(DType::I64, &rows), 0, 0)?, vector(DType::U8, &hits)])
    },
    NonMaxSuppressionV4 => |_, call| suppress(call, 0.0).map(|[indices, _, count]| vec![indices, count]),
    NonMaxSuppressionV5 => |op, call| suppress(call, number(&call[op.soft_nms_sigma])?).map(Vec::from),
}}

fn index_type(call: &Call<'_>) -> DType {
    call.result_at(1).dtype().unwrap_or(DType::I32)
}

fn number(tensor: &Tensor) -> Result<f32> {
    tensor.splat_value().map(|it| it as f32).ok_or_else(|| fault("expected one number"))
}

/// Of equal elements, the first comes first.
fn top_k(input: &Tensor, k: usize) -> Result<(Tensor, Tensor)> {
    let last = axis(-1, input.rank())?;
    let length = input.shape()[last];
    ensure!(k <= length, "`k` must be at most {length}");
    let best = |row: &[f64]| {
        let mut order: Vec<usize> = (0..length).collect();
        order.sort_by(|&a, &b| (row[b] + 0.0).total_cmp(&(row[a] + 0.0)));
        order.into_iter().take(k).map(|at| at as i128)
    };
    let indices = input.to_floats().chunks(length.max(1)).flat_map(best).collect();
    let shape = shape::concat(&[&input.shape()[..last], &[k]]);
    let indices = Tensor::from_ints(DType::I32, &shape, indices);
    Ok((take(input, &indices, last, last)?, indices))
}

/// The indices of the chosen boxes and their scores, both padded with zeros, and their number.
fn suppress(call: &Call<'_>, sigma: f32) -> Result<[Tensor; 3]> {
    let operand = |at: usize| &call[call.op.operands[at]];
    let ([count, corners], most) = (sizes_of(operand(0))?, one_size(call, call.op.operands[2])?);
    ensure!(corners == 4 && operand(1).count() == count, "each box needs four numbers and a score");
    let (most_overlap, least_score) = (number(operand(3))?, number(operand(4))?);
    let [boxes, scores] = [0, 1]
        .map(|at| operand(at).to_floats().into_iter().map(|it| it as f32).collect::<Vec<_>>());

    let mut candidates: Vec<(usize, f32)> = scores.into_iter().enumerate().collect();
    let (mut indices, mut scores) = (Vec::new(), Vec::new());
    while indices.len() < most {
        candidates.retain(|&(_, score)| score > least_score);
        let Some(&(best, score)) = candidates.iter().min_by(|a, b| b.1.total_cmp(&a.1)) else {
            break;
        };
        indices.push(best as f64);
        scores.push(score.into());
        candidates.retain_mut(|(other, score)| {
            let overlap = overlap(&boxes[4 * best..], &boxes[4 * *other..]);
            if sigma > 0.0 {
                *score *= (-0.5 / sigma * overlap * overlap).exp();
            }
            *other != best && overlap < most_overlap
        });
    }
    let chosen = Tensor::splat(DType::I32, &[], indices.len() as f64);
    let [indices, scores] =
        [(DType::I32, indices), (DType::F32, scores)].map(|(dtype, mut all)| {
            all.resize(most, 0.0);
            Tensor::from_floats(dtype, &[most], all)
        });
    Ok([indices, scores, chosen])
}

/// The area that two boxes share, over the area that they cover. Each starts with two corners.
fn overlap(a: &[f32], b: &[f32]) -> f32 {
    let span = |it: &[f32], axis: usize| (it[axis].min(it[axis + 2]), it[axis].max(it[axis + 2]));
    let shared = |a: &[f32], b: &[f32]| -> f32 {
        let length = |axis| {
            let (a, b) = (span(a, axis), span(b, axis));
            (a.1.min(b.1) - a.0.max(b.0)).max(0.0)
        };
        length(0) * length(1)
    };
    let both = shared(a, b);
    if both > 0.0 { both / (shared(a, a) + shared(b, b) - both) } else { 0.0 }
}
