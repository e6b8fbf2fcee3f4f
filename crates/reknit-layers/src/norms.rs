//! Normalization by a mean and a deviation.

use crate::prelude::*;

/// What a tensor is normalized by. Both broadcast to it.
#[derive(Clone, Copy)]
pub struct Moments<'a> {
    pub mean: Expr<'a>,
    /// The reciprocal of the deviation.
    pub scale: Expr<'a>,
}

impl<'a> Moments<'a> {
    pub fn new(mean: Expr<'a>, variance: Expr<'a>, epsilon: f64) -> Moments<'a> {
        Moments { mean, scale: (variance + epsilon).map(UnaryFn::Rsqrt) }
    }

    /// The moments of `x` itself along `axes`.
    pub fn of(x: Expr<'a>, axes: &[usize], epsilon: f64) -> Moments<'a> {
        let mean = x.mean(axes, true);
        let deviation = x - mean;
        Moments::new(mean, (deviation * deviation).mean(axes, true), epsilon)
    }

    pub fn normalize(self, x: Expr<'a>) -> Expr<'a> {
        (x - self.mean) * self.scale
    }

    /// [`affine`] of the normalized `x`, as one product and one sum. Where the moments are weights, the
    /// layer before can absorb those.
    pub fn apply_stored(
        self,
        x: Expr<'a>,
        weight: Option<Expr<'a>>,
        bias: Option<Expr<'a>>,
    ) -> Expr<'a> {
        let scale = affine(self.scale, weight, None);
        x * scale + affine(-self.mean, Some(scale), bias)
    }
}

/// `x · weight + bias`, of which either may be left out.
pub fn affine<'a>(x: Expr<'a>, weight: Option<Expr<'a>>, bias: Option<Expr<'a>>) -> Expr<'a> {
    let scaled = weight.map_or(x, |weight| x * weight);
    bias.map_or(scaled, |bias| scaled + bias)
}

pub fn rms_norm<'a>(x: Expr<'a>, axes: &[usize], epsilon: f64) -> Expr<'a> {
    x * (x.square().mean(axes, true) + epsilon).map(UnaryFn::Rsqrt)
}

/// Normalizes each of so many groups of channels, in each item of the batch.
pub fn group_norm(x: Expr<'_>, groups: usize, epsilon: f64) -> (Expr<'_>, Moments<'_>) {
    let channels = x.size(1).floor_div(groups);
    // A group of one channel needs no reshape, so it can stay in the layout of the layers around it.
    let grouped = if channels.known() == Some(1) && x.rank() > 2 {
        x
    } else {
        x.reshape([
            x.size(0),
            groups.into(),
            channels * x.count_along(&(2..x.rank()).collect::<Dims>()),
        ])
    };
    let moments = Moments::of(grouped, &(2..grouped.rank()).collect::<Dims>(), epsilon);
    (moments.normalize(grouped).reshape(x.shape()), moments)
}
