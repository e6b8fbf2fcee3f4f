//! Builtin ops that StableHLO lacks, in the formulas that frameworks write for them.

use reknit_tensor::Comparison::{self, Eq, Gt, Lt, Ne};

use super::known::{self, is_number};
use crate::{prelude::*, shared::expr::Expr};

pub(super) const RULES: &[Rule] =
    rules![recognize_floor_mod, recognize_floor_div, recognize_float_floor_div, recognize_round];

fn compared(cx: &Cx<'_>, value: Value, comparison: Comparison) -> Attempt<[Value; 2]> {
    let op = cx.def::<hlo::Compare>(value)?;
    guard!(op.comparison_direction == comparison);
    Ok([op.lhs, op.rhs])
}

/// Matches `x ∘ number` for a comparison, and gives `x`.
fn tested(cx: &Cx<'_>, value: Value, comparison: Comparison, number: f64) -> Attempt<Value> {
    let [x, c] = compared(cx, value, comparison)?;
    guard!(is_number(cx, c, number));
    Ok(x)
}

/// Matches `function(x, c)` in either order, where `is_it(c)`, and gives `x`.
fn beside(
    cx: &Cx<'_>,
    value: Value,
    function: BinaryFn,
    is_it: impl Fn(Value) -> bool,
) -> Attempt<Value> {
    cx.binary_of(value, function)?.orders().find(|&(_, c)| is_it(c)).map(|it| it.0).ok_or(NoMatch)
}

fn is_one_less(cx: &Cx<'_>, value: Value, than: Value) -> bool {
    [(BinaryFn::Add, -1.0), (BinaryFn::Sub, 1.0)].into_iter().any(|(function, number)| {
        beside(cx, value, function, |it| is_number(cx, it, number)).is_ok_and(|it| it == than)
    })
}

/// Matches `r ≠ 0 and r has another sign than b`, for `r = remainder(a, b)`.
fn rounded_up(cx: &Cx<'_>, condition: Value) -> Attempt<Match<Binary>> {
    let remainder = |it| cx.binary_of(tested(cx, it, Ne, 0.0)?, BinaryFn::Rem);
    let mut orders = cx.binary_of(condition, BinaryFn::And)?.orders();
    let (r, signs) = orders.find_map(|(x, y)| Some((remainder(x).ok()?, y))).ok_or(NoMatch)?;
    let is_positive = || known::values(cx, r.rhs).is_ok_and(|it| it.all(|b| b > 0.0));
    // A remainder that is not zero has the sign of the dividend.
    let is_left = |x: Attempt<Value>| x.is_ok_and(|x| x == r.result || x == r.lhs);
    let is_right = |x: Attempt<Value>| x.is_ok_and(|x| x == r.rhs);
    let (sign, below) = (|x| cx.unary_of(x, UnaryFn::Sign), |x| tested(cx, x, Lt, 0.0));
    let differ = |x, y| {
        is_left(sign(x)) && (is_right(sign(y)) || is_number(cx, y, 1.0) && is_positive())
            || is_left(below(x)) && (is_right(below(y)) || is_number(cx, y, 0.0) && is_positive())
    };
    guard!(
        compared(cx, signs, Ne).is_ok_and(|[x, y]| differ(x, y) || differ(y, x))
            || is_left(below(signs)) && is_positive()
    );
    guard!(cx.dtype(r.result)?.is_float() || cx.dtype(r.result)?.is_signed_int());
    Ok(r)
}

/// `remainder(a, b)`, plus `b` where their signs differ → `floor_mod(a, b)`.
fn recognize_floor_mod(cx: &Cx<'_>, op: Match<hlo::Select>) -> Rewrite {
    let r = rounded_up(cx, op.pred)?;
    guard!(
        op.on_false == r.result
            && beside(cx, op.on_true, BinaryFn::Add, |it| it == r.rhs)? == r.result
    );
    replace(Expr::new(cx, r.lhs).floor_mod(r.rhs).value)
}

/// A quotient of integers, less one where it was rounded up → `floor_div(a, b)`.
fn recognize_floor_div(cx: &Cx<'_>, op: Match<hlo::Select>) -> Rewrite {
    let (quotient, r) = (cx.binary_of(op.on_false, BinaryFn::Div)?, rounded_up(cx, op.pred)?);
    guard!([quotient.lhs, quotient.rhs] == [r.lhs, r.rhs] && !cx.is_float(op.result));
    guard!(is_one_less(cx, op.on_true, op.on_false));
    replace(Expr::new(cx, r.lhs).floor_div(r.rhs).value)
}

/// `round((a − remainder(a, b)) / b)`, less one where their signs differ → `floor_div(a, b)`.
fn recognize_float_floor_div(cx: &Cx<'_>, op: Match<hlo::RoundNearestAfz>) -> Rewrite {
    let select = cx.def::<hlo::Select>(op.operand)?;
    let r = rounded_up(cx, select.pred)?;
    let multiple = beside(cx, select.on_false, BinaryFn::Div, |it| it == r.rhs).or_else(|_| {
        let inverse = 1.0 / cx.splat(r.rhs)?;
        beside(cx, select.on_false, BinaryFn::Mul, |it| is_number(cx, it, inverse))
    })?;
    guard!(beside(cx, multiple, BinaryFn::Sub, |it| it == r.result)? == r.lhs);
    guard!(is_one_less(cx, select.on_true, select.on_false));
    replace(Expr::new(cx, r.lhs).floor_div(r.rhs).value)
}

/// `⌊x⌋`, plus one where the rest is over a half, or is a half and `⌊x⌋` is odd → `round(x)`.
fn recognize_round(cx: &Cx<'_>, op: Match<hlo::Select>) -> Rewrite {
    let (whole, x) = (op.on_false, cx.unary_of(op.on_false, UnaryFn::Floor)?);
    let with =
        |value, function, number| beside(cx, value, function, |it| is_number(cx, it, number));
    let is_rest = |it: Attempt<Value>| {
        it.and_then(|it| beside(cx, it, BinaryFn::Sub, |it| it == whole)).is_ok_and(|it| it == x)
    };
    guard!(with(op.on_true, BinaryFn::Add, 1.0)? == whole);
    let tie = beside(cx, op.pred, BinaryFn::Or, |it| is_rest(tested(cx, it, Gt, 0.5)))?;
    let is_odd = beside(cx, tie, BinaryFn::And, |it| is_rest(tested(cx, it, Eq, 0.5)))?;
    let parity = cx.binary_of(tested(cx, is_odd, Eq, 1.0)?, BinaryFn::Sub)?;
    let half = cx.unary_of(with(parity.rhs, BinaryFn::Mul, 2.0)?, UnaryFn::Floor)?;
    guard!(parity.lhs == whole && with(half, BinaryFn::Mul, 0.5)? == x);
    replace(Expr::new(cx, x).round().value)
}
