//! Tables as lists of fields, since the builder wants all that a table points to before the table.

use flatbuffers::{FlatBufferBuilder, Push, TableFinishedWIPOffset, UnionWIPOffset, WIPOffset};
use reknit_ir::{Attr, Attrs, Wire, WireType};
use reknit_tensor::{DType, Tensor};
use smallvec::SmallVec;

use crate::schema::{ABSENT, Layout, Part};

pub(super) type Table = WIPOffset<TableFinishedWIPOffset>;
pub(super) type Fields = SmallVec<[(u16, Field); 8]>;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Byte(u8),
    Int(i32),
    Long(i64),
    Float(f32),
    Pointer(WIPOffset<UnionWIPOffset>),
}

impl From<Table> for Field {
    fn from(table: Table) -> Field {
        Field::Pointer(table.as_union_value())
    }
}

/// The offset in a vtable of the field with this index.
pub(super) const fn slot(index: u16) -> u16 {
    4 + 2 * index
}

pub(super) struct Builder(pub(super) FlatBufferBuilder<'static>);

impl Builder {
    pub(super) fn table(&mut self, fields: impl IntoIterator<Item = (u16, Field)>) -> Table {
        let start = self.0.start_table();
        for (index, field) in fields {
            match field {
                Field::Byte(value) => self.0.push_slot_always(slot(index), value),
                Field::Int(value) => self.0.push_slot_always(slot(index), value),
                Field::Long(value) => self.0.push_slot_always(slot(index), value),
                Field::Float(value) => self.0.push_slot_always(slot(index), value),
                Field::Pointer(value) => self.0.push_slot_always(slot(index), value),
            }
        }
        self.0.end_table(start)
    }

    pub(super) fn vector<T: Push + 'static>(&mut self, items: &[T]) -> Field {
        Field::Pointer(self.0.create_vector(items).as_union_value())
    }

    pub(super) fn string(&mut self, text: &str) -> Field {
        Field::Pointer(self.0.create_string(text).as_union_value())
    }

    /// Bytes are followed by a zero, so that they can also be a string.
    pub(super) fn bytes(&mut self, bytes: &[u8]) -> Field {
        Field::Pointer(self.0.create_byte_string(bytes).as_union_value())
    }

    /// Bytes in which a kernel may read numbers in place.
    pub(super) fn aligned_bytes(&mut self, bytes: &[u8]) -> Field {
        self.0.push(0u64);
        (bytes.len()..bytes.len().next_multiple_of(size_of::<u64>()))
            .for_each(|_| _ = self.0.push(0u8));
        self.vector(bytes)
    }

    pub(super) fn list(&mut self, list: &Tensor) -> Field {
        fn items<T, const N: usize>(bytes: &[u8], item: fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().copied().map(item).collect()
        }
        let list = list.expanded();
        match list.dtype().size() {
            1 => self.bytes(list.stored_bytes()),
            2 => self.vector(&items(list.stored_bytes(), u16::from_le_bytes)),
            4 => self.vector(&items(list.stored_bytes(), u32::from_le_bytes)),
            _ => self.vector(&items(list.stored_bytes(), u64::from_le_bytes)),
        }
    }

    pub(super) fn wire(&mut self, value: Wire, ty: WireType) -> Field {
        match (value, ty) {
            (Wire::Int(value), WireType::Scalar(DType::I64)) => Field::Long(value),
            (Wire::Int(value), WireType::Scalar(DType::I32)) => Field::Int(value as i32),
            (Wire::Int(value), _) => Field::Byte(value as u8),
            (Wire::Float(value), _) => Field::Float(value),
            (Wire::List(list), _) => self.list(&list),
        }
    }

    /// The fields that a dictionary stands for. `parameters` has the tensors that it refers to.
    pub(super) fn dictionary(
        &mut self,
        layout: impl IntoIterator<Item = &'static (u16, &'static str, Part)>,
        attrs: &Attrs,
        parameters: &[i32],
        values: &super::Values,
    ) -> Fields {
        if attrs.is_empty() {
            return Fields::new();
        }
        let nested = |this: &mut Builder, layout: Layout, attr: &Attr| {
            let fields = this.dictionary(layout, attr.as_dict()?, parameters, values);
            Some(this.table(fields))
        };
        let mut field = |part: &Part, attr: &Attr| {
            Some(match (part, attr) {
                (Part::Plain(WireType::List(_)), Attr::Elements(list)) => {
                    self.list(super::value_of(list, values)?)
                }
                (Part::Plain(ty), _) => self.wire(Wire::Int(attr.to_int()?), *ty),
                (Part::Tensor, _) => {
                    Field::Int(*parameters.get(attr.to_int()? as usize).unwrap_or(&ABSENT))
                }
                (Part::Table(layout), _) => nested(self, layout, attr)?.into(),
                (Part::Tables(layout), _) => {
                    let tables: Vec<_> =
                        attr.as_array()?.iter().filter_map(|it| nested(self, layout, it)).collect();
                    self.vector(&tables)
                }
                (Part::Union(tag, layouts), _) => {
                    let tag = attrs.get(tag)?.to_int()? as usize;
                    nested(self, layouts.get(tag.wrapping_sub(1))?, attr)?.into()
                }
            })
        };
        layout
            .into_iter()
            .filter_map(|(index, key, part)| Some((*index, field(part, attrs.get(key)?)?)))
            .collect()
    }
}
