//! The options of a Select TF op: a `NodeDef`, the protocol buffer of one node of a graph.

use reknit_ir::{
    Attr, Attrs, Body, Element, SmolStr, Type,
    tf::proto::{self, Message},
};

use crate::{prelude::*, shared::flexbuffer};

const SIGNATURES: &str = include_str!("signatures.txt");

/// The attributes by which MLIR tells several lists of operands, or of results, apart.
const SEGMENT_SIZES: [&str; 2] = ["operandSegmentSizes", "resultSegmentSizes"];

/// TensorFlow's `DataType`, from 1 on, as MLIR spells each.
#[rustfmt::skip]
const DATA_TYPES: [&str; 23] = [
    "f32", "f64", "i32", "ui8", "i16", "i8", "!tf_type.string", "complex<f32>", "i64", "i1", "!tf_type.qint8",
    "!tf_type.quint8", "!tf_type.qint32", "bf16", "!tf_type.qint16", "!tf_type.quint16", "ui16", "complex<f64>",
    "f16", "!tf_type.resource", "!tf_type.variant", "ui32", "ui64",
];

/// How the attributes of the op `name` follow from its operands, and from its results.
pub fn signature(name: &str) -> Option<(&'static str, &'static str)> {
    let mut lines = SIGNATURES.lines().filter_map(|it| it.split_once(": "));
    lines.find(|(_, names)| names.split(' ').any(|it| it == name))?.0.split_once("->")
}

/// `attrs` are those that the text gives.
pub(super) fn options(body: &Body, op: &Op, name: &str, attrs: &Attrs) -> Result<Vec<u8>, String> {
    let (inputs, outputs) = signature(name).ok_or("TensorFlow has no such op for the CPU")?;
    let is_own = |(key, _): &&(SmolStr, Attr)| !SEGMENT_SIZES.contains(&key.as_str());
    let mut all: Vec<(SmolStr, Attr)> = attrs.iter().filter(is_own).cloned().collect();
    let [operands, results] = [&op.operands, &op.results].map(|it| body.types(it));
    let [of_operands, of_results] = SEGMENT_SIZES.map(|key| attrs.get(key).and_then(Attr::to_ints));
    let mut derived = derive(inputs, &operands, of_operands, attrs)
        .zip(derive(outputs, &results, of_results, attrs))
        .map(|(a, b)| [a, b].concat())
        .ok_or("it has other operands or results than TensorFlow's op of this name")?;
    let held =
        || results.first().and_then(Type::subtype).ok_or("the type behind its handle is not known");
    if ["EmptyTensorList", "TensorListReserve", "TensorListConcatLists"].contains(&name) {
        derived.push(("element_dtype", Attr::Type(held()?.clone())));
    } else if name == "VarHandleOp" {
        let shape = tf::PartialShape(held()?.shape().map(Dims::from));
        derived.push(("dtype", Attr::Type(held()?.clone())));
        derived.extend(reknit_ir::AttrCodec::encode(shape).map(|it| ("shape", it)));
    }
    for (key, attr) in derived {
        all.extend(all.iter().all(|it| it.0 != key).then(|| (key.into(), attr)));
    }
    let inputs = vec![String::new(); operands.len()];
    let mut node = proto::NodeDef { name: name.into(), op: name.into(), inputs, attrs: Vec::new() };
    for (key, attr) in all {
        let value = attr_value(&attr)
            .ok_or_else(|| format!("reknit cannot write the attribute `{key}`"))?;
        node.attrs.push(proto::AttrEntry { key: key.into(), value });
    }
    flexbuffer::strings(&[name.as_bytes(), &node.encode_to_vec()])
        .ok_or_else(|| "its attributes are too long".to_owned())
}

/// The attributes that one side of a signature gives for these types. `lengths` has the number of values
/// for each of its parts; without it, all lists are of one length.
fn derive(
    side: &'static str,
    mut types: &[Type],
    lengths: Option<Vec<i64>>,
    given: &Attrs,
) -> Option<Vec<(&'static str, Attr)>> {
    let (parts, mut attrs): (Vec<_>, _) = (side.split_whitespace().collect(), Vec::new());
    let lists = parts.iter().filter(|it| it.contains('*')).count();
    // An op that MLIR does not know keeps all its attributes in the text.
    let mut names = side.split([' ', '*']).filter(|it| !["", "-"].contains(it));
    if lists > 1 && names.all(|name| given.get(name).is_some()) {
        return Some(attrs);
    }
    let even = types.len().checked_sub(parts.len() - lists)? / lists.max(1);
    for (at, part) in parts.into_iter().enumerate() {
        let length = match &lengths {
            Some(lengths) => usize::try_from(*lengths.get(at)?).ok()?,
            None if part.contains('*') => even,
            None => 1,
        };
        let own = types.split_off(..length)?;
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

fn attr_value(attr: &Attr) -> Option<proto::AttrValue> {
    let Attr::Array(items) = attr else { return attr_items(std::slice::from_ref(attr)) };
    Some(proto::AttrValue { list: Some(Box::new(attr_items(items)?)), ..Default::default() })
}

fn attr_items(items: &[Attr]) -> Option<proto::AttrValue> {
    let mut all = proto::AttrValue::default();
    for item in items {
        match item {
            Attr::Array(_) => return None,
            Attr::Str(_) | Attr::Bytes(_) => all.strings.push(item.as_bytes()?.to_vec()),
            Attr::Int(value, _) => all.ints.push(*value),
            Attr::Float(value, _) => all.floats.push(value.0 as f32),
            Attr::Bool(value) => all.bools.push(*value),
            Attr::Type(ty) => all.data_types.push(data_type(ty.element()?)?),
            _ => all.shapes.push(tensor_shape(reknit_ir::AttrCodec::decode(item)?)),
        }
    }
    Some(all)
}

fn data_type(element: &Element) -> Option<i32> {
    let is_it =
        |name: &&str| *name == element.stored_name() && !matches!(element, Element::Quantized(_));
    Some(DATA_TYPES.iter().position(is_it)? as i32 + 1)
}

fn tensor_shape(tf::PartialShape(sizes): tf::PartialShape) -> proto::TensorShape {
    let axes = sizes.iter().flatten().map(|&size| proto::Axis { size: Some(size as i64) });
    proto::TensorShape { axes: axes.collect(), unknown_rank: sizes.is_none() }
}
