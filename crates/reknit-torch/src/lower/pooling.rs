//! The maxima and means of windows, and the way back from a maximum's indices.

use reknit_layers::{pooling, scatter};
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
        on_input(call, |x| Ok([pooling::max_pool(x, &window), pooling::max_indices(x, &window)]))?
    },
    "avg_pool1d" | "avg_pool2d" | "avg_pool3d" => |call| on_input(call, |x| Ok([average(call, x)?]))?,
    "adaptive_avg_pool1d" | "adaptive_avg_pool2d" | "adaptive_avg_pool3d"
    | "_adaptive_avg_pool2d" | "_adaptive_avg_pool3d" => |call| {
        on_input(call, |x| Ok([pooling::adaptive_average_pool(x, &output_size(call)?)]))?
    },
    "adaptive_max_pool1d" | "adaptive_max_pool2d" | "adaptive_max_pool3d" => |call| {
        on_input(call, |x| Ok(pooling::adaptive_max_pool(x, &output_size(call)?)))?
    },
    "max_unpool2d" | "max_unpool3d" => |call| {
        call.ignore(&["stride", "padding"]);
        let x = call.input()?;
        let mut shape = x.shape();
        shape.splice(x.rank().saturating_sub(spatial_rank(call)).., output_size(call)?);
        let zeros = call.scalar(0.0).broadcast_to(shape);
        scatter::overwrite(zeros, flat_positions(call, zeros)?, x)
    },
    "max_pool2d_with_indices_backward" | "max_pool3d_with_indices_backward" => |call| {
        call.ignore(&["kernel_size", "stride", "padding", "dilation", "ceil_mode"]);
        let (x, gradient) = (call.input()?, call.tensor("grad_output")?);
        let [gradient, positions] = [gradient, flat_positions(call, x)?].map(Expr::flattened);
        gradient.summed_at(positions, Size::product(&x.shape())).reshape(x.shape())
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
    let (window, counts_padding) = (pooling_window(call)?, call.or("count_include_pad", true)?);
    if let Some(divisor) = call.optional::<i64>("divisor_override")? {
        return Ok(pooling::sum_pool(x, &window) / divisor);
    }
    Ok(pooling::average_pool(x, &window, counts_padding))
}

/// The `indices` of a pool, which count within each image, as positions among all elements of `images`.
fn flat_positions<'a>(call: &Call<'a>, images: Expr<'a>) -> Attempt<Expr<'a>> {
    let indices = call.tensor("indices")?.cast(DType::I32);
    require!(
        indices.rank() == images.rank() && images.rank() > spatial_rank(call),
        "its indices do not match"
    );
    Ok(pooling::among_all_images(indices, images, spatial_rank(call)))
}
