//! Writes the one kind of FlexBuffer that custom ops take as options: a flat map.

use reknit_ir::{Attr, Attrs};

const INT: u8 = 1;
const FLOAT: u8 = 3;
const STRING: u8 = 5;
const MAP: u8 = 9;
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
fn append_text(buffer: &mut Vec<u8>, text: &str) -> usize {
    buffer.extend(text.bytes().chain([0]));
    buffer.len() - text.len() - 1
}

fn tag(kind: u8, width: usize) -> u8 {
    kind << 2 | width.trailing_zeros() as u8
}

/// None if an attribute is not a scalar or a string.
pub(super) fn map(attrs: &Attrs) -> Option<Vec<u8>> {
    let (mut buffer, count) = (Vec::new(), attrs.iter().len());
    let (mut keys, mut values, mut kinds) = (vec![Slot::Unsigned(count)], Vec::new(), Vec::new());
    for (key, attr) in attrs.iter() {
        keys.push(Slot::Offset(append_text(&mut buffer, key)));
        let (value, kind, own_width) = match attr {
            Attr::Bool(value) => (Slot::Unsigned(usize::from(*value)), BOOL, None),
            Attr::Int(value, _) => (Slot::Signed(*value), INT, None),
            Attr::Float(value, _) => (Slot::Float(value.0 as f32), FLOAT, None),
            Attr::Str(text) => {
                let width = append(&mut buffer, &[Slot::Unsigned(text.len())])?;
                (Slot::Offset(append_text(&mut buffer, text)), STRING, Some(width))
            }
            _ => return None,
        };
        values.push(value);
        kinds.push((kind, own_width));
    }
    let key_width = append(&mut buffer, &keys)?;
    let keys = Slot::Offset(buffer.len() - count * key_width);
    let header = [keys, Slot::Unsigned(key_width), Slot::Unsigned(count)];
    let width = append(&mut buffer, &[&header, &values[..]].concat())?;
    let root = Slot::Offset(buffer.len() - count * width);
    buffer.extend(kinds.into_iter().map(|(kind, own)| tag(kind, own.unwrap_or(width))));
    let root_width = append(&mut buffer, &[root])?;
    buffer.extend([tag(MAP, width), root_width as u8]);
    Some(buffer)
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
