//! What follows once ops are quantized: leftover annotations go, and the boundary gets its types.

use reknit_ir::{Body, OpId, Type};
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Eagerness, Editor, Env, Pass, PassOption, RuleName};

use super::{
    custom_setting,
    kernels::{self, CASTS, VOLATILE},
    list,
};
use crate::propagation::{Format, Grid, Sharing, is_float, is_quantized};

pub(crate) static POST_QUANTIZE: Pass = Pass {
    name: "tfl-post-quantize",
    summary: "Makes inputs and outputs quantized, and removes the annotations that no op took in.",
    action: Action::Sequence(&[
        Action::Both(prune, &[rules![merge_requantize]]),
        Action::Both(strip_boundary, &[rules![merge_requantize, drop_inner_annotation]]),
    ]),
    options: &[&KEEPS_BOUNDARY, &PURE_CUSTOM_OPS],
    steps: &[PRUNE, RETYPE],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static REMOVE_ANNOTATIONS: Pass = Pass {
    name: "tfl-post-quantize-remove-qdq",
    summary: "Removes every annotation that a pass inserted and no op took in.",
    action: Action::Rules(&[rules![drop_annotation]]),
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static RETYPE_BOUNDARY: Pass = Pass {
    name: "tfl-modify-io-nodes",
    summary: "Gives the quantized inputs and outputs of entry functions the types that are asked for.",
    action: Action::Custom(retype_as_asked),
    options: &[&IO_TYPES],
    steps: &[RETYPE],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static DECOMPOSE_HYBRIDS: Pass = Pass {
    name: "tfl-decompose-hybrid-quantization",
    summary: "Computes each layer that mixes floats and quantized values in floats.",
    action: Action::Rules(&[rules![decompose_hybrid]]),
    is_lossy: true,
    ..Pass::PLAIN
};

static KEEPS_BOUNDARY: PassOption =
    PassOption::flag("emit-quant-adaptor-ops", "Leaves inputs and outputs in floats.");
static PURE_CUSTOM_OPS: PassOption =
    list("enable-no-side-effect", "Which custom ops may go if they are unused: `A=true,B=false`.");
static IO_TYPES: PassOption = PassOption {
    name: "test-io-types",
    default: "float32,float32",
    summary: "The type of the inputs and that of the outputs: `float32`, `int8`, `uint8` or `int16`.",
};

/// An unused recurrent layer, or an unused custom op that is said to have no effects → nothing.
const PRUNE: RuleName = RuleName("prune_unused_layer");

/// A float input that is only quantized, or a dequantized output → a quantized one.
const RETYPE: RuleName = RuleName("retype_boundary");

fn prune(editor: &mut Editor<'_>, env: &dyn Env) {
    editor.erase_dead_ops();
    for id in editor.body().walk(Body::ENTRY).into_iter().rev() {
        let (op, uses) = (&editor.body()[id], editor.uses());
        let states = op.kind.layout.states;
        let has_own_states =
            states.iter().all(|&at| uses.users(op.operands[at]).iter().all(|&it| it == id));
        let is_inert = !states.is_empty() && has_own_states
            || custom_setting(env.options(), &PURE_CUSTOM_OPS, op) == Some("true");
        let is_unused = op.results.iter().all(|&it| uses.users(it).is_empty());
        if is_inert && is_unused && editor.is_live(id) && editor.try_begin(PRUNE, [id]) {
            editor.erase(id);
        }
        editor.erase_if_dead(id);
    }
}

fn strip_boundary(editor: &mut Editor<'_>, env: &dyn Env) {
    if env.is_entry() && !env.options().flag(&KEEPS_BOUNDARY) {
        retype_inputs(editor, &|ty| Ok(ty.clone()));
        retype_outputs(editor, &|ty| Ok(ty.clone()));
    }
}

/// Gives the type that a quantized value has outside the function.
type Outer<'a> = &'a dyn Fn(&Type) -> Result<Type, String>;

fn retype_as_asked(editor: &mut Editor<'_>, env: &dyn Env) {
    let format = |name: &str| match name {
        "float32" => Some(None),
        "int8" => Some(Some(Format::signed(8))),
        "uint8" => Some(Some(Format { is_signed: false, ..Format::signed(8) })),
        "int16" => Some(Some(Format::signed(16))),
        _ => None,
    };
    let names = env.options().text(&IO_TYPES).split_once(',');
    let Some((inputs, outputs)) = names.and_then(|(a, b)| format(a).zip(format(b))) else {
        let message =
            format!("`{}` must be two of `float32`, `int8`, `uint8` and `int16`", IO_TYPES.name);
        return editor.fail(OpId::new(0), message);
    };
    if env
        .header()
        .is_none_or(|it| it.name != "main" && it.attrs.get("tf.entry_function").is_none())
    {
        return;
    }
    let outer = |ty: &Type, format: Format| {
        let grid = Grid::of(ty).filter(|it| it.bits == format.bits);
        grid.and_then(|it| it.with_sign(format.is_signed).on(ty))
            .ok_or_else(|| format!("`{ty}` cannot be passed in {} bits", format.bits))
    };
    inputs.inspect(|&format| retype_inputs(editor, &|ty| outer(ty, format)));
    outputs.inspect(|&format| retype_outputs(editor, &|ty| outer(ty, format)));
}

fn retype_inputs(editor: &mut Editor<'_>, outer: Outer<'_>) {
    for argument in editor.body().arguments(Body::ENTRY).to_vec() {
        let &[id] = editor.uses().users(argument) else { continue };
        let Some(quantize) = Some(&editor.body()[id]).filter(|it| it.kind == CASTS.quantize) else {
            continue;
        };
        let inner = editor.body()[quantize.results[0]].clone();
        match outer(&inner) {
            Err(message) => editor.fail(id, message),
            Ok(_) if !editor.try_begin(RETYPE, [id]) => {}
            Ok(ty) => {
                if ty == inner {
                    editor.replace(id, &[argument]);
                }
                editor.retype(argument, ty);
            }
        }
    }
}

fn retype_outputs(editor: &mut Editor<'_>, outer: Outer<'_>) {
    let Some(end) = editor.body().terminator(Body::ENTRY) else { return };
    for result in editor.body()[end].operands.clone() {
        let (Some(id), Some(inner)) = (editor.uses().def(result), CASTS.source(editor, result))
        else {
            continue;
        };
        match outer(&editor.body()[inner]) {
            _ if editor.uses().users(result).len() != 1 => {}
            Err(message) => editor.fail(id, message),
            Ok(_) if !editor.try_begin(RETYPE, [id]) => {}
            Ok(ty) if ty == editor.body()[inner] => editor.replace(id, &[inner]),
            Ok(ty) => {
                let converted = CASTS.quantize(editor, id, inner, ty);
                editor.replace(id, &[converted]);
            }
        }
    }
}

/// `quantize(op(q…))` → `op(q…)` with that scale, for a kernel that gives any scale.
fn merge_requantize(cx: &Cx<'_>, quantize: Match<tfl::Quantize>) -> Rewrite {
    let (op, ty) = (cx.def::<Op>(quantize.input)?, cx.ty(quantize.result));
    let (old, new) = Grid::of(&cx.ty(quantize.input)).zip(Grid::of(&ty)).ok_or(NoMatch)?;
    let demands = kernels::demands(cx.body(), &op, Format::signed(8)).ok_or(NoMatch)?;
    guard!(op.results.len() == 1 && op.regions.is_empty() && op.is_pure());
    require!(
        demands.sharing == Sharing::None && demands.fixed.is_none(),
        "the kernel of `{}` cannot choose its scale",
        op.kind
    );
    require!(
        (old.bits, old.is_signed, old.axis) == (new.bits, new.is_signed, new.axis),
        "it also changes how the values are stored"
    );
    cx.require_one_user(op.result)?;
    replace(cx.build(op.with_operands(op.operands.clone()), ty))
}

/// `dequantize(quantize(x))` → `x`, if a pass inserted them. Such a constant becomes floats again.
fn drop_annotation(cx: &Cx<'_>, op: Match<tfl::Dequantize>) -> Rewrite {
    let inner = cx.def::<Op>(op.input)?;
    guard!(inner.kind == CASTS.quantize || inner.kind == tfl::QConst::KIND);
    require!(inner.attrs.get(VOLATILE).is_some(), "the model itself asks for the rounding");
    let ty = cx.ty(op.result);
    replace(match inner.operands.first() {
        Some(&input) if is_quantized(&cx.ty(input)) => cx.build(tfl::Dequantize { input }, ty),
        Some(&input) => input,
        None => cx.fold(&cx.body()[op.id], &ty, Eagerness::Insistent)?,
    })
}

/// `dequantize(quantize(x))` → `x`, but not at an input or an output, which a later pass may retype.
fn drop_inner_annotation(cx: &Cx<'_>, op: Match<tfl::Dequantize>) -> Rewrite {
    let end = cx.body().terminator(Body::ENTRY);
    let is_input =
        cx.def::<tfl::Quantize>(op.input).is_ok_and(|it| cx.def::<Op>(it.input).is_err());
    guard!(!is_input && cx.users(op.result) != end.as_slice());
    drop_annotation(cx, op)
}

/// A layer on floats and quantized values → `quantize(layer(dequantize(q)…))`.
fn decompose_hybrid(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    guard!(tfl::layer_operands(op.kind).is_some() || op.kind == tfl::Conv3d::KIND);
    let types: Vec<Type> = op.operands.iter().chain(&op.results).map(|&it| cx.ty(it)).collect();
    guard!(types.iter().any(is_float) && types.iter().any(is_quantized));
    let real = |ty: Type| match ty.quantization() {
        _ if !is_quantized(&ty) => ty,
        known => ty.with_element(known.map_or(DType::F32, |it| it.expressed)),
    };
    let operand = |&input: &Value| match is_quantized(&cx.ty(input)) {
        true => cx.build(tfl::Dequantize { input }, real(cx.ty(input))),
        false => input,
    };
    let qtype = cx.ty(op.result);
    let input = cx.build(op.with_operands(op.operands.iter().map(operand)), real(qtype.clone()));
    replace(match is_quantized(&qtype) {
        true => cx.quantize(input, qtype),
        false => input,
    })
}
