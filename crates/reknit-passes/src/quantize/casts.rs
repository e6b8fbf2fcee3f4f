//! The casts and ranges of the `quant` dialects.

use reknit_ir::quant::{Cast, Direction::*, Statistics};

use crate::prelude::*;

pub const RULES: &[Rule] = rules![cancel_casts];
pub(crate) const LOWER: &[Rule] = rules![lower_cast, ignore_statistics];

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

/// `qcast` → `quantize`, and `dcast` → `dequantize`.
fn lower_cast(cx: &Cx<'_>, cast: Match<Cast>) -> Rewrite {
    let (input, ty) = (cast.input, cx.ty(cast.result));
    match cast.direction {
        ToIntegers => replace(cx.build(tfl::Quantize { input, qtype: ty.clone() }, ty)),
        ToFloats => replace(cx.build(tfl::Dequantize { input }, ty)),
        Storage => Err(blocked!("LiteRT has no op that reads stored values as another type")),
    }
}

/// `stats(x)` → `x`: `--quantize` measures the ranges itself.
fn ignore_statistics(_: &Cx<'_>, op: Match<Statistics>) -> Rewrite {
    replace(op.input)
}
