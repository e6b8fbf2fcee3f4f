//! The methods of [`Expr`] that give indices, read at them, or add up at them. Indices are `i32`.

use reknit_ir::OpKind;

use super::{Expr, Size};
use crate::prelude::*;

impl<'a> Expr<'a> {
    /// The index of each element along `axis`, in a shape that broadcasts against this tensor.
    pub fn indices_along(self, axis: usize) -> Expr<'a> {
        Expr::iota(self.cx, self.size(axis)).along(axis, self.rank())
    }

    /// For each element of a matrix of this shape, the offset of the diagonal that it is on.
    pub fn diagonal_offsets(cx: &'a Cx<'a>, [rows, columns]: [Size<'a>; 2]) -> Expr<'a> {
        Expr::iota(cx, columns) - Expr::iota(cx, rows).unsqueeze(1)
    }

    /// The slices along `axis` at `indices`, whose axes take the place of that one. LiteRT fails on an
    /// index that is negative or out of range.
    pub fn take(self, axis: usize, indices: Expr<'a>) -> Expr<'a> {
        let (params, indices) = (self.value, indices.cast(DType::I32).value);
        self.infer(tfl::Gather { params, indices, axis: axis as i32, batch_dims: 0 })
    }

    /// For each of `length` positions, the sum of the rows that the vector `positions` puts there.
    pub fn summed_at(self, positions: Expr<'a>, length: Size<'a>) -> Expr<'a> {
        let (indices, shape) = (positions.unsqueeze(1).value, self.shape_with_rows(length));
        if self.sizes().contains(&0) {
            return self.with(0).broadcast_to(shape);
        }
        let op = tfl::ScatterNd {
            indices,
            updates: self.value,
            shape: Size::list(self.cx, &shape).value,
        };
        self.built_in(op, &Size::all_declared(&shape))
    }

    /// As [`Expr::summed_at`], by a reduction of this kind, such as `tfl.unsorted_segment_max`. A row
    /// whose position is negative is left out.
    pub fn reduced_at(self, kind: OpKind, positions: Expr<'a>, length: Size<'a>) -> Expr<'a> {
        let op = Op::plain(kind, [self.value, positions.value, positions.with(length).value]);
        self.built_in(op, &Size::all_declared(&self.shape_with_rows(length)))
    }

    fn shape_with_rows(self, rows: Size<'a>) -> Vec<Size<'a>> {
        [rows].into_iter().chain(self.shape().into_iter().skip(1)).collect()
    }

    /// The `k` greatest elements along the last axis, in order, and their indices. Equal elements keep
    /// their order.
    pub fn top_k(self, k: Size<'a>) -> [Expr<'a>; 2] {
        let (cx, mut sizes) = (self.cx, self.sizes());
        let Some(last) = sizes.last_mut() else {
            return [self.checked(Err(blocked!("its operand has no axes"))); 2];
        };
        *last = k.declared();
        let ty = cx.ty(self.value).with_shape(&sizes);
        let op = tfl::TopKV2 { input: self.value, k: k.scalar(cx, DType::I32).value };
        let results = cx.build_all(op, [ty.clone(), ty.with_element(DType::I32)]);
        [self.with(results[0]), self.with(results[1])]
    }

    /// Numbers of the same type that sort the other way round. It is its own inverse.
    pub fn in_opposite_order(self) -> Expr<'a> {
        match self.dtype() {
            DType::Bool => !self,
            dtype if dtype.is_float() => -self,
            _ => self.with(-1) - self,
        }
    }
}
