//! The layers of neural networks: products with weights, windows and normalizations.

use super::*;

ops! {
    /// `exp(beta · x)`, normalized along the last axis.
    Softmax = "tfl.softmax"(input) { beta: f32 => 0 } .fits(verify::same_shapes).builtin(25, 9).takes(FLOAT_OR_QUANTIZED)
        .typed("T -> T; f32 f16 qi8 qui8 quint8 qi16").demands(&[Keeps(0), MinRank(0, 1)])
        .verify(checks::same_shape).shapes(infer::like::<0>);

    /// A 2-D convolution of `[batch, height, width, in]` with `[out, height, width, in / groups]`.
    Conv2d = "tfl.conv_2d"(input, filter, bias) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        fused_activation_function: Activation => 3,
        dilation_w_factor: i32 => 4 or 1,
        dilation_h_factor: i32 => 5 or 1,
    } .shapes(shapes::convolution).activates().builtin(3, 1)
        .hints(CONV_BIAS).takes(&[(F32.and(QU8), 1), (QI8, 3), (QI16, 4)])
        .typed("T, f32 qi4 qi8 qui8, 1D _ none -> T; f32 qi8 qui8 qi16");
    /// A 2-D convolution of each channel by itself, with a filter `[1, height, width, out]`.
    DepthwiseConv2d = "tfl.depthwise_conv_2d"(input, filter, bias) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        depth_multiplier: i32 => 3,
        fused_activation_function: Activation => 4,
        dilation_w_factor: i32 => 5 or 1,
        dilation_h_factor: i32 => 6 or 1,
    } .shapes(shapes::convolution).activates().builtin(4, 2)
        .omits_last().takes(&[(F32.and(QU8), 1), (QI8, 3), (QI16, 5)])
        .typed("T, f32 qi4 qi8 qui8, 1D _ none -> T; f32 qi8 qui8 qi16");
    /// A dense layer with a filter `[out, in]`. It reads its input as rows of `in` elements.
    FullyConnected = "tfl.fully_connected"(input, filter, bias) {
        fused_activation_function: Activation => 0,
        weights_format: WeightsFormat => 1,
        keep_num_dims: bool => 2,
        asymmetric_quantize_inputs: Option<bool> => 3,
    } .shapes(shapes::fully_connected).activates().builtin(9, 8)
        .hints(DENSE_BIAS).takes(&[(F32.and(QU8), 1), (QI8, 4), (QI16, 7)])
        .typed("T, f32 f16 qi2 qi4 qi8 qui8 qi16, _ -> T; f32 f16 qi8 qui8 qi16 qui16")
        .verify(checks::fully_connected);
    /// A product of matrices in the last two axes, broadcasting the others.
    BatchMatmul = "tfl.batch_matmul"(x, y) {
        adj_x: bool = false => 0,
        adj_y: bool = false => 1,
        asymmetric_quantize_inputs: Option<bool> => 2,
    } .shapes(shapes::batch_matmul).builtin(126, 101).max_rank(5).takes(&[(F32, 1), (QI8, 2), (QI16, 3)])
        .typed("f32 f16 qi8 qi16 i8 -> f32 f16 qi8 qi16 i32")
        .demands(&[Reaches(0, 2), Reaches(1, 2), MATRICES, PRODUCT]).verify(checks::batch_matmul);
    /// The mean of each window, not counting the padding.
    AveragePool2d = "tfl.average_pool_2d"(input) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        filter_width: i32 => 3,
        filter_height: i32 => 4,
        fused_activation_function: Activation => 5,
    } .activates().builtin(1, 5).takes(FLOAT_OR_QUANTIZED).typed("T -> T; f32 qi8 qui8 qi16").shapes(shapes::pool);
    /// The maximum of each window.
    MaxPool2d = "tfl.max_pool_2d"(input) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        filter_width: i32 => 3,
        filter_height: i32 => 4,
        fused_activation_function: Activation => 5,
    } .activates().builtin(17, 5).takes(FLOAT_OR_QUANTIZED)
        .typed("T -> T; f32 qui8 qi8 qi16 quint8").demands(&[Keeps(0), Ranked(&[0], 4)]).shapes(shapes::pool);
    /// The root of the mean square of each window.
    L2Pool2d = "tfl.l2_pool_2d"(input) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        filter_width: i32 => 3,
        filter_height: i32 => 4,
        fused_activation_function: Activation => 5,
    } .builtin(12, 5).takes(FLOAT).shapes(shapes::pool);
    /// The transpose of a 2-D convolution, with weights `[out, height, width, in]`.
    TransposeConv = "tfl.transpose_conv"(output_shape, weights, input, bias) {
        padding: Padding => 0,
        stride_w: i32 => 1,
        stride_h: i32 => 2,
        fused_activation_function: Activation => 3,
    } .activates().builtin(67, 49).typed_by(2)
        .hints(TRANSPOSE_CONV_BIAS).omits_last().takes(&[(F32.and(QU8), 1), (QI8, 2), (QI16, 3)])
        .typed("i32, T, T, _ -> T; f32 qi8 qui8 qi16").demands(&[Ranked(&[0], 1), Ranked(&[1, 2], 4), Keeps(2)])
        .verify(checks::transpose_conv).shapes(infer::listed_in::<0>);
    /// A 3-D convolution, with a filter `[depth, height, width, in, out]`.
    Conv3d = "tfl.conv_3d"(input, filter, bias) {
        padding: Padding => 0,
        stride_d: i32 => 1,
        stride_w: i32 => 2,
        stride_h: i32 => 3,
        fused_activation_function: Activation => 4,
        dilation_d_factor: i32 => 5 or 1,
        dilation_w_factor: i32 => 6 or 1,
        dilation_h_factor: i32 => 7 or 1,
    } .activates().builtin(132, 106).omits_last().takes(FLOAT)
        .typed("f32, f32, _ -> f32").demands(CONV_3D).shapes(shapes::conv_3d);
    /// The transpose of a 3-D convolution, with a filter `[depth, height, width, out, in]`.
    Conv3dTranspose = "tfl.conv_3d_transpose"(output_shape, filter, input, bias) {
        padding: Padding => 0,
        stride_d: i32 => 1,
        stride_w: i32 => 2,
        stride_h: i32 => 3,
        fused_activation_function: Activation => 4,
        dilation_d_factor: i32 => 5 or 1,
        dilation_w_factor: i32 => 6 or 1,
        dilation_h_factor: i32 => 7 or 1,
    } .activates().builtin(141, 106).typed_by(2).omits_last().takes(FLOAT)
        .typed("i32, f32, f32, _ -> f32").demands(CONV_3D_TRANSPOSE).shapes(infer::listed_in::<0>);
    /// The logarithm of the softmax along the last axis.
    LogSoftmax = "tfl.log_softmax"(input) .fits(verify::same_shapes).builtin(50, 36)
        .takes(&[(F32.and(QU8), 1), (QI8, 2)])
        .typed("T -> T; f32 qui8 qi8 quint8").demands(&[Like(0, "x and y")]).verify(checks::same_shape)
        .shapes(infer::like::<0>);
    /// Scales each vector along the last axis to length 1.
    L2Normalization = "tfl.l2_normalization"(input) { fused_activation_function: Activation => 0 } .builtin(11, 12)
        .max_rank(4).takes(&[(F32.and(QU8), 1), (QI8, 2)])
        .typed("T -> T; f32 qui8 qi8 qui16 qi16 i8").shapes(infer::like::<0>);
    /// Divides by `(bias + alpha · s)^beta`, where `s` sums the squares of the nearby channels.
    LocalResponseNormalization = "tfl.local_response_normalization"(input) {
        radius: i32 => 0,
        bias: f32 => 1,
        alpha: f32 => 2,
        beta: f32 => 3,
    } .builtin(13, 13).takes(FLOAT)
        .typed("f32 -> f32").demands(&[Ranked(&[0], 4)]).verify(checks::same_type).shapes(infer::like::<0>);
    /// Resizes images by linear interpolation.
    ResizeBilinear = "tfl.resize_bilinear"(input, size) { align_corners: bool => 2, half_pixel_centers: bool = false => 3 }
        .builtin(23, 15).hints(OLD_SIZES).takes(FLOAT_OR_QUANTIZED)
        .typed("T, i32 -> T; f32 quint8 qui8 qi8 qi16")
        .demands(&[Keeps(0), Ranked(&[0], 4), Ranked(&[1], 1), SIZE_PAIR]).shapes(shapes::resize);
    /// Resizes images by taking the nearest pixel.
    ResizeNearestNeighbor = "tfl.resize_nearest_neighbor"(input, size) {
        align_corners: bool => 0,
        half_pixel_centers: bool = false => 1,
    } .builtin(97, 74).takes(&[(F32.and(ANY_U8), 1), (ANY_I8, 2), (ANY_I16, 4)])
        .typed("T, i32 -> T; f32 quint8 qui8 qi8 qi16")
        .demands(&[Keeps(0), Ranked(&[0], 4), Ranked(&[1], 1), SIZE_PAIR]).shapes(shapes::resize);
    /// The Fourier transform of real numbers over the last two axes.
    Rfft2d = "tfl.rfft2d"(input, fft_length) .builtin(131, 105).takes(FLOAT).typed("f32, i32 -> complex32")
        .shapes(shapes::rfft2d);
}
