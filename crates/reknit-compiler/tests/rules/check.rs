//! Holds one case to its directives, and to the numbers of its own source.

use reknit_compiler::{Compiler, Definitions, Format, Printed, Remark};
use reknit_ir::{Printing, Type};
use reknit_tensor::Tensor;

use crate::{
    Result,
    case::{Case, Expectation, Runners},
    litert::Model,
    numbers::{self, Random},
    program::{Program, build, build_for_every_runtime, compiler},
    quantized, rule_names,
};

/// How many sets of inputs each entry runs on.
pub(crate) const ROUNDS: u64 = 3;

pub(crate) fn check(case: &Case) -> Result<()> {
    let (source, compiler) = (source_of(case)?, compiler_for(case));
    let (text, ops) = match (outputs(case, &compiler), &case.error) {
        (Ok(outputs), None) => (outputs.0.clone(), check_outputs(case, &source, outputs)?),
        (Err(message), Some(part)) if message.contains(part) => Default::default(),
        (Err(message), _) => return Err(format!("the build is refused: {message}")),
        (Ok(_), Some(_)) => return Err("the build is not refused".to_owned()),
    };
    check_expectations(case, &remarks(case, &compiler), &ops, &String::from_utf8_lossy(&text))
}

/// Checks only the numbers, of a case that may be refused for any fault of its own.
pub(crate) fn check_if_built(case: &Case) -> Result<Option<Vec<Remark>>> {
    let (source, compiler) = (source_of(case)?, compiler_for(case));
    match outputs(case, &compiler) {
        Ok(outputs) => {
            check_outputs(case, &source, outputs).map(|_| Some(remarks(case, &compiler)))
        }
        Err(message) if message.contains("a fault in reknit") => Err(message),
        Err(_) => Ok(None),
    }
}

/// The ops of PyTorch and ONNX have no kernels, so they stand for their plain formulas, which
/// `fixtures/torch` and `fixtures/onnx` hold to those frameworks.
fn source_of(case: &Case) -> Result<Program> {
    let dialect = ["aten", "onnx"].into_iter().find(|it| case.text.contains(&format!("\"{it}.")));
    let Some(dialect) = dialect.filter(|_| case.error.is_none()) else {
        return Program::parse(case.text.as_bytes());
    };
    let passes = reknit_opt::parse_pipeline(if dialect == "onnx" {
        "find-onnx-quantization,convert-onnx"
    } else {
        "convert-aten"
    })?;
    let text = compiler(&case.text).opt(&passes, Printing::default(), "").text;
    Program::parse(text.as_ref().unwrap_or(&case.text).as_bytes())
}

/// Single passes run on every function, and those of `build` only on what is left after inlining.
fn remarks(case: &Case, compiler: &Compiler) -> Vec<Remark> {
    match &case.passes {
        Some(schedule) => compiler.run_schedule(schedule, &()).unwrap().remarks(),
        None => compiler.remarks(),
    }
}

fn compiler_for(case: &Case) -> Compiler {
    let mut compiler = compiler(&case.text);
    compiler
        .define(case.definitions.as_ref().map(|it| Definitions::parse("ops.mlir", it).unwrap()));
    compiler.settings.custom_passes = case.passes.clone();
    if let Some((precision, io)) = case.quantization {
        let samples = quantized::rounds(case, &Program::parse(case.text.as_bytes()).unwrap());
        compiler.settings.quantization = quantized::calibrated(precision, io, &samples);
    }
    compiler
}

/// Gives the final ops.
fn check_outputs(
    case: &Case,
    source: &Program,
    (text, tflite): (Vec<u8>, Option<Vec<u8>>),
) -> Result<String> {
    let printed =
        Program::parse(&text).map_err(|error| format!("the final IR does not parse: {error}"))?;
    if case.runners != Runners::Neither {
        check_numbers(case, source, &printed, tflite.map(|it| Model::new(&it)).as_ref())
            .map_err(|error| format!("{error} (ops: {})", printed.ops()))?;
    }
    Ok(printed.ops())
}

/// The final IR, and the `.tflite` file if LiteRT can run the case.
fn outputs(case: &Case, ours: &Compiler) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    let is_written = case.runners == Runners::Both;
    let Some(schedule) = &case.passes else {
        let tflite = is_written.then(|| build(ours, Format::Tflite)).transpose()?;
        return Ok((build(ours, Format::Mlir)?, tflite));
    };
    let Printed { text, diagnostics, .. } = ours.opt(schedule, Printing::default(), "");
    let said = || diagnostics.iter().map(|it| &it.message);
    let text = text.ok_or_else(|| said().cloned().collect::<Vec<_>>().join("; "))?;
    // What the analyses found follows as comments, for `prints:`.
    let text = said().fold(text, |text, it| format!("{text}// {it}\n"));
    // What a few passes leave may still need `build` before it can be written.
    let write =
        || build_for_every_runtime(ours).or_else(|_| build(&compiler(&text), Format::Tflite));
    let tflite = is_written.then(write).transpose()?;
    Ok((text.into_bytes(), tflite))
}

fn check_expectations(case: &Case, remarks: &[Remark], ops: &str, text: &str) -> Result<()> {
    let known = rule_names();
    if let Some(remark) = remarks.iter().find(|it| !known.contains(&it.rule)) {
        return Err(format!("`{}` is missing from its pass's `steps`", remark.rule));
    }
    let about = |rule: &str| -> Vec<&str> {
        let remarks = remarks.iter().filter(|it| it.rule == rule);
        remarks.map(|it| it.blocked.as_deref().unwrap_or("fires")).collect()
    };
    let fault = |expectation: &Expectation| match expectation {
        Expectation::Fires(rule) if !about(rule).contains(&"fires") => {
            Some(format!("`{rule}` must fire, but: {:?}", about(rule)))
        }
        Expectation::Blocked(rule, reason)
            if about(rule).contains(&"fires")
                || !about(rule).iter().any(|it| it.contains(reason)) =>
        {
            Some(format!("`{rule}` must be blocked by \"{reason}\", but: {:?}", about(rule)))
        }
        Expectation::Quiet(rule) if !about(rule).is_empty() => {
            Some(format!("`{rule}` must be quiet, but: {:?}", about(rule)))
        }
        Expectation::Ops(expected) if expected != ops => {
            Some(format!("the ops are `{ops}`, not `{expected}`"))
        }
        Expectation::Prints(pieces) => {
            let rest = pieces.iter().try_fold(text, |rest, it| Some(rest.split_once(it)?.1));
            rest.is_none().then(|| format!("`{}` is not in:\n{text}", pieces.join(" … ")))
        }
        Expectation::Lacks(piece) if text.contains(piece) => {
            Some(format!("`{piece}` is in:\n{text}"))
        }
        _ => None,
    };
    let faults: Vec<String> = case.expectations.iter().filter_map(fault).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n    ")) }
}

fn check_numbers(
    case: &Case,
    source: &Program,
    printed: &Program,
    model: Option<&Model>,
) -> Result<()> {
    for (entry, function) in source.entries().into_iter().enumerate() {
        let (arguments, results) =
            (function.header.argument_types(), function.header.result_types());
        for mut random in (1..=ROUNDS).map(Random::new) {
            let inputs: Vec<_> =
                arguments.iter().map(|ty| random.tensor(ty, case.inputs)).collect();
            let expected = source
                .call(case.reference.as_deref().unwrap_or(&function.header.name), &inputs)
                .map_err(|it| format!("the source: {it}"))?;
            // Where the build has made the inputs and outputs integers, they are converted.
            let built = &printed.entries()[entry].header;
            let affine = |ty: &Type, written: &Type| {
                reknit_eval::affine(ty, printed)
                    .unwrap()
                    .filter(|_| written.quantization().is_none())
            };
            let enter = |((input, ty), written): ((Tensor, Type), &Type)| {
                affine(&ty, written).map_or(input.clone(), |it| it.quantize(&input).unwrap())
            };
            let leave = |((output, ty), written): ((Tensor, Type), &Type)| {
                affine(&ty, written).map_or(output.clone(), |it| it.dequantize(&output).unwrap())
            };
            let inputs: Vec<_> =
                inputs.into_iter().zip(built.argument_types()).zip(&arguments).map(enter).collect();
            let compare = |actual: Vec<Tensor>| {
                assert_eq!(actual.len(), results.len(), "{}", case.name);
                let actual: Vec<_> =
                    actual.into_iter().zip(built.result_types()).zip(&results).map(leave).collect();
                (0..results.len()).try_for_each(|at| {
                    let tolerance = tolerance(case, &results[at], &expected[at]);
                    numbers::compare(&actual[at], &expected[at], tolerance)
                        .map_err(|error| format!("output {at} {error}"))
                })
            };
            printed
                .run(entry, &inputs)
                .and_then(compare)
                .map_err(|it| format!("the final IR: {it}"))?;
            if let Some(model) = model {
                let builtin = model.run(entry, &inputs);
                builtin.and_then(compare).map_err(|it| format!("LiteRT: {it}"))?;
                let delegated = model.run_delegated(entry, &inputs);
                delegated.and_then(compare).map_err(|it| format!("XNNPACK: {it}"))?;
            }
        }
    }
    Ok(())
}

fn tolerance(case: &Case, ty: &Type, expected: &Tensor) -> f64 {
    match ty.dtype() {
        Some(dtype) if dtype.is_float() => {
            case.tolerance.unwrap_or_else(|| 1e-4 * numbers::range(expected))
        }
        Some(_) => 0.0,
        // Integer kernels round on the way, so they may end on the next step.
        None => 1.0,
    }
}
