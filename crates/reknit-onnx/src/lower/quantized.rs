//! `QuantizeLinear`, `DequantizeLinear`, and the ops on integers that [`idioms`] leaves.

pub(super) mod idioms;

use reknit_ir::{Attr, onnx};
use reknit_layers::{
    products::{linear, matmul},
    quantization::Steps,
};

use super::{name_of, prelude::*, products::product, windows::convolve};

/// reknit's own op for a `QuantizeLinear` whose result is dequantized at once. It has the same operands.
pub(super) const ROUND: &str = "reknit.Round";
/// The most products of two bytes whose sum a float holds exactly.
const MAX_EXACT_TERMS: usize = 256;

lowerings! {
    "QuantizeLinear" | "com.microsoft.QuantizeLinear" => |node| {
        require!(!node.flag(onnx::HAS_NIBBLES)?, "LiteRT has no activations of 4 bits");
        let dtype = quantized_type(node)?;
        steps(node, dtype)?.quantize(node.input(0)?.cast(DType::F32)).cast(dtype)
    },
    "DequantizeLinear" | "com.microsoft.DequantizeLinear" => |node| {
        node.ignore(&["output_dtype", onnx::HAS_NIBBLES]);
        let stored = node.input(0)?;
        require!(!stored.dtype().is_float(), "it takes integers");
        steps(node, stored.dtype())?.dequantize(stored)
    },
    "reknit.Round" => |node| steps(node, quantized_type(node)?)?.round(node.input(0)?.cast(DType::F32)),
    "DynamicQuantizeLinear" => |node| {
        let (x, axes) = (node.floats()?, shape::other_axes(node.floats()?.rank(), &[]));
        let least = x.reduce(tfl::ReduceMin::KIND, &axes, false).min(0.0);
        let span = x.reduce(tfl::ReduceMax::KIND, &axes, false).max(0.0) - least;
        let scales = span.gt(0.0).select(span / 255.0, 1.0);
        let zero_points = (-least / scales).max(0.0).min(255.0).round();
        let steps = Steps { scales, zero_points, axis: None, range: (0, 255), divides: true };
        [steps.quantize(x).cast(DType::U8), scales, zero_points.cast(DType::U8)]
    },

    "MatMulInteger" => |node| multiply_integers(node)?,
    "ConvInteger" => |node| {
        let filter = centered(node, 1, 3, 0)?;
        let terms = count(filter.sizes().get(1..).unwrap_or_default());
        require!(terms <= MAX_EXACT_TERMS || becomes_floats(node), "its sums would be rounded, as LiteRT computes them in floats");
        convolve(node, centered(node, 0, 2, 1)?, filter, None)?.cast(DType::I32)
    },
    "com.microsoft.MatMulIntegerToFloat" => |node| {
        let last = node.input_of_rank(1, 2..)?.rank() - 1;
        let y = product(centered(node, 0, 4, 0)? * node.input(2)?, centered(node, 1, 5, last)? * node.input(3)?);
        node.optional_input(6)?.map_or(y, |bias| y + bias)
    },
    "com.microsoft.DynamicQuantizeMatMul" => |node| multiply_dynamically(node)?,
    "com.microsoft.MatMulNBits" => |node| linear(node.floats()?, unpacked_weights(node)?, node.optional_input(5)?),
}

fn quantized_type(node: &Node<'_>) -> Attempt<DType> {
    node.ignore(&["precision"]);
    let named = Some(node.or("output_dtype", 0_i64)?)
        .filter(|&code| code != 0)
        .map(crate::read::element_type);
    let named = named.transpose().map_err(|why| blocked!("its result {why}"))?;
    let dtype = node.optional_input(2)?.map(Expr::dtype).or(named).unwrap_or(DType::U8);
    require!(!dtype.is_float() && dtype.bits() <= 16, "it does not give short integers");
    Ok(dtype)
}

/// The steps of an op whose operands are a tensor, its scales and its zero points.
fn steps<'a>(node: &Node<'a>, dtype: DType) -> Attempt<Steps<'a>> {
    let (x, scales, block) = (node.input(0)?, node.input(1)?, node.or("block_size", 0_usize)?);
    let zero_points =
        node.optional_input(2)?.map_or_else(|| scales.filled(0.0), |it| it.cast(DType::F32));
    let (mut parameters, mut axis) = ([scales, zero_points], None);
    if count(&scales.sizes()) == 1 {
        node.ignore(&["axis"]);
        parameters = parameters.map(|it| it.reshape([0; 0]));
    } else if block == 0 {
        require!(scales.rank() == 1, "its scales are no list");
        axis = Some(node.axis(1, x.rank())?);
    } else {
        let along = node.axis(1, x.rank())?;
        parameters = parameters
            .map(|it| it.take(along, Expr::iota(node.cx, x.size(along)).floor_div(block as i64)));
    }
    let ([scales, zero_points], (low, high)) = (parameters, dtype.int_range());
    Ok(Steps { scales, zero_points, axis, range: (low as i64, high as i64), divides: true })
}

/// An operand of integers less its zero points, as floats. A list of those lies along `axis`.
fn centered<'a>(node: &Node<'a>, at: usize, zero_points: usize, axis: usize) -> Attempt<Expr<'a>> {
    let x = node.input(at)?.cast(DType::F32);
    let Some(zero_points) = node.optional_input(zero_points)? else { return Ok(x) };
    let is_list = zero_points.rank() == 1 && x.rank() > 1;
    Ok(x - if is_list { zero_points.along(axis, x.rank()) } else { zero_points }.cast(DType::F32))
}

/// Whether the result is only ever made floats, so that no user sees whether it was rounded before.
fn becomes_floats(node: &Node<'_>) -> bool {
    node.cx.users(node.op.results[0]).iter().all(|&user| is_cast_to_floats(&node.cx.body()[user]))
}

/// LiteRT multiplies no matrices of plain integers, so this adds up products of floats that are exact.
fn multiply_integers<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let [left, right] = [node.input_of_rank(0, 1..)?.rank(), node.input_of_rank(1, 1..)?.rank()];
    let (a, b) = (centered(node, 0, 2, left.saturating_sub(2))?, centered(node, 1, 3, right - 1)?);
    if becomes_floats(node) {
        return Ok(product(a, b).cast(DType::I32));
    }
    let depth = a.size(left - 1).require_static()? as usize;
    require!(depth <= MAX_EXACT_TERMS << 10, "its sums have too many terms to be exact");
    let part = |start: usize| {
        let length = MAX_EXACT_TERMS.min(depth - start);
        matmul(a.narrow(left - 1, start, length), b.narrow(right.saturating_sub(2), start, length))
            .cast(DType::I32)
    };
    (0..depth).step_by(MAX_EXACT_TERMS).map(part).reduce(|sum, part| sum + part).ok_or(NoMatch)
}

/// LiteRT's kernel rounds each row of the input by its own range, which is at least as fine as ONNX's one range.
/// It takes only weights that are signed bytes around zero. Others become floats, and the input is not rounded.
fn multiply_dynamically<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    let (x, rank) = (node.input_of_rank(0, 1..)?, node.input_of_rank(1, 2..)?.rank());
    let (weights, scales) = (centered(node, 1, 3, rank - 1)?, node.input(2)?);
    let fits = rank == 2
        && x.rank() > 1
        && node.cx.holds(weights.abs().le(127.0).value, Property::NonZero);
    let steps = Steps {
        scales,
        zero_points: scales.filled(0.0),
        axis: Some(0),
        range: (-127, 127),
        divides: true,
    };
    let layer = if fits {
        steps.dense_on_integers(x, weights.cast(DType::I8).transposed()).ok()
    } else {
        None
    };
    let y = layer.map_or_else(|| product(x, weights * scales), |layer| x.infer(layer));
    Ok(node.optional_input(4)?.map_or(y, |bias| y + bias))
}

/// The `[outputs, inputs]` floats of weights that are packed into bytes, in blocks with a scale each.
fn unpacked_weights<'a>(node: &Node<'a>) -> Attempt<Expr<'a>> {
    node.ignore(&["accuracy_level"]);
    let (inputs, outputs) = (node.positive("K", None)?, node.positive("N", None)?);
    let (bits, block) = (node.or("bits", 4_usize)?, node.positive("block_size", None)?);
    require!([2, 4, 8].contains(&bits), "its weights have {bits} bits");
    let blocks = inputs.div_ceil(block);
    let rows = |x: Expr<'a>| x.reshape([outputs, count(&x.sizes()) / outputs]);
    // The first number lies in the lowest bits of its byte.
    let unpacked = |bytes: Expr<'a>, length: usize| {
        let number = |at: usize| {
            rows(bytes).cast(DType::I32).floor_div(1_i64 << (at * bits)).floor_mod(1_i64 << bits)
        };
        let numbers = Expr::stack(&(0..8 / bits).map(number).collect::<Vec<_>>(), 2);
        numbers.flatten(1..3).narrow(1, 0, length).cast(DType::F32)
    };
    let zero_points = match node.optional_input(3)? {
        Some(bytes) if !bytes.dtype().is_float() => unpacked(bytes, blocks).unsqueeze(2),
        Some(floats) => rows(floats).unsqueeze(2),
        None => Expr::scalar(node.cx, DType::F32, f64::from(1 << (bits - 1))),
    };
    let numbers = unpacked(node.input(1)?, blocks * block).regroup(1..2, [blocks, block]);
    Ok(((numbers - zero_points) * rows(node.input(2)?).unsqueeze(2))
        .flatten(1..3)
        .narrow(1, 0, inputs))
}

fn is_cast_to_floats(op: &Op) -> bool {
    let dtype = op.attrs.get("to").and_then(Attr::to_int).map(crate::read::element_type);
    name_of(op) == "Cast" && dtype == Some(Ok(DType::F32))
}
