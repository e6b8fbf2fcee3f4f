//! The patches of a sliding window, and the gradients of convolutions and pools, which are made of those.

use reknit_layers::{
    convolution::Convolution,
    patches,
    reductions::Extreme,
    windows::{positions, same_padding},
};
use reknit_tensor::WindowAxis;

use super::{call::require_ranks, prelude::*};

pub(super) const FORMULAS: Formulas = &[
    (tf::ExtractImagePatches::KIND, extract_patches),
    (tf::ExtractVolumePatches::KIND, extract_patches),
    (tf::Conv2dBackpropFilter::KIND, filter_gradient),
    (tf::Conv3dBackpropFilterV2::KIND, filter_gradient),
    (tf::DepthwiseConv2dNativeBackpropFilter::KIND, filter_gradient),
    (tf::Conv2dBackpropInput::KIND, input_gradient),
    (tf::DepthwiseConv2dNativeBackpropInput::KIND, input_gradient),
    (tf::MaxPoolGrad::KIND, max_pool_gradient),
    (tf::MaxPool3dGrad::KIND, max_pool_gradient),
    (tf::AvgPoolGrad::KIND, average_pool_gradient),
    (tf::AvgPool3dGrad::KIND, average_pool_gradient),
];

/// An op's window over images of a given shape. `SAME` padding depends on that, and so may be dynamic.
struct Sliding<'a> {
    /// The order of the op's axes in which the channels are last.
    layout: Dims,
    /// Without their padding.
    axes: Vec<WindowAxis>,
    /// The padding of each axis, in the order of `layout`.
    edges: Vec<[Size<'a>; 2]>,
    /// The spatial sizes, with the padding.
    lengths: Vec<Size<'a>>,
}

impl<'a> Sliding<'a> {
    fn over(call: Call<'a>, images: &[Size<'a>], filter: Option<&[usize]>) -> Attempt<Sliding<'a>> {
        let sizes = Size::all_declared(images);
        let tf::Window { layout, mut axes, is_same } = tf::Window::of(call.op, &sizes, filter)?;
        let (mut edges, mut lengths) = (vec![[Size::Static(0); 2]; images.len()], Vec::new());
        for (axis, at) in axes.iter_mut().zip(1..) {
            let (length, Edge { low, high, .. }) =
                (images[layout[at]], std::mem::take(&mut axis.padding));
            edges[at] = [low.into(), high.into()];
            if is_same {
                let total = same_padding(*axis, length);
                edges[at] = [total.floor_div(2), total.ceil_div(2)];
            }
            lengths.push(length + edges[at][0] + edges[at][1]);
        }
        Ok(Sliding { layout, axes, edges, lengths })
    }

    /// `[batch, positions, taps, channels]`, with `fill` for the padding.
    fn cut(&self, images: Expr<'a>, fill: f64) -> Expr<'a> {
        patches::cut(images.permute(&self.layout).pad(&self.edges, fill), &self.axes)
    }

    /// Adds such patches up to images.
    fn paste(&self, patches: Expr<'a>) -> Expr<'a> {
        self.unpadded(patches::paste(patches, &self.axes, &self.lengths))
    }

    /// The op's images, of padded ones with the channels last.
    fn unpadded(&self, padded: Expr<'a>) -> Expr<'a> {
        let cropping = |edges: &[Size<'a>; 2]| edges.map(|edge| Size::Static(0) - edge);
        let images = padded.pad(&self.edges.iter().map(cropping).collect::<Vec<_>>(), 0.0);
        images.permute(&shape::invert(&self.layout))
    }

    /// What a layer gives, as `[batch, positions, 1, channels]`.
    fn by_position(&self, results: Expr<'a>) -> Expr<'a> {
        results.permute(&self.layout).flatten(1..self.layout.len() - 1).unsqueeze(2)
    }
}

fn extract_patches(call: Call<'_>) -> Results<'_> {
    let [images] = call.operands()?;
    let window = Sliding::over(call, &images.shape(), None)?;
    let counts =
        window.axes.iter().zip(&window.lengths).map(|(&it, &length)| positions(it, length));
    Ok(vec![window.cut(images, 0.0).flatten(2..4).regroup(1..2, counts)])
}

/// How many groups a filter of this shape makes of so many channels.
fn group_count(call: Call<'_>, filter: &[usize], channels: Size<'_>) -> Attempt<usize> {
    require!(!filter.contains(&0), "its filter is empty");
    let inputs = filter[filter.len() - 2];
    let is_depthwise = call.op.kind.name.starts_with("tf.Depthwise");
    Ok(if is_depthwise { inputs } else { (channels.require_static()? as usize / inputs).max(1) })
}

/// For each group, the product of all its patches with all its gradients.
fn filter_gradient(call: Call<'_>) -> Results<'_> {
    let ([x, _, dy], filter) = (call.operands()?, call.cx.shape(call.op.results[0])?);
    let window = Sliding::over(call, &x.shape(), Some(&filter))?;
    let (patches, dy) = (window.cut(x, 0.0), window.by_position(dy));
    let groups = group_count(call, &filter, patches.size(3))?;
    let [patches, dy] = [patches, dy].map(|it| {
        let grouped = it.flatten(0..2).regroup(2..3, [groups.into(), it.size(3).floor_div(groups)]);
        grouped.move_axis(2, 0).flatten(2..4)
    });
    Ok(vec![patches.transposed().matmul(dy).swap_axes(0, 1).reshape(filter)])
}

/// `convert-tf` takes the plain transposed convolutions, which are one builtin op.
fn input_gradient(call: Call<'_>) -> Results<'_> {
    let is_depthwise = call.op.kind != tf::Conv2dBackpropInput::KIND;
    let unless_plain = |miss| if is_depthwise { miss } else { NoMatch };
    let [sizes, filter, dy] = call.operands().map_err(unless_plain)?;
    let taps = call.cx.shape(filter.value).map_err(unless_plain)?;
    let images = call.listed_shape(sizes).map_err(unless_plain)?;
    let window = Sliding::over(call, &images, Some(&taps)).map_err(unless_plain)?;
    require_ranks(&[(filter, 4), (dy, 4)]).map_err(unless_plain)?;
    let groups = group_count(call, &taps, images[window.layout[3]]).map_err(unless_plain)?;
    let is_explicit = call.attr::<reknit_ir::SmolStr>("padding")? == "EXPLICIT";
    guard!(is_depthwise || is_explicit || groups > 1 || !shape::is_identity(&window.layout));

    let filter = if is_depthwise { filter.flatten(2..4).unsqueeze(2) } else { filter };
    let filter = filter.permute(&[3, 2, 0, 1]);
    let layer = Convolution { filter, bias: None, window: window.axes.clone(), groups };
    let mut padded =
        layer.apply_transposed(dy.permute(&window.layout).move_axis(3, 1)).move_axis(1, 3);
    // The last window may end before the images do.
    for (&length, axis) in window.lengths.iter().zip(1..) {
        padded = padded.pad_axis(axis, [0.into(), length - padded.size(axis)], 0.0);
    }
    Ok(vec![window.unpadded(padded)])
}

fn max_pool_gradient(call: Call<'_>) -> Results<'_> {
    /// In 3-D, TensorFlow takes every element this near to the maximum for one.
    const TIE: f64 = 1e-5;
    let [x, y, dy] = call.operands()?;
    let window = Sliding::over(call, &x.shape(), None)?;
    let patches = window.cut(x, f64::NEG_INFINITY);
    let is_maximum = if call.op.kind == tf::MaxPool3dGrad::KIND {
        (patches - window.by_position(y)).abs().lt(TIE)
    } else {
        Extreme::Greatest.is_first(patches, 2)
    };
    Ok(vec![window.paste(is_maximum.select(window.by_position(dy), 0.0))])
}

fn average_pool_gradient(call: Call<'_>) -> Results<'_> {
    let [sizes, dy] = call.operands()?;
    let mut images = call.listed_shape(sizes)?;
    let window = Sliding::over(call, &images, None)?;
    for axis in [0, tf::channel_axis(call.op, images.len())] {
        images[axis] = Size::Static(1);
    }
    let is_inside = window.cut(dy.with(1.0).broadcast_to(images), 0.0);
    Ok(vec![window.paste(window.by_position(dy) * (is_inside / is_inside.sum(&[2], true)))])
}
