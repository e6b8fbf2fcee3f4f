//! Reading images at places that are themselves tensors.

use reknit_tensor::WindowAxis;

use crate::{
    convolution::Convolution,
    prelude::*,
    resizing::{Alignment, Filter},
    windows::positions,
};

/// What lies outside an image.
#[derive(Clone, Copy, PartialEq)]
pub enum Outside {
    Zeros,
    /// The nearest pixel.
    Border,
    /// The image's reflection, in mirrors at its edges or through the centers of its outermost pixels.
    Mirrored(Alignment),
}

/// A batch of images, laid out to be read pixel by pixel.
pub struct Sampler<'a> {
    /// `[pixels, channels]`. Where zeros lie outside, each image has a frame of them.
    pixels: Expr<'a>,
    lengths: Vec<Size<'a>>,
    outside: Outside,
}

impl<'a> Sampler<'a> {
    /// `images` are `[batch, channels, spatial…]`.
    pub fn new(images: Expr<'a>, outside: Outside) -> Sampler<'a> {
        let (lengths, last) = (images.shape().split_off(2), images.rank() - 1);
        let mut frame = vec![[Size::Static(0); 2]; images.rank()];
        frame[1..last].fill([i64::from(outside == Outside::Zeros).into(); 2]);
        let pixels = images.move_axis(1, last).pad(&frame, 0.0).flatten(0..last);
        Sampler { pixels, lengths, outside }
    }

    /// `[a, b, channels]`, from a coordinate in pixels along each spatial axis, and the `i32` number of
    /// the image. All of those broadcast to `[a, b]`.
    pub fn read(&self, image: Expr<'a>, places: &[Expr<'a>], filter: Filter) -> Expr<'a> {
        let frame = i64::from(self.outside == Outside::Zeros);
        // Both are `[a, b, taps]`, and each axis multiplies the taps.
        let (mut indices, mut weights) = (image.unsqueeze(2), None::<Expr<'a>>);
        for (&place, &length) in places.iter().zip(&self.lengths) {
            let place = place.unsqueeze(2);
            let taps = if filter == Filter::Nearest {
                self.inside(place, length).round()
            } else {
                let offsets = Expr::iota(place.cx(), 2 * filter.radius()) - (filter.radius() - 1);
                let taps = place.floor() + offsets.cast(DType::F32);
                let own = filter.weight(taps - place);
                weights = Some(
                    weights.map_or(own, |earlier| combine_each_pair(earlier, own, |a, b| a * b)),
                );
                self.inside(taps, length)
            };
            // The second clamp is for a NaN, which casts to any integer.
            let taps = taps.cast(DType::I32).max(-frame).min(length + (frame - 1)) + frame;
            indices = combine_each_pair(indices * (length + 2 * frame), taps, |a, b| a + b);
        }
        let values = self.pixels.take(0, indices);
        match weights {
            Some(weights) => (values * weights.unsqueeze(3)).sum(&[2], false),
            None => values.squeeze(&[2]),
        }
    }

    /// The coordinate, within the image or its frame, that stands for `place`.
    fn inside(&self, place: Expr<'a>, length: Size<'a>) -> Expr<'a> {
        let reflected = |first: f64, span: Size<'a>| {
            let span = place.with(span.max(1));
            span - ((place - first).floor_mod(span * 2.0) - span).abs() + first
        };
        let place = match self.outside {
            Outside::Zeros => return place.max(-1.0).min(length),
            Outside::Border => place,
            Outside::Mirrored(Alignment::Centers) => reflected(0.0, length - 1),
            Outside::Mirrored(_) => reflected(-0.5, length),
        };
        place.max(0.0).min(length - 1)
    }
}

/// `combine` of each element of the last axis of `a` with each of `b`, along one last axis.
fn combine_each_pair<'a>(
    a: Expr<'a>,
    b: Expr<'a>,
    combine: fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> Expr<'a> {
    let last = a.rank() - 1;
    if a.size(last).known() == Some(1) {
        return combine(a, b);
    }
    combine(a.unsqueeze(last + 1), b.unsqueeze(last)).flatten(last..last + 2)
}

/// Reads `[batch, channels, spatial…]` at `grid`, which is `[batch, spatial…, coordinates]`. An image
/// reaches from −1 to 1, and the coordinate along its last axis comes first.
pub fn sample_grid<'a>(
    images: Expr<'a>,
    grid: Expr<'a>,
    filter: Filter,
    alignment: Alignment,
    outside: Outside,
) -> Expr<'a> {
    let (cx, rank) = (images.cx(), images.rank() - 2);
    let points = grid.flatten(1..rank + 1) + 1.0;
    let place = |axis: usize| {
        let (place, length) = (points.at(2, rank - 1 - axis), images.size(axis + 2));
        match alignment {
            Alignment::Centers => place * (place.with(length - 1) / 2.0),
            _ => place * (place.with(length) / 2.0) - 0.5,
        }
    };
    let places: Vec<_> = (0..rank).map(place).collect();
    let image = Expr::iota(cx, images.size(0)).unsqueeze(1);
    let samples = Sampler::new(images, outside).read(image, &places, filter);
    samples.regroup(1..2, grid.shape()[1..=rank].to_vec()).move_axis(rank + 1, 1)
}

/// The grid for [`sample_grid`] that maps each pixel of an image of these `lengths` by `matrices`, which
/// are `[batch, coordinates, coordinates + 1]`.
pub fn affine_grid<'a>(matrices: Expr<'a>, lengths: &[Size<'a>], alignment: Alignment) -> Expr<'a> {
    let rank = lengths.len();
    // Each column of a matrix is scaled by the coordinates along one axis, and the sum broadcasts.
    let column = |at: usize| matrices.narrow(2, at, 1).swap_axes(1, 2).regroup(1..2, vec![1; rank]);
    (0..rank).fold(column(rank), |sum, axis| {
        let length = lengths[axis];
        let span = if alignment == Alignment::Centers { (length - 1).max(1) } else { length };
        let coordinates =
            (Expr::iota(matrices.cx(), length) * 2 - (length - 1)).cast(DType::F32) / span;
        sum + column(rank - 1 - axis) * coordinates.along(axis + 1, rank + 2).with_rank(rank + 2)
    })
}

/// A 2-D convolution whose taps are moved by `offsets`, and scaled by `mask`. For each of
/// `offset_groups` runs of channels and each tap, those have two channels and one.
pub fn deformed_convolution<'a>(
    layer: Convolution<'a>,
    x: Expr<'a>,
    offsets: Expr<'a>,
    mask: Option<Expr<'a>>,
    offset_groups: usize,
) -> Expr<'a> {
    let (cx, window) = (x.cx(), &layer.window);
    let [rows, columns] = [0, 1].map(|at| positions(window[at], x.size(at + 2)));
    let (batch, taps) = (x.size(0) * offset_groups, Size::from(window[0].size * window[1].size));
    let channels = x.size(1).floor_div(offset_groups);
    let offsets = offsets.reshape([batch, taps, 2.into(), rows * columns]);
    let place = |at: usize| {
        let numbers = [(taps, window[1].size.into()), (rows * columns, columns)];
        let [tap, position] = numbers.map(|(count, width): (Size<'a>, Size<'a>)| {
            let number = Expr::iota(cx, count);
            if at == 0 { number.floor_div(width) } else { number.floor_mod(width) }
        });
        let WindowAxis { stride, dilation, padding, .. } = window[at];
        let regular = (tap * dilation as i64 - padding.low).unsqueeze(1) + position * stride as i64;
        (offsets.at(2, at) + regular.cast(DType::F32)).flatten(1..3)
    };
    let images = x.reshape([batch, channels, x.size(2), x.size(3)]);
    let image = Expr::iota(cx, batch).unsqueeze(1);
    let mut samples =
        Sampler::new(images, Outside::Zeros).read(image, &[place(0), place(1)], Filter::Linear);
    if let Some(mask) = mask {
        samples = samples * mask.reshape([batch, taps * rows * columns, 1.into()]);
    }
    let patches = samples.transposed().reshape([x.size(0), x.size(1) * taps, rows, columns]);
    let filter = layer.filter.flatten(1..4).along(0, 3);
    Convolution { filter, window: vec![WindowAxis::UNIT; 2], ..layer }.apply(patches)
}
