//! Ops that combine the elements along some axes, into totals or running totals.

use reknit_layers::{
    reductions::{self, Extreme},
    scans::{self, Coverage},
};

use super::{node, prelude::*};

lowerings! {
    "ReduceSum" => |node| reduce(node, Expr::sum)?,
    "ReduceMean" => |node| reduce(node, reductions::mean)?,
    "ReduceProd" => |node| reduce(node, |x, axes, keep| x.reduce(tfl::ReduceProd::KIND, axes, keep))?,
    "ReduceMax" => |node| reduce(node, |x, axes, keep| Extreme::Greatest.value(x, axes, keep))?,
    "ReduceMin" => |node| reduce(node, |x, axes, keep| Extreme::Least.value(x, axes, keep))?,
    "ReduceSumSquare" => |node| reduce(node, |x, axes, keep| (x * x).sum(axes, keep))?,
    "ReduceL1" => |node| reduce(node, |x, axes, keep| reductions::vector_norm(x, 1.0, axes, keep))?,
    "ReduceL2" => |node| reduce_floats(node, |x, axes, keep| reductions::vector_norm(x, 2.0, axes, keep))?,
    "ReduceLogSum" => |node| reduce_floats(node, |x, axes, keep| x.sum(axes, keep).log())?,
    "ReduceLogSumExp" => |node| reduce_floats(node, reductions::log_sum_exp)?,
    "ArgMax" => |node| extreme_index(node, Extreme::Greatest)?,
    "ArgMin" => |node| extreme_index(node, Extreme::Least)?,

    "CumSum" => |node| accumulate(node, 0, |x, axis| Ok(scans::cumulative_sum(x, axis)))?,
    "CumProd" => |node| accumulate(node, 1, scans::cumulative_product)?,
    "LogCumSumExp" => |node| {
        let x = node.floats()?;
        scans::cumulative_log_sum_exp(x, node.axis(0, x.rank())?)?
    },
}

fn reduce<'a>(
    node: &Node<'a>,
    reduction: impl Fn(Expr<'a>, &[usize], bool) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let x = node.input(0)?;
    let unnamed = if node.flag("noop_with_empty_axes")? { 0..0 } else { 0..x.rank() };
    let axes = node.axes(1, x.rank())?.filter(|axes| !axes.is_empty()).unwrap_or(unnamed.collect());
    Ok(reduction(x, &axes, node.or("keepdims", true)?))
}

/// A reduction that integers take by way of floats.
fn reduce_floats<'a>(
    node: &Node<'a>,
    reduction: fn(Expr<'a>, &[usize], bool) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    reduce(node, |x, axes, keep| reduction(x.cast(DType::F32), axes, keep).cast(x.dtype()))
}

fn extreme_index<'a>(node: &Node<'a>, extreme: Extreme) -> Attempt<Expr<'a>> {
    let (x, keep_dims) = (node.input(0)?, node.or("keepdims", true)?);
    let axis = node.axis(0, x.rank())?;
    if !node.flag("select_last_index")? {
        return Ok(extreme.index(x, axis, keep_dims));
    }
    let from_end = extreme.index(x.flip(&[axis]), axis, keep_dims);
    Ok(from_end.with(x.size(axis) - 1) - from_end)
}

/// The running totals that `scan` gives. An exclusive one starts with `neutral`.
fn accumulate<'a>(
    node: &Node<'a>,
    neutral: i64,
    scan: fn(Expr<'a>, usize) -> Attempt<Expr<'a>>,
) -> Attempt<Expr<'a>> {
    let x = node.input(0)?;
    let axis = node::axis(node.size(1)?.require_static()?, x.rank())?;
    let coverage =
        Coverage { is_reversed: node.flag("reverse")?, is_exclusive: node.flag("exclusive")? };
    coverage.totals(x, axis, neutral, scan)
}
