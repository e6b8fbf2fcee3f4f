//! TensorFlow spells a dilated convolution as a plain one, between `SpaceToBatchND` and its inverse.

use reknit_ir::DYNAMIC;

use super::convolution::with_window;
use crate::prelude::*;

pub(super) const RULES: &[Rule] = rules![recognize_dilation];

reknit_ir::families! {
    /// A convolution that takes dilations.
    Convolution = |kind| [tf::Conv2d::KIND, tf::DepthwiseConv2dNative::KIND, tf::Conv3d::KIND].contains(&kind);
}

/// `BatchToSpaceND(conv(SpaceToBatchND(x)))` → a dilated `conv(x)`, also with an axis added around
/// `conv`, and a bias or a padding that is cropped again after it.
pub fn recognize_dilation(cx: &Cx<'_>, last: Match<tf::BatchToSpaceNd>) -> Rewrite {
    let bias = cx.def::<tf::BiasAdd>(last.input).ok();
    let before = bias.as_ref().map_or(last.input, |it| it.value);
    let pad = cx.def::<tf::Pad>(before).ok();
    let before = pad.as_ref().map_or(before, |it| it.input);
    let squeeze = cx.def::<tf::Squeeze>(before).ok();
    let conv = cx.def::<Convolution>(squeeze.as_ref().map_or(before, |it| it.input))?;
    let expand =
        squeeze.as_ref().map(|_| cx.def::<tf::ExpandDims>(conv.operands[0])).transpose()?;
    let first =
        cx.def::<tf::SpaceToBatchNd>(expand.as_ref().map_or(conv.operands[0], |it| it.input))?;
    [last.input, before, conv.result].into_iter().try_for_each(|it| cx.require_one_user(it))?;

    let (from, to, block) =
        (cx.sizes(first.input)?, cx.sizes(last.result)?, cx.ints(first.block_shape)?);
    let (padding, crops) = (cx.ints(first.paddings)?, cx.ints(last.crops)?);
    let added = pad.map_or(Ok(vec![0; 2 * from.len()]), |it| cx.ints(it.padding))?;
    guard!(cx.is_float(last.result) && block == cx.ints(last.block_shape)?);
    guard!(block.len() < from.len() && block.iter().all(|it| (1..=i32::MAX.into()).contains(it)));
    guard!([padding.len(), crops.len()] == [2 * block.len(); 2]);
    guard!([added.len(), 2 * to.len()] == [2 * from.len(); 2]);
    guard!(added[..2].iter().chain(&added[2 + crops.len()..]).all(|&it| it == 0));
    let is_channels_last = |it: &Match<tf::BiasAdd>| tf::channel_axis(&cx.body()[it.id], 3) == 2;
    require!(
        bias.as_ref().is_none_or(|it| is_channels_last(it) && block.len() + 1 < from.len()),
        "the bias runs along an axis that is cut into blocks"
    );
    let unit = expand.as_ref().map(|it| cx.axis(it.dim, it.result)).transpose()?;
    if let Some(squeeze) = &squeeze {
        guard!(
            unit > Some(0)
                && shape::axes(&squeeze.squeeze_dims.0, from.len() + 1).as_deref()
                    == Some(unit.as_slice())
        );
    }
    let with_unit = |sizes: &[usize]| {
        unit.map_or(sizes.into(), |at| concat(&[&sizes[..at], &[1], &sizes[at..]]))
    };

    let mut window = tf::Window::of(&conv, &with_unit(&from), Some(&cx.shape(conv.operands[1])?))?;
    require!(
        window.is_channels_last()
            && !window.is_same
            && window
                .axes
                .iter()
                .all(|it| (it.stride, it.dilation, it.padding) == (1, 1, Edge::default())),
        "the convolution has strides, dilations or a padding of its own"
    );
    for (at, &dilation) in block.iter().enumerate() {
        let axis = window
            .axes
            .get_mut(at + usize::from(unit.is_some_and(|it| it <= at + 1)))
            .ok_or(NoMatch)?;
        let [low, high] = [2 * at, 2 * at + 1]
            .map(|end| crops[end].saturating_sub(added[end + 2].saturating_mul(dilation)));
        require!(low.min(high) >= 0, "the zeros that are put around its result stay");
        axis.dilation = dilation as usize;
        axis.padding = Edge {
            low: padding[2 * at].saturating_sub(low),
            high: padding[2 * at + 1].saturating_sub(high),
            interior: 0,
        };
    }
    let made = window.result_shape(&with_unit(&from), with_unit(&to)[window.axes.len() + 1]);
    guard!(
        made.iter()
            .zip(with_unit(&to))
            .all(|(&made, wanted)| made == wanted || made.max(wanted) == DYNAMIC)
    );

    let again = |id: reknit_ir::OpId, input, sizes: &[usize]| {
        cx.build(cx.body()[id].with_operand(0, input), cx.ty(last.result).with_shape(sizes))
    };
    let input = expand.map_or(first.input, |it| again(it.id, first.input, &with_unit(&from)));
    let dilated = with_window(&conv.with_operand(0, input), &with_unit(&from), &window.axes)?;
    let result = cx.build(dilated, cx.ty(last.result).with_shape(&with_unit(&to)));
    let result = squeeze.map_or(result, |it| again(it.id, result, &to));
    replace(bias.map_or(result, |it| again(it.id, result, &to)))
}
