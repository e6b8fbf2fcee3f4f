//! The forms of a dense layer that LiteRT's kernels and delegates run best.

use reknit_rewrite::Miss;

use super::{CANONICALIZE, reshape::dense_in_shape, views::Selection};
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![
    drop_reshape_before_dense,
    hoist_reshape_over_dense,
    drop_mask_before_dense,
    dense_to_product,
    swap_dense_operands,
];
pub(super) const KEEP_DIMS: &[Rule] = rules![keep_dense_dims];

/// `fully_connected(reshape(x))` → `fully_connected(x)`, if the rows stay and end up in a matrix.
fn drop_reshape_before_dense(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    let x = cx.def::<tfl::Reshape>(dense.input)?.input;
    let (from, to) = (cx.shape(x)?, cx.shape(dense.input)?);
    guard!(from.last() == to.last() && cx.rank(dense.result)? == 2);
    let only_squeezes = || shape::with_rank(&to, from.len()) == from;
    guard!(!dense.keep_num_dims || cx.options().flag(&CANONICALIZE) && only_squeezes());
    replace(dense_in_shape(cx, &dense, x, &cx.shape(dense.result)?)?)
}

/// `reshape(fully_connected(reshape(x)))` → `fully_connected(reshape(reshape(x)))`, where the two
/// can merge.
fn hoist_reshape_over_dense(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let dense = cx.def::<tfl::FullyConnected>(reshape.input)?;
    cx.def::<tfl::Reshape>(dense.input)?;
    let mut shape = cx.shape(reshape.result)?;
    guard!(dense.keep_num_dims && shape.last() == cx.shape(dense.result)?.last());
    cx.require_one_user(dense.result)?;
    *shape.last_mut().ok_or(NoMatch)? = *cx.shape(dense.input)?.last().ok_or(NoMatch)?;
    let input = cx.reshape(dense.input, &shape)?;
    replace(cx.build(tfl::FullyConnected { input, ..dense.view }, cx.ty(reshape.result)))
}

/// `reshape(fully_connected(x))` → the same with a layer that keeps the leading axes, which spares
/// delegates a reshape of their own.
fn keep_dense_dims(cx: &Cx<'_>, reshape: Match<tfl::Reshape>) -> Rewrite {
    let dense = cx.def::<tfl::FullyConnected>(reshape.input)?;
    let mut kept = cx.shape(dense.input)?;
    guard!(!dense.keep_num_dims && kept.len() > 2);
    *kept.last_mut().ok_or(NoMatch)? = *cx.shape(dense.result)?.last().ok_or(NoMatch)?;
    let input = dense_in_shape(cx, &dense, dense.input, &kept)?;
    cx.require_one_user(dense.result)?;
    replace(cx.build(tfl::Reshape { input, ..reshape.view }, cx.ty(reshape.result)))
}

/// `select(m, fully_connected(select(m, x, a)), b)` → `select(m, fully_connected(x), b)`, for a
/// mask of whole rows.
fn drop_mask_before_dense(cx: &Cx<'_>, outer: Match<Selection>) -> Rewrite {
    let unmasked = |branch: usize| {
        let dense = cx.def::<tfl::FullyConnected>(cx.body()[outer.id].operands[branch])?;
        let inner = cx.def::<Selection>(dense.input)?;
        let x = cx.body()[inner.id].operands[branch];
        guard!(inner.condition == outer.condition && cx.ty(x) == cx.ty(inner.result));
        Ok((branch, dense, x))
    };
    let (branch, dense, x) = unmasked(1).or_else(|_: Miss| unmasked(2))?;
    let (mask, rank) = (cx.shape(outer.condition)?, cx.rank(x)?);
    guard!(dense.keep_num_dims && mask.len() == rank);
    require!(mask.last() == Some(&1), "the mask varies within a row");
    cx.require_one_user(dense.result)?;
    let layer = cx.build(tfl::FullyConnected { input: x, ..dense.view }, cx.ty(dense.result));
    replace(cx.build(cx.body()[outer.id].with_operand(branch, layer), cx.ty(outer.result)))
}

/// `fully_connected(x, w)` → `x · w`, for rows of one element.
fn dense_to_product(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    guard!(dense.keep_num_dims && cx.is_absent(dense.bias) && cx.is_plain_constant(dense.filter));
    let &[units, 1] = &cx.shape(dense.filter)?[..] else { return Err(NoMatch) };
    guard!(cx.is_float(dense.input) && cx.dtype(dense.input)? == cx.dtype(dense.filter)?);
    guard!(cx.rank(dense.input)? <= tfl::Mul::KIND.kernel.max_rank);
    let product = tfl::Mul {
        lhs: dense.input,
        rhs: cx.reshape(dense.filter, &[units])?,
        fused_activation_function: dense.fused_activation_function,
    };
    replace(cx.build(product, cx.ty(dense.result)))
}

/// `fully_connected(c, x)` → `fully_connected(x, c)ᵀ`, so that the constant is the weights.
fn swap_dense_operands(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    guard!(cx.is_plain_constant(dense.input) && cx.constant(dense.filter).is_err());
    let (&[rows, depth], &[units, other_depth]) =
        (&cx.shape(dense.input)?[..], &cx.shape(dense.filter)?[..])
    else {
        return Err(NoMatch);
    };
    guard!(depth == other_depth && cx.dtype(dense.input)? == cx.dtype(dense.filter)?);
    guard!(!dense.keep_num_dims && dense.fused_activation_function == Activation::None);
    require!(cx.is_absent(dense.bias), "the bias would run along the other axis");
    let swapped = tfl::FullyConnected { input: dense.filter, filter: dense.input, ..dense.view };
    let ty = cx.ty(dense.result).with_shape(&[units, rows]);
    replace(cx.transpose(cx.build(swapped, ty), &[1, 0])?)
}
