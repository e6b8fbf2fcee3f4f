//! The kernels of StableHLO's ops, but for those that [`crate::by_function`] covers.

mod bits;
mod dynamic;
mod sugar;
pub(crate) mod windows;

use reknit_ir::{Attr, Value, chlo, mhlo, parse_type, stablehlo::*};
use reknit_tensor::{BinaryFn, DType, Dims, Error, Result, Tensor, UnaryFn, ensure, shape};

use crate::{Call, Kernels, kernels};

pub(crate) static ALL: [Kernels; 4] = [KERNELS, bits::KERNELS, dynamic::KERNELS, sugar::KERNELS];

kernels! {
    Iota => |op, call| Tensor::iota(call.dtype(), call.shape()?, op.iota_dimension),
    Convert | UniformQuantize | UniformDequantize => |op, call| Ok(call[op.operand].cast(call.dtype())),
    Compare => |op, call| {
        let ordered = |it| if op.is_total() { bits::in_total_order(&call[it]) } else { call[it].clone() };
        ordered(op.lhs).compare(op.comparison_direction, &ordered(op.rhs))
    },
    IsFinite => |op, call| {
        let infinity = Tensor::splat(call[op.x].dtype(), &[], f64::INFINITY);
        call[op.x].unary(UnaryFn::Abs)?.compare(reknit_tensor::Comparison::Lt, &infinity)
    },
    Select => |op, call| call[op.pred].select(&call[op.on_true], &call[op.on_false]),
    Clamp => |op, call| {
        call[op.operand].binary(BinaryFn::Max, &call[op.min])?.binary(BinaryFn::Min, &call[op.max])
    },
    BroadcastInDim => |op, call| call[op.operand].broadcast_in_dim(call.shape()?, &op.broadcast_dimensions),
    Reshape => |op, call| call[op.operand].reshape(call.shape()?),
    Transpose => |op, call| call[op.operand].transpose(&op.permutation),
    Reverse => |op, call| call[op.operand].reverse(&op.dimensions),
    Slice => |op, call| {
        let steps: Vec<i64> = op.strides.iter().map(|&step| step as i64).collect();
        call[op.operand].slice(&op.start_indices, call.shape()?, &steps)
    },
    DynamicSlice => |op, call| {
        let input = &call[op.operand];
        input.slice(&starts(call, &op.start_indices, input, &op.slice_sizes)?, &op.slice_sizes, &vec![1; input.rank()])
    },
    DynamicUpdateSlice => |op, call| {
        let (input, update) = (&call[op.operand], &call[op.update]);
        input.overwritten(update, &starts(call, &op.start_indices, input, update.shape())?)
    },
    Concatenate => |op, call| Tensor::concat(&call.all_operands()?, op.dimension),
    Pad => |op, call| call[op.operand].pad(&call[op.padding_value], &op.edges()),
    Gather => |op, call| {
        call[op.operand].gather(&call[op.start_indices], &op.dimension_numbers, &op.slice_sizes)
    },
    DotGeneral => |op, call| {
        let [lhs, rhs] = [op.lhs, op.rhs].map(|operand| call[operand].cast(call.dtype()));
        lhs.dot(&rhs, &op.dot_dimension_numbers)
    },
    Convolution => |op, call| convolution(&op, call),
    DynamicConv => |op, call| {
        let fixed = reknit_ir::Op::new(Convolution::KIND, [op.lhs, op.rhs], call.op.attrs.clone());
        let padding = reknit_ir::Constant::from(call[op.padding].cast(DType::I64));
        let fixed = fixed.with_attr("padding", padding).view();
        convolution(&fixed.ok_or_else(|| crate::fault("the op is malformed"))?, call)
    },
    Reduce => |op, call| call[op.operands[0]].reduce(function(call)?, &call[op.operands[1]], &op.dimensions),
    ReduceWindow => |op, call| {
        call[op.operands[0]].reduce_window(function(call)?, &call[op.operands[1]], &op.window()?)
    },
    BatchNormInference => |op, call| {
        let vectors = [op.mean, op.variance, op.scale, op.offset].map(|vector| &call[vector]);
        normalize(&call[op.operand], op.feature_index, op.epsilon, vectors)
    },
}

/// Runs the ops that can have more than one result.
pub(crate) fn several_results(call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    let is_identity = call.op.kind == OptimizationBarrier::KIND
        || call.op.view::<CustomCall>().is_some_and(|op| op.call_target_name == "mark_tensor");
    if is_identity {
        return Some(call.all_operands());
    }
    let training = call.op.view().map(|op| batch_norm_training(&op, call));
    let greatest = |chlo::TopK { operand, k }| mhlo::TopK { operand, k, largest: true };
    let top_k =
        || call.op.view().or_else(|| call.op.view().map(greatest)).map(|op| top_k(&op, call));
    training
        .or_else(top_k)
        .or_else(|| sugar::broadcasting(call))
        .or_else(|| custom_call(&call.op.view()?, call))
}

/// An embedding is run by its name. The decomposition that litert-torch writes zeroes the padding
/// row, which neither PyTorch nor LiteRT does.
pub(crate) fn embedding(call: &Call<'_>) -> Option<Result<Tensor>> {
    let op = call.op.view::<Composite>().filter(|op| op.name == "odml.embedding_lookup")?;
    let &[indices, table] = &op.inputs[..] else { return None };
    Some(
        crate::tfl::take(&call[table], &call[indices], 0, 0)
            .and_then(|rows| rows.reshape(call.shape()?)),
    )
}

/// Where a box of `sizes` starts, once it is moved to lie inside `input`.
pub(crate) fn starts(
    call: &Call<'_>,
    indices: &[Value],
    input: &Tensor,
    sizes: &[usize],
) -> Result<Dims> {
    let given: Vec<i64> = indices.iter().flat_map(|&index| call.ints(index)).collect();
    ensure!([given.len(), sizes.len()] == [input.rank(); 2], "it needs one index for each axis");
    let start = |axis: usize| {
        (given[axis].max(0) as usize).min(input.shape()[axis].saturating_sub(sizes[axis]))
    };
    Ok((0..input.rank()).map(start).collect())
}

fn top_k(op: &mhlo::TopK, call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = &call[op.operand];
    let length = input.shape().last().copied().unwrap_or(0);
    ensure!((1..=length).contains(&op.k), "`k` must be from 1 to {length}");
    let best = |row: &[i128]| {
        let mut order: Vec<i128> = (0..length as i128).collect();
        let direction = if op.largest { -1 } else { 1 };
        order.sort_by_key(|&at| direction * row[at as usize]);
        order.into_iter().take(op.k)
    };
    let last = input.rank() - 1;
    let shape = shape::concat(&[&input.shape()[..last], &[op.k]]);
    let indices = Tensor::from_ints(
        DType::I32,
        &shape,
        bits::in_total_order(input).to_ints().chunks(length).flat_map(best).collect(),
    );
    Ok(vec![crate::tfl::take(input, &indices, last, last)?, indices])
}

/// litert-torch's two calls both take and give floats, so the first one does all the rounding.
fn custom_call(op: &CustomCall, call: &Call<'_>) -> Option<Result<Vec<Tensor>>> {
    if op.call_target_name == "shape_assertion" {
        let holds = op.inputs.first().is_some_and(|&it| call[it].all(|it| it != 0.0));
        return Some(
            holds
                .then(Vec::new)
                .ok_or_else(|| Error("the inputs have other shapes than were exported".to_owned())),
        );
    }
    let &[input] = &op.inputs[..] else { return None };
    let rounded = || {
        let qtype = op.backend_config.as_ref().and_then(Attr::as_str).and_then(parse_type);
        let affine = qtype.map(|ty| call.affine(&ty)).transpose()?.flatten();
        let affine = affine.ok_or_else(|| Error("it names no quantized type".to_owned()))?;
        Ok(vec![affine.dequantize(&affine.quantize(&call[input])?)?])
    };
    match op.call_target_name.as_str() {
        "odml_torch.uniform_quantize" => Some(rounded()),
        "odml_torch.uniform_dequantize" => Some(call.all_operands()),
        "mhlo.erf" => Some(call[input].unary(UnaryFn::Erf).map(|it| vec![it])),
        _ => None,
    }
}

fn function(call: &Call<'_>) -> Result<BinaryFn> {
    reducer(call.body, call.op.regions[0])
        .ok_or_else(|| Error("its region is not a single binary op".to_owned()))
}

fn convolution(op: &Convolution, call: &Call<'_>) -> Result<Tensor> {
    let dims = &op.dimension_numbers;
    let (input, groups) = (call[op.lhs].cast(call.dtype()), op.batch_group_count.max(1));
    let kernel =
        call[op.rhs].cast(call.dtype()).reverse(&shape::pick(&dims.kernel, &op.reversed_axes()))?;
    let window = op.window(kernel.shape())?;
    // Each group of the batch meets its own output features.
    let part = |tensor: &Tensor, axis: usize, group: usize| {
        let (mut starts, mut sizes) =
            (Dims::from_elem(0, tensor.rank()), Dims::from(tensor.shape()));
        sizes[axis] /= groups;
        starts[axis] = group * sizes[axis];
        tensor.slice(&starts, &sizes, &vec![1; tensor.rank()])
    };
    if groups == 1 {
        return input.convolve(&kernel, dims, &window);
    }
    let convolve = |group| {
        part(&input, dims.input[0], group)?.convolve(
            &part(&kernel, dims.kernel[0], group)?,
            dims,
            &window,
        )
    };
    Tensor::concat(
        &(0..groups).map(convolve).collect::<Result<Vec<_>>>()?,
        dims.output[dims.output.len() - 1],
    )
}

fn batch_norm_training(op: &BatchNormTraining, call: &Call<'_>) -> Result<Vec<Tensor>> {
    let input = &call[op.operand];
    let others: Dims = shape::other_axes(input.rank(), &[op.feature_index]);
    let mean = input.mean(&others)?;
    let variance = input.binary(BinaryFn::SquaredDifference, &mean)?.mean(&others)?;
    let [mean, variance] = [mean.reshape(&[mean.count()])?, variance.reshape(&[mean.count()])?];
    let vectors = [&mean, &variance, &call[op.scale], &call[op.offset]];
    Ok(vec![normalize(input, op.feature_index, op.epsilon, vectors)?, mean, variance])
}

fn normalize(
    input: &Tensor,
    axis: usize,
    epsilon: f32,
    [mean, variance, scale, offset]: [&Tensor; 4],
) -> Result<Tensor> {
    let spread = |vector: &Tensor| vector.broadcast_in_dim(input.shape(), &[axis]);
    let epsilon = Tensor::splat(input.dtype(), &[], epsilon.into());
    let deviation = variance.binary(BinaryFn::Add, &epsilon)?.unary(UnaryFn::Sqrt)?;
    (input.binary(BinaryFn::Sub, &spread(mean)?)?.binary(BinaryFn::Div, &spread(&deviation)?)?)
        .binary(BinaryFn::Mul, &spread(scale)?)?
        .binary(BinaryFn::Add, &spread(offset)?)
}
