//! A rough time for each op, on one core with XNNPACK.
//!
//! The rates are those of an x86-64 server. Only their ratios matter, and those are alike on phones: to
//! leave XNNPACK costs next to nothing by itself, but some built-in kernels are a hundred times slower.

use reknit_ir::{Body, DefUse, OpId, Traits, cost, tfl};
use reknit_tensor::DType;

use crate::{Node, xnnpack};

/// What it takes to start an op, in nanoseconds.
const OVERHEAD: f64 = 60.0;
/// What it takes to fetch a byte of weights, however little is done with it.
const PER_WEIGHT_BYTE: f64 = 0.01;

/// The nanoseconds of one call of a function. A loop counts as one turn, and a dynamic size as one.
pub fn of_function(body: &Body, uses: &DefUse) -> f64 {
    of_ops(body, uses).map(|(_, time)| time).sum()
}

/// The nanoseconds of each operator of a function.
pub fn of_ops<'a>(body: &'a Body, uses: &'a DefUse) -> impl Iterator<Item = (OpId, f64)> {
    let ops = body.walk(Body::ENTRY).into_iter();
    ops.filter_map(|id| Some((id, of_op(&Node::new(body, uses, &body[id])?))))
}

fn of_op(node: &Node<'_>) -> f64 {
    if node.unpacks_constant() {
        return 0.0;
    }
    let is_delegated = xnnpack::delegates(node).is_ok();
    let elements = |ty| cost::elements_per_item(ty).unwrap_or(0) as f64;
    let work = match cost::multiply_adds_per_item(node.body, &node.op) {
        Some(products) => {
            let fetching = PER_WEIGHT_BYTE * cost::bytes(node.operand(1)) as f64;
            fetching.max(products as f64 * per_product(node, is_delegated))
        }
        None if node.op.kind == tfl::Reshape::KIND => 0.0,
        // A lookup reads only what it gives.
        None if tfl::channel_axis(&node.op, node.op.kind.kernel.operand, 2).is_some() => {
            0.2 * elements(node.result())
        }
        None => node.types().map(elements).fold(0.0, f64::max) * per_element(node, is_delegated),
    };
    OVERHEAD + work
}

fn per_product(node: &Node<'_>, is_delegated: bool) -> f64 {
    let is_depthwise = node.op.kind == tfl::DepthwiseConv2d::KIND;
    let (input, weights) = (node.result().storage(), node.operand(1).storage());
    let fastest = match weights {
        Some(DType::I4) => 0.0046,
        Some(DType::I8 | DType::U8) => 0.0033,
        _ => 0.01,
    };
    match input {
        Some(DType::I16) => 0.5,
        _ if is_depthwise && is_delegated => 0.06,
        _ if is_depthwise => 0.5,
        _ if is_delegated => fastest,
        _ => 0.03,
    }
}

fn per_element(node: &Node<'_>, is_delegated: bool) -> f64 {
    let kind = node.op.kind;
    if is_delegated {
        0.12
    } else if kind == tfl::BroadcastTo::KIND {
        7.0
    } else if kind.is(Traits::MOVES) || crate::only_places(kind) {
        0.2
    } else if node.result().quantization().is_some() {
        1.5
    } else {
        0.5
    }
}
