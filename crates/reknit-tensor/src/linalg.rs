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

impl ConvDims {
    /// A channels-last input and result, and a kernel with these axes.
    pub fn channels_last(kernel: &[usize]) -> ConvDims {
        let identity: Dims = (0..kernel.len()).collect();
        ConvDims { input: identity.clone(), kernel: kernel.into(), output: identity }
    }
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

    /// A convolution with a window over the spatial axes. The groups follow from the shapes.
    pub fn convolve(
        &self,
        kernel: &Tensor,
        dims: &ConvDims,
        spatial: &[WindowAxis],
    ) -> Result<Tensor> {
        let rank = spatial.len() + 2;
        let ranks = [self.rank(), kernel.rank(), dims.input.len(), dims.kernel.len()];
        ensure!(ranks == [rank; 4], "the operands must have rank {rank}");
        let (output_axis, feature_axis) = (dims.kernel[0], dims.input[rank - 1]);
        let (outputs, depth) = (kernel.shape()[output_axis], kernel.shape()[dims.kernel[rank - 1]]);
        let groups = (self.shape()[feature_axis].checked_div(depth))
            .filter(|&groups| groups > 0 && outputs % groups == 0)
            .ok_or_else(|| Error("the features do not divide into groups".to_owned()))?;
        // A group is one position of a window that strides over the features.
        let features = WindowAxis { size: depth, stride: depth, ..WindowAxis::UNIT };
        let window = [&[WindowAxis::UNIT], spatial, &[features]].concat();
        let window: Vec<_> = shape::invert(&dims.input).iter().map(|&role| window[role]).collect();

        // The taps are in the kernel's own order, so that the weights need not move, and whatever
        // is innermost in the input stays so.
        let roles = shape::invert(&dims.kernel);
        let taps: Dims =
            roles.iter().filter(|&&role| role != 0).map(|&role| rank + dims.input[role]).collect();
        let (places, is_channels_last) = (&dims.input[..rank - 1], feature_axis == rank - 1);
        let inner: [&[usize]; 2] = if is_channels_last { [places, &taps] } else { [&taps, places] };
        let patches = self.windows(
            &window,
            &concat(&[&[feature_axis, rank + dims.input[0]], inner[0], inner[1]]),
        )?;
        let [first_place, first_tap] = if is_channels_last { [2, rank + 1] } else { [rank + 1, 2] };
        let positions = Dims::from(&patches.shape()[first_place..][..rank - 1]);

        let split = concat(&[
            &kernel.shape()[..output_axis],
            &[groups, outputs / groups],
            &kernel.shape()[output_axis + 1..],
        ]);
        let kernel = (
            kernel.reshape(&split)?,
            output_axis,
            shape::other_axes(rank + 1, &[output_axis, output_axis + 1]),
        );
        let patches = (patches, 0, (first_tap..first_tap + rank - 1).collect());
        let [lhs, rhs] = if is_channels_last { [patches, kernel] } else { [kernel, patches] };
        let pairs = DotDims {
            lhs_batch: [lhs.1][..].into(),
            rhs_batch: [rhs.1][..].into(),
            lhs_contracting: lhs.2,
            rhs_contracting: rhs.2,
        };
        let product = lhs.0.dot(&rhs.0, &pairs)?;
        let to_output = shape::invert(&dims.output);
        if is_channels_last {
            let by_place = product
                .reshape(&[groups, count(&positions), outputs / groups])?
                .transpose(&[1, 0, 2])?;
            return by_place.reshape(&concat(&[&positions, &[outputs]]))?.transpose(&to_output);
        }
        let channels_last: Dims = (1..rank).chain([0]).collect();
        product
            .reshape(&concat(&[&[outputs], &positions]))?
            .transpose(&pick(&channels_last, &to_output))
    }
}
