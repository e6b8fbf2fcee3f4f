//! Resizing `[batch, channels, spatial…]` by interpolation.

use std::f64::consts::PI;

use reknit_ir::IntoOp;

use crate::{
    prelude::*,
    windows::{Taps, by_planes, in_place_of_axis, read_clamped},
};

/// How the elements around a position are weighed.
#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    Nearest,
    Linear,
    /// Keys' cubic, by its slope at the distance one.
    Cubic(f64),
    /// The Lanczos window of three lobes.
    Lanczos,
}

/// What stays in place when an axis is resized.
#[derive(Clone, Copy, PartialEq)]
pub enum Alignment {
    /// The first pixels of the two axes lie on each other.
    Start,
    /// The outer edges of the outermost pixels do.
    Edges,
    /// The centers of the outermost pixels do.
    Centers,
}

/// What becomes of one spatial axis.
#[derive(Clone, Copy)]
pub struct Resized<'a> {
    pub length: Size<'a>,
    /// The distance between two samples, where that is not the one that the lengths give.
    pub step: Option<Expr<'a>>,
}

impl<'a> Resized<'a> {
    fn step(self, x: Expr<'a>, axis: usize, alignment: Alignment) -> Expr<'a> {
        let real = |size: Size<'a>| size.scalar(x.cx(), DType::F32);
        let (old, new) = (x.size(axis), self.length);
        self.step.unwrap_or_else(|| match alignment {
            Alignment::Centers => real((old - 1) * (new - 1).min(1)) / real((new - 1).max(1)),
            Alignment::Start | Alignment::Edges => real(old) / real(new.max(1)),
        })
    }

    fn keeps(self, x: Expr<'a>, axis: usize) -> bool {
        let length = self.length.known();
        self.step.is_none() && length.is_some() && length == x.size(axis).known()
    }
}

pub fn resize<'a>(
    x: Expr<'a>,
    axes: &[Resized<'a>],
    filter: Filter,
    alignment: Alignment,
) -> Expr<'a> {
    let has_kernel = matches!(filter, Filter::Nearest | Filter::Linear)
        && x.dtype().is_float()
        && axes.iter().all(|axis| axis.step.is_none());
    if has_kernel {
        return by_planes(x, axes, |image, axes| resize_by_kernel(image, axes, filter, alignment));
    }
    along_each_axis(x, axes, |x, axis, resized| {
        let step = resized.step(x, axis, alignment);
        let counted = Expr::iota(x.cx(), resized.length).cast(DType::F32);
        let offset = if alignment == Alignment::Edges { 0.5 } else { 0.0 };
        let centers = (counted + offset) * step;
        if filter == Filter::Nearest {
            let nearest = if alignment == Alignment::Centers { centers + 0.5 } else { centers };
            return x.take(axis, nearest.cast(DType::I32).min(x.size(axis) - 1));
        }
        Interpolation { filter, width: 1.0, repeats_border: true }.at(x, axis, centers - offset)
    })
}

/// How an axis is read between its elements.
#[derive(Clone, Copy)]
pub struct Interpolation {
    pub filter: Filter,
    /// The factor by which the filter is widened.
    pub width: f64,
    /// Whether the outermost elements stand for those beyond them. If not, the others weigh more.
    pub repeats_border: bool,
}

impl Interpolation {
    /// `x` at `places` along `axis`.
    pub fn at<'a>(self, x: Expr<'a>, axis: usize, places: Expr<'a>) -> Expr<'a> {
        let radius = (self.filter.radius() as f64 * self.width).ceil() as i64;
        let (places, offsets) =
            (places.unsqueeze(1), Expr::iota(x.cx(), 2 * radius) - (radius - 1));
        let indices = places.floor().cast(DType::I32) + offsets;
        let distances = indices.cast(DType::F32) - places;
        if self.width == 1.0 && self.repeats_border {
            return weighted_sum(x, axis, indices, self.filter.weight(distances));
        }
        let mut weights = self.filter.weight(distances / self.width);
        if !self.repeats_border {
            weights = (indices.ge(0) & indices.lt(x.size(axis))).select(weights, 0.0);
        }
        weighted_sum(x, axis, indices, weights / weights.sum(&[1], true))
    }
}

/// Resizes as Pillow does. The filter is as much wider as an axis shrinks, so that no pixel is missed,
/// and only what lies within the image is weighed.
pub fn resize_antialiased<'a>(
    x: Expr<'a>,
    axes: &[Resized<'a>],
    filter: Filter,
    alignment: Alignment,
) -> Expr<'a> {
    along_each_axis(x, axes, |x, axis, resized| {
        let step = resized.step(x, axis, alignment);
        let (width, whole) = (step.max(1.0), |real: Expr<'a>| real.cast(DType::I32));
        let support = width * filter.radius() as f64;
        let centers = (Expr::iota(x.cx(), resized.length).cast(DType::F32) + 0.5) * step;
        let starts = whole(centers - support + 0.5).max(0);
        let ends = whole(centers + support + 0.5).min(x.size(axis));
        let longest = Size::of_element(whole(support * 2.0) + 2).min(x.size(axis));
        let Taps { indices, is_inside } = Taps::spanning(starts, ends, longest);
        let distances = (indices.cast(DType::F32) + 0.5 - centers.unsqueeze(1)) / width;
        let weights = is_inside.select(filter.weight(distances), 0.0);
        // A tap that does not count reads one that does, so that it brings in no infinity.
        let indices = indices.min(ends.unsqueeze(1) - 1);
        weighted_sum(x, axis, indices, weights / weights.sum(&[1], true))
    })
}

fn along_each_axis<'a>(
    mut x: Expr<'a>,
    axes: &[Resized<'a>],
    resize: impl Fn(Expr<'a>, usize, Resized<'a>) -> Expr<'a>,
) -> Expr<'a> {
    for (at, &resized) in axes.iter().enumerate().rev() {
        if !resized.keeps(x, at + 2) {
            x = resize(x, at + 2, resized);
        }
    }
    x
}

fn weighted_sum<'a>(x: Expr<'a>, axis: usize, indices: Expr<'a>, weights: Expr<'a>) -> Expr<'a> {
    let terms = read_clamped(x, axis, indices) * weights.unsqueeze(2).with_rank(4);
    in_place_of_axis(terms.sum(&[2], false), x, axis)
}

fn resize_by_kernel<'a>(
    image: Expr<'a>,
    axes: [Option<Resized<'a>>; 2],
    filter: Filter,
    alignment: Alignment,
) -> Expr<'a> {
    if (0..2).all(|at| axes[at].is_none_or(|axis| axis.keeps(image, at + 1))) {
        return image;
    }
    let [rows, columns] = [0, 1].map(|at| axes[at].map_or(image.size(at + 1), |axis| axis.length));
    let resize = tfl::ResizeBilinear {
        input: image.value,
        size: Size::list(image.cx(), &[rows, columns]).value,
        align_corners: alignment == Alignment::Centers,
        half_pixel_centers: alignment == Alignment::Edges,
    };
    let kind = match filter {
        Filter::Nearest => tfl::ResizeNearestNeighbor::KIND,
        _ => tfl::ResizeBilinear::KIND,
    };
    let sizes = [image.size(0), rows, columns, image.size(3)].map(Size::declared);
    image.built_in(Op { kind, ..resize.into_op() }, &sizes)
}

impl Filter {
    /// The distance from which on the weight is zero.
    pub(crate) fn radius(self) -> i64 {
        match self {
            Filter::Nearest | Filter::Linear => 1,
            Filter::Cubic(_) => 2,
            Filter::Lanczos => 3,
        }
    }

    /// The weight of an element at `offset` from the place that is sampled.
    pub(crate) fn weight(self, offset: Expr<'_>) -> Expr<'_> {
        let distance = offset.abs().min(self.radius() as f64);
        match self {
            Filter::Nearest => distance.lt(0.5).cast(DType::F32),
            Filter::Linear => 1.0 - distance,
            Filter::Cubic(slope) => distance.le(1.0).select(
                distance.polynomial(&[slope + 2.0, -(slope + 3.0), 0.0, 1.0]),
                distance.polynomial(&[1.0, -5.0, 8.0, -4.0]) * slope,
            ),
            Filter::Lanczos => {
                let angle = distance.max(1e-6) * PI;
                angle.sin() * (angle / 3.0).sin() * 3.0 / angle.square()
            }
        }
    }
}

/// `⌊length · scale⌋` in doubles. LiteRT has none, so a dynamic length is
/// multiplied by the fraction that `scale` was rounded from.
pub fn scaled_length(length: Size<'_>, scale: f64) -> Attempt<Size<'_>> {
    const MAX_TERM: f64 = 10_000.0;
    if let Some(length) = length.known() {
        return Ok(Size::Static((length as f64 * scale) as i64));
    }
    let mut fractions = (1..=MAX_TERM as i32).map(f64::from).map(|it| ((scale * it).round(), it));
    let fraction = fractions.find(|&(above, below)| above / below == scale && above <= MAX_TERM);
    let (above, below) = fraction.ok_or_else(|| {
        blocked!("it scales a dynamic size by {scale}, which is no simple fraction")
    })?;
    if below == 1.0 {
        return Ok(length * above as i64);
    }
    let wholes = length.floor_div(below as i64);
    let rest = length - wholes * below as i64;
    let exact = wholes * above as i64 + (rest * above as i64).floor_div(below as i64);
    // If `scale` was rounded down, a product that should be whole may fall short, as 90 · 0.7 does.
    // That happens where it lies between `limit` and 2 times a power of two.
    let shortfall = -scale.mul_add(below, -above) / above;
    let limit = f64::EPSILON / 2.0 / shortfall;
    let (Size::Dynamic(product), Size::Dynamic(rest), 0.0..2.0) = (exact, rest, limit) else {
        return Ok(exact);
    };
    let powers = |factor: f64| {
        let multiples = (0..30).map(|power| (factor * f64::from(1 << power)) as i64);
        product.with(product.cx().i32s(&[30], multiples))
    };
    let falls_short = product.gt(powers(limit)) & product.le(powers(2.0)) & rest.eq(0);
    Ok(exact - Size::Dynamic(falls_short.cast(DType::I32).sum(&[0], true)))
}
