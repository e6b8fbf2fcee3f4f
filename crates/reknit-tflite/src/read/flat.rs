//! Tables and vectors of a flatbuffer that may be damaged. Every access is checked.

use std::cell::Cell;

use reknit_ir::{SmolStr, Wire, WireType};
use reknit_tensor::{Bytes, DType, Error, Result, Tensor, ensure};

/// What it costs to open a table, in bytes read.
const TABLE_COST: usize = 32;

pub(super) struct Flat {
    bytes: Bytes,
    /// Tables may share their parts, so a small file can stand for a huge one. This bounds the
    /// work and the memory by the size of the file.
    budget: Cell<usize>,
    end: Cell<usize>,
}

/// One that is left out reads as a table without fields.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    flat: &'a Flat,
    start: usize,
    /// The offset of each field.
    fields: &'a [[u8; 2]],
}

impl Flat {
    pub(super) fn new(bytes: Bytes) -> Flat {
        let budget = Cell::new(bytes.len().saturating_mul(8).saturating_add(8 << 20));
        Flat { bytes, budget, end: Cell::new(0) }
    }

    /// Where the last part that has been read ends. A flatbuffer does not tell its own size.
    pub(super) fn end(&self) -> usize {
        self.end.get()
    }

    pub(super) fn root(&self) -> Result<Table<'_>> {
        self.table(self.follow(0)?)
    }

    /// Bytes that share the memory of the file.
    pub(super) fn range(&self, start: usize, size: usize) -> Result<Bytes> {
        let bytes = self.get(start, size)?;
        self.spend(size)?;
        Ok(self.bytes.slice_ref(bytes))
    }

    pub(super) fn spend(&self, cost: usize) -> Result<()> {
        let left = self.budget.get().checked_sub(cost);
        ensure!(left.is_some(), "the file is damaged: its parts repeat each other without end");
        self.budget.set(left.unwrap_or(0));
        Ok(())
    }

    fn get(&self, start: usize, size: usize) -> Result<&[u8]> {
        let bytes = self.bytes.get(start..).and_then(|rest| rest.get(..size)).ok_or_else(|| {
            let length = self.bytes.len();
            Error(format!("the file is cut short or damaged: it points past its {length} bytes"))
        })?;
        self.end.set(self.end.get().max(start + size));
        Ok(bytes)
    }

    fn int(&self, at: usize, dtype: DType) -> Result<i64> {
        let mut bytes = [0; 8];
        bytes[..dtype.size()].copy_from_slice(self.get(at, dtype.size())?);
        let (value, unused) = (i64::from_le_bytes(bytes), 64 - dtype.bits());
        Ok(if dtype.is_signed_int() { value << unused >> unused } else { value })
    }

    fn follow(&self, at: usize) -> Result<usize> {
        Ok(at.saturating_add(self.int(at, DType::U32)? as usize))
    }

    fn table(&self, start: usize) -> Result<Table<'_>> {
        let vtable = start.wrapping_add_signed(-self.int(start, DType::I32)? as isize);
        let vtable = self.get(vtable, self.int(vtable, DType::U16)? as usize)?;
        ensure!(vtable.len() >= 4, "the file is damaged: there is no table at byte {start}");
        self.spend(TABLE_COST + vtable.len())?;
        // The table's own size covers the fields that are never read.
        let size = usize::from(u16::from_le_bytes([vtable[2], vtable[3]]));
        self.end.set(self.end.get().max(start + size));
        Ok(Table { flat: self, start, fields: vtable[4..].as_chunks().0 })
    }
}

impl<'a> Table<'a> {
    pub(super) fn emptied(self) -> Table<'a> {
        Table { fields: &[], ..self }
    }

    fn position(self, field: u16) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.fields.get(usize::from(field))?);
        (offset != 0).then(|| self.start + usize::from(offset))
    }

    pub(super) fn has(self, field: u16) -> bool {
        self.position(field).is_some()
    }

    /// Refuses a field from a newer schema, which could not be written again.
    pub(super) fn check_fields(self, what: &str, is_known: impl Fn(u16) -> bool) -> Result<()> {
        match (0..self.fields.len() as u16).find(|&field| self.has(field) && !is_known(field)) {
            Some(field) => Err(Error(format!("reknit does not know field {field} of {what}"))),
            None => Ok(()),
        }
    }

    /// A number, which is zero if it is left out.
    pub(super) fn int(self, field: u16, dtype: DType) -> Result<i64> {
        self.position(field).map_or(Ok(0), |at| self.flat.int(at, dtype))
    }

    pub(super) fn index(self, field: u16) -> Result<usize> {
        self.int(field, DType::U32).map(|it| it as usize)
    }

    pub(super) fn flag(self, field: u16) -> Result<bool> {
        self.int(field, DType::U8).map(|it| it != 0)
    }

    pub(super) fn table(self, field: u16) -> Result<Table<'a>> {
        self.position(field).map_or(Ok(self.emptied()), |at| self.flat.table(self.flat.follow(at)?))
    }

    /// Where the items of a vector start, and their bytes.
    fn vector(self, field: u16, width: usize) -> Result<(usize, Bytes)> {
        let Some(at) = self.position(field) else { return Ok((0, Bytes::new())) };
        let start = self.flat.follow(at)?;
        let count = self.flat.int(start, DType::U32)? as usize;
        Ok((start + 4, self.flat.range(start + 4, count.saturating_mul(width))?))
    }

    pub(super) fn bytes(self, field: u16) -> Result<Bytes> {
        Ok(self.vector(field, 1)?.1)
    }

    /// The bytes in `data`, or else those after the flatbuffer that two other fields point to.
    pub(super) fn bytes_anywhere(self, data: u16, offset: u16, size: u16) -> Result<Bytes> {
        match self.int(offset, DType::U64)? {
            0 | 1 => self.bytes(data),
            start => self.flat.range(start as usize, self.int(size, DType::U64)? as usize),
        }
    }

    pub(super) fn string(self, field: u16) -> Result<SmolStr> {
        Ok(String::from_utf8_lossy(&self.bytes(field)?).into())
    }

    pub(super) fn ints(self, field: u16) -> Result<Vec<i32>> {
        let (_, bytes) = self.vector(field, 4)?;
        Ok(bytes.as_chunks().0.iter().map(|&it| i32::from_le_bytes(it)).collect())
    }

    /// A copy, which does not keep the file in memory.
    pub(super) fn list(self, field: u16, dtype: DType) -> Result<Tensor> {
        let (_, bytes) = self.vector(field, dtype.size())?;
        Tensor::from_bytes(dtype, &[bytes.len() / dtype.size()], Bytes::copy_from_slice(&bytes))
    }

    pub(super) fn tables(self, field: u16) -> Result<Vec<Table<'a>>> {
        let (start, bytes) = self.vector(field, 4)?;
        let pointers = (start..start + bytes.len()).step_by(4);
        pointers.map(|at| self.flat.table(self.flat.follow(at)?)).collect()
    }

    pub(super) fn wire(self, field: u16, ty: WireType) -> Result<Wire> {
        Ok(match ty {
            WireType::Scalar(DType::F32) => Wire::Float(f32::from_bits(self.index(field)? as u32)),
            WireType::Scalar(dtype) => Wire::Int(self.int(field, dtype)?),
            WireType::List(dtype) => Wire::List(self.list(field, dtype)?),
        })
    }
}

/// The item that the file refers to by `index`.
pub(super) fn item<'a, T>(
    items: &'a [T],
    index: impl TryInto<usize> + std::fmt::Display + Copy,
    what: &str,
) -> Result<&'a T> {
    let found = index.try_into().ok().and_then(|index| items.get(index));
    found.ok_or_else(|| Error(format!("the file is damaged: there is no {what} {index}")))
}

/// Says where an error is.
pub(super) fn within<T>(place: impl FnOnce() -> String, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| Error(format!("{}: {error}", place())))
}
