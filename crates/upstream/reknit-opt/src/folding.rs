//! What LiteRT's converter folds. Its rules and its tests count on finding the other ops, so a pass
//! that is run by its name leaves those alone, where `build` would fold them.

use reknit_ir::{Computes, Op, OpKind, Traits, Type, tfl::*};
use reknit_tensor::DType;

#[rustfmt::skip]
const NEVER_FOLDED: &[OpKind] = &[
    AddN::KIND, ArgMax::KIND, ArgMin::KIND, DepthToSpace::KIND, Elu::KIND, ExpandDims::KIND,
    Fill::KIND, FloorDiv::KIND, FloorMod::KIND, L2Normalization::KIND, LeakyRelu::KIND,
    LogSoftmax::KIND, MirrorPad::KIND, OneHot::KIND, PRelu::KIND, Pack::KIND,
    ResizeBilinear::KIND, ResizeNearestNeighbor::KIND, SpaceToDepth::KIND, Squeeze::KIND,
    Tile::KIND, DynamicUpdateSlice::KIND, TransposeConv::KIND, ZerosLike::KIND,
];

/// Besides the elementwise ops, only these fold if the result's type has a dynamic size.
const FOLDED_IF_DYNAMIC: &[OpKind] = &[Reshape::KIND, Transpose::KIND, Range::KIND];

pub(crate) fn upstream_folds(op: &Op, result: &Type) -> bool {
    let is_builtin_function =
        op.kind.builtin.is_some() && matches!(op.kind.computes, Some(Computes::Unary(_)));
    if NEVER_FOLDED.contains(&op.kind) || is_builtin_function && result.dtype() == Some(DType::F64)
    {
        return false;
    }
    result.static_shape().is_some()
        || op.kind.is(Traits::ELEMENTWISE)
        || FOLDED_IF_DYNAMIC.contains(&op.kind.twin.unwrap_or(op.kind))
}
