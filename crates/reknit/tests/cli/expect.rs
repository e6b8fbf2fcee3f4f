//! `--expect`.

use safetensors::Dtype;

use crate::project::{NETWORK, Project, Run, Weight, safetensors};

const INPUT: Weight = ("inputs/input_0", &[1, 2], &[1.0, 2.0]);
/// What [`NETWORK`] and its first two layers give for [`INPUT`].
const STEM: Weight = ("layers/0/net/stem", &[1, 2], &[280.0, -1.1]);
const HEAD: Weight = ("layers/1/net/head", &[1, 2], &[-1.1, 0.66]);
const OUTPUT: Weight = ("outputs/output_0", &[1, 2], &[0.249_740, 0.659_260]);
const WRONG: Weight = ("outputs/output_0", &[1, 2], &[0.249_740, 0.661]);

fn build(project: &Project, arrays: &[Weight], flags: &str) -> Run {
    project.write_bytes("expected", &safetensors(Dtype::F32, arrays, &[]));
    project.run(&format!("build model.mlir --expect expected {flags}"))
}

#[test]
fn a_build_with_other_results_writes_nothing() {
    let project = Project::with_model(NETWORK);
    let run = build(&project, &[INPUT, WRONG], "");
    assert_eq!(run.status, 1);
    assert!(run.stderr.contains("at element 1, but should have 0.661"), "{}", run.stderr);
    assert!(!project.path("model.tflite").exists());
    assert_eq!(build(&project, &[INPUT, OUTPUT], "").status, 0);
}

#[test]
fn it_is_the_float_model_that_is_checked() {
    let project = Project::with_model(NETWORK);
    project.write_samples("samples.npz", "input_0", &[1, 1, 2], INPUT.2);
    let flags = "--quantize int8 --calibration samples.npz";
    assert_eq!(build(&project, &[INPUT, OUTPUT], flags).status, 0);
    assert_eq!(build(&project, &[INPUT, WRONG], flags).status, 1);
}

#[test]
fn the_first_layer_that_differs_is_named_with_its_line() {
    let project = Project::with_model(NETWORK);
    let (head, gate): (Weight, Weight) =
        ((HEAD.0, HEAD.1, &[0.66, -1.1]), ("layers/10/net/gate", WRONG.1, WRONG.2));
    let run = build(&project, &[INPUT, WRONG, STEM, head, gate], "");
    assert!(run.stderr.contains("differs is `net/head`"), "{}", run.stderr);
    assert!(run.stderr.contains("net.py:3"), "{}", run.stderr);
    let run = build(&project, &[INPUT, WRONG, STEM, HEAD, gate], "");
    assert!(run.stderr.contains("differs is `net/gate`"), "{}", run.stderr);
}

#[test]
fn a_key_chooses_the_entry() {
    let other = "func.func @other(%x: !t) -> !t {\n  return %x : !t\n}";
    let project = Project::with_model(&format!("{NETWORK}{other}"));
    let input = ("other/inputs/input_0", INPUT.1, INPUT.2);
    assert_eq!(
        build(&project, &[input, ("other/outputs/output_0", INPUT.1, INPUT.2)], "").status,
        0
    );
    let run = build(&project, &[input, ("other/outputs/output_0", OUTPUT.1, OUTPUT.2)], "");
    assert!(run.status == 1 && run.stderr.contains("(in `other`)"), "{}", run.stderr);
}

#[test]
fn a_file_that_checks_nothing_is_refused() {
    let project = Project::with_model(NETWORK);
    for (arrays, message) in [
        (&[INPUT][..], "no array is named `outputs/NAME`"),
        (&[OUTPUT], "the inputs lack `input_0`"),
        (&[INPUT, ("outputs/y", OUTPUT.1, OUTPUT.2)], "no output `y`, but `output_0`"),
        (&[INPUT, (OUTPUT.0, &[2], OUTPUT.2)], "has the shape [1, 2], but should have [2]"),
    ] {
        let run = build(&project, arrays, "");
        assert!(run.status == 1 && run.stderr.contains(message), "{}", run.stderr);
    }
}
