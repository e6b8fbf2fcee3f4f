//! What the tasks need besides Rust, installed on first use.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{PushDir, Shell, cmd};

/// Makes sure of a program, by Debian's package of it if need be.
pub(crate) fn program(sh: &Shell, name: &str, package: &str) -> Result<()> {
    if cmd!(sh, "{name} --version").quiet().output().is_ok() {
        return Ok(());
    }
    install_package(sh, package)
        .with_context(|| format!("this needs `{name}`: please install {package}"))
}

/// Makes sure of a shared library in the same way, on a system that lists them.
pub(crate) fn library(sh: &Shell, name: &str, package: &str) -> Result<()> {
    if cmd!(sh, "/sbin/ldconfig -p").quiet().read().is_ok_and(|known| !known.contains(name)) {
        install_package(sh, package)
            .with_context(|| format!("this needs {name}: please install {package}"))?;
    }
    Ok(())
}

fn install_package(sh: &Shell, package: &str) -> Result<()> {
    let is_root = cmd!(sh, "id -u").read().is_ok_and(|id| id == "0");
    let runner = if is_root { "env" } else { "sudo" };
    cmd!(sh, "{runner} apt-get update -qq").run()?;
    Ok(cmd!(sh, "{runner} apt-get install -y -qq {package}").run()?)
}

/// Enters a folder of JavaScript, whose packages are installed again only when they change.
pub(crate) fn node_packages<'a>(sh: &'a Shell, folder: &str) -> Result<PushDir<'a>> {
    const INSTALLED: &str = "node_modules/.installed";
    program(sh, "npm", "npm")?;
    let folder = sh.push_dir(folder);
    let wanted = sh.read_file("package-lock.json")?;
    if sh.read_file(INSTALLED).ok().as_ref() != Some(&wanted) {
        cmd!(sh, "npm ci --silent --no-audit --no-fund").run()?;
        sh.write_file(INSTALLED, wanted)?;
    }
    Ok(folder)
}

/// A virtual environment with one list of requirements, made again only when that changes.
pub(crate) fn python(sh: &Shell, name: &str) -> Result<PathBuf> {
    let interpreter = if name == "onnx2tf" { "python3.12" } else { "python3" };
    let venv = folder_for(sh, name, &|venv, requirements| {
        install(sh, interpreter, venv, &["-r", requirements])
    })?;
    Ok(program_in(&venv, "python"))
}

/// A folder of packages for `python`, to be put in front of its own by `PYTHONPATH`.
pub(crate) fn overlay(sh: &Shell, python: &Path, name: &str) -> Result<PathBuf> {
    folder_for(sh, name, &|folder, requirements| {
        sh.remove_path(folder)?;
        Ok(cmd!(sh, "{python} -m pip install --quiet --target {folder} -r {requirements}").run()?)
    })
}

/// The folder in `target` for one list of requirements. It is filled anew if the list has changed.
fn folder_for(sh: &Shell, name: &str, fill: &dyn Fn(&Path, &str) -> Result<()>) -> Result<PathBuf> {
    let requirements = format!("xtask/requirements/{name}.txt");
    let folder = sh.current_dir().canonicalize()?.join("target").join(name);
    let (wanted, installed) = (sh.read_file(&requirements)?, folder.join("requirements.txt"));
    if sh.read_file(&installed).ok().as_ref() != Some(&wanted) {
        fill(&folder, &requirements)?;
        sh.write_file(installed, wanted)?;
    }
    Ok(folder)
}

/// As [`python`], unless `REKNIT_<NAME>_PYTHON` names a Python that has these gigabytes already.
pub(crate) fn framework(sh: &Shell, name: &str) -> Result<PathBuf> {
    let given = sh.var_os(format!("REKNIT_{}_PYTHON", name.to_uppercase()));
    given.map_or_else(|| python(sh, name), |it| Ok(it.into()))
}

/// Makes a virtual environment anew, with what these arguments of `pip install` ask for.
pub(crate) fn install(
    sh: &Shell,
    interpreter: &str,
    venv: &Path,
    arguments: &[&str],
) -> Result<()> {
    cmd!(sh, "{interpreter} -m venv --clear {venv}")
        .run()
        .with_context(|| format!("this needs `{interpreter}`, at 3.11 or later, with `venv`"))?;
    let python = program_in(venv, "python");
    Ok(cmd!(sh, "{python} -m pip install --quiet --disable-pip-version-check {arguments...}")
        .run()?)
}

pub(crate) fn program_in(venv: &Path, name: &str) -> PathBuf {
    venv.join(if cfg!(windows) { "Scripts" } else { "bin" }).join(name)
}
