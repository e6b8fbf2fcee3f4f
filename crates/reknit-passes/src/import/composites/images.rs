//! The composites that work on images, which LiteRT wants with their channels last.

use reknit_tensor::{Tensor, WindowAxis};

use super::named::{attr, only_input};
use crate::{import::stablehlo::build::padded, prelude::*, shared::layers};

pub(super) const RULES: &[Rule] = rules![lower_average_pool_composite, lower_mirror_pad_composite];

/// The height and the width of a composite's input and of its result.
pub(super) type Sizes = [[usize; 2]; 2];

/// Applies `lower` to the input with its channels last. It is given the type that it must return.
pub(super) fn channels_last(
    cx: &Cx<'_>,
    op: &Match<hlo::Composite>,
    is_channels_first: bool,
    lower: impl FnOnce(Value, reknit_ir::Type, Sizes) -> Attempt<Value>,
) -> Rewrite {
    let input = only_input(cx, op)?;
    let (from, to) = (cx.sizes(input)?, cx.sizes(op.result)?);
    require!(from.len() == 4 && to.len() == 4, "it does not take a batch of images");
    let order = if is_channels_first { [0, 2, 3, 1] } else { [0, 1, 2, 3] };
    let (from, to) = (pick(&from, &order), pick(&to, &order));
    let sizes = [[from[1], from[2]], [to[1], to[2]]];
    require!(
        sizes.as_flattened().iter().all(|&size| (1..=i32::MAX as usize).contains(&size))
            && [from[0], from[3]] == [to[0], to[3]],
        "it changes more than a static height and width"
    );
    let lowered = lower(cx.transpose(input, &order)?, cx.ty(op.result).with_shape(&to), sizes)?;
    replace(cx.transpose(lowered, &shape::invert(&order))?)
}

/// A list for the height and the width, of which PyTorch lets one number stand for both.
fn pair(op: &hlo::Composite, name: &str) -> Attempt<[usize; 2]> {
    let list = attr::<Dims>(op, name).or_else(|_| attr(op, name).map(|both: usize| dims![both]))?;
    match list[..] {
        [both] if both <= i32::MAX as usize => Ok([both; 2]),
        [rows, columns] if rows.max(columns) <= i32::MAX as usize => Ok([rows, columns]),
        _ => Err(blocked!("its `{name}` is not a pair")),
    }
}

fn edge_sizes(cx: &Cx<'_>, [rows, columns]: [Edge; 2]) -> Value {
    cx.i32s(&[4, 2], [0, 0, rows.low, rows.high, columns.low, columns.high, 0, 0])
}

/// `composite "aten.avg_pool2d.default"` → `average_pool_2d`, with a pad before it and factors
/// after it where PyTorch counts other elements than LiteRT does.
fn lower_average_pool_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "aten.avg_pool2d.default");
    let (kernel, stride, margin) =
        (pair(&op, "kernel_size")?, pair(&op, "stride")?, pair(&op, "padding")?);
    let counts_padding: bool = attr(&op, "count_include_pad")?;
    let divisor = attr::<i64>(&op, "divisor_override").ok();
    channels_last(cx, &op, true, |mut input, ty, [from, to]| {
        // In `ceil_mode` the last window may reach past the padding.
        let window = [0, 1].map(|at| {
            let (low, reach) = (margin[at] as i64, ((to[at] - 1) * stride[at] + kernel[at]) as i64);
            let padding = Edge { low, high: low.max(reach - low - from[at] as i64), interior: 0 };
            WindowAxis { size: kernel[at], stride: stride[at], dilation: 1, padding }
        });
        let gives = |at: usize, padding: Edge| {
            padding.low == window[at].padding.low
                && WindowAxis { padding, ..window[at] }.positions(from[at]) == Some(to[at])
        };
        require!(
            (0..2).all(|at| gives(at, window[at].padding) && margin[at] < kernel[at]),
            "its result does not have the size that its window gives"
        );
        // LiteRT's own padding is left out of the count.
        let counts_alike = !counts_padding && divisor.is_none();
        let (padding, is_padded) = match counts_alike {
            true if (0..2).all(|at| gives(at, Edge::default())) => (tfl::Padding::Valid, false),
            true if (0..2).all(|at| gives(at, window[at].same_padding(from[at]))) => {
                (tfl::Padding::Same, false)
            }
            _ => (tfl::Padding::Valid, true),
        };
        if is_padded {
            let edges = window.map(|axis| axis.padding);
            let sizes = padded(cx, input, &layers::image_edges(edges))?;
            let padding = edge_sizes(cx, edges);
            input = cx.build(tfl::Pad { input, padding }, ty.with_shape(&sizes));
        }
        let pool = layers::pool_2d(tfl::AveragePool2d::KIND, input, padding, window);
        let lhs = cx.build(pool, ty.clone());

        let [rows, columns] = [0, 1].map(|at| taps(window[at], from[at], to[at], counts_padding));
        let counted = rows.iter().flat_map(|row| columns.iter().map(move |column| row * column));
        let factor = |taps: i64| count(&kernel) as f64 / divisor.unwrap_or(taps) as f64;
        let factors: Vec<f64> = counted.map(factor).collect();
        // Upstream always writes the factors in `ceil_mode`. If they are ones, they go later.
        let is_ceiled = attr(&op, "ceil_mode").unwrap_or(false);
        if !is_padded || !is_ceiled && factors.iter().all(|&factor| factor == 1.0) {
            return Ok(lhs);
        }
        require!(factors.iter().all(|it| it.is_finite()), "a window counts no element");
        let rhs =
            cx.build_constant(Tensor::from_floats(DType::F32, &[1, to[0], to[1], 1], factors));
        Ok(cx.build(tfl::Mul { lhs, rhs, fused_activation_function: Activation::None }, ty))
    })
}

/// How many elements PyTorch counts at each position of a window along one axis.
fn taps(axis: WindowAxis, size: usize, positions: usize, counts_padding: bool) -> Vec<i64> {
    let margin = if counts_padding { axis.padding.low } else { 0 };
    let starts = (0..positions).map(|at| (at * axis.stride) as i64 - axis.padding.low);
    let end = |start: i64| (start + axis.size as i64).min(size as i64 + margin);
    starts.map(|start| (end(start) - start.max(-margin)).max(0)).collect()
}

/// `composite "tfl.mirror_pad"` → `mirror_pad`.
fn lower_mirror_pad_composite(cx: &Cx<'_>, op: Match<hlo::Composite>) -> Rewrite {
    guard!(op.name == "tfl.mirror_pad");
    let (mode, skipped) = match attr::<reknit_ir::SmolStr>(&op, "mode")?.as_str() {
        "REFLECT" => (tfl::Mirror::Reflect, 1),
        "SYMMETRIC" => (tfl::Mirror::Symmetric, 0),
        other => return Err(blocked!("LiteRT has no mode `{other}`")),
    };
    let &[left, right, top, bottom] = &attr::<Vec<i64>>(&op, "paddings")?[..] else {
        return Err(blocked!("it does not pad four sides"));
    };
    let edges = [(top, bottom), (left, right)].map(|(low, high)| Edge { low, high, interior: 0 });
    channels_last(cx, &op, attr(&op, "is_nchw_op")?, |input, ty, [from, to]| {
        let fits = |at: usize| {
            let mirrored = 0..=from[at] as i64 - skipped;
            [edges[at].low, edges[at].high].iter().all(|side| mirrored.contains(side))
                && edges[at].padded(from[at]) == Some(to[at])
        };
        require!((0..2).all(fits), "it crops, or pads by more than one mirror image");
        Ok(cx.build(tfl::MirrorPad { input, pad: edge_sizes(cx, edges), mode }, ty))
    })
}
