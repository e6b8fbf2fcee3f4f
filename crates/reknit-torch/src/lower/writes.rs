//! The ops that give a tensor with a part of it overwritten, or all of it.

use reknit_ir::SmolStr;

use super::{
    prelude::*,
    views::{self, Part, View},
};

lowerings! {
    "copy" => |call| call.promoted("src")?.broadcast_to(call.input()?.shape()),
    "fill" => |call| call.input()?.filled(call.promoted("value")?),
    "zero" => |call| call.input()?.filled(0),
    "slice_scatter" => |call| {
        let (x, update) = (call.input()?, call.promoted("src")?);
        let axis = call.axis("dim", Some(0), x.rank())?;
        let part = Part::of_slice(call, x.size(axis))?.with_length(update.size(axis).declared());
        overwrite(x, axis, part, update)
    },
    "select_scatter" => |call| {
        let x = call.input()?;
        let axis = call.axis("dim", None, x.rank())?;
        overwrite(x, axis, Part::At(call.get::<Size<'_>>("index")?.wrapped(x.size(axis))), call.promoted("src")?)
    },
    "diagonal_scatter" => |call| {
        let x = call.input()?;
        views::diagonal(call, x.rank(), [0, 1])?.overwrite(x, call.promoted("src")?)
    },
    "fill_diagonal" => |call| {
        let x = call.input()?;
        require!(x.rank() == 2 && !call.flag("wrap")?, "reknit fills only the one diagonal of a matrix");
        Expr::diagonal_offsets(call.cx, [x.size(0), x.size(1)]).eq(0).select(call.promoted("fill_value")?, x)
    },
    // The package's own op for a cache, since PyTorch has none that starts at the value of a tensor.
    "reknit.overwrite" => |call| {
        let (x, start) = (call.input()?, Size::of_element(call.tensor("start")?.cast(DType::I32)));
        reknit_layers::scatter::overwrite_run(x, call.axis("dim", None, x.rank())?, start, call.promoted("src")?)
    },
    // The reader's own op: it has the arguments of a view of `self`, whose `view_result`-th result is now `update`.
    "write_view" => |call| {
        let (x, update, index) = (call.input()?, call.tensor("update")?, call.get::<usize>("view_result")?);
        let mut view = call.renamed(&call.get::<SmolStr>("view")?);
        view.results = vec![reknit_ir::Type::None; call.get("view_results")?];
        *view.results.get_mut(index).ok_or(NoMatch)? = call.cx.ty(update.value);
        match View::of(&view, x)? {
            View::Reshape(_) => update.reshape(x.shape()),
            View::Bits(_) => return Err(blocked!("reknit cannot write through a view of another type")),
            View::Permute(order) => update.permute(&shape::invert(&order)),
            View::Diagonal(diagonal) => diagonal.overwrite(x, update),
            View::Parts { axis, parts } => overwrite(x, axis, *parts.get(index).ok_or(NoMatch)?, update),
        }
    },
}

/// `x` with `update` in the place of a part along `axis`.
fn overwrite<'a>(x: Expr<'a>, axis: usize, part: Part<'a>, update: Expr<'a>) -> Expr<'a> {
    let (cx, size) = (x.cx(), x.size(axis));
    match part {
        Part::Whole => update,
        Part::At(start) => overwrite(
            x,
            axis,
            Part::Range { start, length: 1.into(), step: 1 },
            update.unsqueeze(axis),
        ),
        Part::Range { length: Size::Static(0), .. } => x,
        Part::Range { start, step: 1, .. } => {
            reknit_layers::scatter::overwrite_run(x, axis, start, update)
        }
        Part::Range { start, length, step } => {
            // Each position takes from `x`, or from the update behind it.
            let (positions, step) = (Expr::iota(cx, size), step as i64);
            let index = (positions - start).floor_div(step);
            let is_updated =
                index.ge(0) & index.lt(length) & (positions - start).floor_mod(step).eq(0);
            Expr::concat(&[x, update], axis).take(axis, is_updated.select(index + size, positions))
        }
    }
}
