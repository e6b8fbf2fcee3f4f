//! Ops that only move elements: cheaper spellings, and orders in which they meet fewer others.

use reknit_ir::{DYNAMIC, OpKind};

use super::{
    FAST_RANK,
    views::{Layer, Squeezing},
};
use crate::{
    prelude::*,
    shared::ops::{is_per_tensor, rebuild},
};

pub(super) const RULES: &[Rule] = rules![
    sink_transpose_past_squeeze,
    squeeze_to_reshape,
    restack_to_reshape,
    merge_transposes_around_reshape,
    hoist_function_over_move,
    hoist_bias_over_transpose,
    lower_broadcast_rank,
    drop_tile,
];

/// `squeeze(transpose(x))` → `transpose(reshape(x))`.
fn sink_transpose_past_squeeze(cx: &Cx<'_>, squeeze: Match<tfl::Squeeze>) -> Rewrite {
    let (x, order) = cx.transpose_of(squeeze.input)?;
    let (shape, wanted) = (cx.shape(x)?, cx.shape(squeeze.result)?);
    // It does not matter which of several neighbouring ones are dropped.
    let mut sizes = wanted.iter().peekable();
    let kept: Dims =
        order.into_iter().filter(|&axis| sizes.next_if_eq(&&shape[axis]).is_some()).collect();
    guard!(kept.len() == wanted.len());
    cx.require_one_user(squeeze.input)?;
    let sorted = shape::argsort(&kept);
    let input = cx.reshape(x, &pick(&wanted, &sorted))?;
    replace(cx.transpose(input, &shape::invert(&sorted))?)
}

/// A reshape to `shape`, in which one size may be left to the run time.
pub(super) fn reshape_dynamic(cx: &Cx<'_>, input: Value, shape: &[usize]) -> Attempt<Value> {
    let unknown = shape.iter().filter(|&&size| size == DYNAMIC).count();
    require!(
        unknown == 0 || unknown == 1 && !shape.contains(&0),
        "a reshape can work out only one size"
    );
    let sizes = shape.iter().map(|&size| if size == DYNAMIC { -1 } else { size as i64 });
    let reshape = tfl::Reshape { input, shape: cx.i32s(&[shape.len()], sizes) };
    Ok(cx.build(reshape, cx.ty(input).with_shape(shape)))
}

/// `squeeze` and `expand_dims` → `reshape`.
fn squeeze_to_reshape(cx: &Cx<'_>, op: Match<Squeezing>) -> Rewrite {
    let ty = cx.ty(op.result);
    let shape = if op.kind == tfl::Squeeze::KIND { ty.shape() } else { ty.static_shape() };
    replace(reshape_dynamic(cx, op.operands[0], shape.ok_or(NoMatch)?)?)
}

/// `concatenation(unpack(x))` → `reshape(x)`, if the parts go back where they were.
fn restack_to_reshape(cx: &Cx<'_>, op: Match<tfl::Concatenation>) -> Rewrite {
    let unpack = cx.def::<tfl::Unpack>(*op.values.first().ok_or(NoMatch)?)?;
    guard!(op.values == cx.body()[unpack.id].results);
    guard!(op.fused_activation_function == Activation::None);
    let (input, shape) = (unpack.input, cx.shape(op.result)?);
    require!(
        shape::axis(unpack.axis.into(), shape.len() + 1)
            == shape::axis(op.axis.into(), shape.len()),
        "the parts are joined along another axis"
    );
    guard!(cx.ty(input).element() == cx.ty(op.result).element());
    let shape = cx.pseudo_const(cx.dims(&shape))?;
    replace(cx.build(tfl::Reshape { input, shape }, cx.ty(op.result)))
}

/// `transpose(reshape(transpose(x)))` → `transpose(reshape(x))`, if the reshape only splits axes.
fn merge_transposes_around_reshape(cx: &Cx<'_>, outer: Match<tfl::Transpose>) -> Rewrite {
    let reshape = cx.def::<tfl::Reshape>(outer.input)?;
    let (x, order) = cx.transpose_of(reshape.input)?;
    let (from, to) = (cx.shape(reshape.input)?, cx.shape(reshape.result)?);
    // For each axis of the reshape's result, the axis of `x` that it is a part of.
    let mut sources = Dims::new();
    for (old, new) in shape::reshape_groups(&from, &to).ok_or(NoMatch)? {
        require!(old.len() <= 1, "the reshape joins axes");
        let source = order.get(old.end.saturating_sub(1)).ok_or(NoMatch)?;
        sources.extend(new.map(|_| *source));
    }
    cx.require_one_user(reshape.result)?;
    cx.require_one_user(reshape.input)?;
    let sorted = shape::argsort(&sources);
    let split = cx.reshape(x, &pick(&to, &sorted))?;
    replace(cx.transpose(split, &pick(&shape::invert(&sorted), &cx.permutation(&outer)?))?)
}

/// `f(move(x))` → `move(f(x))`, where `f` may fuse with what gives `x`.
fn hoist_function_over_move(cx: &Cx<'_>, op: Match<Elementwise>) -> Rewrite {
    const MOVES: [OpKind; 6] = [
        tfl::Reshape::KIND,
        tfl::Transpose::KIND,
        tfl::Squeeze::KIND,
        tfl::ExpandDims::KIND,
        tfl::DepthToSpace::KIND,
        tfl::SpaceToDepth::KIND,
    ];
    let &[moved] = &op.operands[..] else { return Err(NoMatch) };
    let movement = cx.def::<Op>(moved)?;
    guard!(MOVES.contains(&movement.kind) && op.kind.builtin.is_some());
    guard!(cx.ty(moved) == cx.ty(op.result) && is_per_tensor(cx, &movement));
    cx.require_one_user(moved)?;
    let x = movement.operands[0];
    let result = rebuild(cx, &op, [x][..].into(), cx.ty(x).shape().ok_or(NoMatch)?);
    replace(cx.build(movement.with_operand(0, result), cx.ty(op.result)))
}

/// `transpose(convolution(…)) + b` → `transpose(convolution(…) + b)`, for channels that go first.
fn hoist_bias_over_transpose(cx: &Cx<'_>, add: Match<tfl::Add>) -> Rewrite {
    let transpose = cx.def::<tfl::Transpose>(add.lhs)?;
    cx.def::<Layer>(transpose.input)?;
    guard!(cx.is_plain_constant(add.rhs) && cx.permutation(&transpose)?[..] == [0, 3, 1, 2]);
    let &[1, channels, 1, 1] = &shape::with_rank(&cx.shape(add.rhs)?, 4)[..] else {
        return Err(NoMatch);
    };
    guard!(cx.ty(add.lhs) == cx.ty(add.result));
    cx.require_one_user(add.lhs)?;
    let sum = tfl::Add { lhs: transpose.input, rhs: cx.reshape(add.rhs, &[channels])?, ..add.view };
    let input = cx.build(sum, cx.ty(transpose.input));
    replace(cx.build(tfl::Transpose { input, ..transpose.view }, cx.ty(add.result)))
}

/// `reshape(broadcast_to(reshape(x)))` → the same without the axes of size one, which delegates
/// take up to a lower rank only.
fn lower_broadcast_rank(cx: &Cx<'_>, outer: Match<tfl::Reshape>) -> Rewrite {
    let broadcast = cx.def::<tfl::BroadcastTo>(outer.input)?;
    let x = cx.def::<tfl::Reshape>(broadcast.input)?.input;
    let wide = cx.shape(broadcast.result)?;
    let kept: Dims = (0..wide.len()).filter(|&axis| wide[axis] != 1).collect();
    guard!(wide.len() > FAST_RANK && kept.len() < wide.len());
    cx.require_one_user(broadcast.result)?;
    cx.require_one_user(broadcast.input)?;
    let narrow = shape::with_rank(&cx.shape(broadcast.input)?, wide.len());
    let input = cx.reshape(x, &pick(&narrow, &kept))?;
    let shape = cx.cast(cx.dims(&pick(&wide, &kept)), DType::I64);
    let ty = cx.ty(broadcast.result).with_shape(&pick(&wide, &kept));
    let input = cx.build(tfl::BroadcastTo { input, shape }, ty);
    replace(cx.build(tfl::Reshape { input, ..outer.view }, cx.ty(outer.result)))
}

/// `op(tile(x), y)` → `op(x, y)`, if broadcasting against `y` repeats `x` in the same way.
fn drop_tile(cx: &Cx<'_>, op: Match<Broadcasting>) -> Rewrite {
    let tile_at = |at: usize| Some((at, cx.def::<tfl::Tile>(op.operands[at]).ok()?));
    let (at, tile) = (0..op.operands.len()).find_map(tile_at).ok_or(NoMatch)?;
    let shape = cx.shape(op.result)?;
    guard!(shape.len() <= FAST_RANK);
    require!(
        shape::broadcasts_to(&cx.shape(tile.input)?, &cx.shape(tile.result)?),
        "the tile repeats more than one element along an axis"
    );
    let new = op.with_operand(at, tile.input);
    require!(cx.broadcast_shape(&new.operands)? == shape, "no other operand has the tiled size");
    replace(cx.build(new, cx.ty(op.result)))
}
