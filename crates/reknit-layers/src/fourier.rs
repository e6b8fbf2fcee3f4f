//! Discrete Fourier transforms of any length, none of them normalized, and the frames of a signal.
//!
//! A short transform is a product with a matrix, which every runtime does fast. A longer one is split
//! into short ones, so that its time and the size of the file stay near `n log n`. Only a transform of a
//! dynamic length makes its whole matrix, and that at run time.

use std::f64::consts::TAU;

use reknit_ir::{Element, Type};
use reknit_tensor::Tensor;

use crate::{complex::Complex, prelude::*};

/// The most entries in the matrix of one transform.
const MAX_ENTRIES: i64 = 1 << 17;
/// From this length on, LiteRT's own transform is faster than a product.
const MIN_BUILTIN_LENGTH: i64 = 256;
/// The longest transform whose roots of unity are stored.
const MAX_LENGTH: i64 = 1 << 22;

/// The sign of the exponent: negative for a forward transform.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward = -1,
    Inverse = 1,
}

/// The number of frequencies that tell all of the spectrum of a real signal of this length.
pub fn one_side(length: Size<'_>) -> Size<'_> {
    length.floor_div(2) + 1
}

/// Which sides of the spectrum a transform has along its last axis. That of a real signal needs one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sides {
    Both,
    /// From a real signal.
    GivesOne,
    /// To a real signal.
    TakesOne,
}

impl Sides {
    /// The usual length of a transform whose operand has `size` elements along its last axis.
    pub fn length_for(self, size: Size<'_>) -> Size<'_> {
        if self == Sides::TakesOne { (size - 1) * 2 } else { size }
    }
}

/// The transform along each of `axes`, which comes with its length. `x` is cut or padded to those.
pub fn transform<'a>(
    mut x: Complex<'a>,
    axes: &[(usize, Size<'a>)],
    sides: Sides,
    direction: Direction,
) -> Complex<'a> {
    let Some((&(last, length), others)) = axes.split_last() else { return x };
    if sides != Sides::TakesOne {
        let bins = if sides == Sides::GivesOne { one_side(length) } else { length };
        x = transform_axis(x, last, length, bins, direction);
    }
    for &(axis, length) in others {
        x = transform_axis(x, axis, length, length, direction);
    }
    if sides == Sides::TakesOne { transform_to_real(x, last, length, direction).into() } else { x }
}

/// The first `bins` frequencies of a transform of `length` along `axis`. `x` is cut or padded to that.
fn transform_axis<'a>(
    x: Complex<'a>,
    axis: usize,
    length: Size<'a>,
    bins: Size<'a>,
    direction: Direction,
) -> Complex<'a> {
    let last = x.real.rank() - 1;
    let rows =
        x.map(|part| part.narrow(axis, 0, part.size(axis).min(length)).move_axis(axis, last));
    if last == 0 {
        return transform_rows(rows.map(|it| it.with_rank(2)), length, bins, direction)
            .map(Expr::flattened);
    }
    transform_rows(rows, length, bins, direction).map(|part| part.move_axis(last, axis))
}

/// The real signal of `length` along `axis`, from one side of its spectrum.
fn transform_to_real<'a>(
    x: Complex<'a>,
    axis: usize,
    length: Size<'a>,
    direction: Direction,
) -> Expr<'a> {
    let bins = x.real.size(axis).min(one_side(length));
    // Each frequency also stands for its mirror image, unless it is its own.
    let frequencies = Expr::iota(x.real.cx(), bins);
    let copies = (frequencies.ne(0) & (frequencies * 2).ne(length)).cast(DType::F32) + 1.0;
    let weighted = x.map(|part| part.narrow(axis, 0, bins) * copies.along(axis, part.rank()));
    transform_axis(weighted, axis, length, length, direction).real
}

/// [`transform_axis`] along the last of several axes, which is at most `length` long.
fn transform_rows<'a>(
    x: Complex<'a>,
    length: Size<'a>,
    bins: Size<'a>,
    direction: Direction,
) -> Complex<'a> {
    let (cx, last) = (x.real.cx(), x.real.rank() - 1);
    let samples = x.real.size(last);
    let by_matrix = || x.product(roots(cx, [samples, bins], length, direction), Expr::matmul);
    let Some(length) = length.known() else { return by_matrix() };
    if !(1..=MAX_LENGTH).contains(&length) {
        return x.real.checked(Err(blocked!("reknit has no transform of length {length}"))).into();
    }
    let padded = x.map(|part| part.pad_axis(last, [0.into(), Size::from(length) - samples], 0));
    let padded = padded.map(|part| part.regroup(last..last + 1, [length]));
    let is_one_sided = x.imaginary.is_none() && bins.known() == Some(length / 2 + 1);
    if is_one_sided && length >= MIN_BUILTIN_LENGTH && length.count_ones() == 1 {
        let spectrum = builtin_transform(padded.real, length);
        return if direction == Direction::Forward { spectrum } else { spectrum.conjugate() };
    } else if samples.known().is_none() {
        return transform_rows(padded, length.into(), bins, direction);
    } else if (samples * bins).known().is_some_and(|entries| entries <= MAX_ENTRIES) {
        return by_matrix();
    }
    let rows = padded.map(|part| part.flatten(0..last));
    let spectrum = match (2..=length.isqrt()).rfind(|factor| length % factor == 0) {
        Some(factor) => by_factors(rows, [factor, length / factor], direction),
        None => by_chirps(rows, length, direction),
    };
    spectrum.map(|part| part.narrow(1, 0, bins).regroup(0..1, x.real.shape()[..last].to_vec()))
}

/// The whole transform of each row.
fn full_transform(x: Complex<'_>, direction: Direction) -> Complex<'_> {
    let length = x.real.size(x.real.rank() - 1);
    transform_rows(x, length, length, direction)
}

/// One side of the forward transform of each real row, whose length is a power of two.
fn builtin_transform(x: Expr<'_>, length: i64) -> Complex<'_> {
    let (cx, last) = (x.cx(), x.rank() - 1);
    let sizes = concat(&[&x.sizes()[..last], &[1, length as usize / 2 + 1]]);
    let op = tfl::Rfft2d { input: x.unsqueeze(last).value, fft_length: cx.i32s(&[2], [1, length]) };
    let input = cx.build(op, Type::tensor(&sizes, Element::Opaque("complex<f32>".into())));
    let (real, imaginary) = (tfl::Real { input }, tfl::Imag { input });
    Complex::new(x.built_in(real, &sizes), x.built_in(imaginary, &sizes))
        .map(|it| it.squeeze(&[last]))
}

/// Cooley and Tukey's step: each row is a matrix, whose columns and then rows are transformed.
fn by_factors(x: Complex<'_>, [height, width]: [i64; 2], direction: Direction) -> Complex<'_> {
    let columns = x.map(|part| part.regroup(1..2, [height, width]).transposed());
    let twiddles =
        roots(x.real.cx(), [width, height].map(Size::from), (height * width).into(), direction);
    let rows = (full_transform(columns, direction) * twiddles).map(Expr::transposed);
    full_transform(rows, direction).map(|part| part.transposed().flatten(1..3))
}

/// Bluestein's transform of rows of a prime length, as a convolution whose length is a power of two.
fn by_chirps(x: Complex<'_>, length: i64, direction: Direction) -> Complex<'_> {
    let (cx, period) = (x.real.cx(), (2 * length as usize).next_power_of_two());
    let phase = |at: usize| (at * at) as i64;
    let chirp =
        unit_roots(cx, &[length as usize], (0..length as usize).map(phase), 2 * length, direction);
    let phases = (0..period).map(|at| -phase(at.min(period - at)));
    let kernel = unit_roots(cx, &[1, period], phases, 2 * length, direction);
    let kernel = full_transform(kernel.map(|part| part / period as f64), Direction::Forward);
    let signal =
        (x * chirp).map(|it| it.pad_axis(1, [0, period as i64 - length].map(Size::from), 0));
    let convolved =
        full_transform(full_transform(signal, Direction::Forward) * kernel, Direction::Inverse);
    convolved.map(|part| part.narrow(1, 0, length)) * chirp
}

/// The matrix of this `shape` whose entries are `exp(±2πi · row · column / length)`.
fn roots<'a>(
    cx: &'a Cx<'a>,
    shape: [Size<'a>; 2],
    length: Size<'a>,
    direction: Direction,
) -> Complex<'a> {
    if let ([Some(rows), Some(columns)], Some(length)) = (shape.map(Size::known), length.known()) {
        let powers = (0..rows).flat_map(|row| (0..columns).map(move |column| row * column));
        return unit_roots(cx, &shape.map(Size::declared), powers, length, direction);
    }
    let [rows, columns] = shape.map(|size| Expr::iota(cx, size).cast(DType::I64));
    let powers = (rows.unsqueeze(1) * columns).floor_mod(length.max(1)).cast(DType::F32);
    let angles = powers * (f64::from(direction as i32) * TAU / powers.with(length));
    Complex::new(angles.cos(), angles.sin())
}

/// The constant `exp(±2πi · power / length)` for each of `powers`, rounded only once.
fn unit_roots<'a>(
    cx: &'a Cx<'a>,
    shape: &[usize],
    powers: impl Iterator<Item = i64>,
    length: i64,
    direction: Direction,
) -> Complex<'a> {
    let step = f64::from(direction as i32) * TAU / length as f64;
    // What should be zero is made so, or the top frequency of a real signal would not be real.
    let cleaned = |part: f64| if part.abs() < 1e-12 { 0.0 } else { part };
    let angles = powers.map(|power| (power % length) as f64 * step);
    let (cosines, sines) = angles.map(|it| (cleaned(it.cos()), cleaned(it.sin()))).unzip();
    let constant = |values| Expr::constant(cx, Tensor::from_floats(DType::F32, shape, values));
    Complex::new(constant(cosines), constant(sines))
}

/// `[batch, samples]` as `[batch, frames, length]`, with a frame starting every `hop` samples.
pub fn frames(signal: Expr<'_>, length: usize, hop: usize) -> Expr<'_> {
    let (cx, samples, spanned) = (signal.cx(), signal.size(1), length.div_ceil(hop));
    let count = (samples - length).floor_div(hop) + 1;
    // Whole hops are moved, which takes far fewer indices than single samples would.
    let hops = count + (spanned - 1);
    let padded = signal.pad_axis(1, [0.into(), hops * hop - samples], 0);
    let indices = (Expr::iota(cx, count).unsqueeze(1) + Expr::iota(cx, spanned)).flattened();
    let taken = padded.regroup(1..2, [hops, hop.into()]).take(1, indices);
    taken.regroup(1..3, [count, (spanned * hop).into()]).narrow(2, 0, length)
}

/// The sum of `[batch, frames, length]` as `[batch, samples]`, with a frame starting every `hop` samples.
pub fn overlap_add(frames: Expr<'_>, length: usize, hop: usize) -> Expr<'_> {
    let (count, spanned) = (frames.size(1), length.div_ceil(hop));
    let edges = [[0, 0], [0, spanned], [0, spanned * hop - length]].map(|it| it.map(Size::from));
    let parts = frames.pad(&edges, 0).regroup(2..3, [spanned, hop]).swap_axes(1, 2);
    // Read in rows that are one hop shorter, the `i`-th parts of the frames come `i` hops later.
    let hops = count + (spanned - 1);
    let skewed = parts.flatten(1..3).narrow(1, 0, hops * spanned);
    let sums = skewed.regroup(1..3, [spanned.into(), hops * hop]).sum(&[1], false);
    sums.narrow(1, 0, (count - 1) * hop + length)
}
