//! How far a runtime's result may lie from the evaluator's.
//!
//! A rewrite or a kernel may round in another way, and nothing more. So the graph is evaluated again
//! with each rounded value *shaken* by about as much as its type allows, and each element of an output
//! may be off by a few times what that moves it. Where terms cancel, or a comparison is about to tip,
//! this is a lot, but only for those elements. Everywhere else it is a few digits of a float, a few
//! steps of a quantized type, and nothing for an integer.

use std::{cell::RefCell, sync::Arc};

use reknit_eval::Env;
use reknit_ir::{Body, Constant, Op, QuantType, Symbol, Traits, Value, tfl};
use reknit_tensor::{DType, Tensor};

use crate::{Result, numbers::Random, program::Program};

/// The share of a value by which it is shaken. Vectorized functions and long sums lose a few bits.
const SINGLE_NOISE: f64 = 16.0 * f32::EPSILON as f64;
const HALF_NOISE: f64 = 1.0 / 1024.0;
/// A hybrid layer rounds its input to 8 bits.
const HYBRID_NOISE: f64 = 1.0 / 127.0;
/// The 16-bit kernels interpolate in tables of 512 entries.
const SHORT_STEPS: f64 = 8.0;
/// The trials see less than the worst case.
const MARGIN: f64 = 3.0;
/// More trials run only while some element is still beyond what those so far allow.
const MAX_TRIALS: u64 = 48;
/// A graph with larger floats is about to overflow, and is not judged.
const MAX_MAGNITUDE: f64 = 3e4;

/// Smaller results of a kernel lose digits to the subnormal numbers on its way.
const NEAR_UNDERFLOW: f64 = 1e-30;
/// What the shaking may leave of terms that cancel.
const CANCELLED: f64 = 1e-4;
/// Floats that stand for −∞ in a mask.
const MASKS: std::ops::Range<f64> = -1.1e30..-0.9e30;

/// The ops whose results are some of their operands' elements, or whole numbers.
#[rustfmt::skip]
const EXACT_OPS: &[&str] = &[
    "abs", "broadcast_in_dim", "case", "ceil", "clamp", "concatenate", "concatenation",
    "dynamic_broadcast_in_dim", "dynamic_reshape", "dynamic_slice", "dynamic_update_slice", "floor",
    "gather", "if", "maximum", "minimum", "neg", "negate", "pack", "pad", "reduce_max", "reduce_min",
    "reshape", "reverse", "round", "round_nearest_afz", "round_nearest_even", "select", "select_v2",
    "sign", "slice", "sort", "split", "top_k", "topk_v2", "transpose", "unpack", "while",
];

/// The functions that kernels compute to within a share of 1, and not of their result.
#[rustfmt::skip]
const ABSOLUTE_OPS: &[&str] = &[
    "cos", "cosine", "elu", "erf", "gelu", "hard_swish", "log", "log_plus_one", "log_softmax",
    "logistic", "sin", "sine", "softmax", "tanh",
];

/// The outputs of a program for some inputs, and how far the trials so far have moved each element.
pub(super) struct Expected<'a> {
    program: &'a Program,
    inputs: &'a [Tensor],
    pub(super) outputs: Vec<Tensor>,
    spreads: Vec<Vec<f64>>,
    trials: u64,
}

impl<'a> Expected<'a> {
    /// None if a value on the way is a NaN or is huge, as results are then not specified.
    pub(super) fn new(program: &'a Program, inputs: &'a [Tensor]) -> Result<Option<Expected<'a>>> {
        let observer = Observer { program, shaker: None, is_tame: RefCell::new(true) };
        let outputs = observer.run(inputs)?;
        let spreads = outputs.iter().map(|it| vec![0.0; it.count()]).collect();
        let is_tame =
            observer.is_tame.into_inner() && outputs.iter().all(|it| it.all(f64::is_finite));
        Ok(is_tame.then_some(Expected { program, inputs, outputs, spreads, trials: 0 }))
    }

    pub(super) fn check(&mut self, actual: &[Tensor]) -> Result<()> {
        let types =
            |all: &[Tensor]| Vec::from_iter(all.iter().map(|it| (it.dtype(), it.shape().to_vec())));
        if types(actual) != types(&self.outputs) {
            return Err(format!(
                "the outputs are {:?}, not {:?}",
                types(actual),
                types(&self.outputs)
            ));
        }
        while let Some(difference) = self.first_difference(actual) {
            if self.trials == MAX_TRIALS {
                return Err(difference);
            }
            self.run_trial()?;
        }
        Ok(())
    }

    fn first_difference(&self, actual: &[Tensor]) -> Option<String> {
        for (output, (actual, expected)) in actual.iter().zip(&self.outputs).enumerate() {
            // Two long integers may differ, and still be the same `f64`.
            let distances = distances(actual, expected);
            let (actual, numbers) = (actual.to_floats(), expected.to_floats());
            let share = if expected.dtype().is_float() { SINGLE_NOISE } else { 0.0 };
            for (at, distance) in distances.into_iter().enumerate() {
                let rounding = share * (numbers[at].abs() + NEAR_UNDERFLOW);
                let allowance = MARGIN * self.spreads[output][at].max(rounding);
                if distance > allowance {
                    let (got, wanted) = (actual[at], numbers[at]);
                    return Some(format!(
                        "output {output} has {got} at {at}, not {wanted} ± {allowance:.1e}"
                    ));
                }
            }
        }
        None
    }

    /// Every other trial shakes each value the other way, so that a tie tips to both sides.
    fn run_trial(&mut self) -> Result<()> {
        let direction = if self.trials.is_multiple_of(2) { 1.0 } else { -1.0 };
        // XNNPACK takes every subnormal number for zero, and terms that nearly cancel may do so wholly.
        let is_last = self.trials + 1 == MAX_TRIALS;
        let least = if is_last { CANCELLED } else { f32::MIN_POSITIVE.into() };
        let shaker =
            Shaker { random: RefCell::new(Random::scrambled(self.trials / 2)), direction, least };
        let body = main_body(self.program);
        let shake = |(input, &argument): (&Tensor, &Value)| {
            shaker.shake_for_users(body, argument, shaker.shake_floats(input, SINGLE_NOISE, 0.0))
        };
        let inputs: Vec<Tensor> =
            self.inputs.iter().zip(body.arguments(Body::ENTRY)).map(shake).collect();
        let observer =
            Observer { program: self.program, shaker: Some(shaker), is_tame: RefCell::new(true) };
        for ((shaken, output), spreads) in
            observer.run(&inputs)?.iter().zip(&self.outputs).zip(&mut self.spreads)
        {
            for (spread, distance) in spreads.iter_mut().zip(distances(shaken, output)) {
                *spread = spread.max(distance);
            }
        }
        self.trials += 1;
        Ok(())
    }
}

/// How far apart the elements are. A NaN is infinitely far from a number.
fn distances(a: &Tensor, b: &Tensor) -> Vec<f64> {
    if !a.dtype().is_float() {
        return a
            .to_ints()
            .into_iter()
            .zip(b.to_ints())
            .map(|(a, b)| a.abs_diff(b) as f64)
            .collect();
    }
    let distance = |(a, b): (f64, f64)| if a.is_nan() { f64::INFINITY } else { (a - b).abs() };
    a.to_floats().into_iter().zip(b.to_floats()).map(distance).collect()
}

fn main_body(program: &Program) -> &Body {
    program.entries()[0].body.as_ref().expect("an entry has a body")
}

fn users(body: &Body, value: Value) -> impl Iterator<Item = &Op> {
    let ops = body.walk(Body::ENTRY).into_iter().map(|id| &body[id]);
    ops.filter(move |op| op.operands.contains(&value))
}

/// Whether the op is a layer on floats with quantized weights.
fn is_hybrid(body: &Body, op: &Op) -> bool {
    // The scales of 4-bit weights in blocks are no part of their type.
    let is_quantized =
        |&it: &Value| body[it].quantization().is_some() || body[it].dtype() == Some(DType::I4);
    (tfl::layer_operands(op.kind).is_some() || op.kind == tfl::BatchMatmul::KIND)
        && body[op.results[0]].dtype() == Some(DType::F32)
        && op.operands.iter().any(is_quantized)
}

struct Shaker {
    random: RefCell<Random>,
    direction: f64,
    /// Smaller floats become zero.
    least: f64,
}

impl Shaker {
    /// From −1 to 1.
    fn draw(&self) -> f64 {
        self.direction * (self.random.borrow_mut().below(2001) as f64 / 1000.0 - 1.0)
    }

    /// Moves each finite float by up to `share` of its own size and `least_size` together.
    fn shake_floats(&self, tensor: &Tensor, share: f64, least_size: f64) -> Tensor {
        if !tensor.dtype().is_float() {
            return tensor.clone();
        }
        let share = if tensor.dtype() == DType::F32 { share } else { HALF_NOISE };
        let shake = |x: f64| {
            let x = if x.abs() < self.least { 0.0 } else { x };
            if x.is_finite() { x + self.draw() * share * (x.abs() + least_size) } else { x }
        };
        Tensor::from_floats(
            tensor.dtype(),
            tensor.shape(),
            tensor.to_floats().into_iter().map(shake).collect(),
        )
    }

    fn shake_as_bytes(&self, tensor: &Tensor) -> Tensor {
        let largest = tensor.to_floats().into_iter().fold(0.0, |most, it| it.abs().max(most));
        self.shake_floats(tensor, HYBRID_NOISE, largest)
    }

    /// Each runtime rounds the input of a hybrid layer in its own way.
    fn shake_for_users(&self, body: &Body, value: Value, tensor: Tensor) -> Tensor {
        let is_rounded = users(body, value).any(|op| is_hybrid(body, op));
        if is_rounded { self.shake_as_bytes(&tensor) } else { tensor }
    }

    fn shake_result(&self, body: &Body, op: &Op, value: Value, result: Tensor) -> Tensor {
        let name = op.kind.name.split_once('.').map_or("", |(_, name)| name);
        let is_quantized = |value: Value| body[value].quantization().is_some();
        let rescales = is_quantized(value)
            && op.operands.iter().any(|&it| {
                is_quantized(it) && body[it].quantization() != body[value].quantization()
            });
        if (op.kind.is(Traits::MOVES) || EXACT_OPS.contains(&name)) && !rescales {
            return result;
        }
        if op.kind.is(Traits::CONSTANT) {
            // Rules fold weights into one another, and so round them anew.
            let is_weight = result.splat_value().is_none_or(|it| it.fract() != 0.0);
            let is_folded = is_weight && result.dtype() == DType::F32;
            return if is_folded { self.shake_floats(&result, SINGLE_NOISE, 0.0) } else { result };
        }
        if let Some(quantization) = body[value].quantization() {
            let steps = match (result.dtype().bits(), name, result.shape()) {
                (..=8, ..) => 1.0,
                // Its table ends at e⁻¹⁰, which each unlikely class takes from the likely ones.
                (_, "softmax", &[.., classes]) => SHORT_STEPS + classes as f64,
                // It rounds each position to a thousandth of a pixel.
                (_, "resize_bilinear", _) => 16.0 * SHORT_STEPS,
                _ => SHORT_STEPS,
            };
            let (low, high) = (quantization.range.0 as f64, quantization.range.1 as f64);
            let shake = |x: f64| (x + (self.draw() * (steps + 0.49)).round()).clamp(low, high);
            let stored = result.to_floats().into_iter().map(shake).collect();
            return Tensor::from_floats(result.dtype(), result.shape(), stored);
        }
        // The kernel scales the stored value and the zero point each by itself.
        if name == "dequantize" {
            let grid = body[op.operands[0]].quantization().and_then(QuantType::per_tensor);
            let offset = grid.map_or(0.0, |(scale, zero_point)| scale * zero_point.abs() as f64);
            return self.shake_floats(&result, SINGLE_NOISE, offset);
        }
        if is_hybrid(body, op) {
            return self.shake_as_bytes(&result);
        }
        self.shake_floats(&result, SINGLE_NOISE, f64::from(ABSOLUTE_OPS.contains(&name)))
    }
}

/// Evaluates a program, and looks at or shakes each result on the way.
struct Observer<'a> {
    program: &'a Program,
    shaker: Option<Shaker>,
    is_tame: RefCell<bool>,
}

impl Observer<'_> {
    fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        reknit_eval::run(main_body(self.program), inputs.to_vec(), self)
            .map_err(|error| format!("cannot evaluate {error}"))
    }
}

impl Env for Observer<'_> {
    fn constant(&self, constant: &Constant) -> reknit_tensor::Result<Tensor> {
        self.program.constant(constant)
    }

    fn function(&self, symbol: &Symbol) -> Option<Arc<Body>> {
        self.program.function(symbol)
    }

    fn observe(&self, body: &Body, value: Value, result: Tensor) -> Tensor {
        let mut ops = body.walk(Body::ENTRY).into_iter().map(|id| &body[id]);
        // What a loop hands on was observed where it was computed.
        let Some(definition) = ops.find(|op| op.results.contains(&value)) else { return result };
        let Some(shaker) = &self.shaker else {
            let is_moderate =
                |x: f64| x.abs() < MAX_MAGNITUDE || x.is_infinite() || MASKS.contains(&x);
            if result.dtype().is_float()
                && !result.all(is_moderate)
                && !definition.kind.is(Traits::CONSTANT)
            {
                self.is_tame.replace(false);
            }
            // The kernel casts to an integer before it clamps, which is not defined for infinity.
            let is_quantized = || users(body, value).any(|op| op.kind == tfl::Quantize::KIND);
            if !result.all(f64::is_finite) && is_quantized() {
                self.is_tame.replace(false);
            }
            return result;
        };
        shaker.shake_for_users(body, value, shaker.shake_result(body, definition, value, result))
    }
}
