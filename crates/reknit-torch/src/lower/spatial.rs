//! The arguments that convolutions, pools and resizes have in common.

use reknit_layers::resizing::Alignment;
use reknit_tensor::WindowAxis;

use super::prelude::*;

/// The number of spatial axes that an op's name tells, as the 2 of `max_pool2d_with_indices`.
pub(super) fn spatial_rank(call: &Call<'_>) -> usize {
    let digit = call.name().chars().find_map(|letter| letter.to_digit(10));
    digit.expect("the op's name has a digit") as usize
}

/// A list with a number for each of `rank` axes. One number stands for all, and none for `default`.
pub(super) fn per_axis(
    call: &Call<'_>,
    name: &str,
    rank: usize,
    default: &[usize],
) -> Attempt<Dims> {
    let written: Vec<usize> = call.or(name, Vec::new())?;
    match if written.is_empty() { default } else { &written } {
        &[all] => Ok(Dims::from_elem(all, rank)),
        each if each.len() == rank => Ok(each.into()),
        _ => Err(blocked!("its `{name}` does not have {rank} numbers")),
    }
}

/// The window of these `sizes` by the op's `stride`, `dilation` and `padding`.
pub(super) fn window(
    call: &Call<'_>,
    sizes: &[usize],
    default_stride: &[usize],
) -> Attempt<Vec<WindowAxis>> {
    let rank = sizes.len();
    let strides = per_axis(call, "stride", rank, default_stride)?;
    let dilations = per_axis(call, "dilation", rank, &[1])?;
    require!(
        sizes
            .iter()
            .chain(&strides)
            .chain(&dilations)
            .all(|it| (1..=i32::MAX as usize).contains(it)),
        "the sizes and steps of its window must be static and positive"
    );
    let mut window: Vec<_> = (0..rank)
        .map(|at| WindowAxis {
            size: sizes[at],
            stride: strides[at],
            dilation: dilations[at],
            ..WindowAxis::UNIT
        })
        .collect();
    match call.raw("padding").and_then(|padding| padding.as_str()) {
        Some("valid") => {}
        Some("same") => window.iter_mut().for_each(|axis| axis.padding = axis.same_padding(1)),
        _ => {
            for (axis, margin) in window.iter_mut().zip(per_axis(call, "padding", rank, &[0])?) {
                axis.padding = Edge { low: margin as i64, high: margin as i64, interior: 0 };
            }
        }
    }
    Ok(window)
}

/// What `work` makes of `x` as `[batch, channels, spatial…]` with `rank` spatial axes. PyTorch also
/// takes one image without a batch.
pub(super) fn batched<'a, const N: usize>(
    x: Expr<'a>,
    rank: usize,
    work: impl FnOnce(Expr<'a>) -> Attempt<[Expr<'a>; N]>,
) -> Attempt<[Expr<'a>; N]> {
    if x.rank() == rank + 1 {
        return Ok(work(x.unsqueeze(0))?.map(|result| result.squeeze(&[0])));
    }
    require!(x.rank() == rank + 2, "its input does not have {rank} spatial axes");
    work(x)
}

pub(super) fn alignment(call: &Call<'_>) -> Attempt<Alignment> {
    Ok(if call.flag("align_corners")? { Alignment::Centers } else { Alignment::Edges })
}
