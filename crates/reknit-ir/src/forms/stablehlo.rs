//! StableHLO's forms that are not plain.

mod print;

use std::sync::Arc;

use reknit_syntax::SyntaxKind;
use reknit_tensor::{DType, Dims, DotDims, Tensor};

use super::{Form, keyword_value, plain, types};
use crate::{
    Attr, AttrCodec, OpKind, Type,
    lower::{Cursor, OpReader, Result, fail},
    stablehlo::{conv_layout, enum_attr},
};

/// `LT, %a, %b, SIGNED : …`
pub(crate) const COMPARE: Form = Form::Custom { read: compare, print: print::compare };

fn compare(op: &mut OpReader<'_, '_>) -> Result<()> {
    let direction = op.cursor.key()?;
    op.set("comparison_direction", enum_attr("comparison_direction", &direction));
    op.cursor.expect_text(",")?;
    op.operand_list()?;
    if op.cursor.eat_text(",") {
        let kind = op.cursor.key()?;
        op.set("compare_type", enum_attr("comparison_type", &kind));
    }
    attrs_and_types(op)
}

/// `%a [0:4, 1:9:2] : …`
pub(crate) const SLICE: Form = Form::Custom { read: slice, print: print::slice };

fn slice(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.operand()?;
    let axes = op.cursor.list(["[", "]"], |cursor| {
        let start = cursor.number("an index")?;
        cursor.expect_text(":")?;
        let limit = cursor.number("an index")?;
        Ok([start, limit, if cursor.eat_text(":") { cursor.number("a stride")? } else { 1 }])
    })?;
    for (at, name) in ["start_indices", "limit_indices", "strides"].into_iter().enumerate() {
        op.set(name, Attr::Ints(axes.iter().map(|axis| axis[at]).collect(), DType::I64));
    }
    attrs_and_types(op)
}

/// `%a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = […] : …`
pub(crate) const DOT_GENERAL: Form = Form::Custom { read: dot_general, print: print::dot_general };

fn dot_general(op: &mut OpReader<'_, '_>) -> Result<()> {
    let pair = |cursor: &mut Cursor<'_>| {
        let axes = |cursor: &mut Cursor<'_>| {
            cursor.list(["[", "]"], |it| it.number("an axis")).map(Dims::from_vec)
        };
        let lhs = axes(cursor)?;
        cursor.expect_text("x")?;
        Ok((lhs, axes(cursor)?))
    };
    op.operand_list()?;
    let mut dims = DotDims::default();
    while op.cursor.eat_text(",") {
        let (at, keyword) = (op.cursor.here(), op.cursor.key()?);
        op.cursor.expect_text("=")?;
        match keyword.as_str() {
            "batching_dims" => (dims.lhs_batch, dims.rhs_batch) = pair(&mut op.cursor)?,
            "contracting_dims" => {
                (dims.lhs_contracting, dims.rhs_contracting) = pair(&mut op.cursor)?
            }
            "precision" => {
                let cases = keyword_value(op, "precision_config")?;
                op.set("precision_config", cases);
            }
            _ => return fail(at, format!("`dot_general` has no `{keyword}` that reknit knows")),
        }
    }
    dims.encode().into_iter().for_each(|dims| op.set("dot_dimension_numbers", dims));
    attrs_and_types(op)
}

/// `(%a, %b) dim_numbers = […]x[…]->[…], window = {stride = […], pad = [[…]], …} : …`
pub(crate) const CONVOLUTION: Form = Form::Custom { read: convolution, print: print::convolution };

fn convolution(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.cursor.expect_text("(")?;
    op.operand_list()?;
    op.cursor.expect_text(") dim_numbers =")?;
    let layout = [(); 3].map(|()| op.cursor.group_text()).concat();
    op.set("dimension_numbers", conv_layout(&layout));
    op.cursor.expect_text(", window =")?;
    let fields = op.cursor.list(["{", "}"], |cursor| {
        let (at, keyword) = (cursor.here(), cursor.key()?);
        cursor.expect_text("=")?;
        let (name, dtype) = match keyword.as_str() {
            "stride" => ("window_strides", DType::I64),
            "lhs_dilate" => ("lhs_dilation", DType::I64),
            "rhs_dilate" => ("rhs_dilation", DType::I64),
            "reverse" => ("window_reversal", DType::Bool),
            "pad" => return Ok(("padding", padding(cursor)?)),
            _ => return fail(at, format!("a window has no `{keyword}`")),
        };
        Ok((name, Attr::Ints(Arc::from(cursor.ints()?), dtype)))
    })?;
    attrs_and_types(op)?;
    // The dictionary may give a part of the window again, and then has the last word.
    for (name, attr) in fields {
        if op.attrs.iter().all(|(given, _)| given != name) {
            op.set(name, attr);
        }
    }
    Ok(())
}

fn padding(cursor: &mut Cursor<'_>) -> Result<Attr> {
    let (at, pairs) = (cursor.here(), cursor.list(["[", "]"], Cursor::ints)?);
    if pairs.iter().any(|pair| pair.len() != 2) {
        return fail(at, "the padding must be a list of pairs");
    }
    let sizes = pairs.iter().flatten().map(|&size| size.into()).collect();
    Ok(Attr::Elements(Tensor::from_ints(DType::I64, &[pairs.len(), 2], sizes).into()))
}

/// `(%a init: %zero) applies stablehlo.add across dimensions = [1] : …`, or without `applies`
/// and with `reducer(%x: t, %y: t) {…}` at the end.
pub(crate) const REDUCE: Form = Form::Custom { read: reduce, print: print::reduce };

fn reduce(op: &mut OpReader<'_, '_>) -> Result<()> {
    while op.operands.is_empty() || op.cursor.eat_text(",") {
        op.cursor.expect_text("(")?;
        op.operand()?;
        op.cursor.expect_text("init :")?;
        op.operand()?;
        op.cursor.expect_text(")")?;
    }
    op.operands = unzipped(&op.operands).collect();
    let applies = op.cursor.eat_text("applies").then(|| op.cursor.key()).transpose()?;
    op.cursor.expect_text("across dimensions =")?;
    let axes = op.cursor.ints()?;
    op.set("dimensions", Attr::Ints(axes.into(), DType::I64));
    attrs_and_types(op)?;
    if let Some(name) = applies {
        let scalar = op.body()[op.operands[1].0].with_shape(&[]);
        op.implied_region(OpKind::named(&name), &scalar);
        return Ok(());
    }
    op.cursor.expect_text("reducer")?;
    let mut arguments = Vec::new();
    while op.cursor.at(SyntaxKind::LParen) {
        arguments.extend(op.cursor.list(["(", ")"], |cursor| op.lowerer.argument(cursor))?);
    }
    op.region(unzipped(&arguments).collect())
}

/// The first of each pair, then the second of each.
fn unzipped<T: Clone>(pairs: &[T]) -> impl Iterator<Item = T> {
    pairs.iter().step_by(2).chain(pairs.iter().skip(1).step_by(2)).cloned()
}

/// `(%i = %a, %j = %b) : t, u cond {…} do {…}`
pub(crate) const WHILE: Form = Form::Custom { read: while_loop, print: print::while_loop };

fn while_loop(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.cursor.expect_text("(")?;
    let mut names = Vec::new();
    while let Some(name) = op.cursor.eat(SyntaxKind::ValueName) {
        names.push(name);
        op.cursor.expect_text("=")?;
        op.operand()?;
        op.cursor.eat_text(",");
    }
    op.cursor.expect_text(")")?;
    types(op)?;
    if op.cursor.eat_text("attributes") {
        op.attr_dict()?;
    }
    let types: Vec<Type> = op.operands.iter().map(|&(value, _)| op.body()[value].clone()).collect();
    for keyword in ["cond", "do"] {
        op.cursor.expect_text(keyword)?;
        op.region(names.iter().copied().zip(types.iter().cloned()).collect())?;
    }
    op.result_types = types;
    Ok(())
}

/// `@target(%a) {…} : …`
pub(crate) const CUSTOM_CALL: Form = Form::Custom { read: custom_call, print: print::custom_call };

fn custom_call(op: &mut OpReader<'_, '_>) -> Result<()> {
    let target = op.cursor.symbol_name()?;
    op.set("call_target_name", Attr::Str(target));
    plain(op, &[])
}

/// `"name" %a {…} : …`
pub(crate) const COMPOSITE: Form = Form::Custom { read: composite, print: print::composite };

fn composite(op: &mut OpReader<'_, '_>) -> Result<()> {
    let name = op.string()?;
    op.set("name", Attr::Str(name));
    plain(op, &[])
}

/// `%a, format = e5m10 : …`
pub(crate) const REDUCE_PRECISION: Form =
    Form::Custom { read: reduce_precision, print: print::reduce_precision };

fn reduce_precision(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.operand()?;
    op.cursor.expect_text(", format =")?;
    let (at, format) = (op.cursor.here(), op.cursor.key()?);
    let widths = format.strip_prefix('e').and_then(|it| it.split_once('m'));
    let Some((Ok(exponent), Ok(mantissa))) = widths.map(|(e, m)| (e.parse(), m.parse())) else {
        return fail(at, "expected a format such as `e5m10`");
    };
    op.set("exponent_bits", Attr::Int(exponent, DType::I32));
    op.set("mantissa_bits", Attr::Int(mantissa, DType::I32));
    attrs_and_types(op)
}

/// `%a[0] : …`
pub(crate) const GET_TUPLE_ELEMENT: Form =
    Form::Custom { read: get_tuple_element, print: print::get_tuple_element };

fn get_tuple_element(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.operand()?;
    op.cursor.expect_text("[")?;
    let index = op.cursor.number("an index")?;
    op.cursor.expect_text("]")?;
    op.set("index", Attr::Int(index, DType::I32));
    attrs_and_types(op)
}

fn attrs_and_types(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.attr_dict()?;
    types(op)
}
