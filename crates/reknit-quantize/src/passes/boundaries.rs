//! Integers in the places that no rule can change: the model's inputs and outputs, what loops and branches
//! hand on, and variables. Each gets a `quantize` or a `dequantize` beside it, which rules then cancel.

use reknit_ir::{Body, Element, IntoOp, OpId};
use reknit_passes::prelude::*;
use reknit_rewrite::{Directive, Editor, Env, RuleName};

/// A float input → `dequantize` of an integer one, and a float output → its `quantize`.
pub(super) const RETYPE: RuleName = RuleName("quantize_boundary");

/// A loop, a branch or an assignment of floats → one of integers.
pub(super) const CARRY: RuleName = RuleName("carry_integers");

pub(super) fn retype_model(editor: &mut Editor<'_>, env: &dyn Env) {
    let (body, directions) = (editor.body(), env.directions());
    let Some((directions, last)) = directions.zip(body.terminator(Body::ENTRY)) else { return };
    let is_asked = directions.arguments.iter().chain(&directions.results).any(Option::is_some);
    if !is_asked || !editor.try_begin(RETYPE, [last]) {
        return;
    }
    let first = editor.body().ops(Body::ENTRY).next().expect("a function has a terminator");
    let arguments = editor.body().arguments(Body::ENTRY).to_vec();
    retype(editor, &arguments, &directions.arguments, first);
    quantize_operands(editor, last, &directions.results);
}

pub(super) fn retype_state(editor: &mut Editor<'_>, env: &dyn Env) {
    let Some(directions) = env.directions() else { return };
    for (id, directive) in directions.ops.iter().enumerate().map(|(at, it)| (OpId::new(at), it)) {
        let Directive::Integer { operands, results } = directive else { continue };
        let op = &editor.body()[id];
        if op.regions.is_empty() && !op.results.is_empty() {
            continue;
        }
        let op = op.clone();
        if !editor.try_begin(CARRY, [id]) {
            return;
        }
        quantize_operands(editor, id, operands);
        for (at, &region) in op.regions.iter().enumerate() {
            let body = editor.body();
            let (first, last) = body
                .ops(region)
                .next()
                .zip(body.terminator(region))
                .expect("a region has a terminator");
            let arguments = body.arguments(region).to_vec();
            retype(editor, &arguments, results, first);
            if op.kind != tfl::While::KIND || at == 1 {
                quantize_operands(editor, last, results);
            }
        }
        let next = editor.body().next(id).expect("a block ends in a terminator");
        retype(editor, &op.results, results, next);
    }
}

fn quantize_operands(editor: &mut Editor<'_>, op: OpId, elements: &[Option<Element>]) {
    for (at, element) in elements.iter().enumerate() {
        let Some(element) = element else { continue };
        let input = editor.body()[op].operands[at];
        let qtype = editor.body()[input].with_element(element.clone());
        let quantized = editor.before(op).quantize(input, qtype);
        editor.set_operand(op, at, quantized);
    }
}

/// Makes `values` quantized ones, and gives their users the floats of those, from before `anchor`.
fn retype(editor: &mut Editor<'_>, values: &[Value], elements: &[Option<Element>], anchor: OpId) {
    for (&input, element) in values.iter().zip(elements) {
        let Some(element) = element else { continue };
        let (old, casts) = (editor.body()[input].clone(), editor.uses().users(input).to_vec());
        editor.retype(input, old.with_element(element.clone()));
        let dequantize = editor.insert(
            anchor,
            tfl::Dequantize { input }.into_op(),
            [old.with_element(DType::F32)],
        );
        let floats = editor.body()[dequantize].results[0];
        if old.dtype() == Some(DType::F32) {
            editor.replace_uses(input, floats);
            editor.set_operand(dequantize, 0, input);
            continue;
        }
        // It held bytes, which all its users cast to floats.
        for cast in casts {
            editor.replace_uses(editor.body()[cast].results[0], floats);
            editor.set_operand(cast, 0, floats);
        }
    }
}
