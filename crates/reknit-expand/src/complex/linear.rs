//! The ops that only move, add or multiply out their elements. They need no formula: the same op on
//! real numbers does the work, once for each part or pair of parts.

use reknit_ir::{Attr, OpKind, Traits, Type, Values};
use reknit_layers::complex::Complex;
use reknit_passes::{prelude::*, shared::expr::Expr};
use reknit_rewrite::Replacement;

use super::parts::{builtin_or_own, guard_needs_parts, is_complex, joined, parts};

pub(super) const RULES: &[Rule] = rules![split_linear_op, split_product];

/// Beside the ops that say that they move elements.
#[rustfmt::skip]
const LINEAR: &[OpKind] = &[
    hlo::Add::KIND, hlo::Concatenate::KIND, hlo::DynamicBroadcastInDim::KIND, hlo::DynamicGather::KIND,
    hlo::DynamicPad::KIND, hlo::DynamicReshape::KIND, hlo::DynamicSlice::KIND,
    hlo::DynamicUpdateSlice::KIND, hlo::Gather::KIND, hlo::GetDimensionSize::KIND, hlo::Negate::KIND,
    hlo::OptimizationBarrier::KIND, hlo::Pad::KIND, hlo::RealDynamicSlice::KIND, hlo::Select::KIND,
    hlo::Subtract::KIND,

    tf::BiasAdd::KIND, tf::CheckNumerics::KIND, tf::Concat::KIND, tf::ConcatV2::KIND, tf::Einsum::KIND,
    tf::EnsureShape::KIND, tf::Identity::KIND, tf::IdentityN::KIND, tf::MatrixBandPart::KIND,
    tf::MatrixDiagV3::KIND, tf::MatrixSetDiagV3::KIND, tf::PreventGradient::KIND, tf::Roll::KIND,
    tf::ShapeN::KIND, tf::Size::KIND, tf::Snapshot::KIND, tf::StopGradient::KIND,
    tf::TensorScatterAdd::KIND, tf::TensorScatterSub::KIND, tf::TensorScatterUpdate::KIND,

    tfl::Add::KIND, tfl::AddN::KIND, tfl::BatchToSpaceNd::KIND, tfl::Concatenation::KIND,
    tfl::Cumsum::KIND, tfl::DepthToSpace::KIND, tfl::DynamicUpdateSlice::KIND, tfl::ExpandDims::KIND,
    tfl::Fill::KIND, tfl::Gather::KIND, tfl::GatherNd::KIND, tfl::MatrixDiag::KIND,
    tfl::MatrixSetDiag::KIND, tfl::Mean::KIND, tfl::MirrorPad::KIND, tfl::Neg::KIND, tfl::OneHot::KIND,
    tfl::Pack::KIND, tfl::Pad::KIND, tfl::PadV2::KIND, tfl::Rank::KIND, tfl::ReverseSequence::KIND,
    tfl::ScatterNd::KIND, tfl::SegmentSum::KIND, tfl::Select::KIND, tfl::SelectV2::KIND, tfl::Shape::KIND,
    tfl::SpaceToBatchNd::KIND, tfl::SpaceToDepth::KIND, tfl::Split::KIND, tfl::SplitV::KIND,
    tfl::Squeeze::KIND, tfl::Sub::KIND, tfl::Sum::KIND, tfl::Tile::KIND, tfl::Unpack::KIND,
    tfl::UnsortedSegmentSum::KIND, tfl::ZerosLike::KIND,
];

#[rustfmt::skip]
const PRODUCTS: &[OpKind] = &[
    hlo::Convolution::KIND, hlo::Dot::KIND, hlo::DotGeneral::KIND, hlo::DynamicConv::KIND,
    hlo::Einsum::KIND, hlo::Multiply::KIND, tf::Einsum::KIND, tf::MatMul::KIND, tfl::BatchMatmul::KIND,
    tfl::Mul::KIND,
];

reknit_ir::families! {
    /// An op whose results are linear in its complex operands together, or tell only their shape.
    Linear = |kind| kind.is(Traits::MOVES) || LINEAR.contains(&builtin_or_own(kind));
    /// An op that is linear in each of its first two operands.
    Product = |kind| PRODUCTS.contains(&builtin_or_own(kind));
}

/// The type of a part of `value`, or its own if it is not complex.
fn part_type(cx: &Cx<'_>, value: Value) -> Type {
    let ty = cx.ty(value);
    if is_complex(&ty) { ty.with_element(DType::F32) } else { ty }
}

/// `op(a + b·i)` → `op(a) + op(b)·i`.
fn split_linear_op(cx: &Cx<'_>, op: Match<Linear>) -> Rewrite {
    guard_needs_parts(cx, &op)?;
    guard!(op.kind != tf::Einsum::KIND || op.operands.len() == 1);
    let mut operands = [op.operands.clone(), op.operands.clone()];
    let mut is_real = true;
    for (at, &operand) in op.operands.iter().enumerate().filter(|it| is_complex(&cx.ty(*it.1))) {
        let numbers = parts(cx, operand)?;
        is_real &= numbers.imaginary.is_none();
        [operands[0][at], operands[1][at]] =
            numbers.parts().map(|part| part.retyped(&cx.ty(operand)).value);
    }
    let [reals, imaginaries] = operands.map(|operands| {
        cx.build_all(op.with_operands(operands), op.results.iter().map(|&it| part_type(cx, it)))
    });
    let result = |(at, &old): (usize, &Value)| {
        if !is_complex(&cx.ty(old)) {
            return Ok(reals[at]);
        }
        let imaginary = if is_real { None } else { Some(Expr::new(cx, imaginaries[at])) };
        joined(Complex { real: Expr::new(cx, reals[at]), imaginary }, old)
    };
    Ok(Replacement(op.results.iter().enumerate().map(result).collect::<Attempt<Values>>()?))
}

/// `op(a + b·i, c + d·i)` → `op(a, c) − op(b, d) + (op(a, d) + op(b, c))·i`.
fn split_product(cx: &Cx<'_>, op: Match<Product>) -> Rewrite {
    guard_needs_parts(cx, &op)?;
    guard!(op.operands.len() == 2 || op.kind == hlo::DynamicConv::KIND);
    let factor = |at: usize, adjoint: &str| {
        let numbers = parts(cx, op.operands[at])?;
        let is_adjoint = op.setting(adjoint) == Some(Attr::Bool(true));
        Attempt::Ok(if is_adjoint { numbers.conjugate() } else { numbers })
    };
    let product = factor(0, "adj_x")?.product(factor(1, "adj_y")?, |a, b| {
        let real = op.with_operand(0, a.value).with_operand(1, b.value);
        a.with(cx.build(real, part_type(cx, op.result)))
    });
    replace(joined(product, op.result)?)
}
