//! The sums after a layer on integers: the terms for its zero points, and its bias.

use reknit_ir::{OpKind, chlo};
use reknit_passes::{prelude::*, shared::expr::joint_type};

pub(super) const RULES: &[Rule] = rules![combine_offsets];

/// The sum and the difference of each dialect.
const SUMS: [[OpKind; 2]; 2] = [
    [chlo::BroadcastAdd::KIND, chlo::BroadcastSubtract::KIND],
    [hlo::Add::KIND, hlo::Subtract::KIND],
];

reknit_ir::families! {
    /// A sum or a difference.
    Offset = |kind| SUMS.as_flattened().contains(&kind);
    /// A layer.
    Product = |kind| [hlo::Convolution::KIND, hlo::DotGeneral::KIND, hlo::Dot::KIND].contains(&kind);
}

/// `(layer ± a) ± b` → `layer ± (a ± b)`, for integers.
fn combine_offsets(cx: &Cx<'_>, outer: Match<Offset>) -> Rewrite {
    let inner = cx.def::<Offset>(outer.operands[0])?;
    let layer = cx.def::<Product>(inner.operands[0])?.result;
    let is_dialect =
        |kinds: &[OpKind; 2]| kinds.contains(&inner.kind) && kinds.contains(&outer.kind);
    let [sum, difference] = SUMS.into_iter().find(is_dialect).ok_or(NoMatch)?;
    let dtype = cx.dtype(layer)?;
    require!(
        !dtype.is_float() && dtype != DType::Bool,
        "only integers add up the same in any order"
    );
    require!(
        [&inner, &outer].iter().all(|it| it.attrs.get("broadcast_dimensions").is_none()),
        "a term is broadcast along axes that it names"
    );
    cx.require_one_user(inner.result)?;
    let terms = [inner.operands[1], outer.operands[1]];
    let kind = if inner.kind == outer.kind { sum } else { difference };
    let offset = cx.build(Op::plain(kind, terms), joint_type(cx, &terms));
    replace(cx.build(inner.with_operand(1, offset), cx.ty(outer.result)))
}
