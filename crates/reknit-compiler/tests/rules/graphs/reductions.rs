//! Steps that combine the elements along some axes, and the functions that are made of those.

use reknit_ir::DYNAMIC;
use reknit_tensor::{DType, shape};

use super::{
    graph::{Value, array},
    grower::{Grower, Step},
};

pub(super) const STEPS: &[(Step, usize)] =
    &[(reduce, 5), (builtin_reduce, 3), (softmax, 5), (normalize, 4), (cumulative_sum, 1)];

/// The region of an op that combines scalars by `function`.
pub(super) fn combiner(grower: &mut Grower, function: &str, dtype: DType) -> String {
    let arguments = [(); 2].map(|()| grower.new_value(&[], dtype));
    grower.region(&arguments, |grower| vec![grower.hlo(function, &[&arguments[0], &arguments[1]])])
}

/// The scalar that `function` leaves every other as it is with.
pub(super) fn neutral(grower: &mut Grower, function: &str, dtype: DType) -> Value {
    let number = match function {
        "maximum" => f64::NEG_INFINITY,
        "minimum" => f64::INFINITY,
        "and" => 1.0,
        _ => 0.0,
    };
    grower.scalar(number, dtype)
}

pub(super) fn reduced(grower: &mut Grower, x: &Value, function: &str, axes: &[usize]) -> Value {
    if axes.is_empty() {
        return x.clone();
    }
    let function = match (x.dtype, function) {
        (DType::Bool, "minimum") => "and",
        (DType::Bool, _) => "or",
        _ => function,
    };
    let start = neutral(grower, function, x.dtype);
    let rest =
        format!("({}) {{{}}}", combiner(grower, function, x.dtype), array("dimensions", axes));
    let result = grower.new_value(&shape::reduced(&x.shape, axes, false), x.dtype);
    grower.op_with_results("stablehlo.reduce", &[x, &start], &rest, vec![result]).remove(0)
}

/// A reduction of `x` along `axes`, broadcast back in the two steps that JAX takes.
fn spread_back(grower: &mut Grower, total: &Value, x: &Value, axes: &[usize]) -> Value {
    let others = shape::other_axes(x.rank(), axes);
    let kept = grower.broadcast(total, &others, &shape::reduced(&x.shape, axes, true));
    grower.broadcast(&kept, &Vec::from_iter(0..x.rank()), &x.shape)
}

fn reduce(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.rank() == 0 {
        return None;
    }
    let (function, axes) =
        (grower.choose(&["add", "add", "maximum", "minimum"]), grower.some_axes(x.rank()));
    let total = reduced(grower, x, function, &axes);
    Some(if grower.one_in(3) { spread_back(grower, &total, x, &axes) } else { total })
}

fn builtin_reduce(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.rank() == 0 || ![DType::F32, DType::I32].contains(&x.dtype) {
        return None;
    }
    let (axes, from_back) = (grower.some_axes(x.rank()), grower.choose(&[0, x.rank() as i64]));
    let numbers: Vec<i64> = axes.iter().map(|&axis| axis as i64 - from_back).collect();
    if grower.one_in(4) {
        let (axis, name) =
            (grower.integers(&numbers[..1], &[]), grower.choose(&["tfl.arg_max", "tfl.arg_min"]));
        return Some(grower.op(
            name,
            &[x, &axis],
            "",
            &shape::reduced(&x.shape, &axes[..1], false),
            DType::I32,
        ));
    }
    let names = ["tfl.sum", "tfl.reduce_max", "tfl.reduce_min", "tfl.mean", "tfl.mean"];
    let name = grower.choose(&names[..if x.is_float() { 5 } else { 3 }]);
    let (list, keeps_dims) = (grower.integers(&numbers, &[numbers.len()]), grower.one_in(2));
    let shape = shape::reduced(&x.shape, &axes, keeps_dims);
    Some(grower.op(name, &[x, &list], &format!("keep_dims = {keeps_dims}"), &shape, x.dtype))
}

/// A softmax or its logarithm, spelt out or as a builtin op.
pub(super) fn softmax(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 || x.rank() == 0 {
        return None;
    }
    if grower.one_in(4) {
        let (name, attribute) = grower.choose(&[
            ("tfl.softmax", "beta = 1.0 : f32"),
            ("tfl.softmax", "beta = 0.5 : f32"),
            ("tfl.log_softmax", ""),
        ]);
        return Some(grower.op(name, &[x], attribute, &x.shape, x.dtype));
    }
    let axes = if grower.one_in(4) { grower.some_axes(x.rank()) } else { vec![x.rank() - 1] };
    let greatest = reduced(grower, x, "maximum", &axes);
    let greatest = spread_back(grower, &greatest, x, &axes);
    let shifted = grower.hlo("subtract", &[x, &greatest]);
    let powers = grower.hlo("exponential", &[&shifted]);
    let total = reduced(grower, &powers, "add", &axes);
    if grower.one_in(4) {
        let logarithm = grower.hlo("log", &[&total]);
        let logarithm = spread_back(grower, &logarithm, x, &axes);
        return Some(grower.hlo("subtract", &[&shifted, &logarithm]));
    }
    let total = spread_back(grower, &total, x, &axes);
    Some(grower.hlo("divide", &[&powers, &total]))
}

fn mean(grower: &mut Grower, x: &Value, axes: &[usize]) -> Value {
    let total = reduced(grower, x, "add", axes);
    grower.with_number("divide", &total, shape::count(&shape::pick(&x.shape, axes)) as f64)
}

/// A layer norm or an RMS norm, with its scale and bias.
fn normalize(grower: &mut Grower, x: &Value) -> Option<Value> {
    if x.dtype != DType::F32 || x.rank() == 0 {
        return None;
    }
    let axes = if grower.one_in(3) { grower.some_axes(x.rank()) } else { vec![x.rank() - 1] };
    if shape::pick(&x.shape, &axes).contains(&DYNAMIC) {
        return None;
    }
    let mut centred = x.clone();
    if !grower.one_in(3) {
        let centre = mean(grower, x, &axes);
        let centre = spread_back(grower, &centre, x, &axes);
        centred = grower.hlo("subtract", &[x, &centre]);
    }
    let squares = grower.hlo("multiply", &[&centred, &centred]);
    let variance = mean(grower, &squares, &axes);
    let variance = grower.with_number("add", &variance, 1e-3);
    let factor = grower.hlo("rsqrt", &[&variance]);
    let factor = spread_back(grower, &factor, x, &axes);
    let mut y = grower.hlo("multiply", &[&centred, &factor]);
    for name in ["multiply", "add"].into_iter().take(grower.between(0, 2)) {
        let weights = grower.weights(&shape::pick(&x.shape, &axes), x.dtype);
        let weights = grower.broadcast(&weights, &axes, &x.shape);
        y = grower.hlo(name, &[&y, &weights]);
    }
    Some(y)
}

fn cumulative_sum(grower: &mut Grower, x: &Value) -> Option<Value> {
    let axis = grower.static_axis(x).filter(|_| [DType::F32, DType::I32].contains(&x.dtype))?;
    let attributes = format!("exclusive = {}, reverse = {}", grower.one_in(3), grower.one_in(3));
    let axis = grower.integers(&[axis as i64], &[]);
    Some(grower.op("tfl.cumsum", &[x, &axis], &attributes, &x.shape, x.dtype))
}
