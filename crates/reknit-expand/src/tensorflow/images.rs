//! The ops of detectors, and the gradients of resizes. Images have their channels last.

use reknit_ir::SmolStr;
use reknit_layers::{
    gather,
    reductions::Extreme,
    resizing::Filter,
    sampling::{Outside, Sampler},
    sorting::top_k,
    suppression::ClassSuppression,
};

use super::{call::require_ranks, prelude::*};

pub(super) const FORMULAS: Formulas = &[
    (tf::CropAndResize::KIND, crop_and_resize),
    (tf::CombinedNonMaxSuppression::KIND, combined_suppression),
    (tf::ResizeBilinearGrad::KIND, resize_gradient),
    (tf::ResizeNearestNeighborGrad::KIND, resize_gradient),
];

/// The nearest whole number to a coordinate that is not negative. A half goes up.
fn nearest(place: Expr<'_>) -> Expr<'_> {
    (place + 0.5).floor()
}

fn crop_and_resize(call: Call<'_>) -> Results<'_> {
    let [images, boxes, numbers, size] = call.operands()?;
    require_ranks(&[(images, 4), (boxes, 2), (numbers, 1), (size, 1)])?;
    let filter = match call.attr::<SmolStr>("method").as_deref() {
        Ok("bilinear") | Err(_) => Filter::Linear,
        Ok("nearest") => Filter::Nearest,
        Ok(other) => return Err(blocked!("TensorFlow has no method `{other}`")),
    };
    let counts = [0, 1].map(|at| size.entry(at));
    let grid = [boxes.size(0), counts[0], counts[1]];
    let [(rows, has_row), (columns, has_column)] = [0, 1].map(|at| {
        let last = images.size(at + 1) - 1;
        let places = sample_places([at, at + 2].map(|it| boxes.narrow(1, it, 1)), counts[at], last);
        let places = places.unsqueeze(2 - at);
        let read = if filter == Filter::Nearest { nearest(places) } else { places };
        (read.broadcast_to(grid).flatten(1..3), places.ge(0.0) & places.le(last))
    });
    let sampler = Sampler::new(images.cast(DType::F32).move_axis(3, 1), Outside::Border);
    let crops = sampler.read(numbers.unsqueeze(1), &[rows, columns], filter).regroup(1..2, counts);
    let outside = call.float("extrapolation_value")?;
    Ok(vec![(has_row & has_column).unsqueeze(3).select(crops, outside)])
}

/// `[boxes, count]`: even steps from the start of each box to its end, in pixels up to `last`. One
/// sample alone lies in the middle.
fn sample_places<'a>([start, end]: [Expr<'a>; 2], count: Size<'a>, last: Size<'a>) -> Expr<'a> {
    // The last bit decides whether a box that ends at the border samples outside the image, so this
    // must round as TensorFlow does. Factors that depend on the box are not merged by the optimizer.
    let unmerged = |factor: Size<'a>| start.is_nan().select(start, start.with(factor));
    let step = (end - start) * unmerged(last) / unmerged((count - 1).max(1));
    let places = start * last + Expr::iota(start.cx(), count).cast(DType::F32) * step;
    let middle = (start + end) * 0.5 * last;
    match count.known() {
        Some(1) => middle,
        Some(_) => places,
        None => start.with(count).gt(1.0).select(places, middle),
    }
}

fn combined_suppression(call: Call<'_>) -> Results<'_> {
    let [boxes, scores, per_class, total, max_overlap, min_score] = call.operands()?;
    require_ranks(&[(boxes, 4), (scores, 3)])?;
    let (per_class, mut total) = (Size::of_element(per_class), Size::of_element(total));
    let (classes, sets, limit) = (scores.size(2), boxes.size(2), per_class.min(boxes.size(1)));
    require!(limit.min(total).min(classes).declared() > 0, "it can keep no box");
    if call.attr("pad_per_class")? {
        total = total.min(per_class * classes);
    }
    let suppression = ClassSuppression { boxes, scores, limit, max_overlap, min_score };
    let [scores, indices] = suppression.survivors()?.map(|it| it.flatten(1..3));

    // TensorFlow gives an empty place of a class the score −1 and the class −1, and ranks it by that.
    let is_box = scores.gt(f64::NEG_INFINITY);
    let valid = is_box.cast(DType::I32).sum(&[1], true).min(total);
    let count = total.min(classes * limit);
    let [scores, order] = top_k(is_box.select(scores, -1.0), 1, count, Extreme::Greatest);
    let [is_box, indices] = [is_box, indices].map(|it| gather::elements(it, 1, order));
    let class = order.floor_div(limit);
    let rows = indices * sets + class.min(sets - 1);
    let mut boxes = gather::elements(boxes.flatten(1..3), 1, rows.unsqueeze(2));
    if call.attr("clip_boxes")? {
        boxes = boxes.min(1.0).max(0.0);
    }
    let is_valid = Expr::iota(call.cx, count).lt(valid);
    let lists = [
        (is_valid & is_box).unsqueeze(2).select(boxes, 0.0),
        is_valid.select(scores, 0.0),
        is_valid.select(is_box.select(class, -1).cast(DType::F32), 0.0),
    ];
    let [boxes, scores, classes] = lists.map(|it| it.pad_axis(1, [0.into(), total - count], 0.0));
    Ok(vec![boxes, scores, classes, valid.squeeze(&[1])])
}

/// Along each axis, adds every gradient to the pixels that its own pixel was made of.
fn resize_gradient(call: Call<'_>) -> Results<'_> {
    let [mut dy, original] = call.operands()?;
    require_ranks(&[(dy, 4)])?;
    let is_linear = call.op.kind == tf::ResizeBilinearGrad::KIND;
    let (aligns, centers): (bool, bool) =
        (call.attr("align_corners")?, call.attr("half_pixel_centers")?);
    for axis in [1, 2] {
        let length = if is_linear { original.size(axis) } else { original.entry(axis - 1) };
        let (rows, count) = (dy.move_axis(axis, 0), dy.size(axis));
        let [from, to] = if aligns { [length - 1, (count - 1).max(1)] } else { [length, count] };
        let numbers = Expr::iota(call.cx, count).cast(DType::F32);
        let places = (numbers + if centers { 0.5 } else { 0.0 }) * (numbers.with(from) / to);
        let added_at = |rows, pixels| {
            Expr::summed_at(rows, Expr::cast(pixels, DType::I32).max(0).min(length - 1), length)
        };
        let sums = if is_linear {
            let places = if centers { places - 0.5 } else { places };
            let (below, share) = (places.floor(), (places - places.floor()).along(0, 4));
            added_at(rows * (1.0 - share), below) + added_at(rows * share, below + 1.0)
        } else {
            added_at(rows, if aligns { nearest(places) } else { places.floor() })
        };
        dy = sums.move_axis(0, axis);
    }
    Ok(vec![dy.cast(call.cx.dtype(call.op.results[0])?)])
}
