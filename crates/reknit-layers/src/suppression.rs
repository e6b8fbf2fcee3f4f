//! Non-maximum suppression: of boxes that overlap, only the best stays. A box is `[left, top, right, bottom]`.

use reknit_ir::Type;

use crate::{gather, prelude::*, reductions::Extreme, scatter, sorting::top_k};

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
    let is_chosen = chosen_by_kernel(
        boxes,
        ranks,
        count,
        boxes.with(float_above(max_overlap)),
        boxes.with(0.0),
    );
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
fn chosen_by_kernel<'a>(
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
    is_filled.summed_at(boxes.with(results[0]), boxes.size(0)).gt(0)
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
            let is_chosen = chosen_by_kernel(
                boxes.take(0, set),
                contested,
                self.limit,
                overlap,
                self.min_score,
            );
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
            loops::repeat_counted(rows, &[scores.dtype(), DType::I32].map(zeros), |row, all| {
                let written =
                    |(&all, new)| scatter::overwrite_run(all, 0, Size::of_element(row), new);
                all.iter().zip(of_class(row)).map(written).collect()
            })?
        };
        Ok([0, 1].map(|at| all[at].regroup(0..1, [self.scores.size(0), classes])))
    }
}
