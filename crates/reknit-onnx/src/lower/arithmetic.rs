//! Arithmetic, comparisons, logic, casts and the functions of mathematics, element by element.

use reknit_ir::chlo;
use reknit_layers::arithmetic::{power, shift_right, test_infinity};

use super::{attention, prelude::*};

lowerings! {
    "Add" | "Sum" => |node| combined(node, |a, b| a + b)?,
    "Sub" => |node| combined(node, |a, b| a - b)?,
    "Mul" => |node| combined(node, |a, b| a * b)?,
    "Div" => |node| combined(node, |a, b| a / b)?,
    "Max" => |node| combined(node, Expr::max)?,
    "Min" => |node| combined(node, Expr::min)?,
    "Mean" => |node| combined(node, |a, b| a + b)? / node.op.operands.len() as f64,
    "Mod" => |node| {
        if node.flag("fmod")? { combined(node, |a, b| a.zip(hlo::Remainder::KIND, b))? } else { combined(node, Expr::floor_mod)? }
    },
    "Pow" => |node| {
        let (base, exponent) = (node.input(0)?, node.input(1)?);
        let is_whole = node.cx.splat(exponent.value).is_ok_and(|it| it.fract() == 0.0 && it >= 0.0);
        let dtype = if exponent.dtype().is_float() && !is_whole { DType::F32 } else { base.dtype() };
        let exponent = if base.rank() > 0 && exponent.sizes()[..] == [1] { exponent.squeeze(&[0]) } else { exponent };
        power(base.cast(dtype), exponent.cast(dtype)).cast(base.dtype())
    },
    "Clip" => |node| {
        let x = node.input(0)?;
        let bound = |name: &str, at: usize| {
            let written = node.optional::<f64>(name)?.map(|bound| x.with(bound));
            Attempt::Ok(node.optional_scalar(at)?.or(written))
        };
        let raised = bound("min", 1)?.map_or(x, |low| x.max(low));
        bound("max", 2)?.map_or(raised, |high| raised.min(high))
    },
    "Neg" => |node| -node.input(0)?,
    "Abs" => |node| node.input(0)?.abs(),
    "Sign" => |node| node.input(0)?.sign(),
    "Reciprocal" => |node| {
        // ONNX has no op for the reciprocal of a root.
        let x = node.floats()?;
        node.cx.unary_of(x.value, UnaryFn::Sqrt).map_or(1.0 / x, |square| x.with(square).map(UnaryFn::Rsqrt))
    },

    "Equal" => |node| combined(node, Expr::eq)?,
    "Less" => |node| combined(node, Expr::lt)?,
    "LessOrEqual" => |node| combined(node, Expr::le)?,
    "Greater" => |node| combined(node, Expr::gt)?,
    "GreaterOrEqual" => |node| combined(node, Expr::ge)?,
    "And" => |node| combined(node, |a, b| a & b)?,
    "Or" => |node| combined(node, |a, b| a | b)?,
    "Xor" => |node| combined(node, Expr::ne)?,
    "Not" => |node| !node.input(0)?,
    "Where" => |node| {
        let (test, yes, no) = (node.input(0)?, node.input(1)?, node.input(2)?);
        attention::guarded_softmax(test, yes, no).unwrap_or_else(|_| test.select(yes, no))
    },
    "BitwiseAnd" => |node| combined(node, |a, b| a.zip(hlo::And::KIND, b))?,
    "BitwiseOr" => |node| combined(node, |a, b| a.zip(hlo::Or::KIND, b))?,
    "BitwiseXor" => |node| combined(node, |a, b| a.zip(hlo::Xor::KIND, b))?,
    "BitwiseNot" => |node| node.input(0)?.xor(-1),
    "BitShift" => |node| {
        let is_left = node.choice("direction", &[("LEFT", true), ("RIGHT", false)])?;
        if is_left { combined(node, |a, b| a.zip(hlo::ShiftLeft::KIND, b))? } else { combined(node, shift_right)? }
    },
    "IsNaN" => |node| node.floats()?.is_nan(),
    "IsInf" => |node| match (node.or("detect_negative", true)?, node.or("detect_positive", true)?) {
        (true, true) => test_infinity(node.floats()?, chlo::IsInf::KIND),
        (true, false) => test_infinity(node.floats()?, chlo::IsNegInf::KIND),
        (false, true) => test_infinity(node.floats()?, chlo::IsPosInf::KIND),
        (false, false) => node.floats()?.filled(0).truth(),
    },

    "Cast" => |node| {
        node.ignore(&["round_mode"]);
        let dtype = crate::read::element_type(node.get("to")?).map_err(|why| blocked!("its result {why}"))?;
        converted(node.input(0)?, dtype)
    },
    "CastLike" => |node| converted(node.input(0)?, node.stored(1)?.dtype()),
    "BitCast" => |node| match (node.stored(0)?, node.get::<DType>("to")?) {
        (truths, dtype) if truths.dtype() == DType::Bool && dtype.size() == 1 => truths.cast(dtype),
        (x, dtype) => {
            require!(x.dtype().bits() == dtype.bits(), "reknit takes the bits of no floats but `f32`");
            x.bitcast(dtype)
        }
    },

    "Ceil" => |node| node.floats()?.map(UnaryFn::Ceil),
    "Floor" => |node| node.floats()?.floor(),
    "Round" => |node| node.floats()?.round(),
    "Sqrt" => |node| node.floats()?.sqrt(),
    "Exp" => |node| node.floats()?.exp(),
    "Expm1" => |node| node.floats()?.map(UnaryFn::Expm1),
    "Log" => |node| node.floats()?.log(),
    "Log1p" => |node| node.floats()?.map(UnaryFn::Log1p),
    "Erf" => |node| node.floats()?.map(UnaryFn::Erf),
    "Sin" => |node| node.floats()?.sin(),
    "Cos" => |node| node.floats()?.cos(),
    "Tan" => |node| node.floats()?.map(UnaryFn::Tan),
    "Asin" => |node| node.floats()?.map(UnaryFn::Asin),
    "Acos" => |node| node.floats()?.map(UnaryFn::Acos),
    "Atan" => |node| node.floats()?.map(UnaryFn::Atan),
    "Sinh" => |node| node.floats()?.map(UnaryFn::Sinh),
    "Cosh" => |node| node.floats()?.map(UnaryFn::Cosh),
    "Tanh" => |node| node.floats()?.tanh(),
    "Asinh" => |node| node.floats()?.map(UnaryFn::Asinh),
    "Acosh" => |node| node.floats()?.map(UnaryFn::Acosh),
    "Atanh" => |node| node.floats()?.map(UnaryFn::Atanh),
}

/// All operands, combined from the left.
fn combined<'a>(node: &Node<'a>, combine: fn(Expr<'a>, Expr<'a>) -> Expr<'a>) -> Attempt<Expr<'a>> {
    let (first, others) = (node.input(0)?, node.inputs_from(1)?);
    let is_variadic = ["Sum", "Mean", "Max", "Min"].contains(&node.name());
    require!(is_variadic || others.len() == 1, "it does not have two inputs");
    require!(
        others.iter().all(|it| it.dtype() == first.dtype()),
        "its inputs differ in their types"
    );
    Ok(others.into_iter().fold(first, combine))
}

fn converted(x: Expr<'_>, dtype: DType) -> Expr<'_> {
    if dtype == DType::Bool { x.truth() } else { x.cast(dtype) }
}
