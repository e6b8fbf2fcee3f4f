//! The maxima and means of windows.

use reknit_layers::{pooling, windows::Taps};
use reknit_tensor::WindowAxis;

use super::{
    prelude::*,
    spatial::{batched, per_axis, spatial_rank, window},
};

lowerings! {
    "max_pool1d" | "max_pool2d" | "max_pool3d" => |call| {
        let window = pooling_window(call)?;
        on_input(call, |x| Ok([pooling::max_pool(x, &window)]))?
    },
    "max_pool1d_with_indices" | "max_pool2d_with_indices" | "max_pool3d_with_indices" => |call| {
        let window = pooling_window(call)?;
        on_input(call, |x| {
            let taps = window.iter().zip(2..).map(|(&window, axis)| Taps::sliding(x, axis, window));
            let [_, indices] = pooling::max_with_indices(x, &taps.collect::<Vec<_>>());
            Ok([pooling::max_pool(x, &window), indices])
        })?
    },
    "avg_pool1d" | "avg_pool2d" | "avg_pool3d" => |call| on_input(call, |x| Ok([average(call, x)?]))?,
    "adaptive_avg_pool1d" | "adaptive_avg_pool2d" | "adaptive_avg_pool3d"
    | "_adaptive_avg_pool2d" | "_adaptive_avg_pool3d" => |call| {
        on_input(call, |x| Ok([pooling::adaptive_average_pool(x, &output_size(call)?)]))?
    },
    "adaptive_max_pool1d" | "adaptive_max_pool2d" | "adaptive_max_pool3d" => |call| {
        on_input(call, |x| Ok(pooling::adaptive_max_pool(x, &output_size(call)?)))?
    },
}

fn on_input<'a, const N: usize>(
    call: &Call<'a>,
    work: impl FnOnce(Expr<'a>) -> Attempt<[Expr<'a>; N]>,
) -> Attempt<[Expr<'a>; N]> {
    batched(call.input()?, spatial_rank(call), work)
}

fn pooling_window(call: &Call<'_>) -> Attempt<Vec<WindowAxis>> {
    let sizes = per_axis(call, "kernel_size", spatial_rank(call), &[])?;
    let window = window(call, &sizes, &sizes)?;
    if call.flag("ceil_mode")? {
        return Ok(window.into_iter().map(pooling::with_partial_last).collect());
    }
    Ok(window)
}

fn output_size<'a>(call: &Call<'a>) -> Attempt<Vec<Size<'a>>> {
    let (sizes, rank): (Vec<Size<'a>>, _) = (call.get("output_size")?, spatial_rank(call));
    if let [all] = sizes[..] {
        return Ok(vec![all; rank]);
    }
    require!(sizes.len() == rank, "its `output_size` does not have {rank} numbers");
    Ok(sizes)
}

fn average<'a>(call: &Call<'a>, x: Expr<'a>) -> Attempt<Expr<'a>> {
    require!(x.dtype().is_float(), "reknit averages only floats");
    let (window, counts_padding) = (pooling_window(call)?, call.or("count_include_pad", true)?);
    let divisor = call.optional::<i64>("divisor_override")?;
    // What a window reaches beyond the padding in `ceil_mode` never counts.
    let with_margin = |&axis: &WindowAxis| match divisor {
        Some(_) => (axis, axis.padding.high),
        None => (axis, if counts_padding { axis.padding.low } else { 0 }),
    };
    let means = pooling::average_pool(x, &window.iter().map(with_margin).collect::<Vec<_>>());
    let taps: f64 = window.iter().map(|axis| axis.size as f64).product();
    Ok(divisor.map_or(means, |divisor| means * (taps / divisor as f64)))
}
