//! The values of a tensor, from any of the places where a file may keep them.

use std::ops::Range;

use reknit_tensor::{Bytes, DType, Dims, Error, Result, Tensor, ensure, shape};

use super::{MAX_RANK, proto};

/// Gives some bytes of the file that a model names, by a path from its own folder.
pub type ReadExternal<'a> = &'a dyn Fn(&str, Range<u64>) -> Result<Bytes>;

const UNSIGNED_NIBBLES: i32 = 21;
const SIGNED_NIBBLES: i32 = 22;
const EXTERNAL: i32 = 1;
/// A sparse tensor is written out, so a few bytes of a file could ask for any memory.
const MAX_SPARSE_ELEMENTS: usize = 1 << 28;

/// The type that ONNX has this number for. The error finishes a sentence that starts with a tensor.
pub(crate) fn element_type(code: i64) -> std::result::Result<DType, String> {
    let lacking = match code {
        1 => return Ok(DType::F32),
        2 => return Ok(DType::U8),
        3 => return Ok(DType::I8),
        4 => return Ok(DType::U16),
        5 => return Ok(DType::I16),
        6 => return Ok(DType::I32),
        7 => return Ok(DType::I64),
        9 => return Ok(DType::Bool),
        10 => return Ok(DType::F16),
        11 => return Ok(DType::F64),
        12 => return Ok(DType::U32),
        13 => return Ok(DType::U64),
        16 => return Ok(DType::BF16),
        8 => "strings",
        14 | 15 => "complex numbers",
        17..=20 | 23 | 24 | 27 | 28 => "floats of 8 bits or fewer",
        21 | 22 | 25 | 26 => "integers of fewer than 8 bits",
        _ => return Err(format!("has the unknown element type {code}")),
    };
    Err(format!("holds {lacking}, which reknit does not convert from ONNX"))
}

impl proto::Tensor {
    pub(super) fn has_nibbles(&self) -> bool {
        [UNSIGNED_NIBBLES, SIGNED_NIBBLES].contains(&self.element)
    }

    /// Integers of four bits become bytes. The error finishes a sentence that starts with the tensor.
    pub(super) fn load(&self, read_external: ReadExternal<'_>) -> Result<Tensor> {
        let shape = sizes(&self.sizes)?;
        let count = shape::count(&shape);
        if !self.has_nibbles() {
            let dtype = element_type(self.element.into()).map_err(Error)?;
            let mut bytes = self.bytes(dtype, count * dtype.size(), read_external)?;
            if dtype == DType::Bool {
                bytes = bytes.iter().map(|&byte| u8::from(byte != 0)).collect();
            }
            return Tensor::from_bytes(dtype, &shape, bytes);
        }
        let packed = self.bytes(DType::U8, count.div_ceil(2), read_external)?;
        let is_signed = self.element == SIGNED_NIBBLES;
        let dtype = if is_signed { DType::I8 } else { DType::U8 };
        Tensor::from_bytes(dtype, &shape, reknit_tensor::unpack_nibbles(&packed, count, is_signed))
    }

    /// Exactly `needed` little-endian bytes.
    fn bytes(&self, dtype: DType, needed: usize, read_external: ReadExternal<'_>) -> Result<Bytes> {
        fn joined<T: Copy, const N: usize>(
            list: &[T],
            width: usize,
            of: fn(T) -> [u8; N],
        ) -> Bytes {
            let mut bytes = Vec::with_capacity(list.len() * width);
            list.iter().for_each(|&number| bytes.extend_from_slice(&of(number)[..width]));
            bytes.into()
        }
        let width = dtype.size();
        let bytes = match dtype {
            _ if self.location == EXTERNAL => self.external_bytes(needed as u64, read_external)?,
            _ if let Some(raw) = &self.raw => raw.clone(),
            DType::F32 => joined(&self.floats, width, f32::to_le_bytes),
            DType::F64 => joined(&self.doubles, width, f64::to_le_bytes),
            DType::I64 => joined(&self.longs, width, i64::to_le_bytes),
            DType::U32 | DType::U64 => joined(&self.unsigned, width, u64::to_le_bytes),
            _ => joined(&self.narrow, width, i32::to_le_bytes),
        };
        ensure!(bytes.len() == needed, "has {} bytes, but its type needs {needed}", bytes.len());
        Ok(bytes)
    }

    fn external_bytes(&self, needed: u64, read_external: ReadExternal<'_>) -> Result<Bytes> {
        let field = |key: &str| {
            let entry = self.external.iter().find(|entry| entry.key == key);
            entry.map(|entry| String::from_utf8_lossy(&entry.value))
        };
        let number = |key: &str, default: u64| match field(key) {
            Some(text) => text.parse().map_err(|_| Error(format!("has no number for its `{key}`"))),
            None => Ok(default),
        };
        let file = field("location").ok_or(Error("lies in a file that it does not name".into()))?;
        let (start, length) = (number("offset", 0)?, number("length", needed)?);
        ensure!(length == needed, "has {length} bytes, but its type needs {needed}");
        read_external(&file, start..start.saturating_add(length))
            .map_err(|why| Error(format!("lies in `{}`: {why}", file.escape_debug())))
    }
}

impl proto::SparseTensor {
    pub(super) fn name(&self) -> &str {
        self.values.as_ref().map_or("", |values| &values.name)
    }

    /// Its indices are positions in the flattened tensor, or else rows of coordinates.
    pub(super) fn load(&self, read_external: ReadExternal<'_>) -> Result<Tensor> {
        let parts = self.values.as_ref().zip(self.indices.as_ref());
        let (values, indices) = parts.ok_or(Error("lacks its values or its indices".into()))?;
        let (values, indices) = (values.load(read_external)?, indices.load(read_external)?);
        let (shape, width) = (sizes(&self.sizes)?, values.dtype().size());
        let count = shape::count(&shape);
        ensure!(count <= MAX_SPARSE_ELEMENTS, "is sparse, and has over 2²⁸ elements");
        let strides = if indices.rank() == 1 { [1][..].into() } else { shape::strides(&shape) };
        let fits = !strides.is_empty() && indices.count() == values.count() * strides.len();
        ensure!(fits && indices.dtype() == DType::I64, "has indices that do not fit its values");
        let mut bytes = vec![0; count * width];
        let coordinates = indices.to_ints();
        for (row, value) in
            coordinates.chunks(strides.len()).zip(values.stored_bytes().chunks(width))
        {
            let position: i128 = row.iter().zip(&strides).map(|(at, &by)| at * by as i128).sum();
            ensure!((0..count as i128).contains(&position), "has an index outside its shape");
            bytes[position as usize * width..][..width].copy_from_slice(value);
        }
        Tensor::from_bytes(values.dtype(), &shape, bytes.into())
    }
}

fn sizes(written: &[i64]) -> Result<Dims> {
    let sizes: Option<Dims> = written.iter().map(|&size| size.try_into().ok()).collect();
    let sizes = sizes.ok_or(Error("has a negative size".into()))?;
    let is_countable = |count: usize| i32::try_from(count).is_ok();
    let filled: Dims = sizes.iter().map(|&size| size.max(1)).collect();
    ensure!(
        sizes.len() <= MAX_RANK && is_countable(shape::count(&filled)),
        "is larger than any tensor of LiteRT"
    );
    Ok(sizes)
}
