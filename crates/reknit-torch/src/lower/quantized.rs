//! The quantization that `convert_pt2e` and quantization-aware training leave in a graph.

use reknit_ir::{Attr, OpKind, aten};
use reknit_layers::quantization::Steps;
use reknit_rewrite::{Action, Pass};

use super::{AtenOp, prelude::*};

pub static FIND_ATEN_QUANTIZATION: Pass = Pass {
    name: "find-aten-quantization",
    summary: "Joins the ops by which PyTorch spells a quantized tensor or layer.",
    action: Action::Rules(&[rules![join_quantize_and_dequantize, quantize_dense_dynamically]]),
    ..Pass::PLAIN
};

lowerings! {
    "quantized_decomposed.quantize_per_tensor" | "quantized_decomposed.quantize_per_channel"
    | "quantized_decomposed.quantize_per_token" => |call| steps(call)?.quantize(call.input()?),
    "quantized_decomposed.dequantize_per_tensor" | "quantized_decomposed.dequantize_per_channel"
    | "quantized_decomposed.dequantize_per_token" => |call| {
        call.ignore(&["out_dtype", "output_dtype"]);
        steps(call)?.dequantize(call.input()?)
    },
    "quantized_decomposed.quantize_per_channel_group" => |call| by_groups(call, Steps::quantize)?,
    "quantized_decomposed.dequantize_per_channel_group" => |call| by_groups(call, Steps::dequantize)?,
    "fake_quantize_per_tensor_affine" | "fake_quantize_per_channel_affine"
    | "quantized_decomposed.fake_quant_per_channel" => |call| steps(call)?.round(call.input()?),
    "fake_quantize_per_tensor_affine_cachemask" | "fake_quantize_per_channel_affine_cachemask" => |call| {
        let (steps, x) = (steps(call)?, call.input()?);
        let unclamped = Steps { range: (i64::MIN, i64::MAX), ..steps }.quantize(x);
        [steps.round(x), steps.quantize(x).eq(unclamped)]
    },
    "quantized_decomposed.choose_qparams" => |call| {
        let ([least, greatest], (low, high)) = (extremes(call.input()?.flattened()), range(call)?);
        let scale = ((greatest - least) / (high - low)).max(call.get::<f64>("eps")?);
        [scale, (low as f64 - (least / scale).round()).max(low).min(high)]
    },
    "quantized_decomposed.choose_qparams_symmetric" => |call| {
        let ([least, greatest], (low, high)) = (extremes(call.input()?.flattened()), range(call)?);
        let scale = (greatest.max(-least) / ((high - low) as f64 / 2.0)).max(call.get::<f64>("eps")?);
        let is_unsigned = matches!(call.raw("dtype"), Some(Attr::Type(ty)) if ty.dtype() == Some(DType::U8));
        [scale, scale.filled(if is_unsigned { 128.0 } else { 0.0 })]
    },
    "quantized_decomposed.choose_qparams_per_token_asymmetric"
    | "quantized_decomposed._choose_qparams_per_token_asymmetric_impl" => |call| {
        let [least, greatest] = extremes(call.input()?);
        let scale = ((greatest - least) / 255.0).max(f64::from(f32::EPSILON));
        [scale, (-128.0 - least / scale).max(-128.0).min(127.0).round()]
    },
}

/// `dequantize(quantize(x))` with the same steps → `fake_quantize(x)`, whose integers need no plain type.
fn join_quantize_and_dequantize(cx: &Cx<'_>, outer: Match<AtenOp>) -> Rewrite {
    let (inner_name, joined) = match outer.kind.name.strip_prefix("aten.quantized_decomposed.") {
        Some("dequantize_per_tensor") => {
            ("quantize_per_tensor", "aten.fake_quantize_per_tensor_affine")
        }
        Some("dequantize_per_channel") => {
            ("quantize_per_channel", "aten.fake_quantize_per_channel_affine")
        }
        _ => return Err(NoMatch),
    };
    let inner = cx.def::<AtenOp>(*outer.operands.first().ok_or(NoMatch)?)?;
    guard!(inner.kind.name.strip_prefix("aten.quantized_decomposed.") == Some(inner_name));
    let names = ["input", "scale", "scales", "zero_point", "zero_points", "axis"];
    require!(
        names.iter().all(|name| inner.attrs.get(name) == outer.attrs.get(name))
            && inner.attrs.get("input") == Some(&aten::operand_reference(0))
            && inner.operands.get(1..) == outer.operands.get(1..),
        "it dequantizes by other steps than were quantized to"
    );
    let op = Op { kind: OpKind::named(joined), ..inner.with_operands(inner.operands.clone()) };
    replace(cx.build(op, cx.ty(outer.result)))
}

/// `linear(fake_quantize(x, choose_qparams(x)), dequantize(w))` → a `fully_connected` that rounds `x` itself.
///
/// The kernel finds steps for each row, which are at least as fine as those for the whole tensor.
fn quantize_dense_dynamically(cx: &Cx<'_>, op: Match<AtenOp>) -> Rewrite {
    guard!(op.kind.name == "aten.linear");
    let linear = Call::new(cx, "linear", &op)?;
    let rounding = defining_call(linear.input()?, &["fake_quantize_per_tensor_affine"])?;
    let steps_of_input = &cx.def::<AtenOp>(linear.input()?.value)?.operands[1..];
    let scale = Expr::new(cx, *steps_of_input.first().ok_or(NoMatch)?);
    let choice = defining_call(scale, &["quantized_decomposed.choose_qparams"])?;
    let (x, (low, high)) = (rounding.input()?, range(&rounding)?);
    guard!(choice.input()?.value == x.value && range(&choice)? == (low, high));
    guard!(cx.def::<AtenOp>(scale.value)?.results[..] == *steps_of_input);
    require!(high - low == 255, "the kernel would round its input to more steps");
    guard!(x.rank() > 1 && linear.results[0].dtype() == Some(DType::F32));

    let weight = linear.tensor("weight")?;
    guard!(weight.rank() == 2);
    let folded = [
        "quantized_decomposed.dequantize_per_tensor",
        "quantized_decomposed.dequantize_per_channel",
    ];
    let unfolded = ["fake_quantize_per_tensor_affine", "fake_quantize_per_channel_affine"];
    let source = defining_call(weight, &[folded, unfolded].concat())?;
    let (steps, given) = (steps(&source)?, source.input()?);
    let stored = if folded.contains(&source.name()) { given } else { steps.quantize(given) };
    let mut layer = steps.dense_on_integers(x, stored)?;
    if let Some(bias) = linear.optional::<Expr<'_>>("bias")? {
        guard!(bias.sizes()[..] == weight.sizes()[..1]);
        layer.bias = bias.value;
    }
    let result = cx.build(layer, cx.ty(op.result));
    cx.verify_draft()?;
    replace(result)
}

/// The op that gives `tensor`, if it has one of these names.
fn defining_call<'a>(tensor: Expr<'a>, names: &[&str]) -> Attempt<Call<'a>> {
    let op = tensor.cx().def::<AtenOp>(tensor.value)?;
    let name = &op.kind.name[aten::PREFIX.len()..];
    guard!(names.contains(&name));
    Call::new(tensor.cx(), name, &op)
}

fn range(call: &Call<'_>) -> Attempt<(i64, i64)> {
    Ok((call.get("quant_min")?, call.get("quant_max")?))
}

fn steps<'a>(call: &Call<'a>) -> Attempt<Steps<'a>> {
    let mut scales = call.tensor(call.named(&["scale", "scales"]))?.cast(DType::F32);
    let zero_points = call.optional::<Expr<'a>>(call.named(&["zero_point", "zero_points"]))?;
    let mut zero_points = zero_points.unwrap_or_else(|| scales.filled(0.0)).cast(DType::F32);
    let mut axis = None;
    if call.has("axis") {
        axis = Some(call.axis("axis", None, call.input()?.rank())?);
    } else if call.name().contains("per_tensor") {
        [scales, zero_points] = [scales, zero_points].map(|it| it.reshape([0; 0]));
    }
    Ok(Steps { scales, zero_points, axis, range: range(call)?, divides: false })
}

/// Runs `convert` on each run of `group_size` elements of a matrix's rows, which has steps of its own.
fn by_groups<'a>(
    call: &Call<'a>,
    convert: fn(Steps<'a>, Expr<'a>) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    call.ignore(&["group_size", "output_dtype"]);
    let (mut steps, x) = (steps(call)?, call.input()?);
    let [groups, elements] = [steps.scales, x].map(|it| Size::product(&it.shape()));
    [steps.scales, steps.zero_points] =
        [steps.scales, steps.zero_points].map(|it| it.reshape([groups, 1.into()]));
    Ok(convert(steps, x.reshape([groups, elements.floor_div(groups)])).reshape(x.shape()))
}

/// The least and the greatest of zero and the elements along the last axis, which is kept.
fn extremes(x: Expr<'_>) -> [Expr<'_>; 2] {
    let along_last = |kind| x.reduce(kind, &[x.rank().saturating_sub(1)], true);
    [along_last(tfl::ReduceMin::KIND).min(0.0), along_last(tfl::ReduceMax::KIND).max(0.0)]
}
