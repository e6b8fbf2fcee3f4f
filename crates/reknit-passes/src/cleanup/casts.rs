//! The casts of the `quant` dialects that undo each other.

use reknit_ir::quant::{Cast, Direction::*};

use crate::prelude::*;

pub const RULES: &[Rule] = rules![cancel_casts];

/// `scast(scast(x))` → `x`, and `qcast(dcast(q))` → `q`, if the type is the same.
fn cancel_casts(cx: &Cx<'_>, outer: Match<Cast>) -> Rewrite {
    let inner = cx.def::<Cast>(outer.input)?;
    guard!(matches!(
        (inner.direction, outer.direction),
        (Storage, Storage) | (ToFloats, ToIntegers)
    ));
    require!(cx.ty(inner.input) == cx.ty(outer.result), "the second cast gives another type");
    replace(inner.input)
}
