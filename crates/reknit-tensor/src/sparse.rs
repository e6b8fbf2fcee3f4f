//! A tensor without its zeros: the rows along its last axis, each with the blocks that it has.

use crate::{Tensor, shape};

#[derive(Debug)]
pub struct Sparse {
    /// The number of neighbours in a row that are kept or dropped together.
    pub block: usize,
    /// Where the blocks of each row start in `indices`, and where the last ones end.
    pub segments: Vec<usize>,
    /// The place of each block in its row.
    pub indices: Vec<usize>,
    /// The elements of all blocks, as a vector.
    pub values: Tensor,
}

impl Tensor {
    /// None unless the rows are made of whole blocks.
    pub fn sparse(&self, block: usize) -> Option<Sparse> {
        let length = *self.shape().last().filter(|&&it| it > 0 && it.is_multiple_of(block))?;
        let (whole, size) = (self.expanded(), self.dtype().size());
        // Pruning by a mask leaves zeros of either sign.
        let sign = if self.dtype().is_float() { 0x80 } else { 0 };
        let is_zero = |element: &[u8]| {
            element[size - 1] & !sign == 0 && element[..size - 1].iter().all(|&byte| byte == 0)
        };
        let (mut segments, mut indices, mut bytes) = (vec![0], Vec::new(), Vec::new());
        for row in whole.stored_bytes().chunks(length * size) {
            for (index, elements) in row.chunks(block * size).enumerate() {
                if !elements.chunks(size).all(is_zero) {
                    indices.push(index);
                    bytes.extend_from_slice(elements);
                }
            }
            segments.push(indices.len());
        }
        let values = Tensor::from_parts(self.dtype(), &[indices.len() * block], bytes.into());
        Some(Sparse { block, segments, indices, values })
    }
}

impl Sparse {
    /// The share of the elements that it leaves out of a tensor of `shape`.
    pub fn sparsity(&self, shape: &[usize]) -> f64 {
        1.0 - self.values.count() as f64 / shape::count(shape).max(1) as f64
    }

    /// The levels of LiteRT's tree: the size of each dense one, and none for the compressed one.
    pub fn levels(&self, shape: &[usize]) -> impl Iterator<Item = Option<usize>> {
        let outer = shape[..shape.len() - 1].iter().map(|&size| Some(size));
        outer.chain([None]).chain((self.block > 1).then_some(Some(self.block)))
    }

    /// The axes that are cut into blocks.
    pub fn block_map(&self, shape: &[usize]) -> Vec<usize> {
        Vec::from_iter((self.block > 1).then_some(shape.len() - 1))
    }
}
