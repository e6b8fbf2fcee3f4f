//! LiteRT's built-in kernels. Each op's row lists the types and the rank that its kernel takes, and
//! this file has the limits that a row cannot state.

use reknit_ir::{Body, Op, OpKind, QuantType, Traits, Type, strings, tfl};
use reknit_tensor::{DType, Result, ensure};

use crate::{
    Hazard,
    node::{Node, rank},
};

/// Checks that LiteRT has a kernel for a builtin op, in this form and on these types.
pub fn check_kernel(body: &Body, op: &Op) -> Result<()> {
    reknit_ir::verify_op(body, op)?;
    ensure!(!op.kind.kernel.versions.is_empty(), "reknit cannot write this op");
    ensure!(
        !loses_scales(body, op),
        "LiteRT's integer `{}` takes only one scale for its weights",
        op.kind
    );
    check_states(body, op)?;
    let (kernel, result) =
        (op.kind.kernel, op.results.first().map_or(&Type::None, |&it| &body[it]));
    for ty in deciding_types(body, op) {
        let element = ty.element().cloned().map_or(Type::None, Type::Scalar);
        ensure!(kernel.version(ty).is_some(), "LiteRT's `{}` does not take `{element}`", op.kind);
    }
    let has_rank_limit = !op.kind.is(Traits::BROADCASTS) || broadcasts(body, op);
    let types = || {
        let values = op.operands.iter().chain(&op.results);
        values.map(|&value| &body[value]).filter(|ty| **ty != Type::None)
    };
    let is_static = types().all(|ty| ty.static_shape().is_some());
    let rank = types().map(rank).max().unwrap_or(0);
    ensure!(
        !has_rank_limit || rank <= kernel.max_rank,
        "LiteRT's `{}` takes at most {} dimensions, not {rank}{}",
        op.kind,
        kernel.max_rank,
        if is_static {
            ""
        } else {
            "; with `--input-shape` for the dynamic ones, some may be joined"
        }
    );
    ensure!(
        !op.kind.is(Traits::ACTIVATES) || op.activation() != tfl::Activation::Tanh,
        "LiteRT's `{}` would skip its fused `tanh`",
        op.kind
    );
    ensure!(
        ![tfl::Concatenation::KIND, tfl::L2Normalization::KIND].contains(&op.kind)
            || op.activation() == tfl::Activation::None,
        "LiteRT's `{}` applies no activation",
        op.kind
    );
    ensure!(
        op.view::<tfl::StridedSlice>().is_none_or(|it| !it.offset || it.end_mask == 0),
        "with `offset`, LiteRT's kernel ignores `end_mask`, and may crash"
    );
    if [tfl::SpaceToBatchNd::KIND, tfl::BatchToSpaceNd::KIND].contains(&op.kind) {
        let blocks = body[op.operands[1]].static_shape();
        ensure!(
            blocks.is_none_or(|it| it.first().is_some_and(|count| count + 2 == rank)),
            "LiteRT's `{}` needs a block size for each axis but the first and the last",
            op.kind
        );
    }
    if op.kind == tfl::Gather::KIND && strings::is_string(result) {
        let is_vector = body[op.operands[0]].shape().is_some_and(|it| it.len() == 1);
        ensure!(is_vector, "LiteRT gathers strings only from a vector");
    }
    if op.kind == tfl::Quantize::KIND {
        let is_plain = |ty: &QuantType| {
            ty.range == QuantType::full_range(ty.storage) && (8..=16).contains(&ty.storage.bits())
        };
        ensure!(
            result.quantization().is_some_and(is_plain),
            "at run time, LiteRT quantizes only to the whole range of 8 or 16 bits"
        );
    }
    if op.kind == tfl::Dequantize::KIND {
        ensure!(result.dtype() == Some(DType::F32), "LiteRT dequantizes only to `f32`");
    }
    Ok(())
}

/// Whether LiteRT would run the op without a word, but take its weights' scales for zero.
pub fn loses_scales(body: &Body, op: &Op) -> bool {
    op.view::<tfl::BatchMatmul>()
        .is_some_and(|it| body[it.x].quantization().is_some() && is_per_axis(&body[it.y]))
}

pub(crate) fn is_per_axis(ty: &Type) -> bool {
    ty.quantization().is_some_and(|it| it.axis.is_some())
}

/// A constant state becomes a variable, which LiteRT can only start at zero.
fn check_states(body: &Body, op: &Op) -> Result<()> {
    for &at in op.kind.layout.states {
        let state = op.operands[at];
        let zero = body[state].quantization().and_then(QuantType::per_tensor).map_or(0, |it| it.1);
        ensure!(
            body.definer(state)
                .and_then(Op::constant)
                .is_none_or(|it| it.splat_value() == Some(zero as f64)),
            "LiteRT starts `{}` at zero, and cannot take other values for it",
            op.kind.operands[at]
        );
    }
    Ok(())
}

/// The types that pick the kernel's code path: an operand's, or else the result's.
pub(crate) fn deciding_types<'a>(
    body: &'a Body,
    op: &Op,
) -> impl Iterator<Item = &'a Type> + use<'a> {
    let operand = op.operands.get(op.kind.kernel.operand).copied();
    let result = op.results.first().filter(|_| op.kind == tfl::Cast::KIND || operand.is_none());
    operand.into_iter().chain(result.copied()).map(|value| &body[value])
}

pub(crate) fn broadcasts(body: &Body, op: &Op) -> bool {
    op.operands.windows(2).any(|pair| body[pair[0]].shape() != body[pair[1]].shape())
}

/// The types that the kernel reads as this operand, if it holds indices, sizes or axes.
pub fn index_types(kind: OpKind, operand: usize) -> Option<&'static [DType]> {
    // The rows leave these open, as upstream's verifier does.
    let open_rows: [(OpKind, &[usize]); 3] = [
        (tfl::EmbeddingLookupSparse::KIND, &[0, 1, 2]),
        (tfl::HashtableLookup::KIND, &[0, 1]),
        (tfl::ScatterNd::KIND, &[2]),
    ];
    if open_rows.iter().any(|(open, operands)| *open == kind && operands.contains(&operand)) {
        return Some(&[DType::I32]);
    }
    kind.operand_index_types(operand)
}

/// What it does wrong with an op that it takes.
pub(crate) fn misreads(_: &Node<'_>) -> Option<&'static str> {
    None
}

/// The values on which the kernel computes the op wrongly, or not at all.
pub(crate) fn hazards(node: &Node<'_>) -> &'static [Hazard] {
    if node.op.kind == tfl::Quantize::KIND && node.operand(0).dtype() == Some(DType::F32) {
        return &[Hazard::WrappingSteps];
    }
    let (kind, Some(dtype)) = (node.op.kind, node.result().dtype()) else { return &[] };
    if kind == tfl::FloorDiv::KIND {
        // It divides doubles, which cannot trap, but it refuses a zero of any type.
        return &[Hazard::ZeroDivisor];
    }
    if dtype.is_float() {
        // Without an activation, these kernels still clamp to the range of the finite floats.
        let clamps = kind.is(Traits::ACTIVATES) && kind != tfl::Concatenation::KIND;
        return if clamps { &[Hazard::Saturation] } else { &[] };
    }
    let divides = kind == tfl::Div::KIND || kind == tfl::FloorMod::KIND;
    match dtype {
        DType::I32 | DType::I64 if divides => &[Hazard::ZeroDivisor, Hazard::QuotientOverflow],
        _ if divides => &[Hazard::ZeroDivisor],
        _ if kind == tfl::Pow::KIND => &[Hazard::NegativeExponent],
        _ => &[],
    }
}
