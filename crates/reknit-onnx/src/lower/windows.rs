//! Convolutions and pools.

use reknit_ir::DYNAMIC;
use reknit_layers::{
    activations::swish,
    convolution::Convolution,
    patches, pooling,
    reductions::{Extreme, vector_norm},
    sampling, scatter,
    windows::{extent, positions, same_padding},
};
use reknit_tensor::WindowAxis;

use super::{activations, prelude::*};

lowerings! {
    "Conv" => |node| convolve(node, node.floats()?, node.input(1)?, node.optional_input(2)?)?,
    "com.microsoft.FusedConv" => |node| {
        let y = convolve(node, node.floats()?, node.input(1)?, node.optional_input(2)?)?;
        let sum = node.optional_input(3)?.map_or(y, |residual| y + residual);
        activations::fused(node, sum, &node.or("activation_params", Vec::new())?)?
    },
    "ConvTranspose" => |node| convolve_transposed(node)?,
    "DeformConv" => |node| {
        let x = node.input_of_rank(0, 4..=4)?;
        let layer = layer(node, x, node.input(1)?, node.optional_input(3)?)?;
        let groups = node.positive("offset_group", Some(1))?;
        sampling::deformed_convolution(layer, x, node.input(2)?, node.optional_input(4)?, groups)
    },
    "CausalConvWithState" => |node| convolve_causally(node)?,
    "Col2Im" => |node| {
        let sizes: Vec<usize> = node.constant(2)?.to_ints().into_iter().map(|it| it as usize).collect();
        let planar = window(node, &sizes)?.try_into().ok().zip(node.sizes(1)?.try_into().ok());
        let (window, lengths) = planar.ok_or_else(|| blocked!("reknit converts it only for two spatial axes"))?;
        patches::overlap(node.input_of_rank(0, 3..=3)?, window, lengths)
    },

    "MaxPool" => |node| max_pool(node)?,
    "AveragePool" => |node| average_pool(node)?,
    "LpPool" => |node| {
        let (order, (x, window)) = (node.or("p", 2_i64)? as f64, pooled(node, 0.0)?);
        pooling::sum_pool(x.abs().pow(order), &with_ceiling(node, &window)?).pow(1.0 / order)
    },
    "GlobalAveragePool" => |node| node.floats()?.mean(&spatial_axes(node)?, true),
    "GlobalMaxPool" => |node| Extreme::Greatest.value(node.floats()?, &spatial_axes(node)?, true),
    "GlobalLpPool" => |node| vector_norm(node.floats()?, node.or("p", 2_i64)? as f64, &spatial_axes(node)?, true),
    "MaxUnpool" => |node| {
        let (x, window) = (node.input(0)?, window(node, &node.get::<Vec<usize>>("kernel_shape")?)?);
        require!(node.operand(2).is_none(), "runtimes disagree on what its `output_shape` means");
        require!(x.rank() == window.len() + 2, "its window does not match its input");
        let mut shape = x.shape();
        for (size, axis) in shape[2..].iter_mut().zip(window) {
            *size = (*size - 1) * axis.stride + (extent(axis) - axis.padding.low - axis.padding.high);
        }
        scatter::overwrite(x.with(0).broadcast_to(shape), node.input(1)?, x)
    },
}

fn spatial_axes(node: &Node<'_>) -> Attempt<Dims> {
    Ok((2..node.input(0)?.rank()).collect())
}

/// A list with `length` numbers, each of which is `default` if the op has none.
fn per_axis(node: &Node<'_>, name: &str, length: usize, default: usize) -> Attempt<Vec<usize>> {
    let list = node.optional::<Vec<usize>>(name)?.filter(|list| !list.is_empty());
    let list = list.unwrap_or(vec![default; length]);
    require!(list.len() == length, "its `{name}` does not have {length} numbers");
    Ok(list)
}

/// The window of these `sizes` by the op's `strides`, `dilations` and `pads`.
fn window(node: &Node<'_>, sizes: &[usize]) -> Attempt<Vec<WindowAxis>> {
    const MAX_EXTENT: usize = 1 << 20;
    let rank = sizes.len();
    require!((1..=3).contains(&rank), "it does not have one to three spatial axes");
    let (strides, dilations) =
        (per_axis(node, "strides", rank, 1)?, per_axis(node, "dilations", rank, 1)?);
    let pads = per_axis(node, "pads", 2 * rank, 0)?;
    let axis = |at: usize| {
        let (size, stride, dilation) = (sizes[at], strides[at], dilations[at]);
        let is_sane = |number: usize| (1..=MAX_EXTENT).contains(&number);
        require!(
            is_sane(size.saturating_mul(dilation)) && is_sane(stride),
            "its window is empty, or far too large"
        );
        let padding = Edge { low: pads[at] as i64, high: pads[rank + at] as i64, interior: 0 };
        Ok(WindowAxis { size, stride, dilation, padding })
    };
    (0..rank).map(axis).collect()
}

/// What `auto_pad` asks for.
#[derive(Clone, Copy, PartialEq)]
enum Padding {
    Listed,
    None,
    /// Enough that each stride has a position. An odd element goes to the end.
    SameUpper,
    SameLower,
}

fn padding(node: &Node<'_>) -> Attempt<Padding> {
    let (upper, lower) = (("SAME_UPPER", Padding::SameUpper), ("SAME_LOWER", Padding::SameLower));
    node.choice(
        "auto_pad",
        &[
            ("NOTSET", Padding::Listed),
            ("", Padding::Listed),
            ("VALID", Padding::None),
            upper,
            lower,
        ],
    )
}

/// Gives `window` the padding of `auto_pad`. Where that depends on a dynamic size, it pads `x` with `fill`.
fn pad_automatically<'a>(
    node: &Node<'a>,
    mut x: Expr<'a>,
    window: &mut [WindowAxis],
    fill: f64,
) -> Attempt<Expr<'a>> {
    require!(x.rank() == window.len() + 2, "its input does not have {} spatial axes", window.len());
    let padding = padding(node)?;
    for (window, axis) in window.iter_mut().zip(2..).filter(|_| padding != Padding::Listed) {
        window.padding = Edge::default();
        if padding == Padding::None {
            continue;
        }
        let total = same_padding(*window, x.size(axis));
        let before =
            if padding == Padding::SameUpper { total.floor_div(2) } else { total.ceil_div(2) };
        match before.known().zip(total.known()) {
            Some((low, total)) => window.padding = Edge { low, high: total - low, interior: 0 },
            None => x = x.pad_axis(axis, [before, total - before], fill),
        }
    }
    Ok(x)
}

fn layer<'a>(
    node: &Node<'a>,
    x: Expr<'a>,
    filter: Expr<'a>,
    bias: Option<Expr<'a>>,
) -> Attempt<Convolution<'a>> {
    node.ignore(&["kernel_shape"]);
    let (sizes, groups) = (filter.sizes(), node.positive("group", Some(1))?);
    require!(
        !sizes.contains(&DYNAMIC) && !sizes.contains(&0),
        "its filter is empty, or has a dynamic size"
    );
    require!(sizes.len() == x.rank() && x.rank() > 2, "its filter does not match its input");
    require!(sizes[0] % groups == 0, "its groups do not divide its filter");
    Ok(Convolution { filter, bias, window: window(node, &sizes[2..])?, groups })
}

/// `x`, of which it is now known that it has so many channels.
fn with_channels(x: Expr<'_>, channels: usize) -> Attempt<Expr<'_>> {
    let mut sizes = x.sizes();
    let own = std::mem::replace(&mut sizes[1], channels);
    require!(
        own == channels || own == DYNAMIC,
        "its input has {own} channels, and its filter takes {channels}"
    );
    Ok(x.retyped(&x.cx().ty(x.value).with_shape(&sizes)))
}

pub(super) fn convolve<'a>(
    node: &Node<'a>,
    x: Expr<'a>,
    filter: Expr<'a>,
    bias: Option<Expr<'a>>,
) -> Attempt<Expr<'a>> {
    let mut layer = layer(node, x, filter, bias)?;
    let x = with_channels(x, filter.sizes()[1] * layer.groups)?;
    let x = pad_automatically(node, x, &mut layer.window, 0.0)?;
    Ok(layer.apply(x))
}

fn convolve_transposed<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let mut layer = layer(node, node.floats()?, node.input(1)?, node.optional_input(2)?)?;
    let x = with_channels(node.floats()?, layer.filter.sizes()[0])?;
    let (rank, padding) = (layer.window.len(), padding(node)?);
    let added = per_axis(node, "output_padding", rank, 0)?;
    let lengths = node.or::<Vec<usize>>("output_shape", Vec::new())?;
    let lengths = lengths.len().checked_sub(rank).map(|leading| &lengths[leading..]);
    for (at, axis) in layer.window.iter_mut().enumerate() {
        let overhang = extent(*axis) + added[at] as i64 - axis.stride as i64;
        let cropped = match (lengths, padding) {
            (Some(lengths), _) => {
                Some((x.size(at + 2) * axis.stride + overhang - lengths[at]).require_static()?)
            }
            (None, Padding::Listed) => None,
            (None, Padding::None) => Some(0),
            (None, _) => Some(overhang.max(0)),
        };
        if let Some(total) = cropped {
            let low =
                if padding == Padding::SameUpper { total / 2 } else { total - total / 2 }.max(0);
            axis.padding = Edge { low, high: total - low, interior: 0 };
        }
        axis.padding.high -= added[at] as i64;
    }
    Ok(layer.apply_transposed(x))
}

/// A convolution of each channel with its own past, and the past that the next call needs.
fn convolve_causally<'a>(node: &Node<'a>) -> Attempt<[Expr<'a>; 2]> {
    let (x, filter) = (node.input_of_rank(0, 3..=3)?, node.input_of_rank(1, 3..=3)?);
    let &[groups @ 1..DYNAMIC, 1, size @ 1..DYNAMIC] = &filter.sizes()[..] else {
        return Err(NoMatch);
    };
    let axis =
        WindowAxis { size, dilation: node.positive("dilation", Some(1))?, ..WindowAxis::UNIT };
    let history = Size::from(extent(axis) - 1);
    let whole = match node.optional_input(3)? {
        Some(past) => Expr::concat(&[past, x], 2),
        None => x.pad_axis(2, [history, 0.into()], 0.0),
    };
    let y = Convolution { filter, bias: node.optional_input(2)?, window: vec![axis], groups }
        .apply(whole);
    let is_activated =
        node.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    Ok([if is_activated { swish(y, 1.0) } else { y }, whole.narrow(2, x.size(2), history)])
}

/// A pool's input and its window.
fn pooled<'a>(node: &Node<'a>, fill: f64) -> Attempt<(Expr<'a>, Vec<WindowAxis>)> {
    /// A pool that LiteRT has no kernel for may take an op for each tap along an axis.
    const MAX_TAPS: usize = 1024;
    let mut window = window(node, &node.get::<Vec<usize>>("kernel_shape")?)?;
    let x = pad_automatically(node, node.input(0)?, &mut window, fill)?;
    for (&window, axis) in window.iter().zip(2..) {
        let has_kernel = window.dilation == 1 && x.dtype().is_float();
        require!(has_kernel || window.size <= MAX_TAPS, "its window is wider than {MAX_TAPS}");
        let places = positions(
            if node.flag("ceil_mode")? { pooling::with_partial_last(window) } else { window },
            x.size(axis),
        );
        require!(
            places.known().is_none_or(|places| places > 0),
            "its window is larger than its input"
        );
    }
    Ok((x, window))
}

fn with_ceiling(node: &Node<'_>, window: &[WindowAxis]) -> Attempt<Vec<WindowAxis>> {
    require!(
        !node.flag("ceil_mode")? || padding(node)? != Padding::None,
        "runtimes disagree on `ceil_mode` with `VALID`"
    );
    let rounds_up = node.flag("ceil_mode")? && padding(node)? == Padding::Listed;
    Ok(window
        .iter()
        .map(|&axis| if rounds_up { pooling::with_partial_last(axis) } else { axis })
        .collect())
}

/// The maxima, and their positions among all elements of the input.
fn max_pool<'a>(node: &Node<'a>) -> Attempt<Vec<Expr<'a>>> {
    let (x, window) = pooled(node, f64::NEG_INFINITY)?;
    let (window, is_column_major) = (with_ceiling(node, &window)?, node.flag("storage_order")?);
    let values = pooling::max_pool(x, &window);
    if !node.is_used(1) || x.value != node.input(0)?.value {
        return Ok(vec![values]);
    }
    let mut indices = pooling::max_indices(x, &window);
    if is_column_major {
        let image: Vec<_> = x.shape().split_off(2).into_iter().rev().collect();
        let order: Dims = (0..image.len()).rev().collect();
        let by_columns = Expr::iota(node.cx, Size::product(&image)).reshape(image).permute(&order);
        indices = by_columns.flattened().take(0, indices);
    }
    Ok(vec![values, pooling::among_all_images(indices, x, window.len()).cast(DType::I64)])
}

fn average_pool<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let ((x, listed), counts_padding) = (pooled(node, 0.0)?, node.flag("count_include_pad")?);
    let window = with_ceiling(node, &listed)?;
    let is_plain = |axis: &WindowAxis| {
        axis.dilation == 1 && (!counts_padding || axis.padding.low == axis.padding.high)
    };
    if listed.iter().all(is_plain) && x.value == node.input(0)?.value {
        return Ok(pooling::average_pool(x, &window, counts_padding));
    }
    // The same pool, on ones wherever an element counts, gives the divisors.
    let (mut counted, mut beyond) = (window.clone(), window.clone());
    let mut ones = node.floats()?.narrow(0, 0, 1).narrow(1, 0, 1).filled(1.0);
    ones = pad_automatically(node, ones, &mut counted, counts_padding.into())?;
    for ((beyond, listed), axis) in beyond.iter_mut().zip(&listed).zip(2..) {
        let Edge { low, high, .. } = listed.padding;
        let high = high.min(beyond.padding.high);
        ones = ones.pad_axis(axis, [low, high].map(Size::from), f64::from(counts_padding));
        beyond.padding = Edge { high: beyond.padding.high - high, ..Edge::default() };
    }
    Ok(pooling::sum_pool(x, &window) / pooling::sum_pool(ones, &beyond))
}
