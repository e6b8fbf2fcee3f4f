//! From a complex value to its parts, and back.

use reknit_ir::{Attr, Body, ComplexElements, OpKind, Traits, Type};
use reknit_layers::complex::Complex;
use reknit_passes::{prelude::*, shared::expr::Expr};

use super::transforms;
use crate::is_cast;

pub(super) const RULES: &[Rule] = rules![pack_complex_parts];

pub(super) fn is_complex(ty: &Type) -> bool {
    ty.complex_part().is_some()
}

/// Whether `op` takes or gives complex numbers.
pub(super) fn has_complex(body: &Body, op: &Op) -> bool {
    op.operands.iter().chain(&op.results).any(|&it| is_complex(&body[it]))
}

/// The builtin op that an op of TensorFlow stands for, so that one list of kinds serves both.
pub(super) fn builtin_or_own(kind: OpKind) -> OpKind {
    kind.twin.unwrap_or(kind)
}

fn constant(op: &Op) -> Option<&ComplexElements> {
    match op.attrs.get("value") {
        Some(Attr::Complex(elements)) if op.kind.is(Traits::CONSTANT) => Some(elements),
        _ => None,
    }
}

/// Whether `op` makes complex numbers of parts that are at hand.
fn is_join(body: &Body, op: &Op) -> bool {
    op.kind == hlo::Complex::KIND
        || constant(op).is_some()
        || is_cast(op.kind) && body[op.operands[0]].dtype().is_some() && has_complex(body, op)
}

/// Whether LiteRT runs `op` on complex numbers.
pub(super) fn has_kernel(body: &Body, op: &Op) -> bool {
    #[rustfmt::skip]
    const KINDS: &[OpKind] = &[
        hlo::Abs::KIND, hlo::DynamicReshape::KIND, hlo::GetDimensionSize::KIND, hlo::Imag::KIND,
        hlo::Real::KIND, hlo::Reshape::KIND, tf::Identity::KIND, tfl::ComplexAbs::KIND,
        tfl::ExpandDims::KIND, tfl::Imag::KIND, tfl::Real::KIND, tfl::Reshape::KIND, tfl::Shape::KIND,
        tfl::Squeeze::KIND,
    ];
    let keeps_order = |input: &[usize], result: &[usize]| {
        if let Some(hlo::Transpose { permutation, .. }) = op.view() {
            return shape::keeps_order(input, &permutation);
        }
        let broadcast = op.view::<hlo::BroadcastInDim>();
        count(input) == count(result)
            && broadcast.is_some_and(|it| it.broadcast_dimensions.is_sorted())
    };
    let shape = |values: &[Value]| body[*values.first()?].static_shape();
    let is_double = |&value: &Value| body[value].complex_part() == Some(DType::F64);
    if op.operands.iter().chain(&op.results).any(is_double) {
        return false;
    }
    KINDS.contains(&builtin_or_own(op.kind))
        || shape(&op.operands).zip(shape(&op.results)).is_some_and(|(a, b)| keeps_order(a, b))
        || transforms::may_be_builtin(op)
}

/// Leaves the rule unless `op` has to be computed in parts.
pub(super) fn guard_needs_parts(cx: &Cx<'_>, op: &Op) -> Attempt<()> {
    let body = cx.body();
    guard!(has_complex(body, op) && !is_join(body, op));
    let is_in_parts = |&value: &Value| cx.def::<Op>(value).is_ok_and(|it| is_join(body, &it));
    guard!(!has_kernel(body, op) || op.operands.iter().any(is_in_parts));
    Ok(())
}

/// The parts of `value`, which may be real.
pub(super) fn parts<'a>(cx: &'a Cx<'a>, value: Value) -> Attempt<Complex<'a>> {
    let (ty, float) = (cx.ty(value), |value| Expr::new(cx, value).cast(DType::F32));
    cx.sizes(value)?;
    let Some(part) = ty.complex_part() else {
        return Ok(Expr::plain(cx, value)?.cast(DType::F32).into());
    };
    let Some(join) = cx.def::<Op>(value).ok().filter(|it| is_join(cx.body(), it)) else {
        require!(part == DType::F32, "LiteRT cannot take complex numbers of `f64` apart");
        let real = cx.build(tfl::Real { input: value }, ty.with_element(part));
        let imaginary = cx.build(tfl::Imag { input: value }, ty.with_element(part));
        return Ok(Complex::new(float(real), float(imaginary)));
    };
    let Some(elements) = constant(&join) else {
        let imaginary = join.operands.get(1).map(|&it| float(it));
        return Ok(Complex { real: float(join.operands[0]), imaginary });
    };
    let numbers = Complex::of_pairs(float(cx.build_constant(elements.pairs.clone())));
    let imaginary = numbers.imaginary.filter(|it| !cx.is_splat_of(it.value, 0.0));
    let shape = cx.shape(value)?;
    Ok(Complex { imaginary, ..numbers }.map(|part| part.broadcast_to(shape.clone())))
}

/// `numbers` in the type of `like`. If that is real, it gets their real parts.
pub(super) fn joined(numbers: Complex<'_>, like: Value) -> Attempt<Value> {
    let (cx, ty) = (numbers.real.cx(), numbers.real.cx().ty(like));
    let real = numbers.real.retyped(&ty);
    Ok(match numbers.imaginary {
        _ if !is_complex(&ty) => real.cast(cx.dtype(like)?).value,
        Some(it) => cx.build(hlo::Complex { lhs: real.value, rhs: it.retyped(&ty).value }, ty),
        None => cx.build(hlo::Convert { operand: real.value }, ty),
    })
}

/// Complex numbers that are needed whole → a `bitcast` of the pairs of their parts.
fn pack_complex_parts(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(is_join(cx.body(), &op));
    let ty = cx.ty(op.result);
    require!(ty.complex_part() == Some(DType::F32), "LiteRT makes no complex numbers of `f64`");
    let input = parts(cx, op.result)?.pairs().value;
    replace(cx.build(tfl::Bitcast { input }, ty))
}
