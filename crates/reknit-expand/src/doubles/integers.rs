//! Integers that a model takes through `f64`, as exporters do for powers and quotients.

use reknit_ir::{Body, Computes, OpId, OpKind, Traits};
use reknit_passes::{prelude::*, shared::expr::Expr};
use reknit_tensor::Comparison;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Cast, is_double};
use crate::is_cast;

pub(super) const RULES: &[Rule] = rules![compute_in_integers, compare_as_integers];

/// The search for the integers behind a value is recursive, and goes no deeper than this.
const MAX_DEPTH: usize = 64;
/// An `f64` holds the integers of this many bits, so a model that casts larger ones is not exact either.
const EXACT_BITS: u32 = 53;
/// A constant of more elements is a weight, on whose values no rule should depend.
const MAX_CONSTANT: usize = 1 << 10;

/// The ops that give some of the elements of their operands, beside those whose rows say so.
#[rustfmt::skip]
const PICKING: &[OpKind] = &[
    hlo::Clamp::KIND, hlo::Concatenate::KIND, hlo::DynamicBroadcastInDim::KIND, hlo::DynamicReshape::KIND,
    hlo::DynamicSlice::KIND, hlo::Gather::KIND, hlo::Pad::KIND, hlo::Select::KIND, tf::ConcatV2::KIND,
    tf::ExpandDims::KIND, tf::Identity::KIND, tf::Pack::KIND, tf::SelectV2::KIND, tf::Squeeze::KIND,
];

reknit_ir::families! {
    /// A comparison, in any dialect.
    Comparing = |kind| kind == hlo::Compare::KIND || matches!(kind.computes, Some(Computes::Compare(_)));
}

/// The `i64` that a value of `f64` stands for.
#[derive(Clone, Copy)]
struct Whole<'a> {
    value: Expr<'a>,
    /// The most bits of its magnitude. Above 63 it may have wrapped around, which does no harm to a sum
    /// or a product that fits in the end.
    bits: u32,
}

impl<'a> Whole<'a> {
    /// Its value, for an op that would be misled by one that has wrapped around.
    fn unwrapped(self) -> Attempt<Expr<'a>> {
        guard!(self.bits < 64);
        Ok(self.value)
    }
}

struct Search<'a> {
    cx: &'a Cx<'a>,
    found: FxHashMap<Value, Whole<'a>>,
    depth: usize,
}

impl<'a> Search<'a> {
    fn new(cx: &'a Cx<'a>) -> Search<'a> {
        Search { cx, found: FxHashMap::default(), depth: 0 }
    }

    fn whole(&mut self, double: Value) -> Attempt<Whole<'a>> {
        if let Some(&whole) = self.found.get(&double) {
            return Ok(whole);
        }
        guard!(self.depth < MAX_DEPTH);
        let op = self.cx.def::<Op>(double)?;
        guard!(op.results.len() == 1);
        self.depth += 1;
        let whole = self.result_of(&op);
        self.depth -= 1;
        whole.inspect(|&whole| self.found.extend([(double, whole)]))
    }

    fn result_of(&mut self, op: &Match<Op>) -> Attempt<Whole<'a>> {
        let cx = self.cx;
        let as_long = |value, bits| Whole { value: Expr::new(cx, value).cast(DType::I64), bits };
        if let Some(constant) = op.constant() {
            guard!(constant.count() <= MAX_CONSTANT || constant.splat_value().is_some());
            let numbers = cx.tensor(op.result)?;
            let fits = |bits: &u32| {
                numbers.all(|it| it.fract() == 0.0 && it.abs() < (1u64 << bits) as f64)
            };
            return Ok(as_long(op.result, (0..64).find(fits).ok_or(NoMatch)?));
        }
        if is_cast(op.kind) {
            let dtype = cx.dtype(op.operands[0])?;
            guard!(!dtype.is_float() && dtype != DType::U64);
            let bits = dtype.bits() - u32::from(dtype.is_signed_int());
            return Ok(as_long(op.operands[0], bits.min(EXACT_BITS)));
        }
        if [tf::FloorDiv::KIND, tf::FloorMod::KIND].contains(&op.kind) {
            let (a, b) = (self.whole(op.operands[0])?, self.whole(op.operands[1])?);
            let divide =
                if op.kind == tf::FloorDiv::KIND { Expr::floor_div } else { Expr::floor_mod };
            return Ok(Whole {
                value: divide(a.unwrapped()?, b.unwrapped()?),
                bits: a.bits.max(b.bits),
            });
        }
        match op.kind.computes {
            Some(Computes::Unary(function)) => self.unary(function, op.operands[0]),
            Some(Computes::Binary(function)) => {
                self.binary(function, op.operands[0], op.operands[1])
            }
            _ => self.moved_or_summed(op),
        }
    }

    fn unary(&mut self, function: UnaryFn, operand: Value) -> Attempt<Whole<'a>> {
        if let Ok([a, b]) = self.quotient(operand) {
            let value = match function {
                UnaryFn::Floor => a.value.floor_div(b.value),
                UnaryFn::Ceil => -(-a.value).floor_div(b.value),
                _ => return Err(NoMatch),
            };
            return Ok(Whole { value, ..a });
        }
        let x = self.whole(operand)?;
        Ok(match function {
            UnaryFn::Ceil | UnaryFn::Floor | UnaryFn::RoundAway | UnaryFn::RoundEven => x,
            UnaryFn::Neg => Whole { value: -x.value, ..x },
            UnaryFn::Abs => Whole { value: x.unwrapped()?.abs(), ..x },
            UnaryFn::Sign => Whole { value: x.unwrapped()?.sign(), bits: 1 },
            UnaryFn::Square => Whole { value: x.value * x.value, bits: x.bits.saturating_mul(2) },
            _ => return Err(NoMatch),
        })
    }

    fn binary(&mut self, function: BinaryFn, lhs: Value, rhs: Value) -> Attempt<Whole<'a>> {
        let (a, b) = (self.whole(lhs)?, self.whole(rhs)?);
        let most = a.bits.max(b.bits);
        let (value, bits) = match function {
            BinaryFn::Add => (a.value + b.value, most.saturating_add(1)),
            BinaryFn::Sub => (a.value - b.value, most.saturating_add(1)),
            BinaryFn::Mul => (a.value * b.value, a.bits.saturating_add(b.bits)),
            BinaryFn::Max => (a.unwrapped()?.max(b.unwrapped()?), most),
            BinaryFn::Min => (a.unwrapped()?.min(b.unwrapped()?), most),
            BinaryFn::Rem => (a.unwrapped()?.zip(hlo::Remainder::KIND, b.unwrapped()?), b.bits),
            // A negative power is no integer.
            BinaryFn::Pow => {
                let exponent = self.splat(rhs).filter(|&it| it >= 0.0).ok_or(NoMatch)?;
                (power(a, b)?, a.bits.saturating_mul(exponent as u32).max(1))
            }
            _ => return Err(NoMatch),
        };
        Ok(Whole { value, bits })
    }

    fn moved_or_summed(&mut self, op: &Match<Op>) -> Attempt<Whole<'a>> {
        let (cx, ty) = (self.cx, self.cx.ty(op.result).with_element(DType::I64));
        if let Some(hlo::Reduce { operands, dimensions }) = op.view.view() {
            guard!(hlo::reducer(cx.body(), op.regions[0]) == Some(BinaryFn::Add));
            let (terms, first) = (self.whole(operands[0])?, self.whole(operands[1])?);
            let count = count(&pick(&terms.value.sizes(), &dimensions)).min(i32::MAX as usize);
            let bits = terms.bits.max(first.bits).saturating_add((count + 1).ilog2() + 1);
            return Ok(Whole { value: terms.value.sum(&dimensions, false) + first.value, bits });
        }
        let is_sum = [hlo::DotGeneral::KIND, tf::Cumsum::KIND, tf::MatMul::KIND, tf::Sum::KIND]
            .contains(&op.kind);
        guard!(is_sum || op.kind.is(Traits::MOVES) || PICKING.contains(&op.kind));
        let (mut operands, mut bits) = (op.operands.clone(), if is_sum { u32::MAX } else { 0 });
        for operand in operands.iter_mut().filter(|it| is_double(cx.body(), **it)) {
            let whole = self.whole(*operand)?;
            (*operand, bits) = (whole.value.retyped(&cx.ty(*operand)).value, bits.max(whole.bits));
        }
        guard!(op.kind != hlo::Clamp::KIND || bits < 64);
        Ok(Whole { value: Expr::new(cx, cx.build(op.with_operands(operands), ty)), bits })
    }

    /// The one number that `double` holds, or repeats.
    fn splat(&self, double: Value) -> Option<f64> {
        let broadcast = self.cx.def::<hlo::DynamicBroadcastInDim>(double);
        self.cx.splat(broadcast.map_or(double, |it| it.operand)).ok()
    }

    /// Matches a quotient of integers, and gives those.
    fn quotient(&mut self, double: Value) -> Attempt<[Whole<'a>; 2]> {
        let op = self.cx.def::<Op>(double)?;
        guard!(op.kind.computes == Some(Computes::Binary(BinaryFn::Div)));
        let (a, b) = (self.whole(op.operands[0])?, self.whole(op.operands[1])?);
        a.unwrapped().and(b.unwrapped()).and(Ok([a, b]))
    }

    /// `double` without its fraction.
    fn truncated(&mut self, double: Value) -> Attempt<Expr<'a>> {
        let op = self.cx.def::<Op>(double)?;
        match op.kind.computes {
            Some(Computes::Binary(BinaryFn::Div)) => {
                let [a, b] = self.quotient(double)?;
                Ok(a.value.zip(hlo::Divide::KIND, b.value))
            }
            Some(Computes::Binary(BinaryFn::Pow)) => {
                power(self.whole(op.operands[0])?, self.whole(op.operands[1])?)
            }
            _ => Ok(self.whole(double)?.value),
        }
    }
}

fn power<'a>(base: Whole<'a>, exponent: Whole<'a>) -> Attempt<Expr<'a>> {
    Ok(base.value.zip(hlo::Power::KIND, exponent.unwrapped()?))
}

/// `cast(f(cast(i, f64)…), integers)` → `f(i…)` in `i64`, if `f` leads from integers to integers.
fn compute_in_integers(cx: &Cx<'_>, op: Match<Cast>) -> Rewrite {
    guard!(is_integer_cast(cx.body(), &op));
    let exact = Search::new(cx).truncated(op.operands[0])?;
    replace(exact.retyped(&cx.ty(op.result)).cast(cx.dtype(op.result)?).value)
}

/// A comparison of integers that are held as `f64`, or of their quotient and zero → one in `i64`.
fn compare_as_integers(cx: &Cx<'_>, op: Match<Comparing>) -> Rewrite {
    let (lhs, rhs, mut search) = (op.operands[0], op.operands[1], Search::new(cx));
    guard!(is_double(cx.body(), lhs));
    let comparison: Comparison = match op.kind.computes {
        Some(Computes::Compare(comparison)) => comparison,
        _ => op.0.view::<hlo::Compare>().ok_or(NoMatch)?.comparison_direction,
    };
    let left = match search.quotient(lhs) {
        // 0 / 0 is a NaN, and is no more below or above zero than zero is.
        Ok([a, b])
            if search.splat(rhs) == Some(0.0)
                && matches!(comparison, Comparison::Lt | Comparison::Gt) =>
        {
            b.value.lt(0).select(-a.value, a.value)
        }
        _ => search.whole(lhs)?.unwrapped()?,
    };
    let right = search.whole(rhs)?.unwrapped()?;
    replace(left.compare(comparison, right).retyped(&cx.ty(op.result)).value)
}

/// Whether `op` makes integers of `f64`.
fn is_integer_cast(body: &Body, op: &Op) -> bool {
    is_cast(op.kind)
        && is_double(body, op.operands[0])
        && body[op.results[0]].dtype().is_some_and(|it| !it.is_float() && it != DType::Bool)
}

/// A cast to integers of an `f64` that stems from integers too large for an `f32`.
pub(super) fn inexact_cast(body: &Body) -> Option<OpId> {
    let (ops, mut stemming) = (body.walk(Body::ENTRY), FxHashSet::default());
    let is_large =
        |value: Value| body[value].dtype().is_some_and(|it| !it.is_float() && it.bits() >= 32);
    // A loop hands its results back to ops that come earlier.
    loop {
        let known = stemming.len();
        for op in ops.iter().map(|&id| &body[id]) {
            let mut inputs = op.regions.iter().flat_map(|&it| body.results(it)).chain(&op.operands);
            if is_cast(op.kind) && is_large(op.operands[0])
                || inputs.any(|it| stemming.contains(it))
            {
                let outputs =
                    op.regions.iter().flat_map(|&it| body.arguments(it)).chain(&op.results);
                stemming.extend(outputs.copied().filter(|&it| is_double(body, it)));
            }
        }
        if stemming.len() == known {
            break;
        }
    }
    ops.into_iter()
        .find(|&id| is_integer_cast(body, &body[id]) && stemming.contains(&body[id].operands[0]))
}
