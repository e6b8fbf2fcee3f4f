//! The recipes for a filter's scales and stored values.

use reknit_ir::{Attr, Attrs, Constant, IntoOp, QuantType, Type, Values, own};
use reknit_passes::prelude::*;
use reknit_rewrite::{Eagerness, Tuning};
use reknit_tensor::Tensor;

use super::integers::quantized;

/// XNNPACK takes only multiples of this.
pub(super) const BLOCK: usize = 32;
/// A channel of zeros still needs a scale that kernels accept.
const MIN_SCALE: f64 = 1e-12;

/// A constant of floats that is to be stored in fewer bits.
#[derive(Clone, Copy)]
pub(super) struct Filter<'a> {
    pub(super) weights: Value,
    /// That of its channels or rows.
    pub(super) axis: usize,
    pub(super) tuning: Option<&'a Tuning>,
    /// What each column of a matrix is multiplied by first. Only a tuned one has this.
    pub(super) stretch: Option<Value>,
}

impl<'a> Filter<'a> {
    /// The filter that is this operand.
    pub(super) fn new(cx: &Cx<'a>, operand: Value, axis: usize) -> Attempt<Filter<'a>> {
        let tuning = cx.tuning(operand).filter(|_| axis == 0);
        Ok(Filter { weights: float_constant(cx, operand)?, axis, tuning, stretch: None })
    }

    fn feedback(self) -> Option<&'a [Constant; 2]> {
        self.tuning?.feedback.as_ref()
    }

    fn stretched(self, cx: &Cx<'_>) -> Attempt<Value> {
        self.stretch.map_or(Ok(self.weights), |it| cx.binary(BinaryFn::Mul, self.weights, it))
    }

    /// The greatest magnitude of each channel.
    pub(super) fn peaks(self, cx: &Cx<'_>) -> Attempt<Value> {
        let ty = cx.ty(self.weights).with_shape(&[cx.shape(self.weights)?[self.axis]]);
        let others = (0..cx.rank(self.weights)?).filter(|&axis| axis != self.axis);
        let channels_first = [self.axis].into_iter().chain(others).collect();
        let weights = cx.constant(self.stretched(cx)?)?.transposed(channels_first);
        let peaks = own::Peaks { input: cx.build_constant(weights) };
        cx.fold(&peaks.into_op(), &ty, Eagerness::Insistent)
    }

    pub(super) fn per_channel(self, cx: &Cx<'_>) -> Attempt<Value> {
        self.symmetric(cx, self.peaks(cx)?)
    }

    /// The weights in 8 bits, such that each of `peaks` becomes 127.
    pub(super) fn symmetric(self, cx: &Cx<'_>, peaks: Value) -> Attempt<Value> {
        let Filter { weights, axis, .. } = self;
        let scales = cx.binary(BinaryFn::Div, peaks, cx.scalar(peaks, 127.0)?)?;
        let scales = cx.binary(BinaryFn::Max, scales, cx.scalar(peaks, MIN_SCALE)?)?;
        let quantization = quantization(cx, scales, axis, DType::I8, (-127, 127))?;
        let (ty, shape) = (cx.ty(weights).with_element(quantization), cx.shape(weights)?);
        let has_window = matches!(shape[..], [_, height, width, _] if height * width > 1);
        let stored =
            if self.feedback().is_some() || (shape.len(), axis) == (2, 0) && !shape.contains(&0) {
                let scales = cx.reshape(scales, &[shape[0], 1])?;
                cx.reshape(self.by_rows(cx, scales, DType::I8, (-127, 127))?, &shape)?
            } else if has_window && [0, 3].contains(&axis) {
                let round = own::RoundFilter { filter: weights, scales, axis }.into_op();
                cx.fold(&round, &ty.with_element(DType::I8), Eagerness::Insistent)?
            } else {
                quantized(cx, weights, ty.clone())
            };
        cx.build_constant_as(cx.constant(stored)?, &ty)
    }

    /// The stored values, as a matrix. `scales` has a row for each channel.
    fn by_rows(
        self,
        cx: &Cx<'_>,
        scales: Value,
        storage: DType,
        (low, high): (i64, i64),
    ) -> Attempt<Value> {
        let Some([order, shares]) = self.feedback() else {
            let round =
                own::RoundRows { weights: self.stretched(cx)?, scales, low, high }.into_op();
            return cx.fold(
                &round,
                &cx.ty(self.weights).with_element(storage),
                Eagerness::Insistent,
            );
        };
        let matrix = [cx.shape(self.weights)?[0], order.count()];
        let ones = || cx.build_constant(Tensor::splat(DType::F32, &matrix[1..], 1.0));
        let round = own::RoundMatrix {
            weights: cx.reshape(self.weights, &matrix)?,
            scales,
            order: cx.build_constant(order.clone()),
            shares: cx.build_constant(shares.clone()),
            stretch: self.stretch.unwrap_or_else(ones),
            low,
            high,
        };
        cx.fold(&round.into_op(), &Type::tensor(&matrix, storage), Eagerness::Insistent)
    }

    /// A matrix in 4 bits, with a scale in `f16` for each [`BLOCK`] of a row.
    pub(super) fn in_blocks(self, cx: &Cx<'_>) -> Attempt<Value> {
        /// The tag of quantization by blocks in the schema.
        const BY_BLOCKS: i64 = 2;
        const RANGE: (i64, i64) = (-8, 7);
        let scales = self.scales_of_blocks(cx)?;
        let (input, sizes) = (self.by_rows(cx, scales, DType::I4, RANGE)?, cx.shape(self.weights)?);
        let ty = Type::tensor(&[sizes[0], sizes[1] / 2], DType::U8);
        let stored = cx.fold(&own::PackNibbles { input }.into_op(), &ty, Eagerness::Insistent)?;
        let int = |value| Attr::Int(value, DType::I32);
        let dict = |entries: &[(&str, Attr)]| {
            entries.iter().map(|(key, it)| ((*key).into(), it.clone())).collect::<Attrs>()
        };
        let details = dict(&[
            ("scales", int(0)),
            ("zero_points", int(-1)),
            ("block_size", int(BLOCK as i64)),
        ]);
        let quantization =
            dict(&[("details_type", int(BY_BLOCKS)), ("details", Attr::Dict(details))]);
        let encoded = tfl::EncodedConst {
            bytes: cx.build_constant(cx.constant(stored)?),
            parameters: Values::from_elem(scales, 1),
            encoding: Some(dict(&[("quantization", Attr::Dict(quantization))])),
        };
        Ok(cx.build(encoded.into_op(), cx.ty(self.weights).with_element(DType::I4)))
    }

    fn scales_of_blocks(self, cx: &Cx<'_>) -> Attempt<Value> {
        const LEAST_F16: f64 = 6e-8;
        let &[rows, depth] = &cx.shape(self.weights)?[..] else { return Err(NoMatch) };
        let mut importance = match self.tuning {
            Some(tuning) => cx.build_constant(tuning.importance.clone()),
            None => cx.build_constant(Tensor::splat(DType::F32, &[depth], 1.0)),
        };
        if let Some(stretch) = self.stretch {
            importance =
                cx.binary(BinaryFn::Div, importance, cx.unary(UnaryFn::Square, stretch)?)?;
        }
        let fit = own::FitScales { weights: self.stretched(cx)?, importance }.into_op();
        let scales =
            cx.fold(&fit, &Type::tensor(&[rows, depth / BLOCK], DType::F32), Eagerness::Insistent)?;
        let scales = cx.binary(BinaryFn::Max, scales, cx.scalar(scales, LEAST_F16)?)?;
        let scales =
            cx.binary(BinaryFn::Min, scales, cx.scalar(scales, DType::F16.greatest_finite())?)?;
        Ok(cx.cast(scales, DType::F16))
    }
}

fn quantization(
    cx: &Cx<'_>,
    scales: Value,
    axis: usize,
    storage: DType,
    range: (i64, i64),
) -> Attempt<QuantType> {
    Ok(QuantType {
        storage,
        expressed: DType::F32,
        range,
        axis: Some(axis),
        scales: cx.constant(cx.cast(scales, DType::F64))?,
        zero_points: Tensor::splat(DType::I64, &cx.shape(scales)?, 0.0).into(),
    })
}

/// `value` as a constant of `f32`, even if the model keeps it in a smaller form.
pub(super) fn float_constant(cx: &Cx<'_>, value: Value) -> Attempt<Value> {
    guard!(cx.ty(value).dtype() == Some(DType::F32));
    match cx.def::<tfl::Dequantize>(value) {
        Ok(op) => cx.fold(&cx.body()[op.id], &cx.ty(value), Eagerness::Insistent),
        Err(_) => cx.constant(value).map(|_| value),
    }
}
