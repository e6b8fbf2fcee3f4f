//! Ops that combine or rank the elements along some axes.

use super::*;

ops! {
    /// The sum over some axes.
    Sum = "tfl.sum"(input, axes) { keep_dims: bool => 0 } .reduces(BinaryFn::Add).builtin(74, 27).takes(NUMBERS);
    /// The product over some axes.
    ReduceProd = "tfl.reduce_prod"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Mul).builtin(81, 27).takes(&[(WIDE, 1)]);
    /// The maximum over some axes.
    ReduceMax = "tfl.reduce_max"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Max).builtin(82, 27).takes(MOVED_NUMBERS);
    /// The minimum over some axes.
    ReduceMin = "tfl.reduce_min"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Min).builtin(89, 27).takes(MOVED_NUMBERS);
    /// Whether all along some axes are true.
    ReduceAll = "tfl.reduce_all"(input, axes) { keep_dims: bool = false => 0 }
        .reduces(BinaryFn::And).builtin(140, 27).takes(&[(BOOL, 1)]);
    /// Whether any along some axes is true.
    ReduceAny = "tfl.reduce_any"(input, axes) { keep_dims: bool = false => 0 }
        .reduces(BinaryFn::Or).builtin(91, 27).takes(&[(BOOL, 1)]);
    /// The mean over some axes.
    Mean = "tfl.mean"(input, axes) { keep_dims: bool => 0 } .rescales().builtin(40, 27).takes(NUMBERS);
    /// The index of the first greatest element along an axis.
    ArgMax = "tfl.arg_max"(input, dim) .builtin(56, 40);
    /// The index of the first least element along an axis.
    ArgMin = "tfl.arg_min"(input, dim) .builtin(79, 57);
    /// The running sum along an axis.
    Cumsum = "tfl.cumsum"(input, axis) { exclusive: bool = false => 0, reverse: bool = false => 1 } .builtin(128, 102);
    /// The `k` greatest elements along the last axis, and their indices.
    TopKV2 = "tfl.topk_v2"(input, k) .gives(&["values", "indices"]).builtin(48, 34);
    /// The distinct elements of a vector, and the index of each element among them.
    Unique = "tfl.unique"(input) .gives(&["output", "idx"]).builtin(103, 80);
    /// The sum of each run of rows that have one id.
    SegmentSum = "tfl.segment_sum"(input, segment_ids) .builtin(125, 100);
    /// The sum of the rows that have each id.
    UnsortedSegmentSum = "tfl.unsorted_segment_sum"(input, segment_ids, num_segments) .builtin(155, 121);
    /// The product of the rows that have each id.
    UnsortedSegmentProd = "tfl.unsorted_segment_prod"(input, segment_ids, num_segments) .builtin(153, 118);
    /// The maximum of the rows that have each id.
    UnsortedSegmentMax = "tfl.unsorted_segment_max"(input, segment_ids, num_segments) .builtin(154, 119);
    /// The minimum of the rows that have each id.
    UnsortedSegmentMin = "tfl.unsorted_segment_min"(input, segment_ids, num_segments) .builtin(157, 120);
    /// Picks the best boxes that do not overlap; gives their indices and their number.
    NonMaxSuppressionV4 = "tfl.non_max_suppression_v4"(boxes, scores, max_output_size, iou_threshold, score_threshold)
        .gives(&["selected_indices", "valid_outputs"]).builtin(120, 95);
    /// The same, but an overlap may only lower a box's score; also gives the scores.
    NonMaxSuppressionV5 = "tfl.non_max_suppression_v5"(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    ) .gives(&["selected_indices", "selected_scores", "valid_outputs"]).builtin(121, 96);
}
