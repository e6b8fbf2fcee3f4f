//! What LiteRT Micro's reference kernels take. `scripts/check_targets.py` holds this to them.

use reknit_ir::{Type, Types};
use reknit_tensor::{Result, ensure};

use crate::node::{Node, element};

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
        "abs" | "add_n" | "cumsum" | "elu" | "hard_swish" | "l2_normalization" | "log_softmax"
        | "prelu" | "resize_bilinear" | "sum" | "svdf" => QUANTIZED_8,
        "average_pool_2d"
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

pub(crate) fn check(node: &Node<'_>) -> Result<()> {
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
        "broadcast_to" | "transpose" => {
            ensure!(node.rank() <= 5, "it takes at most 5 dimensions");
        }
        "conv_2d"
        | "depthwise_conv_2d"
        | "fully_connected"
        | "batch_matmul"
        | "svdf"
        | "transpose_conv"
        | "unidirectional_sequence_lstm" => {
            ensure!(
                !F32.holds(deciding) || node.types().all(|ty| ty.quantization().is_none()),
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
        "space_to_batch_nd" => {
            let paddings =
                node.uses.def(node.op.operands[2]).and_then(|it| node.body[it].constant());
            ensure!(
                !Types::I8.holds(deciding)
                    || paddings.is_some_and(|it| it.splat_value() == Some(0.0)),
                "it pads `i8` only if that is quantized"
            );
            Ok(())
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
pub(crate) fn misreads(_: &Node<'_>) -> Option<&'static str> {
    None
}
