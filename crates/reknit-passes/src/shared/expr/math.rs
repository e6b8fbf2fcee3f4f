//! The methods of [`Expr`] for any scalar function, for reductions and for products of matrices.

use reknit_ir::{Computes, OpKind};

use super::Expr;
use crate::prelude::*;

impl<'a> Expr<'a> {
    /// `function` of each element. One that LiteRT lacks is a StableHLO op, for `convert-hlo` to expand.
    pub fn map(self, function: UnaryFn) -> Expr<'a> {
        self.checked(self.cx.unary(function, self.value).or_else(|lacking| {
            let is_it = |kind: &OpKind| {
                kind.computes == Some(Computes::Unary(function))
                    && ["stablehlo", "chlo"].contains(&kind.dialect())
            };
            let kind = OpKind::all().find(is_it).ok_or(lacking)?;
            Ok(self.cx.build_plain(kind, &[self.value], self.cx.ty(self.value)))
        }))
    }

    /// An op of two tensors that does not broadcast by itself, as those of StableHLO do not.
    pub fn zip(self, kind: OpKind, other: Expr<'a>) -> Expr<'a> {
        let shape = Expr::joint_shape(&[self, other]);
        let [lhs, rhs] = [self, other].map(|it| it.broadcast_to(shape.clone()));
        lhs.built_in(Op::plain(kind, [lhs.value, rhs.value]), &lhs.sizes())
    }

    pub fn is_nan(self) -> Expr<'a> {
        self.ne(self)
    }

    /// Whether each element is not zero.
    pub fn truth(self) -> Expr<'a> {
        if self.dtype() == DType::Bool { self } else { self.ne(0) }
    }

    /// A reduction of this kind, such as `tfl.sum`. Over no axes it does nothing.
    pub fn reduce(self, kind: OpKind, axes: &[usize], keep_dims: bool) -> Expr<'a> {
        if !shape::are_axes(axes, self.rank()) {
            return self.checked(Err(blocked!("{axes:?} are no axes of its operand")));
        }
        self.checked(self.cx.reduce(kind, self.value, axes, keep_dims))
    }

    pub fn sum(self, axes: &[usize], keep_dims: bool) -> Expr<'a> {
        self.reduce(tfl::Sum::KIND, axes, keep_dims)
    }

    pub fn mean(self, axes: &[usize], keep_dims: bool) -> Expr<'a> {
        self.reduce(tfl::Mean::KIND, axes, keep_dims)
    }

    pub fn softmax(self, axis: usize) -> Expr<'a> {
        self.on_last_axis(axis, |x| x.infer(tfl::Softmax { input: x.value, beta: 1.0 }))
    }

    /// The products of the matrices in the last two axes. The other axes broadcast.
    pub fn matmul(self, other: Expr<'a>) -> Expr<'a> {
        let rank = self.rank().max(other.rank());
        if self.rank().min(other.rank()) < 2 {
            return self.checked(Err(blocked!("an operand is no matrix")));
        } else if !self.dtype().is_float() || self.sizes()[self.rank() - 1] == 0 {
            // No kernel multiplies matrices of plain integers, so each product is made, then summed.
            let terms = self.unsqueeze(self.rank()) * other.unsqueeze(other.rank() - 2);
            return terms.sum(&[rank - 1], false);
        } else if rank > tfl::BatchMatmul::KIND.kernel.max_rank {
            let batch =
                &Expr::joint_shape(&[self.matrix_corner(), other.matrix_corner()])[..rank - 2];
            let stacked = |it: Expr<'a>| {
                let shape = batch.iter().copied().chain(it.shape().split_off(it.rank() - 2));
                it.broadcast_to(shape).flatten(0..rank - 2)
            };
            return stacked(self).matmul(stacked(other)).regroup(0..1, batch.to_vec());
        }
        let (x, y) = (self.value, other.value);
        self.infer(tfl::BatchMatmul {
            x,
            y,
            adj_x: false,
            adj_y: false,
            asymmetric_quantize_inputs: None,
        })
    }

    /// The first element of each matrix, which has the shape of the batch.
    fn matrix_corner(self) -> Expr<'a> {
        self.narrow(self.rank() - 2, 0, 1).narrow(self.rank() - 1, 0, 1)
    }
}
