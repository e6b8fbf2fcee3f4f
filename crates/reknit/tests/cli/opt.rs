//! `reknit opt`.

use std::fs::File;

use expect_test::expect;

use crate::project::{Project, Run};

const CALLS: &str = r#"func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = call @scale(%x) : (tensor<2xf32>) -> tensor<2xf32> loc("net.py":7:3)
  return %0 : tensor<2xf32>
}
func.func private @scale(%x: tensor<2xf32>) -> tensor<2xf32> {
  %c = arith.constant dense<[1.0, 3.0]> : tensor<2xf32>
  %0 = "tfl.neg"(%c) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = tfl.mul %x, %0 {fused_activation_function = "NONE"} : tensor<2xf32> loc("scale")
  return %1 : tensor<2xf32>
}
func.func private @unused(tensor<i1>)
"#;

fn output(text: &str, arguments: &str) -> String {
    let run = Project::with_model(text).run(&format!("opt model.mlir {arguments}"));
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
    run.stdout
}

#[test]
fn passes_run_on_private_functions_too() {
    expect![[r#"
        module {
          func.func @main(%arg0: tensor<2xf32>) -> tensor<2xf32> {
            %0 = call @scale(%arg0) : (tensor<2xf32>) -> tensor<2xf32>
            return %0 : tensor<2xf32>
          }
          func.func private @scale(%arg0: tensor<2xf32>) -> tensor<2xf32> {
            %cst = arith.constant dense<[-1.000000e+00, -3.000000e+00]> : tensor<2xf32>
            %0 = tfl.mul %arg0, %cst {fused_activation_function = "NONE"} : tensor<2xf32>
            return %0 : tensor<2xf32>
          }
        }

    "#]]
    .assert_eq(&output(CALLS, "-canonicalize --symbol-dce"));
}

#[test]
fn a_pipeline_is_the_same_as_its_flags_and_options_reach_their_pass() {
    let plain = output(CALLS, "-inline=default-pipeline=");
    assert!(plain.contains("tfl.neg") && !plain.contains("@scale"), "{plain}");
    assert_eq!(
        output(
            CALLS,
            "-pass-pipeline=builtin.module(inline{default-pipeline=''},func.func(canonicalize))"
        ),
        output(CALLS, "-inline"),
    );
}

#[test]
fn standard_input_is_the_default_and_the_generic_form_reads_back() {
    let project =
        Project::with_model(&output(CALLS, "-mlir-print-op-generic -mlir-print-debuginfo"));
    let input = File::open(project.path("model.mlir")).unwrap();
    assert_eq!(Run::of(project.command("opt").stdin(input)).stdout, output(CALLS, ""));
}

#[test]
fn an_inlined_op_is_located_at_its_call() {
    let text = output(CALLS, "-inline -mlir-print-debuginfo -mlir-print-local-scope");
    assert!(text.contains(r#"loc(callsite("scale" at "net.py":7:3))"#), "{text}");
}

#[test]
fn a_result_with_dynamic_sizes_folds_and_keeps_its_type() {
    let text = r#"func.func @main() -> tensor<?x2xi32> {
      %from = arith.constant dense<9> : tensor<i32>
      %to = arith.constant dense<-1> : tensor<i32>
      %by = arith.constant dense<-3> : tensor<i32>
      %sizes = arith.constant dense<[-1, 2]> : tensor<2xi32>
      %0 = "tfl.range"(%from, %to, %by) : (tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<?xi32>
      %1 = "tfl.reshape"(%0, %sizes) : (tensor<?xi32>, tensor<2xi32>) -> tensor<?x2xi32>
      return %1 : tensor<?x2xi32>
    }"#;
    expect![[r#"
        module {
          func.func @main() -> tensor<?x2xi32> {
            %0 = "tfl.pseudo_const"() <{value = dense<[[9, 6], [3, 0]]> : tensor<2x2xi32>}> : () -> tensor<?x2xi32>
            return %0 : tensor<?x2xi32>
          }
        }

    "#]].assert_eq(&output(text, "-canonicalize"));
}

#[test]
fn a_wrong_command_line_gets_a_suggestion() {
    let firsts = [
        "-canonicalise",
        "--inline=default-pipline=cse",
        "-canonicalize=test-convergence=2",
        "-pass-pipeline=func.func(cse",
    ]
    .map(|arguments| {
        let run = Project::empty().run(&format!("opt {arguments}"));
        assert_eq!(run.status, 2);
        run.stderr.lines().next().unwrap().to_owned() + "\n"
    });
    expect![[r#"
        error: there is no pass or option `canonicalise`; did you mean `canonicalize`?
        error: the pass `inline` has no option `default-pipline`; did you mean `default-pipeline`?
        error: `test-convergence` must be `true` or `false`
        error: `func.func(cse` lacks a closing `)`
    "#]]
    .assert_eq(&firsts.concat());
    assert!(Project::empty().run("opt --help").stdout.contains("--tfl-optimize "));
}

#[test]
fn expected_errors_must_come_on_their_lines_and_no_others_may() {
    let cosine = |comment: &str, element: &str| {
        format!(
            "func.func @main(%x: tensor<{element}>) {{\n  // {comment}\n  \
             %0 = \"tfl.cos\"(%x) : (tensor<{element}>) -> tensor<{element}>\n  return\n}}\n// -----\n"
        )
    };
    let expects = "expected-error-re @+1 {{operand #0 must be {{.*}} got 'tensor<i8>'}}";
    let flags = "-split-input-file -verify-diagnostics -tfl-runtime-verify";
    assert!(output(&(cosine(expects, "i8") + &cosine("", "f32")), flags).contains("tensor<f32>"));

    let project = Project::with_model(&(cosine(expects, "f32") + &cosine("", "i8")));
    let run = project.run(&format!("opt model.mlir {flags}"));
    assert_eq!(run.status, 1);
    expect![[r#"
        error: line 2: expected error "operand #0 must be {{.*}} got 'tensor<i8>'" was not produced

        error: unexpected error: 'tfl.cos' op operand #0 must be tensor of 32-bit float or 16-bit float values, but got 'tensor<i8>'
         --> model.mlir:9:8
          |
        9 |   %0 = "tfl.cos"(%x) : (tensor<i8>) -> tensor<i8>
          |        ^^^^^^^^^

    "#]].assert_eq(&run.stderr);
}

#[test]
fn shapes_that_no_kernel_could_run_stop_build_but_not_opt() {
    let text = r#"func.func @main(%x: tensor<1x3xf32>, %w: tensor<2x3xf32>, %b: tensor<5xf32>) -> tensor<1x2xf32> {
      %0 = "tfl.fully_connected"(%x, %w, %b) {fused_activation_function = "NONE", keep_num_dims = false, weights_format = "DEFAULT"}
        : (tensor<1x3xf32>, tensor<2x3xf32>, tensor<5xf32>) -> tensor<1x2xf32>
      return %0 : tensor<1x2xf32>
    }"#;
    assert!(output(text, "-canonicalize").contains("tfl.fully_connected"));
    let run = Project::with_model(text).run("build model.mlir");
    assert!(run.status == 1 && run.stderr.contains("the bias has 5 elements"), "{}", run.stderr);
}

#[test]
fn a_slice_that_would_crash_the_runtime_is_not_built() {
    let text = r#"func.func @main(%x: tensor<3x4xf32>, %n: tensor<1xi32>) -> tensor<1x4xf32> {
      %0 = "tfl.strided_slice"(%x, %n, %n, %n) {begin_mask = 0 : i32, end_mask = 0 : i32, ellipsis_mask = 0 : i32, new_axis_mask = 0 : i32, shrink_axis_mask = 0 : i32, offset = true}
        : (tensor<3x4xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<1x4xf32>
      return %0 : tensor<1x4xf32>
    }"#;
    let run = Project::with_model(text).run("build model.mlir");
    assert!(run.status == 1 && run.stderr.contains("needs 2 bounds, not 1"), "{}", run.stderr);
}

#[test]
fn a_pass_reads_the_attributes_of_the_innermost_module() {
    let text = r#"module attributes {tf.devices = ["/job:outer/device:CPU:0"]} {
  module attributes {tf.devices = ["/job:inner/device:CPU:0"]} {
    func.func @main() {
      "tf_device.cluster"() ({
        "tf.NoOp"() {_xla_outside_compilation = "0"} : () -> ()
        tf_device.return
      }) : () -> ()
      return
    }
  }
}"#;
    let printed = output(text, "-tf-extract-outside-compilation");
    assert!(printed.contains(r#""tf_device.launch"() <{device = "/job:inner/"#), "{printed}");
}

#[test]
fn an_einsum_with_a_result_of_the_wrong_shape_stays() {
    let text = r#"func.func @main(%x: tensor<2x2xf32>) -> tensor<4xf32> {
      %0 = "tf.Einsum"(%x, %x) {equation = "ij,jk->ik"} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32>
    }"#;
    assert!(output(text, "-quant-prepare-lifting").contains("tf.Einsum"));
}
