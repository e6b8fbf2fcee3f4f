//! TensorFlow's graphs, control flow, variables and tensor lists.
//!
//! Every loop and branch is first brought into the entry as a region, so that all that follows works
//! on one body.

mod counters;
pub mod custom;
mod executor;
mod forward;
pub mod functional;
pub mod lists;
pub mod loops;
mod spare;
pub mod variables;
mod weights;

use reknit_rewrite::{Action, Pass};

use crate::{cleanup::inline, shapes};

pub static BREAK_ISLANDS: Pass = Pass {
    name: "tf-executor-to-functional-conversion",
    summary: "Takes the ops of a TensorFlow graph out of their islands.",
    action: Action::Custom(executor::run),
    steps: &[executor::BREAK],
    ..Pass::PLAIN
};

pub static CONVERT_CONTROL_FLOW: Pass = Pass {
    name: "convert-tf-control-flow",
    summary: "Turns TensorFlow's loops and branches into ops that hold their functions as regions.",
    action: Action::Custom(functional::convert),
    steps: &[functional::CONVERT, inline::INLINE],
    drops_unused_functions: true,
    ..Pass::PLAIN
};

pub static FORWARD_VALUES: Pass = Pass {
    name: "forward-tf-values",
    summary: "Lets ops use a value directly, and not as identities and loops hand it on.",
    action: Action::Custom(forward::run),
    steps: &[forward::FORWARD],
    ..Pass::PLAIN
};

pub static RESOLVE_VARIABLES: Pass = Pass {
    name: "resolve-tf-variables",
    summary: "Makes constants of the variables that no entry writes, and LiteRT's variables of the others.",
    action: Action::Module(variables::resolve),
    steps: &[variables::FREEZE, variables::KEEP, variables::INITIALIZE],
    ..Pass::PLAIN
};

pub static RESOLVE_OR_LEAVE_VARIABLES: Pass = Pass {
    name: "resolve-or-leave-tf-variables",
    summary: "Resolves variables under `--tf-ops select`: one that an op without a builtin takes stays TensorFlow's.",
    action: Action::Module(variables::resolve_or_leave),
    steps: &[variables::FREEZE, variables::KEEP, variables::INITIALIZE],
    ..Pass::PLAIN
};

pub static STACK_LISTS: Pass = Pass {
    name: "stack-tensor-lists",
    summary: "Infers shapes, and holds each tensor list as the tensor whose rows are its items.",
    action: Action::Both(lists::stack, &[lists::RULES]),
    steps: &[shapes::FIX],
    ..Pass::PLAIN
};

pub static SIMPLIFY_CONTROL_FLOW: Pass = Pass {
    name: "simplify-control-flow",
    summary: "Takes the branches that are known, and drops what loops compute in vain.",
    action: Action::Both(loops::simplify, &[functional::RULES, weights::RULES]),
    steps: &[loops::TAKE, loops::REDUCE, forward::FORWARD, counters::MERGE, spare::SPARE],
    ..Pass::PLAIN
};

pub static KEEP_AS_CUSTOM: Pass = Pass {
    name: "keep-tf-as-custom-ops",
    summary: "Writes the ops of TensorFlow that are left as custom ops, under `--tf-ops custom`.",
    action: Action::Custom(custom::keep_as_custom),
    steps: &[custom::AS_CUSTOM],
    ..Pass::PLAIN
};

pub static KEEP_AS_SELECT: Pass = Pass {
    name: "keep-tf-as-select-ops",
    summary: "Writes the ops of TensorFlow that are left as Select TF ops, under `--tf-ops select`.",
    action: Action::Custom(custom::keep_as_select),
    steps: &[custom::AS_SELECT],
    ..Pass::PLAIN
};
