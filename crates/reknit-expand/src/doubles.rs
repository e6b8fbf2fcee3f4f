//! Arithmetic in `f64`, for which LiteRT has no kernels.
//!
//! What leads from integers to integers is computed in `i64`, and all else in `f32`. Inputs, outputs
//! and variables keep their types, and ops on constants have folded in `f64` before.

mod integers;

use reknit_ir::{BlockId, Body, OpId, OpKind, Traits, chlo, func};
use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName};
use reknit_tensor::Tensor;
use rustc_hash::FxHashSet;

use crate::is_cast;

pub static NARROW_DOUBLES: Pass = Pass {
    name: "narrow-doubles",
    summary: "Computes in `i64` or in `f32` what the model computes in `f64`.",
    action: Action::Sequence(&[
        Action::Rules(&[integers::RULES]),
        Action::Both(narrow, &[rules![skip_double]]),
    ]),
    steps: &[NARROW],
    ..Pass::PLAIN
};

/// An op on `f64` → the same on `f32`.
const NARROW: RuleName = RuleName("compute_in_f32");

reknit_ir::families! {
    /// A conversion to another element type, in any dialect.
    Cast = is_cast;
}

fn is_double(body: &Body, value: Value) -> bool {
    body[value].dtype() == Some(DType::F64)
}

fn narrow(editor: &mut Editor<'_>, _: &dyn Env) {
    if let Some(cast) = integers::inexact_cast(editor.body()) {
        let message = "these integers are computed from others in `f64`, which LiteRT lacks, and \
                       `f32` would not keep them exact";
        return editor.fail(cast, message.to_owned());
    }
    narrow_block(editor, Body::ENTRY, &mut FxHashSet::default());
}

/// `narrowed` holds the values that were `f64`, and have become `f32`.
fn narrow_block(editor: &mut Editor<'_>, block: BlockId, narrowed: &mut FxHashSet<Value>) {
    for id in editor.body().ops(block).collect::<Vec<_>>() {
        let (body, op) = (editor.body(), editor.body()[id].clone());
        let was_double = |value: &Value| is_double(body, *value) || narrowed.contains(value);
        if !is_cast(op.kind)
            && op.operands.iter().chain(&op.results).any(was_double)
            && editor.try_begin(NARROW, [id])
        {
            narrow_op(editor, id, narrowed);
        }
        op.regions.into_iter().for_each(|region| narrow_block(editor, region, narrowed));
    }
}

/// Whether `op` must keep its types: it is seen from outside, or it reads the bits of its numbers.
fn keeps_types(body: &Body, op: &Op) -> bool {
    #[rustfmt::skip]
    const KINDS: &[OpKind] = &[
        chlo::ConstantLike::KIND, chlo::NextAfter::KIND, func::Return::KIND, hlo::BitcastConvert::KIND,
        hlo::CustomCall::KIND, hlo::ReducePrecision::KIND, tf::Bitcast::KIND, tfl::Bitcast::KIND,
    ];
    /// These lose nothing on the way from an input to an output.
    #[rustfmt::skip]
    const RESHAPES: &[OpKind] = &[
        hlo::DynamicReshape::KIND, hlo::Reshape::KIND, tf::ExpandDims::KIND, tf::Identity::KIND,
        tf::Reshape::KIND,
    ];
    let is_quantized = |&value: &Value| body[value].quantization().is_some();
    KINDS.contains(&op.kind)
        || RESHAPES.contains(&op.kind) && is_double(body, op.operands[0])
        || op.kind.is(Traits::CONSTANT)
        || op.callee().is_some()
        || op.operands.iter().chain(&op.results).any(is_quantized)
        || !op.is_pure() && op.regions.is_empty() && !op.kind.is(Traits::TERMINATOR)
}

fn narrow_op(editor: &mut Editor<'_>, id: OpId, narrowed: &mut FxHashSet<Value>) {
    let op = editor.body()[id].clone();
    let keeps_types = keeps_types(editor.body(), &op);
    for (at, &operand) in op.operands.iter().enumerate() {
        let new = if keeps_types && narrowed.contains(&operand) {
            editor.before(id).cast(operand, DType::F64)
        } else if !keeps_types && is_double(editor.body(), operand) {
            single(&editor.before(id), operand)
        } else {
            continue;
        };
        editor.set_operand(id, at, new);
    }
    if keeps_types {
        return;
    }
    let body = editor.body();
    let arguments = op.regions.iter().flat_map(|&region| body.arguments(region));
    let defined = arguments.chain(&op.results).copied();
    for value in defined.filter(|&it| is_double(body, it)).collect::<Vec<_>>() {
        editor.retype(value, editor.body()[value].with_element(DType::F32));
        narrowed.insert(value);
    }
}

/// `double` in `f32`. A mask such as −10³⁰⁰ stays finite, and an epsilon such as 10⁻³⁰⁰ above zero.
fn single(builder: &impl Builder, double: Value) -> Value {
    match (builder.splat(double), builder.shape(double)) {
        (Ok(number), Ok(shape)) if number.is_finite() && number != 0.0 => {
            let size = number.abs().clamp(f32::MIN_POSITIVE.into(), f32::MAX.into());
            builder.build_constant(Tensor::splat(DType::F32, &shape, size.copysign(number)))
        }
        _ => builder.cast(double, DType::F32),
    }
}

/// `cast(cast(x, f64), f32)` → `cast(x, f32)`.
fn skip_double(cx: &Cx<'_>, op: Match<Cast>) -> Rewrite {
    guard!(cx.dtype(op.result)? == DType::F32 && cx.dtype(op.operands[0])? == DType::F64);
    let input = cx.def::<Cast>(op.operands[0])?.operands[0];
    cx.dtype(input)?;
    replace(cx.cast(input, DType::F32))
}
