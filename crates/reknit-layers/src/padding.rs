//! Padding with a tensor's own elements. Each axis has an amount for its start and one for its end,
//! and a negative amount crops.

use crate::prelude::*;

pub type Edges<'a> = [[Size<'a>; 2]];

/// Pads with the mirror image, in which the outermost element is not repeated.
pub fn reflect<'a>(x: Expr<'a>, edges: &Edges<'a>) -> Expr<'a> {
    let added: Vec<_> = edges.iter().flatten().map(|edge| edge.max(0)).collect();
    if added.iter().all(|edge| edge.known() == Some(0)) {
        return cropped(x, edges);
    }
    let exceeds = |(size, added): (Size<'a>, &[Size<'a>])| {
        (added[0].max(added[1]) - size).known().is_some_and(|excess| excess >= 0)
    };
    // The kernel mirrors only once.
    if x.shape().into_iter().zip(added.chunks(2)).any(exceeds) {
        return by_indices(x, edges, |indices, length| {
            let last = indices.with(length - 1);
            last - (indices.floor_mod((last * 2).max(1)) - last).abs()
        });
    }
    let pad = Size::list(x.cx(), &added).reshape([edges.len(), 2]).value;
    let grown = |(size, added): (Size<'a>, &[Size<'a>])| (size + added[0] + added[1]).declared();
    let sizes: Dims = x.shape().into_iter().zip(added.chunks(2)).map(grown).collect();
    let mirrored = tfl::MirrorPad { input: x.value, pad, mode: tfl::Mirror::Reflect };
    cropped(x.built_in(mirrored, &sizes), edges)
}

/// Pads with copies of the outermost elements.
pub fn replicate<'a>(x: Expr<'a>, edges: &Edges<'a>) -> Expr<'a> {
    by_indices(x, edges, |indices, length| indices.max(0).min(length - 1))
}

/// Pads each end with the elements at the other end of what cropping leaves.
pub fn wrap<'a>(x: Expr<'a>, edges: &Edges<'a>) -> Expr<'a> {
    let added: Vec<_> = edges.iter().map(|ends| ends.map(|edge| edge.max(0))).collect();
    by_indices(cropped(x, edges), &added, |indices, length| indices.floor_mod(length))
}

fn cropped<'a>(x: Expr<'a>, edges: &Edges<'a>) -> Expr<'a> {
    x.pad(&edges.iter().map(|ends| ends.map(|edge| edge.min(0))).collect::<Vec<_>>(), 0.0)
}

/// `source` maps the indices of a padded axis, which start below zero, into an axis of a given length.
fn by_indices<'a>(
    mut x: Expr<'a>,
    edges: &Edges<'a>,
    source: impl Fn(Expr<'a>, Size<'a>) -> Expr<'a>,
) -> Expr<'a> {
    for (axis, &[before, after]) in edges.iter().enumerate() {
        if (before.known(), after.known()) != (Some(0), Some(0)) {
            let length = x.size(axis);
            x = x.take(axis, source(Expr::iota(x.cx(), length + before + after) - before, length));
        }
    }
    x
}
