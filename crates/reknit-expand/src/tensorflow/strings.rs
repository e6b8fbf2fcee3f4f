//! Ops that move strings. Few of LiteRT's kernels take those, so an op moves their positions in a
//! vector, the *pool*, and one `gather` then reads them.

use reknit_ir::{
    OpKind, Traits, Type, Values,
    strings::{self, is_string},
};
use reknit_rewrite::Replacement;

use super::prelude::*;

pub(super) const RULES: &[Rule] = rules![move_strings];

/// LiteRT's kernels for these take strings.
#[rustfmt::skip]
const WITH_KERNELS: &[OpKind] = &[
    tf::ExpandDims::KIND, tf::Fill::KIND, tf::GatherNd::KIND, tf::Reshape::KIND, tf::Slice::KIND,
    tf::Squeeze::KIND, tf::StridedSlice::KIND, tf::Tile::KIND,
];

/// The other ops that only move elements, and whose rows do not say so.
#[rustfmt::skip]
const ARRANGING: &[OpKind] = &[
    tf::Concat::KIND, tf::ConcatV2::KIND, tf::MirrorPad::KIND, tf::Pack::KIND, tf::PadV2::KIND,
    tf::ReverseSequence::KIND, tf::Roll::KIND, tf::Select::KIND, tf::SelectV2::KIND, tf::Split::KIND,
    tf::SplitV::KIND, tf::TensorScatterUpdate::KIND, tf::Unpack::KIND,
];

reknit_ir::families! {
    /// An op of TensorFlow whose results hold only elements of its operands.
    Moving = |kind| kind.dialect() == "tf" && (kind.is(Traits::MOVES) || WITH_KERNELS.contains(&kind) || ARRANGING.contains(&kind));
}

/// An op that moves strings → the same op on their positions, and a `gather`.
fn move_strings(cx: &Cx<'_>, op: Match<Moving>) -> Rewrite {
    guard!(is_string(&cx.ty(op.result)));
    let sources: Values = op.operands.iter().copied().filter(|&it| is_string(&cx.ty(it))).collect();
    guard!(!sources.is_empty());
    let is_gather = op.kind == tf::Gather::KIND || op.kind == tf::GatherV2::KIND;
    if is_gather && cx.rank(sources[0])? == 1 && !is_picked_constant(cx, sources[0]) {
        let indices = Expr::plain(cx, op.operands[1])?.retyped(&cx.ty(op.result));
        return replace(taken(cx, sources[0], indices.value, op.result));
    }
    // Positions are worth it for constants too, since those can then be joined with other constants.
    guard!(!WITH_KERNELS.contains(&op.kind) || constant_pool(cx, sources[0]).is_some());
    let (pool, positions) = pooled(cx, &sources)?;
    let mut positions = positions.into_iter();
    let operand = |&it: &Value| positions_or_self(cx, it, &mut positions);
    let on_positions = op.with_operands(op.operands.iter().map(operand).collect::<Values>());
    let moved =
        cx.build_all(on_positions, op.results.iter().map(|&it| cx.ty(it).with_element(DType::I32)));
    Ok(Replacement(
        moved.iter().zip(&op.results).map(|(&new, &old)| taken(cx, pool, new, old)).collect(),
    ))
}

fn positions_or_self<'a>(
    cx: &Cx<'_>,
    operand: Value,
    positions: &mut impl Iterator<Item = Expr<'a>>,
) -> Value {
    if !is_string(&cx.ty(operand)) {
        return operand;
    }
    positions.next().expect("each operand of strings has its positions").value
}

/// The strings of `pool` at `positions`, in the type of `like`.
pub(super) fn taken(cx: &Cx<'_>, pool: Value, positions: Value, like: Value) -> Value {
    cx.build(tfl::Gather { params: pool, indices: positions, axis: 0, batch_dims: 0 }, cx.ty(like))
}

/// One pool with all the strings of `sources`, and the position in it of each element of each.
pub(super) fn pooled<'a>(cx: &'a Cx<'a>, sources: &[Value]) -> Attempt<(Value, Vec<Expr<'a>>)> {
    let Some(parts) = sources.iter().map(|&it| constant_pool(cx, it)).collect::<Option<Vec<_>>>()
    else {
        require!(
            sources.iter().all(|&it| it == sources[0]),
            "LiteRT cannot join strings that are known only at run time with other strings"
        );
        let only = Expr::new(cx, sources[0]);
        return Ok((only.flattened().value, vec![own_positions(only); sources.len()]));
    };
    let (mut pool, mut positions) = (Vec::new(), Vec::new());
    for (strings, own) in parts {
        positions.push(own + pool.len() as i64);
        pool.extend(strings);
    }
    let ty = Type::tensor(&[pool.len()], strings::ELEMENT);
    Ok((cx.build(tf::Const { value: strings::vector(&pool) }, ty), positions))
}

fn own_positions(strings: Expr<'_>) -> Expr<'_> {
    Expr::iota(strings.cx(), Size::product(&strings.shape())).reshape(strings.shape())
}

fn is_picked_constant(cx: &Cx<'_>, value: Value) -> bool {
    cx.def::<tfl::Gather>(value).is_ok() && constant_pool(cx, value).is_some()
}

/// The pool of `value` and its positions in that, if it is a constant or is gathered from one.
fn constant_pool<'a>(cx: &'a Cx<'a>, value: Value) -> Option<(Vec<Vec<u8>>, Expr<'a>)> {
    let constant =
        |value| strings::of_constant(cx.body(), &cx.body()[cx.def::<Op>(value).ok()?.id]);
    match cx.def::<tfl::Gather>(value) {
        Ok(gather) if cx.rank(gather.params).ok()? == 1 => {
            Some((constant(gather.params)?, Expr::new(cx, gather.indices).cast(DType::I32)))
        }
        _ => Some((constant(value)?, own_positions(Expr::new(cx, value)))),
    }
}
