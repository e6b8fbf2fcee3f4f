use reknit_ir::{Attr, Attrs, Computes};

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![
    legalize_unary,
    expand_unary,
    legalize_is_finite,
    legalize_binary,
    legalize_compare,
    legalize_convert,
    legalize_select,
    legalize_clamp,
    legalize_quantize,
    legalize_dequantize,
];

/// A function of one tensor → the builtin op for the same function.
fn legalize_unary(cx: &Cx<'_>, op: Match<Unary>) -> Rewrite {
    guard!(cx.body()[op.id].kind.builtin.is_none());
    let qtype = cx.ty(op.result);
    let Some(quantization) = qtype.quantization() else {
        return replace(cx.unary(op.function, op.input)?);
    };
    // Few integer kernels give any scale that is asked for. `tfl-fuse-qdq` knows which do.
    let input = cx.unary(op.function, cx.real_values(op.input, quantization.expressed))?;
    replace(cx.build(tfl::Quantize { input, qtype: qtype.clone() }, qtype))
}

/// `expm1`, `log1p` and `tan` → formulas that stay accurate near zero.
fn expand_unary(cx: &Cx<'_>, op: Match<Unary>) -> Rewrite {
    use BinaryFn::{Add, Div, Mul};
    guard!(cx.is_float(op.input));
    let (x, number) = (op.input, |value| cx.scalar(op.input, value));
    replace(match op.function {
        UnaryFn::Tan => cx.binary(Div, cx.unary(UnaryFn::Sin, x)?, cx.unary(UnaryFn::Cos, x)?)?,
        UnaryFn::Expm1 => {
            let ratio = cx.unary(UnaryFn::Tanh, cx.binary(Mul, x, number(0.5)?)?)?;
            cx.binary(Mul, ratio, cx.binary(Add, cx.unary(UnaryFn::Exp, x)?, number(1.0)?)?)?
        }
        UnaryFn::Log1p => {
            // Below this, the series is closer than a logarithm of the rounded sum.
            let is_small = tfl::Less { lhs: cx.unary(UnaryFn::Abs, x)?, rhs: number(1.0 / 32.0)? };
            let condition = cx.build(is_small, cx.ty(x).with_element(DType::Bool));
            let horner =
                |sum, coefficient| cx.binary(Mul, cx.binary(Add, sum, number(coefficient)?)?, x);
            let series = [1.0 / 3.0, -0.5, 1.0]
                .into_iter()
                .try_fold(cx.binary(Mul, x, number(-0.25)?)?, horner)?;
            let direct = cx.unary(UnaryFn::Log, cx.binary(Add, x, number(1.0)?)?)?;
            cx.build(tfl::SelectV2 { condition, x: series, y: direct }, cx.ty(x))
        }
        _ => return Err(NoMatch),
    })
}

/// `is_finite(x)` → `|x| < the largest float`, which is what LiteRT's kernels may make of infinity.
fn legalize_is_finite(cx: &Cx<'_>, op: Match<hlo::IsFinite>) -> Rewrite {
    require!(cx.ty(op.x).dtype() == Some(DType::F32), "LiteRT compares no floats but `f32`");
    let below =
        tfl::Less { lhs: cx.unary(UnaryFn::Abs, op.x)?, rhs: cx.scalar(op.x, f32::MAX.into())? };
    replace(cx.build(below, cx.ty(op.result)))
}

/// A function of two tensors → the builtin op for the same function.
fn legalize_binary(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    guard!(op.kind.builtin.is_none());
    let function = match (op.function, cx.ty(op.result).dtype()) {
        (BinaryFn::Add | BinaryFn::Max, Some(DType::Bool)) => BinaryFn::Or,
        (BinaryFn::Mul | BinaryFn::Min, Some(DType::Bool)) => BinaryFn::And,
        (function, _) => function,
    };
    let kind = tfl::computing(Computes::Binary(function));
    let kind = kind.ok_or_else(|| blocked!("LiteRT has no op that computes this function"))?;
    let picks = matches!(function, BinaryFn::Max | BinaryFn::Min);
    let [lhs, rhs] =
        [op.lhs, op.rhs].map(|it| if picks { cx.requantize(it, op.result) } else { it });
    replace(cx.build(Binary { kind, function, lhs, rhs, ..op.view }, cx.ty(op.result)))
}

/// `compare LT` → `less`, and so on.
fn legalize_compare(cx: &Cx<'_>, op: Match<hlo::Compare>) -> Rewrite {
    let is_total =
        matches!(&op.compare_type, Some(Attr::Opaque(kind)) if kind.contains("TOTALORDER"));
    require!(!is_total, "LiteRT cannot order NaNs and signed zeros");
    let kind = tfl::computing(Computes::Compare(op.comparison_direction)).ok_or(NoMatch)?;
    replace(cx.build(Op::new(kind, [op.lhs, op.rhs], Attrs::default()), cx.ty(op.result)))
}

/// `convert` → `cast`.
fn legalize_convert(cx: &Cx<'_>, op: Match<hlo::Convert>) -> Rewrite {
    let dtypes = cx.dtype(op.operand).and(cx.dtype(op.result));
    replace(cx.cast(op.operand, dtypes.map_err(|_| blocked!("LiteRT casts only plain numbers"))?))
}

/// `select` → `select_v2`.
fn legalize_select(cx: &Cx<'_>, op: Match<hlo::Select>) -> Rewrite {
    let [x, y] = [op.on_true, op.on_false].map(|it| cx.requantize(it, op.result));
    replace(cx.build(tfl::SelectV2 { condition: op.pred, x, y }, cx.ty(op.result)))
}

/// `clamp(low, x, high)` → `minimum(maximum(x, low), high)`.
fn legalize_clamp(cx: &Cx<'_>, op: Match<hlo::Clamp>) -> Rewrite {
    let [low, x, high] = [op.min, op.operand, op.max].map(|it| cx.requantize(it, op.result));
    replace(cx.binary(BinaryFn::Min, cx.binary(BinaryFn::Max, x, low)?, high)?)
}

/// `uniform_quantize` → `quantize`.
fn legalize_quantize(cx: &Cx<'_>, op: Match<hlo::UniformQuantize>) -> Rewrite {
    let qtype = cx.ty(op.result);
    replace(cx.build(tfl::Quantize { input: op.operand, qtype: qtype.clone() }, qtype))
}

/// `uniform_dequantize` → `dequantize`.
fn legalize_dequantize(cx: &Cx<'_>, op: Match<hlo::UniformDequantize>) -> Rewrite {
    replace(cx.build(tfl::Dequantize { input: op.operand }, cx.ty(op.result)))
}
