//! Developer tasks: `cargo xtask TASK`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

const USAGE: &str = "\
usage: cargo xtask TASK

  test    Lint, then run every test
  lint    Check formatting, lints and types
  fuzz    Check many mutants of each rule's cases: fuzz [MUTANTS] [SEED]
  python  Set up the LiteRT interpreter, and print the path of its Python";

fn main() -> Result<()> {
    let sh = Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    match std::env::args().nth(1).as_deref() {
        Some("test") => lint(&sh).and_then(|()| test(&sh)),
        Some("lint") => lint(&sh),
        Some("fuzz") => fuzz(&sh),
        Some("python") => python(&sh).map(|python| println!("{}", python.display())),
        _ => bail!(USAGE),
    }
}

fn lint(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    let python = python(sh)?;
    cmd!(sh, "{python} -m ruff check scripts").run()?;
    cmd!(sh, "{python} -m ruff format --check scripts").run()?;
    cmd!(sh, "{python} -m mypy --strict --ignore-missing-imports scripts").run()?;
    Ok(())
}

fn test(sh: &Shell) -> Result<()> {
    let python = python(sh)?;
    Ok(cmd!(sh, "cargo test --locked --workspace").env("REKNIT_PYTHON", python).run()?)
}

fn fuzz(sh: &Shell) -> Result<()> {
    let argument =
        |at: usize, default: &str| std::env::args().nth(at).unwrap_or(default.to_owned());
    let command =
        cmd!(sh, "cargo test --locked --package reknit-db --test rules fuzz -- --nocapture");
    let command =
        command.env("FUZZ_MUTANTS", argument(2, "100")).env("FUZZ_SEED", argument(3, "1"));
    Ok(command.env("REKNIT_PYTHON", python(sh)?).run()?)
}

/// A virtual environment with the requirements, made again only when they change.
fn python(sh: &Shell) -> Result<PathBuf> {
    const REQUIREMENTS: &str = "xtask/requirements.txt";
    let venv = sh.current_dir().canonicalize()?.join("target/litert");
    let python = venv.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    let (wanted, installed) = (sh.read_file(REQUIREMENTS)?, venv.join("requirements.txt"));
    if sh.read_file(&installed).ok().as_ref() != Some(&wanted) {
        cmd!(sh, "python3 -m venv --clear {venv}")
            .run()
            .context("the tests need Python 3.11 or later, with `venv`")?;
        cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check -r {REQUIREMENTS}")
            .run()?;
        sh.write_file(installed, wanted)?;
    }
    Ok(python)
}
