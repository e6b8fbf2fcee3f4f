//! Ops that combine or rank the elements along some axes.

use super::*;

ops! {
    /// The sum over some axes.
    Sum = "tfl.sum"(input, axes) { keep_dims: bool => 0 } .reduces(BinaryFn::Add).builtin(74, 27)
        .takes(&[(WIDE.and(QU8), 1), (QI8.and(QI16), 2)])
        .typed("T, i32 -> T; f32 f16 i32 i64 qi8 qui8 quint8 qi16").demands(&[Keeps(0)]);
    /// The product over some axes.
    ReduceProd = "tfl.reduce_prod"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Mul).builtin(81, 27).takes(&[(WIDE, 1)])
        .typed("T, i32 -> T; f32 i32 i64 qi8 qui8 quint8 qi16").demands(&[Keeps(0)]);
    /// The maximum over some axes.
    ReduceMax = "tfl.reduce_max"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Max).builtin(82, 27).takes(MOVED_NUMBERS)
        .typed("T, i32 -> T; f32 f16 i32 i64 qi8 qui8 quint8 qi16").demands(&[Keeps(0)]);
    /// The minimum over some axes.
    ReduceMin = "tfl.reduce_min"(input, axes) { keep_dims: bool => 0 }
        .reduces(BinaryFn::Min).builtin(89, 27).takes(MOVED_NUMBERS)
        .typed("T, i32 -> T; f32 i32 i64 qi8 qui8 quint8 qi16").demands(&[Keeps(0)]);
    /// Whether all along some axes are true.
    ReduceAll = "tfl.reduce_all"(input, axes) { keep_dims: bool = false => 0 }
        .reduces(BinaryFn::And).builtin(140, 27).takes(&[(BOOL, 1)]).typed("i1, i32 -> i1");
    /// Whether any along some axes is true.
    ReduceAny = "tfl.reduce_any"(input, axes) { keep_dims: bool = false => 0 }
        .reduces(BinaryFn::Or).builtin(91, 27).takes(&[(BOOL, 1)]).typed("i1, i32 -> i1");
    /// The mean over some axes.
    Mean = "tfl.mean"(input, axes) { keep_dims: bool => 0 } .shapes(shapes::reduction)
        .builtin(40, 27).takes(NUMBERS).typed("T, i32 -> T; f32 f16 i32 i64 qi8 qui8 ui8 qi16").demands(&[Keeps(0)]);
    /// The index of the first greatest element along an axis.
    ArgMax = "tfl.arg_max"(input, dim) .shapes(shapes::reduction).builtin(56, 40).typed_result(0).takes(RANKED)
        .typed("i1 f32 i32 i8 ui8 qi8 qui8, i32/64 -> i32/64");
    /// The index of the first least element along an axis.
    ArgMin = "tfl.arg_min"(input, dim) .shapes(shapes::reduction).builtin(79, 57).typed_result(0).takes(RANKED)
        .typed("i1 f32 i32 i8 ui8 qi8 qui8, i32/64 -> i32/64");
    /// The running sum along an axis.
    Cumsum = "tfl.cumsum"(input, axis) { exclusive: bool = false => 0, reverse: bool = false => 1 } .builtin(128, 102)
        .takes(&[(WIDE, 1)])
        .typed("T, i32 -> T; f32 i32 i64").demands(&[Keeps(0), Ranked(&[1], 0)]).shapes(infer::like::<0>);
    /// The `k` greatest elements along the last axis, and their indices.
    TopKV2 = "tfl.topk_v2"(input, k) .gives(&["values", "indices"]).builtin(48, 34).takes(MOVED_NUMBERS)
        .typed("T, U -> T, U; f32 i8 i16 i32 i64 ui8 qi8 qui8; i16 i32")
        .demands(&[Ranked(&[1], 0), MinRank(0, 1), Same(0, OUT, "result and input element type match")])
        .shapes(shapes::top_k);
    /// The distinct elements of a vector, and the index of each element among them.
    Unique = "tfl.unique"(input) .gives(&["output", "idx"]).builtin(103, 80)
        .typed_result(1).takes(&[(WIDE.and(ANY_U8).and(ANY_I8).and(ANY_I16), 1)])
        .typed("T -> T, i32/64; i8 qi8 ui8 qui8 i16 qi16 i32 i64 f32").demands(&[Ranked(&[0], 1)]).shapes(shapes::unique);
    /// The sum of each run of rows that have one id.
    SegmentSum = "tfl.segment_sum"(input, segment_ids) .builtin(125, 100).takes(SEGMENTS)
        .typed("T, i32 -> T; f32 i32").demands(&[Keeps(0)]).shapes(shapes::segment_sum);
    /// The sum of the rows that have each id.
    UnsortedSegmentSum = "tfl.unsorted_segment_sum"(input, segment_ids, num_segments) .builtin(155, 121).takes(SEGMENTS)
        .typed("T, i32 -> T; f32 i32").demands(&[Keeps(0)]).shapes(shapes::unsorted_segments);
    /// The product of the rows that have each id.
    UnsortedSegmentProd = "tfl.unsorted_segment_prod"(input, segment_ids, num_segments) .builtin(153, 118)
        .takes(SEGMENTS)
        .typed("T, i32 -> T; f32 i32").demands(&[Keeps(0)]).shapes(shapes::unsorted_segments);
    /// The maximum of the rows that have each id.
    UnsortedSegmentMax = "tfl.unsorted_segment_max"(input, segment_ids, num_segments) .builtin(154, 119).takes(SEGMENTS)
        .typed("T, i32 -> T; f32 i32").demands(&[Keeps(0)]).shapes(shapes::unsorted_segments);
    /// The minimum of the rows that have each id.
    UnsortedSegmentMin = "tfl.unsorted_segment_min"(input, segment_ids, num_segments) .builtin(157, 120).takes(SEGMENTS)
        .typed("T, i32 -> T; f32 i32").demands(&[Keeps(0)]).shapes(shapes::unsorted_segments);
    /// Picks the best boxes that do not overlap; gives their indices and their number.
    NonMaxSuppressionV4 = "tfl.non_max_suppression_v4"(boxes, scores, max_output_size, iou_threshold, score_threshold)
        .gives(&["selected_indices", "valid_outputs"]).builtin(120, 95).takes(FLOAT)
        .typed("f32, f32, i32, f32 -> i32")
        .demands(&[Ranked(&[0], 2), BOXES, Ranked(&[1], 1), Ranked(&[2, 3, 4], 0)]).shapes(shapes::non_max_suppression);
    /// The same, but an overlap may only lower a box's score; also gives the scores.
    NonMaxSuppressionV5 = "tfl.non_max_suppression_v5"(
        boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    ) .gives(&["selected_indices", "selected_scores", "valid_outputs"]).builtin(121, 96).takes(FLOAT)
        .typed("f32, f32, i32, f32 -> i32, f32, i32")
        .demands(&[Ranked(&[0], 2), BOXES, Ranked(&[1], 1), Ranked(&[2, 3, 4, 5], 0)]).shapes(shapes::non_max_suppression);
}
