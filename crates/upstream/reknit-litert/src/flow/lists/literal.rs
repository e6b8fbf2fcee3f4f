//! Reads a constant list: hex digits of a protocol buffer's text, which quotes a binary one.

use reknit_ir::{
    Attr,
    tf::proto::{self, Message},
};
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
    // The length of the tensor's one element comes first.
    proto::decode_length_delimiter(&mut variant).ok()?;
    let list = proto::VariantTensorData::decode(variant).ok()?;
    // The metadata starts with the number of unwritten items, which are not among the tensors.
    if list.type_name != "tensorflow::TensorList" || list.metadata.first() != Some(&0) {
        return None;
    }
    list.tensors.into_iter().map(|item| tensor(item, dtype)).collect()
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

fn tensor(message: proto::Tensor, dtype: DType) -> Option<Tensor> {
    let size = |axis: &proto::Axis| Some(i32::try_from(axis.size()).ok()? as usize);
    let shape: Dims = message.shape.axes.iter().map(size).collect::<Option<_>>()?;
    shape.iter().try_fold(1u32, |all, &one| all.checked_mul(one as u32))?;
    let mut bytes = message.content;
    bytes.extend(message.floats.into_iter().flat_map(f32::to_le_bytes));
    bytes.extend(message.doubles.into_iter().flat_map(f64::to_le_bytes));
    if !bytes.is_empty() {
        return Tensor::from_bytes(dtype, &shape, bytes.into()).ok();
    }
    let values = [message.ints, message.int64s, message.bools].concat();
    if dtype.is_float() || ![1, reknit_tensor::shape::count(&shape)].contains(&values.len()) {
        return None;
    }
    Some(Tensor::from_ints(dtype, &shape, values.into_iter().map(i128::from).collect()))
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
