//! What users stored with an earlier release must open, whole, in this one.

use std::path::Path;

use crate::project::{Project, read_npz};

/// Builds a copy of a folder by its own `reknit.toml`, and gives the output as text.
/// It must give the stored results, to this share of the largest.
fn build_and_check(folder: &str, tolerance: f64) -> String {
    let project = Project::empty();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/released").join(folder);
    for file in stored.read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), project.path(file.file_name().to_str().unwrap())).unwrap();
    }
    let build = project.run("build model.mlir");
    assert!(build.status == 0 && !build.stderr.contains("warning"), "{}", build.stderr);
    std::fs::remove_file(project.path("reknit.toml")).unwrap();
    let run = project.run("run model.tflite --inputs inputs.npz -o outputs.npz");
    assert_eq!(run.status, 0, "{}", run.stderr);
    let [(shape, actual), (expected_shape, expected)] =
        ["outputs.npz", "expected.npz"].map(|name| read_npz(&project.path(name), "output_0"));
    assert_eq!(shape, expected_shape);
    let largest = expected.iter().fold(0.0, |largest, it| it.abs().max(largest));
    assert!(
        actual.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance * largest),
        "{actual:?}"
    );
    project.run("opt model.tflite").stdout
}

#[test]
fn a_graph_of_jax_with_its_weights() {
    build_and_check("jax", 1e-4);
}

#[test]
fn a_graph_of_pytorch_with_its_weights_samples_and_recipe() {
    let output = build_and_check("torch", 0.05);
    assert!(output.contains("!quant.uniform<i16"), "the recipe gives some layers 16 bits");
}
