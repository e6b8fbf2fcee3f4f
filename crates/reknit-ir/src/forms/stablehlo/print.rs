//! Prints the forms that the parent module reads.

use std::fmt::{Result, Write};

use crate::{
    Attr, Op, OpKind,
    forms::{listed_types, print_keyword_value},
    print::Printer,
    stablehlo::{self as hlo, enum_case, layout_text},
};

fn ints(op: &Op, name: &str) -> Vec<i64> {
    op.attrs.get(name).and_then(Attr::to_ints).unwrap_or_default()
}

fn int(op: &Op, name: &str) -> i64 {
    op.attrs.get(name).and_then(Attr::to_int).unwrap_or_default()
}

fn text<'a>(op: &'a Op, name: &str) -> &'a str {
    op.attrs.get(name).and_then(Attr::as_str).unwrap_or_default()
}

fn operands(printer: &mut Printer<'_>, op: &Op) -> Result {
    printer.write_str(if op.operands.is_empty() { "" } else { " " })?;
    printer.separated(&op.operands, |printer, &operand| printer.value(operand))
}

/// The attributes but those already `printed`, and the types.
fn rest(printer: &mut Printer<'_>, op: &Op, printed: &[&str]) -> Result {
    printer.attr_dict(op, printed)?;
    printer.functional_type(op)
}

pub(super) fn compare(printer: &mut Printer<'_>, op: &Op) -> Result {
    let names = ["comparison_direction", "compare_type"];
    let [direction, kind] = names.map(|name| op.attrs.get(name).and_then(enum_case));
    write!(printer, " {},", direction.unwrap_or_default())?;
    operands(printer, op)?;
    kind.map_or(Ok(()), |kind| write!(printer, ", {kind}"))?;
    rest(printer, op, &names)
}

pub(super) fn slice(printer: &mut Printer<'_>, op: &Op) -> Result {
    let names = ["start_indices", "limit_indices", "strides"];
    let [starts, limits, strides] = names.map(|name| ints(op, name));
    operands(printer, op)?;
    printer.write_str(" [")?;
    printer.separated(
        starts.iter().zip(limits).zip(strides),
        |printer, ((start, limit), step)| {
            write!(printer, "{start}:{limit}")?;
            if step == 1 { Ok(()) } else { write!(printer, ":{step}") }
        },
    )?;
    printer.write_char(']')?;
    rest(printer, op, &names)
}

pub(super) fn dot_general(printer: &mut Printer<'_>, op: &Op) -> Result {
    let dims = op.view::<hlo::DotGeneral>().map(|it| it.dot_dimension_numbers);
    let dims = dims.unwrap_or_default();
    operands(printer, op)?;
    if !dims.lhs_batch.is_empty() {
        write!(printer, ", batching_dims = {:?} x {:?}", dims.lhs_batch, dims.rhs_batch)?;
    }
    let (lhs, rhs) = (dims.lhs_contracting, dims.rhs_contracting);
    write!(printer, ", contracting_dims = {lhs:?} x {rhs:?}")?;
    if let Some(precision) = op.attrs.get("precision_config") {
        printer.write_str(", precision = ")?;
        print_keyword_value(printer, precision)?;
    }
    rest(printer, op, &["dot_dimension_numbers", "precision_config"])
}

pub(super) fn convolution(printer: &mut Printer<'_>, op: &Op) -> Result {
    let keywords = ["stride", "pad", "lhs_dilate", "rhs_dilate", "reverse"];
    let names = [
        "window_strides",
        "padding",
        "lhs_dilation",
        "rhs_dilation",
        "window_reversal",
        "dimension_numbers",
    ];
    let layout = op.view().map(|it: hlo::Convolution| layout_text(&it.dimension_numbers));
    printer.operands_in_parens(op)?;
    write!(printer, " dim_numbers = {}, window = {{", layout.unwrap_or_default())?;
    let given = keywords.into_iter().zip(names).filter(|(_, name)| op.attrs.get(name).is_some());
    printer.separated(given, |printer, (keyword, name)| {
        let list = ints(op, name);
        write!(printer, "{keyword} = ")?;
        match keyword {
            "pad" => write!(printer, "{:?}", list.chunks(2).collect::<Vec<_>>()),
            "reverse" if printer.name_of(op.kind) == op.kind.name => {
                write!(printer, "{:?}", list.iter().map(|&it| it != 0).collect::<Vec<_>>())
            }
            _ => write!(printer, "{list:?}"),
        }
    })?;
    printer.write_char('}')?;
    rest(printer, op, &names)
}

/// The op that a reduction's short form can stand for.
fn applied(printer: &Printer<'_>, op: &Op) -> Option<OpKind> {
    let (body, region) = (printer.body(), op.regions[0]);
    hlo::reducer(body, region)?;
    let apply = &body[body.ops(region).next()?];
    let scalar = body[op.operands[0]].with_shape(&[]);
    let is_plain = apply.operands[..] == *body.arguments(region) && apply.attrs.is_empty();
    let is_scalar = apply.operands.iter().chain(&apply.results).all(|&it| body[it] == scalar);
    (op.results.len() == 1 && is_plain && is_scalar).then_some(apply.kind)
}

pub(super) fn reduce(printer: &mut Printer<'_>, op: &Op) -> Result {
    let (inputs, inits) = op.operands.split_at(op.results.len());
    printer.separated(inputs.iter().zip(inits), |printer, (&input, &init)| {
        printer.write_char('(')?;
        printer.value(input)?;
        printer.write_str(" init: ")?;
        printer.value(init)?;
        printer.write_char(')')
    })?;
    let applied = applied(printer, op).map(|kind| printer.name_of(kind));
    applied.iter().try_for_each(|name| write!(printer, " applies {name}"))?;
    write!(printer, " across dimensions = {:?}", ints(op, "dimensions"))?;
    rest(printer, op, &["dimensions"])?;
    if applied.is_some() {
        return Ok(());
    }
    printer.write_char('\n')?;
    printer.start_line()?;
    printer.write_str(" reducer")?;
    let arguments = printer.body().arguments(op.regions[0]);
    let (firsts, seconds) = arguments.split_at(arguments.len() / 2);
    for (&first, &second) in firsts.iter().zip(seconds) {
        printer.arguments(&[first, second])?;
        printer.write_char(' ')?;
    }
    printer.write_char(' ')?;
    printer.block(op.regions[0], false)
}

pub(super) fn while_loop(printer: &mut Printer<'_>, op: &Op) -> Result {
    let carried = printer.body().arguments(op.regions[0]).iter().zip(&op.operands);
    printer.write_char('(')?;
    printer.separated(carried, |printer, (&argument, &start)| {
        printer.value(argument)?;
        printer.write_str(" = ")?;
        printer.value(start)
    })?;
    printer.write_char(')')?;
    if !op.operands.is_empty() {
        listed_types(printer, &op.operands)?;
    }
    printer.keyword_attrs(&op.attrs)?;
    printer.write_char('\n')?;
    printer.start_line()?;
    printer.write_str("cond ")?;
    printer.block(op.regions[0], false)?;
    printer.write_str(" do ")?;
    printer.block(op.regions[1], false)
}

pub(super) fn custom_call(printer: &mut Printer<'_>, op: &Op) -> Result {
    printer.write_char(' ')?;
    printer.symbol(text(op, "call_target_name"))?;
    printer.operands_in_parens(op)?;
    rest(printer, op, &["call_target_name"])
}

pub(super) fn composite(printer: &mut Printer<'_>, op: &Op) -> Result {
    write!(printer, " {}", crate::quoted(text(op, "name")))?;
    operands(printer, op)?;
    rest(printer, op, &["name"])
}

pub(super) fn reduce_precision(printer: &mut Printer<'_>, op: &Op) -> Result {
    let names = ["exponent_bits", "mantissa_bits"];
    operands(printer, op)?;
    write!(printer, ", format = e{}m{}", int(op, names[0]), int(op, names[1]))?;
    printer.attr_dict(op, &names)?;
    listed_types(printer, &op.results)
}

pub(super) fn get_tuple_element(printer: &mut Printer<'_>, op: &Op) -> Result {
    operands(printer, op)?;
    write!(printer, "[{}]", int(op, "index"))?;
    rest(printer, op, &["index"])
}
