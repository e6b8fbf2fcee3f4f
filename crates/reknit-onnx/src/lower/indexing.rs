//! The ops that read and write at indices. An index that is negative counts from the end.

use reknit_layers::{
    gather::{self, wrapped},
    products::embedding,
    reductions::Extreme,
    scatter::{self, Combiner, Scatter},
    sorting,
};

use super::{node, prelude::*};

lowerings! {
    "Gather" => |node| {
        let (x, axis) = (node.input(0)?, node.axis(0, node.input(0)?.rank())?);
        let indices = from_start(node.input(1)?, x.size(axis));
        let is_table = axis == 0 && node.cx.constant(x.value).is_ok() && node.cx.constant(indices.value).is_err();
        if is_table { embedding(x, indices) } else { gather::slices(x, axis, indices) }
    },
    "GatherElements" => |node| {
        let (x, indices) = (node.input(0)?, indices_like_input(node)?);
        let axis = node.axis(0, x.rank())?;
        gather::elements_of_corner(x, axis, indices, |indices| from_start(indices, x.size(axis)))
    },
    "GatherND" => |node| {
        let (x, batch) = (node.input(0)?, node.or("batch_dims", 0_usize)?);
        gather::by_coordinates(x, 0, &coordinates(x, node.input_of_rank(1, batch + 1..)?, batch)?)
    },
    "Scatter" | "ScatterElements" => |node| {
        let (x, axis) = (node.input(0)?, node.axis(0, node.input(0)?.rank())?);
        let positions = gather::element_positions(x, axis, from_start(indices_like_input(node)?, x.size(axis)));
        Scatter::of_elements(x, positions, node.input(2)?).combined(combiner(node)?)?.reshape(x.shape())
    },
    "ScatterND" => |node| scatter_slices(node)?,
    "TensorScatter" => |node| overwrite_cache(node)?,
    "OneHot" => |node| {
        let (indices, values) = (node.input(0)?.cast(DType::I32), node.input(2)?);
        let (depth, axis) = (Size::of_element(node.input(1)?.cast(DType::I32)), node.axis(-1, indices.rank() + 1)?);
        let classes = Expr::iota(node.cx, depth).along(axis, indices.rank() + 1);
        wrapped(indices, depth).unsqueeze(axis).eq(classes).select(values.at(0, 1), values.at(0, 0))
    },
    "NonZero" => |node| gather::nonzero(node.input(0)?).transposed(),
    "Compress" => |node| {
        let (x, positions) = (node.input(0)?, gather::nonzero_positions(node.input(1)?));
        match node.optional("axis")? {
            Some(axis) => x.take(node::axis(axis, x.rank())?, positions),
            None => x.flattened().take(0, positions),
        }
    },
    "ReverseSequence" => |node| {
        let (x, lengths) = (node.input_of_rank(0, 2..)?, node.input(1)?.cast(DType::I32));
        let [time, batch] = [node.or("time_axis", 0)?, node.or("batch_axis", 1)?].map(|it| node::axis(it, 2));
        let (time, batch) = (time?, batch?);
        let steps = x.indices_along(time).with_rank(x.rank());
        let lengths = lengths.along(batch, x.rank()).with_rank(x.rank());
        gather::elements(x, time, steps.lt(lengths).select(lengths - 1 - steps, steps))
    },
    "TopK" => |node| {
        node.ignore(&["sorted"]);
        let (x, first) = (node.input(0)?, if node.or("largest", true)? { Extreme::Greatest } else { Extreme::Least });
        let k = node.optional::<usize>("k")?.map_or_else(|| node.size(1), |k| Ok(k.into()))?;
        let axis = node.axis(-1, x.rank())?;
        let fits = [k, x.size(axis) - k].iter().all(|size| size.known().is_none_or(|size| size >= 0));
        require!(fits, "it does not have so many elements to take");
        let [values, indices] = sorting::top_k(x, axis, k, first);
        [values, indices.cast(DType::I64)]
    },
    "Unique" => |node| {
        require!(node.or("sorted", true)?, "reknit converts it only if it sorts");
        let x = node.input(0)?.flattened();
        let [values, inverse, counts] = sorting::unique(x);
        let (target, updates) = (counts.filled(i64::from(i32::MAX)), Expr::iota(node.cx, x.size(0)));
        let firsts = Scatter { target, axis: 0, positions: inverse, updates }.combined(Combiner::Extreme(Extreme::Least))?;
        [values, firsts.cast(DType::I64), inverse.cast(DType::I64), counts.cast(DType::I64)]
    },
}

/// `indices` along an axis of this `length`, as `i32` ones that count from its start.
fn from_start<'a>(indices: Expr<'a>, length: Size<'a>) -> Expr<'a> {
    let short = indices.cast(DType::I32);
    if indices.cx().holds(indices.ge(0).value, Property::NonZero) {
        short
    } else {
        wrapped(indices, length)
    }
}

fn indices_like_input<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let rank = node.input(0)?.rank();
    node.input_of_rank(1, rank..=rank)
}

/// The indices along each of the first axes of `x`. Those along the first `batch` count up, and the others
/// lie along the last axis of `indices`.
fn coordinates<'a>(x: Expr<'a>, indices: Expr<'a>, batch: usize) -> Attempt<Vec<Expr<'a>>> {
    let last = indices.rank() - 1;
    let depth = indices.size(last).require_static()? as usize;
    require!(depth > 0 && batch + depth <= x.rank(), "its indices do not match its input");
    let counted = (0..batch).map(|axis| Expr::iota(x.cx(), x.size(axis)).along(axis, last));
    // A grid of indices is mostly written by joining its coordinates.
    let joined = x.cx().maker(indices.value).and_then(|op| op.view::<tfl::Concatenation>());
    let joined = joined.filter(|it| it.axis as usize == last && it.values.len() == depth);
    let given = (0..depth).map(|at| {
        let column =
            joined.as_ref().map_or_else(|| indices.narrow(last, at, 1), |it| x.with(it.values[at]));
        from_start(column.squeeze(&[last]), x.size(batch + at))
    });
    Ok(counted.chain(given).collect())
}

fn combiner(node: &Node<'_>) -> Attempt<Combiner> {
    let (max, min) = (Combiner::Extreme(Extreme::Greatest), Combiner::Extreme(Extreme::Least));
    let mut choices = vec![
        ("none", Combiner::Last),
        ("add", Combiner::Sum),
        ("mul", Combiner::Product),
        ("max", max),
        ("min", min),
    ];
    // A mean of integers would be rounded the other way.
    if node.input(0)?.dtype().is_float() {
        choices.push(("mean", Combiner::Mean));
    }
    node.choice("reduction", &choices)
}

fn scatter_slices<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, indices) = (node.input(0)?, node.input_of_rank(1, 1..)?);
    let coordinates = coordinates(x, indices, 0)?;
    let positions = gather::flat_positions(&coordinates, &x.shape());
    let target = x.flatten(0..coordinates.len());
    let updates = node.input(2)?.flatten(0..indices.rank() - 1);
    let scatter = Scatter { target, axis: 0, positions: positions.flattened(), updates };
    Ok(scatter.combined(combiner(node)?)?.reshape(x.shape()))
}

/// Writes a run of positions into the cache of each item of a batch.
fn overwrite_cache<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (cache, update, starts) = (node.input(0)?, node.input(1)?, node.optional_input(2)?);
    let axis = node.axis(-2, cache.rank())?;
    require!(axis > 0 && update.rank() == cache.rank(), "its update does not match its cache");
    let is_circular = node.choice("mode", &[("linear", false), ("circular", true)])?;
    let Some(starts) = starts else {
        return Ok(scatter::overwrite_run(cache, axis, 0.into(), update));
    };
    Ok(scatter::overwrite_runs(cache, axis, starts, update, is_circular))
}
