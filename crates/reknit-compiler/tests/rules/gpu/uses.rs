//! Reads `fixtures/gpu.txt`, whose first lines tell its notation.

use reknit_ir::Type;
use reknit_tensor::Tensor;

use crate::{
    numbers::{Random, to_hex},
    program::Program,
    shorthand, workspace,
};

/// A function of one op, with inputs and the evaluator's results for them.
pub(super) struct Use {
    pub(super) line: String,
    pub(super) text: String,
    pub(super) inputs: Vec<Tensor>,
    pub(super) expected: Vec<Tensor>,
}

/// Each line, with its alternatives written out.
pub(super) fn lines() -> Vec<String> {
    let file = std::fs::read_to_string(workspace().join("fixtures/gpu.txt")).unwrap();
    let lines = file.lines().filter(|line| !line.is_empty() && !line.starts_with("//"));
    lines.flat_map(alternatives).collect()
}

pub(super) fn is_also_quantized(line: &str) -> bool {
    line.starts_with("Q ")
}

impl Use {
    pub(super) fn new(line: String) -> Use {
        let (signature, attributes) = line.split_once("; ").unwrap_or((&line, ""));
        let signature = signature.trim_start_matches("Q ");
        let (call, results) = signature.split_once(" -> ").unwrap();
        let mut words = call.split(' ');
        let name = words.next().unwrap();
        let mut random = Random::new(0);
        let (mut inputs, mut arguments, mut constants) = (Vec::new(), Vec::new(), String::new());
        let (mut names, mut types): (Vec<String>, Vec<String>) = Default::default();
        for (at, word) in words.enumerate() {
            let (name, ty) = match word.split_once('=') {
                None if word == "same" => (names[0].clone(), types[0].clone()),
                None if word == "none" => {
                    constants += &format!("%v{at} = \"tfl.no_value\"() {{value}} : () -> none\n");
                    (format!("%v{at}"), word.to_owned())
                }
                None => {
                    let (ty, input) = random_tensor(word, &mut random);
                    arguments.push(format!("%v{at}: {ty}"));
                    inputs.push(input);
                    (format!("%v{at}"), ty.to_string())
                }
                Some((word, literal)) => {
                    let (ty, values) = random_tensor(word, &mut random);
                    let hex = format!("\"0x{}\"", to_hex(&values));
                    let literal = if literal.is_empty() { &hex } else { literal };
                    constants += &format!("%v{at} = arith.constant dense<{literal}> : {ty}\n");
                    (format!("%v{at}"), ty.to_string())
                }
            };
            names.push(name);
            types.push(ty);
        }
        let function = |results: Vec<String>| {
            let values: Vec<String> = (0..results.len()).map(|at| format!("%r{at}")).collect();
            let (values, results) = (values.join(", "), results.join(", "));
            let [arguments, names, types] = [&arguments, &names, &types].map(|it| it.join(", "));
            format!(
                "func.func @main({arguments}) -> ({results}) {{\n{constants}\
                 {values} = \"tfl.{name}\"({names}) {{{attributes}}} : ({types}) -> ({results})\n\
                 return {values} : {results}\n}}\n"
            )
        };
        // The evaluator works out the shapes that the line leaves open.
        let open = function(results.split(' ').map(|word| format!("tensor<{word}>")).collect());
        let expected = Program::parse(open.as_bytes()).and_then(|it| it.run(0, &inputs));
        let expected = expected.unwrap_or_else(|error| panic!("{line}: {error}"));
        let result_type = |it: &Tensor| Type::tensor(it.shape(), it.dtype()).to_string();
        Use { text: function(expected.iter().map(result_type).collect()), line, inputs, expected }
    }
}

/// Each line that `a{b|c}d` stands for.
fn alternatives(line: &str) -> Vec<String> {
    let Some((before, rest)) = line.split_once('{') else { return vec![line.to_owned()] };
    let (choices, after) = rest.split_once('}').unwrap();
    choices
        .split('|')
        .flat_map(|choice| alternatives(&format!("{before}{choice}{after}")))
        .collect()
}

fn random_tensor(word: &str, random: &mut Random) -> (Type, Tensor) {
    let range = match word.chars().last() {
        Some('+') => (1.0, 4.0),
        Some('-') => (-4.0, -1.0),
        Some('#') => (0.0, 1.0),
        _ => (-4.0, 4.0),
    };
    let text = shorthand::expand(&format!("!{}", word.trim_end_matches(['+', '-', '#'])));
    let ty = reknit_ir::parse_type(&text).unwrap_or_else(|| panic!("`{word}` is no type"));
    let tensor = random.tensor(&ty, range);
    (ty, tensor)
}
