//! Ops that read at indices or under masks.

use reknit_layers::{
    gather::{self, wrapped},
    scans::cumulative_sum,
    scatter,
};

use super::{
    prelude::*,
    reductions::{with_axis, with_axis_or_flat, without_added_axis},
};

lowerings! {
    "index" | "_unsafe_index" => |call| {
        let subscript = Subscript::of(call, call.input()?)?;
        gather::by_coordinates(subscript.arranged, subscript.axis, &subscript.indices)
    },
    "index_select" => |call| {
        let (x, axis) = with_axis(call, call.input()?, None)?;
        without_added_axis(call, gather::slices(x, axis, call.tensor("index")?.with_rank(1)))
    },
    "gather" => |call| gather_elements(call)?,
    "take" => |call| {
        let x = call.input()?.flattened();
        x.take(0, wrapped(call.tensor("index")?, x.size(0)))
    },
    "take_along_dim" => |call| take_along_dim(call)?,
    "masked_select" => |call| {
        let (x, mask) = (call.input()?, call.tensor("mask")?);
        let [x, mask] = [x, mask].map(|it| it.broadcast_to(Expr::joint_shape(&[x, mask])));
        x.flattened().take(0, gather::nonzero_positions(mask))
    },
    "nonzero" | "argwhere" => |call| gather::nonzero(call.input()?),
    "nonzero_numpy" => |call| coordinates(call.input()?.with_rank(1)),
    "nonzero_static" => |call| nonzero_static(call)?,
    "repeat_interleave" => |call| repeat_interleave(call)?,
    "one_hot" => |call| {
        let (x, classes) = (call.input()?, call.get::<Size<'_>>("num_classes")?);
        x.unsqueeze(x.rank()).eq(Expr::iota(call.cx, classes).cast(x.dtype()))
    },
}

/// The list `indices` of `x[…]`, applied to a tensor whose indexed axes are neighbours.
pub(super) struct Subscript<'a> {
    /// The tensor, with its indexed axes moved to the front if others lie between them, as in NumPy.
    pub(super) arranged: Expr<'a>,
    /// The permutation that gave `arranged`.
    pub(super) order: Dims,
    /// The first indexed axis of `arranged`.
    pub(super) axis: usize,
    /// The `i32` indices along each indexed axis, none negative.
    pub(super) indices: Vec<Expr<'a>>,
}

impl<'a> Subscript<'a> {
    pub(super) fn of(call: &Call<'a>, x: Expr<'a>) -> Attempt<Subscript<'a>> {
        let mut by_axis = Vec::new();
        for index in call.get::<Vec<Option<Expr<'_>>>>("indices")? {
            match index {
                Some(mask) if is_mask(mask) => {
                    require!(mask.rank() > 0, "its mask has no axes");
                    by_axis.extend(coordinates(mask).into_iter().map(Some));
                }
                _ => by_axis.push(index),
            }
        }
        let (axes, indices): (Dims, Vec<_>) = (by_axis.into_iter().enumerate())
            .filter_map(|(axis, index)| Some((axis, wrapped(index?, x.size(axis)))))
            .unzip();
        require!(!axes.is_empty() && shape::are_axes(&axes, x.rank()), "it indexes no axis");
        if shape::are_consecutive(&axes) {
            let order = (0..x.rank()).collect();
            return Ok(Subscript { arranged: x, order, axis: axes[0], indices });
        }
        let order = concat(&[&axes, &shape::other_axes(x.rank(), &axes)]);
        Ok(Subscript { arranged: x.permute(&order), order, axis: 0, indices })
    }
}

pub(super) fn is_mask(index: Expr<'_>) -> bool {
    [DType::Bool, DType::U8].contains(&index.dtype())
}

/// For each axis, the indices along it of the elements that are not zero.
pub(super) fn coordinates(x: Expr<'_>) -> Vec<Expr<'_>> {
    let rows = gather::nonzero(x);
    (0..x.rank()).map(|axis| rows.at(1, axis)).collect()
}

fn gather_elements<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    call.ignore(&["sparse_grad"]);
    let (x, axis) = with_axis(call, call.input()?, None)?;
    let index = call.tensor("index")?.with_rank(1);
    if index.sizes().contains(&0) {
        return Ok(index);
    }
    Ok(without_added_axis(call, gather::elements_of_corner(x, axis, index, |index| index)))
}

fn take_along_dim<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, axis) = with_axis_or_flat(call, call.input()?)?;
    let (indices, _) = with_axis_or_flat(call, call.tensor("indices")?)?;
    let is_spread = |other: usize| other != axis && x.sizes()[other] == 1;
    let size = |other| if is_spread(other) { indices.size(other) } else { x.size(other) };
    let x = x.broadcast_to((0..x.rank()).map(size));
    Ok(without_added_axis(call, gather::elements(x, axis, wrapped(indices, x.size(axis)))))
}

/// The coordinates of the first `size` elements that are not zero, by ops of static shapes.
fn nonzero_static<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, size) = (call.input()?, call.get::<Size<'_>>("size")?);
    let fill = call.promoted_or("fill_value", -1.0)?;
    if x.rank() == 0 || x.sizes().contains(&0) || size.known() == Some(0) {
        return Ok(fill.broadcast_to([size, x.rank().into()]));
    }
    let found_so_far = cumulative_sum(x.flattened().truth().cast(DType::I32), 0);
    let positions = scatter::run_numbers(found_so_far.min(size), size).unsqueeze(1);
    let shape = x.shape();
    let strides: Vec<_> = (1..=x.rank()).map(|next| Size::product(&shape[next..])).collect();
    let rows = positions.floor_div(Size::list(call.cx, &strides));
    let rows = rows.floor_mod(Size::list(call.cx, &shape)).cast(DType::I64);
    Ok(positions.lt(found_so_far.size(0)).select(rows, fill))
}

fn repeat_interleave<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (repeats, total) = (call.tensor("repeats")?, call.optional::<Size<'_>>("output_size")?);
    let (x, axis) = if call.has("self") {
        with_axis_or_flat(call, call.input()?)?
    } else {
        (Expr::iota(call.cx, repeats.size(0)), 0)
    };
    if count(&repeats.sizes()) == 1 {
        let mut shape = x.shape();
        shape.insert(axis + 1, Size::of_element(repeats));
        return Ok(x.unsqueeze(axis + 1).broadcast_to(shape).flatten(axis..axis + 2));
    }
    let total = total.unwrap_or_else(|| Size::of_element(repeats.sum(&[0], true)));
    Ok(x.take(axis, scatter::run_numbers(cumulative_sum(repeats.cast(DType::I32), 0), total)))
}
