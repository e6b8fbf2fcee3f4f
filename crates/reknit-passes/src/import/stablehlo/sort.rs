//! Sorting, by the one op that LiteRT has for it: `topk_v2`, which keeps equal elements in order.

use reknit_ir::{BlockId, Body, Computes, DYNAMIC, OpKind, OpView, Values, chlo, mhlo};
use reknit_rewrite::Replacement;
use reknit_tensor::{Comparison, Tensor};

use super::{
    elementwise, known,
    region::{self, each},
};
use crate::{prelude::*, shared::expr::Expr};

pub const RULES: &[Rule] = rules![legalize_sort];
pub const TOP_K: &[Rule] = rules![legalize_top_k];
pub(super) const CUSTOM_CALLS: &[Rule] = rules![legalize_dynamic_top_k, legalize_approximate_top_k];

/// A sort by any other comparison holds this many truth values at once.
const MAX_PAIRS: usize = 1 << 24;
const MAX_KEY_DEPTH: usize = 8;

/// The elements of `params` at `indices`, row by row along the last axis.
fn take(cx: &Cx<'_>, params: Value, indices: Value) -> Attempt<Value> {
    let sizes = cx.sizes(indices)?;
    let last = sizes.len() as i32 - 1;
    Ok(cx.build(
        tfl::Gather { params, indices, axis: last, batch_dims: last },
        cx.ty(params).with_shape(&sizes),
    ))
}

/// CHLO's or MHLO's `top_k`.
struct TopK(mhlo::TopK);

impl OpView for TopK {
    fn accepts(kind: OpKind) -> bool {
        kind == chlo::TopK::KIND || kind == mhlo::TopK::KIND
    }

    fn from_op(op: &Op) -> Option<TopK> {
        let greatest = |chlo::TopK { operand, k }| mhlo::TopK { operand, k, largest: true };
        op.view().or_else(|| op.view().map(greatest)).map(TopK)
    }
}

/// `top_k` → `topk_v2`.
fn legalize_top_k(cx: &Cx<'_>, op: Match<TopK>) -> Rewrite {
    let mhlo::TopK { operand, k, largest } = op.0;
    let turned = |value| {
        Attempt::Ok(if largest { value } else { Expr::plain(cx, value)?.in_opposite_order().value })
    };
    let [values, indices] = Expr::new(cx, turned(operand)?).top_k(k.into());
    Ok(Replacement([turned(values.value)?, indices.value][..].into()))
}

/// `custom_call @stablehlo.dynamic_top_k` → `topk_v2`.
fn legalize_dynamic_top_k(cx: &Cx<'_>, op: Match<hlo::CustomCall>) -> Rewrite {
    guard!(op.call_target_name == "stablehlo.dynamic_top_k");
    let (&[input, k], results @ &[_, _]) = (&op.inputs[..], &cx.body()[op.id].results[..]) else {
        return Err(NoMatch);
    };
    let top = tfl::TopKV2 { input, k: Expr::plain(cx, k)?.cast(DType::I32).value };
    let new = cx.build_all(top, cx.body().types(results));
    cx.verify_draft()?;
    Ok(Replacement(new))
}

/// `custom_call @ApproxTopK` → the exact `topk_v2`, as XLA computes it on a CPU.
fn legalize_approximate_top_k(cx: &Cx<'_>, op: Match<hlo::CustomCall>) -> Rewrite {
    guard!(op.call_target_name == "ApproxTopK");
    let (old, &[input, places, _, _, ..]) = (&cx.body()[op.id], &op.inputs[..]) else {
        return Err(NoMatch);
    };
    let settings = old.attrs.get("mhlo.backend_config").or(op.backend_config.as_ref());
    let axis =
        settings.and_then(|it| it.as_dict()?.get("reduction_dim")?.to_int()).ok_or(NoMatch)?;
    let (x, sizes) = (Expr::plain(cx, input)?, cx.sizes(op.result)?);
    let axis = shape::axis(axis, sizes.len()).ok_or(NoMatch)?;
    require!(sizes[axis] != DYNAMIC, "the number of its results is dynamic");
    let comparator = region::called(cx, &op)?;
    let is_largest = compares_by(&comparator)
        .ok_or_else(|| blocked!("its comparator is no plain comparison"))?;

    let (turned, last) =
        (|x| if is_largest { x } else { Expr::in_opposite_order(x) }, sizes.len() - 1);
    let [values, indices] = turned(x).move_axis(axis, last).top_k(sizes[axis].into());
    let places = take(cx, x.with(places).move_axis(axis, last).value, indices.value)?;
    let results = [turned(values), x.with(places)].map(|it| it.move_axis(last, axis).value);
    Ok(Replacement(results[..].into()))
}

/// Whether `comparator` puts the greater of its first two arguments first, if it only compares those.
fn compares_by(comparator: &Body) -> Option<bool> {
    let test = comparator.definer(*comparator.results(Body::ENTRY).first()?)?;
    let comparison = match test.kind.computes {
        Some(Computes::Compare(comparison)) => comparison,
        _ => test.view::<hlo::Compare>()?.comparison_direction,
    };
    let is_plain = comparator.arguments(Body::ENTRY).starts_with(&test.operands)
        && matches!(comparison, Comparison::Lt | Comparison::Gt);
    if is_plain { Some(comparison == Comparison::Gt) } else { None }
}

/// One of the things that a comparator orders by.
struct Key {
    /// Its value in the region, for either of the two elements.
    value: Value,
    is_descending: bool,
    is_total: bool,
}

/// Whether `b` is the same function of the second elements as `a` is of the first.
fn mirrors(cx: &Cx<'_>, region: BlockId, [a, b]: [Value; 2], depth: usize) -> bool {
    if cx.body().arguments(region).chunks(2).any(|pair| pair == [a, b]) {
        return true;
    }
    let (Ok(x), Ok(y)) = (cx.def::<Op>(a), cx.def::<Op>(b)) else { return false };
    let are_mirrored = |(&a, &b)| mirrors(cx, region, [a, b], depth - 1);
    depth > 0
        && (x.kind, &x.attrs, cx.ty(a), x.operands.len())
            == (y.kind, &y.attrs, cx.ty(b), y.operands.len())
        && x.operands.iter().zip(&y.operands).all(are_mirrored)
}

/// Matches `f(a) < f(b)`, or `f(a) < f(b) or f(a) = f(b) and …` with more keys.
fn keys(cx: &Cx<'_>, region: BlockId, is_before: Value) -> Attempt<Vec<Key>> {
    let key = |test: Value| {
        let op = cx.def::<hlo::Compare>(test)?;
        guard!(
            matches!(op.comparison_direction, Comparison::Lt | Comparison::Gt)
                && cx.dtype(op.lhs).is_ok()
        );
        let is_forward = mirrors(cx, region, [op.lhs, op.rhs], MAX_KEY_DEPTH);
        guard!(is_forward || mirrors(cx, region, [op.rhs, op.lhs], MAX_KEY_DEPTH));
        let is_descending = (op.comparison_direction == Comparison::Gt) == is_forward;
        Ok((Key { value: op.lhs, is_descending, is_total: op.is_total() }, op.rhs))
    };
    let (mut found, mut rest) = (Vec::new(), is_before);
    while let Ok(either) = cx.binary_of(rest, BinaryFn::Or) {
        let ((first, other), tie) =
            either.orders().find_map(|(x, y)| Some((key(x).ok()?, y))).ok_or(NoMatch)?;
        let is_tie = |test| {
            cx.def::<hlo::Compare>(test).is_ok_and(|op| {
                (op.comparison_direction, op.is_total()) == (Comparison::Eq, first.is_total)
                    && [[op.lhs, op.rhs], [op.rhs, op.lhs]].contains(&[first.value, other])
            })
        };
        rest = cx.binary_of(tie, BinaryFn::And)?.orders().find(|it| is_tie(it.0)).ok_or(NoMatch)?.1;
        found.push(first);
    }
    found.push(key(rest)?.0);
    Ok(found)
}

/// `sort` → a `topk_v2` for each key from the last, and a `gather` for each operand.
fn legalize_sort(cx: &Cx<'_>, op: Match<hlo::Sort>) -> Rewrite {
    let (sizes, region) = (cx.sizes(op.inputs[0])?, cx.body()[op.id].regions[0]);
    let axis = shape::axis(op.dimension, sizes.len()).ok_or(NoMatch)?;
    if sizes[axis] <= 1 || sizes.contains(&0) {
        return Ok(Replacement(op.view.inputs));
    }
    let axis_last = concat(&[&shape::other_axes(sizes.len(), &[axis]), &[axis]]);
    let rows = each(&op.inputs, |it| cx.transpose(it, &axis_last))?;
    let columns = match keys(cx, region, *cx.body().results(region).first().ok_or(NoMatch)?) {
        Ok(keys) => keys
            .iter()
            .map(|key| descending(cx, region, &rows, key))
            .collect::<Attempt<Values>>()?,
        Err(_) => [places_from_end(cx, region, &rows)?][..].into(),
    };
    let (&last, earlier) = columns.split_last().ok_or(NoMatch)?;
    let sort = |keys| {
        let keys = Expr::new(cx, keys);
        keys.top_k(keys.size(sizes.len() - 1)).map(|it| it.value)
    };
    let [values, mut order] = sort(last);
    for &column in earlier.iter().rev() {
        order = take(cx, order, sort(take(cx, column, order)?)[1])?;
    }
    let sorted = |(&input, &row): (&Value, &Value)| {
        let sorted = match input {
            _ if columns[..] == [row] => values,
            _ if known::is_iota(cx, input, axis) => cx.cast(order, cx.dtype(input)?),
            _ => take(cx, row, order)?,
        };
        cx.transpose(sorted, &shape::invert(&axis_last))
    };
    Ok(Replacement(op.inputs.iter().zip(&rows).map(sorted).collect::<Attempt<_>>()?))
}

/// The values of `key`, such that the greatest comes first.
fn descending(cx: &Cx<'_>, region: BlockId, rows: &[Value], key: &Key) -> Attempt<Value> {
    let arguments: Values = rows.iter().flat_map(|&row| [row, row]).collect();
    let mut x = Expr::new(cx, region::evaluate(cx, region, &arguments, &[key.value])?[0]);
    // A plain descending sort is `top_k`. Any other may have been written to place its NaNs.
    if key.is_total && !(key.is_descending && rows.contains(&x.value)) {
        x = elementwise::in_total_order(x)?;
    }
    Ok(if key.is_descending { x } else { x.in_opposite_order() }.value)
}

/// For each element, how many come after it, from a comparison of every pair.
fn places_from_end(cx: &Cx<'_>, region: BlockId, rows: &[Value]) -> Attempt<Value> {
    let shape = cx.shape(rows[0])?;
    let length = shape[shape.len() - 1];
    let pairs = [count(&shape) / length, length, length];
    require!(
        count(&pairs) <= MAX_PAIRS,
        "it compares by no key, and has too many pairs to compare them all"
    );
    let spread = |row, shape: [usize; 2]| {
        cx.broadcast_to(cx.reshape(row, &concat(&[&pairs[..1], &shape]))?, &pairs)
    };
    let arguments =
        rows.iter().flat_map(|&row| [spread(row, [length, 1]), spread(row, [1, length])]);
    let results = region::apply(cx, region, &arguments.collect::<Attempt<Values>>()?)?;
    let is_before = Expr::new(cx, results[0]);
    let index = |shape: [usize; 2], axis| {
        Tensor::iota(DType::I32, &shape, axis).map(|it| cx.build_constant(it))
    };
    let is_earlier = is_before.with(index([length, 1], 0)?).lt(index([1, length], 1)?);
    let precedes =
        is_before.eq(cx.transpose(is_before.value, &[0, 2, 1])?).select(is_earlier, is_before);
    cx.reshape(cx.reduce(tfl::Sum::KIND, precedes.cast(DType::I32).value, &[2], false)?, &shape)
}
