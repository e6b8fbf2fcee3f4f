use reknit_tensor::Tensor;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![legalize_gather];

/// A `gather` of single indices along some axes → `gather` or `gather_nd`.
///
/// StableHLO clamps an index that is out of range, where LiteRT fails, so the clamp is spelt out.
fn legalize_gather(cx: &Cx<'_>, op: Match<hlo::Gather>) -> Rewrite {
    let (dims, sizes) = (&op.dimension_numbers, &op.slice_sizes);
    let (operand_shape, indexed) = (cx.shape(op.operand)?, &dims.start_index_map);
    require!(
        indexed.iter().all(|&axis| sizes[axis] == 1),
        "it takes slices of more than one element along an indexed axis"
    );
    // A batching axis is just one more indexed axis, whose index counts up.
    let leading = concat(&[&dims.operand_batching_dims, indexed]);
    require!(!leading.is_empty(), "it has no index");
    let others = shape::other_axes(operand_shape.len(), &leading);
    let extent = |axis| if others.contains(&axis) { sizes[axis] } else { operand_shape[axis] };
    let extents: Dims = (0..operand_shape.len()).map(extent).collect();
    let operand = cx.slice(op.operand, &Dims::from_elem(0, extents.len()), &extents)?;
    let params = cx.transpose(operand, &concat(&[&leading, &others]))?;

    let batch = pick(&cx.shape(op.start_indices)?, &dims.batch_axes(cx.rank(op.start_indices)?));
    let indices = index_vectors(cx, &op, &batch)?;
    let ty = cx.ty(op.result).with_shape(&concat(&[&batch, &pick(sizes, &others)]));
    let slices = match leading.len() {
        1 => cx.build(
            tfl::Gather { params, indices: cx.reshape(indices, &batch)?, axis: 0, batch_dims: 0 },
            ty,
        ),
        _ => cx.build(tfl::GatherNd { params, indices }, ty),
    };
    let ordered = concat(&[&batch, &pick(sizes, &dims.kept_axes(sizes.len()))]);
    replace(cx.transpose(cx.reshape(slices, &ordered)?, &dims.result_order(ordered.len()))?)
}

/// The indices in the shape `[batch…, components]`: first for the batching axes, then the clamped
/// ones for the indexed axes.
fn index_vectors(cx: &Cx<'_>, op: &hlo::Gather, batch: &[usize]) -> Attempt<Value> {
    let (dims, rank) = (&op.dimension_numbers, cx.rank(op.start_indices)?);
    let batch_axes = dims.batch_axes(rank);
    let with_components = |count: usize| concat(&[batch, &[count]]);
    let vector_last = cx.transpose(
        op.start_indices,
        &concat(&[&batch_axes, &shape::other_axes(rank, &batch_axes)]),
    )?;
    let given = cx.reshape(vector_last, &with_components(dims.start_index_map.len()))?;

    let dtype = match cx.dtype(given)? {
        DType::U64 => return Err(blocked!("LiteRT has no unsigned 64-bit indices")),
        DType::I64 | DType::U32 => DType::I64,
        _ => DType::I32,
    };
    let given = cx.cast(given, dtype);
    let last = pick(&cx.shape(op.operand)?, &dims.start_index_map)
        .iter()
        .map(|&size| size as i128 - 1)
        .collect();
    let last = cx.build_constant(Tensor::from_ints(dtype, &[dims.start_index_map.len()], last));
    let clamped =
        cx.binary(BinaryFn::Min, cx.binary(BinaryFn::Max, given, cx.scalar(given, 0.0)?)?, last)?;
    if dims.start_indices_batching_dims.is_empty() {
        return Ok(clamped);
    }

    let mut values = reknit_ir::Values::new();
    for axis in &dims.start_indices_batching_dims {
        let iota_dimension = batch_axes.iter().position(|it| it == axis).ok_or(NoMatch)?;
        values.push(
            cx.build(hlo::Iota { iota_dimension }, cx.ty(clamped).with_shape(&with_components(1))),
        );
    }
    let ty = cx.ty(clamped).with_shape(&with_components(values.len() + dims.start_index_map.len()));
    values.push(clamped);
    Ok(cx.build(
        tfl::Concatenation {
            values,
            axis: batch.len() as i32,
            fused_activation_function: Activation::None,
        },
        ty,
    ))
}
