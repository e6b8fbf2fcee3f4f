//! The custom syntax of ops.
//!
//! Most custom forms are *plain*: operands, `keyword = value` pairs, attributes, and types. One
//! reader takes them all, and is also tried on ops outside the tables.

pub(crate) mod arith;
pub(crate) mod scf;
pub(crate) mod shape;
pub(crate) mod stablehlo;
pub(crate) mod tf_device;
pub(crate) mod tf_executor;
pub(crate) mod tfr;

use std::fmt::{self, Write};

use reknit_syntax::SyntaxKind;
use reknit_tensor::DType;
use smol_str::SmolStr;

use crate::{
    Attr, Op, Symbol, Traits, Value,
    lower::{Cursor, OpReader, Result},
    print::Printer,
    stablehlo::{enum_attr, enum_case},
};

/// A keyword in the text, and the attribute that it sets.
type Keywords = &'static [(&'static str, &'static str)];

#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// Printed in the generic form.
    Generic,
    Plain(Keywords, Style),
    Custom {
        read: fn(&mut OpReader<'_, '_>) -> Result<()>,
        print: fn(&mut Printer<'_>, &Op) -> fmt::Result,
    },
}

/// How a plain form prints its types.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    /// `: (a, b) -> c`.
    Functional,
    /// `: a` if all types are the same, and otherwise functional.
    Same,
    /// `: a, b -> c`.
    Arrow,
    /// `: a, b`, the types of the operands.
    List,
    /// As `Same`, but the functional form also has its operands in parentheses.
    Tfl,
    /// `: c`, the type of the result.
    Result,
    /// `: a, b` if all types but the first are the same, and otherwise functional.
    Select,
    /// As `Arrow`, with the operands and keywords in parentheses.
    Enclosed,
}

pub(crate) const fn same(keywords: Keywords) -> Form {
    Form::Plain(keywords, Style::Same)
}

pub(crate) const fn functional(keywords: Keywords) -> Form {
    Form::Plain(keywords, Style::Functional)
}

pub(crate) const fn enclosed(keywords: Keywords) -> Form {
    Form::Plain(keywords, Style::Enclosed)
}

pub(crate) const RESULT: Form = Form::Plain(&[], Style::Result);
pub(crate) const SELECT: Form = Form::Plain(&[], Style::Select);
pub(crate) const SAME: Form = same(&[]);
pub(crate) const ARROW: Form = Form::Plain(&[], Style::Arrow);
pub(crate) const LIST: Form = Form::Plain(&[], Style::List);
pub(crate) const TFL: Form = Form::Plain(&[], Style::Tfl);

/// `arith.constant dense<1> : tensor<i32>`, or `() <{value = …}> : () -> t` for another type.
pub(crate) const CONSTANT: Form = Form::Custom {
    read: constant,
    print: |printer, op| {
        if op.constant().is_some_and(|value| value.ty() != *printer.ty_of(op.results[0])) {
            printer.write_str("()")?;
            printer.properties_and_attrs(op, |_| Ok(()))?;
            return printer.functional_type(op);
        }
        printer.attr_dict(op, &["value"])?;
        printer.write_char(' ')?;
        op.attrs.get("value").map_or(Ok(()), |value| printer.attr(value))
    },
};

/// `quant.qcast %a : a to b`.
pub(crate) const TO: Form = Form::Custom {
    read: |op| {
        op.operand_list()?;
        op.attr_dict()?;
        op.cursor.expect_text(":")?;
        let ty = op.lowerer.ty(&mut op.cursor)?;
        op.check_operands([&ty].into_iter())?;
        op.cursor.expect_text("to")?;
        op.result_types = vec![op.lowerer.ty(&mut op.cursor)?];
        Ok(())
    },
    print: |printer, op| {
        print_plain(printer, op, &[], Style::List)?;
        printer.write_str(" to ")?;
        printer.types_of(&op.results)
    },
};

/// `call @f(%a) : (a) -> b`.
pub(crate) const CALL: Form = Form::Custom {
    read: |op| {
        let callee = op.cursor.symbol_name()?;
        op.set("callee", Attr::Symbol(Symbol::Named(callee)));
        plain(op, &[])
    },
    print: |printer, op| {
        printer.write_char(' ')?;
        op.attrs.get("callee").map_or(Ok(()), |callee| printer.attr(callee))?;
        printer.operands_in_parens(op)?;
        printer.attr_dict(op, &["callee"])?;
        printer.functional_type(op)
    },
};

pub(crate) fn read(op: &mut OpReader<'_, '_>) -> Result<()> {
    match op.kind.form {
        // The constants of all dialects are spelt alike.
        _ if !op.kind.is_known && op.kind.name.ends_with(".constant") => constant(op),
        Form::Generic => plain(op, &[]),
        Form::Plain(keywords, _) => plain(op, keywords),
        Form::Custom { read, .. } => read(op),
    }
}

fn constant(op: &mut OpReader<'_, '_>) -> Result<()> {
    if op.cursor.at(SyntaxKind::LParen) {
        return plain(op, &[]);
    }
    op.attr_dict()?;
    let written_type = op.cursor.clone();
    op.lowerer.deferred = crate::Deferred::take(&mut op.attrs);
    let value = op.attr();
    op.lowerer.deferred = crate::Deferred::default();
    let value = value?;
    op.result_types = vec![match &value {
        Attr::Elements(constant) => constant.ty(),
        Attr::Bool(_) => crate::Type::Scalar(DType::Bool.into()),
        Attr::Int(_, dtype) | Attr::Float(_, dtype) => crate::Type::Scalar((*dtype).into()),
        _ => {
            let mut cursor = written_type;
            cursor.next();
            cursor.expect_text(":")?;
            op.lowerer.ty(&mut cursor)?
        }
    }];
    op.set("value", value);
    Ok(())
}

fn plain(op: &mut OpReader<'_, '_>, keywords: Keywords) -> Result<()> {
    let has_parens = op.cursor.eat_text("(");
    op.attr_dict()?;
    op.operand_list()?;
    while op.cursor.eat_text(",")
        || op.operands.is_empty() && op.attrs.is_empty() && op.cursor.at(SyntaxKind::Word)
    {
        let word = op.cursor.key()?;
        let known = keywords.iter().find(|(keyword, _)| *keyword == word);
        op.cursor.expect_text("=")?;
        let name = known.map_or(word, |(_, name)| SmolStr::new_static(name));
        let value = keyword_value(op, &name)?;
        op.attrs.push((name, value));
    }
    if has_parens {
        op.cursor.expect_text(")")?;
    }
    op.properties()?;
    op.attr_dict()?;
    types(op)
}

/// Reads what follows `keyword =`, for the attribute `name`.
fn keyword_value(op: &mut OpReader<'_, '_>, name: &str) -> Result<Attr> {
    let case =
        |cursor: &mut Cursor<'_>| Ok(enum_attr(name.trim_end_matches("_config"), &cursor.key()?));
    match op.cursor.peek().map(|token| (token.kind, token.text)) {
        _ if name == "precision_config" => {
            Ok(Attr::Array(op.cursor.list(["[", "]"], case)?.into()))
        }
        Some((SyntaxKind::LBracket, _)) => Ok(Attr::Ints(op.cursor.ints()?.into(), DType::I64)),
        Some((SyntaxKind::Number, _)) => Ok(Attr::Int(op.cursor.number("an integer")?, DType::I64)),
        Some((_, "true" | "false")) => op.attr(),
        Some((SyntaxKind::Word, _)) if op.kind.is_known => case(&mut op.cursor),
        _ => op.cursor.key().map(Attr::Str),
    }
}

fn print_keyword_value(printer: &mut Printer<'_>, attr: &Attr) -> fmt::Result {
    match attr {
        Attr::Int(value, _) => write!(printer, "{value}"),
        _ if let Some(list) = attr.to_ints() => write!(printer, "{list:?}"),
        _ if let Some(case) = enum_case(attr) => printer.write_str(case),
        Attr::Array(items) => {
            printer.write_char('[')?;
            printer.separated(items.iter(), print_keyword_value)?;
            printer.write_char(']')
        }
        _ => printer.attr(attr),
    }
}

/// Reads the types of a plain form, in any [`Style`].
fn types(op: &mut OpReader<'_, '_>) -> Result<()> {
    let has_results = op.result_count > 0 || op.kind.results.is_some_and(|count| count > 0);
    if op.operands.is_empty() && !has_results && !op.cursor.at(SyntaxKind::Colon) {
        return Ok(());
    }
    if op.cursor.second() == Some(SyntaxKind::LParen) {
        return op.functional_type();
    }
    op.cursor.expect_text(":")?;
    let mut list = Vec::new();
    while list.is_empty() || op.cursor.eat_text(",") {
        list.push(op.lowerer.ty(&mut op.cursor)?);
    }
    // The last type stands for all that remain, as in `select … : tensor<i1>, tensor<f32>`.
    let last = &list[list.len() - 1];
    if !matches!(op.kind.form, Form::Plain(_, Style::Result)) {
        op.check_operands(list.iter().chain(std::iter::repeat(last)))?;
    }
    op.result_types = match op.cursor.eat_text("->") {
        true => op.lowerer.result_types(&mut op.cursor)?,
        false if op.kind.is(Traits::TERMINATOR) || !has_results => Vec::new(),
        false if op.result_count > 1 => list,
        false => vec![last.clone()],
    };
    Ok(())
}

/// Prints a plain form, after the op's name.
pub(crate) fn print_plain(
    printer: &mut Printer<'_>,
    op: &Op,
    keywords: Keywords,
    style: Style,
) -> fmt::Result {
    let mut types = op.operands.iter().chain(&op.results).map(|&value| printer.ty_of(value));
    let shared = types.next().filter(|first| types.all(|ty| ty == *first));
    if style == Style::Tfl && shared.is_none() {
        printer.operands_in_parens(op)?;
        printer.properties_and_attrs(op, |_| Ok(()))?;
        return printer.functional_type(op);
    }
    let mut separator = if style == Style::Enclosed { "(" } else { " " };
    for &operand in &op.operands {
        printer.write_str(std::mem::replace(&mut separator, ", "))?;
        printer.value(operand)?;
    }
    for (keyword, name) in keywords {
        let Some(attr) = op.attrs.get(name) else { continue };
        write!(printer, "{}{keyword} = ", std::mem::replace(&mut separator, ", "))?;
        print_keyword_value(printer, attr)?;
    }
    if style == Style::Enclosed {
        printer.write_char(')')?;
    }
    printer.attr_dict(op, &keywords.iter().map(|&(_, name)| name).collect::<Vec<_>>())?;
    let is_like_result = |value| printer.ty_of(value) == printer.ty_of(op.results[0]);
    match (style, shared) {
        (Style::List, _) if op.operands.is_empty() => Ok(()),
        (Style::List, _) => listed_types(printer, &op.operands),
        (Style::Result, _) => listed_types(printer, &op.results),
        (Style::Select, _) if op.operands[1..].iter().all(|&it| is_like_result(it)) => {
            listed_types(printer, &op.operands[..2])
        }
        (Style::Arrow | Style::Enclosed, _) => {
            let [open, close] = if op.results.len() == 1 { ["", ""] } else { ["(", ")"] };
            listed_types(printer, &op.operands)?;
            write!(printer, " -> {open}")?;
            printer.types_of(&op.results)?;
            printer.write_str(close)
        }
        (Style::Same | Style::Tfl, Some(ty)) => {
            printer.write_str(" : ")?;
            printer.ty(ty)
        }
        _ => printer.functional_type(op),
    }
}

fn listed_types(printer: &mut Printer<'_>, values: &[Value]) -> fmt::Result {
    printer.write_str(" : ")?;
    printer.types_of(values)
}
