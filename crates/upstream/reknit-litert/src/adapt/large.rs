//! Folding that keeps large weights large: `opt` prints what comes of a resource as a resource.

use reknit_passes::prelude::*;
use reknit_rewrite::{Action, Eagerness, Pass, PassOption};

pub(crate) static FOLD_LARGE_CONSTANTS: Pass = Pass {
    name: "tfl-large-constant-fold",
    summary: "Folds the casts, transposes and reshapes of weights, and no other op.",
    action: Action::Rules(&[rules![fold_weight]]),
    options: &[&ELEMENTWISE, &HALF_CASTS],
    folds: false,
    ..Pass::PLAIN
};

static ELEMENTWISE: PassOption =
    PassOption::flag("fold-elementwise-ops", "Also folds arithmetic on two constants.");

static HALF_CASTS: PassOption = PassOption {
    name: "fold-fp16-resource-casts",
    default: "true",
    summary: "Also folds the casts of resources of 16-bit floats, which makes them larger.",
};

/// A cast, transpose or reshape of a constant → a constant.
fn fold_weight(cx: &Cx<'_>, op: Match<Op>) -> Rewrite {
    let binary = op.view::<Binary>();
    let is_layout = [tfl::Transpose::KIND, tfl::Reshape::KIND].contains(&op.kind);
    guard!(is_layout || op.kind == tfl::Cast::KIND || binary.is_some());
    guard!(op.operands.iter().all(|&it| cx.constant(it).is_ok()));
    let (input, options) = (op.operands[0], cx.options());
    if let Some(Binary { function, rhs, .. }) = binary {
        require!(options.flag(&ELEMENTWISE), "`{}` is off", ELEMENTWISE.name);
        require!(
            function != BinaryFn::Div || cx.is_float(rhs) || cx.holds(rhs, Property::NonZero),
            "it divides an integer by zero"
        );
    } else if !is_layout && matches!(cx.dtype(input)?, DType::F16 | DType::BF16) {
        require!(
            options.flag(&HALF_CASTS) || !cx.is_resource(input),
            "`{}` is off",
            HALF_CASTS.name
        );
    }
    replace(cx.fold(&op, &cx.ty(op.result), Eagerness::Usual)?)
}
