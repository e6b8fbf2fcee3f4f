//! TFR, which defines an op of TensorFlow as a composition of others.
//!
//! Each pass is a [walk](walk) with another goal. It works out all that is known before the model
//! runs: attributes, lists, shapes, branches and loops. Only ops on tensors remain.

mod boundary;
mod calls;
mod compose;
mod facts;
mod flow;
mod library;
mod raise;
mod rescale;
mod rules;
mod splice;
mod walk;

use reknit_rewrite::{Action, Pass};

pub use crate::library::read_library;
use crate::walk::Goal;

pub static PASSES: &[&Pass] =
    &[&CANONICALIZE, &DECOMPOSE, &RAISE, &REWRITE_QUANTIZED_IO, &APPLY_DEFINITIONS];

pub static CANONICALIZE: Pass = Pass {
    name: "tfr-canonicalize",
    summary: "Works out what is known of TFR's attributes, lists and shapes. In `opt`, `canonicalize` brings it along.",
    action: Action::Custom(|editor, env| walk::run(editor, env, Goal::Simplify)),
    steps: &[flow::TAKE, rescale::EXPAND],
    ..Pass::PLAIN
};

static DECOMPOSE: Pass = Pass {
    name: "tfr-decompose",
    summary: "Replaces each op that has a definition by the calls in that.",
    action: Action::Phases(
        |editor, env| walk::run(editor, env, Goal::Decompose),
        &[rules::CANONICAL, rules::RANGES],
    ),
    steps: &[compose::DECOMPOSE, compose::INLINE, flow::TAKE, flow::UNROLL, rescale::EXPAND],
    folds: false,
    ..Pass::PLAIN
};

static RAISE: Pass = Pass {
    name: "tfr-raise-to-tf",
    summary: "Replaces each `tfr.call` that has a signature by the op that it stands for.",
    action: Action::Both(|editor, env| walk::run(editor, env, Goal::Raise), rules::ALL),
    steps: &[raise::RAISE, flow::TAKE, flow::UNROLL, rescale::EXPAND],
    folds: false,
    ..Pass::PLAIN
};

static REWRITE_QUANTIZED_IO: Pass = Pass {
    name: "tfr-rewrite-quantized-io",
    summary: "Makes an entry take and give the stored values of its quantized tensors.",
    action: Action::Custom(boundary::run),
    steps: &[boundary::EXPOSE],
    ..Pass::PLAIN
};

pub static APPLY_DEFINITIONS: Pass = Pass {
    name: "apply-definitions",
    summary: "Decomposes and raises at once, with shapes, or fails. `build --definitions` runs it first.",
    action: Action::Both(|editor, env| walk::run(editor, env, Goal::Apply), rules::ALL),
    steps: &[
        compose::DECOMPOSE,
        compose::INLINE,
        raise::RAISE,
        flow::TAKE,
        flow::UNROLL,
        rescale::EXPAND,
    ],
    folds: false,
    ..Pass::PLAIN
};
