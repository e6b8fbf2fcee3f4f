//! The geometry of convolutions and pools.

use reknit_tensor::{Dims, Edge, Result, WindowAxis, ensure, shape};

use super::*;
use crate::{DYNAMIC, Op};

/// The axis of the channels, by the op's `data_format`.
pub fn channel_axis(op: &Op, rank: usize) -> usize {
    let format = op.attrs.get("data_format").and_then(Attr::as_str);
    if format.is_some_and(|it| it.starts_with("NC")) { 1 } else { rank.saturating_sub(1) }
}

/// How a filter or a pool slides over the spatial axes.
#[derive(Debug, Clone)]
pub struct Window {
    /// The axes of the images: batch, spatial…, channels.
    pub layout: Dims,
    /// For `SAME` and a dynamic size, the padding is left at zero.
    pub axes: Vec<WindowAxis>,
    pub is_same: bool,
}

impl Window {
    /// `filter` is the shape of a convolution's filter; a pool has its size as an attribute.
    pub fn of(op: &Op, input: &[usize], filter: Option<&[usize]>) -> Result<Window> {
        let rank = input.len();
        ensure!(
            rank > 2 && filter.is_none_or(|it| it.len() == rank),
            "the images and the filter must have one rank, of at least 3"
        );
        let channels = channel_axis(op, rank);
        let layout = shape::concat(&[&shape::other_axes(rank, &[channels]), &[channels]]);
        let spatial = &layout[1..rank - 1];
        let along = |name: &str| {
            let all = op.attrs.get(name).and_then(Attr::to_ints).unwrap_or(vec![1; rank]);
            ensure!(
                all.len() == rank && all.iter().all(|it| (1..=i32::MAX.into()).contains(it)),
                "`{name}` must be {rank} positive numbers"
            );
            ensure!(
                all[0] == 1 && all[channels] == 1,
                "`{name}` must be 1 for the batch and the channels"
            );
            Ok(spatial.iter().map(|&axis| all[axis] as usize).collect::<Dims>())
        };
        // The ops that extract patches have other names for the same.
        let [size, dilation] =
            if op.kind.has_attr("ksizes") { ["ksizes", "rates"] } else { ["ksize", "dilations"] };
        let sizes = filter.map_or_else(|| along(size), |it| Ok(it[..rank - 2].into()))?;
        let (strides, dilations) = (along("strides")?, along(dilation)?);
        let padding = op.attrs.get("padding").and_then(Attr::as_str).unwrap_or_default();
        let edges = match padding {
            "SAME" | "VALID" => vec![0; 2 * rank],
            _ => op.attrs.get("explicit_paddings").and_then(Attr::to_ints).unwrap_or_default(),
        };
        ensure!(
            edges.len() == 2 * rank
                && edges.iter().all(|it| (0..=i32::MAX.into()).contains(it))
                && [0, channels].iter().all(|at| edges[2 * at..2 * at + 2] == [0, 0]),
            "the padding must be `SAME`, `VALID`, or `EXPLICIT` and only of the spatial axes"
        );
        let is_same = padding == "SAME";
        let axis = |(at, &axis): (usize, &usize)| {
            let padding = Edge { low: edges[2 * axis], high: edges[2 * axis + 1], interior: 0 };
            let it = WindowAxis {
                size: sizes[at],
                stride: strides[at],
                dilation: dilations[at],
                padding,
            };
            let is_padded = is_same && input[axis] != DYNAMIC && it.size != DYNAMIC;
            WindowAxis {
                padding: if is_padded { it.same_padding(input[axis]) } else { padding },
                ..it
            }
        };
        Ok(Window { axes: spatial.iter().enumerate().map(axis).collect(), layout, is_same })
    }

    pub fn is_channels_last(&self) -> bool {
        shape::is_identity(&self.layout)
    }

    /// The shape of the result for images of the shape `input`.
    pub fn result_shape(&self, input: &[usize], channels: usize) -> Dims {
        let mut shape = Dims::from(input);
        for (&at, axis) in self.layout[1..].iter().zip(&self.axes) {
            shape[at] = infer::positions(*axis, input[at]).unwrap_or(0);
        }
        shape[self.layout[input.len() - 1]] = channels;
        shape
    }
}
