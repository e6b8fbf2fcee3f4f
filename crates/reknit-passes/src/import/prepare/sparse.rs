//! Sparse constants, made dense so that the other rules can read them.

use reknit_ir::Attr;

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![read_sparse_constant, remove_densify];

reknit_ir::families! {
    /// A constant that the text gives with its sparse form.
    Marked = |kind| [tfl::SparseConst::KIND, tfl::SparseQConst::KIND].contains(&kind);
}

/// `pseudo_sparse_const` → its dense value, on which the other rules can work.
fn read_sparse_constant(cx: &Cx<'_>, op: Match<Marked>) -> Rewrite {
    let Some(Attr::Elements(value)) = op.attrs.get("value") else { return Err(NoMatch) };
    let ty = cx.ty(op.result);
    require!(ty.shape() == Some(value.shape()), "its `value` is not of its shape");
    replace(cx.build_constant_as(value.clone(), &ty)?)
}

/// `densify(x)` → `x`, if that is dense.
fn remove_densify(cx: &Cx<'_>, op: Match<tfl::Densify>) -> Rewrite {
    guard!(cx.def::<tfl::EncodedConst>(op.input).is_err() && cx.def::<Marked>(op.input).is_err());
    replace(op.input)
}
