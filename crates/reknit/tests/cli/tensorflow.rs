//! `--tf-ops`, and the commands that evaluate a model of TensorFlow.

use crate::project::Project;

const DILATION: &str = r#"
func.func @main(%x: tensor<1x4x4x2xf32>) -> tensor<1x2x2x8xf32> {
  %0 = "tf.Dilation2D"(%x, %x) <{rates = [1, 2, 2, 1], padding = "VALID"}> {device = ""}
    : (tensor<1x4x4x2xf32>, tensor<1x4x4x2xf32>) -> tensor<1x2x2x8xf32>
  return %0 : tensor<1x2x2x8xf32>
}"#;

const COUNTER: &str = r#"
!handle = tensor<!tf_type.resource<tensor<2xf32>>>
"tf_saved_model.global_tensor"() {is_mutable, sym_name = "total", type = tensor<2xf32>, value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> ()
func.func @f(%x: tensor<2xf32>, %total: !handle {tf_saved_model.bound_input = @total}) -> tensor<*xf32> {
  %0 = tf_executor.graph {
    %added = tf_executor.island wraps "tf.AssignAddVariableOp"(%total, %x) : (!handle, tensor<2xf32>) -> ()
    %1, %read = tf_executor.island(%added) wraps "tf.ReadVariableOp"(%total) : (!handle) -> tensor<*xf32>
    tf_executor.fetch %1 : tensor<*xf32>
  }
  return %0 : tensor<*xf32>
}"#;

fn built(project: &Project, flags: &str) -> String {
    let run = project.run(format!("build model.mlir -o out.mlir {flags}").trim());
    assert_eq!(run.status, 0, "{}", run.stderr);
    String::from_utf8(project.read("out.mlir")).unwrap()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

#[test]
fn an_op_without_a_builtin_is_kept_only_on_request() {
    let project = Project::with_model(DILATION);
    let refusal = project.run("build model.mlir");
    assert_eq!(refusal.status, 1);
    assert!(refusal.stderr.contains("`tf.Dilation2D`") && refusal.stderr.contains("model.mlir:3"));

    project.write("reknit.toml", "tf-ops = \"select\"");
    let select = built(&project, "");
    assert!(select.contains("custom_code = \"FlexDilation2D\""));
    // In the `NodeDef`: the list of sizes, and `T`, which the text leaves out, as a float.
    assert!(
        select.contains(&hex(b"\x0a\x05rates\x12\x0a\x0a\x08\x18\x01\x18\x02\x18\x02\x18\x01"))
    );
    assert!(select.contains(&hex(b"\x0a\x01T\x12\x02\x30\x01")));

    let custom = built(&project, "--tf-ops custom");
    assert!(custom.contains("custom_code = \"Dilation2D\""));
    assert!(custom.contains(&hex(b"\x04\x01\x02\x02\x01")) && !custom.contains(&hex(b"device")));
    assert_eq!(project.run("build model.mlir --tf-ops refuse").status, 1);
}

#[test]
fn a_saved_model_is_verified_with_its_variables() {
    let run = Project::with_model(COUNTER).run("verify model.mlir");
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!((run.stdout + &run.stderr).contains("resolve-tf-variables"));
}

#[test]
fn a_string_that_is_not_text_keeps_its_bytes() {
    let project = Project::with_model(
        r#"!t = tensor<2xf32>
func.func @main(%x: !t) -> !t {
  %0 = "tf.PartitionedCall"(%x) <{config_proto = "\0A\82\01", f = @f}> : (!t) -> !t
  return %0 : !t
}
func.func private @f(%x: !t) -> !t {
  %0 = "tf.Dilation2D"(%x, %x) {padding = "a\FF"} : (!t, !t) -> !t
  return %0 : !t
}"#,
    );
    assert!(project.run("opt model.mlir").stdout.contains(r#"config_proto = "\0A\82\01""#));
    for choice in ["custom", "select"] {
        assert!(built(&project, &format!("--tf-ops {choice}")).contains(&hex(b"\x02a\xFF")));
    }
}

#[test]
fn run_writes_and_reads_strings_as_numpy_does() {
    let project = Project::with_model(
        r#"!words = tensor<2x!tf_type.string>
func.func @main(%x: tensor<1xf32>) -> !words {
  %0 = "tf.Const"() {value = dense<["red", "a"]> : !words} : () -> !words
  return %0 : !words
}"#,
    );
    project.write(
        "reverse.mlir",
        r#"!words = tensor<2x!tf_type.string>
func.func @main(%x: !words) -> !words attributes {tf.entry_function = {inputs = "output_0", outputs = "y"}} {
  %axis = "tf.Const"() {value = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %0 = "tf.ReverseV2"(%x, %axis) : (!words, tensor<1xi32>) -> !words
  return %0 : !words
}"#,
    );
    project.write_samples("x.npz", "input_0", &[1], &[0.0]);
    for command in [
        "build model.mlir -o model.tflite",
        "run model.tflite --inputs x.npz -o words.npz",
        "run reverse.mlir --inputs words.npz -o reversed.npz",
    ] {
        let run = project.run(command);
        assert_eq!(run.status, 0, "{}", run.stderr);
    }
    let written = String::from_utf8_lossy(&project.read("reversed.npz")).into_owned();
    assert!(written.contains("'|S3', 'fortran_order': False, 'shape': (2,)"));
    assert!(written.contains("\na\0\0red"));
}
