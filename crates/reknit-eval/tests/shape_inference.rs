//! Holds shape inference to the evaluator, on each use of an op in `fixtures/tflite`.

use std::{collections::BTreeSet, sync::Arc};

use reknit_eval::{Literals, outer_type};
use reknit_ir::{Body, DYNAMIC, Op, Type, Value, infer_shapes};
use reknit_tensor::{Dims, Tensor, shape};

const USES: [&str; 2] = [
    include_str!("../../../fixtures/tflite/kernels.txt"),
    include_str!("../../../fixtures/tflite/common.txt"),
];

/// The ops whose rows have no shape function, or whose sizes hang on more than it looks at.
const INEXACT: &[&str] = &[
    "tfl.basic_lstm",
    "tfl.bidirectional_sequence_lstm",
    "tfl.bidirectional_sequence_rnn",
    "tfl.embedding_lookup_sparse",
    "tfl.hashtable_lookup",
    "tfl.multinomial",
    "tfl.svdf",
    "tfl.unique",
];

/// A function of one op, with inputs and the evaluator's results for them.
struct Use {
    body: Arc<Body>,
    op: Op,
    inputs: Vec<Tensor>,
    results: Vec<Tensor>,
}

impl Use {
    /// The use on a line, with the first element type on which it runs.
    fn read(line: &str) -> Use {
        let mut uses =
            ["f32", "i32", "i1", "complex<f32>"].into_iter().map(|it| Use::run(line, it));
        uses.find_map(|it| it).unwrap_or_else(|| panic!("`{line}` runs on no type"))
    }

    fn run(line: &str, element: &str) -> Option<Use> {
        let text = function(line, element);
        let skeleton = reknit_syntax::ingest(text.as_bytes(), |_| None).unwrap().skeleton;
        let module = reknit_ir::lower(&skeleton, &reknit_syntax::parse(skeleton.text()));
        let body = module.functions.first()?.body.clone().filter(|_| module.errors.is_empty())?;
        let ones = |&argument: &Value| {
            let ty = outer_type(&body[argument]);
            let shape: Dims =
                ty.shape()?.iter().map(|&it| if it == DYNAMIC { 3 } else { it }).collect();
            Some(Tensor::splat(ty.dtype()?, &shape, 1.0))
        };
        let inputs: Vec<_> = body.arguments(Body::ENTRY).iter().map(ones).collect::<Option<_>>()?;
        let results = reknit_eval::run(&body, inputs.clone(), &Literals).ok()?;
        let op = body[body.previous(body.terminator(Body::ENTRY)?)?].clone();
        Some(Use { body, op, inputs, results })
    }

    fn constant(&self, value: Value) -> Option<Tensor> {
        let mut ops = self.body.ops(Body::ENTRY).map(|id| &self.body[id]);
        ops.find(|op| op.results.contains(&value))?.constant()?.literal().cloned()
    }

    fn input(&self, value: Value) -> Option<Tensor> {
        let at = self.body.arguments(Body::ENTRY).iter().position(|&it| it == value)?;
        Some(self.inputs[at].clone())
    }

    /// Infers with the arguments' sizes made dynamic where `is_dynamic` says, and checks that the
    /// evaluator's results have such shapes.
    fn infer(
        &self,
        is_dynamic: &dyn Fn(Value, usize) -> bool,
        known: &dyn Fn(Value) -> Option<Tensor>,
    ) -> Vec<Dims> {
        let type_of = |value: Value| {
            let (ty, Some(input)) = (&self.body[value], self.input(value)) else {
                return self.body[value].clone();
            };
            let size = |axis| if is_dynamic(value, axis) { DYNAMIC } else { input.shape()[axis] };
            ty.with_shape(&(0..ty.shape().unwrap().len()).map(size).collect::<Dims>())
        };
        let types: Vec<Type> = self.op.operands.iter().map(|&it| type_of(it)).collect();
        let label = format!("`{}` of {types:?}", self.op.kind);
        let shapes = infer_shapes(&self.op, &type_of, known).expect(&label);
        for ((shape, &result), actual) in shapes.iter().zip(&self.op.results).zip(&self.results) {
            let ty = outer_type(&self.body[result].with_shape(shape));
            assert!(shape::admits(ty.shape().unwrap(), actual.shape()), "{label} gives {ty}");
        }
        shapes.into_vec()
    }
}

/// The text for a line, whose notation `kernels.txt` tells.
fn function(line: &str, element: &str) -> String {
    let [name, operands, results, attributes] =
        line.split('|').map(str::trim).collect::<Vec<_>>()[..].try_into().unwrap();
    let tensor = |shape: &str| match shape {
        "none" => "none".to_owned(),
        "." => format!("tensor<{element}>"),
        _ if shape.chars().all(|it| "0123456789?x".contains(it)) => {
            format!("tensor<{shape}x{element}>")
        }
        _ => format!("tensor<{shape}>"),
    };
    let (mut arguments, mut lines, mut types) = (Vec::new(), String::new(), Vec::new());
    for (at, operand) in operands.split_whitespace().enumerate() {
        let (values, shape) = operand.rsplit_once('=').unwrap_or(("", operand));
        let ty = tensor(shape);
        match (values, shape) {
            (_, "none") => {
                lines += &format!("%v{at} = \"tfl.no_value\"() {{value}} : () -> none\n")
            }
            ("", _) => arguments.push(format!("%v{at}: {ty}")),
            _ => lines += &format!("%v{at} = arith.constant dense<{values}> : {ty}\n"),
        }
        types.push(ty);
    }
    let results: Vec<String> = results.split_whitespace().map(tensor).collect();
    let names =
        |prefix: &str, count| (0..count).map(|at| format!("%{prefix}{at}")).collect::<Vec<_>>();
    let [used, made, arguments, types, results] =
        [names("v", types.len()), names("r", results.len()), arguments, types, results]
            .map(|list| list.join(", "));
    let region = if name == "lstm" { "({})" } else { "" };
    format!(
        "func.func @main({arguments}) -> ({results}) {{\n{lines}\
         {made} = \"tfl.{name}\"({used}) {region} {{{attributes}}} : ({types}) -> ({results})\n\
         return {made} : {results}\n}}"
    )
}

fn uses() -> impl Iterator<Item = Use> {
    let lines = USES.into_iter().flat_map(str::lines);
    // The evaluator has no kernel for `lsh_projection`.
    lines
        .filter(|it| it.contains(" | ") && !it.starts_with(['#']) && !it.starts_with("lsh_"))
        .map(Use::read)
}

#[test]
fn static_and_known_operands_give_the_exact_shapes() {
    let mut inexact = BTreeSet::new();
    for case in uses() {
        let shapes = case.infer(&|_, _| false, &|it| case.constant(it).or_else(|| case.input(it)));
        if shapes.len() != case.results.len() || shapes.iter().any(|it| it.contains(&DYNAMIC)) {
            inexact.insert(case.op.kind.name);
        }
    }
    assert_eq!(Vec::from_iter(inexact), INEXACT);
}

#[test]
fn dynamic_sizes_give_no_wrong_size() {
    for case in uses() {
        let known = |it| case.constant(it);
        case.infer(&|_, _| true, &known);
        case.infer(&|_, _| true, &|_| None);
        for &argument in case.body.arguments(Body::ENTRY) {
            for axis in 0..case.body[argument].shape().unwrap().len() {
                case.infer(&|value, at| (value, at) == (argument, axis), &known);
            }
        }
    }
}

#[test]
fn a_dynamic_batch_leaves_the_other_sizes_static() {
    for case in uses().filter(|it| !it.inputs.is_empty()) {
        let (first, known) = (case.body.arguments(Body::ENTRY)[0], |it| case.constant(it));
        let exact = case.infer(&|_, _| false, &known);
        // The length of a list of sizes is a rank.
        if case.inputs[0].rank() < 2 {
            continue;
        }
        let batched = case.infer(&|value, axis| value == first && axis == 0, &known);
        assert_eq!(batched.len(), exact.len(), "{}", case.op.kind);
        for (batched, exact) in batched.iter().zip(&exact) {
            let lost = batched.iter().zip(exact).filter(|(a, b)| a != b).count();
            assert!(lost <= 1, "`{}` gives {batched:?} for {exact:?}", case.op.kind);
        }
    }
}
