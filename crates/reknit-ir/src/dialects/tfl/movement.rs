//! Ops that rearrange, cut, join or pad tensors.

use super::*;

ops! {
    /// The same elements in another shape.
    Reshape = "tfl.reshape"(input, shape) .is(Traits::RETYPES).is(Traits::MOVES).fits(verify::reshape).builtin(22, 0).takes(ALL)
        .typed("_, i32 -> _").verify(checks::reshape).shapes(shapes::reshape);
    /// Permutes the axes.
    Transpose = "tfl.transpose"(input, perm) .is(Traits::MOVES).fits(verify::reshape)
        .builtin(39, 26).max_rank(6).takes(&[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (BOOL, 3), (ANY_I16, 5)])
        .typed("T, i32 -> T; i32 f32 f16 bf16 i8 ui8 qi8 qui8 i4 qi4 quint8 i1 i64 qi16")
        .demands(&[Keeps(0), Ranked(&[1], 1)]).verify(checks::transpose).shapes(shapes::transpose);
    /// Repeats a tensor as NumPy does.
    BroadcastTo = "tfl.broadcast_to"(input, shape) .is(Traits::RETYPES).is(Traits::MOVES.and(Traits::REPEATS)).fits(checks::broadcast_to)
        .builtin(130, 104).max_rank(8).takes(&[(QI8.and(QI16), 3), (ANY, 2)])
        .typed("T, i32/64 -> T; f32 f8E4M3FN f8E5M2 i32 i1 i4 i8 qi8 ui8 ui32 qui8 i16 qi16 i64 complex32")
        .demands(&[Keeps(0), Ranked(&[1], 1), MaxRank(0, 8), Runs("output dimension count must be at most 8", |op| op.size(1, 0) <= Some(8))])
        .shapes(infer::listed_in::<1>);
    /// Reverses some axes, which must be neighbours.
    ReverseV2 = "tfl.reverse_v2"(input, axis) .is(Traits::MOVES).fits(verify::keeps_elements)
        .builtin(105, 81).takes(&[(WIDE.and(ANY_U8).and(ANY_I16), 1), (BOOL, 2), (ANY_I8, 3)])
        .typed("T, i32 -> T; f32 f8E4M3FN f8E5M2 ui8 i16 i32 i64 qi16 qui8 qi8 quint8 i1")
        .demands(&[Keeps(0), Ranked(&[1], 1)]).shapes(infer::like::<0>);
    /// A box of a tensor.
    Slice = "tfl.slice"(input, begin, size) .is(Traits::RETYPES).is(Traits::MOVES)
        .builtin(65, 48).max_rank(5).takes(&[(WIDE.and(BOOL).and(ANY_U8), 1), (ANY_I8, 2), (STRING, 3), (ANY_I16, 4), (U32, 6)])
        .typed("T, i32/64 -> T; f32 f16 i32 i64 qi4 i8 ui8 ui32 i1 string qi8 qui8 quint8 qi16")
        .demands(&[Keeps(0), Runs("input must have rank at most 6", |op| op.rank(0) <= Some(6)), MaxRank(1, 1), MaxRank(2, 1)])
        .verify(checks::slice).shapes(shapes::slice);
    /// A strided box of a tensor, as Python's slices give.
    StridedSlice = "tfl.strided_slice"(input, begin, end, strides) {
        begin_mask: i32 => 0,
        end_mask: i32 => 1,
        ellipsis_mask: i32 => 2,
        new_axis_mask: i32 => 3,
        shrink_axis_mask: i32 => 4,
        offset: bool = false => 5,
    } .is(Traits::MOVES).builtin(45, 32).max_rank(5).takes(&[(WIDE.and(ANY_U8).and(ANY_I16), 1), (ANY_I8, 2), (BOOL, 3), (STRING, 5), (U32, 7)])
        .typed("T, i32 -> T; f32 f16 i32 i64 i8 ui8 ui32 qi8 qui8 i1 i16 qi16 quint8 string")
        .demands(&[Keeps(0), Ranked(&[1, 2, 3], 1), SLICED_RANK])
        .fits(checks::strided_slice).shapes(shapes::strided_slice);
    /// Joins tensors along one axis.
    Concatenation = "tfl.concatenation"(*values) { axis: i32 => 0, fused_activation_function: Activation => 1 }
        .fits(verify::one_element_type).activates().builtin(2, 10).takes(&[(WIDE.and(BOOL).and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 3), (U32, 4)])
        .typed("T -> T; f32 f16 f8E4M3FN f8E5M2 i64 i32 i16 qi4 i8 qi8 qui8 ui8 ui32 i1").demands(&[JOINED])
        .verify(checks::concatenation).shapes(shapes::concatenation);
    /// Pads the edges with zeros.
    Pad = "tfl.pad"(input, padding) .is(Traits::RETYPES).builtin(34, 22).max_rank(5).takes(MOVED_NUMBERS)
        .typed("T, i32/64 -> T; f32 f8E4M3FN f8E5M2 i1 i32 i64 qi8 qui8 quint8 qi16")
        .demands(&[Keeps(0), Ranked(&[1], 2), PADDED_RANK, MaxRank(0, 5), PADDED_AXES]).shapes(shapes::pad);
    /// Pads the edges with a given value.
    PadV2 = "tfl.padv2"(input, padding, constant_values) .is(Traits::RETYPES).builtin(60, 43).max_rank(5).takes(MOVED_NUMBERS)
        .typed("T, i32/64, T -> T; f32 f8E4M3FN f8E5M2 i1 i32 i64 ui8 qi8 qui8 quint8")
        .demands(&[Keeps(0), Ranked(&[1], 2), Ranked(&[2], 0), Same(0, 2, "input and constant value operands must have same element type"), PADDED_RANK, MaxRank(0, 5), PADDED_AXES])
        .shapes(shapes::pad);
    /// Pads the edges with the tensor's own mirror image.
    MirrorPad = "tfl.mirror_pad"(input, pad) { mode: Mirror => 0 } .builtin(100, 77).takes(MOVED_NUMBERS)
        .typed("T, i32 i64 -> T; f32 i32 i64 i8 ui8 qi8 qui8 qi16").demands(&[Ranked(&[1], 2)]).shapes(shapes::pad);
    /// Puts a value between the elements.
    Dilate = "tfl.dilate"(input, dilations, padding_value) .builtin2(203, 18).max_rank(6).takes(&[(ANY, 1)])
        .typed("T, i32, 0D _ -> T; i8 i16 i32 i64 ui8 ui16 ui32 ui64 f32 f64").shapes(shapes::dilate);
    /// Adds an axis of size 1.
    ExpandDims = "tfl.expand_dims"(input, dim) .builtin(70, 52).takes(ALL)
        .typed("_, i32/64 -> _").demands(&[Keeps(0)]).shapes(shapes::expand_dims);
    /// Drops the given axes of size 1, or else all of them.
    Squeeze = "tfl.squeeze"(input) { squeeze_dims: Option<Attr> => 0 as Int32s } .builtin(43, 30)
        .max_rank(8).takes(&[(ANY.and(COMPLEX), 1), (STRING, 2)]).shapes(shapes::squeeze);
    /// Repeats a whole tensor along each axis.
    Tile = "tfl.tile"(input, multiples) .builtin(69, 51)
        .takes(&[(WIDE.and(BOOL).and(ANY_U8), 1), (STRING, 2), (ANY_I8, 3)])
        .typed("T, i32/64 -> T; f32 i1 i32 i64 ui8 qi8 qui8 string").demands(&[Keeps(0)]).shapes(shapes::tile)
        .is(Traits::EXPANDS);
    /// Stacks tensors along a new axis.
    Pack = "tfl.pack"(*values) { values_count: i32 => 0, axis: i32 => 1 } .builtin(83, 59)
        .takes(&[(WIDE.and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 3), (U32, 4)])
        .typed("T -> T; f32 f8E4M3FN f8E5M2 i8 i16 i32 i64 ui8 ui32 qi8 qui8 qi16 quint8").demands(&[JOINED])
        .verify(checks::pack).shapes(shapes::pack);
    /// Takes a tensor apart along an axis, which goes.
    Unpack = "tfl.unpack"(input) { num: i32 => 0, axis: i32 => 1 } .any_results().builtin(88, 64)
        .takes(&[(F32.and(I32), 1), (ANY_I8.and(ANY_U8), 2), (BOOL, 3), (ANY_I16, 4)])
        .typed("f32 f16 bf16 f8E4M3FN f8E5M2 i1 i8 ui8 i32 qi8 qui8 i16 qi16 -> _").verify(checks::unpack)
        .shapes(shapes::unpack);
    /// Cuts a tensor into equal parts.
    Split = "tfl.split"(split_dim, value) { num_splits: i32 => 0 } .any_results().builtin(49, 35).typed_by(1)
        .takes(&[(F32.and(ANY_U8), 1), (ANY_I8, 2), (I32, 3), (ANY_I16, 4)])
        .typed("i32, T -> T; f32 f8E4M3FN f8E5M2 i16 i32 i8 ui8 qi8 qui8 qi16").verify(checks::split).shapes(shapes::split);
    /// Cuts a tensor into parts of the given sizes, of which one may be −1 for the rest.
    SplitV = "tfl.split_v"(value, size_splits, split_dim) { num_splits: i32 => 0 } .any_results().builtin(102, 79)
        .takes(&[(WIDE.and(ANY_U8).and(ANY_I16), 1), (ANY_I8, 2)])
        .typed("T, i32 -> T; f32 f8E4M3FN f8E5M2 i16 i32 i64 i8 ui8 qi8 qui8 qi16").verify(checks::split_v)
        .shapes(shapes::split_v);
    /// Reverses the start of each sequence, up to its own length.
    ReverseSequence = "tfl.reverse_sequence"(input, seq_lengths) { seq_dim: i32 => 0, batch_dim: i32 => 1 } .builtin(112, 87)
        .takes(&[(WIDE.and(ANY_U8).and(ANY_I16), 1)])
        .typed("T, i32/64 -> T; f32 i32 i64 qi16 qui8 quint8").demands(&[Keeps(0), Ranked(&[1], 1)])
        .verify(checks::reverse_sequence).shapes(infer::like::<0>);
    /// Moves square blocks of pixels into the channels.
    SpaceToDepth = "tfl.space_to_depth"(input) { block_size: i32 => 0 } .builtin(26, 19).takes(PICKED)
        .typed("T -> T; f32 i32 i64 qi8 qui8 quint8").demands(&[Keeps(0), MaxRank(0, 4)])
        .verify(checks::blocks).shapes(shapes::space_to_depth);
    /// Spreads channels over square blocks of pixels.
    DepthToSpace = "tfl.depth_to_space"(input) { block_size: i32 => 0 } .builtin(5, 94).takes(PICKED)
        .typed("T -> T; f32 i8 i32 i64 quint8 ui8 qi8 qui8").demands(&[Keeps(0), MaxRank(0, 4)])
        .verify(checks::blocks).shapes(shapes::depth_to_space);
    /// Pads, and moves each position within a block to a batch of its own.
    SpaceToBatchNd = "tfl.space_to_batch_nd"(input, block_shape, paddings) .builtin(38, 25).max_rank(4).takes(BLOCKED)
        .typed("T, i32 -> T; f32 i32 i64 qi8 qui8 quint8 qi16").demands(&[Keeps(0), IMAGES])
        .shapes(shapes::space_to_batch_nd);
    /// Interleaves batches into blocks, and crops.
    BatchToSpaceNd = "tfl.batch_to_space_nd"(input, block_shape, indices) .builtin(37, 24).max_rank(4).takes(BLOCKED)
        .typed("f32 i8 i32 i64 ui8 qi8 qui8 qi16, i32 -> f32 i16 i32 i64 ui8 qi8 qui8 qi16")
        .demands(&[Keeps(0), Ranked(&[1], 1), Ranked(&[2], 2), IMAGES]).shapes(shapes::batch_to_space_nd);
}
