//! The files in `fixtures/torch` and `fixtures/onnx`, against the results of PyTorch and of ONNX Runtime.

use std::path::{Path, PathBuf};

use reknit_compiler::{Call, Compiler, Format};
use reknit_tensor::Tensor;

use crate::{
    Result, Test, entries, fixtures,
    litert::{self, Model},
    numbers,
    program::build,
    test,
};

fn files(framework: &str, extension: &str) -> Vec<PathBuf> {
    let families = fixtures(framework).into_iter().filter(|path| path.is_dir());
    let mut files: Vec<_> = families.flat_map(|family| entries(&family)).collect();
    // The tests of the command line read the errors of those.
    files.retain(|path| {
        path.extension() == Some(extension.as_ref()) && path.file_stem().unwrap() != "refused"
    });
    files
}

pub(crate) fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for (framework, extension) in [("torch", "pt2"), ("onnx", "onnx")] {
        for path in files(framework, extension) {
            let [family, case] =
                [path.parent().unwrap(), &path].map(|it| it.file_stem().unwrap().to_str().unwrap());
            tests.push(test(format!("{framework}::{family}::{case}"), move || check(&path)));
        }
    }
    tests
}

fn loaded(path: &Path) -> Compiler {
    let mut compiler = Compiler::default();
    compiler.load_file(path, &()).unwrap();
    compiler
}

/// Every call must be right on the built-in kernels and under XNNPACK, and the first in the evaluator.
pub(crate) fn check(path: &Path) -> Result<()> {
    let arrays = path.with_extension("npz");
    let share = litert::load(&arrays, "tolerance")[0].to_floats()[0];
    let load = |role: &str, call: usize| litert::load(&arrays, &format!("{call}_{role}"));
    let expected: Vec<_> =
        (0..).map(|call| load("output", call)).take_while(|it| !it.is_empty()).collect();
    let inputs: Vec<_> = (0..expected.len()).map(|call| load("input", call)).collect();
    let compare = |runtime: &str, actual: Result<Vec<Vec<Tensor>>>| {
        for (call, (actual, expected)) in
            actual.map_err(|it| format!("{runtime}: {it}"))?.iter().zip(&expected).enumerate()
        {
            assert_eq!(actual.len(), expected.len());
            for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                let tolerance = if expected.dtype().is_float() {
                    share * numbers::range(expected)
                } else {
                    0.0
                };
                numbers::compare(actual, expected, tolerance)
                    .map_err(|error| format!("{runtime}, call {call}: output {at} {error}"))?;
            }
        }
        Result::Ok(())
    };

    let compiler = loaded(path);
    let model = Model::new(&build(&compiler, Format::Tflite)?);
    for mode in ["builtin", "xnnpack"] {
        compare(mode, model.run_in_turn(0, &inputs, mode))?;
    }
    let named =
        inputs[0].iter().enumerate().map(|(at, it)| (format!("input_{at}"), it.clone())).collect();
    let evaluated = compiler.run(Call { inputs: Some(&named), ..Call::default() });
    let evaluated =
        evaluated.map(|outputs| vec![outputs.into_iter().map(|(_, tensor)| tensor).collect()]);
    compare("the evaluator", evaluated.map_err(|errors| errors[0].message.clone()))
}
