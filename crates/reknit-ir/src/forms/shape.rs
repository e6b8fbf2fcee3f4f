//! The custom syntax of shapes and sizes.

use std::fmt::Write;

use super::{Form, Style, arith::typed_operands, listed_types, print_plain};
use crate::{
    AttrCodec, arith,
    shape::{ConstShape, Extents, SIZE},
};

/// `const_shape [2, 3] : tensor<2xindex>`.
pub(crate) const CONST_SHAPE: Form = Form::Custom {
    read: |op| {
        op.attr_dict()?;
        let sizes = op.cursor.list(["[", "]"], |cursor| cursor.number("a size"))?;
        op.attrs.extend(Extents(sizes.into()).encode().map(|it| ("shape".into(), it)));
        op.cursor.expect_text(":")?;
        op.result_types = vec![op.lowerer.ty(&mut op.cursor)?];
        Ok(())
    },
    print: |printer, op| {
        printer.attr_dict(op, &["shape"])?;
        write!(printer, " {:?}", op.view::<ConstShape>().map(|it| it.shape.0).unwrap_or_default())?;
        listed_types(printer, &op.results)
    },
};

/// `const_size 2`.
pub(crate) const CONST_SIZE: Form = Form::Custom {
    read: |op| {
        let value = arith::integer_attr(op.cursor.number("a size")?, &arith::INDEX);
        op.attrs.extend(value.map(|it| ("value".into(), it)));
        op.result_types = vec![SIZE];
        op.attr_dict()
    },
    print: |printer, op| {
        write!(printer, " {}", op.attrs.get("value").and_then(arith::integer).unwrap_or_default())?;
        printer.attr_dict(op, &["value"])
    },
};

/// `size_to_index %size : !shape.size`.
pub(crate) const SIZE_TO_INDEX: Form = Form::Custom {
    read: |op| {
        let ty = typed_operands(op)?;
        op.result_types = vec![arith::INDEX];
        op.check_operands([&ty].into_iter())
    },
    print: |printer, op| print_plain(printer, op, &[], Style::List),
};
