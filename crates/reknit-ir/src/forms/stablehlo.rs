//! StableHLO's forms that are not plain.

use std::sync::Arc;

use reknit_syntax::SyntaxKind;
use reknit_tensor::{DType, Dims, DotDims, Tensor};

use super::{Form, plain, types};
use crate::{
    Attr, AttrCodec, OpKind, Type,
    lower::{Cursor, OpReader, Result, fail},
    stablehlo::{conv_layout, enum_attr},
};

const fn read_only(read: fn(&mut OpReader<'_, '_>) -> Result<()>) -> Form {
    Form::Custom { read, print: None }
}

/// `LT, %a, %b, SIGNED : …`
pub(crate) const COMPARE: Form = read_only(|op| {
    let direction = op.cursor.key()?;
    op.set("comparison_direction", enum_attr("comparison_direction", &direction));
    op.cursor.expect_text(",")?;
    op.operand_list()?;
    if op.cursor.eat_text(",") {
        let kind = op.cursor.key()?;
        op.set("compare_type", enum_attr("comparison_type", &kind));
    }
    attrs_and_types(op)
});

/// `%a [0:4, 1:9:2] : …`
pub(crate) const SLICE: Form = read_only(|op| {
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
});

/// `%a, %b, batching_dims = [0] x [0], contracting_dims = [2] x [1], precision = […] : …`
pub(crate) const DOT_GENERAL: Form = read_only(|op| {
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
                let cases =
                    op.cursor.list(["[", "]"], |it| Ok(enum_attr("precision", &it.key()?)))?;
                op.set("precision_config", Attr::Array(cases.into()));
            }
            _ => return fail(at, format!("`dot_general` has no `{keyword}` that reknit knows")),
        }
    }
    dims.encode().into_iter().for_each(|dims| op.set("dot_dimension_numbers", dims));
    attrs_and_types(op)
});

/// `(%a, %b) dim_numbers = […]x[…]->[…], window = {stride = […], pad = [[…]], …} : …`
pub(crate) const CONVOLUTION: Form = read_only(|op| {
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
    fields.into_iter().for_each(|(name, attr)| op.set(name, attr));
    attrs_and_types(op)
});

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
pub(crate) const REDUCE: Form = read_only(|op| {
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
});

/// The first of each pair, then the second of each.
fn unzipped<T: Clone>(pairs: &[T]) -> impl Iterator<Item = T> {
    pairs.iter().step_by(2).chain(pairs.iter().skip(1).step_by(2)).cloned()
}

/// `(%i = %a, %j = %b) : t, u cond {…} do {…}`
pub(crate) const WHILE: Form = read_only(|op| {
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
});

/// `@target(%a) {…} : …`
pub(crate) const CUSTOM_CALL: Form = read_only(|op| {
    let target = op.cursor.symbol_name()?;
    op.set("call_target_name", Attr::Str(target));
    plain(op, &[])
});

/// `"name" %a {…} : …`
pub(crate) const COMPOSITE: Form = read_only(|op| {
    let name = op.string()?;
    op.set("name", Attr::Str(name));
    plain(op, &[])
});

fn attrs_and_types(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.attr_dict()?;
    types(op)
}
