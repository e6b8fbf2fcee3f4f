//! Sampling at a grid, and what detectors do with boxes.

use reknit_layers::{
    gather,
    regions::Regions,
    resizing::{Alignment, Filter},
    sampling::{self, Outside},
    suppression,
};

use super::prelude::*;

lowerings! {
    "GridSample" => |node| {
        let (x, alignment) = (node.input_of_rank(0, 3..)?, alignment(node)?);
        let (linear, cubic) = (Filter::Linear, Filter::Cubic(-0.75));
        let filters = [("linear", linear), ("bilinear", linear), ("nearest", Filter::Nearest), ("cubic", cubic), ("bicubic", cubic)];
        let outsides = [("zeros", Outside::Zeros), ("border", Outside::Border), ("reflection", Outside::Mirrored(alignment))];
        let (filter, outside) = (node.choice("mode", &filters)?, node.choice("padding_mode", &outsides)?);
        sampling::sample_grid(x, node.input_of_rank(1, x.rank()..=x.rank())?, filter, alignment, outside)
    },
    "AffineGrid" => |node| {
        let shape = node.sizes(1)?;
        require!(shape.len() > 2, "its size has no spatial axes");
        sampling::affine_grid(node.input_of_rank(0, 3..=3)?, &shape[2..], alignment(node)?)
    },
    "RoiAlign" => |node| align_regions(node)?,
    "NonMaxSuppression" => |node| suppress_overlapping(node)?,
}

fn alignment(node: &Node<'_>) -> Attempt<Alignment> {
    Ok(if node.flag("align_corners")? { Alignment::Centers } else { Alignment::Edges })
}

fn align_regions<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    node.choice("mode", &[("avg", ())])?;
    let modes = [("half_pixel", true), ("output_half_pixel", false)];
    let is_aligned = node.choice("coordinate_transformation_mode", &modes)? && node.opset() >= 16;
    let corners = node.input_of_rank(1, 2..=2)? * node.or("spatial_scale", 1.0)?
        - if is_aligned { 0.5 } else { 0.0 };
    let images = node.input_of_rank(2, 1..=1)?.cast(DType::I32).unsqueeze(1);
    let bins = [node.positive("output_height", Some(1))?, node.positive("output_width", Some(1))?];
    let mut regions =
        Regions::of_corners(images, [0, 1, 2, 3].map(|at| corners.narrow(1, at, 1)), bins);
    if !is_aligned {
        regions = regions.at_least_one_pixel();
    }
    regions.average(node.input_of_rank(0, 4..=4)?, node.or("sampling_ratio", 0)?)
}

/// A row of an image's number, a class and a box for each box that is kept.
fn suppress_overlapping<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    /// Each class of each image takes some thirty ops.
    const MAX_LISTS: i64 = 1024;
    let (boxes, scores) = (node.input_of_rank(0, 3..=3)?, node.input_of_rank(1, 3..=3)?);
    let (images, classes) = (scores.size(0).require_static()?, scores.size(1).require_static()?);
    require!(
        (1..=MAX_LISTS).contains(&(images * classes)),
        "it has no class, or over {MAX_LISTS} in all its images"
    );
    let (first, second) = (boxes.narrow(2, 0, 2), boxes.narrow(2, 2, 2));
    let corners = if node.flag("center_point_box")? {
        [first - second / 2.0, first + second / 2.0]
    } else {
        [first.min(second), first.max(second)]
    };
    let boxes = Expr::concat(&corners, 2);
    let limit = node.limit(2)?.unwrap_or(Size::Static(0));
    let max_overlap = if node.operand(3).is_some() {
        *node.constant(3)?.to_floats().first().ok_or(NoMatch)?
    } else {
        0.0
    };
    require!(max_overlap >= 0.0, "its threshold is negative");
    let min_score = node.optional_scalar(4)?;
    let rows = |list: i64| {
        let (image, class) = (list / classes, list % classes);
        let own = scores.at(0, image).at(0, class);
        // A box that is left out for its score suppresses none that is not.
        let mut kept = suppression::suppress_overlapping(boxes.at(0, image), own, max_overlap);
        if let Some(min_score) = min_score {
            kept = kept.take(0, gather::nonzero_positions(own.take(0, kept).gt(min_score)));
        }
        kept = kept.narrow(0, 0, kept.size(0).min(limit));
        kept.unsqueeze(1) * node.cx.i32s(&[3], [0, 0, 1]) + node.cx.i32s(&[3], [image, class, 0])
    };
    Ok(Expr::concat(&(0..images * classes).map(rows).collect::<Vec<_>>(), 0).cast(DType::I64))
}
