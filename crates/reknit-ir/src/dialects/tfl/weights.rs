//! Which operands of an op are its weights.

use super::*;
use crate::{Op, OpKind};

/// The operands of a layer whose integer kernel takes 8-bit weights and adds a bias to its sums.
#[derive(Debug, Clone, Copy)]
pub struct LayerOperands {
    pub input: usize,
    pub filter: usize,
    pub bias: usize,
}

pub fn layer_operands(kind: OpKind) -> Option<LayerOperands> {
    if [Conv2d::KIND, DepthwiseConv2d::KIND, FullyConnected::KIND].contains(&kind) {
        return Some(LayerOperands { input: 0, filter: 1, bias: 2 });
    }
    (kind == TransposeConv::KIND).then_some(LayerOperands { input: 2, filter: 1, bias: 3 })
}

/// If operand `at` of this rank is a filter or a table, the axis of its channels or rows.
pub fn channel_axis(op: &Op, at: usize, rank: usize) -> Option<usize> {
    let is_any = |kinds: &[OpKind]| kinds.contains(&op.kind);
    match at {
        _ if rank < 2 => None,
        0 if op.view::<Gather>().is_some_and(|it| it.axis == 0 && it.batch_dims == 0) => Some(0),
        1 if is_any(&[DepthwiseConv2d::KIND, Conv3dTranspose::KIND]) => Some(3),
        1 if is_any(&[Conv3d::KIND]) => Some(4),
        1 if is_any(&[EmbeddingLookup::KIND]) || layer_operands(op.kind).is_some() => Some(0),
        1 if let Some(product) = op.view::<BatchMatmul>() => {
            Some(rank - 1 - usize::from(product.adj_y))
        }
        // The matrices of a recurrent layer.
        1.. if rank == 2 && op.kind.layout.states.first().is_some_and(|&it| at < it) => Some(0),
        _ => None,
    }
}
