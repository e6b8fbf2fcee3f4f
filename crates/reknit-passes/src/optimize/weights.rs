//! Work around dense layers that their weights can take over, beyond what LiteRT's converter does:
//! above all the scale and the bias of a norm, which the three projections of attention share.

use reknit_ir::OpId;

use super::{
    KEEP_INPUT_SCALES,
    affine::{MAX_SCALED_WEIGHTS, scaled},
};
use crate::{prelude::*, shared::layers::weighted_row};

pub(super) const RULES: &[Rule] =
    rules![postpone_scale, fuse_norm_into_dense, fold_transpose_into_dense, narrow_dense];

/// `x · (r · c)` → `(x · r) · c`, for a constant that would spread `r`, as in Flax's norms.
fn postpone_scale(cx: &Cx<'_>, outer: Match<Binary>) -> Rewrite {
    guard!(outer.function == BinaryFn::Mul && cx.is_float(outer.result));
    let parts = |(x, scale): (Value, Value)| {
        let (r, c) = cx.with_constant(&cx.binary_of(scale, BinaryFn::Mul)?.view)?;
        guard!(cx.ty(x) == cx.ty(outer.result) && cx.constant(x).is_err());
        guard!(count(&cx.shape(r)?) < count(&cx.shape(scale)?));
        // Any other factor might overflow with `x`, where `c` would have kept it from that.
        cx.unary_of(r, UnaryFn::Rsqrt)?;
        guard!(cx.has_one_user(scale));
        Ok((x, r, c))
    };
    let (x, r, rhs) = outer.orders().find_map(|it| parts(it).ok()).ok_or(NoMatch)?;
    let lhs = cx.binary(BinaryFn::Mul, x, r)?;
    replace(cx.build(Binary { lhs, rhs, ..outer.view }, cx.ty(outer.result)))
}

/// The units and the depth of a layer whose weights and bias are float constants.
fn constant_layer(cx: &Cx<'_>, dense: &tfl::FullyConnected) -> Attempt<[usize; 2]> {
    let is_constant = |it| cx.is_plain_constant(it) && cx.ty(it).dtype() == Some(DType::F32);
    guard!(is_constant(dense.filter) && (cx.is_absent(dense.bias) || is_constant(dense.bias)));
    guard!(dense.weights_format == tfl::WeightsFormat::Default);
    let &[units, depth] = &cx.shape(dense.filter)?[..] else { return Err(NoMatch) };
    guard!(cx.dtype(dense.input)? == DType::F32 && units > 0 && depth > 0);
    require!(units * depth <= MAX_SCALED_WEIGHTS, "the layer has too many weights");
    Ok([units, depth])
}

/// A second version of weights would make the file larger.
fn require_own_weights(cx: &Cx<'_>, dense: &tfl::FullyConnected) -> Attempt<()> {
    require!(cx.has_one_user(dense.filter), "other ops use the same weights");
    Ok(())
}

/// `fully_connected(x · c, w)` → `fully_connected(x, w · c)`, and `x + c` into the bias, for a row `c`
/// that all its users can take over.
fn fuse_norm_into_dense(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    let op = cx.def::<Binary>(dense.input)?;
    let is_scale = op.function == BinaryFn::Mul;
    guard!((is_scale || op.function == BinaryFn::Add) && op.activation == Activation::None);
    guard!(!is_scale || !cx.options().flag(&KEEP_INPUT_SCALES));
    let ((x, c), [_, depth]) = (cx.with_constant(&op)?, constant_layer(cx, &dense)?);
    let sizes = cx.shape(c)?;
    guard!(cx.ty(x) == cx.ty(op.result) && count(&sizes) == depth && sizes.last() == Some(&depth));
    let takes_it = |&user: &OpId| {
        cx.op::<tfl::FullyConnected>(user).is_ok_and(|other| {
            constant_layer(cx, &other).is_ok_and(|[_, its_depth]| its_depth == depth)
                && (!is_scale || cx.has_one_user(other.filter))
        })
    };
    let users = cx.few_users(op.result)?;
    require!(users.iter().all(takes_it), "not every user can take the constant over");
    require!(cx.holds(c, Property::Finite), "the constant is not finite");
    let (row, mut new) = (cx.reshape(c, &[depth])?, tfl::FullyConnected { input: x, ..dense.view });
    if is_scale {
        new.filter = scaled(cx, new.filter, BinaryFn::Mul, row, 1)?;
    } else {
        let shift = weighted_row(cx, row, new.filter)?;
        new.bias = match cx.is_absent(new.bias) {
            true => shift,
            false => cx.binary(BinaryFn::Add, cx.reshape(new.bias, &cx.shape(shift)?)?, shift)?,
        };
    }
    guard!(cx.is_plain_constant(if is_scale { new.filter } else { new.bias }));
    replace(cx.build(new, cx.ty(dense.result)))
}

/// `fully_connected(transpose(x), w)` → `fully_connected(x, w)` with the columns of `w` in another
/// order, if the transpose stays within the rows, as when PyTorch flattens an image.
fn fold_transpose_into_dense(cx: &Cx<'_>, dense: Match<tfl::FullyConnected>) -> Rewrite {
    let (input, order) = cx.transpose_of(dense.input)?;
    let ([units, depth], sizes) = (constant_layer(cx, &dense)?, cx.shape(dense.input)?);
    let start = (0..sizes.len()).find(|&at| count(&sizes[at..]) == depth).ok_or(NoMatch)?;
    guard!(shape::is_identity(&order[..start]) && !dense.keep_num_dims);
    cx.require_one_user(dense.input)?;
    require_own_weights(cx, &dense)?;
    let within: Dims =
        [0].into_iter().chain(order[start..].iter().map(|it| it - start + 1)).collect();
    let rows = cx.reshape(dense.filter, &concat(&[&[units], &sizes[start..]]))?;
    let filter = cx.reshape(cx.transpose(rows, &shape::invert(&within))?, &[units, depth])?;
    guard!(cx.is_plain_constant(filter));
    replace(cx.build(tfl::FullyConnected { input, filter, ..dense.view }, cx.ty(dense.result)))
}

/// `fully_connected(x, w)[…, a:b]` → `fully_connected(x, w[a:b])`, if the result is only cut apart.
fn narrow_dense(cx: &Cx<'_>, slice: Match<tfl::Slice>) -> Rewrite {
    let dense = cx.def::<tfl::FullyConnected>(slice.input)?;
    let ([units, depth], whole) = (constant_layer(cx, &dense)?, cx.shape(dense.result)?);
    let range = |user: OpId| {
        let slice = cx.op::<tfl::Slice>(user)?;
        let (starts, sizes) = (cx.ints(slice.begin)?, cx.shape(slice.result)?);
        let ((&width, rows), &start) = sizes.split_last().zip(starts.last()).ok_or(NoMatch)?;
        guard!(*concat(&[rows, &[units]]) == *whole && width > 0);
        Ok((start as usize, width))
    };
    let (start, width) = range(slice.id)?;
    let widths = cx.few_users(dense.result)?.iter().map(|&user| Ok(range(user)?.1));
    require!(
        widths.sum::<Attempt<usize>>().is_ok_and(|total| total <= units),
        "the layer's result is also used elsewhere"
    );
    require_own_weights(cx, &dense)?;
    let filter = cx.slice(dense.filter, &[start, 0], &[width, depth])?;
    let bias = match cx.is_absent(dense.bias) {
        true => dense.bias,
        false => cx.slice(cx.reshape(dense.bias, &[units])?, &[start], &[width])?,
    };
    replace(cx.build(tfl::FullyConnected { filter, bias, ..dense.view }, cx.ty(slice.result)))
}
