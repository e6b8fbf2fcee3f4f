//! Which ops LiteRT's GPU accelerator takes.

use reknit_ir::{Traits, Types, tfl};
use reknit_tensor::{Result, shape};

use super::{ANY, NUMBERS, REALS, Row, composite::GpuComposite, decline};
use crate::{
    Hazard,
    node::{Node, rank},
};

fn row(name: &str) -> Option<Row> {
    let (types, stored): (Types, &[usize]) = match name {
        "add_n"
        | "average_pool_2d"
        | "batch_matmul"
        | "ceil"
        | "conv_2d"
        | "depth_to_space"
        | "depthwise_conv_2d"
        | "dequantize"
        | "elu"
        | "exp"
        | "floor"
        | "gelu"
        | "hard_swish"
        | "leaky_relu"
        | "log"
        | "logistic"
        | "lstm"
        | "max_pool_2d"
        | "pow"
        | "quantize"
        | "relu"
        | "relu6"
        | "relu_n1_to_1"
        | "round"
        | "rsqrt"
        | "softmax"
        | "space_to_depth"
        | "sqrt"
        | "square"
        | "squared_difference"
        | "stablehlo_composite"
        | "tanh"
        | "unpack" => (REALS, &[]),
        "fully_connected" => (REALS.and(Types::I4), &[]),
        "basic_lstm" => (REALS, &[2, 3]),
        "split" => (REALS, &[0]),
        "transpose_conv" => (REALS, &[0, 3]),
        "cumsum"
        | "mean"
        | "mirror_pad"
        | "prelu"
        | "resize_bilinear"
        | "resize_nearest_neighbor" => (REALS, &[1]),
        "split_v" => (REALS, &[1, 2]),
        "abs" | "add" | "atan2" | "cos" | "div" | "floor_div" | "floor_mod" | "maximum"
        | "minimum" | "mul" | "neg" | "right_shift" | "sign" | "sin" | "sub" => (NUMBERS, &[]),
        "arg_max" | "reduce_max" | "reduce_min" | "reduce_prod" | "sum" | "tile" | "topk_v2" => {
            (NUMBERS, &[1])
        }
        "embedding_lookup" => (NUMBERS.and(Types::I4), &[1]),
        "one_hot" => (NUMBERS, &[1, 2, 3]),
        "bitcast"
        | "cast"
        | "concatenation"
        | "dynamic_update_slice"
        | "equal"
        | "gather"
        | "greater"
        | "greater_equal"
        | "less"
        | "less_equal"
        | "logical_and"
        | "logical_not"
        | "logical_or"
        | "not_equal"
        | "pack"
        | "select"
        | "select_v2" => (ANY, &[]),
        "reduce_all" | "reduce_any" | "reshape" | "reverse_v2" | "transpose" => (ANY, &[1]),
        "pad" | "padv2" | "slice" => (ANY, &[1, 2]),
        "strided_slice" => (ANY, &[1, 2, 3]),
        _ => return None,
    };
    Some(Row { types, stored })
}

fn max_version(name: &str) -> Option<u8> {
    Some(match name {
        "select_v2" | "topk_v2" => 1,
        "average_pool_2d" | "max_pool_2d" | "quantize" | "relu" | "relu6" | "strided_slice" => 2,
        "resize_bilinear" | "resize_nearest_neighbor" | "transpose_conv" => 3,
        "equal" | "greater_equal" | "less" | "not_equal" | "sub" => 2,
        "conv_2d" | "depthwise_conv_2d" => 6,
        _ => return None,
    })
}

pub(crate) fn check(node: &Node<'_>) -> Result<()> {
    super::check(node, row(node.name()), max_version(node.name()))?;
    limit(node).map_or(Ok(()), decline)
}

/// What it does wrong with an op that it takes.
pub(crate) fn misreads(node: &Node<'_>) -> Option<&'static str> {
    let flaw = node.gpu_flaw()?;
    // A slice in a region is taken even with bounds that it would decline elsewhere.
    let is_taken = node.name() == "slice" || check(node).is_ok();
    is_taken.then_some(flaw)
}

/// The values on which it computes the op wrongly.
pub(crate) fn hazards(node: &Node<'_>) -> &'static [Hazard] {
    let is_softmax = node.op.kind == tfl::Softmax::KIND && Types::F32.holds(node.result());
    if is_softmax && node.rank() <= super::MAX_RANK { &[Hazard::LeadingMinusInfinity] } else { &[] }
}

/// What rules out this form of an op that the accelerator has.
fn limit(node: &Node<'_>) -> Option<&'static str> {
    let (op, input) = (&*node.op, node.operand(0));
    let is_computed = |at: usize| !node.is_stored(op.operands[at]);
    let batch = |at: usize| node.sizes(at).split_last_chunk::<2>().map(|(batch, _)| batch);
    if op.kind.is(Traits::BROADCASTS) && op.operands.len() == 2 {
        let is_scalar = |at: usize| rank(node.operand(at)) == 0;
        if op.operands[0] == op.operands[1] && !matches!(node.name(), "add" | "mul") {
            return Some("its two operands must differ");
        } else if (0..2).any(|at| is_scalar(at) && !is_computed(at)) && Types::BOOL.holds(input) {
            return Some("it takes no constant truth value");
        } else if (0..2).all(is_computed) && is_scalar(0) != is_scalar(1) {
            return Some("it broadcasts no computed scalar");
        }
    }
    Some(match node.name() {
        "arg_max" | "topk_v2" if !REALS.holds(input) => "it searches only floats",
        "batch_matmul" if batch(0) != batch(1) && (is_computed(1) || batch(1) != Some(&[])) => {
            "it broadcasts no batch"
        }
        "dequantize"
            if input.quantization().is_some()
                && !is_computed(0)
                && rank(input) < 4
                && node.sizes(0).first() != Some(&1) =>
        {
            "it refuses the whole model for integer weights of under four dimensions that an op unpacks"
        }
        "gather" if node.is_gpu_constant(0) && node.constant(0).is_none() => {
            "it does not gather from packed weights"
        }
        "embedding_lookup" if node.has_weights_in_blocks() => {
            "it kills the process on a table in blocks, unless the app has it share constants"
        }
        "dynamic_update_slice" if !is_computed(2) => "its start must not be a constant",
        "one_hot" if !REALS.holds(node.result()) => "it gives only floats",
        "one_hot" if node.int("axis") != -1 => "its axis must be −1",
        "prelu" if !has_slope_for_channels_or_pixels(node) => {
            "it takes only a slope for each channel, or for each element of an image"
        }
        "stablehlo_composite" if !GpuComposite::has_name(&op.view::<tfl::HloComposite>()?.name) => {
            "it does not know this composite"
        }
        _ => return None,
    })
}

fn has_slope_for_channels_or_pixels(node: &Node<'_>) -> bool {
    let ([_, height, width, channels], slopes) = (super::as_image(node.sizes(0)), node.sizes(1));
    slopes.last() == Some(&channels)
        && (shape::count(slopes) == channels || slopes.ends_with(&[height, width, channels]))
}
