//! The custom syntax of TFR's ops.

use std::fmt::{self, Write};

use super::{Form, plain};
use crate::{
    Op,
    lower::{OpReader, Result},
    print::Printer,
};

/// `constant [1, 2] -> !tfr.attr`.
pub(crate) const CONSTANT: Form = Form::Custom {
    read: |op| {
        let value = op.attr()?;
        op.set("value", value);
        read_result(op)
    },
    print: |printer, op| {
        printer.write_char(' ')?;
        op.attrs.get("value").map_or(Ok(()), |value| printer.attr(value))?;
        print_result(printer, op)
    },
};

/// `equal %a, %b -> i1`.
pub(crate) const QUERY: Form = Form::Custom {
    read: |op| op.operand_list().and_then(|()| read_result(op)),
    print: |printer, op| {
        printer.write_char(' ')?;
        printer.separated(&op.operands, |this, &operand| this.value(operand))?;
        print_result(printer, op)
    },
};

/// `get_element %list[%index] : (a, b) -> c`.
pub(crate) const ELEMENT: Form = Form::Custom {
    read: |op| {
        for bracket in ["[", "]"] {
            op.operand()?;
            op.cursor.expect_text(bracket)?;
        }
        op.attr_dict()?;
        op.functional_type()
    },
    print: |printer, op| {
        printer.write_char(' ')?;
        for (&operand, bracket) in op.operands.iter().zip(['[', ']']) {
            printer.value(operand)?;
            printer.write_char(bracket)?;
        }
        printer.attr_dict(op, &[])?;
        printer.functional_type(op)
    },
};

/// `quant_qparam(%a) : (a) -> (b, c)`.
pub(crate) const APPLIED: Form = Form::Custom {
    read: |op| plain(op, &[]),
    print: |printer, op| {
        printer.operands_in_parens(op)?;
        printer.attr_dict(op, &[])?;
        printer.functional_type(op)
    },
};

fn read_result(op: &mut OpReader<'_, '_>) -> Result<()> {
    op.attr_dict()?;
    op.cursor.expect_text("->")?;
    op.result_types = vec![op.lowerer.ty(&mut op.cursor)?];
    Ok(())
}

fn print_result(printer: &mut Printer<'_>, op: &Op) -> fmt::Result {
    printer.attr_dict(op, op.kind.attrs.first().map(|it| it.name).as_slice())?;
    printer.write_str(" -> ")?;
    printer.types_of(&op.results)
}
