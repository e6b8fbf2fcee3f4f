//! The kernels of the ops that compute, and that StableHLO has no counterpart of.

use reknit_tensor::UnaryFn;

use super::{
    layout::{image, pick},
    *,
};

kernels! {
    BitwiseXor => |op, call| call[op.lhs].binary(BinaryFn::Xor, &call[op.rhs]),
    FloorDiv => |op, call| floor_div(&call[op.lhs], &call[op.rhs]),
    FloorMod => |op, call| floor_mod(&call[op.lhs], &call[op.rhs]),
    AddN => |_, call| {
        let zero = Tensor::splat(call.dtype(), &[], 0.0);
        call.all_operands()?.iter().try_fold(zero, |sum, term| sum.binary(BinaryFn::Add, term))
    },
    Elu => |op, call| below_zero(&call[op.x], &call[op.x].unary(UnaryFn::Expm1)?),
    LeakyRelu => |op, call| {
        let input = &call[op.input];
        below_zero(input, &input.binary(BinaryFn::Mul, &scalar(input, op.alpha.into()))?)
    },
    PRelu => |op, call| below_zero(&call[op.input], &call[op.input].binary(BinaryFn::Mul, &call[op.alpha])?),
    LogSoftmax => |op, call| {
        let (input, last) = (&call[op.input], [axis(-1, call[op.input].rank())?]);
        let shifted = input.binary(BinaryFn::Sub, &input.reduce_keeping_dims(BinaryFn::Max, &last)?)?;
        let sum = shifted.unary(UnaryFn::Exp)?.reduce_keeping_dims(BinaryFn::Add, &last)?;
        shifted.binary(BinaryFn::Sub, &sum.unary(UnaryFn::Log)?)
    },
    L2Normalization => |op, call| {
        let (input, last) = (&call[op.input], [axis(-1, call[op.input].rank())?]);
        let norm = input.unary(UnaryFn::Square)?.reduce_keeping_dims(BinaryFn::Add, &last)?.unary(UnaryFn::Sqrt)?;
        input.binary(BinaryFn::Div, &norm.binary(BinaryFn::Max, &scalar(input, LEAST_NORM))?)
    },
    Cumsum => |op, call| cumsum(&op, &call[op.input], one_axis(call, op.axis, op.input)?),
    ArgMax => |op, call| first_extreme(call, op.input, op.dim, BinaryFn::Max),
    ArgMin => |op, call| first_extreme(call, op.input, op.dim, BinaryFn::Min),
    ResizeNearestNeighbor => |op, call| resize(call, op.input, op.align_corners, |input, axis, size, scale| {
        let (half, last) = (if op.half_pixel_centers { 0.5 } else { 0.0 }, input.shape()[axis] as i64 - 1);
        let nearest = |at: f32| if op.align_corners { at.round() } else { at.floor() };
        pick(input, axis, (0..size).map(|at| (nearest((at as f32 + half) * scale) as i64).min(last)))
    }),
    ResizeBilinear => |op, call| resize(call, op.input, op.align_corners, |input, axis, size, scale| {
        let half = if op.half_pixel_centers { 0.5 } else { 0.0 };
        interpolate(input, axis, (0..size).map(|at| (at as f32 + half) * scale - half).collect())
    }),
    TransposeConv => |op, call| transpose_conv(&op, call),
}

/// LiteRT divides a shorter vector by this, not by its length.
const LEAST_NORM: f64 = 1e-6;

fn scalar(like: &Tensor, value: f64) -> Tensor {
    Tensor::splat(like.dtype(), &[], value)
}

/// `other` where `input` is negative, and `input` elsewhere.
fn below_zero(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.compare(Comparison::Lt, &scalar(input, 0.0))?.select(other, input)
}

fn one_axis(call: &Call<'_>, operand: Value, of: Value) -> Result<usize> {
    let axes = call.axes(operand, call[of].rank())?;
    ensure!(axes.len() == 1, "expected one axis");
    Ok(axes[0])
}

/// The remainder that has the sign of the divisor.
fn floor_mod(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    ensure!(b.dtype().is_float() || b.all(|it| it != 0.0), "an integer is divided by zero");
    let rest = a.binary(BinaryFn::Rem, b)?;
    let signs = rest.unary(UnaryFn::Sign)?.binary(BinaryFn::Mul, &b.unary(UnaryFn::Sign)?)?;
    signs.compare(Comparison::Lt, &scalar(a, 0.0))?.select(&rest.binary(BinaryFn::Add, b)?, &rest)
}

fn floor_div(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let quotient = a.binary(BinaryFn::Div, b)?;
    if a.dtype().is_float() {
        return quotient.unary(UnaryFn::Floor);
    }
    let is_rounded_up = floor_mod(a, b)?.compare(Comparison::Ne, &a.binary(BinaryFn::Rem, b)?)?;
    quotient.binary(BinaryFn::Sub, &is_rounded_up.cast(a.dtype()))
}

fn cumsum(op: &Cumsum, input: &Tensor, axis: usize) -> Result<Tensor> {
    if input.count() == 0 {
        return Ok(input.clone());
    }
    let ordered = |it: &Tensor| if op.reverse { it.reverse(&[axis]) } else { Ok(it.clone()) };
    let (input, row) = (ordered(input)?, shape::reduced(input.shape(), &[axis], true));
    let (mut starts, steps): (Dims, _) = (dims![0; row.len()], vec![1; row.len()]);
    let mut sums = vec![Tensor::splat(input.dtype(), &row, 0.0)];
    for at in 0..input.shape()[axis] {
        starts[axis] = at;
        sums.push(sums[at].binary(BinaryFn::Add, &input.slice(&starts, &row, &steps)?)?);
    }
    ordered(&Tensor::concat(if op.exclusive { &sums[..sums.len() - 1] } else { &sums[1..] }, axis)?)
}

fn first_extreme(call: &Call<'_>, input: Value, dim: Value, extreme: BinaryFn) -> Result<Tensor> {
    let (axis, input) = (one_axis(call, dim, input)?, &call[input]);
    let is_best = input.compare(Comparison::Eq, &input.reduce_keeping_dims(extreme, &[axis])?)?;
    let positions = Tensor::iota(call.dtype(), input.shape(), axis)?;
    let last = scalar(&positions, input.shape()[axis] as f64 - 1.0);
    is_best
        .select(&positions, &last)?
        .reduce_keeping_dims(BinaryFn::Min, &[axis])?
        .reshape_like(call.ranked_shape()?)
}

/// Resizes the height and then the width with `along(input, axis, new size, scale)`.
fn resize(
    call: &Call<'_>,
    input: Value,
    aligns_corners: bool,
    along: impl Fn(&Tensor, usize, usize, f32) -> Result<Tensor>,
) -> Result<Tensor> {
    let (from, to) = (image(&call[input])?, call.shape()?);
    ensure!(
        to.len() == 4 && call[input].count() > 0,
        "the images must have rank 4, and not be empty"
    );
    [1, 2].into_iter().try_fold(call[input].clone(), |resized, axis| {
        let corner = usize::from(aligns_corners && to[axis] > 1);
        along(&resized, axis, to[axis], (from[axis] - corner) as f32 / (to[axis] - corner) as f32)
    })
}

/// The images at these positions along `axis`, which may lie between two pixels.
fn interpolate(input: &Tensor, axis: usize, positions: Vec<f32>) -> Result<Tensor> {
    let last = input.shape()[axis] as i64 - 1;
    let side = |round: fn(f32) -> f32| {
        pick(input, axis, positions.iter().map(|&at| (round(at) as i64).clamp(0, last)))
    };
    let (low, high) = (side(f32::floor)?, side(f32::ceil)?);
    let shares = positions.iter().map(|at| f64::from(at - at.floor())).collect();
    let shares = Tensor::from_floats(input.dtype(), &[positions.len()], shares);
    let shares = shares.broadcast_in_dim(low.shape(), &[axis])?;
    high.binary(BinaryFn::Sub, &low)?.binary(BinaryFn::Mul, &shares)?.binary(BinaryFn::Add, &low)
}

/// A plain convolution, with the weights reversed, of the input spread out by the strides.
fn transpose_conv(op: &TransposeConv, call: &Call<'_>) -> Result<Tensor> {
    let (input, weights) = (&call[op.input], &call[op.weights]);
    let (from, taps, to) = (image(input)?, image(weights)?, call.shape()?);
    ensure!(to.len() == 4 && input.count() > 0, "the images must have rank 4, and not be empty");
    let edge = |axis: usize, stride: i32| {
        let [from, taps, to] = [from[axis], taps[axis], to[axis]].map(|it| it as i64);
        let stride = i64::from(stride);
        let cropped = match op.padding {
            Padding::Same => ((to - 1) / stride * stride + taps - to).max(0) / 2,
            Padding::Valid => 0,
        };
        let (low, spread) = (taps - 1 - cropped, (from - 1) * stride + 1);
        Edge { low, high: to + taps - 1 - low - spread, interior: stride as usize - 1 }
    };
    let none = Edge { low: 0, high: 0, interior: 0 };
    let spread = input
        .pad(&scalar(input, 0.0), &[none, edge(1, op.stride_h), edge(2, op.stride_w), none])?;
    let window = [1, 2].map(|axis| WindowAxis { size: taps[axis], ..WindowAxis::UNIT });
    let layout = reknit_tensor::ConvDims::channels_last(&[0, 1, 2, 3]);
    spread
        .convolve(&weights.reverse(&[1, 2])?, &layout, &window)?
        .binary(BinaryFn::Add, &call[op.bias])
}
