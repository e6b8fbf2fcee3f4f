//! The custom syntax of `scf.if` and `scf.for`.

use std::fmt::{self, Write};

use reknit_syntax::{SyntaxKind, Token};

use super::Form;
use crate::{
    Op, arith,
    lower::{OpReader, Result},
    print::Printer,
    scf::Yield,
};

/// `if %condition -> (types) { … } else { … }`.
pub(crate) const IF: Form = Form::Custom {
    read: |op| {
        op.operand()?;
        read_results(op)?;
        op.region(Vec::new())?;
        op.end_region(Yield::KIND);
        match op.cursor.eat_text("else") {
            true => op.region(Vec::new())?,
            false => op.empty_region(),
        }
        op.end_region(Yield::KIND);
        op.attr_dict()
    },
    print: |printer, op| {
        printer.write_char(' ')?;
        printer.value(op.operands[0])?;
        print_results(printer, op)?;
        for (&region, before) in op.regions.iter().zip([" ", " else "]) {
            printer.write_str(before)?;
            printer.block(region, false)?;
        }
        printer.attr_dict(op, &[])
    },
};

/// `for %i = %lower to %upper step %step iter_args(%a = %start) -> (types) { … }`.
pub(crate) const FOR: Form = Form::Custom { read: read_loop, print: print_loop };

fn read_loop(op: &mut OpReader<'_, '_>) -> Result<()> {
    let mut names = vec![assignment(op)?];
    for word in ["to", "step"] {
        op.cursor.expect_text(word)?;
        op.operand()?;
    }
    if op.cursor.eat_text("iter_args") {
        op.cursor.expect_text("(")?;
        while names.len() == 1 || op.cursor.eat_text(",") {
            names.push(assignment(op)?);
        }
        op.cursor.expect_text(")")?;
    }
    read_results(op)?;
    let counter =
        if op.cursor.eat_text(":") { op.lowerer.ty(&mut op.cursor)? } else { arith::INDEX };
    let types = [counter].into_iter().chain(op.result_types.clone());
    op.region(names.into_iter().zip(types).collect())?;
    op.end_region(Yield::KIND);
    op.attr_dict()
}

/// Reads `%name = %operand`.
fn assignment<'a>(op: &mut OpReader<'_, 'a>) -> Result<Token<'a>> {
    let name = op.cursor.expect(SyntaxKind::ValueName, "a name such as `%i`")?;
    op.cursor.expect_text("=")?;
    op.operand().map(|()| name)
}

fn print_loop(printer: &mut Printer<'_>, op: &Op) -> fmt::Result {
    let arguments = printer.body().arguments(op.regions[0]);
    let values = arguments[..1].iter().chain(&op.operands);
    for (&value, before) in values.zip([" ", " = ", " to ", " step "]) {
        printer.write_str(before)?;
        printer.value(value)?;
    }
    if !op.results.is_empty() {
        printer.write_str(" iter_args(")?;
        printer.separated(
            arguments[1..].iter().zip(&op.operands[3..]),
            |this, (&name, &start)| {
                this.value(name)?;
                this.write_str(" = ")?;
                this.value(start)
            },
        )?;
        printer.write_char(')')?;
    }
    print_results(printer, op)?;
    if *printer.ty_of(arguments[0]) != arith::INDEX {
        super::listed_types(printer, &arguments[..1])?;
    }
    printer.write_char(' ')?;
    printer.block(op.regions[0], false)?;
    printer.attr_dict(op, &[])
}

fn read_results(op: &mut OpReader<'_, '_>) -> Result<()> {
    if op.cursor.eat_text("->") {
        op.result_types = op.lowerer.result_types(&mut op.cursor)?;
    }
    Ok(())
}

fn print_results(printer: &mut Printer<'_>, op: &Op) -> fmt::Result {
    if op.results.is_empty() {
        return Ok(());
    }
    printer.write_str(" -> (")?;
    printer.types_of(&op.results)?;
    printer.write_char(')')
}
