//! Ops that combine or rank the elements along some axes.

use super::*;

ops! {
    /// The sum over some axes.
    Sum = "tf.Sum"(input, axes) { keep_dims: bool = false } .like(tfl::Sum::KIND);
    /// The product over some axes.
    Prod = "tf.Prod"(input, axes) { keep_dims: bool = false } .like(tfl::ReduceProd::KIND);
    /// The maximum over some axes.
    Max = "tf.Max"(input, axes) { keep_dims: bool = false } .like(tfl::ReduceMax::KIND);
    /// The minimum over some axes.
    Min = "tf.Min"(input, axes) { keep_dims: bool = false } .like(tfl::ReduceMin::KIND);
    /// Whether all along some axes are true.
    All = "tf.All"(input, axes) { keep_dims: bool = false } .like(tfl::ReduceAll::KIND);
    /// Whether any along some axes is true.
    Any = "tf.Any"(input, axes) { keep_dims: bool = false } .like(tfl::ReduceAny::KIND);
    /// The mean over some axes.
    Mean = "tf.Mean"(input, axes) { keep_dims: bool = false } .like(tfl::Mean::KIND);
    /// The index of the first greatest element along an axis.
    ArgMax = "tf.ArgMax"(input, dim) .like(tfl::ArgMax::KIND);
    /// The index of the first least element along an axis.
    ArgMin = "tf.ArgMin"(input, dim) .like(tfl::ArgMin::KIND);
    /// The running sum along an axis.
    Cumsum = "tf.Cumsum"(input, axis) { exclusive: bool = false, reverse: bool = false } .like(tfl::Cumsum::KIND);
    /// The `k` greatest elements along the last axis, and their indices.
    TopKV2 = "tf.TopKV2"(input, k) { sorted: Carried } .like(tfl::TopKV2::KIND).gives(&["values", "indices"]);
    /// About the `k` greatest or least elements along an axis, and their indices.
    ApproxTopK = "tf.ApproxTopK"(input) {
        k: i64,
        reduction_dimension: i64 = -1,
        recall_target: Carried,
        is_max_k: bool = true,
        reduction_input_size_override: Carried,
        aggregate_to_topk: bool = true,
    } .gives(&["values", "indices"]).shapes(shapes::approx_top_k);
    /// The distinct elements of a vector, and the index of each element among them.
    Unique = "tf.Unique"(input) .like(tfl::Unique::KIND).gives(&["y", "idx"]);
    /// The sum of each run of rows that have one id.
    SegmentSum = "tf.SegmentSum"(input, segment_ids) .like(tfl::SegmentSum::KIND);
    /// The sum of the rows that have each id.
    UnsortedSegmentSum = "tf.UnsortedSegmentSum"(input, segment_ids, num_segments) .like(tfl::UnsortedSegmentSum::KIND);
    /// The product of the rows that have each id.
    UnsortedSegmentProd = "tf.UnsortedSegmentProd"(input, segment_ids, num_segments)
        .like(tfl::UnsortedSegmentProd::KIND);
    /// The maximum of the rows that have each id.
    UnsortedSegmentMax = "tf.UnsortedSegmentMax"(input, segment_ids, num_segments) .like(tfl::UnsortedSegmentMax::KIND);
    /// The minimum of the rows that have each id.
    UnsortedSegmentMin = "tf.UnsortedSegmentMin"(input, segment_ids, num_segments) .like(tfl::UnsortedSegmentMin::KIND);
    /// The indices of the best boxes that do not overlap.
    NonMaxSuppressionV3 = "tf.NonMaxSuppressionV3"(boxes, scores, max_output_size, iou_threshold, score_threshold);
    /// The same, perhaps padded, and their number.
    NonMaxSuppressionV4 = "tf.NonMaxSuppressionV4"(boxes, scores, max_output_size, iou_threshold, score_threshold) {
        pad_to_max_output_size: bool = false,
    } .like(tfl::NonMaxSuppressionV4::KIND).gives(&["selected_indices", "valid_outputs"]);
    /// The same, but an overlap may only lower a box's score; also gives the scores.
    NonMaxSuppressionV5 = "tf.NonMaxSuppressionV5"(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    ) { pad_to_max_output_size: bool = false } .like(tfl::NonMaxSuppressionV5::KIND)
        .gives(&["selected_indices", "selected_scores", "valid_outputs"]);
}
