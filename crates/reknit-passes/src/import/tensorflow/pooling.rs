//! Pools over two axes and over three.

use reknit_ir::{DYNAMIC, OpKind};
use reknit_tensor::WindowAxis;

use super::{
    build::{builtin, retyped},
    convolution::{explicit_edges, padding, with_channels_last},
};
use crate::{
    prelude::*,
    shared::{dynamic, layers},
};

pub const RULES: &[Rule] = rules![legalize_tf_pool];

const MAXIMA: [OpKind; 2] = [tf::MaxPool::KIND, tf::MaxPool3d::KIND];

reknit_ir::families! {
    /// The maximum or the mean of each window.
    Pool = |kind| MAXIMA.contains(&kind) || kind == tf::AvgPool::KIND || kind == tf::AvgPool3d::KIND;
}

/// `MaxPool` and `AvgPool` → `max_pool_2d` and `average_pool_2d`; in 3-D, two of them.
fn legalize_tf_pool(cx: &Cx<'_>, op: Match<Pool>) -> Rewrite {
    let (mut input, ty, is_maximum) = (op.operands[0], cx.ty(op.result), MAXIMA.contains(&op.kind));
    let is_planar = op.kind == tf::MaxPool::KIND || op.kind == tf::AvgPool::KIND;
    let sizes = cx.sizes(input).unwrap_or(Dims::from_elem(DYNAMIC, if is_planar { 4 } else { 5 }));
    let window = tf::Window::of(&op, &sizes, None)?;
    if !window.is_channels_last() {
        return replace(with_channels_last(cx, &op)?);
    }
    if let Some(edges) = explicit_edges(&window) {
        require!(is_maximum && cx.is_float(input), "its padding is `EXPLICIT`");
        input = cx.pad(input, &edges, Some(cx.scalar(input, f64::NEG_INFINITY)?))?;
    }
    let kind = if is_maximum { tfl::MaxPool2d::KIND } else { tfl::AveragePool2d::KIND };
    let pool =
        |input, axes, ty| builtin(cx, layers::pool_2d(kind, input, padding(&window), axes), ty);
    match window.axes[..] {
        [rows, columns] => replace(pool(input, [rows, columns], ty)?),
        // A box is pooled plane by plane, and then across the planes.
        [planes, rows, columns] => {
            require!(!sizes[1..].contains(&DYNAMIC), "the size of its images is not known");
            let (to, stack) = (window.result_shape(&sizes, sizes[4]), count(&sizes[..2]));
            let images = dynamic::reshape(cx, input, &concat(&[&[stack], &sizes[2..]]))?;
            let images =
                pool(images, [rows, columns], ty.with_shape(&concat(&[&[stack], &to[2..]])))?;
            let flat = |depth| [to[0], depth, to[2] * to[3], to[4]];
            let images = dynamic::reshape(cx, images, &flat(sizes[1]))?;
            let images = pool(images, [planes, WindowAxis::UNIT], ty.with_shape(&flat(to[1])))?;
            replace(retyped(cx, dynamic::reshape(cx, images, &to)?, ty)?)
        }
        _ => Err(NoMatch),
    }
}
