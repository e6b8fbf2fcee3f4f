//! The random numbers that follow from a seed, as dropout in Keras draws them. They are TensorFlow's own,
//! bit for bit: Philox 4×32 with ten rounds (Salmon et al., 2011). Every word is held in an `i32`.

use reknit_tensor::Tensor;

use super::prelude::*;

pub(super) const FORMULAS: Formulas = &[(tf::StatelessRandomUniformV2::KIND, uniform)];

const ROUNDS: usize = 10;
const MULTIPLIERS: [u32; 2] = [0xD251_1F53, 0xCD9E_8D57];
/// What each round adds to the key.
const KEY_STEPS: [u32; 2] = [0x9E37_79B9, 0xBB67_AE85];
/// The key with which TensorFlow scrambles the seeds.
const SEEDING_KEY: [u32; 2] = [0x3EC8_F720, 0x0246_1E29];
/// TensorFlow's numbers for Philox, and for the device's choice, which is Philox on a CPU.
const PHILOX: [i64; 2] = [1, 3];

fn uniform(call: Call<'_>) -> Results<'_> {
    let ([sizes, key, counter, algorithm], cx) = (call.operands()?, call.cx);
    let seeding = cx.def::<tf::StatelessRandomGetKeyCounter>(key.value).ok();
    let seeding = seeding.filter(|it| cx.body()[it.id].results[..] == [key.value, counter.value]);
    let seeds =
        seeding.ok_or_else(|| blocked!("its key and its counter do not come from a seed"))?.seed;
    require!(
        cx.ints(algorithm.value).is_ok_and(|it| it.iter().all(|it| PHILOX.contains(it))),
        "its algorithm is not Philox"
    );
    require!(cx.dtype(call.op.results[0])? == DType::F32, "its numbers are not `f32`");

    let seeds = Expr::plain(cx, seeds)?.cast(DType::I64).bitcast(DType::I32).reshape([1, 4]);
    let scrambled = philox(seeds, words(cx, SEEDING_KEY));
    let shape = call.listed_shape(sizes)?;
    let (count, blocks) = (Size::product(&shape), Size::product(&shape).ceil_div(4));
    let numbers = Expr::iota(cx, blocks).unsqueeze(1).pad_axis(1, [0.into(), 1.into()], 0);
    let stream = scrambled.narrow(1, 2, 2).broadcast_to([blocks, 2.into()]);
    let bits = philox(Expr::concat(&[numbers, stream], 1), scrambled.narrow(1, 0, 2));
    // The low 23 bits are the fraction.
    let fractions = (bits - bits.shift_right(bits.filled(23)) * (1_i64 << 23)).cast(DType::F32)
        / f64::from(1 << 23);
    Ok(vec![fractions.flatten(0..2).narrow(0, 0, count).reshape(shape)])
}

fn words<'a>(cx: &'a Cx<'a>, pair: [u32; 2]) -> Expr<'a> {
    Expr::constant(cx, Tensor::from_ints(DType::I32, &[1, 2], pair.map(i128::from).to_vec()))
}

/// Four random words for each row of four `counters`, by a `[1, 2]` key.
fn philox<'a>(counters: Expr<'a>, key: Expr<'a>) -> Expr<'a> {
    let (cx, pairs) = (key.cx(), counters.regroup(1..2, [2, 2]));
    let (mut even, mut odd) = (pairs.at(2, 0), pairs.at(2, 1));
    let [key, steps] = [key, words(cx, KEY_STEPS)].map(|it| it.cast(DType::I64));
    for round in 0..ROUNDS {
        let [low, high] = products(even, words(cx, MULTIPLIERS)).map(|it| it.flip(&[1]));
        (even, odd) = (high.xor(odd).xor((key + steps * round as i64).cast(DType::I32)), low);
    }
    Expr::stack(&[even, odd], 2).flatten(1..3)
}

/// The low and the high words of the unsigned products with `factors`, whose top bits are set. The
/// signed products fit into an `i64`, and differ from those only in their high words.
fn products<'a>(x: Expr<'a>, factors: Expr<'a>) -> [Expr<'a>; 2] {
    let [x, factors] = [x, factors].map(|it| it.cast(DType::I64));
    let halves = (x * factors).bitcast(DType::I32);
    let high = halves.at(2, 1).cast(DType::I64) + x + x.lt(0).select(factors, 0);
    [halves.at(2, 0), high.cast(DType::I32)]
}
