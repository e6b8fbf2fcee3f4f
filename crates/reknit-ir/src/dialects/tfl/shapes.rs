//! The verifiers of LiteRT's ops, and the geometry that they share with kernels.

use reknit_tensor::{Dims, Error, Result, WindowAxis, ensure, shape};

use super::*;
use crate::{
    AttrCodec, Op,
    interfaces::Affine,
    verify::{self, Checked},
};

/// The window of a 2-D convolution or pooling op, over the height and the width.
pub struct Window2d(pub [WindowAxis; 2]);

impl Window2d {
    /// `filter` is the shape of a convolution's filter; a pooling op has the size as attributes.
    pub fn of(op: &Op, input: &[usize], filter: Option<&[usize]>) -> Result<Window2d> {
        ensure!(
            input.len() == 4 && filter.is_none_or(|it| it.len() == 4),
            "Invalid ranks: the operands must have rank 4"
        );
        let size = |name| op.attrs.get(name).map_or(1, |it| usize::decode(it).unwrap_or(0));
        let is_same = op.attrs.get("padding").and_then(Padding::decode) == Some(Padding::Same);
        let axis = |at: usize, [extent, stride, dilation]: [&'static str; 3]| {
            let mut axis = WindowAxis {
                size: filter.map_or(size(extent), |filter| filter[at]),
                stride: size(stride),
                dilation: size(dilation),
                ..WindowAxis::UNIT
            };
            if is_same {
                axis.padding = axis.same_padding(input[at]);
            }
            axis
        };
        Ok(Window2d([
            axis(1, ["filter_height", "stride_h", "dilation_h_factor"]),
            axis(2, ["filter_width", "stride_w", "dilation_w_factor"]),
        ]))
    }
}

fn check_bias(op: &Checked<'_>, affine: &Affine, channels: usize) -> Result<()> {
    let length = op.body[affine.bias()].static_shape().map_or(channels, shape::count);
    ensure!(
        length == channels,
        "the bias has {length} elements, but there are {channels} channels"
    );
    Ok(())
}

pub(super) fn convolution(op: &Checked<'_>) -> Result<()> {
    let conv: Affine = op.view()?;
    op.infers([conv.input(), conv.filter()], |[input, filter]| {
        let Window2d([rows, columns]) = Window2d::of(op.op, input, Some(filter))?;
        let channels = filter[conv.channel_axis()];
        check_bias(op, &conv, channels)?;
        let spatial = rows.positions(input[1]).zip(columns.positions(input[2]));
        let (height, width) =
            spatial.ok_or_else(|| Error("a stride or dilation must be at least 1".to_owned()))?;
        Ok([input[0], height, width, channels])
    })
}

pub(super) fn fully_connected(op: &Checked<'_>) -> Result<()> {
    let dense: FullyConnected = op.view()?;
    op.infers([dense.input, dense.filter], |[input, filter]| {
        let &[units, depth] = filter else {
            return Err(Error("the filter must have rank 2".to_owned()));
        };
        check_bias(op, &op.view()?, units)?;
        ensure!(
            depth > 0
                && shape::count(input).is_multiple_of(depth)
                && (!dense.keep_num_dims || input.last() == Some(&depth)),
            "an input of shape {input:?} does not divide into rows of {depth}"
        );
        Ok(match dense.keep_num_dims {
            true => shape::concat(&[&input[..input.len() - 1], &[units]]),
            false => Dims::from(&[shape::count(input) / depth, units][..]),
        })
    })
}

pub(super) fn batch_matmul(op: &Checked<'_>) -> Result<()> {
    let matmul: BatchMatmul = op.view()?;
    op.infers([matmul.x, matmul.y], |[x, y]| {
        let ([x_batch @ .., a, b], [y_batch @ .., c, d]) = (x, y) else {
            return Err(Error("the operands must have at least rank 2".to_owned()));
        };
        let (rows, x_depth) = if matmul.adj_x { (b, a) } else { (a, b) };
        let (y_depth, columns) = if matmul.adj_y { (d, c) } else { (c, d) };
        let batch = shape::broadcast(x_batch, y_batch).filter(|_| x_depth == y_depth);
        let batch = batch.ok_or_else(|| Error(format!("cannot multiply {x:?} by {y:?}")))?;
        Ok(shape::concat(&[&batch, &[*rows, *columns]]))
    })
}

pub(super) fn broadcast_to(op: &Checked<'_>) -> Result<()> {
    op.keeps_elements()?;
    op.infers([op.op.operands[0], op.op.results[0]], |[from, to]| {
        ensure!(shape::broadcasts_to(from, to), "cannot broadcast {from:?} to {to:?}");
        Ok(Dims::from(to))
    })
}

pub(super) fn keeps_shape(op: &Checked<'_>) -> Result<()> {
    op.keeps_elements()?;
    op.infers([op.op.operands[0]], |[shape]| Ok(Dims::from(shape)))
}

pub(super) fn reduction(op: &Checked<'_>) -> Result<()> {
    let Some(axes) = op.ints(1) else { return Ok(()) };
    let keeps_dims = op.op.attrs.get("keep_dims").and_then(bool::decode).unwrap_or(false);
    op.infers([op.op.operands[0]], |[input]| {
        // The kernels take any axis of a scalar.
        let within = shape::axes(&axes, input.len()).or(input.is_empty().then(Dims::new));
        let within = within.ok_or_else(|| Error(format!("the axes {axes:?} are out of range")))?;
        Ok(shape::reduced(input, &within, keeps_dims))
    })
}

pub(super) fn concatenation(op: &Checked<'_>) -> Result<()> {
    verify::concatenation(op, op.view::<Concatenation>()?.axis.into())
}

/// With `offset`, LiteRT's kernel crashes on an axis that has no bounds.
pub(super) fn strided_slice(op: &Checked<'_>) -> Result<()> {
    let StridedSlice { offset, new_axis_mask, .. } = op.view()?;
    let (Some(bounds), Some(rank), true) = (op.size(1, 0), op.rank(0), offset) else {
        return Ok(());
    };
    let wanted = rank + new_axis_mask.count_ones() as usize;
    ensure!(bounds >= wanted, "has `offset`, so it needs {wanted} bounds, not {bounds}");
    Ok(())
}
