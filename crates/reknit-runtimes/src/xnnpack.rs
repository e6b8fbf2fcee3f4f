//! XNNPACK, which takes on some ops that it then fails on or computes wrongly.

mod delegation;

use reknit_ir::{Computes, Op, OpId, OpKind, Traits, Type, Value, tfl};
use reknit_tensor::{BinaryFn, DType};

pub use self::delegation::{delegates, takes_type};
use crate::{Hazard, Node, node::rank};

/// The most dimensions that a tensor has in XNNPACK.
pub const MAX_RANK: usize = 6;

/// The ops that the delegate takes without looking at their rank.
const BLIND_TO_RANK: [OpKind; 8] = [
    tfl::Concatenation::KIND,
    tfl::FullyConnected::KIND,
    tfl::Mean::KIND,
    tfl::ReduceMax::KIND,
    tfl::ReduceMin::KIND,
    tfl::Softmax::KIND,
    tfl::Split::KIND,
    tfl::Sum::KIND,
];

/// What it does wrong with an op that it takes.
pub(crate) fn misreads(node: &Node<'_>) -> Option<&'static str> {
    if exceeds_rank(node) {
        return Some("it takes on more than six dimensions, and then fails");
    }
    if is_left_unwritten(node) {
        return Some("it unpacks the constant for its own use, and leaves the result unset");
    }
    if node.op.kind == tfl::Dequantize::KIND
        && definition(node, node.op.operands[0]).is_some_and(|it| it.kind == tfl::Densify::KIND)
        && !unpacks_for_every_user(node)
    {
        return Some("it skips the `densify` before it, though another kernel needs the values");
    }
    if mistakes_operand_for_constant(node) {
        return Some("it takes a computed operand for one number, and loses its shape");
    }
    if drops_axes_of_constant(node) {
        return Some("it makes a table of the op, whose result lacks the axes of the constant");
    }
    None
}

/// Whether the op combines quantized values with one number that has more axes than they have.
pub fn drops_axes_of_constant(node: &Node<'_>) -> bool {
    let &[lhs, rhs] = &node.op.operands[..] else { return false };
    let is_dropped = |number: Value, other: Value| {
        node.body[number].static_shape().is_some_and(|it| it.iter().all(|&size| size == 1))
            && rank(&node.body[number]) > rank(&node.body[other])
            && node.is_stored(number)
    };
    matches!(node.op.kind.computes, Some(Computes::Binary(_)))
        && node.result().quantization().is_some_and(|it| it.storage.bits() == 8)
        && (is_dropped(lhs, rhs) || is_dropped(rhs, lhs))
}

fn definition<'a>(node: &Node<'a>, value: Value) -> Option<&'a Op> {
    node.uses.def(value).map(|id| &node.body[id])
}

fn is_delegated(ty: &Type) -> bool {
    match ty.quantization() {
        Some(quantization) => quantization.storage.bits() == 8,
        None => matches!(ty.dtype(), Some(DType::F32 | DType::F16)),
    }
}

/// Whether XNNPACK takes the op, and then fails on one of its tensors for its rank.
pub fn exceeds_rank(node: &Node<'_>) -> bool {
    BLIND_TO_RANK.contains(&node.op.kind)
        && node.types().any(|ty| rank(ty) > MAX_RANK && is_delegated(ty))
}

/// Whether the op unpacks a constant that a subgraph gives as a result. XNNPACK does such an op once,
/// into memory of its own, and keeps it in the graph only for the sake of other ops.
pub fn is_left_unwritten(node: &Node<'_>) -> bool {
    let is_result = |&user: &OpId| node.body[user].kind.is(Traits::TERMINATOR);
    node.unpacks_constant() && node.uses.users(node.op.results[0]).iter().any(is_result)
}

/// Whether XNNPACK takes every op that uses the weights which this `dequantize` gives. For an op that
/// it leaves to a built-in kernel, it keeps the `dequantize` in the graph, but no `densify` before that.
pub fn unpacks_for_every_user(node: &Node<'_>) -> bool {
    const LAYERS: [OpKind; 4] = [
        tfl::Conv2d::KIND,
        tfl::DepthwiseConv2d::KIND,
        tfl::FullyConnected::KIND,
        tfl::TransposeConv::KIND,
    ];
    let weights = node.op.results[0];
    let is_taken = |user: &Op| {
        let Some(places) = tfl::layer_operands(user.kind) else { return false };
        let is_fixed = |(at, &operand): (usize, &Value)| {
            at == places.input || node.body[operand] == Type::None || node.is_stored(operand)
        };
        LAYERS.contains(&user.kind)
            && user.operands[places.input] != weights
            && user.operands.iter().enumerate().all(is_fixed)
    };
    node.uses.users(weights).iter().all(|&user| is_taken(&node.body[user]))
}

/// Whether the op is a `maximum` or `minimum` of something like `x · 0` or `x − x`. XNNPACK makes a
/// clamp of the other operand of it, which then is not broadcast.
pub fn mistakes_operand_for_constant(node: &Node<'_>) -> bool {
    /// How many ops are followed back. Each may double the work.
    const MAX_DEPTH: usize = 10;
    let is_mistaken = |&operand: &Value| {
        !node.is_stored(operand) && assumed_constant(node, operand, MAX_DEPTH).is_some()
    };
    [tfl::Maximum::KIND, tfl::Minimum::KIND].contains(&node.op.kind)
        && is_delegated(node.result())
        && node.op.operands.iter().any(is_mistaken)
}

/// What XNNPACK's optimizer may assume of every element of a tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Assumption {
    One,
    ZeroOrOne,
}

fn assumed_constant(node: &Node<'_>, value: Value, depth: usize) -> Option<Assumption> {
    const FOLLOWED: [OpKind; 12] = [
        tfl::Elu::KIND,
        tfl::ExpandDims::KIND,
        tfl::LeakyRelu::KIND,
        tfl::Mean::KIND,
        tfl::PRelu::KIND,
        tfl::Quantize::KIND,
        tfl::Reshape::KIND,
        tfl::ResizeBilinear::KIND,
        tfl::Slice::KIND,
        tfl::Squeeze::KIND,
        tfl::StridedSlice::KIND,
        tfl::Transpose::KIND,
    ];
    let op = definition(node, value).filter(|_| depth > 0)?;
    if let Some(constant) = op.constant() {
        let stored =
            constant.splat_value().filter(|_| constant.shape().iter().all(|&it| it == 1))?;
        let grid = node.body[value].quantization().and_then(|it| it.per_tensor());
        let number = grid.map_or(stored, |(scale, zero)| (stored - zero as f64) * scale);
        return match number as f32 {
            0.0 => Some(Assumption::ZeroOrOne),
            1.0 => Some(Assumption::One),
            _ => None,
        };
    }
    let of = |at: usize| assumed_constant(node, *op.operands.get(at)?, depth - 1);
    let may_be_zero = |assumption| assumption == Some(Assumption::ZeroOrOne);
    let is_assumed = match op.kind.computes {
        Some(Computes::Binary(BinaryFn::Sub | BinaryFn::Div))
            if are_alike(node, [op.operands[0], op.operands[1]], depth) =>
        {
            true
        }
        Some(Computes::Binary(function)) => {
            let lhs = of(0);
            match function {
                BinaryFn::Pow => lhs.is_some() || may_be_zero(of(1)),
                BinaryFn::Mul | BinaryFn::Div if may_be_zero(lhs) => true,
                BinaryFn::Mul if lhs.is_none() => may_be_zero(of(1)),
                _ => lhs.is_some() && of(1).is_some(),
            }
        }
        _ if op.kind == tfl::Dequantize::KIND => return of(0),
        _ if op.kind == tfl::Split::KIND => return of(1),
        _ => {
            let is_followed = FOLLOWED.contains(&op.kind)
                || matches!(op.kind.computes, Some(Computes::Unary(_) | Computes::Reduce(_)));
            is_followed && of(0).is_some()
        }
    };
    is_assumed.then_some(Assumption::ZeroOrOne)
}

/// Whether the values are one, or will be once equal ops are merged.
fn are_alike(node: &Node<'_>, [a, b]: [Value; 2], depth: usize) -> bool {
    if a == b {
        return true;
    }
    let (Some(first), Some(second)) = (definition(node, a), definition(node, b)) else {
        return false;
    };
    let is_repeated = first.kind == second.kind
        && first.kind.is(Traits::PURE)
        && first.attrs == second.attrs
        && first.operands.len() == second.operands.len()
        && first.results.len() == 1
        && node.body[a] == node.body[b];
    let mut pairs = first.operands.iter().zip(&second.operands);
    depth > 0 && is_repeated && pairs.all(|(&a, &b)| are_alike(node, [a, b], depth - 1))
}

/// The values on which it computes the op wrongly.
pub(crate) fn hazards(node: &Node<'_>) -> &'static [Hazard] {
    // It refines an estimate of the root by multiplying that with the operand.
    if node.op.kind == tfl::Rsqrt::KIND && node.result().dtype().is_some() {
        return &[Hazard::ZeroRadicand];
    }
    if node.op.kind == tfl::Logistic::KIND && node.result().dtype() == Some(DType::F32) {
        return &[Hazard::HugeOperand];
    }
    &[]
}
