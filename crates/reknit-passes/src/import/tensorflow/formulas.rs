//! Functions of the elements at one index, and of shapes, that LiteRT has no op for.

use reknit_ir::{OpKind, Values};
use reknit_rewrite::Replacement;

use super::build::{along_channels, builtin, retyped};
use crate::{
    import::stablehlo::special::{log1p, log1p_with},
    prelude::*,
    shared::{dynamic, expr::Expr},
};

pub const RULES: &[Rule] =
    rules![expand_tf_function, legalize_bias_add, expand_size, split_shape_n];

type Formula = for<'a> fn(&[Expr<'a>]) -> Expr<'a>;

/// From here on, `log(1 + eˣ)` rounds to `x`; later, `eˣ` overflows.
const LINEAR: f64 = 20.0;

#[rustfmt::skip]
const FORMULAS: &[(OpKind, Formula)] = &[
    (tf::Inv::KIND, |it| 1.0 / it[0]),
    (tf::Reciprocal::KIND, |it| 1.0 / it[0]),
    (tf::IsFinite::KIND, |it| it[0].cast(DType::F32).abs().lt(f64::INFINITY)),
    (tf::IsInf::KIND, |it| it[0].cast(DType::F32).abs().ge(f64::INFINITY)),
    (tf::IsNan::KIND, |it| it[0].is_nan()),
    (tf::OnesLike::KIND, |it| it[0].with(dynamic::broadcast_like(it[0].cx(), it[0].with(1.0).value, it[0].value))),
    (tf::Selu::KIND, |it| {
        it[0].gt(0.0).select(it[0] * tf::SELU_SCALE, (it[0].exp() - 1.0) * (tf::SELU_SCALE * tf::SELU_ALPHA))
    }),
    (tf::Softplus::KIND, |it| {
        let curve = log1p_with(it[0].exp(), Expr::log);
        it[0].gt(LINEAR).select(it[0], curve)
    }),
    (tf::Softsign::KIND, |it| it[0] / (it[0].abs() + 1.0)),
    (tf::TruncateDiv::KIND, |it| match it[0] / it[1] {
        quotient if quotient.dtype().is_float() => quotient.sign() * quotient.abs().floor(),
        quotient => quotient,
    }),
    (tf::DivNoNan::KIND, |it| it[1].ne(0.0).select(it[0] / it[1], 0.0)),
    (tf::MulNoNan::KIND, |it| it[1].ne(0.0).select(it[0] * it[1], 0.0)),
    (tf::Xdivy::KIND, |it| it[0].ne(0.0).select(it[0] / it[1], 0.0)),
    (tf::Xlogy::KIND, |it| it[0].ne(0.0).select(it[0] * it[1].log(), 0.0)),
    (tf::Xlog1py::KIND, |it| it[0].ne(0.0).select(it[0] * log1p(it[1]), 0.0)),
    (tf::ClipByValue::KIND, |it| it[0].min(it[2]).max(it[1])),
    (tf::ReluGrad::KIND, |it| it[1].gt(0.0).select(it[0], 0.0)),
    (tf::RsqrtGrad::KIND, |it| it[1] * -0.5 * it[0] * it[0] * it[0]),
    (tf::SigmoidGrad::KIND, |it| it[1] * (it[0] * (1.0 - it[0]))),
    (tf::SqrtGrad::KIND, |it| it[1] * 0.5 / it[0]),
    (tf::TanhGrad::KIND, |it| it[1] * (1.0 - it[0].square())),
];

/// The kernels of the twins take no plain integers.
const ON_INTEGERS: &[(OpKind, Formula)] =
    &[(tf::Relu::KIND, |it| it[0].max(0.0)), (tf::Relu6::KIND, |it| it[0].max(0.0).min(6.0))];

reknit_ir::families! {
    /// An op with a formula.
    Function = |kind| FORMULAS.iter().chain(ON_INTEGERS).any(|&(known, _)| known == kind);
    /// An op that adds a number to each channel.
    Bias = |kind| kind == tf::BiasAdd::KIND || kind == tf::BiasAddV1::KIND;
}

/// `Softplus`, `Selu`, `Reciprocal`, `DivNoNan` and other functions that LiteRT lacks → formulas.
fn expand_tf_function(cx: &Cx<'_>, op: Match<Function>) -> Rewrite {
    let operands =
        op.operands.iter().map(|&it| Expr::plain(cx, it)).collect::<Attempt<Vec<_>>>()?;
    let dtype = operands[0].dtype();
    let further = ON_INTEGERS.iter().filter(|_| !dtype.is_float());
    let mut formulas = FORMULAS.iter().chain(further);
    let (_, formula) = formulas.find(|it| it.0 == op.kind).ok_or(NoMatch)?;
    require!(operands.iter().all(|it| it.dtype() == dtype), "its operands differ in type");
    replace(retyped(cx, formula(&operands).value, cx.ty(op.result))?)
}

/// `BiasAdd` → `add`.
fn legalize_bias_add(cx: &Cx<'_>, op: Match<Bias>) -> Rewrite {
    let (lhs, rhs) = (op.operands[0], along_channels(cx, &op, op.operands[1])?);
    let sum = tfl::Add { lhs, rhs, fused_activation_function: Activation::None };
    replace(builtin(cx, sum, cx.ty(op.result))?)
}

/// `Size(x)` → the product of `Shape(x)`.
fn expand_size(cx: &Cx<'_>, op: Match<tf::Size>) -> Rewrite {
    let input = cx.cast(dynamic::shape_of(cx, op.input), cx.dtype(op.result)?);
    let product = tfl::ReduceProd { input, axes: cx.dims(&[0]), keep_dims: false };
    replace(builtin(cx, product, cx.ty(op.result))?)
}

/// `ShapeN` → a `Shape` for each operand.
fn split_shape_n(cx: &Cx<'_>, op: Match<tf::ShapeN>) -> Rewrite {
    let measure = |(&input, &result)| cx.build(Op::plain(tf::Shape::KIND, [input]), cx.ty(result));
    Ok(Replacement(
        op.inputs.iter().zip(&cx.body()[op.id].results).map(measure).collect::<Values>(),
    ))
}
