//! The verifiers of StableHLO's ops, and the geometry that they share with rules and kernels.

use reknit_tensor::{
    BinaryFn, DType, Dims, Edge, Error, Result, WindowAxis, ensure,
    shape::{self, pick},
};

use super::*;
use crate::{
    BlockId, Body, DYNAMIC, Value,
    interfaces::Binary,
    verify::{self, Checked},
};

/// The function that a region applies to its two arguments, if that is all it does.
pub fn reducer(body: &Body, region: BlockId) -> Option<BinaryFn> {
    let op = &body[body.ops(region).next()?];
    let binary: Binary = op.view()?;
    let is_all = body.ops(region).count() == 2 && body.results(region) == &op.results[..];
    let takes_both = binary.orders().any(|(a, b)| body.arguments(region) == [a, b]);
    (is_all && takes_both && binary.function.is_commutative()).then_some(binary.function)
}

/// The parts of a window, of which all but the sizes may be left out.
fn window(
    sizes: &[usize],
    [strides, dilations, spreads]: [&Option<Dims>; 3],
    padding: &Option<crate::Constant>,
) -> Result<Vec<WindowAxis>> {
    let rank = sizes.len();
    let [strides, dilations, spreads] = [strides, dilations, spreads]
        .map(|list| list.clone().filter(|it| !it.is_empty()).unwrap_or(Dims::from_elem(1, rank)));
    let padding =
        padding.as_ref().map_or(Some(vec![0; 2 * rank]), |it| it.to_ints()).unwrap_or_default();
    ensure!(
        [strides.len(), dilations.len(), spreads.len()] == [rank; 3] && padding.len() == 2 * rank,
        "the window's strides, dilations and padding must each cover {rank} axes"
    );
    ensure!(!spreads.contains(&0), "a dilation must be at least 1");
    let axis = |at: usize| WindowAxis {
        size: sizes[at],
        stride: strides[at],
        dilation: dilations[at],
        padding: Edge {
            low: padding[2 * at],
            high: padding[2 * at + 1],
            interior: spreads[at] - 1,
        },
    };
    Ok((0..rank).map(axis).collect())
}

fn positions(window: &[WindowAxis], input: &[usize]) -> Result<Dims> {
    let sizes = window.iter().zip(input).map(|(axis, &size)| axis.positions(size));
    let sizes = sizes.collect::<Option<_>>().filter(|_| window.len() == input.len());
    sizes.ok_or_else(|| Error(format!("the window does not fit an input of shape {input:?}")))
}

impl Convolution {
    /// The window over the spatial axes, given the kernel's shape.
    pub fn window(&self, kernel: &[usize]) -> Result<Vec<WindowAxis>> {
        let axes = &self.dimension_numbers.kernel;
        let steps = [&self.window_strides, &self.rhs_dilation, &self.lhs_dilation];
        window(&pick(kernel, &axes[1..axes.len() - 1]), steps, &self.padding)
    }

    /// The spatial axes, counted from 1, along which the kernel is applied backwards.
    pub fn reversed_axes(&self) -> Dims {
        let flags = self.window_reversal.as_ref().and_then(Attr::to_ints).unwrap_or_default();
        let spatial = 1..self.dimension_numbers.kernel.len() - 1;
        spatial.zip(flags).filter(|(_, flag)| *flag != 0).map(|(axis, _)| axis).collect()
    }
}

impl ReduceWindow {
    pub fn window(&self) -> Result<Vec<WindowAxis>> {
        let steps = [&self.window_strides, &self.window_dilations, &self.base_dilations];
        window(&self.window_dimensions, steps, &self.padding)
    }
}

impl SelectAndScatter {
    pub fn window(&self, rank: usize) -> Result<Vec<WindowAxis>> {
        let sizes = self.window_dimensions.clone().unwrap_or(Dims::from_elem(1, rank));
        window(&sizes, [&self.window_strides, &None, &None], &self.padding)
    }
}

impl Compare {
    /// Whether it also orders NaNs and signed zeros.
    pub fn is_total(&self) -> bool {
        self.compare_type.as_ref().and_then(enum_case) == Some("TOTALORDER")
    }
}

impl Pad {
    pub fn edges(&self) -> Vec<Edge> {
        let sides = self.edge_padding_low.iter().zip(&self.edge_padding_high);
        let edges = sides.zip(&self.interior_padding);
        edges.map(|((&low, &high), &interior)| Edge { low, high, interior }).collect()
    }
}

fn check_axes(axes: &[usize], shape: &[usize]) -> Result<()> {
    ensure!(
        shape::are_axes(axes, shape.len()),
        "{axes:?} are not distinct axes of a tensor of rank {}",
        shape.len()
    );
    Ok(())
}

pub(super) fn iota(op: &Checked<'_>) -> Result<()> {
    op.result().shape().map_or(Ok(()), |shape| check_axes(&[axis(op, "iota_dimension")], shape))
}

/// An attribute that several kinds of op have.
fn axis(op: &Checked<'_>, name: &str) -> usize {
    op.op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0) as usize
}

pub(super) fn dimension(op: &Checked<'_>) -> Result<()> {
    let shape = op.body[op.op.operands[0]].shape();
    shape.map_or(Ok(()), |shape| check_axes(&[axis(op, "dimension")], shape))
}

pub(super) fn keeps_rank(op: &Checked<'_>) -> Result<()> {
    let ranks = op.body[op.op.operands[0]].shape().zip(op.result().shape());
    ensure!(ranks.is_none_or(|(a, b)| a.len() == b.len()), "the result must keep the rank");
    op.keeps_elements()
}

pub(super) fn bitcast_convert(op: &Checked<'_>) -> Result<()> {
    let operand = op.op.operands[0];
    let Some((from, to)) = op.body[operand].storage().zip(op.result().storage()) else {
        return Ok(());
    };
    let (from, to) = (from.bits() as usize, to.bits() as usize);
    op.infers([operand], |[shape]| match shape.split_last() {
        _ if from == to => Ok(Dims::from(shape)),
        _ if from > to => Ok(shape::concat(&[shape, &[from / to]])),
        Some((&last, rest)) if last == to / from => Ok(Dims::from(rest)),
        _ => Err(Error(format!("the last axis must have the size {}", to / from))),
    })
}

pub(super) fn broadcast(op: &Checked<'_>) -> Result<()> {
    let Broadcast { operand, broadcast_sizes } = op.view()?;
    op.keeps_elements()?;
    op.infers([operand], |[shape]| Ok(shape::concat(&[&broadcast_sizes, shape])))
}

pub(super) fn dynamic_broadcast_in_dim(op: &Checked<'_>) -> Result<()> {
    let DynamicBroadcastInDim { operand, broadcast_dimensions: axes, .. } = op.view()?;
    let rank = op.body[operand].shape().map_or(axes.len(), <[_]>::len);
    ensure!(axes.len() == rank, "expected {rank} axes, but found {axes:?}");
    op.result().shape().map_or(Ok(()), |shape| check_axes(&axes, shape))?;
    op.keeps_elements()
}

/// Checks that a box of `sizes` fits in the first operand, and has a start along each axis.
fn check_box(op: &Checked<'_>, sizes: Option<&[usize]>, starts: &[Value]) -> Result<()> {
    let Some((shape, sizes)) = op.body[op.op.operands[0]].shape().zip(sizes) else { return Ok(()) };
    let rank = shape.len();
    ensure!(starts.len() == rank, "expected {rank} start indices, but found {}", starts.len());
    let fits = |(&size, &whole): (&usize, &usize)| size <= whole || size == DYNAMIC;
    ensure!(
        sizes.len() == rank && sizes.iter().zip(shape).all(fits),
        "a box of {sizes:?} does not fit in {shape:?}"
    );
    op.keeps_elements()
}

pub(super) fn dynamic_slice(op: &Checked<'_>) -> Result<()> {
    let DynamicSlice { start_indices, slice_sizes, .. } = op.view()?;
    check_box(op, Some(&slice_sizes), &start_indices)?;
    op.infers([], |[]| Ok(slice_sizes))
}

pub(super) fn dynamic_update_slice(op: &Checked<'_>) -> Result<()> {
    let DynamicUpdateSlice { operand, update, start_indices } = op.view()?;
    check_box(op, op.body[update].shape(), &start_indices)?;
    op.infers([operand], |[shape]| Ok(Dims::from(shape)))
}

pub(super) fn scatter(op: &Checked<'_>) -> Result<()> {
    let count = op.op.results.len();
    ensure!(
        count > 0 && op.op.operands.len() == 2 * count + 1,
        "expected the indices, and an input and updates for each result"
    );
    op.infers([op.op.operands[0]], |[shape]| Ok(Dims::from(shape)))
}

pub(super) fn sort(op: &Checked<'_>) -> Result<()> {
    let Sort { inputs, dimension, .. } = op.view()?;
    ensure!(
        !inputs.is_empty() && inputs.len() == op.op.results.len(),
        "expected a result for each operand"
    );
    ensure!(
        op.result().shape().is_none_or(|it| shape::axis(dimension, it.len()).is_some()),
        "axis {dimension} is out of range"
    );
    verify::same_shapes(op)
}

impl Dot {
    /// Its axes as those of a `dot_general`, given the rank of `lhs`.
    pub fn dimensions(lhs_rank: usize) -> DotDims {
        DotDims {
            lhs_contracting: Dims::from_elem(lhs_rank.saturating_sub(1), 1),
            rhs_contracting: Dims::from_elem(0, 1),
            ..DotDims::default()
        }
    }
}

pub(super) fn dot(op: &Checked<'_>) -> Result<()> {
    let Dot { lhs, rhs, .. } = op.view()?;
    let is_matrix = |it: Value| op.body[it].shape().is_none_or(|it| matches!(it.len(), 1 | 2));
    ensure!(is_matrix(lhs) && is_matrix(rhs), "the operands must be vectors or matrices");
    op.infers([lhs, rhs], |[lhs, rhs]| Dot::dimensions(lhs.len()).result_shape(lhs, rhs))
}

pub(super) fn fft(op: &Checked<'_>) -> Result<()> {
    let Fft { operand, fft_length, .. } = op.view()?;
    let rank = op.body[operand].shape().map_or(3, <[_]>::len).min(3);
    ensure!((1..=rank).contains(&fft_length.len()), "expected 1 to {rank} lengths");
    Ok(())
}

pub(super) fn compare(op: &Checked<'_>) -> Result<()> {
    ensure!(op.result().dtype() == Some(DType::Bool), "the result must hold `i1`");
    op.same_elements(op.op.operands.iter().copied())?;
    verify::same_shapes(op)
}

pub(super) fn select(op: &Checked<'_>) -> Result<()> {
    let Select { pred, on_true, on_false } = op.view()?;
    ensure!(op.body[pred].dtype() == Some(DType::Bool), "the condition must hold `i1`");
    op.same_elements([on_true, on_false, op.op.results[0]])?;
    op.infers([pred, on_true, on_false], |[pred, yes, no]| {
        ensure!(yes == no && (pred == yes || pred.is_empty()), "the operands differ in shape");
        Ok(Dims::from(yes))
    })
}

pub(super) fn broadcast_in_dim(op: &Checked<'_>) -> Result<()> {
    let BroadcastInDim { operand, broadcast_dimensions: axes } = op.view()?;
    op.keeps_elements()?;
    op.infers([operand, op.op.results[0]], |[from, to]| {
        check_axes(&axes, to)?;
        ensure!(
            axes.len() == from.len() && shape::broadcasts_to(from, &pick(to, &axes)),
            "cannot broadcast {from:?} to {to:?} along {axes:?}"
        );
        Ok(Dims::from(to))
    })
}

pub(super) fn transpose(op: &Checked<'_>) -> Result<()> {
    let Transpose { operand, permutation } = op.view()?;
    op.keeps_elements()?;
    let rank = op.body[operand].shape().map_or(permutation.len(), <[_]>::len);
    ensure!(
        shape::is_permutation(&permutation, rank),
        "{permutation:?} is not a permutation of {rank} axes"
    );
    op.infers([operand], |[shape]| Ok(pick(shape, &permutation)))
}

pub(super) fn reverse(op: &Checked<'_>) -> Result<()> {
    let Reverse { operand, dimensions } = op.view()?;
    op.body[operand].shape().map_or(Ok(()), |shape| check_axes(&dimensions, shape))?;
    verify::same_types(op)
}

pub(super) fn slice(op: &Checked<'_>) -> Result<()> {
    let Slice { operand, start_indices: starts, limit_indices: limits, strides } = op.view()?;
    op.keeps_elements()?;
    op.infers([operand], |[shape]| {
        let rank = shape.len();
        let fits = |axis: usize| starts[axis] <= limits[axis] && limits[axis] <= shape[axis];
        ensure!(
            [starts.len(), limits.len(), strides.len()] == [rank; 3] && (0..rank).all(fits),
            "the slice from {starts:?} to {limits:?} does not fit in {shape:?}"
        );
        ensure!(!strides.contains(&0), "a stride must be at least 1");
        Ok((0..rank).map(|it| (limits[it] - starts[it]).div_ceil(strides[it])).collect::<Dims>())
    })
}

pub(super) fn concatenate(op: &Checked<'_>) -> Result<()> {
    verify::concatenation(op, op.view::<Concatenate>()?.dimension as i64)
}

pub(super) fn pad(op: &Checked<'_>) -> Result<()> {
    let pad: Pad = op.view()?;
    op.same_elements(op.all_values())?;
    op.infers([pad.operand, pad.padding_value], |[shape, fill]| {
        let edges = pad.edges();
        ensure!(fill.is_empty(), "the padding value must be a scalar");
        ensure!(edges.len() == shape.len(), "the padding must cover {} axes", shape.len());
        let sizes: Option<Dims> =
            edges.iter().zip(shape).map(|(edge, &size)| edge.padded(size)).collect();
        sizes.ok_or_else(|| Error("the padding crops more than there is".to_owned()))
    })
}

pub(super) fn gather(op: &Checked<'_>) -> Result<()> {
    let Gather { operand, start_indices, dimension_numbers, slice_sizes, .. } = op.view()?;
    ensure!(
        op.body[start_indices].dtype().is_some_and(|it| !it.is_float()),
        "the indices must be integers"
    );
    op.keeps_elements()?;
    op.infers([operand, start_indices], |[operand, indices]| {
        dimension_numbers.result_shape(operand, indices, &slice_sizes)
    })
}

pub(super) fn dot_general(op: &Checked<'_>) -> Result<()> {
    let dot: DotGeneral = op.view()?;
    op.infers([dot.lhs, dot.rhs], |[lhs, rhs]| dot.dot_dimension_numbers.result_shape(lhs, rhs))
}

pub(super) fn convolution(op: &Checked<'_>) -> Result<()> {
    let conv: Convolution = op.view()?;
    let dims = &conv.dimension_numbers;
    op.infers([conv.lhs, conv.rhs], |[lhs, rhs]| {
        let rank = dims.input.len();
        ensure!(
            [lhs.len(), rhs.len()] == [rank; 2],
            "the operands must have rank {rank}, as the layout says"
        );
        let (input, kernel) = (pick(lhs, &dims.input), pick(rhs, &dims.kernel));
        let (groups, batch_groups) = (conv.feature_group_count, conv.batch_group_count);
        ensure!(groups > 0 && batch_groups > 0, "a group count must be at least 1");
        ensure!(
            Some(input[rank - 1]) == kernel[rank - 1].checked_mul(groups)
                && kernel[0] % groups == 0,
            "the input has {} features, but the kernel takes {} in each of {groups} groups",
            input[rank - 1],
            kernel[rank - 1]
        );
        let spatial = positions(&conv.window(rhs)?, &input[1..rank - 1])?;
        let channels_last = shape::concat(&[&[input[0] / batch_groups], &spatial, &[kernel[0]]]);
        Ok(pick(&channels_last, &shape::invert(&dims.output)))
    })
}

/// Checks what `reduce` and `reduce_window` have in common.
fn reduction(op: &Checked<'_>, infer: impl FnOnce(&[usize]) -> Result<Dims>) -> Result<()> {
    let (operands, count) = (&op.op.operands, op.op.results.len());
    ensure!(
        count > 0 && operands.len() == 2 * count,
        "expected an input and an initial value for each result"
    );
    op.same_elements([operands[0], operands[count]])?;
    op.infers([operands[0], operands[count]], |[input, init]| {
        ensure!(init.is_empty(), "the initial value must be a scalar");
        infer(input)
    })
}

pub(super) fn reduce(op: &Checked<'_>) -> Result<()> {
    let axes = op.view::<Reduce>()?.dimensions;
    reduction(op, |input| check_axes(&axes, input).map(|()| shape::reduced(input, &axes, false)))
}

pub(super) fn reduce_window(op: &Checked<'_>) -> Result<()> {
    let window = op.view::<ReduceWindow>()?.window()?;
    reduction(op, |input| positions(&window, input))
}

pub(super) fn batch_norm(op: &Checked<'_>) -> Result<()> {
    let axis = axis(op, "feature_index");
    op.same_elements(op.all_values())?;
    let mut per_feature = op.op.operands[1..].iter().chain(&op.op.results[1..]);
    per_feature.try_for_each(|&vector| {
        op.infers([op.op.operands[0], vector], |[input, vector]| {
            check_axes(&[axis], input)?;
            ensure!(
                vector == [input[axis]],
                "expected {} features, but found {vector:?}",
                input[axis]
            );
            Ok(Dims::from(input))
        })
    })
}

pub(super) fn barrier(op: &Checked<'_>) -> Result<()> {
    let (operands, results) = (op.body.types(&op.op.operands), op.body.types(&op.op.results));
    ensure!(operands == results, "the results must have the types of the operands");
    Ok(())
}

pub(super) fn select_and_scatter(op: &Checked<'_>) -> Result<()> {
    let view: SelectAndScatter = op.view()?;
    op.same_elements(op.all_values())?;
    op.infers([view.operand, view.source, view.init_value], |[operand, source, init]| {
        ensure!(init.is_empty(), "the initial value must be a scalar");
        let wanted = positions(&view.window(operand.len())?, operand)?;
        ensure!(*wanted == *source, "the source must have the shape {wanted:?}");
        Ok(Dims::from(operand))
    })
}
