//! Post-training quantization. What becomes of each op is decided beforehand, and comes as
//! directions; the rules here carry them out. The weights' new values are recipes like any others.

mod integers;
mod weights;

use reknit_ir::{Body, IntoOp};
use reknit_passes::{
    kernels::{micro, quantized},
    prelude::*,
};
use reknit_rewrite::{Action, Editor, Env, Pass, RuleName};

pub static QUANTIZE: Pass = Pass {
    name: "quantize",
    summary: "Quantizes each op as `--quantize` and the recipe say.",
    action: Action::Both(
        report_fault,
        &[
            micro::GUARD_REMOVAL,
            integers::RULES,
            weights::RULES,
            integers::JOINING,
            quantized::IN_INTEGERS,
        ],
    ),
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub static QUANTIZE_BOUNDARY: Pass = Pass {
    name: "quantize-io",
    summary: "Makes the model's inputs and outputs integers, as `--io-type` says.",
    action: Action::Both(retype_boundary, &[integers::JOINING]),
    is_lossy: true,
    folds: false,
    steps: &[RETYPE],
    ..Pass::PLAIN
};

/// A float input → `dequantize` of an integer one, and a float output → its `quantize`.
const RETYPE: RuleName = RuleName("quantize_boundary");

fn report_fault(editor: &mut Editor<'_>, env: &dyn Env) {
    if let Some((op, message)) = env.directions().and_then(|it| it.fault.clone()) {
        editor.fail(op, message);
    }
}

fn retype_boundary(editor: &mut Editor<'_>, env: &dyn Env) {
    let (body, directions) = (editor.body(), env.directions());
    let ends = body.ops(Body::ENTRY).next().zip(body.terminator(Body::ENTRY));
    let Some((directions, (first, last))) = directions.zip(ends) else { return };
    let is_asked = directions.arguments.iter().chain(&directions.results).any(Option::is_some);
    if !is_asked || !editor.allows(RETYPE) {
        return;
    }
    editor.begin(RETYPE, [last]);
    for (at, element) in directions.arguments.iter().enumerate() {
        let (Some(element), input) = (element, editor.body().arguments(Body::ENTRY)[at]) else {
            continue;
        };
        let floats = editor.body()[input].clone();
        editor.retype(input, floats.with_element(element.clone()));
        let dequantize = editor.insert(first, tfl::Dequantize { input }.into_op(), [floats]);
        editor.replace_uses(input, editor.body()[dequantize].results[0]);
        editor.set_operand(dequantize, 0, input);
    }
    let mut results = editor.body()[last].operands.clone();
    for (input, element) in results.iter_mut().zip(&directions.results) {
        let Some(element) = element else { continue };
        let qtype = editor.body()[*input].with_element(element.clone());
        let quantize = tfl::Quantize { input: *input, qtype: qtype.clone() };
        let quantize = editor.insert(last, quantize.into_op(), [qtype]);
        *input = editor.body()[quantize].results[0];
    }
    editor.edit(|body| body.operands_mut(last).copy_from_slice(&results));
}
