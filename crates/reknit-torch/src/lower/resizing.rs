//! Interpolation, and the shuffles of pixels and channels.

use reknit_layers::{
    resizing::{self, Alignment, Filter, Resized, scaled_length},
    shuffles::{self, Packing},
};

use super::{
    prelude::*,
    spatial::{alignment, spatial_rank},
};

lowerings! {
    "upsample_nearest1d" | "upsample_nearest2d" | "upsample_nearest3d" => |call| {
        interpolate(call, resizing::resize, Filter::Nearest, Alignment::Start)?
    },
    "_upsample_nearest_exact1d" | "_upsample_nearest_exact2d" | "_upsample_nearest_exact3d" => |call| {
        interpolate(call, resizing::resize, Filter::Nearest, Alignment::Edges)?
    },
    "upsample_linear1d" | "upsample_bilinear2d" | "upsample_trilinear3d" => |call| {
        interpolate(call, resizing::resize, Filter::Linear, alignment(call)?)?
    },
    "upsample_bicubic2d" => |call| {
        interpolate(call, resizing::resize, Filter::Cubic(-0.75), alignment(call)?)?
    },
    "_upsample_bilinear2d_aa" => |call| {
        interpolate(call, resizing::resize_antialiased, Filter::Linear, alignment(call)?)?
    },
    "_upsample_bicubic2d_aa" => |call| {
        interpolate(call, resizing::resize_antialiased, Filter::Cubic(-0.5), alignment(call)?)?
    },
    "_upsample_lanczos2d_aa" => |call| {
        interpolate(call, resizing::resize_antialiased, Filter::Lanczos, alignment(call)?)?
    },
    "pixel_shuffle" => |call| shuffle_pixels(call, "upscale_factor", shuffles::channels_to_pixels)?,
    "pixel_unshuffle" => |call| shuffle_pixels(call, "downscale_factor", shuffles::pixels_to_channels)?,
    "channel_shuffle" | "native_channel_shuffle" => |call| {
        let x = call.input()?;
        require!(x.rank() > 1, "its input has no channels");
        shuffles::interleave(x, 1, call.get("groups")?)
    },
}

fn interpolate<'a>(
    call: &Call<'a>,
    resize: fn(Expr<'a>, &[Resized<'a>], Filter, Alignment) -> Expr<'a>,
    filter: Filter,
    alignment: Alignment,
) -> Attempt<Expr<'a>> {
    let (x, rank) = (call.input()?, spatial_rank(call));
    require!(x.rank() == rank + 2, "its input does not have {rank} spatial axes");
    require!(x.dtype().is_float() || filter == Filter::Nearest, "reknit interpolates only floats");
    let (old, scales) = (x.shape().split_off(2), scales(call, rank)?);
    let new: Vec<Size<'a>> = match call.optional("output_size")? {
        Some(sizes) => sizes,
        None => {
            let scaled = |(&length, scale): (&Size<'a>, &Option<f64>)| {
                scaled_length(length, scale.ok_or_else(|| blocked!("it lacks a size or a scale"))?)
            };
            old.iter().zip(&scales).map(scaled).collect::<Attempt<_>>()?
        }
    };
    require!(new.len() == rank, "its `output_size` does not have {rank} numbers");
    let resized = |at: usize| {
        let is_whole = |scale: f64| scale.fract() == 0.0 && !call.has("output_size");
        let scale = scales[at].filter(|&scale| alignment != Alignment::Centers && !is_whole(scale));
        Resized {
            length: new[at],
            step: scale.and_then(|scale| step(call, scale, old[at], &new, at)),
        }
    };
    Ok(resize(x, &(0..rank).map(resized).collect::<Vec<_>>(), filter, alignment))
}

/// The scale that the user gave for each axis, if any.
fn scales(call: &Call<'_>, rank: usize) -> Attempt<Vec<Option<f64>>> {
    let names =
        if rank == 1 { &["scales"] } else { &["scales_d", "scales_h", "scales_w"][3 - rank..] };
    let scales: Vec<Option<f64>> = match call.optional("scale_factors")? {
        Some(scales) => scales,
        None => names.iter().map(|name| call.optional(name)).collect::<Attempt<_>>()?,
    };
    require!(scales.len() == rank, "its `scale_factors` does not have {rank} numbers");
    Ok(scales.into_iter().map(|scale| scale.filter(|&scale| scale > 0.0)).collect())
}

/// The distance between samples along the axis `at`, unless it is the ratio of the lengths.
///
/// PyTorch steps by the inverse of a given scale, although it rounded the new length down. But some of
/// its kernels for the CPU look at the lengths first, and copy or double an axis whatever the scale.
fn step<'a>(
    call: &Call<'a>,
    scale: f64,
    old: Size<'a>,
    new: &[Size<'a>],
    at: usize,
) -> Option<Expr<'a>> {
    /// The height plus the width of a result up to which `upsample_nearest2d` has such a kernel.
    const SMALL_IMAGE: i64 = 128;
    let integer = |size: Size<'a>| size.scalar(call.cx, DType::I32);
    let is_kept = integer(new[at]).eq(old);
    let ignores_scale = match call.name() {
        "upsample_nearest2d" => {
            (is_kept | integer(new[at]).eq(old * 2)) & integer(new[0] + new[1]).le(SMALL_IMAGE)
        }
        name if name.contains("linear") || name.ends_with("_aa") => is_kept,
        _ => is_kept.with(0),
    };
    let ratio = old.scalar(call.cx, DType::F32) / new[at].max(1);
    let step = ignores_scale.select(ratio, 1.0 / scale);
    if call.cx.is_splat_of(step.eq(ratio).value, 1.0) { None } else { Some(step) }
}

/// PyTorch shuffles the last three axes, and takes any number before them for the batch.
fn shuffle_pixels<'a>(
    call: &Call<'a>,
    factor: &str,
    shuffle: fn(Expr<'a>, usize, Packing) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let (x, block) = (call.input()?, call.get::<usize>(factor)?);
    require!(x.rank() >= 3 && block > 0, "it needs an image, and a positive factor");
    if block == 1 {
        return Ok(x);
    }
    let batch = x.rank() - 3;
    if batch == 1 {
        return Ok(shuffle(x, block, Packing::ByChannel));
    }
    Ok(shuffle(x.flatten(0..batch), block, Packing::ByChannel)
        .regroup(0..1, x.shape()[..batch].to_vec()))
}
