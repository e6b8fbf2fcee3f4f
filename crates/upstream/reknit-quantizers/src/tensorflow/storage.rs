//! Replaces quantized types by the integers that store them, and their casts by calls of the library.

use reknit_ir::{
    Body, OpId, Type,
    quant::{Cast, Direction},
};
use reknit_litert::propagation::{Grid, floats, is_quantized};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, MemberId, Miss, RuleName};

use super::{
    calls::stored,
    composites::Quantizer,
    function::{Signature, parameters, require_bytes},
    library::{DEQUANTIZE, Library, QUANTIZE},
    scales::is_marked_call,
};
use crate::layer::Layer;

/// `qcast` and `dcast` → calls of the library, or a constant of integers; `scast` → its operand.
pub(super) const LOWER: RuleName = RuleName("lower_to_storage");

pub(super) fn lower(quantizer: &mut Quantizer<'_, '_>, member: MemberId) {
    // The types as they were, since each value has become integers by the time that it is used.
    let old = quantizer.module[member].body().clone();
    for id in old.walk(Body::ENTRY) {
        let op = &old[id];
        if !op.operands.iter().chain(&op.results).any(|&it| is_quantized(&old[it])) {
            continue;
        }
        if let Err(miss) = lower_op(quantizer, member, &old, id) {
            let reason =
                if let Miss::Blocked(it) = miss { it } else { "its types do not fit".to_owned() };
            let message = format!("cannot make TensorFlow's ops of this `{}`: {reason}", op.kind);
            return quantizer.module[member].editor.fail(id, message);
        }
    }
}

fn lower_op(
    quantizer: &mut Quantizer<'_, '_>,
    member: MemberId,
    old: &Body,
    id: OpId,
) -> Attempt<()> {
    let (op, Quantizer { module, library, .. }) = (&old[id], &mut *quantizer);
    let (env, editor) = (module[member].env, &mut module[member].editor);
    let is_ready = |&value: &Value| !is_quantized(&editor.body()[value]);
    require!(editor.body()[id].operands.iter().all(is_ready), "it takes a quantized argument");
    let is_plain = |&value: &Value| {
        let ty = &old[value];
        ty.quantization().map_or(!is_quantized(ty), |it| {
            it.expressed == DType::F32 && [DType::I8, DType::I32].contains(&it.storage)
        })
    };
    require!(
        op.operands.iter().chain(&op.results).all(is_plain),
        "only `f32` that is stored in `i8` or `i32` is supported"
    );
    if let Some(Cast { input, direction }) = op.view() {
        editor.begin(LOWER, [id]);
        let types = [&old[input], &old[op.results[0]]];
        let result = lower_cast(editor, env, library, id, direction, types)?;
        editor.replace(id, &[result]);
        return Ok(());
    }
    require!(is_marked_call(op) && op.results.len() == 1, "it has quantized types");
    let layer = Layer::called_by(env, op).ok_or_else(|| blocked!("its function is no layer"))?;
    let port = |&value: &Value| (stored(&old[value]), Grid::of(&old[value]));
    let signature = Signature {
        operands: op.operands.iter().map(port).collect(),
        result: port(&op.results[0]),
    };
    quantizer.replace_call(member, id, &layer, &signature).map(drop)
}

fn lower_cast(
    editor: &mut Editor<'_>,
    env: &dyn Env,
    library: &Library,
    id: OpId,
    direction: Direction,
    [from, to]: [&Type; 2],
) -> Attempt<Value> {
    let mut value = editor.body()[id].operands[0];
    if direction == Direction::Storage {
        guard!(stored(from) == stored(to));
        return Ok(value);
    }
    let mut convert = |editor: &mut Editor<'_>, name: &str, grid: &Grid, ty: Type| {
        let [scale, zero_point] = parameters(grid).map(|it| editor.before(id).tf_constant(it));
        value = editor.before(id).build(library.call(name, &[value, scale, zero_point])?, ty);
        Attempt::Ok(value)
    };
    let (real, target) = (floats(editor, env, editor.body()[id].operands[0]), Grid::of(to));
    if let Some((real, grid)) = real.zip(target.as_ref()) {
        return Ok(editor.before(id).tf_constant(grid.quantize(&real).ok_or(NoMatch)?));
    }
    let mut result = Err(NoMatch);
    if let Some(grid) = Grid::of(from) {
        let is_last = |axis| from.shape().is_some_and(|it| it.len() == axis + 1);
        require!(
            grid.bits == 8 && grid.axis.is_none_or(is_last),
            "only `i8` is dequantized, with its scales along the last axis"
        );
        result = Ok(convert(editor, DEQUANTIZE, &grid, to.with_element(DType::F32))?);
    }
    if let Some(grid) = target {
        require_bytes(&grid)?;
        result = convert(editor, QUANTIZE, &grid, stored(to));
    }
    result
}
