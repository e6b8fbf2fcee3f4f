//! The shape functions of StableHLO's ops, and the geometry that they share with rules and kernels.

use reknit_tensor::{
    Edge, Result, WindowAxis, ensure,
    shape::{self, concat, pick},
};
use smallvec::smallvec;

use super::*;
use crate::{BlockId, Body, DYNAMIC, infer::*, interfaces::Binary};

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

pub(super) fn check_axes(axes: &[usize], shape: &[usize]) -> Result<()> {
    ensure!(
        shape::are_axes(axes, shape.len()),
        "{axes:?} are not distinct axes of a tensor of rank {}",
        shape.len()
    );
    Ok(())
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

/// The number of places that a window has along each axis of `input`.
fn window_positions(window: &[WindowAxis], input: &[usize]) -> Inferred<Dims> {
    let sizes = window.iter().zip(input).map(|(&axis, &size)| positions(axis, size));
    let sizes = sizes.collect::<Option<_>>().filter(|_| window.len() == input.len());
    sizes.ok_or_else(|| misfit(format!("the window does not fit an input of shape {input:?}")))
}

pub(super) fn broadcast_leading(op: &Inference<'_>) -> Inferred {
    let Broadcast { operand, broadcast_sizes } = op.view()?;
    one(concat(&[&broadcast_sizes, &op.shape(operand)?]))
}

pub(super) fn select(op: &Inference<'_>) -> Inferred {
    let (pred, yes, no) = (op.operand_shape(0)?, op.operand_shape(1)?, op.operand_shape(2)?);
    let shape = unified(&yes, &no).filter(|it| pred.is_empty() || unified(&pred, it).is_some());
    one(shape.ok_or_else(|| misfit("the operands differ in shape"))?)
}

pub(super) fn transpose(op: &Inference<'_>) -> Inferred {
    let Transpose { operand, permutation } = op.view()?;
    let input = op.shape(operand).unwrap_or(smallvec![DYNAMIC; permutation.len()]);
    ensure_fit!(
        shape::is_permutation(&permutation, input.len()),
        "{permutation:?} is not a permutation of {} axes",
        input.len()
    );
    one(pick(&input, &permutation))
}

pub(super) fn slice(op: &Inference<'_>) -> Inferred {
    let Slice { operand, start_indices: starts, limit_indices: limits, strides } = op.view()?;
    let shape = op.shape(operand)?;
    let rank = shape.len();
    let fits = |axis: usize| starts[axis] <= limits[axis] && limits[axis] <= shape[axis];
    ensure_fit!(
        [starts.len(), limits.len(), strides.len()] == [rank; 3] && (0..rank).all(fits),
        "the slice from {starts:?} to {limits:?} does not fit in {shape:?}"
    );
    ensure_fit!(!strides.contains(&0), "a stride must be at least 1");
    one((0..rank).map(|it| (limits[it] - starts[it]).div_ceil(strides[it])).collect::<Dims>())
}

pub(super) fn dynamic_slice(op: &Inference<'_>) -> Inferred {
    one(op.view::<DynamicSlice>()?.slice_sizes)
}

pub(super) fn concatenate(op: &Inference<'_>) -> Inferred {
    let Concatenate { inputs, dimension } = op.view()?;
    concatenated(op, &inputs, dimension as i64)
}

pub(super) fn pad(op: &Inference<'_>) -> Inferred {
    let pad: Pad = op.view()?;
    let (shape, edges) = (op.shape(pad.operand)?, pad.edges());
    ensure_fit!(op.shape(pad.padding_value)?.is_empty(), "the padding value must be a scalar");
    ensure_fit!(edges.len() == shape.len(), "the padding must cover {} axes", shape.len());
    let padded = |(edge, size): (Edge, usize)| match size {
        DYNAMIC => Some(DYNAMIC),
        _ => edge.padded(size),
    };
    let sizes: Option<Dims> = edges.into_iter().zip(shape).map(padded).collect();
    one(sizes.ok_or_else(|| misfit("the padding crops more than there is"))?)
}

pub(super) fn gather(op: &Inference<'_>) -> Inferred {
    let Gather { dimension_numbers, slice_sizes, .. } = op.view()?;
    gathered_slices(op, &dimension_numbers, &slice_sizes)
}

/// The shape of the slices of the first operand, at the indices in the second.
pub(crate) fn gathered_slices(op: &Inference<'_>, dims: &GatherDims, sizes: &[usize]) -> Inferred {
    let (operand, indices) = (op.operand_shape(0)?, op.operand_shape(1)?);
    let is_dynamic = [&operand[..], &indices, sizes].iter().any(|it| it.contains(&DYNAMIC));
    match dims.result_shape(&operand, &indices, sizes) {
        // A dynamic size may yet equal the one that it is compared with.
        Err(_) if is_dynamic => Err(Unknown),
        shape => one(shape?),
    }
}

pub(super) fn scatter(op: &Inference<'_>) -> Inferred {
    Ok(smallvec![op.operand_shape(0)?; op.op.operands.len() / 2])
}

pub(super) fn dot(op: &Inference<'_>) -> Inferred {
    let (lhs, rhs) = (op.operand_shape(0)?, op.operand_shape(1)?);
    ensure_fit!(
        matches!([lhs.len(), rhs.len()], [1 | 2, 1 | 2]),
        "the operands must be vectors or matrices"
    );
    one(contracted(&Dot::dimensions(lhs.len()), lhs, rhs)?)
}

pub(super) fn dot_general(op: &Inference<'_>) -> Inferred {
    let DotGeneral { lhs, rhs, dot_dimension_numbers, .. } = op.view()?;
    one(contracted(&dot_dimension_numbers, op.shape(lhs)?, op.shape(rhs)?)?)
}

/// The shape of a product. A dynamic size is that of the axis with which it is paired.
pub(crate) fn contracted(dims: &DotDims, mut lhs: Dims, mut rhs: Dims) -> Result<Dims> {
    let batch = dims.lhs_batch.iter().zip(&dims.rhs_batch);
    for (&left, &right) in batch.chain(dims.lhs_contracting.iter().zip(&dims.rhs_contracting)) {
        if let (Some(a), Some(b)) = (lhs.get_mut(left), rhs.get_mut(right))
            && may_equal(*a, *b)
        {
            let size = (*a).min(*b);
            (*a, *b) = (size, size);
        }
    }
    dims.result_shape(&lhs, &rhs)
}

pub(super) fn convolution(op: &Inference<'_>) -> Inferred {
    let conv: Convolution = op.view()?;
    convolved(op, &conv)
}

/// The shape of the result of `conv`, which `op` is or stands for.
pub(crate) fn convolved(op: &Inference<'_>, conv: &Convolution) -> Inferred {
    let (lhs, rhs, dims) = (op.shape(conv.lhs)?, op.shape(conv.rhs)?, &conv.dimension_numbers);
    let rank = dims.input.len();
    ensure_fit!(
        [lhs.len(), rhs.len()] == [rank; 2],
        "the operands must have rank {rank}, as the layout says"
    );
    let (input, kernel) = (pick(&lhs, &dims.input), pick(&rhs, &dims.kernel));
    let (groups, batch_groups) = (conv.feature_group_count, conv.batch_group_count);
    ensure_fit!(groups > 0 && batch_groups > 0, "a group count must be at least 1");
    ensure_fit!(
        may_equal(input[rank - 1], kernel[rank - 1].saturating_mul(groups))
            && divided(kernel[0], groups).is_ok(),
        "the input has {} features, but the kernel takes {} in each of {groups} groups",
        input[rank - 1],
        kernel[rank - 1]
    );
    let spatial = window_positions(&conv.window(&rhs)?, &input[1..rank - 1])?;
    let channels_last = concat(&[&[divided(input[0], batch_groups)?], &spatial, &[kernel[0]]]);
    one(pick(&channels_last, &shape::invert(&dims.output)))
}

pub(super) fn reduce(op: &Inference<'_>) -> Inferred {
    let (Reduce { operands, dimensions }, input) = (op.view()?, op.operand_shape(0)?);
    check_axes(&dimensions, &input)?;
    Ok(smallvec![shape::reduced(&input, &dimensions, false); operands.len() / 2])
}

pub(super) fn reduce_window(op: &Inference<'_>) -> Inferred {
    let window = op.view::<ReduceWindow>()?.window()?;
    Ok(smallvec![window_positions(&window, &op.operand_shape(0)?)?; op.op.operands.len() / 2])
}

pub(super) fn select_and_scatter(op: &Inference<'_>) -> Inferred {
    let view: SelectAndScatter = op.view()?;
    let (operand, source) = (op.shape(view.operand)?, op.shape(view.source)?);
    ensure_fit!(op.shape(view.init_value)?.is_empty(), "the initial value must be a scalar");
    let wanted = window_positions(&view.window(operand.len())?, &operand)?;
    ensure_fit!(unified(&wanted, &source).is_some(), "the source must have the shape {wanted:?}");
    one(operand)
}

/// In training, the mean and the variance follow the normalized operand.
pub(super) fn batch_norm(op: &Inference<'_>) -> Inferred {
    let input = op.operand_shape(0)?;
    let axis = op.op.attrs.get("feature_index").and_then(Attr::to_int).ok_or(Unknown)? as usize;
    check_axes(&[axis], &input)?;
    let features = [input[axis]];
    for vector in op.op.operands[1..].iter().filter_map(|&vector| op.shape(vector).ok()) {
        let fits = unified(&vector, &features).is_some();
        ensure_fit!(fits, "expected {} features, but found {vector:?}", input[axis]);
    }
    let mut shapes = one(input)?;
    if op.op.kind == BatchNormTraining::KIND {
        shapes.resize(3, features[..].into());
    }
    Ok(shapes)
}

/// The calls that exporters write for an elementwise op, or to mark a tensor.
pub(super) fn custom_call(op: &Inference<'_>) -> Inferred {
    match op.view::<CustomCall>()?.call_target_name.as_str() {
        "mark_tensor"
        | "mhlo.erf"
        | "odml_torch.uniform_quantize"
        | "odml_torch.uniform_dequantize" => like_operands(op),
        _ => Err(Unknown),
    }
}

pub(crate) fn top_k(op: &Inference<'_>) -> Inferred {
    greatest(op, op.op.attrs.get("k").and_then(Attr::to_int).ok_or(Unknown)? as usize, -1)
}
