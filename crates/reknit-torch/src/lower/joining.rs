//! The ops that join, repeat, rotate and reverse tensors.

use reknit_ir::SmolStr;
use reknit_layers::movement::tile;

use super::{prelude::*, views::at_least};

lowerings! {
    "cat" | "concat" | "concatenate" => |call| {
        // An empty vector may stand among tensors of any rank.
        let (rank, mut parts) = (call.result_sizes().len(), parts(call)?);
        parts.retain(|part| part.rank() == rank);
        require!(!parts.is_empty(), "it has nothing to join");
        Expr::concat(&parts, call.axis("dim", Some(0), rank)?)
    },
    "stack" => |call| Expr::stack(&parts(call)?, call.axis("dim", Some(0), call.result_sizes().len())?),
    "hstack" => |call| join(call, usize::from(call.result_sizes().len() > 1), |part| at_least(part, 1))?,
    "vstack" | "row_stack" => |call| join(call, 0, |part| at_least(part, 2))?,
    "dstack" => |call| join(call, 2, |part| at_least(part, 3))?,
    "column_stack" => |call| join(call, 1, |part| if part.rank() < 2 { part.with_rank(1).unsqueeze(1) } else { part })?,
    "block_diag" => |call| {
        let blocks: Vec<_> = parts(call)?.into_iter().map(|block| block.with_rank(2)).collect();
        let width = |range: std::ops::Range<usize>| blocks[range].iter().fold(Size::Static(0), |sum, block| sum + block.size(1));
        let rows = |at: usize| blocks[at].pad_axis(1, [width(0..at), width(at + 1..blocks.len())], 0);
        Expr::concat(&(0..blocks.len()).map(rows).collect::<Vec<_>>(), 0)
    },

    "broadcast_tensors" => |call| broadcast(call.get("tensors")?),
    "meshgrid" => |call| grid(call.get("tensors")?, call.optional::<SmolStr>("indexing")?.is_some_and(|it| it == "xy")),
    "cartesian_prod" => |call| match &parts(call)?[..] {
        [only] => *only,
        vectors => Expr::stack(&grid(vectors.to_vec(), false), vectors.len()).flatten(0..vectors.len()),
    },
    "repeat" | "tile" => |call| {
        let mut repeats = call.get::<Vec<Size<'_>>>(call.named(&["repeats", "dims"]))?;
        let x = call.input()?.with_rank(repeats.len());
        repeats.splice(0..0, vec![Size::Static(1); x.rank() - repeats.len()]);
        tile(x, &repeats)
    },

    "flip" => |call| call.input()?.flip(&call.axes("dims", call.input()?.rank())?.ok_or(NoMatch)?),
    "flipud" => |call| call.input()?.flip(&[0]),
    "fliplr" => |call| call.input()?.flip(&[1]),
    "rot90" => |call| {
        let x = call.input()?;
        let [a, b] = call.axes("dims", x.rank())?.unwrap_or(dims![0, 1])[..] else { return Err(NoMatch) };
        match call.or("k", 1_i64)?.rem_euclid(4) {
            0 => x,
            1 => x.flip(&[b]).swap_axes(a, b),
            2 => x.flip(&[a, b]),
            _ => x.flip(&[a]).swap_axes(a, b),
        }
    },
    "roll" => |call| {
        let (x, shifts) = (call.input()?, call.get::<Vec<Size<'_>>>("shifts")?);
        let axes = call.or::<Vec<i64>>("dims", Vec::new())?;
        if let ([], &[shift]) = (&axes[..], &shifts[..]) {
            return Ok(vec![x.flattened().roll(0, shift).reshape(x.shape())]);
        }
        let mut steps = axes.into_iter().zip(shifts).filter(|_| x.rank() > 0);
        steps.try_fold(x, |x, (axis, shift)| Some(x.roll(shape::axis(axis, x.rank())?, shift))).ok_or(NoMatch)?
    },
}

/// The tensors that an op joins, in the type of its result. There is at least one.
fn parts<'a>(call: &Call<'a>) -> Attempt<Vec<Expr<'a>>> {
    let parts = call.get::<Vec<Expr<'a>>>("tensors")?;
    require!(!parts.is_empty(), "it has nothing to join");
    Ok(parts.into_iter().map(|part| part.cast(call.dtype())).collect())
}

fn join<'a>(call: &Call<'a>, axis: usize, shaped: fn(Expr<'a>) -> Expr<'a>) -> Attempt<Expr<'a>> {
    Ok(Expr::concat(&parts(call)?.into_iter().map(shaped).collect::<Vec<_>>(), axis))
}

fn broadcast(tensors: Vec<Expr<'_>>) -> Vec<Expr<'_>> {
    let shape = Expr::joint_shape(&tensors);
    tensors.into_iter().map(|tensor| tensor.broadcast_to(shape.clone())).collect()
}

/// Each vector along an axis of its own, repeated along the others.
fn grid(vectors: Vec<Expr<'_>>, swaps_first_axes: bool) -> Vec<Expr<'_>> {
    let rank = vectors.len();
    let axis = |at: usize| if swaps_first_axes && at < 2 && rank > 1 { 1 - at } else { at };
    broadcast(
        vectors
            .into_iter()
            .enumerate()
            .map(|(at, it)| it.with_rank(1).along(axis(at), rank).with_rank(rank))
            .collect(),
    )
}
