//! The ways in which a model spells quantization: pairs of `QuantizeLinear` and `DequantizeLinear`, and ops on integers.
//!
//! Before any op is lowered, these rules bring all of those into one form: an op on floats between two roundings.
//! `fuse-integers` later makes ops on integers of that, wherever LiteRT has them.

use reknit_ir::{Attr, Attrs, OpKind, Type, onnx};
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Pass};

use super::{ROUND, is_cast_to_floats};
use crate::lower::{OnnxOp, name_of};

pub static FIND_ONNX_QUANTIZATION: Pass = Pass {
    name: "find-onnx-quantization",
    summary: "Makes each of ONNX's ops on integers an op on floats between two roundings.",
    action: Action::Rules(&[rules![
        expand_integer_op,
        dequantize_before_moving,
        join_onnx_quantization,
        recognize_dynamic_product
    ]]),
    ..Pass::PLAIN
};

/// An op on integers, by the positions of its operands. Each input is three of those, as `DequantizeLinear`
/// takes them.
struct IntegerOp {
    name: &'static str,
    on_floats: &'static str,
    /// Where each input starts. With none, all operands after those of the result are inputs.
    inputs: &'static [usize],
    bias: Option<usize>,
    /// The scale of the result, which its zero point follows.
    result: usize,
}

const fn unary(name: &'static str, on_floats: &'static str) -> IntegerOp {
    IntegerOp { name, on_floats, inputs: &[0], bias: None, result: 3 }
}

const fn binary(name: &'static str, on_floats: &'static str) -> IntegerOp {
    IntegerOp { name, on_floats, inputs: &[0, 3], bias: None, result: 6 }
}

const INTEGER_OPS: &[IntegerOp] = &[
    IntegerOp { bias: Some(8), ..binary("QLinearConv", "Conv") },
    binary("QLinearMatMul", "MatMul"),
    IntegerOp { bias: Some(6), result: 7, ..binary("com.microsoft.QGemm", "Gemm") },
    binary("com.microsoft.QLinearAdd", "Add"),
    binary("com.microsoft.QLinearMul", "Mul"),
    unary("com.microsoft.QLinearSigmoid", "Sigmoid"),
    unary("com.microsoft.QLinearLeakyRelu", "LeakyRelu"),
    unary("com.microsoft.QLinearSoftmax", "Softmax"),
    unary("com.microsoft.QLinearAveragePool", "AveragePool"),
    unary("com.microsoft.QLinearGlobalAveragePool", "GlobalAveragePool"),
    IntegerOp { inputs: &[], result: 0, ..unary("com.microsoft.QLinearConcat", "Concat") },
];

pub(crate) fn integer_ops() -> impl Iterator<Item = &'static str> {
    INTEGER_OPS.iter().map(|op| op.name)
}

fn build(
    cx: &Cx<'_>,
    name: &str,
    operands: impl IntoIterator<Item = Value>,
    attrs: Attrs,
) -> Value {
    cx.build(
        Op::new(OpKind::named(&format!("{}{name}", onnx::PREFIX)), operands, attrs),
        Type::pending(),
    )
}

fn along(axis: i64) -> Attrs {
    Attrs::default().with("axis", Attr::Int(axis, DType::I64))
}

/// `QLinearConv(x, w)` → `quantize(Conv(dequantize(x), dequantize(w)))`, and the like.
fn expand_integer_op(cx: &Cx<'_>, op: Match<OnnxOp>) -> Rewrite {
    let row = INTEGER_OPS.iter().find(|row| row.name == name_of(&op)).ok_or(NoMatch)?;
    let IntegerOp { on_floats: name, result, .. } = *row;
    let number = |name: &str| op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0);
    require!(number("channels_last") == 0, "it was arranged for one kind of processor");
    let operand = |at: usize| op.operands.get(at).copied().filter(|&it| !cx.is_absent(it));
    let operands = |first: usize, count: usize| {
        (first..first + count).map(move |at| operand(at).unwrap_or_else(|| cx.absent()))
    };
    let outputs_axis = if name == "Conv" || number("transB") != 0 { 0 } else { -1 };
    let starts: Vec<usize> = if row.inputs.is_empty() {
        (result + 2..op.operands.len()).step_by(3).collect()
    } else {
        row.inputs.to_vec()
    };
    let dequantized = |&start: &usize| {
        build(
            cx,
            "DequantizeLinear",
            operands(start, 3),
            along(if start == 0 { -2 } else { outputs_axis }),
        )
    };
    let mut inputs: Vec<Value> = starts.iter().map(dequantized).collect();
    let mut attrs = op.attrs.without("channels_last").without("opset");
    // `QLinearSoftmax` names the version of the op that it stands for.
    if let Some(opset) = op.attrs.get("opset") {
        attrs = attrs.with(onnx::OPSET, opset.clone());
    }
    if let Some(bias) = row.bias.and_then(operand) {
        let scales = build(cx, "Mul", [1, 4].map(|at| op.operands[at]), Attrs::default());
        inputs.push(build(cx, "DequantizeLinear", [bias, scales], along(-1)));
        // The bias is added to the integers, before `alpha` scales them.
        attrs =
            op.attrs.get("alpha").map_or(attrs.clone(), |alpha| attrs.with("beta", alpha.clone()));
    }
    let floats = build(cx, name, inputs, attrs);
    if operand(result).is_none() {
        return replace(floats);
    }
    require!(
        operand(result + 1).is_some(),
        "it lacks the zero point that tells the type of its result"
    );
    replace(build(
        cx,
        "QuantizeLinear",
        [floats].into_iter().chain(operands(result, 2)),
        Attrs::default(),
    ))
}

fn is_named(op: &Op, name: &str) -> bool {
    name_of(op).trim_start_matches("com.microsoft.") == name
}

/// `dequantize(MaxPool(q))` → `round(MaxPool(dequantize(q)))`, for any op that only moves or picks elements.
fn dequantize_before_moving(cx: &Cx<'_>, outer: Match<OnnxOp>) -> Rewrite {
    const MOVES: &[&str] = &[
        "MaxPool",
        "Reshape",
        "Transpose",
        "Flatten",
        "Squeeze",
        "Unsqueeze",
        "Slice",
        "DepthToSpace",
        "Gather",
        "Resize",
    ];
    guard!(is_named(&outer, "DequantizeLinear") && outer.operands.len() == 3);
    let inner = cx.def::<OnnxOp>(outer.operands[0])?;
    guard!(
        MOVES.contains(&name_of(&inner)) && inner.results.len() == 1 && !inner.operands.is_empty()
    );
    guard!(
        name_of(&inner) != "Resize"
            || inner.attrs.get("mode").is_none_or(|mode| mode.as_str() == Some("nearest"))
    );
    let steps = [outer.operands[1], outer.operands[2]];
    require!(
        cx.splat(steps[0]).is_ok_and(|scale| scale > 0.0) && count(&cx.sizes(steps[0])?) == 1,
        "it has not one positive scale"
    );
    guard!(cx.dtype(steps[1])?.bits() == 8 && cx.constant(inner.operands[0]).is_err());
    let mut operands = inner.operands.clone();
    operands[0] =
        build(cx, "DequantizeLinear", [operands[0], steps[0], steps[1]], Attrs::default());
    let moved = cx.build(inner.with_operands(operands), Type::pending());
    replace(build(cx, ROUND, [moved, steps[0], steps[1]], Attrs::default()))
}

/// `dequantize(quantize(x))` with the same steps → `round(x)`, whose integers need no plain type.
fn join_onnx_quantization(cx: &Cx<'_>, outer: Match<OnnxOp>) -> Rewrite {
    guard!(is_named(&outer, "DequantizeLinear"));
    let inner = cx.def::<OnnxOp>(*outer.operands.first().ok_or(NoMatch)?)?;
    guard!(is_named(&inner, "QuantizeLinear") && inner.operands.len() > 1);
    // Weights are better stored as their integers.
    guard!(cx.constant(inner.operands[0]).is_err());
    let is_single = cx.sizes(inner.operands[1]).is_ok_and(|sizes| count(&sizes) == 1);
    let has_same = |name: &str| is_single || inner.attrs.get(name) == outer.attrs.get(name);
    require!(
        inner.operands[1..] == outer.operands[1..] && has_same("axis") && has_same("block_size"),
        "it dequantizes by other steps than were quantized to"
    );
    replace(build(cx, ROUND, inner.operands.clone(), inner.attrs.clone()))
}

/// `float(MatMulInteger(q, w)) · (s · t)`, with `q` and `s` from `DynamicQuantizeLinear(x)` → `DynamicQuantizeMatMul(x, w, t)`.
fn recognize_dynamic_product(cx: &Cx<'_>, op: Match<OnnxOp>) -> Rewrite {
    let named = |value: Value, name: &str| {
        cx.def::<OnnxOp>(value).ok().filter(|it| name_of(it) == name).ok_or(NoMatch)
    };
    let factors =
        |op: &Op| if let [a, b] = op.operands[..] { Ok([(a, b), (b, a)]) } else { Err(NoMatch) };
    guard!(name_of(&op) == "Mul");
    let as_operands =
        |(sums, scales): (Value, Value)| named(sums, "Cast").ok().zip(named(scales, "Mul").ok());
    let (cast, scales) = factors(&op)?.into_iter().find_map(as_operands).ok_or(NoMatch)?;
    let sums = named(*cast.operands.first().ok_or(NoMatch)?, "MatMulInteger")?;
    let [input, weights, zero_point, ref weights_zero_points @ ..] = sums.operands[..] else {
        return Err(NoMatch);
    };
    let rounding = named(input, "DynamicQuantizeLinear")?;
    let [integers, scale, own_zero_point] = rounding.results[..] else { return Err(NoMatch) };
    let weights_scales =
        factors(&scales)?.into_iter().find(|&(own, _)| own == scale).map(|(_, other)| other);
    let Some(weights_scales) =
        weights_scales.filter(|_| (input, zero_point) == (integers, own_zero_point))
    else {
        return Err(blocked!("its input is not scaled back by its own steps"));
    };
    guard!(cx.rank(weights)? == 2 && cx.rank(weights_scales)? <= 1 && is_cast_to_floats(&cast));
    let operands = [*rounding.operands.first().ok_or(NoMatch)?, weights, weights_scales];
    let operands = operands.into_iter().chain(weights_zero_points.iter().copied());
    replace(build(cx, "com.microsoft.DynamicQuantizeMatMul", operands, Attrs::default()))
}
