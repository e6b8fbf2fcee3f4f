//! Element types and values that some runtimes lack.

use reknit_ir::{Attr, Body, Float, QuantType, Traits, Type};
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName};
use reknit_tensor::Tensor;

use crate::propagation::values;

pub(crate) static WIDEN_BF16: Pass = Pass {
    name: "tfl-cast-bf16-ops-to-f32",
    summary: "Computes in `f32` what was computed in `bf16`.",
    action: Action::Rules(&[rules![widen_bf16]]),
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static NARROW_WEIGHTS: Pass = Pass {
    name: "tfl-reduce-type-precision",
    summary: "Stores in four bits the 8-bit weights that fit.",
    action: Action::Rules(&[rules![narrow_weights]]),
    ..Pass::PLAIN
};

pub(crate) static NARROW_X64: Pass = Pass {
    name: "tfl-downcast-x64",
    summary: "Makes every 64-bit tensor a 32-bit one, inputs and outputs too. This is lossy.",
    action: Action::Custom(narrow_x64),
    steps: &[NARROW],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static CLAMP_INFINITIES: Pass = Pass {
    name: "tfl-canonicalize-boundary-value",
    summary: "Replaces infinite constants by the greatest finite ones. This is lossy.",
    action: Action::Custom(clamp_infinities),
    steps: &[CLAMP],
    is_lossy: true,
    ..Pass::PLAIN
};

/// 64-bit values → 32-bit ones.
const NARROW: RuleName = RuleName("narrow_x64");
/// An infinite constant → the largest float.
const CLAMP: RuleName = RuleName("clamp_infinity");

/// `op(x…)` in `bf16` → `cast(op(cast(x)…))` in `f32`. Between two such ops nothing is rounded.
fn widen_bf16(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let is_bf16 = |value: Value| cx.ty(value).dtype() == Some(DType::BF16);
    guard!(op.kind.builtin.is_some() && op.is_pure() && op.regions.is_empty());
    guard!(op.results.len() == 1 && ![tfl::Cast::KIND, tfl::Bitcast::KIND].contains(&op.kind));
    guard!(op.operands.iter().any(|&it| is_bf16(it)));
    let widened = |&operand: &Value| match cx.def::<tfl::Cast>(operand) {
        _ if !is_bf16(operand) => operand,
        Ok(cast) if cx.ty(cast.input).dtype() == Some(DType::F32) => cast.input,
        _ => cx.cast(operand, DType::F32),
    };
    let (new, ty) = (op.with_operands(op.operands.iter().map(widened)), cx.ty(op.result));
    replace(match is_bf16(op.result) {
        true => cx.cast(cx.build(new, ty.with_element(DType::F32)), DType::BF16),
        false => cx.build(new, ty),
    })
}

/// A layer's 8-bit filter → a 4-bit one with the same values.
fn narrow_weights(cx: &Cx<'_>, layer: Match<Affine>) -> Rewrite {
    let (ty, stored) = (cx.ty(layer.filter()), cx.constant(layer.filter())?);
    let old = ty.quantization().filter(|it| it.storage == DType::I8).ok_or(NoMatch)?;
    require!(old.zero_points.splat_value() == Some(0.0), "the weights are not symmetric");
    require!(cx.holds(layer.filter(), Property::FitsI4), "a weight does not fit in four bits");
    let value = Attr::Elements(cx.constant(cx.cast(cx.build_constant(stored), DType::I4))?);
    let range = QuantType::full_range(DType::I4);
    let qtype = ty.with_element(QuantType { storage: DType::I4, range, ..old.clone() });
    let filter = cx.build(tfl::QConst { qtype: qtype.clone(), value }, qtype);
    replace(cx.build(layer.with_operand(1, filter), cx.ty(layer.result)))
}

fn narrowed(ty: &Type) -> Option<DType> {
    match ty.dtype().filter(|_| matches!(ty, Type::Tensor(_)))? {
        DType::F64 => Some(DType::F32),
        DType::I64 => Some(DType::I32),
        DType::U64 => Some(DType::U32),
        _ => None,
    }
}

/// Every value of 64 bits → one of 32. An integer constant that does not fit is an error.
fn narrow_x64(editor: &mut Editor<'_>, env: &dyn Env) {
    if !editor.allows(NARROW) {
        return;
    }
    let mut constants = Vec::new();
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        let Some(constant) = op.constant() else { continue };
        let Some(dtype) = narrowed(&editor.body()[op.results[0]]) else { continue };
        let (low, high) = dtype.range();
        let fits = |it: &Tensor| dtype.is_float() || it.all(|it| (low..=high).contains(&it));
        let Some(tensor) = values(env, constant).filter(fits) else {
            return editor.fail(id, format!("this constant does not fit in `{dtype}`"));
        };
        let value = Attr::Elements(mapped(&tensor, dtype, |it| it).into());
        constants.push((id, op.with_attr("value", value)));
    }
    for value in (0..editor.body().value_count()).map(Value::new) {
        let ty = &editor.body()[value];
        if let Some(dtype) = narrowed(ty) {
            editor.retype(value, ty.with_element(dtype));
            editor.uses().def(value).into_iter().for_each(|id| editor.begin(NARROW, [id]));
        }
    }
    for (id, op) in constants {
        editor.try_replace_op(NARROW, id, op);
    }
}

/// `±∞` in a constant → the finite value that is nearest.
fn clamp_infinities(editor: &mut Editor<'_>, env: &dyn Env) {
    let clamped =
        |value: f64, dtype: DType| value.clamp(-dtype.greatest_finite(), dtype.greatest_finite());
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        let value = match op.attrs.get("value").filter(|_| op.kind.is(Traits::CONSTANT)) {
            Some(&Attr::Float(Float(value), dtype)) if value.is_infinite() => {
                Attr::Float(Float(clamped(value, dtype)), dtype)
            }
            Some(Attr::Elements(constant)) if constant.dtype().is_float() => {
                let tensor = values(env, constant);
                let Some(tensor) = tensor.filter(|it| !it.all(|it| !it.is_infinite())) else {
                    continue;
                };
                let dtype = tensor.dtype();
                Attr::Elements(mapped(&tensor, dtype, |it| clamped(it, dtype)).into())
            }
            _ => continue,
        };
        editor.try_replace_op(CLAMP, id, op.with_attr("value", value));
    }
}

/// `f` of each element, as a `dtype`. A splat stays one.
fn mapped(tensor: &Tensor, dtype: DType, f: impl Fn(f64) -> f64) -> Tensor {
    match tensor.splat_value() {
        Some(value) => Tensor::splat(dtype, tensor.shape(), f(value)),
        None => {
            let values = tensor.to_floats().into_iter().map(f).collect();
            Tensor::from_floats(dtype, tensor.shape(), values)
        }
    }
}
