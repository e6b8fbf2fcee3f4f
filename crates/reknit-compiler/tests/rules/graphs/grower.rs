//! Grows a graph from a seed, one step at a time. This file has the choices that all steps share, and
//! the files beside it have the steps.

use reknit_ir::DYNAMIC;
use reknit_tensor::DType;

use super::{
    control, elementwise, extremes,
    graph::{Graph, Statement, Value, array, count_with_batch, declared, listed, types},
    indexing, layers, movement, reductions,
};
use crate::numbers::Random;

/// Adds a few ops that start from the given value, and gives the last result. A step that does not
/// suit the value gives none.
pub(super) type Step = fn(&mut Grower, &Value) -> Option<Value>;

/// Each step, and how often it is tried.
const STEPS: &[&[(Step, usize)]] = &[
    elementwise::STEPS,
    extremes::STEPS,
    movement::STEPS,
    indexing::STEPS,
    reductions::STEPS,
    layers::STEPS,
    control::STEPS,
];

/// No step goes on from a larger tensor, which keeps the evaluator quick.
pub(super) const MAX_COUNT: usize = 400;
pub(super) const MAX_RANK: usize = 7;
const MAX_ARGUMENTS: usize = 4;

pub(super) struct Grower {
    random: Random,
    graph: Graph,
    /// What the next step may use, from the oldest.
    scope: Vec<Value>,
    next_id: usize,
    /// How many regions lie around the next step.
    pub(super) depth: usize,
    /// Whether new operands are quantized and dequantized, as in quantization-aware training.
    pub(super) annotates: bool,
}

pub(super) fn grow(seed: u64) -> Graph {
    let random = Random::scrambled(seed);
    let mut grower = Grower {
        random,
        graph: Graph::default(),
        scope: Vec::new(),
        next_id: 0,
        depth: 0,
        annotates: false,
    };
    let mut shape = grower.shape();
    if !shape.is_empty() && grower.one_in(5) {
        shape[0] = DYNAMIC;
    }
    let dtype = if grower.one_in(5) { grower.dtype() } else { DType::F32 };
    let mut last = grower.argument(&shape, dtype);
    let mut outputs = Vec::new();
    for _ in 0..grower.between(2, 12) {
        if grower.one_in(6) {
            outputs.push(last);
            last = grower.any_value();
        }
        last = grower.step(&last);
    }
    if grower.one_in(6) {
        outputs.push(grower.any_value());
    }
    outputs.push(last);
    Graph { outputs, ..grower.graph }.pruned()
}

/// Choices.
impl Grower {
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.random.below(bound)
    }

    /// From `low` to `high`, both included.
    pub(super) fn between(&mut self, low: usize, high: usize) -> usize {
        low + self.below(high - low + 1)
    }

    pub(super) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    pub(super) fn choose<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub(super) fn permutation(&mut self, rank: usize) -> Vec<usize> {
        let mut axes: Vec<usize> = (0..rank).collect();
        for at in 1..rank {
            axes.swap(at, self.below(at + 1));
        }
        axes
    }

    /// At least one of the axes, in order.
    pub(super) fn some_axes(&mut self, rank: usize) -> Vec<usize> {
        let mut axes = self.permutation(rank);
        axes.truncate(if self.one_in(3) { self.between(1, rank) } else { 1 });
        axes.sort_unstable();
        axes
    }

    pub(super) fn static_axis(&mut self, x: &Value) -> Option<usize> {
        let axes: Vec<usize> = (0..x.rank()).filter(|&axis| x.shape[axis] != DYNAMIC).collect();
        self.random.choose(&axes).copied()
    }

    fn shape(&mut self) -> Vec<usize> {
        let rank = self.choose(&[0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 4, 4, 5, 5, 6, 7]);
        let sizes: &[usize] = match rank {
            0..=2 => &[1, 2, 3, 4, 6, 8, 12, 17],
            3 | 4 => &[1, 1, 2, 3, 4, 4, 5, 6],
            _ => &[1, 1, 2, 2, 3],
        };
        loop {
            let shape: Vec<usize> = (0..rank).map(|_| self.choose(sizes)).collect();
            if count_with_batch(&shape) <= MAX_COUNT / 2 {
                return shape;
            }
        }
    }

    pub(super) fn dtype(&mut self) -> DType {
        use DType::*;
        self.choose(&[
            F32, F32, F32, F32, I32, I32, I32, I32, I64, Bool, I8, U8, I16, U16, U32, F16,
        ])
    }

    fn any_value(&mut self) -> Value {
        let at = self.below(self.scope.len());
        self.scope[at].clone()
    }

    /// Keeps later steps from the values that were made after `first` and before `last`.
    pub(super) fn forget_between(&mut self, first: &Value, last: &Value) {
        self.scope.retain(|it| it.id <= first.id || it.id >= last.id);
    }

    fn forget_after(&mut self, last_id: usize) {
        self.scope.retain(|it| it.id <= last_id);
    }

    /// Takes one step from `x`.
    pub(super) fn step(&mut self, x: &Value) -> Value {
        let steps = STEPS.iter().copied().flatten();
        let weighted: Vec<Step> =
            steps.flat_map(|&(step, weight)| std::iter::repeat_n(step, weight)).collect();
        loop {
            let (statements, last_id) = (self.graph.statements.len(), self.next_id);
            let is_moderate = |it: &Value| {
                it.rank() <= MAX_RANK
                    && count_with_batch(&it.shape) <= MAX_COUNT.max(count_with_batch(&x.shape))
            };
            if let Some(result) = self.choose(&weighted)(self, x).filter(is_moderate) {
                return result;
            }
            self.graph.statements.truncate(statements);
            self.forget_after(last_id);
        }
    }

    /// Another operand for an op on `x`: an earlier value, a new input or a constant.
    pub(super) fn partner(&mut self, x: &Value) -> Value {
        let partner = self.plain_partner(x);
        if self.annotates { self.annotated(&partner) } else { partner }
    }

    fn plain_partner(&mut self, x: &Value) -> Value {
        let alike: Vec<Value> =
            self.scope.iter().filter(|it| it.ty() == x.ty() && *it != x).cloned().collect();
        match self.below(10) {
            0..=3 if !alike.is_empty() => self.choose(&alike),
            4 => {
                let other = self.any_value();
                self.fitted(&other, x)
            }
            5 | 6 if self.graph.arguments.len() < MAX_ARGUMENTS => self.argument(&x.shape, x.dtype),
            _ => {
                let (shape, axes) = self.broadcast_source(x);
                let constant = self.stored(&shape, x.dtype);
                self.broadcast(&constant, &axes, &x.shape)
            }
        }
    }

    /// A static shape that broadcasts to that of `x`, and the axes of `x` along which it lies.
    pub(super) fn broadcast_source(&mut self, x: &Value) -> (Vec<usize>, Vec<usize>) {
        let axes: Vec<usize> = match self.below(4) {
            0 => Vec::new(),
            1 => (x.rank().saturating_sub(1)..x.rank()).collect(),
            2 => (0..x.rank()).filter(|_| self.one_in(2)).collect(),
            _ => (0..x.rank()).collect(),
        };
        let size = |&axis: &usize| match x.shape[axis] {
            size if size == DYNAMIC || self.one_in(8) => 1,
            size => size,
        };
        (axes.iter().map(size).collect(), axes)
    }

    /// A value of the type of `like`, on which every element of `x` bears.
    pub(super) fn fitted(&mut self, x: &Value, like: &Value) -> Value {
        let x = elementwise::converted(self, x, like.dtype);
        if x.shape == like.shape {
            return x;
        }
        let has_same_count = count_with_batch(&x.shape) == count_with_batch(&like.shape);
        if x.is_static() && like.is_static() && has_same_count {
            return self.reshape(&x, &like.shape);
        }
        let function = self.choose(&["add", "maximum"]);
        let total = reductions::reduced(self, &x, function, &Vec::from_iter(0..x.rank()));
        self.broadcast(&total, &[], &like.shape)
    }
}

/// Builders.
impl Grower {
    pub(super) fn new_value(&mut self, shape: &[usize], dtype: DType) -> Value {
        self.next_id += 1;
        Value { id: self.next_id, shape: shape.to_vec(), dtype }
    }

    pub(super) fn argument(&mut self, shape: &[usize], dtype: DType) -> Value {
        let argument = self.new_value(shape, dtype);
        self.graph.arguments.push(argument.clone());
        self.scope.push(argument.clone());
        argument
    }

    /// An op in the generic form. `rest` is its regions and its attributes, in their brackets.
    pub(super) fn op_with_results(
        &mut self,
        name: &str,
        operands: &[&Value],
        rest: &str,
        results: Vec<Value>,
    ) -> Vec<Value> {
        let signature = format!("({}) -> ({})", types(operands.iter().copied()), types(&results));
        let text =
            format!("{} = \"{name}\"({}) {rest} : {signature}", listed(&results), listed(operands));
        self.scope
            .extend(results.iter().filter(|it| count_with_batch(&it.shape) <= MAX_COUNT).cloned());
        self.graph.statements.push(Statement { results: results.clone(), text });
        results
    }

    pub(super) fn op(
        &mut self,
        name: &str,
        operands: &[&Value],
        attributes: &str,
        shape: &[usize],
        dtype: DType,
    ) -> Value {
        let rest = if attributes.is_empty() { String::new() } else { format!("{{{attributes}}}") };
        let result = self.new_value(shape, dtype);
        self.op_with_results(name, operands, &rest, vec![result]).remove(0)
    }

    /// An op of StableHLO without attributes, whose result has the type of its last operand.
    pub(super) fn hlo(&mut self, name: &str, operands: &[&Value]) -> Value {
        let last = operands[operands.len() - 1];
        self.op(&format!("stablehlo.{name}"), operands, "", &last.shape, last.dtype)
    }

    /// A region of StableHLO with these arguments, whose ops and results `fill` makes.
    pub(super) fn region(
        &mut self,
        arguments: &[Value],
        fill: impl FnOnce(&mut Grower) -> Vec<Value>,
    ) -> String {
        let (statements, last_id) = (self.graph.statements.len(), self.next_id);
        self.scope.extend_from_slice(arguments);
        self.depth += 1;
        let results = fill(self);
        self.depth -= 1;
        self.scope.retain(|it| it.id <= last_id && !arguments.contains(it));
        let body: String =
            self.graph.statements.drain(statements..).map(|it| format!("  {it}")).collect();
        let label = match arguments {
            [] => String::new(),
            _ => format!("  ^bb0({}):\n", declared(arguments)),
        };
        format!(
            "{{\n{label}{body}    stablehlo.return {} : {}\n  }}",
            listed(&results),
            types(&results)
        )
    }

    /// A constant with these elements, in MLIR's spelling. One element stands for all.
    pub(super) fn constant(&mut self, elements: &[String], shape: &[usize], dtype: DType) -> Value {
        fn nested(elements: &[String], shape: &[usize]) -> String {
            match shape {
                [] => elements[0].clone(),
                [size, rest @ ..] => {
                    let rows = elements.chunks(elements.len() / size).map(|it| nested(it, rest));
                    format!("[{}]", listed(rows))
                }
            }
        }
        let literal = nested(elements, if elements.len() == 1 { &[] } else { shape });
        let result = self.new_value(shape, dtype);
        let text = format!("{result} = stablehlo.constant dense<{literal}> : {}", result.ty());
        self.graph.statements.push(Statement { results: vec![result.clone()], text });
        result
    }

    pub(super) fn scalar(&mut self, number: f64, dtype: DType) -> Value {
        self.constant(&[spelt(number, dtype)], &[], dtype)
    }

    /// `number` in the shape and type of `like`, broadcast from a scalar as JAX writes it.
    pub(super) fn filled(&mut self, number: f64, like: &Value) -> Value {
        let scalar = self.scalar(number, like.dtype);
        self.broadcast(&scalar, &[], &like.shape)
    }

    /// A list of sizes or axes, as the operand of a builtin op.
    pub(super) fn integers(&mut self, items: &[i64], shape: &[usize]) -> Value {
        let elements: Vec<String> = items.iter().map(i64::to_string).collect();
        self.constant(&elements, shape, DType::I32)
    }

    /// Small random numbers, or now and then one that rules look for.
    pub(super) fn weights(&mut self, shape: &[usize], dtype: DType) -> Value {
        let count: usize = shape.iter().product();
        let numbers = if self.one_in(if count == 1 { 2 } else { 12 }) {
            vec![self.choose(&[0.0, 1.0, 1.0, -1.0, 2.0, 0.5, 3.0, 6.0])]
        } else {
            let bound = if dtype.is_float() { 1.0 } else { 4.0 };
            let is_pruned = count > 8 && self.one_in(4);
            let number = |_| {
                let is_kept = !is_pruned || self.one_in(5);
                if is_kept { (self.below(2001) as f64 / 1000.0 - 1.0) * bound } else { 0.0 }
            };
            (0..count).map(number).collect()
        };
        let elements: Vec<String> = numbers.into_iter().map(|it| spelt(it, dtype)).collect();
        self.constant(&elements, shape, dtype)
    }

    /// Weights that are at times stored as halves, as in a file that was quantized before.
    pub(super) fn stored(&mut self, shape: &[usize], dtype: DType) -> Value {
        if dtype != DType::F32 || !self.one_in(6) {
            return self.weights(shape, dtype);
        }
        let halves = self.weights(shape, DType::F16);
        self.op("tfl.dequantize", &[&halves], "", shape, dtype)
    }

    /// The weights of a layer.
    pub(super) fn filter(&mut self, shape: &[usize], dtype: DType) -> Value {
        if !self.annotates {
            return self.stored(shape, dtype);
        }
        let weights = self.weights(shape, dtype);
        self.rounded(&weights, "i8<-127:127>:f32, 0.0078125")
    }

    /// `x`, rounded to one of a few unlike grids.
    pub(super) fn annotated(&mut self, x: &Value) -> Value {
        let grid = self.choose(&[
            "i8:f32, 0.02:5",
            "i8:f32, 0.05",
            "i8:f32, 0.11:-20",
            "i8:f32, 0.03:-128",
            "i8:f32, 0.00390625:-128",
            "i8:f32, 0.0078125",
        ]);
        self.rounded(x, grid)
    }

    fn rounded(&mut self, x: &Value, grid: &str) -> Value {
        if x.dtype != DType::F32 {
            return x.clone();
        }
        let [stored, result] = [(); 2].map(|()| self.new_value(&x.shape, x.dtype));
        let real = x.ty().to_string();
        let quantized = real.replace("f32", &format!("!quant.uniform<{grid}>"));
        let text = format!(
            "{stored} = \"tfl.quantize\"({x}) {{qtype = {quantized}}} : ({real}) -> {quantized}\n  \
             {result} = \"tfl.dequantize\"({stored}) : ({quantized}) -> {real}"
        );
        self.graph.statements.push(Statement { results: vec![result.clone()], text });
        result
    }

    /// The sizes of `shape`, as a vector that is computed from an input.
    fn sizes_at_run_time(&mut self, shape: &[usize]) -> Value {
        let (first, last_id) = (self.graph.arguments[0].clone(), self.next_id);
        let batch = self.op(
            "stablehlo.get_dimension_size",
            &[&first],
            "dimension = 0 : i64",
            &[],
            DType::I32,
        );
        let batch = self.reshape(&batch, &[1]);
        let size = |&size: &usize| match size {
            DYNAMIC => batch.clone(),
            _ => self.integers(&[size as i64], &[1]),
        };
        let parts: Vec<Value> = shape.iter().map(size).collect();
        let parts: Vec<&Value> = parts.iter().collect();
        let sizes = self.op(
            "stablehlo.concatenate",
            &parts,
            "dimension = 0 : i64",
            &[shape.len()],
            DType::I32,
        );
        self.forget_after(last_id);
        sizes
    }

    /// Axis `i` of `x` becomes axis `axes[i]` of the result.
    pub(super) fn broadcast(&mut self, x: &Value, axes: &[usize], shape: &[usize]) -> Value {
        if x.shape == shape && axes.is_sorted() {
            return x.clone();
        }
        let (attribute, last_id) = (array("broadcast_dimensions", axes), self.next_id);
        let result = if shape.contains(&DYNAMIC) {
            let sizes = self.sizes_at_run_time(shape);
            self.op("stablehlo.dynamic_broadcast_in_dim", &[x, &sizes], &attribute, shape, x.dtype)
        } else {
            self.op("stablehlo.broadcast_in_dim", &[x], &attribute, shape, x.dtype)
        };
        // Most of these are constants, from which a step would lead to nothing that runs.
        if !self.one_in(4) {
            self.forget_after(last_id);
        }
        result
    }

    pub(super) fn reshape(&mut self, x: &Value, shape: &[usize]) -> Value {
        if shape.contains(&DYNAMIC) {
            let sizes = self.sizes_at_run_time(shape);
            return self.op("stablehlo.dynamic_reshape", &[x, &sizes], "", shape, x.dtype);
        }
        self.op("stablehlo.reshape", &[x], "", shape, x.dtype)
    }

    pub(super) fn transpose(&mut self, x: &Value, permutation: &[usize]) -> Value {
        let shape: Vec<usize> = permutation.iter().map(|&axis| x.shape[axis]).collect();
        self.op("stablehlo.transpose", &[x], &array("permutation", permutation), &shape, x.dtype)
    }

    pub(super) fn compare(&mut self, direction: &str, a: &Value, b: &Value) -> Value {
        let attribute =
            format!("comparison_direction = #stablehlo<comparison_direction {direction}>");
        self.op("stablehlo.compare", &[a, b], &attribute, &a.shape, DType::Bool)
    }

    /// A function of `x` and a number.
    pub(super) fn with_number(&mut self, name: &str, x: &Value, number: f64) -> Value {
        let other = self.filled(number, x);
        self.hlo(name, &[x, &other])
    }

    /// The attribute of a builtin op that may apply an activation.
    pub(super) fn activation(&mut self) -> String {
        let name = self.choose(&["NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"]);
        format!("fused_activation_function = \"{name}\"")
    }
}

/// The element of `dtype` that is nearest to `number`, in MLIR.
fn spelt(number: f64, dtype: DType) -> String {
    match dtype {
        DType::Bool => (number > 0.0).to_string(),
        DType::F32 if number.is_infinite() => format!("0x{:08X}", (number as f32).to_bits()),
        DType::F16 if number.is_infinite() => {
            if number > 0.0 { "0x7C00" } else { "0xFC00" }.to_owned()
        }
        _ if dtype.is_float() => format!("{number:.7e}").replace("0000e", "e"),
        _ => {
            let (least, greatest) = dtype.int_range();
            (number.round() as i128).clamp(least, greatest).to_string()
        }
    }
}
