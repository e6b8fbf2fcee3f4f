//! What LiteRT's GPU delegate takes. `scripts/check_targets.py` holds this to TensorFlow's Analyzer,
//! but no device has confirmed it.

use reknit_ir::{Type, Types, tfl};
use reknit_tensor::{Error, Result, ensure, shape};

use crate::node::{Node, element, rank};

const MAX_RANK: usize = 4;
/// It computes a quantized model in floats.
const REALS: Types =
    Types::F32.and(Types::F16).and(Types::QI8).and(Types::QU8).and(Types::QI4).and(Types::QI32);
const INTEGERS: Types = Types::I8.and(Types::U8).and(Types::I16).and(Types::I32);

/// The types of an op's tensors, and the operands that must be constants.
fn row(name: &str) -> Option<(Types, &'static [usize])> {
    let numbers = REALS.and(INTEGERS);
    let any = numbers.and(Types::BOOL);
    Some(match name {
        "average_pool_2d" | "batch_matmul" | "cos" | "densify" | "dequantize" | "elu" | "exp"
        | "floor" | "fully_connected" | "gelu" | "hard_swish" | "leaky_relu" | "log"
        | "logistic" | "lstm" | "max_pool_2d" | "pow" | "quantize" | "relu" | "relu6"
        | "relu_n1_to_1" | "rsqrt" | "sin" | "softmax" | "sqrt" | "tanh" => (REALS, &[]),
        "conv_2d" | "depthwise_conv_2d" => (REALS, &[2]),
        "basic_lstm" => (REALS, &[2, 3]),
        "transpose_conv" => (REALS, &[0, 3]),
        "mean" | "prelu" | "resize_bilinear" | "resize_nearest_neighbor" => (REALS, &[1]),
        "abs" | "add" | "add_n" | "div" | "floor_div" | "floor_mod" | "maximum" | "minimum"
        | "mul" | "neg" | "sign" | "square" | "squared_difference" | "sub" => (numbers, &[]),
        "cumsum" | "reduce_max" | "reduce_min" | "reduce_prod" | "sum" => (numbers, &[1]),
        "cast" | "concatenation" | "depth_to_space" | "equal" | "gather" | "greater"
        | "greater_equal" | "less" | "less_equal" | "logical_and" | "not_equal" | "pack"
        | "select" | "select_v2" | "space_to_depth" => (any, &[]),
        "mirror_pad" | "reshape" | "tile" | "transpose" => (any, &[1]),
        "pad" | "padv2" | "slice" | "split_v" => (any, &[1, 2]),
        "one_hot" | "strided_slice" => (any, &[1, 2, 3]),
        "split" => (any, &[0]),
        _ => return None,
    })
}

pub(crate) fn check(node: &Node<'_>) -> Result<()> {
    let (op, row) = (&*node.op, row(node.name()));
    ensure!(row.is_some(), "it has no such op");
    let (types, stored) = row.unwrap_or((Types::ALL, &[]));
    ensure!(node.rank() <= MAX_RANK, "it takes at most {MAX_RANK} dimensions");
    node.check_stored(stored)?;
    // Lists of sizes and axes are read once, and never reach the GPU.
    let is_list = |at: usize| stored.contains(&at) && Types::I32.holds(node.operand(at));
    let operands = (0..op.operands.len()).filter(|&at| !is_list(at)).map(|at| node.operand(at));
    for ty in operands.chain([node.result()]).filter(|ty| **ty != Type::None) {
        ensure!(types.holds(ty), "it does not take {} there", element(ty));
    }
    ensure!(
        op.operands.iter().any(|&it| !node.is_stored(it)) || node.is_stored(op.results[0]),
        "all its operands are constants"
    );
    match limit(node) {
        Some(reason) => Err(Error(reason.to_owned())),
        None => Ok(()),
    }
}

/// What rules out this form of an op that the delegate has.
fn limit(node: &Node<'_>) -> Option<&'static str> {
    let (op, input, result) = (&*node.op, node.operand(0), node.result());
    let is_computed = |at: usize| !node.is_stored(op.operands[at]);
    let count = |ty: &Type| ty.static_shape().map(shape::count);
    let is_smaller = |at: usize| count(node.operand(at)) < count(result);
    let is_branch = |at: usize| {
        node.operand(at).shape() == result.shape()
            || rank(node.operand(at)) == 0 && !is_computed(at)
    };
    let is_cast = |other: &Type| Types::I32.and(Types::BOOL).and(REALS).holds(other);
    let depth = input.shape().and_then(<[_]>::last);
    Some(match node.name() {
        "add_n" if op.operands.len() != 2 => "it adds only two tensors",
        "cast"
            if !(REALS.holds(input) && is_cast(result)
                || REALS.holds(result) && is_cast(input)) =>
        {
            "it casts only between floats and `i32` or `i1`"
        }
        "depthwise_conv_2d" if node.int("depth_multiplier") != 1 && depth != Some(&1) => {
            "it multiplies the channels only if there is just one"
        }
        "fully_connected" if (0..op.operands.len()).filter(|&at| is_computed(at)).count() > 2 => {
            "its weights or its bias must be constant"
        }
        "gather" if Types::I32.holds(input) => "it does not gather `i32`",
        "gather" if rank(node.operand(1)) != 1 || node.int("batch_dims") != 0 => {
            "it takes only one vector of indices"
        }
        "lstm" if op.activation() != tfl::Activation::Tanh => "its activation must be `tanh`",
        "mirror_pad" | "pad" | "padv2" | "slice" | "strided_slice" if rank(input) < 3 => {
            "it takes only 3 or 4 dimensions there"
        }
        "mirror_pad" if op.view::<tfl::MirrorPad>()?.mode != tfl::Mirror::Reflect => {
            "it has only the mode `REFLECT`"
        }
        "mul" if is_smaller(0) && is_smaller(1) => "it broadcasts only one factor",
        "reshape" if rank(result) == 0 => "it does not reshape to a scalar",
        "select_v2" if !REALS.holds(result) => "it selects only floats",
        "select_v2" if !is_branch(1) || !is_branch(2) => "it broadcasts only constant scalars",
        "softmax" if op.view::<tfl::Softmax>()?.beta != 1.0 => "its `beta` must be 1",
        "strided_slice"
            if ["ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
                .iter()
                .any(|it| node.int(it) != 0) =>
        {
            "it takes no mask that changes the axes"
        }
        _ => return None,
    })
}

/// What it does wrong with an op that it takes.
pub(crate) fn misreads(_: &Node<'_>) -> Option<&'static str> {
    None
}
