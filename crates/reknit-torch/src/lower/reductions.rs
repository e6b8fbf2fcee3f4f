//! Ops that combine the elements along some axes, into totals or running totals.

use reknit_ir::SmolStr;
use reknit_layers::{
    reductions::{self, Extreme},
    scans,
};

use super::prelude::*;

lowerings! {
    "sum" => |call| reduce(call, Expr::sum)?,
    "mean" => |call| reduce(call, reductions::mean)?,
    "prod" => |call| reduce(call, |x, axes, keep| x.reduce(tfl::ReduceProd::KIND, axes, keep))?,
    "logsumexp" | "special_logsumexp" => |call| reduce(call, reductions::log_sum_exp)?,
    "nansum" => |call| {
        let x = without_nans(call.input()?).cast(call.dtype());
        x.sum(&reduced_axes(call, x)?, call.flag("keepdim")?)
    },
    "nanmean" => |call| reduce(call, |x, axes, keep| {
        without_nans(x).sum(axes, keep) / x.eq(x).cast(x.dtype()).sum(axes, keep)
    })?,
    "count_nonzero" => |call| {
        let x = call.input()?;
        x.truth().cast(DType::I32).sum(&reduced_axes(call, x)?, false)
    },
    "sum_to_size" => |call| sum_to_size(call)?,
    "any" => |call| of_truth_values(call, Extreme::Greatest)?,
    "all" => |call| of_truth_values(call, Extreme::Least)?,

    "amax" => |call| extreme_value(call, Extreme::Greatest)?,
    "amin" => |call| extreme_value(call, Extreme::Least)?,
    "aminmax" | "_aminmax" => |call| {
        [extreme_value(call, Extreme::Least)?, extreme_value(call, Extreme::Greatest)?]
    },
    "argmax" => |call| extreme_index(call, Extreme::Greatest)?,
    "argmin" => |call| extreme_index(call, Extreme::Least)?,
    "max" => |call| max_or_min(call, Extreme::Greatest, "maximum")?,
    "min" => |call| max_or_min(call, Extreme::Least, "minimum")?,

    "var" => |call| variance(call)?,
    "std" => |call| variance(call)?.sqrt(),
    "var_mean" => |call| [variance(call)?, reduce(call, reductions::mean)?],
    "std_mean" => |call| [variance(call)?.sqrt(), reduce(call, reductions::mean)?],

    "norm" | "frobenius_norm" | "linalg_vector_norm" => |call| vector_norm(call)?,
    "linalg_matrix_norm" => |call| matrix_norm(call)?,
    "linalg_norm" => |call| {
        let rank = call.input()?.rank();
        let axes = call.axes("dim", rank)?.map_or(rank, |axes| axes.len());
        if axes == 2 && call.has("ord") { matrix_norm(call)? } else { vector_norm(call)? }
    },

    "cumsum" => |call| {
        let (x, axis) = with_axis(call, call.promoted_input()?, None)?;
        without_added_axis(call, scans::cumulative_sum(x, axis))
    },
    "cumprod" => |call| {
        let (x, axis) = with_axis(call, call.promoted_input()?, None)?;
        without_added_axis(call, scans::cumulative_product(x, axis)?)
    },
    "logcumsumexp" | "_logcumsumexp" => |call| {
        let (x, axis) = with_axis(call, call.promoted_input()?, None)?;
        without_added_axis(call, scans::cumulative_log_sum_exp(x, axis)?)
    },
    "cummax" => |call| cumulative_extreme(call, Extreme::Greatest)?,
    "cummin" => |call| cumulative_extreme(call, Extreme::Least)?,
}

/// `x`, and its axis that `dim` names. PyTorch takes a tensor without axes for a vector.
pub(super) fn with_axis<'a>(
    call: &Call<'a>,
    x: Expr<'a>,
    default: Option<i64>,
) -> Attempt<(Expr<'a>, usize)> {
    Ok((x.with_rank(1), call.axis("dim", default, x.rank())?))
}

/// [`with_axis`], for an op that works on the flattened tensor if it has no `dim`.
pub(super) fn with_axis_or_flat<'a>(call: &Call<'a>, x: Expr<'a>) -> Attempt<(Expr<'a>, usize)> {
    if call.has("dim") { with_axis(call, x, None) } else { Ok((x.flattened(), 0)) }
}

/// `result` without the axis that [`with_axis`] added, if it did.
pub(super) fn without_added_axis<'a>(call: &Call<'a>, result: Expr<'a>) -> Expr<'a> {
    if call.result_sizes().is_empty() { result.regroup(0..result.rank(), [0; 0]) } else { result }
}

/// The axes that `dim` names. Without it, or if it is empty, an op reduces them all.
fn reduced_axes<'a>(call: &Call<'a>, x: Expr<'a>) -> Attempt<Dims> {
    let named = call.axes("dim", x.rank())?.filter(|axes| !axes.is_empty());
    Ok(named.unwrap_or_else(|| (0..x.rank()).collect()))
}

fn reduce<'a>(
    call: &Call<'a>,
    reduction: impl FnOnce(Expr<'a>, &[usize], bool) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let x = call.promoted_input()?;
    Ok(reduction(x, &reduced_axes(call, x)?, call.flag("keepdim")?))
}

fn without_nans(x: Expr<'_>) -> Expr<'_> {
    if x.dtype().is_float() { x.eq(x).select(x, 0) } else { x }
}

fn sum_to_size<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, size) = (call.promoted_input()?, call.get::<Vec<Size<'_>>>("size")?);
    let leading = x.rank().checked_sub(size.len()).ok_or(NoMatch)?;
    let is_summed = |&axis: &usize| axis < leading || size[axis - leading].known() == Some(1);
    Ok(x.sum(&(0..x.rank()).filter(is_summed).collect::<Dims>(), true).reshape(size))
}

/// `any` or `all`, for which an empty `dim` names no axis.
fn of_truth_values<'a>(call: &Call<'a>, extreme: Extreme) -> Attempt<Expr<'a>> {
    let x = call.input()?;
    let axes = call.axes("dim", x.rank())?.unwrap_or_else(|| (0..x.rank()).collect());
    Ok(extreme.value(x.truth(), &axes, call.flag("keepdim")?))
}

fn extreme_value<'a>(call: &Call<'a>, extreme: Extreme) -> Attempt<Expr<'a>> {
    reduce(call, |x, axes, keep_dims| extreme.value(x, axes, keep_dims))
}

fn extreme_index<'a>(call: &Call<'a>, extreme: Extreme) -> Attempt<Expr<'a>> {
    let (x, axis) = with_axis_or_flat(call, call.input()?)?;
    let index = extreme.index(x, axis, call.flag("keepdim")? && call.has("dim"));
    Ok(without_added_axis(call, index).with_rank(call.result_sizes().len()))
}

/// With `other` it is the op `pairwise`, and with `dim` it also gives the indices.
fn max_or_min<'a>(call: &Call<'a>, extreme: Extreme, pairwise: &str) -> Attempt<Vec<Expr<'a>>> {
    if call.has("other") {
        call.renamed(pairwise).lower()
    } else if call.has("dim") {
        Ok(vec![extreme_value(call, extreme)?, extreme_index(call, extreme)?])
    } else {
        Ok(vec![extreme_value(call, extreme)?])
    }
}

fn variance<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let correction = call.or("correction", f64::from(call.or("unbiased", true)?))?;
    reduce(call, |x, axes, keep_dims| reductions::variance(x, axes, correction, keep_dims))
}

fn vector_norm<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let order = call.or(call.named(&["ord", "p"]), 2.0)?;
    reduce(call, |x, axes, keep_dims| reductions::vector_norm(x, order, axes, keep_dims))
}

fn matrix_norm<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, keep_dims) = (call.promoted_input()?, call.flag("keepdim")?);
    let last_two = (x.rank().saturating_sub(2)..x.rank()).collect();
    let axes = call.axes("dim", x.rank())?.unwrap_or(last_two);
    let &[rows, columns] = &axes[..] else { return Err(blocked!("a matrix has two axes")) };
    if call.or("ord", SmolStr::new("fro")).is_ok_and(|order| order == "fro") {
        return Ok(reductions::vector_norm(x, 2.0, &axes, keep_dims));
    }
    let order = call.get::<f64>("ord").ok().filter(|it| it.abs() == 1.0 || it.is_infinite());
    let order = order.ok_or_else(|| blocked!("this norm needs the singular values of a matrix"))?;
    let sums = x.abs().sum(&[if order.is_infinite() { columns } else { rows }], true);
    let extreme = if order > 0.0 { Extreme::Greatest } else { Extreme::Least };
    Ok(extreme.value(sums, &axes, keep_dims))
}

fn cumulative_extreme<'a>(call: &Call<'a>, extreme: Extreme) -> Attempt<[Expr<'a>; 2]> {
    let (x, axis) = with_axis(call, call.input()?, None)?;
    Ok(scans::cumulative_extreme(x, axis, extreme)?.map(|result| without_added_axis(call, result)))
}
