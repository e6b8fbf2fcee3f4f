//! The ops on 64-bit integers that LiteRT has no kernel for, and no wider type.

use reknit_ir::OpKind;

use crate::{
    prelude::*,
    shared::{
        dynamic,
        expr::{Expr, remainder},
    },
};

pub(super) const RULES: &[Rule] = rules![emulate_long_op];

pub(super) const KINDS: &[OpKind] = &[
    tfl::Abs::KIND,
    tfl::ArgMax::KIND,
    tfl::ArgMin::KIND,
    tfl::BitwiseXor::KIND,
    tfl::Div::KIND,
    tfl::FloorDiv::KIND,
    tfl::RightShift::KIND,
    tfl::Sign::KIND,
    tfl::Square::KIND,
    tfl::SquaredDifference::KIND,
];

reknit_ir::families! {
    /// An op whose kernel stops at 32 bits.
    ShortOp = |kind| KINDS.contains(&kind);
}

/// `abs`, `div`, `right_shift` and the like on `i64` → ops that LiteRT has for that type.
fn emulate_long_op(cx: &Cx<'_>, op: Match<ShortOp>) -> Rewrite {
    guard!(cx.dtype(op.operands[0])? == DType::I64 && !cx.has_proven_kernel(&op));
    guard!(op.activation() == Activation::None);
    let [a, b] = [0, op.operands.len() - 1].map(|at| Expr::new(cx, op.operands[at]));
    let result = match op.kind.name {
        "tfl.abs" => a.max(-a),
        "tfl.sign" => a.max(-1).min(1),
        "tfl.square" => a * a,
        "tfl.squared_difference" => (a - b) * (a - b),
        "tfl.bitwise_xor" => a.bitcast(DType::I32).xor(b.bitcast(DType::I32)).bitcast(DType::I64),
        "tfl.div" => divide(a, b),
        "tfl.floor_div" => {
            divide(a, b) - (a.floor_mod(b).ne(0) & a.lt(0).ne(b.lt(0))).cast(DType::I64)
        }
        "tfl.right_shift" => shift_right(a, b)?,
        _ => {
            let kind = if op.kind == tfl::ArgMax::KIND {
                tfl::ReduceMax::KIND
            } else {
                tfl::ReduceMin::KIND
            };
            let best = cx.reduce(kind, a.value, &cx.axes(b.value, a.value)?, true)?;
            let first = Op::plain(tfl::ArgMax::KIND, [a.eq(best).value, b.value]);
            return replace(cx.build(first, cx.ty(op.result)));
        }
    };
    replace(result.value)
}

/// Long division of an exact multiple. Each quotient of floats gives about 20 more bits, and is
/// made a little too small so that it cannot overflow.
fn divide<'a>(a: Expr<'a>, b: Expr<'a>) -> Expr<'a> {
    const SHY: f64 = 1.0 - 1.0 / (1 << 20) as f64;
    let (multiple, divisor) = (a - remainder(a, b), b.cast(DType::F32));
    let ratio = |rest: Expr<'a>| rest.cast(DType::F32) / divisor;
    let mut quotient = (ratio(multiple) * SHY).cast(DType::I64);
    for _ in 0..2 {
        quotient = quotient + (ratio(multiple - quotient * b) * SHY).cast(DType::I64);
    }
    quotient + ratio(multiple - quotient * b).round().cast(DType::I64)
}

/// Shifts the two halves apart. Like the kernel, it keeps the count within the width.
fn shift_right<'a>(x: Expr<'a>, by: Expr<'a>) -> Attempt<Expr<'a>> {
    let (cx, by) = (x.cx(), by.max(0).min(63).cast(DType::I32));
    let sizes = cx.sizes(x.value)?;
    let upper = cx.slice(
        x.bitcast(DType::I32).value,
        &concat(&[&vec![0; sizes.len()], &[1]]),
        &concat(&[&sizes, &[1]]),
    )?;
    let high = x.with(dynamic::reshape(cx, upper, &sizes)?);
    let weight = by.look_up(DType::I64, (0..64).map(|by| 1 << (32 - by.min(32))));
    let low = x.cast(DType::U32).shift_right(by.cast(DType::U32)).cast(DType::I64);
    let far = high.shift_right(by - 32).cast(DType::I64);
    Ok(by.lt(32).select(high.cast(DType::I64) * weight + low, far))
}
