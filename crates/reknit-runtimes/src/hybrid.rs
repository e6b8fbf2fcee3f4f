//! The limits of LiteRT's hybrid kernels, which take or give floats and have quantized weights.

use reknit_ir::{Type, tfl};
use reknit_tensor::DType;

use crate::{Node, integers::layer_depth, scales::MAX_8_BIT_DEPTH};

/// LiteRT looks for the scales of blocks only in a dense layer with at least so many outputs.
pub const MIN_BLOCKWISE_OUTPUTS: usize = 4;

/// The deepest hybrid layer whose 32-bit sums cannot overflow. Its weights have no zero point.
pub const MAX_HYBRID_DEPTH: usize = 2 * MAX_8_BIT_DEPTH;

/// Whether the op is a dense layer whose weights have a scale for each block.
pub fn is_blockwise_dense(node: &Node<'_>) -> bool {
    let Some(dense) = node.op.view::<tfl::FullyConnected>() else { return false };
    let filter =
        node.uses.def(dense.filter).and_then(|id| node.body[id].view::<tfl::EncodedConst>());
    filter.is_some_and(|filter| !filter.parameters.is_empty())
}

/// What the built-in kernels do wrong with a hybrid op that they take.
pub(crate) fn misreads(node: &Node<'_>) -> Option<&'static str> {
    let (kind, weights) = (node.op.kind, node.operand(1));
    if node.result().dtype() != Some(DType::F32) {
        return None;
    }
    let sizes = weights.static_shape()?;
    if is_blockwise_dense(node) {
        if *sizes.first()? < MIN_BLOCKWISE_OUTPUTS {
            return Some("with under four outputs, its kernel finds no scales for the blocks");
        }
        let is_activated = node.op.activation() != tfl::Activation::None;
        return if is_activated {
            Some("its kernel for blocks skips the activation")
        } else {
            None
        };
    }
    let storage = weights.quantization()?.storage;
    let depth = layer_depth(kind, sizes);
    let channels = |ty: &Type| ty.shape().and_then(<[_]>::last).copied();
    if kind == tfl::EmbeddingLookup::KIND && storage == DType::I4 && depth % 2 == 1 {
        Some("its kernel takes each row of 4-bit weights to start at a whole byte")
    } else if kind == tfl::Conv2d::KIND && channels(node.operand(0)) != channels(weights) {
        Some("its hybrid kernel mixes up the groups")
    } else if tfl::layer_operands(kind).is_some() && storage.bits() == 8 && depth > MAX_HYBRID_DEPTH
    {
        Some("its hybrid kernel's 32-bit sum may overflow")
    } else {
        None
    }
}
