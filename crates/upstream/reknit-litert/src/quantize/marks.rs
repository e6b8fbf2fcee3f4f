//! The composites by which a framework asks for quantization: `quant.fake_quant`, `quant.quantize`
//! and `quant.dequantize`. One without scales marks a value to be quantized at run time.

use reknit_ir::{Attr, Attrs, Body, OpId, Type, quant};
use reknit_passes::{cleanup::casts, prelude::*};
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName};

use super::{absorb::ABSORB, kernels::CASTS};
use crate::propagation::{Format, Grid, is_quantized, values};

pub(crate) static LOWER: Pass = Pass {
    name: "tfl-lower-quant-annotations",
    summary: "Replaces the `quant.*` composites by `quantize` and `dequantize` ops.",
    action: Action::Both(lower_all, &[casts::RULES]),
    steps: &[LOWER_MARK],
    is_lossy: true,
    ..Pass::PLAIN
};

/// A `quant.*` composite → the `quantize`, the `dequantize` or both that its attributes describe.
const LOWER_MARK: RuleName = RuleName("lower_quantization_mark");

const FAKE_QUANT: &str = "quant.fake_quant";
const QUANTIZE: &str = "quant.quantize";
const DEQUANTIZE: &str = "quant.dequantize";

/// The name and the attributes of a composite with one result.
fn mark(op: &Op) -> Option<(&str, &Attrs)> {
    (op.kind == hlo::Composite::KIND && op.results.len() == 1 && !op.operands.is_empty())
        .then_some(())?;
    Some((op.attrs.get("name")?.as_str()?, op.attrs.get("composite_attributes")?.as_dict()?))
}

fn is_dynamic(op: &Op) -> bool {
    let is_empty = |attr: &Attr| matches!(attr, Attr::Elements(it) if it.count() == 0);
    mark(op)
        .is_some_and(|(name, attrs)| name == FAKE_QUANT && attrs.get("scale").is_none_or(is_empty))
}

/// The floats behind a mark for quantization at run time. Padding with zeros changes no scale, so a
/// mark may lie before that.
pub(super) fn dynamic_source(editor: &mut Editor<'_>, value: Value) -> Option<Value> {
    let id = editor.uses().def(value)?;
    let op = editor.body()[id].clone();
    if is_dynamic(&op) {
        return op.operands.last().copied();
    }
    let mark = editor.uses().def(*op.operands.first()?).filter(|_| op.kind == tfl::Pad::KIND)?;
    let input =
        *editor.body()[mark].operands.last().filter(|_| is_dynamic(&editor.body()[mark]))?;
    editor.begin(ABSORB, [id]);
    let cursor = editor.before(id);
    Some(cursor.build(op.with_operand(0, input), cursor.ty(value)))
}

pub(super) fn erase_unused(editor: &mut Editor<'_>) {
    editor.erase_dead_ops();
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        if is_dynamic(op) && editor.uses().users(op.results[0]).is_empty() {
            editor.erase(id);
        }
    }
}

fn grid(env: &dyn Env, attrs: &Attrs) -> Option<Grid> {
    let list = |name| match attrs.get(name)? {
        Attr::Elements(constant) => Some(values(env, constant)?.to_floats()),
        _ => None,
    };
    let dtype = attrs.get("dtype")?.as_str()?;
    let bits =
        dtype.trim_start_matches(['u', 'i']).parse().ok().filter(|it| (2..=32).contains(it))?;
    let is_narrow = attrs.get("narrow_range") == Some(&Attr::Bool(true));
    let format = Format { is_signed: dtype.starts_with('i'), is_narrow, ..Format::signed(bits) };
    let scales = list("scale").filter(|it| !it.is_empty())?;
    let given = list("zero_point").filter(|it| !it.is_empty()).unwrap_or(vec![0.0]);
    [1, scales.len()].contains(&given.len()).then_some(())?;
    let zero_points = given.iter().cycle().take(scales.len()).map(|&it| it as i64).collect();
    let axis = match scales.len() {
        1 => None,
        _ => Some(attrs.get("quantization_dimension")?.to_int()?.try_into().ok()?),
    };
    Some(Grid { axis, scales, zero_points, ..format.grid(1.0, 0) })
}

fn lower_all(editor: &mut Editor<'_>, env: &dyn Env) {
    for id in editor.body().walk(Body::ENTRY) {
        let op = editor.body()[id].clone();
        let is_known = |it: &(&str, _)| [FAKE_QUANT, QUANTIZE, DEQUANTIZE].contains(&it.0);
        let Some((name, attrs)) = mark(&op).filter(is_known).filter(|_| !is_dynamic(&op)) else {
            continue;
        };
        // Dynamic sizes come before the value.
        let (input, ty) =
            (op.operands[op.operands.len() - 1], editor.body()[op.results[0]].clone());
        let floats = if name == DEQUANTIZE { &ty } else { &editor.body()[input] };
        let Some(qtype) =
            grid(env, attrs).filter(|it| it.fits(floats)).and_then(|it| it.on(floats))
        else {
            return editor.fail(
                id,
                format!("the attributes of `{name}` describe no quantized type of `{floats}`"),
            );
        };
        if !editor.try_begin(LOWER_MARK, [id]) {
            continue;
        }
        let quantized = match name {
            DEQUANTIZE => as_quantized(editor, id, input, qtype),
            _ => CASTS.quantize(editor, id, input, qtype),
        };
        let is_returned = |&user: &OpId| editor.body().terminator(Body::ENTRY) == Some(user);
        let result = match name {
            QUANTIZE
                if env.is_entry() && editor.uses().users(op.results[0]).iter().all(is_returned) =>
            {
                quantized
            }
            QUANTIZE => editor.before(id).build(quant::StorageCast { input: quantized }, ty),
            _ => CASTS.dequantize(editor, id, quantized, ty),
        };
        editor.replace(id, &[result]);
    }
}

/// The integers `stored` as a `qtype`. They get that type where they arise, if no op computes them.
fn as_quantized(editor: &mut Editor<'_>, anchor: OpId, stored: Value, qtype: Type) -> Value {
    let def = editor.uses().def(stored).map(|it| &editor.body()[it]);
    if is_quantized(&editor.body()[stored]) {
        return stored;
    }
    if let Some(constant) = def.and_then(Op::constant) {
        let op = tfl::QConst { qtype: qtype.clone(), value: Attr::Elements(constant.clone()) };
        return editor.before(anchor).build(op, qtype);
    }
    let is_opaque = match def {
        Some(op) => op.kind == hlo::CustomCall::KIND || !op.kind.is_known,
        None => editor.body().arguments(Body::ENTRY).contains(&stored),
    };
    if is_opaque && editor.uses().users(stored).len() == 1 {
        editor.retype(stored, qtype);
        return stored;
    }
    editor.before(anchor).build(quant::StorageCast { input: stored }, qtype)
}
