//! TensorFlow's graphs, control flow, variables and tensor lists.
//!
//! `build` first brings every loop and branch into the entry as a region, so that all that follows
//! works on one body. Upstream's passes of the same jobs leave the functions apart.

mod build;
mod counters;
mod custom;
mod executor;
mod forward;
mod functional;
mod lists;
mod loops;
mod outline;
mod shapes;
mod spare;
mod variables;
mod weights;

use reknit_rewrite::{Action, Pass};

pub(crate) static BREAK_ISLANDS: Pass = Pass {
    name: "tf-executor-to-functional-conversion",
    summary: "Takes the ops of a TensorFlow graph out of their islands.",
    action: Action::Custom(executor::run),
    steps: &[executor::BREAK],
    ..Pass::PLAIN
};

pub(crate) static CONVERT_CONTROL_FLOW: Pass = Pass {
    name: "convert-tf-control-flow",
    summary: "Turns TensorFlow's loops and branches into ops that hold their functions as regions.",
    action: Action::Custom(functional::convert),
    steps: &[functional::CONVERT, crate::general::inline::INLINE],
    drops_unused_functions: true,
    ..Pass::PLAIN
};

pub(crate) static FORWARD_VALUES: Pass = Pass {
    name: "forward-tf-values",
    summary: "Lets ops use a value directly, and not as identities and loops hand it on.",
    action: Action::Custom(forward::run),
    steps: &[forward::FORWARD],
    ..Pass::PLAIN
};

pub(crate) static RESOLVE_VARIABLES: Pass = Pass {
    name: "resolve-tf-variables",
    summary: "Makes constants of the variables that no entry writes, and LiteRT's variables of the others.",
    action: Action::Module(variables::resolve),
    steps: &[variables::FREEZE, variables::KEEP, variables::INITIALIZE],
    ..Pass::PLAIN
};

pub(crate) static STACK_LISTS: Pass = Pass {
    name: "stack-tensor-lists",
    summary: "Infers shapes, and holds each tensor list as the tensor whose rows are its items.",
    action: Action::Both(lists::stack, &[lists::RULES]),
    steps: &[crate::refine::FIX],
    ..Pass::PLAIN
};

pub(crate) static SIMPLIFY_CONTROL_FLOW: Pass = Pass {
    name: "simplify-control-flow",
    summary: "Takes the branches that are known, and drops what loops compute in vain.",
    action: Action::Both(loops::simplify, &[functional::RULES, weights::RULES]),
    steps: &[loops::TAKE, loops::REDUCE, forward::FORWARD, counters::MERGE, spare::SPARE],
    ..Pass::PLAIN
};

pub(crate) static INFER_SHAPES: Pass = Pass {
    name: "tf-shape-inference",
    summary: "Infers shapes, also in the functions that just one op calls.",
    action: Action::Module(shapes::run),
    steps: &[crate::refine::FIX],
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_WHILE: Pass = Pass {
    name: "tfl-legalize-tf-while",
    summary: "Turns `tf.While` into a `tfl.while` whose regions call its functions.",
    action: Action::Module(functional::legalize_while),
    steps: &[functional::CONVERT],
    ..Pass::PLAIN
};

pub(crate) static OPTIMIZE_FUNCTIONAL_OPS: Pass = Pass {
    name: "tfl-optimize-functional-ops",
    summary: "Inlines the branch of a `tf.If` or `tf.Case` that is known, and drops one that does nothing.",
    action: Action::Both(functional::optimize, &[]),
    steps: &[functional::FOLD],
    ..Pass::PLAIN
};

pub(crate) static REDUCE_WHILE: Pass = Pass {
    name: "tfl-reduce-while",
    summary: "Drops the values of a loop that nothing after it depends on.",
    action: Action::Custom(loops::reduce),
    steps: &[loops::REDUCE],
    ..Pass::PLAIN
};

pub(crate) static HOIST_INVARIANTS: Pass = Pass {
    name: "loop-invariant-code-motion",
    summary: "Moves the ops that give the same in each turn of a loop before it.",
    action: Action::Custom(loops::hoist),
    steps: &[loops::HOIST],
    ..Pass::PLAIN
};

pub(crate) static OUTLINE_WHILE: Pass = Pass {
    name: "tfl-while-loop-outline",
    summary: "Makes a function of each region of a `tfl.while`.",
    action: Action::Module(outline::loops),
    steps: &[outline::OUTLINE],
    ..Pass::PLAIN
};

pub(crate) static OUTLINE_IF: Pass = Pass {
    name: "tfl-if-outline",
    summary: "Makes a function of each region of a `tfl.if`.",
    action: Action::Module(outline::branches),
    steps: &[outline::OUTLINE],
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_VARIABLES: Pass = Pass {
    name: "tfl-legalize-variables-tf",
    summary: "Turns the handles, reads and assignments of variables into builtin ops.",
    action: Action::Module(variables::legalize),
    steps: &[variables::KEEP],
    ..Pass::PLAIN
};

pub(crate) static LOWER_STATIC_LISTS: Pass = Pass {
    name: "tfl-lower-static-tensor-list",
    summary: "Turns tensor lists into tensors, and their ops into other ops of TensorFlow.",
    action: Action::Module(lists::functional::run),
    options: lists::functional::OPTIONS,
    steps: &[lists::functional::LOWER],
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_LISTS: Pass = Pass {
    name: "tfl-legalize-tensorlist",
    summary: "Turns the ops on tensor lists into LiteRT's custom ops for them, if it has one for each.",
    action: Action::Module(lists::custom::run),
    steps: &[lists::custom::LEGALIZE],
    ..Pass::PLAIN
};

pub(crate) static RAISE_CUSTOM_OPS: Pass = Pass {
    name: "tfl-raise-custom-ops",
    summary: "Wraps each `tf` op that is not TensorFlow's own in a `tfl.custom_tf`.",
    action: Action::Custom(custom::raise),
    options: &[&custom::TARGETS],
    steps: &[custom::RAISE],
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
