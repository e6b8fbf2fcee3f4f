//! What detectors do with boxes. A box is `[left, top, right, bottom]`.

use reknit_ir::Type;

use crate::{
    gather,
    loops::repeat_counted,
    prelude::*,
    reductions::Extreme,
    resizing::Filter,
    sampling::{Outside, Sampler},
    scatter,
    sorting::top_k,
};

/// The indices of the boxes, from the best score down, whose intersection over union with every kept
/// box before them is at most `max_overlap`, which is not negative. Of equal scores, the first is the better.
pub fn suppress_overlapping<'a>(boxes: Expr<'a>, scores: Expr<'a>, max_overlap: f64) -> Expr<'a> {
    let (cx, count) = (boxes.cx(), boxes.size(0));
    let [_, order] = top_k(scores, 0, count, Extreme::Greatest);
    if max_overlap >= 1.0 || count.known() == Some(0) {
        return order;
    }
    let boxes = boxes.take(0, order);
    let sides = (boxes.narrow(1, 2, 2) - boxes.narrow(1, 0, 2)).max(0.0);
    let has_area = (sides.at(1, 0) * sides.at(1, 1)).gt(0.0);
    // LiteRT's kernel takes equal scores in any order.
    let ranks = has_area.select((order.with(count) - Expr::iota(cx, count)).cast(DType::F32), 0.0);
    let is_chosen =
        chosen(boxes, ranks, count, boxes.with(float_above(max_overlap)), boxes.with(0.0));
    order.take(0, gather::nonzero_positions(is_chosen | !has_area))
}

/// The least positive `f32` that is greater than `overlap`.
fn float_above(overlap: f64) -> f64 {
    let nearest = overlap as f32;
    let above = if f64::from(nearest) > overlap { nearest } else { nearest.next_up() };
    above.max(f32::MIN_POSITIVE).into()
}

/// Which boxes LiteRT's kernel chooses: at most `limit`, with scores above `min_score`, and with overlaps
/// below `overlap`. It would choose a box without an area again and again, so those must score too low.
fn chosen<'a>(
    boxes: Expr<'a>,
    scores: Expr<'a>,
    limit: Size<'a>,
    overlap: Expr<'a>,
    min_score: Expr<'a>,
) -> Expr<'a> {
    let cx = boxes.cx();
    let suppression = tfl::NonMaxSuppressionV4 {
        boxes: boxes.value,
        scores: scores.value,
        max_output_size: limit.scalar(cx, DType::I32).value,
        iou_threshold: overlap.value,
        score_threshold: min_score.value,
    };
    let types = [&[limit.declared()][..], &[]].map(|shape| Type::tensor(shape, DType::I32));
    let results = cx.build_all(suppression, types);
    let is_filled = Expr::iota(cx, limit).lt(results[1]).cast(DType::I32);
    scatter::sums(is_filled, boxes.with(results[0]), boxes.size(0)).gt(0)
}

/// Non-maximum suppression within each class of each image. A box may give any two opposite corners.
#[derive(Clone, Copy)]
pub struct ClassSuppression<'a> {
    /// `[images, boxes, classes, 4]`. If all classes share their boxes, that axis has the size one.
    pub boxes: Expr<'a>,
    /// `[images, boxes, classes]`.
    pub scores: Expr<'a>,
    /// How many boxes a class keeps at most. It does not exceed the number of boxes.
    pub limit: Size<'a>,
    /// A box goes if its intersection over union with a better one is above this scalar.
    pub max_overlap: Expr<'a>,
    /// A box stays only if its score is above this scalar.
    pub min_score: Expr<'a>,
}

impl<'a> ClassSuppression<'a> {
    /// `[images, classes, limit]` each: the scores of the boxes that stay, from the best down and then
    /// −∞, and their `i32` indices.
    pub fn survivors(self) -> Attempt<[Expr<'a>; 2]> {
        let (cx, classes, sets) = (self.boxes.cx(), self.scores.size(2), self.boxes.size(2));
        let [boxes, scores] = [self.boxes, self.scores].map(|it| it.swap_axes(1, 2).flatten(0..2));
        let sides = boxes.narrow(2, 2, 2) - boxes.narrow(2, 0, 2);
        let has_area = (sides.at(2, 0) * sides.at(2, 1)).abs().gt(0.0);
        let can_overlap = has_area & self.max_overlap.lt(1.0);
        let overlap = match cx.splat(self.max_overlap.value) {
            Ok(overlap) => boxes.with(float_above(overlap)),
            Err(_) => (self.max_overlap * float_above(1.0)).max(float_above(0.0)),
        };
        let overlap = overlap.min(1.0);
        let of_class = |row: Expr<'a>| {
            let set = row.floor_div(classes) * sets + row.floor_mod(classes).min(sets - 1);
            let (scores, can_overlap) = (scores.take(0, row), can_overlap.take(0, set));
            let contested = can_overlap.select(scores, f64::NEG_INFINITY);
            let is_chosen =
                chosen(boxes.take(0, set), contested, self.limit, overlap, self.min_score);
            let stays = is_chosen | (!can_overlap & scores.gt(self.min_score));
            let best =
                top_k(stays.select(scores, f64::NEG_INFINITY), 0, self.limit, Extreme::Greatest);
            best.map(|it| it.unsqueeze(0))
        };
        let rows = scores.size(0);
        let all = if rows.known() == Some(1) {
            of_class(Expr::scalar(cx, DType::I32, 0.0)).to_vec()
        } else {
            let zeros = |dtype| Expr::scalar(cx, dtype, 0.0).broadcast_to([rows, self.limit]);
            repeat_counted(rows, &[scores.dtype(), DType::I32].map(zeros), |row, all| {
                let written =
                    |(&all, new)| scatter::overwrite_run(all, 0, Size::of_element(row), new);
                all.iter().zip(of_class(row)).map(written).collect()
            })?
        };
        Ok([0, 1].map(|at| all[at].regroup(0..1, [self.scores.size(0), classes])))
    }
}

/// Boxes in a batch of images, each of which is divided into bins.
#[derive(Clone, Copy)]
pub struct Regions<'a> {
    /// `[boxes, 1]`: the `i32` number of the image that each box lies in.
    pub images: Expr<'a>,
    /// `[boxes, 1]` each: the top and the left, in pixels.
    pub starts: [Expr<'a>; 2],
    /// `[boxes, 1]` each: the height and the width.
    pub extents: [Expr<'a>; 2],
    /// The number of rows and of columns of bins.
    pub bins: [usize; 2],
}

impl<'a> Regions<'a> {
    /// `[boxes, channels, rows, columns]`: the mean of a square of interpolated samples in each bin. By
    /// default a bin has as many samples along an axis as it has pixels, rounded up.
    pub fn average(self, x: Expr<'a>, samples: Option<usize>) -> Attempt<Expr<'a>> {
        let (sampler, bin) = (Sampler::new(x, Outside::Border), self.bin_sizes());
        let counts = bin.map(|size| match samples {
            Some(count) => size.with(count as f64),
            None => size.map(UnaryFn::Ceil).max(0.0),
        });
        let [sums] = for_each_offset(counts, [self.filled(x, 0.0)], |offsets, [sums]| {
            let [(rows, has_row), (columns, has_column)] = [0, 1].map(|at| {
                let within = (offsets[at] + 0.5) * bin[at] / counts[at].max(1.0);
                let place = self.starts[at] + self.bin_numbers(at) * bin[at] + within;
                (place, offsets[at].lt(counts[at]) & place.ge(-1.0) & place.le(x.size(at + 2)))
            });
            let values = sampler.read(self.images, &[rows, columns], Filter::Linear);
            [sums + (has_row & has_column).unsqueeze(2).select(values, 0.0)]
        })?;
        let total = (counts[0] * counts[1]).max(1.0).with_rank(2).unsqueeze(2);
        Ok(self.as_images(sums / total))
    }

    /// `[boxes, channels, rows, columns]`: the largest pixel that each bin touches, and its index in the
    /// image. For a bin outside the image those are 0 and −1.
    pub fn maximum(self, x: Expr<'a>) -> Attempt<[Expr<'a>; 2]> {
        let (pixels, bin) = (x.move_axis(1, 3).flatten(0..3), self.bin_sizes());
        let bounds = |shift: f64, rounding: UnaryFn| {
            [0, 1].map(|at| {
                let bound = ((self.bin_numbers(at) + shift) * bin[at]).map(rounding);
                (bound + self.starts[at]).max(0.0).min(x.size(at + 2))
            })
        };
        let (starts, ends) = (bounds(0.0, UnaryFn::Floor), bounds(1.0, UnaryFn::Ceil));
        let counts = [0, 1].map(|at| ends[at] - starts[at]);
        let first = [self.filled(x, f32::MIN.into()), self.filled(x, -1.0).cast(DType::I32)];
        let [values, indices] = for_each_offset(counts, first, |offsets, [values, indices]| {
            let [row, column] = [0, 1]
                .map(|at| (starts[at] + offsets[at]).min(x.size(at + 2) - 1).cast(DType::I32));
            let index = row * x.size(3) + column;
            let new = pixels.take(0, self.images * x.count_along(&[2, 3]) + index);
            let is_inside = offsets[0].lt(counts[0]) & offsets[1].lt(counts[1]);
            let is_larger = is_inside.unsqueeze(2) & new.gt(values);
            [is_larger.select(new, values), is_larger.select(index.unsqueeze(2), indices)]
        })?;
        let has_pixels = (counts[0].gt(0.0) & counts[1].gt(0.0)).unsqueeze(2);
        Ok([has_pixels.select(values, 0.0), indices].map(|it| self.as_images(it)))
    }

    fn bin_sizes(self) -> [Expr<'a>; 2] {
        [0, 1].map(|at| self.extents[at] / self.bins[at] as f64)
    }

    /// The row, or the column, of each bin of a box.
    fn bin_numbers(self, axis: usize) -> Expr<'a> {
        let numbers = Expr::iota(self.images.cx(), count(&self.bins));
        let columns = self.bins[1] as i64;
        (if axis == 0 { numbers.floor_div(columns) } else { numbers.floor_mod(columns) })
            .cast(DType::F32)
    }

    /// `[boxes, bins, channels]` of one number.
    fn filled(self, x: Expr<'a>, number: f64) -> Expr<'a> {
        x.with(number).broadcast_to([self.images.size(0), count(&self.bins).into(), x.size(1)])
    }

    fn as_images(self, by_bins: Expr<'a>) -> Expr<'a> {
        by_bins.regroup(1..2, self.bins).move_axis(3, 1)
    }
}

/// Runs `step` for each row and column below the largest of `counts`, row by row. A loop bears counts
/// that come from the data, and holds only one sample of each bin at a time.
fn for_each_offset<'a, const N: usize>(
    counts: [Expr<'a>; 2],
    first: [Expr<'a>; N],
    step: impl Fn([Expr<'a>; 2], [Expr<'a>; N]) -> [Expr<'a>; N],
) -> Attempt<[Expr<'a>; N]> {
    let [rows, columns] = counts.map(|counts| {
        let all_axes = shape::other_axes(counts.rank(), &[]);
        counts.reduce(tfl::ReduceMax::KIND, &all_axes, false).max(1.0).cast(DType::I32)
    });
    let as_array = |parts: &[Expr<'a>]| std::array::from_fn(|at| parts[at]);
    let last = repeat_counted(Size::of_element(rows * columns), &first, |turn, carried| {
        let offsets = [turn.floor_div(columns), turn.floor_mod(columns)];
        step(offsets.map(|it| it.cast(DType::F32)), as_array(carried)).to_vec()
    })?;
    Ok(as_array(&last))
}
