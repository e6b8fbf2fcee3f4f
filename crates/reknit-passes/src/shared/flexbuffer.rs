//! Writes the FlexBuffers that custom ops take as options.

use reknit_ir::{Attr, Attrs};

const INT: u8 = 1;
const FLOAT: u8 = 3;
const STRING: u8 = 5;
const MAP: u8 = 9;
const VECTOR: u8 = 10;
const BOOL: u8 = 26;

/// What fills one slot of a vector, in which all slots have the same width.
#[derive(Clone, Copy)]
enum Slot {
    Unsigned(usize),
    Signed(i64),
    Float(f32),
    /// The distance back to this position.
    Offset(usize),
}

impl Slot {
    /// Its bytes at `position`, if they fit in `width`.
    fn bytes(self, position: usize, width: usize) -> Option<Vec<u8>> {
        let bits = 8 * width as u32;
        let number = match self {
            Slot::Float(value) if width == 4 => value.to_bits().into(),
            Slot::Float(value) => Some(f64::from(value).to_bits().into()).filter(|_| width == 8)?,
            Slot::Signed(value) => {
                Some(i128::from(value)).filter(|it| matches!(it >> (bits - 1), 0 | -1))?
            }
            Slot::Unsigned(value) => Some(value as i128).filter(|it| it >> bits == 0)?,
            Slot::Offset(target) => return Slot::Unsigned(position - target).bytes(0, width),
        };
        Some(number.to_le_bytes()[..width].to_vec())
    }
}

/// Appends aligned slots of the least width that holds them all, and gives that width.
fn append(buffer: &mut Vec<u8>, slots: &[Slot]) -> Option<usize> {
    [1, 2, 4, 8].into_iter().find_map(|width| {
        let start = buffer.len().next_multiple_of(width);
        let bytes =
            slots.iter().enumerate().map(|(at, slot)| slot.bytes(start + at * width, width));
        let bytes = bytes.collect::<Option<Vec<_>>>()?.concat();
        buffer.resize(start, 0);
        buffer.extend(bytes);
        Some(width)
    })
}

/// Appends text with its closing zero, and gives its position.
fn append_text(buffer: &mut Vec<u8>, text: &[u8]) -> usize {
    buffer.extend(text.iter().chain(&[0]));
    buffer.len() - text.len() - 1
}

fn tag(kind: u8, width: usize) -> u8 {
    kind << 2 | width.trailing_zeros() as u8
}

/// A value on its way into a vector: its slot, its kind, and its own width if it lies elsewhere.
type Item = (Slot, u8, Option<usize>);

fn append_string(buffer: &mut Vec<u8>, text: &[u8]) -> Option<Item> {
    let width = append(buffer, &[Slot::Unsigned(text.len())])?;
    Some((Slot::Offset(append_text(buffer, text)), STRING, Some(width)))
}

fn append_attr(buffer: &mut Vec<u8>, attr: &Attr) -> Option<Item> {
    Some(match attr {
        Attr::Bool(value) => (Slot::Unsigned(usize::from(*value)), BOOL, None),
        Attr::Int(value, _) => (Slot::Signed(*value), INT, None),
        Attr::Float(value, _) => (Slot::Float(value.0 as f32), FLOAT, None),
        Attr::Str(_) | Attr::Bytes(_) => append_string(buffer, attr.as_bytes()?)?,
        Attr::Type(ty) => (Slot::Signed(ty.element()?.code()?.into()), INT, None),
        Attr::Array(items) => {
            let items: Vec<Item> =
                items.iter().map(|it| append_attr(buffer, it)).collect::<Option<_>>()?;
            append_items(buffer, VECTOR, &[], &items)?
        }
        Attr::Dict(attrs) => append_map(buffer, attrs)?,
        _ => return None,
    })
}

fn append_map(buffer: &mut Vec<u8>, attrs: &Attrs) -> Option<Item> {
    let count = attrs.iter().len();
    let (mut keys, mut values) = (vec![Slot::Unsigned(count)], Vec::new());
    for (key, attr) in attrs.iter() {
        keys.push(Slot::Offset(append_text(buffer, key.as_bytes())));
        values.push(append_attr(buffer, attr)?);
    }
    let key_width = append(buffer, &keys)?;
    let header = [Slot::Offset(buffer.len() - count * key_width), Slot::Unsigned(key_width)];
    append_items(buffer, MAP, &header, &values)
}

/// Appends a vector, or with a `header` the values of a map.
fn append_items(buffer: &mut Vec<u8>, kind: u8, header: &[Slot], items: &[Item]) -> Option<Item> {
    let slots: Vec<Slot> = items.iter().map(|it| it.0).collect();
    let width = append(buffer, &[header, &[Slot::Unsigned(items.len())], &slots].concat())?;
    let start = Slot::Offset(buffer.len() - items.len() * width);
    buffer.extend(items.iter().map(|&(_, kind, own)| tag(kind, own.unwrap_or(width))));
    Some((start, kind, Some(width)))
}

fn finish(mut buffer: Vec<u8>, (root, kind, width): Item) -> Option<Vec<u8>> {
    let root_width = append(&mut buffer, &[root])?;
    buffer.extend([tag(kind, width?), root_width as u8]);
    Some(buffer)
}

/// None if an attribute is not a scalar, a string, a type, or a list or a dictionary of those.
pub fn map(attrs: &Attrs) -> Option<Vec<u8>> {
    let mut buffer = Vec::new();
    let root = append_map(&mut buffer, attrs)?;
    finish(buffer, root)
}

/// A vector of strings, which need not be text.
pub(crate) fn strings(strings: &[&[u8]]) -> Option<Vec<u8>> {
    let mut buffer = Vec::new();
    let items: Vec<Item> =
        strings.iter().map(|it| append_string(&mut buffer, it)).collect::<Option<_>>()?;
    let root = append_items(&mut buffer, VECTOR, &[], &items)?;
    finish(buffer, root)
}

#[cfg(test)]
mod tests {
    use reknit_tensor::DType;

    use super::*;

    #[test]
    fn the_widest_value_sets_the_width() {
        let attrs = [("n", Attr::Int(-300, DType::I64)), ("s", Attr::Str("ab".into()))];
        let attrs = attrs.into_iter().map(|(key, attr)| (key.into(), attr)).collect();
        // As the builder of the FlatBuffers project writes it.
        assert_eq!(
            map(&attrs).unwrap(),
            [
                110, 0, 115, 0, 2, 97, 98, 0, 2, 9, 8, 0, 3, 0, 1, 0, 2, 0, 212, 254, 15, 0, 5, 20,
                6, 37, 1
            ]
        );
    }
}
