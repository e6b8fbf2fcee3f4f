//! Brings a convolution, step by step, to the form of one of LiteRT's.

use reknit_ir::{Attr, Values};
use reknit_passes::{import::stablehlo::build, prelude::*};
use reknit_tensor::{ConvDims, WindowAxis};

pub(super) const RULES: &[Rule] = rules![
    widen_1d_convolution,
    lay_out_convolution,
    pad_before_convolution,
    split_depthwise_transposed_convolution,
];

/// The window of a convolution that LiteRT could take.
fn window(cx: &Cx<'_>, op: &hlo::Convolution) -> Attempt<Vec<WindowAxis>> {
    guard!(op.batch_group_count == 1);
    let (rank, kernel) = (op.dimension_numbers.input.len(), cx.shape(op.rhs)?);
    guard!(kernel.len() == rank && cx.rank(op.lhs)? == rank);
    Ok(op.window(&kernel)?)
}

fn is_transposed(window: &[WindowAxis]) -> bool {
    window.iter().any(|axis| axis.padding.interior > 0)
}

/// Whether each output channel sees just one input channel.
fn is_depthwise(cx: &Cx<'_>, op: &hlo::Convolution) -> Attempt<bool> {
    let kernel = pick(&cx.shape(op.rhs)?, &op.dimension_numbers.kernel);
    Ok(matches!(kernel[..], [_, _, _, 1]))
}

/// A 1-D `convolution` → `squeeze` of a 2-D one whose width is one.
fn widen_1d_convolution(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let &[axis] = &window(cx, &op)?[..] else { return Err(NoMatch) };
    guard!(cx.rank(op.result)? == 3);
    // The new axis comes right after the spatial one.
    let widened = |value: Value, axes: &[usize]| -> Attempt<_> {
        let (place, mut sizes) = (axes[1] + 1, cx.sizes(value)?);
        sizes.insert(place, 1);
        let moved = |axis: usize| axis + usize::from(axis >= place);
        let layout = dims![moved(axes[0]), axes[1], place, moved(axes[2])];
        Ok((build::resized(cx, value, &sizes)?, layout))
    };
    let expanded = |input: Value, axes: &[usize]| -> Attempt<(Value, Dims)> {
        let (ty, layout) = widened(input, axes)?;
        Ok((cx.build(tfl::ExpandDims { input, dim: cx.dims(&[layout[2]]) }, ty), layout))
    };
    let dims = &op.dimension_numbers;
    let ((lhs, input), (rhs, kernel)) =
        (expanded(op.lhs, &dims.input)?, expanded(op.rhs, &dims.kernel)?);
    let (ty, output) = widened(op.result, &dims.output)?;
    let squeeze_dims = Some(Attr::Array([Attr::Int(output[2] as i64, DType::I64)].into()));
    let is_reversed = !op.reversed_axes().is_empty();
    let conv = hlo::Convolution {
        lhs,
        rhs,
        dimension_numbers: ConvDims { input, kernel, output },
        window_strides: Some(dims![axis.stride, 1]),
        padding: Some(build::padding(&[axis.padding, Edge::default()])),
        lhs_dilation: Some(dims![axis.padding.interior + 1, 1]),
        rhs_dilation: Some(dims![axis.dilation, 1]),
        window_reversal: Some(Attr::Ints([is_reversed.into(), 0].into(), DType::Bool)),
        ..op.view
    };
    replace(cx.build(tfl::Squeeze { input: cx.build(conv, ty), squeeze_dims }, cx.ty(op.result)))
}

/// A `convolution` in any layout → transposes around one in LiteRT's.
fn lay_out_convolution(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let window = window(cx, &op)?;
    let kernel = match window.len() {
        2 if is_depthwise(cx, &op)? && !is_transposed(&window) => dims![3, 1, 2, 0],
        2 => dims![0, 1, 2, 3],
        3 => dims![4, 0, 1, 2, 3],
        _ => return Err(NoMatch),
    };
    let (old, channels_last) = (op.dimension_numbers.clone(), (0..kernel.len()).collect::<Dims>());
    guard!([&old.input, &old.kernel, &old.output] != [&channels_last, &kernel, &channels_last]);
    guard!(cx.rank(op.result)? == kernel.len());
    let conv = hlo::Convolution {
        lhs: build::transpose(cx, op.lhs, &old.input)?,
        rhs: build::transpose(cx, op.rhs, &pick(&old.kernel, &shape::invert(&kernel)))?,
        dimension_numbers: ConvDims { input: channels_last.clone(), kernel, output: channels_last },
        ..op.view
    };
    let conv = cx.build(conv, build::permuted(&cx.ty(op.result), &old.output)?);
    replace(build::transpose(cx, conv, &shape::invert(&old.output))?)
}

/// A padded `convolution` → `convolution(pad(x), w)`.
fn pad_before_convolution(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let window = window(cx, &op)?;
    guard!(shape::is_identity(&op.dimension_numbers.input) && !is_transposed(&window));
    let mut edges = vec![Edge::default(); window.len() + 2];
    edges[1..].iter_mut().zip(&window).for_each(|(edge, axis)| *edge = axis.padding);
    let lhs = build::pad(cx, op.lhs, &edges, cx.scalar(op.lhs, 0.0)?)?;
    guard!(lhs != op.lhs);
    let padding = Some(build::padding(&vec![Edge::default(); window.len()]));
    replace(cx.build(hlo::Convolution { lhs, padding, ..op.view }, cx.ty(op.result)))
}

/// A depthwise transposed `convolution` → a concatenation of one for each input channel.
fn split_depthwise_transposed_convolution(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let (dims, groups) = (&op.dimension_numbers, op.feature_group_count);
    guard!(groups > 1 && is_transposed(&window(cx, &op)?) && is_depthwise(cx, &op)?);
    guard!([&dims.input, &dims.kernel, &dims.output].iter().all(|it| shape::is_identity(it)));
    let part = |value: Value, axis: usize, group: usize| {
        let (mut starts, mut limits) = (dims![0, 0, 0, 0], cx.shape(value)?);
        let size = limits[axis] / groups;
        (starts[axis], limits[axis]) = (group * size, (group + 1) * size);
        build::slice(cx, value, starts, limits)
    };
    let mut sizes = cx.shape(op.result)?;
    sizes[3] /= groups;
    let convolve = |group: usize| {
        let (lhs, rhs) = (part(op.lhs, 3, group)?, part(op.rhs, 0, group)?);
        let conv = hlo::Convolution { lhs, rhs, feature_group_count: 1, ..op.view.clone() };
        Ok(cx.build(conv, build::resized(cx, op.result, &sizes)?))
    };
    replace(build::concatenate(cx, (0..groups).map(convolve).collect::<Attempt<Values>>()?, 3)?)
}
