//! Numbers, attributes and sizes.

use reknit_ir::{Attr, DYNAMIC, Type, arith::*, func, shape as sizes, tfr};
use reknit_passes::prelude::*;

use crate::facts::{Facts, float_attr};

pub(super) const RULES: &[Rule] =
    rules![fold_scalar_arithmetic, fold_equal_attributes, fold_element_type, fold_shape_query];

reknit_ir::families! {
    Arithmetic = |kind| kind.dialect() == "arith" && kind != func::Constant::KIND;
    ShapeQuery = |kind| kind == tfr::GetShape::KIND || kind.dialect() == "shape" && !kind.operands.is_empty();
}

/// An op of `arith` on constant scalars → a constant.
fn fold_scalar_arithmetic(cx: &Cx<'_>, op: Match<Arithmetic>) -> Rewrite {
    if let Some(Select { condition, on_true, on_false }) = op.0.view() {
        return replace(if cx.integer(condition).ok_or(NoMatch)? != 0 {
            on_true
        } else {
            on_false
        });
    }
    require!(op.kind.is_known, "reknit cannot work out an `{}`", op.kind);
    // As a signed number, the one bit of `true` is −1.
    let signed =
        |&it: &Value| Some(if cx.ty(it) == BOOL { -cx.integer(it)? } else { cx.integer(it)? });
    let integers: Option<Vec<i64>> = op.operands.iter().map(signed).collect();
    let floats: Option<Vec<f64>> = op.operands.iter().map(|&it| cx.float(it)).collect();
    let ty = cx.ty(op.result);
    let value = match (integers, floats) {
        (Some(operands), _) => {
            let divides =
                [DivSI::KIND, RemSI::KIND, FloorDivSI::KIND, CeilDivSI::KIND].contains(&op.kind);
            require!(!divides || operands[1] != 0, "it divides by zero");
            on_integers(&op.0, &operands, &ty)
        }
        (_, floats) => on_floats(&op.0, &floats.ok_or(NoMatch)?, &ty),
    };
    let value = value.ok_or_else(|| blocked!("`{}` does not take these types", op.kind))?;
    replace(cx.build(func::Constant { value }, ty))
}

fn on_integers(op: &Op, operands: &[i64], ty: &Type) -> Option<Attr> {
    let value = match (op.kind.name.strip_prefix("arith.")?, operands) {
        ("addi", &[a, b]) => a.wrapping_add(b),
        ("subi", &[a, b]) => a.wrapping_sub(b),
        ("muli", &[a, b]) => a.wrapping_mul(b),
        ("divsi", &[a, b]) => a.wrapping_div(b),
        ("remsi", &[a, b]) => a.wrapping_rem(b),
        ("floordivsi", &[a, b]) => a.wrapping_div(b) - i64::from(remainder_sign(a, b) < 0),
        ("ceildivsi", &[a, b]) => a.wrapping_div(b) + i64::from(remainder_sign(a, b) > 0),
        ("maxsi", &[a, b]) => a.max(b),
        ("minsi", &[a, b]) => a.min(b),
        ("andi", &[a, b]) => a & b,
        ("ori", &[a, b]) => a | b,
        ("xori", &[a, b]) => a ^ b,
        ("cmpi", &[a, b]) => op.view::<CmpI>()?.holds(a, b).into(),
        ("index_cast" | "extsi" | "trunci", &[a]) => a,
        ("sitofp", &[a]) => {
            return Some(float_attr(a as f64, ty.dtype().filter(|it| it.is_float())?));
        }
        _ => return None,
    };
    integer_attr(value, ty)
}

/// The sign of the fraction that `a / b` drops.
fn remainder_sign(a: i64, b: i64) -> i64 {
    a.wrapping_rem(b).signum() * b.signum()
}

fn on_floats(op: &Op, operands: &[f64], ty: &Type) -> Option<Attr> {
    let value = match (op.kind.name.strip_prefix("arith.")?, operands) {
        ("addf", &[a, b]) => a + b,
        ("subf", &[a, b]) => a - b,
        ("mulf", &[a, b]) => a * b,
        ("divf", &[a, b]) => a / b,
        ("negf", &[a]) => -a,
        ("cmpf", &[a, b]) => return Some(Attr::Bool(op.view::<CmpF>()?.holds(a, b))),
        _ => return None,
    };
    Some(float_attr(value, ty.dtype()?))
}

/// `tfr.equal` of two constants → `true` or `false`.
fn fold_equal_attributes(cx: &Cx<'_>, op: Match<tfr::Equal>) -> Rewrite {
    let (x, y) = cx.attr(op.x).zip(cx.attr(op.y)).ok_or(NoMatch)?;
    // The width of integers is a matter of spelling.
    let integers = |attr: &Attr| (integer(attr), attr.to_ints());
    let is_equal = x == y || integers(x) == integers(y) && integers(x) != (None, None);
    replace(cx.build(func::Constant { value: Attr::Bool(is_equal) }, BOOL))
}

/// `get_element_type(cast(x))` → the type of the elements of `x`.
fn fold_element_type(cx: &Cx<'_>, op: Match<tfr::GetElementType>) -> Rewrite {
    let element =
        cx.ty(cx.tensor_behind(op.input).ok_or(NoMatch)?).element().ok_or(NoMatch)?.clone();
    replace(cx.build(tfr::Constant { value: Attr::Type(Type::Scalar(element)) }, tfr::ATTR))
}

/// A shape, a rank or a size that a type tells → a constant.
fn fold_shape_query(cx: &Cx<'_>, op: Match<ShapeQuery>) -> Rewrite {
    let (input, ty) = (op.operands[0], cx.ty(op.result));
    let size = |size: i64| {
        let value = integer_attr(size, &INDEX).ok_or(NoMatch)?;
        guard!([sizes::SIZE, INDEX].contains(&ty));
        replace(match ty == INDEX {
            true => cx.build(func::Constant { value }, INDEX),
            false => cx.build(sizes::ConstSize { value }, sizes::SIZE),
        })
    };
    if op.kind == sizes::SizeToIndex::KIND {
        return size(cx.integer(input).ok_or(NoMatch)?);
    }
    let extents = match op.kind == tfr::GetShape::KIND {
        true => {
            let tensor = cx.ty(cx.tensor_behind(input).ok_or(NoMatch)?);
            let extents =
                tensor.shape().ok_or_else(|| blocked!("the rank of a `{tensor}` is not known"))?;
            // Its users may ask only for the sizes that are static.
            guard!(!extents.contains(&DYNAMIC));
            extents.into()
        }
        false => cx.sizes_in(input).ok_or(NoMatch)?,
    };
    if op.kind == sizes::Rank::KIND {
        return size(extents.len() as i64);
    }
    if let Some(sizes::GetExtent { dim, .. }) = op.0.view() {
        let (axis, rank) = (cx.integer(dim).ok_or(NoMatch)?, extents.len());
        let extent = usize::try_from(axis).ok().and_then(|it| extents.get(it));
        let &extent =
            extent.ok_or_else(|| blocked!("a shape of rank {rank} has no axis {axis}"))?;
        require!(extent != DYNAMIC, "the size along axis {axis} is dynamic");
        return size(extent as i64);
    }
    require!(!extents.contains(&DYNAMIC), "a size in the shape is dynamic");
    replace(cx.build(sizes::ConstShape { shape: sizes::Extents(extents) }, ty))
}
