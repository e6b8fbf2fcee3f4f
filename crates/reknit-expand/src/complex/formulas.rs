//! The functions of complex numbers that mix their parts.

use std::f64::consts::FRAC_PI_2;

use reknit_ir::{Computes, chlo};
use reknit_layers::complex::Complex;
use reknit_passes::{prelude::*, shared::expr::Expr};
use reknit_tensor::Comparison;

use super::parts::{builtin_or_own, guard_needs_parts, joined, parts};
use crate::is_cast;

pub(super) const RULES: &[Rule] = rules![expand_complex_function];

/// A function of complex numbers → its formula on their parts.
fn expand_complex_function(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard_needs_parts(cx, &op)?;
    guard!(op.results.len() == 1 && op.regions.is_empty() && !op.operands.is_empty());
    let operand = |at: usize| parts(cx, *op.operands.get(at).ok_or(NoMatch)?);
    let result = match (op.view.view::<hlo::Compare>(), op.kind.computes) {
        (Some(it), _) => compare(it.comparison_direction, operand(0)?, operand(1)?).into(),
        (_, Some(Computes::Compare(how))) => compare(how, operand(0)?, operand(1)?).into(),
        (_, Some(Computes::Unary(function))) => unary(function, operand(0)?)?,
        (_, Some(Computes::Binary(function))) => binary(function, operand(0)?, operand(1)?)?,
        _ => by_kind(cx, &op, operand(0)?)?,
    };
    replace(joined(result, op.result)?)
}

fn unary(function: UnaryFn, x: Complex<'_>) -> Attempt<Complex<'_>> {
    Ok(match function {
        UnaryFn::Abs => x.magnitude().into(),
        UnaryFn::Acos => x.circular(Complex::asinh).map(|part| -part).plus(FRAC_PI_2),
        UnaryFn::Acosh => x.acosh(),
        UnaryFn::Asin => x.circular(Complex::asinh),
        UnaryFn::Asinh => x.asinh(),
        UnaryFn::Atan => x.circular(Complex::atanh),
        UnaryFn::Atanh => x.atanh(),
        UnaryFn::Cos => x.times_i().cosh(),
        UnaryFn::Cosh => x.cosh(),
        UnaryFn::Exp => x.exp(),
        UnaryFn::Expm1 => x.expm1(),
        UnaryFn::Log => x.log(),
        UnaryFn::Log1p => x.log1p(),
        UnaryFn::Logistic => x.map(|part| part * 0.5).tanh().map(|part| part * 0.5).plus(0.5),
        UnaryFn::Rsqrt => x.sqrt().reciprocal(),
        UnaryFn::Sign => x.sign(),
        UnaryFn::Sin => x.circular(Complex::sinh),
        UnaryFn::Sinh => x.sinh(),
        UnaryFn::Sqrt => x.sqrt(),
        UnaryFn::Square => x * x,
        UnaryFn::Tan => x.circular(Complex::tanh),
        UnaryFn::Tanh => x.tanh(),
        _ => return Err(blocked!("reknit has no formula for it on complex numbers")),
    })
}

fn binary<'a>(function: BinaryFn, x: Complex<'a>, y: Complex<'a>) -> Attempt<Complex<'a>> {
    Ok(match function {
        BinaryFn::Div => x / y,
        BinaryFn::Max => select(compare(Comparison::Gt, x, y), x, y),
        BinaryFn::Min => select(compare(Comparison::Lt, x, y), x, y),
        BinaryFn::Pow => x.pow(y),
        BinaryFn::SquaredDifference => (x - y).squared_magnitude().into(),
        _ => return Err(blocked!("reknit has no formula for it on complex numbers")),
    })
}

/// Complex numbers are ordered by their real parts, and then by their imaginary ones.
fn compare<'a>(comparison: Comparison, x: Complex<'a>, y: Complex<'a>) -> Expr<'a> {
    let ([a, b], [c, d]) = (x.parts(), y.parts());
    match comparison {
        Comparison::Eq => a.eq(c) & b.eq(d),
        Comparison::Ne => a.ne(c) | b.ne(d),
        _ => a.eq(c).select(b.compare(comparison, d), a.compare(comparison, c)),
    }
}

fn select<'a>(condition: Expr<'a>, yes: Complex<'a>, no: Complex<'a>) -> Complex<'a> {
    let ([a, b], [c, d]) = (yes.parts(), no.parts());
    Complex::new(condition.select(a, c), condition.select(b, d))
}

/// The ops whose rows name no scalar function. `x` is the first operand.
fn by_kind<'a>(cx: &'a Cx<'a>, op: &Match<Op>, x: Complex<'a>) -> Attempt<Complex<'a>> {
    let (zero, second) = (x.real.with(0.0).into(), || parts(cx, op.operands[1]));
    let is = |kinds: &[reknit_ir::OpKind]| kinds.contains(&builtin_or_own(op.kind));
    Ok(if is_cast(op.kind) && cx.ty(op.result).dtype() == Some(DType::Bool) {
        compare(Comparison::Ne, x, zero).into()
    } else if is_cast(op.kind) || is(&[hlo::Real::KIND, tfl::Real::KIND]) {
        x
    } else if is(&[hlo::Imag::KIND, tfl::Imag::KIND]) {
        x.parts()[1].into()
    } else if is(&[tfl::ComplexAbs::KIND]) {
        x.magnitude().into()
    } else if is(&[tf::Angle::KIND]) {
        x.angle().into()
    } else if is(&[chlo::Conj::KIND, tf::Conj::KIND]) {
        x.conjugate()
    } else if is(&[tf::Complex::KIND]) {
        Complex::of_broadcast(x.real, second()?.real)
    } else if is(&[tf::ConjugateTranspose::KIND]) {
        let permutation = cx.axes(op.operands[1], op.operands[0])?;
        x.conjugate().map(|part| part.permute(&permutation))
    } else if is(&[tf::Inv::KIND, tf::Reciprocal::KIND]) {
        x.reciprocal()
    } else if is(&[tf::OnesLike::KIND]) {
        x.real.filled(1.0).into()
    } else if is(&[tf::DivNoNan::KIND]) {
        select(compare(Comparison::Eq, second()?, zero), zero, x / second()?)
    } else if is(&[tf::MulNoNan::KIND]) {
        select(compare(Comparison::Eq, second()?, zero), zero, x * second()?)
    } else if let Some(tf::Prod { input, axes, keep_dims }) = op.view.view() {
        let axes = cx.axes(axes, input)?;
        let magnitude = x.magnitude().reduce(tfl::ReduceProd::KIND, &axes, keep_dims);
        Complex::polar(magnitude, x.angle().sum(&axes, keep_dims))
    } else {
        return Err(NoMatch);
    })
}
