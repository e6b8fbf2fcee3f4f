//! The custom syntax of `tf_device.replicate`.

use std::fmt::{self, Write};

use reknit_tensor::DType;

use super::Form;
use crate::{
    Attr, Op,
    lower::{OpReader, Result, fail},
    print::Printer,
    tf_device::{Replicate, Return},
};

const SEGMENTS: &str = "operandSegmentSizes";
/// A few digits must not stand for results without end.
const MAX_REPLICAS: i64 = 1 << 16;

/// `replicate([%a, %b] as %own: t, %c as %shared: t) {n = 2 : i32} { … }`.
pub(crate) const REPLICATE: Form = Form::Custom { read, print };

fn read(op: &mut OpReader<'_, '_>) -> Result<()> {
    let (start, mut inputs) = (op.cursor.here(), Vec::new());
    if op.cursor.eat_text("(") {
        while !op.cursor.eat_text(")") {
            if !inputs.is_empty() {
                op.cursor.expect_text(",")?;
            }
            let (place, is_packed) = (op.cursor.here(), !op.cursor.eat_text("["));
            match is_packed {
                true => op.operand()?,
                false => op.operand_list().and_then(|()| op.cursor.expect_text("]"))?,
            }
            op.cursor.expect_text("as")?;
            let argument = op.lowerer.argument(&mut op.cursor)?;
            inputs.push((is_packed, place, std::mem::take(&mut op.operands), argument));
        }
    }
    op.attr_dict()?;
    let n = op.attrs.iter().find(|(name, _)| name == "n").and_then(|(_, n)| n.to_int());
    let Some(n) = n.filter(|it| (2..=MAX_REPLICAS).contains(it)).map(|it| it as usize) else {
        return fail(start, format!("expects 'n' to be at least 2, and at most {MAX_REPLICAS}"));
    };

    inputs.sort_by_key(|input| input.0);
    let (mut segments, mut arguments) = ([0, 0], Vec::new());
    for (at, (is_packed, place, operands, argument)) in inputs.into_iter().enumerate() {
        if !is_packed && operands.len() != n {
            let wanted = format!("number of operands for replicated input {at} to be 'n' ({n})");
            return fail(place, format!("expects {wanted}, got {}", operands.len()));
        }
        segments[usize::from(is_packed)] += operands.len() as i64;
        op.operands.extend(operands);
        arguments.push(argument);
    }
    op.attrs.retain(|(name, _)| name != SEGMENTS);
    op.set(SEGMENTS, Attr::Ints(segments.into(), DType::I32));
    op.region(arguments)?;
    let given = op.end_region(Return::KIND);
    op.result_types = given.into_iter().flat_map(|ty| std::iter::repeat_n(ty, n)).collect();
    Ok(())
}

fn print(printer: &mut Printer<'_>, op: &Op) -> fmt::Result {
    let view: Replicate = op.view().ok_or(fmt::Error)?;
    let arguments = printer.body().arguments(op.regions[0]);
    if !arguments.is_empty() {
        printer.write_char('(')?;
        printer.separated(arguments.iter().enumerate(), |this, (at, &argument)| {
            let [open, close] = if at < view.replicated() { ["[", "]"] } else { ["", ""] };
            this.write_str(open)?;
            this.separated(&view.inputs[view.operands_of(at)], |this, &it| this.value(it))?;
            write!(this, "{close} as ")?;
            this.value(argument)?;
            this.write_str(": ")?;
            this.types_of(&[argument])
        })?;
        printer.write_char(')')?;
    }
    printer.attr_dict(op, &[SEGMENTS])?;
    printer.write_char(' ')?;
    printer.block(op.regions[0], false)
}
