//! Kernels that work on the bits of integers and floats.

use reknit_ir::{chlo, stablehlo::*};
use reknit_tensor::{DType, Result, Tensor, ensure};

use crate::kernels;

kernels! {
    ShiftLeft => |op, call| shift(&call[op.lhs], &call[op.rhs], |x, by, _| x << by),
    ShiftRightLogical => |op, call| shift(&call[op.lhs], &call[op.rhs], |x, by, _| x >> by),
    ShiftRightArithmetic => |op, call| {
        shift(&call[op.lhs], &call[op.rhs], |x, by, bits| x << (128 - bits) >> (128 - bits) >> by)
    },
    Popcnt => |op, call| count(&call[op.operand], |x, _| x.count_ones()),
    CountLeadingZeros => |op, call| count(&call[op.operand], |x, bits| x.leading_zeros() - (128 - bits)),
    BitcastConvert => |op, call| crate::tfl::layout::bitcast(&call[op.operand], call.dtype()),
    ReducePrecision => |op, call| reduce_precision(&call[op.operand], op.exponent_bits, op.mantissa_bits),
    chlo::NextAfter => |op, call| next_after(&call[op.lhs], &call[op.rhs]),
}

/// The bits of each element, as a number that is not negative.
fn unsigned(tensor: &Tensor) -> impl Iterator<Item = i128> {
    let mask = (1 << tensor.dtype().bits()) - 1;
    tensor.to_ints().into_iter().map(move |it| it & mask)
}

fn shift(x: &Tensor, by: &Tensor, f: fn(i128, u32, u32) -> i128) -> Result<Tensor> {
    ensure!(x.shape() == by.shape(), "its operands differ in shape");
    let bits = x.dtype().bits();
    let shifted =
        unsigned(x).zip(unsigned(by)).map(|(x, by)| f(x, by.min(bits.into()) as u32, bits));
    Ok(Tensor::from_ints(x.dtype(), x.shape(), shifted.collect()))
}

fn count(x: &Tensor, f: fn(i128, u32) -> u32) -> Result<Tensor> {
    let counts = unsigned(x).map(|it| f(it, x.dtype().bits()).into());
    Ok(Tensor::from_ints(x.dtype(), x.shape(), counts.collect()))
}

/// Numbers too small for the exponent become zero, unless it is as wide as the type's own.
fn reduce_precision(x: &Tensor, exponent_bits: i32, mantissa_bits: i32) -> Result<Tensor> {
    ensure!(exponent_bits > 0 && mantissa_bits >= 0, "it keeps no exponent, or no bits");
    let own_bits = match x.dtype() {
        DType::F16 => 5,
        DType::F64 => 11,
        _ => 8,
    };
    let reduce = |x: f64| {
        if !x.is_normal() {
            return x;
        }
        let step = 2f64.powi(x.abs().log2().floor() as i32 - mantissa_bits.min(52));
        let rounded = (x / step).round_ties_even() * step;
        if exponent_bits >= own_bits {
            return rounded;
        }
        let bias = (1 << (exponent_bits - 1)) - 1;
        match rounded.abs() {
            size if size >= 2f64.powi(bias + 1) => x * f64::INFINITY,
            size if size < 2f64.powi(1 - bias) => x * 0.0,
            _ => rounded,
        }
    };
    Ok(Tensor::from_floats(x.dtype(), x.shape(), x.to_floats().into_iter().map(reduce).collect()))
}

fn next_after(from: &Tensor, to: &Tensor) -> Result<Tensor> {
    ensure!(
        from.dtype() == DType::F32 && from.shape() == to.shape(),
        "there is a kernel only for `f32`"
    );
    let next = |(a, b): (f64, f64)| match a.partial_cmp(&b) {
        Some(std::cmp::Ordering::Less) => (a as f32).next_up().into(),
        Some(std::cmp::Ordering::Greater) => (a as f32).next_down().into(),
        Some(_) => b,
        None => f64::NAN,
    };
    let pairs = from.to_floats().into_iter().zip(to.to_floats());
    Ok(Tensor::from_floats(DType::F32, from.shape(), pairs.map(next).collect()))
}

/// Integers in the total order of the floats `x`.
pub(super) fn in_total_order(x: &Tensor) -> Tensor {
    if !x.dtype().is_float() {
        return x.clone();
    }
    let key = |x: f64| match x.to_bits() as i64 {
        bits @ 0.. => bits.into(),
        bits => (bits ^ i64::MAX).into(),
    };
    Tensor::from_ints(DType::I64, x.shape(), x.to_floats().into_iter().map(key).collect())
}
