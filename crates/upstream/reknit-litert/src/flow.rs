//! TensorFlow's control flow, variables and tensor lists. Unlike `build`, these passes leave the
//! functions of loops and branches apart.

mod custom;
mod functional;
mod invariants;
mod lists;
mod outline;
mod shapes;
mod variables;

use reknit_passes::import::tensorflow::flow::{self, loops};
use reknit_rewrite::{Action, Pass};

pub(crate) static INFER_SHAPES: Pass = Pass {
    name: "tf-shape-inference",
    summary: "Infers shapes, also in the functions that just one op calls.",
    action: Action::Module(shapes::run),
    steps: &[reknit_passes::shapes::FIX],
    ..Pass::PLAIN
};

pub(crate) static LEGALIZE_WHILE: Pass = Pass {
    name: "tfl-legalize-tf-while",
    summary: "Turns `tf.While` into a `tfl.while` whose regions call its functions.",
    action: Action::Module(functional::legalize_while),
    steps: &[flow::functional::CONVERT],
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
    action: Action::Custom(invariants::hoist),
    steps: &[invariants::HOIST],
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
    steps: &[flow::variables::KEEP],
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
