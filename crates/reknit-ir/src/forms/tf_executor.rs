//! The custom syntax of graphs and islands, whose results have the types that their regions give.

use std::fmt::{self, Write};

use super::Form;
use crate::{
    Op,
    lower::{OpReader, Result},
    print::Printer,
    tf_executor::{CONTROL, Fetch, Yield},
};

/// `graph { … }`.
pub(crate) const GRAPH: Form = Form::Custom {
    read: |op| {
        op.region(Vec::new())?;
        op.result_types = op.end_region(Fetch::KIND);
        op.result_types.retain(|ty| *ty != CONTROL);
        op.attr_dict()
    },
    print: print_region,
};

/// `island(%token) { … }`, or `island(%token) wraps "tf.Op"(…) : …`.
pub(crate) const ISLAND: Form = Form::Custom { read: read_island, print: print_island };

/// `ControlTrigger %token, %token`.
pub(crate) const TRIGGER: Form = Form::Custom {
    read: |op| {
        op.result_types = vec![CONTROL];
        op.operand_list().and_then(|()| op.attr_dict())
    },
    print: |printer, op| {
        printer.write_char(' ')?;
        printer.separated(&op.operands, |this, &operand| this.value(operand))?;
        printer.attr_dict(op, &[])
    },
};

fn read_island(op: &mut OpReader<'_, '_>) -> Result<()> {
    if op.cursor.eat_text("(") {
        op.operand_list()?;
        op.cursor.expect_text(")")?;
    }
    match op.cursor.eat_text("wraps") {
        true => op.wrapped_region(Yield::KIND)?,
        false => op.region(Vec::new())?,
    }
    op.result_types = op.end_region(Yield::KIND);
    op.result_types.push(CONTROL);
    op.attr_dict()
}

fn print_island(printer: &mut Printer<'_>, op: &Op) -> fmt::Result {
    if !op.operands.is_empty() {
        printer.operands_in_parens(op)?;
    }
    let (body, region) = (printer.body(), op.regions[0]);
    match body.ops(region).collect::<Vec<_>>()[..] {
        [only, _] if op.attrs.is_empty() && *body[only].results == *body.results(region) => {
            printer.write_str(" wraps ")?;
            printer.generic(&body[only])
        }
        _ => print_region(printer, op),
    }
}

fn print_region(printer: &mut Printer<'_>, op: &Op) -> fmt::Result {
    printer.write_char(' ')?;
    printer.block(op.regions[0], false)?;
    printer.attr_dict(op, &[])
}

/// Why an op of the dialect that is not in the table cannot be read.
pub(crate) const UNSTRUCTURED: &str = "this is control flow of TensorFlow 1, which reknit does not read: \
    freeze the model with `lower_control_flow=False`, or export it as a SavedModel";
