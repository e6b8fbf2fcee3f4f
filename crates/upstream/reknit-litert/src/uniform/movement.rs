//! The quantized ops other than layers, in the builtin ops that upstream gives each. `build` leaves
//! them to `tfl-legalize-hlo`, which takes more of their forms.

use reknit_ir::{Type, Values};
use reknit_passes::{
    import::{prepare::quantized_layers::is_wide, stablehlo::build},
    prelude::*,
    shared::{layers, slices::strided_slice},
};
use reknit_tensor::WindowAxis;

pub(super) const RULES: &[Rule] = rules![legalize_quantized_conversion, legalize_quantized_op];

/// A quantized `constant`, `uniform_quantize` or `uniform_dequantize` → the builtin op.
fn legalize_quantized_conversion(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let ty = cx.ty(op.result);
    let require_kernel = |ty: &Type| {
        let quantization = ty.quantization().ok_or(NoMatch)?;
        require!(
            matches!(quantization.storage, DType::I8 | DType::U8 | DType::I16)
                && quantization.expressed == DType::F32,
            "LiteRT does not convert between `{ty}` and floats"
        );
        Ok(())
    };
    if let Some(hlo::Constant { value }) = op.view.view() {
        guard!(ty.quantization().is_some());
        return replace(cx.build(tfl::QConst { qtype: ty.clone(), value }, ty));
    }
    if let Some(hlo::UniformDequantize { operand: input }) = op.view.view() {
        require_kernel(&cx.ty(input))?;
        return replace(cx.build(tfl::Dequantize { input }, ty));
    }
    let hlo::UniformQuantize { operand: input } = op.view.view().ok_or(NoMatch)?;
    require_kernel(&ty)?;
    guard!(cx.is_float(input) || is_wide(&cx.ty(input)));
    replace(cx.quantize(input, ty))
}

/// An op that adds, picks or moves quantized values → the builtin op.
fn legalize_quantized_op(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let ty = cx.ty(op.result);
    guard!(op.kind.dialect() == "stablehlo" && op.results.len() == 1);
    guard!(ty.quantization().is_some() && !is_wide(&ty));
    if let Some(hlo::Add { lhs, rhs }) = op.view.view() {
        let is_narrow = |it: &Type| {
            it.quantization().is_some_and(|it| it.axis.is_none() && it.storage == DType::I8)
        };
        guard!([&cx.ty(lhs), &cx.ty(rhs), &ty].into_iter().all(is_narrow));
        return replace(
            cx.build(tfl::Add { lhs, rhs, fused_activation_function: Activation::None }, ty),
        );
    }
    if let Some(hlo::Transpose { operand, permutation }) = op.view.view() {
        return replace(cx.transpose(operand, &permutation)?);
    }
    // The kernels below look at no scale.
    let keeps_scale =
        |&it: &Value| cx.ty(it).quantization().is_none_or(|it| Some(it) == ty.quantization());
    guard!(
        op.operands.iter().all(keeps_scale)
            && ty.quantization().is_some_and(|it| it.axis.is_none())
    );
    let op = &op.view;
    replace(match () {
        () if let Some(hlo::Reshape { operand }) = op.view() => {
            cx.reshape(operand, ty.static_shape().ok_or(NoMatch)?)?
        }
        () if let Some(hlo::DynamicReshape { operand: input, output_shape }) = op.view() => {
            cx.dtype(output_shape)?;
            cx.build(tfl::Reshape { input, shape: cx.cast(output_shape, DType::I32) }, ty)
        }
        () if let Some(hlo::Select { pred: condition, on_true: x, on_false: y }) = op.view() => {
            cx.build(tfl::SelectV2 { condition, x, y }, ty)
        }
        () if let Some(hlo::Concatenate { inputs, dimension }) = op.view() => {
            cx.build(concatenation(inputs, dimension), ty)
        }
        () if let Some(view) = op.view() => pad(cx, &view, ty)?,
        () if let Some(view) = op.view() => slice(cx, &view, ty)?,
        () if let Some(view) = op.view() => dynamic_slice(cx, &view, ty)?,
        () if let Some(view) = op.view() => broadcast(cx, &view, ty)?,
        () if let Some(view) = op.view() => gather(cx, &view, ty)?,
        () if let Some(view) = op.view() => {
            guard!(hlo::reducer(cx.body(), op.regions[0]) == Some(BinaryFn::Max));
            max_pool(cx, &view, ty)?
        }
        () => return Err(NoMatch),
    })
}

fn concatenation(values: Values, axis: usize) -> tfl::Concatenation {
    tfl::Concatenation { values, axis: axis as i32, fused_activation_function: Activation::None }
}

fn pad(cx: &Cx<'_>, op: &hlo::Pad, ty: Type) -> Attempt<Value> {
    let (edges, padding_value, mut input) = (op.edges(), op.padding_value, op.operand);
    require!(edges.iter().all(|edge| edge.low.min(edge.high) >= 0), "it crops its operand");
    let padding = cx.i32s(&[edges.len(), 2], edges.iter().flat_map(|edge| [edge.low, edge.high]));
    if edges.iter().any(|edge| edge.interior > 0) {
        let gaps: Vec<Edge> = edges.iter().map(|&edge| Edge { low: 0, high: 0, ..edge }).collect();
        let dilations = cx.dims(&edges.iter().map(|edge| edge.interior + 1).collect::<Dims>());
        let spread = ty.with_shape(&build::padded(cx, input, &gaps)?);
        input = cx.build(tfl::Dilate { input, dilations, padding_value }, spread);
    }
    Ok(cx.build(tfl::PadV2 { input, padding, constant_values: padding_value }, ty))
}

fn slice(cx: &Cx<'_>, op: &hlo::Slice, ty: Type) -> Attempt<Value> {
    if op.strides.iter().all(|&stride| stride == 1) {
        return cx.slice(op.operand, &op.start_indices, ty.static_shape().ok_or(NoMatch)?);
    }
    let lists = [&op.start_indices, &op.limit_indices, &op.strides].map(|it| cx.dims(it));
    Ok(cx.build(strided_slice(op.operand, lists), ty))
}

fn index_type(cx: &Cx<'_>, indices: Value) -> Attempt<DType> {
    let dtype = cx.dtype(indices)?;
    require!(matches!(dtype, DType::I32 | DType::I64), "LiteRT has no `{dtype}` indices");
    Ok(dtype)
}

fn dynamic_slice(cx: &Cx<'_>, op: &hlo::DynamicSlice, ty: Type) -> Attempt<Value> {
    let shape = cx.shape(op.operand)?;
    let dtype = index_type(cx, *op.start_indices.first().ok_or(NoMatch)?)?;
    let vector = |length: usize| Type::tensor(&[length], dtype);
    let clamp = |(axis, &input): (usize, &Value)| {
        let last = cx.dims_as(dtype, &[shape[axis] - op.slice_sizes[axis]]);
        cx.binary(BinaryFn::Min, cx.build(tfl::Bitcast { input }, vector(1)), last)
    };
    let starts = op.start_indices.iter().enumerate().map(clamp).collect::<Attempt<_>>()?;
    let starts = cx.build(concatenation(starts, 0), vector(shape.len()));
    let begin = cx.binary(BinaryFn::Max, starts, cx.dims_as(dtype, &[0]))?;
    let size = cx.dims_as(dtype, &op.slice_sizes);
    Ok(cx.build(tfl::Slice { input: op.operand, begin, size }, ty))
}

fn broadcast(cx: &Cx<'_>, op: &hlo::BroadcastInDim, ty: Type) -> Attempt<Value> {
    let (axes, to) = (&op.broadcast_dimensions, ty.static_shape().ok_or(NoMatch)?);
    let mut sizes = pick(&cx.shape(op.operand)?, &shape::argsort(axes));
    let mut input = cx.transpose(op.operand, &shape::argsort(axes))?;
    for axis in shape::other_axes(to.len(), axes) {
        sizes.insert(axis, 1);
        input = cx.build(tfl::ExpandDims { input, dim: cx.dims(&[axis]) }, ty.with_shape(&sizes));
    }
    Ok(cx.build(tfl::BroadcastTo { input, shape: cx.dims(to) }, ty.clone()))
}

/// StableHLO clamps an index that is out of range, where LiteRT fails, so the clamp is spelt out.
fn gather(cx: &Cx<'_>, op: &hlo::Gather, ty: Type) -> Attempt<Value> {
    let (dims, shape) = (&op.dimension_numbers, cx.shape(op.operand)?);
    let (indexed, batch) = (dims.start_index_map.len(), dims.index_vector_dim);
    require!(
        shape::is_identity(&dims.start_index_map)
            && dims.collapsed_slice_dims == dims.start_index_map
            && dims.operand_batching_dims.is_empty()
            && batch + 1 == cx.rank(op.start_indices)?
            && dims.offset_dims.iter().copied().eq(batch..batch + dims.offset_dims.len())
            && op.slice_sizes.get(indexed..) == shape.get(indexed..),
        "it does not take whole slices at indices of the first axes"
    );
    let (dtype, given) = (index_type(cx, op.start_indices)?, op.start_indices);
    let last: Dims = shape.iter().take(indexed).map(|size| size.saturating_sub(1)).collect();
    let raised = cx.build(tfl::Maximum { lhs: given, rhs: cx.scalar(given, 0.0)? }, cx.ty(given));
    let indices =
        cx.build(tfl::Minimum { lhs: raised, rhs: cx.dims_as(dtype, &last) }, cx.ty(given));
    Ok(cx.build(tfl::GatherNd { params: op.operand, indices }, ty))
}

fn max_pool(cx: &Cx<'_>, op: &hlo::ReduceWindow, ty: Type) -> Attempt<Value> {
    let is_plain = |axis: WindowAxis| {
        (axis.dilation, axis.padding) == (1, Edge::default())
            && i32::try_from(axis.size.max(axis.stride)).is_ok()
    };
    let (rows, columns) = match op.window()?[..] {
        [WindowAxis::UNIT, rows, columns, WindowAxis::UNIT]
            if is_plain(rows) && is_plain(columns) =>
        {
            (rows, columns)
        }
        _ => return Err(blocked!("its window is not an unpadded one over a batch of images")),
    };
    let (input, init) = (op.operands[0], op.operands[1]);
    let pool = layers::pool_2d(tfl::MaxPool2d::KIND, input, tfl::Padding::Valid, [rows, columns]);
    let pooled = cx.build(pool, ty.clone());
    let least = ty.quantization().map(|it| it.range.0 as f64);
    Ok(match cx.constant(init).is_ok_and(|it| it.splat_value() == least) {
        true => pooled,
        false => cx.build(tfl::Maximum { lhs: pooled, rhs: init }, ty),
    })
}
