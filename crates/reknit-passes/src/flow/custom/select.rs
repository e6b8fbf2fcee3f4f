//! The options of a Select TF op: a `NodeDef`, the protocol buffer of one node of a graph.

use reknit_ir::{Attr, Attrs, Body, Element, SmolStr, Type};

use crate::{flexbuffer, prelude::*};

const SIGNATURES: &str = include_str!("signatures.txt");

/// TensorFlow's `DataType`, from 1 on, as MLIR spells each.
#[rustfmt::skip]
const DATA_TYPES: [&str; 23] = [
    "f32", "f64", "i32", "ui8", "i16", "i8", "!tf_type.string", "complex<f32>", "i64", "i1", "!tf_type.qint8",
    "!tf_type.quint8", "!tf_type.qint32", "bf16", "!tf_type.qint16", "!tf_type.quint16", "ui16", "complex<f64>",
    "f16", "!tf_type.resource", "!tf_type.variant", "ui32", "ui64",
];

/// How the attributes of the op `name` follow from its operands, and from its results.
pub(super) fn signature(name: &str) -> Option<(&'static str, &'static str)> {
    let mut lines = SIGNATURES.lines().filter_map(|it| it.split_once(": "));
    lines.find(|(_, names)| names.split(' ').any(|it| it == name))?.0.split_once("->")
}

/// `attrs` are those that the text gives.
pub(super) fn options(body: &Body, op: &Op, name: &str, attrs: &Attrs) -> Result<Vec<u8>, String> {
    let (inputs, outputs) = signature(name).ok_or("it is not among the Select TF ops")?;
    let mut all: Vec<(SmolStr, Attr)> = attrs.iter().cloned().collect();
    let [operands, results] = [&op.operands, &op.results].map(|it| body.types(it));
    let mut derived = derive(inputs, &operands)
        .zip(derive(outputs, &results))
        .map(|(a, b)| [a, b].concat())
        .ok_or("it has other operands or results than TensorFlow's op of this name")?;
    if ["EmptyTensorList", "TensorListReserve", "TensorListConcatLists"].contains(&name) {
        let item = results[0].subtype().ok_or("the type of the list's items is not known")?;
        derived.push(("element_dtype", Attr::Type(item.clone())));
    }
    for (key, attr) in derived {
        all.extend(all.iter().all(|it| it.0 != key).then(|| (key.into(), attr)));
    }
    let mut node = [bytes(1, name.as_bytes()), bytes(2, name.as_bytes())].concat();
    node.extend(operands.iter().flat_map(|_| bytes(3, &[])));
    for (key, attr) in all {
        let value = attr_value(&attr)
            .ok_or_else(|| format!("reknit cannot write the attribute `{key}`"))?;
        node.extend(bytes(5, &[bytes(1, key.as_bytes()), bytes(2, &value)].concat()));
    }
    flexbuffer::strings(&[name.as_bytes(), &node])
        .ok_or_else(|| "its attributes are too long".to_owned())
}

/// The attributes that one side of a signature gives for these types. All its lists are of one length.
fn derive(side: &'static str, mut types: &[Type]) -> Option<Vec<(&'static str, Attr)>> {
    let (parts, mut attrs): (Vec<_>, _) = (side.split_whitespace().collect(), Vec::new());
    let lists = parts.iter().filter(|it| it.contains('*')).count();
    let length = types.len().checked_sub(parts.len() - lists)? / lists.max(1);
    for part in parts {
        let own = types.split_off(..if part.contains('*') { length } else { 1 })?;
        let (count, ty) = part.split_once('*').unwrap_or(("-", part));
        let mut each = own.iter().cloned().map(Attr::Type);
        match count {
            "" => attrs.push((ty, Attr::Array(each.collect()))),
            _ => attrs.extend(
                [(count, Attr::Int(length as i64, DType::I64))]
                    .into_iter()
                    .chain(each.next().map(|it| (ty, it))),
            ),
        }
    }
    attrs.retain(|it| it.0 != "-");
    types.is_empty().then_some(attrs)
}

/// An `AttrValue`. Its list has the same fields as it has itself.
fn attr_value(attr: &Attr) -> Option<Vec<u8>> {
    Some(match attr {
        Attr::Array(items) => {
            bytes(1, &items.iter().map(attr_value).collect::<Option<Vec<_>>>()?.concat())
        }
        Attr::Str(_) | Attr::Bytes(_) => bytes(2, attr.as_bytes()?),
        Attr::Int(value, _) => number(3, *value),
        Attr::Float(value, _) => [&[4 << 3 | 5][..], &(value.0 as f32).to_le_bytes()].concat(),
        Attr::Bool(value) => number(5, (*value).into()),
        Attr::Type(ty) => number(6, data_type(ty.element()?)?),
        _ => bytes(7, &tensor_shape(reknit_ir::AttrCodec::decode(attr)?)),
    })
}

fn data_type(element: &Element) -> Option<i64> {
    let is_it =
        |name: &&str| *name == element.stored_name() && !matches!(element, Element::Quantized(_));
    Some(DATA_TYPES.iter().position(is_it)? as i64 + 1)
}

fn tensor_shape(tf::PartialShape(sizes): tf::PartialShape) -> Vec<u8> {
    let size = |&size: &usize| bytes(2, &number(1, size as i64));
    sizes.map_or_else(|| number(3, 1), |it| it.iter().flat_map(size).collect())
}

fn varint(value: u64) -> impl Iterator<Item = u8> {
    let rests = std::iter::successors(Some(value), |it| Some(it >> 7).filter(|&it| it > 0));
    rests.map(|it| (it & 0x7f) as u8 | u8::from(it > 0x7f) << 7)
}

fn number(field: u8, value: i64) -> Vec<u8> {
    [field << 3].into_iter().chain(varint(value as u64)).collect()
}

fn bytes(field: u8, content: &[u8]) -> Vec<u8> {
    [field << 3 | 2]
        .into_iter()
        .chain(varint(content.len() as u64))
        .chain(content.iter().copied())
        .collect()
}
