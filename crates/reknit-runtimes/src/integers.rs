//! The ops on quantized values that some runtime takes, and then fails on or computes wrongly.
//!
//! All that is asked here lies in the types, so a rule can ask before it builds the op.

use reknit_ir::{Attr, Op, OpKind, QuantType, Traits, Type, tfl};
use reknit_tensor::{DType, shape};

use crate::{
    Misreading, Node, Runtime,
    builtin::is_per_axis,
    scales::{self, Scaling},
};

/// An op, with the types that its operands and its result have or would have.
pub struct IntegerOp<'a> {
    pub op: &'a Op,
    pub operands: Vec<&'a Type>,
    pub result: &'a Type,
}

/// Why an integer kernel cannot be trusted with an op.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IntegerFault {
    SeveralScales,
    AsymmetricWeights,
    ZeroPointOf16Bits,
    UnlikeScales,
    UnscaledRelu6,
    FixedScale,
    FineResult,
    CoarseInput,
    CoarseTable,
    CoarsePositions,
    ManyClasses,
    PowersOfTwo,
    CoarseComparison,
    LongSum,
    NarrowAccumulator,
}

impl IntegerFault {
    pub fn misreading(self) -> Misreading {
        use {IntegerFault::*, Runtime::*};
        let (runtime, reason) = match self {
            SeveralScales => (Builtin, "its kernel reads only one of several scales"),
            AsymmetricWeights => (Builtin, "its kernel takes the weights' zero points for zero"),
            ZeroPointOf16Bits => (Builtin, "its 16-bit kernel takes no zero point"),
            UnlikeScales => (Builtin, "its kernel cannot change the scale"),
            UnscaledRelu6 => (Micro, "its kernel does not rescale"),
            FixedScale => (Builtin, "its kernel's result always has another scale or zero point"),
            FineResult => (Builtin, "its result is too much finer than its operands"),
            CoarseInput => (Micro, "its input's steps are too coarse for its kernel"),
            CoarseTable => (Builtin, "its 16-bit kernel's table is too coarse for these values"),
            CoarsePositions => (Builtin, "its kernel rounds the ratio of the sizes, and so drifts"),
            ManyClasses => (Micro, "its 8-bit kernel fails where 512 classes are about as likely"),
            PowersOfTwo => {
                (Builtin, "scales that are powers of two pick a kernel that only shifts")
            }
            CoarseComparison => (Builtin, "its kernel compares only to the nearest 1/256"),
            LongSum => (Builtin, "its kernel's 32-bit sum may overflow"),
            NarrowAccumulator => (Builtin, "without a 64-bit bias, its 32-bit sums may overflow"),
        };
        Misreading { runtime, reason }
    }

    /// Whether a model that must be all integers keeps the op, with a warning. It is still right on
    /// other runtimes, or for most inputs.
    pub fn is_bearable_without_floats(self) -> bool {
        use IntegerFault::*;
        matches!(self, CoarseInput | CoarseTable | CoarsePositions | ManyClasses)
    }
}

/// The scale, as the file holds it, and the zero point of a tensor that has one of each.
fn parameters(ty: &Type) -> Option<(f64, i64)> {
    let (scale, zero_point) = ty.quantization()?.per_tensor()?;
    Some((f64::from(scale as f32), zero_point))
}

fn scale(ty: &Type) -> Option<f64> {
    parameters(ty).map(|(scale, _)| scale)
}

/// How many products a layer with a filter of this shape adds up for each result.
pub fn layer_depth(kind: OpKind, filter: &[usize]) -> usize {
    match filter {
        [_, height, width, _] if kind == tfl::DepthwiseConv2d::KIND => {
            height.saturating_mul(*width)
        }
        [_, rest @ ..] => rest.iter().fold(1, |all, &size| all.saturating_mul(size)),
        [] => 0,
    }
}

fn softmax_fault(storage: DType, classes: usize) -> Option<IntegerFault> {
    match storage {
        // Micro shifts by more than 31 bits once the exponentials add up to 512.
        DType::I8 if classes >= 512 => Some(IntegerFault::ManyClasses),
        // The table ends at e⁻¹⁰, which each unlikely class then takes from the likely ones.
        DType::I16 if classes > 256 => Some(IntegerFault::CoarseTable),
        _ => None,
    }
}

impl Node<'_> {
    pub(crate) fn integer_fault(&self) -> Option<IntegerFault> {
        self.operand(self.op.kind.kernel.operand).quantization()?;
        let operands = self.op.operands.iter().map(|&operand| &self.body[operand]).collect();
        IntegerOp { op: &self.op, operands, result: self.result() }.fault()
    }
}

impl IntegerOp<'_> {
    /// None also for an op on floats, and for a hybrid one.
    pub fn fault(&self) -> Option<IntegerFault> {
        let kind = self.op.kind;
        let input = *self.operands.get(kind.kernel.operand)?;
        let storage = input.quantization()?.storage;
        let is_hybrid = kind == tfl::EmbeddingLookup::KIND && self.result.dtype().is_some();
        // These give the stored values another meaning if their types differ, on every runtime.
        let reinterprets = kind.is(Traits::MOVES) || kind == tfl::Dequantize::KIND;
        if is_hybrid || reinterprets || !(8..=16).contains(&storage.bits()) {
            return None;
        }
        if scale(self.result).is_some_and(|scale| scale <= scales::least_clamped_scale(self.op)) {
            return Some(IntegerFault::FineResult);
        }
        if let Some(layer) = tfl::layer_operands(kind) {
            return self.layer_fault(layer, storage);
        }
        let reads_scales = kind.is(Traits::ELEMENTWISE) || scales::scaling(kind, storage).is_some();
        if reads_scales && self.quantized_types().any(is_per_axis) {
            let is_placed_alike = scales::only_places(kind)
                && self.quantized_types().all(|ty| ty.element() == input.element());
            return if is_placed_alike { None } else { Some(IntegerFault::SeveralScales) };
        }
        self.scale_fault(input, storage)
            .or_else(|| self.sum_fault(input, storage))
            .or_else(|| self.resize_fault(input, storage))
    }

    fn is_any(&self, kinds: &[OpKind]) -> bool {
        kinds.contains(&self.op.kind)
    }

    fn quantized_types(&self) -> impl Iterator<Item = &Type> {
        let types = self.operands.iter().copied().chain([self.result]);
        types.filter(|ty| ty.quantization().is_some())
    }

    fn has_zero_points(&self) -> bool {
        self.quantized_types().filter_map(parameters).any(|(_, zero_point)| zero_point != 0)
    }

    fn has_one_grid(&self, input: &Type) -> bool {
        self.quantized_types().all(|ty| parameters(ty) == parameters(input))
    }

    fn layer_fault(&self, layer: tfl::LayerOperands, storage: DType) -> Option<IntegerFault> {
        let (input, filter) = (self.operands[layer.input], *self.operands.get(layer.filter)?);
        let (weights, sizes) = (filter.quantization()?, filter.shape()?);
        let channel_axis = tfl::channel_axis(self.op, layer.filter, sizes.len());
        if is_per_axis(input)
            || is_per_axis(self.result)
            || weights.axis.is_some() && weights.axis != channel_axis
        {
            return Some(IntegerFault::SeveralScales);
        }
        let takes_zero_points = weights.storage == DType::U8 && weights.axis.is_none();
        if !takes_zero_points && weights.zero_points.splat_value() != Some(0.0) {
            return Some(IntegerFault::AsymmetricWeights);
        }
        if storage == DType::I16 && self.has_zero_points() {
            return Some(IntegerFault::ZeroPointOf16Bits);
        }
        let depth = layer_depth(self.op.kind, sizes);
        if let Some(fault) = self.multiplier_fault(input, weights, depth) {
            return Some(fault);
        }
        let is_narrow = storage == DType::I16 && !self.has_room_for_sums(layer, depth);
        if is_narrow { Some(IntegerFault::NarrowAccumulator) } else { None }
    }

    /// Whether a 16-bit layer adds in 64 bits, or has so few products that 32 will do.
    fn has_room_for_sums(&self, layer: tfl::LayerOperands, depth: usize) -> bool {
        const MAX_32_BIT_DEPTH: usize = (1 << 31) / (32768 * 128);
        let bias = self.operands.get(layer.bias).and_then(|ty| ty.storage());
        let declared = match self.op.attrs.get("quantized_bias_type") {
            Some(Attr::Type(ty)) => ty.dtype().filter(|dtype| !dtype.is_float()),
            _ => None,
        };
        // Only the dense layer goes by its bias. Convolutions expect 64 bits unless they are told.
        let accumulator = match declared {
            Some(declared) => declared,
            None if self.op.kind == tfl::FullyConnected::KIND => bias.unwrap_or(DType::I32),
            None => DType::I64,
        };
        bias.is_none_or(|bias| bias == accumulator)
            && (accumulator == DType::I64 || depth < MAX_32_BIT_DEPTH)
    }

    /// Scales that are still to be computed are the quantizer's, which keeps within the limits.
    fn multiplier_fault(
        &self,
        input: &Type,
        weights: &QuantType,
        depth: usize,
    ) -> Option<IntegerFault> {
        let (scales, factor) = (weights.scales.literal()?, scale(input)? / scale(self.result)?);
        let multipliers = scales::product_multipliers(self.result.storage()?, depth);
        if !scales.all(|scale| scale * factor < multipliers.end) {
            Some(IntegerFault::FineResult)
        } else if !scales.all(|scale| scale * factor >= multipliers.start) {
            Some(IntegerFault::LongSum)
        } else {
            None
        }
    }

    fn scale_fault(&self, input: &Type, storage: DType) -> Option<IntegerFault> {
        let (kind, input_scale) = (self.op.kind, scale(input)?);
        if matches!(kind.computes, Some(reknit_ir::Computes::Compare(_))) {
            let is_exact = self.has_one_grid(input) && (1.0 / 256.0..1.0).contains(&input_scale);
            return if is_exact { None } else { Some(IntegerFault::CoarseComparison) };
        }
        let (result_scale, result_zero_point) = parameters(self.result)?;
        match scales::scaling(kind, storage) {
            Some(Scaling::Shared) if self.has_one_grid(input) => return None,
            Some(Scaling::Shared) => return Some(IntegerFault::UnlikeScales),
            Some(Scaling::Fixed(scale, zero_point))
                if self.result.storage() == Some(storage)
                    && (result_scale, result_zero_point) != (scale, zero_point) =>
            {
                return Some(IntegerFault::FixedScale);
            }
            Some(_) if storage == DType::I16 && self.has_zero_points() => {
                return Some(IntegerFault::ZeroPointOf16Bits);
            }
            _ => {}
        }
        let operand_scales: Vec<f64> = self.operands.iter().copied().filter_map(scale).collect();
        if result_scale <= scales::least_result_scale(kind, storage, &operand_scales) {
            return Some(IntegerFault::FineResult);
        }
        if kind == tfl::Relu6::KIND && storage != DType::U8 && !self.has_one_grid(input) {
            return Some(IntegerFault::UnscaledRelu6);
        }
        let coarsest_input = if storage == DType::I16 { 32767.0 / 12288.0 } else { 8.0 };
        if self.is_any(&[tfl::Logistic::KIND, tfl::Tanh::KIND]) && input_scale >= coarsest_input {
            return Some(IntegerFault::CoarseInput);
        }
        if storage == DType::I16 && self.only_shifts() {
            return Some(IntegerFault::PowersOfTwo);
        }
        // The table has an entry for every 128 steps, and the rise between two must fit 16 bits.
        if storage == DType::I16 && kind == tfl::Exp::KIND && 128.0 * input_scale > 1.0 {
            return Some(IntegerFault::CoarseTable);
        }
        None
    }

    /// Whether a 16-bit sum or difference gets the old kernel for powers of two, and needs more of
    /// it than it has: that neither broadcasts nor takes every ratio of scales.
    fn only_shifts(&self) -> bool {
        let is_power_of_two = |scale: f64| (scale.log2() - scale.log2().round()).abs() < 1e-3;
        self.is_any(&[tfl::Add::KIND, tfl::Sub::KIND])
            && self.op.attrs.get("pot_scale_int16").and_then(Attr::to_int) != Some(0)
            && self.quantized_types().filter_map(scale).all(is_power_of_two)
            && self.operands.iter().any(|&ty| ty != self.result)
    }

    /// The bilinear kernel steps through its input in whole 1024ths of a pixel.
    fn resize_fault(&self, input: &Type, storage: DType) -> Option<IntegerFault> {
        let resize = self.op.view::<tfl::ResizeBilinear>()?;
        let most_pixels = if storage == DType::I16 { 1.0 / 256.0 } else { 1.0 / 32.0 };
        let drifts = |(&from, &to): (&usize, &usize)| {
            if [from, to].contains(&shape::DYNAMIC) || from == 0 || to < 2 {
                return false;
            }
            let corner = usize::from(resize.align_corners);
            let step = 1024.0 * (from - corner) as f64 / (to - corner) as f64;
            (step.round() - step).abs() * (to - 1) as f64 / 1024.0 > most_pixels
        };
        let sizes = input.shape()?.iter().zip(self.result.shape()?);
        if sizes.skip(1).take(2).any(drifts) { Some(IntegerFault::CoarsePositions) } else { None }
    }

    fn sum_fault(&self, input: &Type, storage: DType) -> Option<IntegerFault> {
        let sizes = input.shape()?;
        let known = |size: &usize| if *size == shape::DYNAMIC { 1 } else { *size };
        let most_values = if storage == DType::I16 { 1 << 16 } else { 1 << 23 };
        // The farthest that a value can lie from zero.
        let reach =
            |ty: &Type| Some(scale(ty)? * if storage == DType::I16 { 32768.0 } else { 255.0 });
        let is_too_long = if let Some(product) = self.op.view::<tfl::BatchMatmul>() {
            let depth = known(sizes.iter().rev().nth(usize::from(product.adj_x))?);
            let other = *self.operands.get(1)?;
            if let Some(fault) = self.multiplier_fault(input, other.quantization()?, depth) {
                return Some(fault);
            }
            self.wraps_around(depth as f64 * reach(input)? * reach(other)?)
        } else if let Some(pool) = self.op.view::<tfl::AveragePool2d>() {
            i64::from(pool.filter_height) * i64::from(pool.filter_width) >= most_values as i64
        } else if self.is_any(&[tfl::Mean::KIND, tfl::Sum::KIND]) {
            let kept = self.result.shape()?;
            let count = |sizes: &[usize]| sizes.iter().map(known).fold(1, usize::saturating_mul);
            let unknown =
                |sizes: &[usize]| sizes.iter().filter(|&&size| size == shape::DYNAMIC).count();
            let terms = count(sizes) / count(kept).max(1);
            // An image of a dynamic size may well have 65,536 pixels.
            terms > most_values
                || storage == DType::I16 && unknown(sizes) > unknown(kept)
                || self.op.kind == tfl::Sum::KIND && self.wraps_around(terms as f64 * reach(input)?)
        } else if self.op.kind == tfl::Softmax::KIND {
            return softmax_fault(storage, known(sizes.last()?));
        } else if self.op.kind == tfl::LogSoftmax::KIND {
            // The exponentials are added with 12 bits before the point.
            known(sizes.last()?) >= 1 << 12
        } else {
            self.op.kind == tfl::L2Normalization::KIND
                && known(sizes.last()?) > scales::MAX_8_BIT_DEPTH
        };
        if is_too_long { Some(IntegerFault::LongSum) } else { None }
    }

    /// Whether a result of this size would pass 32 bits before the kernel clamps it.
    fn wraps_around(&self, magnitude: f64) -> bool {
        scale(self.result).is_some_and(|scale| magnitude / scale >= f64::from(i32::MAX))
    }
}
