//! What the elements of a tensor can be, as far as the few builtin ops before it tell. NaNs aside,
//! the answers never leave out a value that can occur.

use std::ops::RangeInclusive;

use reknit_ir::{Body, OpKind, Traits};

use crate::prelude::*;

/// How many ops are followed back. Each may double the work.
const MAX_DEPTH: usize = 10;

/// The numbers from `low` to `high`, both included.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    const NOT_NEGATIVE: Bounds = Bounds::new(0.0, f64::INFINITY);

    pub(crate) const fn new(low: f64, high: f64) -> Bounds {
        Bounds { low, high }
    }

    pub(crate) const fn exactly(number: f64) -> Bounds {
        Bounds::new(number, number)
    }

    fn of_type(dtype: DType) -> Bounds {
        let (low, high) = dtype.range();
        Bounds::new(low, high)
    }

    /// The least bounds that hold all of `numbers`. A NaN, as of `0 · ∞`, is passed over.
    fn around(numbers: impl IntoIterator<Item = f64>) -> Bounds {
        let empty = Bounds::new(f64::INFINITY, f64::NEG_INFINITY);
        numbers.into_iter().fold(empty, |all, it| Bounds::new(all.low.min(it), all.high.max(it)))
    }

    fn union(self, other: Bounds) -> Bounds {
        Bounds::new(self.low.min(other.low), self.high.max(other.high))
    }

    fn meets(self, other: Bounds) -> bool {
        self.low <= other.high && other.low <= self.high
    }

    /// Whether integers of this type hold every number within the bounds.
    pub(crate) fn fits(self, dtype: DType) -> bool {
        let whole = Bounds::of_type(dtype);
        // An `f64` cannot tell the extremes of the longest integers from their neighbours.
        if dtype.bits() == 64 {
            return whole.low < self.low && self.high < whole.high;
        }
        whole.low <= self.low && self.high <= whole.high
    }

    fn clamped(self, (low, high): (f64, f64)) -> Bounds {
        Bounds::new(self.low.clamp(low, high), self.high.clamp(low, high))
    }

    /// The results of `function`, which must be monotonic in each operand.
    fn combined(self, other: Bounds, function: fn(f64, f64) -> f64) -> Option<Bounds> {
        let corners = [self.low, self.high]
            .into_iter()
            .flat_map(|a| [function(a, other.low), function(a, other.high)]);
        Some(Bounds::around(corners)).filter(|it| it.low <= it.high)
    }
}

/// Whether an element of `value` may lie within `range`.
pub(crate) fn may_lie_in(cx: &Cx<'_>, value: Value, range: Bounds) -> bool {
    if cx.is_plain_constant(value) && range == Bounds::exactly(0.0) {
        return !cx.holds(value, Property::NonZero);
    }
    let meets = |value: Value| match known_numbers(cx, value) {
        Some(numbers) => numbers.into_iter().any(|it| Bounds::exactly(it).meets(range)),
        None => bounds(cx, value).meets(range),
    };
    // The choices of a selection may lie on either side of the range.
    let mut pending = vec![(value, MAX_DEPTH)];
    while let Some((value, depth)) = pending.pop() {
        let sources = |op: Match<Op>| {
            if is_exact_cast(cx, &op) { Some(op.operands.to_vec()) } else { picked_operands(&op) }
        };
        match cx.def::<Op>(value).ok().and_then(sources) {
            Some(sources) if depth > 0 => pending.extend(sources.iter().map(|&it| (it, depth - 1))),
            _ if meets(value) => return true,
            _ => {}
        }
    }
    false
}

/// Whether the op casts integers to a type that holds them as they are.
fn is_exact_cast(cx: &Cx<'_>, op: &Op) -> bool {
    let Some(tfl::Cast { input }) = op.view() else { return false };
    let is_integer = |dtype: &DType| !dtype.is_float() && *dtype != DType::Bool;
    let target = cx.dtype(op.results[0]).ok().filter(is_integer);
    !cx.is_float(input) && target.is_some_and(|dtype| bounds(cx, input).fits(dtype))
}

/// Whether no element of `value` can be less than zero.
pub fn is_never_negative(cx: &Cx<'_>, value: Value) -> bool {
    bounds(cx, value).low >= 0.0
}

pub fn bounds(cx: &Cx<'_>, value: Value) -> Bounds {
    bounds_within(cx, value, MAX_DEPTH)
}

/// The operands from which the op takes each element of its result, if it only picks among them.
pub fn picked_operands(op: &Op) -> Option<Vec<Value>> {
    let is = |kinds: &[OpKind]| kinds.contains(&op.kind);
    if op.kind.builtin.is_none() || op.activation() != Activation::None {
        None
    } else if is(&[tfl::Select::KIND, tfl::SelectV2::KIND]) {
        Some(op.operands[1..].to_vec())
    } else if is(&[tfl::Concatenation::KIND, tfl::Pack::KIND]) {
        Some(op.operands.to_vec())
    } else if op.kind.is(Traits::MOVES)
        || is(&[tfl::BroadcastTo::KIND, tfl::ExpandDims::KIND, tfl::Squeeze::KIND, tfl::Tile::KIND])
    {
        Some(vec![op.operands[0]])
    } else {
        None
    }
}

/// The elements of `value`, if it is a constant but for the weights of a layer. Reading those would
/// run the pass again whenever they change.
pub(crate) fn known_numbers(cx: &Cx<'_>, value: Value) -> Option<Vec<f64>> {
    if let Ok(number) = cx.splat(value) {
        return Some(vec![number]);
    }
    let constant = cx.constant(value).ok().filter(|_| cx.is_plain_constant(value))?;
    let is_weight = cx.is_float(value) && constant.literal().is_none();
    if is_weight { None } else { Some(cx.tensor(value).ok()?.to_floats()) }
}

fn bounds_within(cx: &Cx<'_>, value: Value, depth: usize) -> Bounds {
    let Ok(dtype) = cx.dtype(value) else { return Bounds::of_type(DType::F32) };
    let whole = Bounds::of_type(dtype);
    if let Some(numbers) = known_numbers(cx, value) {
        return Bounds::around(numbers);
    }
    let Ok(op) = cx.def::<Op>(value) else { return counter_bounds(cx, value).unwrap_or(whole) };
    if depth == 0 || op.kind.builtin.is_none() {
        return whole;
    }
    let computed = bounds_of_op(cx, &op, depth - 1).unwrap_or(whole);
    let computed = if dtype.is_float() {
        // Rounding is monotonic, and takes a tiny bound to zero.
        let round = |it| reknit_tensor::Tensor::splat(dtype, &[], it).to_floats()[0];
        Bounds::new(round(computed.low), round(computed.high))
    } else if computed.fits(dtype) || cannot_wrap(&op) {
        computed
    } else {
        whole
    };
    let clamp = op.activation().function().and_then(UnaryFn::clamp_range);
    match clamp {
        Some(range) => computed.clamped(range),
        None if op.activation() == Activation::None => computed,
        None => whole,
    }
}

/// The bounds of an argument of a loop's body that counts up by one, from a constant to a constant.
fn counter_bounds(cx: &Cx<'_>, value: Value) -> Attempt<Bounds> {
    let body = cx.body();
    guard!(body.block_count() > 1 && cx.dtype(value)? == DType::I32 && cx.rank(value)? == 0);
    let position_in =
        |op: &Op| body.arguments(*op.regions.get(1)?).iter().position(|&it| it == value);
    let loops = body.walk(Body::ENTRY).into_iter().map(|id| &body[id]);
    let mut loops = loops.filter(|op| op.kind == tfl::While::KIND);
    let (the_loop, at) = loops.find_map(|op| Some((op, position_in(op)?))).ok_or(NoMatch)?;
    let (condition, step) = (the_loop.regions[0], the_loop.regions[1]);
    let test = cx.def::<tfl::Less>(body.results(condition)[0])?;
    let next = cx.binary_of(body.results(step)[at], BinaryFn::Add)?;
    guard!(test.lhs == body.arguments(condition)[at] && cx.with_splat(&next)? == (value, 1.0));
    let (first, end) = (cx.splat(the_loop.operands[at])?, cx.splat(test.rhs)?);
    guard!(first < end);
    Ok(Bounds::new(first, end - 1.0))
}

/// Whether each element of the result is one of an operand's.
fn cannot_wrap(op: &Op) -> bool {
    [tfl::Maximum::KIND, tfl::Minimum::KIND].contains(&op.kind) || picked_operands(op).is_some()
}

/// The bounds of the exact result, before any activation.
fn bounds_of_op(cx: &Cx<'_>, op: &Match<Op>, depth: usize) -> Option<Bounds> {
    let of = |value: Value| bounds_within(cx, value, depth);
    let (is, is_float) = (|kinds: &[OpKind]| kinds.contains(&op.kind), cx.is_float(op.result));
    if let Some(sources) = picked_operands(op) {
        return sources.into_iter().map(of).reduce(Bounds::union);
    }
    if let Some(Unary { function, input, .. }) = op.view() {
        return match function {
            UnaryFn::Abs | UnaryFn::Square | UnaryFn::Rsqrt if is_float => {
                Some(Bounds::NOT_NEGATIVE)
            }
            UnaryFn::Logistic => Some(Bounds::new(0.0, 1.0)),
            UnaryFn::Tanh | UnaryFn::Sin | UnaryFn::Cos => Some(Bounds::new(-1.0, 1.0)),
            UnaryFn::Exp => Some(of(input)).map(|it| Bounds::new(it.low.exp(), it.high.exp())),
            UnaryFn::Sqrt => Some(Bounds::new(of(input).low.max(0.0).sqrt(), f64::INFINITY)),
            UnaryFn::Neg => Some(of(input)).map(|it| Bounds::new(-it.high, -it.low)),
            _ => function.clamp_range().map(|range| of(input).clamped(range)),
        };
    }
    if let Some(Binary { function, lhs, rhs, .. }) = op.view() {
        let function: fn(f64, f64) -> f64 = match function {
            BinaryFn::SquaredDifference if is_float => return Some(Bounds::NOT_NEGATIVE),
            BinaryFn::Mul if is_float && lhs == rhs => return Some(Bounds::NOT_NEGATIVE),
            BinaryFn::Add => |a, b| a + b,
            BinaryFn::Sub => |a, b| a - b,
            BinaryFn::Mul => |a, b| a * b,
            BinaryFn::Div if is_float && of(rhs).low > 0.0 => |a, b| a / b,
            BinaryFn::Max => f64::max,
            BinaryFn::Min => f64::min,
            _ => return None,
        };
        return of(lhs).combined(of(rhs), function);
    }
    if is(&[tfl::FloorMod::KIND]) {
        let divisor = of(op.operands[1]);
        return (divisor.low > 0.0).then_some(Bounds::new(0.0, divisor.high));
    }
    if is(&[tfl::Cast::KIND]) {
        // A cast to integers truncates, and one to truth values tests for zero.
        let keeps_numbers = is_float || !cx.is_float(op.operands[0]);
        let is_truth = cx.dtype(op.result).is_ok_and(|it| it == DType::Bool);
        return (keeps_numbers && !is_truth).then(|| of(op.operands[0]));
    }
    if is(&[tfl::Mean::KIND, tfl::ReduceMax::KIND, tfl::ReduceMin::KIND]) && is_float {
        return Some(of(op.operands[0]));
    }
    if is(&[tfl::Sum::KIND]) && is_float && of(op.operands[0]).low >= 0.0 {
        return Some(Bounds::NOT_NEGATIVE);
    }
    if is_float { None } else { bounds_of_integers(cx, op, depth) }
}

/// The bounds of the positions, paddings and reductions that indices are computed from.
fn bounds_of_integers(cx: &Cx<'_>, op: &Op, depth: usize) -> Option<Bounds> {
    let of = |at: usize| bounds_within(cx, op.operands[at], depth);
    // With nothing to pick from, a reduction gives the limit of its type.
    let size = || Some(count(&cx.shape(op.operands[0]).ok()?) as f64).filter(|&size| size > 0.0);
    match op.kind.name {
        "tfl.arg_max" | "tfl.arg_min" => Some(Bounds::new(0.0, size()?)),
        "tfl.fill" => Some(of(1)),
        "tfl.pad" => Some(of(0).union(Bounds::exactly(0.0))),
        "tfl.padv2" => Some(of(0).union(of(2))),
        "tfl.reduce_max" | "tfl.reduce_min" => size().map(|_| of(0)),
        "tfl.sum" => of(0).combined(Bounds::new(0.0, size()?), |term, terms| term * terms),
        _ => None,
    }
}

/// Whether an element of `value`, of which a root is taken, may be zero.
pub(crate) fn may_be_zero_radicand(cx: &Cx<'_>, value: Value) -> bool {
    /// XNNPACK takes every subnormal number for zero.
    const TINY: Bounds = Bounds::new(0.0, (f32::MIN_POSITIVE / 2.0) as f64);
    !ends_in_epsilon(cx, value) && may_lie_in(cx, value, TINY)
}

/// Whether `value` is `v + ε`, as in a norm, perhaps moved since.
///
/// That `v` is a variance cannot always be shown, as of `mean(x²) − mean(x)²`. But the sum is zero
/// only where `v` is `−ε` to the last bit, and its root is a NaN in the source one bit further.
fn ends_in_epsilon(cx: &Cx<'_>, mut value: Value) -> bool {
    const EPSILONS: RangeInclusive<f64> = f32::MIN_POSITIVE as f64..=0.011;
    while let Ok(op) = cx.def::<Op>(value) {
        if let Some(sum) = op.view::<tfl::Add>() {
            let is_epsilon = |term| {
                let Bounds { low, high } = bounds(cx, term);
                EPSILONS.contains(&low) && EPSILONS.contains(&high)
            };
            return is_epsilon(sum.rhs) || is_epsilon(sum.lhs);
        }
        if !op.kind.is(reknit_ir::Traits::MOVES) {
            return false;
        }
        value = op.operands[0];
    }
    false
}
