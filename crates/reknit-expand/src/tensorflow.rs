//! The ops of TensorFlow that `convert-tf` has no builtin op for: gradients, optimizers, the ops of
//! detectors, tables and strings.
//!
//! The ops on resources go first, while the handles are still TensorFlow's. They leave pure ops, which
//! [`EXPAND_TF`] replaces once the shapes are known.

mod call;
mod gradients;
mod images;
mod indices;
mod norms;
mod optimizers;
mod random;
mod strings;
mod tables;
mod updates;
mod windows;

use reknit_ir::OpKind;
use reknit_passes::shapes;
use reknit_rewrite::{Action, Editor, Env, Pass};

use self::prelude::*;

mod prelude {
    pub(super) use reknit_passes::{
        prelude::*,
        shared::expr::{Expr, Size},
    };

    pub(super) use super::call::{Call, Formulas, Results};
}

pub static RESOLVE_TABLES: Pass = Pass {
    name: "resolve-tf-tables",
    summary: "Makes LiteRT's hash tables of the tables with string keys, and constants of the others.",
    action: Action::Module(tables::resolve),
    steps: &[tables::RESOLVE],
    ..Pass::PLAIN
};

pub static SPLIT_UPDATES: Pass = Pass {
    name: "split-tf-updates",
    summary: "Splits an optimizer's step, or a scatter into a variable, into reads, a pure op and assignments.",
    action: Action::Custom(updates::split),
    steps: &[updates::SPLIT],
    ..Pass::PLAIN
};

pub static EXPAND_TF: Pass = Pass {
    name: "expand-tf",
    summary: "Replaces TensorFlow's gradients, optimizers, crops, patches and lookups by formulas.",
    // A formula may tell a shape, or the axes of a sum, that a later one needs.
    action: Action::Sequence(&[Action::Rules(RULES), Action::Both(refine_shapes, RULES)]),
    steps: &[shapes::FIX],
    ..Pass::PLAIN
};

const RULES: &[&[Rule]] = &[rules![expand_tf_op], optimizers::RULES, tables::RULES, strings::RULES];

const FORMULAS: &[Formulas] = &[
    gradients::FORMULAS,
    images::FORMULAS,
    indices::FORMULAS,
    norms::FORMULAS,
    random::FORMULAS,
    windows::FORMULAS,
];

fn formula(kind: OpKind) -> Option<fn(Call<'_>) -> Results<'_>> {
    FORMULAS.iter().copied().flatten().find(|it| it.0 == kind).map(|it| it.1)
}

reknit_ir::families! {
    /// An op with a formula.
    Expanded = |kind| formula(kind).is_some();
}

/// A gradient, a loss, `CropAndResize` or another op without a builtin → its formula.
fn expand_tf_op(cx: &Cx<'_>, op: Match<Expanded>) -> Rewrite {
    let call = Call { cx, op: &cx.body()[op.id] };
    call.replace_by(formula(op.kind).ok_or(NoMatch)?(call)?)
}

fn refine_shapes(editor: &mut Editor<'_>, env: &dyn Env) {
    if editor.has_changed() {
        shapes::run(editor, env);
    }
}
