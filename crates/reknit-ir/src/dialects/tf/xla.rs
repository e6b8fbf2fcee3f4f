//! The dimension numbers of XLA's ops, which TensorFlow keeps as protocol buffers in strings.

use reknit_tensor::{ConvDims, Dims, GatherDims, shape};

use super::{
    XlaConvV2, XlaGather,
    proto::{Message, XlaConvolutionDimensions, XlaGatherDimensions},
};

fn axes(numbers: &[u32]) -> Dims {
    numbers.iter().map(|&axis| axis as usize).collect()
}

impl XlaConvV2 {
    /// The layouts for operands of this rank.
    pub fn dims(&self, rank: usize) -> Option<ConvDims> {
        let dims = XlaConvolutionDimensions::decode(self.dimension_numbers.as_bytes()).ok()?;
        let layout = |first: u32, spatial: &[u32], last: u32| {
            Some(axes(&[&[first], spatial, &[last]].concat()))
                .filter(|layout| shape::is_permutation(layout, rank))
        };
        Some(ConvDims {
            input: layout(dims.input_batch, &dims.input_spatial, dims.input_feature)?,
            kernel: layout(
                dims.kernel_output_feature,
                &dims.kernel_spatial,
                dims.kernel_input_feature,
            )?,
            output: layout(dims.output_batch, &dims.output_spatial, dims.output_feature)?,
        })
    }
}

impl XlaGather {
    pub fn dims(&self) -> Option<GatherDims> {
        let dims = XlaGatherDimensions::decode(self.dimension_numbers.as_bytes()).ok()?;
        Some(GatherDims {
            offset_dims: axes(&dims.offset_dims),
            collapsed_slice_dims: axes(&dims.collapsed_slice_dims),
            start_index_map: axes(&dims.start_index_map),
            index_vector_dim: dims.index_vector_dim as usize,
            operand_batching_dims: axes(&dims.operand_batching_dims),
            start_indices_batching_dims: axes(&dims.start_indices_batching_dims),
        })
    }
}
