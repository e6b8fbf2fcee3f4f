//! What LiteRT Micro's reference kernels take, and what they misread. `xtask/scripts/check_scales.py`
//! and `xtask/scripts/check_micro.py` hold this to them.

use reknit_ir::{Body, DefUse, OpKind, Type, Types, tfl};
use reknit_tensor::{Result, ensure};

use crate::{
    builtin::is_per_axis,
    node::{Node, element},
};

/// The most operands of a concatenation.
pub const MAX_MICRO_JOINED: usize = 10;

const F32: Types = Types::F32;
const BOOL: Types = Types::BOOL;
const I32: Types = Types::I32;
const I64: Types = Types::I64;
const QUANTIZED_8: Types = F32.and(Types::QI8);
const QUANTIZED: Types = QUANTIZED_8.and(Types::QI16);
/// Kernels that only move elements do not mind whether they are quantized.
const MOVED_8: Types = QUANTIZED_8.and(Types::I8);
const MOVED_16: Types = QUANTIZED.and(Types::I8).and(Types::I16);
const MOVED_32: Types = MOVED_16.and(I32);

/// The types that pick an op's code path.
fn types(name: &str) -> Option<Types> {
    Some(match name {
        "ceil" | "cos" | "exp" | "floor" | "floor_div" | "floor_mod" | "l2_pool_2d" | "log"
        | "neg" | "round" | "sin" | "sqrt" | "square" => F32,
        "add_n" | "cumsum" | "elu" | "hard_swish" | "l2_normalization" | "log_softmax"
        | "prelu" | "resize_bilinear" | "svdf" => QUANTIZED_8,
        "abs"
        | "average_pool_2d"
        | "batch_matmul"
        | "conv_2d"
        | "depthwise_conv_2d"
        | "fully_connected"
        | "leaky_relu"
        | "logistic"
        | "max_pool_2d"
        | "mean"
        | "relu"
        | "relu6"
        | "rsqrt"
        | "softmax"
        | "sum"
        | "tanh"
        | "transpose_conv"
        | "unidirectional_sequence_lstm" => QUANTIZED,
        "add" | "mul" | "squared_difference" | "sub" => QUANTIZED.and(I32),
        "div" => QUANTIZED_8.and(I32),
        "quantize" => QUANTIZED.and(Types::QU8).and(Types::QI32),
        "dequantize" => Types::QI8.and(Types::QU8).and(Types::QI16),
        "logical_and" | "logical_not" | "logical_or" | "reduce_all" => BOOL,
        "greater" | "greater_equal" | "less" | "less_equal" => QUANTIZED_8.and(I32).and(I64),
        "equal" | "not_equal" => QUANTIZED_8.and(I32).and(I64).and(BOOL),
        "arg_max" | "arg_min" | "batch_to_space_nd" | "depth_to_space" | "embedding_lookup"
        | "gather" | "gather_nd" | "mirror_pad" | "reduce_max" | "reduce_min"
        | "space_to_batch_nd" | "space_to_depth" => MOVED_8,
        "resize_nearest_neighbor" | "select_v2" | "transpose" => MOVED_16,
        "dynamic_update_slice" | "pad" | "padv2" | "split" | "split_v" | "unpack" => MOVED_32,
        "maximum" | "minimum" | "pack" => MOVED_32.and(I64),
        "cast" | "slice" | "strided_slice" => MOVED_32.and(BOOL),
        "concatenation" => MOVED_32.and(I64).and(BOOL),
        "fill" => MOVED_8.and(I32),
        "zeros_like" => MOVED_8.and(I32).and(I64),
        "assign_variable" | "broadcast_args" | "broadcast_to" | "call_once" | "expand_dims"
        | "if" | "read_variable" | "reshape" | "reverse_v2" | "shape" | "squeeze"
        | "var_handle" | "while" => Types::ALL,
        _ => return None,
    })
}

/// Whether Micro has a kernel for this kind of op on elements like those of `ty`.
pub fn micro_takes_type(kind: OpKind, ty: &Type) -> bool {
    types(kind.name.trim_start_matches("tfl.")).is_some_and(|types| types.holds(ty))
}

/// Whether Micro takes every op of a function. It has no fallback, so one that it declines keeps it
/// from misreading any other. An app may register a kernel for a custom op.
pub fn micro_loads(body: &Body, uses: &DefUse) -> bool {
    let mut nodes =
        body.walk(Body::ENTRY).into_iter().filter_map(|id| Node::new(body, uses, &body[id]));
    nodes.all(|node| node.name() == "custom" || check_op(&node).is_ok())
}

/// The most dimensions of an op's tensors.
fn max_rank(name: &str) -> usize {
    match name {
        "l2_normalization" | "prelu" | "strided_slice" => 4,
        "batch_matmul" | "broadcast_to" | "pad" | "padv2" | "slice" | "transpose" => 5,
        "expand_dims" | "gather" | "gather_nd" | "mirror_pad" | "pack" | "reshape" | "shape"
        | "split" | "split_v" | "squeeze" | "unpack" => usize::MAX,
        _ => 6,
    }
}

pub(crate) fn check(node: &Node<'_>) -> Result<()> {
    check_op(node)?;
    // This depends on the build of Micro, so the model may well load.
    let input = node.operand(0);
    let is_empty = |ty: &Type| ty.shape().is_some_and(|sizes| sizes.contains(&0));
    ensure!(!is_empty(input) && !is_empty(node.result()), "it may fail on an empty tensor");
    Ok(())
}

fn check_op(node: &Node<'_>) -> Result<()> {
    let (name, deciding) = (node.name(), node.operand(node.op.kind.kernel.operand));
    ensure!(name != "custom", "your program must register a kernel for it");
    let types = types(name);
    ensure!(types.is_some(), "it has no such op");
    let takes = |ty: &Type| -> Result<()> {
        let is_taken = *ty == Type::None || types.is_some_and(|it| it.holds(ty));
        ensure!(is_taken, "it does not take {} there", element(ty));
        Ok(())
    };
    takes(deciding)?;
    ensure!(node.rank() <= max_rank(name), "it takes at most {} dimensions", max_rank(name));
    let is_short = |ty: &Type| ty.dtype().is_none_or(|it| it.bits() == 32);
    match name {
        "cast" => takes(node.result())?,
        "gather" | "gather_nd" | "pad" | "padv2" => {
            ensure!(is_short(node.operand(1)), "its `{}` must be `i32`", node.op.kind.operands[1]);
        }
        "arg_max" | "arg_min" => {
            ensure!(is_short(node.result()), "it gives only `i32`");
        }
        "add" if Types::QI16.holds(deciding) => {
            let has_binary_scale = |ty: &Type| {
                let scale = ty.quantization().and_then(|it| it.per_tensor());
                scale.is_some_and(|(scale, _)| (scale.log2() - scale.log2().round()).abs() < 1e-3)
            };
            ensure!(
                deciding.shape() == node.operand(1).shape() || !node.types().all(has_binary_scale),
                "it does not broadcast 16 bits whose scales are all powers of two"
            );
        }
        "concatenation" => {
            ensure!(
                node.op.operands.len() <= MAX_MICRO_JOINED,
                "it joins at most {MAX_MICRO_JOINED} tensors"
            );
        }
        "quantize" => {
            let is_unsigned = |ty: &Type| Types::QU8.holds(ty);
            ensure!(!is_per_axis(node.result()), "it quantizes with only one scale");
            ensure!(
                !node.types().any(is_unsigned) || node.types().any(|ty| Types::QI8.holds(ty)),
                "it converts unsigned values only from and to quantized `i8`"
            );
        }
        "mean" if F32.holds(deciding) => {
            ensure!(
                node.operand(1)
                    .static_shape()
                    .is_none_or(|sizes| sizes.iter().all(|&axes| axes <= 4)),
                "it averages over at most 4 axes"
            );
        }
        "conv_2d"
        | "depthwise_conv_2d"
        | "fully_connected"
        | "batch_matmul"
        | "svdf"
        | "transpose_conv"
        | "unidirectional_sequence_lstm" => {
            ensure!(
                !F32.holds(deciding) || node.types().all(|ty| F32.holds(ty) || I32.holds(ty)),
                "it has no kernel for floats with quantized weights"
            );
        }
        _ => {}
    }
    match name {
        "fill" | "split" => node.check_stored(&[0]),
        "broadcast_to"
        | "expand_dims"
        | "pad"
        | "padv2"
        | "resize_bilinear"
        | "resize_nearest_neighbor"
        | "transpose" => node.check_stored(&[1]),
        "split_v" => node.check_stored(&[2]),
        "strided_slice" => {
            ensure!(
                node.int("ellipsis_mask") | node.int("new_axis_mask") == 0,
                "it takes no mask that adds axes"
            );
            // It reads them once, before the first run.
            node.check_stored(&[1, 2, 3])
        }
        "unidirectional_sequence_lstm" => {
            // The peepholes, the projection and the layer norms.
            let mut extras = (9..12).chain(16..18).chain(20..24);
            ensure!(
                extras.all(|at| *node.operand(at) == Type::None) && *node.operand(1) != Type::None,
                "it has only the plain cell with four gates"
            );
            Ok(())
        }
        _ => Ok(()),
    }
}

/// What it does wrong with an op that it takes.
pub(crate) fn misreads(node: &Node<'_>) -> Option<&'static str> {
    let is_zeros = |at: usize| {
        let constant = node.uses.def(node.op.operands[at]).and_then(|id| node.body[id].constant());
        constant.is_some_and(|constant| constant.splat_value() == Some(0.0))
    };
    let reason = match node.name() {
        "dequantize" if is_per_axis(node.operand(0)) => "it reads only the first of the scales",
        "embedding_lookup" if is_per_axis(node.operand(1)) => "it reads only the first row's scale",
        "add" if I32.holds(node.result()) && node.op.activation() != tfl::Activation::None => {
            "it skips the activation of an `i32` sum"
        }
        "space_to_batch_nd" if !is_zeros(2) => "it pads with whatever was in its memory",
        "strided_slice" if node.int("offset") != 0 => "it ignores `offset`",
        _ => return None,
    };
    check_op(node).is_ok().then_some(reason)
}
