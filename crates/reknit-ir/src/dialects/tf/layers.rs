//! The layers of neural networks: products with weights, windows and normalizations.

use super::*;

ops! {
    /// `eˣ`, normalized along the last axis.
    Softmax = "tf.Softmax"(input) .like(tfl::Softmax::KIND);
    /// The logarithm of the softmax.
    LogSoftmax = "tf.LogSoftmax"(input) .like(tfl::LogSoftmax::KIND);
    /// Adds a number to each channel.
    BiasAdd = "tf.BiasAdd"(value, bias) { data_format: Option<SmolStr> } .fits(checks::per_channel).shapes(infer::like::<0>);
    /// The same, with the channels last.
    BiasAddV1 = "tf.BiasAddV1"(value, bias) .fits(checks::per_channel).shapes(infer::like::<0>);
    /// A product of matrices.
    MatMul = "tf.MatMul"(a, b) {
        transpose_a: bool = false,
        transpose_b: bool = false,
        grad_a: bool = false,
        grad_b: bool = false,
    } .shapes(shapes::matmul);
    /// A product of the matrices in the last two axes.
    BatchMatMul = "tf.BatchMatMul"(x, y) { adj_x: bool = false, adj_y: bool = false, grad_x: Carried, grad_y: Carried }
        .like(tfl::BatchMatmul::KIND);
    /// The same, broadcasting the other axes.
    BatchMatMulV2 = "tf.BatchMatMulV2"(x, y) { adj_x: bool = false, adj_y: bool = false, grad_x: Carried, grad_y: Carried }
        .like(tfl::BatchMatmul::KIND);
    /// The same, into any element type.
    BatchMatMulV3 = "tf.BatchMatMulV3"(x, y) { adj_x: bool = false, adj_y: bool = false, grad_x: Carried, grad_y: Carried }
        .like(tfl::BatchMatmul::KIND);
    /// A sum of products, in Einstein's notation.
    Einsum = "tf.Einsum"(*inputs) { equation: SmolStr } .shapes(shapes::einsum);

    /// A 2-D convolution, with a filter `[height, width, in / groups, out]`.
    Conv2d = "tf.Conv2D"(input, filter) {
        strides: List,
        padding: SmolStr,
        explicit_paddings: Option<List>,
        data_format: Option<SmolStr>,
        dilations: Option<List>,
        use_cudnn_on_gpu: Carried,
    } .shapes(shapes::convolution);
    /// A 2-D convolution of each channel by itself, with a filter `[height, width, in, multiplier]`.
    DepthwiseConv2dNative = "tf.DepthwiseConv2dNative"(input, filter) {
        strides: List,
        padding: SmolStr,
        explicit_paddings: Option<List>,
        data_format: Option<SmolStr>,
        dilations: Option<List>,
    } .shapes(shapes::convolution);
    /// A 3-D convolution, with a filter `[depth, height, width, in, out]`.
    Conv3d = "tf.Conv3D"(input, filter) {
        strides: List,
        padding: SmolStr,
        data_format: Option<SmolStr>,
        dilations: Option<List>,
    } .shapes(shapes::convolution);
    /// The transpose of a 2-D convolution.
    Conv2dBackpropInput = "tf.Conv2DBackpropInput"(sizes, filter, input) {
        strides: List,
        padding: SmolStr,
        explicit_paddings: Option<List>,
        data_format: Option<SmolStr>,
        dilations: Option<List>,
        use_cudnn_on_gpu: Carried,
    } .shapes(shapes::transposed_convolution);
    /// The gradient of a 2-D convolution's filter, from that of its result.
    Conv2dBackpropFilter = "tf.Conv2DBackpropFilter"(input, sizes, gradient) {
        strides: List,
        padding: SmolStr,
        explicit_paddings: Option<List>,
        data_format: Option<SmolStr>,
        dilations: Option<List>,
        use_cudnn_on_gpu: Carried,
    } .shapes(infer::listed_in::<1>);
    /// The transpose of a 3-D convolution.
    Conv3dBackpropInputV2 = "tf.Conv3DBackpropInputV2"(sizes, filter, input) {
        strides: List,
        padding: SmolStr,
        data_format: Option<SmolStr>,
        dilations: Option<List>,
    } .shapes(shapes::transposed_convolution);
    /// StableHLO's `convolution`, with its dimension numbers as a protocol buffer.
    XlaConvV2 = "tf.XlaConvV2"(lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation, feature_group_count) {
        dimension_numbers: SmolStr,
        precision_config: Carried,
        batch_group_count: i64 = 1,
    } .shapes(shapes::xla_convolution);
    /// A product of floats with a quantized matrix.
    UniformQuantizedDotHybrid = "tf.UniformQuantizedDotHybrid"(lhs, rhs, rhs_scales, rhs_zero_points) {
        rhs_quantization_axis: i64 = -1,
        rhs_quantization_min_val: i64,
        rhs_quantization_max_val: i64,
    };
    /// A convolution of floats with a quantized filter.
    UniformQuantizedConvolutionHybrid = "tf.UniformQuantizedConvolutionHybrid"(lhs, rhs, rhs_scales, rhs_zero_points) {
        window_strides: Option<List>,
        padding: SmolStr,
        explicit_padding: Option<List>,
        lhs_dilation: Option<List>,
        rhs_dilation: Option<List>,
        batch_group_count: i64 = 1,
        feature_group_count: i64 = 1,
        dimension_numbers: Option<SmolStr>,
        rhs_quantization_axis: i64 = -1,
        rhs_quantization_min_val: i64,
        rhs_quantization_max_val: i64,
    };
    /// The maximum of each 2-D window.
    MaxPool = "tf.MaxPool"(input) {
        ksize: List,
        strides: List,
        padding: SmolStr,
        data_format: Option<SmolStr>,
        explicit_paddings: Option<List>,
    } .shapes(shapes::pool);
    /// The maximum of each 3-D window.
    MaxPool3d = "tf.MaxPool3D"(input) {
        ksize: List,
        strides: List,
        padding: SmolStr,
        data_format: Option<SmolStr>,
    } .shapes(shapes::pool);
    /// The mean of each 2-D window, not counting the padding.
    AvgPool = "tf.AvgPool"(input) {
        ksize: List,
        strides: List,
        padding: SmolStr,
        data_format: Option<SmolStr>,
    } .shapes(shapes::pool);
    /// The mean of each 3-D window, not counting the padding.
    AvgPool3d = "tf.AvgPool3D"(input) {
        ksize: List,
        strides: List,
        padding: SmolStr,
        data_format: Option<SmolStr>,
    } .shapes(shapes::pool);
    /// Resizes images by linear interpolation.
    ResizeBilinear = "tf.ResizeBilinear"(input, size) { align_corners: bool = false, half_pixel_centers: bool = false }
        .like(tfl::ResizeBilinear::KIND);
    /// Resizes images by taking the nearest pixel.
    ResizeNearestNeighbor = "tf.ResizeNearestNeighbor"(input, size) { align_corners: bool = false, half_pixel_centers: bool = false }
        .like(tfl::ResizeNearestNeighbor::KIND);
    /// The Fourier transform of real numbers along the last axis.
    Rfft = "tf.RFFT"(input, fft_length) .shapes(shapes::rfft);
    /// The same over the last two axes.
    Rfft2d = "tf.RFFT2D"(input, fft_length) .like(tfl::Rfft2d::KIND);

    /// Divides by `(bias + alpha · s)^beta`, where `s` sums the squares of the nearby channels.
    Lrn = "tf.LRN"(input) {
        depth_radius: i64 = 5,
        bias: f32 = 1.0,
        alpha: f32 = 1.0,
        beta: f32 = 0.5,
    } .like(tfl::LocalResponseNormalization::KIND);
    /// `(x − mean) / √(variance + ε) · scale + offset`; in training, with the moments of `x` itself.
    FusedBatchNorm = "tf.FusedBatchNorm"(x, scale, offset, mean, variance) {
        epsilon: f32 = 1e-4,
        exponential_avg_factor: Carried,
        data_format: Option<SmolStr>,
        is_training: bool = true,
    } .gives(&["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2"]).fits(checks::per_channel)
        .shapes(shapes::batch_norm);
    /// The same for any type of floats.
    FusedBatchNormV2 = "tf.FusedBatchNormV2"(x, scale, offset, mean, variance) {
        epsilon: f32 = 1e-4,
        exponential_avg_factor: Carried,
        data_format: Option<SmolStr>,
        is_training: bool = true,
    } .gives(&["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2"]).fits(checks::per_channel)
        .shapes(shapes::batch_norm);
    /// The same, with one more result for the gradient.
    FusedBatchNormV3 = "tf.FusedBatchNormV3"(x, scale, offset, mean, variance) {
        epsilon: f32 = 1e-4,
        exponential_avg_factor: Carried,
        data_format: Option<SmolStr>,
        is_training: bool = true,
    } .gives(&["y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"])
        .fits(checks::per_channel).shapes(shapes::batch_norm);
    /// An older batch norm, whose scale may be ignored.
    BatchNormWithGlobalNormalization = "tf.BatchNormWithGlobalNormalization"(x, mean, variance, offset, scale) {
        variance_epsilon: f32,
        scale_after_normalization: bool,
    } .fits(checks::per_channel).shapes(infer::like::<0>);
    /// An LSTM over a sequence, with those operands of the builtin op that an attribute lists.
    UnidirectionalSequenceLstm = "tf.UnidirectionalSequenceLstm"(*inputs) .any_results();
    /// A plain recurrent layer over a sequence, with the operands of the builtin op.
    UnidirectionalSequenceRnn = "tf.UnidirectionalSequenceRnn"(*inputs) .any_results();

    /// Rounds to even steps from about `min` to `max`, one of which is zero.
    FakeQuantWithMinMaxArgs = "tf.FakeQuantWithMinMaxArgs"(input) {
        min: f32 = -6.0,
        max: f32 = 6.0,
        num_bits: i64 = 8,
        narrow_range: bool = false,
    } .fits(verify::same_types).shapes(infer::like::<0>).is(Traits::QUANTIZES);
    /// The same, with the range as operands.
    FakeQuantWithMinMaxVars = "tf.FakeQuantWithMinMaxVars"(input, min, max) { num_bits: i64 = 8, narrow_range: bool = false }
        .shapes(infer::like::<0>).is(Traits::QUANTIZES);
    /// The same, with a range for each index along the last axis.
    FakeQuantWithMinMaxVarsPerChannel = "tf.FakeQuantWithMinMaxVarsPerChannel"(input, min, max) { num_bits: i64 = 8, narrow_range: bool = false }
        .fits(checks::per_channel).shapes(infer::like::<0>).is(Traits::QUANTIZES);
    /// Rounds to multiples of the least step that covers a range, which is given or else that of the input.
    QuantizeAndDequantizeV2 = "tf.QuantizeAndDequantizeV2"(input, min, max) {
        signed_input: bool = true,
        num_bits: i64 = 8,
        range_given: bool = false,
        round_mode: Option<SmolStr>,
        narrow_range: bool = false,
        axis: i64 = -1,
    } .shapes(infer::like::<0>);
    /// The same, with another gradient.
    QuantizeAndDequantizeV4 = "tf.QuantizeAndDequantizeV4"(input, min, max) {
        signed_input: bool = true,
        num_bits: i64 = 8,
        range_given: bool = false,
        round_mode: Option<SmolStr>,
        narrow_range: bool = false,
        axis: i64 = -1,
    } .shapes(infer::like::<0>);
}
