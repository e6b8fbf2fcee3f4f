//! Contractions: general dot products, and convolutions on top of them.

use crate::{
    Dims, Error, Result, Tensor, WindowAxis, ensure,
    lane::{Lane, with_lane},
    matmul::{Matrices, matmul},
    shape::{self, concat, count, pick},
};

/// The axes that a dot product pairs up. Its result has the shape `[batch…, lhs…, rhs…]`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DotDims {
    pub lhs_batch: Dims,
    pub rhs_batch: Dims,
    pub lhs_contracting: Dims,
    pub rhs_contracting: Dims,
}

impl DotDims {
    pub fn lhs_free(&self, rank: usize) -> Dims {
        shape::other_axes(rank, &concat(&[&self.lhs_batch, &self.lhs_contracting]))
    }

    pub fn rhs_free(&self, rank: usize) -> Dims {
        shape::other_axes(rank, &concat(&[&self.rhs_batch, &self.rhs_contracting]))
    }

    pub fn result_shape(&self, lhs: &[usize], rhs: &[usize]) -> Result<Dims> {
        let lhs_paired = concat(&[&self.lhs_batch, &self.lhs_contracting]);
        let rhs_paired = concat(&[&self.rhs_batch, &self.rhs_contracting]);
        ensure!(
            shape::are_axes(&lhs_paired, lhs.len()) && shape::are_axes(&rhs_paired, rhs.len()),
            "the batching and contracting dimensions are repeated or out of range"
        );
        ensure!(
            self.lhs_batch.len() == self.rhs_batch.len()
                && pick(lhs, &lhs_paired) == pick(rhs, &rhs_paired),
            "the batching and contracting dimensions of {lhs:?} and {rhs:?} differ in size"
        );
        let lhs_kept = concat(&[&self.lhs_batch, &self.lhs_free(lhs.len())]);
        Ok(concat(&[&pick(lhs, &lhs_kept), &pick(rhs, &self.rhs_free(rhs.len()))]))
    }
}

/// The layouts of a convolution, each as the permutation that makes it channels-last.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConvDims {
    /// The axes of the input: batch, spatial…, feature.
    pub input: Dims,
    /// The axes of the kernel: output feature, spatial…, input feature.
    pub kernel: Dims,
    /// The axes of the result: batch, spatial…, feature.
    pub output: Dims,
}

impl Tensor {
    pub fn dot(&self, rhs: &Tensor, dims: &DotDims) -> Result<Tensor> {
        let shape = dims.result_shape(self.shape(), rhs.shape())?;
        ensure!(self.dtype() == rhs.dtype(), "cannot mix {} and {}", self.dtype(), rhs.dtype());
        let (lhs_free, rhs_free) = (dims.lhs_free(self.rank()), dims.rhs_free(rhs.rank()));
        let [batch, m, k] = [&dims.lhs_batch, &lhs_free, &dims.lhs_contracting]
            .map(|axes| count(&pick(self.shape(), axes)));
        let n = count(&pick(rhs.shape(), &rhs_free));
        let (a, a_steps) = self.as_matrices(&dims.lhs_batch, &lhs_free, &dims.lhs_contracting)?;
        let (b, b_steps) = rhs.as_matrices(&dims.rhs_batch, &dims.rhs_contracting, &rhs_free)?;
        with_lane!(self.dtype(), L => {
            let (a, b) = (L::load(&a), L::load(&b));
            let operands = [Matrices { data: &a, steps: a_steps }, Matrices { data: &b, steps: b_steps }];
            Ok(L::store(self.dtype(), &shape, matmul(operands, batch, [m, k, n])))
        })
    }

    /// The data as a stack of matrices, and the steps between their rows and their columns. It is
    /// copied only if it is in neither row-major nor column-major order.
    fn as_matrices(
        &self,
        batch: &[usize],
        rows: &[usize],
        columns: &[usize],
    ) -> Result<(Tensor, [usize; 2])> {
        let size = |axes| count(&pick(self.shape(), axes));
        if shape::keeps_order(self.shape(), &concat(&[batch, columns, rows])) {
            return Ok((self.expanded(), [1, size(rows)]));
        }
        Ok((self.transpose(&concat(&[batch, rows, columns]))?.expanded(), [size(columns), 1]))
    }

    /// Convolves `[batch, spatial…, feature]` with `[output, spatial…, feature / groups]`.
    pub fn convolve(&self, kernel: &Tensor, spatial: &[WindowAxis]) -> Result<Tensor> {
        let rank = spatial.len() + 2;
        ensure!([self.rank(), kernel.rank()] == [rank; 2], "the operands must have rank {rank}");
        let (outputs, depth) = (kernel.shape()[0], kernel.shape()[rank - 1]);
        let groups = (self.shape()[rank - 1].checked_div(depth))
            .filter(|&groups| groups > 0 && outputs % groups == 0)
            .ok_or_else(|| Error("the features do not divide into groups".to_owned()))?;
        // A group is one position of a window that strides over the features.
        let features = WindowAxis { size: depth, stride: depth, ..WindowAxis::UNIT };
        let window = [&[WindowAxis::UNIT], spatial, &[features]].concat();
        let patches = self.windows(&Tensor::splat(self.dtype(), &[], 0.0), &window)?;
        let positions = Dims::from(&patches.shape()[..rank - 1]);
        let taps = count(&kernel.shape()[1..]);
        let dims = DotDims {
            lhs_batch: [1][..].into(),
            rhs_batch: [0][..].into(),
            lhs_contracting: [2][..].into(),
            rhs_contracting: [2][..].into(),
        };
        (patches.reshape(&[count(&positions), groups, taps])?)
            .dot(&kernel.reshape(&[groups, outputs / groups, taps])?, &dims)?
            .transpose(&[1, 0, 2])?
            .reshape(&concat(&[&positions, &[outputs]]))
    }
}
