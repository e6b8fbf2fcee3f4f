//! Arithmetic on scalars, with which a definition of TFR works out attributes and trip counts.

use std::cmp::Ordering;

use reknit_tensor::{Comparison, DType, Result, ensure};
use smol_str::{SmolStr, format_smolstr};

use crate::{
    Attr, Element, Type,
    forms::{self, arith as form},
    table::ops,
    verify::Checked,
};

ops! {
    /// The sum of two integers.
    AddI = "arith.addi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The difference of two integers.
    SubI = "arith.subi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The product of two integers.
    MulI = "arith.muli"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The quotient of two integers, rounded towards zero.
    DivSI = "arith.divsi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// What that quotient leaves over.
    RemSI = "arith.remsi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The quotient of two integers, rounded down.
    FloorDivSI = "arith.floordivsi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The quotient of two integers, rounded up.
    CeilDivSI = "arith.ceildivsi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The greater of two integers.
    MaxSI = "arith.maxsi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The lesser of two integers.
    MinSI = "arith.minsi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The bits that both integers have.
    AndI = "arith.andi"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The bits that either integer has.
    OrI = "arith.ori"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The bits that just one of two integers has.
    XOrI = "arith.xori"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The sum of two floats.
    AddF = "arith.addf"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The difference of two floats.
    SubF = "arith.subf"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The product of two floats.
    MulF = "arith.mulf"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// The quotient of two floats.
    DivF = "arith.divf"(lhs, rhs) .form(forms::SAME).verify(one_type);
    /// A float with the other sign.
    NegF = "arith.negf"(operand) .form(forms::SAME).verify(one_type);

    /// Compares two integers.
    CmpI = "arith.cmpi"(lhs, rhs) { predicate: usize } .form(form::COMPARE).verify(comparison);
    /// Compares two floats.
    CmpF = "arith.cmpf"(lhs, rhs) { predicate: usize } .form(form::COMPARE).verify(comparison);
    /// One of two values, by a condition.
    Select = "arith.select"(condition, on_true, on_false) .form(form::SELECT);

    /// An integer as an `index`, or the other way.
    IndexCast = "arith.index_cast"(operand) .form(forms::TO);
    /// An integer in more bits.
    ExtSI = "arith.extsi"(operand) .form(forms::TO);
    /// The low bits of an integer.
    TruncI = "arith.trunci"(operand) .form(forms::TO);
    /// An integer as a float.
    SIToFP = "arith.sitofp"(operand) .form(forms::TO);
}

pub const INDEX: Type = Type::Scalar(Element::Opaque(SmolStr::new_static("index")));
pub const BOOL: Type = Type::Scalar(Element::Plain(DType::Bool));

/// The predicates of a comparison, by their numbers.
pub(crate) fn predicates(kind: crate::OpKind) -> &'static [&'static str] {
    match kind == CmpI::KIND {
        true => &["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"],
        false => &[
            "false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult",
            "ule", "une", "uno", "true",
        ],
    }
}

fn relation(predicate: &str) -> Option<Comparison> {
    Some(match predicate.get(predicate.len().checked_sub(2)?..)? {
        "eq" => Comparison::Eq,
        "ne" => Comparison::Ne,
        "lt" => Comparison::Lt,
        "le" => Comparison::Le,
        "gt" => Comparison::Gt,
        "ge" => Comparison::Ge,
        _ => return None,
    })
}

impl CmpI {
    /// Its result for these operands, whose signs have been extended.
    pub fn holds(&self, lhs: i64, rhs: i64) -> bool {
        let name = predicates(CmpI::KIND)[self.predicate];
        let order =
            if name.starts_with('u') { (lhs as u64).cmp(&(rhs as u64)) } else { lhs.cmp(&rhs) };
        relation(name).is_some_and(|it| it.holds(order, Ordering::Equal))
    }
}

impl CmpF {
    /// Its result for these operands.
    pub fn holds(&self, lhs: f64, rhs: f64) -> bool {
        match (predicates(CmpF::KIND)[self.predicate], lhs.partial_cmp(&rhs)) {
            ("true", _) | ("ord", Some(_)) => true,
            (name, Some(order)) => {
                relation(name).is_some_and(|it| it.holds(order, Ordering::Equal))
            }
            (name, None) => name.starts_with('u'),
        }
    }
}

/// The value of an integer, a truth value or an `index`.
pub fn integer(attr: &Attr) -> Option<i64> {
    match attr {
        Attr::Opaque(text) => text.strip_suffix(" : index")?.parse().ok(),
        _ => attr.to_int(),
    }
}

/// The low bits of `value` that a scalar of the type `ty` holds, if that is an integer.
pub fn integer_attr(value: i64, ty: &Type) -> Option<Attr> {
    match ty {
        _ if *ty == INDEX => Some(Attr::Opaque(format_smolstr!("{value} : index"))),
        Type::Scalar(Element::Plain(DType::Bool)) => Some(Attr::Bool(value & 1 == 1)),
        Type::Scalar(Element::Plain(dtype)) if dtype.is_signed_int() => {
            let spare = 64 - dtype.bits();
            Some(Attr::Int(value << spare >> spare, *dtype))
        }
        _ => None,
    }
}

fn one_type(op: &Checked<'_>) -> Result<()> {
    ensure!(
        op.all_values().all(|it| op.body[it] == *op.result()),
        "requires the same type for all operands and results"
    );
    Ok(())
}

fn comparison(op: &Checked<'_>) -> Result<()> {
    let predicate = op.op.attrs.get("predicate").and_then(Attr::to_int).unwrap_or_default();
    ensure!((predicate as usize) < predicates(op.op.kind).len(), "has no predicate {predicate}");
    ensure!(op.ty(0) == op.ty(1), "requires all operands to have the same type");
    ensure!(*op.result() == op.ty(0).with_element(DType::Bool), "must give truth values");
    Ok(())
}
