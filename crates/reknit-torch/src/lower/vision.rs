//! Sampling at a grid, and the ops of torchvision.

use reknit_layers::{
    convolution::Convolution,
    regions::Regions,
    resizing::Filter,
    sampling::{self, Outside},
    suppression,
};
use reknit_tensor::WindowAxis;

use super::{prelude::*, spatial::alignment};

lowerings! {
    "grid_sampler" | "grid_sampler_2d" | "grid_sampler_3d" => |call| sample_grid(call)?,
    "affine_grid_generator" => |call| {
        let shape: Vec<Size<'_>> = call.get("size")?;
        require!(shape.len() > 2, "its `size` has no spatial axes");
        sampling::affine_grid(call.tensor("theta")?, &shape[2..], alignment(call)?)
    },
    "torchvision.nms" => |call| {
        let (boxes, scores) = (call.tensor("dets")?, call.tensor("scores")?);
        require!((boxes.rank(), scores.rank()) == (2, 1), "it needs a list of boxes and one of scores");
        let threshold: f64 = call.get("iou_threshold")?;
        require!(threshold >= 0.0, "its `iou_threshold` is negative");
        suppression::suppress_overlapping(boxes, scores, threshold)
    },
    "torchvision.roi_align" => |call| align_regions(call)?,
    "torchvision.roi_pool" => |call| {
        // The corners are rounded away from zero, and both belong to the box.
        let mut regions = regions(call, |corner| (corner.abs() + 0.5).floor() * corner.sign())?;
        regions.extents = regions.extents.map(|extent| (extent + 1.0).max(1.0));
        regions.maximum(images(call)?)?
    },
    "torchvision.deform_conv2d" => |call| convolve_deformed(call)?,
}

fn sample_grid<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, grid, alignment) = (call.input()?, call.tensor("grid")?, alignment(call)?);
    require!(x.rank() > 2 && x.rank() == grid.rank(), "its grid does not match its input");
    let filters = [Filter::Linear, Filter::Nearest, Filter::Cubic(-0.75)];
    let outsides = [Outside::Zeros, Outside::Border, Outside::Mirrored(alignment)];
    let filter = filters.get(call.get::<usize>("interpolation_mode")?);
    let modes = filter.zip(outsides.get(call.get::<usize>("padding_mode")?));
    let (&filter, &outside) = modes.ok_or_else(|| blocked!("reknit does not know its mode"))?;
    Ok(sampling::sample_grid(x, grid, filter, alignment, outside))
}

fn images<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let x = call.input()?;
    require!(x.rank() == 4, "it does not take a batch of images");
    Ok(x)
}

/// The op's `rois`, each of which is the number of an image and a box. `adjust` gets the scaled corners.
fn regions<'a>(call: &Call<'a>, adjust: impl Fn(Expr<'a>) -> Expr<'a>) -> Attempt<Regions<'a>> {
    let rois = call.tensor("rois")?;
    let corners = adjust(rois * call.get::<f64>("spatial_scale")?);
    let corners = [1, 2, 3, 4].map(|at| corners.narrow(1, at, 1));
    let bins = [call.get("pooled_height")?, call.get("pooled_width")?];
    Ok(Regions::of_corners(rois.narrow(1, 0, 1).cast(DType::I32), corners, bins))
}

fn align_regions<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let is_aligned = call.flag("aligned")?;
    let mut regions = regions(call, |corner| if is_aligned { corner - 0.5 } else { corner })?;
    if !is_aligned {
        regions = regions.at_least_one_pixel();
    }
    regions.average(images(call)?, call.get("sampling_ratio")?)
}

fn convolve_deformed<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (filter, mask) = (call.tensor("weight")?, call.tensor("mask")?);
    let axis = |at: usize, suffix: &str| {
        let number = |name: &str| call.get::<usize>(&format!("{name}_{suffix}"));
        let margin = number("pad")? as i64;
        Attempt::Ok(WindowAxis {
            size: filter.size(at).require_static()? as usize,
            stride: number("stride")?,
            dilation: number("dilation")?,
            padding: Edge { low: margin, high: margin, interior: 0 },
        })
    };
    let layer = Convolution {
        filter,
        bias: call.optional("bias")?,
        window: vec![axis(2, "h")?, axis(3, "w")?],
        groups: call.get("groups")?,
    };
    let mask = if call.flag("use_mask")? { Some(mask) } else { None };
    let (offsets, offset_groups) = (call.tensor("offset")?, call.get("offset_groups")?);
    Ok(sampling::deformed_convolution(layer, images(call)?, offsets, mask, offset_groups))
}
