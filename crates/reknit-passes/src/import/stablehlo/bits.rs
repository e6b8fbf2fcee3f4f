//! Operations on the bits of integers, from the two that LiteRT has: xor, and a shift to the right.

use crate::{prelude::*, shared::expr::Expr};

pub(super) const RULES: &[Rule] =
    rules![expand_bitwise, legalize_shift, expand_bit_count, expand_integer_power];
pub const SHIFTS: &[Rule] = rules![legalize_shift];

/// The signed integers of the same width.
fn signed(x: Expr<'_>) -> Attempt<Expr<'_>> {
    match x.dtype() {
        DType::I8 | DType::U8 => Ok(x.cast(DType::I8)),
        DType::I16 | DType::U16 => Ok(x.cast(DType::I16)),
        DType::I32 | DType::U32 => Ok(x.cast(DType::I32)),
        DType::I64 => Ok(x),
        other => Err(blocked!("LiteRT cannot work on the bits of `{other}`")),
    }
}

/// `and` and `or` of integers → `(a + b ∓ xor(a, b)) / 2`, in pieces that cannot overflow.
fn expand_bitwise(cx: &Cx<'_>, op: Match<Binary>) -> Rewrite {
    let dtype = cx.dtype(op.result)?;
    guard!(matches!(op.function, BinaryFn::And | BinaryFn::Or) && dtype != DType::Bool);
    let is_low_mask = |&(_, c): &(Value, Value)| {
        cx.splat(c).is_ok_and(|c| {
            c < dtype.range().1.min(1e15) && (c as u64 + 1).is_power_of_two() && c > 0.0
        })
    };
    if let Some((x, mask)) = op.orders().find(is_low_mask).filter(|_| op.function == BinaryFn::And)
    {
        return replace(Expr::new(cx, x).floor_mod(cx.splat(mask)? + 1.0).value);
    }
    let is_wide = dtype.bits() > 16;
    let pieces = |value| {
        let x = signed(Expr::new(cx, value))?;
        Attempt::Ok(if is_wide { x.bitcast(DType::I16) } else { x }.cast(DType::I32))
    };
    let (a, b) = (pieces(op.lhs)?, pieces(op.rhs)?);
    let twice = if op.function == BinaryFn::And { a + b - a.xor(b) } else { a + b + a.xor(b) };
    let result = twice.shift_right(1);
    replace(if is_wide { result.cast(DType::I16).bitcast(dtype) } else { result.cast(dtype) }.value)
}

reknit_ir::families! {
    /// A shift of bits, either way.
    Shift = |kind| [hlo::ShiftLeft::KIND, hlo::ShiftRightArithmetic::KIND, hlo::ShiftRightLogical::KIND].contains(&kind);
    /// A count of bits.
    BitCount = |kind| [hlo::Popcnt::KIND, hlo::CountLeadingZeros::KIND].contains(&kind);
}

/// A shift → `right_shift`, or a product with a power of two.
///
/// A count that is negative shifts every bit out, where LiteRT's kernel would shift none.
fn legalize_shift(cx: &Cx<'_>, op: Match<Shift>) -> Rewrite {
    let x = signed(Expr::plain(cx, op.operands[0])?)?;
    let (given, bits) = (signed(Expr::new(cx, op.operands[1]))?, i64::from(x.dtype().bits()));
    let by = given.lt(0).select(given.with(bits), given.min(bits));
    let power = |exponent: fn(i64, i64) -> i64| {
        by.cast(DType::I32).look_up(x.dtype(), (0..=bits).map(|by| 1 << exponent(by, bits)))
    };
    let shifted = match op.kind {
        kind if kind == hlo::ShiftLeft::KIND => x * power(|by, _| by),
        kind if kind == hlo::ShiftRightArithmetic::KIND => x.shift_right(by),
        // Adding one above the bits that stay turns the copies of the sign into zeros.
        _ => x.shift_right(by) + x.lt(0).select(power(|by, bits| bits - by), 0),
    };
    replace(shifted.cast(cx.dtype(op.result)?).value)
}

/// `popcnt` and `count_leading_zeros` → a table of what each byte counts for.
fn expand_bit_count(cx: &Cx<'_>, op: Match<BitCount>) -> Rewrite {
    let x = signed(Expr::plain(cx, op.operands[0])?)?;
    let (size, rank) = (x.dtype().size() as i64, cx.sizes(x.value)?.len());
    let bytes = x.bitcast(DType::U8).cast(DType::I32);
    let over_bytes = |kind, counts: Expr<'_>| {
        cx.reduce(
            kind,
            counts.value,
            if size > 1 { std::slice::from_ref(&rank) } else { &[] },
            false,
        )
    };
    let table =
        |count: fn(u8) -> u32| bytes.look_up(DType::I32, (0..=u8::MAX).map(|it| count(it).into()));
    let counted = if op.kind == hlo::Popcnt::KIND {
        over_bytes(tfl::Sum::KIND, table(u8::count_ones))?
    } else {
        let shape = if size > 1 { dims![size as usize] } else { Dims::new() };
        let zeros =
            table(u8::leading_zeros) + cx.i32s(&shape, (0..size).rev().map(|above| 8 * above));
        over_bytes(tfl::ReduceMin::KIND, bytes.ne(0).select(zeros, 8 * size))?
    };
    replace(cx.cast(counted, cx.dtype(op.result)?))
}

/// A power of integers → squarings and products. LiteRT's kernel fails on a negative exponent,
/// which gives zero unless the base is ±1.
fn expand_integer_power(cx: &Cx<'_>, op: Match<hlo::Power>) -> Rewrite {
    let (base, exponent) = (Expr::new(cx, op.lhs), Expr::new(cx, op.rhs));
    guard!(!cx.dtype(op.result)?.is_float());
    let squares = std::iter::successors(Some(base), |&it| Some(it * it));
    if let Ok(known @ 1.0..1e15) = cx.splat(op.rhs) {
        let known = known as u64;
        let factors = (0..=known.ilog2()).zip(squares).filter(|(bit, _)| known >> bit & 1 == 1);
        return replace(factors.map(|it| it.1).reduce(|a, b| a * b).ok_or(NoMatch)?.value);
    }
    let mut power = base.with(1);
    // Each bit is read by a remainder, since LiteRT shifts no 64-bit integers. The last is the sign.
    let bits = base.dtype().bits() - u32::from(base.dtype().is_signed_int());
    for (bit, square) in (0..bits).zip(squares) {
        let lower = if bit + 1 == bits { exponent } else { exponent.floor_mod(2_i64 << bit) };
        power = lower.ge(1_i64 << bit).select(power * square, power);
    }
    let vanishes = exponent.lt(0) & base.ne(1) & base.ne(-1);
    replace(vanishes.select(power.with(0), power).value)
}
