//! The ops that make a tensor of sizes and numbers, and those on the diagonals of matrices.

use reknit_ir::DYNAMIC;
use reknit_layers::{
    creation::{self, random},
    diagonal::Diagonal,
};
use reknit_tensor::Tensor;

use super::{prelude::*, views};

lowerings! {
    // What an empty tensor holds is not defined, so zeros will do.
    "zeros" | "zeros_like" | "new_zeros" | "empty" | "empty_like" | "new_empty" | "empty_strided"
    | "new_empty_strided" | "empty_permuted" => |call| {
        call.ignore(&["stride", "physical_layout"]);
        call.scalar(0.0).broadcast_to(new_shape(call)?)
    },
    "ones" | "ones_like" | "new_ones" => |call| call.scalar(1.0).broadcast_to(new_shape(call)?),
    "full" | "full_like" | "new_full" => |call| call.promoted("fill_value")?.broadcast_to(new_shape(call)?),
    "rand" | "rand_like" => |call| random(call.cx, tfl::RandomUniform::KIND, &new_shape(call)?),
    "randn" | "randn_like" => |call| random(call.cx, tfl::RandomStandardNormal::KIND, &new_shape(call)?),
    "scalar_tensor" => |call| call.promoted("s")?,
    "arange" => |call| arange(call)?,
    "linspace" => |call| linspace(call)?,
    "logspace" => |call| {
        let powers = Expr::scalar(call.cx, DType::F32, call.or("base", 10.0)?).pow(linspace_of_floats(call)?);
        require!(call.dtype().is_float(), "its integers would depend on how a power is rounded");
        powers
    },
    "hann_window" => |call| cosine_window(call, &[0.5, 0.5])?,
    "hamming_window" => |call| cosine_window(call, &[call.or("alpha", 0.54)?, call.or("beta", 0.46)?])?,
    "blackman_window" => |call| cosine_window(call, &[0.42, 0.5, 0.08])?,

    "eye" => |call| {
        let rows = call.get("n")?;
        Expr::diagonal_offsets(call.cx, [rows, call.or("m", rows)?]).eq(0)
    },
    "tril" => |call| triangle(call, Expr::le)?,
    "triu" => |call| triangle(call, Expr::ge)?,
    "diag_embed" => |call| views::diagonal(call, call.input()?.rank() + 1, [-2, -1])?.embed(call.input()?),
    "diagflat" => |call| Diagonal { axes: [0, 1], offset: call.or("offset", 0)? }.embed(call.input()?.flattened()),
    "diag" => |call| {
        let (x, diagonal) = (call.input()?, Diagonal { axes: [0, 1], offset: call.or("diagonal", 0)? });
        if x.rank() == 2 { diagonal.take(x) } else { diagonal.embed(x) }
    },
    "trace" => |call| {
        require!(call.input()?.rank() == 2, "its operand is no matrix");
        Diagonal { axes: [0, 1], offset: 0 }.take(call.promoted_input()?).sum(&[0], false)
    },
}

/// The shape that an op asks for: its `size`, or else that of its operand.
fn new_shape<'a>(call: &Call<'a>) -> Attempt<Vec<Size<'a>>> {
    call.ignore(&["self"]);
    if call.has("size") { call.get("size") } else { Ok(call.input()?.shape()) }
}

fn triangle<'a>(call: &Call<'a>, keeps: fn(Expr<'a>, Size<'a>) -> Expr<'a>) -> Attempt<Expr<'a>> {
    let x = call.input()?;
    let [.., rows, columns] = x.shape()[..] else {
        return Err(blocked!("its operand is no matrix"));
    };
    Ok(keeps(
        Expr::diagonal_offsets(call.cx, [rows, columns]),
        call.or("diagonal", Size::Static(0))?,
    )
    .select(x, 0))
}

/// A constant vector as long as the result, computed in 64 bits as PyTorch does.
fn tabulated<'a>(call: &Call<'a>, dtype: DType, element: impl Fn(f64) -> f64) -> Attempt<Expr<'a>> {
    const MAX_LENGTH: usize = 1 << 24;
    let [length @ ..=MAX_LENGTH] = call.result_sizes()[..] else {
        return Err(blocked!("its length is dynamic, or over {MAX_LENGTH}"));
    };
    let values = (0..length).map(|index| element(index as f64)).collect();
    Ok(Expr::constant(call.cx, Tensor::from_floats(DType::F64, &[length], values).cast(dtype)))
}

fn arange<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (start, step) = (call.promoted_or("start", 0.0)?, call.promoted_or("step", 1.0)?);
    let end = call.promoted("end")?;
    let length = match call.result_sizes()[..] {
        [DYNAMIC] if call.dtype().is_float() => {
            Size::of_element(((end - start) / step).map(UnaryFn::Ceil))
        }
        [DYNAMIC] => {
            let span = call.get::<Size<'_>>("end")? - call.or("start", Size::Static(0))?;
            match call.or("step", 1_i64)? {
                step @ 0.. => span.ceil_div(step),
                step => (Size::Static(0) - span).ceil_div(step.saturating_neg()),
            }
        }
        [length] => length.into(),
        _ => return Err(NoMatch),
    };
    Ok(Expr::iota(call.cx, length).cast(call.dtype()) * step + start)
}

fn linspace<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    if call.dtype().is_float() {
        return linspace_of_floats(call);
    }
    // Integers are cut off, so the last bit of a float counts. PyTorch works from both ends.
    let [start, end] = [call.get::<f64>("start")?, call.get("end")?].map(f64::trunc);
    let steps = call.get::<usize>("steps")? as f64;
    let step = (end - start) / (steps - 1.0).max(1.0);
    let is_in_first_half = |index: f64| index < (steps / 2.0).floor().max(1.0);
    tabulated(call, call.dtype(), |index| {
        if is_in_first_half(index) {
            start + step * index
        } else {
            end - step * (steps - 1.0 - index)
        }
    })
}

fn linspace_of_floats<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let [start, end] = [call.tensor("start")?, call.tensor("end")?].map(|it| it.cast(DType::F32));
    let steps = call.get::<Size<'_>>("steps")?;
    let share = Expr::iota(call.cx, steps).cast(DType::F32) / (steps - 1).max(1);
    Ok(start * (1.0 - share) + end * share)
}

fn cosine_window<'a>(call: &Call<'a>, coefficients: &[f64]) -> Attempt<Expr<'a>> {
    let length = call.get::<usize>("window_length")? as f64;
    let period = if call.or("periodic", true)? { length } else { length - 1.0 };
    tabulated(call, DType::F32, |index| {
        if length == 1.0 { 1.0 } else { creation::cosine_window(coefficients, period, index) }
    })
}
