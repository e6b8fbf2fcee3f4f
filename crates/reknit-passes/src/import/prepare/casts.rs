//! The casts and ranges of the `quant` dialects.

use reknit_ir::quant::{Cast, Direction::*, Statistics};

use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![lower_cast, ignore_statistics];

/// `qcast` → `quantize`, and `dcast` → `dequantize`.
fn lower_cast(cx: &Cx<'_>, cast: Match<Cast>) -> Rewrite {
    let (input, ty) = (cast.input, cx.ty(cast.result));
    match cast.direction {
        ToIntegers => replace(cx.quantize(input, ty)),
        ToFloats => replace(cx.build(tfl::Dequantize { input }, ty)),
        Storage => Err(blocked!("LiteRT has no op that reads stored values as another type")),
    }
}

/// `stats(x)` → `x`: `--quantize` measures the ranges itself.
fn ignore_statistics(_: &Cx<'_>, op: Match<Statistics>) -> Rewrite {
    replace(op.input)
}
