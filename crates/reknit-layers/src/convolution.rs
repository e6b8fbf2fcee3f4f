//! Convolutions of `[batch, channels, spatial…]`, and their transposes.

use reknit_ir::{DYNAMIC, IntoOp};
use reknit_passes::import::stablehlo::build;
use reknit_tensor::{ConvDims, WindowAxis};

use crate::{
    prelude::*,
    windows::{extent, padded, positions, with_channels_last},
};

/// A layer's weights, and how they slide.
#[derive(Clone)]
pub struct Convolution<'a> {
    /// `[out, in / groups, spatial…]`, or `[in, out / groups, spatial…]` for a transposed layer.
    pub filter: Expr<'a>,
    pub bias: Option<Expr<'a>>,
    /// A transposed layer's padding is what it crops from its result.
    pub window: Vec<WindowAxis>,
    pub groups: usize,
}

impl<'a> Convolution<'a> {
    pub fn apply(self, x: Expr<'a>) -> Expr<'a> {
        self.on_images(x, |layer, x| layer.biased(layer.slide(x)))
    }

    /// The gradient of [`Convolution::apply`] by its input, plus the bias.
    pub fn apply_transposed(self, x: Expr<'a>) -> Expr<'a> {
        self.on_images(x, |layer, x| {
            let is_strided = layer.window.iter().any(|axis| axis.stride > 1);
            if is_strided && layer.groups == 1 && x.dtype().is_float() {
                layer.transposed_by_kernel(x)
            } else {
                layer.biased(layer.transposed_by_spreading(x))
            }
        })
    }

    /// Runs `work` with the channels last, on at least two spatial axes.
    fn on_images(mut self, x: Expr<'a>, work: impl Fn(&Self, Expr<'a>) -> Expr<'a>) -> Expr<'a> {
        if self.window.len() > 1 {
            return with_channels_last(x, |x| work(&self, x));
        }
        self.window.insert(0, WindowAxis::UNIT);
        self.filter = self.filter.unsqueeze(2);
        with_channels_last(x, |x| work(&self, x.unsqueeze(1)).squeeze(&[1]))
    }

    fn biased(&self, x: Expr<'a>) -> Expr<'a> {
        self.bias.map_or(x, |bias| x + bias)
    }

    fn slide(&self, x: Expr<'a>) -> Expr<'a> {
        if self.window.len() == 3 && self.groups > 1 {
            return self.slide_by_planes(x);
        }
        let (rank, window) = (x.rank(), &self.window);
        let mut sizes = x.sizes();
        for (size, axis) in sizes[1..].iter_mut().zip(window).filter(|(size, _)| **size != DYNAMIC)
        {
            *size = positions(*axis, (*size).into()).declared();
        }
        sizes[rank - 1] = self.filter.sizes()[0];
        let edges: Vec<Edge> = window.iter().map(|axis| axis.padding).collect();
        let convolution = hlo::Convolution {
            lhs: x.value,
            rhs: self.filter.value,
            dimension_numbers: ConvDims {
                input: (0..rank).collect(),
                kernel: [0].into_iter().chain(2..rank).chain([1]).collect(),
                output: (0..rank).collect(),
            },
            window_strides: Some(window.iter().map(|axis| axis.stride).collect()),
            padding: Some(build::padding(&edges)),
            lhs_dilation: None,
            rhs_dilation: Some(window.iter().map(|axis| axis.dilation).collect()),
            window_reversal: None,
            feature_group_count: self.groups,
            batch_group_count: 1,
            precision_config: None,
        };
        x.built_in(convolution, &sizes)
    }

    /// LiteRT's 3-D kernel has no groups, so this sums a 2-D convolution for each plane of the filter.
    fn slide_by_planes(&self, x: Expr<'a>) -> Expr<'a> {
        let depth = self.window[0];
        let (count, x) = (positions(depth, x.size(1)), padded(x, 1, &[depth], 0.0));
        let term = |tap: usize| {
            let planes = x.strided(1, tap * depth.dilation, count, depth.stride).flatten(0..2);
            let window = self.window[1..].to_vec();
            Convolution { filter: self.filter.at(2, tap), window, ..*self }.slide(planes)
        };
        let sum = (1..depth.size).fold(term(0), |sum, tap| sum + term(tap));
        sum.regroup(0..1, [x.size(0), count])
    }

    /// An ordinary convolution with the mirrored filter, of the input with zeros between its elements.
    fn transposed_by_spreading(&self, mut x: Expr<'a>) -> Expr<'a> {
        let mut window = self.window.clone();
        for (at, axis) in window.iter_mut().enumerate() {
            x = x.with_gaps_after(at + 1, (axis.stride - 1).into(), 0.0);
            let reach = extent(*axis) - 1;
            let (low, high) = (reach - axis.padding.low, reach - axis.padding.high);
            let padding = Edge { low, high: high - (axis.stride as i64 - 1), interior: 0 };
            *axis = WindowAxis { stride: 1, padding, ..*axis };
            if padding.low < 0 || padding.high < 0 {
                x = padded(x, at + 1, &[*axis], 0.0);
                axis.padding = Edge::default();
            }
        }
        let inputs = self.filter.size(0).floor_div(self.groups);
        let grouped = self.filter.regroup(0..1, [self.groups.into(), inputs]);
        let filter = grouped.swap_axes(1, 2).flatten(0..2);
        let filter = filter.flip(&(2..filter.rank()).collect::<Dims>());
        Convolution { filter, window, ..*self }.slide(x)
    }

    /// LiteRT's op gives every position that the filter touches, or with `SAME` the middle ones.
    fn transposed_by_kernel(&self, x: Expr<'a>) -> Expr<'a> {
        let (cx, last) = (x.cx(), x.rank() - 1);
        let is_same = self.window.iter().all(|axis| {
            let excess = extent(*axis) - axis.stride as i64;
            excess > 0 && (axis.padding.low, axis.padding.high) == (excess / 2, excess - excess / 2)
        });
        let (mut shape, mut gaps) = (x.shape(), vec![Edge::default(); 2]);
        for (size, axis) in shape[1..].iter_mut().zip(&self.window) {
            *size =
                *size * axis.stride + if is_same { 0 } else { extent(*axis) - axis.stride as i64 };
            gaps.push(Edge { interior: axis.dilation - 1, ..Edge::default() });
        }
        shape[last] = self.filter.size(1);
        let filter = self.filter.checked(cx.pad(self.filter.value, &gaps, None));
        let padding = if is_same { tfl::Padding::Same } else { tfl::Padding::Valid };
        let op = self.transposing_op(x, filter, Size::list(cx, &shape).value, padding);
        let whole = x.built_in(op, &Size::all_declared(&shape));
        if is_same {
            return self.biased(whole);
        }
        // What is added to the result holds the bias too. Cropping comes last, so that the bias fuses.
        let resized = |x, part: fn(i64) -> i64| {
            let resizing = self.window.iter().map(|&axis| {
                let Edge { low, high, .. } = axis.padding;
                WindowAxis {
                    padding: Edge { low: part(-low), high: part(-high), interior: 0 },
                    ..axis
                }
            });
            padded(x, 1, &resizing.collect::<Vec<_>>(), 0.0)
        };
        resized(self.biased(resized(whole, |edge| edge.max(0))), |edge| edge.min(0))
    }

    fn transposing_op(
        &self,
        x: Expr<'a>,
        filter: Expr<'a>,
        output_shape: Value,
        padding: tfl::Padding,
    ) -> Op {
        let (input, bias) = (x.value, x.cx().absent());
        let stride = |axis: usize| self.window[axis].stride as i32;
        if self.window.len() == 2 {
            let planar = tfl::TransposeConv {
                output_shape,
                weights: filter.permute(&[1, 2, 3, 0]).value,
                input,
                bias,
                padding,
                stride_h: stride(0),
                stride_w: stride(1),
                fused_activation_function: Activation::None,
            };
            return planar.into_op();
        }
        let volumetric = tfl::Conv3dTranspose {
            output_shape,
            filter: filter.permute(&[2, 3, 4, 1, 0]).value,
            input,
            bias,
            padding,
            stride_d: stride(0),
            stride_h: stride(1),
            stride_w: stride(2),
            dilation_d_factor: 1,
            dilation_h_factor: 1,
            dilation_w_factor: 1,
            fused_activation_function: Activation::None,
        };
        volumetric.into_op()
    }
}
