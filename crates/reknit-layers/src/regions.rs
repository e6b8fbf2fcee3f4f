//! Pooling within boxes, as detectors do for their regions of interest.

use crate::{
    prelude::*,
    resizing::Filter,
    sampling::{Outside, Sampler},
};

/// Boxes in a batch of images, each of which is divided into bins.
#[derive(Clone, Copy)]
pub struct Regions<'a> {
    /// `[boxes, 1]`: the `i32` number of the image that each box lies in.
    pub images: Expr<'a>,
    /// `[boxes, 1]` each: the top and the left, in pixels.
    pub starts: [Expr<'a>; 2],
    /// `[boxes, 1]` each: the height and the width.
    pub extents: [Expr<'a>; 2],
    /// The number of rows and of columns of bins.
    pub bins: [usize; 2],
}

impl<'a> Regions<'a> {
    pub fn of_corners(
        images: Expr<'a>,
        [left, top, right, bottom]: [Expr<'a>; 4],
        bins: [usize; 2],
    ) -> Regions<'a> {
        Regions { images, starts: [top, left], extents: [bottom - top, right - left], bins }
    }

    /// The same boxes, each at least a pixel high and wide.
    pub fn at_least_one_pixel(self) -> Regions<'a> {
        Regions { extents: self.extents.map(|extent| extent.max(1.0)), ..self }
    }

    /// `[boxes, channels, rows, columns]`: the mean of a square of interpolated samples in each bin. Unless
    /// `samples` is positive, a bin has as many along an axis as it has pixels, rounded up.
    pub fn average(self, x: Expr<'a>, samples: i64) -> Attempt<Expr<'a>> {
        let (sampler, bin) = (Sampler::new(x, Outside::Border), self.bin_sizes());
        let counts = bin.map(|size| match samples {
            1.. => size.with(samples),
            _ => size.map(UnaryFn::Ceil).max(0.0),
        });
        let [sums] = for_each_offset(counts, [self.filled(x, 0.0)], |offsets, [sums]| {
            let [(rows, has_row), (columns, has_column)] = [0, 1].map(|at| {
                let within = (offsets[at] + 0.5) * bin[at] / counts[at].max(1.0);
                let place = self.starts[at] + self.bin_numbers(at) * bin[at] + within;
                (place, offsets[at].lt(counts[at]) & place.ge(-1.0) & place.le(x.size(at + 2)))
            });
            let values = sampler.read(self.images, &[rows, columns], Filter::Linear);
            [sums + (has_row & has_column).unsqueeze(2).select(values, 0.0)]
        })?;
        let total = (counts[0] * counts[1]).max(1.0).with_rank(2).unsqueeze(2);
        Ok(self.as_images(sums / total))
    }

    /// `[boxes, channels, rows, columns]`: the largest pixel that each bin touches, and its index in the
    /// image. For a bin outside the image those are 0 and −1.
    pub fn maximum(self, x: Expr<'a>) -> Attempt<[Expr<'a>; 2]> {
        let (pixels, bin) = (x.move_axis(1, 3).flatten(0..3), self.bin_sizes());
        let bounds = |shift: f64, rounding: UnaryFn| {
            [0, 1].map(|at| {
                let bound = ((self.bin_numbers(at) + shift) * bin[at]).map(rounding);
                (bound + self.starts[at]).max(0.0).min(x.size(at + 2))
            })
        };
        let (starts, ends) = (bounds(0.0, UnaryFn::Floor), bounds(1.0, UnaryFn::Ceil));
        let counts = [0, 1].map(|at| ends[at] - starts[at]);
        let first = [self.filled(x, f32::MIN.into()), self.filled(x, -1.0).cast(DType::I32)];
        let [values, indices] = for_each_offset(counts, first, |offsets, [values, indices]| {
            let [row, column] = [0, 1]
                .map(|at| (starts[at] + offsets[at]).min(x.size(at + 2) - 1).cast(DType::I32));
            let index = row * x.size(3) + column;
            let new = pixels.take(0, self.images * x.count_along(&[2, 3]) + index);
            let is_inside = offsets[0].lt(counts[0]) & offsets[1].lt(counts[1]);
            let is_larger = is_inside.unsqueeze(2) & new.gt(values);
            [is_larger.select(new, values), is_larger.select(index.unsqueeze(2), indices)]
        })?;
        let has_pixels = (counts[0].gt(0.0) & counts[1].gt(0.0)).unsqueeze(2);
        Ok([has_pixels.select(values, 0.0), indices].map(|it| self.as_images(it)))
    }

    fn bin_sizes(self) -> [Expr<'a>; 2] {
        [0, 1].map(|at| self.extents[at] / self.bins[at] as f64)
    }

    /// The row, or the column, of each bin of a box.
    fn bin_numbers(self, axis: usize) -> Expr<'a> {
        let numbers = Expr::iota(self.images.cx(), count(&self.bins));
        let columns = self.bins[1] as i64;
        (if axis == 0 { numbers.floor_div(columns) } else { numbers.floor_mod(columns) })
            .cast(DType::F32)
    }

    /// `[boxes, bins, channels]` of one number.
    fn filled(self, x: Expr<'a>, number: f64) -> Expr<'a> {
        x.with(number).broadcast_to([self.images.size(0), count(&self.bins).into(), x.size(1)])
    }

    fn as_images(self, by_bins: Expr<'a>) -> Expr<'a> {
        by_bins.regroup(1..2, self.bins).move_axis(3, 1)
    }
}

/// Runs `step` for each row and column below the largest of `counts`, row by row. A loop bears counts
/// that come from the data, and holds only one sample of each bin at a time.
fn for_each_offset<'a, const N: usize>(
    counts: [Expr<'a>; 2],
    first: [Expr<'a>; N],
    step: impl Fn([Expr<'a>; 2], [Expr<'a>; N]) -> [Expr<'a>; N],
) -> Attempt<[Expr<'a>; N]> {
    let [rows, columns] = counts.map(|counts| {
        let all_axes = shape::other_axes(counts.rank(), &[]);
        counts.reduce(tfl::ReduceMax::KIND, &all_axes, false).max(1.0).cast(DType::I32)
    });
    let as_array = |parts: &[Expr<'a>]| std::array::from_fn(|at| parts[at]);
    let last = loops::repeat_counted(Size::of_element(rows * columns), &first, |turn, carried| {
        let offsets = [turn.floor_div(columns), turn.floor_mod(columns)];
        step(offsets.map(|it| it.cast(DType::F32)), as_array(carried)).to_vec()
    })?;
    Ok(as_array(&last))
}
