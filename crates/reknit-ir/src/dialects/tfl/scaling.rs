//! What LiteRT's integer kernels ask of scales, and which operands are weights.

use reknit_tensor::DType;

use super::*;
use crate::{Op, OpKind};

/// How the scale of an op's result hangs on those of its operands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scaling {
    Free,
    /// The kernel only moves, picks or averages stored values, so all share one scale.
    Shared,
    /// The kernel knows the range of its result: this is its scale and zero point.
    Fixed(f64, i64),
}

/// None if the op has no integer kernel that heeds scales. `storage` is `i8` or `i16`.
pub fn scaling(kind: OpKind, storage: DType) -> Option<Scaling> {
    #[rustfmt::skip]
    const SHARED: &[OpKind] = &[
        AveragePool2d::KIND, BatchToSpaceNd::KIND, Concatenation::KIND, DepthToSpace::KIND,
        DynamicUpdateSlice::KIND, EmbeddingLookup::KIND, ExpandDims::KIND, MaxPool2d::KIND,
        Maximum::KIND, Minimum::KIND, MirrorPad::KIND, Pack::KIND, Pad::KIND, PadV2::KIND,
        ReduceMax::KIND, ReduceMin::KIND, ResizeBilinear::KIND, ResizeNearestNeighbor::KIND,
        Select::KIND, SelectV2::KIND, SpaceToBatchNd::KIND, SpaceToDepth::KIND, Split::KIND,
        SplitV::KIND, Squeeze::KIND, Tile::KIND, TopKV2::KIND, Unpack::KIND,
    ];
    #[rustfmt::skip]
    const FREE: &[OpKind] = &[
        Abs::KIND, ArgMax::KIND, ArgMin::KIND, Elu::KIND, LeakyRelu::KIND, PRelu::KIND, Relu6::KIND,
        Rsqrt::KIND, Sqrt::KIND, Sum::KIND, TransposeConv::KIND,
    ];
    let is_any = |kinds: &[OpKind]| kinds.contains(&kind);
    Some(match storage {
        _ if kind.is(Traits::MOVES) || is_any(SHARED) => Scaling::Shared,
        _ if kind.is(Traits::RESCALES) || is_any(FREE) => Scaling::Free,
        DType::I16 if is_any(&[Logistic::KIND, Softmax::KIND, Tanh::KIND]) => {
            Scaling::Fixed(1.0 / 32768.0, 0)
        }
        DType::I16 => return None,
        _ if is_any(&[Logistic::KIND, Softmax::KIND]) => Scaling::Fixed(1.0 / 256.0, -128),
        _ if is_any(&[Tanh::KIND, L2Normalization::KIND]) => Scaling::Fixed(1.0 / 128.0, 0),
        _ if is_any(&[LogSoftmax::KIND]) => Scaling::Fixed(16.0 / 256.0, 127),
        _ => return None,
    })
}

/// The op that computes the same on integers. It takes each operand of `kind` as often as it needs.
pub fn on_integers(kind: OpKind) -> OpKind {
    if kind == Square::KIND { Mul::KIND } else { kind }
}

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
