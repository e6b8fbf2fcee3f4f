//! Arithmetic, comparisons and logic, on tensors and on the sizes and numbers of Python.

use reknit_ir::{OpKind, SmolStr};
use reknit_layers::arithmetic::{power, shift_right, trunc};
use reknit_tensor::Comparison;

use super::prelude::*;

lowerings! {
    "add" | "operator.add" => |call| call.promoted_input()? + scaled(call, other(call)?, "alpha")?,
    "sub" | "subtract" | "operator.sub" => |call| call.promoted_input()? - scaled(call, other(call)?, "alpha")?,
    "rsub" => |call| other(call)? - scaled(call, call.promoted_input()?, "alpha")?,
    "mul" | "multiply" | "operator.mul" => |call| call.promoted_input()? * other(call)?,
    "div" | "divide" | "true_divide" | "operator.truediv" => |call| divide(call)?,
    "floor_divide" | "operator.floordiv" => |call| call.promoted_input()?.floor_div(other(call)?),
    "remainder" | "operator.mod" => |call| call.promoted_input()?.floor_mod(other(call)?),
    "fmod" => |call| call.promoted_input()?.zip(hlo::Remainder::KIND, other(call)?),
    "pow" | "float_power" | "operator.pow" => |call| power(call.promoted_input()?, other(call)?),
    "neg" | "negative" | "operator.neg" => |call| -call.promoted_input()?,
    "addcmul" => |call| {
        let product = call.promoted("tensor1")? * call.promoted("tensor2")?;
        call.promoted_input()? + scaled(call, product, "value")?
    },
    "addcdiv" => |call| {
        let quotient = call.promoted("tensor1")? / call.promoted("tensor2")?;
        call.promoted_input()? + scaled(call, quotient, "value")?
    },
    "lerp" => |call| {
        let start = call.promoted_input()?;
        start + (call.promoted("end")? - start) * call.promoted("weight")?
    },

    "maximum" | "operator.sym_max" => |call| call.promoted_input()?.max(other(call)?),
    "minimum" | "operator.sym_min" => |call| call.promoted_input()?.min(other(call)?),
    "fmax" => |call| skipping_nans(call, Expr::max)?,
    "fmin" => |call| skipping_nans(call, Expr::min)?,
    "clamp" | "clip" | "clamp_min" | "clamp_max" => |call| {
        let mut x = call.promoted_input()?;
        if call.has("min") {
            x = x.max(call.promoted("min")?);
        }
        if call.has("max") { x.min(call.promoted("max")?) } else { x }
    },

    "eq" | "operator.eq" => |call| compare(call, Comparison::Eq)?,
    "ne" | "not_equal" | "operator.ne" => |call| compare(call, Comparison::Ne)?,
    "lt" | "less" | "operator.lt" => |call| compare(call, Comparison::Lt)?,
    "le" | "less_equal" | "operator.le" => |call| compare(call, Comparison::Le)?,
    "gt" | "greater" | "operator.gt" => |call| compare(call, Comparison::Gt)?,
    "ge" | "greater_equal" | "operator.ge" => |call| compare(call, Comparison::Ge)?,
    "isclose" => |call| is_close(call)?,

    "logical_and" => |call| call.input()?.truth() & call.tensor("other")?.truth(),
    "logical_or" => |call| call.input()?.truth() | call.tensor("other")?.truth(),
    "logical_xor" => |call| call.input()?.truth().ne(call.tensor("other")?.truth()),
    "logical_not" | "operator.sym_not" => |call| !call.input()?.truth(),
    "bitwise_and" | "__and__" | "operator.and" => |call| bitwise(call, hlo::And::KIND, |a, b| a & b)?,
    "bitwise_or" | "__or__" | "operator.or" => |call| bitwise(call, hlo::Or::KIND, |a, b| a | b)?,
    "bitwise_xor" | "__xor__" => |call| bitwise(call, hlo::Xor::KIND, Expr::ne)?,
    "bitwise_not" => |call| match call.input()? {
        truths if truths.dtype() == DType::Bool => !truths,
        integers => integers.xor(-1),
    },
    "bitwise_left_shift" | "__lshift__" | "operator.lshift" => |call| {
        call.promoted_input()?.zip(hlo::ShiftLeft::KIND, other(call)?)
    },
    "bitwise_right_shift" | "__rshift__" | "operator.rshift" => |call| {
        shift_right(call.promoted_input()?, other(call)?)
    },

    "where" => |call| {
        if !call.has("self") {
            return call.with_tensor("self", call.tensor("condition")?).renamed("nonzero_numpy").lower();
        }
        call.tensor("condition")?.truth().select(call.promoted_input()?, other(call)?)
    },
    "masked_fill" => |call| call.tensor("mask")?.truth().select(call.promoted("value")?, call.input()?),
    "operator.sym_ite" => |call| call.tensor("b")?.select(call.promoted("t")?, call.promoted("f")?),
}

fn other_name(call: &Call<'_>) -> &'static str {
    call.named(&["other", "exponent", "b"])
}

/// The second operand, in the type of the result.
fn other<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    call.promoted(other_name(call))
}

/// `x` times the argument `factor`, which is one by default.
pub(super) fn scaled<'a>(call: &Call<'a>, x: Expr<'a>, factor: &str) -> Attempt<Expr<'a>> {
    let factor = call.promoted_or(factor, 1.0)?;
    Ok(if call.cx.is_splat_of(factor.value, 1.0) { x } else { x * factor })
}

fn divide<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let (a, b) = (call.promoted_input()?, other(call)?);
    match call.optional::<SmolStr>("rounding_mode")?.as_deref() {
        None => Ok(a / b),
        Some("trunc") => Ok(trunc(a / b)),
        Some("floor") => Ok(a.floor_div(b)),
        Some(other) => Err(blocked!("reknit does not know the rounding mode `{other}`")),
    }
}

/// The choice of `pick`, or the one operand that is no NaN.
fn skipping_nans<'a>(
    call: &Call<'a>,
    pick: fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let (a, b) = (call.promoted_input()?, other(call)?);
    if !a.dtype().is_float() {
        return Ok(pick(a, b));
    }
    Ok(a.is_nan().select(b, b.is_nan().select(a, pick(a, b))))
}

/// Both operands as floats if one is, or else as integers. A single number wraps around to the type of
/// a tensor beside it, as in PyTorch.
fn comparable<'a>(call: &Call<'a>) -> Attempt<[Expr<'a>; 2]> {
    let operands = [call.input()?, call.tensor(other_name(call))?];
    let holds = |dtype: DType, operand: Expr<'_>| {
        let ((low, high), (least, greatest)) = match call.cx.splat(operand.value) {
            Ok(number) => (dtype.range(), (number, number)),
            Err(_) => (dtype.range(), operand.dtype().range()),
        };
        low <= least && greatest <= high
    };
    let dtypes = operands.map(Expr::dtype);
    let dtype = if dtypes.iter().any(|dtype| dtype.is_float()) {
        DType::F32
    } else if let [tensor] = operands.iter().filter(|it| it.rank() > 0).collect::<Vec<_>>()[..]
        && tensor.dtype() != DType::Bool
    {
        tensor.dtype()
    } else {
        let holds_both = |&dtype: &DType| operands.iter().all(|&operand| holds(dtype, operand));
        dtypes.into_iter().filter(holds_both).min_by_key(|dtype| dtype.bits()).unwrap_or(DType::I64)
    };
    Ok(operands.map(|operand| operand.cast(dtype)))
}

fn compare<'a>(call: &Call<'a>, comparison: Comparison) -> Attempt<Expr<'a>> {
    let [a, b] = comparable(call)?;
    Ok(a.compare(comparison, b))
}

fn is_close<'a>(call: &Call<'a>) -> Attempt<Expr<'a>> {
    let [a, b] = comparable(call)?;
    let [x, y] = [a, b].map(|it| it.cast(DType::F32));
    let allowed = y.abs() * call.or("rtol", 1e-5)? + call.or("atol", 1e-8)?;
    let are_finite = x.abs().max(y.abs()).le(f64::from(f32::MAX));
    let close = a.eq(b) | (are_finite & (x - y).abs().le(allowed));
    Ok(if call.flag("equal_nan")? { close | (x.is_nan() & y.is_nan()) } else { close })
}

fn bitwise<'a>(
    call: &Call<'a>,
    on_integers: OpKind,
    on_truths: fn(Expr<'a>, Expr<'a>) -> Expr<'a>,
) -> Attempt<Expr<'a>> {
    let (a, b) = (call.promoted_input()?, other(call)?);
    Ok(if a.dtype() == DType::Bool { on_truths(a, b) } else { a.zip(on_integers, b) })
}
