//! Builds a graph, and holds the file to the evaluator on each of LiteRT's CPU runtimes.

use std::fmt;

use reknit_compiler::{Compiler, Format, Precision, SegmentSize, Target};
use reknit_tensor::Tensor;

use super::{allowance::Expected, graph::Graph};
use crate::{
    litert::Model,
    program::{Program, build, build_for_every_runtime},
    quantized::calibrated,
};

/// The flags of a build.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Flags {
    pub(super) target: Target,
    pub(super) precision: Precision,
    pub(super) sparsifies: bool,
    /// Whether the input is not the text, but the file that the default flags make of it.
    pub(super) reads_file: bool,
}

impl Flags {
    pub(super) const DEFAULT: Flags = Flags {
        target: Target::Cpu,
        precision: Precision::Float,
        sparsifies: false,
        reads_file: false,
    };

    /// Every precision with every target and with `--sparsify`, on both inputs, but for the default.
    pub(super) fn others() -> Vec<Flags> {
        let mut others = Vec::new();
        for precision in Precision::ALL {
            for name in Target::NAMES {
                others.push(Flags { target: name.parse().unwrap(), precision, ..Flags::DEFAULT });
            }
            others.push(Flags { precision, sparsifies: true, ..Flags::DEFAULT });
        }
        others.extend(others.clone().into_iter().map(|flags| Flags { reads_file: true, ..flags }));
        others.retain(|&flags| flags != Flags::DEFAULT);
        others
    }
}

impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = format!("{:?}", self.target).to_lowercase();
        let sparsify = if self.sparsifies { " --sparsify" } else { "" };
        let input = if self.reads_file { ", on the default build's file" } else { "" };
        write!(f, "--target {target} --quantize {}{sparsify}{input}", self.precision.name())
    }
}

#[derive(Debug)]
pub(super) enum Verdict {
    Right,
    /// The graph makes a NaN or a huge number.
    Unspecified,
    /// The build says why it cannot convert the graph, which is no fault.
    Refused(String),
    Faulty(Fault),
}

#[derive(Debug)]
pub(super) struct Fault {
    /// Which check failed. A smaller graph must fail the same one.
    pub(super) check: &'static str,
    pub(super) message: String,
}

pub(super) fn judge(graph: &Graph, flags: Flags, seed: u64) -> Verdict {
    run_checks(graph, flags, seed).unwrap_or_else(Verdict::Faulty)
}

fn failed(check: &'static str) -> impl Fn(String) -> Fault {
    move |message| Fault { check, message }
}

fn run_checks(graph: &Graph, flags: Flags, seed: u64) -> Result<Verdict, Fault> {
    let (text, inputs) = (graph.to_string(), graph.inputs(seed));
    let source = Program::parse(text.as_bytes()).map_err(failed("the source"))?;
    let Some(exact) = Expected::new(&source, &inputs).map_err(failed("the source"))? else {
        return Ok(Verdict::Unspecified);
    };
    if flags.precision != Precision::Float && inputs.is_empty() {
        return Ok(Verdict::Unspecified);
    }
    let compiler = first_compiler(graph, flags, seed)?;
    let file = match build_for_every_runtime(&compiler) {
        Ok(file) => file,
        Err(message) if is_own_fault(&message) => return Err(failed("the build")(message)),
        Err(message) => return Ok(Verdict::Refused(message)),
    };

    // What quantization loses is not bounded, but the file must give what reknit says that it does.
    let quantized;
    let mut expected = exact;
    if flags.precision != Precision::Float {
        let printed = build(&compiler, Format::Mlir).and_then(|text| Program::parse(&text));
        quantized = printed.map_err(failed("the final IR"))?;
        match Expected::new(&quantized, &inputs).map_err(failed("the final IR"))? {
            Some(of_quantized) => expected = of_quantized,
            None => return Ok(Verdict::Unspecified),
        }
    }
    check_file(&file, &inputs, &mut expected, ["LiteRT", "memory", "XNNPACK"])?;

    let again = build_for_every_runtime(&compiler_for(&file, flags.target)?)
        .map_err(failed("the second build"))?;
    if again != file {
        let checks = ["LiteRT, built twice", "memory, built twice", "XNNPACK, built twice"];
        check_file(&again, &inputs, &mut expected, checks)?;
    }
    Ok(Verdict::Right)
}

/// What reknit makes of the graph, in MLIR.
pub(super) fn final_ir(graph: &Graph, flags: Flags, seed: u64) -> Option<Vec<u8>> {
    build(&first_compiler(graph, flags, seed).ok()?, Format::Mlir).ok()
}

/// A quantized build is calibrated on the inputs that it is checked on.
fn first_compiler(graph: &Graph, flags: Flags, seed: u64) -> Result<Compiler, Fault> {
    let mut model = graph.to_string().into_bytes();
    if flags.reads_file {
        let default = compiler_for(&model, Target::Cpu)?;
        model = build(&default, Format::Tflite).map_err(failed("the default build"))?;
    }
    let mut compiler = compiler_for(&model, flags.target)?;
    compiler.settings.sparsifies = flags.sparsifies;
    // Half of the graphs are cut, though they are short.
    if seed % 2 == 1 {
        compiler.settings.segment_size = SegmentSize(1 + seed as usize / 2 % 8);
    }
    if flags.precision != Precision::Float {
        compiler.settings.quantization = calibrated(flags.precision, None, &[graph.inputs(seed)]);
    }
    Ok(compiler)
}

fn compiler_for(model: &[u8], target: Target) -> Result<Compiler, Fault> {
    let mut compiler = Compiler::default();
    compiler.settings.target = target;
    compiler.load(model).map_err(|error| failed("the reader")(error.to_string()))?;
    Ok(compiler)
}

fn is_own_fault(message: &str) -> bool {
    ["a fault in reknit", "would misread `"].iter().any(|it| message.contains(it))
}

fn check_file(
    file: &[u8],
    inputs: &[Tensor],
    expected: &mut Expected<'_>,
    [builtin, memory, xnnpack]: [&'static str; 3],
) -> Result<(), Fault> {
    let model = Model::new(file);
    let outputs = model.run(0, inputs).map_err(failed(builtin))?;
    // The same kernels run either way, so not one bit may differ.
    let bytes = |all: &[Tensor]| Vec::from_iter(all.iter().map(|it| it.stored_bytes().clone()));
    if bytes(&outputs) != bytes(&model.run_preserving(0, inputs).map_err(failed(memory))?) {
        let message = "the results change with `experimental_preserve_all_tensors`";
        return Err(failed(memory)(message.to_owned()));
    }
    expected.check(&outputs).map_err(failed(builtin))?;
    model.run_delegated(0, inputs).and_then(|it| expected.check(&it)).map_err(failed(xnnpack))
}
