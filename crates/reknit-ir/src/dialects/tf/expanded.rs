//! The ops that have neither a twin nor a kernel in the evaluator. `expand-tf` has a formula for each.

use reknit_tensor::{Dims, dims, shape};
use smallvec::smallvec;

use super::*;
use crate::{DYNAMIC, infer::*};

ops! {
    /// The gradient of `Relu6`.
    Relu6Grad = "tf.Relu6Grad"(gradients, features) .tf_elementwise();
    /// The gradient of `LeakyRelu`.
    LeakyReluGrad = "tf.LeakyReluGrad"(gradients, features) { alpha: f32 = 0.2 } .tf_elementwise();
    /// The gradient of `Elu`, from its result.
    EluGrad = "tf.EluGrad"(gradients, outputs) .tf_elementwise();
    /// The gradient of `Selu`, from its result.
    SeluGrad = "tf.SeluGrad"(gradients, outputs) .tf_elementwise();
    /// The gradient of `Softplus`.
    SoftplusGrad = "tf.SoftplusGrad"(gradients, features) .tf_elementwise();
    /// The gradient of `Softsign`.
    SoftsignGrad = "tf.SoftsignGrad"(gradients, features) .tf_elementwise();
    /// The gradient of `Reciprocal`, from its result.
    ReciprocalGrad = "tf.ReciprocalGrad"(y, dy) .tf_elementwise();
    /// The sum over all axes but the channels.
    BiasAddGrad = "tf.BiasAddGrad"(gradient) { data_format: Option<SmolStr> } .shapes(channels);

    /// Half the sum of the squares.
    L2Loss = "tf.L2Loss"(input) .shapes(scalar);
    /// The cross-entropy of each row of logits with a row of probabilities, and its gradient.
    SoftmaxCrossEntropyWithLogits = "tf.SoftmaxCrossEntropyWithLogits"(features, labels)
        .gives(&["loss", "backprop"]).shapes(cross_entropy);
    /// The same with the number of one class for each row.
    SparseSoftmaxCrossEntropyWithLogits = "tf.SparseSoftmaxCrossEntropyWithLogits"(features, labels)
        .gives(&["loss", "backprop"]).shapes(cross_entropy);

    /// The gradient of a 3-D convolution's filter.
    Conv3dBackpropFilterV2 = "tf.Conv3DBackpropFilterV2"(input, sizes, gradient) {
        strides: List, padding: SmolStr, data_format: Option<SmolStr>, dilations: Option<List>,
    } .shapes(listed_in::<1>);
    /// The gradient of a depthwise convolution's filter.
    DepthwiseConv2dNativeBackpropFilter = "tf.DepthwiseConv2dNativeBackpropFilter"(input, sizes, gradient) {
        strides: List, padding: SmolStr, explicit_paddings: Option<List>, data_format: Option<SmolStr>, dilations: Option<List>,
    } .shapes(listed_in::<1>);
    /// The transpose of a depthwise convolution.
    DepthwiseConv2dNativeBackpropInput = "tf.DepthwiseConv2dNativeBackpropInput"(sizes, filter, gradient) {
        strides: List, padding: SmolStr, explicit_paddings: Option<List>, data_format: Option<SmolStr>, dilations: Option<List>,
    } .shapes(listed_in::<0>);
    /// Hands each gradient to the first maximum of its window.
    MaxPoolGrad = "tf.MaxPoolGrad"(input, output, gradient) {
        ksize: List, strides: List, padding: SmolStr, explicit_paddings: Option<List>, data_format: Option<SmolStr>,
    } .shapes(like::<0>);
    /// Hands each gradient to all the maxima of its 3-D window.
    MaxPool3dGrad = "tf.MaxPool3DGrad"(input, output, gradient) {
        ksize: List, strides: List, padding: SmolStr, data_format: Option<SmolStr>,
    } .shapes(like::<0>);
    /// Spreads each gradient evenly over its window.
    AvgPoolGrad = "tf.AvgPoolGrad"(sizes, gradient) {
        ksize: List, strides: List, padding: SmolStr, data_format: Option<SmolStr>,
    } .shapes(listed_in::<0>);
    /// The same in 3-D.
    AvgPool3dGrad = "tf.AvgPool3DGrad"(sizes, gradient) {
        ksize: List, strides: List, padding: SmolStr, data_format: Option<SmolStr>,
    } .shapes(listed_in::<0>);
    /// The gradients of a batch norm's input, scale and offset.
    FusedBatchNormGradV3 = "tf.FusedBatchNormGradV3"(gradient, x, scale, mean, variance, reserve) {
        epsilon: f32 = 1e-4, data_format: Option<SmolStr>, is_training: bool = true,
    } .gives(&["x_backprop", "scale_backprop", "offset_backprop", "reserve_space_4", "reserve_space_5"])
        .shapes(batch_norm_gradients);
    /// The gradient of `LRN`.
    LrnGrad = "tf.LRNGrad"(gradient, input, output) { depth_radius: i64 = 5, bias: f32 = 1.0, alpha: f32 = 1.0, beta: f32 = 0.5 }
        .shapes(like::<1>);
    /// The gradient of `ResizeBilinear`.
    ResizeBilinearGrad = "tf.ResizeBilinearGrad"(gradient, image) { align_corners: bool = false, half_pixel_centers: bool = false }
        .shapes(like::<1>);
    /// The gradient of `ResizeNearestNeighbor`.
    ResizeNearestNeighborGrad = "tf.ResizeNearestNeighborGrad"(gradient, size) { align_corners: bool = false, half_pixel_centers: bool = false }
        .shapes(resized);

    /// Zeros, with a gradient where `StridedSlice` would read.
    StridedSliceGrad = "tf.StridedSliceGrad"(shape, begin, end, strides, gradient) {
        begin_mask: i64 = 0, end_mask: i64 = 0, ellipsis_mask: i64 = 0, new_axis_mask: i64 = 0, shrink_axis_mask: i64 = 0,
    } .shapes(listed_in::<0>);
    /// The gradient of `MirrorPad`.
    MirrorPadGrad = "tf.MirrorPadGrad"(gradient, paddings) { mode: SmolStr } .shapes(same_rank);
    /// For each of two shapes, the axes along which it broadcasts to the other.
    BroadcastGradientArgs = "tf.BroadcastGradientArgs"(s0, s1) .gives(&["r0", "r1"]).shapes(two_vectors);
    /// Where tensors of the given shapes start in their concatenation.
    ConcatOffset = "tf.ConcatOffset"(axis, *shapes) .any_results().shapes(offsets);
    /// Merges tensors, by a tensor of row numbers for each. All those come first.
    DynamicStitch = "tf.DynamicStitch"(*inputs) .shapes(stitched);
    /// The permutation that undoes the given one.
    InvertPermutation = "tf.InvertPermutation"(x) .shapes(like::<0>);
    /// The elements of one vector that another lacks, and their indices.
    ListDiff = "tf.ListDiff"(x, y) .gives(&["out", "idx"]).shapes(two_vectors);
    /// The running products along an axis.
    Cumprod = "tf.Cumprod"(x, axis) { exclusive: bool = false, reverse: bool = false } .shapes(like::<0>);
    /// How often each number below `size` occurs, or the sum of its weights if there are any.
    Bincount = "tf.Bincount"(input, size, weights) .shapes(bins);
    /// The same for each row, if the input is a matrix.
    DenseBincount = "tf.DenseBincount"(input, size, weights) { binary_output: bool = false } .shapes(bins);

    /// The key and the counter of Philox that two seeds stand for.
    StatelessRandomGetKeyCounter = "tf.StatelessRandomGetKeyCounter"(seed) .gives(&["key", "counter"])
        .shapes(|_| Ok(smallvec![dims![1], dims![2]]));
    /// The numbers in `[0, 1)` that follow from a key and a counter.
    StatelessRandomUniformV2 = "tf.StatelessRandomUniformV2"(shape, key, counter, algorithm) .shapes(listed_in::<0>);

    /// Resamples boxes of images, whose corners go from 0 to 1, to one size.
    CropAndResize = "tf.CropAndResize"(image, boxes, box_indices, crop_size) { method: Option<SmolStr>, extrapolation_value: f32 = 0.0 }
        .shapes(crops);
    /// Puts all that a window sees into the channels.
    ExtractImagePatches = "tf.ExtractImagePatches"(images) { ksizes: List, strides: List, rates: List, padding: SmolStr }
        .shapes(patches);
    /// The same in 3-D.
    ExtractVolumePatches = "tf.ExtractVolumePatches"(images) { ksizes: List, strides: List, padding: SmolStr } .shapes(patches);
    /// Suppresses the overlapping boxes of each class, and gives the best of all classes in each image.
    CombinedNonMaxSuppression = "tf.CombinedNonMaxSuppression"(boxes, scores, max_per_class, max_total, iou_threshold, score_threshold) {
        pad_per_class: bool = false, clip_boxes: bool = true,
    } .results(4).shapes(detections);
}

/// Whether only formulas tell what an op computes: one of those above, a table, or an update of variables.
pub fn is_expanded(kind: OpKind) -> bool {
    const STATEFUL: [&str; 5] = [
        "tf.ResourceApply",
        "tf.ResourceSparseApply",
        "tf.ResourceScatter",
        "tf.VariableShape",
        "tf.HashTable",
    ];
    TABLE.contains(&kind)
        || kind == Conv2dBackpropFilter::KIND
        || STATEFUL.iter().any(|prefix| kind.name.starts_with(prefix))
}

fn ranked<const RANK: usize>(op: &Inference<'_>, at: usize) -> Inferred<[usize; RANK]> {
    let shape = op.operand_shape(at)?;
    shape[..].try_into().map_err(|_| misfit(format!("operand #{at} must have {RANK} axes")))
}

fn channels(op: &Inference<'_>) -> Inferred {
    let shape = op.operand_shape(0)?;
    one([*shape.get(channel_axis(op.op, shape.len())).ok_or(Unknown)?])
}

fn cross_entropy(op: &Inference<'_>) -> Inferred {
    let is_sparse = op.op.kind == SparseSoftmaxCrossEntropyWithLogits::KIND;
    let logits = if is_sparse { op.operand_shape(0)? } else { broadcast(op)?.remove(0) };
    ensure_fit!(logits.len() == 2, "the logits must be a matrix");
    Ok(smallvec![dims![logits[0]], logits])
}

fn batch_norm_gradients(op: &Inference<'_>) -> Inferred {
    [1, 2, 2].into_iter().map(|at| op.operand_shape(at)).collect()
}

/// The height and the width that an operand lists.
fn image_size(op: &Inference<'_>, at: usize) -> Inferred<[usize; 2]> {
    op.sizes(op.operand(at)?)?[..].try_into().map_err(|_| misfit("expected a height and a width"))
}

fn resized(op: &Inference<'_>) -> Inferred {
    let ([batch, _, _, channels], [height, width]) = (ranked(op, 0)?, image_size(op, 1)?);
    one([batch, height, width, channels])
}

fn crops(op: &Inference<'_>) -> Inferred {
    let ([_, _, _, channels], [boxes, _]) = (ranked(op, 0)?, ranked(op, 1)?);
    let [height, width] = image_size(op, 3)?;
    one([boxes, height, width, channels])
}

fn patches(op: &Inference<'_>) -> Inferred {
    let images = op.operand_shape(0)?;
    let window = Window::of(op.op, &images, None)?;
    let taps = window.axes.iter().map(|axis| axis.size);
    one(window.result_shape(&images, taps.fold(images[images.len() - 1], usize::saturating_mul)))
}

fn detections(op: &Inference<'_>) -> Inferred {
    let it: CombinedNonMaxSuppression = op.view()?;
    let [batch, _, classes] = ranked(op, 1)?;
    let count = match [op.size(it.max_total), op.size(it.max_per_class).saturating_mul(classes)] {
        [total, _] if !it.pad_per_class => total,
        limits if limits.contains(&DYNAMIC) => DYNAMIC,
        [total, of_classes] => total.min(of_classes),
    };
    Ok(smallvec![dims![batch, count, 4], dims![batch, count], dims![batch, count], dims![batch]])
}

fn bins(op: &Inference<'_>) -> Inferred {
    let size = op.size(op.operand(1)?);
    match op.operand_shape(0)?[..] {
        [rows, _] if op.op.kind == DenseBincount::KIND => one([rows, size]),
        _ => one([size]),
    }
}

fn same_rank(op: &Inference<'_>) -> Inferred {
    one(Dims::from_elem(DYNAMIC, op.operand_shape(0)?.len()))
}

fn two_vectors(_: &Inference<'_>) -> Inferred {
    Ok(smallvec![dims![DYNAMIC]; 2])
}

fn offsets(op: &Inference<'_>) -> Inferred {
    op.view::<ConcatOffset>()?.shapes.iter().map(|&it| op.shape(it)).collect()
}

fn stitched(op: &Inference<'_>) -> Inferred {
    let (indices, data) = op.op.operands.split_at(op.op.operands.len() / 2);
    let (&first, &rows) = indices.first().zip(data.first()).ok_or(Unknown)?;
    let length = match indices.iter().map(|&it| op.ints(it)).collect::<Inferred<Vec<_>>>() {
        Ok(numbers) => numbers.concat().into_iter().fold(-1, i64::max).saturating_add(1) as usize,
        Err(_) => DYNAMIC,
    };
    one(shape::concat(&[&[length], op.shape(rows)?.get(op.shape(first)?.len()..).ok_or(Unknown)?]))
}
