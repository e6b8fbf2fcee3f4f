//! The ops that XNNPACK takes over from the built-in kernels, as its delegate decides that.

use reknit_ir::{OpKind, Type, Types, tfl};
use reknit_tensor::{DType, Result, ensure};

use super::MAX_RANK;
use crate::{Node, node::element};

/// The most operands of a concatenation, and the most results of a split.
const MAX_JOINED: usize = 5;
const MAX_PARTS: usize = 4;

/// The types of the tensors that an op computes on.
fn types(name: &str) -> Option<Types> {
    const QUANTIZED: Types = Types::F32.and(Types::QI8).and(Types::QU8);
    Some(match name {
        "abs" | "average_pool_2d" | "ceil" | "cos" | "div" | "exp" | "floor" | "gelu"
        | "hard_swish" | "log" | "maximum" | "minimum" | "neg" | "prelu" | "relu" | "relu6"
        | "relu_n1_to_1" | "round" | "rsqrt" | "sin" | "softmax" | "sqrt" | "square"
        | "squared_difference" => Types::F32,
        "elu" => Types::F32.and(Types::QI8),
        "add" | "batch_matmul" | "concatenation" | "conv_2d" | "depth_to_space"
        | "depthwise_conv_2d" | "dequantize" | "expand_dims" | "fully_connected" | "leaky_relu"
        | "logistic" | "max_pool_2d" | "mean" | "mul" | "pad" | "quantize" | "reduce_max"
        | "reduce_min" | "reshape" | "resize_bilinear" | "slice" | "space_to_depth" | "split"
        | "strided_slice" | "sub" | "sum" | "tanh" | "transpose" | "transpose_conv" => QUANTIZED,
        _ => return None,
    })
}

/// Whether it has a kernel for this kind of op on elements like those of `ty`.
pub fn takes_type(kind: OpKind, ty: &Type) -> bool {
    types(kind.name.trim_start_matches("tfl.")).is_some_and(|types| types.holds(ty))
}

/// Checks that it takes the op. The error says why that is left to a built-in kernel.
pub fn delegates(node: &Node<'_>) -> Result<()> {
    if node.unpacks_constant() {
        return Ok(());
    }
    let (kind, name) = (node.op.kind, node.name());
    ensure!(types(name).is_some(), "XNNPACK has no such op");
    for ty in [node.operand(kind.kernel.operand), node.result()] {
        ensure!(takes_type(kind, ty), "XNNPACK does not take {} there", element(ty));
    }
    ensure!(node.rank() <= MAX_RANK, "XNNPACK takes at most {MAX_RANK} dimensions");
    check_form(node)?;
    match name {
        "fully_connected" if node.operand(1).dtype() == Some(DType::F32) => Ok(()),
        "conv_2d" | "depthwise_conv_2d" | "fully_connected" | "slice" => check_fixed(node, &[1, 2]),
        "transpose_conv" => check_fixed(node, &[0, 1, 3]),
        "strided_slice" => check_fixed(node, &[1, 2, 3]),
        "split" => check_fixed(node, &[0]),
        "expand_dims" | "mean" | "pad" | "prelu" | "reduce_max" | "reduce_min" | "reshape"
        | "resize_bilinear" | "sum" | "transpose" => check_fixed(node, &[1]),
        _ => Ok(()),
    }
}

fn check_fixed(node: &Node<'_>, operands: &[usize]) -> Result<()> {
    let present = operands.iter().copied().filter(|&at| *node.operand(at) != Type::None);
    node.check_stored(&Vec::from_iter(present))
}

fn check_form(node: &Node<'_>) -> Result<()> {
    let is_float = |ty: &Type| ty.dtype() == Some(DType::F32);
    let grid = |ty: &Type| ty.quantization().and_then(|it| it.per_tensor());
    match node.name() {
        "depthwise_conv_2d" => ensure_that(
            is_float(node.operand(0)) == is_float(node.operand(1)),
            "XNNPACK has no depthwise kernel for floats with quantized weights",
        ),
        "batch_matmul" => ensure_that(
            grid(node.operand(1)).is_none_or(|(_, zero_point)| zero_point == 0),
            "XNNPACK needs a zero point of 0 on the right",
        ),
        "concatenation" => {
            ensure_that(node.op.operands.len() <= MAX_JOINED, "XNNPACK joins at most five tensors")
        }
        "split" => {
            ensure_that(node.op.results.len() <= MAX_PARTS, "XNNPACK makes at most four parts")
        }
        "quantize" => ensure_that(
            is_float(node.operand(0)) || node.operand(0).storage() == node.result().storage(),
            "XNNPACK does not change the sign of quantized values",
        ),
        "softmax" => ensure_that(
            node.op.view::<tfl::Softmax>().is_some_and(|it| it.beta == 1.0),
            "XNNPACK takes only a `beta` of 1",
        ),
        "average_pool_2d" | "max_pool_2d" => ensure_that(
            node.int("stride_h") <= node.int("filter_height")
                && node.int("stride_w") <= node.int("filter_width"),
            "XNNPACK takes no stride that is longer than the window",
        ),
        "strided_slice" => {
            let masks = ["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"];
            ensure_that(
                masks.iter().all(|mask| node.int(mask) == 0)
                    && node.constant(3).and_then(|it| it.splat_value()) == Some(1.0),
                "XNNPACK takes only a slice that keeps its axes, and skips no element",
            )
        }
        _ => Ok(()),
    }
}

fn ensure_that(holds: bool, reason: &str) -> Result<()> {
    ensure!(holds, "{reason}");
    Ok(())
}
