//! The quantizer for TensorFlow's own ops. Its lifted functions are called by `tf.PartitionedCall`.

mod calls;
mod composites;
mod einsum;
mod function;
mod fusion;
mod halves;
mod hybrid;
mod library;
mod options;
mod resources;
mod scales;
mod spots;
mod storage;
mod tidy;

use reknit_litert::propagation::PROPAGATE;
use reknit_passes::cleanup::casts::RULES as CANCEL_CASTS;
use reknit_rewrite::{Action, Pass};

use self::options::{CALIBRATED, METHOD, MIN_ELEMENTS, OPSET, PER_CHANNEL, WEIGHTS_ALONE};
use crate::{absorption, annotation, lifting};

pub(crate) static WIDEN_BF16: Pass = Pass {
    name: "quant-cast-bf16-ops-to-f32",
    summary: "Computes in `f32` what TensorFlow's ops computed in `bf16`.",
    action: Action::Rules(&[halves::RULES]),
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static PREPARE_LIFTING: Pass = Pass {
    name: "quant-prepare-lifting",
    summary: "Folds batch norms, factors and terms into the layers of TensorFlow before them.",
    action: Action::Both(
        options::check,
        &[tidy::CONSTANTS, tidy::RULES, einsum::RULES, fusion::RULES],
    ),
    options: &[&OPSET],
    ..Pass::PLAIN
};

pub(crate) static LIFT: Pass = Pass {
    name: "quant-lift-quantizable-spots-as-functions",
    summary: "Moves each layer of TensorFlow, with its bias and activation, into a function of its own.",
    action: Action::Module(|module| {
        if options::check_all(module) {
            spots::LIFTER.run(module);
        }
    }),
    options: &[&OPSET],
    steps: &[lifting::LIFT, lifting::MARK],
    ..Pass::PLAIN
};

pub(crate) static PREPARE: Pass = Pass {
    name: "quant-prepare-quantize",
    summary: "Annotates each value whose scale follows from a range, a constant or its neighbours.",
    action: Action::Both(
        |editor, env| scales::annotate(editor, env, env.options().flag(&CALIBRATED)),
        &[annotation::MERGING, scales::RULES],
    ),
    options: &[&CALIBRATED, &PER_CHANNEL],
    steps: annotation::STEPS,
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static PREPARE_WEIGHTS: Pass = Pass {
    name: "quant-prepare-quantize-drq",
    summary: "Annotates the constant weights of each lifted layer, and nothing else.",
    action: Action::Both(scales::annotate_weights, &[scales::RULES]),
    options: &[&PER_CHANNEL, &MIN_ELEMENTS],
    steps: &[PROPAGATE],
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static QUANTIZE: Pass = Pass {
    name: "quant-quantize",
    summary: "Gives annotated calls quantized types, and lets ops that keep the scale work on integers.",
    action: Action::Sequence(&[
        Action::Custom(options::check),
        Action::Both(
            |editor, env| calls::quantize(editor, env, env.options().flag(&WEIGHTS_ALONE)),
            &[CANCEL_CASTS, annotation::DROPPING],
        ),
    ]),
    options: &[&OPSET, &WEIGHTS_ALONE],
    steps: &[absorption::ABSORB_CALL, absorption::ABSORB_MOVE, calls::STORE],
    is_lossy: true,
    folds: false,
    ..Pass::PLAIN
};

pub(crate) static INSERT_LIBRARY: Pass = Pass {
    name: "quant-insert-quantized-functions",
    summary: "Adds the functions that quantized layers call to convert between floats and integers.",
    action: Action::Module(library::insert),
    options: &[&METHOD, &OPSET],
    ..Pass::PLAIN
};

pub(crate) static QUANTIZE_COMPOSITES: Pass = Pass {
    name: "quant-quantize-composite-functions",
    summary: "Calls a quantized function for each lifted layer, and leaves only TensorFlow's own ops.",
    action: Action::Module(composites::quantize),
    options: &[&METHOD, &OPSET, &PER_CHANNEL, &MIN_ELEMENTS],
    steps: &[composites::REPLACE, storage::LOWER],
    is_lossy: true,
    ..Pass::PLAIN
};

pub(crate) static MERGE_RESOURCES: Pass = Pass {
    name: "quant-merge-duplicate-resource-ops",
    summary: "Merges the islands of a graph that give the same variable or table.",
    action: Action::Custom(resources::merge),
    steps: &[resources::MERGE],
    ..Pass::PLAIN
};

pub(crate) static REMOVE_INITIAL_VALUES: Pass = Pass {
    name: "quant-remove-var-init-by-const",
    summary: "Leaves it to a checkpoint to give variables their first values.",
    action: Action::Custom(resources::remove_initial_values),
    steps: &[resources::REMOVE],
    ..Pass::PLAIN
};
