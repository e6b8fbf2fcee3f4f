//! The benchmarks in `bench`. Each prints a table of `docs/figures.md`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use xshell::{Cmd, Shell, cmd};

use crate::tools::{framework, overlay, program};

/// In the order in which they run. `speed` leaves the stock converter's outputs for later ones.
const BENCHMARKS: [&str; 11] = [
    "loop",
    "speed",
    "commands",
    "onnx",
    "inference",
    "outputs",
    "quantize",
    "language",
    "lsp",
    "memory",
    "scale",
];
const REKNIT: &str = "target/release/reknit";
const MODELS: &str = "target/models";
const LANGUAGE_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

/// Runs these benchmarks, or else all. One that fails does not hold up the others.
pub(crate) fn run(sh: &Shell, names: &[String]) -> Result<()> {
    if let Some(unknown) = names.iter().find(|name| !BENCHMARKS.contains(&name.as_str())) {
        bail!("there is no benchmark `{unknown}`, but only {}", BENCHMARKS.join(", "));
    }
    program(sh, "time", "time")?;
    cmd!(sh, "cargo build --release --locked").run()?;
    let _binary = sh.push_env("REKNIT_BINARY", sh.current_dir().join(REKNIT));
    let _package = sh.push_env("PYTHONPATH", sh.current_dir().join("python"));

    let mut failed = Vec::new();
    for name in BENCHMARKS {
        if names.is_empty() || names.iter().any(|it| it == name) {
            println!("\n## {name}\n");
            if let Err(error) = run_one(sh, name) {
                eprintln!("{error:#}");
                failed.push(name);
            }
        }
    }
    if !failed.is_empty() {
        bail!("these failed, or missed a bound of their own: {}", failed.join(", "));
    }
    Ok(())
}

fn run_one(sh: &Shell, name: &str) -> Result<()> {
    let python = framework(sh, "torch")?;
    let script =
        |file: &str| -> Cmd<'_> { cmd!(sh, "{python} xtask/bench/{file}.py {REKNIT}").quiet() };
    let command = match name {
        "loop" => {
            script(name).arg("torch").run()?;
            let tensorflow = framework(sh, "tensorflow")?;
            cmd!(sh, "{tensorflow} xtask/bench/loop.py {REKNIT} jax keras").quiet()
        }
        "speed" => script(name).args(models(sh, "")?),
        "commands" => script(name).args(converted_models(sh, "torch")?),
        "onnx" => {
            let peer = framework(sh, "onnx2tf")?.with_file_name("onnx2tf");
            let files = models(sh, "torch")?.into_iter().map(|it| it.join("model.onnx"));
            script("onnx_files").arg(peer).args(files)
        }
        "inference" => script(name).args(converted_models(sh, "")?),
        "outputs" | "quantize" => script(name).args(converted_models(sh, "torch")?),
        "language" => {
            let libraries = overlay(sh, &python, "export-hf")?;
            cmd!(sh, "{python} xtask/bench/language.py {LANGUAGE_MODEL} {libraries}").quiet()
        }
        "lsp" => {
            program(sh, "mlir-lsp-server-22", "mlir-22-tools")?;
            let files = models(sh, "torch_resnet18")?.into_iter().map(|it| it.join("model.mlir"));
            script(name).arg("mlir-lsp-server-22").args(files)
        }
        "memory" => script(name).args(models(sh, "jax_cnn")?),
        _ => script(name),
    };
    Ok(command.run()?)
}

/// The folders of the models whose names start so. They are exported on first use.
fn models(sh: &Shell, prefix: &str) -> Result<Vec<PathBuf>> {
    let python = framework(sh, "torch")?;
    cmd!(sh, "{python} xtask/bench/models.py {MODELS}").quiet().run()?;
    let mut folders = sh.read_dir(MODELS)?;
    folders.retain(|it| it.file_name().is_some_and(|it| it.to_string_lossy().starts_with(prefix)));
    Ok(folders)
}

/// The folders of [`models`], each of which must hold the stock converter's output.
fn converted_models(sh: &Shell, prefix: &str) -> Result<Vec<PathBuf>> {
    let folders = models(sh, prefix)?;
    if folders.iter().any(|it| !it.join("reference.tflite").exists()) {
        bail!("this needs the stock converter's outputs: run `cargo xtask bench speed` first");
    }
    Ok(folders)
}
