//! What the integer kernels of all runtimes demand of scales.
//!
//! The quantizer chooses scales by this table, and [`crate::IntegerOp`] holds any op to it.

use std::ops::Range;

use reknit_ir::{Op, OpKind, Traits, tfl::*};
use reknit_tensor::DType;

/// How the scale of an op's result depends on those of its operands.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scaling {
    /// The kernel rescales, down to [`least_result_scale`].
    Free,
    /// The kernel only moves, picks or averages stored values, so all share one scale.
    Shared,
    /// The kernel knows the range of its result: this is its scale and zero point.
    Fixed(f64, i64),
}

/// None if the op has no integer kernel that heeds scales. `storage` has 8 or 16 bits.
pub fn scaling(kind: OpKind, storage: DType) -> Option<Scaling> {
    #[rustfmt::skip]
    const CHOOSING: &[OpKind] = &[
        AveragePool2d::KIND, MaxPool2d::KIND, Maximum::KIND, Minimum::KIND, ReduceMax::KIND,
        ReduceMin::KIND, ResizeBilinear::KIND, TopKV2::KIND,
    ];
    #[rustfmt::skip]
    const RESCALING: &[OpKind] = &[
        Abs::KIND, Add::KIND, ArgMax::KIND, ArgMin::KIND, BatchMatmul::KIND, Conv2d::KIND,
        DepthwiseConv2d::KIND, Elu::KIND, Exp::KIND, FullyConnected::KIND, Gelu::KIND,
        HardSwish::KIND, LeakyRelu::KIND, Mean::KIND, Mul::KIND, PRelu::KIND, Relu::KIND,
        Relu6::KIND, Rsqrt::KIND, Sqrt::KIND, SquaredDifference::KIND, Sub::KIND, Sum::KIND,
        TransposeConv::KIND,
    ];
    let is_any = |kinds: &[OpKind]| kinds.contains(&kind);
    let unsigned_offset = if storage == DType::U8 { 128 } else { 0 };
    let fixed = |scale, zero_point: i64| Scaling::Fixed(scale, zero_point + unsigned_offset);
    Some(match storage {
        DType::U8 if kind == Concatenation::KIND => Scaling::Free,
        _ if only_places(kind) || is_any(CHOOSING) => Scaling::Shared,
        _ if is_any(RESCALING) => Scaling::Free,
        DType::I16 if is_any(&[Logistic::KIND, Softmax::KIND, Tanh::KIND]) => {
            fixed(1.0 / 32768.0, 0)
        }
        DType::I16 => return None,
        _ if is_any(&[Logistic::KIND, Softmax::KIND]) => fixed(1.0 / 256.0, -128),
        _ if is_any(&[Tanh::KIND, L2Normalization::KIND]) => fixed(1.0 / 128.0, 0),
        _ if is_any(&[LogSoftmax::KIND]) => fixed(16.0 / 256.0, 127),
        _ => return None,
    })
}

/// Whether the op copies stored values to other places, and never looks at them.
pub fn only_places(kind: OpKind) -> bool {
    #[rustfmt::skip]
    const PLACING: &[OpKind] = &[
        BatchToSpaceNd::KIND, Concatenation::KIND, DepthToSpace::KIND, DynamicUpdateSlice::KIND,
        EmbeddingLookup::KIND, ExpandDims::KIND, MirrorPad::KIND, Pack::KIND, Pad::KIND,
        PadV2::KIND, ResizeNearestNeighbor::KIND, Select::KIND, SelectV2::KIND,
        SpaceToBatchNd::KIND, SpaceToDepth::KIND, Split::KIND, SplitV::KIND, Squeeze::KIND,
        Tile::KIND, Unpack::KIND,
    ];
    kind.is(Traits::MOVES) || PLACING.contains(&kind)
}

/// The op that computes the same on integers. It takes each operand of `kind` as often as it needs.
pub fn on_integers(kind: OpKind) -> OpKind {
    if kind == Square::KIND { Mul::KIND } else { kind }
}

/// The scale that the result's must exceed, for operands of this `storage` and these `scales`.
///
/// Kernels multiply by the ratio of the scales in fixed point. With a finer result they overflow,
/// abort or refuse the model. Products with sums have [`product_multipliers`] instead.
pub fn least_result_scale(kind: OpKind, storage: DType, scales: &[f64]) -> f64 {
    let is_any = |kinds: &[OpKind]| kinds.contains(&kind);
    let coarsest = scales.iter().copied().fold(0.0, f64::max);
    let product: f64 = scales.iter().product();
    let by_width = |narrow: f64, wide: f64| if storage == DType::I16 { wide } else { narrow };
    if is_any(&[Add::KIND, Sub::KIND]) {
        // The 8-bit kernels for sums and products narrow their result to 16 bits before they clamp it.
        coarsest / by_width(64.0, 16384.0)
    } else if kind == Mul::KIND {
        product * by_width(2.0, 1.0)
    } else if kind == SquaredDifference::KIND {
        coarsest * coarsest / 4096.0
    } else if kind == Gelu::KIND && storage == DType::I16 {
        // The rise between two entries of its table must fit 16 bits.
        coarsest / 128.0
    } else if kind == Rsqrt::KIND {
        1.0 / (coarsest.sqrt() * 16_777_216.0)
    } else if kind == HardSwish::KIND {
        coarsest / 128.0
    } else if is_any(&[
        Abs::KIND,
        LeakyRelu::KIND,
        Mean::KIND,
        Quantize::KIND,
        Relu::KIND,
        Relu6::KIND,
        Sum::KIND,
    ]) {
        // The operand is shifted left within 32 bits.
        coarsest / by_width(2_097_152.0, 16384.0)
    } else {
        0.0
    }
}

/// The scale that the result's must exceed for the bounds of the op's clamp to fit 32 bits.
pub fn least_clamped_scale(op: &Op) -> f64 {
    let bound = match op.activation() {
        _ if op.kind == Relu6::KIND => 6.0,
        Activation::Relu6 => 6.0,
        Activation::ReluN1To1 => 1.0,
        _ => 0.0,
    };
    bound / f64::from(1 << 30)
}

/// The most products of two 8-bit numbers that always add up within 32 bits.
pub(crate) const MAX_8_BIT_DEPTH: usize = (1 << 31) / (255 * 255);

/// The values that `input scale · filter scale / result scale` may have, in a layer or a matrix
/// product that adds up `depth` products.
///
/// Above them, kernels overflow as they rescale, and XNNPACK refuses the model. Below them, the
/// 32-bit sum of a deep 8-bit layer can overflow while the result is still within its range.
pub fn product_multipliers(storage: DType, depth: usize) -> Range<f64> {
    match storage {
        DType::I16 => 0.0..128.0,
        _ if depth > MAX_8_BIT_DEPTH => 1.0 / 4_194_304.0..256.0,
        _ => 0.0..256.0,
    }
}
