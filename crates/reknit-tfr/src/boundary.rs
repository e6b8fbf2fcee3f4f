//! Definitions compute on stored values, so a function that only casts its quantized arguments and
//! results can take and give those.

use reknit_ir::{Body, OpId, Type, Value, tfr};
use reknit_rewrite::{Builder, Editor, Env, RuleName};

use crate::facts::Facts;

/// A quantized argument or result that a `tfr.cast` takes or gives → its stored values.
pub(crate) const EXPOSE: RuleName = RuleName("expose_stored_values");

pub(crate) fn run(editor: &mut Editor<'_>, env: &dyn Env) {
    let body = editor.body();
    // Its callers would no longer fit.
    let Some(end) = body.terminator(Body::ENTRY).filter(|_| env.is_entry()) else { return };
    let stored = |value: Value| Some(body[value].with_element(body[value].quantization()?.storage));
    let mut arguments: Vec<(OpId, Value, Type)> = Vec::new();
    for (argument, ty) in
        body.arguments(Body::ENTRY).iter().filter_map(|&it| Some((it, stored(it)?)))
    {
        match editor.uses().users(argument) {
            &[user] if body[user].kind == tfr::Cast::KIND => arguments.push((user, argument, ty)),
            _ => {
                let ty = &body[argument];
                return editor.fail(None, format!(
                    "The argument with type {ty} should have one user, which should be tfr.cast."
                ));
            }
        }
    }
    let mut results: Vec<(usize, tfr::Cast, Type)> = Vec::new();
    for (at, &result) in body[end].operands.iter().enumerate() {
        let Some(ty) = stored(result) else { continue };
        let Some(cast) = editor.definer(result).and_then(|it| it.view()) else {
            let message = "The producer of quantized type result should be a tfr.cast op.";
            return editor.fail(editor.uses().def(result), message.to_owned());
        };
        results.push((at, cast, ty));
    }

    for (user, argument, ty) in arguments {
        if editor.try_begin(EXPOSE, [user]) {
            editor.retype(argument, ty);
        }
    }
    for (at, cast, ty) in results {
        let Some(old) = editor.uses().def(editor.body()[end].operands[at]) else { continue };
        if editor.try_begin(EXPOSE, [old]) {
            let new = editor.before(end).build(cast, ty);
            editor.set_operand(end, at, new);
            editor.erase_if_dead(old);
        }
    }
}
