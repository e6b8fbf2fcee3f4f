//! Composites: groups of ops with a name, which LiteRT may have as one op.

mod images;
mod marks;
mod named;
mod resize;

use reknit_rewrite::{Action, Pass};

pub static BUILD_COMPOSITES: Pass = Pass {
    name: "build-stablehlo-composite",
    summary: "Makes a composite of the ops between litert-torch's `mark_tensor` calls.",
    action: Action::Custom(marks::run),
    steps: &[marks::OUTLINE, marks::REMOVE],
    ..Pass::PLAIN
};

pub static LOWER_COMPOSITES: Pass = Pass {
    name: "composite-lowering",
    summary: "Replaces the composites that LiteRT has as builtin ops.",
    action: Action::Rules(&[named::RULES, images::RULES, resize::RULES]),
    folds: false,
    is_verbatim: true,
    ..Pass::PLAIN
};
