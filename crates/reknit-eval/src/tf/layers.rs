//! The kernels of products, windows and normalizations.

use reknit_ir::{AttrCodec, Value};
use reknit_tensor::{ConvDims, DotDims, Edge, UnaryFn, WindowAxis, dims};

use super::*;
use crate::tfl::{complex::rfft2d, windows::transposed_through};

kernels! {
    MatMul => |op, call| {
        let [lhs_contracting, rhs_contracting] = [!op.transpose_a, op.transpose_b].map(|it| dims![it.into()]);
        call[op.a].dot(&call[op.b], &DotDims { lhs_contracting, rhs_contracting, ..DotDims::default() })
    },
    Einsum => |op, call| {
        let inputs = call.all_operands()?;
        let steps = op.contraction(&inputs.iter().map(Tensor::rank).collect::<Dims>())?;
        let sum = |(input, axes): (&Tensor, &Dims)| input.reduce(BinaryFn::Add, &scalar(input, 0.0), axes);
        let sums = inputs.iter().zip(&steps.summed).map(sum).collect::<Result<Vec<_>>>()?;
        let product = sums.get(1).map_or(Ok(sums[0].clone()), |rhs| sums[0].dot(rhs, &steps.product))?;
        product.transpose(&steps.permutation)
    },
    Conv2d | Conv3d => |op, call| convolve(call.op, &call[op.input], &call[op.filter]),
    DepthwiseConv2dNative => |op, call| {
        let [height, width, channels, multiplier] = crate::tfl::sizes_of(&call[op.filter])?;
        convolve(call.op, &call[op.input], &call[op.filter].reshape(&[height, width, 1, channels * multiplier])?)
    },
    Conv2dBackpropInput | Conv3dBackpropInputV2 => |op, call| {
        let (to, filter) = (sizes(call, op.sizes)?, &call[op.filter]);
        let (window, rank) = (Window::of(call.op, &to, Some(filter.shape()))?, to.len());
        let weights = filter.transpose(&shape::concat(&[&[rank - 2], &shape::other_axes(rank, &[rank - 2])]))?;
        let (input, to) = (call[op.input].transpose(&window.layout)?, shape::pick(&to, &window.layout));
        transposed_through(&input, &weights, &to, &window.axes)?.transpose(&shape::invert(&window.layout))
    },
    Conv2dBackpropFilter => |op, call| filter_gradient(&op, call),
    XlaConvV2 => |op, call| xla_convolve(&op, call),
    MaxPool | MaxPool3d => |op, call| pool(call.op, &call[op.input], BinaryFn::Max),
    AvgPool | AvgPool3d => |op, call| {
        let ones = Tensor::splat(call.dtype(), call[op.input].shape(), 1.0);
        pool(call.op, &call[op.input], BinaryFn::Add)?.binary(BinaryFn::Div, &pool(call.op, &ones, BinaryFn::Add)?)
    },
    // On floats, it runs as its twin.
    ResizeBilinear => |op, call| {
        let twin = twin(call.op).ok_or_else(|| fault("the op is malformed"))?;
        let operands = vec![Some(call[op.input].cast(call.dtype())), Some(call[op.size].clone())];
        Ok(Call { op: &twin, operands, ..*call }.compute()?.remove(0))
    },
    Rfft => |op, call| {
        let (&length, rows) = call[op.input].shape().split_last().ok_or_else(|| fault("it needs an axis"))?;
        let matrices = call[op.input].reshape(&shape::concat(&[rows, &[1, length]]))?;
        let spectra = rfft2d(&matrices, &shape::concat(&[&[1], &sizes(call, op.fft_length)?]))?;
        spectra.reshape(&shape::reduced(spectra.shape(), &[rows.len()], false))
    },
    BatchNormWithGlobalNormalization => |op, call| {
        let scale = if op.scale_after_normalization { &call[op.scale] } else { &scalar(&call[op.x], 1.0) };
        let parameters = [scale, &call[op.offset], &call[op.mean], &call[op.variance]];
        normalize(call.op, &call[op.x], parameters, op.variance_epsilon)
    },
    QuantizeAndDequantizeV2 | QuantizeAndDequantizeV4 => |op, call| {
        ensure!(op.axis == -1, "there is no kernel for a range along an axis");
        let (input, count) = (&call[op.input], (op.num_bits as f64).exp2());
        let (first, last) = match op.signed_input {
            true => (f64::from(op.narrow_range) - count / 2.0, count / 2.0 - 1.0),
            false => (0.0, count - 1.0),
        };
        let ends = if op.range_given { [op.min, op.max] } else { [op.input; 2] };
        let step_for = |end: Value, steps: f64| {
            call[end].to_floats().into_iter().filter(|it| it * steps > 0.0).fold(0.0, |step, it| (it / steps).max(step))
        };
        let step = step_for(ends[0], first).max(step_for(ends[1], last));
        let is_even = op.round_mode.is_none_or(|it| it == "HALF_TO_EVEN");
        let round = |steps: f64| if is_even { steps.round_ties_even() } else { (steps + 0.5).floor() };
        let rounded = input.to_floats().into_iter().map(|x| round(x / step).max(first).min(last) * step);
        Ok(Tensor::from_floats(input.dtype(), input.shape(), rounded.collect()))
    },
}

kernels! { SEVERAL -> Vec<Tensor> {
    FusedBatchNorm | FusedBatchNormV2 | FusedBatchNormV3 => |op, call| {
        let x = &call[op.x].cast(call[op.scale].dtype());
        let (mut mean, mut variance) = (call[op.mean].clone(), call[op.variance].clone());
        let mut running = variance.clone();
        if op.is_training {
            let factor = op.exponential_avg_factor.as_ref().and_then(f32::decode);
            ensure!(factor.is_none_or(|it| it == 1.0), "there is no kernel for running averages");
            let (others, vector) = (shape::other_axes(x.rank(), &[channel_axis(call.op, x.rank())]), call[op.scale].shape());
            let centre = x.mean(&others)?;
            variance = x.binary(BinaryFn::SquaredDifference, &centre)?.mean(&others)?.reshape(vector)?;
            mean = centre.reshape(vector)?;
            let samples = shape::count(&shape::pick(x.shape(), &others)) as f64;
            running = variance.binary(BinaryFn::Mul, &scalar(x, samples / (samples - 1.0).max(1.0)))?;
        }
        let y = normalize(call.op, x, [&call[op.scale], &call[op.offset], &mean, &variance], op.epsilon)?;
        // What the last result holds is up to the device.
        let spare = Tensor::splat(x.dtype(), call.result_at(5).static_shape().unwrap_or(&[]), 0.0);
        let results = [y.cast(call.dtype()), mean.clone(), running, mean, variance, spare];
        Ok(results[..call.op.results.len()].to_vec())
    },
}}

fn convolve(op: &Op, input: &Tensor, filter: &Tensor) -> Result<Tensor> {
    let Window { layout, axes, .. } = Window::of(op, input.shape(), Some(filter.shape()))?;
    let last = filter.rank() - 1;
    let kernel = shape::concat(&[&[last], &shape::other_axes(last, &[])]);
    input.convolve(filter, &ConvDims { input: layout.clone(), kernel, output: layout }, &axes)
}

/// A convolution of the images with the gradient, in which batches and channels change places.
fn filter_gradient(op: &Conv2dBackpropFilter, call: &Call<'_>) -> Result<Tensor> {
    let (input, gradient, filter) = (&call[op.input], &call[op.gradient], sizes(call, op.sizes)?);
    let window = Window::of(call.op, input.shape(), Some(&filter))?;
    ensure!(
        filter.len() == 4
            && filter[2] == input.shape()[window.layout[3]]
            && *gradient.shape() == *window.result_shape(input.shape(), filter[3]),
        "there is no kernel for these shapes"
    );
    let axis = |(it, &at): (&WindowAxis, &usize)| WindowAxis {
        size: gradient.shape()[at],
        stride: it.dilation,
        dilation: it.stride,
        ..*it
    };
    let axes: Vec<_> = window.axes.iter().zip(&window.layout[1..]).map(axis).collect();
    let swapped = shape::pick(&window.layout, &[3, 1, 2, 0]);
    let dims = ConvDims { input: swapped.clone(), kernel: swapped, output: dims![2, 0, 1, 3] };
    // Where the last window ends before the images do, there are more places than the filter has.
    input.convolve(gradient, &dims, &axes)?.slice(&[0; 4], &filter, &[1; 4])
}

fn xla_convolve(op: &XlaConvV2, call: &Call<'_>) -> Result<Tensor> {
    let (lhs, rhs) = (&call[op.lhs], &call[op.rhs]);
    let dims = op.dims(rhs.rank()).ok_or_else(|| fault("its dimension numbers are malformed"))?;
    let [strides, spreads, dilations] =
        [op.window_strides, op.lhs_dilation, op.rhs_dilation].map(|it| sizes(call, it));
    let (strides, spreads, dilations, edges) =
        (strides?, spreads?, dilations?, call.ints(op.padding));
    let count = rhs.rank() - 2;
    ensure!(
        [strides.len(), spreads.len(), dilations.len(), edges.len() / 2] == [count; 4]
            && op.batch_group_count == 1,
        "there is no kernel for this window"
    );
    let axis = |at: usize| WindowAxis {
        size: rhs.shape()[dims.kernel[at + 1]],
        stride: strides[at],
        dilation: dilations[at],
        padding: Edge {
            low: edges[2 * at],
            high: edges[2 * at + 1],
            interior: spreads[at].saturating_sub(1),
        },
    };
    lhs.convolve(rhs, &dims, &(0..count).map(axis).collect::<Vec<_>>())
}

fn pool(op: &Op, input: &Tensor, function: BinaryFn) -> Result<Tensor> {
    let (window, mut all) =
        (Window::of(op, input.shape(), None)?, vec![WindowAxis::UNIT; input.rank()]);
    window.layout[1..].iter().zip(window.axes).for_each(|(&at, axis)| all[at] = axis);
    input.reduce_window(
        function,
        &scalar(input, function.identity(input.dtype()).unwrap_or(0.0)),
        &all,
    )
}

fn normalize(op: &Op, x: &Tensor, parameters: [&Tensor; 4], epsilon: f32) -> Result<Tensor> {
    let [scale, offset, mean, variance] = parameters.map(|it| along_channels(op, it, x));
    let deviation =
        variance?.binary(BinaryFn::Add, &scalar(x, epsilon.into()))?.unary(UnaryFn::Sqrt)?;
    (x.binary(BinaryFn::Sub, &mean?)?.binary(BinaryFn::Div, &deviation)?)
        .binary(BinaryFn::Mul, &scale?)?
        .binary(BinaryFn::Add, &offset?)
}
