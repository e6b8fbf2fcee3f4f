//! The custom syntax of comparisons and choices among scalars.

use std::fmt::Write;

use reknit_tensor::DType;

use super::{Form, listed_types};
use crate::{
    Attr, Type, arith,
    lower::{OpReader, Result},
};

/// `cmpi eq, %a, %b : i32`.
pub(crate) const COMPARE: Form = Form::Custom {
    read: |op| {
        let names = arith::predicates(op.kind);
        let Some(predicate) = names.iter().position(|name| op.cursor.eat_text(name)) else {
            return op.cursor.unexpected(&format!("one of `{}`", names.join("`, `")));
        };
        op.set("predicate", Attr::Int(predicate as i64, DType::I64));
        op.cursor.expect_text(",")?;
        let ty = typed_operands(op)?;
        op.result_types = vec![ty.with_element(DType::Bool)];
        op.check_operands(std::iter::repeat(&ty))
    },
    print: |printer, op| {
        let predicate = op.attrs.get("predicate").and_then(Attr::to_int).unwrap_or_default();
        write!(printer, " {}, ", arith::predicates(op.kind)[predicate as usize])?;
        printer.separated(&op.operands, |this, &operand| this.value(operand))?;
        printer.attr_dict(op, &["predicate"])?;
        listed_types(printer, &op.operands[..1])
    },
};

/// `select %condition, %a, %b : i32`, with the condition's type first unless that is `i1`.
pub(crate) const SELECT: Form = Form::Custom {
    read: |op| {
        let first = typed_operands(op)?;
        let (condition, ty) = match op.cursor.eat_text(",") {
            true => (first, op.lowerer.ty(&mut op.cursor)?),
            false => (arith::BOOL, first),
        };
        op.result_types = vec![ty.clone()];
        op.check_operands([&condition, &ty, &ty].into_iter())
    },
    print: |printer, op| {
        printer.write_char(' ')?;
        printer.separated(&op.operands, |this, &operand| this.value(operand))?;
        printer.attr_dict(op, &[])?;
        let is_scalar = *printer.ty_of(op.operands[0]) == arith::BOOL;
        listed_types(printer, &op.operands[usize::from(is_scalar)..2])
    },
};

/// Reads `%a, %b {attrs} : type`.
pub(super) fn typed_operands(op: &mut OpReader<'_, '_>) -> Result<Type> {
    op.operand_list()?;
    op.attr_dict()?;
    op.cursor.expect_text(":")?;
    op.lowerer.ty(&mut op.cursor)
}
