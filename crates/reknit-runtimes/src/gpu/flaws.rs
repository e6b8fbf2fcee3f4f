//! The forms that the GPU accelerator computes wrongly, or crashes on, if it takes them.
//!
//! Each was found on the real accelerator, and a test keeps a use on which it still goes wrong.

use reknit_ir::{Body, Computes, DYNAMIC, Traits, Type, Types, Value, tfl};
use reknit_tensor::{BinaryFn, Comparison, DType, shape};

use super::{MAX_RANK, REALS, as_image};
use crate::node::{Node, rank};

/// The accelerator holds channels in groups of so many, and fills the last with zeros.
const CHANNEL_GROUP: usize = 4;

impl Node<'_> {
    /// What the accelerator would do wrong with the op, whether or not it takes it.
    pub fn gpu_flaw(&self) -> Option<&'static str> {
        if !self.is_well_formed {
            return None;
        }
        if let Some(flaw) = quantization_flaw(self) {
            return Some(flaw);
        }
        match self.name() {
            "fully_connected" => dense_flaw(self),
            "conv_2d" | "depthwise_conv_2d" | "transpose_conv" => convolution_flaw(self),
            "mirror_pad" | "pad" | "padv2" => padding_flaw(self),
            "arg_max" | "cumsum" | "reverse_v2" | "softmax" | "topk_v2" => axis_flaw(self),
            "pow" => power_flaw(self).or_else(|| constant_flaw(self)),
            "select" | "select_v2" if rank(self.operand(0)) != rank(self.result()) => {
                Some("it misaligns a condition of a lower rank")
            }
            "reshape" if self.result().shape() == Some(&[]) => {
                Some("it fails on a reshape to a scalar")
            }
            "stablehlo_composite" if self.op.operands.len() == 4 && self.is_gpu_constant(3) => {
                Some("it misplaces a constant mask")
            }
            "slice" | "strided_slice" if self.has_bounds_computed_in_region() => {
                Some("in a loop or a branch, it reads computed bounds once, before they are set")
            }
            "leaky_relu" if !(0.0..=1.0).contains(&self.op.view::<tfl::LeakyRelu>()?.alpha) => {
                Some("it takes the slope to lie from 0 to 1")
            }
            "prelu" if shape::count(self.sizes(1)) > as_image(self.sizes(0))[3] => {
                let is_batched = as_image(self.sizes(0))[0] > 1;
                is_batched.then_some("it misplaces the slopes of a batch of images")
            }
            "one_hot" if self.sizes(0).len() > 2 => {
                Some("it misplaces more than a matrix of indices")
            }
            "dynamic_update_slice"
                if self.sizes(0).len() < 4 && self.sizes(0).first() != self.sizes(1).first() =>
            {
                Some("it takes the start of an update for one in an image")
            }
            "embedding_lookup" if self.sizes(1).len() > 2 => {
                Some("it takes the table for a matrix")
            }
            _ if self.op.kind.is(Traits::BROADCASTS) && self.op.operands.len() == 2 => {
                constant_flaw(self)
            }
            _ => None,
        }
    }

    /// The accelerator takes any list that has memory for a constant, and those in a region have.
    pub(super) fn has_bounds_computed_in_region(&self) -> bool {
        let block = self.uses.def(self.op.results[0]).and_then(|id| self.body.block_of(id));
        let is_computed =
            |&list: &Value| Types::I32.holds(&self.body[list]) && !self.is_stored(list);
        block != Some(Body::ENTRY)
            && self.rank() <= MAX_RANK
            && self.op.operands[1..].iter().any(is_computed)
    }

    /// Whether the accelerator gets an operand as a constant. It unpacks only `f16` by itself.
    pub(super) fn is_gpu_constant(&self, at: usize) -> bool {
        let Some(&value) = self.op.operands.get(at) else { return true };
        let def = self.uses.def(value).map(|id| &self.body[id]);
        match def.and_then(|op| op.view::<tfl::Dequantize>()) {
            Some(dequantize) => {
                self.body[dequantize.input].dtype() == Some(DType::F16) && self.is_stored(value)
            }
            None => def.is_some_and(tfl::is_tensor),
        }
    }
}

/// A version that the accelerator declines, if it would misread the op and there is such a one.
/// That costs no op, and every other runtime takes it.
pub(crate) fn repelling_version(node: &Node<'_>) -> Option<u8> {
    let version = match node.name() {
        "conv_2d" | "depthwise_conv_2d" => 7,
        "transpose_conv" => 4,
        "strided_slice" => 3,
        "topk_v2" => 2,
        _ => return None,
    };
    node.gpu_flaw().map(|_| version)
}

fn quantization_flaw(node: &Node<'_>) -> Option<&'static str> {
    let (op, storage) =
        (&*node.op, |at: usize| node.operand(at).quantization().map(|it| it.storage));
    let computes =
        op.kind.is(Traits::BROADCASTS) || matches!(node.name(), "abs" | "reduce_prod" | "sum");
    let has_wide_operand = (0..op.operands.len()).any(|at| storage(at) == Some(DType::I16));
    let is_aligned_by_it = || {
        let are_computed = (0..2).all(|at| !node.is_gpu_constant(at));
        are_computed && node.sizes(0).len() != node.sizes(1).len()
    };
    if computes && has_wide_operand {
        Some("it takes values that are quantized to 16 bits for plain integers")
    } else if op.kind.is(Traits::BROADCASTS) && storage(0).is_some() && is_aligned_by_it() {
        Some("it takes a quantized operand of a lower rank for plain integers")
    } else if op.kind == tfl::BatchMatmul::KIND && storage(0).is_none() && storage(1).is_some() {
        Some("it fails on a product of floats with quantized weights")
    } else {
        None
    }
}

fn dense_flaw(node: &Node<'_>) -> Option<&'static str> {
    let has_bias = *node.operand(2) != Type::None;
    if node.sizes(0).len() < 2 || node.sizes(0).last() != node.sizes(1).last() {
        Some("it takes the input's channels for the rows of a dense layer")
    } else if has_bias && !(node.is_gpu_constant(1) && node.is_gpu_constant(2)) {
        Some("it needs constant weights and a constant bias, or else no bias")
    } else {
        None
    }
}

fn convolution_flaw(node: &Node<'_>) -> Option<&'static str> {
    if let Some(op) = node.op.view::<tfl::TransposeConv>() {
        let is_misplaced = op.padding == tfl::Padding::Same && pads_by_the_input(node, &op)?;
        return is_misplaced.then_some("it works out the padding from the wrong size");
    }
    let (&[.., channels], &[_, height, width, depth]) = (node.sizes(0), node.sizes(1)) else {
        return None;
    };
    let has_constant_filter = node.is_gpu_constant(1);
    if !node.is_gpu_constant(2) {
        Some("it crashes on a computed bias")
    } else if channels != depth && !has_constant_filter {
        Some("it mixes up the groups of a computed filter")
    } else if channels != depth && node.name() == "depthwise_conv_2d" && height * width == 1 {
        Some("it mixes up the channels that a filter of one pixel multiplies")
    } else {
        None
    }
}

/// Whether the padding before an axis differs if it is worked out from the size of the input, as
/// the accelerator does, and not from that of the output.
fn pads_by_the_input(node: &Node<'_>, op: &tfl::TransposeConv) -> Option<bool> {
    let (filter, input, output) = (node.sizes(1), node.sizes(2), node.result().shape()?);
    let differs = |axis: usize, stride: i32| {
        let (stride, window) = (stride.max(1) as usize, *filter.get(axis)?);
        let before = |size: usize| window.saturating_sub(size.saturating_sub(1) % stride + 1) / 2;
        let (input, output) = (*input.get(axis)?, *output.get(axis)?);
        Some(stride > 1 && ([input, output].contains(&DYNAMIC) || before(input) != before(output)))
    };
    Some(differs(1, op.stride_h)? || differs(2, op.stride_w)?)
}

fn padding_flaw(node: &Node<'_>) -> Option<&'static str> {
    let (sizes, padded) = (node.sizes(0), node.result().shape()?);
    let (&batch, &padded_batch) = sizes.first().zip(padded.first())?;
    if !REALS.holds(node.operand(0)) {
        Some("it pads integers as if they were floats")
    } else if sizes.len() == 3 && padded_batch != 1 {
        Some("it pads the wrong axes of a tensor with three")
    } else if batch == 1 && padded_batch != 1 {
        Some("it does not pad a batch of one")
    } else if node.constant(2).and_then(|fill| fill.splat_value()).is_some_and(f64::is_infinite) {
        Some("it cannot pad with infinity")
    } else {
        None
    }
}

fn axis_flaw(node: &Node<'_>) -> Option<&'static str> {
    let sizes = node.sizes(0);
    let axes = node.constant(1).and_then(|axes| axes.to_ints());
    let has_spare_channels =
        sizes.len() > 1 && !sizes[sizes.len() - 1].is_multiple_of(CHANNEL_GROUP);
    match node.name() {
        "softmax" if sizes.len() == 1 => Some("it takes a vector for a batch of single numbers"),
        "topk_v2" if sizes.len() == 1 || has_spare_channels => {
            Some("it searches the zeros that fill up its channels")
        }
        "arg_max" | "reverse_v2" if has_spare_channels => {
            let is_on_channels = shape::axes(&axes?, sizes.len())?.contains(&(sizes.len() - 1));
            is_on_channels.then_some("it counts in the zeros that fill up its channels")
        }
        "cumsum" if node.int("exclusive") != 0 || node.int("reverse") != 0 => {
            Some("it ignores `exclusive` and `reverse`")
        }
        "cumsum" if sizes.len() != 4 || axes?.iter().any(|&axis| axis <= 0) => {
            Some("it takes the axis of a running sum for one of an image")
        }
        _ => None,
    }
}

/// Its `pow` goes through a logarithm, which loses the sign.
fn power_flaw(node: &Node<'_>) -> Option<&'static str> {
    let keeps_sign =
        |exponent: f64| exponent.fract() != 0.0 || exponent > 0.0 && exponent % 2.0 == 0.0;
    let exponent = node.constant(1).and_then(|constant| constant.splat_value());
    if node.is_gpu_constant(0) {
        Some("it swaps a constant base with the exponent")
    } else if exponent.is_some_and(keeps_sign) {
        None
    } else {
        Some("it gives no power of a negative number")
    }
}

/// An operand that is a constant is read by other code than one that is computed.
fn constant_flaw(node: &Node<'_>) -> Option<&'static str> {
    let at = (0..2).find(|&at| node.is_gpu_constant(at))?;
    let (constant, computed, whole) = (node.sizes(at), node.sizes(1 - at), node.result().shape()?);
    if shape::count(constant) == 1 {
        return None;
    }
    let is_float = node.operand(at).dtype().is_none_or(DType::is_float);
    let varies_along_batch = constant.len() == whole.len() && constant[0] > 1;
    let aligned = shape::with_rank(computed, whole.len());
    Some(if as_image(computed) != as_image(&aligned) {
        "it does not align an operand of a lower rank with a constant"
    } else if is_float && varies_along_batch && whole.len() < 4 {
        "it takes the first axis of a constant for the wrong one"
    } else if varies_along_batch && aligned[0] == 1 {
        "it does not repeat an operand for a batch of constants"
    } else if !is_float && constant.len() != whole.len() {
        "it misaligns constant integers of a lower rank"
    } else if !is_float && at == 0 && !commutes(node) {
        "it swaps the operands if the first is constant integers"
    } else {
        return None;
    })
}

fn commutes(node: &Node<'_>) -> bool {
    match node.op.kind.computes {
        Some(Computes::Binary(function)) => BinaryFn::is_commutative(function),
        Some(Computes::Compare(comparison)) => {
            matches!(comparison, Comparison::Eq | Comparison::Ne)
        }
        _ => false,
    }
}
