//! Reads a constant list: hex digits of a protocol buffer's text, which quotes a binary one.

use reknit_ir::Attr;
use reknit_tensor::{DType, Dims, Tensor};

/// The items of a `#tf_type<tensor_proto : "0x…">`.
pub(super) fn items(attr: &Attr, dtype: DType) -> Option<Vec<Tensor>> {
    let Attr::Opaque(text) = attr else { return None };
    let digits = text.split_once("\"0x")?.1.split_once('"')?.0;
    let byte = |at: usize| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    let text =
        String::from_utf8((0..digits.len()).step_by(2).map(byte).collect::<Option<_>>()?).ok()?;
    let content = unescaped(text.split_once("tensor_content: \"")?.1.as_bytes())?;
    let mut variant = &content[..];
    varint(&mut variant)?;
    let fields = fields(variant)?;
    fields.iter().any(|it| *it == (1, &b"tensorflow::TensorList"[..])).then_some(())?;
    let tensors: Vec<Tensor> =
        numbered(&fields, 3).map(|it| tensor(it, dtype)).collect::<Option<_>>()?;
    // The metadata starts with the number of unwritten items, which are not among the tensors.
    (varint(&mut numbered(&fields, 2).next()?)? == 0).then_some(tensors)
}

/// The bytes of a C string, up to its closing quote.
fn unescaped(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let (byte, length) = match *text {
            [] => return None,
            [b'"', ..] => return Some(bytes),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        text = &text[length..];
    }
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?)?;
    Some(digits.iter().rfold(0, |all, byte| all << 7 | u64::from(byte & 0x7f)))
}

/// The number and the bytes of each field of a message.
fn fields(mut message: &[u8]) -> Option<Vec<(u64, &[u8])>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let length = match tag & 7 {
            0 => message.iter().position(|byte| byte & 0x80 == 0)? + 1,
            1 => 8,
            2 => varint(&mut message)?.try_into().ok()?,
            5 => 4,
            _ => return None,
        };
        fields.push((tag >> 3, message.split_off(..length)?));
    }
    Some(fields)
}

fn numbered<'a>(fields: &[(u64, &'a [u8])], number: u64) -> impl Iterator<Item = &'a [u8]> {
    fields.iter().filter(move |it| it.0 == number).map(|it| it.1)
}

/// A `TensorProto` with its bytes, or with a list of all its numbers or just one.
fn tensor(message: &[u8], dtype: DType) -> Option<Tensor> {
    let own = fields(message)?;
    let size = |axis| {
        let size = numbered(&fields(axis)?, 1).next().map_or(Some(0), |mut it| varint(&mut it))?;
        Some(i32::try_from(size).ok()? as usize)
    };
    let axes = numbered(&own, 2).next().map_or(Some(Vec::new()), fields)?;
    let shape: Dims = numbered(&axes, 2).map(size).collect::<Option<_>>()?;
    shape.iter().try_fold(1u32, |all, &one| all.checked_mul(one as u32))?;
    // Those of `tensor_content`, `float_val` and `double_val` are stored as they are in memory.
    if let Some(bytes) = (4..=6).find_map(|number| numbered(&own, number).next()) {
        return Tensor::from_bytes(dtype, &shape, bytes.to_vec().into()).ok();
    }
    let (mut listed, mut values) =
        ([7, 10, 11].into_iter().find_map(|it| numbered(&own, it).next())?, Vec::new());
    while !listed.is_empty() {
        values.push(i128::from(varint(&mut listed)? as i64));
    }
    let is_whole = [1, reknit_tensor::shape::count(&shape)].contains(&values.len());
    (is_whole && !dtype.is_float()).then(|| Tensor::from_ints(dtype, &shape, values))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str) -> Option<Vec<Vec<i128>>> {
        let text = format!("tftensor$dtype: DT_VARIANT tensor_content: \"{content}\"");
        let digits: String = text.bytes().map(|byte| format!("{byte:02X}")).collect();
        let attr = Attr::Opaque(format!("#tf_type<tensor_proto : \"0x{digits}\">").into());
        Some(items(&attr, DType::I32)?.iter().map(Tensor::to_ints).collect())
    }

    #[test]
    fn reads_items_as_bytes_and_as_numbers() {
        let head = r"A\n\026tensorflow::TensorList\022\001\000";
        let shape = r"\010\003\022\004\022\002\010\002";
        let bytes = format!(r#"\032\022{shape}\"\010\001\000\000\000\377\377\377\377"#);
        let whole = format!(r"{head}{bytes}\032\014{shape}:\002\254\002");
        assert_eq!(read(&whole), Some(vec![vec![1, -1], vec![300, 300]]));
        assert_eq!(read(&whole[..whole.len() - 4]), None);
    }
}
