//! The benchmarks in `bench`, on models that are exported once into `target/models`.

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use crate::tools::{framework, program};

pub(crate) fn run(sh: &Shell, mut names: Vec<String>) -> Result<()> {
    if names.is_empty() {
        names.push("speed".to_owned());
    }
    program(sh, "time", "time")?;
    cmd!(sh, "cargo build --release --locked").run()?;
    let (reknit, python) = ("target/release/reknit", framework(sh, "torch")?);
    if names.iter().any(|name| name == "loop") {
        let tensorflow = framework(sh, "tensorflow")?;
        cmd!(sh, "{python} xtask/bench/loop.py {reknit} torch").run()?;
        cmd!(sh, "{tensorflow} xtask/bench/loop.py {reknit} jax keras").run()?;
        names.retain(|name| name != "loop");
    }
    if names.iter().any(|name| name == "language") {
        let script =
            cmd!(sh, "{python} xtask/bench/language.py HuggingFaceTB/SmolLM2-135M-Instruct");
        script.env("PYTHONPATH", "python").env("REKNIT_BINARY", reknit).run()?;
        names.retain(|name| name != "language");
    }
    if names.is_empty() {
        return Ok(());
    }
    cmd!(sh, "{python} xtask/bench/models.py target/models").env("PYTHONPATH", "python").run()?;
    let all = sh.read_dir("target/models")?;
    let named = |prefix: &str| {
        let has_it = |name: &std::ffi::OsStr| name.to_string_lossy().starts_with(prefix);
        all.iter().filter(|it| it.file_name().is_some_and(has_it)).collect::<Vec<_>>()
    };
    for name in names {
        let file = if name == "onnx" { "onnx_files" } else { &name };
        let script = cmd!(sh, "{python} xtask/bench/{file}.py {reknit}");
        let lacks_reference = all.iter().any(|it| !it.join("reference.tflite").exists());
        let script = match name.as_str() {
            "inference" | "quantize" | "outputs" if lacks_reference => {
                bail!("this needs the stock converter's outputs: run `cargo xtask bench` first")
            }
            "speed" | "inference" => script.args(&all),
            "quantize" | "outputs" => script.args(named("torch")),
            "onnx" => {
                let peer = framework(sh, "onnx2tf")?.with_file_name("onnx2tf");
                script.arg(peer).args(named("torch").iter().map(|it| it.join("model.onnx")))
            }
            "scale" => script,
            "memory" => script.args(named("jax_cnn")),
            "lsp" => {
                program(sh, "mlir-lsp-server-22", "mlir-22-tools")?;
                script.args(["mlir-lsp-server-22", "target/models/torch_resnet18/model.mlir"])
            }
            _ => bail!("there is no benchmark `{name}`"),
        };
        script.run()?;
    }
    Ok(())
}
