//! Ops on `bf16`, for which the quantizer has no patterns.

use reknit_ir::{Attr, Type};
use reknit_passes::prelude::*;

pub(super) const RULES: &[Rule] = rules![widen_tf_bf16, skip_bf16];

fn has(cx: &Cx<'_>, value: Value, dtype: DType) -> bool {
    cx.ty(value).dtype() == Some(dtype)
}

fn cast(cx: &Cx<'_>, x: Value, dtype: DType) -> Value {
    let (op, ty) = (tf::Cast { x, Truncate: false }, cx.ty(x).with_element(dtype));
    // Nothing holds of a weight that was left out of the text. Its cast stays, to be folded later.
    let is_there = cx.splat(x).is_ok() || cx.holds(x, Property::Finite);
    if is_there { cx.build(op, ty) } else { cx.build_all(op, [ty])[0] }
}

/// `op(x…)` in `bf16` → `Cast(op(Cast(x)…))` in `f32`.
fn widen_tf_bf16(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(op.kind.dialect() == "tf" && op.is_pure() && op.regions.is_empty());
    guard!(![tf::Cast::KIND, tf::Bitcast::KIND].contains(&op.kind));
    let is_bf16 = |value: Value| has(cx, value, DType::BF16);
    guard!(op.operands.iter().any(|&it| is_bf16(it)));
    let operand = |&it: &Value| if is_bf16(it) { cast(cx, it, DType::F32) } else { it };
    let ty = |&it: &Value| if is_bf16(it) { cx.ty(it).with_element(DType::F32) } else { cx.ty(it) };
    let [narrow, wide] = [DType::BF16, DType::F32].map(|it| Attr::Type(Type::Scalar(it.into())));
    let attr = |(name, it): &(_, Attr)| {
        (Clone::clone(name), if *it == narrow { &wide } else { it }.clone())
    };
    let wide = Op {
        attrs: op.attrs.iter().map(attr).collect(),
        ..op.with_operands(op.operands.iter().map(operand))
    };
    let wide = cx.build_all(wide, op.results.iter().map(ty));
    let result = |(&old, new)| if is_bf16(old) { cast(cx, new, DType::BF16) } else { new };
    Ok(reknit_rewrite::Replacement(op.results.iter().zip(wide).map(result).collect()))
}

/// `Cast(Cast(x))` from `f32` through `bf16` → `x`.
fn skip_bf16(cx: &Cx<'_>, outer: Match<tf::Cast>) -> Rewrite {
    let x = cx.def::<tf::Cast>(outer.x)?.x;
    guard!(has(cx, x, DType::F32) && has(cx, outer.x, DType::BF16));
    guard!(has(cx, outer.result, DType::F32));
    replace(x)
}
