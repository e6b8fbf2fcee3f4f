//! Reductions over whole axes.

use std::cmp::Ordering;

use reknit_ir::{BlockId, Computes, DYNAMIC, Traits};
use reknit_rewrite::Replacement;
use rustc_hash::FxHashMap;

use super::{
    elementwise, known,
    region::{self, each},
};
use crate::{
    prelude::*,
    shared::{
        dynamic,
        slices::{self, Cut},
    },
};

pub const RULES: &[Rule] = rules![legalize_reduce, legalize_arg_extreme, reduce_by_halves];

/// `function(total, init)`, for a scalar `init`.
pub(super) fn with_init(
    cx: &Cx<'_>,
    function: BinaryFn,
    total: Value,
    init: Value,
) -> Attempt<Value> {
    if known::is_neutral(cx, function, init) && cx.dtype(init).is_ok() {
        return Ok(total);
    }
    Ok(cx.build(elementwise::builtin(function, total, init)?, cx.ty(total)))
}

/// `reduce` → `sum`, `reduce_max` and the like, combined with the initial value.
fn legalize_reduce(cx: &Cx<'_>, op: Match<hlo::Reduce>) -> Rewrite {
    let (function, input, init) = (region::function(cx, op.id)?, op.operands[0], op.operands[1]);
    let kind = tfl::computing(Computes::Reduce(function)).ok_or(NoMatch)?;
    let is_logical = matches!(function, BinaryFn::And | BinaryFn::Or);
    guard!(is_logical == (cx.ty(input).dtype() == Some(DType::Bool)));
    guard!(!pick(&cx.sizes(input)?, &op.dimensions).contains(&0));
    replace(with_init(cx, function, cx.reduce(kind, input, &op.dimensions, false)?, init)?)
}

/// A `reduce` that keeps the greatest value and its first index → `reduce_max` and `arg_max`, and
/// likewise for the least.
fn legalize_arg_extreme(cx: &Cx<'_>, op: Match<hlo::Reduce>) -> Rewrite {
    let (&[input, indices, init, first], &[axis]) = (&op.operands[..], &op.dimensions[..]) else {
        return Err(NoMatch);
    };
    let (old, dtype) = (&cx.body()[op.id], cx.dtype(input)?);
    let ways = [
        (Ordering::Greater, BinaryFn::Max, tfl::ArgMax::KIND),
        (Ordering::Less, BinaryFn::Min, tfl::ArgMin::KIND),
    ];
    let (_, function, kind) =
        ways.into_iter().find(|it| keeps(cx, old.regions[0], it.0)).ok_or(NoMatch)?;
    guard!(known::is_iota(cx, indices, axis) && cx.sizes(input)?[axis] > 0);
    // Otherwise the initial value could win.
    guard!(known::is_neutral(cx, function, init) && cx.splat(first)? >= 0.0);
    let axes = cx.dims(&[axis]);
    let reduction =
        tfl::computing(Computes::Reduce(region::on_truth_values(function, Some(dtype))));
    let best = Op::plain(reduction.ok_or(NoMatch)?, [input, axes]);
    let best = cx.build(best.with_attr("keep_dims", false), cx.ty(op.result));
    let (ty, wanted) = (cx.ty(old.results[1]), cx.dtype(indices)?);
    let ty = if wanted == DType::I64 { ty } else { ty.with_element(DType::I32) };
    let index = cx.build(Op::plain(kind, [input, axes]), ty);
    Ok(Replacement([best, cx.cast(index, wanted)][..].into()))
}

/// What a reducer of values and indices can tell of a scalar: its kind, and its rank in that kind.
#[derive(Clone, Copy, PartialEq)]
enum Scalar {
    Value(u8),
    Index(u8),
    Truth(u8),
}

/// Whether `region(a, i, b, j)` gives the value that is `winning`, and its least index. A region
/// that only compares and picks does so always if it does for each order of its arguments.
fn keeps(cx: &Cx<'_>, region: BlockId, winning: Ordering) -> bool {
    let pairs = [[0, 1], [1, 0], [0, 0], [1, 1]];
    pairs.iter().flat_map(|&values| pairs.map(|indices| (values, indices))).all(
        |([a, b], [i, j])| {
            let (value, index) = match a.cmp(&b) {
                Ordering::Equal => (a, i.min(j)),
                order if order == winning => (a, i),
                _ => (b, j),
            };
            let arguments =
                [Scalar::Value(a), Scalar::Index(i), Scalar::Value(b), Scalar::Index(j)];
            interpret(cx, region, arguments)
                == Some(vec![Scalar::Value(value), Scalar::Index(index)])
        },
    )
}

fn interpret(cx: &Cx<'_>, region: BlockId, arguments: [Scalar; 4]) -> Option<Vec<Scalar>> {
    use Scalar::*;
    let body = cx.body();
    let mut known: FxHashMap<_, _> =
        body.arguments(region).iter().copied().zip(arguments).collect();
    for op in body.ops(region).map(|id| &body[id]) {
        let operands: Vec<Scalar> =
            op.operands.iter().map(|it| known.get(it).copied()).collect::<Option<_>>()?;
        if op.kind.is(Traits::TERMINATOR) {
            return Some(operands);
        }
        let result = match operands[..] {
            [Truth(holds), yes, no] if op.kind == hlo::Select::KIND => {
                [no, yes][usize::from(holds)]
            }
            [Truth(holds)] if op.kind == hlo::Not::KIND => Truth(1 - holds),
            [x @ Value(a), y @ Value(b)]
            | [x @ Index(a), y @ Index(b)]
            | [x @ Truth(a), y @ Truth(b)] => {
                if let Some(compare) = op.view::<hlo::Compare>() {
                    Truth(compare.comparison_direction.holds(a, b).into())
                } else {
                    let is_logical = body[op.results[0]].dtype() == Some(DType::Bool);
                    match op.view::<Binary>()?.function {
                        BinaryFn::Max => [x, y][usize::from(a < b)],
                        BinaryFn::Min => [x, y][usize::from(a > b)],
                        BinaryFn::Or if is_logical => [x, y][usize::from(a < b)],
                        BinaryFn::And if is_logical => [x, y][usize::from(a > b)],
                        _ => return None,
                    }
                }
            }
            _ => return None,
        };
        known.insert(op.results[0], result);
    }
    None
}

/// Any other `reduce` → its function on neighbouring elements, until one is left.
fn reduce_by_halves(cx: &Cx<'_>, op: Match<hlo::Reduce>) -> Rewrite {
    let (inputs, inits) = op.operands.split_at(op.operands.len() / 2);
    let (sizes, region) = (cx.sizes(inputs[0])?, cx.body()[op.id].regions[0]);
    let kept = shape::other_axes(sizes.len(), &op.dimensions);
    let (shape, mut length) = (pick(&sizes, &kept), count(&pick(&sizes, &op.dimensions)));
    require!(
        length != DYNAMIC,
        "LiteRT has no reduction by its function, and its length is dynamic"
    );
    if length == 0 {
        return Ok(Replacement(each(inits, |init| cx.broadcast_to(init, &cx.shape(op.result)?))?));
    }
    let order = concat(&[&shape::other_axes(sizes.len(), &kept), &kept]);
    let mut rows = each(inputs, |it| {
        dynamic::reshape(cx, cx.transpose(it, &order)?, &[length, count(&shape)])
    })?;
    let part = |rows: &[Value], cut| each(rows, |it| slices::cut_along(cx, it, 0, cut));
    // An odd row waits, and joins those before it at the end.
    let mut leftovers = Vec::new();
    while length > 1 {
        if length % 2 == 1 {
            leftovers.push(part(&rows, Cut { start: length - 1, ..Cut::whole(1) })?);
        }
        length /= 2;
        let [even, odd] = [0, 1].map(|start| part(&rows, Cut { start, size: length, stride: 2 }));
        rows = region::combine(cx, region, &even?, &odd?)?;
    }
    for leftover in leftovers.iter().rev() {
        rows = region::combine(cx, region, &rows, leftover)?;
    }
    let totals = region::start_with(cx, region, inits, &rows)?;
    Ok(Replacement(each(&totals, |it| dynamic::reshape(cx, it, &shape))?))
}
