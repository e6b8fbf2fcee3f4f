//! The shapes of products with weights, of windows and of recurrent layers.

use reknit_tensor::WindowAxis;

use super::*;
use crate::{Value, interfaces::Affine, tfl::*};

/// The attributes with the size, the stride and the dilation of a window along one axis.
type WindowAttrs = [&'static str; 3];

const DEPTH: WindowAttrs = ["filter_depth", "stride_d", "dilation_d_factor"];
const HEIGHT: WindowAttrs = ["filter_height", "stride_h", "dilation_h_factor"];
const WIDTH: WindowAttrs = ["filter_width", "stride_w", "dilation_w_factor"];

/// The window of a 2-D convolution or pooling op, over the height and the width.
pub struct Window2d(pub [WindowAxis; 2]);

impl Window2d {
    /// `filter` is the shape of a convolution's filter; a pooling op has the size as attributes.
    pub fn of(op: &Op, input: &[usize], filter: Option<&[usize]>) -> Result<Window2d> {
        ensure!(
            input.len() == 4 && filter.is_none_or(|it| it.len() == 4),
            "Invalid ranks: the operands must have rank 4"
        );
        let axis = |at: usize, names| window_axis(op, names, input[at], filter.map(|it| it[at]));
        Ok(Window2d([axis(1, HEIGHT), axis(2, WIDTH)]))
    }
}

/// For `SAME` and a dynamic size, the padding is left at zero.
fn window_axis(op: &Op, names: WindowAttrs, input: usize, filter: Option<usize>) -> WindowAxis {
    let [size, stride, dilation] = names.map(|name| count_attr(op, name, 1));
    let mut axis =
        WindowAxis { size: filter.unwrap_or(size), stride, dilation, ..WindowAxis::UNIT };
    let is_same = op.attrs.get("padding").and_then(Padding::decode) == Some(Padding::Same);
    if is_same && input != DYNAMIC && axis.size != DYNAMIC {
        axis.padding = axis.same_padding(input);
    }
    axis
}

/// The shape of the images that a window makes of `input`, whose channels come last.
fn slid(window: &[WindowAxis], input: &[usize], channels: usize) -> Inferred {
    let spatial = window.iter().zip(&input[1..]).map(|(&axis, &size)| positions(axis, size));
    let spatial: Option<Dims> = spatial.collect();
    let spatial = spatial.ok_or_else(|| misfit("a stride or dilation must be at least 1"))?;
    one(concat(&[&input[..1], &spatial, &[channels]]))
}

fn check_bias(op: &Inference<'_>, bias: Value, channels: usize) -> Inferred<()> {
    let length = op.shape(bias).map_or(channels, |shape| count(&shape));
    ensure_fit!(
        may_equal(length, channels),
        "the bias has {length} elements, but there are {channels} channels"
    );
    Ok(())
}

pub(crate) fn convolution(op: &Inference<'_>) -> Inferred {
    let conv: Affine = op.view()?;
    let (input, filter) = (op.shape(conv.input())?, op.shape(conv.filter())?);
    let Window2d(window) = Window2d::of(op.op, &input, Some(&filter))?;
    let channels = filter[conv.channel_axis()];
    check_bias(op, conv.bias(), channels)?;
    slid(&window, &input, channels)
}

pub(crate) fn conv_3d(op: &Inference<'_>) -> Inferred {
    let (input, filter) = (shape_of_rank::<5>(op, 0)?, shape_of_rank::<5>(op, 1)?);
    let axis = |at: usize, names| window_axis(op.op, names, input[at + 1], Some(filter[at]));
    slid(&[axis(0, DEPTH), axis(1, HEIGHT), axis(2, WIDTH)], &input, filter[4])
}

pub(crate) fn pool(op: &Inference<'_>) -> Inferred {
    let input = op.operand_shape(0)?;
    let Window2d(window) = Window2d::of(op.op, &input, None)?;
    slid(&window, &input, input[3])
}

pub(crate) fn fully_connected(op: &Inference<'_>) -> Inferred {
    let FullyConnected { input, filter, bias, keep_num_dims, .. } = op.view()?;
    let &[units, depth] = &op.shape(filter)?[..] else {
        return Err(misfit("the filter must have rank 2"));
    };
    let input = op.shape(input)?;
    check_bias(op, bias, units)?;
    match (divided(count(&input), depth), input.split_last()) {
        (Ok(rows), _) if !keep_num_dims => one([rows, units]),
        (Ok(_), Some((&last, rest))) if may_equal(last, depth) => one(concat(&[rest, &[units]])),
        _ => {
            Err(misfit(format!("an input of shape {input:?} does not divide into rows of {depth}")))
        }
    }
}

pub(crate) fn batch_matmul(op: &Inference<'_>) -> Inferred {
    let BatchMatmul { x, y, adj_x, adj_y, .. } = op.view()?;
    let (x, y) = (op.shape(x)?, op.shape(y)?);
    let (&[ref x_batch @ .., a, b], &[ref y_batch @ .., c, d]) = (&x[..], &y[..]) else {
        return Err(misfit("the operands must have at least rank 2"));
    };
    let (rows, x_depth) = if adj_x { (b, a) } else { (a, b) };
    let (y_depth, columns) = if adj_y { (d, c) } else { (c, d) };
    let batch = broadcast_sizes(x_batch, y_batch).filter(|_| may_equal(x_depth, y_depth));
    let batch = batch.ok_or_else(|| misfit(format!("cannot multiply {x:?} by {y:?}")))?;
    one(concat(&[&batch, &[rows, columns]]))
}

pub(crate) fn resize(op: &Inference<'_>) -> Inferred {
    let [batch, _, _, channels] = shape_of_rank(op, 0)?;
    match op.sizes(op.operand(1)?).as_deref() {
        Ok(&[height, width]) => one([batch, height, width, channels]),
        _ => one([batch, DYNAMIC, DYNAMIC, channels]),
    }
}

pub(crate) fn rfft2d(op: &Inference<'_>) -> Inferred {
    let Rfft2d { input, fft_length } = op.view()?;
    let (input, lengths) = (op.shape(input)?, op.sizes(fft_length)?);
    let ([batch @ .., _, _], &[rows, columns]) = (&input[..], &lengths[..]) else {
        return Err(misfit("expected matrices, and two lengths"));
    };
    one(concat(&[batch, &[rows, frequencies(columns)]]))
}

/// A recurrent layer gives its first state: after one step, or after each step of a sequence.
pub(crate) fn recurrence(op: &Inference<'_>) -> Inferred {
    let (input, state) = (op.operand_shape(0)?, op.operand_shape(op.op.kind.layout.states[0])?);
    match (&input[..], &state[..]) {
        ([steps @ .., _], &[_, units]) if !steps.is_empty() => one(concat(&[steps, &[units]])),
        _ => Err(Unknown),
    }
}
