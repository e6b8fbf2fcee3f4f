//! Post-training quantization. What becomes of each op is decided beforehand, and comes as
//! directions; the rules here carry them out. The weights' new values are recipes like any others.

mod boundaries;
mod integers;
mod prepare;
mod storing;
mod weights;

use reknit_passes::kernels::{micro, quantized};
use reknit_rewrite::{Action, Editor, Env, Pass};

pub(crate) use self::prepare::MASK;

pub static PREPARE_INTEGERS: Pass = Pass {
    name: "prepare-integers",
    summary: "Under `--io-type`, spells divisions, masks and the like with ops that have integer kernels.",
    action: Action::Rules(&[prepare::RULES]),
    is_lossy: true,
    ..Pass::PLAIN
};

pub static QUANTIZE: Pass = Pass {
    name: "quantize",
    summary: "Quantizes each op as `--quantize` and the recipe say.",
    action: Action::Both(
        start,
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
    steps: &[boundaries::CARRY],
    ..Pass::PLAIN
};

pub static QUANTIZE_BOUNDARY: Pass = Pass {
    name: "quantize-io",
    summary: "Makes the model's inputs and outputs integers, as `--io-type` says.",
    action: Action::Both(boundaries::retype_model, &[integers::JOINING]),
    is_lossy: true,
    folds: false,
    steps: &[boundaries::RETYPE],
    ..Pass::PLAIN
};

fn start(editor: &mut Editor<'_>, env: &dyn Env) {
    if let Some((op, message)) = env.directions().and_then(|it| it.fault.clone()) {
        editor.fail(op, message);
    }
    boundaries::retype_state(editor, env);
}
