//! Decodes the constants that a file holds in another form: sparse, or quantized by blocks.

use reknit_ir::{Attr, Attrs, Element};

use super::*;

kernels! { KERNELS -> Vec<Tensor> {
    EncodedConst => |op, call| Ok(vec![call.env.decoded(call.body, call.op.results[0], &|| decode(&op, call))?]),
    SparseConst | SparseQConst => |op, call| match &op.value {
        Attr::Elements(dense) => Ok(vec![call.env.constant(dense)?]),
        _ => Err(malformed()),
    },
    // A sparse constant is filled in as it is decoded.
    Densify => |_, call| call.all_operands(),
}}

/// The tags of the schema's `QuantizationDetails` and `DimensionType`.
const BY_BLOCKS: i64 = 2;
const ALONG_AXES: i64 = 3;
const COMPRESSED: i64 = 1;

fn malformed() -> Error {
    fault("its encoding is malformed")
}

fn table<'a>(attrs: &'a Attrs, key: &str) -> Option<&'a Attrs> {
    attrs.get(key)?.as_dict()
}

/// A field that a file leaves out is zero, or empty.
fn int(attrs: &Attrs, key: &str) -> i64 {
    attrs.get(key).and_then(Attr::to_int).unwrap_or(0)
}

fn list(call: &Call<'_>, attrs: &Attrs, key: &str) -> Result<Option<Tensor>> {
    let Some(Attr::Elements(constant)) = attrs.get(key) else { return Ok(None) };
    Ok(Some(call.env.constant(constant)?).filter(|it| it.count() > 0))
}

fn indices(call: &Call<'_>, attrs: &Attrs, key: &str) -> Result<Vec<usize>> {
    let values = list(call, attrs, key)?.map(|it| it.to_ints()).unwrap_or_default();
    values.into_iter().map(|it| it.try_into().map_err(|_| malformed())).collect()
}

/// Gives floats if the scales are in the encoding, and else the stored values that the type says.
fn decode(op: &EncodedConst, call: &Call<'_>) -> Result<Tensor> {
    let (encoding, ty) = (op.encoding.clone().unwrap_or_default(), call.result());
    let shape = call.shape()?;
    let stored = match table(&encoding, "sparsity") {
        Some(sparsity) => {
            let targets = places(call, sparsity, shape)?;
            let values = elements(&call[op.bytes], ty, &[targets.len()])?;
            Tensor::splat(values.dtype(), shape, 0.0).scatter_rows(None, &values, &targets, 1)?
        }
        None => elements(&call[op.bytes], ty, shape)?,
    };
    let Some(quantization) =
        table(&encoding, "quantization").filter(|_| !stored.dtype().is_float())
    else {
        return Ok(stored);
    };
    let Some((scales, zero_points)) = parameters(op, call, quantization, shape)? else {
        return Ok(stored);
    };
    let mut steps = stored.cast(DType::F32);
    if let Some(zero_points) = zero_points {
        steps = steps.binary(BinaryFn::Sub, &zero_points.cast(DType::F32))?;
    }
    steps.binary(BinaryFn::Mul, &scales.cast(DType::F32))
}

/// Reads the first elements in `bytes`. Those narrower than a byte are packed from its low end.
fn elements(bytes: &Tensor, ty: &reknit_ir::Type, shape: &[usize]) -> Result<Tensor> {
    let (dtype, bits) = match (crate::call::storage(ty), ty.element()) {
        (Some(DType::I4), _) => (DType::I4, 4),
        (Some(dtype), _) => (dtype, 8 * dtype.size()),
        (_, Some(Element::Opaque(name))) if name == "i2" => (DType::I8, 2),
        (_, Some(Element::Opaque(name))) if name == "ui4" => (DType::U8, 4),
        _ => {
            return Err(Error(format!("a `{ty}` does not hold numbers that reknit computes with")));
        }
    };
    let (bytes, count) = (bytes.expanded().stored_bytes().clone(), shape::count(shape));
    let needed = count.saturating_mul(bits).div_ceil(8);
    ensure!(needed <= bytes.len(), "it has {} bytes, but needs {needed}", bytes.len());
    if bits >= 8 {
        return Tensor::from_bytes(dtype, shape, bytes.slice(..needed));
    }
    let element = |at: usize| {
        let on_top = bytes[at * bits / 8] << (8 - bits - at * bits % 8);
        if dtype.is_signed_int() {
            (on_top as i8 >> (8 - bits)) as u8
        } else {
            on_top >> (8 - bits)
        }
    };
    Tensor::from_bytes(dtype, shape, (0..count).map(element).collect())
}

/// The scales, and the zero points if there are any, so that they broadcast to `shape`.
fn parameters(
    op: &EncodedConst,
    call: &Call<'_>,
    quantization: &Attrs,
    shape: &[usize],
) -> Result<Option<(Tensor, Option<Tensor>)>> {
    let (scales, zero_points, axes, block) = match table(quantization, "details") {
        None => {
            let axis = int(quantization, "dimension") as usize;
            (
                list(call, quantization, "scale")?,
                list(call, quantization, "zero_point")?,
                vec![axis],
                1,
            )
        }
        Some(details) => {
            let axes = match int(quantization, "details_type") {
                BY_BLOCKS => (0..shape.len()).collect(),
                ALONG_AXES => indices(call, details, "dimensions")?,
                _ => return Err(fault("only the application knows its quantization")),
            };
            let [scales, zero_points] = ["scales", "zero_points"].map(|key| {
                op.parameters.get(int(details, key) as usize).map(|&it| call[it].clone())
            });
            (scales, zero_points, axes, int(details, "block_size").max(1) as usize)
        }
    };
    // Blocks run along the last of the axes.
    let spread = |values: Tensor| {
        if values.count() == 1 {
            return values.reshape(&[]);
        }
        ensure!(shape::are_axes(&axes, shape.len()) && !axes.is_empty(), "{}", malformed());
        let (mut sizes, last) = (shape::pick(shape, &axes), axes.len() - 1);
        let length = sizes[last];
        sizes[last] = length.div_ceil(block);
        layout::pick(&values.reshape(&sizes)?, last, (0..length).map(|at| (at / block) as i64))?
            .broadcast_in_dim(shape, &axes)
    };
    let zero_points = zero_points.map(spread).transpose()?;
    Ok(scales.map(spread).transpose()?.map(|scales| (scales, zero_points)))
}

/// Where each stored element of a sparse tensor lies in the dense one.
///
/// The elements are the leaves of a tree with a level for each axis, and one more for each axis
/// that is cut into blocks. A dense level has all its children, and a compressed one lists them.
fn places(call: &Call<'_>, sparsity: &Attrs, shape: &[usize]) -> Result<Vec<Option<usize>>> {
    let (order, blocked) =
        (indices(call, sparsity, "traversal_order")?, indices(call, sparsity, "block_map")?);
    let levels = sparsity.get("dimensions").and_then(Attr::as_array).unwrap_or_default();
    let levels: Vec<&Attrs> = levels.iter().filter_map(Attr::as_dict).collect();
    ensure!(
        shape::is_permutation(&order, shape.len() + blocked.len())
            && shape::are_axes(&blocked, shape.len())
            && levels.len() == order.len(),
        "{}",
        malformed()
    );
    let dense_size = |level: usize| int(levels[level], "dense_size").max(0) as usize;
    let mut strides = shape::strides(shape);
    for (block, &axis) in blocked.iter().enumerate() {
        strides.push(strides[axis]);
        let size = dense_size(shape::invert(&order)[shape.len() + block]);
        strides[axis] = strides[axis].saturating_mul(size);
    }

    let mut offsets = vec![0usize];
    for (level, &fields) in levels.iter().enumerate() {
        let values =
            |key| table(fields, key).map_or(Ok(Vec::new()), |it| indices(call, it, "values"));
        let (segments, listed) = (values("segments")?, values("indices")?);
        let mut next = Vec::new();
        for (node, offset) in offsets.into_iter().enumerate() {
            let child = |at: usize| at.saturating_mul(strides[order[level]]).saturating_add(offset);
            let room = shape::count(shape).saturating_sub(next.len());
            if int(fields, "format") == COMPRESSED {
                let children = segments.get(node..node + 2).and_then(|it| listed.get(it[0]..it[1]));
                let children = children.filter(|it| it.len() <= room).ok_or_else(malformed)?;
                next.extend(children.iter().copied().map(child));
            } else {
                ensure!(dense_size(level) <= room, "{}", malformed());
                next.extend((0..dense_size(level)).map(child));
            }
        }
        offsets = next;
    }
    Ok(offsets.into_iter().map(Some).collect())
}
