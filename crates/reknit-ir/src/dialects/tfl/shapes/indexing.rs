//! The shapes of ops that index, reduce or rank, and of those that make a tensor out of scalars.

use reknit_tensor::{BinaryFn, DType};

use super::*;
use crate::tfl::*;

pub(crate) fn gather(op: &Inference<'_>) -> Inferred {
    let Gather { params, indices, axis: along, batch_dims } = op.view()?;
    let params = op.shape(params)?;
    gathered(&params, &op.shape(indices)?, axis(along, params.len())?, batch_dims.into())
}

pub(crate) fn embedding_lookup(op: &Inference<'_>) -> Inferred {
    let table = op.operand_shape(1)?;
    gathered(&table, &op.operand_shape(0)?, axis(0, table.len())?, 0)
}

pub(crate) fn gather_nd(op: &Inference<'_>) -> Inferred {
    let (params, mut batch) = (op.operand_shape(0)?, op.operand_shape(1)?);
    let depth = batch.pop().filter(|&depth| depth != DYNAMIC).ok_or(Unknown)?;
    ensure_fit!(depth <= params.len(), "the indices are longer than the rank");
    one(concat(&[&batch, &params[depth..]]))
}

pub(crate) fn one_hot(op: &Inference<'_>) -> Inferred {
    let OneHot { indices, depth, axis: along, .. } = op.view()?;
    let mut shape = op.shape(indices)?;
    shape.insert(axis(along, shape.len() + 1)?, op.size(depth));
    one(shape)
}

pub(crate) fn nonzero_indices(op: &Inference<'_>) -> Inferred {
    let condition = op.operand(0)?;
    let found = match (op.known)(condition) {
        Some(known) if known.count() <= MAX_LIST => {
            known.to_floats().into_iter().filter(|&value| value != 0.0).count()
        }
        _ => DYNAMIC,
    };
    one([found, op.shape(condition)?.len()])
}

pub(crate) fn matrix_diag(op: &Inference<'_>) -> Inferred {
    let mut shape = op.operand_shape(0)?;
    shape.push(shape[axis(-1, shape.len())?]);
    one(shape)
}

pub(crate) fn reduction(op: &Inference<'_>) -> Inferred {
    let input = op.operand_shape(0)?;
    let keeps_dims = op.op.attrs.get("keep_dims").and_then(bool::decode) == Some(true);
    // The kernels take any axis of a scalar.
    if input.is_empty() {
        return one(input);
    }
    let written = op.ints(op.operand(1)?)?;
    let axes = shape::axes(&written, input.len());
    let axes = axes.ok_or_else(|| misfit(format!("the axes {written:?} are out of range")))?;
    one(shape::reduced(&input, &axes, keeps_dims))
}

pub(crate) fn top_k(op: &Inference<'_>) -> Inferred {
    greatest(op, op.size(op.operand(1)?), -1)
}

pub(crate) fn unique(op: &Inference<'_>) -> Inferred {
    Ok(smallvec![dims![DYNAMIC], op.operand_shape(0)?])
}

pub(crate) fn segment_sum(op: &Inference<'_>) -> Inferred {
    let SegmentSum { input, segment_ids } = op.view()?;
    let mut shape = op.shape(input)?;
    let first = axis(0, shape.len())?;
    shape[first] = match op.sizes(segment_ids) {
        Ok(ids) => ids.last().map_or(0, |last| last.saturating_add(1)),
        Err(_) => DYNAMIC,
    };
    one(shape)
}

pub(crate) fn unsorted_segments(op: &Inference<'_>) -> Inferred {
    let (input, ids) = (op.operand_shape(0)?, op.operand_shape(1)?);
    let row = input.get(ids.len()..).ok_or_else(|| misfit("the ids have too many axes"))?;
    one(concat(&[&[op.size(op.operand(2)?)], row]))
}

pub(crate) fn non_max_suppression(op: &Inference<'_>) -> Inferred {
    let lists = if op.op.kind == NonMaxSuppressionV5::KIND { 2 } else { 1 };
    let mut shapes: Shapes = smallvec![dims![op.size(op.operand(2)?)]; lists];
    shapes.push(Dims::new());
    Ok(shapes)
}

pub(crate) fn shape_of(op: &Inference<'_>) -> Inferred {
    one([op.operand_shape(0).map_or(DYNAMIC, |shape| shape.len())])
}

pub(crate) fn broadcast_args(op: &Inference<'_>) -> Inferred {
    one([count(&op.operand_shape(0)?).max(count(&op.operand_shape(1)?))])
}

pub(crate) fn range(op: &Inference<'_>) -> Inferred {
    let Range { start, limit, delta } = op.view()?;
    let [Some(start), Some(limit), Some(delta)] = [start, limit, delta].map(op.known) else {
        return one([DYNAMIC]);
    };
    let span = limit.binary(BinaryFn::Sub, &start)?;
    // LiteRT rounds the quotient of floats in their own type.
    let exact = if span.dtype().is_float() { span.dtype() } else { DType::F64 };
    let steps = span.cast(exact).binary(BinaryFn::Div, &delta.cast(exact))?.splat_value();
    let steps = steps.filter(|steps| (0.0..=f64::from(i32::MAX)).contains(steps));
    one([steps.ok_or_else(|| misfit("its steps do not lead to its limit"))?.ceil() as usize])
}
