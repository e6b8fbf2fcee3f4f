//! The optimizations of LiteRT's converter that `build` does in other ways.

pub(crate) mod order;
pub(crate) mod rank;

use reknit_passes::{optimize::transpose::sink_transpose, prelude::*};
use reknit_rewrite::{Action, Pass};

pub(crate) static PUSH_TRANSPOSES: Pass = Pass {
    name: "tfl-push-transpose-through-ewise",
    summary: "Moves transposes below the arithmetic on them.",
    action: Action::Rules(&[rules![push_transpose]]),
    ..Pass::PLAIN
};

/// `transpose(x) ∘ y` → `transpose(x ∘ y)`, unless the transpose would then move more elements.
fn push_transpose(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let transposes = || op.operands.iter().filter(|&&it| cx.def::<tfl::Transpose>(it).is_ok());
    guard!(transposes().next().is_some());
    require!(
        transposes().any(|&it| cx.ty(it).shape() == cx.ty(op.result).shape()),
        "the result is larger than what is transposed"
    );
    sink_transpose(cx, cx.op(op.id)?)
}
