//! The kernels of the random ops. They draw what LiteRT draws for the same seeds. Without seeds it
//! draws anew at each run, and these still draw the same, so that two runs can be compared.

use std::f32::consts::TAU;

use super::*;

kernels! {
    RandomUniform => |op, call| draw(call, op.shape, [op.seed, op.seed2], |block| block.map(uniform)),
    RandomStandardNormal => |op, call| draw(call, op.shape, [op.seed, op.seed2], |[a, b, c, d]| {
        let ([a, b], [c, d]) = (normal(a, b), normal(c, d));
        [a, b, c, d]
    }),
    Multinomial => |op, call| multinomial(&op, call),
}

fn draw(
    call: &Call<'_>,
    shape: Value,
    seeds: [i64; 2],
    floats: fn([u32; 4]) -> [f32; 4],
) -> Result<Tensor> {
    let shape = sizes(call, shape)?;
    let count = shape::count(&shape);
    let values = blocks(call, seeds, count.div_ceil(4)).flat_map(floats).take(count);
    Ok(Tensor::from_floats(call.dtype(), &shape, values.map(f64::from).collect()))
}

fn multinomial(op: &Multinomial, call: &Call<'_>) -> Result<Tensor> {
    let ([batch, classes], samples) =
        (sizes_of(&call[op.logits])?, one_size(call, op.num_samples)?);
    ensure!(classes > 0, "there are no classes");
    let count = batch.saturating_mul(samples);
    // LiteRT sets aside this many blocks for each inference.
    let reserved = batch.saturating_mul(samples.next_multiple_of(4) * 2 * 256);
    let mut draws =
        blocks(call, [op.seed, op.seed2], reserved).flat_map(|[a, b, c, d]| [[a, b], [c, d]]);
    let mut chosen = Vec::with_capacity(count);
    for logits in call[op.logits].to_floats().chunks(classes) {
        let peak = logits.iter().copied().filter(|it| it.is_finite()).fold(f64::MIN, f64::max);
        let mut total = 0.0;
        let add = |logit: &f64| {
            total += if logit.is_finite() { libm::exp(logit - peak) } else { 0.0 };
            total
        };
        let totals: Vec<f64> = logits.iter().map(add).collect();
        for [high, low] in draws.by_ref().take(samples) {
            let bits = 1f64.to_bits() | u64::from(high & 0xF_FFFF) << 32 | u64::from(low);
            let target = (f64::from_bits(bits) - 1.0) * total;
            chosen.push(totals.partition_point(|&it| it <= target) as i128);
        }
    }
    Ok(Tensor::from_ints(call.dtype(), &[batch, samples], chosen))
}

/// The op's next blocks of random bits.
fn blocks(call: &Call<'_>, seeds: [i64; 2], count: usize) -> impl Iterator<Item = [u32; 4]> {
    let mut draws = call.state.draws.borrow_mut();
    // Ops without seeds must not draw alike, so each starts far beyond those that drew before it.
    let start = if seeds == [0, 0] { (draws.len() as u64) << 40 } else { 0 };
    let drawn = draws.entry(call.op.results[0]).or_insert(start);
    let first = std::mem::replace(drawn, drawn.saturating_add(count as u64));
    // LiteRT reads only the low half of a seed.
    let [key, stream] = seeds.map(|it| it as i32 as u64);
    (first..*drawn).map(move |counter| philox(key, [counter, stream]))
}

/// Philox 4×32 with ten rounds (Salmon et al., 2011).
fn philox(key: u64, counter: [u64; 2]) -> [u32; 4] {
    let halves = |wide: u64| [wide as u32, (wide >> 32) as u32];
    let (mut key, [[a, b], [c, d]]) = (halves(key), counter.map(halves));
    (0..10).fold([a, b, c, d], |[a, b, c, d], _| {
        let [first, second] =
            [(a, 0xD251_1F53), (c, 0xCD9E_8D57)].map(|(x, by)| halves(u64::from(x) * by));
        let mixed = [second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
        mixed
    })
}

/// In `[0, 1)`: the bits are the fraction of a float from 1 to 2.
fn uniform(bits: u32) -> f32 {
    f32::from_bits(1f32.to_bits() | bits & 0x7F_FFFF) - 1.0
}

/// The Box–Muller transform.
fn normal(a: u32, b: u32) -> [f32; 2] {
    let (radius, angle) = ((-2.0 * libm::logf(uniform(a).max(1e-7))).sqrt(), TAU * uniform(b));
    [radius * libm::sinf(angle), radius * libm::cosf(angle)]
}
