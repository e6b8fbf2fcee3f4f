//! The quantization that a model spells out with scales and zero points.
//!
//! Where LiteRT has a type for it, it becomes `quantize` and `dequantize`, which `fuse-integers` takes
//! into the ops between. Any other is computed in floats.

use reknit_ir::QuantType;
use reknit_passes::shared::{
    layers::dense,
    quantized::{require_weights, signed_bytes},
};

use crate::prelude::*;

/// The real numbers `scale · (n − zero_point)`, for each integer `n` in `range`.
#[derive(Clone, Copy)]
pub struct Steps<'a> {
    /// Floats: a vector along `axis`, or else a tensor that broadcasts.
    pub scales: Expr<'a>,
    /// Floats, in the shape of `scales`.
    pub zero_points: Expr<'a>,
    pub axis: Option<usize>,
    pub range: (i64, i64),
    /// Whether a number is divided by its scale, and not multiplied by the reciprocal. Ties depend on that.
    pub divides: bool,
}

impl<'a> Steps<'a> {
    /// The number of the step nearest to each of `x`, as a float.
    pub fn quantize(self, x: Expr<'a>) -> Expr<'a> {
        let [scales, zero_points] = self.aligned_with(x);
        let ratio = if self.divides { x / scales } else { x * (1.0 / scales) };
        (ratio.round() + zero_points).max(self.range.0).min(self.range.1)
    }

    /// The real numbers that `stored` stands for.
    pub fn dequantize(self, stored: Expr<'a>) -> Expr<'a> {
        let [scales, zero_points] = self.aligned_with(stored);
        let in_floats = |_| (stored.cast(DType::F32) - zero_points) * scales;
        self.stored_weights(stored).map_or_else(in_floats, |weights| dequantized(stored, weights))
    }

    /// `x`, rounded to its nearest steps.
    pub fn round(self, x: Expr<'a>) -> Expr<'a> {
        let cx = x.cx();
        let is_activation = cx.constant(x.value).is_err();
        let Some(element) =
            self.in_signed_bytes().ok().filter(|it| is_activation && it.axis.is_none())
        else {
            return self.dequantize(self.quantize(x));
        };
        // The kernel keeps only to the range of a byte.
        let mut clamped = x;
        if self.range.1 - self.range.0 < 255 {
            let [low, high] = [self.range.0, self.range.1]
                .map(|end| (end as f64 - self.zero_points) * self.scales);
            clamped = x.max(low).min(high);
        }
        dequantized(x, cx.quantize(clamped.value, cx.ty(x.value).with_element(element)))
    }

    /// A dense layer without a bias, on the `stored` matrix of these steps. Its kernel rounds each row of
    /// `x` to 8 bits by that row's own range, and multiplies integers.
    pub fn dense_on_integers(self, x: Expr<'a>, stored: Expr<'a>) -> Attempt<tfl::FullyConnected> {
        let filter = self
            .stored_weights(stored)
            .map_err(|_| blocked!("its weights are no constant bytes"))?;
        require_weights(x.cx(), filter, 0)?;
        let layer = dense(x.cx(), x.value, filter, x.rank() > 2);
        Ok(tfl::FullyConnected { asymmetric_quantize_inputs: Some(true), ..layer })
    }

    /// The scales and the zero points, in a shape that broadcasts against `x`.
    fn aligned_with(self, x: Expr<'a>) -> [Expr<'a>; 2] {
        [self.scales, self.zero_points]
            .map(|it| self.axis.map_or(it, |axis| it.along(axis, x.rank())))
    }

    /// What is taken from the number of a step, so that it fits a signed byte.
    fn shift(self) -> Attempt<i64> {
        match self.range {
            (-128.., ..=127) => Ok(0),
            (0.., ..=255) => Ok(128),
            _ => Err(NoMatch),
        }
    }

    /// The type that holds these steps, if they are constants, and few enough.
    fn in_signed_bytes(self) -> Attempt<QuantType> {
        let (cx, scales) = (self.scales.cx(), self.scales);
        let zero_points = self.zero_points - self.shift()?;
        let holds = |truth: Expr<'_>| cx.holds(truth.value, Property::NonZero);
        guard!(holds(scales.gt(0.0)) && cx.holds(scales.value, Property::Finite));
        guard!(holds(zero_points.eq(zero_points.round().max(-128).min(127))));
        let channels = count(&scales.sizes());
        guard!(channels == 1 || self.axis.is_some() && channels > 1);
        signed_bytes(scales, zero_points, self.axis.unwrap_or(0))
    }

    /// The constant `stored` as a quantized one.
    fn stored_weights(self, stored: Expr<'a>) -> Attempt<Value> {
        let cx = stored.cx();
        cx.constant(stored.value)?;
        let ty = cx.ty(stored.value).with_element(self.in_signed_bytes()?);
        let bytes = match self.shift()? {
            0 => stored,
            shift => stored.cast(DType::I32) - shift,
        };
        cx.build_constant_as(cx.constant(bytes.cast(DType::I8).value)?, &ty)
    }
}

fn dequantized(like: Expr<'_>, input: Value) -> Expr<'_> {
    let cx = like.cx();
    like.with(cx.build(tfl::Dequantize { input }, cx.ty(like.value).with_element(DType::F32)))
}
