//! The version of an op, by which a runtime that is too old for it declines the file.

use std::cmp::Ordering;

use reknit_ir::{Attr, Body, Op, OpKind, QuantType, Type, tfl};
use reknit_tensor::DType;

use crate::{
    Node,
    builtin::{broadcasts, deciding_types, is_per_axis},
    gpu,
    node::rank,
};

/// A version of an op that came with some release. Older runtimes refuse a file that lists it among
/// its operator codes, even if no op has that code.
pub type Gate = (OpKind, u8);

const SINCE_2_18: Gate = (tfl::Dequantize::KIND, 6);
const SINCE_2_20: Gate = (tfl::Pad::KIND, 5);
const SINCE_2_21: Gate = (tfl::Dequantize::KIND, 7);
const SINCE_2_23: Gate = (tfl::Dequantize::KIND, 9);

impl Node<'_> {
    /// The version to write: the lowest that has all that the op uses, and that no runtime misreads.
    pub fn version(&self) -> u8 {
        let (body, op) = (self.body, &*self.op);
        let by_type = deciding_types(body, op).filter_map(|ty| op.kind.kernel.version(ty));
        by_type.fold(feature_version(body, op), u8::max).max(self.least_safe_version())
    }

    /// Below this version, some runtime would take the op and misread it.
    pub fn least_safe_version(&self) -> u8 {
        // No version stands for weights in blocks, so they take the first that came after them.
        match self.name() {
            "fully_connected" if self.has_weights_in_blocks() => 14,
            "embedding_lookup" if self.has_weights_in_blocks() => 5,
            _ => gpu::repelling_version(self).unwrap_or(1),
        }
    }

    /// Some kernels learned a form without getting a version for it, so that older runtimes load the
    /// op and then fail or abort. This keeps out the releases that were seen to do so.
    pub fn gate(&self) -> Option<Gate> {
        let input = self.operand(0);
        let storage = input.quantization().map(|quantized| quantized.storage);
        let is_16_bit = storage == Some(DType::I16);
        let broadcasts_above = |rank| self.rank() > rank && broadcasts(self.body, &self.op);
        Some(match self.name() {
            "div" | "maximum" | "minimum" if broadcasts_above(5) => SINCE_2_23,
            "equal" | "not_equal" | "greater" | "greater_equal" | "less" | "less_equal"
            | "floor_div" | "floor_mod" | "pow" | "prelu" | "squared_difference"
                if broadcasts_above(4) =>
            {
                SINCE_2_23
            }
            "greater" if is_16_bit => SINCE_2_23,
            "div" | "prelu" if is_16_bit => SINCE_2_21,
            "div" if storage == Some(DType::I8) => SINCE_2_20,
            "gelu" if is_16_bit => SINCE_2_20,
            "sum" if is_16_bit && input.element() != self.result().element() => SINCE_2_20,
            "sub" if broadcasts_above(5) => SINCE_2_18,
            "mul" if broadcasts_above(4) && !self.has_fast_broadcast() => SINCE_2_18,
            _ => return None,
        })
    }

    /// Whether a product gets the kernel that takes any rank. That is for floats and 8-bit values,
    /// where each operand is repeated along at most one run of axes.
    fn has_fast_broadcast(&self) -> bool {
        let sizes = |at| self.sizes(at).iter().rev().chain(std::iter::repeat(&1));
        let pairs = sizes(0).zip(sizes(1)).take(self.rank()).filter(|&pair| pair != (&1, &1));
        let mut runs: Vec<_> = pairs.map(|(lhs, rhs)| lhs.cmp(rhs)).collect();
        runs.dedup();
        let count = |order| runs.iter().filter(|&&run| run == order).count();
        matches!(self.operand(0).storage(), Some(DType::F32 | DType::I8 | DType::U8))
            && count(Ordering::Less).max(count(Ordering::Greater)) <= 1
    }

    /// Weights in blocks have a plain type, as their scales lie beside them.
    pub(crate) fn has_weights_in_blocks(&self) -> bool {
        self.operand(1).dtype() == Some(DType::I4)
    }
}

/// The lowest version that has what the op uses beyond the type that picks its kernel.
pub fn feature_version(body: &Body, op: &Op) -> u8 {
    let operand = |index: usize| op.operands.get(index).map_or(&Type::None, |&it| &body[it]);
    let is_hybrid =
        |filter| operand(0).dtype().is_some() && operand(filter).quantization().is_some();
    let is_int4 = |index| operand(index).storage() == Some(DType::I4);
    let int = |name| op.attrs.get(name).and_then(Attr::to_int).unwrap_or(0);
    let depth = |ty: &Type| ty.shape().and_then(|shape| shape.last().copied());
    let scale =
        |ty: &Type| ty.quantization().and_then(QuantType::per_tensor).map_or(f64::NAN, |it| it.0);
    let result = op.results.first().map_or(&Type::None, |&it| &body[it]);
    let rank = rank(result).max(rank(operand(0)));
    match op.kind.name {
        "tfl.conv_2d" | "tfl.depthwise_conv_2d" if is_int4(1) => 7,
        "tfl.conv_2d" if depth(operand(0)) != depth(operand(1)) => 6,
        "tfl.conv_2d" if is_hybrid(1) => {
            if is_per_axis(operand(1)) {
                5
            } else {
                2
            }
        }
        "tfl.depthwise_conv_2d" if is_hybrid(1) => {
            if is_per_axis(operand(1)) {
                6
            } else {
                4
            }
        }
        "tfl.depthwise_conv_2d" if int("dilation_h_factor").max(int("dilation_w_factor")) > 1 => 2,
        "tfl.fully_connected" if is_int4(1) && result.storage() == Some(DType::I16) => 13,
        "tfl.fully_connected" if is_hybrid(1) && is_per_axis(operand(1)) => 12,
        "tfl.fully_connected" if is_int4(1) => 10,
        "tfl.fully_connected" if is_hybrid(1) && int("asymmetric_quantize_inputs") != 0 => 9,
        "tfl.fully_connected" if int("keep_num_dims") != 0 => 5,
        "tfl.fully_connected" if is_hybrid(1) => 3,
        "tfl.embedding_lookup" if is_int4(1) || is_per_axis(operand(1)) => 4,
        "tfl.batch_matmul" if is_hybrid(1) && int("asymmetric_quantize_inputs") != 0 => 4,
        "tfl.transpose_conv" if op.activation() != tfl::Activation::None => 4,
        "tfl.transpose_conv" if *operand(3) != Type::None => 3,
        "tfl.resize_bilinear" if int("half_pixel_centers") != 0 => 3,
        "tfl.resize_nearest_neighbor"
            if int("half_pixel_centers") != 0 || int("align_corners") != 0 =>
        {
            3
        }
        "tfl.space_to_batch_nd" | "tfl.batch_to_space_nd" if rank != 4 => 3,
        "tfl.strided_slice" if int("offset") != 0 => 8,
        "tfl.strided_slice" if int("ellipsis_mask") != 0 || int("new_axis_mask") != 0 => 6,
        "tfl.dynamic_update_slice" if operand(2).dtype() == Some(DType::I64) => 2,
        "tfl.fake_quant" if int("narrow_range") != 0 => 2,
        "tfl.basic_lstm" => 2,
        "tfl.mul" if scale(operand(0)) * scale(operand(1)) >= scale(result) => 3,
        "tfl.div" if rank > 4 && broadcasts(body, op) => 2,
        "tfl.sub" | "tfl.maximum" | "tfl.minimum" if rank > 4 && broadcasts(body, op) => 3,
        "tfl.transpose" if rank > 5 => 6,
        "tfl.transpose" | "tfl.pad" | "tfl.padv2" | "tfl.strided_slice" if rank > 4 => 4,
        "tfl.slice" if rank > 4 => 5,
        "tfl.gather" if int("batch_dims") != 0 => 5,
        "tfl.quantize" if is_per_axis(result) => 3,
        "tfl.dequantize" if is_per_axis(operand(0)) => 5,
        _ => 1,
    }
}
