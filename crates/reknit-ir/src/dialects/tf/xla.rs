//! The dimension numbers of XLA's ops, which TensorFlow keeps as protocol buffers in strings.

use reknit_tensor::{ConvDims, Dims, GatherDims, shape};

use super::{XlaConvV2, XlaGather};

/// The numbers in each field of a message. Axes are small, so every varint is one byte.
pub fn message_fields(message: &str) -> Option<[Dims; 16]> {
    let mut fields: [Dims; 16] = Default::default();
    let mut bytes = message.is_ascii().then(|| message.bytes().map(usize::from))?;
    while let Some(key) = bytes.next() {
        let count = match key % 8 {
            0 => 1,
            2 => bytes.next()?,
            _ => return None,
        };
        for _ in 0..count {
            fields[key / 8].push(bytes.next()?);
        }
    }
    Some(fields)
}

/// A field that is zero is left out.
fn single(field: &[usize]) -> usize {
    field.last().copied().unwrap_or(0)
}

impl XlaConvV2 {
    /// The layouts for operands of this rank.
    pub fn dims(&self, rank: usize) -> Option<ConvDims> {
        let fields = message_fields(&self.dimension_numbers)?;
        let layout = |[first, spatial, last]: [usize; 3]| {
            let [first, last] = [first, last].map(|at| [single(&fields[at])]);
            Some(shape::concat(&[&first, &fields[spatial], &last]))
                .filter(|it| shape::is_permutation(it, rank))
        };
        Some(ConvDims {
            input: layout([7, 11, 8])?,
            kernel: layout([4, 6, 3])?,
            output: layout([9, 12, 10])?,
        })
    }
}

impl XlaGather {
    pub fn dims(&self) -> Option<GatherDims> {
        let [
            _,
            offset_dims,
            collapsed_slice_dims,
            start_index_map,
            index_vector_dim,
            batching,
            paired,
            ..,
        ] = message_fields(&self.dimension_numbers)?;
        Some(GatherDims {
            offset_dims,
            collapsed_slice_dims,
            start_index_map,
            index_vector_dim: single(&index_vector_dim),
            operand_batching_dims: batching,
            start_indices_batching_dims: paired,
        })
    }
}
