//! Which ops the older GPU delegate takes, and what it misreads beyond what the accelerator does.

use reknit_ir::{Type, Types};
use reknit_tensor::{Result, shape};

use super::{ANY, NUMBERS, REALS, Row, as_image, decline};
use crate::node::{Node, rank};

fn row(name: &str) -> Option<Row> {
    let (types, stored): (Types, &[usize]) = match name {
        "average_pool_2d" | "batch_matmul" | "cos" | "densify" | "dequantize" | "elu" | "exp"
        | "floor" | "fully_connected" | "gelu" | "hard_swish" | "leaky_relu" | "log"
        | "logistic" | "lstm" | "max_pool_2d" | "pow" | "quantize" | "relu" | "relu6"
        | "relu_n1_to_1" | "rsqrt" | "sin" | "softmax" | "sqrt" | "tanh" => (REALS, &[]),
        "conv_2d" | "depthwise_conv_2d" => (REALS, &[2]),
        "basic_lstm" => (REALS, &[2, 3]),
        "transpose_conv" => (REALS, &[0, 3]),
        "mean" | "prelu" | "resize_bilinear" | "resize_nearest_neighbor" => (REALS, &[1]),
        "abs" | "add" | "add_n" | "div" | "floor_div" | "floor_mod" | "maximum" | "minimum"
        | "mul" | "neg" | "sign" | "square" | "squared_difference" | "sub" => (NUMBERS, &[]),
        "cumsum" | "reduce_max" | "reduce_min" | "reduce_prod" | "sum" => (NUMBERS, &[1]),
        "cast" | "concatenation" | "depth_to_space" | "equal" | "gather" | "greater"
        | "greater_equal" | "less" | "less_equal" | "logical_and" | "not_equal" | "pack"
        | "select" | "select_v2" | "space_to_depth" => (ANY, &[]),
        "mirror_pad" | "reshape" | "tile" | "transpose" => (ANY, &[1]),
        "pad" | "padv2" | "slice" | "split_v" => (ANY, &[1, 2]),
        "one_hot" | "strided_slice" => (ANY, &[1, 2, 3]),
        "split" => (ANY, &[0]),
        _ => return None,
    };
    Some(Row { types, stored })
}

fn max_version(name: &str) -> Option<u8> {
    Some(match name {
        "cumsum" | "gather" | "one_hot" | "prelu" | "reshape" | "select" | "select_v2" => 1,
        "average_pool_2d" | "concatenation" | "max_pool_2d" | "pad" | "padv2" | "quantize"
        | "relu" | "relu6" | "slice" | "softmax" => 2,
        "dequantize" | "resize_bilinear" | "resize_nearest_neighbor" | "transpose_conv" => 3,
        "strided_slice" | "transpose" => 4,
        "conv_2d" | "depthwise_conv_2d" => 6,
        "fully_connected" => 9,
        _ => return None,
    })
}

pub(crate) fn check(node: &Node<'_>) -> Result<()> {
    super::check(node, row(node.name()), max_version(node.name()))?;
    limit(node).map_or(Ok(()), decline)
}

/// What rules out this form of an op that the delegate has.
fn limit(node: &Node<'_>) -> Option<&'static str> {
    let (input, result) = (node.operand(0), node.result());
    let count = |ty: &Type| ty.static_shape().map(shape::count);
    let is_smaller = |at: usize| count(node.operand(at)) < count(result);
    let is_cast = |other: &Type| Types::I32.and(Types::BOOL).and(REALS).holds(other);
    let casts_floats =
        REALS.holds(input) && is_cast(result) || REALS.holds(result) && is_cast(input);
    Some(match node.name() {
        "cast" if !casts_floats => "it casts only between floats and `i32` or `i1`",
        "depthwise_conv_2d"
            if node.int("depth_multiplier") != 1 && !node.sizes(0).ends_with(&[1]) =>
        {
            "it multiplies the channels only if there is just one"
        }
        "gather" if Types::I32.holds(input) => "it does not gather `i32`",
        "mul" if is_smaller(0) && is_smaller(1) => "it broadcasts only one factor",
        "select_v2" if !REALS.holds(result) => "it selects only floats",
        "select" | "select_v2" if rank(result) == 2 => "it takes no matrix as a branch",
        "reshape" if rank(result) == 0 => "it does not reshape to a scalar",
        "slice" if rank(input) < 3 => "it takes only 3 or 4 dimensions there",
        _ => return None,
    })
}

/// What it does wrong with an op that it takes, where the accelerator is right.
pub(crate) fn misreads(node: &Node<'_>) -> Option<&'static str> {
    let pixels = |ty: &Type| ty.shape().map(|sizes| as_image(sizes)[..3].to_vec());
    let flaw = match node.name() {
        "batch_matmul" if node.int("adj_x") != 0 || node.int("adj_y") != 0 => {
            "it ignores `adj_x` and `adj_y`"
        }
        "fully_connected" if pixels(node.operand(0)) != pixels(node.result()) => {
            "it does not join the leading axes of a dense layer"
        }
        _ => return None,
    };
    check(node).is_ok().then_some(flaw)
}
