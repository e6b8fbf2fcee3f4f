//! Reading and writing the diagonals of matrices.

use crate::prelude::*;

/// The elements at `[i, i + offset]` of the matrices along two axes. Taken out, they lie along a last axis,
/// after those that are not the matrices'.
#[derive(Clone, Copy)]
pub struct Diagonal {
    pub axes: [usize; 2],
    pub offset: i64,
}

impl Diagonal {
    pub fn take(self, x: Expr<'_>) -> Expr<'_> {
        let [rows, columns] = self.axes.map(|axis| x.size(axis));
        let [row, column] = self.start();
        self.take_first(x, (rows - row).min(columns - column).max(0))
    }

    /// [`Diagonal::take`], where the `length` of the diagonal is known.
    pub(crate) fn take_first<'a>(self, x: Expr<'a>, length: Size<'a>) -> Expr<'a> {
        let ([row, column], columns, rank) = (self.start(), x.size(self.axes[1]), x.rank());
        let mut positions = Expr::iota(x.cx(), length) * (columns + 1);
        if self.offset != 0 {
            positions = positions + (columns * row + column);
        }
        x.permute(&self.order(rank)).flatten(rank - 2..rank).take(rank - 2, positions)
    }

    /// `x` with `update` in the place of the diagonal.
    pub fn overwrite<'a>(self, x: Expr<'a>, update: Expr<'a>) -> Expr<'a> {
        let (order, sizes) = (self.order(x.rank()), self.axes.map(|axis| x.size(axis)));
        let last = update.rank().saturating_sub(1);
        if update.size(last).known() == Some(0) {
            return x;
        }
        let before = Size::Static(self.offset.max(0));
        let row = update
            .pad_axis(last, [before, sizes[1] - before - update.size(last)], 0)
            .unsqueeze(last);
        let is_on_it = Expr::diagonal_offsets(x.cx(), sizes).eq(Size::Static(self.offset));
        is_on_it.select(row, x.permute(&order)).permute(&shape::invert(&order))
    }

    /// Square matrices of zeros, with `elements` along the diagonal.
    pub fn embed(self, elements: Expr<'_>) -> Expr<'_> {
        let mut shape = elements.with_rank(1).shape();
        let side = shape.remove(shape.len() - 1) + self.offset.saturating_abs();
        shape.extend([side, side]);
        let places = shape::invert(&self.order(shape.len()));
        self.overwrite(elements.with(0).broadcast_to(places.iter().map(|&at| shape[at])), elements)
    }

    /// The row and the column of the first element.
    fn start(self) -> [i64; 2] {
        [self.offset.saturating_neg().max(0), self.offset.max(0)]
    }

    /// The order of axes that puts the matrices last.
    fn order(self, rank: usize) -> Dims {
        concat(&[&shape::other_axes(rank, &self.axes), &self.axes])
    }
}
