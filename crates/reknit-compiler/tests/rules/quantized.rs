//! Every case and model, quantized: LiteRT must run the file, with and without XNNPACK, and give what
//! the evaluator does. The errors that reknit reports rest on that.

use std::sync::Arc;

use libtest_mimic::Completion;
use reknit_compiler::{Format, Precision, Quantization, Samples, Target};
use reknit_tensor::{DType, Tensor, shape};

use crate::{
    Result, Test,
    case::{Case, Runners},
    check::ROUNDS,
    litert::Model,
    models::{Export, MODELS},
    numbers::{self, Random},
    program::{Program, build, compiler},
};

/// The inputs of each round of a check.
pub(crate) fn rounds(case: &Case, source: &Program) -> Vec<Vec<Tensor>> {
    let types = source.entries()[0].header.argument_types();
    let inputs =
        |mut random: Random| types.iter().map(|ty| random.tensor(ty, case.inputs)).collect();
    (1..=ROUNDS).map(Random::new).map(inputs).collect()
}

pub(crate) fn calibrated(
    precision: Precision,
    io: Option<DType>,
    samples: &[Vec<Tensor>],
) -> Quantization {
    let stacked = |at: usize| {
        let each = |sample: &Vec<Tensor>| {
            sample[at].reshape(&shape::concat(&[&[1], sample[at].shape()])).unwrap()
        };
        (
            format!("input_{at}"),
            Tensor::concat(&samples.iter().map(each).collect::<Vec<_>>(), 0).unwrap(),
        )
    };
    let samples = Samples::new("samples".to_owned(), (0..samples[0].len()).map(stacked).collect());
    Quantization {
        precision: Some(precision),
        samples: Some(Arc::new(samples)),
        io,
        ..Quantization::default()
    }
}

/// `share` is how far the two may be apart, as a share of an output's range.
fn check(text: &str, precision: Precision, samples: &[Vec<Tensor>], share: f64) -> Result<()> {
    let mut compiler = compiler(text);
    compiler.settings.quantization = calibrated(precision, None, samples);
    let printed = Program::parse(&build(&compiler, Format::Mlir)?)?;
    let (model, inputs) = (Model::new(&build(&compiler, Format::Tflite)?), &samples[0]);
    let all: Vec<_> = samples.iter().map(|it| printed.run(0, it)).collect::<Result<_>>()?;
    for (kernels, outputs) in
        [("builtin", model.run(0, inputs)), ("XNNPACK", model.run_delegated(0, inputs))]
    {
        let compare = |(at, actual): (usize, &Tensor)| {
            let range = all.iter().map(|it| numbers::range(&it[at])).fold(1e-3, f64::max);
            // A comparison or an index may go either way on the last step.
            numbers::compare(
                actual,
                &all[0][at],
                if actual.dtype().is_float() { share * range } else { f64::MAX },
            )
        };
        let outcome = outputs.and_then(|it| it.iter().enumerate().try_for_each(compare));
        outcome.map_err(|error| {
            format!("{}, {kernels}: {error} (ops: {})", precision.name(), printed.ops())
        })?;
    }
    Ok(())
}

/// A test of `case` in one mode, which its title picks, or else in each mode.
pub(crate) fn tests(case: &'static Case, in_each_mode: bool) -> Vec<Test> {
    use Precision::*;
    if case.error.is_some() || case.runners != Runners::Both || case.quantization.is_some() {
        return Vec::new();
    }
    let modes = [Int8, Int16x8, Dynamic, Int8, Int16x8, Float16];
    let own = modes[case.title().bytes().map(usize::from).sum::<usize>() % modes.len()];
    let test = |precision: Precision| {
        let name = format!("quantized::{}::{}", precision.name(), case.test_name());
        Test::ignorable_test(name, move || {
            let source = Program::parse(case.text.as_bytes())?;
            let samples = rounds(case, &source);
            if !suits_quantization(case, &source, &samples) {
                return Ok(Completion::ignored());
            }
            let outcome = check(&case.text, precision, &samples, 0.04);
            outcome.map_err(|error| format!("{}\n    {error}", case.name))?;
            Ok(Completion::Completed)
        })
    };
    Precision::ALL.into_iter().filter(|&it| in_each_mode || it == own).map(test).collect()
}

/// Whether a case has one entry, gives moderate numbers, and is right in XNNPACK while in floats.
fn suits_quantization(case: &Case, source: &Program, samples: &[Vec<Tensor>]) -> bool {
    let is_tame = |inputs: &Vec<Tensor>| {
        source.run(0, inputs).is_ok_and(|it| it.iter().all(|it| it.all(|x| x.abs() < 1e4)))
    };
    let runs = |floats: Vec<u8>| {
        let delegated = Model::new(&floats).run_delegated(0, &samples[0]);
        let exact = source.run(0, &samples[0]).unwrap();
        delegated
            .is_ok_and(|it| it.iter().zip(&exact).all(|(it, exact)| it.error_from(exact) < 1e-3))
    };
    source.entries().len() <= 1
        && samples[0].iter().all(|input| input.count() > 0)
        && samples.iter().all(is_tame)
        && build(&compiler(&case.text), Format::Tflite).is_ok_and(runs)
}

pub(crate) fn models_run_as_they_are_evaluated() {
    for (name, ..) in MODELS {
        let Export { text, inputs, .. } = Export::load(name);
        let samples = [inputs];
        for precision in Precision::ALL {
            check(&text, precision, &samples, 0.08)
                .unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
}

/// `cargo xtask test` installs the old runtimes, and names their Pythons.
pub(crate) fn old_runtimes_run_a_model_rightly_or_refuse_it() {
    for name in ["jax_cnn", "jax_squeeze_excite", "keras_attention", "torch_minilm"] {
        let folder = crate::workspace().join("fixtures/models").join(name);
        let Export { text, inputs, .. } = Export::load(name);
        let mut compiler = compiler(&text);
        let samples = [inputs];
        for precision in Precision::ALL {
            compiler.settings.quantization = calibrated(precision, None, &samples);
            let (bytes, file) = (
                build(&compiler, Format::Tflite).unwrap(),
                tempfile::NamedTempFile::new().unwrap(),
            );
            std::fs::write(&file, &bytes).unwrap();
            let least = Model::new(&bytes).describe()["metadata"]["min_runtime_version"].clone();
            let least: Vec<u32> = least
                .as_str()
                .unwrap()
                .split('.')
                .take(2)
                .map(|number| number.parse().unwrap())
                .collect();
            for (minor, module) in [(14, "tflite_runtime"), (19, "ai_edge_litert")] {
                let variable = format!("REKNIT_PYTHON_2_{minor}");
                let Some(python) = std::env::var_os(&variable) else {
                    eprintln!("skipped, as {variable} is not set");
                    continue;
                };
                let script = crate::workspace().join("xtask/scripts/old_runtime.py");
                let mut command = std::process::Command::new("timeout");
                command.arg("60").arg(python).arg(script).arg(module).arg(&folder).arg(file.path());
                let run = command.output().unwrap();
                let is_right = match String::from_utf8_lossy(&run.stdout).trim() {
                    "missing" => true,
                    outcome if least > vec![2, minor] => outcome == "refused",
                    outcome => outcome.parse().is_ok_and(|error: f64| error < 0.08),
                };
                assert!(is_right, "{name}, {precision:?}, needs {least:?}, on 2.{minor}: {run:?}");
            }
        }
    }
}

pub(crate) fn the_table_tells_which_ops_xnnpack_takes() {
    for (name, ..) in MODELS {
        let Export { text, inputs, .. } = Export::load(name);
        let (mut compiler, samples) = (compiler(&text), [inputs]);
        for precision in [Precision::Float, Precision::Dynamic, Precision::Int8] {
            compiler.settings.quantization = calibrated(precision, None, &samples);
            let mut real = Model::new(&build(&compiler, Format::Tflite).unwrap()).undelegated();
            if real.iter().any(|it| it == "while") {
                continue;
            }
            let slow = compiler.survey_whole(&()).unwrap().slow_ops();
            let mut told = Vec::from_iter(slow.iter().map(|it| it.kind.trim_start_matches("tfl.")));
            real.sort();
            told.sort();
            assert_eq!(told, real, "{name}, {precision:?}");
        }
    }
}

pub(crate) fn recurrent_models_and_transformers_run_in_integers_alone() {
    for (name, on_micro) in
        [("keras_lstm", true), ("keras_attention", false), ("torch_minilm", false)]
    {
        let Export { text, inputs, expected } = Export::load(name);
        let mut compiler = compiler(&text);
        compiler.settings.quantization =
            calibrated(Precision::Int8, Some(DType::I8), std::slice::from_ref(&inputs));
        compiler.settings.target = if on_micro { Target::Micro } else { Target::Cpu };
        let printed =
            build(&compiler, Format::Mlir).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(!String::from_utf8_lossy(&printed).contains("xf32>"), "{name} has floats");
        let printed = Program::parse(&printed).unwrap();
        let header = &printed.entries()[0].header;
        let affine = |ty| reknit_eval::affine(ty, &printed).unwrap();
        let arguments = header.arguments.iter().map(|(ty, _)| affine(ty)).zip(&inputs);
        let inputs: Vec<_> = arguments
            .map(|(affine, input)| affine.map_or(input.clone(), |it| it.quantize(input).unwrap()))
            .collect();
        let model = Model::new(&build(&compiler, Format::Tflite).unwrap());
        let mut outputs = vec![
            model.run(0, &inputs).unwrap().remove(0),
            model.run_delegated(0, &inputs).unwrap().remove(0),
        ];
        if on_micro {
            outputs.extend(model.run_on_micro(&inputs).unwrap());
        }
        for output in outputs {
            let error = affine(&header.results[0].0)
                .unwrap()
                .dequantize(&output)
                .unwrap()
                .error_from(&expected[0]);
            assert!(error < 0.1, "{name} is off by {error}");
        }
    }
}
