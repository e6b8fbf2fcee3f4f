//! `.tflite` files as input, and the writer for the whole dialect.

use std::{path::Path, process::Command};

use crate::project::{Project, Run, compiled, model};

/// Runs a script that checks the binary against LiteRT's own code.
fn check_with(script: &str) {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let python = std::env::var_os("REKNIT_PYTHON")
        .map_or_else(|| workspace.join("target/litert/bin/python"), Into::into);
    let script = workspace.join("xtask/scripts").join(script);
    let run = Run::of(Command::new(python).arg(script).arg(env!("CARGO_BIN_EXE_reknit")));
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
}

#[test]
fn files_lose_nothing() {
    check_with("check_files.py");
}

#[test]
fn kernels_take_what_their_rows_say() {
    check_with("check_kernels.py");
}

#[test]
fn integer_kernels_are_right_on_every_runtime() {
    check_with("check_scales.py");
}

#[test]
fn micro_takes_what_its_table_says() {
    check_with("check_micro.py");
}

#[test]
fn whole_models_are_as_litert_demands() {
    check_with("check_assumptions.py");
}

#[test]
fn commands_know_a_file_by_its_content() {
    let project = Project::empty();
    std::fs::write(project.path("model.mlir"), compiled(&model(2))).unwrap();
    assert_eq!(project.run("opt model.mlir --cse").stdout.matches("\"tfl.tanh\"").count(), 2);
    assert_eq!(project.run("build model.mlir").status, 0);
    assert_eq!(project.read("model.tflite"), project.read("model.mlir"));
}

#[test]
fn a_file_is_not_its_own_output() {
    let project = Project::empty();
    std::fs::write(project.path("model.tflite"), compiled(&model(2))).unwrap();
    assert_eq!(project.run("build model.tflite").status, 2);
}
