//! Developer tasks: `cargo xtask TASK`.

mod bench;
mod package;
mod tools;

use std::path::Path;

use anyhow::{Result, bail};
use xshell::{Shell, cmd};

use crate::tools::{library, node_packages, program, python};

const USAGE: &str = "\
usage: cargo xtask TASK

  test        Lint, then run every test that needs no framework
  lint        Check formatting, lints and types
  fuzz        Check many mutants of each rule's cases: fuzz [MUTANTS] [SEED]
  graphs      Check many graphs that are grown at random: graphs [COUNT] [FIRST-SEED]
  damage      Damage MLIR and .tflite inputs at random: damage [ROUNDS] [SEED]
  frameworks  Test the Python package with PyTorch, JAX and Keras
  bench       Measure beside the peers, as in docs/figures.md: bench [NAME]...
  wheel       Build the Python package into target/wheels, and try it outside the checkout
  vscode      Package the VS Code extension as target/reknit.vsix
  python      Set up the LiteRT interpreter, and print the path of its Python";

const EXTENSION: &str = "editors/vscode";

fn main() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match std::env::args().nth(1).as_deref() {
        Some("test") => lint(&sh).and_then(|()| test(&sh)),
        Some("lint") => lint(&sh),
        Some("fuzz") => fuzz(&sh),
        Some("graphs") => graphs(&sh),
        Some("damage") => damage(&sh),
        Some("frameworks") => package::test_frameworks(&sh),
        Some("bench") => bench::run(&sh, &Vec::from_iter(std::env::args().skip(2))),
        Some("wheel") => package::wheel(&sh),
        Some("vscode") => vscode(&sh),
        Some("python") => python(&sh, "litert").map(|python| println!("{}", python.display())),
        _ => bail!(USAGE),
    }
}

fn lint(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    let python = python(sh, "litert")?;
    cmd!(sh, "{python} -m ruff check python xtask fixtures").run()?;
    cmd!(sh, "{python} -m ruff format --check python xtask fixtures").run()?;
    cmd!(sh, "{python} -m mypy python/reknit xtask/bench xtask/scripts").run()?;
    let _folder = node_packages(sh, EXTENSION)?;
    Ok(cmd!(sh, "npm run --silent lint").run()?)
}

fn test(sh: &Shell) -> Result<()> {
    let python = python(sh, "litert")?;
    program(sh, "nvim", "neovim")?;
    // Chromium also brings the software driver on which the GPU accelerator runs.
    program(sh, "chromium", "chromium")?;
    library(sh, "libvulkan.so.1", "libvulkan1")?;
    let mut tests = cmd!(sh, "cargo test --locked --workspace").env("REKNIT_PYTHON", &python);
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        tests = tests.env("REKNIT_PYTHON_2_14", tools::python(sh, "tflite-2.14")?);
        tests = tests.env("REKNIT_PYTHON_2_19", tools::python(sh, "litert-1.2")?);
    }
    tests.run()?;
    package::test(sh, &python, "test_package")?;
    vscode(sh)
}

fn vscode(sh: &Shell) -> Result<()> {
    let package = sh.create_dir("target")?.join("reknit.vsix");
    let _folder = node_packages(sh, EXTENSION)?;
    Ok(cmd!(sh, "npm run --silent package -- --out {package}").run()?)
}

fn argument(at: usize, default: &str) -> String {
    std::env::args().nth(at).unwrap_or(default.to_owned())
}

fn damage(sh: &Shell) -> Result<()> {
    let command = cmd!(sh, "cargo test --locked --workspace --lib --test incremental a_fault");
    Ok(command.env("FUZZ_ROUNDS", argument(2, "50000")).env("FUZZ_SEED", argument(3, "1")).run()?)
}

fn graphs(sh: &Shell) -> Result<()> {
    let command =
        cmd!(sh, "cargo test --locked --workspace --test rules graphs_run -- --nocapture");
    let command =
        command.env("FUZZ_GRAPHS", argument(2, "10000")).env("FUZZ_SEED", argument(3, "0"));
    Ok(command.env("REKNIT_PYTHON", python(sh, "litert")?).run()?)
}

fn fuzz(sh: &Shell) -> Result<()> {
    let command = cmd!(
        sh,
        "cargo test --locked --package reknit-compiler --test rules mutants_keep -- --nocapture"
    );
    let command =
        command.env("FUZZ_MUTANTS", argument(2, "100")).env("FUZZ_SEED", argument(3, "1"));
    Ok(command.env("REKNIT_PYTHON", python(sh, "litert")?).run()?)
}
