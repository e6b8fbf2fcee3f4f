//! The verifiers of ops that rearrange, cut or join tensors.

use reknit_tensor::shape::{self, count};

use super::*;

pub(crate) const PADDED_RANK: Demand =
    Holds("operand 0's rank equals operand 1's size", |op| agree(op.rank(0), op.size(1, 0)));
pub(crate) const PADDED_AXES: Demand =
    Runs("the first dim size of the padding argument must be at most 5", |op| {
        op.size(1, 0).is_none_or(|axes| axes <= 5)
    });
pub(crate) const IMAGES: Demand =
    Runs("operand 0 has rank range [3, 4]", |op| op.rank(0).is_none_or(|it| (3..=4).contains(&it)));
pub(crate) const SLICED_RANK: Demand =
    Runs("input (with new_axis) must have rank at most 6", |op| {
        let added = op.view().map_or(0, |it: StridedSlice| it.new_axis_mask.count_ones() as usize);
        op.rank(0).is_none_or(|rank| rank + added <= 6)
    });
pub(crate) const JOINED: Demand = Holds("values and output must have same element type", |op| {
    !op.op.operands.is_empty() && op.are_alike(0, OUT)
});

pub(crate) fn blocks(op: &Checked<'_>) -> Result<()> {
    at_least(op, "block_size", 1)
}

pub(crate) fn reverse_sequence(op: &Checked<'_>) -> Result<()> {
    at_least(op, "seq_dim", 0)?;
    at_least(op, "batch_dim", 0)
}

pub(crate) fn gather(op: &Checked<'_>) -> Result<()> {
    ensure!(
        tag(op.ty(0)) != "string" || agree(op.rank(0), Some(1)),
        "expect 1d input when the given type is string, got '{}'",
        op.ty(0)
    );
    Ok(())
}

pub(crate) fn reshape(op: &Checked<'_>) -> Result<()> {
    let rank = op.rank(1).unwrap_or(1);
    ensure!(rank == 1, "requires 'shape' to be rank 1, but got {rank}");
    let (inputs, output) = (op.ty(0).static_shape().map(count), op.result());
    let wanted = op.ints(1).map(|sizes| reshaped(&sizes, inputs)).transpose()?;
    if let Some((inputs, outputs)) = inputs.zip(output.static_shape().map(count)) {
        ensure!(
            inputs == outputs,
            "requires 'output' number of elements to match 'input' number of elements, but got {outputs} and {inputs}"
        );
    }
    let Some(wanted) = wanted.map(|it| output.with_shape(&it)) else { return Ok(()) };
    ensure!(
        are_compatible(output, &wanted),
        "requires 'output' type '{output}' to be cast compatible with expected type '{wanted}'"
    );
    Ok(())
}

/// The shape that `sizes` give to so many elements. A −1 takes what the others leave.
pub fn reshaped(sizes: &[i64], elements: Option<usize>) -> Result<Dims> {
    let mut free = None;
    for (at, &size) in sizes.iter().enumerate() {
        ensure!(
            size >= -1,
            "requires 'shape' to have dimensions greater than -1, but got {size} at index {at}"
        );
        if let Some(first) = free.filter(|_| size == -1) {
            return Err(fault(format!(
                "requires 'shape' to have at most one dynamic dimension, but got multiple dynamic dimensions at indices {first} and {at}"
            )));
        }
        free = free.or((size == -1).then_some(at));
    }
    let mut shape: Dims = sizes.iter().map(|&size| size.try_into().unwrap_or(DYNAMIC)).collect();
    if let Some((at, elements)) = free.zip(elements)
        && let others @ 1.. = count(&shape::reduced(&shape, &[at], false))
    {
        ensure!(
            elements % others == 0,
            "requires 'input' number of elements be a multiple of {others}, but got {elements}"
        );
        shape[at] = elements / others;
    }
    Ok(shape)
}

pub(crate) fn transpose(op: &Checked<'_>) -> Result<()> {
    let (input, output) = (op.ty(0), op.result());
    ensure!(
        agree(op.size(1, 0), op.rank(0)),
        "perm tensor elements size is not equal to input tensor rank"
    );
    let Some(permutation) = op.ints(1) else { return Ok(()) };
    let mut axes = Dims::new();
    for (at, &axis) in permutation.iter().enumerate() {
        let axis = shape::axis(axis, permutation.len());
        let axis = axis.ok_or_else(|| fault(format!("perm[{at}] must be in [-rank, rank)")))?;
        ensure!(!axes.contains(&axis), "perm[{at}] cannot have duplicated axis");
        axes.push(axis);
    }
    if let Some(sizes) = input.shape().filter(|sizes| sizes.len() == axes.len()) {
        let wanted = input.with_shape(&shape::pick(sizes, &axes));
        ensure!(are_compatible(output, &wanted), "expect output type {wanted}, got {output}");
    }
    if let [Some(from), Some(to)] = [input, output].map(|ty| ty.quantization()?.axis) {
        ensure!(axes.get(to) == Some(&from), "has mismatched quantized axes of input and output");
    }
    Ok(())
}

pub(crate) fn slice(op: &Checked<'_>) -> Result<()> {
    for (name, at) in [("begin", 1), ("size", 2)] {
        ensure!(
            agree(op.ty(at).static_shape().map(count), op.rank(0)),
            "{name} tensor elements size is not equal to input tensor rank"
        );
    }
    let [begins, sizes] = [1, 2].map(|at| op.ints(at).unwrap_or_default());
    for (axis, &begin) in begins.iter().enumerate() {
        ensure!(begin >= 0, "begin[{axis}] cannot be negative");
    }
    for (axis, &size) in sizes.iter().enumerate() {
        ensure!(size >= -1, "size[{axis}] cannot be negative other than -1");
    }
    for (axis, (&begin, &size)) in begins.iter().zip(&sizes).enumerate() {
        let Some(length) = op.size(0, axis).map(|it| it as i64) else { continue };
        ensure!(begin <= length, "begin[{axis}] cannot exceed dimension length: {length}");
        ensure!(
            size <= length - begin,
            "begin[{axis}] + size[{axis}] cannot exceed dimension length: {length}"
        );
    }
    Ok(())
}

pub(crate) fn concatenation(op: &Checked<'_>) -> Result<()> {
    let Some(output) = op.result().shape() else { return Ok(()) };
    let joined = shape::axis(op.view::<Concatenation>()?.axis.into(), output.len());
    let joined = joined.ok_or_else(|| fault("concatenation dimension must be in [-rank, rank)"))?;
    // The size along each axis, and which value first had it.
    let mut known: Vec<_> =
        (0..output.len()).map(|axis| Some((op.size(OUT, axis)?, OUT))).collect();
    for at in 0..op.op.operands.len() {
        let rank = op.rank(at).unwrap_or(output.len());
        ensure!(
            rank == output.len(),
            "rank of operand #{at} must be equal to rank of output, expected {}, got {rank}",
            output.len()
        );
        for axis in (0..rank).filter(|&axis| axis != joined) {
            let Some(size) = op.size(at, axis) else { continue };
            let (wanted, owner) = *known[axis].get_or_insert((size, at));
            ensure!(
                size == wanted,
                "dimension size of dimension #{axis} of operand #{at} must be equal to dimension size of dimension #{axis} of {}, expected {wanted}, got {size}",
                if owner == OUT { "output".to_owned() } else { format!("operand #{owner}") }
            );
        }
    }
    let total: Option<usize> = (0..op.op.operands.len()).map(|at| op.size(at, joined)).sum();
    let Some((total, size)) = total.zip(op.size(OUT, joined)) else { return Ok(()) };
    ensure!(
        total == size,
        "dimension size of dimension #{joined} of output must be equal to the sum of dimension sizes of dimension #{joined}, expected {total}, got {size}"
    );
    Ok(())
}

pub(crate) fn pack(op: &Checked<'_>) -> Result<()> {
    at_least(op, "values_count", 1)?;
    let Pack { values, values_count, axis } = op.view()?;
    ensure!(
        values.len() == values_count as usize,
        "input count should match 'values_count' attribute"
    );
    if let Some(rank) = op.rank(0) {
        ensure!(
            shape::axis(axis.into(), rank + 1).is_some(),
            "attribute 'axis' should be in range [-rank - 1, rank + 1), got rank = {rank}, and axis = {axis}"
        );
    }
    let first = op.ty(0);
    values.iter().map(|&value| &op.body[value]).try_for_each(|ty| {
        ensure!(
            are_compatible(first, ty),
            "operands should be of the same type. got '{first}', '{ty}'"
        );
        Ok(())
    })
}

pub(crate) fn unpack(op: &Checked<'_>) -> Result<()> {
    at_least(op, "num", 0)?;
    unpacked(op).map_err(|error| fault(format!("{error}, so it failed to infer returned types")))
}

fn unpacked(op: &Checked<'_>) -> Result<()> {
    let (Unpack { num, axis, .. }, results) = (op.view()?, op.body.types(&op.op.results));
    ensure!(results.len() == num as usize, "output count should match 'num' attribute");
    let Some(input) = op.ty(0).shape() else { return Ok(()) };
    let rank = input.len();
    ensure!(rank > 0, "input should be of rank larger than 0");
    let axis = shape::axis(axis.into(), rank).ok_or_else(|| {
        fault(format!("attribute 'axis' should be in range [-rank, rank), got axis = {axis}, and rank = {rank}"))
    })?;
    let part = op.ty(0).with_shape(&shape::reduced(input, &[axis], false));
    let list =
        |types: &[Type]| types.iter().map(|ty| format!("'{ty}'")).collect::<Vec<_>>().join(", ");
    ensure!(
        results.iter().all(|ty| are_compatible(ty, &part)),
        "inferred type(s) {} are incompatible with return type(s) of operation {}",
        list(&vec![part.clone(); results.len()]),
        list(&results)
    );
    Ok(())
}

pub(crate) fn split(op: &Checked<'_>) -> Result<()> {
    at_least(op, "num_splits", 1)?;
    ensure!(
        matches!(op.ty(0).shape(), Some([] | [1])),
        "failed to verify that operand #0 is an 0-d tensor or 1-d tensor w/ 1 element"
    );
    let parts = part_count(op)?;
    let Some((axis, length)) = split_axis(op, 0, 1)? else { return Ok(()) };
    ensure!(length % parts == 0, "'num_splits' should evenly divide 'split_dim' axis");
    check_parts(op, op.ty(1), axis, &vec![length / parts; parts])
}

pub(crate) fn split_v(op: &Checked<'_>) -> Result<()> {
    at_least(op, "num_splits", 1)?;
    for (at, rank) in [(1, 1), (2, 0)] {
        ensure!(
            op.rank(at) == Some(rank) && tag(op.ty(at)) == "i32",
            "operand #{at} must be {rank}D tensor of 32-bit signless integer values, but got '{}'",
            op.ty(at)
        );
    }
    let parts = part_count(op)?;
    let (axis, Some(sizes)) = (split_axis(op, 2, 0)?, op.ints(1)) else { return Ok(()) };
    ensure!(sizes.len() == parts, "'size_splits' should be '{}'", op.ty(1).with_shape(&[parts]));
    let Some((axis, length)) = axis else { return Ok(()) };
    check_parts(op, op.ty(0), axis, &split_sizes(&sizes, length)?)
}

/// The sizes of the parts of `length` elements. A −1 takes what the others leave.
pub fn split_sizes(sizes: &[i64], length: usize) -> Result<Dims> {
    ensure!(
        sizes.iter().all(|&size| size >= -1),
        "elements of 'size_splits' should be greater than or equal to -1"
    );
    let free = sizes.iter().filter(|&&size| size == -1).count();
    ensure!(free <= 1, "'size_splits' can only have one -1");
    let taken = sizes.iter().fold(0, |sum: usize, &size| sum.saturating_add(size.max(0) as usize));
    ensure!(
        free == 1 || taken == length,
        "sum of 'size_splits' should match the dimension size of 'split_dim' axis"
    );
    ensure!(
        taken <= length,
        "sum of non-negative elements of 'size_splits' is greater than the dimension size of 'split_dim' axis"
    );
    Ok(sizes.iter().map(|&size| size.try_into().unwrap_or(length - taken)).collect())
}

fn part_count(op: &Checked<'_>) -> Result<usize> {
    let (parts, said) = (op.op.results.len(), op.op.attrs.get("num_splits").and_then(Attr::to_int));
    ensure!(said == Some(parts as i64), "output count should match 'num_splits' attribute");
    Ok(parts)
}

/// The axis of `input` that the operand `axis` names, and its size, if both are known.
fn split_axis(op: &Checked<'_>, axis: usize, input: usize) -> Result<Option<(usize, usize)>> {
    let (Some(&[axis]), Some(rank)) = (op.ints(axis).as_deref(), op.rank(input)) else {
        return Ok(None);
    };
    let axis =
        shape::axis(axis, rank).ok_or_else(|| fault("'split_dim' should be in [-rank, rank)"))?;
    Ok(op.size(input, axis).map(|size| (axis, size)))
}

fn check_parts(op: &Checked<'_>, input: &Type, axis: usize, sizes: &[usize]) -> Result<()> {
    let mut shape = Dims::from(input.shape().unwrap_or_default());
    for (at, (&result, &size)) in op.op.results.iter().zip(sizes).enumerate() {
        shape[axis] = size;
        let wanted = input.with_shape(&shape);
        let ty = &op.body[result];
        ensure!(
            are_compatible(ty, &wanted),
            "output #{at} should be '{wanted}' instead got '{ty}'"
        );
    }
    Ok(())
}

pub(crate) fn scatter_nd(op: &Checked<'_>) -> Result<()> {
    let (Some([outer @ .., depth]), Some(updates)) =
        (op.ty(0).static_shape(), op.ty(1).static_shape())
    else {
        return Ok(());
    };
    ensure!(outer.len() <= updates.len(), "has more axes of indices than of updates");
    for (axis, (a, b)) in outer.iter().zip(updates).enumerate() {
        ensure!(a == b, "indices.Dims({axis}) == {a}, but updates.Dims({axis}) == {b}");
    }
    let rank = depth + updates.len() - outer.len();
    ensure!(agree(op.size(2, 0), Some(rank)), "shape must be a vector of length {rank}");
    ensure!(
        agree(op.rank(OUT), Some(rank)),
        "output must have the same rank with the length of shape = {rank}"
    );
    let Some(shape) = op.ints(2) else { return Ok(()) };
    for ((axis, &a), (at, &b)) in
        (updates.iter().enumerate().skip(outer.len())).zip(shape.iter().enumerate().skip(*depth))
    {
        ensure!(a as i64 == b, "updates.Dims({axis}) == {a}, but shape[{at}] == {b}");
    }
    let Some(output) = op.result().static_shape() else { return Ok(()) };
    ensure!(
        output.iter().map(|&size| size as i64).eq(shape.iter().copied()),
        "output shape {output:?} must be equal to the value of shape dense<{shape:?}> : {}",
        op.ty(2)
    );
    Ok(())
}

/// With `offset`, LiteRT's kernel crashes on an axis that has no bounds.
pub(crate) fn strided_slice(op: &Checked<'_>) -> Result<()> {
    let StridedSlice { offset, new_axis_mask, .. } = op.view()?;
    let (Some(bounds), Some(rank), true) = (op.size(1, 0), op.rank(0), offset) else {
        return Ok(());
    };
    let wanted = rank + new_axis_mask.count_ones() as usize;
    ensure!(bounds >= wanted, "has `offset`, so it needs {wanted} bounds, not {bounds}");
    Ok(())
}

pub(crate) fn broadcast_to(op: &Checked<'_>) -> Result<()> {
    verify::keeps_elements(op)?;
    let Some((from, to)) = op.ty(0).static_shape().zip(op.result().static_shape()) else {
        return Ok(());
    };
    ensure!(shape::broadcasts_to(from, to), "cannot broadcast {from:?} to {to:?}");
    Ok(())
}
