//! The Python package: its tests, and its wheel.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools::{framework, install, program_in, python};

/// Runs one module of `python/tests` on the sources, with the debug build of the binary.
pub(crate) fn test(sh: &Shell, python: &Path, module: &str) -> Result<()> {
    let root = sh.current_dir();
    let binary = root.join("target/debug").join(format!("reknit{}", std::env::consts::EXE_SUFFIX));
    let _folder = sh.push_dir("python/tests");
    let command = cmd!(sh, "{python} -m unittest {module}");
    Ok(command.env("PYTHONPATH", root.join("python")).env("REKNIT_BINARY", binary).run()?)
}

pub(crate) fn test_frameworks(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo build --locked").run()?;
    let (torch, tensorflow) = (framework(sh, "torch")?, framework(sh, "tensorflow")?);
    for module in ["test_torch", "test_torch_models", "test_torch_recorder", "test_llm", "test_jax"]
    {
        test(sh, &torch, module)?;
    }
    test(sh, &tensorflow, "test_tensorflow")?;
    for backend in ["tensorflow", "jax"] {
        let _backend = sh.push_env("KERAS_BACKEND", backend);
        test(sh, &tensorflow, "test_keras")?;
    }
    Ok(())
}

pub(crate) fn wheel(sh: &Shell) -> Result<()> {
    let (root, python) = (sh.current_dir(), python(sh, "litert")?);
    sh.remove_path("target/wheels")?;
    cmd!(sh, "{python} -m pip wheel --quiet --no-deps --wheel-dir target/wheels .").run()?;
    let wheel = sh.read_dir("target/wheels")?.pop().context("no wheel was built")?;

    let elsewhere = sh.create_temp_dir()?;
    let (_folder, venv) = (sh.push_dir(elsewhere.path()), elsewhere.path().join("venv"));
    install(sh, "python3", &venv, &[&wheel.to_string_lossy()])?;
    let (reknit, python) = (program_in(&venv, "reknit"), program_in(&venv, "python"));
    let model = root.join("fixtures/models/torch_minilm/model.mlir");
    let script = "import reknit, sys; reknit.convert(sys.argv[1], 'python.tflite')";
    cmd!(sh, "{reknit} build {model} -o command.tflite").run()?;
    cmd!(sh, "{python} -c {script} {model}").run()?;
    cmd!(sh, "{reknit} diff command.tflite python.tflite").run()?;
    println!("{}", wheel.display());
    Ok(())
}
