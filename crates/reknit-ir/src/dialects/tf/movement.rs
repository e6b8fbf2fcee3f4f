//! Ops that pass on, rearrange, cut, join or pad tensors.

// The fields have the names of TensorFlow's attributes.
#![allow(non_snake_case)]

use super::*;

ops! {
    /// Its operand.
    Identity = "tf.Identity"(input) .passes_on();
    /// Its operands.
    IdentityN = "tf.IdentityN"(*inputs) .any_results().shapes(infer::like_operands);
    /// A copy of its operand.
    Snapshot = "tf.Snapshot"(input) .passes_on();
    /// Its operand, with no gradient.
    StopGradient = "tf.StopGradient"(input) .passes_on();
    /// Its operand, whose gradient is an error.
    PreventGradient = "tf.PreventGradient"(input) { message: Carried } .passes_on();
    /// Its operand, which must be finite.
    CheckNumerics = "tf.CheckNumerics"(input) { message: Carried } .passes_on();
    /// Its operand, which must have this shape.
    EnsureShape = "tf.EnsureShape"(input) { shape: Carried } .passes_on();
    /// Its operand, unless a session feeds another value.
    PlaceholderWithDefault = "tf.PlaceholderWithDefault"(input) .passes_on();
    /// Its operand, spread over devices.
    XlaSharding = "tf.XlaSharding"(input) { sharding: Carried, _XlaSharding: Carried, unspecified_dims: Carried } .passes_on();

    /// The same elements in another shape.
    Reshape = "tf.Reshape"(input, shape) .like(tfl::Reshape::KIND);
    /// Permutes the axes.
    Transpose = "tf.Transpose"(input, perm) .like(tfl::Transpose::KIND);
    /// Repeats a tensor as NumPy does.
    BroadcastTo = "tf.BroadcastTo"(input, shape) .like(tfl::BroadcastTo::KIND);
    /// Reverses some axes.
    ReverseV2 = "tf.ReverseV2"(input, axis) .like(tfl::ReverseV2::KIND);
    /// Shifts along some axes, so that what leaves at one end comes in at the other.
    Roll = "tf.Roll"(input, shift, axis) .shapes(infer::like::<0>);
    /// Adds an axis of size 1.
    ExpandDims = "tf.ExpandDims"(input, dim) .like(tfl::ExpandDims::KIND);
    /// Drops the given axes of size 1, or else all of them.
    Squeeze = "tf.Squeeze"(input) { squeeze_dims: List = List::default() } .like(tfl::Squeeze::KIND);
    /// A box of a tensor.
    Slice = "tf.Slice"(input, begin, size) .like(tfl::Slice::KIND);
    /// A strided box of a tensor, as Python's slices give.
    StridedSlice = "tf.StridedSlice"(input, begin, end, strides) {
        begin_mask: i64 = 0,
        end_mask: i64 = 0,
        ellipsis_mask: i64 = 0,
        new_axis_mask: i64 = 0,
        shrink_axis_mask: i64 = 0,
    } .like(tfl::StridedSlice::KIND);
    /// Joins tensors along the axis that its last operand names.
    ConcatV2 = "tf.ConcatV2"(input, *rest) .shapes(shapes::concatenation);
    /// Joins tensors along the axis that its first operand names.
    Concat = "tf.Concat"(concat_dim, input, *rest) .shapes(shapes::concatenation);
    /// Stacks tensors along a new axis.
    Pack = "tf.Pack"(*values) { axis: i64 = 0 } .like(tfl::Pack::KIND);
    /// Takes a tensor apart along an axis, which goes.
    Unpack = "tf.Unpack"(input) { axis: i64 = 0 } .like(tfl::Unpack::KIND);
    /// Cuts a tensor into equal parts.
    Split = "tf.Split"(split_dim, value) .like(tfl::Split::KIND);
    /// Cuts a tensor into parts of the given sizes, of which one may be −1 for the rest.
    SplitV = "tf.SplitV"(value, size_splits, split_dim) .like(tfl::SplitV::KIND);
    /// Repeats a whole tensor along each axis.
    Tile = "tf.Tile"(input, multiples) .like(tfl::Tile::KIND);
    /// Pads the edges with zeros.
    Pad = "tf.Pad"(input, padding) .like(tfl::Pad::KIND);
    /// Pads the edges with a given value.
    PadV2 = "tf.PadV2"(input, padding, constant_values) .like(tfl::PadV2::KIND);
    /// Pads the edges with the tensor's own mirror image.
    MirrorPad = "tf.MirrorPad"(input, padding) { mode: SmolStr } .like(tfl::MirrorPad::KIND);
    /// Reverses the start of each sequence, up to its own length.
    ReverseSequence = "tf.ReverseSequence"(input, seq_lengths) { seq_dim: i64, batch_dim: i64 = 0 }
        .like(tfl::ReverseSequence::KIND);
    /// Moves square blocks of pixels into the channels.
    SpaceToDepth = "tf.SpaceToDepth"(input) { block_size: i64, data_format: Option<SmolStr> }
        .like(tfl::SpaceToDepth::KIND);
    /// Spreads channels over square blocks of pixels.
    DepthToSpace = "tf.DepthToSpace"(input) { block_size: i64, data_format: Option<SmolStr> }
        .like(tfl::DepthToSpace::KIND);
    /// Pads, and moves each position within a block to a batch of its own.
    SpaceToBatchNd = "tf.SpaceToBatchND"(input, block_shape, paddings) .like(tfl::SpaceToBatchNd::KIND);
    /// Interleaves batches into blocks, and crops.
    BatchToSpaceNd = "tf.BatchToSpaceND"(input, block_shape, crops) .like(tfl::BatchToSpaceNd::KIND);
}
