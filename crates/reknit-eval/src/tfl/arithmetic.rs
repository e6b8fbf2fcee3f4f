//! The kernels of the ops that compute, and that StableHLO has no counterpart of.

use reknit_ir::Attr;

use super::{layout::pick, *};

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
    Cumsum => |op, call| cumsum(&op, &call[op.input], one_axis(call, op.axis, call[op.input].rank())?),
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
}

kernels! { UNFOLDED -> Tensor {
    RightShift => |op, call| right_shift(&call[op.lhs], &call[op.rhs]),
    FakeQuant => |op, call| fake_quant(&op, &call[op.input]),
    Bucketize => |op, call| bucketize(&op, &call[op.input]),
}}

/// LiteRT divides a shorter vector by this, not by its length.
const LEAST_NORM: f64 = 1e-6;

/// `other` where `input` is negative, and `input` elsewhere.
fn below_zero(input: &Tensor, other: &Tensor) -> Result<Tensor> {
    input.compare(Comparison::Lt, &scalar(input, 0.0))?.select(other, input)
}

/// The remainder that has the sign of the divisor.
fn floor_mod(a: &Tensor, b: &Tensor) -> Result<Tensor> {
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
    let (axis, input) = (one_axis(call, dim, call[input].rank())?, &call[input]);
    let is_best = input.compare(Comparison::Eq, &input.reduce_keeping_dims(extreme, &[axis])?)?;
    let positions = Tensor::iota(call.dtype(), input.shape(), axis)?;
    let last = scalar(&positions, input.shape()[axis] as f64 - 1.0);
    is_best
        .select(&positions, &last)?
        .reduce_keeping_dims(BinaryFn::Min, &[axis])?
        .reshape(&call.result_shape()?)
}

/// Resizes the height and then the width with `along(input, axis, new size, scale)`.
fn resize(
    call: &Call<'_>,
    input: Value,
    aligns_corners: bool,
    along: impl Fn(&Tensor, usize, usize, f32) -> Result<Tensor>,
) -> Result<Tensor> {
    let from: [usize; 4] = sizes_of(&call[input])?;
    let to = call.result_shape()?;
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

/// LiteRT shifts by no less than nothing, and by no more than leaves the sign.
fn right_shift(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let shape = shape::broadcast(a.shape(), b.shape());
    let shape = shape.ok_or_else(|| fault("the operands do not broadcast"))?;
    let pairs =
        a.broadcast_to(&shape)?.to_ints().into_iter().zip(b.broadcast_to(&shape)?.to_ints());
    let most = i128::from(a.dtype().bits()) - 1;
    let shifted = pairs.map(|(value, by)| value >> by.clamp(0, most));
    Ok(Tensor::from_ints(a.dtype(), &shape, shifted.collect()))
}

/// The range is first moved so that zero is one of its steps.
fn fake_quant(op: &FakeQuant, input: &Tensor) -> Result<Tensor> {
    ensure!((1..32).contains(&op.num_bits) && op.min < op.max, "its range has no steps");
    let (first, last) = (f32::from(op.narrow_range), ((1u32 << op.num_bits) - 1) as f32);
    let scale = (op.max - op.min) / (last - first);
    let zero = (first - op.min / scale).clamp(first, last).round();
    let (low, high) = ((first - zero) * scale, (last - zero) * scale);
    let round =
        |x: f64| (((x as f32).max(low).min(high) - low) * scale.recip()).round() * scale + low;
    let rounded = input.to_floats().into_iter().map(|x| round(x).into());
    Ok(Tensor::from_floats(input.dtype(), input.shape(), rounded.collect()))
}

fn bucketize(op: &Bucketize, input: &Tensor) -> Result<Tensor> {
    let float = |it: &Attr| if let Attr::Float(value, _) = it { Some(value.0) } else { None };
    let boundaries: Option<Vec<f64>> = match &op.boundaries {
        Attr::Elements(constant) => constant.literal().map(Tensor::to_floats),
        other => other.as_array().and_then(|items| items.iter().map(float).collect()),
    };
    let boundaries = boundaries.ok_or_else(|| fault("its boundaries are not floats"))?;
    let bucket = |x: f64| boundaries.partition_point(|&it| it <= x || x.is_nan()) as i128;
    Ok(Tensor::from_ints(
        DType::I32,
        input.shape(),
        input.to_floats().into_iter().map(bucket).collect(),
    ))
}
