//! `--channels-last`.

use crate::project::{Project, compiled, read_npz};

/// A convolution with its channels second, which adds the two channels of an image and subtracts them.
const MODEL: &str = r#"
func.func @main(%x: tensor<?x2x1x3xf32> {tf_saved_model.index_path = ["image"]})
    -> (tensor<?x2x1x3xf32> {tf_saved_model.index_path = ["map"]}) {
  %w = stablehlo.constant dense<[[[[1.0]], [[1.0]]], [[[1.0]], [[-1.0]]]]> : tensor<2x2x1x1xf32>
  %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1], window = {}
    {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
    : (tensor<?x2x1x3xf32>, tensor<2x2x1x1xf32>) -> tensor<?x2x1x3xf32>
  return %0 : tensor<?x2x1x3xf32>
}"#;
const BOTH: &str = "--channels-last image --channels-last output_0";
const PIXELS: [f64; 6] = [1.0, 2.0, 3.0, 5.0, 8.0, 13.0];
const RESULTS: [f64; 6] = [3.0, -1.0, 8.0, -2.0, 21.0, -5.0];

fn project() -> Project {
    let project = Project::with_model(MODEL);
    project.write_samples("inputs.npz", "image", &[1, 1, 3, 2], &PIXELS);
    project.write_samples("samples.npz", "input_0", &[1, 1, 1, 3, 2], &PIXELS);
    project
}

fn ops(project: &Project, arguments: &str) -> u64 {
    let events = project.run(&format!("build {arguments} --message-format json")).events();
    events.last().unwrap()["ops"].as_u64().unwrap()
}

fn results(project: &Project, arguments: &str) -> Vec<f64> {
    let run = project.run(&format!("run {arguments} --inputs inputs.npz -o outputs.npz"));
    assert_eq!(run.status, 0, "{}", run.stderr);
    let (shape, values) = read_npz(&project.path("outputs.npz"), "output_0");
    assert_eq!(shape, [1, 1, 3, 2]);
    values
}

#[test]
fn the_transposes_cancel_in_text_and_in_a_flatbuffer() {
    let project = project();
    assert_eq!(ops(&project, "model.mlir -o second.tflite"), 3);
    for input in ["model.mlir", "second.tflite"] {
        assert_eq!(ops(&project, &format!("{input} -o last.tflite --channels-last map")), 2);
        assert_eq!(ops(&project, &format!("{input} -o last.tflite {BOTH}")), 1);
        assert_eq!(results(&project, "last.tflite"), RESULTS);
        assert_eq!(results(&project, &format!("{input} {BOTH}")), RESULTS);
    }
}

#[test]
fn shapes_inputs_and_samples_are_those_of_the_output() {
    let project = project();
    project.write("reknit.toml", r#"channels-last = ["image", "map"]"#);
    assert_eq!(results(&project, "model.mlir"), RESULTS);
    for command in [
        "verify model.mlir",
        "verify model.mlir --inputs inputs.npz",
        "verify model.mlir --input-shape image=4x1x3x2",
        "verify model.mlir --inputs inputs.npz --quantize int8 --calibration samples.npz --tolerance 0.02",
    ] {
        let run = project.run(command);
        assert_eq!(run.status, 0, "{command}: {}", run.stderr);
    }
    let run = project.run("build model.mlir --input-shape image=4x2x1x3");
    assert!(
        run.status == 1 && run.stderr.contains("a `tensor<?x1x3x2xf32>` has"),
        "{}",
        run.stderr
    );
}

#[test]
fn a_note_in_the_text_moves_them_once() {
    let project = project();
    project.write("noted.mlir", &MODEL.replace("{tf_saved", "{reknit.channels_last, tf_saved"));
    assert_eq!(ops(&project, &format!("model.mlir {BOTH}")), 1);
    assert_eq!(ops(&project, "noted.mlir --channels-last image -o final.mlir"), 1);
    assert_eq!(results(&project, "final.mlir"), RESULTS);
    let noted = String::from_utf8(project.read("noted.mlir")).unwrap();
    assert_eq!(compiled(&noted), project.read("model.tflite"));
}

#[test]
fn what_has_no_channels_is_refused() {
    let project = project();
    project.write("flat.mlir", &crate::project::model(1));
    for (arguments, message) in [
        ("model.mlir --channels-last imag", "no such input or output, but `image`, `map`"),
        ("flat.mlir --channels-last output_0", "`output_0`: it has no second axis"),
        ("model.mlir --channels-last map --disable-rule move-channels-last", "rule is disabled"),
    ] {
        let run = project.run(&format!("build {arguments}"));
        assert!(run.status == 1 && run.stderr.contains(message), "{}", run.stderr);
    }
}
