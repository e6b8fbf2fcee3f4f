use reknit_ir::DYNAMIC;
use reknit_tensor::{DotDims, Tensor, WindowAxis};

use super::{
    sliding,
    window::{self, Windowed},
};
use crate::{
    prelude::*,
    shared::{
        dynamic,
        expr::{Expr, Size},
        layers,
        slices::{self, Cut},
    },
};

pub const RULES: &[Rule] = rules![legalize_convolution];

/// A `convolution`, in any layout → `conv_2d`, `depthwise_conv_2d`, `transpose_conv` or `conv_3d`,
/// or else a product for each element of its window.
fn legalize_convolution(cx: &Cx<'_>, op: Match<hlo::Convolution>) -> Rewrite {
    let (dims, kernel) = (&op.dimension_numbers, cx.sizes(op.rhs)?);
    require!(
        [cx.sizes(op.lhs)?.len(), kernel.len()] == [dims.input.len(); 2],
        "its layout does not match its operands"
    );
    // The gradient of a filter sums over the batch, which is then the filter's last axis.
    require!(
        !pick(&kernel, &dims.kernel[..kernel.len() - 1]).contains(&DYNAMIC),
        "the size of its filter is dynamic"
    );
    let dtype = cx.dtype(op.result).map_err(|_| blocked!("it is quantized"))?;
    let mut conv = Convolving {
        input: cx.transpose(cx.real_values(op.lhs, dtype), &dims.input)?,
        filter: cx.real_values(op.rhs, dtype),
        layout: dims.kernel.clone(),
        window: op.window(&kernel)?,
        groups: op.feature_group_count * op.batch_group_count,
    };
    conv.filter = cx.reverse(conv.filter, &pick(&dims.kernel, &op.reversed_axes()));
    if op.batch_group_count > 1 {
        conv.input = batch_groups_as_features(cx, conv.input, op.batch_group_count)?;
    }
    while conv.window.len() < 2 {
        conv.add_unit_axis(cx)?;
    }
    let is_spread = conv.window.iter().any(|axis| axis.padding.interior > 0);
    let is_dense = conv.window.iter().all(|axis| (axis.stride, axis.dilation) == (1, 1));
    let output = match conv.window[..] {
        _ if !dtype.is_float() => conv.by_taps(cx)?,
        [rows, columns] if is_spread && is_dense && conv.groups == 1 => {
            conv.transposed(cx, [rows, columns])?
        }
        [rows, columns] => conv.planar(cx, [rows, columns])?,
        [_, _, _] if conv.groups == 1 => conv.volumetric(cx)?,
        _ => conv.by_taps(cx)?,
    };
    let channels_last = dynamic::reshape(cx, output, &pick(&cx.sizes(op.result)?, &dims.output))?;
    replace(cx.transpose(channels_last, &shape::invert(&dims.output))?)
}

/// `[groups · n, …, c]` as `[n, …, groups · c]`, since each group meets its own part of the filter.
fn batch_groups_as_features(cx: &Cx<'_>, input: Value, groups: usize) -> Attempt<Value> {
    let x = Expr::new(cx, input);
    let (mut shape, last) = (x.shape(), x.rank() - 1);
    let apart =
        x.reshape([groups.into(), Size::product(&shape[..last]).floor_div(groups), shape[last]]);
    (shape[0], shape[last]) = (shape[0].floor_div(groups), shape[last] * groups);
    Ok(apart.permute(&[1, 0, 2]).reshape(shape).value)
}

struct Convolving {
    /// `[batch, spatial…, in]`.
    input: Value,
    filter: Value,
    /// The axes of `filter` that are `[out, spatial…, in / groups]`.
    layout: Dims,
    window: Vec<WindowAxis>,
    groups: usize,
}

impl Convolving {
    /// The filter with these of the axes `[out, spatial…, in / groups]`.
    fn filter(&self, cx: &Cx<'_>, axes: &[usize]) -> Attempt<Value> {
        cx.transpose(self.filter, &pick(&self.layout, axes))
    }

    fn filter_shape(&self, cx: &Cx<'_>) -> Attempt<Dims> {
        Ok(pick(&cx.sizes(self.filter)?, &self.layout))
    }

    fn add_unit_axis(&mut self, cx: &Cx<'_>) -> Attempt<()> {
        let higher = |value| {
            let mut sizes = cx.sizes(value)?;
            sizes.insert(1, 1);
            dynamic::reshape(cx, value, &sizes)
        };
        (self.input, self.filter) =
            (higher(self.input)?, higher(cx.transpose(self.filter, &self.layout)?)?);
        self.window.insert(0, WindowAxis::UNIT);
        self.layout = (0..self.window.len() + 2).collect();
        Ok(())
    }

    /// The input as the op must get it with the shape of the result, and a bias of zeros.
    fn windowed(&self, cx: &Cx<'_>) -> Attempt<(Windowed, Value)> {
        let (mut windowed, channels) =
            (window::apply(cx, self.input, &self.window, None, true)?, self.filter_shape(cx)?[0]);
        windowed.shape[self.window.len() + 1] = channels;
        Ok((windowed, cx.build_constant(Tensor::splat(cx.dtype(self.input)?, &[channels], 0.0))))
    }

    fn planar(&self, cx: &Cx<'_>, window: [WindowAxis; 2]) -> Attempt<Value> {
        let (Windowed { input, padding, shape }, bias) = self.windowed(cx)?;
        let (filter, depth_multiplier) = if self.groups > 1 && self.filter_shape(cx)?[3] == 1 {
            (self.filter(cx, &[3, 1, 2, 0])?, Some(shape[3] / self.groups))
        } else {
            (self.filter(cx, &[0, 1, 2, 3])?, None)
        };
        let conv = layers::conv_2d([input, filter, bias], padding, window, depth_multiplier);
        Ok(cx.build(conv, cx.ty(input).with_shape(&shape)))
    }

    fn volumetric(&self, cx: &Cx<'_>) -> Attempt<Value> {
        let (Windowed { input, padding, shape }, bias) = self.windowed(cx)?;
        let filter = self.filter(cx, &[1, 2, 3, 4, 0])?;
        let conv = layers::conv_3d([input, filter, bias], padding, &self.window);
        Ok(cx.build(conv, cx.ty(input).with_shape(&shape)))
    }

    /// LiteRT's op gives every position that the filter touches, or with `SAME` the middle ones.
    fn transposed(&self, cx: &Cx<'_>, window: [WindowAxis; 2]) -> Attempt<Value> {
        let mut shape = cx.sizes(self.input)?;
        require!(
            shape[1..3].iter().all(|&it| it != DYNAMIC && it > 0),
            "its height or width is dynamic or zero"
        );
        let strides = window.map(|axis| axis.padding.interior + 1);
        let mut edges = window.map(|WindowAxis { size, padding, .. }| {
            let touching = size as i64 - 1;
            Edge { low: padding.low - touching, high: padding.high - touching, interior: 0 }
        });
        let is_same = (0..2).all(|at| {
            let excess = window[at].size as i64 - strides[at] as i64;
            excess >= 0 && (-edges[at].low, -edges[at].high) == (excess / 2, excess - excess / 2)
        });
        for at in 0..2 {
            let reach = if is_same { strides[at] } else { window[at].size };
            shape[at + 1] = ((shape[at + 1] - 1).saturating_mul(strides[at])).saturating_add(reach);
            require!(
                i32::try_from(shape[at + 1].max(strides[at])).is_ok(),
                "a dimension would not fit in 32 bits"
            );
        }
        if is_same {
            edges = Default::default();
        }
        shape[3] = self.filter_shape(cx)?[0];
        let conv = tfl::TransposeConv {
            output_shape: dynamic::concatenate(
                cx,
                &[dynamic::sizes_of(cx, self.input, &[0])?, cx.dims(&shape[1..])],
                0,
            )?,
            weights: cx.reverse(self.filter(cx, &[0, 1, 2, 3])?, &[1, 2]),
            input: self.input,
            bias: cx.absent(),
            padding: if is_same { tfl::Padding::Same } else { tfl::Padding::Valid },
            stride_h: strides[0] as i32,
            stride_w: strides[1] as i32,
            fused_activation_function: Activation::None,
        };
        cx.pad(
            cx.build(conv, cx.ty(self.input).with_shape(&shape)),
            &layers::image_edges(edges),
            None,
        )
    }

    /// The sum, over the window, of a shifted input times a matrix for each group.
    fn by_taps(&self, cx: &Cx<'_>) -> Attempt<Value> {
        let Windowed { input, shape, .. } =
            window::apply(cx, self.input, &self.window, None, false)?;
        require!(
            !shape[1..].contains(&DYNAMIC) && cx.shape(self.filter).is_ok(),
            "LiteRT has no op for it, and more than its batch is dynamic"
        );
        let (filter_shape, last, groups) = (self.filter_shape(cx)?, shape.len() - 1, self.groups);
        let (places, depth, width) =
            (count(&shape[..last]), filter_shape[last], filter_shape[0] / groups);
        let filter = cx.transpose(self.filter, &self.layout)?;
        let filter = cx.reshape(filter, &[groups, width, count(&filter_shape[1..last]), depth])?;
        let mut sum: Option<Expr<'_>> = None;
        for (start, spatial) in
            sliding::taps(&self.window, &shape[1..last])?.into_iter().enumerate()
        {
            let cuts = [&[Cut::whole(shape[0])], &spatial[..], &[Cut::whole(shape[last])]].concat();
            let matrices = slices::cut_along(cx, filter, 2, Cut { start, ..Cut::whole(1) })?;
            let product = hlo::DotGeneral {
                lhs: dynamic::reshape(
                    cx,
                    slices::cut(cx, input, &cuts)?,
                    &[places, groups, depth],
                )?,
                rhs: cx.reshape(matrices, &[groups, width, depth])?,
                dot_dimension_numbers: DotDims {
                    lhs_batch: dims![1],
                    rhs_batch: dims![0],
                    lhs_contracting: dims![2],
                    rhs_contracting: dims![2],
                },
                precision_config: None,
            };
            let term =
                Expr::new(cx, cx.build(product, cx.ty(input).with_shape(&[groups, places, width])));
            sum = Some(sum.map_or(term, |sum| sum + term));
        }
        cx.transpose(sum.ok_or(NoMatch)?.value, &[1, 0, 2])
    }
}
