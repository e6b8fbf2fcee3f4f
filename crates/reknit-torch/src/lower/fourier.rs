//! Fourier transforms. These lowerings read and give complex numbers themselves.

use reknit_ir::SmolStr;
use reknit_layers::{
    complex::Complex,
    fourier::{self, Direction, Sides, one_side},
};

use super::{padding::padded, prelude::*};

lowerings! {
    "fft_fft" | "fft_fft2" | "fft_fftn" => |call| fft(call, Sides::Both, Direction::Forward)?,
    "fft_ifft" | "fft_ifft2" | "fft_ifftn" => |call| fft(call, Sides::Both, Direction::Inverse)?,
    "fft_rfft" | "fft_rfft2" | "fft_rfftn" => |call| fft(call, Sides::GivesOne, Direction::Forward)?,
    "fft_ihfft" | "fft_ihfft2" | "fft_ihfftn" => |call| fft(call, Sides::GivesOne, Direction::Inverse)?,
    "fft_hfft" | "fft_hfft2" | "fft_hfftn" => |call| fft(call, Sides::TakesOne, Direction::Forward)?,
    "fft_irfft" | "fft_irfft2" | "fft_irfftn" => |call| fft(call, Sides::TakesOne, Direction::Inverse)?,
    "_fft_c2c" => |call| {
        let direction = if call.get("forward")? { Direction::Forward } else { Direction::Inverse };
        core_fft(call, Sides::Both, direction)?
    },
    "_fft_r2c" => |call| {
        let sides = if call.get("onesided")? { Sides::GivesOne } else { Sides::Both };
        core_fft(call, sides, Direction::Forward)?
    },
    "_fft_c2r" => |call| core_fft(call, Sides::TakesOne, Direction::Inverse)?,
    "fft_fftshift" => |call| shift(call, |length| length.ceil_div(2))?,
    "fft_ifftshift" => |call| shift(call, |length| length.floor_div(2))?,
    "fft_fftfreq" => |call| {
        let (length, spacing) = (call.get::<Size<'_>>("n")?, call.or("d", 1.0)?);
        let steps = Expr::iota(call.cx, length).cast(DType::F32);
        steps.lt(length.ceil_div(2)).select(steps, steps - length) / (steps.with(length) * spacing)
    },
    "fft_rfftfreq" => |call| {
        let (length, spacing) = (call.get::<Size<'_>>("n")?, call.or("d", 1.0)?);
        let steps = Expr::iota(call.cx, one_side(length)).cast(DType::F32);
        steps / (steps.with(length) * spacing)
    },
    "stft" | "stft_center" => |call| stft(call)?,
    "istft" => |call| istft(call)?,
}

struct Transform<'a> {
    axes: Dims,
    /// The length along each of the axes, where it does not follow from the input.
    lengths: Vec<Option<Size<'a>>>,
    sides: Sides,
    direction: Direction,
    /// The result is divided by the number of samples to this power.
    normalization: f64,
}

impl<'a> Transform<'a> {
    /// The pairs of the result, or its real numbers if the transform takes one side.
    fn apply(&self, mut x: Complex<'a>) -> Attempt<Expr<'a>> {
        let &last = self.axes.last().ok_or_else(|| blocked!("it has no axis"))?;
        require!(self.lengths.len() == self.axes.len(), "its lengths do not match its axes");
        let own = |axis| {
            if axis == last { self.sides.length_for(x.real.size(axis)) } else { x.real.size(axis) }
        };
        let given = self.axes.iter().zip(&self.lengths);
        let lengths: Vec<_> = given.map(|(&axis, length)| length.unwrap_or(own(axis))).collect();
        let axes: Vec<_> = self.axes.iter().copied().zip(lengths.clone()).collect();
        x = fourier::transform(x, &axes, self.sides, self.direction);
        if self.normalization != 0.0 {
            let factor = x.real.with(Size::product(&lengths)).pow(-self.normalization);
            x = x.map(|part| part * factor);
        }
        Ok(if self.sides == Sides::TakesOne { x.real } else { x.pairs() })
    }
}

fn fft<'a>(call: &Call<'a>, sides: Sides, direction: Direction) -> Attempt<Expr<'a>> {
    let x = call.get::<Complex<'_>>("self")?;
    let given = call.optional::<Vec<Size<'_>>>(call.named(&["n", "s"]))?;
    let rank = x.real.rank();
    let default_count = match call.name().chars().last() {
        Some('n') => given.as_ref().map_or(rank, Vec::len),
        Some('2') => 2,
        _ => 1,
    };
    let axes =
        call.axes("dim", rank)?.unwrap_or((rank.saturating_sub(default_count)..rank).collect());
    let lengths = given.unwrap_or(vec![Size::Static(-1); axes.len()]).into_iter();
    let lengths = lengths.map(|it| Some(it).filter(|it| it.known() != Some(-1))).collect();
    let normalization = match call.or("norm", SmolStr::new("backward"))?.as_str() {
        "ortho" => 0.5,
        "forward" => f64::from(direction == Direction::Forward),
        _ => f64::from(direction == Direction::Inverse),
    };
    Transform { axes, lengths, sides, direction, normalization }.apply(x)
}

/// One of the three transforms of Core ATen.
fn core_fft<'a>(call: &Call<'a>, sides: Sides, direction: Direction) -> Attempt<Expr<'a>> {
    let x = call.get::<Complex<'_>>("self")?;
    let axes = call.axes("dim", x.real.rank())?.ok_or(NoMatch)?;
    let mut lengths = vec![None; axes.len().saturating_sub(1)];
    lengths.push(call.optional("last_dim_size")?);
    let normalization = call.get::<f64>("normalization")? / 2.0;
    Transform { axes, lengths, sides, direction, normalization }.apply(x)
}

/// Moves the elements before `cut(length)` to the end of each axis.
fn shift<'a>(call: &Call<'a>, cut: fn(Size<'a>) -> Size<'a>) -> Attempt<Expr<'a>> {
    let x = call.input()?;
    let axes = call.axes("dim", x.rank())?.unwrap_or((0..x.rank()).collect());
    Ok(axes.into_iter().fold(x, |x, axis| x.rotate_left(axis, cut(x.size(axis)))))
}

/// The arguments that `stft` and `istft` have in common.
struct Framing<'a> {
    length: usize,
    hop: usize,
    /// It is padded to the length of a frame.
    window: Complex<'a>,
    /// What `normalized` multiplies the spectrum by.
    gain: f64,
}

impl<'a> Framing<'a> {
    fn of(call: &Call<'a>) -> Attempt<Framing<'a>> {
        let length = call.get::<usize>("n_fft")?;
        let (hop, width) = (call.or("hop_length", length / 4)?, call.or("win_length", length)?);
        require!(hop > 0 && (1..=length).contains(&width), "its frames are empty");
        let ones = Expr::scalar(call.cx, DType::F32, 1.0).broadcast_to([width]);
        let edges = [(length - width) / 2, (length - width).div_ceil(2)].map(Size::from);
        let window = call.or("window", Complex::from(ones))?.map(|it| it.pad_axis(0, edges, 0));
        let gain = if call.flag("normalized")? { (length as f64).sqrt().recip() } else { 1.0 };
        Ok(Framing { length, hop, window, gain })
    }
}

fn stft<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    call.ignore(&["return_complex"]);
    let (input, Framing { length, hop, window, gain }) =
        (call.get::<Complex<'_>>("self")?, Framing::of(call)?);
    require!(!call.flag("align_to_window")?, "reknit has no conversion for `align_to_window`");
    let mut signal = input.map(|part| part.with_rank(2));
    let mode = call.or("pad_mode", SmolStr::new("reflect"))?;
    if call.or("center", call.name() == "stft_center")? {
        let edges = [[0; 2], [length / 2; 2]].map(|it| it.map(Size::from));
        let pad = |part| padded(part, &edges, &mode, part.with(0));
        signal =
            Complex { real: pad(signal.real)?, imaginary: signal.imaginary.map(pad).transpose()? };
    }
    let frames = signal.map(|part| fourier::frames(part, length, hop)) * window.map(|it| it * gain);
    let is_one_sided = call.or("onesided", frames.imaginary.is_none())?;
    let sides = if is_one_sided { Sides::GivesOne } else { Sides::Both };
    let spectra = fourier::transform(frames, &[(2, length.into())], sides, Direction::Forward);
    let unbatched: &[usize] = if input.real.rank() == 1 { &[0] } else { &[] };
    Ok(spectra.map(|part| part.transposed().squeeze(unbatched)).pairs())
}

fn istft<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    // The number of frequencies tells it.
    call.ignore(&["onesided"]);
    let (input, Framing { length, hop, window, gain }) =
        (call.get::<Complex<'_>>("self")?, Framing::of(call)?);
    let (spectra, is_complex) =
        (input.map(|it| it.with_rank(3).transposed()), call.flag("return_complex")?);
    let sides = if is_complex { Sides::Both } else { Sides::TakesOne };
    let frames = fourier::transform(spectra, &[(2, length.into())], sides, Direction::Inverse);
    let frames = frames * window.map(|part| part / (gain * length as f64));
    let weights = (window * window)
        .map(|it| it.broadcast_to([1.into(), spectra.real.size(1), length.into()]));
    let [sums, weights] =
        [frames, weights].map(|x| x.map(|it| fourier::overlap_add(it, length, hop)));

    let margin = if call.or("center", true)? { length / 2 } else { 0 };
    let available = sums.real.size(1) - margin;
    let wanted = call.or("length", available - margin)?;
    let [sums, weights] =
        [sums, weights].map(|x| x.map(|it| it.narrow(1, margin, wanted.min(available))));
    let unbatched: &[usize] = if input.real.rank() == 2 { &[0] } else { &[] };
    let missing = [0.into(), (wanted - available).max(0)];
    let signal = (sums / weights).map(|part| part.pad_axis(1, missing, 0).squeeze(unbatched));
    Ok(if is_complex { signal.pairs() } else { signal.real })
}
