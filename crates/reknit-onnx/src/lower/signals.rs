//! Fourier transforms and their windows. The last axis of a signal has one part if it is real, and else two.

use reknit_layers::{
    complex::Complex,
    creation::cosine_window,
    fourier::{self, Direction, Sides},
};
use reknit_tensor::Tensor;

use super::{node, prelude::*};

lowerings! {
    "DFT" => |node| transform(node)?,
    "STFT" => |node| short_time_transform(node)?,
    "HannWindow" => |node| window(node, &[0.5, 0.5])?,
    "BlackmanWindow" => |node| window(node, &[0.42, 0.5, 0.08])?,
    "HammingWindow" => |node| {
        let (alpha, beta) = if node.opset() >= 29 { (0.54, 0.46) } else { (25.0 / 46.0, 21.0 / 46.0) };
        window(node, &[node.or("alpha", alpha)?, node.or("beta", beta)?])?
    },
}

fn signal(x: Expr<'_>) -> Attempt<Complex<'_>> {
    match x.sizes().last() {
        Some(1) => Ok(x.squeeze(&[x.rank() - 1]).into()),
        Some(2) => Ok(Complex::of_pairs(x)),
        _ => Err(blocked!("its last axis has neither one part nor two")),
    }
}

fn transform<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, rank) = (signal(node.floats()?)?, node.floats()?.rank());
    let axis = match node.operand(2) {
        Some(_) => node::axis(node.size(2)?.require_static()?, rank)?,
        None => node.axis(if node.opset() < 20 { 1 } else { -2 }, rank)?,
    };
    require!(axis + 1 < rank, "its axis is that of the parts");
    let (sides, direction) = match (node.flag("onesided")?, node.flag("inverse")?) {
        (false, false) => (Sides::Both, Direction::Forward),
        (false, true) => (Sides::Both, Direction::Inverse),
        (true, false) => (Sides::GivesOne, Direction::Forward),
        (true, true) => (Sides::TakesOne, Direction::Inverse),
    };
    let length =
        if node.operand(1).is_some() { node.size(1)? } else { sides.length_for(x.real.size(axis)) };
    let y = fourier::transform(x, &[(axis, length)], sides, direction);
    Ok(match (sides, direction) {
        (Sides::TakesOne, _) => (y.real / length).unsqueeze(rank - 1),
        (_, Direction::Inverse) => y.pairs() / length,
        (_, Direction::Forward) => y.pairs(),
    })
}

fn short_time_transform<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, window) = (node.input_of_rank(0, 2..=3)?, node.optional_input(2)?);
    let x = if x.rank() == 2 { x.into() } else { signal(x)? };
    let length =
        if node.operand(3).is_some() { node.size(3)? } else { window.ok_or(NoMatch)?.size(0) };
    let [samples, hop] =
        [length.require_static()?, node.size(1)?.require_static()?].map(i32::try_from);
    let (Ok(samples @ 1..), Ok(hop @ 1..)) = (samples, hop) else {
        return Err(blocked!("its frames or its steps are empty"));
    };
    let frames = x.map(|part| fourier::frames(part, samples as usize, hop as usize));
    let frames = window.map_or(frames, |window| frames.map(|part| part * window));
    let sides = if node.or("onesided", true)? { Sides::GivesOne } else { Sides::Both };
    Ok(fourier::transform(frames, &[(2, length)], sides, Direction::Forward).pairs())
}

fn window<'a>(node: &Node<'a>, coefficients: &[f64]) -> Attempt<Expr<'a>> {
    const MAX_LENGTH: i64 = 1 << 24;
    let length = node.size(0)?.require_static()?;
    require!((1..=MAX_LENGTH).contains(&length), "it is empty, or longer than {MAX_LENGTH}");
    let period = if node.or("periodic", true)? { length } else { length - 1 };
    let values = (0..length).map(|index| cosine_window(coefficients, period as f64, index as f64));
    let window = Tensor::from_floats(DType::F32, &[length as usize], values.collect());
    Ok(Expr::constant(node.cx, window).cast(node.or("output_datatype", DType::F32)?))
}
