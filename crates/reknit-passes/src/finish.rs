//! The last passes of every build. An app picks its runtime afterwards, so these leave no op that any
//! runtime would take and then misread. The table in `reknit-runtimes` says which those are.
//!
//! They undo some of what earlier passes saved, so no pass that saves ops may follow them.

mod gpu;
mod in_place;
mod masks;
mod raise;

use reknit_rewrite::{Action, Pass};
use reknit_runtimes::Node;

use crate::{optimize, prelude::*};

pub static AVOID_GPU_MISREADINGS: Pass = Pass {
    name: "avoid-gpu-misreadings",
    summary: "Gives each op that a GPU would misread a form that it reads rightly, or else declines.",
    action: Action::Rules(&[optimize::MERGE_RESHAPES, masks::RULES, gpu::RULES]),
    ..Pass::PLAIN
};

pub(crate) static COPY_OVERWRITTEN: Pass = Pass {
    name: "copy-overwritten-operands",
    summary: "Copies each tensor that LiteRT would overwrite while an op has yet to read it.",
    action: Action::Rules(&[in_place::RULES]),
    folds: false,
    ..Pass::PLAIN
};

/// The op as the table of runtimes sees it.
pub(crate) fn node<'a>(cx: &Cx<'a>, id: reknit_ir::OpId) -> Attempt<Node<'a>> {
    guard!(cx.body()[id].kind.builtin.is_some());
    Node::new(cx.body(), cx.uses(), &cx.body()[id]).ok_or(NoMatch)
}
