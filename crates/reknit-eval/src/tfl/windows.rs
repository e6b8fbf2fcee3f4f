//! The kernels of the ops that slide a window: convolutions, pools and local normalization.

use super::*;

kernels! {
    Conv3d => |op, call| {
        let (input, filter) = (&call[op.input], &call[op.filter]);
        let (from, taps): ([_; 5], [_; 5]) = (sizes_of(input)?, sizes_of(filter)?);
        let strides = [op.stride_d, op.stride_h, op.stride_w];
        let dilations = [op.dilation_d_factor, op.dilation_h_factor, op.dilation_w_factor];
        let window = window(op.padding, &from[1..], &taps, &strides, &dilations)?;
        biased(call, input.convolve(filter, &ConvDims::channels_last(&[4, 0, 1, 2, 3]), &window)?, op.bias)
    },
    Conv3dTranspose => |op, call| {
        let to = call.result_shape()?;
        let (filter, strides) = (call[op.filter].transpose(&[3, 0, 1, 2, 4])?, [op.stride_d, op.stride_h, op.stride_w]);
        let dilations = [op.dilation_d_factor, op.dilation_h_factor, op.dilation_w_factor];
        biased(call, transposed(&call[op.input], &filter, &to, op.padding, &strides, &dilations)?, op.bias)
    },
    L2Pool2d => |op, call| average_pool(call, &call[op.input].unary(UnaryFn::Square)?)?.unary(UnaryFn::Sqrt),
    LocalResponseNormalization => |op, call| local_response_normalization(&op, &call[op.input]),
}

pub(super) fn convolution(call: &Call<'_>) -> Result<Tensor> {
    let op: Affine = call.view()?;
    let (input, filter) = (&call[op.input()], &call[op.filter()]);
    let Window2d(window) = Window2d::of(&op, input.shape(), Some(filter.shape()))?;
    let kernel = if op.channel_axis() == 0 { [0, 1, 2, 3] } else { [3, 1, 2, 0] };
    biased(call, input.convolve(filter, &ConvDims::channels_last(&kernel), &window)?, op.bias())
}

pub(super) fn transpose_conv(op: &TransposeConv, call: &Call<'_>) -> Result<Tensor> {
    let (to, strides) = (call.result_shape()?, [op.stride_h, op.stride_w]);
    let product =
        transposed(&call[op.input], &call[op.weights], &to, op.padding, &strides, &[1, 1]);
    biased(call, product?, op.bias)
}

pub(super) fn pool(call: &Call<'_>, input: &Tensor, function: BinaryFn) -> Result<Tensor> {
    let Window2d([rows, columns]) = Window2d::of(call.op, input.shape(), None)?;
    let init = scalar(input, function.identity(input.dtype()).unwrap_or(0.0));
    input.reduce_window(function, &init, &[WindowAxis::UNIT, rows, columns, WindowAxis::UNIT])
}

pub(super) fn average_pool(call: &Call<'_>, input: &Tensor) -> Result<Tensor> {
    let ones = Tensor::splat(input.dtype(), input.shape(), 1.0);
    pool(call, input, BinaryFn::Add)?.binary(BinaryFn::Div, &pool(call, &ones, BinaryFn::Add)?)
}

/// A window with an axis for each stride, over an input whose spatial sizes start `over`.
fn window(
    padding: Padding,
    over: &[usize],
    taps: &[usize],
    strides: &[i32],
    dilations: &[i32],
) -> Result<Vec<WindowAxis>> {
    let axis = |at: usize| {
        let (stride, dilation) = (positive(strides[at])?, positive(dilations[at])?);
        let axis = WindowAxis { size: taps[at], stride, dilation, ..WindowAxis::UNIT };
        Ok(match padding {
            Padding::Same => WindowAxis { padding: axis.same_padding(over[at]), ..axis },
            Padding::Valid => axis,
        })
    };
    (0..strides.len()).map(axis).collect()
}

fn transposed(
    input: &Tensor,
    weights: &Tensor,
    to: &[usize],
    padding: Padding,
    strides: &[i32],
    dilations: &[i32],
) -> Result<Tensor> {
    let rank = strides.len() + 2;
    ensure!([weights.rank(), to.len()] == [rank; 2], "the images must have rank {rank}");
    let forward = window(padding, &to[1..], &weights.shape()[1..], strides, dilations)?;
    transposed_through(input, weights, to, &forward)
}

/// A plain convolution, with the weights `[out, taps…, in]` reversed, of the input spread out by
/// the strides.
pub(crate) fn transposed_through(
    input: &Tensor,
    weights: &Tensor,
    to: &[usize],
    forward: &[WindowAxis],
) -> Result<Tensor> {
    let rank = to.len();
    ensure!(
        input.rank() == rank && input.count() > 0,
        "the images must have rank {rank}, and not be empty"
    );
    let backward = |(at, axis): (usize, &WindowAxis)| {
        let reach = (axis.size.saturating_sub(1) * axis.dilation) as i64;
        let (low, spread) =
            (reach - axis.padding.low, (input.shape()[at + 1] - 1) * axis.stride + 1);
        let high = to[at + 1] as i64 + reach - low - spread as i64;
        WindowAxis { stride: 1, padding: Edge { low, high, interior: axis.stride - 1 }, ..*axis }
    };
    let window: Vec<_> = forward.iter().enumerate().map(backward).collect();
    let axes: Dims = (0..rank).collect();
    input.convolve(&weights.reverse(&axes[1..rank - 1])?, &ConvDims::channels_last(&axes), &window)
}

fn local_response_normalization(op: &LocalResponseNormalization, input: &Tensor) -> Result<Tensor> {
    let [.., depth]: [usize; 4] = sizes_of(input)?;
    let radius = i64::from(op.radius).clamp(0, depth as i64);
    let padding = Edge { low: radius, high: radius, interior: 0 };
    let mut window = [WindowAxis::UNIT; 4];
    window[3] = WindowAxis { size: 2 * radius as usize + 1, padding, ..WindowAxis::UNIT };
    let number = |value: f32| scalar(input, value.into());
    (input.unary(UnaryFn::Square)?.reduce_window(BinaryFn::Add, &number(0.0), &window)?)
        .binary(BinaryFn::Mul, &number(op.alpha))?
        .binary(BinaryFn::Add, &number(op.bias))?
        .binary(BinaryFn::Pow, &number(-op.beta))?
        .binary(BinaryFn::Mul, input)
}
