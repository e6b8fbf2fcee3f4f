//! Tensors of strings, which are sequences of any bytes.
//!
//! A constant of strings is no [`Constant`](crate::Constant), so nothing folds it. It stays the
//! attribute that the text spells, and is read here when its strings are needed.

use reknit_tensor::shape;
use smol_str::{SmolStr, format_smolstr};

use crate::{Attr, Body, Element, Op, Traits, Type, lower::unquote_bytes};

pub const ELEMENT: Element = Element::Opaque(SmolStr::new_static("!tf_type.string"));

/// The size of each number in the header of a buffer.
const WORD: usize = size_of::<i32>();

pub fn is_string(ty: &Type) -> bool {
    ty.element() == Some(&ELEMENT)
}

/// The strings of a constant, row by row, if `op` is one and a `.tflite` file can hold them.
pub fn of_constant(body: &Body, op: &Op) -> Option<Vec<Vec<u8>>> {
    /// One string may stand for all, so a short text could fill all memory.
    const MAX_REPEATED_BYTES: usize = 1 << 24;
    let ty = &body[*op.results.first()?];
    if !op.kind.is(Traits::CONSTANT) || !is_string(ty) {
        return None;
    }
    let Attr::Opaque(text) = op.attrs.get("value")? else { return None };
    let (count, strings) = (shape::count(ty.static_shape()?), listed(text)?);
    match &strings[..] {
        _ if strings.len() == count => Some(strings),
        [all] if count.saturating_mul(all.len() + WORD) <= MAX_REPEATED_BYTES => {
            Some(vec![all.clone(); count])
        }
        _ => None,
    }
}

/// The string literals in `dense<…>`.
fn listed(text: &str) -> Option<Vec<Vec<u8>>> {
    let (mut rest, mut strings) = (text.strip_prefix("dense<")?, Vec::new());
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_whitespace() || "[],".contains(it));
        if rest.starts_with('>') {
            return Some(strings);
        }
        let (bytes, mut end) = (rest.strip_prefix('"')?.as_bytes(), 0);
        while *bytes.get(end)? != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        let (literal, after) = rest.split_at(end + 2);
        strings.push(unquote_bytes(literal).into_owned());
        rest = after;
    }
}

/// The value of a constant that is the vector of `strings`.
pub fn vector(strings: &[Vec<u8>]) -> Attr {
    let escaped = |&byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    let literal = |it: &Vec<u8>| format!("\"{}\"", it.iter().map(escaped).collect::<String>());
    let literals: Vec<String> = strings.iter().map(literal).collect();
    let ty = Type::tensor(&[strings.len()], ELEMENT);
    Attr::Opaque(format_smolstr!("dense<[{}]> : {ty}", literals.join(", ")))
}

/// LiteRT's form: the number of strings, the offset of each and of the end, and then their bytes.
pub fn to_buffer(strings: &[Vec<u8>]) -> Vec<u8> {
    let mut header = vec![strings.len(), (strings.len() + 2) * WORD];
    for string in strings {
        header.push(header[header.len() - 1] + string.len());
    }
    let header = header.into_iter().flat_map(|number| (number as i32).to_le_bytes());
    header.chain(strings.iter().flatten().copied()).collect()
}

/// The strings that [`to_buffer`] has put into `buffer`, unless that is damaged.
pub fn from_buffer(buffer: &[u8]) -> Option<Vec<&[u8]>> {
    let number = |at: usize| {
        let word = buffer.get(at * WORD..)?.first_chunk()?;
        usize::try_from(i32::from_le_bytes(*word)).ok()
    };
    (1..=number(0)?).map(|at| buffer.get(number(at)?..number(at + 1)?)).collect()
}
