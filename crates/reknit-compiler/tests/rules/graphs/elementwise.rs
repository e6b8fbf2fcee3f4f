//! Steps that work on each element by itself. They keep each function within its domain, as the
//! results for a NaN are not specified.

use reknit_tensor::DType;

use super::{
    graph::Value,
    grower::{Grower, Step},
};

pub(super) const STEPS: &[(Step, usize)] = &[
    (unary, 8),
    (positive_unary, 2),
    (builtin_unary, 3),
    (activation, 5),
    (binary, 16),
    (builtin_binary, 4),
    (division, 3),
    (bits, 3),
    (selection, 4),
    (cast, 4),
    (detour, 10),
];

fn unary(grower: &mut Grower, x: &Value) -> Option<Value> {
    #[rustfmt::skip]
    let names: &[&str] = match x.dtype {
        DType::Bool | DType::U8 | DType::U16 | DType::U32 => &["not"],
        _ if !x.is_float() => &["abs", "negate", "sign", "not"],
        _ => &[
            "abs", "negate", "tanh", "tanh", "logistic", "logistic", "sine", "cosine", "floor", "ceil",
            "sign", "round_nearest_even", "round_nearest_afz",
        ],
    };
    if x.is_float() && grower.one_in(6) {
        let (name, bounded) = (
            grower.choose(&["exponential", "exponential_minus_one"]),
            grower.with_number("minimum", x, 3.0),
        );
        return Some(grower.hlo(name, &[&bounded]));
    }
    let name = grower.choose(names);
    Some(grower.hlo(name, &[x]))
}

/// A number above zero for each element of `x`.
fn positive(grower: &mut Grower, x: &Value) -> Value {
    let size =
        if grower.one_in(2) { grower.hlo("abs", &[x]) } else { grower.hlo("multiply", &[x, x]) };
    let addend = grower.choose(&[0.01, 0.5, 1.0]);
    grower.with_number("add", &size, addend)
}

fn positive_unary(grower: &mut Grower, x: &Value) -> Option<Value> {
    if !x.is_float() {
        return None;
    }
    let operand = positive(grower, x);
    if grower.one_in(3) {
        let exponent = grower.choose(&[2.0, 0.5, -0.5, -1.0, 1.0, 1.5, 0.0]);
        return Some(grower.with_number("power", &operand, exponent));
    }
    let name = grower.choose(&["sqrt", "rsqrt", "log", "log_plus_one"]);
    Some(grower.hlo(name, &[&operand]))
}

fn builtin_unary(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 {
        return None;
    }
    let (name, attributes) = grower.choose(&[
        ("tfl.relu", ""),
        ("tfl.relu6", ""),
        ("tfl.relu_n1_to_1", ""),
        ("tfl.relu_0_to_1", ""),
        ("tfl.hard_swish", ""),
        ("tfl.square", ""),
        ("tfl.elu", ""),
        ("chlo.erf", ""),
        ("tfl.gelu", "approximate = true"),
        ("tfl.gelu", "approximate = false"),
        ("tfl.leaky_relu", "alpha = 0.2 : f32"),
        ("tfl.leaky_relu", "alpha = -1.5 : f32"),
    ]);
    Some(grower.op(name, &[x], attributes, &x.shape, x.dtype))
}

/// The activations that frameworks spell out, and near misses of them.
fn activation(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype == DType::Bool {
        return None;
    }
    Some(match grower.below(if x.is_float() { 7 } else { 3 }) {
        0 | 1 => grower.with_number("maximum", x, 0.0),
        2 => {
            let (low, high) = grower.choose(&[(0.0, 6.0), (-1.0, 1.0), (0.0, 1.0), (1.0, 2.0)]);
            let (low, high) = (grower.filled(low, x), grower.filled(high, x));
            grower.hlo("clamp", &[&low, x, &high])
        }
        3 => {
            let gate = grower.hlo("logistic", &[x]);
            grower.hlo("multiply", &[x, &gate])
        }
        4 => {
            let (zero, slope) = (grower.filled(0.0, x), grower.partner(x));
            let (is_above, scaled) =
                (grower.compare("GE", x, &zero), grower.hlo("multiply", &[&slope, x]));
            grower.hlo("select", &[&is_above, x, &scaled])
        }
        5 => {
            let shifted = grower.with_number("add", x, 3.0);
            let raised = grower.with_number("maximum", &shifted, 0.0);
            let gate = grower.with_number("minimum", &raised, 6.0);
            let (product, divisor) =
                (grower.hlo("multiply", &[x, &gate]), grower.choose(&[6.0, 6.0, 5.0]));
            grower.with_number("divide", &product, divisor)
        }
        _ => {
            let negated = grower.hlo("negate", &[x]);
            let power = grower.hlo("exponential", &[&negated]);
            let (one, sum) = (grower.filled(1.0, x), grower.with_number("add", &power, 1.0));
            grower.hlo("divide", &[&one, &sum])
        }
    })
}

fn combined(grower: &mut Grower, a: &Value, b: &Value) -> Value {
    let arithmetic =
        ["add", "add", "add", "multiply", "multiply", "subtract", "maximum", "minimum"];
    let is_bitwise = a.dtype == DType::Bool || !a.is_float() && grower.one_in(8);
    let name = grower.choose(if is_bitwise { &["and", "or", "xor"][..] } else { &arithmetic });
    if grower.one_in(3) { grower.hlo(name, &[b, a]) } else { grower.hlo(name, &[a, b]) }
}

fn binary(grower: &mut Grower, x: &Value) -> Option<Value> {
    let other = if grower.one_in(12) { x.clone() } else { grower.partner(x) };
    Some(combined(grower, x, &other))
}

/// A builtin op, which broadcasts by itself and may apply an activation.
fn builtin_binary(grower: &mut Grower, x: &Value) -> Option<Value> {
    if ![DType::F32, DType::I32].contains(&x.dtype) {
        return None;
    }
    let other = if x.is_static() && grower.one_in(2) {
        let trailing = &x.shape[grower.between(0, x.rank())..];
        let shape: Vec<usize> =
            trailing.iter().map(|&it| if grower.one_in(3) { 1 } else { it }).collect();
        grower.weights(&shape, x.dtype)
    } else {
        grower.partner(x)
    };
    if x.is_float() && other.rank() + 1 == x.rank() && other.is_static() {
        return Some(grower.op("tfl.prelu", &[x, &other], "", &x.shape, x.dtype));
    }
    if other.shape == x.shape && grower.one_in(8) {
        return Some(grower.op("tfl.add_n", &[x, &other, x], "", &x.shape, x.dtype));
    }
    let name = grower.choose(&["add", "sub", "mul", "maximum", "minimum", "squared_difference"]);
    let activates = ["add", "sub", "mul"].contains(&name);
    let attributes = if activates { grower.activation() } else { String::new() };
    let operands = if grower.one_in(3) { [&other, x] } else { [x, &other] };
    Some(grower.op(&format!("tfl.{name}"), &operands, &attributes, &x.shape, x.dtype))
}

/// Integers are divided by anything, as XLA gives a result for zero too.
fn division(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype == DType::Bool {
        return None;
    }
    let mut divisor = grower.partner(x);
    if x.is_float() {
        divisor = positive(grower, &divisor);
    }
    let names: &[&str] = match x.dtype {
        DType::I32 => {
            &["stablehlo.divide", "stablehlo.remainder", "tfl.floor_div", "tfl.floor_mod"]
        }
        DType::F32 if grower.one_in(4) => {
            &["stablehlo.remainder", "tfl.floor_div", "tfl.floor_mod"]
        }
        _ if x.is_float() => &["stablehlo.divide"],
        _ => &["stablehlo.divide", "stablehlo.remainder"],
    };
    let name = grower.choose(names);
    Some(grower.op(name, &[x, &divisor], "", &x.shape, x.dtype))
}

/// Shifts by counts that may be out of range, counts of bits, and powers of integers.
fn bits(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.is_float() || x.dtype == DType::Bool {
        return None;
    }
    if grower.one_in(5) {
        let name = grower.choose(&["popcnt", "count_leading_zeros"]);
        return Some(grower.hlo(name, &[x]));
    }
    let other = grower.partner(x);
    if x.dtype == DType::I32 && grower.one_in(3) {
        // The kernel computes in doubles, and so does not wrap around.
        let base = grower.with_number("remainder", x, 100.0);
        let exponent = grower.with_number("minimum", &other, 3.0);
        return Some(grower.op("tfl.pow", &[&base, &exponent], "", &x.shape, x.dtype));
    }
    let name = grower.choose(&["shift_left", "shift_right_arithmetic", "shift_right_logical"]);
    Some(grower.hlo(name, &[x, &other]))
}

/// A truth value for each element of `x`.
pub(super) fn condition(grower: &mut Grower, x: &Value) -> Value {
    if x.dtype == DType::Bool {
        return x.clone();
    }
    let (other, direction) =
        (grower.partner(x), grower.choose(&["LT", "LE", "GT", "GE", "EQ", "NE"]));
    grower.compare(direction, x, &other)
}

fn selection(grower: &mut Grower, x: &Value) -> Option<Value> {
    let tested = if grower.one_in(2) { x.clone() } else { grower.partner(x) };
    let (condition, other) = (condition(grower, &tested), grower.partner(x));
    let [yes, no] = if grower.one_in(2) { [x, &other] } else { [&other, x] };
    Some(grower.hlo("select", &[&condition, yes, no]))
}

/// A float is first brought into the range of every integer, as a cast beyond that is not defined.
pub(super) fn converted(grower: &mut Grower, x: &Value, dtype: DType) -> Value {
    if x.dtype == dtype {
        return x.clone();
    }
    let mut x = x.clone();
    if x.is_float() && !dtype.is_float() && dtype != DType::Bool {
        x = grower.with_number("maximum", &x, dtype.range().0.max(-100.0));
        x = grower.with_number("minimum", &x, 100.0);
    }
    grower.op("stablehlo.convert", &[&x], "", &x.shape, dtype)
}

fn cast(grower: &mut Grower, x: &Value) -> Option<Value> {
    if grower.one_in(6) {
        return Some(condition(grower, x));
    }
    let dtype = if x.dtype != DType::F32 && grower.one_in(2) { DType::F32 } else { grower.dtype() };
    Some(converted(grower, x, dtype))
}

/// A few steps from `x`, whose end meets `x` again. So `x` is read long after its first use.
fn detour(grower: &mut Grower, x: &Value) -> Option<Value> {
    if grower.depth > 1 {
        return None;
    }
    let mut end = x.clone();
    if grower.one_in(2) {
        end = super::movement::reshape(grower, x)?;
    }
    grower.depth += 1;
    for _ in 0..grower.between(1, 3) {
        end = grower.step(&end);
    }
    grower.depth -= 1;
    let end = grower.fitted(&end, x);
    Some(combined(grower, x, &end))
}
