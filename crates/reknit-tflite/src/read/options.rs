//! From an operator's options to attributes, as the op's row says.

use reknit_ir::{Attr, AttrCodec, Attrs, Blob, Field, OpKind, SmolStr, Wire, WireType, tfl};
use reknit_tensor::{DType, Error, Result, Tensor, ensure};

use super::flat::Table;
use crate::schema::{self, call_once_options, operator, reshape_options};

/// The custom op of a model that was compiled for an accelerator.
const DISPATCH: &str = "DISPATCH_OP";

/// The op's options. Like LiteRT, this takes those of another op for none.
fn table(kind: OpKind, op: Table<'_>) -> Result<Table<'_>> {
    let Some(builtin) = kind.builtin.filter(|it| it.options != 0) else { return Ok(op.emptied()) };
    let (tag, options) = schema::options_fields(builtin);
    if op.int(tag, DType::U8)? == i64::from(builtin.options) {
        op.table(options)
    } else {
        Ok(op.emptied())
    }
}

fn subgraph_fields(kind: OpKind) -> &'static [u16] {
    if kind == tfl::CallOnce::KIND { &[call_once_options::SUBGRAPH] } else { kind.layout.subgraphs }
}

/// The subgraphs that the op runs.
pub(super) fn subgraphs(kind: OpKind, op: Table<'_>) -> Result<Vec<usize>> {
    let options = table(kind, op)?;
    subgraph_fields(kind).iter().map(|&field| options.index(field)).collect()
}

pub(super) fn attrs(kind: OpKind, op: Table<'_>, custom_code: &SmolStr) -> Result<Attrs> {
    op.check_fields("an operator", |field| field < operator::FIELDS)?;
    let options = table(kind, op)?;
    let fields = || kind.attrs.iter().filter_map(|attr| Some((attr, attr.field?)));
    options.check_fields("its options", |index| {
        fields().any(|(_, field)| field.index == index)
            || kind.layout.hints.iter().any(|(_, field)| field.index == index)
            || subgraph_fields(kind).contains(&index)
            || kind.layout.typed_result.is_some() && index == 0
    })?;
    let mut attrs = Vec::new();
    for (attr, field) in fields().filter(|(attr, it)| options.has(it.index) || !attr.is_optional())
    {
        attrs.push(decode(attr.name, field, value(options, field)?)?);
    }
    for &(name, field) in kind.layout.hints.iter().filter(|(_, it)| options.has(it.index)) {
        let value = value(options, field)?;
        if value != Wire::Int(field.fallback) {
            attrs.push(decode(name, field, value)?);
        }
    }
    if kind == tfl::Custom::KIND {
        ensure!(
            custom_code != DISPATCH,
            "`{DISPATCH}` points to compiled code elsewhere in the file, which would move"
        );
        let format = op.int(operator::CUSTOM_FORMAT, DType::U8)?;
        ensure!(format == 0, "reknit does not know format {format} of custom options");
        let bytes = op.bytes_anywhere(
            operator::CUSTOM_OPTIONS,
            operator::CUSTOM_OFFSET,
            operator::CUSTOM_SIZE,
        )?;
        attrs.push(("custom_code".into(), Attr::Str(custom_code.clone())));
        attrs.extend(Blob(bytes.into()).encode().map(|it| ("custom_option".into(), it)));
    }
    Ok(attrs.into_iter().collect())
}

fn value(options: Table<'_>, field: Field) -> Result<Wire> {
    match field.ty {
        WireType::Scalar(_) if field.fallback != 0 && !options.has(field.index) => {
            Ok(Wire::Int(field.fallback))
        }
        ty => options.wire(field.index, ty),
    }
}

fn decode(name: &'static str, field: Field, value: Wire) -> Result<(SmolStr, Attr)> {
    let number = if let Wire::Int(number) = value { format!(" {number}") } else { String::new() };
    let unknown =
        || Error(format!("reknit does not know the value{number} of the option `{name}`"));
    Ok((SmolStr::new_static(name), (field.unwire)(value).ok_or_else(unknown)?))
}

/// The shape that an old reshape has in its options.
pub(super) fn new_shape(op: Table<'_>) -> Result<Tensor> {
    let is_given = op.int(operator::OPTIONS_TYPE, DType::U8)? == schema::RESHAPE_OPTIONS;
    let options = if is_given { op.table(operator::OPTIONS)? } else { op.emptied() };
    let shape = options.list(reshape_options::NEW_SHAPE, DType::I32)?;
    // `[0]` is how the oldest files spell a scalar.
    Ok(if shape.to_ints() == [0] { Tensor::from_ints(DType::I32, &[0], Vec::new()) } else { shape })
}
