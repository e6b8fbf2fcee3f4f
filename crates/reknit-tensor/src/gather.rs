//! Gathering slices at indices that are themselves data.

use crate::{
    Dims, Result, Tensor, ensure,
    shape::{self, concat, other_axes, pick},
};

/// The dimension numbers of StableHLO's `gather`, of which every other gather is a special case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct GatherDims {
    pub offset_dims: Dims,
    pub collapsed_slice_dims: Dims,
    pub operand_batching_dims: Dims,
    pub start_indices_batching_dims: Dims,
    pub start_index_map: Dims,
    pub index_vector_dim: usize,
}

impl GatherDims {
    /// The axes of the operand that the result keeps, as its `offset_dims`.
    pub fn kept_axes(&self, operand_rank: usize) -> Dims {
        let dropped = concat(&[&self.collapsed_slice_dims, &self.operand_batching_dims]);
        other_axes(operand_rank, &dropped)
    }

    /// The axes of the indices that enumerate the slices.
    pub fn batch_axes(&self, indices_rank: usize) -> Dims {
        other_axes(indices_rank, &[self.index_vector_dim])
    }

    /// The permutation from `[batch…, kept…]` to the axes of the result.
    pub fn result_order(&self, result_rank: usize) -> Dims {
        shape::invert(&concat(&[&other_axes(result_rank, &self.offset_dims), &self.offset_dims]))
    }

    /// Where each slice of an operand of `rank` axes starts, in order, whether it fits or not.
    pub fn starts(&self, indices: &Tensor, rank: usize) -> Result<Vec<Vec<i128>>> {
        let batch_axes = self.batch_axes(indices.rank());
        let vector_last = concat(&[&batch_axes, &other_axes(indices.rank(), &batch_axes)]);
        let (mut components, mut all) =
            (indices.transpose(&vector_last)?.to_ints().into_iter(), Vec::new());
        shape::for_each_index(&pick(indices.shape(), &batch_axes), |position| {
            let mut starts = vec![0; rank];
            self.start_index_map
                .iter()
                .zip(&mut components)
                .for_each(|(&axis, start)| starts[axis] = start);
            for (&axis, &own) in
                self.operand_batching_dims.iter().zip(&self.start_indices_batching_dims)
            {
                starts[axis] = position[own - usize::from(own > self.index_vector_dim)] as i128;
            }
            all.push(starts);
        });
        Ok(all)
    }

    pub fn result_shape(
        &self,
        operand: &[usize],
        indices: &[usize],
        sizes: &[usize],
    ) -> Result<Dims> {
        let rank = operand.len();
        let dropped = concat(&[&self.collapsed_slice_dims, &self.operand_batching_dims]);
        let indexed = concat(&[&self.start_index_map, &self.operand_batching_dims]);
        let special = concat(&[&self.start_indices_batching_dims, &[self.index_vector_dim]]);
        ensure!(
            shape::are_axes(&dropped, rank)
                && shape::are_axes(&indexed, rank)
                && shape::are_axes(&special, indices.len() + 1)
                && shape::are_axes(&self.start_indices_batching_dims, indices.len()),
            "the dimension numbers are repeated or out of range"
        );
        ensure!(
            sizes.len() == rank
                && sizes.iter().zip(operand).all(|(size, bound)| size <= bound)
                && dropped.iter().all(|&axis| sizes[axis] == 1),
            "slices of {sizes:?} do not fit in {operand:?}"
        );
        ensure!(
            self.start_index_map.len() == *indices.get(self.index_vector_dim).unwrap_or(&1)
                && pick(operand, &self.operand_batching_dims)
                    == pick(indices, &self.start_indices_batching_dims),
            "indices of shape {indices:?} do not match the dimension numbers"
        );
        let (batch, kept) = (self.batch_axes(indices.len()), self.kept_axes(rank));
        let result_rank = batch.len() + kept.len();
        ensure!(
            self.offset_dims.len() == kept.len() && shape::are_axes(&self.offset_dims, result_rank),
            "`offset_dims` must name one axis of the result for each axis that a slice keeps"
        );
        let ordered = concat(&[&pick(indices, &batch), &pick(sizes, &kept)]);
        Ok(pick(&ordered, &self.result_order(result_rank)))
    }
}

impl Tensor {
    /// Takes a slice of `sizes` for each index vector, moving one that sticks out back inside.
    pub fn gather(&self, indices: &Tensor, dims: &GatherDims, sizes: &[usize]) -> Result<Tensor> {
        let shape = dims.result_shape(self.shape(), indices.shape(), sizes)?;
        let batch = pick(indices.shape(), &dims.batch_axes(indices.rank()));
        let mut bytes = Vec::with_capacity(shape::count(&shape) * self.dtype().size());
        for starts in dims.starts(indices, self.rank())? {
            let inside = |axis: usize| {
                starts[axis].clamp(0, (self.shape()[axis] - sizes[axis]) as i128) as usize
            };
            let starts: Dims = (0..self.rank()).map(inside).collect();
            let slice = self.slice(&starts, sizes, &vec![1; self.rank()])?;
            bytes.extend_from_slice(slice.expanded().stored_bytes());
        }
        let ordered = concat(&[&batch, &pick(sizes, &dims.kept_axes(self.rank()))]);
        Tensor::from_bytes(self.dtype(), &ordered, bytes.into())?
            .transpose(&dims.result_order(shape.len()))
    }
}
