//! Ops that write or add at indices or under masks.

use reknit_ir::SmolStr;
use reknit_layers::{
    gather::{cropped, element_positions, flat_positions, wrapped},
    reductions::{Extreme, vector_norm},
    scans::cumulative_sum,
    scatter::{self, Combiner, Scatter},
};

use super::{
    indexing::{Subscript, is_mask},
    prelude::*,
    reductions::{with_axis, without_added_axis},
};

lowerings! {
    "index_put" | "_unsafe_index_put" | "_index_put_impl" => |call| index_put(call)?,
    "scatter" | "scatter_reduce" => |call| scatter_elements(call, named_combiner(call)?)?,
    "scatter_add" => |call| scatter_elements(call, Combiner::Sum)?,
    "index_copy" => |call| scatter_slices(call, call.promoted("source")?, Combiner::Last)?,
    "index_reduce" => |call| scatter_slices(call, call.promoted("source")?, named_combiner(call)?)?,
    "index_add" => |call| {
        scatter_slices(call, call.promoted("source")? * call.promoted_or("alpha", 1.0)?, Combiner::Sum)?
    },
    "index_fill" => |call| {
        let (x, axis) = with_axis(call, call.input()?, None)?;
        let is_filled = occurs(call.tensor("index")?, x.size(axis)).along(axis, x.rank());
        without_added_axis(call, is_filled.select(call.promoted("value")?, x))
    },
    "put" => |call| {
        let x = call.input()?;
        let positions = wrapped(call.tensor("index")?.flattened(), x.flattened().size(0));
        let scatter = Scatter::of_elements(x, positions, call.tensor("source")?.flattened());
        scatter.combined(accumulator(call)?)?.reshape(x.shape())
    },
    "masked_scatter" => |call| masked_scatter(call)?,
    "bincount" => |call| bincount(call)?,
    "histc" => |call| histogram(call)?,
    "embedding_bag" | "_embedding_bag" | "_embedding_bag_forward_only" => |call| {
        call.with_unused_results(embedding_bag(call)?)?
    },
    "embedding_renorm" => |call| {
        let (table, limit) = (call.input()?, call.get::<f64>("max_norm")?);
        let norms = vector_norm(table, call.get("norm_type")?, &[1], true);
        let is_used = occurs(call.tensor("indices")?, table.size(0)).unsqueeze(1);
        table * (is_used & norms.gt(limit)).select(limit / (norms + 1e-7), 1.0)
    },
}

fn named_combiner(call: &Call<'_>) -> Attempt<Combiner> {
    Ok(match call.optional::<SmolStr>("reduce")?.as_deref() {
        None => Combiner::Last,
        Some("add" | "sum") => Combiner::Sum,
        Some("multiply" | "prod") => Combiner::Product,
        Some("mean") => Combiner::Mean,
        Some("amax" | "max") => Combiner::Extreme(Extreme::Greatest),
        Some("amin" | "min") => Combiner::Extreme(Extreme::Least),
        Some(other) => return Err(blocked!("reknit has no reduction `{other}`")),
    })
}

fn accumulator(call: &Call<'_>) -> Attempt<Combiner> {
    Ok(if call.flag("accumulate")? { Combiner::Sum } else { Combiner::Last })
}

fn apply<'a>(call: &Call<'a>, scatter: Scatter<'a>, combiner: Combiner) -> Attempt<Expr<'a>> {
    if call.or("include_self", true)? {
        scatter.combined(combiner)
    } else {
        scatter.replaced(combiner)
    }
}

/// Whether each of `length` positions is among `indices`.
fn occurs<'a>(indices: Expr<'a>, length: Size<'a>) -> Expr<'a> {
    scatter::counts(wrapped(indices.flattened(), length), length).gt(0)
}

/// `values` without the leading axes of size one that they have beyond `rank`.
fn within_rank(values: Expr<'_>, rank: usize) -> Expr<'_> {
    values.squeeze(&(0..values.rank().saturating_sub(rank)).collect::<Dims>())
}

fn index_put<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    call.ignore(&["unsafe"]);
    let (x, values, combiner) = (call.input()?, call.promoted("values")?, accumulator(call)?);
    // `x[mask] = values` is a selection, if all the places under the mask get the same values.
    let given = call.get::<Vec<Option<Expr<'_>>>>("indices")?;
    let present: Vec<_> = (0..).zip(given).filter_map(|(axis, it)| Some((axis, it?))).collect();
    if let [(axis, mask)] = present[..]
        && is_mask(mask)
        && let Some(inner) = x.rank().checked_sub(axis + mask.rank())
        && values.sizes().iter().rev().skip(inner).all(|&size| size == 1)
    {
        let values = within_rank(values, inner);
        let new = if combiner == Combiner::Sum { x + values } else { values };
        return Ok(mask.truth().along(0, inner + 1).select(new, x));
    }

    let Subscript { arranged, order, axis, indices } = Subscript::of(call, x)?;
    let (sizes, end) = (arranged.shape(), axis + indices.len());
    let positions = flat_positions(&indices, &sizes[axis..end]);
    let covered = [&sizes[..axis], &positions.shape(), &sizes[end..]].concat();
    let updates = within_rank(values, covered.len()).broadcast_to(covered);
    let scatter = Scatter {
        target: arranged.flatten(axis..end),
        axis,
        positions: positions.flattened(),
        updates: updates.flatten(axis..axis + positions.rank()),
    };
    Ok(scatter.combined(combiner)?.reshape(sizes).permute(&shape::invert(&order)))
}

fn scatter_elements<'a>(call: &Call<'a>, combiner: Combiner) -> Attempt<Expr<'a>> {
    let (x, axis) = with_axis(call, call.input()?, None)?;
    let index = call.tensor("index")?.with_rank(1).cast(DType::I32);
    let mut updates = call.promoted(call.named(&["src", "value"]))?;
    if index.sizes().contains(&0) {
        call.ignore(&["include_self"]);
        return call.input();
    } else if updates.rank() > 0 {
        updates = cropped(updates, index, &(0..x.rank()).collect::<Dims>());
    }
    let positions = element_positions(x, axis, index);
    let updated = apply(call, Scatter::of_elements(x, positions, updates), combiner)?;
    Ok(updated.reshape(call.input()?.shape()))
}

fn scatter_slices<'a>(call: &Call<'a>, source: Expr<'a>, combiner: Combiner) -> Attempt<Expr<'a>> {
    let (target, axis) = with_axis(call, call.input()?, None)?;
    let positions = call.tensor("index")?.flattened().cast(DType::I32);
    let scatter = Scatter { target, axis, positions, updates: source.with_rank(target.rank()) };
    Ok(without_added_axis(call, apply(call, scatter, combiner)?))
}

fn masked_scatter<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, mask) = (call.input()?, call.tensor("mask")?.truth());
    let shape = Expr::joint_shape(&[x, mask]);
    let taken_so_far =
        cumulative_sum(mask.broadcast_to(shape.clone()).flattened().cast(DType::I32), 0);
    // The spare element stands before the first that is taken, and keeps the source from being empty.
    let source = call.tensor("source")?.flattened().pad_axis(0, [1, 0].map(Size::Static), 0);
    Ok(mask.select(source.take(0, taken_so_far).reshape(shape), x))
}

fn bincount<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let bins = call.input()?.cast(DType::I32);
    let last = Extreme::Greatest.value(bins, &[0], true);
    let length = (Size::of_element(last) + 1).max(call.or("minlength", Size::Static(0))?);
    Ok(match call.optional::<Expr<'_>>("weights")? {
        Some(weights) => weights.cast(call.dtype()).summed_at(bins, length),
        None => scatter::counts(bins, length),
    })
}

fn histogram<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, bins) = (call.input()?.flattened().cast(DType::F32), call.or("bins", 100_i64)?);
    let (min, max) = (call.or("min", 0.0)?, call.or("max", 0.0)?);
    let [mut low, mut high] = [min, max].map(|bound: f64| x.with(bound));
    if min == max {
        [low, high] = [Extreme::Least, Extreme::Greatest].map(|it| it.value(x, &[0], false));
        let margin = low.eq(high).cast(DType::F32);
        [low, high] = [low - margin, high + margin];
    }
    let is_counted = x.ge(low) & x.le(high);
    let bin = (is_counted.select(x - low, 0) * bins / (high - low)).cast(DType::I32).min(bins - 1);
    Ok(is_counted.cast(DType::I32).summed_at(bin, bins.into()))
}

fn embedding_bag<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    call.ignore(&["scale_grad_by_freq", "sparse"]);
    let (table, indices) = (call.tensor("weight")?, call.tensor("indices")?.flattened());
    let offsets = call.tensor("offsets")?;
    let bags = offsets.size(0) - i64::from(call.flag("include_last_offset")?);
    let mut updates = table.take(0, indices);
    if let Some(weights) = call.optional::<Expr<'_>>("per_sample_weights")? {
        updates = updates * weights.flattened().unsqueeze(1);
    }
    // Padding goes to a spare bag at the end.
    let mut positions = scatter::run_numbers(offsets, indices.size(0)) - 1;
    let padding = call.optional::<Size<'_>>("padding_idx")?;
    // The ops with an underscore get −1 for no padding, where the public one counts from the end.
    let is_public = call.name() == "embedding_bag";
    if let Some(padding) = padding.filter(|it| is_public || it.known() != Some(-1)) {
        positions = indices.ne(padding.wrapped(table.size(0))).select(positions, bags);
    }
    let combiners = [Combiner::Sum, Combiner::Mean, Combiner::Extreme(Extreme::Greatest)];
    let combiner = *combiners.get(call.or("mode", 0_usize)?).ok_or(NoMatch)?;
    let target = table.with(0).broadcast_to([bags + 1, table.size(1)]);
    Ok(Scatter { target, axis: 0, positions, updates }.replaced(combiner)?.narrow(0, 0, bags))
}
