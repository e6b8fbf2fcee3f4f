//! Holds the table of runtimes, and the rules that follow it, to LiteRT's real GPU accelerator.

mod uses;

use std::collections::{BTreeMap, BTreeSet};

use reknit_compiler::{Compiler, Format, Precision, Target};
use reknit_tensor::Tensor;

use self::uses::Use;
use crate::{
    Result, Test,
    litert::Model,
    models::{Export, MODELS},
    numbers,
    program::{Program, build, compiler},
    quantized, test,
};

/// The accelerator's functions are less exact than the CPU's.
const SHARE: f64 = 2e-3;
const MISREADS: &str = "would misread `";
const ACCELERATOR: &str = "the GPU accelerator";

/// A model with inputs, and the outputs that are right for them.
struct Trial {
    inputs: Vec<Tensor>,
    expected: Vec<Tensor>,
    /// How far a float may be off, as a share of its output's range.
    share: f64,
}

struct Built {
    bytes: Vec<u8>,
    warnings: Vec<String>,
}

impl Built {
    fn new(compiler: &Compiler) -> Result<Built> {
        let build = compiler.build(Format::Tflite, &()).unwrap();
        let warnings: Vec<String> = build.diagnostics.into_iter().map(|it| it.message).collect();
        let mut bytes = Vec::new();
        build.output.ok_or_else(|| warnings.join("; "))?.write_to(&mut bytes).unwrap();
        Ok(Built { bytes, warnings })
    }

    fn warning(&self, part: &str) -> Option<&String> {
        self.warnings.iter().find(|warning| warning.contains(part))
    }
}

impl Trial {
    /// Checks the numbers, and gives the accelerator's words for the ops that it left to the CPU.
    fn run(&self, built: &Built) -> Result<Option<String>> {
        let (outputs, declined) =
            Model::new(&built.bytes).run_on_gpu(&self.inputs, &self.expected)?;
        for (at, (actual, expected)) in outputs.iter().zip(&self.expected).enumerate() {
            let share = if expected.dtype().is_float() { self.share } else { 0.0 };
            numbers::compare(actual, expected, share * numbers::range(expected))
                .map_err(|error| format!("output {at} {error}"))?;
        }
        Ok(declined)
    }

    /// Both builds must be right. The one for the GPU must warn if, and only if, an op stays behind.
    fn check(&self, compiler: &mut Compiler) -> Result<()> {
        let plain = Built::new(compiler)?;
        compiler.settings.target = Target::Gpu;
        let aimed = Built::new(compiler)?;
        if let Some(warning) = plain.warning(MISREADS).or(aimed.warning(MISREADS)) {
            return Err(warning.clone());
        }
        if plain.bytes != aimed.bytes {
            self.run(&plain).map_err(|error| format!("by default, {error}"))?;
        }
        let declined = self.run(&aimed).map_err(|error| format!("for the GPU, {error}"))?;
        match (declined, aimed.warning(ACCELERATOR)) {
            (Some(declined), None) => Err(format!("no warning of: {declined}")),
            (None, Some(warning)) => Err(format!("a needless warning: {warning}")),
            _ => Ok(()),
        }
    }
}

fn trial_of(the_use: &Use) -> Trial {
    let (inputs, expected) = (the_use.inputs.clone(), the_use.expected.clone());
    Trial { inputs, expected, share: SHARE }
}

/// A test for each line of `fixtures/gpu.txt`, and for each model.
pub(crate) fn tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for line in uses::lines() {
        if uses::is_also_quantized(&line) {
            let line = line.clone();
            tests.push(test(format!("gpu::quantized::{line}"), move || {
                let the_use = Use::new(line);
                check_each_precision(&the_use.text, &the_use.inputs)
            }));
        }
        tests.push(test(format!("gpu::ops::{line}"), move || {
            let the_use = Use::new(line);
            trial_of(&the_use).check(&mut compiler(&the_use.text))
        }));
    }
    for (name, _, share) in MODELS {
        tests.push(test(format!("gpu::models::{name}"), move || {
            let Export { text, inputs, expected } = Export::load(name);
            Trial { inputs, expected, share: share.max(SHARE) }.check(&mut compiler(&text))
        }));
    }
    for name in ["jax_cnn", "keras_attention"] {
        tests.push(test(format!("gpu::quantized::{name}"), move || {
            let export = Export::load(name);
            check_each_precision(&export.text, &export.inputs)
        }));
    }
    tests
}

/// A flaw that a newer accelerator has lost would cost ops for nothing.
pub(crate) fn each_flaw_in_the_table_is_real() {
    let avoiding = reknit_opt::passes().find(|pass| pass.name == "avoid-gpu-misreadings").unwrap();
    let (mut confirmed, mut claimed) = (BTreeSet::new(), BTreeMap::new());
    for the_use in uses::lines().into_iter().map(Use::new) {
        let mut compiler = compiler(&the_use.text);
        compiler.settings.disabled_rules.extend(avoiding.rule_names());
        let built = Built::new(&compiler).unwrap();
        let Some(warning) = built.warning(&format!("{ACCELERATOR} {MISREADS}")) else { continue };
        let flaw = warning.split_once("`: ").unwrap().1.to_owned();
        if !confirmed.contains(&flaw) && trial_of(&the_use).run(&built).is_err() {
            confirmed.insert(flaw.clone());
        }
        claimed.entry(flaw).or_insert(the_use.line);
    }
    claimed.retain(|flaw, _| !confirmed.contains(flaw));
    assert!(claimed.is_empty(), "the accelerator is right after all: {claimed:#?}");
    assert!(!confirmed.is_empty());
}

/// The accelerator computes in floats, so it is held to the evaluator only within the noise.
fn check_quantized(text: &str, inputs: &[Tensor], precision: Precision) -> Result<()> {
    let mut compiler = compiler(text);
    compiler.settings.quantization = quantized::calibrated(precision, None, &[inputs.to_vec()]);
    let expected = Program::parse(&build(&compiler, Format::Mlir)?)?.run(0, inputs)?;
    let trial = Trial { inputs: inputs.to_vec(), expected, share: 0.1 };
    let plain = Built::new(&compiler)?;
    match trial.check(&mut compiler) {
        // The accelerator refuses some weights, and with them the whole model, so it misreads nothing.
        Err(error) if error.contains("the accelerator failed") => {
            let aimed = Built::new(&compiler)?;
            if aimed.warning("the whole model").is_some() {
                return Ok(());
            }
            // Otherwise only the default file may fail, and the table of runtimes must foretell it.
            compiler.settings.quantization = Default::default();
            compiler.load(&plain.bytes[..]).unwrap();
            Built::new(&compiler)?.warning("kills the process").ok_or(error)?;
            trial.run(&aimed).map(drop)
        }
        outcome => outcome,
    }
}

fn check_each_precision(text: &str, inputs: &[Tensor]) -> Result<()> {
    for precision in Precision::ALL.into_iter().filter(|&it| it != Precision::Float) {
        check_quantized(text, inputs, precision)
            .map_err(|error| format!("{}: {error}", precision.name()))?;
    }
    Ok(())
}
