//! The ops that show a tensor in another shape or order, or a part of it.
//!
//! [`View`] is all that one of them does, so that `writes` can do the opposite.

use reknit_ir::DYNAMIC;
use reknit_layers::{diagonal::Diagonal, movement::slice_bounds};

use super::prelude::*;

lowerings! {
    "view" | "reshape" | "_unsafe_view" | "_reshape_alias" | "view_as" | "reshape_as" | "ravel" | "flatten"
    | "unflatten" | "squeeze" | "unsqueeze" | "permute" | "transpose" | "swapaxes" | "swapdims" | "t" | "mT"
    | "mH" | "matrix_H" | "adjoint" | "numpy_T" | "movedim" | "moveaxis" | "slice" | "narrow" | "select"
    | "split" | "unsafe_split" | "split_with_sizes" | "unsafe_split_with_sizes" | "chunk" | "unsafe_chunk"
    | "tensor_split" | "hsplit" | "vsplit" | "dsplit" | "unbind" | "diagonal" | "linalg_diagonal" => |call| {
        let x = call.input()?;
        View::of(call, x)?.apply(x)
    },
    "atleast_1d" | "atleast_2d" | "atleast_3d" => |call| {
        let tensors = call.get::<Vec<Expr<'_>>>(call.named(&["self", "tensors"]))?;
        let rank = match call.name() {
            "atleast_1d" => 1,
            "atleast_2d" => 2,
            _ => 3,
        };
        tensors.into_iter().map(|x| at_least(x, rank)).collect::<Vec<_>>()
    },
    "expand" | "broadcast_to" => |call| {
        call.ignore(&["implicit"]);
        let (x, sizes) = (call.input()?, call.get::<Vec<Size<'_>>>("size")?);
        expand(x.with_rank(sizes.len()), sizes)
    },
    "expand_as" => |call| {
        let like = call.tensor("other")?;
        expand(call.input()?.with_rank(like.rank()), like.shape())
    },
    "unfold" => |call| {
        let (x, size, step) = (call.input()?, call.get::<usize>("size")?, call.get::<usize>("step")?);
        let axis = call.axis("dimension", None, x.rank())?;
        if x.rank() == 0 {
            return Ok(vec![x.with_rank(1).narrow(0, 0, size)]);
        }
        let starts = Expr::iota(call.cx, (x.size(axis) - size).floor_div(step) + 1) * Size::from(step);
        x.take(axis, starts.unsqueeze(1) + Expr::iota(call.cx, size)).move_axis(axis + 1, x.rank())
    },
    "as_strided" => |call| as_strided(call)?,
    "sym_size" => |call| {
        let x = call.input()?;
        x.size(call.axis("dim", None, x.rank())?).scalar(call.cx, call.dtype())
    },
    "sym_numel" => |call| Size::product(&call.input()?.shape()).scalar(call.cx, call.dtype()),
}

/// Adds axes of size one as NumPy's `atleast_3d` and its siblings do.
pub(super) fn at_least(x: Expr<'_>, rank: usize) -> Expr<'_> {
    if rank == 3 && x.rank() < 3 { x.with_rank(2).unsqueeze(2) } else { x.with_rank(rank) }
}

/// PyTorch repeats only an axis whose size it knows to be one.
fn expand<'a>(x: Expr<'a>, sizes: Vec<Size<'a>>) -> Expr<'a> {
    let own = x.sizes();
    let grows =
        |axis: usize| own.get(axis) == Some(&1) && !matches!(sizes[axis], Size::Static(-1 | 1));
    if !(0..sizes.len()).any(grows) {
        return x;
    }
    x.broadcast_to(
        (0..sizes.len()).map(|axis| if grows(axis) { sizes[axis] } else { x.size(axis) }),
    )
}

/// Reads the storage of `self` by other strides. The reader tells how `self` lies in that storage.
fn as_strided<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (x, sizes, strides) =
        (call.input()?, call.get::<Vec<usize>>("size")?, call.get::<Vec<usize>>("stride")?);
    let placement =
        call.optional::<Vec<usize>>("self_placement")?.filter(|it| it.len() == x.rank() + 1);
    let placement = placement.ok_or_else(|| blocked!("the strides of its operand are dynamic"))?;
    let (own_offset, own_strides, own_sizes) =
        (placement[0], &placement[1..], call.cx.shape(x.value)?);
    let order: Dims = shape::argsort(own_strides).into_iter().rev().collect();
    let dense = shape::strides(&pick(&own_sizes, &order));
    let is_dense = order
        .iter()
        .zip(dense)
        .all(|(&axis, stride)| own_sizes[axis] == 1 || own_strides[axis] == stride);
    let first = call.or("storage_offset", own_offset)?.checked_sub(own_offset);
    let reach = sizes
        .iter()
        .zip(&strides)
        .map(|(size, stride)| size.saturating_sub(1) * stride)
        .fold(0, usize::saturating_add);
    let first = first.filter(|first| is_dense && first.saturating_add(reach) < count(&own_sizes));
    let first =
        first.ok_or_else(|| blocked!("it may read memory that is no part of its operand"))?;
    let start = Size::from(first).scalar(call.cx, DType::I32);
    let along = |positions: Expr<'a>, (&size, &stride): (&usize, &usize)| {
        positions.unsqueeze(positions.rank()) + Expr::iota(call.cx, size) * Size::from(stride)
    };
    Ok(x.permute(&order).flattened().take(0, sizes.iter().zip(&strides).fold(start, along)))
}

pub(super) enum View<'a> {
    Reshape(Vec<Size<'a>>),
    /// The same bytes as elements of another type.
    Bits(DType),
    Permute(Dims),
    /// One part along `axis` for each result.
    Parts {
        axis: usize,
        parts: Vec<Part<'a>>,
    },
    Diagonal(Diagonal),
}

#[derive(Clone, Copy)]
pub(super) enum Part<'a> {
    Whole,
    /// One slice, without its axis.
    At(Size<'a>),
    Range {
        start: Size<'a>,
        length: Size<'a>,
        step: usize,
    },
}

/// The diagonal that `dim1`, `dim2` and `offset` name, in a tensor of `rank`.
pub(super) fn diagonal(call: &Call<'_>, rank: usize, default_axes: [i64; 2]) -> Attempt<Diagonal> {
    let [first, second] = default_axes.map(Some);
    let axes = [call.axis("dim1", first, rank)?, call.axis("dim2", second, rank)?];
    require!(shape::are_axes(&axes, rank), "its axes are not two");
    Ok(Diagonal { axes, offset: call.or("offset", 0)? })
}

impl<'a> View<'a> {
    pub(super) fn of(call: &Call<'a>, x: Expr<'a>) -> Attempt<View<'a>> {
        Ok(match call.name() {
            "view" if !call.has("size") => {
                let dtype = call.results[0].dtype().ok_or(NoMatch)?;
                let old = call.declared_type("self")?;
                require!(
                    old.size() == dtype.size(),
                    "reknit takes bytes only for elements of the same size"
                );
                require!(
                    old == reknit_layers::arithmetic::working_type(old),
                    "reknit takes the bytes of no floats but `f32`"
                );
                View::Bits(dtype)
            }
            "diagonal" => View::Diagonal(diagonal(call, x.rank(), [0, 1])?),
            "linalg_diagonal" => View::Diagonal(diagonal(call, x.rank(), [-2, -1])?),
            _ if let Some(shape) = new_shape(call, x)? => View::Reshape(shape),
            _ if let Some(order) = new_order(call, x.rank())? => View::Permute(order),
            _ => parts(call, x)?,
        })
    }

    pub(super) fn apply(self, x: Expr<'a>) -> Vec<Expr<'a>> {
        match self {
            View::Reshape(shape) => vec![x.reshape(shape)],
            View::Bits(dtype) => vec![x.bitcast(dtype)],
            View::Permute(order) => vec![x.permute(&order)],
            View::Diagonal(diagonal) => vec![diagonal.take(x)],
            View::Parts { axis, parts } => {
                parts.into_iter().map(|part| part.take(x, axis)).collect()
            }
        }
    }
}

impl<'a> Part<'a> {
    fn take(self, x: Expr<'a>, axis: usize) -> Expr<'a> {
        match self {
            Part::Whole => x,
            Part::At(index) => x.at(axis, index),
            Part::Range { start, length, step } => x.strided(axis, start, length, step),
        }
    }

    /// Python's `[start:end:step]` along an axis of this size.
    fn between(start: Size<'a>, end: Option<Size<'a>>, step: usize, size: Size<'a>) -> Part<'a> {
        match slice_bounds(start, end, step, size) {
            Some([start, length]) => Part::Range { start, length, step },
            None => Part::Whole,
        }
    }

    /// The part that a `slice` or a `slice_scatter` names.
    pub(super) fn of_slice(call: &Call<'a>, size: Size<'a>) -> Attempt<Part<'a>> {
        let step = call.or("step", 1)?;
        require!(step > 0, "its step is zero");
        Ok(Part::between(call.or("start", Size::Static(0))?, call.optional("end")?, step, size))
    }

    /// The same part, given that a tensor which it is has this size along its axis.
    pub(super) fn with_length(self, declared: usize) -> Part<'a> {
        match self {
            Part::Range { start, step, .. } if declared != DYNAMIC => {
                Part::Range { start, length: declared.into(), step }
            }
            _ => self,
        }
    }
}

/// `sizes`, of which −1 stands for what the others leave of `total`.
fn resolved<'a>(mut sizes: Vec<Size<'a>>, total: Size<'a>) -> Vec<Size<'a>> {
    if let Some(rest) = sizes.iter().position(|size| size.known() == Some(-1)) {
        sizes[rest] = Size::Static(1);
        sizes[rest] = total.floor_div(Size::product(&sizes));
    }
    sizes
}

/// The shape that a reshape of any spelling gives.
fn new_shape<'a>(call: &Call<'a>, x: Expr<'a>) -> Attempt<Option<Vec<Size<'a>>>> {
    let (mut shape, rank) = (x.shape(), x.rank());
    match call.name() {
        "view" | "reshape" | "_unsafe_view" | "_reshape_alias" => {
            call.ignore(&["stride"]);
            shape = resolved(call.get(call.named(&["size", "shape"]))?, Size::product(&shape));
        }
        "view_as" | "reshape_as" => shape = call.tensor("other")?.shape(),
        "ravel" => shape = vec![Size::product(&shape)],
        "atleast_1d" | "atleast_2d" | "atleast_3d" => shape = call.lower()?[0].shape(),
        "flatten" => {
            let axes = call.axis("start_dim", Some(0), rank)?
                ..(call.axis("end_dim", Some(-1), rank)? + 1).min(rank);
            let joined = Size::product(shape.get(axes.clone()).ok_or(NoMatch)?);
            shape.splice(axes, [joined]);
        }
        "unflatten" => {
            let axis = call.axis("dim", None, rank)?;
            let sizes = resolved(call.get("sizes")?, x.size(axis));
            shape.splice(axis..(axis + 1).min(rank), sizes);
        }
        "unsqueeze" => shape.insert(call.axis("dim", None, rank + 1)?, Size::Static(1)),
        "squeeze" => {
            let axes = call.axes("dim", rank)?.unwrap_or_else(|| (0..rank).collect());
            let stays = |axis: &usize| !axes.contains(axis) || x.sizes()[*axis] != 1;
            shape = (0..rank).filter(stays).map(|axis| shape[axis]).collect();
        }
        _ => return Ok(None),
    }
    // PyTorch knows sizes to be static that are here the quotient of two dynamic ones.
    let declared = call.result_sizes();
    if declared.len() == shape.len() {
        let static_sizes = shape.iter_mut().zip(declared).filter(|(_, size)| *size != DYNAMIC);
        static_sizes.for_each(|(size, declared)| *size = declared.into());
    }
    Ok(Some(shape))
}

/// The permutation that a transpose of any spelling applies.
fn new_order(call: &Call<'_>, rank: usize) -> Attempt<Option<Dims>> {
    let mut order: Dims = (0..rank).collect();
    let swapped = match call.name() {
        "permute" => return call.axes("dims", rank),
        "numpy_T" => return Ok(Some(order.into_iter().rev().collect())),
        "movedim" | "moveaxis" => {
            let from = call.axes("source", rank)?.ok_or(NoMatch)?;
            let to = call
                .axes("destination", rank)?
                .filter(|to| to.len() == from.len())
                .ok_or(NoMatch)?;
            let sources = concat(&[&from, &shape::other_axes(rank, &from)]);
            let places = concat(&[&to, &shape::other_axes(rank, &to)]);
            return Ok(Some(pick(&sources, &shape::invert(&places))));
        }
        "transpose" | "swapdims" => {
            [call.axis("dim0", None, rank)?, call.axis("dim1", None, rank)?]
        }
        "swapaxes" => [call.axis("axis0", None, rank)?, call.axis("axis1", None, rank)?],
        "t" | "mT" | "mH" | "matrix_H" | "adjoint" => {
            [rank.saturating_sub(2), rank.saturating_sub(1)]
        }
        _ => return Ok(None),
    };
    if rank > 0 {
        order.swap(swapped[0], swapped[1]);
    }
    Ok(Some(order))
}

/// The parts that a slice or a split of any spelling takes.
fn parts<'a>(call: &Call<'a>, x: Expr<'a>) -> Attempt<View<'a>> {
    /// No model splits a tensor into more parts, and a damaged file must not ask for billions.
    const MAX_PARTS: usize = 1 << 20;
    let axis = match call.name() {
        "hsplit" => usize::from(x.rank() > 1),
        "vsplit" => 0,
        "dsplit" => 2,
        _ => call.axis("dim", Some(0), x.rank())?,
    };
    let size = x.size(axis);
    let in_turn = |lengths: Vec<Size<'a>>| {
        let mut end = Size::Static(0);
        let part = |length| {
            let start = end;
            end = end + length;
            Part::Range { start, length, step: 1 }
        };
        lengths.into_iter().map(part).collect::<Vec<_>>()
    };
    // As many as the op has results, the last of which takes what is left.
    let of_length = |length: Size<'a>| {
        let others = call.results.len() - 1;
        in_turn([vec![length; others], vec![size - length * others]].concat())
    };
    let mut parts = match call.name() {
        "slice" => vec![Part::of_slice(call, size)?],
        "narrow" => {
            let start = call.get::<Size<'_>>("start")?.wrapped(size);
            vec![Part::Range { start, length: call.get("length")?, step: 1 }]
        }
        "select" => vec![Part::At(call.get::<Size<'_>>("index")?.wrapped(size))],
        "unbind" => (0..call.results.len()).map(|index| Part::At(index.into())).collect(),
        "chunk" | "unsafe_chunk" => of_length(size.ceil_div(call.get::<usize>("chunks")?)),
        "split" | "unsafe_split" | "split_with_sizes" | "unsafe_split_with_sizes" => {
            match call.get::<Vec<Size<'_>>>(call.named(&["split_size", "split_sizes"]))?[..] {
                [length] => of_length(length),
                ref lengths => in_turn(lengths.to_vec()),
            }
        }
        "tensor_split" | "hsplit" | "vsplit" | "dsplit" if call.has("sections") => {
            let sections = call.get::<usize>("sections")?.min(MAX_PARTS);
            in_turn(
                (0..sections)
                    .map(|index| (size + (sections - 1 - index)).floor_div(sections))
                    .collect(),
            )
        }
        "tensor_split" | "hsplit" | "vsplit" | "dsplit" => {
            let cuts = call.get::<Vec<Size<'_>>>("indices")?;
            let starts = [Size::Static(0)].into_iter().chain(cuts.clone());
            let ends = cuts.into_iter().map(Some).chain([None]);
            starts.zip(ends).map(|(start, end)| Part::between(start, end, 1, size)).collect()
        }
        name => return Err(blocked!("reknit cannot write through `{name}`")),
    };
    for (part, result) in parts.iter_mut().zip(&call.results) {
        *part = part.with_length(
            result.shape().and_then(|shape| shape.get(axis).copied()).unwrap_or(DYNAMIC),
        );
    }
    Ok(View::Parts { axis, parts })
}
