//! The shapes of ops that rearrange, cut, join or pad tensors.

use reknit_tensor::Error;

use super::*;
use crate::{Value, tfl::*};

pub(crate) fn reshape(op: &Inference<'_>) -> Inferred {
    let Reshape { input, shape: sizes } = op.view()?;
    let Ok(written) = op.ints(sizes) else { return one(op.sizes(sizes)?) };
    let elements = op.shape(input).map_or(DYNAMIC, |shape| count(&shape));
    let shape = reshaped(&written, Some(elements).filter(|&it| it != DYNAMIC))?;
    ensure_fit!(
        may_equal(count(&shape), elements),
        "cannot give {elements} elements the shape {written:?}"
    );
    one(shape)
}

pub(crate) fn transpose(op: &Inference<'_>) -> Inferred {
    let Transpose { input, perm } = op.view()?;
    let input = op.shape(input)?;
    let Ok(written) = op.ints(perm) else { return one(Dims::from_elem(DYNAMIC, input.len())) };
    match shape::axes(&written, input.len()) {
        Some(axes) if axes.len() == input.len() => one(shape::pick(&input, &axes)),
        _ => Err(misfit(format!("{written:?} is not a permutation of {} axes", input.len()))),
    }
}

pub(crate) fn slice(op: &Inference<'_>) -> Inferred {
    let Slice { input, begin, size } = op.view()?;
    let mut shape = op.shape(input)?;
    let (Ok(starts), Ok(sizes)) = (op.sizes(begin), op.ints(size)) else {
        return one(Dims::from_elem(DYNAMIC, shape.len()));
    };
    for ((whole, start), size) in shape.iter_mut().zip(starts).zip(sizes) {
        // A size of −1 takes the rest.
        let is_rest_known = *whole != DYNAMIC && start != DYNAMIC;
        let rest = if is_rest_known { whole.saturating_sub(start) } else { DYNAMIC };
        *whole = size.try_into().unwrap_or(rest);
    }
    one(shape)
}

/// What a `strided_slice` takes along each axis of its input, and the shape that it gives that.
pub struct StridedBox {
    pub starts: Dims,
    pub sizes: Dims,
    pub steps: Vec<i64>,
    /// The sizes with the new axes, and without the shrunk ones.
    pub shape: Dims,
}

impl StridedSlice {
    /// Slices as Python does. A size is dynamic where the input's is, or a bound is not known.
    pub fn strided_box(
        &self,
        input: &[usize],
        [begins, ends]: [Option<&[i64]>; 2],
        strides: &[i64],
    ) -> Result<StridedBox> {
        let count = strides.len();
        ensure!(
            count < 32 && [begins, ends].iter().flatten().all(|bounds| bounds.len() == count),
            "the bounds differ in length"
        );
        let has = |mask: i32, at: usize| mask >> at & 1 == 1;
        let is_range = |at: &usize| !has(self.ellipsis_mask | self.new_axis_mask, *at);
        let spare = input.len().checked_sub((0..count).filter(is_range).count());
        let spare = spare.ok_or_else(|| Error("there are more bounds than axes".to_owned()))?;
        let ellipsis = (0..count).find(|&at| has(self.ellipsis_mask, at)).unwrap_or(count);

        let begin_and_end = |at: usize, size: usize| {
            let (size, step) = (i64::try_from(size).ok()?, strides[at]);
            let (first, last) = if step > 0 { (0, size) } else { (size - 1, -1) };
            let place = |bound: i64| {
                (bound + if bound < 0 { size } else { 0 }).clamp(first.min(last), first.max(last))
            };
            let begin = if has(self.begin_mask, at) { first } else { place(begins?[at]) };
            let end = if has(self.shrink_axis_mask, at) {
                begin + step.signum()
            } else if has(self.end_mask, at) {
                last
            } else if self.offset {
                begin.saturating_add(ends?[at]).clamp(-1, size)
            } else {
                place(ends?[at])
            };
            Some((begin, end))
        };
        let (mut starts, mut sizes): (Dims, Dims) = (dims![0; input.len()], input.into());
        let mut steps = vec![1; input.len()];
        for (index, at) in (0..count).filter(is_range).enumerate() {
            let (axis, step) = (if at < ellipsis { index } else { index + spare }, strides[at]);
            ensure!(step != 0, "a stride is zero");
            let Some((begin, end)) = begin_and_end(at, input[axis]) else {
                sizes[axis] = DYNAMIC;
                continue;
            };
            let span = ((end - begin) * step.signum()).max(0) as usize;
            (starts[axis], steps[axis]) = (begin.max(0) as usize, step);
            sizes[axis] = span.div_ceil(step.unsigned_abs() as usize);
        }
        let (mut shape, mut rest) = (Dims::new(), sizes.iter().copied());
        for at in 0..count {
            if at == ellipsis {
                shape.extend(rest.by_ref().take(spare));
            } else if is_range(&at) {
                shape.extend(rest.next().filter(|_| !has(self.shrink_axis_mask, at)));
            } else {
                shape.push(1);
            }
        }
        shape.extend(rest);
        Ok(StridedBox { starts, sizes, steps, shape })
    }
}

pub(crate) fn strided_slice(op: &Inference<'_>) -> Inferred {
    let slice: StridedSlice = op.view()?;
    let (begins, ends) = (op.ints(slice.begin).ok(), op.ints(slice.end).ok());
    let bounds = [begins.as_deref(), ends.as_deref()];
    one(slice.strided_box(&op.shape(slice.input)?, bounds, &op.ints(slice.strides)?)?.shape)
}

pub(crate) fn concatenation(op: &Inference<'_>) -> Inferred {
    let Concatenation { values, axis, .. } = op.view()?;
    concatenated(op, &values, axis.into())
}

/// `sizes` with the two margins that `margins` lists for each axis added, or cropped for a `sign` of −1.
fn with_margins(op: &Inference<'_>, sizes: &[usize], margins: Value, sign: i64) -> Inferred<Dims> {
    let Ok(margins) = op.ints(margins) else { return Ok(dims![DYNAMIC; sizes.len()]) };
    ensure_fit!(margins.len() == 2 * sizes.len(), "the padding must cover {} axes", sizes.len());
    let changes =
        margins.chunks(2).map(|pair| pair[0].saturating_add(pair[1]).saturating_mul(sign));
    sizes.iter().zip(changes).map(|(&size, change)| grown(size, change)).collect()
}

pub(crate) fn pad(op: &Inference<'_>) -> Inferred {
    one(with_margins(op, &op.operand_shape(0)?, op.operand(1)?, 1)?)
}

/// The first operand's sizes, each combined with its own factor from the second operand.
fn scaled(op: &Inference<'_>, combine: fn(usize, usize) -> usize) -> Inferred {
    let (input, factors) = (op.operand_shape(0)?, op.sizes(op.operand(1)?)?);
    ensure_fit!(factors.len() == input.len(), "expected a factor for each of {} axes", input.len());
    one(input.into_iter().zip(factors).map(|(size, by)| combine(size, by)).collect::<Dims>())
}

pub(crate) fn tile(op: &Inference<'_>) -> Inferred {
    scaled(op, usize::saturating_mul)
}

pub(crate) fn dilate(op: &Inference<'_>) -> Inferred {
    scaled(op, |size, dilation| match size {
        0 | DYNAMIC => size,
        _ => (size - 1).saturating_mul(dilation).saturating_add(1),
    })
}

pub(crate) fn expand_dims(op: &Inference<'_>) -> Inferred {
    let ExpandDims { input, dim } = op.view()?;
    let mut shape = op.shape(input)?;
    shape.insert(op.axis(dim, shape.len() + 1)?, 1);
    one(shape)
}

pub(crate) fn squeeze(op: &Inference<'_>) -> Inferred {
    let Squeeze { input, squeeze_dims } = op.view()?;
    let mut shape = op.shape(input)?;
    if let Some(written) = squeeze_dims.and_then(|it| it.to_ints()).filter(|it| !it.is_empty()) {
        let axes = written.into_iter().map(|written| axis(written, shape.len()));
        return one(shape::reduced(&shape, &axes.collect::<Inferred<Dims>>()?, false));
    }
    // A dynamic size may turn out to be 1.
    if shape.contains(&DYNAMIC) {
        return Err(Unknown);
    }
    shape.retain(|size| *size != 1);
    one(shape)
}

pub(crate) fn pack(op: &Inference<'_>) -> Inferred {
    let Pack { values, axis: along, .. } = op.view()?;
    let mut shape = op.operand_shape(0)?;
    shape.insert(axis(along, shape.len() + 1)?, values.len());
    one(shape)
}

/// The number of results that the attribute `name` asks for.
fn part_count(op: &Inference<'_>, name: &str) -> Inferred<usize> {
    let parts = count_attr(op.op, name, 0);
    let is_as_given = op.op.results.is_empty() || op.op.results.len() == parts;
    ensure_fit!(is_as_given, "output count should match '{name}' attribute");
    Ok(parts)
}

pub(crate) fn unpack(op: &Inference<'_>) -> Inferred {
    let Unpack { input, axis: along, .. } = op.view()?;
    let mut shape = op.shape(input)?;
    shape.remove(axis(along, shape.len())?);
    Ok(smallvec![shape; part_count(op, "num")?])
}

pub(crate) fn split(op: &Inference<'_>) -> Inferred {
    let Split { split_dim, value, .. } = op.view()?;
    let (mut shape, parts) = (op.shape(value)?, part_count(op, "num_splits")?);
    let axis = op.axis(split_dim, shape.len())?;
    shape[axis] = divided(shape[axis], parts)?;
    Ok(smallvec![shape; parts])
}

pub(crate) fn split_v(op: &Inference<'_>) -> Inferred {
    let SplitV { value, size_splits, split_dim, .. } = op.view()?;
    let shape = op.shape(value)?;
    let axis = op.axis(split_dim, shape.len())?;
    let lengths = match op.ints(size_splits) {
        Ok(written) if shape[axis] != DYNAMIC => split_sizes(&written, shape[axis])?,
        _ => op.sizes(size_splits)?,
    };
    Ok(lengths.iter().map(|&it| concat(&[&shape[..axis], &[it], &shape[axis + 1..]])).collect())
}

pub(crate) fn space_to_depth(op: &Inference<'_>) -> Inferred {
    let [batch, height, width, depth] = shape_of_rank(op, 0)?;
    let block = count_attr(op.op, "block_size", 0);
    one([batch, divided(height, block)?, divided(width, block)?, count(&[depth, block, block])])
}

pub(crate) fn depth_to_space(op: &Inference<'_>) -> Inferred {
    let [batch, height, width, depth] = shape_of_rank(op, 0)?;
    let block = count_attr(op.op, "block_size", 0);
    let [height, width, area] = [height, width, block].map(|size| size.saturating_mul(block));
    one([batch, height, width, divided(depth, area)?])
}

/// The shape of the images in the first operand, and the sizes of a block over their spatial axes.
fn images_and_block(op: &Inference<'_>) -> Inferred<(Dims, Dims)> {
    let (images, block) = (op.operand_shape(0)?, op.sizes(op.operand(1)?)?);
    ensure_fit!(block.len() < images.len(), "the blocks do not fit the input");
    Ok((images, block))
}

pub(crate) fn space_to_batch_nd(op: &Inference<'_>) -> Inferred {
    let (mut shape, block) = images_and_block(op)?;
    let padded = with_margins(op, &shape[1..=block.len()], op.operand(2)?, 1)?;
    shape[0] = shape[0].saturating_mul(count(&block));
    for (at, &size) in padded.iter().enumerate() {
        shape[at + 1] = divided(size, block[at])?;
    }
    one(shape)
}

pub(crate) fn batch_to_space_nd(op: &Inference<'_>) -> Inferred {
    let (shape, block) = images_and_block(op)?;
    let spread: Dims = block.iter().zip(&shape[1..]).map(|(a, &b)| a.saturating_mul(b)).collect();
    let cropped = with_margins(op, &spread, op.operand(2)?, -1)?;
    one(concat(&[&[divided(shape[0], count(&block))?], &cropped, &shape[block.len() + 1..]]))
}

/// LiteRT's converter also uses a `bitcast` to declare a scalar as a vector of one element.
pub(crate) fn bitcast_or_vector(op: &Inference<'_>) -> Inferred {
    let shapes = bitcast(op)?;
    let is_declared_vector = op.shape(op.op.results[0]).is_ok_and(|shape| shape[..] == [1]);
    if shapes[0].is_empty() && is_declared_vector { one([1]) } else { Ok(shapes) }
}
