//! The types and the data of tensors.

use std::sync::Arc;

use reknit_ir::{Attr, Attrs, DYNAMIC, Element, QuantType, SmolStr, TensorType, Type, Wire};
use reknit_syntax::Payload;
use reknit_tensor::{Bytes, DType, Digest, Dims, Error, Result, Tensor, ensure, shape};

use super::{
    Reader,
    flat::{Table, item},
};
use crate::{
    envelope::TensorNote,
    schema::{self, Layout, Part, quantization, tensor},
};

/// As in text, these bounds keep all arithmetic on shapes from overflowing.
const MAX_RANK: usize = 64;
const MAX_COUNT: usize = 1 << 48;

#[derive(Clone)]
pub(super) struct Declared {
    pub(super) note: TensorNote,
    /// The index of its buffer, unless that is empty.
    pub(super) buffer: Option<usize>,
    /// The tensors that its encoding refers to.
    pub(super) parameters: Vec<i32>,
    /// Whether its type leaves out some of what its bytes mean.
    pub(super) is_encoded: bool,
}

/// The elements of a buffer, as a flat list.
#[derive(Clone)]
pub(super) enum Data {
    Literal(Tensor),
    Payload(usize),
}

impl Reader<'_> {
    pub(super) fn declare(&self, table: Table<'_>, is_input: bool) -> Result<Declared> {
        table.check_fields("a tensor", |field| field < tensor::FIELDS)?;
        ensure!(
            table.index(tensor::EXTERNAL_BUFFER)? == 0,
            "its data is an external buffer, in another file"
        );
        let code = table.int(tensor::TYPE, DType::U8)? as u8;
        let unknown = || Error(format!("reknit does not know the element type number {code}"));
        let mut element = Element::with_code(code).ok_or_else(unknown)?;
        let index = table.index(tensor::BUFFER)?;
        let buffer =
            (index != 0 && !item(&self.buffers, index, "buffer")?.is_empty()).then_some(index);

        let (sizes, signature) = (table.ints(tensor::SHAPE)?, table.ints(tensor::SHAPE_SIGNATURE)?);
        let is_dynamic =
            |axis: usize| buffer.is_none() && signature.len() == sizes.len() && signature[axis] < 0;
        let size = |(axis, &size): (usize, &i32)| {
            if is_dynamic(axis) { DYNAMIC } else { size.try_into().unwrap_or(DYNAMIC) }
        };
        let shape: Dims = sizes.iter().enumerate().map(size).collect();
        let known = shape.iter().filter(|&&size| size != DYNAMIC && size != 0);
        ensure!(
            shape.len() <= MAX_RANK
                && known.fold(1usize, |count, &size| count.saturating_mul(size)) <= MAX_COUNT,
            "its shape is too large"
        );
        let has_rank = !shape.is_empty()
            || table.flag(tensor::HAS_RANK)?
            || buffer.is_some()
            || is_input && !self.knows_ranks;

        let mut parameters = Vec::new();
        let mut encoding = dictionary(table, schema::ENCODING, &mut parameters)?;
        let scaling = table.table(tensor::QUANTIZATION)?;
        let scales = scaling.list(quantization::SCALE, DType::F32)?;
        let mut is_encoded = table.has(tensor::SPARSITY) || scaling.has(quantization::DETAILS);
        match element {
            Element::Plain(dtype) if dtype.is_float() || scales.count() == 0 => {}
            Element::Plain(dtype) if let Some(ty) = quantized(dtype, &shape, &scales, scaling)? => {
                element = ty.into();
                encoding = without_scales(&encoding);
            }
            _ => is_encoded |= buffer.is_some() || scales.count() > 0,
        }
        let note = TensorNote {
            name: table.string(tensor::NAME)?,
            ty: Type::Tensor(Arc::new(TensorType { shape: has_rank.then_some(shape), element })),
            shape: sizes,
            is_variable: table.flag(tensor::IS_VARIABLE)?,
            encoding,
        };
        Ok(Declared { note, buffer, parameters, is_encoded })
    }

    pub(super) fn data(&mut self, buffer: usize, dtype: DType, shape: &[usize]) -> Result<Data> {
        let count = shape::count(shape);
        if let Some(data) = self.constants.get(&(buffer, dtype, count)) {
            return Ok(data.clone());
        }
        let (bytes, needed) = (&self.buffers[buffer], crate::write::size_in_file(dtype, count));
        ensure!(
            bytes.len() >= needed,
            "its buffer has {} bytes, but its type needs {needed}",
            bytes.len()
        );
        self.flat.spend(needed)?;
        let bytes = match dtype {
            DType::I4 => reknit_tensor::unpack_nibbles(bytes, count, true),
            DType::Bool => bytes[..count].iter().map(|&it| u8::from(it != 0)).collect(),
            _ => bytes.slice(..needed),
        };
        let flat = Tensor::from_bytes(dtype, &[count], bytes.clone())?.compacted();
        let data = if reknit_ir::is_weight(&flat) {
            self.payloads.push(Payload { digest: Digest::of_bytes(&bytes), bytes });
            Data::Payload(self.payloads.len() - 1)
        } else {
            // Bodies outlive the file, and must not keep it in memory.
            Data::Literal(Tensor::from_bytes(
                dtype,
                &[count],
                Bytes::copy_from_slice(flat.stored_bytes()),
            )?)
        };
        self.constants.insert((buffer, dtype, count), data.clone());
        Ok(data)
    }
}

/// None if `!quant.uniform` cannot say it.
fn quantized(
    storage: DType,
    shape: &[usize],
    scales: &Tensor,
    table: Table<'_>,
) -> Result<Option<QuantType>> {
    let zero_points = table.list(quantization::ZERO_POINT, DType::I64)?;
    let count = scales.count();
    let axis = (count > 1).then_some(table.index(quantization::DIMENSION)?);
    let is_sound = !matches!(storage, DType::Bool | DType::U64)
        && zero_points.count() == count
        && zero_points.all(|it| i32::try_from(it as i64).is_ok())
        && scales.all(|scale| scale > 0.0 && scale.is_finite())
        && axis.is_none_or(|axis| shape.get(axis) == Some(&count));
    let shape: Dims = axis.map(|_| count).into_iter().collect();
    Ok(is_sound.then(|| QuantType {
        storage,
        expressed: DType::F32,
        range: QuantType::full_range(storage),
        axis,
        scales: Tensor::from_floats(DType::F64, &shape, scales.to_floats()).into(),
        zero_points: Tensor::from_ints(DType::I64, &shape, zero_points.to_ints()).into(),
    }))
}

/// An encoding without what a quantized type says.
fn without_scales(encoding: &Attrs) -> Attrs {
    let trimmed = |(key, attr): &(SmolStr, Attr)| match attr {
        Attr::Dict(fields) if key == schema::QUANTIZATION_KEY => {
            let is_kept = |(key, _): &&(SmolStr, Attr)| {
                !matches!(key.as_str(), "scale" | "zero_point" | "dimension")
            };
            let kept: Attrs = fields.iter().filter(is_kept).cloned().collect();
            (!kept.is_empty()).then(|| (key.clone(), Attr::Dict(kept)))
        }
        _ => Some((key.clone(), attr.clone())),
    };
    encoding.iter().filter_map(trimmed).collect()
}

/// The fields that a table has. The tensors that they refer to are added to `parameters`.
fn dictionary(table: Table<'_>, layout: Layout, parameters: &mut Vec<i32>) -> Result<Attrs> {
    fn nested(
        table: Table<'_>,
        key: &str,
        layout: Layout,
        parameters: &mut Vec<i32>,
    ) -> Result<Attr> {
        table.check_fields(key, |field| layout.iter().any(|it| it.0 == field))?;
        dictionary(table, layout, parameters).map(Attr::Dict)
    }
    let mut entries = Vec::new();
    // An index that is left out still means a tensor.
    for &(field, key, ref part) in
        layout.iter().filter(|it| table.has(it.0) || matches!(it.2, Part::Tensor))
    {
        let attr = match *part {
            Part::Plain(ty) => match table.wire(field, ty)? {
                Wire::Int(value) => Attr::Int(value, DType::I64),
                Wire::Float(value) => Attr::Float(reknit_ir::Float(value.into()), DType::F32),
                Wire::List(values) => Attr::Elements(values.into()),
            },
            Part::Tensor => match table.int(field, DType::I32)? as i32 {
                schema::ABSENT => Attr::Int(schema::ABSENT.into(), DType::I64),
                tensor => {
                    parameters.push(tensor);
                    Attr::Int(parameters.len() as i64 - 1, DType::I64)
                }
            },
            Part::Table(layout) => nested(table.table(field)?, key, layout, parameters)?,
            Part::Tables(layout) => {
                let tables = table.tables(field)?.into_iter();
                Attr::Array(
                    tables.map(|it| nested(it, key, layout, parameters)).collect::<Result<_>>()?,
                )
            }
            Part::Union(_, layouts) => {
                let tag = table.int(field - 1, DType::U8)? as usize;
                let unknown = || Error(format!("reknit does not know kind {tag} of `{key}`"));
                let layout = layouts.get(tag.wrapping_sub(1)).ok_or_else(unknown)?;
                nested(table.table(field)?, key, layout, parameters)?
            }
        };
        if attr != Attr::Dict(Attrs::default()) || key != schema::QUANTIZATION_KEY {
            entries.push((SmolStr::new_static(key), attr));
        }
    }
    Ok(entries.into_iter().collect())
}
