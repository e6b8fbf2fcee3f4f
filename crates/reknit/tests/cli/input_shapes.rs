//! `--input-shape`.

use crate::project::{Project, compiled};

/// Flattens its input in a callee, as `jax.export` writes it, for at least two rows.
const DYNAMIC: &str = r#"
func.func @main(%x: tensor<?x4xf32> {tf_saved_model.index_path = ["rows"]}) -> tensor<?xf32> {
  %two = stablehlo.constant dense<2> : tensor<i32>
  %0 = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x4xf32>) -> tensor<i32>
  %1 = stablehlo.compare GE, %0, %two : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%1, %0) {error_message = "b is {0}", has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()
  %2 = call @flatten(%0, %x) : (tensor<i32>, tensor<?x4xf32>) -> tensor<?xf32>
  return %2 : tensor<?xf32>
}
func.func private @flatten(%b: tensor<i32>, %x: tensor<?x4xf32>) -> tensor<?xf32> {
  %four = stablehlo.constant dense<4> : tensor<i32>
  %0 = stablehlo.multiply %b, %four : tensor<i32>
  %1 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
  %2 = stablehlo.dynamic_reshape %x, %1 : (tensor<?x4xf32>, tensor<1xi32>) -> tensor<?xf32>
  %3 = stablehlo.dynamic_iota %1, dim = 0 : (tensor<1xi32>) -> tensor<?xf32>
  %4 = stablehlo.add %2, %3 : tensor<?xf32>
  return %4 : tensor<?xf32>
}"#;

const STATIC: &str = r#"
func.func @main(%x: tensor<3x4xf32> {tf_saved_model.index_path = ["rows"]}) -> tensor<12xf32> {
  %0 = stablehlo.reshape %x : (tensor<3x4xf32>) -> tensor<12xf32>
  %1 = stablehlo.iota dim = 0 : tensor<12xf32>
  %2 = stablehlo.add %0, %1 : tensor<12xf32>
  return %2 : tensor<12xf32>
}"#;

const BUILTIN: &str = r#"
func.func @main(%x: tensor<?x4xf32> {tf_saved_model.index_path = ["rows"]}) -> tensor<?xf32> {
  %all = arith.constant dense<-1> : tensor<1xi32>
  %steps = arith.constant dense<[0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11.]> : tensor<12xf32>
  %0 = "tfl.reshape"(%x, %all) : (tensor<?x4xf32>, tensor<1xi32>) -> tensor<?xf32>
  %1 = tfl.add(%0, %steps) {fused_activation_function = "NONE"} : (tensor<?xf32>, tensor<12xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}"#;

#[test]
fn the_output_is_that_of_a_static_export() {
    let project = Project::with_model(DYNAMIC);
    project.write("static.mlir", STATIC);
    project.write("dynamic.mlir", BUILTIN);
    for command in
        ["build static.mlir", "build dynamic.mlir", "verify dynamic.mlir --input-shape rows=3x4"]
    {
        assert_eq!(project.run(command).status, 0, "{command}");
    }
    for (input, name) in
        [("model.mlir", "rows"), ("dynamic.mlir", "input_0"), ("dynamic.tflite", "rows")]
    {
        let run = project.run(&format!("build {input} --input-shape {name}=3x4 -o fixed.tflite"));
        assert_eq!(run.status, 0, "{}", run.stderr);
        let run = project.run("diff static.tflite fixed.tflite");
        assert_eq!(run.status, 0, "{input}: {}", run.stdout);
    }
}

#[test]
fn the_final_ir_has_the_fixed_types() {
    let project = Project::with_model(DYNAMIC);
    project.write("reknit.toml", "input-shape = [\"rows=5x4\"]");
    assert_eq!(project.run("build model.mlir --input-shape input_0=3x4 -o out.mlir").status, 0);
    let text = String::from_utf8(project.read("out.mlir")).unwrap();
    assert!(!text.contains('?') && text.contains("-> tensor<12xf32>"), "{text}");
    assert!(!compiled(&text).is_empty());
}

#[test]
fn a_shape_that_does_not_fit_is_refused() {
    let project = Project::with_model(DYNAMIC);
    for (shape, status, message) in [
        ("row=3x4", 1, "`row`: the model has no such input, but `rows`"),
        ("input_1=3x4", 1, "no such input"),
        ("rows=3", 1, "a `tensor<?x4xf32>` has 2 axes, not 1"),
        ("rows=3x5", 1, "has the size 4 along axis 1, not 5"),
        ("rows=1x4", 1, "the model rules these sizes out: b is 1"),
        ("rows=0x4", 2, "`0` is not a size"),
        ("3x4", 2, "expected a name and sizes"),
    ] {
        let run = project.run(&format!("build model.mlir --input-shape {shape}"));
        assert_eq!(run.status, status, "{shape}");
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
}
