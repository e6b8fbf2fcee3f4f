//! The ops that measure, reshape, cut, join and pad tensors.

use reknit_layers::{
    movement::{slice_bounds, tile},
    padding,
    shuffles::{self, Packing},
};

use super::{
    prelude::*,
    sizes::{self, Entry},
};

lowerings! {
    "Identity" | "OptionalGetElement" => |node| node.stored(0)?,
    "Optional" => |node| {
        node.ignore(&["type"]);
        node.stored(0)?
    },
    "OptionalHasElement" => |node| Expr::scalar(node.cx, DType::Bool, node.operand(0).is_some().into()),
    "Shape" => |node| {
        let shape = sizes::shape(node.stored(0)?);
        let rank = shape.len() as i64;
        let bound = |index: i64| (if index < 0 { index.saturating_add(rank) } else { index }).clamp(0, rank) as usize;
        let (start, end) = (bound(node.or("start", 0)?), bound(node.or("end", rank)?));
        Size::list(node.cx, &shape[start..end.max(start)]).cast(DType::I64)
    },
    "Size" => |node| Size::product(&sizes::shape(node.stored(0)?)).scalar(node.cx, DType::I64),

    "Reshape" => |node| reshape(node)?,
    "Flatten" => |node| {
        let (x, written) = (node.input(0)?, node.or("axis", 1_i64)?);
        let axis = if written == x.rank() as i64 { x.rank() } else { node.axis(1, x.rank())? };
        let shape = sizes::shape(x);
        x.reshape([&shape[..axis], &shape[axis..]].map(Size::product))
    },
    "Squeeze" => |node| {
        let x = node.input(0)?;
        let axes = match node.axes(1, x.rank())?.filter(|axes| !axes.is_empty()) {
            Some(axes) => axes,
            None => {
                let sizes = node.cx.shape(x.value).map_err(|_| {
                    blocked!("it names no axes, so its rank would depend on dynamic sizes; fix those with `--input-shape`")
                })?;
                (0..x.rank()).filter(|&axis| sizes[axis] == 1).collect()
            }
        };
        let shape = sizes::shape(x);
        require!(axes.iter().all(|&axis| shape[axis].known().is_none_or(|size| size == 1)), "it drops a long axis");
        x.reshape(shape::other_axes(x.rank(), &axes).into_iter().map(|axis| shape[axis]))
    },
    "Unsqueeze" => |node| {
        let (x, added) = (node.input(0)?, node.list("axes", 1)?.ok_or(NoMatch)?.len());
        let (mut axes, mut shape) = (node.axes(1, x.rank() + added)?.ok_or(NoMatch)?, sizes::shape(x));
        axes.sort_unstable();
        axes.into_iter().for_each(|axis| shape.insert(axis, Size::Static(1)));
        x.reshape(shape)
    },
    "Transpose" => |node| {
        let x = node.input(0)?;
        x.permute(&node.or("perm", (0..x.rank()).rev().collect::<Vec<usize>>())?)
    },
    "Expand" => |node| expand(node)?,
    "Tile" => |node| {
        let (x, repeats) = (node.input(0)?, node.sizes(1)?);
        require!(repeats.len() == x.rank(), "it does not have a count for each axis");
        tile(x, &repeats)
    },
    "Concat" => |node| {
        let rank = node.input(0)?.rank();
        Expr::concat(&node.inputs_from(0)?, node.axis(0, rank)?)
    },
    "Split" => |node| {
        let (x, parts) = (node.input(0)?, node.or("num_outputs", node.op.results.len())?);
        let axis = node.axis(0, x.rank())?;
        let lengths = match node.size_list("split", 1)?.filter(|lengths| !lengths.is_empty()) {
            Some(lengths) => lengths,
            None => even_lengths(x.size(axis), x.size(axis).ceil_div(parts), node.op.results.len()),
        };
        let excess = lengths.iter().fold(x.size(axis), |rest, &length| rest - length);
        require!(excess.known().is_none_or(|excess| excess == 0), "its parts are not as long as its input");
        split(x, axis, &lengths)
    },
    "Slice" => |node| slice(node)?,
    "Pad" => |node| pad(node)?,
    "CenterCropPad" => |node| {
        let (x, wanted) = (node.input(0)?, node.sizes(1)?);
        let mut edges = vec![[Size::Static(0); 2]; x.rank()];
        for (axis, size) in node.axes(2, x.rank())?.unwrap_or((0..x.rank()).collect()).into_iter().zip(wanted) {
            let change = size - x.size(axis);
            let before = change.max(0).floor_div(2) - (Size::Static(0) - change).max(0).floor_div(2);
            edges[axis] = [before, change - before];
        }
        x.pad(&edges, 0)
    },
    "DepthToSpace" => |node| shuffle_pixels(node, shuffles::channels_to_pixels)?,
    "SpaceToDepth" => |node| shuffle_pixels(node, shuffles::pixels_to_channels)?,
}

/// A size of 0 keeps that of the input, and one of −1 stands for what the others leave.
fn reshape<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, list, keeps_zeros) = (node.input(0)?, node.input(1)?, node.flag("allowzero")?);
    let (old, mut new) = (sizes::of_shape(x), sizes::entries(list)?);
    for (entry, &kept) in new.iter_mut().zip(&old).filter(|_| !keeps_zeros) {
        if *entry == Entry::Number(0) {
            *entry = kept;
        }
    }
    require!(!new.iter().any(|it| matches!(it, Entry::Number(..-1))), "a size is negative");
    if let Some(at) = new.iter().position(|&entry| entry == Entry::Number(-1)) {
        new[at] = quotient(&old, &[&new[..at], &new[at + 1..]].concat()).unwrap_or(new[at]);
    }
    let size = |(at, entry): (usize, Entry)| match (entry, entry.to_size(list, at)) {
        // The kernel works it out.
        (Entry::Number(-1), _) => Size::Dynamic(Size::list(node.cx, &[Size::Static(-1)])),
        (Entry::Unknown, Size::Dynamic(size)) if !keeps_zeros && at < x.rank() => {
            Size::Dynamic(size + size.eq(0).cast(DType::I32) * x.size(at))
        }
        (_, size) => size,
    };
    if new == old {
        return Ok(x);
    }
    Ok(x.reshape(new.into_iter().enumerate().map(size)))
}

/// The product of `all` over that of `some`, if that is a number or a single size.
fn quotient(all: &[Entry], some: &[Entry]) -> Option<Entry> {
    let is_number = |entry: &Entry| matches!(entry, Entry::Number(_));
    let mut left: Vec<Entry> = all.iter().copied().filter(|it| !is_number(it)).collect();
    for entry in some.iter().filter(|it| !is_number(it)) {
        left.swap_remove(left.iter().position(|it| it == entry)?);
    }
    let factor = |entry: &Entry| if let Entry::Number(number) = *entry { number } else { 1 };
    let [above, below] = [all, some].map(|it| it.iter().map(factor).fold(1, i64::saturating_mul));
    match left[..] {
        [] if below > 0 && above % below == 0 => Some(Entry::Number(above / below)),
        [size] if above == below => Some(size),
        _ => None,
    }
}

/// The input and the shape broadcast against each other.
fn expand<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (list, mut wanted) = (node.input(1)?, sizes::entries(node.input(1)?)?);
    require!(!wanted.iter().any(|it| matches!(it, Entry::Number(..0))), "a size is negative");
    let x = node.input(0)?.with_rank(wanted.len());
    let (own, added) = (sizes::of_shape(x), x.rank() - wanted.len());
    wanted.splice(0..0, vec![Entry::Number(1); added]);
    let stays = |axis: usize| {
        [Entry::Number(1), own[axis]].contains(&wanted[axis])
            || matches!(
                (own[axis], wanted[axis]),
                (Entry::Number(2..), Entry::SizeOf(_) | Entry::Unknown)
            )
    };
    if (0..x.rank()).all(stays) {
        return Ok(x);
    }
    let size = |axis: usize| {
        if stays(axis) {
            return own[axis].to_size(x, 0);
        }
        match (x.size(axis), wanted[axis].to_size(list, axis - added)) {
            (Size::Dynamic(own), Size::Dynamic(wanted)) => {
                Size::Dynamic(wanted.eq(1).select(own, wanted))
            }
            (_, wanted) => wanted,
        }
    };
    Ok(x.broadcast_to((0..x.rank()).map(size)))
}

/// The lengths of so many `parts` of a `total`, each of which is `length` as far as that goes.
pub(super) fn even_lengths<'a>(total: Size<'a>, length: Size<'a>, parts: usize) -> Vec<Size<'a>> {
    (0..parts).map(|at| (total - length * at).min(length).max(0)).collect()
}

pub(super) fn split<'a>(x: Expr<'a>, axis: usize, lengths: &[Size<'a>]) -> Vec<Expr<'a>> {
    let mut end = Size::Static(0);
    let part = |&length: &Size<'a>| {
        let start = end;
        end = end + length;
        x.narrow(axis, start, length)
    };
    lengths.iter().map(part).collect()
}

fn slice<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let mut x = node.input(0)?;
    let (starts, ends) = (bounds(node, "starts", 1)?, bounds(node, "ends", 2)?);
    let axes = node.axes(3, x.rank())?.unwrap_or((0..starts.len().min(x.rank())).collect());
    let steps = node.list("steps", 4)?.unwrap_or(vec![1; axes.len()]);
    require!(
        [starts.len(), ends.len(), steps.len()] == [axes.len(); 3],
        "its lists differ in length"
    );
    require!(!steps.contains(&0), "a step is zero");
    for (at, axis) in axes.into_iter().enumerate() {
        let (size, step) = (x.size(axis), steps[at].unsigned_abs().min(i32::MAX as u64) as usize);
        let (mut start, mut end) = (starts[at], Some(ends[at]));
        if steps[at] < 0 {
            // The same elements, counted from the other end. A start before the first is the first,
            // and as in ONNX Runtime, the greatest integer is no end either.
            let mirrored = |index: Size<'a>| (size - 1 - index.wrapped(size)).max(0);
            start = if start.known() == Some(-1) {
                Size::Static(0)
            } else {
                mirrored(start).min(size - 1)
            };
            end = end
                .filter(|end| end.known().is_none_or(|end| end.unsigned_abs() < i32::MAX as u64))
                .map(mirrored);
            x = x.flip(&[axis]);
        }
        if let Some([start, length]) = slice_bounds(start, end, step, size) {
            x = x.strided(axis, start, length, step);
        }
    }
    Ok(x)
}

/// The starts or the ends of a slice. One that is computed may be a 64-bit number that stands for "all".
fn bounds<'a>(node: &Node<'a>, name: &str, at: usize) -> Attempt<Vec<Size<'a>>> {
    const FAR: i64 = 1 << 30;
    let Some(list) = node.optional_input(at)? else {
        return node.size_list(name, at)?.ok_or(NoMatch);
    };
    let entries = sizes::entries(list)?.into_iter().enumerate();
    Ok(entries.map(|(at, entry)| entry.to_size(list.max(-FAR).min(FAR), at)).collect())
}

fn pad<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, amounts) = (node.input(0)?, node.size_list("pads", 1)?.ok_or(NoMatch)?);
    let fill = match node.optional_input(2)?.filter(|fill| count(&fill.sizes()) > 0) {
        Some(fill) => fill.reshape([0; 0]),
        None => x.with(node.or("value", 0.0)?),
    };
    let axes = node.axes(3, x.rank())?.unwrap_or((0..x.rank()).collect());
    require!(amounts.len() == 2 * axes.len(), "its padding does not match its input");
    let mut edges = vec![[Size::Static(0); 2]; x.rank()];
    for (at, &axis) in axes.iter().enumerate() {
        edges[axis] = [amounts[at], amounts[axes.len() + at]];
    }
    Ok(match node.or("mode", SmolStr::new("constant"))?.as_str() {
        "constant" => x.pad(&edges, fill),
        "reflect" => padding::reflect(x, &edges),
        "edge" => padding::replicate(x, &edges),
        "wrap" => padding::wrap(x, &edges),
        mode => return Err(blocked!("reknit knows no mode {mode:?}")),
    })
}

fn shuffle_pixels<'a>(
    node: &Node<'a>,
    shuffle: fn(Expr<'a>, usize, Packing) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let (x, block) = (node.input_of_rank(0, 4..=4)?, node.positive("blocksize", None)?);
    let packing = node.choice("mode", &[("DCR", Packing::ByPixel), ("CRD", Packing::ByChannel)])?;
    Ok(if block == 1 { x } else { shuffle(x, block, packing) })
}
