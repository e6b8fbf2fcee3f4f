//! Gives annotated calls quantized types. The other ops of TensorFlow know none, and so work on the
//! stored integers.

use reknit_ir::{OpId, Type, quant::TfStorageCast};
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env, RuleName};

use super::{
    options::{Opset, opset},
    scales::{keeps_scale, marked_calls},
};
use crate::{
    absorption::{self, ABSORB_CALL},
    noted,
};

/// `op(q…)` → `scast(op(scast(q)…))`. An average is taken in floats, and rounded.
pub(super) const STORE: RuleName = RuleName("work_on_stored_values");

pub(super) fn quantize(editor: &mut Editor<'_>, env: &dyn Env, are_weights_alone: bool) {
    let plan = if are_weights_alone { absorption::operands_alone } else { absorption::whole };
    let mut calls = marked_calls(editor);
    calls.retain(|&id| {
        let step = plan(editor, &editor.body()[id]);
        let step = noted(editor, ABSORB_CALL, id, step);
        step.is_some_and(|it| absorption::take(editor, ABSORB_CALL, id, it))
    });
    if are_weights_alone || !editor.allows(STORE) {
        return;
    }
    let calls = Some(&calls[..]).filter(|_| opset(env.options()) == Opset::Xla);
    for id in absorption::spread(editor, keeps_scale, calls) {
        work_on_storage(editor, id);
    }
}

pub(super) fn stored(ty: &Type) -> Type {
    ty.quantization().map_or_else(|| ty.clone(), |it| ty.with_element(it.storage))
}

fn work_on_storage(editor: &mut Editor<'_>, id: OpId) {
    let op = editor.body()[id].clone();
    let ty = editor.body()[op.results[0]].clone();
    editor.begin(STORE, [id]);
    let (cursor, mut operands) = (editor.before(id), op.operands.clone());
    for operand in &mut operands {
        let own = cursor.ty(*operand);
        if own.quantization().is_some() {
            *operand = cursor.build(TfStorageCast { input: *operand }, stored(&own));
        }
    }
    let input = if op.kind == tf::AvgPool::KIND {
        let cast = |x, ty| cursor.build(tf::Cast { x, Truncate: false }, ty);
        let [from, to] = [&cursor.ty(operands[0]), &ty].map(|it| it.with_element(DType::F32));
        let x = cursor.build(op.with_operands([cast(operands[0], from)]), to.clone());
        cast(cursor.build(tf::Round { x }, to), stored(&ty))
    } else {
        cursor.build(op.with_operands(operands), stored(&ty))
    };
    let result = cursor.build(TfStorageCast { input }, ty);
    editor.replace(id, &[result]);
}
