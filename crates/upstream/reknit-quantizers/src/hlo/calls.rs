//! Replaces the annotated calls of lifted functions by calls of quantized ones.

use reknit_ir::{Body, Header, IntoOp, OpId, Type, func};
use reknit_litert::propagation::Absorption;
use reknit_passes::prelude::*;
use reknit_rewrite::{Editor, Env};

use super::{
    function,
    method::{METHOD, Method},
    scales::keeps_scale,
};
use crate::{
    absorption::{self, ABSORB_CALL},
    lifting::{is_quantizable, quantized_name},
    noted,
};

pub(super) fn quantize(editor: &mut Editor<'_>, env: &dyn Env) {
    let mut calls = Vec::new();
    for id in editor.body().walk(Body::ENTRY) {
        let op = &editor.body()[id];
        if op.kind == tf::XlaCallModule::KIND && is_quantizable(op) && editor.allows(ABSORB_CALL) {
            let call = quantize_call(editor, env, id);
            calls.extend(noted(editor, ABSORB_CALL, id, call));
        }
    }
    for id in absorption::spread(editor, keeps_scale, Some(&calls)) {
        retype_reducer(editor, id);
    }
}

/// Gives the new call.
fn quantize_call(editor: &mut Editor<'_>, env: &dyn Env, id: OpId) -> Attempt<OpId> {
    let op = editor.body()[id].clone();
    let step = match Method::of(&op) {
        Method::None => return Err(blocked!("its method is `no_quantization`")),
        Method::WeightOnly => absorption::operands_alone(editor, &op)?,
        Method::StaticRange => absorption::whole(editor, &op)?,
    };
    let entry = tf::XlaCallModule::entry(&op);
    let Some((lifted, entry)) = entry.and_then(|it| Some((env.callee(&it)?, it))) else {
        // A call that takes nothing quantized only has its results rounded, whatever it runs.
        if *step.operands != *op.operands {
            editor.fail(id, "Failed to find a valid entry function".to_owned());
            return Err(NoMatch);
        }
        absorption::take(editor, ABSORB_CALL, id, step);
        return Ok(id);
    };
    let (arguments, results) = signature(editor.body(), &op, &step);
    let header = Header::private(quantized_name(&env.name(&entry)));
    let function = function::quantized(&lifted, arguments, &results, header, id)?;
    let callee = env.outlined(editor.outlined.len() as u32);
    editor.outlined.push(function);

    let call = func::Call { arguments: step.operands[..].into(), callee }.into_op();
    absorption::take(editor, ABSORB_CALL, id, step);
    Ok(editor.replace_op_as(id, call.with_attr(METHOD, op.attrs.get(METHOD).cloned()), results))
}

/// The types that `call` has after `step`.
fn signature(body: &Body, call: &Op, step: &Absorption) -> (Vec<Type>, Vec<Type>) {
    let result = |&value: &Value| {
        step.results.iter().find(|it| it.0 == value).map_or(&body[value], |it| &it.1).clone()
    };
    (body.types(&step.operands), call.results.iter().map(result).collect())
}

/// Gives the scalars in the region of an op the elements of its result.
fn retype_reducer(editor: &mut Editor<'_>, id: OpId) {
    let (body, op) = (editor.body(), &editor.body()[id]);
    let Some(&region) = op.regions.first() else { return };
    let scalar = body[op.results[0]].with_shape(&[]);
    for value in [body.arguments(region), body.results(region)].concat() {
        editor.retype(value, scalar.clone());
    }
}
